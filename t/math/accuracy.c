/* Compares our own f32 functions with libm in double. `--exhaustive [NAME]` tries every input. */
#include <float.h>
#include <math.h>
#include <optrace.h>
#include <stdio.h>
#include <string.h>

#include "support/random.h"
#include "support/tap.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The batch is odd so that a kernel's scalar tail runs as well as its vectors. */
enum { BATCH = (1 << 20) + 15, NEIGHBOURS = 64 };

struct function {
    const char *name;
    optrace_tensor (*op)(optrace_tensor);
    double (*reference)(double);
    double bound; /* OpenCL's, in ulps */
    bool sigmoid; /* odd, and within [-1, 1] */
    float exact_at[2];
    double low, high; /* where the result is neither constant nor linear */
};

/* pow, with one operand fixed. */
#define POWER(name, base, exponent, op_base, op_exponent)    \
    static optrace_tensor name##_op(optrace_tensor x)        \
    {                                                        \
        optrace_scope arena = optrace_enter_arena();         \
        x = optrace_keep(optrace_pow(op_base, op_exponent)); \
        optrace_exit(arena);                                 \
        return x;                                            \
    }                                                        \
    static double name(double x)                             \
    {                                                        \
        return pow(base, exponent);                          \
    }

POWER(fractional_power, x, 1.75, x, optrace_scalar(1.75))
POWER(odd_power, x, -101, x, optrace_scalar(-101))
POWER(growth, 1.40625, x, optrace_scalar(1.40625), x)

static const struct function functions[] = {
    {"exp", optrace_exp, exp, 3, false, {0.0F, -200.0F}, -105, 90},
    {"log", optrace_log, log, 3, false, {1.0F, 0.0F}, 0, 4},
    {"erf", optrace_erf, erf, 16, true, {5.0F, INFINITY}, -5, 5},
    {"tanh", optrace_tanh, tanh, 5, true, {10.0F, INFINITY}, -10, 10},
    {"sin", optrace_sin, sin, 4, false, {-0.0F, (float)M_PI_2}, -2e6, 2e6},
    {"cos", optrace_cos, cos, 4, false, {0.0F, (float)M_PI}, -2e6, 2e6},
    {"tan", optrace_tan, tan, 5, false, {-0.0F, 0x1p-20F}, -2e6, 2e6},
    {"x^1.75", fractional_power_op, fractional_power, 16, false, {81, 0}, 0, 100},
    {"x^-101", odd_power_op, odd_power, 16, false, {-2, -0.0F}, -3, 3},
    {"1.40625^x", growth_op, growth, 16, false, {4, -INFINITY}, -310, 270},
};

static const float landmarks[] = {
    /* FLT_MAX and the smallest subnormals are neighbours of these. */
    0.0F, FLT_MIN, 1.0F, INFINITY, NAN,
    /* exp turns subnormal, overflows, and rounds to zero. */
    87.336548F, 88.722839F, 103.97208F,
    /* erf and tanh round to 1. */
    3.9192059F, 9.0109138F,
    /* The clamps of exp, erf and tanh, and the largest angle that our series take. */
    89.0F, 104.5F, 4.0F, 9.25F, 0x1p20F};

/* The worst that one function has done so far. */
struct findings {
    double error;
    float input, output;
    int64_t out_of_range, not_odd;
};

static float inputs[BATCH], outputs[BATCH], mirrored[BATCH];

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* NaN, infinity, zero and the sign have to be exactly right. */
static double ulp_error(float got, double wanted)
{
    if (isnan(got) || isnan(wanted))
        return isnan(got) && isnan(wanted) ? 0 : HUGE_VAL;
    if (!signbit(got) != !signbit(wanted))
        return HUGE_VAL;
    if (isinf(got) || isinf((float)wanted) || wanted == 0)
        return got == (float)wanted ? 0 : HUGE_VAL;
    int exponent = ilogb(fmax(fabs(wanted), FLT_MIN));
    return ldexp(fabs(got - wanted), FLT_MANT_DIG - 1 - exponent);
}

static bool evaluate(const struct function *function, const float *in, float *out, size_t count)
{
    int64_t length = (int64_t)count;
    optrace_tensor x = optrace_empty(OPTRACE_F32, 1, &length);
    optrace_write(x, in, count * sizeof *in);
    optrace_tensor y = function->op(x);
    optrace_read(y, out, count * sizeof *out);
    optrace_free(y);
    optrace_free(x);
    return optrace_error() == NULL;
}

static void check_sigmoid(const struct function *function, size_t count, struct findings *found)
{
    for (size_t i = 0; i < count; i++)
        mirrored[i] = -inputs[i];
    if (!evaluate(function, mirrored, mirrored, count))
        return;
    for (size_t i = 0; i < count; i++) {
        found->out_of_range += fabsf(outputs[i]) > 1;
        found->not_odd += !isnan(inputs[i]) && to_bits(mirrored[i]) != to_bits(-outputs[i]);
    }
}

static void check_inputs(const struct function *function, size_t count, struct findings *found)
{
    if (!evaluate(function, inputs, outputs, count))
        return;
    for (size_t i = 0; i < count; i++) {
        double error = ulp_error(outputs[i], function->reference(inputs[i]));
        if (error > found->error) {
            found->error = error;
            found->input = inputs[i];
            found->output = outputs[i];
        }
    }
    if (function->sigmoid)
        check_sigmoid(function, count, found);
}

/* Appends the floats around centre, with both signs, and gives the new count. */
static size_t add_neighbours(size_t count, float centre)
{
    for (int step = -NEIGHBOURS; step <= NEIGHBOURS; step++) {
        float value = from_bits(to_bits(centre) + (uint32_t)step);
        inputs[count++] = value;
        inputs[count++] = -value;
    }
    return count;
}

static void check_edges(const struct function *function, struct findings *found)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT(landmarks); i++)
        count = add_neighbours(count, landmarks[i]);
    /* Where the range reductions of exp and log step to the next power of two. */
    for (int n = 0; n <= 150; n++)
        count = add_neighbours(count, (float)((n + 0.5) * M_LN2));
    for (int n = -149; n <= 127; n++)
        count = add_neighbours(count, (float)ldexp(M_SQRT2, n));
    /* Where sin, cos and tan have their zeros and poles. */
    for (int n = 1; n < 700000; n += 1 + n / 100)
        count = add_neighbours(count, (float)(n * M_PI_2));
    check_inputs(function, count, found);
}

static void check_samples(const struct function *function, struct findings *found)
{
    uint64_t state = 1;
    for (size_t i = 0; i < BATCH; i++)
        inputs[i] = from_bits((uint32_t)random_bits(&state));
    check_inputs(function, BATCH, found);
    /* Most bit patterns are huge or tiny, so sample the interesting part too. */
    for (size_t i = 0; i < BATCH; i++)
        inputs[i] = (float)random_uniform(&state, function->low, function->high);
    check_inputs(function, BATCH, found);
}

static void check_every_input(const struct function *function, struct findings *found)
{
    for (uint64_t first = 0; first <= UINT32_MAX && optrace_error() == NULL; first += BATCH) {
        for (size_t i = 0; i < BATCH; i++)
            inputs[i] = from_bits((uint32_t)(first + i));
        check_inputs(function, BATCH, found);
    }
}

static void test_exact_values(const struct function *function)
{
    float got[COUNT(function->exact_at)];
    bool ran = evaluate(function, function->exact_at, got, COUNT(got));
    for (size_t i = 0; i < COUNT(got); i++) {
        float wanted = (float)function->reference(function->exact_at[i]);
        tap_ok(ran && to_bits(got[i]) == to_bits(wanted), "%s(%g) is exactly %g", function->name,
               function->exact_at[i], wanted);
    }
}

static void test_function(const struct function *function, bool exhaustive)
{
    struct findings found = {0};
    check_edges(function, &found);
    if (exhaustive)
        check_every_input(function, &found);
    else
        check_samples(function, &found);

    bool ran = optrace_error() == NULL;
    tap_ok(ran && found.error <= function->bound, "%s is within %g ulps", function->name,
           function->bound);
    if (ran)
        tap_note("largest error: %.3f ulps, %s(%a) = %a", found.error, function->name, found.input,
                 found.output);
    else
        tap_note("%s", optrace_error()->message);
    if (function->sigmoid) {
        tap_ok(ran && found.out_of_range == 0, "%s stays within [-1, 1]", function->name);
        tap_ok(ran && found.not_odd == 0, "%s is odd", function->name);
    }
    test_exact_values(function);
}

static void test_special_powers(void)
{
    static const float magnitudes[] = {0, 0x1p-149F, FLT_MIN, 0.25F,   0.5F,    1,        1.5F, 2,
                                       3, 7,         150,     8388609, FLT_MAX, INFINITY, NAN};
    enum { VALUES = 2 * COUNT(magnitudes), PAIRS = VALUES * VALUES };
    float values[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = i % 2 ? -magnitudes[i / 2] : magnitudes[i / 2];
    for (size_t i = 0; i < PAIRS; i++) {
        inputs[i] = values[i / VALUES];
        mirrored[i] = values[i % VALUES];
    }
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor bases = optrace_empty(OPTRACE_F32, 1, (int64_t[]){PAIRS});
    optrace_tensor exponents = optrace_empty(OPTRACE_F32, 1, (int64_t[]){PAIRS});
    optrace_write(bases, inputs, PAIRS * sizeof(float));
    optrace_write(exponents, mirrored, PAIRS * sizeof(float));
    bool ok = !optrace_read(optrace_pow(bases, exponents), outputs, PAIRS * sizeof(float));
    optrace_exit(arena);
    for (size_t i = 0; ok && i < PAIRS; i++) {
        ok = ulp_error(outputs[i], pow((double)inputs[i], (double)mirrored[i])) <= 16;
        if (!ok)
            tap_note("pow(%a, %a) = %a", inputs[i], mirrored[i], outputs[i]);
    }
    tap_ok(ok, "pow treats every pair of special values as C does");
}

static bool device_missing(void)
{
    float value = 0;
    return !evaluate(&functions[0], &value, &value, 1) &&
           optrace_error()->status == OPTRACE_ERROR_NO_DEVICE;
}

int main(int argc, char **argv)
{
    bool exhaustive = argc >= 2 && argc <= 3 && strcmp(argv[1], "--exhaustive") == 0;
    if (argc > 1 && !exhaustive) {
        fprintf(stderr, "usage: %s [--exhaustive [NAME]]\n", argv[0]);
        return 2;
    }
    if (device_missing()) {
        tap_skip("no device");
        return tap_done();
    }
    for (size_t i = 0; i < COUNT(functions); i++)
        if (argc < 3 || strcmp(argv[2], functions[i].name) == 0)
            test_function(&functions[i], exhaustive);
    test_special_powers();
    return tap_done();
}
