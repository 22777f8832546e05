/* Composite ops along an axis. Each fuses into one kernel. */
#include "api/call.h"

#include "core/arithmetic.h"

#include <float.h>
#include <math.h>

struct row {
    optrace_tensor values; /* in the computed dtype, so that no partial result is rounded */
    optrace_dtype dtype;
    int64_t length;
};

/* After an error every later call does nothing, so the ops below need not stop early. */
static struct row row_of(optrace_tensor a, int axis)
{
    const struct tensor *tensor = tensor_of(a);
    struct row row = {a, tensor_nominal_dtype(tensor), 1};
    if (!dtype_is_float(row.dtype))
        ot_fail(FAIL_DTYPE, "it needs floats, not %s", ot_dtype_name(row.dtype));
    if (ot_check_axis(&axis, tensor->geometry.rank) && tensor->geometry.rank)
        row.length = tensor->geometry.shape[axis];
    if (dtype_is_encoded(row.dtype) || !tensor->storage)
        row.values = optrace_cast(a, dtype_computed(row.dtype));
    if (current_context()->ambient.autocasts)
        row.dtype = dtype_computed(row.dtype);
    return row;
}

static optrace_tensor in_own_dtype(const struct row *row, optrace_tensor result)
{
    return dtype_is_encoded(row->dtype) ? optrace_cast(result, row->dtype) : result;
}

static optrace_tensor sum_over(optrace_tensor values, int axis, int64_t divisor)
{
    optrace_tensor sum = optrace_sum(values, axis);
    return optrace_div(sum, optrace_scalar((double)divisor));
}

/* Where a row's sum of squares passes a bound, the row is scaled by a power of two. That is exact,
 * and keeps the squares of its deviations from overflowing or underflowing. */
struct scaling {
    double huge, scale_down, tiny, scale_up, least_normal;
};

static const struct scaling *scaling_of(const struct row *row)
{
    static const struct scaling singles = {0x1p120, 0x1p-80, 0x1p-56, 0x1p90, FLT_MIN},
                                doubles = {0x1p1000, 0x1p-600, 0x1p-800, 0x1p700, DBL_MIN};
    return row->dtype == OPTRACE_F64 ? &doubles : &singles;
}

static optrace_tensor scale_of(const struct row *row, int axis, bool scales_up)
{
    const struct scaling *scaling = scaling_of(row);
    optrace_tensor size = optrace_sum(optrace_square(row->values), axis);
    optrace_tensor scale = optrace_cast(optrace_scalar(1), dtype_computed(row->dtype));
    if (scales_up) {
        optrace_tensor is_tiny = optrace_lt(size, optrace_scalar(scaling->tiny));
        scale = optrace_where(is_tiny, optrace_scalar(scaling->scale_up), scale);
    }
    optrace_tensor is_huge = optrace_gt(size, optrace_scalar(scaling->huge));
    return optrace_where(is_huge, optrace_scalar(scaling->scale_down), scale);
}

/* Of a scaled row. */
struct spread {
    optrace_tensor shift;   /* minus a first estimate of the mean */
    optrace_tensor error;   /* the true mean, less that estimate */
    optrace_tensor squares; /* the sum of the squared deviations from the true mean */
};

/* The corrected two-pass algorithm. The second pass also finds what the first one's mean has lost
 * to rounding, so a constant row has no spread at all. */
static struct spread spread_of(const struct row *row, int axis, optrace_tensor scale)
{
    /* Half of each share, so that their sum cannot round up to infinity. */
    optrace_tensor shares = optrace_mul(row->values, optrace_scalar(0.5 / (double)row->length));
    optrace_tensor half_mean = optrace_sum(shares, axis);
    struct spread spread = {.shift =
                                optrace_mul(half_mean, optrace_mul(scale, optrace_scalar(-2)))};
    optrace_tensor deviations = ot_multiply_add(row->values, scale, spread.shift);
    optrace_tensor excess = optrace_sum(deviations, axis);
    optrace_tensor squares = optrace_sum(optrace_square(deviations), axis);
    spread.error = optrace_div(excess, optrace_scalar((double)row->length));
    spread.squares = optrace_relu(optrace_sub(squares, optrace_mul(excess, spread.error)));
    return spread;
}

static optrace_tensor scaled_variance(const struct row *row, int axis, optrace_tensor scale,
                                      int correction)
{
    optrace_tensor squares = spread_of(row, axis, scale).squares;
    return optrace_div(squares, optrace_scalar((double)max_i64(row->length - correction, 0)));
}

optrace_tensor ot_op_mean(optrace_tensor a, int axis)
{
    struct row row = row_of(a, axis);
    return in_own_dtype(&row, sum_over(row.values, axis, row.length));
}

optrace_tensor ot_op_var(optrace_tensor a, int axis, int correction)
{
    struct row row = row_of(a, axis);
    optrace_tensor scale = scale_of(&row, axis, true);
    optrace_tensor variance = scaled_variance(&row, axis, scale, correction);
    return in_own_dtype(&row, optrace_div(optrace_div(variance, scale), scale));
}

optrace_tensor ot_op_std(optrace_tensor a, int axis, int correction)
{
    struct row row = row_of(a, axis);
    optrace_tensor scale = scale_of(&row, axis, true);
    optrace_tensor variance = scaled_variance(&row, axis, scale, correction);
    return in_own_dtype(&row, optrace_div(optrace_sqrt(variance), scale));
}

/* An empty axis has no largest element, and nothing that could overflow. */
static optrace_tensor largest(const struct row *row, int axis)
{
    return row->length ? optrace_amax(row->values, axis) : optrace_sum(row->values, axis);
}

optrace_tensor ot_op_logsumexp(optrace_tensor a, int axis)
{
    if (!dtype_is_float(tensor_of(a)->dtype))
        a = optrace_cast(a, OPTRACE_F32);
    if (!a.id)
        return a;
    struct row row = row_of(a, axis);
    optrace_tensor top = largest(&row, axis);
    /* Subtracting an infinity from itself would make a NaN. */
    optrace_tensor is_infinite = optrace_isinf(top);
    top = optrace_where(is_infinite, optrace_scalar(0), top);
    optrace_tensor sum = optrace_sum(optrace_exp(optrace_sub(row.values, top)), axis);
    return in_own_dtype(&row, optrace_add(optrace_log(sum), top));
}

optrace_tensor ot_op_softmax(optrace_tensor a, int axis)
{
    struct row row = row_of(a, axis);
    optrace_tensor powers = optrace_exp(optrace_sub(row.values, largest(&row, axis)));
    return in_own_dtype(&row, optrace_mul(powers, optrace_reciprocal(optrace_sum(powers, axis))));
}

optrace_tensor ot_op_log_softmax(optrace_tensor a, int axis)
{
    struct row row = row_of(a, axis);
    optrace_tensor shifted = optrace_sub(row.values, largest(&row, axis));
    return in_own_dtype(&row,
                        optrace_sub(shifted, optrace_log(optrace_sum(optrace_exp(shifted), axis))));
}

optrace_tensor ot_op_layer_norm(optrace_tensor a, optrace_tensor weight, optrace_tensor bias,
                                double epsilon)
{
    struct row row = row_of(a, -1);
    /* A tiny spread counts for nothing beside the usual epsilon. */
    optrace_tensor scale = scale_of(&row, -1, fabs(epsilon) < scaling_of(&row)->tiny);
    struct spread spread = spread_of(&row, -1, scale);
    /* Scaled down, epsilon underflows, but it must still keep 0 / 0 away. */
    optrace_tensor margin = optrace_mul(optrace_mul(scale, optrace_scalar(epsilon)), scale);
    if (epsilon > 0)
        margin = optrace_add(margin, optrace_scalar(scaling_of(&row)->least_normal));
    optrace_tensor factor = optrace_rsqrt(
        ot_multiply_add(spread.squares, optrace_scalar(1 / (double)row.length), margin));
    /* The mean is taken off in two parts: the nearest float, and what that leaves. */
    optrace_tensor shift = optrace_sub(spread.shift, spread.error);
    optrace_tensor rest = optrace_sub(optrace_sub(spread.shift, shift), spread.error);
    optrace_tensor centred = optrace_add(row.values, optrace_div(shift, scale));
    optrace_tensor normal =
        ot_multiply_add(centred, optrace_mul(factor, scale), optrace_mul(rest, factor));
    return in_own_dtype(&row, ot_multiply_add(normal, weight, bias));
}

optrace_tensor ot_op_rms_norm(optrace_tensor a, optrace_tensor weight, double epsilon)
{
    struct row row = row_of(a, -1);
    optrace_tensor scale = scale_of(&row, -1, fabs(epsilon) < scaling_of(&row)->tiny);
    optrace_tensor scaled = optrace_mul(row.values, scale);
    optrace_tensor margin = optrace_mul(optrace_mul(scale, optrace_scalar(epsilon)), scale);
    optrace_tensor squares = optrace_sum(optrace_square(scaled), -1);
    optrace_tensor factor =
        optrace_rsqrt(ot_multiply_add(squares, optrace_scalar(1 / (double)row.length), margin));
    optrace_tensor normal = optrace_mul(row.values, optrace_mul(factor, scale));
    return in_own_dtype(&row, weight.id ? optrace_mul(normal, weight) : normal);
}
