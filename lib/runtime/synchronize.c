#include "runtime/synchronize.h"

#include "runtime/bridge.h"
#include "runtime/fault.h"
#include "runtime/flow.h"
#include "runtime/profile.h"
#include "runtime/recovery.h"
#include "runtime/shutdown.h"

#include <string.h>

/* Polls of a fresh fence, with ot_back_off between them: about a millisecond. */
enum { PATIENCE = 48 };
/* For a larger read, a second wait costs less than a second copy. */
enum { MAX_STAGED_READ_BYTES = 4096 };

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
    if (!reached || !ot_await_fence(backend, milestone->fence) || !ot_settle_failed_runs())
        return false;
    ot_note_seen(&milestone->clock);
    ot_renew_exit_handler_if_due();
    ot_check_bridges();
    ot_settle_finished_faults();
    return ot_report_failures(&milestone->clock);
}

static bool await(struct milestone milestone, bool blocks)
{
    bool reached = reach(&milestone, blocks);
    release(&milestone);
    return reached;
}

bool ot_await_lane(struct lane *lane)
{
    bool finished = await(end_of_lane(lane), true);
    ot_lane_drop_passed_probes(lane);
    return finished;
}

static bool is_known_to_be_busy(struct lane *lane)
{
    const struct backend *backend = lane->runtime->backend;
    bool reached = false;
    lane_lock(lane);
    if (lane->unreached && backend->fence_poll(lane->unreached, &reached) && reached) {
        backend->fence_release(lane->unreached);
        lane->unreached = NULL;
    }
    bool is_busy = lane->unreached;
    lane_unlock(lane);
    return is_busy;
}

/* Only a fresh fence tells what the program has queued, and even an idle queue takes a moment to
 * reach one. So it gets that moment, and a busy queue gets no more fences until it has. */
static bool query_shared_lane(struct lane *lane)
{
    if (is_known_to_be_busy(lane))
        return false;
    struct milestone end = end_of_lane(lane);
    bool reached = false;
    for (unsigned i = 0; i < PATIENCE && !(reached = reach(&end, false)) && !ot_failed(); i++)
        ot_back_off(i);
    lane_lock(lane);
    if (!reached && !lane->unreached) {
        lane->unreached = end.fence;
        end.fence = NULL;
    }
    lane_unlock(lane);
    release(&end);
    return reached;
}

bool ot_await_stream(struct stream *stream, bool blocks)
{
    if (!blocks && stream->lane && stream->lane->shared_queue)
        return query_shared_lane(stream->lane);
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
        finished = ot_await_lane(ot_lanes[i]) && finished;
    return finished;
}

bool ot_drain_lane(struct lane *lane)
{
    struct milestone end = end_of_lane(lane);
    bool ok = end.fence && ot_await_fence(lane->runtime->backend, end.fence);
    if (ok)
        atomic_raise(&lane->finished, (int64_t)vclock_get(&end.clock, lane->index));
    release(&end);
    return ok;
}

bool ot_await_queued(struct lane *lane)
{
    struct milestone end = end_of_lane(lane);
    bool ok = end.fence && ot_await_fence(lane->runtime->backend, end.fence);
    release(&end);
    return ok;
}

bool ot_drain(const struct runtime *runtime)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < ot_lane_count; i++)
        ok = ot_lanes[i]->runtime != runtime || (ot_drain_lane(ot_lanes[i]) && !ot_failed());
    return ok;
}

bool ot_block_await(const struct block *block)
{
    bool ok = true;
    for (uint32_t i = 0; i < block->uses.count; i++) {
        struct block_use use = block->uses.items[i];
        ok = (ot_lane_has_finished(use.lane, use.tick, false) || ot_drain_lane(use.lane)) && ok;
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

static size_t span_of(const struct region *region)
{
    return (size_t)(region_last(region) + 1 - region->offset);
}

static struct milestone download(const struct lone_access *request, void *host)
{
    struct lane *lane = request->stream->lane;
    lane->epoch++;
    struct backend_fence *fence = NULL;
    if (!ot_profiling || ot_profile_before(lane))
        fence = lane->runtime->backend->download(lane->queue, request->storage->block->buffer,
                                                 (size_t)request->region.offset, host,
                                                 span_of(&request->region));
    if (fence && ot_profiling)
        ot_profile_after(lane, "read", "copy", request->origin);
    return milestone_at(lane->runtime, fence, &lane->clock);
}

/* A plan with one access and no step gives the read its race check and its memory.
 * An error leaves the host's memory alone, so a read that may meet a failure is staged, or else
 * waits first. That wait lets other threads in, so the read then takes its place in the order
 * again. During exit a wait may give up, so no download may be left behind it. */
static bool read_in_order(const struct lone_access *request, void *host, struct race_list *races)
{
    struct lone_plan lone;
    ot_plan_lone_access(&lone, request);
    unsigned char staged[MAX_STAGED_READ_BYTES];
    size_t bytes = span_of(&request->region);
    for (bool is_first = true;; is_first = false) {
        if (!ot_begin_run(&lone.plan, &lone.bindings, races))
            return false;
        struct lane *lane = request->stream->lane;
        struct taint *taint;
        bool ok = ot_taint_of(request->storage, &request->region, &taint);
        bool may_fail = taint || ot_faults_may_precede(lane);
        bool is_staged = may_fail && bytes <= sizeof staged;
        bool waits_first = is_first && ((may_fail && !is_staged) || ot_is_exiting);
        struct milestone end =
            waits_first || !ok ? end_of_lane(lane) : download(request, is_staged ? staged : host);
        ot_end_run(&lone.plan, &lone.bindings, true);
        ok = await(end, true) && ot_check_taint(taint);
        ot_taint_drop(taint);
        if (ok && is_staged && !waits_first)
            memcpy(host, staged, bytes);
        if (!ok || !waits_first)
            return ok;
    }
}

bool ot_read_storage(const struct lone_access *request, void *host)
{
    struct race_list races = {0};
    bool ok = ot_settle_failed_runs() && read_in_order(request, host, &races);
    return ot_deliver_races(&races) && ok;
}
