/* The scalar op handler that gives C's undefined cases the meaning that primitives.def states. */
#include "scalar/scalar.h"

static struct scalar_handler *inner_of(struct scalar_handler *handler)
{
    return ((struct guarding_handler *)handler)->inner;
}

static struct scalar constant(struct scalar_handler *handler, optrace_dtype type,
                              union number value)
{
    return inner_of(handler)->constant(inner_of(handler), type, value);
}

static struct scalar whole(struct scalar_handler *inner, optrace_dtype type, int64_t value)
{
    return inner->constant(inner, type, (union number){.whole = value});
}

/* Gives 0 for NaN, and for a magnitude of `limit` or more. */
static struct scalar truncate_below(struct scalar_handler *inner, struct scalar value, double limit,
                                    optrace_dtype to)
{
    struct scalar magnitude = APPLY(inner, FABS, value);
    struct scalar fits = APPLY(inner, LT, magnitude, ot_scalar_literal(inner, value.type, limit));
    struct scalar safe = APPLY(inner, SELECT, fits, value, ot_scalar_literal(inner, value.type, 0));
    return inner->cast(inner, safe, to);
}

static struct scalar saturate(struct scalar_handler *inner, struct scalar value, optrace_dtype to)
{
    int64_t lowest = dtype_lowest(to);
    struct scalar low = ot_scalar_literal(inner, value.type, (double)lowest);
    struct scalar high = ot_scalar_literal(inner, value.type, -(double)lowest);
    struct scalar result = truncate_below(inner, value, -(double)lowest, to);
    struct scalar too_low = APPLY(inner, LE, value, low);
    result = APPLY(inner, SELECT, too_low, whole(inner, to, lowest), result);
    struct scalar too_high = APPLY(inner, LE, high, value);
    return APPLY(inner, SELECT, too_high, whole(inner, to, dtype_highest(to)), result);
}

/* An i32 with the low byte of the saturated i64, to which vectors convert slowly. An f32 that is
 * too large for an i32 is a multiple of 256. */
static struct scalar low_byte(struct scalar_handler *inner, struct scalar value)
{
    struct scalar result = truncate_below(inner, value, 0x1p31, OPTRACE_I32);
    struct scalar too_high = APPLY(inner, LE, ot_scalar_literal(inner, value.type, 0x1p63), value);
    return APPLY(inner, SELECT, too_high, whole(inner, OPTRACE_I32, -1), result);
}

static struct scalar cast(struct scalar_handler *handler, struct scalar value, optrace_dtype to)
{
    struct scalar_handler *inner = inner_of(handler);
    if (value.type == OPTRACE_F32 && dtype_is_integer(to) && dtype_bytes(to) == 1)
        value = low_byte(inner, value);
    else if (dtype_is_float(value.type) && dtype_is_integer(to))
        value = saturate(inner, value, dtype_saturated(to));
    return inner->cast(inner, value, to);
}

/* Dividing by 0 or -1 can trap. For both, a * b is the quotient and 0 the remainder. */
static struct scalar divide(struct scalar_handler *inner, enum primitive primitive, struct scalar a,
                            struct scalar b)
{
    struct scalar traps = APPLY(inner, EQ, b, whole(inner, b.type, 0));
    if (dtype_kind(b.type) == DTYPE_SIGNED) {
        struct scalar is_minus_one = APPLY(inner, EQ, b, whole(inner, b.type, -1));
        traps = APPLY(inner, OR, traps, is_minus_one);
    }
    struct scalar divisor = APPLY(inner, SELECT, traps, whole(inner, b.type, 1), b);
    struct scalar result = inner->apply(inner, primitive, (struct scalar[]){a, divisor});
    if (primitive == PRIMITIVE_REM)
        return result;
    return APPLY(inner, SELECT, traps, APPLY(inner, MUL, a, b), result);
}

static struct scalar shift(struct scalar_handler *inner, enum primitive primitive, struct scalar a,
                           struct scalar count)
{
    struct scalar zero = whole(inner, a.type, 0);
    struct scalar most = whole(inner, a.type, 8 * dtype_bytes(a.type) - 1);
    struct scalar is_positive = APPLY(inner, LE, zero, count);
    struct scalar is_small = APPLY(inner, LE, count, most);
    struct scalar fits = APPLY(inner, AND, is_positive, is_small);
    struct scalar limited = APPLY(inner, SELECT, fits, count, most);
    struct scalar result = inner->apply(inner, primitive, (struct scalar[]){a, limited});
    bool keeps_sign = primitive == PRIMITIVE_SHR && dtype_kind(a.type) == DTYPE_SIGNED;
    if (keeps_sign)
        return result;
    /* A mask, because compilers branch on a choice that is the same in all lanes. */
    struct scalar mask = APPLY(inner, SELECT, fits, APPLY(inner, NOT, zero), zero);
    return APPLY(inner, AND, result, mask);
}

static struct scalar apply(struct scalar_handler *handler, enum primitive primitive,
                           const struct scalar *operands)
{
    struct scalar_handler *inner = inner_of(handler);
    if ((primitive == PRIMITIVE_DIV || primitive == PRIMITIVE_REM) &&
        !dtype_is_float(operands[0].type))
        return divide(inner, primitive, operands[0], operands[1]);
    if (primitive == PRIMITIVE_SHL || primitive == PRIMITIVE_SHR)
        return shift(inner, primitive, operands[0], operands[1]);
    return inner->apply(inner, primitive, operands);
}

struct guarding_handler ot_guarding_handler(struct scalar_handler *inner)
{
    return (struct guarding_handler){{constant, cast, apply}, inner};
}
