#include "runtime/read.h"

#include "runtime/fault.h"
#include "runtime/flow.h"
#include "runtime/profile.h"
#include "runtime/recovery.h"
#include "runtime/shutdown.h"
#include "runtime/synchronize.h"

#include <string.h>

/* For a larger read, a second wait costs less than a second copy. */
enum { MAX_STAGED_READ_BYTES = 4096 };

static size_t span_of(const struct region *region)
{
    return (size_t)(region_last(region) + 1 - region->offset);
}

static struct milestone download(const struct lone_access *request, void *host)
{
    struct queue *queue = request->stream->queue;
    queue->epoch++;
    struct backend_fence *fence = NULL;
    if (!ot_profiling || ot_profile_before(queue))
        fence = queue->runtime->backend->download(
            queue->backend_queue, request->storage->block->buffer, (size_t)request->region.offset,
            host, span_of(&request->region));
    if (fence && ot_profiling)
        ot_profile_after(queue, "read", "copy", request->origin);
    return milestone_at(queue->runtime, fence, &queue->clock);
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
        struct queue *queue = request->stream->queue;
        struct taint *taint;
        bool ok = ot_taint_of(request->storage, &request->region, &taint);
        bool may_fail = taint || ot_faults_may_precede(queue);
        bool is_staged = may_fail && bytes <= sizeof staged;
        bool waits_first = is_first && ((may_fail && !is_staged) || ot_is_exiting);
        struct milestone end =
            waits_first || !ok ? end_of_queue(queue) : download(request, is_staged ? staged : host);
        ot_end_run(&lone.plan, &lone.bindings, true);
        ok = ot_await_milestone(end, true) && ot_check_taint(taint);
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
