/* Device memory, from a stream-ordered pool of our own. Allocations and releases each have a
 * stream, and the pool may not make the first wait for the second, so neither blocks the host. */
#include "cuda_backend.h"

bool ot_cuda_open_memory(struct cuda_device *device)
{
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .handleTypes = CU_MEM_HANDLE_TYPE_NONE,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->id}};
    if (!CUDA(cuMemPoolCreate, &device->pool, &properties))
        return false;
    int never = 0;
    if (CUDA(cuMemPoolSetAttribute, device->pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
             &never) &&
        CUDA(cuStreamCreateWithPriority, &device->allocations, CU_STREAM_NON_BLOCKING, 0)) {
        if (CUDA(cuStreamCreateWithPriority, &device->releases, CU_STREAM_NON_BLOCKING, 0))
            return true;
        ot_cuda.cuStreamDestroy(device->allocations);
    }
    ot_cuda.cuMemPoolDestroy(device->pool);
    return false;
}

static CUresult allocate(struct cuda_device *device, size_t bytes, CUdeviceptr *address)
{
    return ot_cuda.cuMemAllocFromPoolAsync(address, bytes ? bytes : 1, device->pool,
                                           device->allocations);
}

/* The pool counts a release only once the host has synchronized with it. That call spins, so the
 * long part of the wait is left to a fence. */
static bool await_releases(struct cuda_device *device)
{
    struct backend_fence *end = ot_cuda_record_stream(device, device->releases);
    if (!end)
        return false;
    bool ok = ot_cuda_await_event(end);
    ot_cuda_fence_release(end);
    return ok && CUDA(cuStreamSynchronize, device->releases);
}

struct backend_buffer *ot_cuda_buffer_new(struct cuda_device *device, size_t bytes)
{
    struct backend_buffer *buffer = ot_alloc(sizeof *buffer);
    if (!buffer)
        return NULL;
    CUresult result = allocate(device, bytes, &buffer->address);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && await_releases(device) &&
        CUDA(cuMemPoolTrimTo, device->pool, 0))
        result = allocate(device, bytes, &buffer->address);
    /* That stream holds no work, and after this every stream may use the memory. */
    if (cuda_ok(result, "cuMemAllocFromPoolAsync") &&
        CUDA(cuStreamSynchronize, device->allocations))
        return buffer;
    ot_free(buffer);
    return NULL;
}

static bool follow(struct cuda_device *device, struct backend_queue *queue)
{
    bool is_shared = queue->is_shared;
    uint64_t commands = queue->commands;
    if (commands == queue->commands_followed && !is_shared)
        return true;
    struct backend_fence *end = ot_cuda_record_as_visitor(queue);
    if (!end)
        return false;
    bool ok = CUDA(cuStreamWaitEvent, device->releases, end->event, CU_EVENT_WAIT_DEFAULT);
    ot_cuda_fence_release(end);
    if (ok)
        queue->commands_followed = commands;
    return ok;
}

bool ot_cuda_follow_all_queues(struct cuda_device *device)
{
    cuda_lock(device);
    struct backend_queue *queue = device->queues;
    cuda_unlock(device);
    while (queue && follow(device, queue))
        queue = queue->next;
    return !queue;
}

/* If the order cannot be had, the memory is kept: a kernel may still be using it. */
void ot_cuda_buffer_release(struct cuda_device *device, struct backend_buffer *buffer)
{
    if (ot_cuda_follow_all_queues(device))
        ot_cuda.cuMemFreeAsync(buffer->address, device->releases);
}

/* A pool's memory and a context's other memory are opened to a peer separately. Either may be
 * refused, as when a card has too many peers; copies then go through the host. */
static void ask_for_access(struct cuda_device *device, struct cuda_device *peer)
{
    int is_possible = 0;
    CUcontext popped;
    if (device->id == peer->id ||
        !TRY_CUDA(cuDeviceCanAccessPeer, &is_possible, device->id, peer->id) || !is_possible ||
        !TRY_CUDA(cuCtxPushCurrent, device->context))
        return;
    ot_cuda.cuCtxEnablePeerAccess(peer->context, 0);
    ot_cuda.cuMemPoolSetAccess(
        peer->pool,
        &(CUmemAccessDesc){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->id},
                           .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
        1);
    ot_cuda.cuCtxPopCurrent(&popped);
}

/* Access slows later allocations, so it waits for the first copy between the two. */
static bool meet_peer(struct cuda_device *device, struct cuda_device *peer)
{
    bool is_new = true;
    cuda_lock(device);
    for (uint32_t i = 0; i < device->peers.count; i++)
        is_new &= device->peers.items[i] != peer;
    bool ok = !is_new || ARRAY_PUSH(device->peers, peer);
    cuda_unlock(device);
    if (ok && is_new)
        ask_for_access(device, peer);
    return ok;
}

bool ot_cuda_copy_across(struct backend_queue *queue, const struct peer_copy *copy)
{
    struct cuda_device *device = queue->device, *source = cuda_device(copy->source);
    /* NOLINTNEXTLINE(readability-suspicious-call-argument): each meets the other */
    return meet_peer(device, source) && meet_peer(source, device) && ot_cuda_begin_command(queue) &&
           CUDA(cuMemcpyPeerAsync, copy->to->address + copy->to_offset, device->context,
                copy->from->address + copy->from_offset, source->context, copy->bytes,
                queue->stream);
}
