/* Finds out what the program's own CUDA objects are, and stands in for its events. */
#include "cuda_backend.h"

bool ot_cuda_look_at(const void *address, struct pointer_facts *facts)
{
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_CONTEXT,        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *answers[] = {(void *)&facts->context, &facts->type,  &facts->ordinal,
                       &facts->start,           &facts->bytes, &facts->on_device};
    *facts = (struct pointer_facts){0};
    return CUDA(cuPointerGetAttributes, COUNT_OF(asked), asked, answers, (uintptr_t)address);
}

static bool locate_memory(struct native_object *object)
{
    struct pointer_facts facts;
    if (!ot_cuda_look_at(object->handle, &facts))
        return false;
    if (!facts.type || facts.type == CU_MEMORYTYPE_HOST)
        return ot_fail_with_hint(FAIL_ARGUMENT, "optrace_wrap_host takes host memory",
                                 "%p is no address of CUDA device memory", object->handle);
    object->home.context = facts.context; /* a pool's memory has none */
    object->home.ordinal = facts.ordinal;
    object->whole = cuda_pointer(facts.start);
    object->whole_bytes = facts.bytes;
    object->offset = (uintptr_t)object->handle - facts.start;
    object->bytes = facts.bytes - object->offset;
    return true;
}

bool ot_cuda_locate(struct native_object *object)
{
    const char *why_not = ot_cuda_load();
    if (why_not)
        return ot_fail_with_hint(FAIL_NO_DEVICE, "`optrace devices` lists them", "%s", why_not);
    if (object->kind == NATIVE_MEMORY)
        return locate_memory(object);
    if (object->kind == NATIVE_EVENT && !object->handle)
        return ot_fail(FAIL_ARGUMENT, "the CUDA event is NULL");
    if (object->kind == NATIVE_QUEUE && object->handle == CU_STREAM_PER_THREAD)
        return ot_fail_with_hint(FAIL_ARGUMENT, "make a stream with cudaStreamCreate",
                                 "the per-thread default stream is another stream on each thread");
    if (object->kind == NATIVE_QUEUE && !object->handle)
        object->handle = CU_STREAM_LEGACY;
    CUcontext context = object->kind == NATIVE_CONTEXT ? object->handle : NULL;
    bool ok = object->kind == NATIVE_QUEUE && object->handle != CU_STREAM_LEGACY
                  ? CUDA(cuStreamGetCtx, object->handle, &context)
                  : context || CUDA(cuCtxGetCurrent, &context);
    object->home.context = context;
    return ok;
}

bool ot_cuda_identify(struct native_home *home, bool *is_ours)
{
    CUdevice id;
    CUcontext other;
    if (!CUDA(cuCtxPushCurrent, home->context))
        return false;
    bool ok = CUDA(cuCtxGetDevice, &id);
    ot_cuda.cuCtxPopCurrent(&other);
    home->ordinal = -1;
    for (CUdevice found = -1; ok && found != id;)
        ok = CUDA(cuDeviceGet, &found, ++home->ordinal);
    /* Retaining a primary context that is not active would make one. */
    unsigned flags;
    int is_active = 0;
    if (!ok || !CUDA(cuDevicePrimaryCtxGetState, id, &flags, &is_active) ||
        (is_active && !CUDA(cuDevicePrimaryCtxRetain, &other, id)))
        return false;
    *is_ours = is_active && other == home->context;
    return !is_active || CUDA(cuDevicePrimaryCtxRelease, id);
}

/* The program may record its event again, so one of ours is made to follow it. The stream for that
 * is new, because an old one would add the events that it has followed before. */
struct backend_fence *ot_cuda_fence_wrap(struct cuda_device *device, CUevent event)
{
    CUstream stream;
    if (!CUDA(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0))
        return NULL;
    struct backend_fence *fence = CUDA(cuStreamWaitEvent, stream, event, CU_EVENT_WAIT_DEFAULT)
                                      ? ot_cuda_record_stream(device, stream)
                                      : NULL;
    ot_cuda.cuStreamDestroy(stream);
    return fence;
}

struct backend_buffer *ot_cuda_buffer_wrap(struct device *device, void *whole)
{
    (void)device;
    return ot_duplicate(&(struct backend_buffer){(uintptr_t)whole}, sizeof(struct backend_buffer));
}

void ot_cuda_buffer_unwrap(struct device *device, struct backend_buffer *buffer)
{
    (void)device;
    ot_free(buffer);
}
