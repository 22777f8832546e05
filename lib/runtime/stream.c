#include "runtime/stream.h"

#include "core/handle.h"

#include <stdio.h>
#include <string.h>

struct stream ot_main_stream = {.runtime = &ot_default_runtime, .name = "main"};

struct stream *ot_stream_new(struct runtime *runtime, int priority)
{
    static atomic_uint count;
    struct stream *stream = ot_alloc_zeroed(1, sizeof *stream);
    if (!stream)
        return NULL;
    atomic_init(&stream->references, 1);
    stream->number = atomic_fetch_add(&count, 1) + 1;
    stream->priority = priority;
    stream->runtime = runtime;
    snprintf(stream->name, sizeof stream->name, "stream %u", stream->number);
    return stream;
}

void ot_stream_release(struct stream *stream)
{
    if (stream == &ot_main_stream || atomic_fetch_sub(&stream->references, 1) > 1)
        return;
    if (stream->queue && stream->queue->shared_native) {
        ot_unshare_queue(stream->queue);
    } else if (stream->queue) {
        pthread_mutex_lock(&ot_queue_table_lock);
        stream->queue->stream = NULL;
        pthread_mutex_unlock(&ot_queue_table_lock);
    }
    for (size_t i = 0; i < COUNT_OF(stream->borrowed_handles); i++)
        if (stream->borrowed_handles[i])
            ot_handle_retire(handle_slot_at(stream->borrowed_handles[i]));
    ot_free(stream);
}

void ot_stream_set_name(struct stream *stream, const char *name)
{
    pthread_mutex_lock(&ot_queue_table_lock);
    snprintf(stream->name, sizeof stream->name, "%s", name);
    pthread_mutex_unlock(&ot_queue_table_lock);
}

struct stream_name ot_stream_name(const struct stream *stream)
{
    struct stream_name name;
    pthread_mutex_lock(&ot_queue_table_lock);
    memcpy(name.string, stream->name, sizeof name.string);
    pthread_mutex_unlock(&ot_queue_table_lock);
    return name;
}

struct event *ot_event_new(bool is_timed)
{
    struct event *event = ot_alloc_zeroed(1, sizeof *event);
    if (!event)
        return NULL;
    atomic_init(&event->references, 1);
    event->is_timed = is_timed;
    return event;
}

void ot_event_release(struct event *event)
{
    if (atomic_fetch_sub(&event->references, 1) > 1)
        return;
    if (event->fence)
        event->runtime->backend->fence_release(event->fence);
    ot_vclock_release(&event->clock);
    ot_free(event);
}
