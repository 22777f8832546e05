/* Scans, sorts and searches: every dtype and axis, and lines of every proportion. */
#include <stdlib.h>

#include "programs/check.h"
#include "programs/line_ops.h"
#include "support/tap.h"

static bool runs_all;

/* With no sweep, each case takes every `sparseness`th op, and the next case others. */
static void emit_ops(struct program *p, int t, int axis, int sparseness)
{
    static int turn;
    int64_t length = p->results[t].shape.sizes[axis];
    turn++;
    for (int op = 0; op < REF_searchsorted; op++) {
        int64_t option = op >= REF_top_values ? (length + 6) / 7 : (op + turn) % 2;
        if (runs_all || (op + turn) % sparseness == 0)
            emit_keep(p, emit_line_op(p, (enum ref_line_op)op, t, axis, option));
    }
}

static void test_dtype(optrace_dtype dtype)
{
    struct program *p = new_traced_program();
    int t = emit_input(p, dtype, SHAPE(41, 37), (struct data){DATA_SPIKED, 150});
    emit_ops(p, t, 1, 4);
    if (runs_all)
        emit_ops(p, t, 0, 1);
    if (runs_all || dtype % 3 == 0)
        emit_keep(p, emit_search(p, emit_line_op(p, REF_sort, t, -1, false), t, dtype % 2));
    test_program(p, "scans and sorts of", ref_dtypes[dtype].name);
}

static void test_shape(struct ref_shape shape, int axis, const char *name)
{
    struct program *p = new_traced_program();
    emit_ops(p, emit_input(p, OPTRACE_F32, shape, (struct data){DATA_SMALL, 0}), axis, 5);
    test_program(p, "scans and sorts along", name);
}

static void test_empty(void)
{
    struct program *p = new_traced_program();
    int t = emit_input(p, OPTRACE_F32, SHAPE(3, 0), (struct data){DATA_SMALL, 0});
    int values = emit_input(p, OPTRACE_F32, SHAPE(3, 4), (struct data){DATA_SMALL, 0});
    emit_ops(p, t, 0, 1);
    emit_ops(p, t, 1, 1);
    emit_keep(p, emit_line_op(p, REF_top_values, values, 1, 0));
    emit_keep(p, emit_search(p, values, t, false));
    emit_keep(p, emit_search(p, t, values, false));
    test_program(p, "scans, sorts and searches of", "no elements");
}

/* NaNs, infinities and both zeros, several times over, in both directions. */
static void test_special_values(optrace_dtype dtype)
{
    struct program *p = new_traced_program();
    int t = emit_input(p, dtype, SHAPE(3, 200), (struct data){DATA_SPECIAL, 1});
    int sorted = emit_keep(p, emit_line_op(p, REF_sort, t, 1, false));
    emit_keep(p, emit_line_op(p, REF_argsort, t, 1, true));
    emit_keep(p, emit_search(p, sorted, t, true));
    test_program(p, "sorting the special values of", ref_dtypes[dtype].name);
}

/* Small values sum exactly and are crowded with ties, and rough ones use every byte of a key. */
static void test_long(optrace_dtype dtype, struct ref_shape shape, int axis, const char *name)
{
    struct program *p = new_traced_program();
    int small = emit_input(p, dtype, shape, (struct data){DATA_SMALL, 0});
    int mixed = emit_input(p, dtype, shape, (struct data){DATA_MIXED, 0});
    emit_keep(p, emit_line_op(p, REF_cumsum, small, axis, 0));
    emit_keep(p, emit_line_op(p, REF_argsort, mixed, axis, false));
    emit_keep(p, emit_line_op(p, REF_top_indices, mixed, axis, 40));
    if (runs_all) {
        int spiked = emit_input(p, dtype, shape, (struct data){DATA_SPIKED, 6000});
        emit_keep(p, emit_line_op(p, REF_cummax, mixed, axis, 0));
        emit_keep(p, emit_line_op(p, REF_logcumsumexp, small, axis, 0));
        emit_keep(p, emit_line_op(p, REF_sort, spiked, axis, true));
        emit_keep(p, emit_line_op(p, REF_top_values, spiked, axis, 4000));
        emit_keep(p, emit_line_op(p, REF_top_indices, mixed, axis, 20000));
    }
    test_program(p, "scans and sorts along", name);
}

/* The transpose cuts the scanned axis in two, so that its elements have no one stride. */
static void test_inlined_producers(void)
{
    struct program *p = new_traced_program();
    int t = emit_input(p, OPTRACE_F32, SHAPE(6, 7, 9), (struct data){DATA_SMALL, 0});
    int turned = EMIT1(p, transpose, t, 1, 2);
    int flat =
        emit_shaped(p, DO_reshape, emit_pointwise(p, REF_mul, turned, turned, 0), SHAPE(6, 63));
    int row = emit_input(p, OPTRACE_F32, SHAPE(63), (struct data){DATA_SMALL, 0});
    emit_keep(p, emit_line_op(p, REF_cumsum, emit_pointwise(p, REF_add, flat, row, 0), 1, 0));
    int index = emit_input(p, OPTRACE_I32, SHAPE(50), (struct data){DATA_INDEX, 63});
    emit_keep(p, emit_line_op(p, REF_argsort, EMIT2(p, index_select, row, index, 0), 0, true));
    emit_keep(p, emit_line_op(p, REF_cumsum, emit_shaped(p, DO_expand, row, SHAPE(30, 63)), 0, 0));
    test_program(p, "scans and sorts of", "computed, gathered and repeated elements");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    runs_all = getenv("OPTRACE_TEST_ALL");
    for (int dtype = 0; dtype < REF_DTYPES; dtype++)
        test_dtype((optrace_dtype)dtype);
    test_special_values(OPTRACE_F32);
    test_special_values(OPTRACE_F64);
    test_special_values(OPTRACE_I64);
    test_shape(SHAPE(19, 5, 70), 0, "the first axis");
    test_shape(SHAPE(7, 150, 3), 1, "a middle axis");
    test_shape(SHAPE(300, 3), 1, "short rows");
    test_shape(SHAPE(35, 1), 1, "an axis of length 1");
    test_empty();
    test_inlined_producers();
    test_long(OPTRACE_F32, SHAPE(runs_all ? 300007 : 40009), 0, "one long row");
    test_long(OPTRACE_I64, SHAPE(runs_all ? 140009 : 17011, 2), 0, "a few long columns");
    if (runs_all)
        test_long(OPTRACE_F64, SHAPE(3, 100003), 1, "a few long rows");
    return tap_done();
}
