/* Streams and events. They need no device until something runs on them. */
#ifndef OT_RUNTIME_STREAM_H
#define OT_RUNTIME_STREAM_H

#include "runtime/runtime.h"

#include <stdatomic.h>

enum { STREAM_NAME_BYTES = 64 };

struct stream {
    atomic_uint references;
    uint32_t number; /* 0 is main */
    int priority;
    struct lane *lane;
    _Atomic uint64_t borrowed_handle;
    char name[STREAM_NAME_BYTES];
};

struct event {
    atomic_uint references;
    bool is_timed;
    struct backend_fence *fence; /* null until it is recorded */
    struct vclock clock;
    uint32_t mark; /* what it stands for in the timeline */
};

extern struct stream ot_main_stream;

/* These are called without the lock. */
struct stream *ot_stream_new(int priority);
void ot_stream_release(struct stream *stream);
void ot_stream_set_name(struct stream *stream, const char *name);
struct event *ot_event_new(bool is_timed);
void ot_event_release(struct event *event);

static inline struct stream *stream_retain(struct stream *stream)
{
    if (stream != &ot_main_stream)
        atomic_fetch_add_explicit(&stream->references, 1, memory_order_relaxed);
    return stream;
}

static inline struct event *event_retain(struct event *event)
{
    atomic_fetch_add_explicit(&event->references, 1, memory_order_relaxed);
    return event;
}

/* With the lock. */
static inline struct lane *stream_lane(struct stream *stream)
{
    if (!stream->lane)
        stream->lane = ot_lane_take(stream, stream->priority);
    return stream->lane;
}

#endif
