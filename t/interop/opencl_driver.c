#define CL_TARGET_OPENCL_VERSION 120
#include "interop/driver.h"

#include <optrace_opencl.h>

static cl_context context;
static cl_device_id device;

static void *use_context(bool is_new)
{
    context = optrace_opencl_context();
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), (void *)&device, NULL);
    if (is_new)
        context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    return context;
}

static void *queue_new(void)
{
    return clCreateCommandQueue(context, device, 0, NULL);
}

static void queue_free(void *queue)
{
    clReleaseCommandQueue(queue);
}

static void *buffer_new(size_t bytes)
{
    return clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void buffer_free(void *buffer)
{
    clReleaseMemObject(buffer);
}

static void fill(void *queue, struct stretch to, float value)
{
    clEnqueueFillBuffer(queue, to.buffer, &value, sizeof value, to.offset, VECTOR_BYTES, 0, NULL,
                        NULL);
    clFlush(queue);
}

static void get(void *queue, struct stretch from, float *values)
{
    clEnqueueReadBuffer(queue, from.buffer, CL_TRUE, from.offset, VECTOR_BYTES, values, 0, NULL,
                        NULL);
}

static void *record(void *queue)
{
    cl_event event = NULL;
    clEnqueueMarkerWithWaitList(queue, 0, NULL, &event);
    return event;
}

static void event_free(void *event)
{
    clReleaseEvent(event);
}

static void wait_for(void *queue, void *event)
{
    clEnqueueBarrierWithWaitList(queue, 1, (cl_event[]){event}, NULL);
}

static void *hold(void *queue)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    wait_for(queue, gate);
    return gate;
}

static void let_go(void *gate)
{
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
}

static const char *wrap_context(void *native)
{
    return optrace_opencl_wrap_context(native, NULL);
}

static optrace_stream wrap_queue(void *queue)
{
    return optrace_opencl_wrap_queue(queue);
}

static optrace_event wrap_event(void *event)
{
    return optrace_opencl_wrap_event(event);
}

static optrace_tensor wrap(struct stretch memory, optrace_dtype dtype, int rank,
                           const int64_t *shape)
{
    return optrace_opencl_wrap_buffer(memory.buffer, memory.offset, dtype, rank, shape);
}

static void *lend_queue(optrace_stream stream)
{
    return optrace_opencl_queue(stream);
}

static void *lend_event(optrace_event event)
{
    return optrace_opencl_event(event);
}

static struct stretch lend(optrace_tensor t, optrace_access access)
{
    struct stretch memory = {0};
    memory.buffer = optrace_opencl_buffer(t, access, &memory.offset);
    return memory;
}

const struct driver opencl_driver = {"opencl",    use_context, queue_new,  queue_free,   buffer_new,
                                     buffer_free, fill,        get,        record,       event_free,
                                     wait_for,    hold,        let_go,     wrap_context, wrap_queue,
                                     wrap_event,  wrap,        lend_queue, lend_event,   lend};
