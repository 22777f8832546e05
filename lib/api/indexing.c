/* Picking elements by index, and joining tensors. */
#include "api/call.h"

#include <inttypes.h>

static bool check_gather(const struct tensor *a, int *axis, const struct tensor *index)
{
    if (!dtype_is_integer(index->dtype))
        return ot_fail(FAIL_DTYPE, "the index is %s, not an integer", ot_dtype_name(index->dtype));
    if (!ot_check_real_axis(axis, a->geometry.rank))
        return false;
    bool fits = index->geometry.rank == a->geometry.rank;
    for (int other = 0; fits && other < a->geometry.rank; other++)
        fits = other == *axis || index->geometry.shape[other] <= a->geometry.shape[other];
    if (!fits)
        return ot_fail_with_hint(FAIL_SHAPE,
                                 "the ranks must be equal, and no other axis of the index longer",
                                 "an index of the shape %s does not fit the shape %s",
                                 SHAPE_OF(index->geometry), SHAPE_OF(a->geometry));
    return a->geometry.shape[*axis] || tensor_is_empty(index) ||
           ot_fail(FAIL_INDEX, "axis %d of the shape %s is empty, so no index is in range", *axis,
                   SHAPE_OF(a->geometry));
}

static struct tensor *gather(struct context *context, struct tensor *a, int axis,
                             struct tensor *index)
{
    if (!check_gather(a, &axis, index))
        return NULL;
    struct request request = {.op = OP_GATHER,
                              .dtype = a->dtype,
                              .axis = axis,
                              .operand_count = 2,
                              .operands = (struct tensor *[]){a, index}};
    return ot_compute(context, &request, a->dtype, index->geometry.rank, index->geometry.shape);
}

static struct tensor *with_an_axis(struct context *context, struct tensor *t)
{
    return t->geometry.rank ? t
                            : ot_converted(context, t, tensor_nominal_dtype(t),
                                           &(struct geometry){.rank = 1, .shape = {1}});
}

/* As in PyTorch, a tensor of rank 0 counts as a vector of one element. */
optrace_tensor ot_op_gather(struct context *context, struct tensor *a, int axis,
                            struct tensor *index)
{
    if (a->geometry.rank && index->geometry.rank)
        return handle_of(gather(context, a, axis, index));
    if (!ot_composite_begin(context))
        return (optrace_tensor){0};
    struct tensor *source = with_an_axis(context, a), *places = with_an_axis(context, index);
    struct tensor *result = ot_failed() ? NULL : gather(context, source, axis, places);
    if (result && !index->geometry.rank)
        result = ot_tensor_new_view(context, result, &(struct geometry){0});
    return ot_composite_end(context, handle_of(result));
}

/* An empty source is replaced by one element, and an index that misses it. */
static optrace_tensor pick(struct context *context, struct request request, struct tensor *source,
                           struct tensor *mask_or_fill, const optrace_tensor *indices, int rank,
                           const int64_t *shape)
{
    struct tensor *operands[2 + OPTRACE_MAX_RANK] = {source, mask_or_fill};
    for (int axis = 0; axis < request.operand_count - 2; axis++) {
        operands[2 + axis] = handle_slot_at(indices[axis].id)->object;
        if (!dtype_is_integer(operands[2 + axis]->dtype)) {
            ot_fail(FAIL_DTYPE, "index %d is %s, not an integer", axis,
                    ot_dtype_name(tensor_nominal_dtype(operands[2 + axis])));
            return (optrace_tensor){0};
        }
    }
    struct tensor outside = {.dtype = OPTRACE_I64, .view = NO_INDEX, .value.whole = -1};
    if (tensor_is_empty(source)) {
        operands[0] = ot_converted(context, &outside, source->dtype,
                                   &(struct geometry){.rank = 1, .shape = {1}});
        operands[2] = &outside;
        request.operand_count = 3;
    }
    request.operands = operands;
    return handle_of(operands[0] ? ot_compute(context, &request, request.dtype, rank, shape)
                                 : NULL);
}

optrace_tensor ot_op_pick(struct context *context, struct tensor *source, struct tensor *mask,
                          int count, const optrace_tensor *indices, int rank, const int64_t *shape)
{
    struct request request = {.op = OP_PICK, .dtype = source->dtype, .operand_count = 2 + count};
    return pick(context, request, source, mask, indices, rank, shape);
}

optrace_tensor ot_op_pick_padded(struct context *context, struct tensor *source,
                                 struct tensor *fill, int count, const optrace_tensor *indices,
                                 int rank, const int64_t *shape)
{
    struct request request = {.op = OP_PICK_PADDED, .operand_count = 2 + count};
    struct tensor is_inside = {.dtype = OPTRACE_BOOL};
    optrace_dtype work;
    if (!ot_pointwise_dtypes(OP_WHERE, (struct tensor *[]){&is_inside, source, fill}, &work,
                             &request.dtype))
        return (optrace_tensor){0};
    return pick(context, request, source, fill, indices, rank, shape);
}

optrace_tensor ot_op_index_select(optrace_tensor a, int axis, optrace_tensor index)
{
    struct geometry result = tensor_of(a)->geometry;
    const struct geometry *given = &tensor_of(index)->geometry;
    if (given->rank > 1)
        ot_fail(FAIL_SHAPE, "the index has the shape %s, but must be a vector", SHAPE_OF(*given));
    if (result.rank == 0 && geometry_elements(given) != 1)
        ot_fail(FAIL_SHAPE, "the index has the shape %s, but a tensor of rank 0 takes one element",
                SHAPE_OF(*given));
    if (!ot_check_axis(&axis, result.rank))
        return (optrace_tensor){0};
    int64_t along_axis[OPTRACE_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    along_axis[axis] = result.shape[axis] = geometry_elements(given);
    index =
        optrace_expand(optrace_reshape(index, result.rank, along_axis), result.rank, result.shape);
    return optrace_gather(a, axis, index);
}

optrace_tensor ot_op_one_hot(optrace_tensor index, int64_t classes)
{
    const struct geometry *given = &tensor_of(index)->geometry;
    if (classes < 1)
        ot_fail(FAIL_ARGUMENT, "classes is %" PRId64 ", but must be at least 1", classes);
    optrace_tensor positions = ot_iota(1, &classes);
    /* Picking each index from the positions gives it back, checked. */
    optrace_tensor checked = optrace_gather(positions, 0, optrace_flatten(index));
    checked = optrace_unsqueeze(optrace_reshape(checked, given->rank, given->shape), -1);
    return optrace_cast(optrace_eq(checked, positions), OPTRACE_I64);
}

/* As in PyTorch, an empty vector may stand among tensors of any rank. */
static bool is_placeholder(const struct geometry *geometry)
{
    return geometry->rank == 1 && geometry->shape[0] == 0;
}

static bool joined_shape(int count, const optrace_tensor *parts, int *axis, struct geometry *result)
{
    int first = 0;
    while (first + 1 < count && is_placeholder(&tensor_of(parts[first])->geometry))
        first++;
    const struct geometry *model = &tensor_of(parts[first])->geometry;
    if (!ot_check_real_axis(axis, model->rank))
        return false;
    *result = *model;
    for (int i = first + 1; i < count; i++) {
        const struct geometry *part = &tensor_of(parts[i])->geometry;
        if (is_placeholder(part))
            continue;
        bool fits = part->rank == model->rank;
        for (int other = 0; fits && other < model->rank; other++)
            fits = other == *axis || part->shape[other] == model->shape[other];
        if (!fits)
            return ot_fail(FAIL_SHAPE,
                           "parts[%d] has the shape %s, which does not join %s along axis %d", i,
                           SHAPE_OF(*part), SHAPE_OF(*model), *axis);
        result->shape[*axis] += part->shape[*axis];
        if (!ot_check_shape(result->rank, result->shape))
            return false;
    }
    return true;
}

static optrace_tensor empty_for(int count, const optrace_tensor *parts,
                                const struct geometry *shape)
{
    optrace_dtype dtype = OPTRACE_BOOL;
    for (int i = 0; i < count; i++)
        dtype = dtype_promote(dtype, tensor_nominal_dtype(tensor_of(parts[i])));
    return optrace_empty(dtype, shape->rank, shape->shape);
}

optrace_tensor ot_op_cat(int count, const optrace_tensor *parts, int axis)
{
    struct geometry shape;
    if (!joined_shape(count, parts, &axis, &shape))
        return (optrace_tensor){0};
    optrace_tensor result = empty_for(count, parts, &shape);
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        const struct geometry *part = &tensor_of(parts[i])->geometry;
        if (is_placeholder(part))
            continue;
        optrace_copy(optrace_narrow(result, axis, start, part->shape[axis]), parts[i]);
        start += part->shape[axis];
    }
    return result;
}

optrace_tensor ot_op_stack(int count, const optrace_tensor *parts, int axis)
{
    const struct geometry *model = &tensor_of(parts[0])->geometry;
    for (int i = 1; i < count; i++)
        if (!ot_shapes_equal(&tensor_of(parts[i])->geometry, model))
            ot_fail(FAIL_SHAPE, "parts[%d] has the shape %s, but parts[0] has %s", i,
                    SHAPE_OF(tensor_of(parts[i])->geometry), SHAPE_OF(*model));
    struct geometry shape = *model;
    if (!ot_check_list(shape.rank + 1, parts, "parts") || !ot_check_axis(&axis, shape.rank + 1))
        return (optrace_tensor){0};
    ot_geometry_insert_axis(&shape, axis);
    shape.shape[axis] = count;
    optrace_tensor result = empty_for(count, parts, &shape);
    for (int i = 0; i < count; i++)
        optrace_copy(optrace_select(result, axis, i), parts[i]);
    return result;
}
