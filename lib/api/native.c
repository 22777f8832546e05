/* The functions of optrace_opencl.h and optrace_cuda.h. They exist in every build. */
#include "api/shared.h"

#include "api/call.h"
#include "api/dump.h"
#include "runtime/foreign.h"

#include <string.h>

static const char opencl[] = "opencl", cuda[] = "cuda";

bool ot_check_access(optrace_access access)
{
    return access == OPTRACE_ACCESS_READ || access == OPTRACE_ACCESS_WRITE ||
           ot_fail_with_hint(FAIL_ARGUMENT, "pass OPTRACE_ACCESS_READ or OPTRACE_ACCESS_WRITE",
                             "%d is no access", (int)access);
}

/* A file cannot hold the program's objects, so there a wrapped one is a new one. */
static void dump_as_new(struct context *context, enum op op, uint64_t handle)
{
    if (!context->dumps || !handle)
        return;
    const struct tensor *t = op == OP_EMPTY ? tensor_of((optrace_tensor){handle}) : NULL;
    union op_value arguments[2] = {{0}};
    if (t) {
        arguments[0].whole = t->dtype;
        arguments[1] =
            (union op_value){.list = {(void *)t->geometry.shape, (size_t)t->geometry.rank}};
    }
    ot_dump_call(context, op, arguments, (union op_value){.handle = handle});
}

static bool is_real(const struct context *context)
{
    return context->ambient.handler->has_device;
}

static struct runtime *locate(struct context *context, const char *backend,
                              struct native_object *object)
{
    for (const struct backend *const *known = ot_backends; *known; known++)
        if (strcmp((*known)->name, backend) == 0)
            return ot_runtime_of_native(*known, object, current_runtime(context));
    ot_fail_with_hint(FAIL_NO_DEVICE, "build liboptrace with that back end",
                      "this build has no %s back end", backend);
    return NULL;
}

static const char *wrap_context(struct context *context, const char *backend, void *native,
                                void *device)
{
    struct native_object object = {.kind = NATIVE_CONTEXT, .handle = native, .home.device = device};
    struct runtime *runtime = locate(context, backend, &object);
    return runtime ? runtime->id : NULL;
}

static optrace_stream wrap_queue(struct context *context, const char *backend, void *queue)
{
    if (!is_real(context))
        return ot_op_new_stream(context);
    struct native_object object = {.kind = NATIVE_QUEUE, .handle = queue};
    struct runtime *runtime = locate(context, backend, &object);
    bool is_new = false;
    struct stream *stream = runtime ? ot_wrap_queue(runtime, object.handle, &is_new) : NULL;
    optrace_stream handle = {stream ? ot_own(context, HANDLE_STREAM, stream) : 0};
    if (stream && !handle.id)
        ot_stream_release(stream);
    if (is_new)
        dump_as_new(context, OP_NEW_STREAM, handle.id);
    return handle;
}

static optrace_event wrap_event(struct context *context, const char *backend, void *native)
{
    if (!is_real(context))
        return ot_op_new_event(context);
    struct native_object object = {.kind = NATIVE_EVENT, .handle = native};
    struct runtime *runtime = locate(context, backend, &object);
    struct event *event = runtime ? ot_wrap_event(runtime, native) : NULL;
    optrace_event handle = {event ? ot_own(context, HANDLE_EVENT, event) : 0};
    if (event && !handle.id)
        ot_event_release(event);
    dump_as_new(context, OP_NEW_EVENT, handle.id);
    return handle;
}

static size_t span_of(const struct geometry *geometry, optrace_dtype dtype)
{
    int64_t last = 0;
    for (int axis = 0; axis < geometry->rank; axis++)
        last += (geometry->shape[axis] - 1) * geometry->strides[axis];
    return (size_t)((last + 1) * dtype_bytes(dtype));
}

static bool locate_memory(struct context *context, struct memory_name memory,
                          struct wrap_request *request, struct native_object *object)
{
    if (!memory.handle)
        return ot_fail(FAIL_ARGUMENT, "the memory is NULL");
    if (!memory.backend && memory.offset > (size_t)PTRDIFF_MAX)
        return ot_fail(FAIL_BYTE_COUNT, "the offset, %zu, is past all memory", memory.offset);
    if (!memory.backend) {
        request->host = memory.handle;
        request->runtime = current_runtime(context);
        return runtime_ready(request->runtime) &&
               ot_check_buffer_size(request->runtime, (int64_t)request->span);
    }
    *object = (struct native_object){.kind = NATIVE_MEMORY, .handle = memory.handle};
    request->object = object;
    request->runtime = locate(context, memory.backend, object);
    return request->runtime &&
           ((memory.offset <= object->bytes && request->span <= object->bytes - memory.offset) ||
            ot_fail_with_hint(
                FAIL_BYTE_COUNT, "check the offset, the dtype and the shape",
                "the tensor needs %zu bytes from byte %zu on, but there are %zu in all",
                request->span, memory.offset, object->bytes));
}

static struct tensor *wrap_elements(struct context *context, struct memory_name memory,
                                    optrace_dtype dtype, struct geometry geometry,
                                    struct memory_owner owner)
{
    struct native_object object;
    struct wrap_request request = {
        .offset = memory.offset, .span = span_of(&geometry, dtype), .dtype = dtype, .owner = owner};
    /* Nothing may fail once the owner has been taken on, so the handle comes first. */
    struct tensor *tensor = locate_memory(context, memory, &request, &object)
                                ? ot_tensor_new_scalar(context, dtype, (union number){0})
                                : NULL;
    if (!tensor)
        return NULL;
    tensor->geometry = geometry;
    tensor->storage = ot_wrap_memory(&request, &tensor->geometry.offset);
    if (tensor->storage)
        return tensor;
    ot_tensor_free(tensor);
    return NULL;
}

struct tensor *ot_wrap_tensor(struct context *context, struct memory_name memory,
                              optrace_dtype dtype, const struct geometry *geometry,
                              struct memory_owner owner)
{
    struct tensor *tensor;
    if (is_real(context) && geometry_elements(geometry)) {
        tensor = wrap_elements(context, memory, dtype, *geometry, owner);
    } else {
        struct native_object object = {.kind = NATIVE_MEMORY, .handle = memory.handle};
        if (is_real(context) && memory.backend && memory.handle) {
            struct runtime *runtime = locate(context, memory.backend, &object);
            if (!runtime || !ot_move_call(context, runtime))
                return NULL;
        }
        tensor = ot_tensor_new(context, dtype, geometry->rank, geometry->shape);
        if (tensor && owner.release && is_real(context))
            owner.release(owner.argument);
    }
    dump_as_new(context, OP_EMPTY, handle_of(tensor).id);
    return tensor;
}

static optrace_tensor wrap_row_major(struct context *context, struct memory_name memory,
                                     optrace_dtype dtype, int rank, const int64_t *shape)
{
    if (!ot_check_shape(rank, shape))
        return (optrace_tensor){0};
    struct geometry geometry;
    ot_geometry_row_major(&geometry, rank, shape);
    return handle_of(ot_wrap_tensor(context, memory, dtype, &geometry, (struct memory_owner){0}));
}

static bool check_real(const struct context *context)
{
    return is_real(context) || ot_fail(FAIL_FAKE, "a fake scope has nothing to hand out");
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
    return check_real(context) && check_backend(runtime, backend, "the current device")
               ? runtime->device->home.context
               : NULL;
}

static void *lend_queue(struct context *context, const char *backend, struct stream *stream)
{
    return check_real(context) && check_backend(stream->runtime, backend, "the stream's device") &&
                   ot_reach_device(context)
               ? ot_share_queue(stream)
               : NULL;
}

static void *lend_event(struct context *context, const char *backend, struct event *event)
{
    if (!check_real(context) || !ot_reach_device(context))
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

struct lone_access ot_access_to(const struct context *context, const struct tensor *t, bool writes)
{
    const struct geometry *view = &t->geometry;
    struct lone_access access = {.storage = t->storage,
                                 .writes = writes,
                                 .stream = context->ambient.stream,
                                 .policy = context->ambient.race_policy,
                                 .origin = context->origin};
    ot_region_of_view(&access.region, dtype_bytes(t->dtype), view->offset, view->rank, view->shape,
                      view->strides);
    return access;
}

bool ot_lend_tensor(struct context *context, struct tensor *t, bool writes,
                    struct memory_name *memory)
{
    struct storage *storage = t->storage;
    *memory = (struct memory_name){0};
    if (!check_real(context))
        return false;
    if (!storage)
        return ot_fail_with_hint(FAIL_ARGUMENT, "optrace_full makes a tensor of a number",
                                 "'t' is a scalar, which has no memory");
    if (!ot_check_storage(&context->recorder, storage) || !ot_reach_device(context) ||
        !runtime_ready(storage->runtime))
        return false;
    const struct backend *backend = storage->runtime->backend;
    memory->backend = storage_is_host(storage) ? NULL : backend->name;
    if (tensor_is_empty(t))
        return true;
    if (storage_is_host(storage)) {
        memory->handle = ot_lend_host_tensor(context, t, writes, false);
    } else {
        struct lone_access access = ot_access_to(context, t, writes);
        if (!ot_lend_to_stream(&access))
            return false;
        memory->offset = (size_t)(t->geometry.offset * dtype_bytes(t->dtype));
        memory->handle = backend->native_buffer(storage->block->buffer, &memory->offset);
    }
    if (writes && !ot_failed())
        count_write(context, t);
    return !ot_failed() && ot_share_storage(storage, t->dtype);
}

static struct memory_name lend_device_tensor(struct context *context, const char *backend,
                                             struct tensor *t, optrace_access access)
{
    struct memory_name memory = {0};
    if (t->storage && storage_is_host(t->storage))
        ot_fail_with_hint(FAIL_HOST_TENSOR, "optrace_host_data gives its address",
                          "'t' is a host tensor");
    else if (check_real(context) &&
             (!t->storage || check_backend(t->storage->runtime, backend, "the tensor's device")))
        ot_lend_tensor(context, t, access == OPTRACE_ACCESS_WRITE, &memory);
    return memory;
}

optrace_tensor ot_op_wrap_host(struct context *context, void *data, optrace_dtype dtype, int rank,
                               const int64_t *shape)
{
    return wrap_row_major(context, (struct memory_name){NULL, data, 0}, dtype, rank, shape);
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
    return wrap_row_major(context, (struct memory_name){opencl, buffer, offset}, dtype, rank,
                          shape);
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
    return wrap_row_major(context, (struct memory_name){cuda, pointer, 0}, dtype, rank, shape);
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
