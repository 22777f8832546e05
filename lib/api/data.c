/* Making tensors, and moving data into, between and out of them. */
#include "api/call.h"

#include "api/shared.h"
#include "runtime/read.h"
#include "runtime/shutdown.h"
#include "runtime/synchronize.h"
#include "trace/elementwise.h"
#include "trace/scalar_log.h"

#include <inttypes.h>

optrace_tensor ot_op_empty(struct context *context, optrace_dtype dtype, int rank,
                           const int64_t *shape)
{
    struct tensor *tensor =
        ot_check_shape(rank, shape) ? ot_tensor_new(context, dtype, rank, shape) : NULL;
    /* Memory is taken at the first use, but a size that can never fit is refused here. */
    if (tensor && context->ambient.handler->has_device)
        ot_check_buffer_size(tensor->storage->runtime, tensor->storage->bytes);
    return handle_of(tensor);
}

optrace_tensor ot_op_scalar(struct context *context, double value)
{
    return handle_of(ot_tensor_new_scalar(context, OPTRACE_F64, (union number){.real = value}));
}

optrace_tensor ot_op_scalar_int(struct context *context, int64_t value)
{
    return handle_of(ot_tensor_new_scalar(context, OPTRACE_I64, (union number){.whole = value}));
}

optrace_tensor ot_op_iota(struct context *context, int rank, const int64_t *shape)
{
    struct request request = {.op = OP_IOTA, .dtype = OPTRACE_I64};
    return handle_of(ot_check_shape(rank, shape)
                         ? ot_compute(context, &request, OPTRACE_I64, rank, shape)
                         : NULL);
}

optrace_tensor ot_op_cast(struct context *context, struct tensor *a, optrace_dtype dtype)
{
    return handle_of(ot_converted(context, a, dtype, &a->geometry));
}

optrace_tensor ot_op_clone(struct context *context, struct tensor *a)
{
    if (!a->storage)
        return handle_of(ot_scalar_copied(context, a));
    return ot_op_cast(context, a, a->dtype);
}

static bool check_writable(const struct tensor *dst)
{
    if (!dst->storage)
        return ot_fail(FAIL_NOT_WRITABLE, "'dst' is a scalar");
    if (dst->storage->is_read_only)
        return ot_check_not_read_only(dst);
    return tensor_is_empty(dst) || !ot_geometry_repeats(&dst->geometry) ||
           ot_fail(FAIL_NOT_WRITABLE,
                   "'dst' is an expanded or unfolded view, in which several elements share memory");
}

static void take_copy(struct context *context, struct tensor *dst, struct tensor *src)
{
    if (context->ambient.handler->has_device && !context->ambient.level)
        ot_record_copy(context, dst, src);
    else
        context_take(context, &(struct request){.op = OP_COPY,
                                                .dtype = dst->dtype,
                                                .operand_count = 1,
                                                .result_count = 1,
                                                .operands = &src,
                                                .results = &dst});
}

void ot_op_fill(struct context *context, struct tensor *dst, double value)
{
    struct tensor scalar = {.dtype = OPTRACE_F64, .view = NO_INDEX, .value.real = value};
    /* Filling an expanded view is well defined: each of its elements is filled once. */
    struct tensor distinct;
    if (ot_geometry_repeats(&dst->geometry)) {
        distinct = (struct tensor){.dtype = dst->dtype,
                                   .view = NO_INDEX,
                                   .storage = dst->storage,
                                   .geometry = dst->geometry};
        for (int axis = 0; axis < distinct.geometry.rank; axis++)
            if (distinct.geometry.strides[axis] == 0 && distinct.geometry.shape[axis])
                distinct.geometry.shape[axis] = 1;
        dst = &distinct;
    }
    if (check_writable(dst))
        take_copy(context, dst, &scalar);
}

void ot_op_copy(struct context *context, struct tensor *dst, struct tensor *src)
{
    if (!check_writable(dst))
        return;
    if (!ot_shapes_equal(&src->geometry, &dst->geometry)) {
        struct geometry broadcast = src->geometry;
        if (!ot_geometry_expand(&broadcast, dst->geometry.rank, dst->geometry.shape)) {
            ot_fail(FAIL_SHAPE, "src's shape %s does not broadcast to dst's shape %s",
                    SHAPE_OF(src->geometry), SHAPE_OF(dst->geometry));
            return;
        }
    }
    if (ot_copy_by_transfer(context, dst, src))
        return;
    if (src->storage && src->storage->runtime != dst->storage->runtime) {
        ot_copy_across(context, dst, src);
        return;
    }
    if (src->storage != dst->storage || ot_geometry_equal(&src->geometry, &dst->geometry)) {
        take_copy(context, dst, src);
        return;
    }
    /* Fusion removes this copy wherever the two views turn out not to overlap. */
    struct tensor *before =
        tensor_is_empty(dst) ? NULL : ot_converted(context, src, src->dtype, &src->geometry);
    if (before)
        take_copy(context, dst, before);
    ot_tensor_free(before);
}

static bool check_byte_count(const struct tensor *tensor, size_t bytes)
{
    int64_t wanted = geometry_elements(&tensor->geometry) * dtype_bytes(tensor->dtype);
    return bytes == (size_t)wanted ||
           ot_fail(FAIL_BYTE_COUNT, "bytes is %zu, but the tensor, %s%s, has %" PRId64, bytes,
                   ot_dtype_name(tensor->dtype), SHAPE_OF(tensor->geometry), wanted);
}

void ot_op_write(struct context *context, struct tensor *dst, const void *host, size_t bytes)
{
    if (!check_writable(dst) || !check_byte_count(dst, bytes))
        return;
    if (bytes && storage_is_host(dst->storage)) {
        ot_write_on_host(context, dst, host);
        return;
    }
    if (ot_write_by_host_tensor(context, dst, host, bytes))
        return;
    struct request request = {.op = OP_WRITE,
                              .dtype = dst->dtype,
                              .host = host,
                              .host_outlasts_run = context->ambient.handler->runs_each_call &&
                                                   context->call_depth == 1,
                              .result_count = 1,
                              .results = &dst};
    if (ot_geometry_is_row_major(&dst->geometry)) {
        context_take(context, &request);
        return;
    }
    struct tensor *packed =
        ot_compute(context, &request, dst->dtype, dst->geometry.rank, dst->geometry.shape);
    if (packed)
        take_copy(context, dst, packed);
    ot_tensor_free(packed);
}

static void read_row_major(struct context *context, const struct tensor *src, void *host,
                           size_t bytes)
{
    if (!ot_check_storage(&context->recorder, src->storage) || !ot_reach_device(context))
        return;
    struct lone_access request = ot_access_to(context, src, false);
    if (!bytes)
        ot_await_stream(request.stream, true);
    else if (ot_check_memory_use(src->storage, USE_HOST_READ, "it"))
        ot_read_storage(&request, host);
}

void ot_op_read(struct context *context, struct tensor *src, void *host, size_t bytes)
{
    if (!check_byte_count(src, bytes))
        return;
    if (!src->storage) {
        ot_number_store(src->value, src->dtype, host);
    } else if (!context->ambient.handler->has_device) {
        /* A body that may not read has a better message. */
        ot_reach_device(context);
        ot_fail(FAIL_FAKE, "nothing can be read inside a fake scope");
    } else if (bytes && storage_is_host(src->storage)) {
        ot_read_on_host(context, src, host);
    } else if (!bytes || ot_geometry_is_row_major(&src->geometry)) {
        read_row_major(context, src, host, bytes);
    } else if (ot_is_exiting) {
        if (ot_check_storage(&context->recorder, src->storage) && ot_reach_device(context))
            ot_read_and_pack(context, src, host);
    } else {
        struct tensor *packed = ot_converted(context, src, src->dtype, &src->geometry);
        if (packed)
            read_row_major(context, packed, host, bytes);
        ot_tensor_free(packed);
    }
}
