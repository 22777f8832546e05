/* The gradients of the ops that read or write by index. */
#include "transform/tensors.h"

/* The positions along an axis, with length 1 on the others. */
static optrace_tensor positions_along(const struct geometry *shape, int axis)
{
    int64_t line[OPTRACE_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    line[axis] = shape->shape[axis];
    return ot_iota(shape->rank, line);
}

static bool picks_one_of_each_row(const struct geometry *a, int axis, const struct geometry *index)
{
    struct geometry rows = *a;
    rows.shape[axis] = 1;
    return ot_shapes_equal(&rows, index);
}

optrace_tensor ot_op_gather_gradient(optrace_tensor grad, optrace_tensor a, int axis,
                                     optrace_tensor index)
{
    const struct geometry *shape = geometry_of(a);
    if (!ot_check_axis(&axis, shape->rank))
        return NO_TENSOR;
    if (shape->rank == 0)
        return optrace_alias(grad);
    if (geometry_of(index)->rank == 0) {
        index = optrace_unsqueeze(index, 0);
        grad = optrace_unsqueeze(grad, 0);
    }
    /* As in a cross-entropy. A comparison fuses with what follows, and a scatter does not. */
    if (index.id && picks_one_of_each_row(shape, axis, geometry_of(index)))
        return optrace_where(optrace_eq(positions_along(shape, axis), index), grad,
                             optrace_scalar(0));
    return optrace_scatter_add(optrace_zeros(optrace_dtype_of(grad), shape->rank, shape->shape),
                               axis, index, grad);
}

optrace_tensor ot_op_is_inside(optrace_tensor source, int count, const optrace_tensor *indices)
{
    optrace_tensor is_inside = optrace_logical_not(optrace_scalar_int(0));
    for (int axis = 0; axis < count; axis++) {
        optrace_tensor size = optrace_scalar_int(geometry_of(source)->shape[axis]);
        optrace_tensor index = optrace_cast(indices[axis], OPTRACE_I64);
        is_inside = optrace_logical_and(
            is_inside,
            optrace_logical_and(optrace_ge(index, optrace_scalar_int(0)), optrace_lt(index, size)));
    }
    return is_inside;
}

/* What is not read adds 0 to the first element. */
optrace_tensor ot_op_pick_gradient(optrace_tensor grad, optrace_tensor source, optrace_tensor mask,
                                   int count, const optrace_tensor *indices)
{
    const struct geometry *shape = geometry_of(source), *result = geometry_of(grad);
    int64_t elements = geometry_elements(shape);
    optrace_tensor sums = optrace_zeros(optrace_dtype_of(grad), 1, &elements);
    optrace_tensor place = optrace_scalar_int(0), is_read = optrace_ne(mask, optrace_scalar_int(0));
    for (int axis = 0; axis < count; axis++)
        place = optrace_add(optrace_mul(place, optrace_scalar_int(shape->shape[axis])),
                            optrace_cast(indices[axis], OPTRACE_I64));
    place = optrace_expand(optrace_where(is_read, place, optrace_scalar_int(0)), result->rank,
                           result->shape);
    if (elements)
        sums =
            optrace_scatter_add(sums, 0, optrace_flatten(place),
                                optrace_flatten(optrace_where(is_read, grad, optrace_scalar(0))));
    return optrace_reshape(sums, shape->rank, shape->shape);
}

/* Where no element is read twice, a view or another remap undoes it, and fuses as well. */
optrace_tensor ot_op_remap_gradient(optrace_tensor grad, optrace_tensor source, int axis, int index,
                                    int64_t shift)
{
    const struct geometry *result = geometry_of(grad);
    int64_t size = geometry_of(source)->shape[axis];
    if (index == OP_COPY && shift >= 0 && shift + size <= result->shape[axis])
        return optrace_narrow(grad, axis, shift, size);
    if (index == OP_COPY || index == OP_REVERSED_INDEX ||
        (index == OP_WRAPPED_INDEX && result->shape[axis] == size))
        return ot_remap(grad, axis, size, index, -shift, 0);
    optrace_tensor shifted = optrace_sub(positions_along(result, axis), optrace_scalar_int(shift));
    union op_value arguments[] = {{shifted.id}, {optrace_scalar_int(size).id}};
    optrace_tensor places = {ot_op_invokers[index](arguments).handle};
    return ot_gather_gradient(grad, source, axis,
                              optrace_expand(places, result->rank, result->shape));
}

optrace_tensor ot_op_is_last_of_equal(optrace_tensor a, int axis, optrace_tensor index)
{
    const struct geometry *shape = geometry_of(a), *places = geometry_of(index);
    if (!ot_check_axis(&axis, shape->rank))
        return NO_TENSOR;
    optrace_tensor positions =
        optrace_expand(positions_along(places, axis), places->rank, places->shape);
    optrace_tensor last = optrace_scatter(optrace_zeros(OPTRACE_I64, shape->rank, shape->shape),
                                          axis, index, positions);
    return optrace_eq(optrace_gather(last, axis, index), positions);
}

/* An element's segment is one less than the number of offsets up to its position. */
optrace_tensor ot_op_spread_segments(optrace_tensor values, optrace_tensor a, int axis,
                                     optrace_tensor offsets)
{
    const struct geometry *shape = geometry_of(a);
    if (!ot_check_axis(&axis, shape->rank))
        return NO_TENSOR;
    int64_t length = shape->shape[axis], segments = geometry_of(values)->shape[axis];
    if (!segments)
        return optrace_zeros(optrace_dtype_of(values), shape->rank, shape->shape);
    optrace_tensor one = optrace_scalar_int(1), zero = optrace_scalar_int(0);
    optrace_tensor starts =
        optrace_index_add(optrace_zeros(OPTRACE_I64, 1, (int64_t[]){length + 1}), 0, offsets, one);
    optrace_tensor segment =
        optrace_sub(optrace_cumsum(optrace_narrow(starts, 0, 0, length), 0), one);
    optrace_tensor nearest = optrace_clamp(segment, zero, optrace_scalar_int(segments - 1));
    int64_t line[OPTRACE_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    line[axis] = length;
    return optrace_where(optrace_reshape(optrace_eq(segment, nearest), shape->rank, line),
                         optrace_index_select(values, axis, nearest), zero);
}
