/* Composite ops along an axis. Each fuses into one kernel. */
#include "api/call.h"

#include "core/arithmetic.h"

struct row {
    optrace_tensor values; /* f32 in place of f16, so that no partial result is rounded to f16 */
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
    if (row.dtype == OPTRACE_F16 || !tensor->storage)
        row.values = optrace_cast(a, OPTRACE_F32);
    if (row.dtype == OPTRACE_F16 && current_context()->ambient.autocasts)
        row.dtype = OPTRACE_F32;
    return row;
}

static optrace_tensor in_own_dtype(const struct row *row, optrace_tensor result)
{
    return row->dtype == OPTRACE_F16 ? optrace_cast(result, OPTRACE_F16) : result;
}

static optrace_tensor sum_over(optrace_tensor values, int axis, int64_t divisor)
{
    optrace_tensor sum = optrace_sum(values, axis);
    return optrace_div(sum, optrace_scalar((double)divisor));
}

static optrace_tensor deviations(const struct row *row, int axis)
{
    return optrace_sub(row->values, sum_over(row->values, axis, row->length));
}

static optrace_tensor variance(const struct row *row, int axis, int correction)
{
    return sum_over(optrace_square(deviations(row, axis)), axis,
                    max_i64(row->length - correction, 0));
}

optrace_tensor ot_op_mean(optrace_tensor a, int axis)
{
    struct row row = row_of(a, axis);
    return in_own_dtype(&row, sum_over(row.values, axis, row.length));
}

optrace_tensor ot_op_var(optrace_tensor a, int axis, int correction)
{
    struct row row = row_of(a, axis);
    return in_own_dtype(&row, variance(&row, axis, correction));
}

optrace_tensor ot_op_std(optrace_tensor a, int axis, int correction)
{
    struct row row = row_of(a, axis);
    return in_own_dtype(&row, optrace_sqrt(variance(&row, axis, correction)));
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
    optrace_tensor centred = deviations(&row, -1);
    optrace_tensor spread = sum_over(optrace_square(centred), -1, row.length);
    optrace_tensor normal =
        optrace_mul(centred, optrace_rsqrt(optrace_add(spread, optrace_scalar(epsilon))));
    return in_own_dtype(&row, optrace_add(optrace_mul(normal, weight), bias));
}
