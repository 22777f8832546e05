/* Ops that move, pool and resize elements, and reductions over several axes.
 * OPTRACE_TEST_ALL=1 gives each op each dtype, and adds large tensors. */
#include "programs/check.h"
#include "programs/shape_ops.h"
#include "support/tap.h"

#include <stdlib.h>

#define KEEP(...) emit_keep(p, EMIT_SHAPE(p, __VA_ARGS__))
#define KEEP_SIZED(...) emit_keep(p, EMIT_SIZED(p, __VA_ARGS__))

static int first_dtype;

static int input(struct program *p, optrace_dtype dtype, struct ref_shape shape)
{
    return emit_input(p, dtype, shape, (struct data){DATA_SMALL, 0});
}

/* The dtypes take turns. */
static int any_input(struct program *p, struct ref_shape shape)
{
    optrace_dtype dtype = (optrace_dtype)((first_dtype + p->count / 3) % REF_DTYPES);
    return emit_input(p, dtype, shape, (struct data){DATA_ROUGH, 0});
}

static void test_moves(void)
{
    struct program *p = new_traced_program();
    struct ref_shape shape = SHAPE(5, 67);
    KEEP(REF_roll, any_input(p, shape), 1, 1);
    KEEP(REF_roll, any_input(p, shape), INT64_MIN, -2);
    KEEP(REF_flip, any_input(p, shape), -1);
    KEEP(REF_pad, any_input(p, shape), 1, 18, -3);
    KEEP(REF_pad_edge, any_input(p, shape), 1, 2, 70);
    KEEP(REF_pad_reflect, any_input(p, shape), 1, 66, 1);
    KEEP(REF_pad_wrap, any_input(p, shape), 1, -7, 60);
    KEEP(REF_pad_reflect, any_input(p, shape), 1, -70, 60);
    KEEP(REF_pad_edge, any_input(p, shape), 1, 40, -70);
    KEEP(REF_tril, any_input(p, shape), 20);
    KEEP(REF_triu, any_input(p, SHAPE(2, 19, 5)), -3);
    KEEP_SIZED(REF_repeat, any_input(p, SHAPE(3, 7)), SHAPE(2, 1, 3), 0);
    test_program(p, "roll, flip, pad, triangles and repeat of", "odd shapes");
}

static void test_chains(void)
{
    struct program *p = new_traced_program();
    int a = input(p, OPTRACE_F32, SHAPE(37, 35)), turned = EMIT1(p, transpose, a, 0, 1);
    KEEP(REF_roll, EMIT_SHAPE(p, REF_roll, a, -1, 0), 1, 1);
    KEEP(REF_pad, EMIT_SHAPE(p, REF_pad, turned, 0, 1, 2), 1, 3, 0);
    KEEP(REF_pad, EMIT_SHAPE(p, REF_roll, EMIT_SHAPE(p, REF_flip, a, 1), 3, 1), 1, 40, 40);
    int row = EMIT1(p, select, a, 0, 3), sum = emit_pointwise(p, REF_add, a, row, 0);
    KEEP(REF_pad_reflect, EMIT1(p, transpose, sum, 0, 1), 1, 2, 2);
    int doubled = emit_pointwise(p, REF_add, a, a, 0);
    int skewed = EMIT1(p, narrow, EMIT1(p, flatten, doubled, 0), 0, 1, (int64_t)36 * 35);
    KEEP(REF_roll, emit_shaped(p, DO_reshape, skewed, SHAPE(36, 35)), 2, 1);
    int in_place = emit_keep(p, input(p, OPTRACE_I32, SHAPE(40001)));
    EMIT2(p, copy, in_place, EMIT_SHAPE(p, REF_roll, in_place, 1, 0), 0);
    test_program(p, "moves of", "moves, of computed values and in place");
}

static void test_views(void)
{
    struct program *p = new_traced_program();
    int a = emit_keep(p, input(p, OPTRACE_F32, SHAPE(19, 3, 23)));
    int windows = EMIT_SHAPE(p, REF_unfold, a, 2, 5, 2);
    emit_keep(p, emit_reduce(p, REF_sum, windows, -1, 0));
    emit_keep(p, EMIT1(p, clone, EMIT_SHAPE(p, REF_diagonal, a, -2, 2, 0), 0));
    EMIT1(p, fill, EMIT_SHAPE(p, REF_diagonal, a, 1, 0, -1), 0);
    EMIT1(p, write, EMIT_SHAPE(p, REF_unfold, a, 0, 2, 3), 0);
    emit_keep(p, windows);
    test_program(p, "windows and diagonals are", "read and written");
}

static void test_empty_and_lone_elements(void)
{
    struct program *p = new_traced_program();
    int none = input(p, OPTRACE_F32, SHAPE(3, 0)), one = input(p, OPTRACE_F32, RANK_0);
    int line = input(p, OPTRACE_F32, SHAPE(1, 4));
    for (int axis = 0; axis < 2; axis++) {
        KEEP(REF_roll, none, 1, axis);
        KEEP(REF_flip, none, axis);
        KEEP(REF_pad, none, axis, 1, 2);
        KEEP(REF_unfold, none, axis, 0, 1);
    }
    KEEP(REF_pad_wrap, none, 0, 3, 3);
    KEEP(REF_tril, none, 0);
    KEEP(REF_diagonal, line, 9, 0, 1);
    KEEP(REF_pad, line, 1, -2, -2);
    KEEP(REF_pad_edge, line, 0, 2, 1);
    KEEP(REF_roll, one, 5, 0);
    KEEP(REF_unfold, one, 0, 1, 1);
    KEEP_SIZED(REF_repeat, line, SHAPE(2, 0), 0);
    KEEP_SIZED(REF_repeat, one, SHAPE(3), 0);
    KEEP(REF_reduce_axes, none, REF_prod, 0);
    KEEP(REF_reduce_axes, one, REF_mean, 0);
    KEEP_SIZED(REF_max_pool, input(p, OPTRACE_F32, SHAPE(0, 4)), SHAPE(2), 2, 0, 1, 0, 1);
    KEEP(REF_resize_bilinear, input(p, OPTRACE_F32, SHAPE(0, 4, 4)), 2, 9);
    test_program(p, "these ops on", "empty tensors and single elements");
}

static void test_several_axes(void)
{
    static const enum ref_reduction ops[] = {REF_sum, REF_prod, REF_amax, REF_amin, REF_any,
                                             REF_all, REF_mean, REF_var,  REF_std,  REF_logsumexp};
    static const int sets[] = {5, 0, 13, 6};
    struct program *p = new_traced_program();
    for (int i = 0; i < COUNT(ops); i++) {
        optrace_dtype dtype = (optrace_dtype)((first_dtype + i) % REF_DTYPES);
        dtype = ref_can_reduce(ops[i], dtype, 1) ? dtype : OPTRACE_F32;
        int a = emit_input(p, dtype, SHAPE(3, 4, 5, 19),
                           (struct data){ops[i] == REF_prod ? DATA_SIGNS : DATA_SMALL, 400});
        KEEP(REF_reduce_axes, a, ops[i], sets[(first_dtype + i) % COUNT(sets)], 1);
    }
    test_program(p, "reductions over", "several axes");
}

static void test_images(void)
{
    struct program *p = new_traced_program();
    optrace_dtype dtype = (optrace_dtype)first_dtype;
    int spiked = emit_input(p, dtype, SHAPE(2, 13, 70), (struct data){DATA_SPIKED, 90});
    int image = input(p, dtype == OPTRACE_BOOL ? OPTRACE_F32 : dtype, SHAPE(2, 12, 37));
    int deep = input(p, OPTRACE_U8, SHAPE(2, 1, 1, 1, 1, 2, 6, 7));
    KEEP_SIZED(REF_max_pool, spiked, SHAPE(3, 3), 2, 2, 1, 1, 1, 1);
    KEEP_SIZED(REF_max_pool, deep, SHAPE(2, 3), 3, 1, 1, 0, 2, 2, true);
    KEEP_SIZED(REF_avg_pool, image, SHAPE(3, 4), 2, 3, 1, 2, 1, 1, true, false);
    KEEP_SIZED(REF_avg_pool, image, SHAPE(12), 5, 0, 3, 0, 1, 0, true, true);
    KEEP(REF_resize_nearest, spiked, 30, 31);
    KEEP(REF_resize_bilinear, image, 5, 90, false);
    KEEP(REF_resize_bilinear, image, 26, 1, true);
    test_program(p, "pooling and resizing of", ref_dtypes[dtype].name);
}

/* As a step of lattice Boltzmann: the parts of a stack are summed, and meet those sums again. */
static void test_stacks(void)
{
    struct program *p = new_traced_program();
    for (int axis = 0; axis < 3; axis += 2) {
        int a = emit_keep(p, input(p, axis ? OPTRACE_F16 : OPTRACE_F32, SHAPE(3, 61, 70)));
        struct statement stack = {.kind = DO_stack, .operand_count = 3, .integers = {axis}};
        for (int k = 0; k < 3; k++)
            stack.operands[k] = EMIT_SHAPE(p, REF_roll, EMIT1(p, select, a, 0, k), k - 1, 1);
        int all = emit(p, stack);
        int weights = input(p, OPTRACE_F32, axis ? SHAPE(3) : SHAPE(3, 1, 1));
        int sum = emit_reduce(p, REF_sum, emit_pointwise(p, REF_mul, all, weights, 0), axis, 0);
        int rest = emit_pointwise(p, REF_sub, all, sum, 0);
        emit_keep(p, emit_reduce(p, REF_amax, rest, axis, 0));
        if (axis)
            emit_keep(p, rest);
        else
            EMIT2(p, copy, a, rest, 0);
    }
    test_program(p, "stacks that are reduced along", "the stacked axis");
}

/* As the forces between n bodies. */
static void test_pairs(void)
{
    struct program *p = new_traced_program();
    for (int axis = 0; axis < 2; axis++) {
        int places = input(p, OPTRACE_F32, axis ? SHAPE(131, 3) : SHAPE(2, 77));
        int gaps = emit_pointwise(p, REF_sub, EMIT1(p, unsqueeze, places, 1 - axis),
                                  EMIT1(p, unsqueeze, places, 2 - axis), 0);
        int lengths = emit_reduce(p, REF_sum, emit_pointwise(p, REF_abs, gaps, 0, 0), -axis, 0);
        emit_keep(p, emit_reduce(p, REF_sum, emit_pointwise(p, REF_mul, gaps, lengths, 0), 1, 0));
    }
    test_program(p, "sums over", "all pairs");
}

static void test_large(void)
{
    struct program *p = new_traced_program();
    int a = input(p, OPTRACE_F32, SHAPE(1201, 1999)), line = EMIT1(p, flatten, a, 0);
    KEEP(REF_roll, EMIT_SHAPE(p, REF_roll, a, 600, 0), 1000, 1);
    KEEP(REF_flip, line, 0);
    KEEP(REF_pad_reflect, line, 0, 100003, 5);
    KEEP(REF_reduce_axes, EMIT_SHAPE(p, REF_pad, a, 1, 1, 1), REF_amax, 0);
    KEEP_SIZED(REF_avg_pool, a, SHAPE(2, 2), 2, 2, 0, 0, 1, 1);
    test_program(p, "these ops on", "millions of elements");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    bool tests_all = getenv("OPTRACE_TEST_ALL");
    test_chains();
    test_views();
    test_stacks();
    test_pairs();
    test_empty_and_lone_elements();
    for (; first_dtype < (tests_all ? REF_DTYPES : 1); first_dtype++) {
        test_moves();
        test_several_axes();
        test_images();
    }
    if (tests_all)
        test_large();
    return tap_done();
}
