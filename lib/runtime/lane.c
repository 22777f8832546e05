#include "runtime/runtime.h"

#include "runtime/profile.h"

enum { PLENTY_OF_LANES = 64, MOST_LANES = 4096 };

static struct lane *add_lane(int priority)
{
    uint32_t index = ot_runtime.lanes.count;
    if (index == MOST_LANES) {
        ot_fail(FAIL_LIMIT, "the limit of %d streams in use at once is reached", MOST_LANES);
        return NULL;
    }
    struct lane *lane = ot_alloc_zeroed(1, sizeof *lane);
    if (!lane)
        return NULL;
    lane->index = index;
    lane->epoch = 1;
    lane->priority = priority;
    /* Tick 1 holds no work, and only makes room for lane_advance. */
    if (ARRAY_RESERVE(ot_runtime.lanes, 1) && ot_vclock_raise(&lane->clock, index, 1) &&
        ot_vclock_raise(&ot_runtime.seen, index, 1))
        lane->queue = ot_runtime.backend->queue_new(ot_runtime.device, priority);
    if (lane->queue)
        return ot_runtime.lanes.items[ot_runtime.lanes.count++] = lane;
    ot_vclock_release(&lane->clock);
    ot_free(lane);
    return NULL;
}

/* A lane orders its next stream after its last one. That is safe, but hides a race between the two,
 * so a lane whose work the process has not seen finish is reused only when there are plenty. */
static struct lane *find_free_lane(int priority)
{
    static uint32_t next;
    uint32_t count = ot_runtime.lanes.count;
    struct lane *busy = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct lane *lane = ot_runtime.lanes.items[(next + i) % count];
        if (lane->stream || lane->priority != priority)
            continue;
        if (ot_vclock_includes(&ot_runtime.seen, &lane->clock))
            return lane;
        busy = busy ? busy : lane;
    }
    if (!busy || count < PLENTY_OF_LANES)
        return NULL;
    next = busy->index + 1;
    return busy;
}

struct lane *ot_lane_take(struct stream *stream, int priority)
{
    struct lane *lane = find_free_lane(priority);
    if (!lane)
        lane = add_lane(priority);
    if (lane)
        lane->stream = stream;
    return lane;
}

bool ot_lane_queue_after(struct lane *lane, struct lane *other, call_site site)
{
    if (ot_profiling)
        ot_profile_wait(lane, ot_profile_end_of(other), site);
    const struct backend *backend = ot_runtime.backend;
    struct backend_fence *fence = backend->record(other->queue, false);
    if (!fence)
        return false;
    bool ok = backend->wait(lane->queue, fence);
    backend->fence_release(fence);
    return ok;
}

static void read_probe(struct lane *lane)
{
    bool reached = false;
    if (!lane->probe || !ot_runtime.backend->fence_poll(lane->probe, &reached) || !reached)
        return;
    ot_runtime.backend->fence_release(lane->probe);
    lane->probe = NULL;
    lane->finished = lane->probe_tick;
}

bool ot_lane_has_finished(struct lane *lane, uint64_t tick, bool poll)
{
    if (tick <= lane->finished || tick <= vclock_get(&ot_runtime.seen, lane->index))
        return true;
    if (!poll)
        return false;
    read_probe(lane);
    if (tick > lane->finished && !lane->probe) {
        lane->probe = ot_runtime.backend->record(lane->queue, false);
        lane->probe_tick = lane_tick(lane);
        read_probe(lane);
    }
    return tick <= lane->finished;
}
