/* The accumulators of reductions: how they start, take an element, and come to a result. Each is a
 * variable or, where columns are reduced, an array along the innermost loop. */
#include "loops/builder.h"

#include <math.h>

struct reduction {
    struct builder *builder;
    uint32_t index;
    const struct value *value;
    const struct value_schedule *schedule;
    struct partial *accumulators;
};

/* Steps through those of a pass, from a zeroed one. */
static bool next_reduction(struct builder *builder, int pass, struct reduction *reduction)
{
    for (uint32_t i = reduction->builder ? reduction->index + 1 : 0;
         i < builder->nest->body->values.count; i++) {
        if (!nest_reduces_in_pass(builder->nest, i, pass))
            continue;
        *reduction =
            (struct reduction){builder, i, nest_value(builder->nest, i),
                               &builder->schedule->values[i], builder->values[i].accumulators};
        return true;
    }
    return false;
}

static struct partial get(const struct reduction *reduction, int accumulator)
{
    struct builder *builder = reduction->builder;
    struct partial partial = reduction->accumulators[accumulator];
    int lanes = builder->schedule->lanes;
    for (int k = 0; k < partial.count; k++)
        partial.parts[k] =
            reduces_columns(builder->nest, builder->schedule)
                ? ot_load_whole(builder, ot_slot(builder, partial.parts[k], lanes), lanes)
                : EMIT(builder->loops, GET, OPERANDS(partial.parts[k]));
    return partial;
}

static void set(const struct reduction *reduction, int accumulator, struct partial partial)
{
    struct builder *builder = reduction->builder;
    const loop_ref *places = reduction->accumulators[accumulator].parts;
    int lanes = builder->schedule->lanes;
    for (int k = 0; k < partial.count; k++) {
        if (reduces_columns(builder->nest, builder->schedule))
            ot_store_whole(builder, ot_slot(builder, places[k], lanes), lanes, partial.parts[k]);
        else
            EMIT(builder->loops, SET, OPERANDS(places[k], partial.parts[k]));
    }
}

static struct partial merge(const struct reduction *reduction, struct partial a, struct partial b)
{
    return ot_combine(reduction->builder, reduction->value, a, b, false);
}

static struct partial new_variables(struct loops *loops, struct partial first, int lanes)
{
    for (int k = 0; k < first.count; k++)
        first.parts[k] = EMIT(loops, VARIABLE, .lanes = (uint8_t)lanes, OPERANDS(first.parts[k]));
    return first;
}

static void start(struct reduction *reduction, int accumulator)
{
    struct builder *builder = reduction->builder;
    struct partial empty = ot_empty_partial(builder, reduction->value);
    struct partial *places = &reduction->accumulators[accumulator];
    if (!reduces_columns(builder->nest, builder->schedule)) {
        *places = new_variables(builder->loops, empty, builder->schedule->lanes);
        return;
    }
    for (; places->count < empty.count; places->count++)
        places->parts[places->count] =
            ot_new_slots(builder, operation_at(builder->loops, empty.parts[places->count])->type,
                         builder->schedule->lanes);
    set(reduction, accumulator, empty);
}

bool ot_start_reductions(struct builder *builder, int pass)
{
    for (struct reduction reduction = {0}; next_reduction(builder, pass, &reduction);) {
        int count = reduction.schedule->accumulators + reduction.schedule->has_subtotals;
        reduction.accumulators = ot_alloc_zeroed((size_t)count, sizeof(struct partial));
        builder->values[reduction.index].accumulators = reduction.accumulators;
        if (!reduction.accumulators)
            return false;
        for (int i = 0; i < count; i++)
            start(&reduction, i);
    }
    return true;
}

/* Lanes that do not exist change no result. */
static struct partial take_element(const struct reduction *reduction, struct partial before)
{
    struct builder *builder = reduction->builder;
    struct loops *loops = builder->loops;
    const struct nest *nest = builder->nest;
    struct partial after = {.count = reduction->value->operand_count};
    if (reduction->schedule->takes_product) {
        const uint32_t *factors = nest_value(nest, reduction->value->operands[0])->operands;
        loop_ref a = ot_build_value(builder, factors[0]), b = ot_build_value(builder, factors[1]);
        after.parts[0] = COMPUTE(loops, MAD, a, b, before.parts[0]);
    } else {
        for (int k = 0; k < after.count; k++)
            after.parts[k] = ot_build_value(builder, reduction->value->operands[k]);
        if (after.count < before.count)
            after.parts[after.count++] = ot_loops_constant(loops, OPTRACE_BOOL, 1);
        after = ot_combine(builder, reduction->value, before, after,
                           __builtin_popcount(nest->reduced) == 1);
    }
    if (lanes_along(builder, nest->reduced) == 1)
        return after;
    loop_ref exists = EMIT(loops, LANE_MASK, .lanes = (uint8_t)builder->schedule->lanes,
                           OPERANDS(builder->lane_count));
    return ot_select_partial(loops, exists, after, before);
}

static struct partial subtotal(const struct reduction *reduction)
{
    struct partial sum = get(reduction, 0);
    for (int i = 1; i < reduction->schedule->accumulators; i++)
        sum = merge(reduction, sum, get(reduction, i));
    return sum;
}

/* A sum starts its next subtotal from what the total has lost to rounding. */
static void add_to_total(const struct reduction *reduction)
{
    struct loops *loops = reduction->builder->loops;
    int total = reduction->schedule->accumulators;
    struct partial before = get(reduction, total), part = subtotal(reduction);
    struct partial after = merge(reduction, before, part);
    struct partial empty = ot_empty_partial(reduction->builder, reduction->value), lost = empty;
    if (reduction->value->code != OP_REDUCE) {
        loop_ref gap = COMPUTE(loops, SUB, before.parts[0], after.parts[0]);
        loop_ref error = COMPUTE(loops, ADD, gap, part.parts[0]);
        loop_ref infinity =
            ot_scalar_literal(&loops->handler, reduction->value->type, INFINITY).ref;
        loop_ref is_finite = COMPUTE(loops, LT, COMPUTE(loops, FABS, error), infinity);
        lost.parts[0] = COMPUTE(loops, SELECT, is_finite, error, empty.parts[0]);
    }
    set(reduction, total, after);
    for (int i = 0; i < total; i++)
        set(reduction, i, i ? empty : lost);
}

void ot_step_reductions(struct builder *builder, int pass)
{
    struct loops *loops = builder->loops;
    for (struct reduction reduction = {0}; next_reduction(builder, pass, &reduction);) {
        /* The newest result goes to the back of the line. The moves only rename registers. */
        int count = reduction.schedule->accumulators;
        struct partial newest = take_element(&reduction, get(&reduction, 0));
        for (int i = 0; i < count; i++)
            set(&reduction, i, i + 1 < count ? get(&reduction, i + 1) : newest);
        if (!reduction.schedule->has_subtotals)
            continue;
        loop_ref period = constant_index(builder, (int64_t)SUBTOTAL_TERMS * count - 1);
        loop_ref phase = COMPUTE(loops, AND, builder->terms, period);
        EMIT(loops, IF, OPERANDS(COMPUTE(loops, EQ, phase, period)));
        add_to_total(&reduction);
        ot_loops_close(loops);
    }
}

static struct partial fold_lanes(const struct reduction *reduction, struct partial partial)
{
    for (int lanes = reduction->builder->schedule->lanes / 2; lanes; lanes /= 2) {
        struct partial halves[2] = {partial, partial};
        for (uint32_t half = 0; half < 2; half++)
            for (int k = 0; k < partial.count; k++)
                halves[half].parts[k] = EMIT(reduction->builder->loops, HALF, .code = half,
                                             .lanes = (uint8_t)lanes, OPERANDS(partial.parts[k]));
        partial = merge(reduction, halves[0], halves[1]);
    }
    return partial;
}

/* A butterfly, after which every thread of the team has the result. */
static struct partial fold_team(struct reduction reduction, struct partial own, int members)
{
    struct builder *builder = reduction.builder;
    struct loops *loops = builder->loops;
    const struct schedule *schedule = builder->schedule;
    struct partial variables = new_variables(loops, own, 1);
    reduction.accumulators = &variables;
    loop_ref scratch = ot_shared_array(builder, OPTRACE_I64, schedule->group_size, 0);
    loop_ref spacing =
        constant_index(builder, schedule->interleaves_teams ? schedule->group_size / members : 1);
    loop_ref zero = constant_index(builder, 0);
    loop_ref halvings = constant_index(builder, __builtin_ctz((unsigned)members));
    loop_ref distance =
        COMPUTE(loops, SHL, spacing, ot_loops_open_for(loops, FOR_UNROLLED, zero, halvings, 1));
    struct partial other = own = get(&reduction, 0);
    for (int k = 0; k < own.count; k++)
        other.parts[k] = EMIT(loops, CALL, .code = ROUTINE_EXCHANGE,
                              .type = operation_at(loops, own.parts[k])->type,
                              OPERANDS(own.parts[k], distance, scratch));
    set(&reduction, 0, merge(&reduction, own, other));
    ot_loops_close(loops);
    return get(&reduction, 0);
}

static void define(struct builder *builder, uint32_t value, loop_ref result)
{
    ot_define_value(builder, value, result);
    builder->values[value].result = builder->values[value].cache ? 0 : result;
}

void ot_finish_reductions(struct builder *builder, int pass)
{
    const struct nest *nest = builder->nest;
    int members = team_size(nest, builder->schedule);
    for (struct reduction reduction = {0}; next_reduction(builder, pass, &reduction);) {
        struct partial result = subtotal(&reduction);
        if (reduction.schedule->has_subtotals)
            result = merge(&reduction, get(&reduction, reduction.schedule->accumulators), result);
        if (lanes_along(builder, nest->reduced) > 1)
            result = fold_lanes(&reduction, result);
        if (members > 1)
            result = fold_team(reduction, result, members);
        define(builder, reduction.index,
               result.parts[ot_ops[reduction.value->code].rule == RULE_POSITION]);
        for (uint32_t i = reduction.index; result.count > 2 && i < nest->body->values.count; i++)
            if (nest_value(nest, i)->kind == VALUE_PART &&
                nest_value(nest, i)->operands[0] == reduction.index)
                define(builder, i, result.parts[nest_value(nest, i)->code]);
    }
}
