#include "interop/cuda_call.h"
#include "interop/driver.h"

#include <optrace_cuda.h>
#include <stdatomic.h>
#include <stdlib.h>

static void *use_context(bool is_new)
{
    CUcontext context = optrace_cuda_context(), current = NULL;
    CALL(cuCtxGetCurrent, &current);
    if (current)
        CALL(cuCtxPopCurrent, &current);
    if (!is_new)
        CALL(cuCtxPushCurrent, context);
    else
#if CUDA_VERSION >= 13000
        CALL(cuCtxCreate, &context, NULL, 0, 0);
#else
        CALL(cuCtxCreate, &context, 0, 0);
#endif
    return context;
}

static void *queue_new(void)
{
    CUstream stream = NULL;
    CALL(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
    return stream;
}

static void queue_free(void *queue)
{
    CALL(cuStreamDestroy, queue);
}

static void *buffer_new(size_t bytes)
{
    CUdeviceptr address = 0;
    void *pointer;
    CALL(cuMemAlloc, &address, bytes);
    memcpy((void *)&pointer, &address, sizeof pointer);
    return pointer;
}

static void buffer_free(void *buffer)
{
    CALL(cuMemFree, (uintptr_t)buffer);
}

/* It is never freed, since freeing waits for the device. */
static void *pinned(size_t bytes)
{
    static unsigned char *slab;
    static size_t left;
    if (bytes > left && CALL(cuMemHostAlloc, (void **)&slab, left = 1 << 20,
                             CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP) != CUDA_SUCCESS)
        abort();
    left -= bytes;
    return slab + left;
}

static void fill(void *queue, struct stretch to, float value)
{
    float *values = pinned(VECTOR_BYTES);
    for (int i = 0; i < LENGTH; i++)
        values[i] = value;
    CALL(cuMemcpyHtoDAsync, (uintptr_t)to.buffer + to.offset, values, VECTOR_BYTES, queue);
}

static void get(void *queue, struct stretch from, float *values)
{
    CALL(cuMemcpyDtoHAsync, values, (uintptr_t)from.buffer + from.offset, VECTOR_BYTES, queue);
    CALL(cuStreamSynchronize, queue);
}

static void *record(void *queue)
{
    CUevent event = NULL;
    CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CALL(cuEventRecord, event, queue);
    return event;
}

static void event_free(void *event)
{
    CALL(cuEventDestroy, event);
}

static void wait_for(void *queue, void *event)
{
    CALL(cuStreamWaitEvent, queue, event, CU_EVENT_WAIT_DEFAULT);
}

static void *hold(void *queue)
{
    _Atomic uint32_t *gate = pinned(sizeof *gate);
    CUdeviceptr word = 0;
    *gate = 0;
    CALL(cuMemHostGetDevicePointer, &word, (void *)gate, 0);
    CALL(cuStreamWaitValue32, queue, word, 1, CU_STREAM_WAIT_VALUE_EQ);
    return (void *)gate;
}

static void let_go(void *gate)
{
    *(_Atomic uint32_t *)gate = 1;
}

static const char *wrap_context(void *context)
{
    return optrace_cuda_wrap_context(context);
}

static optrace_stream wrap_queue(void *queue)
{
    return optrace_cuda_wrap_stream(queue);
}

static optrace_event wrap_event(void *event)
{
    return optrace_cuda_wrap_event(event);
}

static optrace_tensor wrap(struct stretch memory, optrace_dtype dtype, int rank,
                           const int64_t *shape)
{
    return optrace_cuda_wrap_pointer(memory.buffer ? (char *)memory.buffer + memory.offset : NULL,
                                     dtype, rank, shape);
}

static void *lend_queue(optrace_stream stream)
{
    return optrace_cuda_stream(stream);
}

static void *lend_event(optrace_event event)
{
    return optrace_cuda_event(event);
}

static struct stretch lend(optrace_tensor t, optrace_access access)
{
    return (struct stretch){optrace_cuda_pointer(t, access), 0};
}

const struct driver cuda_driver = {"cuda",      use_context, queue_new,  queue_free,   buffer_new,
                                   buffer_free, fill,        get,        record,       event_free,
                                   wait_for,    hold,        let_go,     wrap_context, wrap_queue,
                                   wrap_event,  wrap,        lend_queue, lend_event,   lend};
