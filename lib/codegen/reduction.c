/* Prints the steps of a reduction from its formula in the op table. */
#include "codegen/nest.h"

enum { SUBTOTAL_TERMS = 128 };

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

static bool has_position(const struct nest *nest, uint32_t reduction)
{
    return value_of(nest, reduction)->operand_count == 2;
}

/* Position 0 is right if no element beats the identity, since all of them then equal it. */
static struct partial start_value(struct nest *nest, uint32_t reduction, int lanes)
{
    struct printer *printer = &nest->printer;
    struct partial start = {.value = ot_print_widened(printer, identity(nest, reduction), lanes)};
    if (has_position(nest, reduction))
        start.position =
            ot_print_widened(printer, ot_scalar_literal(&printer->handler, OPTRACE_I64, 0), lanes);
    return start;
}

/* Lanes that do not exist change no result. */
static struct partial current_input(struct nest *nest, uint32_t reduction)
{
    const struct value *value = value_of(nest, reduction);
    struct printer *printer = &nest->printer;
    struct partial input = {.value = ot_nest_value(nest, value->operands[0])};
    if (has_position(nest, reduction))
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

struct partial ot_combine_partials(struct nest *nest, uint32_t reduction, struct partial a,
                                   struct partial b)
{
    struct scalar_handler *handler = &nest->guarded.base;
    scalar_formula *formula = ot_formulas[value_of(nest, reduction)->code];
    optrace_dtype type = input_type(nest, reduction);
    struct scalar result = formula(handler, type, (struct scalar[]){a.value, b.value});
    if (!has_position(nest, reduction))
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

static struct partial fold_lanes(struct nest *nest, uint32_t reduction, struct partial partial)
{
    struct printer *printer = &nest->printer;
    while (partial.value.lanes > 1) {
        int parts = prints_vectors(printer, partial.value.lanes) ? 2 : partial.value.lanes;
        struct partial folded = partial_part(printer, partial, 0);
        for (int part = 1; part < parts; part++)
            folded =
                ot_combine_partials(nest, reduction, folded, partial_part(printer, partial, part));
        partial = folded;
    }
    return partial;
}

/* An accumulator that is an array is named after the temporary that it starts from. */
static struct scalar get(struct nest *nest, struct scalar accumulator)
{
    if (!nest->accumulator_length || !accumulator.lanes)
        return accumulator;
    return ot_print_value(&nest->printer, accumulator.type, accumulator.lanes, "r%u[j]",
                          accumulator.ref);
}

static void set(struct nest *nest, struct scalar accumulator, struct scalar value)
{
    if (accumulator.lanes && nest->accumulator_length)
        ot_print_line(&nest->printer, "r%u[j] = t%u;", accumulator.ref, value.ref);
    else if (accumulator.lanes)
        ot_print_assign(&nest->printer, accumulator, value);
}

static void declare_array(struct nest *nest, struct scalar start)
{
    if (!nest->accumulator_length || !start.lanes)
        return;
    ot_print_line(&nest->printer, "%s r%u[%d];",
                  ot_print_type(&nest->printer, start.type, start.lanes).string, start.ref,
                  nest->accumulator_length);
    ot_print_line(&nest->printer, "for (j = 0; j * %d < end - begin; j++) r%u[j] = t%u;",
                  start.lanes, start.ref, start.ref);
}

static struct partial get_partial(struct nest *nest, struct partial accumulator)
{
    struct partial partial = {.value = get(nest, accumulator.value)};
    partial.position = get(nest, accumulator.position);
    return partial;
}

static void set_partial(struct nest *nest, struct partial accumulator, struct partial value)
{
    set(nest, accumulator.value, value.value);
    set(nest, accumulator.position, value.position);
}

void ot_start_reductions(struct nest *nest, int pass, int64_t terms)
{
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        struct nest_value *info = &nest->values[i];
        if (!ot_nest_reduces_in_pass(nest, i, pass))
            continue;
        info->running = start_value(nest, i, nest->lanes);
        if (value_of(nest, i)->code == OP_SUM && value_of(nest, i)->type == OPTRACE_F32 &&
            terms > 2 * (int64_t)SUBTOTAL_TERMS)
            info->total = start_value(nest, i, nest->lanes);
        declare_array(nest, info->running.value);
        declare_array(nest, info->running.position);
        declare_array(nest, info->total.value);
    }
    if (nest->reduced)
        ot_print_line(&nest->printer, "terms = 0;");
}

static struct partial with_subtotals(struct nest *nest, uint32_t reduction)
{
    const struct nest_value *info = &nest->values[reduction];
    struct partial running = get_partial(nest, info->running);
    if (!info->total.value.lanes)
        return running;
    return ot_combine_partials(nest, reduction, get_partial(nest, info->total), running);
}

void ot_step_reductions(struct nest *nest, int pass)
{
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct nest_value *info = &nest->values[i];
        if (!ot_nest_reduces_in_pass(nest, i, pass))
            continue;
        struct partial input = current_input(nest, i);
        set_partial(nest, info->running,
                    ot_combine_partials(nest, i, get_partial(nest, info->running), input));
        if (!info->total.value.lanes)
            continue;
        ot_print_open(&nest->printer, "if (terms %% %d == 0)", SUBTOTAL_TERMS);
        set_partial(nest, info->total, with_subtotals(nest, i));
        set_partial(nest, info->running, start_value(nest, i, nest->lanes));
        ot_nest_close(nest);
    }
}

struct partial ot_finish_reduction(struct nest *nest, uint32_t reduction)
{
    struct partial result = with_subtotals(nest, reduction);
    return nest_reduces_axis(nest, nest->lane_axis) ? fold_lanes(nest, reduction, result) : result;
}
