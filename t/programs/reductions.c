/* Reductions, softmax and layer norm: every dtype, every axis, and rows of every proportion. */
#include <math.h>

#include "programs/check.h"
#include "support/tap.h"

enum { LONG = 100003 };

static void reduce_every_way(struct program *p, int t, int axis)
{
    for (int op = 0; op < REF_REDUCTIONS; op++)
        emit_keep(p, emit_reduce(p, (enum ref_reduction)op, t, axis, op == REF_var));
}

static void normalise(struct program *p, int t)
{
    const struct ref_tensor *a = &p->results[t];
    struct data data = {DATA_MIXED, 0};
    int weight = emit_input(p, a->dtype, SHAPE(a->shape.sizes[a->shape.rank - 1]), data);
    int bias = emit_scalar(p, OPTRACE_F64, data);
    emit_keep(p, emit(p, (struct statement){.kind = DO_layer_norm,
                                            .operand_count = 3,
                                            .operands = {t, weight, bias},
                                            .reals = {1e-5}}));
}

/* The first rows hold NaN, infinities or extreme integers, several times over; all hold ties. */
static int spiked_rows(struct program *p, optrace_dtype dtype, struct ref_shape shape, int axis)
{
    double length = (double)shape.sizes[axis];
    return emit_input(p, dtype, shape, (struct data){DATA_SPIKED, length + 1});
}

static void test_dtype(optrace_dtype dtype)
{
    struct program *p = new_traced_program();
    int t = spiked_rows(p, dtype, SHAPE(101, 37), 1);
    for (int op = 0; op < REF_REDUCTIONS; op++)
        if (takes_case(dtype, op))
            emit_keep(p, emit_reduce(p, (enum ref_reduction)op, t, -1, op == REF_var));
    if (ref_dtypes[dtype].is_float)
        normalise(p, t);
    test_program(p, "reductions along rows of", ref_dtypes[dtype].name);
}

static void test_shape(optrace_dtype dtype, struct ref_shape shape, int axis, const char *name)
{
    struct program *p = new_traced_program();
    reduce_every_way(p, spiked_rows(p, dtype, shape, axis), axis);
    test_program(p, "every reduction along", name);
}

/* Without spikes a sum is exact, so one element missed or counted twice shows. */
static void test_long(struct ref_shape shape, int axis, const char *name)
{
    static const enum ref_reduction on_spikes[] = {REF_amax, REF_argmax, REF_argmin};
    static const enum ref_reduction on_small[] = {REF_sum, REF_argmax, REF_var, REF_log_softmax};
    struct program *p = new_traced_program();
    int spiked = emit_input(p, OPTRACE_F32, shape, (struct data){DATA_SPIKED, LONG / 5.0});
    for (int i = 0; i < COUNT(on_spikes); i++)
        emit_keep(p, emit_reduce(p, on_spikes[i], spiked, axis, 0));
    int small = emit_input(p, OPTRACE_F32, shape, (struct data){DATA_SMALL, 0});
    for (int i = 0; i < COUNT(on_small); i++)
        emit_keep(p, emit_reduce(p, on_small[i], small, axis, 1));
    int signs = emit_input(p, OPTRACE_I32, shape, (struct data){DATA_SIGNS, LONG / 20.0});
    emit_keep(p, emit_reduce(p, REF_prod, signs, axis, 0));
    test_program(p, "reductions along", name);
}

/* Every pair of special values is a row: two infinities, NaN first or last, both zeros. */
static void test_special_pairs(void)
{
    struct program *p = new_traced_program();
    struct ref_shape shape = SHAPE(SPECIAL_PAIRS);
    int a = emit_input(p, OPTRACE_F32, shape, (struct data){DATA_SPECIAL, 1});
    int b = emit_input(p, OPTRACE_F32, shape, (struct data){DATA_SPECIAL, SPECIAL_VALUES});
    int pairs = EMIT2(p, stack, a, b, 1);
    reduce_every_way(p, pairs, 1);
    emit_keep(p, emit_reduce(p, REF_var, pairs, 1, 3));
    test_program(p, "every reduction of", "each pair of special values");
}

/* Adding in order in f32 would be 4 % off here, which the reference's bounds have to allow. */
static void test_long_sum_is_accurate(void)
{
    int64_t count = 1 << 22;
    float mean = 0;
    optrace_scope arena = optrace_enter_arena();
    optrace_read(optrace_mean(optrace_full(OPTRACE_F32, 1, &count, 0.1), 0), &mean, sizeof mean);
    optrace_exit(arena);
    if (!tap_ok(fabs(mean - 0.1) < 1e-5, "the mean of four million tenths has four good digits"))
        tap_note("got %.9g", mean);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    for (int dtype = 0; dtype < REF_DTYPES; dtype++)
        test_dtype((optrace_dtype)dtype);
    test_special_pairs();
    test_shape(OPTRACE_F32, SHAPE(19, 5, 35), 0, "the first axis");
    test_shape(OPTRACE_F16, SHAPE(7, 21, 19), 1, "a middle axis");
    test_shape(OPTRACE_F32, SHAPE(35, 1), 1, "an axis of length 1");
    test_shape(OPTRACE_F32, SHAPE(3, 0), 1, "an empty axis");
    test_long(SHAPE(LONG), 0, "one long row");
    test_long(SHAPE(3, LONG), 1, "a few long rows");
    test_long(SHAPE(LONG, 2), 0, "a few long columns");
    test_long_sum_is_accurate();
    return tap_done();
}
