#include "runtime/synchronize.h"

#include "runtime/profile.h"

/* Takes the fence. It is called with the lock, and drops it while it waits. */
static bool await_fence(struct backend_fence *fence, const struct vclock *clock, bool blocks)
{
    const struct backend *backend = ot_runtime.backend;
    if (!fence)
        return false;
    struct vclock before = {0};
    bool reached = blocks, copied = ot_vclock_copy(&before, clock);
    if (!blocks && !backend->fence_poll(fence, &reached))
        reached = false;
    if (reached) {
        /* After a poll too: a status that says "complete" need not make the memory visible. */
        runtime_unlock();
        reached = backend->fence_await(fence);
        runtime_lock();
    }
    backend->fence_release(fence);
    reached = reached && copied && ot_vclock_merge(&ot_runtime.seen, &before);
    ot_vclock_release(&before);
    return reached && ot_check_faults();
}

static bool await_lane(struct lane *lane, bool blocks)
{
    if (!lane)
        return true;
    lane->epoch++;
    return await_fence(ot_runtime.backend->record(lane->queue, false), &lane->clock, blocks);
}

bool ot_await_stream(struct stream *stream, bool blocks)
{
    runtime_lock();
    bool finished = await_lane(stream->lane, blocks);
    runtime_unlock();
    return finished;
}

bool ot_await_event(struct event *event, bool blocks)
{
    runtime_lock();
    if (event->fence)
        ot_runtime.backend->fence_retain(event->fence);
    bool finished = !event->fence || await_fence(event->fence, &event->clock, blocks);
    runtime_unlock();
    return finished;
}

/* Every lane is awaited even after an error, so that the caller can rely on an idle device. */
bool ot_await_device(void)
{
    runtime_lock();
    bool finished = true;
    for (uint32_t i = 0; i < ot_runtime.lanes.count; i++)
        finished = await_lane(ot_runtime.lanes.items[i], true) && finished;
    runtime_unlock();
    return finished;
}

bool ot_elapsed_ms(struct event *start, struct event *end, double *ms)
{
    if (!start->is_timed || !end->is_timed)
        return ot_fail_with_hint(FAIL_ARGUMENT, "make both with optrace_new_timing_event",
                                 "'%s' is no timing event", start->is_timed ? "end" : "start");
    if (!ot_await_event(start, true) || !ot_await_event(end, true))
        return false;
    runtime_lock();
    bool ok =
        start->fence && end->fence
            ? ot_runtime.backend->fence_elapsed(start->fence, end->fence, ms)
            : ot_fail_with_hint(FAIL_ARGUMENT, "record both with optrace_record_event",
                                "'%s' has never been recorded", start->fence ? "end" : "start");
    runtime_unlock();
    return ok;
}

#define ONE(type, ...)              \
    {                               \
        (type[]){__VA_ARGS__}, 1, 1 \
    }

/* A plan with one access and no step gives the read its race check and its memory. */
static bool order_read(const struct read_request *request, struct race_list *races)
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
    if (!ot_run_plan(&plan, &bindings, races))
        return false;
    request->stream->lane->epoch++;
    return true;
}

static bool download(const struct read_request *request, void *host)
{
    struct lane *lane = request->stream->lane;
    if (ot_profiling && !ot_profile_before(lane))
        return false;
    struct backend_fence *fence =
        ot_runtime.backend->download(lane->queue, request->storage->block->buffer,
                                     (size_t)request->offset, host, (size_t)request->bytes);
    bool noted = !fence || !ot_profiling || ot_profile_after(lane, "read", "copy", request->origin);
    return await_fence(fence, &lane->clock, true) && noted;
}

bool ot_read_storage(const struct read_request *request, void *host)
{
    struct race_list races = {0};
    runtime_lock();
    bool ok = order_read(request, &races);
    struct lane *lane = request->stream->lane;
    /* A bad index must be found first, since an error leaves the host's memory alone.
     * That wait lets other threads in, so the read takes its place in the order again. */
    if (ok && ot_faults_may_precede(lane))
        ok = await_lane(lane, true) && order_read(request, &races);
    ok = ok && download(request, host);
    runtime_unlock();
    return ot_deliver_races(&races) && ok;
}
