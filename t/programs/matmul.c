/* Matrix products: sizes that leave partial tiles, every layout, batches, vectors and dtypes. */
#include "programs/check.h"
#include "support/tap.h"

/* Sums of small values are exact; the replay, with rough ones, checks the rounding. */
static int input(struct program *p, optrace_dtype dtype, struct ref_shape shape)
{
    bool is_long = shape.sizes[0] > 1000 || shape.sizes[shape.rank - 1] > 1000;
    return emit_input(p, dtype, shape, (struct data){is_long ? DATA_SMALL : DATA_MIXED, 0});
}

static void multiply(struct program *p, optrace_dtype dtype, struct ref_shape left,
                     struct ref_shape right)
{
    int a = input(p, dtype, left);
    int b = input(p, dtype, right);
    emit_keep(p, EMIT2(p, matmul, a, b, 0));
}

static void test_sizes(void)
{
    static const int64_t sizes[][3] = {{1, 1, 1},      {2, 3, 5},    {32, 16, 64}, {67, 33, 131},
                                       {129, 7, 10},   {5, 300, 17}, {1, 19, 70},  {70, 19, 1},
                                       {3, 20011, 18}, {3, 0, 4},    {0, 3, 4},    {3, 4, 0}};
    struct program *p = new_traced_program();
    for (int i = 0; i < COUNT(sizes); i++)
        multiply(p, OPTRACE_F32, SHAPE(sizes[i][0], sizes[i][1]), SHAPE(sizes[i][1], sizes[i][2]));
    test_program(p, "matmul at", "odd, long and empty sizes");
}

static void test_layouts(void)
{
    struct program *p = new_traced_program();
    int a = input(p, OPTRACE_F32, SHAPE(37, 21));
    int b = input(p, OPTRACE_F32, SHAPE(21, 37));
    int a_turned = EMIT1(p, transpose, a, 0, 1);
    int b_turned = EMIT1(p, transpose, b, 0, 1);
    emit_keep(p, EMIT2(p, matmul, a, a_turned, 0));
    emit_keep(p, EMIT2(p, matmul, a_turned, a, 0));
    emit_keep(p, EMIT2(p, matmul, a_turned, b_turned, 0));
    int rows = EMIT1(p, slice, a, 0, 2, 37, 3);
    int columns = EMIT1(p, slice, b, 1, 1, 37, 2);
    emit_keep(p, EMIT2(p, matmul, rows, columns, 0));
    int repeated = emit_shaped(p, DO_expand, input(p, OPTRACE_F32, SHAPE(21, 1)), SHAPE(21, 18));
    emit_keep(p, EMIT2(p, matmul, a, repeated, 0));

    /* A tile that reads past its operand must not let a NaN from there into the result. */
    int spiked = emit_input(p, OPTRACE_F32, SHAPE(40, 40), (struct data){DATA_SPIKED, 40});
    int tile = EMIT1(p, narrow, spiked, 0, 3, 21);
    tile = EMIT1(p, narrow, tile, 1, 1, 21);
    emit_keep(p, EMIT2(p, matmul, tile, tile, 0));
    test_program(p, "matmul of", "transposed, strided and repeated operands");
}

static void test_batches(void)
{
    struct program *p = new_traced_program();
    multiply(p, OPTRACE_F32, SHAPE(3, 9, 5), SHAPE(3, 5, 19));
    multiply(p, OPTRACE_F32, SHAPE(2, 1, 9, 5), SHAPE(3, 5, 19));
    multiply(p, OPTRACE_F32, SHAPE(4, 9, 5), SHAPE(5, 19));
    multiply(p, OPTRACE_F32, SHAPE(2, 1, 2, 1, 3, 1, 2, 3), SHAPE(2, 1, 2, 1, 2, 3, 2));
    multiply(p, OPTRACE_F32, SHAPE(0, 9, 5), SHAPE(5, 19));
    multiply(p, OPTRACE_F32, SHAPE(37), SHAPE(37));
    multiply(p, OPTRACE_F32, SHAPE(37), SHAPE(2, 37, 19));
    multiply(p, OPTRACE_F32, SHAPE(2, 19, 37), SHAPE(37));
    test_program(p, "matmul of", "batches and vectors");
}

static void test_dtypes(void)
{
    struct program *p = new_traced_program();
    for (int dtype = 0; dtype < REF_DTYPES; dtype++)
        if (dtype != OPTRACE_BOOL)
            multiply(p, (optrace_dtype)dtype, SHAPE(11, 23), SHAPE(23, 35));
    multiply(p, OPTRACE_F16, SHAPE(3, 5003), SHAPE(5003, 17));
    test_program(p, "matmul in", "every dtype but bool");
}

static void test_epilogues(void)
{
    struct program *p = new_traced_program();
    int a = input(p, OPTRACE_F32, SHAPE(101, 21)), b = input(p, OPTRACE_F32, SHAPE(21, 139));
    int bias = input(p, OPTRACE_F32, SHAPE(139)), residual = input(p, OPTRACE_F32, SHAPE(101, 139));
    int layer = emit_pointwise(p, REF_add, EMIT2(p, matmul, a, b, 0), bias, 0);
    emit_keep(p, emit_pointwise(p, REF_add, emit_pointwise(p, REF_relu, layer, 0, 0), residual, 0));

    /* The product itself is kept too, and the rows are cut again by what is added. */
    a = input(p, OPTRACE_F32, SHAPE(3, 9, 5));
    b = input(p, OPTRACE_F32, SHAPE(3, 5, 10));
    int kept = EMIT2(p, matmul, a, b, 0);
    emit_keep(p, emit_pointwise(p, REF_mul, kept, input(p, OPTRACE_F32, SHAPE(9, 1)), 0));
    emit_keep(p, kept);

    /* An operand is overwritten before the product is read, and then by what reads it. */
    a = input(p, OPTRACE_F32, SHAPE(150, 150));
    int early = EMIT2(p, matmul, a, a, 0);
    EMIT2(p, copy, a, input(p, OPTRACE_F32, SHAPE(150)), 0);
    emit_keep(p, emit_pointwise(p, REF_sub, early, a, 0));
    EMIT2(p, copy, a, emit_pointwise(p, REF_neg, EMIT2(p, matmul, a, a, 0), 0, 0), 0);
    emit_keep(p, a);
    test_program(p, "matmul with", "epilogues");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_sizes();
    test_layouts();
    test_batches();
    test_dtypes();
    test_epilogues();
    return tap_done();
}
