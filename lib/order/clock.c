#include "order/clock.h"

#include <string.h>

static bool reach_lanes(struct vclock *clock, size_t lanes)
{
    if (lanes <= clock->ticks.count)
        return true;
    size_t extra = lanes - clock->ticks.count;
    if (!ARRAY_RESERVE(clock->ticks, extra))
        return false;
    memset(clock->ticks.items + clock->ticks.count, 0, extra * sizeof *clock->ticks.items);
    clock->ticks.count = (uint32_t)lanes;
    return true;
}

bool ot_vclock_raise(struct vclock *clock, uint32_t lane, uint64_t tick)
{
    if (tick <= vclock_get(clock, lane))
        return true;
    if (!reach_lanes(clock, (size_t)lane + 1))
        return false;
    clock->ticks.items[lane] = tick;
    return true;
}

bool ot_vclock_merge(struct vclock *clock, const struct vclock *other)
{
    if (!reach_lanes(clock, other->ticks.count))
        return false;
    for (uint32_t lane = 0; lane < other->ticks.count; lane++)
        if (clock->ticks.items[lane] < other->ticks.items[lane])
            clock->ticks.items[lane] = other->ticks.items[lane];
    return true;
}

bool ot_vclock_copy(struct vclock *clock, const struct vclock *other)
{
    uint32_t lanes = other->ticks.count;
    if (!reach_lanes(clock, lanes))
        return false;
    if (lanes)
        memmove(clock->ticks.items, other->ticks.items, lanes * sizeof *clock->ticks.items);
    clock->ticks.count = lanes;
    return true;
}

bool ot_vclock_includes(const struct vclock *clock, const struct vclock *other)
{
    for (uint32_t lane = 0; lane < other->ticks.count; lane++)
        if (vclock_get(clock, lane) < other->ticks.items[lane])
            return false;
    return true;
}

void ot_vclock_release(struct vclock *clock)
{
    ARRAY_RELEASE(clock->ticks);
}
