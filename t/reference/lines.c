/* A line at a time. A scan's bounds hold however its terms are grouped. */
#include "reference/lines.h"

#include <math.h>
#include <stdlib.h>

const char *const ref_line_op_names[REF_LINE_OPS] = {
    "cumsum", "cumprod", "cummax",     "cummin",      "logcumsumexp",
    "sort",   "argsort", "top_values", "top_indices", "searchsorted"};

struct line {
    struct ref_value *values;
    int64_t length;
    optrace_dtype dtype;
};

static void fold(const struct line *line, enum ref_pointwise op)
{
    for (int64_t i = 1; i < line->length; i++)
        line->values[i] = ref_apply(op, line->dtype, line->values + i - 1);
}

/* No grouping rounds while every term is a multiple of one power of two, and their reach fits. */
static void add_up(const struct line *line)
{
    const struct ref_dtype *type = &ref_dtypes[line->dtype];
    struct ref_value total = ref_real(-0.0);
    double reach = 0;
    uint64_t used_bits = 0;
    bool has_grain = true;
    for (int64_t i = 0; i < line->length; i++) {
        struct ref_value term = line->values[i];
        total = ref_apply(REF_add, OPTRACE_F64, (struct ref_value[]){total, term});
        reach += isfinite(term.low) || isfinite(term.high) ? ref_magnitude(term) : 0;
        double scaled = fabs(term.low) * 0x1p20;
        has_grain = has_grain && ref_is_point(term) && scaled < 0x1p63 && scaled == floor(scaled);
        used_bits |= has_grain ? (uint64_t)scaled : 0;
        bool is_exact =
            has_grain && reach * 0x1p20 * type->epsilon <= (double)(used_bits & (0 - used_bits));
        if (total.unknown || ref_is_nan(total) || is_exact)
            line->values[i] = total;
        else
            line->values[i] =
                ref_round(ref_widen(total, (double)i * type->epsilon * reach), line->dtype);
        if (reach > type->greatest / 2)
            line->values[i] = ref_unknown();
    }
}

static void multiply_up(const struct line *line)
{
    const struct ref_dtype *type = &ref_dtypes[line->dtype];
    struct ref_value product = ref_real(1);
    double greatest = 1, least = 1;
    for (int64_t i = 0; i < line->length; i++) {
        double magnitude = ref_magnitude(line->values[i]);
        if (isfinite(magnitude) && magnitude > 0)
            *(magnitude > 1 ? &greatest : &least) *= magnitude;
        product = ref_apply(REF_mul, OPTRACE_F64, (struct ref_value[]){product, line->values[i]});
        double error = (double)i * type->epsilon * ref_magnitude(product);
        line->values[i] =
            greatest > type->greatest / 2 || least < type->least_normal * 2
                ? ref_unknown()
                : ref_round(ref_widen(product, isfinite(error) ? error : 0), line->dtype);
    }
}

static double log_add_exp(double a, double b)
{
    if (isnan(a) || isnan(b))
        return NAN;
    double most = fmax(a, b);
    return isinf(most) ? most : most + log(exp(a - most) + exp(b - most));
}

/* It rises with each element, so the ends of their ranges bound it. */
static void log_add_up(const struct line *line)
{
    double low = -INFINITY, high = -INFINITY;
    bool is_unknown = false;
    for (int64_t i = 0; i < line->length; i++) {
        is_unknown |= line->values[i].unknown;
        low = log_add_exp(low, line->values[i].low);
        high = log_add_exp(high, line->values[i].high);
        double steps = fmin((double)i + 4, 256), scale = 8 + fmax(fabs(low), fabs(high));
        double error = isfinite(scale) ? steps * ref_dtypes[line->dtype].epsilon * scale : 0;
        line->values[i] = is_unknown ? ref_unknown()
                          : isnan(low)
                              ? ref_real(NAN)
                              : ref_round(ref_widen(ref_range(low, high), error), line->dtype);
    }
}

static void scan(enum ref_line_op op, const struct line *line)
{
    bool is_float = ref_dtypes[line->dtype].is_float;
    if (op == REF_logcumsumexp)
        log_add_up(line);
    else if (op == REF_cummax || op == REF_cummin)
        fold(line, op == REF_cummax ? REF_maximum : REF_minimum);
    else if (!is_float)
        fold(line, op == REF_cumsum ? REF_add : REF_mul);
    else
        (op == REF_cumsum ? add_up : multiply_up)(line);
}

/* One of `real` and `whole` is 0. */
struct key {
    double real;
    int64_t whole, place;
};

static struct key key_of(const struct line *line, int64_t place, bool is_high)
{
    struct ref_value value = line->values[place];
    return ref_dtypes[line->dtype].is_float
               ? (struct key){is_high ? value.high : value.low, 0, place}
               : (struct key){0, value.whole, place};
}

static int compare_values(const struct key *a, const struct key *b)
{
    if (isnan(a->real) || isnan(b->real))
        return !!isnan(a->real) - !!isnan(b->real);
    return a->real != b->real ? (a->real > b->real) - (a->real < b->real)
                              : (a->whole > b->whole) - (a->whole < b->whole);
}

static int compare_places(const struct key *a, const struct key *b)
{
    return (a->place > b->place) - (a->place < b->place);
}

static int rising(const void *a, const void *b)
{
    return compare_values(a, b) ? compare_values(a, b) : compare_places(a, b);
}

static int falling(const void *a, const void *b)
{
    return compare_values(a, b) ? compare_values(b, a) : compare_places(a, b);
}

static struct key *sorted_keys(const struct line *line, bool is_high, bool descends)
{
    struct key *keys = ref_allocate(line->length, sizeof *keys);
    for (int64_t i = 0; i < line->length; i++)
        keys[i] = key_of(line, i, is_high);
    qsort(keys, (size_t)line->length, sizeof *keys, descends ? falling : rising);
    return keys;
}

enum certainty { UNKNOWN, RANGES, POINTS };

static enum certainty certainty_of(const struct line *line)
{
    enum certainty certainty = POINTS;
    for (int64_t i = 0; i < line->length; i++) {
        if (line->values[i].unknown)
            return UNKNOWN;
        if (ref_dtypes[line->dtype].is_float && line->values[i].low < line->values[i].high)
            certainty = RANGES;
    }
    return certainty;
}

/* Among ranges the order is open, but the kth value lies between the kth low and the kth high. */
static void sort(const struct line *line, bool descends, bool gives_indices)
{
    enum certainty certainty = certainty_of(line);
    struct key *lows = sorted_keys(line, false, descends),
               *highs = sorted_keys(line, true, descends);
    struct ref_value *sorted = ref_allocate(line->length, sizeof *sorted);
    for (int64_t i = 0; i < line->length; i++) {
        if (certainty == POINTS)
            sorted[i] =
                gives_indices ? ref_whole(lows[i].place, OPTRACE_I64) : line->values[lows[i].place];
        else if (certainty == UNKNOWN || gives_indices)
            sorted[i] = ref_unknown();
        else
            sorted[i] = ref_range(lows[i].real == 0 ? -0.0 : lows[i].real, highs[i].real + 0.0);
    }
    for (int64_t i = 0; i < line->length; i++)
        line->values[i] = sorted[i];
    free(sorted);
    free(lows);
    free(highs);
}

/* Counts, with no search. */
static struct ref_tensor search(const struct ref_tensor *operands, bool is_right)
{
    optrace_dtype dtype = ref_common_dtype(2, operands);
    struct ref_tensor sorted = ref_cast(operands[0], dtype), values = ref_cast(operands[1], dtype);
    struct ref_tensor result = ref_empty(OPTRACE_I64, values.shape);
    int64_t length = sorted.shape.sizes[sorted.shape.rank - 1];
    for (int64_t i = 0; i < ref_count(values.shape); i++) {
        int64_t row = sorted.shape.rank > 1 ? i / values.shape.sizes[values.shape.rank - 1] : 0,
                count = 0;
        struct line line = {sorted.storage + row * length, length, dtype};
        struct line value = {values.storage + i, 1, dtype};
        struct key wanted = key_of(&value, 0, false);
        for (int64_t k = 0; k < length; k++) {
            struct key element = key_of(&line, k, false);
            count += compare_values(&element, &wanted) < is_right;
        }
        bool is_certain = certainty_of(&line) == POINTS && certainty_of(&value) == POINTS;
        result.storage[i] = is_certain ? ref_whole(count, OPTRACE_I64) : ref_unknown();
    }
    ref_free(&sorted);
    ref_free(&values);
    return result;
}

static optrace_dtype working_dtype(enum ref_line_op op, optrace_dtype dtype)
{
    if (ref_dtypes[dtype].is_float)
        return dtype;
    return op == REF_logcumsumexp ? OPTRACE_F32 : op <= REF_cumprod ? OPTRACE_I64 : dtype;
}

struct ref_tensor ref_line_op(enum ref_line_op op, const struct ref_tensor *operands, int axis,
                              int64_t option)
{
    if (op == REF_searchsorted)
        return search(operands, option);
    bool gives_indices = op == REF_argsort || op == REF_top_indices, is_top = op >= REF_top_values;
    optrace_dtype dtype = working_dtype(op, operands->dtype);
    struct ref_shape shape = operands->shape;
    axis = ref_axis(axis, shape.rank);
    struct line line = {NULL, shape.sizes[axis], ref_computed(dtype)};
    int64_t kept = shape.sizes[axis] = is_top ? option : line.length;
    struct ref_tensor result = ref_empty(gives_indices ? OPTRACE_I64 : dtype, shape);
    struct ref_tensor from = ref_transpose(*operands, axis, -1),
                      to = ref_transpose(result, axis, -1);
    line.values = ref_allocate(line.length, sizeof *line.values);
    for (int64_t row = 0; row * kept < ref_count(shape); row++) {
        for (int64_t i = 0; i < line.length; i++)
            line.values[i] =
                ref_convert(*ref_at(&from, row * line.length + i), from.dtype, line.dtype);
        if (op < REF_SCANS)
            scan(op, &line);
        else
            sort(&line, is_top || option, gives_indices);
        for (int64_t i = 0; i < kept; i++)
            *ref_at(&to, row * kept + i) =
                gives_indices ? line.values[i] : ref_convert(line.values[i], line.dtype, dtype);
    }
    free(line.values);
    return result;
}
