/* Prints the steps of a reduction from its formula in the op table, or the user's. */
#include "codegen/nest.h"

#include <math.h>

enum {
    SUBTOTAL_TERMS = 32, /* for each accumulator */
    FEWEST_CHAINED_TERMS = 32,
    LATENCY_HIDING_COST = 8, /* of an input, whose own work then fills the wait */
};

static const struct value *value_of(const struct nest *nest, uint32_t reduction)
{
    return &nest->body->values.items[reduction];
}

static optrace_dtype input_type(const struct nest *nest, uint32_t reduction, int part)
{
    return nest->body->values.items[value_of(nest, reduction)->operands[part]].type;
}

static bool is_users(const struct nest *nest, uint32_t reduction)
{
    return value_of(nest, reduction)->code == OP_REDUCE;
}

static bool has_position(const struct nest *nest, uint32_t reduction)
{
    return ot_ops[value_of(nest, reduction)->code].rule == RULE_POSITION;
}

/* Position 0 is right if no element beats the identity, since all of them then equal it. */
static struct scalar identity(struct nest *nest, uint32_t reduction, int part)
{
    const struct value *value = value_of(nest, reduction);
    struct scalar_handler *handler = &nest->printer.handler;
    optrace_dtype type =
        part < value->operand_count ? input_type(nest, reduction, part) : OPTRACE_BOOL;
    if (part || is_users(nest, reduction))
        return ot_scalar_literal(handler, type, 0);
    return handler->constant(handler, type, ot_reduction_identity((enum op)value->code, type));
}

static struct partial start_value(struct nest *nest, uint32_t reduction, int lanes)
{
    struct partial start = {.count = value_of(nest, reduction)->operand_count +
                                     is_users(nest, reduction)};
    for (int k = 0; k < start.count; k++)
        start.parts[k] = ot_print_widened(&nest->printer, identity(nest, reduction, k), lanes);
    return start;
}

/* Lanes that do not exist change no result. */
static struct partial current_input(struct nest *nest, uint32_t reduction)
{
    const struct value *value = value_of(nest, reduction);
    struct printer *printer = &nest->printer;
    struct partial input = {.count = value->operand_count};
    for (int k = 0; k < input.count; k++)
        input.parts[k] = ot_nest_value(nest, value->operands[k]);
    int masked = is_users(nest, reduction) ? input.count++ : 0;
    if (masked)
        input.parts[masked] = ot_scalar_literal(&printer->handler, OPTRACE_BOOL, 1);
    if (nest->lane_count && nest_reduces_axis(nest, nest->lane_axis)) {
        struct scalar lane = ot_print_lane_numbers(printer, OPTRACE_I32, nest->lanes);
        struct scalar count = ot_print_value(printer, OPTRACE_I32, 1, "%s", nest->lane_count);
        struct scalar exists = APPLY(&printer->handler, LT, lane, count);
        input.parts[masked] = APPLY(&printer->handler, SELECT, exists, input.parts[masked],
                                    identity(nest, reduction, masked));
    }
    return input;
}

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

static struct partial combine_as_user_does(struct nest *nest, const struct node *node,
                                           struct partial a, struct partial b)
{
    struct scalar_handler *handler = &nest->guarded.base;
    const struct combiner_step *steps = node->constants;
    uint32_t parts = node->result_count, count = 2 * parts + combiner_length(node);
    struct scalar *values = ot_alloc(count * sizeof *values);
    nest->printer.code.failed |= !values;
    if (!values)
        return a;
    for (uint32_t i = 0; i < count; i++)
        values[i] = i < parts       ? a.parts[i]
                    : i < 2 * parts ? b.parts[i - parts]
                                    : run_step(handler, steps++, values);
    struct scalar has_a = a.parts[parts], has_b = b.parts[parts];
    for (uint32_t k = 0; k < parts; k++) {
        struct scalar with_b = APPLY(handler, SELECT, has_a, values[count - parts + k], b.parts[k]);
        a.parts[k] = APPLY(handler, SELECT, has_b, with_b, a.parts[k]);
    }
    a.parts[parts] = APPLY(handler, OR, has_a, has_b);
    ot_free(values);
    return a;
}

static struct partial combine(struct nest *nest, uint32_t reduction, struct partial a,
                              struct partial b, bool b_is_later)
{
    enum { VALUE, POSITION };
    const struct value *value = value_of(nest, reduction);
    if (is_users(nest, reduction))
        return combine_as_user_does(nest, &nest->printer.graph->nodes.items[value->subject], a, b);
    struct scalar_handler *handler = &nest->guarded.base;
    scalar_formula *formula = ot_formulas[value->code];
    optrace_dtype type = input_type(nest, reduction, VALUE);
    struct scalar result =
        formula(handler, type, (struct scalar[]){a.parts[VALUE], b.parts[VALUE]});
    if (!has_position(nest, reduction))
        return (struct partial){1, {result}};
    struct scalar wins = result;
    /* A tie must go to the earlier position. */
    if (!b_is_later) {
        struct scalar is_worse =
            formula(handler, type, (struct scalar[]){b.parts[VALUE], a.parts[VALUE]});
        struct scalar is_earlier = APPLY(handler, LT, b.parts[POSITION], a.parts[POSITION]);
        struct scalar wins_tie = APPLY(handler, AND, is_earlier, APPLY(handler, NOT, is_worse));
        wins = APPLY(handler, OR, wins, wins_tie);
    }
    for (int k = 0; k < a.count; k++)
        a.parts[k] = APPLY(handler, SELECT, wins, b.parts[k], a.parts[k]);
    return a;
}

struct partial ot_combine_partials(struct nest *nest, uint32_t reduction, struct partial a,
                                   struct partial b)
{
    return combine(nest, reduction, a, b, false);
}

/* One half of a vector, or one lane of an array. */
static struct scalar part_of(struct printer *printer, struct scalar whole, int part)
{
    if (prints_vectors(printer, whole.lanes))
        return ot_print_value(printer, whole.type, whole.lanes / 2, "t%u.%s", whole.ref,
                              part ? "hi" : "lo");
    return ot_print_value(printer, whole.type, 1, "t%u[%d]", whole.ref, part);
}

static struct partial partial_part(struct printer *printer, struct partial whole, int part)
{
    for (int k = 0; k < whole.count; k++)
        whole.parts[k] = part_of(printer, whole.parts[k], part);
    return whole;
}

static struct partial fold_lanes(struct nest *nest, uint32_t reduction, struct partial partial)
{
    struct printer *printer = &nest->printer;
    while (partial.parts[0].lanes > 1) {
        int parts = prints_vectors(printer, partial.parts[0].lanes) ? 2 : partial.parts[0].lanes;
        struct partial folded = partial_part(printer, partial, 0);
        for (int part = 1; part < parts; part++)
            folded =
                ot_combine_partials(nest, reduction, folded, partial_part(printer, partial, part));
        partial = folded;
    }
    return partial;
}

/* An accumulator that is an array is named after the temporary that it starts from. */
static struct partial get_partial(struct nest *nest, struct partial accumulator)
{
    for (int k = 0; nest->accumulator_length && k < accumulator.count; k++) {
        struct scalar *part = &accumulator.parts[k];
        *part = ot_print_value(&nest->printer, part->type, part->lanes, "r%u[j]", part->ref);
    }
    return accumulator;
}

static void set_partial(struct nest *nest, struct partial accumulator, struct partial value)
{
    for (int k = 0; k < accumulator.count; k++) {
        if (nest->accumulator_length)
            ot_print_line(&nest->printer, "r%u[j] = t%u;", accumulator.parts[k].ref,
                          value.parts[k].ref);
        else
            ot_print_assign(&nest->printer, accumulator.parts[k], value.parts[k]);
    }
}

static struct partial new_accumulator(struct nest *nest, uint32_t reduction)
{
    struct partial start = start_value(nest, reduction, nest->lanes);
    for (int k = 0; nest->accumulator_length && k < start.count; k++) {
        struct scalar part = start.parts[k];
        ot_print_line(&nest->printer, "%s r%u[%d];",
                      ot_print_type(&nest->printer, part.type, part.lanes).string, part.ref,
                      nest->accumulator_length);
        ot_print_line(&nest->printer, "for (j = 0; j * %d < end - begin; j++) r%u[j] = t%u;",
                      part.lanes, part.ref, part.ref);
    }
    return start;
}

/* Whether rounding errors would pile up in a long run of it. */
static bool may_add_floats(const struct nest *nest, uint32_t reduction)
{
    const struct value *value = value_of(nest, reduction);
    for (int k = 0; k < value->operand_count; k++)
        if (dtype_is_float(input_type(nest, reduction, k)))
            return value->code == OP_SUM || is_users(nest, reduction);
    return false;
}

/* The accumulators of a CPU's reduction along its lanes. A pass's reductions share registers. */
static int count_chains(const struct nest *nest, uint32_t reduction, int pass, int64_t terms)
{
    const struct target *target = nest->printer.target;
    if (target->loops != LOOPS_CPU || !nest_reduces_axis(nest, nest->lane_axis) ||
        is_users(nest, reduction) || has_position(nest, reduction) ||
        !dtype_is_float(input_type(nest, reduction, 0)) ||
        (terms < FEWEST_CHAINED_TERMS && !has_shape(&nest->printer, LOOP_LARGE)) ||
        nest->values[value_of(nest, reduction)->operands[0]].cost > LATENCY_HIDING_COST)
        return 1;
    int sharers = 0;
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        sharers += ot_nest_reduces_in_pass(nest, i, pass);
    if (target->vector_lanes < nest->lanes)
        sharers *= 2;
    return sharers && sharers < MOST_CHAINS ? MOST_CHAINS / sharers : 1;
}

static int subtotal_terms(const struct nest_value *info)
{
    return SUBTOTAL_TERMS * (1 + info->waiting_count);
}

void ot_start_reductions(struct nest *nest, int pass, int64_t terms)
{
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        struct nest_value *info = &nest->values[i];
        if (!ot_nest_reduces_in_pass(nest, i, pass))
            continue;
        info->running = new_accumulator(nest, i);
        info->waiting_count = count_chains(nest, i, pass, terms) - 1;
        for (int k = 0; k < info->waiting_count; k++)
            info->waiting[k] = new_accumulator(nest, i).parts[0];
        if (may_add_floats(nest, i) && terms > 2 * (int64_t)subtotal_terms(info))
            info->total = new_accumulator(nest, i);
    }
    if (nest->reduced)
        ot_print_line(&nest->printer, "terms = 0;");
}

static struct partial subtotal(struct nest *nest, uint32_t reduction)
{
    const struct nest_value *info = &nest->values[reduction];
    struct partial running = get_partial(nest, info->running);
    for (int k = 0; k < info->waiting_count; k++)
        running =
            ot_combine_partials(nest, reduction, running, (struct partial){1, {info->waiting[k]}});
    return running;
}

/* The newest result goes to the back of the line. The moves only rename registers. */
static void pass_turn(struct nest *nest, const struct nest_value *info, struct partial newest)
{
    struct partial place = info->running;
    for (int k = 0; k < info->waiting_count; k++) {
        struct partial next = {1, {info->waiting[k]}};
        set_partial(nest, place, next);
        place = next;
    }
    set_partial(nest, place, newest);
}

/* A sum starts its next subtotal from what the total has lost to rounding. */
static void add_to_total(struct nest *nest, uint32_t reduction)
{
    struct scalar_handler *handler = &nest->printer.handler;
    const struct nest_value *info = &nest->values[reduction];
    struct partial before = get_partial(nest, info->total), part = subtotal(nest, reduction);
    struct partial after = ot_combine_partials(nest, reduction, before, part);
    struct partial start = start_value(nest, reduction, nest->lanes), lost = start;
    if (!is_users(nest, reduction)) {
        struct scalar gap = APPLY(handler, SUB, before.parts[0], after.parts[0]);
        struct scalar error = APPLY(handler, ADD, gap, part.parts[0]);
        struct scalar size = APPLY(handler, FABS, error);
        struct scalar is_finite =
            APPLY(handler, LT, size, ot_scalar_literal(handler, error.type, INFINITY));
        lost.parts[0] = APPLY(handler, SELECT, is_finite, error, start.parts[0]);
    }
    set_partial(nest, info->total, after);
    for (int k = 0; k <= info->waiting_count; k++)
        pass_turn(nest, info, k ? start : lost);
}

void ot_step_reductions(struct nest *nest, int pass)
{
    bool is_in_order = __builtin_popcount(nest->reduced) == 1;
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct nest_value *info = &nest->values[i];
        if (!ot_nest_reduces_in_pass(nest, i, pass))
            continue;
        struct partial input = current_input(nest, i);
        pass_turn(nest, info,
                  combine(nest, i, get_partial(nest, info->running), input, is_in_order));
        if (!info->total.count)
            continue;
        ot_print_open(&nest->printer, "if (terms %% %d == 0)", subtotal_terms(info));
        add_to_total(nest, i);
        ot_nest_close(nest);
    }
}

struct partial ot_finish_reduction(struct nest *nest, uint32_t reduction)
{
    struct partial result = subtotal(nest, reduction), total = nest->values[reduction].total;
    if (total.count)
        result = ot_combine_partials(nest, reduction, get_partial(nest, total), result);
    return nest_reduces_axis(nest, nest->lane_axis) ? fold_lanes(nest, reduction, result) : result;
}

void ot_define_reduction(struct nest *nest, uint32_t reduction, struct partial result)
{
    ot_nest_define(nest, reduction, result.parts[has_position(nest, reduction)]);
    for (uint32_t i = reduction + 1; is_users(nest, reduction) && i < nest->body->values.count; i++)
        if (value_of(nest, i)->kind == VALUE_PART && value_of(nest, i)->operands[0] == reduction)
            ot_nest_define(nest, i, result.parts[value_of(nest, i)->code]);
}
