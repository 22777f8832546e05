#include "runtime/foreign.h"

#include "core/fork.h"

#include <stdio.h>

/* Keeps two threads from wrapping one object twice. It is taken before any lane. */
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

static void *share(struct lane *lane, void *native)
{
    lane_lock(lane);
    void *queue = lane->runtime->backend->queue_share(lane->queue, native);
    if (queue)
        lane->shared_queue = queue;
    lane_unlock(lane);
    return queue;
}

void *ot_share_queue(struct stream *stream)
{
    struct lane *lane = stream_lane(stream);
    return lane ? share(lane, NULL) : NULL;
}

static bool try_to_retain(struct stream *stream)
{
    return stream == &ot_main_stream || retain_unless_released(&stream->references);
}

/* The stream that runs on the queue, or null. One that is being freed is waited out. */
static struct stream *find_stream(const struct runtime *runtime, const void *queue)
{
    for (unsigned attempt = 0;; attempt++) {
        struct stream *stream = NULL;
        pthread_mutex_lock(&ot_lane_table_lock);
        for (uint32_t i = 0; !stream && i < ot_lane_count; i++)
            if (ot_lanes[i]->runtime == runtime && ot_lanes[i]->shared_queue == queue)
                stream = ot_lanes[i]->stream;
        bool is_settled = !stream || try_to_retain(stream);
        pthread_mutex_unlock(&ot_lane_table_lock);
        if (is_settled)
            return stream;
        ot_back_off(attempt);
    }
}

/* A queue that is wrapped again gets its old lane, so its work is known to follow the earlier. */
static struct lane *take_lane(struct stream *stream, const void *queue)
{
    pthread_mutex_lock(&ot_lane_table_lock);
    for (uint32_t i = 0; !stream->lane && i < ot_lane_count; i++) {
        struct lane *lane = ot_lanes[i];
        if (!lane->stream && lane->runtime == stream->runtime && lane->former_queue == queue) {
            lane->stream = stream;
            stream->lane = lane;
        }
    }
    pthread_mutex_unlock(&ot_lane_table_lock);
    return stream_lane(stream);
}

struct stream *ot_wrap_queue(struct runtime *runtime, void *queue, bool *is_new)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = find_stream(runtime, queue);
    *is_new = !stream;
    if (*is_new && (stream = ot_stream_new(runtime, 0))) {
        struct lane *lane = take_lane(stream, queue);
        if (!lane || !share(lane, queue)) {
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
