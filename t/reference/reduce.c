/* Ops along one axis, a row at a time. The bounds hold for any order of accumulation. */
#include <math.h>
#include <stdlib.h>

#include "reference/ops.h"

const char *const ref_reduction_names[REF_REDUCTIONS] = {
    "sum", "prod", "amax", "amin", "argmax",    "argmin",  "any",
    "all", "mean", "var",  "std",  "logsumexp", "softmax", "log_softmax"};

struct row {
    struct ref_value *values, *scratch;
    int64_t length;
    optrace_dtype dtype;
};

static struct ref_value apply(enum ref_pointwise op, const struct row *row, struct ref_value a,
                              struct ref_value b)
{
    return ref_apply(op, row->dtype, (struct ref_value[]){a, b});
}

static struct ref_value fold(enum ref_pointwise op, const struct row *row, struct ref_value result)
{
    for (int64_t i = 0; i < row->length; i++)
        result = apply(op, row, result, row->values[i]);
    return result;
}

/* No order rounds if every term is a multiple of one power of two, and every partial sum fits. */
static bool adds_exactly(const struct ref_value *terms, int64_t count, double reach, double epsilon)
{
    uint64_t used_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        double scaled = fabs(terms[i].low) * 0x1p20;
        if (!ref_is_point(terms[i]) || !(scaled < 0x1p63) || scaled != floor(scaled))
            return false;
        used_bits |= (uint64_t)scaled;
    }
    return reach * 0x1p20 * epsilon <= (double)(used_bits & (0 - used_bits));
}

struct ref_value ref_total(const struct ref_value *terms, int64_t count, optrace_dtype dtype)
{
    const struct ref_dtype *type = &ref_dtypes[dtype];
    struct ref_value total = type->is_float ? ref_real(0) : ref_whole(0, dtype);
    double reach = 0;
    for (int64_t i = 0; i < count; i++) {
        total = ref_apply(REF_add, type->is_float ? OPTRACE_F64 : dtype,
                          (struct ref_value[]){total, terms[i]});
        if (type->is_float && (isfinite(terms[i].low) || isfinite(terms[i].high)))
            reach += ref_magnitude(terms[i]);
    }
    if (!type->is_float || total.unknown || ref_is_nan(total))
        return total;
    if (reach > type->greatest / 2)
        return ref_unknown();
    if (!adds_exactly(terms, count, reach, type->epsilon))
        return ref_round(ref_widen(total, (double)count * type->epsilon * reach), dtype);
    return total.low == 0 ? ref_range(-0.0, 0.0) : total;
}

static struct ref_value product(const struct row *row)
{
    const struct ref_dtype *type = &ref_dtypes[row->dtype];
    if (!type->is_float)
        return fold(REF_mul, row, ref_whole(1, row->dtype));
    /* Some order may overflow or underflow on the way. */
    double greatest = 1;
    double least = 1;
    for (int64_t i = 0; i < row->length; i++) {
        double magnitude = ref_magnitude(row->values[i]);
        if (isfinite(magnitude) && magnitude > 0)
            *(magnitude > 1 ? &greatest : &least) *= magnitude;
    }
    if (greatest > type->greatest / 2 || least < type->least_normal * 2)
        return ref_unknown();
    struct ref_value result = fold(REF_mul, row, ref_real(1));
    double error = (double)row->length * type->epsilon * ref_magnitude(result);
    return ref_round(ref_widen(result, isfinite(error) ? error : 0), row->dtype);
}

static struct ref_value first_extreme(const struct row *row, bool largest)
{
    bool is_float = ref_dtypes[row->dtype].is_float;
    const struct ref_value *values = row->values;
    int64_t best = 0;
    for (int64_t i = 0; i < row->length; i++) {
        if (values[i].unknown)
            return ref_unknown();
        if (is_float && ref_is_nan(values[i]))
            return ref_whole(i, OPTRACE_I64);
        struct ref_value beats = apply(largest ? REF_gt : REF_lt, row, values[i], values[best]);
        if (!beats.unknown && beats.whole)
            best = i;
    }
    /* The candidate must beat all before it and match all after it, however they are rounded. */
    enum ref_pointwise beats = largest ? REF_gt : REF_lt;
    enum ref_pointwise matches = largest ? REF_ge : REF_le;
    for (int64_t i = 0; i < row->length; i++) {
        struct ref_value holds = apply(i < best ? beats : matches, row, values[best], values[i]);
        if (i != best && (holds.unknown || !holds.whole))
            return ref_unknown();
    }
    return ref_whole(best, OPTRACE_I64);
}

static struct ref_value average(const struct row *row, const struct ref_value *terms,
                                int64_t divisor)
{
    return apply(REF_div, row, ref_total(terms, row->length, row->dtype),
                 ref_real(divisor < 0 ? 0 : (double)divisor));
}

static struct ref_value times_two_to(struct ref_value value, int exponent)
{
    return value.unknown ? value
                         : ref_range(ldexp(value.low, exponent), ldexp(value.high, exponent));
}

/* Scales the row so that no square overflows or underflows, and gives the exponent that undoes it.
 */
static int scale_row(const struct row *row, double least)
{
    double largest = least;
    for (int64_t i = 0; i < row->length; i++)
        if (!row->values[i].unknown && isfinite(ref_magnitude(row->values[i])))
            largest = fmax(largest, ref_magnitude(row->values[i]));
    int exponent = largest > 0 ? ilogb(largest) : 0;
    for (int64_t i = 0; i < row->length; i++)
        row->values[i] = times_two_to(row->values[i], -exponent);
    return exponent;
}

/* For a scaled row, in which it leaves the deviations from the mean. */
static struct ref_value variance(const struct row *row, int correction)
{
    double epsilon = ref_dtypes[row->dtype].epsilon;
    struct ref_value mean = average(row, row->values, row->length);
    if (row->length > 1)
        mean = ref_widen(mean, 8 * epsilon);
    for (int64_t i = 0; i < row->length; i++) {
        row->values[i] = apply(REF_sub, row, row->values[i], mean);
        row->scratch[i] = apply(REF_square, row, row->values[i], row->values[i]);
    }
    struct ref_value result = average(row, row->scratch, row->length - correction);
    return result.low < 0 && result.high > 0 ? ref_range(-0.0, result.high) : result;
}

static struct ref_value spread(enum ref_reduction op, const struct row *row, int correction)
{
    int exponent = scale_row(row, 0);
    struct ref_value result = variance(row, correction);
    if (op == REF_std)
        result = times_two_to(apply(REF_sqrt, row, result, result), exponent);
    else
        result = times_two_to(result, 2 * exponent);
    return ref_round(result, row->dtype);
}

/* Leaves the shifted elements in the row and their exponentials in its scratch. */
static struct ref_value sum_exponentials(const struct row *row, struct ref_value shift)
{
    for (int64_t i = 0; i < row->length; i++) {
        row->values[i] = apply(REF_sub, row, row->values[i], shift);
        row->scratch[i] = apply(REF_exp, row, row->values[i], row->values[i]);
    }
    return ref_total(row->scratch, row->length, row->dtype);
}

static struct ref_value log_sum_exp(const struct row *row)
{
    struct ref_value shift = fold(REF_maximum, row, ref_real(-INFINITY));
    if (ref_is_point(shift) && !isfinite(shift.low))
        return shift;
    struct ref_value total = sum_exponentials(row, shift);
    return apply(REF_add, row, apply(REF_log, row, total, total), shift);
}

static void softmax(const struct row *row, bool logarithm)
{
    struct ref_value total = sum_exponentials(row, fold(REF_maximum, row, ref_real(-INFINITY)));
    struct ref_value log_total = apply(REF_log, row, total, total);
    for (int64_t i = 0; i < row->length; i++)
        row->values[i] = logarithm ? apply(REF_sub, row, row->values[i], log_total)
                                   : apply(REF_div, row, row->scratch[i], total);
}

static struct ref_value reduce_row(enum ref_reduction op, const struct row *row, int correction)
{
    switch (op) {
    case REF_sum:
        return ref_total(row->values, row->length, row->dtype);
    case REF_prod:
        return product(row);
    case REF_amax:
    case REF_amin:
        return fold(op == REF_amax ? REF_maximum : REF_minimum, row, row->values[0]);
    case REF_argmax:
    case REF_argmin:
        return first_extreme(row, op == REF_argmax);
    case REF_any:
        return fold(REF_logical_or, row, ref_whole(0, OPTRACE_BOOL));
    case REF_all:
        return fold(REF_logical_and, row, ref_whole(1, OPTRACE_BOOL));
    case REF_mean:
        return average(row, row->values, row->length);
    case REF_var:
    case REF_std:
        return spread(op, row, correction);
    default:
        return log_sum_exp(row);
    }
}

bool ref_can_reduce(enum ref_reduction op, optrace_dtype dtype, int64_t length)
{
    if (op >= REF_amax && op <= REF_argmin)
        return length > 0;
    return op < REF_mean || ref_dtypes[dtype].is_float;
}

static optrace_dtype element_dtype(enum ref_reduction op, optrace_dtype dtype)
{
    if (op == REF_any || op == REF_all)
        return OPTRACE_BOOL;
    return (op == REF_sum || op == REF_prod) && !ref_dtypes[dtype].is_float ? OPTRACE_I64 : dtype;
}

static struct row new_row(int64_t length, optrace_dtype dtype)
{
    struct ref_value *values = ref_allocate(2 * length, sizeof *values);
    return (struct row){values, values + length, length, ref_computed(dtype)};
}

static void load_row(const struct row *row, const struct ref_tensor *rows, int64_t number)
{
    for (int64_t i = 0; i < row->length; i++)
        row->values[i] =
            ref_promote(*ref_at(rows, (number * row->length) + i), rows->dtype, row->dtype);
}

struct ref_tensor ref_reduce(enum ref_reduction op, struct ref_tensor a, int axis, int correction)
{
    bool is_position = op == REF_argmax || op == REF_argmin;
    bool is_softmax = op == REF_softmax || op == REF_log_softmax;
    axis = ref_axis(axis, a.shape.rank);
    optrace_dtype dtype = element_dtype(op, a.dtype);
    struct row row = new_row(a.shape.sizes[axis], dtype);
    if ((op == REF_any || op == REF_all) && a.dtype == OPTRACE_U8)
        dtype = OPTRACE_U8;
    int64_t width = is_softmax ? row.length : 1;
    struct ref_shape shape = a.shape;
    shape.sizes[axis] = width;
    struct ref_tensor result = ref_empty(is_position ? OPTRACE_I64 : dtype, shape);

    struct ref_tensor from = ref_transpose(a, axis, -1);
    struct ref_tensor to = ref_transpose(result, axis, -1);
    for (int64_t number = 0; number * width < ref_count(shape); number++) {
        load_row(&row, &from, number);
        if (is_softmax)
            softmax(&row, op == REF_log_softmax);
        else
            row.values[0] = reduce_row(op, &row, correction);
        for (int64_t i = 0; i < width; i++)
            *ref_at(&to, (number * width) + i) =
                is_position ? row.values[i] : ref_promote(row.values[i], row.dtype, dtype);
    }
    free(row.values);
    return result;
}

struct ref_tensor ref_layer_norm(struct ref_tensor a, struct ref_tensor weight,
                                 struct ref_tensor bias, double epsilon)
{
    struct ref_tensor result = ref_empty(a.dtype, a.shape);
    struct row row = new_row(a.shape.sizes[a.shape.rank - 1], a.dtype);
    weight = ref_expand(weight, a.shape);
    bias = ref_expand(bias, a.shape);
    for (int64_t first = 0; first < ref_count(a.shape); first += row.length) {
        load_row(&row, &a, first / row.length);
        struct ref_value margin = ref_real(ldexp(epsilon, -2 * scale_row(&row, sqrt(epsilon))));
        struct ref_value squares = apply(REF_add, &row, variance(&row, 0), margin);
        struct ref_value scale = apply(REF_rsqrt, &row, squares, squares);
        for (int64_t i = 0; i < row.length; i++) {
            struct ref_value value = apply(REF_mul, &row, row.values[i], scale);
            value = apply(REF_mul, &row, value,
                          ref_promote(*ref_at(&weight, first + i), weight.dtype, a.dtype));
            value = apply(REF_add, &row, value,
                          ref_promote(*ref_at(&bias, first + i), bias.dtype, a.dtype));
            result.storage[first + i] = ref_promote(value, row.dtype, a.dtype);
        }
    }
    free(row.values);
    return result;
}
