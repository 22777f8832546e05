#include "order/clock.h"

#include <string.h>

static bool reach_queues(struct vclock *clock, size_t queues)
{
    if (queues <= clock->ticks.count)
        return true;
    size_t extra = queues - clock->ticks.count;
    if (!ARRAY_RESERVE(clock->ticks, extra))
        return false;
    memset(clock->ticks.items + clock->ticks.count, 0, extra * sizeof *clock->ticks.items);
    clock->ticks.count = (uint32_t)queues;
    return true;
}

bool ot_vclock_raise(struct vclock *clock, uint32_t queue, uint64_t tick)
{
    if (tick <= vclock_get(clock, queue))
        return true;
    if (!reach_queues(clock, (size_t)queue + 1))
        return false;
    clock->ticks.items[queue] = tick;
    return true;
}

bool ot_vclock_merge(struct vclock *clock, const struct vclock *other)
{
    if (!reach_queues(clock, other->ticks.count))
        return false;
    for (uint32_t queue = 0; queue < other->ticks.count; queue++)
        if (clock->ticks.items[queue] < other->ticks.items[queue])
            clock->ticks.items[queue] = other->ticks.items[queue];
    return true;
}

bool ot_vclock_copy(struct vclock *clock, const struct vclock *other)
{
    uint32_t queues = other->ticks.count;
    if (!reach_queues(clock, queues))
        return false;
    if (queues)
        memmove(clock->ticks.items, other->ticks.items, queues * sizeof *clock->ticks.items);
    clock->ticks.count = queues;
    return true;
}

bool ot_vclock_includes(const struct vclock *clock, const struct vclock *other)
{
    for (uint32_t queue = 0; queue < other->ticks.count; queue++)
        if (vclock_get(clock, queue) < other->ticks.items[queue])
            return false;
    return true;
}

void ot_vclock_release(struct vclock *clock)
{
    ARRAY_RELEASE(clock->ticks);
}
