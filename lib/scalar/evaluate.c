/* The scalar op handler that computes on the host, for ops on scalars alone. */
#include "scalar/scalar.h"

#include <math.h>

static struct scalar constant(struct scalar_handler *handler, optrace_dtype type,
                              union number value)
{
    (void)handler;
    return (struct scalar){.type = type, .number = value};
}

static struct scalar cast(struct scalar_handler *handler, struct scalar value, optrace_dtype to)
{
    return constant(handler, dtype_computed(to), ot_number_convert(value.number, value.type, to));
}

static double apply_real(enum primitive primitive, double a, double b)
{
    switch (primitive) {
    case PRIMITIVE_ADD:
        return a + b;
    case PRIMITIVE_SUB:
        return a - b;
    case PRIMITIVE_MUL:
        return a * b;
    case PRIMITIVE_DIV:
        return a / b;
    case PRIMITIVE_REM:
        return fmod(a, b);
    case PRIMITIVE_NEG:
        return -a;
    case PRIMITIVE_LT:
        return a < b;
    case PRIMITIVE_LE:
        return a <= b;
    case PRIMITIVE_EQ:
        return a == b;
    case PRIMITIVE_NE:
        return a != b;
#define CALL_1(name) name(a)
#define CALL_2(name) name(a, b)
#define OPERATOR(NAME, name, arity)
#define MATH(NAME, name, arity) \
    case PRIMITIVE_##NAME:      \
        return CALL_##arity(name);
#include "primitives.def"
    default:
        return NAN;
    }
}

static uint64_t whole_power(uint64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t power = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base *= base)
        if (bits & 1)
            power *= base;
    return power;
}

/* Unsigned, so that overflow wraps. */
static uint64_t apply_whole(enum primitive primitive, int64_t a, int64_t b)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (primitive) {
    case PRIMITIVE_ADD:
        return x + y;
    case PRIMITIVE_SUB:
        return x - y;
    case PRIMITIVE_MUL:
        return x * y;
    case PRIMITIVE_DIV:
        return b == 0 || b == -1 ? x * y : (uint64_t)(a / b);
    case PRIMITIVE_REM:
        return b == 0 || b == -1 ? 0 : (uint64_t)(a % b);
    case PRIMITIVE_NEG:
        return -x;
    case PRIMITIVE_LT:
        return a < b;
    case PRIMITIVE_LE:
        return a <= b;
    case PRIMITIVE_EQ:
        return a == b;
    case PRIMITIVE_NE:
        return a != b;
    case PRIMITIVE_AND:
        return x & y;
    case PRIMITIVE_OR:
        return x | y;
    case PRIMITIVE_XOR:
        return x ^ y;
    case PRIMITIVE_NOT:
        return ~x;
    case PRIMITIVE_SHL:
        return y < 64 ? x << y : 0;
    case PRIMITIVE_SHR:
        return (uint64_t)(a >> (y < 64 ? y : 63));
    case PRIMITIVE_IPOW:
        return whole_power(x, b);
    default:
        return 0;
    }
}

static struct scalar apply(struct scalar_handler *handler, enum primitive primitive,
                           const struct scalar *operands)
{
    if (primitive == PRIMITIVE_SELECT)
        return operands[operands[0].number.whole ? 1 : 2];
    if (primitive == PRIMITIVE_MAD)
        return APPLY(handler, ADD, APPLY(handler, MUL, operands[0], operands[1]), operands[2]);
    optrace_dtype type = ot_primitive_result(primitive, operands);
    union number a = operands[0].number, b = operands[ot_primitives[primitive].arity - 1].number;
    struct scalar result = {.type = OPTRACE_F64};
    if (dtype_is_float(operands[0].type)) {
        result.number.real = apply_real(primitive, a.real, b.real);
    } else {
        uint64_t bits = apply_whole(primitive, a.whole, b.whole);
        result.type = OPTRACE_I64;
        result.number.whole = (int64_t)(type == OPTRACE_BOOL ? bits & 1 : bits);
    }
    return cast(handler, result, type);
}

struct scalar_handler ot_evaluator = {constant, cast, apply};
