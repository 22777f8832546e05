/* Finds out what the program's own OpenCL objects are, and takes references to them. */
#include "opencl.h"

/* NOLINTBEGIN(bugprone-sizeof-expression): a handle is a pointer */
#define ASK(kind, object, what, answer) \
    OPENCL(clGet##kind##Info, object, what, sizeof(answer), (void *)&(answer), NULL)

static bool locate_queue(cl_command_queue queue, struct native_home *home)
{
    return ASK(CommandQueue, queue, CL_QUEUE_CONTEXT, home->context) &&
           ASK(CommandQueue, queue, CL_QUEUE_DEVICE, home->device);
}

/* Its queue must have been flushed before another waits for it. A user event has none. */
static bool locate_event(cl_event event, struct native_home *home)
{
    cl_command_queue queue = NULL;
    cl_int state = CL_COMPLETE;
    return ASK(Event, event, CL_EVENT_CONTEXT, home->context) &&
           ASK(Event, event, CL_EVENT_COMMAND_EXECUTION_STATUS, state) &&
           (state != CL_QUEUED || (ASK(Event, event, CL_EVENT_COMMAND_QUEUE, queue) &&
                                   (!queue || OPENCL(clFlush, queue))));
}

static unsigned forbidden_by(cl_mem_flags flags)
{
    static const cl_mem_flags forbidding[MEMORY_USES] = {
        [USE_KERNEL_READ] = CL_MEM_WRITE_ONLY,
        [USE_KERNEL_WRITE] = CL_MEM_READ_ONLY,
        [USE_HOST_READ] = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS,
        [USE_HOST_WRITE] = CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS};
    unsigned uses = 0;
    for (int use = 0; use < MEMORY_USES; use++)
        uses |= flags & forbidding[use] ? 1U << use : 0;
    return uses;
}

static bool locate_buffer(cl_mem buffer, struct native_object *object)
{
    cl_mem_object_type type = 0;
    cl_mem_flags flags = 0, whole_flags = 0;
    cl_mem parent = NULL;
    if (!ASK(MemObject, buffer, CL_MEM_TYPE, type))
        return false;
    if (type != CL_MEM_OBJECT_BUFFER)
        return ot_fail(FAIL_ARGUMENT, "the memory object is an image or a pipe, and no buffer");
    if (!ASK(MemObject, buffer, CL_MEM_CONTEXT, object->home.context) ||
        !ASK(MemObject, buffer, CL_MEM_SIZE, object->bytes) ||
        !ASK(MemObject, buffer, CL_MEM_OFFSET, object->offset) ||
        !ASK(MemObject, buffer, CL_MEM_ASSOCIATED_MEMOBJECT, parent))
        return false;
    object->whole = parent ? parent : buffer;
    if (!ASK(MemObject, object->whole, CL_MEM_SIZE, object->whole_bytes) ||
        !ASK(MemObject, object->whole, CL_MEM_FLAGS, whole_flags) ||
        !ASK(MemObject, buffer, CL_MEM_FLAGS, flags))
        return false;
    object->forbidden = forbidden_by(flags | whole_flags);
    return true;
}
/* NOLINTEND(bugprone-sizeof-expression) */

bool ot_opencl_locate(struct native_object *object)
{
    if (!object->handle)
        return ot_fail(FAIL_ARGUMENT, "the OpenCL object is NULL");
    switch (object->kind) {
    case NATIVE_QUEUE:
        return locate_queue(object->handle, &object->home);
    case NATIVE_EVENT:
        return locate_event(object->handle, &object->home);
    case NATIVE_MEMORY:
        return locate_buffer(object->handle, object);
    case NATIVE_CONTEXT:
        break;
    }
    object->home.context = object->handle;
    return true;
}

struct backend_fence *ot_opencl_fence_wrap(struct device *device, void *event)
{
    (void)device;
    /* Polling, unlike a wait, does not make the event's queue start. A user event has none. */
    cl_command_queue queue = NULL;
    if (ot_opencl_polls && (!OPENCL(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE,
                                    sizeof(cl_command_queue), (void *)&queue, NULL) ||
                            (queue && !OPENCL(clFlush, queue))))
        return NULL;
    return OPENCL(clRetainEvent, event) ? event : NULL;
}

struct backend_buffer *ot_opencl_buffer_wrap(struct device *device, void *whole)
{
    (void)device;
    return OPENCL(clRetainMemObject, whole) ? whole : NULL;
}
