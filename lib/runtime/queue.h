/* A queue belongs to one device. A stream takes one when it first runs something, and gives it
 * back. Queues are numbered across all devices, so one clock orders the whole process. */
#ifndef OT_RUNTIME_QUEUE_H
#define OT_RUNTIME_QUEUE_H

#include "core/patience.h"
#include "order/clock.h"
#include "runtime/runtime.h"

enum { MAX_QUEUES = 4096, STREAM_NAME_BYTES = 64, MAX_PROBES = 64 };

struct queue_probe {
    struct backend_fence *fence;
    uint64_t tick;
};

/* What a freed stream knew at its end, where its accesses may still race. */
struct former_stream {
    uint64_t end;
    struct vclock clock;
};

struct queue {
    struct runtime *runtime;
    struct backend_queue *backend_queue;
    uint32_t index;
    int priority;
    struct stream *stream; /* null while it is free; ot_queue_table_lock guards it */

    /* The last tick that the program has seen finish, and the last that polling has too.
     * Polling frees memory, but changes no verdict. */
    _Atomic int64_t seen, finished;
    _Atomic int64_t forgotten; /* no history holds an unseen access up to this; see queue_reuse.h */

    /* The lock guards backend_queue and the rest. Whoever has it finds every tick queued. */
    pthread_mutex_t lock;
    struct vclock clock;  /* what the program has ordered before its end */
    struct vclock silent; /* what the library has, for reused memory; never part of a verdict */
    uint32_t epoch;       /* changes whenever something else comes to know its clock */
    struct bridge *bridge;
    void *_Atomic shared_native,
        *_Atomic former_native;      /* the driver's, if the program uses it too */
    struct backend_fence *unreached; /* what the last query of a shared queue gave up on */

    struct host_memory chain_counters; /* see emit/snippets/chain.cl; made at the first use */

    /* See fault.c. The tick is that of the first indexing op that is not settled, or 0. */
    struct fault_page *fault_pages;
    _Atomic uint64_t first_unchecked;
    uint32_t unpolled_faults;

    ARRAY(struct former_stream) former_streams; /* the lock guards these two; see queue_reuse.h */
    bool has_used_host_memory;
    uint32_t probe_count; /* the lock guards these two; see queue_progress.c */
    struct queue_probe probes[MAX_PROBES];
    struct block_pool pool;
};

/* Queues last as long as the process, so these are read without a lock. */
extern struct queue *ot_queues[MAX_QUEUES];
extern atomic_uint ot_queue_count;
/* Guards which stream has which queue, and the streams' names. */
extern pthread_mutex_t ot_queue_table_lock;
/* Changes after any queue's `seen` has. */
extern _Atomic uint64_t ot_seen_version;

/* Makes a free queue. It is called with ot_queue_table_lock, and the device is open. */
struct queue *ot_queue_add(struct runtime *runtime, int priority);
/* Frees the shared queue of a stream that is being freed. */
void ot_unshare_queue(struct queue *queue);
/* The name of the stream that has the queue, if that is its number or the number is NO_INDEX. */
bool ot_queue_stream_name(const struct queue *queue, uint32_t number, char name[STREAM_NAME_BYTES]);
/* Whether the device is known to have finished a tick. With `poll`, it is asked, unless another
 * thread has the queue. */
bool ot_queue_has_finished(struct queue *queue, uint64_t tick, bool poll);
/* For after a wait, which passes fences that polls have left. */
void ot_queue_drop_passed_probes(struct queue *queue);
/* Polls until it has, with no queue locked. False after an error, or if the queue has stopped
 * moving.
 */
bool ot_queue_await_patiently(struct queue *queue, uint64_t tick, struct patience patience);

/* Notes that the process has seen all this finish. */
void ot_note_seen(const struct vclock *clock);

/* A thread may lock a queue that it already has. */
static inline void queue_lock(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
}

static inline bool queue_try_lock(struct queue *queue)
{
    return pthread_mutex_trylock(&queue->lock) == 0;
}

static inline void queue_unlock(struct queue *queue)
{
    pthread_mutex_unlock(&queue->lock);
}

/* The rest is called with the queues locked. */

/* In shake.c. Perhaps holds the queue back for a moment. */
bool ot_shake(struct queue *queue);

static inline uint64_t queue_tick(const struct queue *queue)
{
    return queue->clock.ticks.items[queue->index];
}

static inline uint64_t queue_advance(struct queue *queue)
{
    return ++queue->clock.ticks.items[queue->index];
}

#endif
