/* Rolling, flipping, padding, triangles and repeats. */
#include "api/call.h"

#include "core/arithmetic.h"

#include <inttypes.h>

#define NO_TENSOR ((optrace_tensor){0})

optrace_tensor ot_op_remap(struct context *context, struct tensor *source, int axis, int64_t length,
                           int index, int64_t shift, double fill)
{
    struct geometry shape = source->geometry;
    shape.shape[axis] = length;
    struct tensor filler = {.dtype = OPTRACE_F64, .view = NO_INDEX, .value.real = fill};
    struct tensor shifter = {.dtype = OPTRACE_I64, .view = NO_INDEX, .value.whole = shift};
    uint32_t formula = (uint32_t)index;
    struct request request = {.op = OP_REMAP,
                              .dtype = source->dtype,
                              .axis = axis,
                              .operand_count = 3,
                              .operands = (struct tensor *[]){source, &filler, &shifter},
                              .constant_bytes = sizeof formula,
                              .constants = &formula};
    return handle_of(ot_compute(context, &request, source->dtype, shape.rank, shape.shape));
}

static optrace_tensor remap(optrace_tensor a, int axis, int64_t length, enum op index,
                            int64_t shift)
{
    return ot_remap(a, axis, length, (int)index, shift, 0);
}

/* As in PyTorch, a tensor of rank 0 counts as a vector of one element. */
static int64_t length_of(optrace_tensor a, int *axis)
{
    const struct geometry *geometry = &tensor_of(a)->geometry;
    return ot_check_axis(axis, geometry->rank) && geometry->rank ? geometry->shape[*axis] : 1;
}

/* Unlike a clone, it turns a scalar into a tensor, as other ops along an axis do. */
static optrace_tensor copied(optrace_tensor a)
{
    return a.id ? optrace_cast(a, tensor_nominal_dtype(tensor_of(a))) : a;
}

optrace_tensor ot_op_roll(optrace_tensor a, int64_t shift, int axis)
{
    int64_t length = length_of(a, &axis);
    if (length < 2 || shift == 0)
        return copied(a);
    return remap(a, axis, length, OP_WRAPPED_INDEX, shift % length);
}

optrace_tensor ot_op_flip(optrace_tensor a, int axis)
{
    int64_t length = length_of(a, &axis);
    return length < 2 ? copied(a) : remap(a, axis, length, OP_REVERSED_INDEX, 0);
}

/* Gives the shape of the result. As in PyTorch, some ways to pad let one count remove what the
 * other has added. */
static bool check_padding(optrace_tensor a, int *axis, int64_t before, int64_t after,
                          bool removes_padding, struct geometry *padded)
{
    const struct geometry *given = &tensor_of(a)->geometry;
    *padded = *given;
    if (!ot_check_real_axis(axis, given->rank))
        return false;
    int64_t length = given->shape[*axis];
    if (before > MAX_ELEMENTS || after > MAX_ELEMENTS)
        return ot_fail(FAIL_LIMIT, "the padding passes the limit of 2^56 elements");
    int64_t larger = max_i64(before, after);
    if (larger < -length ||
        min_i64(before, after) < -length - (removes_padding ? larger : min_i64(larger, 0)))
        return ot_fail(FAIL_RANGE,
                       "the counts %" PRId64 " and %" PRId64
                       " remove more than axis %d of the shape %s has",
                       before, after, *axis, SHAPE_OF(*given));
    padded->shape[*axis] += before + after;
    return ot_check_shape(padded->rank, padded->shape);
}

optrace_tensor ot_op_pad(optrace_tensor a, int axis, int64_t before, int64_t after, double value)
{
    struct geometry padded;
    if (!check_padding(a, &axis, before, after, false, &padded))
        return NO_TENSOR;
    if (tensor_is_empty(tensor_of(a)))
        return optrace_full(tensor_of(a)->dtype, padded.rank, padded.shape, value);
    if (before <= 0 && after <= 0)
        return optrace_clone(optrace_narrow(a, axis, -before, padded.shape[axis]));
    return ot_remap(a, axis, padded.shape[axis], OP_COPY, before, value);
}

/* Pads with the axis's own elements, of which there are enough for `most` at each end. */
static optrace_tensor pad_from_itself(optrace_tensor a, int axis, int64_t before, int64_t after,
                                      enum op index, int64_t most)
{
    struct geometry padded;
    if (!check_padding(a, &axis, before, after, true, &padded))
        return NO_TENSOR;
    if (before <= 0 && after <= 0)
        return optrace_clone(optrace_narrow(a, axis, -before, padded.shape[axis]));
    if (max_i64(before, after) <= most)
        return remap(a, axis, padded.shape[axis], index, before);
    ot_fail(FAIL_RANGE,
            "axis %d of the shape %s can be padded this way by at most %" PRId64 ", not %" PRId64,
            axis, SHAPE_OF(tensor_of(a)->geometry), max_i64(most, 0), max_i64(before, after));
    return NO_TENSOR;
}

optrace_tensor ot_op_pad_edge(optrace_tensor a, int axis, int64_t before, int64_t after)
{
    int64_t most = length_of(a, &axis) ? MAX_ELEMENTS : 0;
    return pad_from_itself(a, axis, before, after, OP_CLAMPED_INDEX, most);
}

optrace_tensor ot_op_pad_reflect(optrace_tensor a, int axis, int64_t before, int64_t after)
{
    int64_t most = length_of(a, &axis) - 1;
    return pad_from_itself(a, axis, before, after, OP_REFLECTED_INDEX, most);
}

/* As in PyTorch, what a negative count removes does not come round again. */
optrace_tensor ot_op_pad_wrap(optrace_tensor a, int axis, int64_t before, int64_t after)
{
    struct geometry padded;
    if (!check_padding(a, &axis, before, after, false, &padded))
        return NO_TENSOR;
    int64_t kept = length_of(a, &axis) + min_i64(before, 0) + min_i64(after, 0);
    a = optrace_narrow(a, axis, -min_i64(before, 0), kept);
    return a.id ? pad_from_itself(a, axis, max_i64(before, 0), max_i64(after, 0), OP_WRAPPED_INDEX,
                                  kept)
                : a;
}

static optrace_tensor triangle(optrace_tensor a, int64_t diagonal,
                               optrace_tensor (*is_kept)(optrace_tensor, optrace_tensor))
{
    const struct geometry *given = &tensor_of(a)->geometry;
    if (given->rank < 2) {
        ot_fail(FAIL_SHAPE, "it needs at least two axes, but the shape is %s", SHAPE_OF(*given));
        return NO_TENSOR;
    }
    const int64_t *sides = &given->shape[given->rank - 2];
    optrace_tensor rows = ot_iota(2, (int64_t[]){sides[0], 1}), columns = ot_iota(1, &sides[1]);
    diagonal = min_i64(max_i64(diagonal, -sides[0]), sides[1]);
    optrace_tensor kept = is_kept(columns, optrace_add(rows, optrace_scalar_int(diagonal)));
    return optrace_where(kept, a, optrace_cast(optrace_scalar_int(0), tensor_of(a)->dtype));
}

optrace_tensor ot_op_tril(optrace_tensor a, int64_t diagonal)
{
    return triangle(a, diagonal, optrace_le);
}

optrace_tensor ot_op_triu(optrace_tensor a, int64_t diagonal)
{
    return triangle(a, diagonal, optrace_ge);
}

static bool repeated_shape(const struct geometry *given, int rank, const int64_t *counts,
                           int64_t *shape)
{
    if (rank < given->rank)
        return ot_fail(FAIL_SHAPE, "%d counts are too few for the shape %s", rank,
                       SHAPE_OF(*given));
    for (int axis = 0, own = given->rank - rank; axis < rank; axis++, own++) {
        if (counts[axis] < 0)
            return ot_fail(FAIL_SHAPE, "the count %" PRId64 " is negative", counts[axis]);
        if (__builtin_mul_overflow(counts[axis], own < 0 ? 1 : given->shape[own], &shape[axis]))
            return ot_fail(FAIL_LIMIT, "the result passes the limit of 2^56 elements");
    }
    return ot_check_shape(rank, shape);
}

/* One axis at a time, since a new axis for each could pass the limit on ranks. The copies fuse. */
optrace_tensor ot_op_repeat(optrace_tensor a, int rank, const int64_t *counts)
{
    const struct tensor *given = tensor_of(a);
    struct geometry result = {.rank = rank};
    if (!repeated_shape(&given->geometry, rank, counts, result.shape))
        return NO_TENSOR;
    if (!geometry_elements(&result))
        return optrace_empty(tensor_nominal_dtype(given), rank, result.shape);
    int64_t run = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        run *= result.shape[axis] / counts[axis];
        if (counts[axis] > 1)
            a = optrace_expand(optrace_reshape(a, 3, (int64_t[]){-1, 1, run}), 3,
                               (int64_t[]){-1, counts[axis], run});
        run *= counts[axis];
    }
    return copied(optrace_reshape(a, rank, result.shape));
}
