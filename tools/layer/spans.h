/* Sets of address ranges that may overlap. They allocate nothing, so `free` and signal handlers can
 * search them. A change needs their lock and the layer's; a search needs either. */
#ifndef OT_LAYER_SPANS_H
#define OT_LAYER_SPANS_H

#include <stdbool.h>
#include <stdint.h>

/* A node of a treap by start. A set is a pointer to its root. */
struct span_node {
    uintptr_t start, end;
    uintptr_t highest_end; /* in its subtree */
    struct span_node *children[2];
};

typedef bool span_test(struct span_node *node, void *context);

/* These two take the spans' lock. */
void ot_spans_add(struct span_node **set, struct span_node *node);
void ot_spans_remove(struct span_node **set, struct span_node *node);
/* The first node, by start, that overlaps the range and passes the test, which may be null. */
struct span_node *ot_spans_find(struct span_node *set, uintptr_t start, uintptr_t end,
                                span_test *test, void *context);

/* Nothing that may block is called under this lock. */
void ot_spans_lock(void);
void ot_spans_unlock(void);

#endif
