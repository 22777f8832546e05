/* Arithmetic on sizes. */
#include "api/call.h"

#include "core/arithmetic.h"
#include "trace/sym.h"

#include <inttypes.h>

#define NO_SYM ((optrace_sym){0})

static optrace_sym sym_of(const struct context *context, int64_t value)
{
    return context->observer ? ot_sym_traced(value) : ot_sym_constant(value);
}

static optrace_sym result_of(const struct context *context, optrace_sym a, optrace_sym b,
                             int64_t value, bool has_overflowed)
{
    if (has_overflowed) {
        ot_fail(FAIL_LIMIT, "with %" PRId64 " and %" PRId64 ", the result does not fit in 64 bits",
                ot_sym_concrete(a), ot_sym_concrete(b));
        return NO_SYM;
    }
    return sym_is_constant(a.id) && sym_is_constant(b.id) ? ot_sym_constant(value)
                                                          : sym_of(context, value);
}

optrace_sym ot_op_size_sym(struct context *context, struct tensor *t, int axis)
{
    return ot_check_real_axis(&axis, t->geometry.rank) ? sym_of(context, t->geometry.shape[axis])
                                                       : NO_SYM;
}

optrace_sym ot_op_numel_sym(struct context *context, struct tensor *t)
{
    return sym_of(context, geometry_elements(&t->geometry));
}

void ot_op_mark_dynamic(struct tensor *t, int axis)
{
    if (ot_check_real_axis(&axis, t->geometry.rank))
        t->dynamic_axes |= (uint8_t)(1U << axis);
}

optrace_sym ot_op_sym_const(struct context *context, int64_t value)
{
    (void)context;
    return ot_sym_constant(value);
}

optrace_sym ot_op_sym_add(struct context *context, optrace_sym a, optrace_sym b)
{
    int64_t sum;
    bool has_overflowed = __builtin_add_overflow(ot_sym_concrete(a), ot_sym_concrete(b), &sum);
    return result_of(context, a, b, sum, has_overflowed);
}

optrace_sym ot_op_sym_sub(struct context *context, optrace_sym a, optrace_sym b)
{
    int64_t rest;
    bool has_overflowed = __builtin_sub_overflow(ot_sym_concrete(a), ot_sym_concrete(b), &rest);
    return result_of(context, a, b, rest, has_overflowed);
}

optrace_sym ot_op_sym_mul(struct context *context, optrace_sym a, optrace_sym b)
{
    int64_t product;
    bool has_overflowed = __builtin_mul_overflow(ot_sym_concrete(a), ot_sym_concrete(b), &product);
    return result_of(context, a, b, product, has_overflowed);
}

static optrace_sym divide(struct context *context, optrace_sym a, optrace_sym b, bool wants_rest)
{
    int64_t dividend = ot_sym_concrete(a), divisor = ot_sym_concrete(b);
    if (divisor == 0) {
        ot_fail_with_hint(FAIL_ARGUMENT, "optrace_sym_max can keep a divisor above 0",
                          "%" PRId64 " is divided by 0", dividend);
        return NO_SYM;
    }
    if (dividend == INT64_MIN && divisor == -1)
        return result_of(context, a, b, 0, !wants_rest);
    int64_t rest = dividend % divisor;
    bool was_rounded_up = rest && (rest < 0) != (divisor < 0);
    if (wants_rest)
        return result_of(context, a, b, was_rounded_up ? rest + divisor : rest, false);
    return result_of(context, a, b, dividend / divisor - was_rounded_up, false);
}

optrace_sym ot_op_sym_floordiv(struct context *context, optrace_sym a, optrace_sym b)
{
    return divide(context, a, b, false);
}

optrace_sym ot_op_sym_mod(struct context *context, optrace_sym a, optrace_sym b)
{
    return divide(context, a, b, true);
}

optrace_sym ot_op_sym_min(struct context *context, optrace_sym a, optrace_sym b)
{
    return result_of(context, a, b, min_i64(ot_sym_concrete(a), ot_sym_concrete(b)), false);
}

optrace_sym ot_op_sym_max(struct context *context, optrace_sym a, optrace_sym b)
{
    return result_of(context, a, b, max_i64(ot_sym_concrete(a), ot_sym_concrete(b)), false);
}

bool ot_op_sym_eq(struct context *context, optrace_sym a, optrace_sym b)
{
    (void)context;
    return ot_sym_concrete(a) == ot_sym_concrete(b);
}

bool ot_op_sym_lt(struct context *context, optrace_sym a, optrace_sym b)
{
    (void)context;
    return ot_sym_concrete(a) < ot_sym_concrete(b);
}

int64_t ot_op_sym_value(struct context *context, optrace_sym size)
{
    (void)context;
    return ot_sym_concrete(size);
}
