#include "runtime/lane.h"

#include "core/index_map.h"
#include "runtime/stream.h"

#include <string.h>

struct lane *ot_lanes[MAX_LANES];
atomic_uint ot_lane_count;
pthread_mutex_t ot_lane_table_lock = PTHREAD_MUTEX_INITIALIZER;

_Atomic uint64_t ot_seen_version = 1;

static void make_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

struct lane *ot_lane_add(struct runtime *runtime, int priority)
{
    uint32_t index = ot_lane_count;
    if (index == MAX_LANES) {
        ot_fail_with_hint(
            FAIL_LIMIT,
            "free streams; a freed one may count until the program has synchronized with it",
            "the limit of %d streams in use at once is reached", MAX_LANES);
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
    ot_seen_version++;
    return lane;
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

void ot_note_seen(const struct vclock *clock)
{
    for (uint32_t i = 0; i < clock->ticks.count; i++) {
        atomic_raise(&ot_lanes[i]->finished, (int64_t)clock->ticks.items[i]);
        atomic_raise(&ot_lanes[i]->seen, (int64_t)clock->ticks.items[i]);
    }
    ot_seen_version++;
}

void ot_unshare_lane(struct lane *lane)
{
    lane_lock(lane);
    lane->runtime->backend->queue_unshare(lane->queue);
    lane_unlock(lane);
    /* In one step, so that a thread which wraps the queue again finds either its stream or its
     * lane. */
    pthread_mutex_lock(&ot_lane_table_lock);
    for (uint32_t i = 0; i < ot_lane_count; i++)
        if (ot_lanes[i]->runtime == lane->runtime &&
            ot_lanes[i]->former_queue == lane->shared_queue)
            ot_lanes[i]->former_queue = NULL;
    lane->former_queue = lane->shared_queue;
    lane->shared_queue = NULL;
    lane->stream = NULL;
    pthread_mutex_unlock(&ot_lane_table_lock);
}
