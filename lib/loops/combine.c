/* Merges partial results of a reduction, by its formula in the op table or by the user's. */
#include "loops/builder.h"

static struct scalar run_step(struct scalar_handler *handler, const struct combiner_step *step,
                              const struct scalar *values)
{
    optrace_dtype dtype = (optrace_dtype)step->dtype;
    if (step->op == OP_SCALAR)
        return handler->constant(handler, dtype, step->number);
    struct scalar operands[MAX_OPERANDS];
    for (int k = 0; k < MAX_OPERANDS; k++)
        operands[k] = values[step->operands[k]];
    if (step->op == OP_CAST)
        return handler->cast(handler, operands[0], dtype);
    return ot_formulas[step->op](handler, dtype, operands);
}

static struct partial combine_as_user_does(struct builder *builder, const struct node *node,
                                           struct partial a, struct partial b)
{
    struct loops *loops = builder->loops;
    const struct combiner_step *steps = node->constants;
    uint32_t parts = node->result_count, count = 2 * parts + combiner_length(node);
    struct scalar *values = ot_alloc(count * sizeof *values);
    loops->failed |= !values;
    if (!values)
        return a;
    for (uint32_t i = 0; i < count; i++)
        values[i] = i < 2 * parts
                        ? ot_loops_scalar(loops, i < parts ? a.parts[i] : b.parts[i - parts])
                        : run_step(&builder->guarded.base, steps++, values);
    loop_ref has_a = a.parts[parts], has_b = b.parts[parts];
    for (uint32_t k = 0; k < parts; k++) {
        loop_ref with_b = COMPUTE(loops, SELECT, has_a, values[count - parts + k].ref, b.parts[k]);
        a.parts[k] = COMPUTE(loops, SELECT, has_b, with_b, a.parts[k]);
    }
    a.parts[parts] = COMPUTE(loops, OR, has_a, has_b);
    ot_free(values);
    return a;
}

static loop_ref run_formula(struct builder *builder, enum op op, loop_ref a, loop_ref b)
{
    struct scalar operands[] = {ot_loops_scalar(builder->loops, a),
                                ot_loops_scalar(builder->loops, b)};
    return ot_formulas[op](&builder->guarded.base, operands[0].type, operands).ref;
}

struct partial ot_select_partial(struct loops *loops, loop_ref condition, struct partial a,
                                 struct partial b)
{
    for (int k = 0; k < a.count; k++)
        a.parts[k] = COMPUTE(loops, SELECT, condition, a.parts[k], b.parts[k]);
    return a;
}

struct partial ot_combine(struct builder *builder, const struct value *reduction, struct partial a,
                          struct partial b, bool b_is_later)
{
    enum { VALUE, POSITION };
    struct loops *loops = builder->loops;
    enum op op = (enum op)reduction->code;
    if (op == OP_REDUCE)
        return combine_as_user_does(builder, &builder->nest->graph->nodes.items[reduction->subject],
                                    a, b);
    loop_ref result = run_formula(builder, op, a.parts[VALUE], b.parts[VALUE]);
    if (ot_ops[op].rule != RULE_POSITION)
        return (struct partial){1, {result}};
    /* A tie must go to the earlier position. */
    if (!b_is_later) {
        loop_ref is_tie =
            COMPUTE(loops, NOT, run_formula(builder, op, b.parts[VALUE], a.parts[VALUE]));
        loop_ref is_earlier = COMPUTE(loops, LT, b.parts[POSITION], a.parts[POSITION]);
        result = COMPUTE(loops, OR, result, COMPUTE(loops, AND, is_earlier, is_tie));
    }
    return ot_select_partial(loops, result, b, a);
}

/* Position 0 is right if no element beats the identity, since all of them then equal it. */
struct partial ot_empty_partial(const struct builder *builder, const struct value *reduction)
{
    struct scalar_handler *handler = &builder->loops->handler;
    bool is_users = reduction->code == OP_REDUCE;
    struct partial empty = {.count = reduction->operand_count + is_users};
    for (int k = 0; k < empty.count; k++) {
        optrace_dtype type = k < reduction->operand_count
                                 ? nest_value(builder->nest, reduction->operands[k])->type
                                 : OPTRACE_BOOL;
        union number identity = {0};
        if (!k && !is_users)
            identity = ot_reduction_identity((enum op)reduction->code, type);
        empty.parts[k] = handler->constant(handler, type, identity).ref;
    }
    return empty;
}
