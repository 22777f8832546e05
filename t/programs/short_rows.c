/* Many short rows, which a CPU deals out to its lanes. Eager calls have one kernel for every
 * length, and a trace has one for each. */
#include "programs/check.h"
#include "support/tap.h"

static void test_length(int64_t length, optrace_dtype dtype, unsigned runs)
{
    struct program *p = new_traced_program();
    struct data data = {DATA_SMALL, 0};
    int64_t rows = 1000 + length;
    int t = emit_input(p, dtype, SHAPE(rows, length), data);
    int wider = emit_input(p, dtype, SHAPE(rows, length + 3), data);
    int column = emit_input(p, dtype, SHAPE(rows, 1), data);
    emit_keep(p, emit_pointwise(p, REF_mul, t, column, 0));
    emit_keep(p, emit_reduce(p, REF_sum, EMIT1(p, narrow, wider, 1, 3, length), 1, 0));
    emit_keep(p, emit_pointwise(p, REF_sub, t, emit_reduce(p, REF_amax, t, 0, 0), 0));
    emit_keep(p, emit_reduce(p, REF_softmax, t, 1, 0));
    emit_keep(p, EMIT1(p, clone, EMIT1(p, transpose, t, 0, 1), 0));
    tap_ok(check_program(p, runs, &(struct tally){0}), "%s rows of %d, %s", ref_dtypes[dtype].name,
           (int)length, runs == RUN_EAGER ? "eager" : "traced");
    free_program(p);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    for (int64_t length = 2; length <= 33; length += length < 9 ? 1 : 4)
        test_length(length, OPTRACE_F32, RUN_EAGER);
    test_length(3, OPTRACE_F32, RUN_TRACED);
    test_length(10, OPTRACE_U8, RUN_TRACED);
    return tap_done();
}
