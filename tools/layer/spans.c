#include "spans.h"

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_flag lock = ATOMIC_FLAG_INIT;

void ot_spans_lock(void)
{
    while (atomic_flag_test_and_set_explicit(&lock, memory_order_acquire))
        sched_yield();
}

void ot_spans_unlock(void)
{
    atomic_flag_clear_explicit(&lock, memory_order_release);
}

static uint64_t priority_of(const struct span_node *node)
{
    uint64_t mixed = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static int side_of(const struct span_node *node, const struct span_node *parent)
{
    return node->start != parent->start ? node->start > parent->start
                                        : (uintptr_t)node > (uintptr_t)parent;
}

static struct span_node *updated(struct span_node *node)
{
    node->highest_end = node->end;
    for (int side = 0; side < 2; side++)
        if (node->children[side] && node->children[side]->highest_end > node->highest_end)
            node->highest_end = node->children[side]->highest_end;
    return node;
}

static struct span_node *with(struct span_node *root, struct span_node *node)
{
    if (!root)
        return updated(node);
    int side = side_of(node, root);
    struct span_node *child = root->children[side] = with(root->children[side], node);
    if (priority_of(child) <= priority_of(root))
        return updated(root);
    root->children[side] = child->children[!side];
    child->children[!side] = updated(root);
    return updated(child);
}

static struct span_node *joined(struct span_node *left, struct span_node *right)
{
    if (!left || !right)
        return left ? left : right;
    if (priority_of(left) > priority_of(right)) {
        left->children[1] = joined(left->children[1], right);
        return updated(left);
    }
    right->children[0] = joined(left, right->children[0]);
    return updated(right);
}

static struct span_node *without(struct span_node *root, struct span_node *node)
{
    if (root == node)
        return joined(node->children[0], node->children[1]);
    int side = side_of(node, root);
    root->children[side] = without(root->children[side], node);
    return updated(root);
}

void ot_spans_add(struct span_node **set, struct span_node *node)
{
    node->children[0] = node->children[1] = NULL;
    ot_spans_lock();
    *set = with(*set, node);
    ot_spans_unlock();
}

void ot_spans_remove(struct span_node **set, struct span_node *node)
{
    ot_spans_lock();
    *set = without(*set, node);
    ot_spans_unlock();
}

struct span_node *ot_spans_find(struct span_node *set, uintptr_t start, uintptr_t end,
                                span_test *test, void *context)
{
    for (struct span_node *node = set; node && node->highest_end > start;
         node = node->children[1]) {
        struct span_node *found = ot_spans_find(node->children[0], start, end, test, context);
        if (found || node->start >= end)
            return found;
        if (node->end > start && (!test || test(node, context)))
            return node;
    }
    return NULL;
}
