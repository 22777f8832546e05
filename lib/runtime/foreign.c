#include "runtime/foreign.h"

#include "core/fork.h"

#include <stdio.h>

/* Keeps two threads from wrapping one object twice. It is taken before any queue. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool lives_on(const struct runtime *runtime, const struct backend *backend,
                     const struct native_home *home)
{
    const struct device *device = runtime->device;
    if (!device || runtime->backend != backend)
        return false;
    if (!home->context)
        return home->ordinal < 0 || home->ordinal == device->home.ordinal;
    return home->context == device->home.context &&
           (!home->device || home->device == device->home.device);
}

static struct runtime *find_open(const struct backend *backend, const struct native_home *home)
{
    struct runtime *runtime;
    for (uint32_t i = 0; (runtime = ot_runtime_at(i)); i++)
        if (lives_on(runtime, backend, home))
            break;
    return runtime;
}

static struct runtime *open_own(const struct backend *backend, int ordinal)
{
    char id[DEVICE_ID_BYTES];
    snprintf(id, sizeof id, "%s:%d", backend->name, ordinal < 0 ? 0 : ordinal);
    struct runtime *runtime = ot_find_runtime(id, true);
    return runtime && runtime_ready(runtime) ? runtime : NULL;
}

static struct runtime *find_or_adopt(const struct backend *backend, struct native_home home)
{
    struct runtime *runtime = find_open(backend, &home);
    bool is_ours = false;
    if (runtime || !backend->identify(&home, &is_ours))
        return runtime;
    if (is_ours)
        return open_own(backend, home.ordinal);
    struct device *device = backend->open_native(&home);
    return device ? ot_adopt_device(backend, device) : NULL;
}

struct runtime *ot_runtime_of_native(const struct backend *backend, struct native_object *object,
                                     struct runtime *preferred)
{
    ot_fork_note_driver();
    object->home.ordinal = -1;
    if (!backend->locate(object))
        return NULL;
    if (lives_on(preferred, backend, &object->home))
        return preferred;
    if (!object->home.context)
        return open_own(backend, object->home.ordinal);
    pthread_mutex_lock(&lock);
    struct runtime *runtime = find_or_adopt(backend, object->home);
    pthread_mutex_unlock(&lock);
    return runtime;
}

static void *share(struct queue *queue, void *native)
{
    queue_lock(queue);
    void *shared = queue->runtime->backend->queue_share(queue->backend_queue, native);
    if (shared)
        queue->shared_native = shared;
    queue_unlock(queue);
    return shared;
}

void *ot_share_queue(struct stream *stream)
{
    struct queue *queue = stream_queue(stream);
    return queue ? share(queue, NULL) : NULL;
}

static bool try_to_retain(struct stream *stream)
{
    return stream == &ot_main_stream || retain_unless_released(&stream->references);
}

/* The stream that runs on the queue, or null. One that is being freed is waited out. */
static struct stream *find_stream(const struct runtime *runtime, const void *native)
{
    for (unsigned attempt = 0;; attempt++) {
        struct stream *stream = NULL;
        pthread_mutex_lock(&ot_queue_table_lock);
        for (uint32_t i = 0; !stream && i < ot_queue_count; i++)
            if (ot_queues[i]->runtime == runtime && ot_queues[i]->shared_native == native)
                stream = ot_queues[i]->stream;
        bool is_settled = !stream || try_to_retain(stream);
        pthread_mutex_unlock(&ot_queue_table_lock);
        if (is_settled)
            return stream;
        ot_back_off(attempt);
    }
}

/* One that is wrapped again gets its old number, so its work is known to follow the earlier. */
static struct queue *take_queue(struct stream *stream, const void *native)
{
    pthread_mutex_lock(&ot_queue_table_lock);
    for (uint32_t i = 0; !stream->queue && i < ot_queue_count; i++) {
        struct queue *queue = ot_queues[i];
        if (!queue->stream && queue->runtime == stream->runtime && queue->former_native == native) {
            queue->stream = stream;
            stream->queue = queue;
        }
    }
    pthread_mutex_unlock(&ot_queue_table_lock);
    return stream_queue(stream);
}

struct stream *ot_wrap_queue(struct runtime *runtime, void *native, bool *is_new)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = find_stream(runtime, native);
    *is_new = !stream;
    if (*is_new && (stream = ot_stream_new(runtime, 0))) {
        struct queue *queue = take_queue(stream, native);
        if (!queue || !share(queue, native)) {
            ot_stream_release(stream);
            stream = NULL;
        }
    }
    pthread_mutex_unlock(&lock);
    return stream;
}

struct event *ot_wrap_event(struct runtime *runtime, void *native)
{
    struct event *event = ot_event_new(false);
    if (!event)
        return NULL;
    event->runtime = runtime;
    event->fence = runtime->backend->fence_wrap(runtime->device, native);
    if (event->fence)
        return event;
    ot_event_release(event);
    return NULL;
}
