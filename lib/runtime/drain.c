#include "runtime/drain.h"

#include "runtime/milestone.h"
#include "runtime/shutdown.h"

bool ot_drain_lane(struct lane *lane)
{
    struct milestone end = end_of_lane(lane);
    bool ok = end.fence && ot_await_fence(lane->runtime->backend, end.fence);
    if (ok)
        atomic_raise(&lane->finished, (int64_t)vclock_get(&end.clock, lane->index));
    milestone_release(&end);
    return ok;
}

bool ot_await_queued(struct lane *lane)
{
    struct milestone end = end_of_lane(lane);
    bool ok = end.fence && ot_await_fence(lane->runtime->backend, end.fence);
    milestone_release(&end);
    return ok;
}

bool ot_drain(const struct runtime *runtime)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < ot_lane_count; i++)
        ok = ot_lanes[i]->runtime != runtime || (ot_drain_lane(ot_lanes[i]) && !ot_failed());
    return ok;
}

bool ot_block_await(const struct block *block)
{
    bool ok = true;
    for (uint32_t i = 0; i < block->uses.count; i++) {
        struct block_use use = block->uses.items[i];
        ok = (ot_lane_has_finished(use.lane, use.tick, false) || ot_drain_lane(use.lane)) && ok;
    }
    return ok;
}
