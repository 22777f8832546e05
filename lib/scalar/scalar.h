/* Scalar op handlers. A formula is a function that sends scalar ops to a handler, which may build a
 * kernel body or its loops, compute on the host, count, or wrap another handler. */
#ifndef OT_SCALAR_SCALAR_H
#define OT_SCALAR_SCALAR_H

#include "core/dtype.h"
#include "core/op.h"

enum primitive {
#define OPERATOR(NAME, name, arity) PRIMITIVE_##NAME,
#define MATH OPERATOR
#include "primitives.def"
#undef OPERATOR
#undef MATH
    PRIMITIVE_COUNT
};

struct primitive_info {
    const char *name;
    int arity;
    bool is_math;
};

extern const struct primitive_info ot_primitives[PRIMITIVE_COUNT];

/* A value, in the terms of the handler that gave it. Only the loops have encoded ones. */
struct scalar {
    optrace_dtype type;
    union {
        uint32_t ref;
        union number number;
    };
};

struct scalar_handler {
    struct scalar (*constant)(struct scalar_handler *handler, optrace_dtype type,
                              union number value);
    /* A cast to an encoded dtype, such as f16, rounds and gives the computed type. */
    struct scalar (*cast)(struct scalar_handler *handler, struct scalar value, optrace_dtype to);
    struct scalar (*apply)(struct scalar_handler *handler, enum primitive primitive,
                           const struct scalar *operands);
};

/* `type` is the type of the operands, and of the formula's literals. */
typedef struct scalar scalar_formula(struct scalar_handler *handler, optrace_dtype type,
                                     const struct scalar *operands);

/* A reduction's formula combines two partial results. */
extern scalar_formula *const ot_formulas[OP_COUNT];

#define APPLY(handler, primitive, ...) \
    ((handler)->apply(handler, PRIMITIVE_##primitive, (struct scalar[]){__VA_ARGS__}))

struct scalar ot_scalar_literal(struct scalar_handler *handler, optrace_dtype type, double value);
optrace_dtype ot_primitive_result(enum primitive primitive, const struct scalar *operands);
/* Roughly, in simple instructions. */
int ot_primitive_cost(enum primitive primitive, optrace_dtype type);
/* What a reduction starts from. */
union number ot_reduction_identity(enum op op, optrace_dtype type);

/* Computes each op at once, on the host. */
extern struct scalar_handler ot_evaluator;

/* Runs a pointwise op's formula under a handler that adds up the costs. */
int ot_formula_cost(enum op op, optrace_dtype type);

/* Passes ops on to `inner`, with guards around the cases that C leaves undefined: integer division,
 * shifts, and casts of floats to integers. */
struct guarding_handler {
    struct scalar_handler base;
    struct scalar_handler *inner;
};

struct guarding_handler ot_guarding_handler(struct scalar_handler *inner);

#endif
