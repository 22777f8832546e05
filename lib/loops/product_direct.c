/* A CPU's product of few rows. Each element of b goes from memory through registers into the sums,
 * so it runs as fast as b can be read. */
#include "loops/product.h"

enum { MAX_SUMS = 4, LINE_BYTES = 64, PREFETCHED_BYTES = 320 };

struct direct {
    struct block *block;
    struct built_side rows, columns, depth;
    int innermost; /* the rank of the depth's innermost loop */
    int step;      /* along that */
    int steps;     /* in an iteration of all of them */
    int open_loops;
    loop_ref starts[LAYOUT_MAX_RANK]; /* of the iteration, for each rank of the depth */
    loop_ref sums;
    int64_t pitch;
};

/* Sums in registers, for each row and each of some columns. */
struct tile {
    loop_ref at[MAX_SUMS][MAX_SUMS];
};

static struct direct begin_direct(struct block *block)
{
    const struct product_schedule *product = block->product;
    struct direct direct = {.block = block,
                            .rows = ot_build_side(block, SIDE_ROWS, USED_BY_A),
                            .columns = ot_build_side(block, SIDE_COLUMNS, USED_BY_B),
                            .depth = ot_build_side(block, SIDE_DEPTH, USED_BY_A | USED_BY_B),
                            .step = product->form == FORM_DOTS ? product->register_lanes : 1,
                            .steps = 1,
                            .pitch = block->schedule.capacity + EPILOGUE_LANES};
    for (int rank = 0; rank < direct.depth.is.count; rank++) {
        int axis = direct.depth.is.axes[rank];
        direct.steps *= product->unrolled[axis];
        direct.innermost = axis == product->depth_axis ? rank : direct.innermost;
    }
    direct.sums = ot_new_array(block->builder, block->dtype, product->register_rows * direct.pitch);
    return direct;
}

static void finish_direct(const struct direct *direct)
{
    struct block *block = direct->block;
    loop_ref top = block->begins[SIDE_ROWS];
    ot_finish_rows(block, top, COMPUTE(block->builder->loops, SUB, block->ends[SIDE_ROWS], top),
                   direct->sums, direct->pitch);
}

static loop_ref place_of_sum(const struct direct *direct, int row, loop_ref column)
{
    struct loops *loops = direct->block->builder->loops;
    return EMIT(loops, ADDRESS, OPERANDS(direct->sums, plus(loops, column, row * direct->pitch)));
}

/* The positions that an iteration covers along an axis of the depth. */
static int64_t reach_of(const struct direct *direct, int rank)
{
    return (int64_t)direct->block->product->unrolled[direct->depth.is.axes[rank]] *
           (rank == direct->innermost ? direct->step : 1);
}

static bool has_remainder(const struct direct *direct)
{
    return !size_is_multiple(direct->depth.is.sizes[direct->innermost],
                             reach_of(direct, direct->innermost));
}

static void open_depth_loop(struct direct *direct, int rank)
{
    struct builder *builder = direct->block->builder;
    bool has_vectors = rank == direct->innermost && direct->step > 1;
    direct->starts[rank] = constant_index(builder, 0);
    if (!size_is(direct->depth.is.sizes[rank], reach_of(direct, rank))) {
        direct->starts[rank] = ot_loops_open_for(
            builder->loops, has_vectors && has_remainder(direct) ? FOR_VECTORS : FOR_ROLLED,
            direct->starts[rank], direct->depth.sizes[rank], reach_of(direct, rank));
        direct->open_loops++;
    }
    ot_make_innermost(direct->block, 1U << direct->depth.is.axes[rank]);
}

static void open_depth(struct direct *direct)
{
    for (int rank = direct->depth.is.count - 1; rank >= 0; rank--)
        if (rank != direct->innermost)
            open_depth_loop(direct, rank);
    open_depth_loop(direct, direct->innermost);
}

static void close_depth(struct direct *direct)
{
    for (; direct->open_loops; direct->open_loops--)
        ot_loops_close(direct->block->builder->loops);
}

/* Goes to a step of the iteration, and gives the condition on which its term counts. */
static loop_ref go_to_step(const struct direct *direct, int step)
{
    struct builder *builder = direct->block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *product = direct->block->product;
    int along = 0;
    for (int rank = 0; rank < direct->depth.is.count; rank++) {
        int axis = direct->depth.is.axes[rank], digit = step % product->unrolled[axis];
        step /= product->unrolled[axis];
        digit *= rank == direct->innermost ? direct->step : 1;
        along = rank == direct->innermost ? digit : along;
        builder->positions[axis] = plus(loops, direct->starts[rank], digit);
    }
    builder->round++;
    loop_ref *position = &builder->positions[product->depth_axis];
    loop_ref size = direct->depth.sizes[direct->innermost];
    if (!has_remainder(direct) || (direct->step == 1 && !along))
        return ot_loops_constant(loops, OPTRACE_BOOL, 1);
    if (direct->step == 1) {
        loop_ref exists = COMPUTE(loops, LT, *position, size);
        *position = kept_before(loops, *position, size);
        return exists;
    }
    builder->lane_count =
        EMIT(loops, LANE_COUNT, .code = (uint32_t)direct->step, OPERANDS(*position, size));
    return EMIT(loops, LANE_MASK, .lanes = (uint8_t)direct->step, OPERANDS(builder->lane_count));
}

/* Where there is no sum yet, it is 0. */
static loop_ref add_product(const struct block *block, loop_ref a, loop_ref b, loop_ref sum)
{
    struct loops *loops = block->builder->loops;
    if (sum && dtype_is_float(block->dtype))
        return COMPUTE(loops, MAD, a, b, sum);
    loop_ref term = COMPUTE(loops, MUL, a, b);
    return sum ? COMPUTE(loops, ADD, sum, term) : term;
}

/* Columns of a register tile. `positions` is null where the lanes are the columns. */
struct column_range {
    const loop_ref *positions;
    int first, end;
};

static void build_for_columns(struct direct *direct, uint32_t value, struct column_range columns,
                              loop_ref *built)
{
    for (int column = columns.first; column < columns.end; column++) {
        if (columns.positions)
            ot_go_to(direct->block, &direct->columns, columns.positions[column]);
        built[column] = ot_build_value(direct->block->builder, value);
    }
}

/* Adds the terms of one iteration. A row past the block's end repeats the last. */
static void add_iteration(struct direct *direct, struct column_range columns, struct tile *sums)
{
    struct block *block = direct->block;
    struct loops *loops = block->builder->loops;
    const struct product_schedule *product = block->product;
    bool is_scaled = product->scale != NO_INDEX;
    struct tile unscaled = {0}, *into = is_scaled ? &unscaled : sums;
    loop_ref b[MAX_SUMS] = {0};
    for (int step = 0; step < direct->steps; step++) {
        loop_ref counts = go_to_step(direct, step);
        build_for_columns(direct, is_scaled ? product->unscaled : product->factors[FACTOR_B],
                          columns, b);
        for (int row = 0; row < product->register_rows; row++) {
            ot_go_to(block, &direct->rows,
                     kept_before(loops, plus(loops, block->begins[SIDE_ROWS], row),
                                 block->ends[SIDE_ROWS]));
            loop_ref a = ot_build_value(block->builder, product->factors[FACTOR_A]);
            for (int column = columns.first; column < columns.end; column++) {
                loop_ref *sum = &into->at[row][column];
                loop_ref before = *sum ? *sum : ot_loops_constant(loops, block->dtype, 0);
                *sum =
                    COMPUTE(loops, SELECT, counts, add_product(block, a, b[column], *sum), before);
            }
        }
    }
    if (!is_scaled)
        return;
    build_for_columns(direct, product->scale, columns, b);
    for (int row = 0; row < product->register_rows; row++)
        for (int column = columns.first; column < columns.end; column++)
            sums->at[row][column] =
                add_product(block, unscaled.at[row][column], b[column], sums->at[row][column]);
}

/* Of b's widest load that runs along the vectors. */
static int64_t streamed_bytes(const struct block *block)
{
    const struct nest *nest = block->builder->nest;
    int64_t bytes = 1;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (block->schedule.accesses[i].users & USED_BY_B && nest->accesses[i].is_loaded &&
            nest_is_contiguous(nest, i, block->schedule.vector_axis))
            bytes = max_i64(bytes, dtype_bytes(nest->accesses[i].dtype));
    return bytes;
}

static void prefetch_dots(struct direct *direct, const loop_ref *columns)
{
    struct block *block = direct->block;
    int64_t bytes = streamed_bytes(block);
    go_to_step(direct, 0);
    for (int column = 0; column < block->product->register_vectors; column++) {
        ot_go_to(block, &direct->columns, columns[column]);
        for (int64_t at = 0; at < reach_of(direct, direct->innermost); at += LINE_BYTES / bytes)
            ot_prefetch_factor(block, FACTOR_B, block->product->depth_axis,
                               PREFETCHED_BYTES / bytes + at);
    }
}

static loop_ref add_lanes(struct loops *loops, loop_ref vector, int lanes)
{
    for (lanes /= 2; lanes; lanes /= 2)
        vector = COMPUTE(loops, ADD,
                         EMIT(loops, HALF, .code = 0, .lanes = (uint8_t)lanes, OPERANDS(vector)),
                         EMIT(loops, HALF, .code = 1, .lanes = (uint8_t)lanes, OPERANDS(vector)));
    return vector;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares those names */
#define FOR_EACH_SUM(product, row, column)                       \
    for (int row = 0; (row) < (product)->register_rows; (row)++) \
        for (int column = 0; (column) < (product)->register_vectors; (column)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The columns of a register tile lie far apart, so that each goes on where its last one ended. */
void ot_build_dots(struct block *block)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *product = block->product;
    struct direct direct = begin_direct(block);
    int count = product->register_vectors, lanes = product->register_lanes;
    loop_ref begin = block->begins[SIDE_COLUMNS], end = block->ends[SIDE_COLUMNS];
    loop_ref spacing = COMPUTE(loops, DIV, plus(loops, COMPUTE(loops, SUB, end, begin), count - 1),
                               constant_index(builder, count));
    loop_ref columns[MAX_SUMS] = {
        ot_loops_open_for(loops, FOR_ROLLED, begin, COMPUTE(loops, ADD, begin, spacing), 1)};
    for (int column = 1; column < count; column++)
        columns[column] =
            kept_before(loops, COMPUTE(loops, ADD, columns[column - 1], spacing), end);
    struct tile variables = {0}, sums = {0};
    FOR_EACH_SUM(product, row, column)
    variables.at[row][column] = EMIT(loops, VARIABLE, .lanes = (uint8_t)lanes,
                                     OPERANDS(ot_loops_constant(loops, block->dtype, 0)));
    open_depth(&direct);
    ot_use_lanes(block, product->depth_axis, lanes);
    prefetch_dots(&direct, columns);
    FOR_EACH_SUM(product, row, column)
    sums.at[row][column] = EMIT(loops, GET, OPERANDS(variables.at[row][column]));
    /* Scaled sums need a second register each, so their columns are finished one at a time. */
    int together = product->scale == NO_INDEX ? count : 1;
    for (int first = 0; first < count; first += together)
        add_iteration(&direct, (struct column_range){columns, first, first + together}, &sums);
    FOR_EACH_SUM(product, row, column)
    EMIT(loops, SET, OPERANDS(variables.at[row][column], sums.at[row][column]));
    close_depth(&direct);
    FOR_EACH_SUM(product, row, column)
    ot_store_whole(builder, place_of_sum(&direct, row, COMPUTE(loops, SUB, columns[column], begin)),
                   1,
                   add_lanes(loops, EMIT(loops, GET, OPERANDS(variables.at[row][column])), lanes));
    ot_loops_close(loops);
    finish_direct(&direct);
}

static void clear_sums(const struct direct *direct)
{
    const struct block *block = direct->block;
    struct loops *loops = block->builder->loops;
    loop_ref width = COMPUTE(loops, SUB, block->ends[SIDE_COLUMNS], block->begins[SIDE_COLUMNS]);
    loop_ref column = ot_loops_open_for(loops, FOR_ROLLED, ot_loops_index(loops, 0),
                                        plus(loops, width, EPILOGUE_LANES - 1), EPILOGUE_LANES);
    for (int row = 0; row < block->product->register_rows; row++)
        ot_store_whole(block->builder, place_of_sum(direct, row, column), EPILOGUE_LANES,
                       ot_loops_constant(loops, block->dtype, 0));
    ot_loops_close(loops);
}

/* Several rows of b are read side by side, and the sums stay in the first cache. */
void ot_build_scaled_rows(struct block *block)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *product = block->product;
    struct direct direct = begin_direct(block);
    bool is_short = size_hint(direct.columns.is.sizes[0]) <= EPILOGUE_LANES / 2;
    struct stretch stretch = {&direct.columns, block->begins[SIDE_COLUMNS],
                              block->ends[SIDE_COLUMNS], product->block[SIDE_COLUMNS],
                              .lanes = is_short ? EPILOGUE_LANES / 2 : EPILOGUE_LANES};
    clear_sums(&direct);
    open_depth(&direct);
    ot_open_runs(block, &stretch);
    loop_ref offset = ot_open_vectors(block, &stretch);
    for (int step = 0; direct.open_loops && step < direct.steps; step++) {
        go_to_step(&direct, step);
        ot_prefetch_factor(block, FACTOR_B, product->depth_axis,
                           reach_of(&direct, direct.innermost));
    }
    struct tile before = {0};
    for (int row = 0; row < product->register_rows; row++)
        before.at[row][0] =
            ot_load_whole(builder, place_of_sum(&direct, row, offset), stretch.lanes);
    struct tile sums = before;
    add_iteration(&direct, (struct column_range){.end = 1}, &sums);
    /* The spare lanes of a run hold the sums of the next. */
    loop_ref exists =
        EMIT(loops, LANE_MASK, .lanes = (uint8_t)stretch.lanes, OPERANDS(builder->lane_count));
    for (int row = 0; row < product->register_rows; row++)
        ot_store_whole(builder, place_of_sum(&direct, row, offset), stretch.lanes,
                       COMPUTE(loops, SELECT, exists, sums.at[row][0], before.at[row][0]));
    ot_loops_close(loops);
    ot_close_runs(block, &stretch);
    close_depth(&direct);
    finish_direct(&direct);
}
