#include "runtime/profile.h"

#include "core/annotation.h"
#include "core/hash_table.h"
#include "core/index_map.h"
#include "runtime/shutdown.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A command whose times are not known yet. */
struct pending {
    timeline_mark mark;
    struct backend_fence *before, *after; /* no `before` where the back end times commands itself */
    struct pending *prev, *next;
};

struct queue_profile {
    uint32_t queue;
    const struct runtime *runtime;
    struct backend_fence *before;
    struct pending *pending; /* the oldest comes first */
};

/* Each device has a clock of its own. The host's clock lines them up. */
struct time_origin {
    struct backend_queue *queue;
    struct backend_fence *fence;
    double ms;
};

atomic_bool ot_profiling;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    const char *path;
    pid_t process;
    struct timeline *timeline;
    struct time_origin origins[MAX_DEVICES];
    double first_origin_ms;
    ARRAY(struct queue_profile) queues;
} profile;

static void finish_at_exit(void)
{
    if (getpid() == profile.process)
        ot_profile_finish();
}

bool ot_profile_start(const char *path)
{
    pthread_mutex_lock(&lock);
    profile.path = path;
    profile.process = getpid();
    if (!profile.timeline)
        profile.timeline = ot_timeline_new();
    ot_profiling = profile.timeline;
    pthread_mutex_unlock(&lock);
    return ot_profiling || ot_fail(FAIL_HOST_MEMORY, "there is no room for a timeline");
}

/* The exit handler is set after the driver has set its own, and so runs before them. */
static bool take_origin(struct runtime *runtime)
{
    struct time_origin *origin = &profile.origins[runtime->number];
    if (origin->fence)
        return true;
    if (!origin->queue)
        origin->queue = runtime->backend->queue_new(runtime->device, 0);
    struct backend_fence *fence =
        origin->queue ? runtime->backend->record(origin->queue, true) : NULL;
    if (!fence)
        return false;
    /* Asking for a time refuses a driver that keeps none. */
    if (!runtime->backend->fence_await(fence) ||
        !runtime->backend->fence_elapsed(fence, fence, &(double){0})) {
        runtime->backend->fence_release(fence);
        return false;
    }
    origin->fence = fence;
    atexit(finish_at_exit);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double ms = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
    if (profile.first_origin_ms == 0)
        profile.first_origin_ms = ms;
    origin->ms = ms - profile.first_origin_ms;
    return true;
}

/* Null too if another thread has just finished the timeline. */
static struct queue_profile *profile_of(const struct queue *queue)
{
    while (profile.timeline && profile.queues.count <= queue->index) {
        const struct queue *next = ot_queues[profile.queues.count];
        char name[STREAM_NAME_BYTES] = "a freed stream";
        ot_queue_stream_name(next, NO_INDEX, name);
        struct queue_profile added = {.queue = ot_timeline_add_track(profile.timeline, name, true),
                                      .runtime = next->runtime};
        if (!ARRAY_PUSH(profile.queues, added))
            return NULL;
    }
    return profile.timeline ? &profile.queues.items[queue->index] : NULL;
}

static void take_times(const struct runtime *runtime, const struct pending *pending)
{
    const struct backend *backend = runtime->backend;
    const struct time_origin *origin = &profile.origins[runtime->number];
    double end, length;
    if (backend->fence_elapsed(origin->fence, pending->after, &end) &&
        (pending->before ? backend->fence_elapsed(pending->before, pending->after, &length)
                         : backend->command_ms(pending->after, &length)))
        ot_timeline_set_times(profile.timeline, pending->mark,
                              llround((origin->ms + end - length) * 1e6),
                              llround((origin->ms + end) * 1e6));
}

static void collect(struct queue_profile *queue, bool blocks)
{
    const struct backend *backend = queue->runtime->backend;
    for (struct pending *oldest; (oldest = queue->pending);) {
        bool reached = false;
        if (blocks)
            reached = backend->fence_await(oldest->after);
        else if (!backend->fence_poll(oldest->after, &reached) || !reached)
            return;
        if (reached)
            take_times(queue->runtime, oldest);
        if (oldest->before)
            backend->fence_release(oldest->before);
        backend->fence_release(oldest->after);
        DL_DELETE(queue->pending, oldest);
        ot_free(oldest);
    }
}

/* On a shared queue a fence is a command of its own. */
static bool commands_tell_times(const struct queue *queue)
{
    return queue->runtime->backend->command_ms && !queue->shared_native;
}

bool ot_profile_before(struct queue *queue)
{
    const struct backend *backend = queue->runtime->backend;
    pthread_mutex_lock(&lock);
    struct queue_profile *own = take_origin(queue->runtime) ? profile_of(queue) : NULL;
    if (own && !commands_tell_times(queue)) {
        if (own->before)
            backend->fence_release(own->before);
        own->before = backend->record(queue->backend_queue, true);
    }
    pthread_mutex_unlock(&lock);
    return !ot_failed();
}

static void add_command(struct queue *queue, struct queue_profile *own,
                        const struct timeline_command *command)
{
    const struct backend *backend = queue->runtime->backend;
    ot_timeline_name_track(profile.timeline, own->queue, ot_stream_name(queue->stream).string);
    collect(own, false);
    struct pending *pending = ot_alloc_zeroed(1, sizeof *pending);
    if (pending)
        pending->after = backend->record(queue->backend_queue, own->before);
    if (!pending || !pending->after) {
        ot_free(pending);
        return;
    }
    pending->mark = ot_timeline_add_command(profile.timeline, own->queue, command);
    pending->before = own->before;
    own->before = NULL;
    DL_APPEND(own->pending, pending);
}

bool ot_profile_after(struct queue *queue, const char *name, const char *category,
                      struct origin origin)
{
    pthread_mutex_lock(&lock);
    struct timeline_command command = {name, category, ot_label_text(site_label(origin.site)),
                                       site_without_label(origin.site)};
    struct queue_profile *own = profile_of(queue);
    if (own)
        add_command(queue, own, &command);
    pthread_mutex_unlock(&lock);
    return !ot_failed();
}

timeline_mark ot_profile_end_of(struct queue *queue)
{
    pthread_mutex_lock(&lock);
    const struct queue_profile *own = profile_of(queue);
    timeline_mark end = own ? ot_timeline_end_of(profile.timeline, own->queue) : 0;
    pthread_mutex_unlock(&lock);
    return end;
}

void ot_profile_wait(struct queue *queue, timeline_mark awaited, call_site site)
{
    pthread_mutex_lock(&lock);
    const struct queue_profile *own = profile_of(queue);
    if (own)
        ot_timeline_add_wait(profile.timeline, own->queue, awaited, site);
    pthread_mutex_unlock(&lock);
}

bool ot_profile_finish(void)
{
    pthread_mutex_lock(&lock);
    bool ok = true;
    if (ot_profiling) {
        ot_profiling = false;
        for (uint32_t i = 0; i < profile.queues.count; i++)
            collect(&profile.queues.items[i], !ot_has_abandoned_work());
        ok = ot_timeline_write(profile.timeline, profile.path, stderr);
        if (!ok)
            ot_warn("cannot write the timeline, '%s': %s", profile.path, strerror(errno));
        ot_timeline_free(profile.timeline);
        profile.timeline = NULL;
    }
    pthread_mutex_unlock(&lock);
    return ok;
}
