/* Streams and events. They need no device until something runs on them. */
#ifndef OT_RUNTIME_STREAM_H
#define OT_RUNTIME_STREAM_H

#include "core/latch.h"
#include "runtime/queue.h"

struct stream {
    atomic_uint references;
    uint32_t number; /* 0 is the default device's main stream */
    int priority;
    struct runtime *runtime;
    struct queue *_Atomic queue;
    _Atomic uint64_t borrowed_handles[2]; /* see ot_op_current_stream */
    char name[STREAM_NAME_BYTES];         /* read it with ot_stream_name */
};

struct stream_name {
    char string[STREAM_NAME_BYTES];
};

/* An event belongs to no device: any stream may record it, and any may wait for it. */
struct event {
    atomic_uint references;
    bool is_timed;
    struct latch latch;          /* guards the rest */
    struct backend_fence *fence; /* null until it is recorded */
    struct runtime *runtime;     /* the fence's */
    struct vclock clock;
    uint32_t mark; /* what it stands for in the timeline */
};

extern struct stream ot_main_stream;

struct stream *ot_stream_new(struct runtime *runtime, int priority);
void ot_stream_release(struct stream *stream);
void ot_stream_set_name(struct stream *stream, const char *name);
struct stream_name ot_stream_name(const struct stream *stream);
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

/* In queue_reuse.c. Gives the stream's queue. Its device is open. `awaited` is what it is about to
 * wait for, or null. */
struct queue *ot_queue_take(struct stream *stream, const struct vclock *awaited);

static inline struct queue *stream_queue(struct stream *stream)
{
    struct queue *queue = stream->queue;
    return queue || !runtime_ready(stream->runtime) ? queue : ot_queue_take(stream, NULL);
}

#endif
