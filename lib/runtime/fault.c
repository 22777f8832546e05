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

/* The lane itself may hold later work, which the host must not wait for. */
static struct backend_queue *side_queue;

static bool clear_fault(struct lane *lane)
{
    struct fault *none = ot_alloc_zeroed(1, sizeof *none);
    return none && ot_runtime.backend->upload(side_queue, lane->fault, 0, none, sizeof *none);
}

/* The host may look before the lane has come this far, so the lane cannot do the clearing. */
static bool clear_new_buffer(struct lane *lane)
{
    const struct backend *backend = ot_runtime.backend;
    if (!side_queue)
        side_queue = backend->queue_new(ot_runtime.device, 0);
    struct backend_fence *cleared =
        side_queue && clear_fault(lane) ? backend->record(side_queue, false) : NULL;
    if (!cleared)
        return false;
    bool ok = backend->wait(lane->queue, cleared);
    backend->fence_release(cleared);
    return ok;
}

struct backend_buffer *ot_fault_buffer(struct lane *lane, struct origin origin)
{
    const struct backend *backend = ot_runtime.backend;
    if (!lane->fault) {
        lane->fault = backend->buffer_new(ot_runtime.device, sizeof(struct fault));
        if (lane->fault && !clear_new_buffer(lane)) {
            backend->buffer_release(ot_runtime.device, lane->fault);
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

static bool read_fault(const struct lane *lane, struct fault *fault)
{
    const struct backend *backend = ot_runtime.backend;
    struct backend_fence *fence =
        backend->download(side_queue, lane->fault, 0, fault, sizeof *fault);
    if (!fence)
        return false;
    bool ok = backend->fence_await(fence);
    backend->fence_release(fence);
    return ok;
}

static bool check_lane(struct lane *lane)
{
    uint64_t seen = vclock_get(&ot_runtime.seen, lane->index);
    if (!lane->first_unchecked || seen < lane->first_unchecked)
        return true;
    struct fault fault = {0}, cleared;
    if (!read_fault(lane, &fault))
        return false;
    lane->first_unchecked = seen < lane->last_unchecked ? seen + 1 : 0;
    if (!fault.size)
        return true;
    if (!clear_fault(lane) || !read_fault(lane, &cleared))
        return false;
    char place[PLACE_BYTES];
    ot_site_describe(lane->indexing.site, place);
    return ot_fail(
        FAIL_INDEX, "optrace_%s at %s%s met the index %" PRId64 " on an axis of size %" PRId64,
        ot_ops[lane->indexing.op].name, place,
        lane->several_indexing ? ", or an earlier indexing op," : "", fault.index, fault.size);
}

bool ot_check_faults(void)
{
    for (uint32_t i = 0; i < ot_runtime.lanes.count; i++)
        if (!check_lane(ot_runtime.lanes.items[i]))
            return false;
    return true;
}

bool ot_faults_may_precede(const struct lane *lane)
{
    for (uint32_t i = 0; i < ot_runtime.lanes.count; i++) {
        uint64_t first = ot_runtime.lanes.items[i]->first_unchecked;
        if (first && first <= vclock_get(&lane->clock, i))
            return true;
    }
    return false;
}
