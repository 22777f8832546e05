#include "schedule/chooser.h"

enum { FEWEST_CHAINED_TERMS = 32, LATENCY_HIDING_COST = 8, ACCUMULATING_REGISTERS = 8 };

/* Whether rounding errors would pile up in a long run of it. */
static bool may_add_floats(const struct nest *nest, const struct value *reduction)
{
    for (int k = 0; k < reduction->operand_count; k++)
        if (dtype_is_float(nest_value(nest, reduction->operands[k])->type))
            return ot_ops[reduction->code].adds || reduction->code == OP_REDUCE;
    return false;
}

/* Only a CPU's cheap reduction along its vectors waits for its own last step. A pass's reductions
 * share the registers. */
static int count_accumulators(struct chooser *chooser, const struct value *reduction, int64_t terms)
{
    const struct nest *nest = chooser->nest;
    const struct schedule *schedule = chooser->schedule;
    if (nest->target->loops != LOOPS_CPU || reduces_columns(nest, schedule) ||
        !nest_reduces_axis(nest, schedule->vector_axis) || reduction->code == OP_REDUCE ||
        reduction->operand_count > 1 || !dtype_is_float(reduction->type))
        return 1;
    int sharers = 0;
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        sharers += nest_reduces_in_pass(nest, i, reduction->level - 1);
    sharers *= nest->target->vector_lanes < schedule->lanes ? 2 : 1;
    bool waits = (terms >= FEWEST_CHAINED_TERMS || has_shape(chooser, LOOP_LARGE)) &&
                 nest->values[reduction->operands[0]].cost <= LATENCY_HIDING_COST;
    int best = waits ? MAX_ACCUMULATORS : 1;
    while (best > 1 && best * sharers > ACCUMULATING_REGISTERS)
        best /= 2;
    return ot_choose_power(chooser, best, 1, MAX_ACCUMULATORS);
}

static void choose_accumulators(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    int64_t sharers = (int64_t)team_size(nest, schedule) *
                      (nest_reduces_axis(nest, schedule->vector_axis) ? schedule->lanes : 1);
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value *value = nest_value(nest, i);
        if (value->kind != VALUE_REDUCE)
            continue;
        struct value_schedule *chosen = &schedule->values[i];
        chosen->accumulators =
            count_accumulators(chooser, value, size_hint(nest->length) / sharers);
        const struct value *term = nest_value(nest, value->operands[0]);
        chosen->takes_product = ot_ops[value->code].adds && dtype_is_float(value->type) &&
                                term->kind == VALUE_APPLY && term->code == PRIMITIVE_MUL &&
                                nest->values[value->operands[0]].uses == 1;
        chosen->has_subtotals =
            may_add_floats(nest, value) &&
            size_high(nest->length) / sharers > (int64_t)2 * SUBTOTAL_TERMS * chosen->accumulators;
    }
}

bool ot_choose_schedule(const struct nest *nest, struct schedule *schedule)
{
    const struct target *target = nest->target;
    *schedule = (struct schedule){.prefetch_pass = -1};
    schedule->accesses = ot_alloc_zeroed(nest->body->accesses.count, sizeof *schedule->accesses);
    schedule->values = ot_alloc_zeroed(nest->body->values.count, sizeof *schedule->values);
    if (!schedule->accesses || !schedule->values)
        return false;
    struct chooser chooser = ot_start_choosing(nest, schedule);
    if (nest->has_product && ot_choose_product_schedule(&chooser))
        return true;
    if (target->loops == LOOPS_GPU)
        ot_choose_gpu_schedule(&chooser);
    else if (!ot_choose_cpu_schedule(&chooser))
        return false;
    /* Teams that multiply few rows by one column then run together, and fetch it once. */
    if (target->loops == LOOPS_GPU && schedule->product.axes[SIDE_ROWS] &&
        !schedule->interleaves_teams)
        schedule->task_axis = __builtin_ctz(schedule->product.axes[SIDE_ROWS]);
    choose_accumulators(&chooser);
    return true;
}

void ot_schedule_release(struct schedule *schedule)
{
    ot_free(schedule->accesses);
    ot_free(schedule->values);
}
