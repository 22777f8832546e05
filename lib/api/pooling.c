/* Pooling: a reduction over sliding windows of the padded input. */
#include "api/call.h"

#include "core/arithmetic.h"

#include <inttypes.h>
#include <math.h>

/* Along one axis. */
struct windows {
    int64_t size, stride, padding, dilation;
    int64_t length, span, count; /* of the axis, of a window, and of the windows */
};

struct pooling {
    int axes;
    bool ceil_mode;
    struct windows along[2];
};

static bool count_windows(struct windows *windows, bool ceil_mode)
{
    if (windows->size < 1 || windows->stride < 1 || windows->dilation < 1)
        return ot_fail(FAIL_RANGE,
                       "a window's size, stride and dilation must be positive, not %" PRId64
                       ", %" PRId64 " and %" PRId64,
                       windows->size, windows->stride, windows->dilation);
    if (windows->padding < 0 || windows->padding > windows->size / 2)
        return ot_fail(FAIL_RANGE,
                       "the padding, %" PRId64
                       ", is not between 0 and half of the window's size, %" PRId64,
                       windows->padding, windows->size);
    if (windows->size > MAX_ELEMENTS / windows->dilation || windows->stride > MAX_ELEMENTS)
        return ot_fail(FAIL_LIMIT, "the windows pass the limit of 2^56 elements");
    windows->span = (windows->size - 1) * windows->dilation + 1;
    int64_t room = windows->length + 2 * windows->padding - windows->span +
                   (ceil_mode ? windows->stride - 1 : 0);
    if (room < 0 || !windows->length)
        return ot_fail(FAIL_SHAPE,
                       "no window that spans %" PRId64 " fits an axis of %" PRId64
                       " with a padding of %" PRId64,
                       windows->span, windows->length, windows->padding);
    windows->count = room / windows->stride + 1;
    windows->count -=
        ceil_mode && (windows->count - 1) * windows->stride >= windows->length + windows->padding;
    return true;
}

static bool check_pooling(optrace_tensor a, struct pooling *pooling)
{
    const struct geometry *given = &tensor_of(a)->geometry;
    if (given->rank < pooling->axes)
        return ot_fail(FAIL_SHAPE, "the shape %s has too few axes", SHAPE_OF(*given));
    for (int i = 0; i < pooling->axes; i++) {
        pooling->along[i].length = given->shape[given->rank - pooling->axes + i];
        if (!count_windows(&pooling->along[i], pooling->ceil_mode))
            return false;
    }
    return true;
}

static optrace_tensor pool(optrace_tensor a, const struct pooling *pooling, double fill,
                           optrace_tensor (*reduce)(optrace_tensor windows))
{
    if (!a.id)
        return a;
    struct geometry result = tensor_of(a)->geometry;
    int axes = pooling->axes, first = result.rank - axes;
    for (int i = 0; i < axes; i++)
        result.shape[first + i] = pooling->along[i].count;
    if (result.rank == OPTRACE_MAX_RANK) {
        int64_t batches = 1;
        for (int axis = 0; axis < first; axis++)
            batches *= result.shape[axis];
        a = optrace_reshape(
            a, 1 + axes, (int64_t[]){batches, pooling->along[0].length, pooling->along[1].length});
        first = 1;
    }
    for (int i = 0; i < axes; i++) {
        const struct windows *windows = &pooling->along[i];
        int64_t after = (windows->count - 1) * windows->stride + windows->span - windows->padding -
                        windows->length;
        if (windows->padding || after > 0)
            a = optrace_pad(a, first + i, windows->padding, after, fill);
    }
    /* One axis at a time, a window of k x k takes 2 k steps. */
    for (int i = axes - 1; i >= 0; i--) {
        a = optrace_unfold(a, first + i, pooling->along[i].span, pooling->along[i].stride);
        a = optrace_slice(a, -1, 0, INT64_MAX, pooling->along[i].dilation);
        a = optrace_squeeze(reduce(a), -1);
    }
    return optrace_reshape(a, result.rank, result.shape);
}

optrace_tensor ot_op_window_max(optrace_tensor windows)
{
    return optrace_amax(windows, -1);
}

optrace_tensor ot_op_is_first_max(optrace_tensor windows)
{
    const struct geometry *given = &tensor_of(windows)->geometry;
    return optrace_eq(ot_iota(1, &given->shape[given->rank - 1]), optrace_argmax(windows, -1));
}

static optrace_tensor window_sum(optrace_tensor windows)
{
    return optrace_sum(windows, -1);
}

static optrace_tensor max_pool(optrace_tensor a, struct pooling pooling)
{
    optrace_dtype dtype = tensor_of(a)->dtype;
    double lowest = dtype_is_float(dtype) ? -INFINITY : (double)dtype_lowest(dtype);
    return check_pooling(a, &pooling) ? pool(a, &pooling, lowest, ot_window_max)
                                      : (optrace_tensor){0};
}

/* Gives a number if it is the same for all windows, and else a vector. */
static optrace_tensor count_averaged(const struct windows *windows, bool counts_padding)
{
    int64_t low = counts_padding ? 0 : windows->padding;
    int64_t high = windows->length + 2 * windows->padding - low;
    if (!low && (windows->count - 1) * windows->stride + windows->size <= high)
        return optrace_scalar_int(windows->size);
    optrace_tensor starts =
        optrace_mul(ot_iota(1, &windows->count), optrace_scalar_int(windows->stride));
    optrace_tensor ends = optrace_add(starts, optrace_scalar_int(windows->size));
    return optrace_sub(optrace_minimum(ends, optrace_scalar_int(high)),
                       optrace_maximum(starts, optrace_scalar_int(low)));
}

static optrace_tensor average_pool(optrace_tensor a, struct pooling pooling, bool counts_padding)
{
    optrace_dtype dtype = tensor_of(a)->dtype;
    if (dtype == OPTRACE_BOOL)
        ot_fail(FAIL_DTYPE, "it is not defined for bool");
    if (ot_failed() || !check_pooling(a, &pooling))
        return (optrace_tensor){0};
    optrace_dtype work = dtype_is_float(dtype) ? dtype_computed(dtype) : OPTRACE_I64;
    optrace_tensor sums = pool(work == dtype ? a : optrace_cast(a, work), &pooling, 0, window_sum);
    optrace_tensor counts = optrace_cast(count_averaged(&pooling.along[0], counts_padding), work);
    if (pooling.axes == 2)
        counts = optrace_mul(optrace_unsqueeze(counts, -1),
                             optrace_cast(count_averaged(&pooling.along[1], counts_padding), work));
    optrace_tensor means =
        dtype_is_float(dtype)
            ? optrace_div(sums, counts)
            : optrace_floor_divide(optrace_sub(sums, optrace_fmod(sums, counts)), counts);
    return work == dtype ? means : optrace_cast(means, dtype);
}

#define WINDOWS(size_, stride_, padding_, dilation_)                                         \
    {                                                                                        \
        .size = (size_), .stride = (stride_), .padding = (padding_), .dilation = (dilation_) \
    }

optrace_tensor ot_op_max_pool1d(optrace_tensor a, int64_t size, int64_t stride, int64_t padding,
                                int64_t dilation, bool ceil_mode)
{
    return max_pool(a, (struct pooling){1, ceil_mode, {WINDOWS(size, stride, padding, dilation)}});
}

optrace_tensor ot_op_max_pool2d(optrace_tensor a, int64_t height, int64_t width, int64_t stride_y,
                                int64_t stride_x, int64_t padding_y, int64_t padding_x,
                                int64_t dilation_y, int64_t dilation_x, bool ceil_mode)
{
    struct windows y = WINDOWS(height, stride_y, padding_y, dilation_y);
    struct windows x = WINDOWS(width, stride_x, padding_x, dilation_x);
    return max_pool(a, (struct pooling){2, ceil_mode, {y, x}});
}

optrace_tensor ot_op_avg_pool1d(optrace_tensor a, int64_t size, int64_t stride, int64_t padding,
                                bool ceil_mode, bool counts_padding)
{
    struct windows x = WINDOWS(size, stride, padding, 1);
    return average_pool(a, (struct pooling){1, ceil_mode, {x}}, counts_padding);
}

optrace_tensor ot_op_avg_pool2d(optrace_tensor a, int64_t height, int64_t width, int64_t stride_y,
                                int64_t stride_x, int64_t padding_y, int64_t padding_x,
                                bool ceil_mode, bool counts_padding)
{
    struct windows y = WINDOWS(height, stride_y, padding_y, 1);
    struct windows x = WINDOWS(width, stride_x, padding_x, 1);
    return average_pool(a, (struct pooling){2, ceil_mode, {y, x}}, counts_padding);
}
