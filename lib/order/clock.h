/* Vector clocks. A queue is a stream's index in them; its ticks count from 1. */
#ifndef OT_ORDER_CLOCK_H
#define OT_ORDER_CLOCK_H

#include "core/memory.h"

/* For each queue, its latest tick that comes before some point. Zeroed, it knows nothing. */
struct vclock {
    ARRAY(uint64_t) ticks;
};

static inline uint64_t vclock_get(const struct vclock *clock, uint32_t queue)
{
    return queue < clock->ticks.count ? clock->ticks.items[queue] : 0;
}

/* These give false when memory has run out. */
bool ot_vclock_raise(struct vclock *clock, uint32_t queue, uint64_t tick);
bool ot_vclock_merge(struct vclock *clock, const struct vclock *other);
bool ot_vclock_copy(struct vclock *clock, const struct vclock *other);

/* Whether `clock` already knows all that `other` does. */
bool ot_vclock_includes(const struct vclock *clock, const struct vclock *other);
void ot_vclock_release(struct vclock *clock);

#endif
