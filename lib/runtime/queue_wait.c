#include "runtime/queue_wait.h"

#include "runtime/bridge.h"
#include "runtime/profile.h"

bool ot_queue_wait(struct queue *queue, struct runtime *source, struct backend_fence *fence)
{
    if (source == queue->runtime)
        return source->backend->wait(queue->backend_queue, fence);
    return are_peers(source, queue->runtime)
               ? source->backend->wait_across(queue->backend_queue, fence)
               : ot_bridge_wait(queue, source, fence);
}

bool ot_queue_order_after(struct queue *queue, struct queue *other, call_site site)
{
    if (ot_profiling)
        ot_profile_wait(queue, ot_profile_end_of(other), site);
    const struct backend *backend = other->runtime->backend;
    struct backend_fence *fence = backend->record(other->backend_queue, false);
    if (!fence)
        return false;
    bool ok = ot_queue_wait(queue, other->runtime, fence);
    backend->fence_release(fence);
    return ok;
}
