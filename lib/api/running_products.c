/* Products along an axis, and recurrences. Threads and lanes multiply runs of elements by
 * themselves, and such a run can overflow or underflow although no running product does. So partial
 * results are carried as a mantissa and an exponent of their own, and rounded only at the end. */
#include "api/formula.h"

#include <math.h>

/* It stands for mantissa * (limit * limit)^exponent. The mantissa's size is between 1 / limit and
 * limit, unless it is 0 or not finite; then the exponent means nothing. Scaling is by powers of
 * two, so it rounds nothing. */
struct wide {
    optrace_expr mantissa, exponent;
};

enum { PARTS = 2 };

struct format {
    optrace_dtype dtype;
    double limit; /* the fourth root of the dtype's range */
};

static optrace_expr limit_to_the(const struct format *format, int power)
{
    return optrace_expr_cast(optrace_expr_const(pow(format->limit, power)), format->dtype);
}

static optrace_expr whole(int value)
{
    return optrace_expr_const_int(value);
}

static struct wide wide_at(const optrace_expr *parts)
{
    return (struct wide){parts[0], parts[1]};
}

static void put_wide(optrace_expr *parts, struct wide a)
{
    parts[0] = a.mantissa;
    parts[1] = a.exponent;
}

/* One step is enough after one product or sum. */
static struct wide normalized(const struct format *format, struct wide a)
{
    optrace_expr size = optrace_expr_abs(a.mantissa);
    optrace_expr is_large = optrace_expr_ge(size, limit_to_the(format, 1));
    optrace_expr is_small = optrace_expr_lt(size, limit_to_the(format, -1));
    optrace_expr factor =
        optrace_expr_where(is_small, limit_to_the(format, 2), limit_to_the(format, 0));
    factor = optrace_expr_where(is_large, limit_to_the(format, -2), factor);
    return (struct wide){optrace_expr_mul(a.mantissa, factor),
                         optrace_expr_sub(optrace_expr_add(a.exponent, is_large),
                                          optrace_expr_cast(is_small, OPTRACE_I32))};
}

static struct wide to_wide(const struct format *format, optrace_expr a)
{
    struct wide plain = {optrace_expr_cast(a, format->dtype),
                         optrace_expr_cast(whole(0), OPTRACE_I32)};
    return normalized(format, normalized(format, plain));
}

/* After three steps every mantissa has become 0 or infinite. */
static optrace_expr from_wide(const struct format *format, struct wide a)
{
    optrace_expr factor = optrace_expr_where(optrace_expr_lt(a.exponent, whole(0)),
                                             limit_to_the(format, -2), limit_to_the(format, 2));
    optrace_expr steps = optrace_expr_abs(a.exponent), value = a.mantissa;
    for (int step = 0; step < 3; step++)
        value = optrace_expr_where(optrace_expr_gt(steps, whole(step)),
                                   optrace_expr_mul(value, factor), value);
    return value;
}

static struct wide times(const struct format *format, struct wide a, struct wide b)
{
    return normalized(format, (struct wide){optrace_expr_mul(a.mantissa, b.mantissa),
                                            optrace_expr_add(a.exponent, b.exponent)});
}

/* The mantissa for an exponent that is no smaller. Two steps down it no longer counts in a sum. */
static optrace_expr aligned(const struct format *format, struct wide a, optrace_expr exponent)
{
    optrace_expr gap = optrace_expr_sub(exponent, a.exponent);
    optrace_expr factor = optrace_expr_where(optrace_expr_eq(gap, whole(1)),
                                             limit_to_the(format, -2), limit_to_the(format, -3));
    return optrace_expr_where(optrace_expr_eq(gap, whole(0)), a.mantissa,
                              optrace_expr_mul(a.mantissa, factor));
}

static struct wide plus(const struct format *format, struct wide a, struct wide b)
{
    optrace_expr exponent = optrace_expr_maximum(a.exponent, b.exponent);
    exponent = optrace_expr_where(optrace_expr_eq(a.mantissa, whole(0)), b.exponent, exponent);
    exponent = optrace_expr_where(optrace_expr_eq(b.mantissa, whole(0)), a.exponent, exponent);
    optrace_expr sum = optrace_expr_add(aligned(format, a, exponent), aligned(format, b, exponent));
    return normalized(format, (struct wide){sum, exponent});
}

/* ---- The formulas of a product ---- */

static void widen_factor(const optrace_expr *in, optrace_expr *out, const void *format)
{
    put_wide(out, to_wide(format, in[0]));
}

static void multiply_runs(const optrace_expr *in, optrace_expr *out, const void *format)
{
    put_wide(out, times(format, wide_at(in), wide_at(in + PARTS)));
}

static void round_product(const optrace_expr *in, optrace_expr *out, const void *format)
{
    out[0] = from_wide(format, wide_at(in));
}

/* ---- The formulas of a recurrence, whose steps are y -> factor * y + term ---- */

enum { FACTOR = 0, TERM = PARTS, STEP_PARTS = 2 * PARTS };

static void widen_step(const optrace_expr *in, optrace_expr *out, const void *format)
{
    put_wide(out + FACTOR, to_wide(format, in[0]));
    put_wide(out + TERM, to_wide(format, in[1]));
}

static void compose_steps(const optrace_expr *in, optrace_expr *out, const void *format)
{
    const optrace_expr *earlier = in, *later = in + STEP_PARTS;
    struct wide factor = wide_at(later + FACTOR);
    put_wide(out + FACTOR, times(format, wide_at(earlier + FACTOR), factor));
    put_wide(out + TERM,
             plus(format, times(format, wide_at(earlier + TERM), factor), wide_at(later + TERM)));
}

static void round_weighted(const optrace_expr *in, optrace_expr *out, const void *format)
{
    out[0] = from_wide(format, times(format, wide_at(in), to_wide(format, in[PARTS])));
}

/* ---- The ops ---- */

static struct format format_for(optrace_tensor a)
{
    optrace_dtype dtype = dtype_computed(tensor_nominal_dtype(tensor_of(a)));
    return (struct format){dtype, dtype == OPTRACE_F64 ? 0x1p256 : 0x1p32};
}

/* Integers wrap in any order, and two floats have only one. */
static bool depends_on_order(optrace_tensor a, int axis)
{
    const struct tensor *given = tensor_of(a);
    return dtype_is_float(given->dtype) && ot_check_axis(&axis, given->geometry.rank) &&
           given->geometry.rank && given->geometry.shape[axis] > 2;
}

static optrace_tensor wide_product(optrace_tensor a, int axis, bool scans)
{
    struct format format = format_for(a);
    optrace_tensor parts[PARTS], product;
    ot_formula_is_built_in = true;
    (scans ? optrace_scan : optrace_reduce)(widen_factor, multiply_runs, axis, 1, &a, PARTS, parts,
                                            &format);
    optrace_pointwise(round_product, PARTS, parts, 1, &product, &format);
    ot_formula_is_built_in = false;
    return ot_narrowed(product, a);
}

optrace_tensor ot_op_prod(optrace_tensor a, int axis)
{
    return depends_on_order(a, axis) ? wide_product(a, axis, false) : ot_plain_prod(a, axis);
}

optrace_tensor ot_op_cumprod(optrace_tensor a, int axis)
{
    return depends_on_order(a, axis) ? wide_product(a, axis, true) : ot_plain_cumprod(a, axis);
}

optrace_tensor ot_op_recurrence(optrace_tensor factors, optrace_tensor terms,
                                optrace_tensor weights, int axis)
{
    struct format format = format_for(factors);
    optrace_tensor parts[STEP_PARTS], result;
    ot_formula_is_built_in = true;
    optrace_scan(widen_step, compose_steps, axis, 2, (optrace_tensor[]){factors, terms}, STEP_PARTS,
                 parts, &format);
    optrace_pointwise(round_weighted, PARTS + 1,
                      (optrace_tensor[]){parts[TERM], parts[TERM + 1], weights}, 1, &result,
                      &format);
    ot_formula_is_built_in = false;
    return result;
}
