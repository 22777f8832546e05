/* The process's device, and the lanes on which streams run. One lock guards all of it.
 * A synchronize or a read drops that lock while it waits; building a kernel does not, and nor does
 * a wait because memory has run out or the host is far ahead. */
#ifndef OT_RUNTIME_RUNTIME_H
#define OT_RUNTIME_RUNTIME_H

#include "core/backend.h"
#include "core/diagnostic.h"
#include "order/clock.h"

#include <pthread.h>

/* Where a call came from, for messages. */
struct origin {
    call_site site;
    uint16_t op;
    uint32_t annotation; /* see ot_profile_annotation */
};

/* A queue of the device. A stream takes one when it first runs something, and gives it back. */
struct lane {
    struct backend_queue *queue;
    uint32_t index;
    int priority;
    struct stream *stream; /* null while it is free */

    struct vclock clock;  /* what the program has ordered before its end */
    struct vclock silent; /* what the library has, for reused memory; never part of a verdict */
    uint32_t epoch;       /* changes whenever something else comes to know its clock */

    /* Polling shows how far the device has come. That frees memory, but changes no verdict. */
    uint64_t finished;
    struct backend_fence *probe;
    uint64_t probe_tick;

    /* Kernels report a bad index here. The ticks span the launches that no one has looked after. */
    struct backend_buffer *fault;
    uint64_t first_unchecked, last_unchecked;
    uint64_t tick_before_run;
    struct origin indexing;
    bool several_indexing;
};

struct runtime {
    pthread_mutex_t lock;
    struct device *_Atomic device;
    const struct backend *backend;
    char device_name[192];
    ARRAY(struct lane *) lanes;
    struct vclock seen; /* what the process has seen finish */
};

extern struct runtime ot_runtime;

static inline void runtime_lock(void)
{
    pthread_mutex_lock(&ot_runtime.lock);
}

static inline void runtime_unlock(void)
{
    pthread_mutex_unlock(&ot_runtime.lock);
}

struct device_choice {
    const struct backend *backend;
    int ordinal, merit;
};

/* In device.c. Finds the device that would be opened. The choice starts zeroed. */
bool ot_choose_device(struct device_choice *best);
/* Called without the lock. */
bool ot_open_device(void);

static inline bool runtime_ready(void)
{
    return ot_runtime.device || ot_open_device();
}

/* In lane.c; called with the lock. */
struct lane *ot_lane_take(struct stream *stream, int priority);
/* Makes the device run `lane`'s later work after all of `other`'s. It changes no clock. */
bool ot_lane_queue_after(struct lane *lane, struct lane *other, call_site site);
/* Whether the device is known to have finished a tick. With `poll`, it is asked. */
bool ot_lane_has_finished(struct lane *lane, uint64_t tick, bool poll);

static inline uint64_t lane_tick(const struct lane *lane)
{
    return vclock_get(&lane->clock, lane->index);
}

static inline uint64_t lane_advance(struct lane *lane)
{
    return ++lane->clock.ticks.items[lane->index];
}

/* In shake.c; called with the lock. Perhaps holds the lane back for a moment. */
bool ot_shake(struct lane *lane);

#endif
