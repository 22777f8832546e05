/* Every elementwise op and cast, in every dtype, on every combination of special values. */
#include "programs/check.h"
#include "support/tap.h"

enum { TRIPLES = SPECIAL_PAIRS * SPECIAL_VALUES };

static int special_input(struct program *p, optrace_dtype dtype, int64_t length, int repeats)
{
    return emit_input(p, dtype, SHAPE(length), (struct data){DATA_SPECIAL, repeats});
}

static void test_ops(optrace_dtype dtype)
{
    struct program *p = new_traced_program();
    int a = special_input(p, dtype, SPECIAL_PAIRS, 1);
    int b = special_input(p, dtype, SPECIAL_PAIRS, SPECIAL_VALUES);
    for (int op = 0; op < REF_POINTWISE_OPS; op++)
        if (ref_pointwise_ops[op].operands < 3 && takes_case(dtype, op))
            emit_keep(p, emit_pointwise(p, (enum ref_pointwise)op, a, b, 0));
    for (int to = 0; to < REF_DTYPES; to++)
        emit_keep(p, emit_cast(p, a, (optrace_dtype)to));

    a = special_input(p, dtype, TRIPLES, 1);
    b = special_input(p, dtype, TRIPLES, SPECIAL_VALUES);
    int c = special_input(p, dtype, TRIPLES, SPECIAL_PAIRS);
    emit_keep(p, emit_pointwise(p, REF_clamp, a, b, c));
    emit_keep(p, emit_pointwise(p, REF_lerp, a, b, c));
    emit_keep(p, emit_pointwise(p, REF_where,
                                special_input(p, OPTRACE_BOOL, TRIPLES, SPECIAL_PAIRS), a, b));
    test_program(p, "elementwise ops and casts of", ref_dtypes[dtype].name);
}

/* An operand that is fixed along a row may be given its own code, such as a reciprocal. */
static void test_row_operands(void)
{
    struct program *p = new_traced_program();
    int row = special_input(p, OPTRACE_F32, SPECIAL_VALUES, 1);
    int column =
        emit_input(p, OPTRACE_F32, SHAPE(SPECIAL_VALUES, 1), (struct data){DATA_SPECIAL, 1});
    for (int op = 0; op < REF_POINTWISE_OPS; op++)
        if (ref_pointwise_ops[op].operands == 2)
            emit_keep(p, emit_pointwise(p, (enum ref_pointwise)op, row, column, 0));
    test_program(p, "binary ops on", "a row and a column");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    for (int dtype = 0; dtype < REF_DTYPES; dtype++)
        test_ops((optrace_dtype)dtype);
    test_row_operands();
    return tap_done();
}
