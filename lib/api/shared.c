/* Wraps the program's memory as tensors, and lends it theirs. */
#include "api/shared.h"

#include "api/call.h"
#include "api/dump.h"
#include "runtime/foreign.h"

#include <string.h>

bool ot_check_access(optrace_access access)
{
    return access == OPTRACE_ACCESS_READ || access == OPTRACE_ACCESS_WRITE ||
           ot_fail_with_hint(FAIL_ARGUMENT, "pass OPTRACE_ACCESS_READ or OPTRACE_ACCESS_WRITE",
                             "%d is no access", (int)access);
}

void ot_dump_as_new(struct context *context, enum op op, uint64_t handle)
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

struct runtime *ot_locate(struct context *context, const char *backend,
                          struct native_object *object)
{
    for (const struct backend *const *known = ot_backends; *known; known++)
        if (strcmp((*known)->name, backend) == 0)
            return ot_runtime_of_native(*known, object, current_runtime(context));
    ot_fail_with_hint(FAIL_NO_DEVICE, "build liboptrace with that back end",
                      "this build has no %s back end", backend);
    return NULL;
}

bool ot_check_real(const struct context *context)
{
    return context_is_real(context) || ot_fail(FAIL_FAKE, "a fake scope has nothing to hand out");
}

bool ot_check_not_read_only(const struct tensor *t)
{
    return !t->storage || !t->storage->is_read_only ||
           ot_fail_with_hint(FAIL_NOT_WRITABLE, "optrace_clone gives a copy that can be written",
                             "the tensor was imported as read-only");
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
    request->runtime = ot_locate(context, memory.backend, object);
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
    struct wrap_request request = {.offset = memory.offset,
                                   .span = span_of(&geometry, dtype),
                                   .dtype = dtype,
                                   .is_read_only = memory.is_read_only,
                                   .owner = owner};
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
    if (context_is_real(context) && geometry_elements(geometry)) {
        tensor = wrap_elements(context, memory, dtype, *geometry, owner);
    } else {
        struct native_object object = {.kind = NATIVE_MEMORY, .handle = memory.handle};
        if (context_is_real(context) && memory.backend && memory.handle) {
            struct runtime *runtime = ot_locate(context, memory.backend, &object);
            if (!runtime || !ot_move_call(context, runtime))
                return NULL;
        }
        tensor = ot_tensor_new(context, dtype, geometry->rank, geometry->shape);
        if (tensor) {
            tensor->storage->is_read_only = memory.is_read_only;
            tensor->storage->is_empty_on_host = !memory.backend && tensor_is_empty(tensor);
        }
        if (tensor && owner.release && context_is_real(context))
            owner.release(owner.argument);
    }
    ot_dump_as_new(context, OP_EMPTY, handle_of(tensor).id);
    return tensor;
}

optrace_tensor ot_wrap_row_major(struct context *context, struct memory_name memory,
                                 optrace_dtype dtype, int rank, const int64_t *shape)
{
    if (!ot_check_shape(rank, shape))
        return (optrace_tensor){0};
    struct geometry geometry;
    ot_geometry_row_major(&geometry, rank, shape);
    return handle_of(ot_wrap_tensor(context, memory, dtype, &geometry, (struct memory_owner){0}));
}

optrace_tensor ot_op_wrap_host(struct context *context, void *data, optrace_dtype dtype, int rank,
                               const int64_t *shape)
{
    return ot_wrap_row_major(context, (struct memory_name){.handle = data}, dtype, rank, shape);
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
    if (!ot_check_real(context) || (writes && !ot_check_not_read_only(t)))
        return false;
    if (!storage)
        return ot_fail_with_hint(FAIL_ARGUMENT, "optrace_full makes a tensor of a number",
                                 "'t' is a scalar, which has no memory");
    if (!ot_check_storage(&context->recorder, storage) || !ot_reach_device(context) ||
        !runtime_ready(storage->runtime))
        return false;
    const struct backend *backend = storage->runtime->backend;
    memory->backend = storage_is_host(storage) || storage->is_empty_on_host ? NULL : backend->name;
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
