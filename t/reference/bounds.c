/* Bounds an elementwise op over the ranges of its operands, and adds its own rounding. */
#include <math.h>

#include "reference/ops.h"

/* The error of ops that cancel or overflow on the way, which is not relative to their result. */
static double inner_error(enum ref_pointwise op, const struct ref_dtype *type, const double *x,
                          double result)
{
    switch (op) {
    case REF_lerp: {
        double reach = (fabs(x[0]) + fabs(x[1])) * (1 + fabs(x[2]));
        return reach > type->greatest ? INFINITY : 4 * type->epsilon * (reach + type->least_normal);
    }
    case REF_floor_divide:
        if (fabs(result) * type->epsilon < 0.125)
            return 0;
        return 1 + (4 * type->epsilon * fabs(result));
    case REF_gelu:
    case REF_gelu_tanh:
        return 10 * type->epsilon * fabs(x[0]);
    case REF_sigmoid:
        return type->least_normal;
    case REF_silu:
        return x[0] < 0 ? -x[0] * type->least_normal : 0;
    default:
        return 0;
    }
}

static struct ref_value unrounded_product(double a, double b, optrace_dtype dtype)
{
    double product = a * b;
    struct ref_value result = ref_real(product);
    if (dtype == OPTRACE_F64 && isfinite(product) && product != 0 && fma(a, b, -product) != 0)
        result = ref_range(nextafter(product, -INFINITY), nextafter(product, INFINITY));
    struct ref_value rounded = ref_round(result, dtype);
    return dtype != ref_computed(dtype) ? rounded : ref_either(result, rounded);
}

static struct ref_value at_point(enum ref_pointwise op, optrace_dtype dtype, const double *x)
{
    const struct ref_pointwise_info *info = &ref_pointwise_ops[op];
    const struct ref_dtype *type = &ref_dtypes[dtype];
    if (info->habit == HABIT_PRODUCT)
        return unrounded_product(x[0], x[info->operands - 1], dtype);
    /* The sign of a NaN is not tracked. */
    if (op == REF_copysign && isnan(x[1]))
        return ref_either(ref_real(x[0]), ref_real(-x[0]));

    double real = info->real(x[0], x[1], x[2]);
    if (info->habit == HABIT_PICKS && real == 0) {
        struct ref_value zero = ref_real(real);
        for (int i = 0; i < 3 && i < info->operands; i++)
            zero = x[i] == 0 ? ref_either(zero, ref_real(x[i])) : zero;
        return zero;
    }
    double inner = inner_error(op, type, x, real);
    if (isinf(inner) && op == REF_lerp && isfinite(x[0]) && isfinite(x[1]))
        return ref_unknown();
    double error = real == 0 ? 0 : info->ulps * type->epsilon * (fabs(real) + type->least_normal);
    return ref_round(ref_widen(ref_real(real), error + inner), dtype);
}

enum { MAX_SAMPLES = 4 };

/* The ends of a range, and the zeros inside it, where many ops turn or have a pole. */
static int list_samples(struct ref_value range, double *samples)
{
    int count = 0;
    samples[count++] = range.low;
    if (range.low < 0 && range.high >= 0)
        samples[count++] = -0.0;
    if (range.high > 0 && ref_contains(range, 0.0))
        samples[count++] = 0.0;
    if (range.low < range.high || signbit(range.low) != signbit(range.high))
        samples[count++] = range.high;
    return count;
}

static struct ref_value over_ranges(enum ref_pointwise op, optrace_dtype dtype,
                                    const struct ref_value *operands)
{
    const struct ref_pointwise_info *info = &ref_pointwise_ops[op];
    double samples[3][MAX_SAMPLES] = {{0}};
    int counts[3] = {1, 1, 1};
    bool points = true;
    for (int i = 0; i < info->operands; i++) {
        counts[i] = list_samples(operands[i], samples[i]);
        points = points && ref_is_point(operands[i]);
    }
    if (!points && info->habit == HABIT_JUMPS)
        return ref_unknown();
    if (!points && info->habit == HABIT_MEETS && operands[0].low <= operands[1].high &&
        operands[1].low <= operands[0].high)
        return ref_unknown();

    struct ref_value result = ref_unknown();
    for (int i = 0; i < counts[0] * counts[1] * counts[2]; i++) {
        double x[3] = {samples[0][i % counts[0]], samples[1][i / counts[0] % counts[1]],
                       samples[2][i / counts[0] / counts[1]]};
        struct ref_value here = at_point(op, dtype, x);
        result = i == 0 ? here : ref_either(result, here);
    }
    if (!points && info->habit == HABIT_TURNS) {
        double width = operands[0].high - operands[0].low;
        result = ref_round(ref_widen(result, width * width), dtype);
    }
    return result;
}

struct ref_value ref_apply(enum ref_pointwise op, optrace_dtype dtype,
                           const struct ref_value *operands)
{
    const struct ref_pointwise_info *info = &ref_pointwise_ops[op];
    if (op == REF_where && !operands[0].unknown)
        return operands[operands[0].whole ? 1 : 2];
    int64_t wholes[3] = {0};
    for (int i = 0; i < info->operands; i++) {
        if (operands[i].unknown)
            return ref_unknown();
        wholes[i] = operands[i].whole;
    }
    if (!ref_dtypes[dtype].is_float)
        return ref_whole(info->whole(wholes[0], wholes[1], wholes[2], ref_dtypes[dtype].bits),
                         dtype);
    struct ref_value result = over_ranges(op, dtype, operands);
    return info->rule == RULE_COMPARE ? ref_convert(result, dtype, OPTRACE_BOOL) : result;
}
