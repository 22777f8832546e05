/* Prints the steps of a reduction from its formula in the op table. */
#include "codegen/nest.h"

static const struct value *value_of(const struct nest *nest, uint32_t reduction)
{
    return &nest->body->values.items[reduction];
}

static optrace_dtype input_type(const struct nest *nest, uint32_t reduction)
{
    return nest->body->values.items[value_of(nest, reduction)->operands[0]].type;
}

static struct scalar identity(struct nest *nest, uint32_t reduction)
{
    optrace_dtype type = input_type(nest, reduction);
    union number value = ot_reduction_identity((enum op)value_of(nest, reduction)->code, type);
    return nest->printer.handler.constant(&nest->printer.handler, type, value);
}

bool ot_reduction_has_position(const struct nest *nest, uint32_t reduction)
{
    return value_of(nest, reduction)->operand_count == 2;
}

/* Position 0 is right if no element beats the identity, since all of them then equal it. */
struct partial ot_reduction_start(struct nest *nest, uint32_t reduction, int lanes)
{
    struct printer *printer = &nest->printer;
    struct partial start = {.value = ot_print_widened(printer, identity(nest, reduction), lanes)};
    if (ot_reduction_has_position(nest, reduction))
        start.position =
            ot_print_widened(printer, ot_scalar_literal(&printer->handler, OPTRACE_I64, 0), lanes);
    return start;
}

struct partial ot_reduction_input(struct nest *nest, uint32_t reduction)
{
    const struct value *value = value_of(nest, reduction);
    struct printer *printer = &nest->printer;
    struct partial input = {.value = ot_nest_value(nest, value->operands[0])};
    if (ot_reduction_has_position(nest, reduction))
        input.position = ot_nest_value(nest, value->operands[1]);
    if (nest->lane_count && nest_reduces_axis(nest, nest->lane_axis)) {
        struct scalar lane = ot_print_lane_numbers(printer, OPTRACE_I32, nest->lanes);
        struct scalar count = ot_print_value(printer, OPTRACE_I32, 1, "%s", nest->lane_count);
        struct scalar exists = APPLY(&printer->handler, LT, lane, count);
        input.value =
            APPLY(&printer->handler, SELECT, exists, input.value, identity(nest, reduction));
    }
    return input;
}

struct partial ot_reduction_combine(struct nest *nest, uint32_t reduction, struct partial a,
                                    struct partial b)
{
    struct scalar_handler *handler = &nest->guarded.base;
    scalar_formula *formula = ot_formulas[value_of(nest, reduction)->code];
    optrace_dtype type = input_type(nest, reduction);
    struct scalar result = formula(handler, type, (struct scalar[]){a.value, b.value});
    if (!ot_reduction_has_position(nest, reduction))
        return (struct partial){.value = result};
    /* Positions do not come in order, so a tie must go to the earlier one explicitly. */
    struct scalar is_worse = formula(handler, type, (struct scalar[]){b.value, a.value});
    struct scalar is_earlier = APPLY(handler, LT, b.position, a.position);
    struct scalar wins_tie = APPLY(handler, AND, is_earlier, APPLY(handler, NOT, is_worse));
    struct scalar wins = APPLY(handler, OR, result, wins_tie);
    struct partial winner = {.value = APPLY(handler, SELECT, wins, b.value, a.value)};
    winner.position = APPLY(handler, SELECT, wins, b.position, a.position);
    return winner;
}

void ot_reduction_assign(struct nest *nest, struct partial variable, struct partial value)
{
    ot_print_assign(&nest->printer, variable.value, value.value);
    if (variable.position.lanes)
        ot_print_assign(&nest->printer, variable.position, value.position);
}

/* One half of a vector, or one lane of an array. */
static struct scalar part_of(struct printer *printer, struct scalar whole, int part)
{
    if (!whole.lanes)
        return whole;
    if (prints_vectors(printer, whole.lanes))
        return ot_print_value(printer, whole.type, whole.lanes / 2, "t%u.%s", whole.ref,
                              part ? "hi" : "lo");
    return ot_print_value(printer, whole.type, 1, "t%u[%d]", whole.ref, part);
}

static struct partial partial_part(struct printer *printer, struct partial whole, int part)
{
    struct partial result = {.value = part_of(printer, whole.value, part)};
    result.position = part_of(printer, whole.position, part);
    return result;
}

struct partial ot_reduction_fold_lanes(struct nest *nest, uint32_t reduction,
                                       struct partial partial)
{
    struct printer *printer = &nest->printer;
    while (partial.value.lanes > 1) {
        int parts = prints_vectors(printer, partial.value.lanes) ? 2 : partial.value.lanes;
        struct partial folded = partial_part(printer, partial, 0);
        for (int part = 1; part < parts; part++)
            folded =
                ot_reduction_combine(nest, reduction, folded, partial_part(printer, partial, part));
        partial = folded;
    }
    return partial;
}

struct scalar ot_reduction_result(struct partial partial)
{
    return partial.position.lanes ? partial.position : partial.value;
}

bool ot_reduction_needs_subtotals(const struct nest *nest, uint32_t reduction, int64_t terms)
{
    const struct value *value = value_of(nest, reduction);
    return value->code == OP_SUM && value->type == OPTRACE_F32 &&
           terms > 2 * (int64_t)SUBTOTAL_TERMS;
}
