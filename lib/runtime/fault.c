/* A kernel cannot fail, so it notes a bad index in its lane's fault buffer, and the host looks
 * there once it has seen that kernel finish. */
#include "runtime/run.h"

#include "core/op.h"

#include <inttypes.h>

/* As the snippet check_index writes it. */
struct fault {
    int64_t size; /* 0 if there was none */
    int64_t index;
};

/* The lane itself may hold later work, which the host must not wait for, so these go by a queue on
 * the side. With no `found` it clears the buffer. */
static struct backend_fence *queue_aside(const struct lane *lane, struct fault *found)
{
    struct runtime *runtime = lane->runtime;
    const struct backend *backend = runtime->backend;
    pthread_mutex_lock(&runtime->side_lock);
    if (!runtime->side_queue)
        runtime->side_queue = backend->queue_new(runtime->device, 0);
    struct backend_queue *queue = runtime->side_queue;
    struct fault *none = queue && !found ? ot_alloc_zeroed(1, sizeof *none) : NULL;
    struct backend_fence *done = NULL;
    if (queue && found)
        done = backend->download(queue, lane->fault, 0, found, sizeof *found);
    else if (none && backend->upload(queue, lane->fault, 0, none, sizeof *none))
        done = backend->record(queue, false);
    pthread_mutex_unlock(&runtime->side_lock);
    return done;
}

/* The host may look before the lane has come this far, so the lane cannot do the clearing. */
static bool clear_new_buffer(struct lane *lane)
{
    const struct backend *backend = lane->runtime->backend;
    struct backend_fence *cleared = queue_aside(lane, NULL);
    if (!cleared)
        return false;
    bool ok = backend->wait(lane->queue, cleared);
    backend->fence_release(cleared);
    return ok;
}

struct backend_buffer *ot_fault_buffer(struct lane *lane, struct origin origin)
{
    const struct backend *backend = lane->runtime->backend;
    if (!lane->fault) {
        lane->fault = backend->buffer_new(lane->runtime->device, sizeof(struct fault));
        if (lane->fault && !clear_new_buffer(lane)) {
            backend->buffer_release(lane->runtime->device, lane->fault);
            lane->fault = NULL;
        }
    }
    lane->several_indexing =
        lane->first_unchecked && (lane->several_indexing || lane->indexing.site != origin.site);
    lane->indexing = origin;
    if (lane->fault && !lane->first_unchecked)
        lane->first_unchecked = lane->tick_before_run + 1;
    lane->last_unchecked = lane_tick(lane);
    return lane->fault;
}

static bool do_aside(const struct lane *lane, struct fault *found)
{
    const struct backend *backend = lane->runtime->backend;
    struct backend_fence *fence = queue_aside(lane, found);
    if (!fence)
        return false;
    bool ok = backend->fence_await(fence);
    backend->fence_release(fence);
    return ok;
}

static bool check_lane(struct lane *lane)
{
    uint64_t seen = (uint64_t)lane->seen;
    if (!lane->first_unchecked || seen < lane->first_unchecked)
        return true;
    struct fault fault = {0};
    if (!do_aside(lane, &fault))
        return false;
    lane->first_unchecked = seen < lane->last_unchecked ? seen + 1 : 0;
    if (!fault.size)
        return true;
    if (!do_aside(lane, NULL))
        return false;
    char place[PLACE_BYTES];
    ot_site_describe(lane->indexing.site, place);
    return ot_fail(
        FAIL_INDEX, "optrace_%s at %s%s met the index %" PRId64 " on an axis of size %" PRId64,
        ot_ops[lane->indexing.op].name, place,
        lane->several_indexing ? ", or an earlier indexing op," : "", fault.index, fault.size);
}

/* A thread looks only at work that it has waited for, so that it takes no other thread's error.
 * What it cannot report beside its first error is left to whichever wait comes next. */
bool ot_check_faults(const struct vclock *finished)
{
    for (uint32_t i = 0; i < ot_lane_count; i++) {
        struct lane *lane = ot_lanes[i];
        uint64_t first = lane->first_unchecked;
        if (!first || (first > vclock_get(finished, i) && !lane->check_is_due))
            continue;
        lane->check_is_due = ot_failed();
        if (ot_failed())
            continue;
        lane_lock(lane);
        check_lane(lane);
        lane_unlock(lane);
    }
    return !ot_failed();
}

bool ot_faults_may_precede(const struct lane *lane)
{
    for (uint32_t i = 0; i < ot_lane_count; i++) {
        uint64_t first = ot_lanes[i]->first_unchecked;
        if (first && first <= vclock_get(&lane->clock, i))
            return true;
    }
    return false;
}
