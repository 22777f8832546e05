#include "scalar/scalar.h"

#include <math.h>

const struct primitive_info ot_primitives[PRIMITIVE_COUNT] = {
#define OPERATOR(NAME, name, arity) {#name, arity, false},
#define MATH(NAME, name, arity) {#name, arity, true},
#include "primitives.def"
#undef OPERATOR
#undef MATH
};

struct scalar ot_scalar_literal(struct scalar_handler *handler, optrace_dtype type, double value)
{
    union number number = ot_number_convert((union number){.real = value}, OPTRACE_F64, type);
    return handler->constant(handler, type, number);
}

optrace_dtype ot_primitive_result(enum primitive primitive, const struct scalar *operands)
{
    switch (primitive) {
    case PRIMITIVE_LT:
    case PRIMITIVE_LE:
    case PRIMITIVE_EQ:
    case PRIMITIVE_NE:
        return OPTRACE_BOOL;
    case PRIMITIVE_SELECT:
        return operands[1].type;
    default:
        return operands[0].type;
    }
}

int ot_primitive_cost(enum primitive primitive, optrace_dtype type)
{
    switch (primitive) {
    case PRIMITIVE_FABS:
    case PRIMITIVE_COPYSIGN:
    case PRIMITIVE_FLOOR:
    case PRIMITIVE_CEIL:
    case PRIMITIVE_RINT:
    case PRIMITIVE_TRUNC:
        return 1;
    case PRIMITIVE_DIV:
    case PRIMITIVE_SQRT:
        return dtype_is_float(type) ? 12 : 100;
    case PRIMITIVE_EXP:
    case PRIMITIVE_LOG:
    case PRIMITIVE_ERF:
    case PRIMITIVE_TANH:
        return 24;
    case PRIMITIVE_REM:
    case PRIMITIVE_IPOW:
    case PRIMITIVE_THREEFRY:
        return 100;
    default:
        return ot_primitives[primitive].is_math ? 60 : 1;
    }
}

union number ot_reduction_identity(enum op op, optrace_dtype type)
{
    enum op_identity identity = ot_ops[op].identity;
    bool is_bound = identity == IDENTITY_LOWEST || identity == IDENTITY_HIGHEST;
    bool is_high = identity == IDENTITY_ONE || identity == IDENTITY_HIGHEST;
    if (!is_bound)
        return ot_number_convert((union number){.whole = is_high}, OPTRACE_I64, type);
    if (dtype_is_float(type))
        return (union number){.real = is_high ? INFINITY : -INFINITY};
    return (union number){.whole = is_high ? dtype_highest(type) : dtype_lowest(type)};
}

struct counting_handler {
    struct scalar_handler base;
    int cost;
};

static struct scalar count_constant(struct scalar_handler *handler, optrace_dtype type,
                                    union number value)
{
    (void)handler, (void)value;
    return (struct scalar){.type = type};
}

static struct scalar count_cast(struct scalar_handler *handler, struct scalar value,
                                optrace_dtype to)
{
    ((struct counting_handler *)handler)->cost += value.type != to;
    return (struct scalar){.type = dtype_computed(to)};
}

static struct scalar count_apply(struct scalar_handler *handler, enum primitive primitive,
                                 const struct scalar *operands)
{
    ((struct counting_handler *)handler)->cost += ot_primitive_cost(primitive, operands[0].type);
    return (struct scalar){.type = ot_primitive_result(primitive, operands)};
}

int ot_formula_cost(enum op op, optrace_dtype type)
{
    struct counting_handler counter = {{count_constant, count_cast, count_apply}, 0};
    struct scalar operands[MAX_OPERANDS] = {{.type = type}, {.type = type}, {.type = type}};
    if (ot_formulas[op])
        ot_formulas[op](&counter.base, type, operands);
    return counter.cost;
}
