/* Host memory. A CPU's kernels use it in place. Any other device only copies to and from it, since
 * OpenCL lets no kernel use a buffer while the host has it mapped. */
#include "opencl.h"

/* A queue of its own holds no other work to wait for. */
static bool map_or_unmap(struct device *base, struct host_memory *memory, size_t bytes)
{
    struct opencl_device *device = opencl_device(base);
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->id, 0, &status);
    if (!opencl_ok(status, "clCreateCommandQueue"))
        return false;
    if (memory->address)
        status = clEnqueueUnmapMemObject(queue, memory->pinning, memory->address, 0, NULL, NULL);
    else
        memory->address =
            clEnqueueMapBuffer(queue, memory->pinning, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               bytes, 0, NULL, NULL, &status);
    bool ok = opencl_ok(status, "mapping host memory") && OPENCL(clFinish, queue);
    clReleaseCommandQueue(queue);
    return ok;
}

bool ot_opencl_host_new(struct device *device, size_t bytes, struct host_memory *memory)
{
    if (device->shares_host_memory) {
        void *pages = NULL;
        memory->pinning = memory->buffer = ot_opencl_buffer_in_pages(device, bytes, &pages);
        memory->address = pages;
        return memory->buffer;
    }
    memory->pinning = ot_opencl_create_buffer(device, CL_MEM_ALLOC_HOST_PTR, bytes, NULL);
    if (memory->pinning && map_or_unmap(device, memory, bytes))
        return true;
    if (memory->pinning)
        clReleaseMemObject(memory->pinning);
    return false;
}

bool ot_opencl_host_wrap(struct device *device, size_t bytes, struct host_memory *memory)
{
    if (device->shares_host_memory)
        memory->buffer = (struct backend_buffer *)ot_opencl_create_buffer(
            device, CL_MEM_USE_HOST_PTR, bytes, memory->address);
    return memory->buffer || !device->shares_host_memory;
}

void ot_opencl_host_release(struct device *device, struct host_memory *memory)
{
    if (memory->buffer) {
        ot_opencl_buffer_release(device, memory->buffer);
    } else if (memory->pinning) {
        map_or_unmap(device, memory, 0);
        clReleaseMemObject(memory->pinning);
    }
}
