#include "runtime/synchronize.h"

#include "runtime/bridge.h"
#include "runtime/profile.h"
#include "runtime/recovery.h"

/* A fence, and all that comes before it. */
struct milestone {
    struct runtime *runtime;
    struct backend_fence *fence; /* holds a reference; null after a failure */
    struct vclock clock;
};

static struct milestone milestone_at(struct runtime *runtime, struct backend_fence *fence,
                                     const struct vclock *clock)
{
    struct milestone milestone = {runtime, fence, {{0}}};
    ot_vclock_copy(&milestone.clock, clock);
    return milestone;
}

static struct milestone end_of_lane(struct lane *lane)
{
    lane_lock(lane);
    lane->epoch++;
    struct milestone end = milestone_at(
        lane->runtime, lane->runtime->backend->record(lane->queue, false), &lane->clock);
    lane_unlock(lane);
    return end;
}

/* Its runtime is null if the event was never recorded. */
static struct milestone record_of(struct event *event)
{
    latch_take(&event->latch);
    if (event->fence)
        event->runtime->backend->fence_retain(event->fence);
    struct milestone record = milestone_at(event->runtime, event->fence, &event->clock);
    latch_drop(&event->latch);
    return record;
}

static void release(struct milestone *milestone)
{
    if (milestone->fence)
        milestone->runtime->backend->fence_release(milestone->fence);
    ot_vclock_release(&milestone->clock);
}

static bool reach(const struct milestone *milestone, bool blocks)
{
    if (!milestone->fence)
        return !milestone->runtime;
    const struct backend *backend = milestone->runtime->backend;
    bool reached = blocks;
    if (!blocks && !backend->fence_poll(milestone->fence, &reached))
        return false;
    /* After a poll too: a status that says "complete" need not make the memory visible. */
    if (!reached || !backend->fence_await(milestone->fence) || !ot_settle_failed_runs())
        return false;
    ot_note_seen(&milestone->clock);
    ot_check_bridges();
    return ot_check_faults(&milestone->clock);
}

static bool await(struct milestone milestone, bool blocks)
{
    bool reached = reach(&milestone, blocks);
    release(&milestone);
    return reached;
}

bool ot_await_stream(struct stream *stream, bool blocks)
{
    return !stream->lane || await(end_of_lane(stream->lane), blocks);
}

bool ot_await_event(struct event *event, bool blocks)
{
    return await(record_of(event), blocks);
}

/* Every lane is awaited even after an error, so that the caller can rely on an idle device. */
bool ot_await_device(void)
{
    bool finished = true;
    for (uint32_t i = 0; i < ot_lane_count; i++)
        finished = await(end_of_lane(ot_lanes[i]), true) && finished;
    return finished;
}

bool ot_drain(const struct runtime *runtime)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < ot_lane_count; i++) {
        if (ot_lanes[i]->runtime != runtime)
            continue;
        struct milestone end = end_of_lane(ot_lanes[i]);
        ok = end.fence && runtime->backend->fence_await(end.fence) && !ot_failed();
        release(&end);
    }
    return ok;
}

static bool time_between(const struct milestone *start, const struct milestone *end, double *ms)
{
    if (!start->fence || !end->fence)
        return ot_fail_with_hint(FAIL_ARGUMENT, "record both with optrace_record_event",
                                 "'%s' has never been recorded", start->fence ? "end" : "start");
    if (start->runtime != end->runtime)
        return ot_fail_with_hint(FAIL_ARGUMENT, "each device has a clock of its own",
                                 "'start' was recorded on %s, but 'end' on %s", start->runtime->id,
                                 end->runtime->id);
    return start->runtime->backend->fence_elapsed(start->fence, end->fence, ms);
}

bool ot_elapsed_ms(struct event *start, struct event *end, double *ms)
{
    if (!start->is_timed || !end->is_timed)
        return ot_fail_with_hint(FAIL_ARGUMENT, "make both with optrace_new_timing_event",
                                 "'%s' is no timing event", start->is_timed ? "end" : "start");
    struct milestone first = record_of(start), second = record_of(end);
    bool ok = reach(&first, true) && reach(&second, true) && time_between(&first, &second, ms);
    release(&first);
    release(&second);
    return ok;
}

#define ONE(type, ...)              \
    {                               \
        (type[]){__VA_ARGS__}, 1, 1 \
    }

static struct milestone download(const struct read_request *request, void *host)
{
    struct lane *lane = request->stream->lane;
    lane->epoch++;
    struct backend_fence *fence = NULL;
    if (!ot_profiling || ot_profile_before(lane))
        fence =
            lane->runtime->backend->download(lane->queue, request->storage->block->buffer,
                                             (size_t)request->offset, host, (size_t)request->bytes);
    if (fence && ot_profiling)
        ot_profile_after(lane, "read", "copy", request->origin);
    return milestone_at(lane->runtime, fence, &lane->clock);
}

/* A plan with one access and no step gives the read its race check and its memory.
 * A bad index must be found first, since an error leaves the host's memory alone. That wait lets
 * other threads in, so the read then takes its place in the order again. */
static bool read_in_order(const struct read_request *request, void *host, struct race_list *races)
{
    struct outline_access access = {.first_write = NO_INDEX,
                                    .last_write = NO_INDEX,
                                    .policy = request->policy,
                                    .region = {.offset = request->offset, .run = request->bytes}};
    struct outline_entry outline[] = {{.kind = OUTLINE_TICK}, {.kind = OUTLINE_ACCESS}};
    struct plan plan = {.buffers = ONE(struct plan_buffer, {0}),
                        .uses = ONE(struct buffer_use, {0}),
                        .outline = {outline, COUNT_OF(outline), COUNT_OF(outline)},
                        .accesses = {&access, 1, 1}};
    struct bindings bindings = {.storages =
                                    ONE(struct bound_storage, {.storage = request->storage}),
                                .streams = ONE(struct stream *, request->stream),
                                .calls = ONE(struct origin, request->origin)};
    for (bool is_first = true;; is_first = false) {
        if (!ot_begin_run(&plan, &bindings, races))
            return false;
        struct lane *lane = request->stream->lane;
        bool looks_for_faults = is_first && ot_faults_may_precede(lane);
        struct milestone end = looks_for_faults ? end_of_lane(lane) : download(request, host);
        ot_end_run(&plan, &bindings, true);
        bool ok = await(end, true);
        if (!ok || !looks_for_faults)
            return ok;
    }
}

bool ot_read_storage(const struct read_request *request, void *host)
{
    struct race_list races = {0};
    bool ok = ot_settle_failed_runs() && read_in_order(request, host, &races);
    return ot_deliver_races(&races) && ok;
}
