/* Matrix products that compute an operand: small weights, and an op before a product. */
#include "report.h"
#include "suites.h"
#include "timing.h"
#include "traced.h"

#include <math.h>

/* GPT-2's last layer, which no cache holds. */
enum { DEPTH = 768, OUTPUTS = 50257, BLOCK = 32, MANY_ROWS = 128 };

enum format { F32, F16, BF16, Q8, Q4, FORMATS };

struct weights {
    enum format format;
    bool has_depth_last;
    optrace_tensor values, scales;
};

static struct weights plain, small;
static optrace_tensor plain_input, input;
static optrace_tensor (*op_before)(optrace_tensor x);

#define SHAPE(...)                                                  \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]) \
    {                                                               \
        __VA_ARGS__                                                 \
    }

static optrace_tensor blocks_of(optrace_dtype dtype, bool has_depth_last, int64_t each,
                                double value)
{
    return has_depth_last ? optrace_full(dtype, SHAPE(OUTPUTS, DEPTH / BLOCK, each), value)
                          : optrace_full(dtype, SHAPE(DEPTH / BLOCK, each, OUTPUTS), value);
}

/* Each weight is 1. */
static struct weights new_weights(enum format format, bool has_depth_last)
{
    static const optrace_dtype dtypes[] = {OPTRACE_F32, OPTRACE_F16, OPTRACE_BF16, OPTRACE_I8,
                                           OPTRACE_U8};
    static const double values[] = {1, 1, 1, 2, 0xaa};
    return (struct weights){
        format, has_depth_last,
        blocks_of(dtypes[format], has_depth_last, format == Q4 ? BLOCK / 2 : BLOCK, values[format]),
        blocks_of(OPTRACE_F16, has_depth_last, 1, 0.5)};
}

static optrace_tensor matrix_of(const struct weights *weights)
{
    optrace_tensor w = weights->values;
    if (weights->format == Q4) {
        w = optrace_cast(w, OPTRACE_I32);
        optrace_tensor halves[] = {optrace_bitwise_and(w, optrace_scalar_int(15)),
                                   optrace_bitwise_right_shift(w, optrace_scalar_int(4))};
        w = optrace_cast(optrace_cat(2, halves, 1 + weights->has_depth_last), OPTRACE_F32);
        w = optrace_sub(w, optrace_scalar(8));
    } else if (weights->format != F32) {
        w = optrace_cast(w, OPTRACE_F32);
    }
    if (weights->format >= Q8)
        w = optrace_mul(w, weights->scales);
    return weights->has_depth_last
               ? optrace_transpose(optrace_reshape(w, SHAPE(OUTPUTS, DEPTH)), 0, 1)
               : optrace_reshape(w, SHAPE(DEPTH, OUTPUTS));
}

static optrace_tensor multiply(optrace_tensor x, const struct weights *weights, bool applies_op)
{
    optrace_scope arena = optrace_enter_arena(), trace = optrace_enter_trace("product");
    optrace_tensor y =
        optrace_keep(optrace_matmul(applies_op ? op_before(x) : x, matrix_of(weights)));
    optrace_exit(trace);
    optrace_keep(y);
    optrace_exit(arena);
    return y;
}

static void plain_step(int k)
{
    (void)k;
    optrace_free(multiply(plain_input, &plain, false));
}

static void small_step(int k)
{
    (void)k;
    optrace_free(multiply(input, &small, false));
}

static void fused_step(int k)
{
    (void)k;
    optrace_free(multiply(input, &small, true));
}

static void apart_step(int k)
{
    (void)k;
    optrace_tensor x = op_before(input);
    optrace_free(multiply(x, &small, false));
    optrace_free(x);
}

static void require_all(optrace_tensor y, double wanted)
{
    float error = NAN;
    y = optrace_abs(optrace_sub(optrace_flatten(y), optrace_scalar(wanted)));
    optrace_read(optrace_amax(y, 0), &error, sizeof error);
    traced_finish();
    if (!(error <= 1e-4 * fabs(wanted))) {
        fprintf(stderr, "ratios: a product is %g away from %g\n", error, wanted);
        exit(EXIT_WRONG_RESULT);
    }
}

/* Adds the cells of the time and of the ratio. */
static void compare(step_function *step, step_function *baseline, int rounds, double target,
                    const char *goal)
{
    struct variant variants[] = {through_library(step), through_library(baseline)};
    time_in_turns(variants, COUNT(variants), rounds);
    report_number(variants[0].microseconds);
    report_ratio(variants[0].microseconds / variants[1].microseconds, target, goal);
}

static void time_alone(step_function *step, int rounds)
{
    struct variant variant = through_library(step);
    time_in_turns(&variant, 1, rounds);
    report_number(variant.microseconds);
    report_number(NAN);
}

static const char *const format_names[] = {"f32", "f16", "bf16", "8-bit blocks", "4-bit blocks"};
static const char *const layout_names[] = {"K × N", "N × K"};

static void time_format(enum format format, bool has_depth_last, int rounds)
{
    static const int64_t rows[] = {1, 4, MANY_ROWS};
    optrace_scope arena = optrace_enter_arena();
    small = format == F32 ? plain : new_weights(format, has_depth_last);
    report_row("%s | %s", format_names[format], layout_names[has_depth_last]);
    for (size_t i = 0; i < COUNT(rows); i++) {
        input = optrace_ones(OPTRACE_F32, SHAPE(rows[i], DEPTH));
        plain_input = optrace_ones(OPTRACE_F32, SHAPE(rows[i] == MANY_ROWS ? MANY_ROWS : 1, DEPTH));
        require_all(multiply(input, &small, false), DEPTH);
        if (format == F32 && i != 1)
            time_alone(plain_step, rounds);
        else if (i == 0)
            compare(small_step, plain_step, rounds, format >= Q8 ? 0.5 : 0.6,
                    "a row of small weights / f32");
        else if (i == 1)
            compare(small_step, plain_step, rounds, 1.5, "four rows / one row of f32");
        else
            compare(small_step, plain_step, rounds, 1.1, "many rows of small weights / f32");
    }
    optrace_exit(arena);
    optrace_empty_cache();
}

static optrace_tensor normalised(optrace_tensor x)
{
    return optrace_rms_norm(x, (optrace_tensor){0}, 0);
}

static void time_ops_before(int rounds)
{
    report_table("An op before a product", "Op | Weights | Rows | µs | × apart");
    for (int i = 0; i < 8; i++) {
        optrace_scope arena = optrace_enter_arena();
        bool normalises = i & 4;
        int64_t rows = i & 1 ? MANY_ROWS : 1;
        op_before = normalises ? normalised : optrace_gelu;
        small = new_weights(i & 2 ? F16 : F32, true);
        input = optrace_ones(OPTRACE_F32, SHAPE(rows, DEPTH));
        require_all(multiply(input, &small, true),
                    normalises ? DEPTH : DEPTH * erfc(-sqrt(0.5)) / 2);
        report_row("`%s` | %s | %d", normalises ? "rms_norm" : "gelu", format_names[small.format],
                   (int)rows);
        compare(fused_step, apart_step, rounds, 1.05, "an op in a product's trace / apart");
        optrace_exit(arena);
        optrace_empty_cache();
    }
}

void time_small_weights(int rounds)
{
    report_table("Small weights", "Weights | Stored as | 1 row, µs | × f32 | 4 rows, µs | "
                                  "× 1 row of f32 | 128 rows, µs | × 128 rows of f32");
    for (int has_depth_last = 1; has_depth_last >= 0; has_depth_last--) {
        optrace_scope arena = optrace_enter_arena();
        plain = new_weights(F32, has_depth_last);
        for (int format = 0; format < FORMATS; format++)
            time_format((enum format)format, has_depth_last, rounds);
        optrace_exit(arena);
    }
    time_ops_before(rounds);
}
