#include "runtime/synchronize.h"

#include "runtime/bridge.h"
#include "runtime/fault.h"
#include "runtime/recovery.h"
#include "runtime/shutdown.h"

/* Polls of a fresh fence, with ot_back_off between them: about a millisecond. */
enum { PATIENCE = 48 };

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

bool ot_await_milestone(struct milestone milestone, bool blocks)
{
    bool reached = reach(&milestone, blocks);
    milestone_release(&milestone);
    return reached;
}

bool ot_await_queue(struct queue *queue)
{
    bool finished = ot_await_milestone(end_of_queue(queue), true);
    ot_queue_drop_passed_probes(queue);
    return finished;
}

static bool is_known_to_be_busy(struct queue *queue)
{
    const struct backend *backend = queue->runtime->backend;
    bool reached = false;
    queue_lock(queue);
    if (queue->unreached && backend->fence_poll(queue->unreached, &reached) && reached) {
        backend->fence_release(queue->unreached);
        queue->unreached = NULL;
    }
    bool is_busy = queue->unreached;
    queue_unlock(queue);
    return is_busy;
}

/* Only a fresh fence tells what the program has queued, and even an idle queue takes a moment to
 * reach one. So it gets that moment, and a busy queue gets no more fences until it has. */
static bool query_shared_queue(struct queue *queue)
{
    if (is_known_to_be_busy(queue))
        return false;
    struct milestone end = end_of_queue(queue);
    bool reached = false;
    for (unsigned i = 0; i < PATIENCE && !(reached = reach(&end, false)) && !ot_failed(); i++)
        ot_back_off(i);
    queue_lock(queue);
    if (!reached && !queue->unreached) {
        queue->unreached = end.fence;
        end.fence = NULL;
    }
    queue_unlock(queue);
    milestone_release(&end);
    return reached;
}

bool ot_await_stream(struct stream *stream, bool blocks)
{
    if (!blocks && stream->queue && stream->queue->shared_native)
        return query_shared_queue(stream->queue);
    return !stream->queue || ot_await_milestone(end_of_queue(stream->queue), blocks);
}

bool ot_await_event(struct event *event, bool blocks)
{
    return ot_await_milestone(record_of(event), blocks);
}

/* Every queue is awaited even after an error, so that the caller can rely on an idle device. */
bool ot_await_device(void)
{
    bool finished = true;
    for (uint32_t i = 0; i < ot_queue_count; i++)
        finished = ot_await_queue(ot_queues[i]) && finished;
    return finished;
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
    milestone_release(&first);
    milestone_release(&second);
    return ok;
}
