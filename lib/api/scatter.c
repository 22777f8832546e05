/* The rules of scatters and of segment reductions. */
#include "graph/scatter.h"

#include "api/call.h"

static bool check_integers(const struct tensor *tensor, const char *what)
{
    return dtype_is_integer(tensor->dtype) || ot_fail(FAIL_DTYPE, "%s %s, not an integer", what,
                                                      ot_dtype_name(tensor_nominal_dtype(tensor)));
}

static bool check_scatter(const struct tensor *a, int *axis, const struct tensor *index,
                          const struct tensor *source)
{
    const struct geometry *to = &a->geometry, *places = &index->geometry, *from = &source->geometry;
    if (!check_integers(index, "the index is") || !ot_check_real_axis(axis, to->rank))
        return false;
    if (source->storage && source->dtype != a->dtype)
        return ot_fail_with_hint(FAIL_DTYPE, "convert one of them with optrace_cast",
                                 "the source is %s, but a is %s", ot_dtype_name(source->dtype),
                                 ot_dtype_name(a->dtype));
    bool fits_a = places->rank == to->rank, fits_source = !from->rank || from->rank == to->rank;
    for (int other = 0; fits_a && fits_source && other < to->rank; other++) {
        fits_a = other == *axis || places->shape[other] <= to->shape[other];
        fits_source = !from->rank || places->shape[other] <= from->shape[other];
    }
    if (!fits_a)
        return ot_fail_with_hint(
            FAIL_SHAPE, "the ranks must be equal, and no other axis of the index longer",
            "an index of the shape %s does not fit the shape %s", SHAPE_OF(*places), SHAPE_OF(*to));
    if (!fits_source)
        return ot_fail_with_hint(FAIL_SHAPE,
                                 "the ranks must be equal, and no axis of the index longer",
                                 "an index of the shape %s does not fit a source of the shape %s",
                                 SHAPE_OF(*places), SHAPE_OF(*from));
    return to->shape[*axis] || tensor_is_empty(index) ||
           ot_fail(FAIL_INDEX, "axis %d of the shape %s is empty, so no index is in range", *axis,
                   SHAPE_OF(*to));
}

static optrace_tensor record_scatter(struct context *context, enum op op, struct scatter_rule rule,
                                     int axis, struct tensor *const *operands)
{
    struct tensor *a = operands[0];
    if (!ot_check_real_axis(&axis, a->geometry.rank))
        return (optrace_tensor){0};
    if (tensor_is_empty(operands[1]))
        return handle_of(ot_converted(context, a, a->dtype, &a->geometry));
    struct request request = {.op = op,
                              .dtype = a->dtype,
                              .axis = axis,
                              .operand_count = 3,
                              .operands = operands,
                              .constants = &rule,
                              .constant_bytes = sizeof rule};
    return handle_of(ot_compute(context, &request, a->dtype, a->geometry.rank, a->geometry.shape));
}

optrace_tensor ot_op_scatter_last(struct context *context, struct tensor *a, int axis,
                                  struct tensor *index, struct tensor *source)
{
    struct scatter_rule rule = {OP_COPY, OP_COPY};
    return record_scatter(context, OP_SCATTER_LAST, rule, axis,
                          (struct tensor *[]){a, index, source});
}

optrace_tensor ot_op_scatter_sum(struct context *context, struct tensor *a, int axis,
                                 struct tensor *index, struct tensor *source)
{
    struct scatter_rule rule = {OP_ADD, a->dtype == OPTRACE_BOOL ? OP_ANY : OP_SUM};
    return record_scatter(context, OP_SCATTER_SUM, rule, axis,
                          (struct tensor *[]){a, index, source});
}

optrace_tensor ot_op_scatter_largest(struct context *context, struct tensor *a, int axis,
                                     struct tensor *index, struct tensor *source)
{
    struct scatter_rule rule = {OP_MAXIMUM, OP_AMAX};
    return record_scatter(context, OP_SCATTER_LARGEST, rule, axis,
                          (struct tensor *[]){a, index, source});
}

optrace_tensor ot_op_scatter_smallest(struct context *context, struct tensor *a, int axis,
                                      struct tensor *index, struct tensor *source)
{
    struct scatter_rule rule = {OP_MINIMUM, OP_AMIN};
    return record_scatter(context, OP_SCATTER_SMALLEST, rule, axis,
                          (struct tensor *[]){a, index, source});
}

/* As in PyTorch, a tensor of rank 0 counts as a vector of one element. */
static optrace_tensor with_an_axis(optrace_tensor t)
{
    return tensor_of(t)->geometry.rank ? t : optrace_unsqueeze(t, 0);
}

typedef optrace_tensor scatter_function(optrace_tensor a, int axis, optrace_tensor index,
                                        optrace_tensor source);

/* Gives the function a source of just the index's shape. */
static optrace_tensor scatter(scatter_function *function, optrace_tensor a, int axis,
                              optrace_tensor index, optrace_tensor source)
{
    optrace_tensor target = with_an_axis(a);
    index = with_an_axis(index);
    if (ot_failed() ||
        !check_scatter(tensor_of(target), &axis, tensor_of(index), tensor_of(source)))
        return (optrace_tensor){0};
    struct geometry places = tensor_of(index)->geometry, from = tensor_of(source)->geometry;
    if (!from.rank)
        source = optrace_expand(optrace_cast(source, tensor_of(target)->dtype), places.rank,
                                places.shape);
    for (int other = 0; other < from.rank; other++)
        if (places.shape[other] < from.shape[other])
            source = optrace_narrow(source, other, 0, places.shape[other]);
    optrace_tensor result = function(target, axis, index, source);
    return tensor_of(a)->geometry.rank ? result : optrace_squeeze(result, 0);
}

optrace_tensor ot_op_scatter(optrace_tensor a, int axis, optrace_tensor index,
                             optrace_tensor source)
{
    return scatter(ot_scatter_last, a, axis, index, source);
}

optrace_tensor ot_op_scatter_add(optrace_tensor a, int axis, optrace_tensor index,
                                 optrace_tensor source)
{
    return scatter(ot_scatter_sum, a, axis, index, source);
}

optrace_tensor ot_op_scatter_amax(optrace_tensor a, int axis, optrace_tensor index,
                                  optrace_tensor source)
{
    return scatter(ot_scatter_largest, a, axis, index, source);
}

optrace_tensor ot_op_scatter_amin(optrace_tensor a, int axis, optrace_tensor index,
                                  optrace_tensor source)
{
    return scatter(ot_scatter_smallest, a, axis, index, source);
}

/* Gives the index for a scatter of whole slices: a view with the source's shape. */
static optrace_tensor index_of_slices(optrace_tensor a, int axis, optrace_tensor index,
                                      optrace_tensor source)
{
    struct geometry slices = tensor_of(a)->geometry;
    const struct geometry *given = &tensor_of(index)->geometry;
    const struct tensor *from = tensor_of(source);
    if (given->rank > 1)
        ot_fail(FAIL_SHAPE, "the index has the shape %s, but must be a vector", SHAPE_OF(*given));
    if (!ot_check_axis(&axis, slices.rank))
        return (optrace_tensor){0};
    int64_t along_axis[OPTRACE_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    along_axis[axis] = slices.shape[axis] = geometry_elements(given);
    slices.rank += !slices.rank;
    if (from->geometry.rank && !ot_shapes_equal(&from->geometry, &slices))
        ot_fail_with_hint(FAIL_SHAPE, "the source needs a slice of a's shape for each index",
                          "the source has the shape %s, but must have %s", SHAPE_OF(from->geometry),
                          SHAPE_OF(slices));
    return optrace_expand(optrace_reshape(index, slices.rank, along_axis), slices.rank,
                          slices.shape);
}

optrace_tensor ot_op_index_copy(optrace_tensor a, int axis, optrace_tensor index,
                                optrace_tensor source)
{
    return optrace_scatter(a, axis, index_of_slices(a, axis, index, source), source);
}

optrace_tensor ot_op_index_add(optrace_tensor a, int axis, optrace_tensor index,
                               optrace_tensor source)
{
    return optrace_scatter_add(a, axis, index_of_slices(a, axis, index, source), source);
}

optrace_tensor ot_op_index_amax(optrace_tensor a, int axis, optrace_tensor index,
                                optrace_tensor source)
{
    return optrace_scatter_amax(a, axis, index_of_slices(a, axis, index, source), source);
}

optrace_tensor ot_op_index_amin(optrace_tensor a, int axis, optrace_tensor index,
                                optrace_tensor source)
{
    return optrace_scatter_amin(a, axis, index_of_slices(a, axis, index, source), source);
}

static optrace_tensor reduce_segments(struct context *context, enum op op, enum op reduction,
                                      struct tensor *a, int axis, struct tensor *offsets)
{
    if (!check_integers(offsets, "each offset is") || !ot_check_real_axis(&axis, a->geometry.rank))
        return (optrace_tensor){0};
    if (offsets->geometry.rank != 1 || tensor_is_empty(offsets)) {
        ot_fail_with_hint(FAIL_SHAPE, "n segments take a vector of n + 1 offsets",
                          "the offsets have the shape %s", SHAPE_OF(offsets->geometry));
        return (optrace_tensor){0};
    }
    struct geometry result = a->geometry;
    result.shape[axis] = offsets->geometry.shape[0] - 1;
    if (!ot_check_shape(result.rank, result.shape) || !ot_composite_begin(context))
        return (optrace_tensor){0};
    bool widens = ot_ops[reduction].rule == RULE_ACCUMULATE && !dtype_is_float(a->dtype);
    optrace_dtype dtype = widens ? OPTRACE_I64 : a->dtype;
    if (ot_ops[reduction].adds && context->ambient.autocasts)
        dtype = dtype_computed(dtype);
    struct segment_rule rule = {reduction, tensor_is_empty(a)};
    if (rule.is_empty) {
        struct geometry one_slice = result;
        one_slice.shape[axis] = result.shape[axis] > 0;
        struct tensor zero = {.dtype = OPTRACE_I64, .view = NO_INDEX};
        a = ot_converted(context, &zero, dtype, &one_slice);
    }
    struct request request = {.op = op,
                              .dtype = dtype,
                              .axis = axis,
                              .operand_count = 2,
                              .operands = (struct tensor *[]){a, offsets},
                              .constants = &rule,
                              .constant_bytes = sizeof rule};
    return ot_composite_end(
        context,
        handle_of(a ? ot_compute(context, &request, dtype, result.rank, result.shape) : NULL));
}

optrace_tensor ot_op_segment_sum(struct context *context, struct tensor *a, int axis,
                                 struct tensor *offsets)
{
    return reduce_segments(context, OP_SEGMENT_SUM, OP_SUM, a, axis, offsets);
}

optrace_tensor ot_op_segment_amax(struct context *context, struct tensor *a, int axis,
                                  struct tensor *offsets)
{
    return reduce_segments(context, OP_SEGMENT_AMAX, OP_AMAX, a, axis, offsets);
}

optrace_tensor ot_op_segment_amin(struct context *context, struct tensor *a, int axis,
                                  struct tensor *offsets)
{
    return reduce_segments(context, OP_SEGMENT_AMIN, OP_AMIN, a, axis, offsets);
}
