#include "runtime/queue.h"

#include "core/index_map.h"
#include "runtime/stream.h"

#include <string.h>

struct queue *ot_queues[MAX_QUEUES];
atomic_uint ot_queue_count;
pthread_mutex_t ot_queue_table_lock = PTHREAD_MUTEX_INITIALIZER;

_Atomic uint64_t ot_seen_version = 1;

static void make_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

struct queue *ot_queue_add(struct runtime *runtime, int priority)
{
    uint32_t index = ot_queue_count;
    if (index == MAX_QUEUES) {
        ot_fail_with_hint(
            FAIL_LIMIT,
            "free streams; a freed one may count until the program has synchronized with it",
            "the limit of %d streams in use at once is reached", MAX_QUEUES);
        return NULL;
    }
    struct queue *queue = ot_alloc(sizeof *queue);
    if (!queue)
        return NULL;
    /* Tick 1 holds no work, and only makes room for queue_advance. */
    *queue = (struct queue){.runtime = runtime,
                            .index = index,
                            .priority = priority,
                            .seen = 1,
                            .finished = 1,
                            .epoch = 1};
    if (ot_vclock_raise(&queue->clock, index, 1))
        queue->backend_queue = runtime->backend->queue_new(runtime->device, priority);
    if (!queue->backend_queue) {
        ot_vclock_release(&queue->clock);
        ot_free(queue);
        return NULL;
    }
    make_lock(&queue->lock);
    ot_cache_add_pool(&runtime->device_cache, &queue->pool, runtime);
    ot_queues[index] = queue;
    ot_queue_count++;
    ot_seen_version++;
    return queue;
}

bool ot_queue_stream_name(const struct queue *queue, uint32_t number, char name[STREAM_NAME_BYTES])
{
    pthread_mutex_lock(&ot_queue_table_lock);
    bool found = queue->stream && (number == NO_INDEX || queue->stream->number == number);
    if (found)
        memcpy(name, queue->stream->name, STREAM_NAME_BYTES);
    pthread_mutex_unlock(&ot_queue_table_lock);
    return found;
}

void ot_note_seen(const struct vclock *clock)
{
    for (uint32_t i = 0; i < clock->ticks.count; i++) {
        atomic_raise(&ot_queues[i]->finished, (int64_t)clock->ticks.items[i]);
        atomic_raise(&ot_queues[i]->seen, (int64_t)clock->ticks.items[i]);
    }
    ot_seen_version++;
}

void ot_unshare_queue(struct queue *queue)
{
    queue_lock(queue);
    queue->runtime->backend->queue_unshare(queue->backend_queue);
    queue_unlock(queue);
    /* In one step, so that a thread which wraps the queue again finds either its stream or its
     * old number. */
    pthread_mutex_lock(&ot_queue_table_lock);
    for (uint32_t i = 0; i < ot_queue_count; i++)
        if (ot_queues[i]->runtime == queue->runtime &&
            ot_queues[i]->former_native == queue->shared_native)
            ot_queues[i]->former_native = NULL;
    queue->former_native = queue->shared_native;
    queue->shared_native = NULL;
    queue->stream = NULL;
    pthread_mutex_unlock(&ot_queue_table_lock);
}
