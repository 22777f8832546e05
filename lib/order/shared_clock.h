/* Vector clocks for very many queues. A clock is a tree that shares its equal parts with other
 * clocks, so a copy costs nothing and a merge costs as much as the two differ. Not thread-safe. */
#ifndef OT_ORDER_SHARED_CLOCK_H
#define OT_ORDER_SHARED_CLOCK_H

#include "order/clock.h"

/* Zeroed, it knows nothing. */
struct shared_clock {
    struct clock_node *root;
};

uint64_t ot_shared_clock_get(struct shared_clock clock, uint32_t queue);
/* These give false when memory has run out, and the clock may then know less than it should. */
bool ot_shared_clock_raise(struct shared_clock *clock, uint32_t queue, uint64_t tick);
bool ot_shared_clock_merge(struct shared_clock *clock, struct shared_clock other);
void ot_shared_clock_assign(struct shared_clock *clock, struct shared_clock other);
void ot_shared_clock_release(struct shared_clock *clock);

typedef bool queue_visitor(void *context, uint32_t queue, uint64_t from, uint64_t to);

/* Visits each queue whose ticks differ. Stops, and gives false, once `visit` does. */
bool ot_shared_clock_compare(struct shared_clock from, struct shared_clock to, queue_visitor *visit,
                             void *context);
bool ot_shared_clock_includes(struct shared_clock clock, struct shared_clock other);

/* A shared clock as a plain one, which is what a history reads. */
struct clock_mirror {
    struct shared_clock shown;
    struct vclock plain;
};

/* Costs as much as the clock differs from the one shown before. */
bool ot_clock_mirror_show(struct clock_mirror *mirror, struct shared_clock clock);

#endif
