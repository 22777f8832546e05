/* Scatters and segment reductions of every dtype, along each axis and through views. The sizes are
 * such that the larger ones need several chunks. t/conformance/scatter.c has errors and costs. */
#include <stdlib.h>

#include "programs/check.h"
#include "support/tap.h"

static int input(struct program *p, optrace_dtype dtype, struct ref_shape shape)
{
    return emit_input(p, dtype, shape, (struct data){DATA_MIXED, 0});
}

static int indices(struct program *p, int which, struct ref_shape shape, int64_t limit)
{
    return emit_input(p, which % 2 ? OPTRACE_I32 : OPTRACE_I64, shape,
                      (struct data){DATA_INDEX, (double)limit});
}

static int offsets(struct program *p, int which, int64_t segments, int64_t length)
{
    return emit_input(p, which % 2 ? OPTRACE_I32 : OPTRACE_I64, SHAPE(segments + 1),
                      (struct data){DATA_OFFSETS, (double)length});
}

struct case_shape {
    struct ref_shape target;
    int64_t length;
    int axis;
    bool moves_slices;
};

static void add_scatter(struct program *p, optrace_dtype dtype, int merge, struct case_shape c)
{
    struct ref_shape shape = c.target;
    int axis = ref_axis(c.axis, shape.rank);
    shape.sizes[axis] = c.length;
    int a = input(p, dtype, c.target), source = input(p, dtype, shape);
    int index = indices(p, p->count / 5 + merge, c.moves_slices ? SHAPE(c.length) : shape,
                        c.target.sizes[axis]);
    emit_keep(p, emit_scatter(p, c.moves_slices, merge, a, c.axis, index, source));
}

static void add_segments(struct program *p, optrace_dtype dtype, int merge, struct case_shape c)
{
    struct ref_shape shape = c.target;
    int axis = ref_axis(c.axis, shape.rank);
    shape.sizes[axis] = c.length;
    int a = input(p, dtype, shape), marks = offsets(p, merge, c.target.sizes[axis], c.length);
    emit_keep(p, EMIT2(p, segments, a, marks, c.axis, merge % REF_KEEP_LAST));
}

/* By default each dtype and each shape meets only some of the others. */
static void test_dtypes_and_shapes(bool is_full)
{
    const struct case_shape shapes[] = {
        {SHAPE(23), 301, 0, false},     {SHAPE(5, 7, 19), 11, 1, false},
        {SHAPE(9, 37), 150, 0, true},   {SHAPE(3, 700), 40, -1, false},
        {SHAPE(2, 6, 3), 45, -2, true}, {SHAPE(1), 77, 0, true},
        {SHAPE(50), 40001, 0, true},    {SHAPE(3001), 170, 0, false},
        {SHAPE(40, 1100), 33, 0, true}, {SHAPE(300, 2), 2500, 0, false}};
    for (int dtype = 0; dtype < REF_DTYPES; dtype++) {
        struct program *p = new_traced_program();
        for (int i = 0; i < COUNT(shapes) * REF_MERGES; i++) {
            int shape = i / REF_MERGES, merge = i % REF_MERGES;
            if (!is_full && ((shape + dtype) % 4 || merge != (shape / 2 + dtype) % REF_MERGES))
                continue;
            add_scatter(p, (optrace_dtype)dtype, merge, shapes[shape]);
            if (merge != REF_KEEP_LAST || !is_full)
                add_segments(p, (optrace_dtype)dtype, merge, shapes[shape]);
        }
        test_program(p, "scatters and segments of", ref_dtypes[dtype].name);
    }
}

static void test_special_values(void)
{
    struct program *p = new_traced_program();
    int a = emit_input(p, OPTRACE_F32, SHAPE(64), (struct data){DATA_SPIKED, 4});
    int source = emit_input(p, OPTRACE_F32, SHAPE(200), (struct data){DATA_SPIKED, 8});
    int index = indices(p, 0, SHAPE(200), 50), marks = offsets(p, 1, 60, 200);
    for (int merge = 0; merge < REF_KEEP_LAST; merge++) {
        emit_keep(p, emit_scatter(p, false, merge, a, 0, index, source));
        emit_keep(p, EMIT2(p, segments, source, marks, 0, merge));
    }
    test_program(p, "they carry", "NaN, infinities and the signs of zeros");
}

static void test_views(void)
{
    struct program *p = new_traced_program();
    int a = EMIT1(p, transpose, input(p, OPTRACE_F32, SHAPE(9, 6, 20)), 0, 2);
    int source = EMIT1(p, slice, input(p, OPTRACE_F32, SHAPE(62, 7, 9)), 0, 1, 62, 2);
    /* The index covers only a part of each of the others. */
    int index = EMIT1(p, transpose, indices(p, 0, SHAPE(5, 30, 8), 20), 0, 1);
    emit_keep(p, emit_scatter(p, false, REF_ADD_UP, a, 0, index, source));
    int scalar = emit_scalar(p, OPTRACE_F64, (struct data){DATA_SMALL, 0});
    emit_keep(p, emit_scatter(p, false, REF_KEEP_LAST, a, 0, index, scalar));
    int marks = EMIT1(p, slice, offsets(p, 0, 12, 31), 0, 0, 13, 2);
    emit_keep(p, EMIT2(p, segments, source, marks, 0, REF_ADD_UP));
    int row = emit_shaped(p, DO_expand, input(p, OPTRACE_F32, SHAPE(1, 9)), SHAPE(31, 9));
    emit_keep(p, EMIT2(p, segments, row, marks, 0, REF_KEEP_LARGEST));
    test_program(p, "they take", "transposed, strided, expanded and partly used tensors");
}

static void test_empty_and_rank_0(void)
{
    struct program *p = new_traced_program();
    add_scatter(p, OPTRACE_F32, REF_ADD_UP, (struct case_shape){SHAPE(4, 3), 0, 0, true});
    add_scatter(p, OPTRACE_F32, REF_KEEP_LAST, (struct case_shape){SHAPE(4, 0), 2, 0, false});
    add_segments(p, OPTRACE_F32, REF_KEEP_LARGEST, (struct case_shape){SHAPE(4, 3), 0, 0, true});
    add_segments(p, OPTRACE_I32, REF_ADD_UP, (struct case_shape){SHAPE(0), 5, 0, true});
    add_segments(p, OPTRACE_I32, REF_ADD_UP, (struct case_shape){SHAPE(3, 0), 5, 0, true});
    int point = input(p, OPTRACE_F32, RANK_0), zero = indices(p, 0, RANK_0, 1);
    emit_keep(p, emit_scatter(p, false, REF_ADD_UP, point, 0, zero, point));
    emit_keep(p, emit_scatter(p, true, REF_ADD_UP, point, -1, zero, point));
    test_program(p, "they take", "empty tensors, and those of rank 0");
}

static int add_to(struct program *p, int a, int index, int source)
{
    return emit_scatter(p, true, REF_ADD_UP, a, 0, index, source);
}

/* Each of these may, or just may not, update its target in place. */
static void test_updates(void)
{
    struct program *p = new_traced_program();
    int index = indices(p, 0, SHAPE(40), 40), source = input(p, OPTRACE_F32, SHAPE(40, 5)), a[6];
    for (int i = 0; i < COUNT(a); i++)
        a[i] = emit_keep(p, input(p, OPTRACE_F32, SHAPE(40, 5)));
    EMIT2(p, copy, a[0], add_to(p, add_to(p, a[0], index, source), index, source), 0);
    EMIT2(p, copy, a[1], add_to(p, a[1], index, a[1]), 0);
    EMIT2(p, copy, a[2], add_to(p, a[2], index, EMIT2(p, index_select, a[2], index, 0)), 0);
    int updated = add_to(p, a[3], index, source);
    emit_keep(p, emit_reduce(p, REF_sum, a[3], 0, 0));
    EMIT2(p, copy, a[3], updated, 0);
    int low = EMIT1(p, narrow, a[4], 1, 0, 4), high = EMIT1(p, narrow, a[4], 1, 1, 4);
    EMIT2(p, copy, high, add_to(p, low, index, EMIT1(p, narrow, source, 1, 0, 4)), 0);
    int doubled = emit_pointwise(p, REF_add, a[5], a[5], 0);
    EMIT2(p, copy, a[5], add_to(p, source, index, source), 0);
    emit_keep(p, emit_pointwise(p, REF_neg, doubled, 0, 0));
    test_program(p, "a result that is copied back", "sees the old values");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_dtypes_and_shapes(getenv("OPTRACE_TEST_ALL"));
    test_special_values();
    test_views();
    test_empty_and_rank_0();
    test_updates();
    return tap_done();
}
