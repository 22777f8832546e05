#include "runtime/lane.h"

#include "runtime/bridge.h"
#include "runtime/lane_reuse.h"
#include "runtime/profile.h"
#include "runtime/workspace.h"

#include <string.h>

struct lane *ot_lanes[MOST_LANES];
atomic_uint ot_lane_count;
pthread_mutex_t ot_lane_table_lock = PTHREAD_MUTEX_INITIALIZER;

/* Changes after any lane's `seen` has. */
static _Atomic uint64_t seen_version = 1;

static void make_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static struct lane *add_lane(struct runtime *runtime, int priority)
{
    uint32_t index = ot_lane_count;
    if (index == MOST_LANES) {
        ot_fail_with_hint(
            FAIL_LIMIT,
            "free streams; a freed one may count until the program has synchronized with it",
            "the limit of %d streams in use at once is reached", MOST_LANES);
        return NULL;
    }
    struct lane *lane = ot_alloc(sizeof *lane);
    if (!lane)
        return NULL;
    /* Tick 1 holds no work, and only makes room for lane_advance. */
    *lane = (struct lane){.runtime = runtime,
                          .index = index,
                          .priority = priority,
                          .seen = 1,
                          .finished = 1,
                          .epoch = 1};
    if (ot_vclock_raise(&lane->clock, index, 1))
        lane->queue = runtime->backend->queue_new(runtime->device, priority);
    if (!lane->queue) {
        ot_vclock_release(&lane->clock);
        ot_free(lane);
        return NULL;
    }
    make_lock(&lane->lock);
    ot_cache_add_pool(&runtime->device_cache, &lane->pool, runtime);
    ot_lanes[index] = lane;
    ot_lane_count++;
    seen_version++;
    return lane;
}

struct lane *ot_lane_take(struct stream *stream, const struct vclock *awaited)
{
    pthread_mutex_lock(&ot_lane_table_lock);
    struct lane *lane = stream->lane ? NULL : ot_find_free_lane(stream, awaited);
    if (!lane && !stream->lane && !ot_failed())
        lane = add_lane(stream->runtime, stream->priority);
    if (lane && !stream->lane && !ot_failed()) {
        lane->stream = stream;
        stream->lane = lane;
    }
    lane = stream->lane;
    pthread_mutex_unlock(&ot_lane_table_lock);
    return ot_failed() ? NULL : lane;
}

bool ot_lane_stream_name(const struct lane *lane, uint32_t number, char name[STREAM_NAME_BYTES])
{
    pthread_mutex_lock(&ot_lane_table_lock);
    bool found = lane->stream && (number == NO_INDEX || lane->stream->number == number);
    if (found)
        memcpy(name, lane->stream->name, STREAM_NAME_BYTES);
    pthread_mutex_unlock(&ot_lane_table_lock);
    return found;
}

bool ot_lane_wait(struct lane *lane, struct runtime *source, struct backend_fence *fence)
{
    if (source == lane->runtime)
        return source->backend->wait(lane->queue, fence);
    return are_peers(source, lane->runtime) ? source->backend->wait_across(lane->queue, fence)
                                            : ot_bridge_wait(lane, source, fence);
}

bool ot_lane_queue_after(struct lane *lane, struct lane *other, call_site site)
{
    if (ot_profiling)
        ot_profile_wait(lane, ot_profile_end_of(other), site);
    const struct backend *backend = other->runtime->backend;
    struct backend_fence *fence = backend->record(other->queue, false);
    if (!fence)
        return false;
    bool ok = ot_lane_wait(lane, other->runtime, fence);
    backend->fence_release(fence);
    return ok;
}

void ot_note_seen(const struct vclock *clock)
{
    for (uint32_t i = 0; i < clock->ticks.count; i++) {
        atomic_raise(&ot_lanes[i]->finished, (int64_t)clock->ticks.items[i]);
        atomic_raise(&ot_lanes[i]->seen, (int64_t)clock->ticks.items[i]);
    }
    seen_version++;
}

const struct vclock *ot_seen(void)
{
    uint64_t version = seen_version;
    if (ot_workspace.seen_version != version)
        for (uint32_t i = ot_lane_count; i-- > 0;)
            if (!ot_vclock_raise(&ot_workspace.seen, i, (uint64_t)ot_lanes[i]->seen))
                return NULL;
    ot_workspace.seen_version = version;
    return &ot_workspace.seen;
}
