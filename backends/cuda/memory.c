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
        device->releases = ot_cuda_queue_new(device, 0);
        if (device->releases)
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

struct backend_buffer *ot_cuda_buffer_new(struct cuda_device *device, size_t bytes)
{
    struct backend_buffer *buffer = ot_alloc(sizeof *buffer);
    if (!buffer)
        return NULL;
    CUresult result = allocate(device, bytes, &buffer->address);
    /* The pool counts a release only once the host has seen it happen. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY &&
        CUDA_UNLOCKED(device, cuStreamSynchronize, device->releases->stream) &&
        CUDA_UNLOCKED(device, cuMemPoolTrimTo, device->pool, 0))
        result = allocate(device, bytes, &buffer->address);
    /* That stream holds no work, and after this every stream may use the memory. */
    if (cuda_ok(result, "cuMemAllocFromPoolAsync") &&
        CUDA_UNLOCKED(device, cuStreamSynchronize, device->allocations))
        return buffer;
    ot_free(buffer);
    return NULL;
}

bool ot_cuda_follow_all_queues(struct cuda_device *device)
{
    for (struct backend_queue *queue = device->queues; queue; queue = queue->next) {
        if (queue == device->releases || (queue->is_followed_by_releases && !queue->is_shared))
            continue;
        struct backend_fence *end = ot_cuda_record(queue, false);
        if (!end)
            return false;
        queue->is_followed_by_releases = ot_cuda_wait(device->releases, end);
        ot_cuda_fence_release(end);
        if (!queue->is_followed_by_releases)
            return false;
    }
    return ot_cuda_begin_command(device->releases);
}

/* If the order cannot be had, the memory is kept: a kernel may still be using it. */
void ot_cuda_buffer_release(struct cuda_device *device, struct backend_buffer *buffer)
{
    if (ot_cuda_follow_all_queues(device))
        ot_cuda.cuMemFreeAsync(buffer->address, device->releases->stream);
}
