/* Mixed dtypes, tensors without axes and scalars promote as in PyTorch. */
#include "programs/call.h"
#include "programs/check.h"
#include "support/tap.h"

/* Every dtype with an axis, every dtype without, and the two scalars. */
enum { KINDS = (2 * REF_DTYPES) + 2 };

static struct ref_tensor describe(int kind)
{
    if (kind >= 2 * REF_DTYPES)
        return (struct ref_tensor){.dtype = kind % 2 ? OPTRACE_I64 : OPTRACE_F64,
                                   .is_scalar = true};
    return (struct ref_tensor){.dtype = (optrace_dtype)(kind % REF_DTYPES),
                               .shape = kind < REF_DTYPES ? SHAPE(3) : RANK_0};
}

static optrace_tensor make(struct ref_tensor like)
{
    if (like.is_scalar)
        return like.dtype == OPTRACE_F64 ? optrace_scalar(1) : optrace_scalar_int(1);
    return optrace_empty(like.dtype, like.shape.rank, like.shape.sizes);
}

static bool infers_dtype(enum ref_pointwise op, int combination)
{
    struct ref_tensor described[3];
    optrace_tensor operands[3];
    optrace_scope arena = optrace_enter_arena();
    for (int i = 0, rest = combination; i < 3; i++, rest /= KINDS) {
        described[i] = describe(rest % KINDS);
        operands[i] = make(described[i]);
    }
    optrace_dtype wanted = OPTRACE_F32;
    bool allowed = ref_pointwise_dtype(op, described, &wanted);
    optrace_dtype got = optrace_dtype_of(call_pointwise(op, operands));
    optrace_status status = optrace_error() != NULL ? optrace_error()->status : OPTRACE_OK;
    optrace_clear_error();
    optrace_exit(arena);
    if (allowed ? status == OPTRACE_OK && got == wanted : status == OPTRACE_ERROR_DTYPE)
        return true;
    tap_note("%s gives %s with status %d, not %s, for", ref_pointwise_ops[op].name,
             ref_dtypes[got].name, (int)status, allowed ? ref_dtypes[wanted].name : "an error");
    for (int i = 0; i < ref_pointwise_ops[op].operands; i++)
        tap_note("  %s %s of rank %d", ref_dtypes[described[i].dtype].name,
                 described[i].is_scalar ? "scalar" : "tensor", described[i].shape.rank);
    return false;
}

static void test_result_dtypes(void)
{
    optrace_scope fake = optrace_enter_fake();
    int wrong_ops = 0;
    for (int op = 0; op < REF_POINTWISE_OPS; op++) {
        int combinations = 1;
        for (int i = 0; i < ref_pointwise_ops[op].operands; i++)
            combinations *= KINDS;
        bool right = true;
        for (int i = 0; right && i < combinations; i++)
            right = infers_dtype((enum ref_pointwise)op, i);
        wrong_ops += !right;
    }
    optrace_exit(fake);
    tap_equal(wrong_ops, 0, "every elementwise op gives or refuses each mix of dtypes");
}

/* The host computes these, so they cost no kernel. */
static void test_scalar_ops(optrace_dtype left, optrace_dtype right, const char *name)
{
    struct program *p = new_traced_program();
    for (int i = 0; i < 8; i++) {
        struct data data = {i % 2 ? DATA_SPIKED : DATA_MIXED, 2};
        int a = emit_scalar(p, left, data);
        int b = emit_scalar(p, right, data);
        int c = emit_scalar(p, left, data);
        for (int op = 0; op < REF_POINTWISE_OPS; op++)
            emit_keep(p, emit_pointwise(p, (enum ref_pointwise)op, a, b, c));
    }
    test_program(p, "every elementwise op on scalars alone:", name);
}

static void test_mixed_values(optrace_dtype dtype)
{
    static const enum ref_pointwise ops[] = {REF_add, REF_lt,      REF_mul,        REF_div,
                                             REF_eq,  REF_maximum, REF_logical_and};
    struct program *p = new_traced_program();
    struct ref_shape shape = SHAPE(SPECIAL_PAIRS);
    int a = emit_input(p, dtype, shape, (struct data){DATA_SPECIAL, 1});
    for (int kind = 0; kind < KINDS; kind++) {
        struct ref_tensor like = describe(kind);
        if (!like.is_scalar && !takes_case(like.dtype, kind / REF_DTYPES + (int)dtype))
            continue;
        /* It wraps as a u8, and rounds as an f16. */
        struct data awkward = {DATA_GIVEN, 2049.1};
        int b = 0;
        if (like.is_scalar)
            b = emit_scalar(p, like.dtype, awkward);
        else if (like.shape.rank == 0)
            b = emit_input(p, like.dtype, RANK_0, awkward);
        else
            b = emit_input(p, like.dtype, shape, (struct data){DATA_SPECIAL, SPECIAL_VALUES});
        emit_keep(p, emit_pointwise(p, ops[(kind + (int)dtype) % COUNT(ops)], a, b, 0));
    }
    int tenth = emit_scalar(p, OPTRACE_F64, (struct data){DATA_GIVEN, 0.1});
    emit_keep(p, emit_pointwise(p, REF_eq, a, tenth, 0));
    test_program(p, "every kind of operand meets a tensor of", ref_dtypes[dtype].name);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_result_dtypes();
    test_scalar_ops(OPTRACE_F64, OPTRACE_F64, "floats");
    test_scalar_ops(OPTRACE_I64, OPTRACE_I64, "integers");
    test_scalar_ops(OPTRACE_I64, OPTRACE_F64, "both");
    for (int dtype = 0; dtype < REF_DTYPES; dtype++)
        test_mixed_values((optrace_dtype)dtype);
    return tap_done();
}
