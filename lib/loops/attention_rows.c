/* Attention for a few queries on a CPU, as in decoding. Each key and value is loaded once, straight
 * into registers, for all of the task's queries. */
#include "loops/attention_task.h"

#include <math.h>

enum { MAX_SUMS = 24, MAX_UNROLLED_VECTORS = 16 };

struct rows {
    const struct attention_task *task;
    /* Arrays with a row, or an element, for each query. */
    loop_ref queries, scores, results, largest, sums, decays;
    loop_ref first_key, key_count; /* of the block */
};

static loop_ref fold_lanes(const struct attention_task *task, loop_ref value, bool adds)
{
    struct loops *loops = task->loops;
    for (int lanes = operation_at(loops, value)->lanes / 2; lanes; lanes /= 2) {
        loop_ref low = EMIT(loops, HALF, .lanes = (uint8_t)lanes, OPERANDS(value));
        loop_ref high = EMIT(loops, HALF, .code = 1, .lanes = (uint8_t)lanes, OPERANDS(value));
        value = adds ? COMPUTE(loops, ADD, low, high) : larger(task, low, high);
    }
    return value;
}

static loop_ref cell(const struct attention_task *task, loop_ref array, loop_ref row, int pitch,
                     loop_ref column)
{
    return advance(task, advance(task, array, row, pitch), column, 1);
}

static loop_ref open_loop(const struct attention_task *task, loop_ref end, int step)
{
    return ot_loops_open_for(task->loops, FOR_ROLLED, task->zero, end, step);
}

static void start_queries(const struct rows *rows)
{
    const struct attention_task *task = rows->task;
    const struct builder *builder = task->builder;
    const int *widths = task->schedule->shape.widths;
    int lanes = task->schedule->width_lanes;
    loop_ref row = open_loop(task, index_of(task, task->schedule->kept), 1);
    loop_ref column = open_loop(task, index_of(task, widths[0]), lanes);
    loop_ref query = ot_read_row(task, ATTENTION_Q, ot_kept_row(task, row), column, lanes);
    query = COMPUTE(task->loops, MUL, query, task->scale);
    ot_store_whole(builder, cell(task, rows->queries, row, widths[0], column), lanes, query);
    ot_loops_close(task->loops);
    column = open_loop(task, index_of(task, widths[1]), lanes);
    loop_ref zero = real_of(task, 0), lowest = ot_lowest_score(task);
    ot_store_whole(builder, cell(task, rows->results, row, widths[1], column), lanes, zero);
    ot_loops_close(task->loops);
    ot_store_whole(builder, advance(task, rows->largest, row, 1), 1, lowest);
    ot_store_whole(builder, advance(task, rows->sums, row, 1), 1, zero);
    ot_loops_close(task->loops);
}

static struct head_row key_at(const struct rows *rows, loop_ref key)
{
    return (struct head_row){rows->task->key_head,
                             COMPUTE(rows->task->loops, ADD, rows->first_key, key)};
}

static void score_keys(const struct rows *rows)
{
    const struct attention_task *task = rows->task;
    const struct attention_schedule *schedule = task->schedule;
    struct loops *loops = task->loops;
    int width = schedule->shape.widths[0], lanes = schedule->width_lanes;
    loop_ref key = open_loop(task, rows->key_count, 1), sums[MAX_SUMS];
    for (int r = 0; r < schedule->kept; r++)
        sums[r] = new_variable(task, lanes, real_of(task, 0));
    loop_ref column =
        ot_loops_open_for(loops, width / lanes <= MAX_UNROLLED_VECTORS ? FOR_UNROLLED : FOR_ROLLED,
                          task->zero, index_of(task, width), lanes);
    loop_ref loaded = ot_read_row(task, ATTENTION_K, key_at(rows, key), column, lanes);
    for (int r = 0; r < schedule->kept; r++) {
        loop_ref query = ot_load_whole(
            task->builder, cell(task, rows->queries, index_of(task, r), width, column), lanes);
        set(task, sums[r], COMPUTE(loops, MAD, query, loaded, get(task, sums[r])));
    }
    ot_loops_close(loops);
    for (int r = 0; r < schedule->kept; r++) {
        loop_ref score = fold_lanes(task, get(task, sums[r]), true);
        ot_store_whole(task->builder,
                       cell(task, rows->scores, index_of(task, r), schedule->streamed, key), 1,
                       score);
    }
    ot_loops_close(loops);
}

/* Applies the masks to a query's scores, and gives the largest so far. */
static loop_ref mask_scores(const struct rows *rows, loop_ref row, loop_ref before)
{
    const struct attention_task *task = rows->task;
    struct loops *loops = task->loops;
    int lanes = task->schedule->lanes;
    loop_ref seen =
        clamp_index(task, COMPUTE(loops, SUB, ot_end_of_seen_keys(task, row), rows->first_key),
                    rows->key_count);
    loop_ref largest = new_variable(task, lanes, before);
    loop_ref key = ot_loops_open_for(loops, task->mask ? FOR_VECTORS : FOR_ROLLED, task->zero,
                                     rows->key_count, lanes);
    loop_ref at = cell(task, rows->scores, row, task->schedule->streamed, key);
    loop_ref score = ot_load_whole(task->builder, at, lanes);
    if (task->mask) {
        loop_ref count =
            EMIT(loops, LANE_COUNT, .code = (uint32_t)lanes, OPERANDS(key, rows->key_count));
        score = COMPUTE(
            loops, ADD, score,
            ot_read_bias(task, ot_kept_row(task, row), key_at(rows, key).position, lanes, count));
    }
    loop_ref is_seen = lanes > 1 ? EMIT(loops, LANE_MASK, .lanes = (uint8_t)lanes,
                                        OPERANDS(COMPUTE(loops, SUB, seen, key)))
                                 : COMPUTE(loops, LT, key, seen);
    score = COMPUTE(loops, SELECT, is_seen, score, real_of(task, -INFINITY));
    ot_store_whole(task->builder, at, lanes, score);
    set(task, largest, larger(task, get(task, largest), score));
    ot_loops_close(loops);
    return fold_lanes(task, get(task, largest), false);
}

static void weigh_scores(const struct rows *rows)
{
    const struct attention_task *task = rows->task;
    const struct builder *builder = task->builder;
    struct loops *loops = task->loops;
    int lanes = task->schedule->lanes;
    loop_ref row = open_loop(task, index_of(task, task->schedule->kept), 1);
    loop_ref before = ot_load_whole(builder, advance(task, rows->largest, row, 1), 1);
    loop_ref largest = mask_scores(rows, row, before), decay = exp_below(task, before, largest);
    loop_ref added = new_variable(task, lanes, real_of(task, 0));
    loop_ref at = cell(task, rows->scores, row, task->schedule->streamed,
                       open_loop(task, rows->key_count, lanes));
    loop_ref weight = exp_below(task, ot_load_whole(builder, at, lanes), largest);
    ot_store_whole(builder, at, lanes, weight);
    set(task, added, COMPUTE(loops, ADD, get(task, added), weight));
    ot_loops_close(loops);

    loop_ref sum = advance(task, rows->sums, row, 1),
             more = fold_lanes(task, get(task, added), true);
    ot_store_whole(builder, sum, 1,
                   COMPUTE(loops, MAD, ot_load_whole(builder, sum, 1), decay, more));
    ot_store_whole(builder, advance(task, rows->largest, row, 1), 1, largest);
    ot_store_whole(builder, advance(task, rows->decays, row, 1), 1, decay);
    ot_loops_close(loops);
}

static void mix_values(const struct rows *rows)
{
    const struct attention_task *task = rows->task;
    const struct attention_schedule *schedule = task->schedule;
    const struct builder *builder = task->builder;
    struct loops *loops = task->loops;
    int width = schedule->shape.widths[1], lanes = schedule->width_lanes, kept = schedule->kept;
    loop_ref column = open_loop(task, index_of(task, width), schedule->vectors * lanes);
    loop_ref sums[MAX_SUMS] = {0}, weights[MAX_SUMS];
    for (int i = 0; i < schedule->vectors * kept; i++)
        sums[i] = new_variable(task, lanes, real_of(task, 0));
    loop_ref key = open_loop(task, rows->key_count, 1);
    for (int r = 0; r < kept; r++)
        weights[r] = ot_load_whole(
            builder, cell(task, rows->scores, index_of(task, r), schedule->streamed, key), 1);
    for (int v = 0; v < schedule->vectors; v++) {
        loop_ref value = ot_read_row(task, ATTENTION_V, key_at(rows, key),
                                     plus(task, column, (int64_t)v * lanes), lanes);
        for (int r = 0; r < kept; r++)
            set(task, sums[v * kept + r],
                COMPUTE(loops, MAD, weights[r], value, get(task, sums[v * kept + r])));
    }
    ot_loops_close(loops);
    for (int i = 0; i < schedule->vectors * kept; i++) {
        loop_ref row = index_of(task, i % kept);
        loop_ref at =
            cell(task, rows->results, row, width, plus(task, column, (int64_t)(i / kept) * lanes));
        loop_ref decay = ot_load_whole(builder, advance(task, rows->decays, row, 1), 1);
        loop_ref before = ot_load_whole(builder, at, lanes);
        ot_store_whole(builder, at, lanes, COMPUTE(loops, MAD, before, decay, get(task, sums[i])));
    }
    ot_loops_close(loops);
}

static void write_results(const struct rows *rows)
{
    const struct attention_task *task = rows->task;
    struct loops *loops = task->loops;
    int width = task->schedule->shape.widths[1], lanes = task->schedule->width_lanes;
    loop_ref row = open_loop(task, COMPUTE(loops, SUB, task->end, task->begin), 1);
    struct head_row query = ot_kept_row(task, row);
    loop_ref sum = ot_load_whole(task->builder, advance(task, rows->sums, row, 1), 1);
    ot_write_statistics(task, query,
                        ot_load_whole(task->builder, advance(task, rows->largest, row, 1), 1), sum);
    loop_ref column = open_loop(task, index_of(task, width), lanes);
    loop_ref result =
        ot_load_whole(task->builder, cell(task, rows->results, row, width, column), lanes);
    result = COMPUTE(loops, MUL, result, ot_normaliser(task, sum));
    ot_write_row(task, query, COMPUTE(loops, ADD, ot_first_result_column(task), column), lanes,
                 result);
    ot_loops_close(loops);
    ot_loops_close(loops);
}

void ot_attend_by_rows(const struct attention_task *task)
{
    const struct attention_schedule *schedule = task->schedule;
    struct loops *loops = task->loops;
    struct rows rows = {.task = task};
    loop_ref *arrays[] = {&rows.queries, &rows.results, &rows.scores,
                          &rows.largest, &rows.sums,    &rows.decays};
    const int64_t lengths[] = {
        schedule->shape.widths[0], schedule->shape.widths[1], schedule->streamed, 1, 1, 1};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = ot_new_array(task->builder, task->dtype, lengths[i] * schedule->kept);
    start_queries(&rows);
    loop_ref end = ot_end_of_seen_keys(task, index_of(task, schedule->kept - 1));
    rows.first_key = ot_loops_open_for(loops, FOR_ROLLED, task->first_key, end, schedule->streamed);
    rows.key_count = clamp_index(task, COMPUTE(loops, SUB, end, rows.first_key),
                                 index_of(task, schedule->streamed));
    score_keys(&rows);
    weigh_scores(&rows);
    mix_values(&rows);
    ot_loops_close(loops);
    write_results(&rows);
}
