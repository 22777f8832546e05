/* The functions of optrace_opencl.h and optrace_cuda.h. They exist in every build. */
#include "api/shared.h"

#include "api/call.h"
#include "runtime/foreign.h"

#include <string.h>

static const char opencl[] = "opencl", cuda[] = "cuda";

static const char *wrap_context(struct context *context, const char *backend, void *native,
                                void *device)
{
    struct native_object object = {.kind = NATIVE_CONTEXT, .handle = native, .home.device = device};
    struct runtime *runtime = ot_locate(context, backend, &object);
    return runtime ? runtime->id : NULL;
}

static optrace_stream wrap_queue(struct context *context, const char *backend, void *queue)
{
    if (!context_is_real(context))
        return ot_op_new_stream(context);
    ot_outside_holds++;
    struct native_object object = {.kind = NATIVE_QUEUE, .handle = queue};
    struct runtime *runtime = ot_locate(context, backend, &object);
    bool is_new = false;
    struct stream *stream = runtime ? ot_wrap_queue(runtime, object.handle, &is_new) : NULL;
    optrace_stream handle = {stream ? ot_own(context, HANDLE_STREAM, stream) : 0};
    if (stream && !handle.id)
        ot_stream_release(stream);
    if (is_new)
        ot_dump_as_new(context, OP_NEW_STREAM, handle.id);
    return handle;
}

static optrace_event wrap_event(struct context *context, const char *backend, void *native)
{
    if (!context_is_real(context))
        return ot_op_new_event(context);
    ot_outside_holds++;
    struct native_object object = {.kind = NATIVE_EVENT, .handle = native};
    struct runtime *runtime = ot_locate(context, backend, &object);
    struct event *event = runtime ? ot_wrap_event(runtime, native) : NULL;
    optrace_event handle = {event ? ot_own(context, HANDLE_EVENT, event) : 0};
    if (event && !handle.id)
        ot_event_release(event);
    ot_dump_as_new(context, OP_NEW_EVENT, handle.id);
    return handle;
}

static bool check_backend(struct runtime *runtime, const char *backend, const char *subject)
{
    return runtime_ready(runtime) &&
           (strcmp(runtime->backend->name, backend) == 0 ||
            ot_fail_with_hint(FAIL_ARGUMENT, "use the header of the device's own back end",
                              "%s is %s, which is no %s device", subject, runtime->id, backend));
}

static void *lend_context(struct context *context, const char *backend)
{
    struct runtime *runtime = current_runtime(context);
    return ot_check_real(context) && check_backend(runtime, backend, "the current device")
               ? runtime->device->home.context
               : NULL;
}

static void *lend_queue(struct context *context, const char *backend, struct stream *stream)
{
    ot_outside_holds++;
    return ot_check_real(context) &&
                   check_backend(stream->runtime, backend, "the stream's device") &&
                   ot_reach_device(context)
               ? ot_share_queue(stream)
               : NULL;
}

static void *lend_event(struct context *context, const char *backend, struct event *event)
{
    if (!ot_check_real(context) || !ot_reach_device(context))
        return NULL;
    void *native = NULL;
    latch_take(&event->latch);
    if (!event->fence)
        ot_fail_with_hint(FAIL_ARGUMENT, "record it with optrace_record_event",
                          "'event' has never been recorded");
    else if (check_backend(event->runtime, backend, "the device that recorded the event"))
        native = event->runtime->backend->native_fence(event->fence);
    latch_drop(&event->latch);
    return native;
}

static struct memory_name lend_device_tensor(struct context *context, const char *backend,
                                             struct tensor *t, optrace_access access)
{
    struct memory_name memory = {0};
    if (t->storage && storage_is_host(t->storage))
        ot_fail_with_hint(FAIL_HOST_TENSOR, "optrace_host_data gives its address",
                          "'t' is a host tensor");
    else if (ot_check_real(context) &&
             (!t->storage || check_backend(t->storage->runtime, backend, "the tensor's device")))
        ot_lend_tensor(context, t, access == OPTRACE_ACCESS_WRITE, &memory);
    return memory;
}

const char *ot_op_opencl_wrap_context(struct context *context, cl_context native,
                                      cl_device_id device)
{
    return wrap_context(context, opencl, native, device);
}

optrace_stream ot_op_opencl_wrap_queue(struct context *context, cl_command_queue queue)
{
    return wrap_queue(context, opencl, queue);
}

optrace_event ot_op_opencl_wrap_event(struct context *context, cl_event event)
{
    return wrap_event(context, opencl, event);
}

optrace_tensor ot_op_opencl_wrap_buffer(struct context *context, cl_mem buffer, size_t offset,
                                        optrace_dtype dtype, int rank, const int64_t *shape)
{
    return ot_wrap_row_major(context, (struct memory_name){opencl, buffer, offset, false}, dtype,
                             rank, shape);
}

cl_context ot_op_opencl_context(struct context *context)
{
    return lend_context(context, opencl);
}

cl_command_queue ot_op_opencl_queue(struct context *context, struct stream *stream)
{
    return lend_queue(context, opencl, stream);
}

cl_event ot_op_opencl_event(struct context *context, struct event *event)
{
    return lend_event(context, opencl, event);
}

cl_mem ot_op_opencl_buffer(struct context *context, struct tensor *t, optrace_access access,
                           size_t *offset)
{
    struct memory_name memory = lend_device_tensor(context, opencl, t, access);
    if (!offset && memory.offset)
        ot_fail(FAIL_ARGUMENT, "'offset' is NULL, but the tensor starts at byte %zu of its buffer",
                memory.offset);
    if (offset && !ot_failed())
        *offset = memory.offset;
    return memory.handle;
}

const char *ot_op_cuda_wrap_context(struct context *context, CUcontext native)
{
    return wrap_context(context, cuda, native, NULL);
}

optrace_stream ot_op_cuda_wrap_stream(struct context *context, CUstream stream)
{
    return wrap_queue(context, cuda, stream);
}

optrace_event ot_op_cuda_wrap_event(struct context *context, CUevent event)
{
    return wrap_event(context, cuda, event);
}

optrace_tensor ot_op_cuda_wrap_pointer(struct context *context, void *pointer, optrace_dtype dtype,
                                       int rank, const int64_t *shape)
{
    return ot_wrap_row_major(context, (struct memory_name){cuda, pointer, 0, false}, dtype, rank,
                             shape);
}

CUcontext ot_op_cuda_context(struct context *context)
{
    return lend_context(context, cuda);
}

CUstream ot_op_cuda_stream(struct context *context, struct stream *stream)
{
    return lend_queue(context, cuda, stream);
}

CUevent ot_op_cuda_event(struct context *context, struct event *event)
{
    return lend_event(context, cuda, event);
}

void *ot_op_cuda_pointer(struct context *context, struct tensor *t, optrace_access access)
{
    return lend_device_tensor(context, cuda, t, access).handle;
}
