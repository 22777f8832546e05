#include "runtime/profile.h"

#include "core/hash_table.h"
#include "core/index_map.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ANNOTATIONS = 1 << 16, LONGEST_ANNOTATION = 256 };

/* A command whose times are not known yet. */
struct pending {
    timeline_mark mark;
    struct backend_fence *before, *after; /* no `before` where the back end times commands itself */
    struct pending *prev, *next;
};

struct lane_profile {
    uint32_t lane;
    struct backend_fence *before;
    struct pending *pending; /* the oldest comes first */
};

atomic_bool ot_profiling;

static struct {
    const char *path;
    pid_t process;
    struct timeline *timeline;
    struct backend_fence *origin;
    ARRAY(struct lane_profile) lanes;
    ARRAY(char *) annotations;
    struct index_map annotations_by_hash;
} profile;

static void finish_at_exit(void)
{
    if (getpid() == profile.process)
        ot_profile_finish();
}

bool ot_profile_start(const char *path)
{
    runtime_lock();
    profile.path = path;
    profile.process = getpid();
    if (!profile.timeline)
        profile.timeline = ot_timeline_new();
    ot_profiling = profile.timeline;
    runtime_unlock();
    return ot_profiling || ot_fail(FAIL_HOST_MEMORY, "there is no room for a timeline");
}

/* The exit handler is set after the driver has set its own, and so runs before them. */
static bool take_origin(void)
{
    const struct backend *backend = ot_runtime.backend;
    struct backend_queue *queue = backend->queue_new(ot_runtime.device, 0);
    profile.origin = queue ? backend->record(queue, true) : NULL;
    atexit(finish_at_exit);
    return profile.origin && backend->fence_await(profile.origin);
}

static struct lane_profile *profile_of(const struct lane *lane)
{
    while (profile.lanes.count <= lane->index) {
        const struct stream *stream = ot_runtime.lanes.items[profile.lanes.count]->stream;
        struct lane_profile added = {
            .lane = ot_timeline_add_lane(profile.timeline, stream ? stream->name : "a freed stream",
                                         true)};
        if (!ARRAY_PUSH(profile.lanes, added))
            return NULL;
    }
    return &profile.lanes.items[lane->index];
}

static void take_times(const struct pending *pending)
{
    const struct backend *backend = ot_runtime.backend;
    double end, length;
    if (backend->fence_elapsed(profile.origin, pending->after, &end) &&
        (pending->before ? backend->fence_elapsed(pending->before, pending->after, &length)
                         : backend->command_ms(pending->after, &length)))
        ot_timeline_set_times(profile.timeline, pending->mark, llround((end - length) * 1e6),
                              llround(end * 1e6));
}

static void collect(struct lane_profile *lane, bool blocks)
{
    const struct backend *backend = ot_runtime.backend;
    for (struct pending *oldest; (oldest = lane->pending);) {
        bool reached = false;
        if (blocks)
            reached = backend->fence_await(oldest->after);
        else if (!backend->fence_poll(oldest->after, &reached) || !reached)
            return;
        if (reached)
            take_times(oldest);
        if (oldest->before)
            backend->fence_release(oldest->before);
        backend->fence_release(oldest->after);
        DL_DELETE(lane->pending, oldest);
        ot_free(oldest);
    }
}

bool ot_profile_before(struct lane *lane)
{
    const struct backend *backend = ot_runtime.backend;
    struct lane_profile *own = profile.origin || take_origin() ? profile_of(lane) : NULL;
    if (!own || backend->command_ms)
        return own;
    if (own->before)
        backend->fence_release(own->before);
    own->before = backend->record(lane->queue, true);
    return own->before;
}

bool ot_profile_after(struct lane *lane, const char *name, const char *category,
                      struct origin origin)
{
    const struct backend *backend = ot_runtime.backend;
    struct lane_profile *own = &profile.lanes.items[lane->index];
    struct timeline_command command = {
        name, category, origin.annotation ? profile.annotations.items[origin.annotation - 1] : NULL,
        origin.site};
    ot_timeline_name_lane(profile.timeline, own->lane, lane->stream->name);
    collect(own, false);
    struct pending *pending = ot_alloc_zeroed(1, sizeof *pending);
    if (pending)
        pending->after = backend->record(lane->queue, !backend->command_ms);
    if (!pending || !pending->after) {
        ot_free(pending);
        return false;
    }
    pending->mark = ot_timeline_add_command(profile.timeline, own->lane, &command);
    pending->before = own->before;
    own->before = NULL;
    DL_APPEND(own->pending, pending);
    return true;
}

timeline_mark ot_profile_end_of(struct lane *lane)
{
    const struct lane_profile *own = profile_of(lane);
    return own ? ot_timeline_end_of(profile.timeline, own->lane) : 0;
}

void ot_profile_wait(struct lane *lane, timeline_mark awaited, call_site site)
{
    const struct lane_profile *own = profile_of(lane);
    if (own)
        ot_timeline_add_wait(profile.timeline, own->lane, awaited, site);
}

uint32_t ot_profile_annotation(uint32_t outer, const char *name)
{
    if (!ot_profiling || !*name)
        return outer;
    runtime_lock();
    char path[LONGEST_ANNOTATION];
    snprintf(path, sizeof path, "%s%s%s", outer ? profile.annotations.items[outer - 1] : "",
             outer ? "/" : "", name);
    uint32_t *index =
        profile.annotations.count < MOST_ANNOTATIONS
            ? index_map_at(&profile.annotations_by_hash, XXH3_64bits(path, strlen(path)))
            : NULL;
    if (index && *index == NO_INDEX && ARRAY_RESERVE(profile.annotations, 1)) {
        profile.annotations.items[profile.annotations.count] = ot_duplicate_string(path);
        if (profile.annotations.items[profile.annotations.count])
            *index = ++profile.annotations.count;
    }
    uint32_t annotation = index && *index != NO_INDEX ? *index : outer;
    runtime_unlock();
    return annotation;
}

bool ot_profile_finish(void)
{
    runtime_lock();
    bool ok = true;
    if (ot_profiling) {
        ot_profiling = false;
        for (uint32_t i = 0; i < profile.lanes.count; i++)
            collect(&profile.lanes.items[i], true);
        ok = ot_timeline_write(profile.timeline, profile.path, stderr);
        if (!ok)
            ot_warn("cannot write the timeline, '%s': %s", profile.path, strerror(errno));
        ot_timeline_free(profile.timeline);
        profile.timeline = NULL;
    }
    runtime_unlock();
    return ok;
}
