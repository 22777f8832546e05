/* The rules of sorting and searching. */
#include "api/call.h"

#include "trace/level.h"

#include <inttypes.h>

/* `values` or `indices` may be null. The axis has been checked. */
static void order(struct context *context, enum op op, struct tensor *a, int axis, int64_t kept,
                  uint64_t is_descending, optrace_tensor *values, optrace_tensor *indices)
{
    struct geometry shape = a->geometry;
    struct tensor *results[2], zero = {.dtype = OPTRACE_I64, .view = NO_INDEX};
    struct request request = {.op = op,
                              .dtype = tensor_nominal_dtype(a),
                              .axis = axis,
                              .operand_count = 1,
                              .operands = &a,
                              .results = results,
                              .constants = &is_descending,
                              .constant_bytes = sizeof is_descending};
    bool is_in_order = !shape.rank || (shape.shape[axis] == 1 && kept == 1);
    shape.shape[axis] = kept;
    if (values)
        *values = handle_of(
            results[request.result_count++] =
                is_in_order ? ot_converted(context, a, request.dtype, &shape)
                            : ot_tensor_new(context, request.dtype, shape.rank, shape.shape));
    if (indices && !ot_failed())
        *indices = handle_of(
            results[request.result_count++] =
                is_in_order ? ot_converted(context, &zero, OPTRACE_I64, &shape)
                            : ot_tensor_new(context, OPTRACE_I64, shape.rank, shape.shape));
    if (!is_in_order && !ot_failed())
        context_take(context, &request);
    for (int i = 0; i < request.result_count; i++)
        ot_levels_see_new(context, NULL, handle_of(results[i]));
}

static int64_t length_of(const struct tensor *a, int axis)
{
    return a->geometry.rank ? a->geometry.shape[axis] : 1;
}

optrace_tensor ot_op_sort(struct context *context, struct tensor *a, int axis, bool descending)
{
    optrace_tensor values = {0};
    if (ot_check_axis(&axis, a->geometry.rank))
        order(context, OP_SORT, a, axis, length_of(a, axis), descending, &values, NULL);
    return values;
}

optrace_tensor ot_op_argsort(struct context *context, struct tensor *a, int axis, bool descending)
{
    optrace_tensor indices = {0};
    if (ot_check_axis(&axis, a->geometry.rank))
        order(context, OP_ARGSORT, a, axis, length_of(a, axis), descending, NULL, &indices);
    return indices;
}

static bool check_top(const struct tensor *a, int64_t k, int *axis)
{
    return ot_check_axis(axis, a->geometry.rank) &&
           ((k >= 0 && k <= length_of(a, *axis)) ||
            ot_fail(FAIL_ARGUMENT,
                    "k is %" PRId64 ", but axis %d of the shape %s has %" PRId64 " elements", k,
                    *axis, SHAPE_OF(a->geometry), length_of(a, *axis)));
}

optrace_tensor ot_op_top_indices(struct context *context, struct tensor *a, int64_t k, int axis)
{
    optrace_tensor indices = {0};
    if (check_top(a, k, &axis))
        order(context, OP_TOP_INDICES, a, axis, k, true, NULL, &indices);
    return indices;
}

/* A transform follows ops that have one result. */
void ot_op_topk(struct context *context, struct tensor *a, int64_t k, int axis,
                optrace_tensor *values, optrace_tensor *indices)
{
    if (values == indices) {
        ot_fail(FAIL_ARGUMENT, "'values' and 'indices' point to the same handle");
    } else if (ot_is_transformed(context, a)) {
        *indices = ot_top_indices(a->handle, k, axis);
        *values = optrace_gather(a->handle, axis, *indices);
    } else if (check_top(a, k, &axis)) {
        order(context, OP_TOPK, a, axis, k, true, values, indices);
    }
}

static bool check_search(const struct geometry *sorted, const struct geometry *values)
{
    bool fits = sorted->rank == 1 || (sorted->rank && sorted->rank == values->rank);
    for (int axis = 0; fits && axis < sorted->rank - 1; axis++)
        fits = sorted->shape[axis] == values->shape[axis];
    return fits || ot_fail_with_hint(
                       FAIL_SHAPE,
                       "sorted must be a vector, or have the shape of values but for the last axis",
                       "values of the shape %s cannot be looked up in the shape %s",
                       SHAPE_OF(*values), SHAPE_OF(*sorted));
}

optrace_tensor ot_op_search_lines(struct context *context, struct tensor *sorted,
                                  struct tensor *values, bool right)
{
    const struct geometry *shape = &values->geometry;
    uint64_t is_right = right;
    struct request request = {.op = OP_SEARCH_LINES,
                              .operand_count = 2,
                              .operands = (struct tensor *[]){sorted, values},
                              .constants = &is_right,
                              .constant_bytes = sizeof is_right};
    optrace_dtype compared;
    if (!check_search(&sorted->geometry, shape) ||
        !ot_pointwise_dtypes(OP_LT, request.operands, &request.dtype, &compared))
        return (optrace_tensor){0};
    /* A scalar that the elements' dtype cannot hold must not wrap into it. */
    if (!values->storage && !dtype_is_float(request.dtype))
        request.dtype = OPTRACE_I64;
    struct tensor zero = {.dtype = OPTRACE_I64, .view = NO_INDEX};
    return handle_of(tensor_is_empty(sorted)
                         ? ot_converted(context, &zero, OPTRACE_I64, shape)
                         : ot_compute(context, &request, OPTRACE_I64, shape->rank, shape->shape));
}

/* A batch adds a first axis to both, so there a vector needs the rank of its values. */
optrace_tensor ot_op_searchsorted(optrace_tensor sorted, optrace_tensor values, bool right)
{
    const struct context *context = current_context();
    struct geometry shape = tensor_of(values)->geometry;
    if (tensor_of(sorted)->geometry.rank != 1 || shape.rank < 2 ||
        !(ot_is_batched(context, tensor_of(sorted)) || ot_is_batched(context, tensor_of(values))))
        return ot_search_lines(sorted, values, right);
    return optrace_reshape(ot_search_lines(sorted, optrace_flatten(values), right), shape.rank,
                           shape.shape);
}

optrace_tensor ot_op_compact(struct context *context, struct tensor *counts, int64_t length)
{
    struct request request = {
        .op = OP_COMPACT, .dtype = OPTRACE_I64, .operand_count = 1, .operands = &counts};
    return handle_of(ot_compute(context, &request, OPTRACE_I64, 1, &length));
}

/* A file is checked and planned with no data, and then every element counts. */
optrace_tensor ot_op_nonzero(optrace_tensor a)
{
    struct geometry shape = tensor_of(a)->geometry;
    optrace_tensor counts = optrace_cumsum(optrace_flatten(optrace_cast(a, OPTRACE_BOOL)), 0);
    int64_t found = geometry_elements(&shape);
    const struct context *context = current_context();
    if (context->ambient.handler->has_device || !(context->origin.site & TEXT_SITE_BIT))
        optrace_read(found ? optrace_select(counts, 0, found - 1) : counts, &found,
                     found ? sizeof found : 0);
    optrace_tensor rest = ot_compact(counts, found);
    if (shape.rank == 1)
        return optrace_unsqueeze(rest, 1);
    optrace_tensor result = optrace_empty(OPTRACE_I64, 2, (int64_t[]){found, shape.rank});
    for (int axis = shape.rank - 1; axis >= 0 && found; axis--) {
        optrace_tensor length = optrace_scalar_int(shape.shape[axis]);
        optrace_tensor next = optrace_floor_divide(rest, length);
        optrace_copy(optrace_select(result, 1, axis), optrace_sub(rest, optrace_mul(next, length)));
        rest = next;
    }
    return result;
}
