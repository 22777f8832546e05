/* A lane is a queue of one device. A stream takes one when it first runs something, and gives it
 * back. Lanes are numbered across all devices, so one clock orders the whole process. */
#ifndef OT_RUNTIME_LANE_H
#define OT_RUNTIME_LANE_H

#include "core/patience.h"
#include "order/clock.h"
#include "runtime/runtime.h"

enum { MAX_LANES = 4096, STREAM_NAME_BYTES = 64, MAX_PROBES = 64 };

struct lane_probe {
    struct backend_fence *fence;
    uint64_t tick;
};

/* What a freed stream knew at its end, where its accesses may still race. */
struct former_stream {
    uint64_t end;
    struct vclock clock;
};

struct lane {
    struct runtime *runtime;
    struct backend_queue *queue;
    uint32_t index;
    int priority;
    struct stream *stream; /* null while it is free; ot_lane_table_lock guards it */

    /* The last tick that the program has seen finish, and the last that polling has too.
     * Polling frees memory, but changes no verdict. */
    _Atomic int64_t seen, finished;
    _Atomic int64_t forgotten; /* no history holds an unseen access up to this; see lane_reuse.h */

    /* The lock guards the queue and the rest. Whoever has it finds every tick queued. */
    pthread_mutex_t lock;
    struct vclock clock;  /* what the program has ordered before its end */
    struct vclock silent; /* what the library has, for reused memory; never part of a verdict */
    uint32_t epoch;       /* changes whenever something else comes to know its clock */
    struct bridge *bridge;
    void *_Atomic shared_queue,
        *_Atomic former_queue;       /* the driver's, if the program uses it too */
    struct backend_fence *unreached; /* what the last query of a shared queue gave up on */

    struct host_memory chain_counters; /* see emit/snippets/chain.cl; made at the first use */

    /* See fault.c. The tick is that of the first indexing op that is not settled, or 0. */
    struct fault_page *fault_pages;
    _Atomic uint64_t first_unchecked;
    uint32_t unpolled_faults;

    ARRAY(struct former_stream) former_streams; /* the lock guards these two; see lane_reuse.h */
    bool has_used_host_memory;
    uint32_t probe_count; /* the lock guards these two; see lane_progress.c */
    struct lane_probe probes[MAX_PROBES];
    struct block_pool pool;
};

/* Lanes last as long as the process, so these are read without a lock. */
extern struct lane *ot_lanes[MAX_LANES];
extern atomic_uint ot_lane_count;
/* Guards which stream has which lane, and the streams' names. */
extern pthread_mutex_t ot_lane_table_lock;
/* Changes after any lane's `seen` has. */
extern _Atomic uint64_t ot_seen_version;

/* Makes a free lane. It is called with ot_lane_table_lock, and the device is open. */
struct lane *ot_lane_add(struct runtime *runtime, int priority);
/* Frees the shared lane of a stream that is being freed. */
void ot_unshare_lane(struct lane *lane);
/* The name of the stream that has the lane, if that is its number or the number is NO_INDEX. */
bool ot_lane_stream_name(const struct lane *lane, uint32_t number, char name[STREAM_NAME_BYTES]);
/* Whether the device is known to have finished a tick. With `poll`, it is asked, unless another
 * thread has the lane. */
bool ot_lane_has_finished(struct lane *lane, uint64_t tick, bool poll);
/* For after a wait, which passes fences that polls have left. */
void ot_lane_drop_passed_probes(struct lane *lane);
/* Polls until it has, with no lane locked. False after an error, or if the lane has stopped moving.
 */
bool ot_lane_await_patiently(struct lane *lane, uint64_t tick, struct patience patience);

/* Notes that the process has seen all this finish. */
void ot_note_seen(const struct vclock *clock);

/* A thread may lock a lane that it already has. */
static inline void lane_lock(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
}

static inline bool lane_try_lock(struct lane *lane)
{
    return pthread_mutex_trylock(&lane->lock) == 0;
}

static inline void lane_unlock(struct lane *lane)
{
    pthread_mutex_unlock(&lane->lock);
}

/* The rest is called with the lanes locked. */

/* In shake.c. Perhaps holds the lane back for a moment. */
bool ot_shake(struct lane *lane);

static inline uint64_t lane_tick(const struct lane *lane)
{
    return lane->clock.ticks.items[lane->index];
}

static inline uint64_t lane_advance(struct lane *lane)
{
    return ++lane->clock.ticks.items[lane->index];
}

#endif
