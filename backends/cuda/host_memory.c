/* Host memory. Kernels reach what is pinned, over the bus. */
#include "cuda_backend.h"

bool ot_cuda_host_new(struct cuda_device *device, size_t bytes, struct host_memory *memory)
{
    CUdeviceptr on_device;
    if (!CUDA(cuMemHostAlloc, &memory->pinning, bytes,
              CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP))
        return false;
    memory->address = memory->pinning;
    if (CUDA(cuMemHostGetDevicePointer, &on_device, memory->pinning, 0))
        memory->buffer = ot_cuda_buffer_wrap(&device->base, cuda_pointer(on_device));
    if (!memory->buffer)
        ot_cuda_host_release(memory);
    return memory->buffer;
}

bool ot_cuda_host_wrap(struct cuda_device *device, size_t bytes, struct host_memory *memory)
{
    struct pointer_facts first, last;
    if (!ot_cuda_look_at(memory->address, &first) ||
        !ot_cuda_look_at(memory->address + bytes - 1, &last))
        return false;
    if (last.type == CU_MEMORYTYPE_DEVICE)
        return ot_fail_with_hint(FAIL_ARGUMENT, "optrace_cuda_wrap_pointer takes that",
                                 "the address is of CUDA device memory");
    if (first.type != CU_MEMORYTYPE_HOST || !first.on_device ||
        last.on_device != first.on_device + bytes - 1)
        return true;
    memory->buffer = ot_cuda_buffer_wrap(&device->base, cuda_pointer(first.on_device));
    return memory->buffer;
}

void ot_cuda_host_release(struct host_memory *memory)
{
    if (memory->pinning)
        ot_cuda.cuMemFreeHost(memory->pinning);
    ot_free(memory->buffer);
}

/* A download to memory that is not pinned may block. An upload from it goes through our own
 * staging, since the driver may take the data at once, before the stream's earlier work has written
 * it. */
bool ot_cuda_transfer(struct backend_queue *queue, const struct transfer *transfer)
{
    CUdeviceptr address = transfer->buffer->address + transfer->offset;
    struct pointer_facts source;
    if (transfer->is_upload && !ot_cuda_look_at(transfer->host, &source))
        return false;
    if (transfer->is_upload && source.type != CU_MEMORYTYPE_HOST) {
        struct backend_fence *end =
            ot_cuda_upload_in_order(queue, address, transfer->host, transfer->bytes);
        if (end)
            ot_cuda_fence_release(end);
        return end;
    }
    return ot_cuda_begin_command(queue) &&
           (transfer->is_upload
                ? CUDA(cuMemcpyHtoDAsync, address, transfer->host, transfer->bytes, queue->stream)
                : CUDA(cuMemcpyDtoHAsync, transfer->host, address, transfer->bytes, queue->stream));
}
