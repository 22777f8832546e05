/* A formula of the user's: the scalar ops that its callbacks made. It knows no dtype and no shape.
 * Applying it makes one tensor op of each scalar op, and the passes fuse those. */
#ifndef OT_API_FORMULA_H
#define OT_API_FORMULA_H

#include "api/call.h"

enum { MAX_FORMULA_ARGUMENTS = 256, MAX_FORMULA_STEPS = 1 << 16 };
/* A masked load has an input, its indices, a mask and another value. */
enum { MAX_STEP_OPERANDS = OPTRACE_MAX_RANK + 3 };

/* It has no padding, because formulas are compared by their bytes. */
struct formula_step {
    const char *name; /* "expr_add" */
    call_site site;
    uint16_t op; /* a pointwise one, or an OP_EXPR_ */
    uint8_t operand_count, number_count;
    uint32_t operands[MAX_STEP_OPERANDS];
    union number numbers[OPTRACE_MAX_RANK]; /* a constant, an axis, a dtype or shifts */
};

/* What one callback made. Its values are numbered: the inputs first, then the steps. */
struct expression {
    uint32_t input_count;
    ARRAY(struct formula_step) steps;
    ARRAY(uint32_t) outputs;
};

/* It never changes, and two that are equal are one. */
struct formula {
    struct expression element;
    struct expression combine; /* has no outputs unless it reduces */
    int axis;
    enum op op; /* pointwise, reduce or scan */
};

struct formula_definition {
    optrace_formula *element; /* null: the outputs are the inputs */
    optrace_formula *combine; /* null: it does not reduce */
    const void *config;
    int inputs, outputs, axis;
    bool scans;
};

static inline const char *step_name(const struct formula_step *step)
{
    return step->name + sizeof "expr_" - 1;
}

/* Set while a built-in op uses a formula. The program's handlers see none of that, and errors still
 * name the op. */
extern _Thread_local bool ot_formula_is_built_in;

/* A binding has a better place for a call than its return address. */
static inline call_site site_in_program(call_site site)
{
    return current_context()->forced_site ? current_context()->forced_site : site;
}

/* An error, until the next such call, names this one. Gives the call that it named before. */
static inline struct call_state blame_call(struct call_state call)
{
    struct call_state before = ot_call;
    if (ot_formula_is_built_in)
        return before;
    ot_call.op = call.op;
    ot_call.site = call.site;
    return before;
}

static inline struct call_state blame_op(enum op op, call_site site)
{
    return blame_call((struct call_state){.op = ot_ops[op].name, .site = site_in_program(site)});
}

static inline struct call_state blame_step(const struct formula_step *step)
{
    return blame_call((struct call_state){.op = step->name, .site = step->site});
}

/* In expr.c. Runs a callback. The caller releases the expression, after a failure too. */
bool ot_expression_make(struct expression *expression, optrace_formula *callback,
                        const void *config, int inputs, int outputs);
void ot_expression_release(struct expression *expression);
/* For the generated twins of the pointwise ops. */
optrace_expr ot_expr_apply(enum op op, const char *name, call_site site,
                           const optrace_expr *operands);

/* In formula.c. */
bool ot_check_formula_count(int count, int most, const char *parameter);
/* Runs the callbacks, and gives a reference or null. */
const struct formula *ot_formula_make(const struct formula_definition *definition);
const struct formula *ot_formula_retain(const struct formula *formula);
void ot_formula_release(const struct formula *formula);
/* A whole outermost call, as the user's was, but with no callback. The results are new handles, or
 * null after a failure; they may replace the inputs. */
optrace_status ot_formula_apply(const struct formula *formula, call_site site,
                                const optrace_tensor *inputs, optrace_tensor *results);

struct input_use {
    bool in_place, by_index; /* a shifted load counts as in place */
};

/* In formula_expansion.c. Fills in an entry for each input. */
void ot_find_input_uses(const struct expression *expression, struct input_use *uses);
/* Gives the formula's shape, and tensors that broadcast to it. The
 * innermost owner holds all that it makes. */
bool ot_expand_expression(struct context *context, const struct expression *expression,
                          const optrace_tensor *inputs, struct geometry *shape,
                          optrace_tensor *outputs);
/* Makes a pointwise step's tensor op, on the values that its operands name. */
optrace_tensor ot_expand_pointwise(const struct formula_step *step, const optrace_tensor *values);

/* In formula_reduction.c. Replaces values that broadcast to the shape by their reductions or scans.
 */
bool ot_reduce_by_formula(struct context *context, const struct formula *formula,
                          const struct geometry *shape, optrace_tensor *values);

/* In formula_tree.c. The values have one shape, whose axis has at least 2 elements. */
bool ot_combine_as_tree(struct context *context, enum op op, const struct expression *combine,
                        int axis, optrace_tensor *values);

#endif
