#include "order/shared_clock.h"

enum { SLOT_BITS = 4, SLOTS = 1 << SLOT_BITS };

/* A node may stand where a higher one is expected. It then holds the first queues of that place. */
struct clock_node {
    uint32_t references;
    int level; /* 0 for a leaf */
    union {
        uint64_t ticks[SLOTS];
        struct clock_node *children[SLOTS];
    };
};

static int level_of(const struct clock_node *node)
{
    return node ? node->level : 0;
}

static int higher_level(const struct clock_node *a, const struct clock_node *b)
{
    return level_of(a) > level_of(b) ? level_of(a) : level_of(b);
}

static int level_for(uint32_t queue)
{
    int level = 0;
    while (queue >>= SLOT_BITS)
        level++;
    return level;
}

static uint32_t queues_per_slot(int level)
{
    return UINT32_C(1) << (SLOT_BITS * level);
}

static struct clock_node *child_of(struct clock_node *node, int level, uint32_t slot)
{
    if (node && node->level == level)
        return node->children[slot];
    return slot == 0 ? node : NULL;
}

static struct clock_node *hold(struct clock_node *node)
{
    if (node)
        node->references++;
    return node;
}

static void drop(struct clock_node *node)
{
    if (!node || --node->references)
        return;
    for (int slot = 0; node->level && slot < SLOTS; slot++)
        drop(node->children[slot]);
    ot_free(node);
}

uint64_t ot_shared_clock_get(struct shared_clock clock, uint32_t queue)
{
    for (const struct clock_node *node = clock.root; node;) {
        uint32_t slot = queue >> (SLOT_BITS * node->level);
        if (slot >= SLOTS)
            break;
        if (node->level == 0)
            return node->ticks[slot];
        queue &= queues_per_slot(node->level) - 1;
        node = node->children[slot];
    }
    return 0;
}

/* Puts a node there that has at least the level, and that no other clock shares. */
static struct clock_node *own(struct clock_node **place, int level)
{
    struct clock_node *old = *place;
    if (old && old->level >= level && old->references == 1)
        return old;
    struct clock_node *node = ot_alloc(sizeof *node);
    if (!node)
        return NULL;
    if (old && old->level >= level) {
        *node = *old;
        for (int slot = 0; node->level && slot < SLOTS; slot++)
            hold(node->children[slot]);
        old->references--;
    } else {
        *node = (struct clock_node){.level = level};
        if (level)
            node->children[0] = old;
    }
    node->references = 1;
    return *place = node;
}

bool ot_shared_clock_raise(struct shared_clock *clock, uint32_t queue, uint64_t tick)
{
    if (tick <= ot_shared_clock_get(*clock, queue))
        return true;
    struct clock_node *node = own(&clock->root, level_for(queue));
    while (node && node->level) {
        struct clock_node **child = &node->children[queue / queues_per_slot(node->level)];
        queue %= queues_per_slot(node->level);
        node = own(child, level_for(queue));
    }
    if (node)
        node->ticks[queue] = tick;
    return node != NULL;
}

/* Gives a reference. It is one of the two wherever that knows all, so that sharing spreads. */
static struct clock_node *join(struct clock_node *a, struct clock_node *b, bool *ok)
{
    if (!a || !b || a == b)
        return hold(a ? a : b);
    struct clock_node joined = {.references = 1, .level = higher_level(a, b)};
    bool is_a = true, is_b = true;
    for (uint32_t slot = 0; !joined.level && slot < SLOTS; slot++) {
        is_a &= a->ticks[slot] >= b->ticks[slot];
        is_b &= b->ticks[slot] >= a->ticks[slot];
        joined.ticks[slot] = a->ticks[slot] > b->ticks[slot] ? a->ticks[slot] : b->ticks[slot];
    }
    for (uint32_t slot = 0; joined.level && slot < SLOTS; slot++) {
        struct clock_node *of_a = child_of(a, joined.level, slot);
        struct clock_node *of_b = child_of(b, joined.level, slot);
        joined.children[slot] = join(of_a, of_b, ok);
        is_a &= joined.children[slot] == of_a;
        is_b &= joined.children[slot] == of_b;
    }
    struct clock_node *made = is_a || is_b ? NULL : ot_duplicate(&joined, sizeof joined);
    if (made)
        return made;
    *ok &= is_a || is_b;
    for (int slot = 0; joined.level && slot < SLOTS; slot++)
        drop(joined.children[slot]);
    return hold(is_b ? b : a);
}

bool ot_shared_clock_merge(struct shared_clock *clock, struct shared_clock other)
{
    bool ok = true;
    struct clock_node *old = clock->root;
    clock->root = join(old, other.root, &ok);
    drop(old);
    return ok;
}

void ot_shared_clock_assign(struct shared_clock *clock, struct shared_clock other)
{
    hold(other.root);
    drop(clock->root);
    *clock = other;
}

void ot_shared_clock_release(struct shared_clock *clock)
{
    ot_shared_clock_assign(clock, (struct shared_clock){0});
}

static bool compare(struct clock_node *from, struct clock_node *to, uint32_t first_queue,
                    queue_visitor *visit, void *context)
{
    int level = higher_level(from, to);
    for (uint32_t slot = 0; from != to && slot < SLOTS; slot++) {
        uint32_t queue = first_queue + slot * queues_per_slot(level);
        if (level) {
            if (!compare(child_of(from, level, slot), child_of(to, level, slot), queue, visit,
                         context))
                return false;
            continue;
        }
        uint64_t before = from ? from->ticks[slot] : 0, after = to ? to->ticks[slot] : 0;
        if (before != after && !visit(context, queue, before, after))
            return false;
    }
    return true;
}

bool ot_shared_clock_compare(struct shared_clock from, struct shared_clock to, queue_visitor *visit,
                             void *context)
{
    return compare(from.root, to.root, 0, visit, context);
}

static bool is_no_news(void *context, uint32_t queue, uint64_t from, uint64_t to)
{
    (void)context, (void)queue;
    return to < from;
}

bool ot_shared_clock_includes(struct shared_clock clock, struct shared_clock other)
{
    return compare(clock.root, other.root, 0, is_no_news, NULL);
}

static bool set_tick(void *clock, uint32_t queue, uint64_t from, uint64_t to)
{
    struct vclock *plain = clock;
    if (to > from)
        return ot_vclock_raise(plain, queue, to);
    if (queue < plain->ticks.count)
        plain->ticks.items[queue] = to;
    return true;
}

bool ot_clock_mirror_show(struct clock_mirror *mirror, struct shared_clock clock)
{
    bool ok = compare(mirror->shown.root, clock.root, 0, set_tick, &mirror->plain);
    ot_shared_clock_assign(&mirror->shown, clock);
    return ok;
}
