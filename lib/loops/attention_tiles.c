/* Attention and its gradients as small matrix products.
 *
 * The kept rows lie transposed, in panels, and so do their scores and their sums. So each has a
 * lane of its own, and the softmax combines no lanes. The streamed rows need no transposing. On a
 * GPU the arrays are shared, and the threads of the group share out each step.
 *
 * Index 0 of each pair is for rows as wide as the keys, and 1 for those as wide as the values:
 *
 *                  kept         streamed     sums
 * forward          q            k, v         -, result
 * query gradient   q, gradient  k, v         of q
 * key gradient     k, v         q, gradient  of k, of v */
#include "loops/attention_task.h"

#include <math.h>

enum { MAX_TILE_SUMS = 32, MAX_VECTORS = 4 };

struct tiles {
    const struct attention_task *task;
    struct attention_arrays lengths;
    bool is_shared, keeps_keys;
    uint32_t shared_words;
    loop_ref kept[2], streamed[2], sums[2];
    loop_ref scores[2]; /* streamed times kept rows; they become weights, and their gradients */
    /* An element for each kept row. A position counts from the task's first. */
    loop_ref positions, largest, totals, decays, deltas;

    struct head_row block; /* the first streamed row */
    loop_ref count;
    loop_ref panel;      /* its first row */
    loop_ref first, end; /* the rows of the block that it needs */
};

struct cell {
    loop_ref row, column;
};

static loop_ref new_array(struct tiles *tiles, int64_t length)
{
    const struct attention_task *task = tiles->task;
    if (!length)
        return 0;
    if (!tiles->is_shared)
        return ot_new_array(task->builder, task->dtype, length);
    uint32_t first = tiles->shared_words;
    tiles->shared_words += (uint32_t)ceil_div(length * dtype_bytes(task->dtype), 8);
    return ot_shared_array(task->builder, task->dtype, length, first);
}

/* Opens loops over the rows from `first` to `end`, and over the columns. */
static struct cell open_grid(const struct tiles *tiles, loop_ref first, loop_ref end, int row_step,
                             int columns, int column_step)
{
    const struct attention_task *task = tiles->task;
    struct loops *loops = task->loops;
    if (!tiles->is_shared) {
        loop_ref row = ot_loops_open_for(loops, FOR_ROLLED, first, end, row_step);
        return (struct cell){row, ot_loops_open_for(loops, FOR_PLAIN, task->zero,
                                                    index_of(task, columns), column_step)};
    }
    loop_ref across = index_of(task, columns / column_step), step = index_of(task, row_step);
    loop_ref down =
        COMPUTE(loops, DIV, plus(task, COMPUTE(loops, SUB, end, first), row_step - 1), step);
    loop_ref rest = ot_loops_open_for(loops, FOR_PLAIN, task->builder->member,
                                      COMPUTE(loops, MUL, down, across), GPU_GROUP_SIZE);
    loop_ref column = COMPUTE(loops, MUL, ot_take_digit(task->builder, &rest, across),
                              index_of(task, column_step));
    return (struct cell){COMPUTE(loops, ADD, first, COMPUTE(loops, MUL, rest, step)), column};
}

static void close_grid(const struct tiles *tiles)
{
    for (int i = 0; i < 2 - tiles->is_shared; i++)
        ot_loops_close(tiles->task->loops);
}

static loop_ref open_line(const struct tiles *tiles, loop_ref end, int step)
{
    const struct attention_task *task = tiles->task;
    return ot_loops_open_for(task->loops, FOR_ROLLED, task->builder->member, end,
                             tiles->is_shared ? GPU_GROUP_SIZE : step);
}

static void synchronize(const struct tiles *tiles)
{
    if (tiles->is_shared)
        EMIT(tiles->task->loops, BARRIER, .has_no_value = true);
}

static loop_ref load(const struct tiles *tiles, loop_ref pointer)
{
    return ot_load_whole(tiles->task->builder, pointer, tiles->task->schedule->lanes);
}

static void store(const struct tiles *tiles, loop_ref pointer, loop_ref value)
{
    ot_store_whole(tiles->task->builder, pointer, tiles->task->schedule->lanes, value);
}

static loop_ref in_panel(const struct tiles *tiles, loop_ref panel, struct cell cell)
{
    const struct attention_task *task = tiles->task;
    return advance(task, advance(task, panel, cell.row, task->schedule->panel), cell.column, 1);
}

/* The first element of a kept row, in an array of `length` elements that is cut into panels. */
static loop_ref start_of_row(const struct tiles *tiles, loop_ref array, int64_t length,
                             loop_ref row)
{
    const struct attention_task *task = tiles->task;
    const struct attention_schedule *schedule = task->schedule;
    loop_ref lane = ot_take_digit(task->builder, &row, index_of(task, schedule->panel));
    return advance(task, advance(task, array, row, length / schedule->kept * schedule->panel), lane,
                   1);
}

static loop_ref of_lanes(const struct tiles *tiles, loop_ref array, loop_ref column)
{
    return advance(tiles->task, advance(tiles->task, array, tiles->panel, 1), column, 1);
}

/* Stores a vector's lanes one below another. */
static void store_down(const struct tiles *tiles, loop_ref pointer, loop_ref value, int lanes)
{
    const struct attention_task *task = tiles->task;
    if (lanes == 1) {
        ot_store_whole(task->builder, pointer, 1, value);
        return;
    }
    for (uint32_t high = 0; high < 2; high++) {
        loop_ref half =
            EMIT(task->loops, HALF, .code = high, .lanes = (uint8_t)(lanes / 2), OPERANDS(value));
        store_down(
            tiles,
            advance(task, pointer, index_of(task, high ? lanes / 2 : 0), task->schedule->panel),
            half, lanes / 2);
    }
}

static loop_ref read_side(const struct tiles *tiles, bool of_keys, int i, struct head_row row,
                          loop_ref column)
{
    static const enum attention_operand sides[2][2] = {{ATTENTION_Q, ATTENTION_GRADIENT},
                                                       {ATTENTION_K, ATTENTION_V}};
    const struct attention_task *task = tiles->task;
    loop_ref value = ot_read_row(task, sides[of_keys][i], row, column, task->schedule->width_lanes);
    return sides[of_keys][i] == ATTENTION_Q ? COMPUTE(task->loops, MUL, value, task->scale) : value;
}

static loop_ref round_index_up(const struct attention_task *task, loop_ref count, int multiple)
{
    loop_ref step = index_of(task, multiple);
    return COMPUTE(task->loops, MUL,
                   COMPUTE(task->loops, DIV, plus(task, count, multiple - 1), step), step);
}

static loop_ref count_kept(const struct attention_task *task)
{
    return COMPUTE(task->loops, SUB, task->end, task->begin);
}

static loop_ref as_real(const struct attention_task *task, loop_ref index)
{
    loop_ref narrow = EMIT(task->loops, CAST, .type = OPTRACE_I32, OPERANDS(index));
    return EMIT(task->loops, CAST, .type = (uint8_t)task->dtype, OPERANDS(narrow));
}

static void start_kept_rows(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    const struct attention_schedule *schedule = task->schedule;
    struct loops *loops = task->loops;
    loop_ref rows = round_index_up(task, count_kept(task), schedule->panel),
             zero = real_of(task, 0);
    for (int i = 0; i < 2 && tiles->kept[i]; i++) {
        struct cell cell =
            open_grid(tiles, task->zero, rows, 1, schedule->shape.widths[i], schedule->width_lanes);
        loop_ref value =
            read_side(tiles, tiles->keeps_keys, i, ot_kept_row(task, cell.row), cell.column);
        loop_ref row = start_of_row(tiles, tiles->kept[i], tiles->lengths.kept[i], cell.row);
        store_down(tiles, advance(task, row, cell.column, schedule->panel), value,
                   schedule->width_lanes);
        close_grid(tiles);
    }
    for (int i = 0; i < 2; i++) {
        if (!tiles->sums[i])
            continue;
        loop_ref used =
            COMPUTE(loops, MUL, rows, index_of(task, tiles->lengths.sums[i] / schedule->kept));
        store(tiles, advance(task, tiles->sums[i], open_line(tiles, used, schedule->lanes), 1),
              zero);
        ot_loops_close(loops);
    }
    loop_ref row = open_line(tiles, rows, 1);
    struct head_row own = ot_kept_row(task, row);
    loop_ref position =
        as_real(task, COMPUTE(loops, SUB, own.position, ot_kept_row(task, task->zero).position));
    const loop_ref arrays[] = {tiles->positions, tiles->largest, tiles->totals, tiles->deltas};
    const loop_ref values[] = {
        position, ot_lowest_score(task), zero,
        tiles->deltas ? ot_read_row(task, ATTENTION_DELTA, own, task->zero, 1) : 0};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (arrays[i])
            ot_store_whole(task->builder, advance(task, arrays[i], row, 1), 1, values[i]);
    ot_loops_close(loops);
}

/* Past the end of the block it is the last one again. */
static struct head_row streamed_row(const struct tiles *tiles, loop_ref row)
{
    const struct attention_task *task = tiles->task;
    row = EMIT(task->loops, MIN, OPERANDS(row, plus(task, tiles->count, -1)));
    return (struct head_row){tiles->block.head,
                             COMPUTE(task->loops, ADD, tiles->block.position, row)};
}

static void load_block(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    const struct attention_schedule *schedule = task->schedule;
    loop_ref rows = round_index_up(task, tiles->count, schedule->score_rows);
    for (int i = 0; i < 2; i++) {
        struct cell cell =
            open_grid(tiles, task->zero, rows, 1, schedule->shape.widths[i], schedule->width_lanes);
        loop_ref value =
            read_side(tiles, !tiles->keeps_keys, i, streamed_row(tiles, cell.row), cell.column);
        loop_ref row = advance(task, tiles->streamed[i], cell.row, tiles->lengths.pitches[i]);
        ot_store_whole(task->builder, advance(task, row, cell.column, 1), schedule->width_lanes,
                       value);
        close_grid(tiles);
    }
}

/* c[row] = c[row] * factor + the sum over k of a[row * row_stride + k * step] * b[k]. The rows of b
 * and c are a panel wide. */
struct product {
    loop_ref a, b, c;
    int64_t row_stride, step;
    loop_ref first_row, end_row, first_step, end_step;
    int tile_rows;
    bool adds;
    loop_ref factors; /* an array, unless they are 1 */
};

static void multiply(const struct tiles *tiles, const struct product *product)
{
    const struct attention_task *task = tiles->task;
    struct loops *loops = task->loops;
    int lanes = task->schedule->lanes, vectors = task->schedule->vectors,
        count = product->tile_rows * vectors;
    struct cell tile = open_grid(tiles, product->first_row, product->end_row, product->tile_rows,
                                 task->schedule->panel, vectors * lanes);
    loop_ref sums[MAX_TILE_SUMS], right[MAX_VECTORS], left = 0;
    for (int i = 0; i < count; i++)
        sums[i] = new_variable(task, lanes, real_of(task, 0));
    loop_ref k = EMIT(
        loops, FOR, .code = FOR_ROLLED, .constant.whole = 2,
        OPERANDS(product->first_step, product->end_step, index_of(task, 1), product->first_step));
    loop_ref a =
        advance(task, advance(task, product->a, tile.row, product->row_stride), k, product->step);
    loop_ref b = in_panel(tiles, product->b, (struct cell){k, tile.column});
    for (int v = 0; v < vectors; v++)
        right[v] = load(tiles, advance(task, b, index_of(task, v), lanes));
    for (int i = 0; i < count; i++) {
        if (i % vectors == 0)
            left = ot_load_whole(task->builder,
                                 advance(task, a, index_of(task, i / vectors), product->row_stride),
                                 1);
        set(task, sums[i], COMPUTE(loops, MAD, left, right[i % vectors], get(task, sums[i])));
    }
    ot_loops_close(loops);
    for (int i = 0; i < count; i++) {
        struct cell inside = {index_of(task, i / vectors),
                              index_of(task, (int64_t)(i % vectors) * lanes)};
        loop_ref at = in_panel(tiles, in_panel(tiles, product->c, tile), inside),
                 sum = get(task, sums[i]);
        if (product->factors) {
            loop_ref factor =
                load(tiles, of_lanes(tiles, product->factors,
                                     COMPUTE(loops, ADD, tile.column, inside.column)));
            sum = COMPUTE(loops, MAD, load(tiles, at), factor, sum);
        } else if (product->adds) {
            sum = COMPUTE(loops, ADD, load(tiles, at), sum);
        }
        store(tiles, at, sum);
    }
    close_grid(tiles);
}

static loop_ref open_lanes(const struct tiles *tiles, loop_ref end, loop_ref *count)
{
    const struct attention_task *task = tiles->task;
    int lanes = task->schedule->lanes;
    loop_ref at = ot_loops_open_for(task->loops, lanes > 1 ? FOR_VECTORS : FOR_ROLLED, task->zero,
                                    end, lanes);
    *count = EMIT(task->loops, LANE_COUNT, .code = (uint32_t)lanes, OPERANDS(at, end));
    return at;
}

/* The scores start from the mask, which is read along the keys. */
static void load_mask(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    struct loops *loops = task->loops;
    int lanes = task->schedule->lanes, panel = task->schedule->panel;
    if (!tiles->keeps_keys && !task->mask_is_of_keys && !tiles->is_shared) {
        loop_ref count, column = open_line(tiles, index_of(task, panel), 1);
        struct head_row query = ot_kept_row(task, COMPUTE(loops, ADD, tiles->panel, column));
        loop_ref row = open_lanes(tiles, tiles->end, &count);
        loop_ref bias = ot_read_bias(task, query, COMPUTE(loops, ADD, tiles->block.position, row),
                                     lanes, count);
        store_down(tiles, in_panel(tiles, tiles->scores[0], (struct cell){row, column}), bias,
                   lanes);
        close_grid(tiles);
        return;
    }
    struct cell cell = open_grid(tiles, tiles->first, tiles->end, 1, panel, lanes);
    struct head_row kept = ot_kept_row(task, COMPUTE(loops, ADD, tiles->panel, cell.column));
    struct head_row streamed = streamed_row(tiles, cell.row);
    loop_ref bias = tiles->keeps_keys
                        ? ot_read_bias(task, streamed, kept.position, lanes,
                                       EMIT(loops, LANE_COUNT, .code = (uint32_t)lanes,
                                            OPERANDS(kept.position, task->end)))
                        : ot_read_bias(task, kept, streamed.position, 1, index_of(task, 1));
    store(tiles, in_panel(tiles, tiles->scores[0], cell), bias);
    close_grid(tiles);
}

/* The row of the block that is on the diagonal for a kept row: the last key that a query sees, or
 * the first query that sees a key. It may lie outside the block. */
static loop_ref diagonal_of(const struct tiles *tiles, loop_ref kept_row)
{
    const struct attention_task *task = tiles->task;
    loop_ref position = ot_kept_row(task, kept_row).position;
    position = EMIT(task->loops, APPLY, .code = tiles->keeps_keys ? PRIMITIVE_SUB : PRIMITIVE_ADD,
                    OPERANDS(position, task->shift));
    return COMPUTE(task->loops, SUB, position, tiles->block.position);
}

static loop_ref last_of_panel(const struct tiles *tiles)
{
    return plus(tiles->task, tiles->panel, tiles->task->schedule->panel - 1);
}

/* Only the rows that the diagonal crosses are both needed and partly hidden. */
static void hide_later_keys(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    struct loops *loops = task->loops;
    loop_ref first = tiles->first, end = tiles->end;
    if (tiles->keeps_keys)
        end = clamp_index(task, diagonal_of(tiles, last_of_panel(tiles)), end);
    else
        first = clamp_index(task, plus(task, diagonal_of(tiles, tiles->panel), 1), end);
    struct cell cell =
        open_grid(tiles, first, end, 1, task->schedule->panel, task->schedule->lanes);
    loop_ref met = as_real(task, COMPUTE(loops, SUB, cell.row, diagonal_of(tiles, task->zero)));
    loop_ref own = load(tiles, of_lanes(tiles, tiles->positions, cell.column));
    loop_ref is_hidden =
        tiles->keeps_keys ? COMPUTE(loops, LT, met, own) : COMPUTE(loops, LT, own, met);
    loop_ref at = in_panel(tiles, tiles->scores[0], cell), score = load(tiles, at);
    store(tiles, at, COMPUTE(loops, SELECT, is_hidden, real_of(task, -INFINITY), score));
    close_grid(tiles);
}

static void find_scores(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    for (int i = 0; i < 2 && tiles->kept[i]; i++)
        multiply(tiles,
                 &(struct product){
                     .a = tiles->streamed[i],
                     .b = start_of_row(tiles, tiles->kept[i], tiles->lengths.kept[i], tiles->panel),
                     .c = tiles->scores[i],
                     .row_stride = tiles->lengths.pitches[i],
                     .step = 1,
                     .first_row = tiles->first,
                     .end_row = tiles->end,
                     .first_step = task->zero,
                     .end_step = index_of(task, task->schedule->shape.widths[i]),
                     .tile_rows = task->schedule->score_rows,
                     .adds = i == 0 && task->mask});
}

/* A score's gradient is its weight times how far the weight's gradient lies above delta. */
static void store_weight(const struct tiles *tiles, struct cell cell, loop_ref weight,
                         loop_ref delta)
{
    struct loops *loops = tiles->task->loops;
    if (tiles->sums[1])
        store(tiles, in_panel(tiles, tiles->scores[0], cell), weight);
    if (!tiles->sums[0])
        return;
    loop_ref at = in_panel(tiles, tiles->scores[1], cell);
    store(tiles, at, COMPUTE(loops, MUL, weight, COMPUTE(loops, SUB, load(tiles, at), delta)));
}

/* The running softmax. The earlier sums decay by as much as the largest score has grown. */
static void weigh_kept_queries(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    struct loops *loops = task->loops;
    int lanes = task->schedule->lanes;
    struct cell cell = {.column = open_line(tiles, index_of(task, task->schedule->panel), lanes)};
    loop_ref before = load(tiles, of_lanes(tiles, tiles->largest, cell.column));
    loop_ref delta = tiles->deltas ? load(tiles, of_lanes(tiles, tiles->deltas, cell.column)) : 0;
    loop_ref largest = new_variable(task, lanes, before),
             added = new_variable(task, lanes, real_of(task, 0));
    cell.row = ot_loops_open_for(loops, FOR_PLAIN, task->zero, tiles->end, 1);
    loop_ref score = load(tiles, in_panel(tiles, tiles->scores[0], cell));
    set(task, largest, larger(task, get(task, largest), score));
    ot_loops_close(loops);

    largest = get(task, largest);
    cell.row = ot_loops_open_for(loops, FOR_ROLLED, task->zero, tiles->end, 1);
    loop_ref weight =
        exp_below(task, load(tiles, in_panel(tiles, tiles->scores[0], cell)), largest);
    store_weight(tiles, cell, weight, delta);
    set(task, added, COMPUTE(loops, ADD, get(task, added), weight));
    ot_loops_close(loops);

    loop_ref decay = exp_below(task, before, largest),
             total = of_lanes(tiles, tiles->totals, cell.column);
    added = get(task, added);
    store(tiles, total, COMPUTE(loops, MAD, load(tiles, total), decay, added));
    store(tiles, of_lanes(tiles, tiles->largest, cell.column), largest);
    store(tiles, of_lanes(tiles, tiles->decays, cell.column), decay);
    ot_loops_close(loops);
}

static void weigh_streamed_queries(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    struct cell cell =
        open_grid(tiles, tiles->first, tiles->end, 1, task->schedule->panel, task->schedule->lanes);
    struct head_row query = streamed_row(tiles, cell.row);
    loop_ref largest = ot_read_row(task, ATTENTION_STATISTICS, query, task->zero, 1);
    loop_ref factor =
        ot_normaliser(task, ot_read_row(task, ATTENTION_STATISTICS, query, index_of(task, 1), 1));
    loop_ref weight =
        exp_below(task, load(tiles, in_panel(tiles, tiles->scores[0], cell)), largest);
    weight = COMPUTE(task->loops, MUL, weight, factor);
    store_weight(tiles, cell, weight, ot_read_row(task, ATTENTION_DELTA, query, task->zero, 1));
    close_grid(tiles);
}

static void add_to_sums(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    for (int i = 0; i < 2; i++)
        if (tiles->sums[i])
            multiply(tiles,
                     &(struct product){.a = tiles->streamed[i],
                                       .b = tiles->scores[!i],
                                       .c = start_of_row(tiles, tiles->sums[i],
                                                         tiles->lengths.sums[i], tiles->panel),
                                       .row_stride = 1,
                                       .step = tiles->lengths.pitches[i],
                                       .first_row = task->zero,
                                       .end_row = index_of(task, task->schedule->shape.widths[i]),
                                       .first_step = tiles->first,
                                       .end_step = tiles->end,
                                       .tile_rows = task->schedule->result_rows,
                                       .adds = true,
                                       .factors = tiles->decays});
}

static void take_panel(struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    struct loops *loops = task->loops;
    tiles->first = task->zero;
    tiles->end = tiles->count;
    if (task->is_causal && tiles->keeps_keys) {
        loop_ref first = clamp_index(task, diagonal_of(tiles, tiles->panel), tiles->count);
        tiles->first =
            COMPUTE(loops, SUB, first,
                    COMPUTE(loops, REM, first, index_of(task, task->schedule->score_rows)));
    } else if (task->is_causal) {
        tiles->end = clamp_index(task, plus(task, diagonal_of(tiles, last_of_panel(tiles)), 1),
                                 tiles->count);
    }
    bool may_skip = task->is_causal && !tiles->is_shared;
    if (may_skip)
        EMIT(loops, IF, OPERANDS(COMPUTE(loops, LT, tiles->first, tiles->end)));
    if (task->mask)
        load_mask(tiles);
    synchronize(tiles);
    find_scores(tiles);
    synchronize(tiles);
    if (task->is_causal) {
        hide_later_keys(tiles);
        synchronize(tiles);
    }
    (tiles->keeps_keys ? weigh_streamed_queries : weigh_kept_queries)(tiles);
    synchronize(tiles);
    add_to_sums(tiles);
    synchronize(tiles);
    if (may_skip)
        ot_loops_close(loops);
}

static void stream_rows(struct tiles *tiles, loop_ref head, loop_ref first, loop_ref end)
{
    const struct attention_task *task = tiles->task;
    const struct attention_schedule *schedule = task->schedule;
    struct loops *loops = task->loops;
    bool has_panels = schedule->kept > schedule->panel;
    tiles->block = (struct head_row){
        head, ot_loops_open_for(loops, FOR_ROLLED, first, end, schedule->streamed)};
    tiles->count = clamp_index(task, COMPUTE(loops, SUB, end, tiles->block.position),
                               index_of(task, schedule->streamed));
    load_block(tiles);
    tiles->panel = has_panels ? ot_loops_open_for(loops, FOR_ROLLED, task->zero, count_kept(task),
                                                  schedule->panel)
                              : task->zero;
    take_panel(tiles);
    if (has_panels)
        ot_loops_close(loops);
    ot_loops_close(loops);
}

static void write_sums(const struct tiles *tiles, int i, loop_ref first_column)
{
    const struct attention_task *task = tiles->task;
    const struct builder *builder = task->builder;
    struct loops *loops = task->loops;
    int lanes = task->schedule->width_lanes, panel = task->schedule->panel;
    loop_ref gathered = ot_new_array(task->builder, task->dtype, lanes);
    struct cell cell =
        open_grid(tiles, task->zero, count_kept(task), 1, task->schedule->shape.widths[i], lanes);
    loop_ref from =
        advance(task, start_of_row(tiles, tiles->sums[i], tiles->lengths.sums[i], cell.row),
                cell.column, panel);
    for (int lane = 0; lane < lanes; lane++) {
        loop_ref sum = ot_load_whole(builder, advance(task, from, index_of(task, lane), panel), 1);
        ot_store_whole(builder, advance(task, gathered, index_of(task, lane), 1), 1, sum);
    }
    loop_ref value = ot_load_whole(builder, gathered, lanes);
    if (tiles->decays)
        value = COMPUTE(loops, MUL, value,
                        ot_load_whole(builder, advance(task, tiles->decays, cell.row, 1), 1));
    struct head_row row = ot_kept_row(task, cell.row);
    ot_write_row(task, row, COMPUTE(loops, ADD, first_column, cell.column), lanes, value);
    close_grid(tiles);
}

/* The sums' last decay is their division by the total weight. */
static void finish_softmax(const struct tiles *tiles)
{
    const struct attention_task *task = tiles->task;
    loop_ref row = open_line(tiles, count_kept(task), 1);
    loop_ref total = ot_load_whole(task->builder, advance(task, tiles->totals, row, 1), 1);
    loop_ref largest = ot_load_whole(task->builder, advance(task, tiles->largest, row, 1), 1);
    ot_write_statistics(task, ot_kept_row(task, row), largest, total);
    loop_ref factor = ot_normaliser(task, total);
    if (tiles->sums[0])
        factor = COMPUTE(task->loops, MUL, factor, task->scale);
    ot_store_whole(task->builder, advance(task, tiles->decays, row, 1), 1, factor);
    ot_loops_close(task->loops);
}

static void declare_arrays(struct tiles *tiles)
{
    const struct attention_arrays *lengths = &tiles->lengths;
    for (int i = 0; i < 2; i++) {
        tiles->kept[i] = new_array(tiles, lengths->kept[i]);
        tiles->streamed[i] = new_array(tiles, lengths->streamed[i]);
        tiles->sums[i] = new_array(tiles, lengths->sums[i]);
        tiles->scores[i] = new_array(tiles, lengths->kept[i] ? lengths->scores : 0);
    }
    tiles->positions = new_array(tiles, tiles->task->is_causal ? lengths->column : 0);
    if (tiles->keeps_keys)
        return;
    tiles->largest = new_array(tiles, lengths->column);
    tiles->totals = new_array(tiles, lengths->column);
    tiles->decays = new_array(tiles, lengths->column);
    tiles->deltas = new_array(tiles, lengths->kept[1] ? lengths->column : 0);
}

void ot_attend_by_tiles(const struct attention_task *task)
{
    const struct attention_schedule *schedule = task->schedule;
    struct loops *loops = task->loops;
    struct tiles tiles = {.task = task,
                          .is_shared = task->builder->schedule->group_size > 1,
                          .keeps_keys = schedule->shape.op == OP_ATTENTION_KEY_GRADIENT};
    tiles.lengths = ot_attention_arrays(schedule, tiles.is_shared);
    declare_arrays(&tiles);
    if (loops->failed)
        return;
    start_kept_rows(&tiles);
    if (tiles.keeps_keys) {
        loop_ref first =
            task->is_causal
                ? clamp_index(task, COMPUTE(loops, SUB, task->begin, task->shift), task->queries)
                : task->zero;
        loop_ref head = ot_loops_open_for(loops, FOR_ROLLED, task->head,
                                          plus(task, task->head, schedule->shape.group), 1);
        stream_rows(&tiles, head, first, task->queries);
        ot_loops_close(loops);
    } else {
        stream_rows(&tiles, task->key_head, task->first_key,
                    ot_end_of_seen_keys(task, index_of(task, schedule->kept - 1)));
        finish_softmax(&tiles);
    }
    synchronize(&tiles);
    if (tiles.sums[0])
        write_sums(&tiles, 0, task->zero);
    if (tiles.sums[1])
        write_sums(&tiles, 1,
                   tiles.keeps_keys ? index_of(task, schedule->shape.widths[0])
                                    : ot_first_result_column(task));
    synchronize(&tiles);
}
