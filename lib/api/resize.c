/* Resizing images, one axis at a time. The indices and weights are computed as PyTorch's are. */
#include "api/call.h"

#include <inttypes.h>

static bool check_resize(const struct geometry *given, int64_t height, int64_t width)
{
    if (given->rank < 2 || !given->shape[given->rank - 2] || !given->shape[given->rank - 1])
        return ot_fail(FAIL_SHAPE, "the shape %s does not end in two axes that have elements",
                       SHAPE_OF(*given));
    if (height < 1 || width < 1)
        return ot_fail(FAIL_SHAPE, "the new size, %" PRId64 " by %" PRId64 ", is not positive",
                       height, width);
    struct geometry result = *given;
    result.shape[result.rank - 2] = height;
    result.shape[result.rank - 1] = width;
    return ot_check_shape(result.rank, result.shape);
}

static optrace_tensor ratio(int64_t from, int64_t to, optrace_dtype dtype)
{
    return optrace_scalar(dtype == OPTRACE_F32 ? (double)((float)from / (float)to)
                                               : (double)from / (double)to);
}

static optrace_tensor floor_below(optrace_tensor places, int64_t length)
{
    return optrace_minimum(optrace_cast(places, OPTRACE_I64), optrace_scalar_int(length - 1));
}

static optrace_tensor nearest_along(optrace_tensor a, int axis, int64_t from, int64_t to)
{
    if (from == to)
        return a;
    optrace_tensor positions = optrace_cast(ot_iota(1, &to), OPTRACE_F32);
    optrace_tensor places = optrace_mul(positions, ratio(from, to, OPTRACE_F32));
    return optrace_index_select(a, axis, floor_below(places, from));
}

optrace_tensor ot_op_resize_nearest(optrace_tensor a, int64_t height, int64_t width)
{
    const struct geometry *given = &tensor_of(a)->geometry;
    if (!check_resize(given, height, width))
        return (optrace_tensor){0};
    a = nearest_along(a, -1, given->shape[given->rank - 1], width);
    return optrace_clone(nearest_along(a, -2, given->shape[given->rank - 2], height));
}

static optrace_tensor linear_along(optrace_tensor a, optrace_dtype dtype, int axis, int64_t from,
                                   int64_t to, bool align_corners)
{
    if (from == to)
        return a;
    optrace_tensor places = optrace_cast(ot_iota(1, &to), dtype), half = optrace_scalar(0.5);
    if (!align_corners)
        places = optrace_relu(
            optrace_sub(optrace_mul(optrace_add(places, half), ratio(from, to, dtype)), half));
    else if (to > 1)
        places = optrace_mul(places, ratio(from - 1, to - 1, dtype));
    optrace_tensor low = floor_below(places, from), one = optrace_scalar_int(1);
    optrace_tensor high = optrace_minimum(optrace_add(low, one), optrace_scalar_int(from - 1));
    optrace_tensor weight = optrace_minimum(optrace_sub(places, low), one);
    if (axis == -2)
        weight = optrace_unsqueeze(weight, -1);
    optrace_tensor rest = optrace_sub(one, weight);
    optrace_tensor below = optrace_mul(optrace_index_select(a, axis, low), rest);
    return optrace_add(below, optrace_mul(optrace_index_select(a, axis, high), weight));
}

optrace_tensor ot_op_resize_bilinear(optrace_tensor a, int64_t height, int64_t width,
                                     bool align_corners)
{
    const struct geometry *given = &tensor_of(a)->geometry;
    optrace_dtype dtype = tensor_of(a)->dtype;
    if (dtype == OPTRACE_BOOL)
        ot_fail(FAIL_DTYPE, "it is not defined for bool");
    if (ot_failed() || !check_resize(given, height, width))
        return (optrace_tensor){0};
    /* Elements are promoted by their weights. An f32 does not hold all of the wider integers. */
    optrace_dtype work = dtype_is_float(dtype)    ? dtype_computed(dtype)
                         : dtype_bytes(dtype) < 4 ? OPTRACE_F32
                                                  : OPTRACE_F64;
    a = linear_along(a, work, -1, given->shape[given->rank - 1], width, align_corners);
    a = linear_along(a, work, -2, given->shape[given->rank - 2], height, align_corners);
    return optrace_cast(dtype_is_float(dtype) ? a : optrace_round(a), dtype);
}
