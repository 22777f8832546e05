#include "runtime/lane_wait.h"

#include "runtime/bridge.h"
#include "runtime/profile.h"

bool ot_lane_wait(struct lane *lane, struct runtime *source, struct backend_fence *fence)
{
    if (source == lane->runtime)
        return source->backend->wait(lane->queue, fence);
    return are_peers(source, lane->runtime) ? source->backend->wait_across(lane->queue, fence)
                                            : ot_bridge_wait(lane, source, fence);
}

bool ot_lane_queue_after(struct lane *lane, struct lane *other, call_site site)
{
    if (ot_profiling)
        ot_profile_wait(lane, ot_profile_end_of(other), site);
    const struct backend *backend = other->runtime->backend;
    struct backend_fence *fence = backend->record(other->queue, false);
    if (!fence)
        return false;
    bool ok = ot_lane_wait(lane, other->runtime, fence);
    backend->fence_release(fence);
    return ok;
}
