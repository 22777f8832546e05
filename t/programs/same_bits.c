/* Fusion changes no bit of an elementwise result: eager and traced runs are compared.
 *
 * Usage: same_bits.test [SEEDS] */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "programs/call.h"
#include "programs/check.h"
#include "support/random.h"
#include "support/tap.h"

enum { HALVES = 1 << 16, ROWS = 61, COLUMNS = 37, INPUTS = 4, STEPS = 12 };

static bool is_nan(uint16_t half)
{
    return (half & 0x7fff) > 0x7c00;
}

/* The two may differ in which NaN they hold. */
static int64_t count_differences(optrace_tensor a, optrace_tensor b)
{
    int64_t count = optrace_numel(a), differences = 0;
    if (optrace_error() || count != optrace_numel(b))
        return -1;
    uint16_t *first = ref_allocate(2 * count, sizeof *first), *second = first + count;
    optrace_read(a, first, (size_t)count * sizeof *first);
    optrace_read(b, second, (size_t)count * sizeof *second);
    for (int64_t i = 0; i < count; i++)
        differences += first[i] != second[i] && !(is_nan(first[i]) && is_nan(second[i]));
    free(first);
    return optrace_error() ? -1 : differences;
}

/* Mostly near 1, and now and then any bits at all. */
static optrace_tensor random_halves(uint64_t *state, int64_t rows, int64_t columns)
{
    uint16_t *bits = ref_allocate(rows * columns, sizeof *bits);
    for (int64_t i = 0; i < rows * columns; i++) {
        uint64_t draw = random_bits(state);
        bits[i] = (uint16_t)(draw >> 60 ? (draw & 0x8fff) + 0x3400 : draw);
    }
    optrace_tensor t = optrace_empty(OPTRACE_F16, 2, (int64_t[]){rows, columns});
    optrace_write(t, bits, (size_t)(rows * columns) * sizeof *bits);
    free(bits);
    return t;
}

static bool takes_floats(enum ref_pointwise op)
{
    enum ref_rule rule = ref_pointwise_ops[op].rule;
    return rule != RULE_BITS && rule != RULE_INTEGER;
}

static optrace_tensor in_halves(enum ref_pointwise op, optrace_tensor *operands)
{
    if (op == REF_where)
        operands[0] = optrace_lt(operands[0], operands[1]);
    optrace_tensor result = call_pointwise(op, operands);
    return optrace_dtype_of(result) == OPTRACE_F16 ? result : optrace_cast(result, OPTRACE_F16);
}

/* Every value feeds the result, through an op that hides none of its bits. */
static optrace_tensor random_chain(uint64_t state, const optrace_tensor *inputs)
{
    static const enum ref_pointwise usual[] = {REF_add, REF_sub, REF_mul, REF_div, REF_lerp};
    optrace_tensor values[INPUTS + STEPS], parts[STEPS];
    memcpy(values, inputs, INPUTS * sizeof *inputs);
    for (int count = INPUTS; count < COUNT(values); count++) {
        enum ref_pointwise op = (enum ref_pointwise)(random_bits(&state) % REF_POINTWISE_OPS);
        if (!takes_floats(op) || random_bits(&state) % 2)
            op = usual[random_bits(&state) % COUNT(usual)];
        optrace_tensor operands[3] = {values[count - 1 - (int)(random_bits(&state) % INPUTS)]};
        for (int k = 1; k < COUNT(operands); k++)
            operands[k] = random_bits(&state) % 4 ? values[random_bits(&state) % (uint64_t)count]
                                                  : optrace_scalar(0.3 * count);
        values[count] = in_halves(op, operands);
        parts[count - INPUTS] = optrace_expand(values[count], 2, (int64_t[]){ROWS, COLUMNS});
    }
    return optrace_stack(STEPS / 2, parts + (STEPS / 2), 0);
}

static void test_random_chain(uint64_t seed)
{
    optrace_scope arena = optrace_enter_arena();
    uint64_t state = seed;
    optrace_tensor inputs[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        inputs[i] = random_halves(&state, i == 2 ? 1 : ROWS, i == 3 ? 1 : COLUMNS);
    optrace_tensor eager = random_chain(state, inputs);
    optrace_scope trace = optrace_enter_trace("chain");
    optrace_tensor traced = optrace_keep(random_chain(state, inputs));
    optrace_exit(trace);
    tap_ok(count_differences(eager, traced) == 0, "seed %d: a chain of f16 ops", (int)seed);
    optrace_exit(arena);
}

static optrace_tensor every_function(optrace_tensor x, optrace_tensor y, int64_t width)
{
    optrace_tensor results[REF_POINTWISE_OPS];
    optrace_tensor ones = optrace_ones(OPTRACE_F16, 2, (int64_t[]){HALVES, width});
    int count = 0;
    for (int op = 0; op < REF_POINTWISE_OPS; op++) {
        if (!takes_floats((enum ref_pointwise)op) || ref_pointwise_ops[op].ulps < 1)
            continue;
        optrace_tensor result = in_halves((enum ref_pointwise)op, (optrace_tensor[]){x, y, x});
        results[count++] = optrace_mul(result, ones);
    }
    return optrace_stack(count, results, 0);
}

/* A function of a column is computed once for each row, and so in no vector. */
static void test_functions_of_a_column(void)
{
    optrace_scope arena = optrace_enter_arena();
    static uint16_t bits[HALVES];
    for (int i = 0; i < HALVES; i++)
        bits[i] = (uint16_t)i;
    optrace_tensor x = optrace_empty(OPTRACE_F16, 2, (int64_t[]){HALVES, 1});
    optrace_write(x, bits, sizeof bits);
    optrace_tensor y = random_halves(&(uint64_t){1}, HALVES, 1), results[2];
    for (int i = 0; i < 2; i++) {
        optrace_scope trace = optrace_enter_trace("functions");
        results[i] = optrace_keep(every_function(x, y, i ? 32 : 1));
        optrace_exit(trace);
    }
    int64_t differences = count_differences(results[0], optrace_narrow(results[1], 2, 31, 1));
    if (!tap_ok(differences == 0, "a function of any f16 has the same bits in a vector and alone"))
        tap_note("%d differ", (int)differences);
    optrace_exit(arena);
}

static void test_overflow_is_seen(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_full(OPTRACE_F16, 1, (int64_t[]){64}, 400);
    optrace_scope trace = optrace_enter_trace("overflow");
    optrace_tensor finite = optrace_keep(optrace_any(optrace_isfinite(optrace_mul(x, x)), 0));
    optrace_exit(trace);
    uint8_t is_finite = 1;
    optrace_read(finite, &is_finite, 1);
    tap_ok(!is_finite, "400 squared is infinite in f16, fused or not");
    optrace_exit(arena);
}

/* Were one product merged with the subtraction, its rounding error would reach exp. */
static void test_product_is_rounded_once(double value)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_full(OPTRACE_F32, 1, (int64_t[]){8}, value);
    optrace_scope trace = optrace_enter_trace("masked row");
    optrace_tensor y = optrace_keep(optrace_softmax(optrace_mul(x, optrace_scalar(0.0883883)), 0));
    optrace_exit(trace);
    float shares[8] = {0};
    optrace_read(y, shares, sizeof shares);
    tap_ok(shares[0] == 0.125F && shares[7] == 0.125F, "the softmax of scaled %g is even", value);
    optrace_exit(arena);
}

int main(int argc, char **argv)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_overflow_is_seen();
    test_product_is_rounded_once(-1e12);
    test_product_is_rounded_once(-FLT_MAX);
    test_functions_of_a_column();
    for (uint64_t seed = 1; seed <= (argc > 1 ? strtoull(argv[1], NULL, 10) : 3); seed++)
        test_random_chain(seed);
    return tap_done();
}
