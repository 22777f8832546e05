/* Ops that make, pick, join and overwrite elements. */
#include "programs/check.h"
#include "support/tap.h"

static int input(struct program *p, optrace_dtype dtype, struct ref_shape shape)
{
    return emit_input(p, dtype, shape, (struct data){DATA_ROUGH, 0});
}

static int indices(struct program *p, optrace_dtype dtype, struct ref_shape shape, int limit)
{
    return emit_input(p, dtype, shape, (struct data){DATA_INDEX, limit});
}

static void count(struct program *p, optrace_dtype dtype, double start, double stop, double step)
{
    emit_keep(p, emit(p, (struct statement){
                             .kind = DO_arange, .dtype = dtype, .reals = {start, stop, step}}));
}

static void test_creation(void)
{
    static const enum statement_kind kinds[] = {DO_full, DO_zeros, DO_ones};
    struct program *p = new_traced_program();
    for (int dtype = 0; dtype < REF_DTYPES; dtype++)
        for (int i = 0; i < COUNT(kinds); i++)
            emit_keep(p, emit(p, (struct statement){.kind = kinds[i],
                                                    .dtype = (optrace_dtype)dtype,
                                                    .shape = SHAPE(5, 7),
                                                    .data = {DATA_ROUGH, 0}}));
    count(p, OPTRACE_F32, 0, 1, 0.1);
    count(p, OPTRACE_F32, 3, 3, 1);
    count(p, OPTRACE_F64, 5, -7.3, -0.3);
    count(p, OPTRACE_F16, 2000, 2101, 1);
    count(p, OPTRACE_I32, 40, -5.5, -2);
    count(p, OPTRACE_I64, 0x1p52, 0x1p52 + 100, 3);
    count(p, OPTRACE_I64, 1, 5.5, 2);
    count(p, OPTRACE_U8, 3, 256, 7);
    test_program(p, "full, zeros, ones and arange in", "every dtype");
}

static void test_indexing(void)
{
    struct program *p = new_traced_program();
    for (int dtype = 0; dtype < REF_DTYPES; dtype++) {
        int axis = dtype % 3;
        int t = input(p, (optrace_dtype)dtype, SHAPE(6, 7, 19));
        int limit = (int)p->results[t].shape.sizes[axis];
        struct ref_shape shape = SHAPE(5, 7, 18);
        shape.sizes[axis] = 23;
        int index = indices(p, dtype % 2 ? OPTRACE_I32 : OPTRACE_I64, shape, limit);
        emit_keep(p, EMIT2(p, gather, t, index, axis));
    }
    int t = input(p, OPTRACE_F32, SHAPE(35, 9, 19));
    t = EMIT1(p, transpose, t, 0, 1);
    int index = indices(p, OPTRACE_I64, SHAPE(21), 9);
    for (int axis = -3; axis < 0; axis++)
        emit_keep(p, EMIT2(p, index_select, t, index, axis));
    int none = indices(p, OPTRACE_I64, SHAPE(0), 9);
    emit_keep(p, EMIT2(p, index_select, t, none, 1));
    int labels = indices(p, OPTRACE_U8, SHAPE(7, 5), 19);
    emit_keep(p, EMIT1(p, one_hot, labels, 19));
    test_program(p, "gather, index_select and one_hot along", "each axis");
}

static void test_indexing_without_axes(void)
{
    struct program *p = new_traced_program();
    int point = input(p, OPTRACE_F32, RANK_0), line = input(p, OPTRACE_I32, SHAPE(9));
    int zero = indices(p, OPTRACE_I64, RANK_0, 1), zeros = indices(p, OPTRACE_I32, SHAPE(5), 1);
    int one_zero = indices(p, OPTRACE_I64, SHAPE(1), 1), place = indices(p, OPTRACE_I64, RANK_0, 9);
    emit_keep(p, EMIT2(p, gather, point, zero, 0));
    emit_keep(p, EMIT2(p, gather, point, zeros, -1));
    emit_keep(p, EMIT2(p, gather, line, place, 0));
    emit_keep(p, EMIT2(p, index_select, point, zero, 0));
    emit_keep(p, EMIT2(p, index_select, point, one_zero, -1));
    emit_keep(p, EMIT2(p, index_select, line, place, 0));
    test_program(p, "gather and index_select on", "rank 0");
}

static void test_joining(void)
{
    struct program *p = new_traced_program();
    int a = input(p, OPTRACE_F32, SHAPE(19, 19));
    int turned = EMIT1(p, transpose, a, 0, 1);
    int none = input(p, OPTRACE_F32, SHAPE(19, 0));
    int bytes = input(p, OPTRACE_U8, SHAPE(19, 3));
    emit_keep(p, EMIT2(p, cat, a, turned, 0));
    emit_keep(p, emit(p, (struct statement){.kind = DO_cat,
                                            .operand_count = 4,
                                            .operands = {bytes, none, a, bytes},
                                            .integers = {-1}}));
    int halves = input(p, OPTRACE_F16, SHAPE(19, 3));
    emit_keep(p, EMIT2(p, stack, bytes, halves, -1));
    int truth = input(p, OPTRACE_BOOL, RANK_0);
    int number = input(p, OPTRACE_I64, RANK_0);
    emit_keep(p, EMIT2(p, stack, truth, number, 0));
    test_program(p, "cat and stack of", "strided, empty and mixed parts");
}

/* Large enough that one work-item could overwrite what another has yet to read. */
static void test_overlapping_copies(void)
{
    enum { SIDE = 331, LENGTH = SIDE * SIDE };
    struct program *p = new_traced_program();
    for (int forwards = 0; forwards < 2; forwards++) {
        int line = emit_keep(p, input(p, OPTRACE_I32, SHAPE(LENGTH)));
        int dst = EMIT1(p, narrow, line, 0, forwards, LENGTH - 1);
        int src = EMIT1(p, narrow, line, 0, 1 - forwards, LENGTH - 1);
        EMIT2(p, copy, dst, src, 0);
    }
    int square = emit_keep(p, input(p, OPTRACE_F32, SHAPE(SIDE, SIDE)));
    int turned = EMIT1(p, transpose, square, 0, 1);
    EMIT2(p, copy, square, turned, 0);
    int row = EMIT1(p, select, square, 0, 7);
    int difference = emit_pointwise(p, REF_sub, square, row, 0);
    EMIT2(p, copy, square, difference, 0);
    test_program(p, "a copy reads its source", "before it writes");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_creation();
    test_indexing();
    test_indexing_without_axes();
    test_joining();
    test_overlapping_copies();
    return tap_done();
}
