/* Finds out how far a device has got with a lane, without blocking. Polls leave probes, which are
 * fences spread over the queued work, so a wait for old work need not wait for the newest. */
#include "runtime/lane.h"

#include <string.h>

static void drop_first_probe(struct lane *lane)
{
    lane->runtime->backend->fence_release(lane->probes[0].fence);
    atomic_raise(&lane->finished, (int64_t)lane->probes[0].tick);
    memmove(lane->probes, lane->probes + 1, --lane->probe_count * sizeof *lane->probes);
}

static void read_probes(struct lane *lane, uint64_t tick)
{
    bool reached = false;
    while (lane->probe_count &&
           (lane->probes[0].tick <= (uint64_t)lane->finished ||
            (tick > (uint64_t)lane->finished &&
             lane->runtime->backend->fence_poll(lane->probes[0].fence, &reached) && reached)))
        drop_first_probe(lane);
}

void ot_lane_drop_passed_probes(struct lane *lane)
{
    if (!lane_try_lock(lane))
        return;
    read_probes(lane, 0);
    lane_unlock(lane);
}

/* The gaps widen as the probes run short. */
static bool needs_probe(const struct lane *lane)
{
    uint32_t count = lane->probe_count;
    if (count == 0 || count == MAX_PROBES)
        return count == 0;
    uint64_t newest = lane->probes[count - 1].tick, span = newest - lane->probes[0].tick;
    return lane_tick(lane) - newest > (count < MAX_PROBES / 4 ? 0 : span / 8);
}

bool ot_lane_has_finished(struct lane *lane, uint64_t tick, bool poll)
{
    if (poll && tick > (uint64_t)lane->finished && lane_try_lock(lane)) {
        read_probes(lane, tick);
        struct backend_fence *fence = tick > (uint64_t)lane->finished && needs_probe(lane)
                                          ? lane->runtime->backend->record(lane->queue, false)
                                          : NULL;
        if (fence) {
            lane->probes[lane->probe_count++] = (struct lane_probe){fence, lane_tick(lane)};
            read_probes(lane, tick);
        }
        lane_unlock(lane);
    }
    return tick <= (uint64_t)lane->finished;
}

bool ot_lane_await_patiently(struct lane *lane, uint64_t tick, struct patience patience)
{
    for (int64_t finished = lane->finished; !ot_lane_has_finished(lane, tick, true);) {
        if (finished != lane->finished)
            patience.start_ns = 0;
        finished = lane->finished;
        if (ot_failed() || !ot_keep_waiting(&patience))
            return false;
    }
    return true;
}
