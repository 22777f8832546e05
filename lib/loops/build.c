/* Lays out a task: its loops, and inside them a pass for each level of reductions. */
#include "loops/builder.h"

static void close_loops(struct builder *builder, int outermost, int end)
{
    for (int level = end - 1; level >= outermost; level--) {
        if (builder->schedule->loops[level].axis == builder->schedule->vector_axis)
            ot_join_short_rows(builder);
        ot_close_loop(builder, level);
    }
}

/* Where columns are reduced, what is done once for each row needs a loop over them. */
static void open_columns(struct builder *builder)
{
    if (reduces_columns(builder->nest, builder->schedule))
        ot_open_loop(builder, builder->nest->rank - 1, builder->nest->rank - 1);
}

static void close_columns(struct builder *builder)
{
    if (reduces_columns(builder->nest, builder->schedule))
        ot_close_loop(builder, builder->nest->rank - 1);
}

static bool counts_terms(const struct builder *builder, int pass)
{
    for (uint32_t i = 0; i < builder->nest->body->values.count; i++)
        if (builder->schedule->values[i].has_subtotals &&
            nest_reduces_in_pass(builder->nest, i, pass))
            return true;
    return false;
}

/* Accumulators that take turns need no moves in a loop that is unrolled as many times. */
static int most_accumulators(const struct builder *builder, int pass)
{
    int most = 0;
    for (uint32_t i = 0; i < builder->nest->body->values.count; i++)
        if (nest_reduces_in_pass(builder->nest, i, pass) &&
            builder->schedule->values[i].accumulators > 1)
            most = (int)max_i64(most, builder->schedule->values[i].accumulators);
    return most;
}

static bool build_pass(struct builder *builder, int pass, int first_level)
{
    struct loops *loops = builder->loops;
    const struct nest *nest = builder->nest;
    const struct schedule *schedule = builder->schedule;
    open_columns(builder);
    if (!ot_start_reductions(builder, pass))
        return false;
    close_columns(builder);
    loop_ref counter = counts_terms(builder, pass)
                           ? EMIT(loops, VARIABLE, OPERANDS(constant_index(builder, 0)))
                           : 0;
    builder->unrolled_steps = most_accumulators(builder, pass);
    for (int level = first_level; level < nest->rank; level++) {
        ot_open_loop(builder, level, level);
        if (!counter || level != nest->rank - 1 - reduces_columns(nest, schedule))
            continue;
        builder->terms = EMIT(loops, GET, OPERANDS(counter));
        EMIT(loops, SET,
             OPERANDS(counter, COMPUTE(loops, ADD, builder->terms, constant_index(builder, 1))));
    }
    ot_prefetch(builder, pass);
    ot_step_reductions(builder, pass);
    if (pass + 1 == nest->passes)
        ot_build_stores(builder, true);
    close_loops(builder, first_level, nest->rank);

    open_columns(builder);
    ot_finish_reductions(builder, pass);
    for (uint32_t i = 0; reduces_columns(nest, schedule) && i < nest->body->values.count; i++)
        if (schedule->values[i].is_cached && nest_value(nest, i)->level == pass + 1)
            ot_build_value(builder, i);
    close_columns(builder);
    return true;
}

static bool build_task(struct builder *builder, loop_ref task)
{
    const struct nest *nest = builder->nest;
    ot_find_tile(builder, task);
    ot_begin_staged_task(builder);
    int level = 0;
    for (; level < nest->rank && !nest_reduces_axis(nest, builder->schedule->loops[level].axis);
         level++)
        ot_open_loop(builder, level, level);
    for (int pass = 0; pass < nest->passes; pass++)
        if (!build_pass(builder, pass, level))
            return false;
    if (nest->reduced) {
        open_columns(builder);
        ot_build_stores(builder, false);
        close_columns(builder);
    }
    close_loops(builder, 0, level);
    ot_end_staged_task(builder);
    return true;
}

bool ot_build_loops(const struct nest *nest, const struct schedule *schedule, int spare_bytes,
                    struct loops *loops)
{
    struct builder builder = {.loops = loops,
                              .nest = nest,
                              .schedule = schedule,
                              .guarded = ot_guarding_handler(&loops->handler),
                              .spare_bytes = spare_bytes,
                              .round = 1};
    bool ok =
        ot_loops_init(loops) &&
        (builder.values = ot_alloc_zeroed(nest->body->values.count, sizeof *builder.values)) &&
        (builder.accesses = ot_alloc_zeroed(nest->body->accesses.count, sizeof *builder.accesses));
    if (ok) {
        ot_declare_parameters(&builder);
        ot_declare_staging(&builder);
        loop_ref task = ot_open_tasks(&builder);
        if (schedule->product.form)
            ot_build_product(&builder, task);
        else
            ok = build_task(&builder, task);
        ot_loops_close(loops);
    }
    for (uint32_t i = 0; builder.values && i < nest->body->values.count; i++)
        ot_free(builder.values[i].accumulators);
    ot_free(builder.values);
    ot_free(builder.accesses);
    return ok && !loops->failed;
}
