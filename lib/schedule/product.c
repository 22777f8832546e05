/* Chooses the form of a matrix product, its blocks and its register tiles. */
#include "schedule/chooser.h"

enum {
    /* A CPU's task packs this many columns of b, which then stay in its second cache. */
    MAX_COLUMNS = 128,
    PACKED_BYTES = 4096, /* of a row of a, between two packings */
    STAGED_BYTES = 2048, /* likewise if b is computed, which is done once for a higher band */
    STAGED_BAND_ROWS = 4 * STRIP_ROWS,
    STAGING_COST = 8, /* of an element, in multiplications */
    MAX_DIRECT_ROWS = 4,
    MAX_DOTS = 256,
    MAX_SCALED_COLUMNS = 2048,
    MAX_UNROLLED_STEPS = 9,
    SHORTEST_DOT = 16,
    /* A longer sum for a single row keeps subtotals, as a reduction does. */
    MAX_DIRECT_DEPTH = 1 << 15,
};

int64_t ot_uses_of_factor(const struct target *target, int factor, int64_t own, int64_t other)
{
    bool is_cpu = target->loops == LOOPS_CPU;
    if (min_i64(own, other) > FEW_ROWS)
        return min_i64(other, !is_cpu              ? 4 * GPU_SIDE
                              : factor == FACTOR_A ? MAX_COLUMNS
                                                   : STAGED_BAND_ROWS);
    return is_cpu ? min_i64(other, MAX_DIRECT_ROWS) : 1;
}

int64_t ot_gpu_groups_of_product(int64_t rows, int64_t columns)
{
    enum { BLOCK = 4 * GPU_SIDE, SUMS_IN_GROUP = 32 };
    return min_i64(rows, columns) > MAX_DIRECT_ROWS
               ? ceil_div(rows, BLOCK) * ceil_div(columns, BLOCK)
               : ceil_div(rows * columns, SUMS_IN_GROUP);
}

static int64_t extent_of_side(const struct chooser *chooser, enum product_side side)
{
    return size_hint(chooser->schedule->product.extents[side]);
}

static struct side side_of(const struct chooser *chooser, enum product_side side, unsigned users)
{
    return ot_side_of(chooser->nest, chooser->schedule, side, users);
}

static int64_t element_bytes(const struct chooser *chooser)
{
    return max_i64(dtype_bytes(nest_value(chooser->nest, chooser->schedule->product.sum)->type), 4);
}

static int native_lanes(const struct chooser *chooser)
{
    return chooser->nest->target->vector_lanes / (element_bytes(chooser) == 8 ? 2 : 1);
}

/* For vectors along the side's axis of that rank, counted from the fastest. */
static double cost_along(const struct chooser *chooser, int factor, const struct side *side,
                         int rank)
{
    return ot_cost_of_runs(chooser->nest, chooser->schedule, factor, side->axes[rank],
                           side->sizes[rank]);
}

static enum factor_path cheaper_path(struct chooser *chooser, int factor)
{
    struct side own = side_of(chooser, (enum product_side)factor, 1U << factor);
    struct side depth = side_of(chooser, SIDE_DEPTH, 1U << factor);
    return choose_whether(chooser, cost_along(chooser, factor, &depth, 0) <
                                       cost_along(chooser, factor, &own, 0))
               ? PATH_ALONG_DEPTH
               : PATH_ACROSS;
}

static void count_blocks(struct chooser *chooser, struct size rows, struct size columns)
{
    struct product_schedule *product = &chooser->schedule->product;
    product->block[SIDE_ROWS] = rows;
    product->block[SIDE_COLUMNS] = columns;
    chooser->schedule->tasks =
        size_mul(product->extents[SIDE_BATCHES],
                 size_mul(size_ceil_div(product->extents[SIDE_ROWS], rows),
                          size_ceil_div(product->extents[SIDE_COLUMNS], columns)));
}

static struct size share_of(struct size size, struct size shares, int64_t multiple)
{
    return size_mul(size_ceil_div(size, size_mul(shares, size_of(multiple))), size_of(multiple));
}

/* The sums fill most of the registers: 32 of them with 16 lanes, and 16 otherwise. */
static void choose_register_tile(struct chooser *chooser)
{
    struct product_schedule *tile = &chooser->schedule->product;
    int most = chooser->nest->target->vector_lanes == 16 ? 4 : 2, vectors = 1;
    tile->register_lanes = native_lanes(chooser);
    while (vectors < most &&
           (int64_t)vectors * tile->register_lanes < extent_of_side(chooser, SIDE_COLUMNS) &&
           !has_shape(chooser, LOOP_NARROW))
        vectors *= 2;
    tile->register_vectors = ot_choose_power(chooser, vectors, 1, most);
    tile->register_rows = tile->register_vectors < most ? 8 : 6;
}

static void choose_packing(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct product_schedule *product = &chooser->schedule->product;
    for (int factor = 0; factor < FACTOR_COUNT; factor++)
        product->paths[factor] = ot_is_plain_matrix(nest, chooser->schedule, factor)
                                     ? PATH_COPIED
                                     : cheaper_path(chooser, factor);
    if (product->paths[FACTOR_A] == PATH_COPIED &&
        (has_shape(chooser, LOOP_ROWS) ||
         !nest_is_contiguous(nest, nest_value(nest, product->factors[FACTOR_A])->subject,
                             __builtin_ctz(product->axes[SIDE_ROWS]))))
        product->paths[FACTOR_A] = PATH_IN_PLACE;
    bool is_staged =
        product->paths[FACTOR_A] > PATH_COPIED || product->paths[FACTOR_B] > PATH_COPIED;
    int depth = (int)((is_staged ? STAGED_BYTES : PACKED_BYTES) / element_bytes(chooser));
    product->packed_depth = ot_choose_power(chooser, depth, 16, depth);
    product->band_rows = is_staged ? STAGED_BAND_ROWS : STRIP_ROWS;
}

/* Into how many blocks the rows and the columns are cut. */
struct division {
    int64_t down, across;
};

static int64_t narrowest_block(const struct product_schedule *tile)
{
    return max_i64((int64_t)tile->register_vectors * tile->register_lanes, EPILOGUE_LANES);
}

/* Each task packs its own operands, so the product is cut only as far as the threads need, and
 * along the side that repeats the least packing. */
static struct division divide_plain(const struct chooser *chooser, struct division least)
{
    const struct product_schedule *tile = &chooser->schedule->product;
    int64_t threads = chooser->nest->target->compute_units;
    for (struct division cut = least;;) {
        int64_t tasks = extent_of_side(chooser, SIDE_BATCHES) * cut.across * cut.down;
        if (tasks >= 8 * threads || tasks % threads == 0)
            return cut;
        int64_t width = extent_of_side(chooser, SIDE_COLUMNS) / cut.across;
        int64_t height = extent_of_side(chooser, SIDE_ROWS) / cut.down;
        if (width >= 2 * narrowest_block(tile) &&
            (height < 2 * (int64_t)tile->register_rows || width > height))
            cut.across++;
        else
            cut.down++;
    }
}

/* Until the last thread is done, in multiplications for each step of the depth. */
static double time_of(const struct chooser *chooser, struct division cut)
{
    const struct product_schedule *tile = &chooser->schedule->product;
    int64_t rows = extent_of_side(chooser, SIDE_ROWS),
            columns = extent_of_side(chooser, SIDE_COLUMNS);
    int64_t height = round_up(ceil_div(rows, cut.down), tile->register_rows);
    int64_t width = round_up(ceil_div(columns, cut.across), narrowest_block(tile));
    int64_t tasks =
        extent_of_side(chooser, SIDE_BATCHES) * ceil_div(rows, height) * ceil_div(columns, width);
    int64_t for_a = tile->paths[FACTOR_A] == PATH_IN_PLACE ? 1 : STAGING_COST;
    return (double)ceil_div(tasks, chooser->nest->target->compute_units) *
           (double)(height * width + STAGING_COST * width + for_a * height);
}

/* Computing an operand again costs more than packing it, so the ways to cut are compared. */
static struct division divide_staged(const struct chooser *chooser, struct division least)
{
    struct division best = least;
    int64_t most = 2 * (int64_t)chooser->nest->target->compute_units;
    for (int64_t down = 0; down < most; down += 1 + down / 8)
        for (int64_t across = 0; across < most; across += 1 + across / 8) {
            struct division cut = {least.down + down, least.across + across};
            best = time_of(chooser, cut) < time_of(chooser, best) ? cut : best;
        }
    return best;
}

static void choose_packed(struct chooser *chooser)
{
    struct product_schedule *tile = &chooser->schedule->product;
    choose_register_tile(chooser);
    choose_packing(chooser);
    int64_t rows = extent_of_side(chooser, SIDE_ROWS);
    int64_t columns = extent_of_side(chooser, SIDE_COLUMNS);
    double cost = (double)(extent_of_side(chooser, SIDE_BATCHES) * rows) *
                  (double)ceil_div(columns, tile->register_lanes) *
                  (double)(extent_of_side(chooser, SIDE_DEPTH) + chooser->nest->cost);
    bool is_staged = tile->band_rows > STRIP_ROWS;
    struct division cut = {
        ot_choose_power(
            chooser, is_staged ? (int)min_i64(ceil_div(rows, tile->band_rows), 1 << 20) : 1, 1, 4),
        ceil_div(columns, MAX_COLUMNS)};
    if (cost >= 2 * CPU_SHARE_COST)
        cut = (is_staged ? divide_staged : divide_plain)(chooser, cut);
    count_blocks(
        chooser, share_of(tile->extents[SIDE_ROWS], size_of(cut.down), tile->register_rows),
        size_min(share_of(tile->extents[SIDE_COLUMNS], size_of(cut.across), narrowest_block(tile)),
                 size_of(MAX_COLUMNS)));
    ot_share_cpu_tasks(chooser, cost);
    chooser->schedule->capacity = MAX_COLUMNS;
}

/* The axis of the depth that b is best read along. */
static int best_depth_rank(const struct chooser *chooser, const struct side *depth)
{
    int best = 0;
    for (int rank = 1; rank < depth->count; rank++)
        if (cost_along(chooser, FACTOR_B, depth, rank) < cost_along(chooser, FACTOR_B, depth, best))
            best = rank;
    return best;
}

/* Short axes, such as the two halves of a byte or the taps of a window, are unrolled whole. */
static void unroll_depth(struct chooser *chooser, const struct side *depth, int innermost)
{
    struct product_schedule *product = &chooser->schedule->product;
    int steps = 1, step = product->form == FORM_DOTS ? product->register_lanes : 1;
    for (int rank = 0; rank < depth->count; rank++) {
        struct size size = depth->sizes[rank];
        bool is_short = size_is_constant(size) && size_hint(size) <= 3 && depth->count > 1 &&
                        (rank != innermost || step == 1) &&
                        steps * size_hint(size) <= MAX_UNROLLED_STEPS;
        product->unrolled[depth->axes[rank]] = is_short ? (int)size_hint(size) : 1;
        steps *= product->unrolled[depth->axes[rank]];
    }
    product->depth_axis = depth->axes[innermost];
    int *unrolled = &product->unrolled[product->depth_axis];
    if (*unrolled > 1)
        return;
    int most = product->form == FORM_DOTS || product->register_rows > 2 ? 4 : 8;
    most = ot_choose_power(chooser, most, 1, 8);
    /* Only scaled rows can leave out some steps of an iteration. */
    while (2 * *unrolled * steps <= most &&
           (size_is_multiple(depth->sizes[innermost], 2 * (int64_t)*unrolled * step) ||
            (step == 1 && size_hint(depth->sizes[innermost]) >= 4 * (int64_t)*unrolled)))
        *unrolled *= 2;
}

/* With more rows, it costs less to scale b once than each row's sum. */
static void find_scale(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct product_schedule *product = &chooser->schedule->product;
    const struct value *b = nest_value(nest, product->factors[FACTOR_B]);
    if (b->kind != VALUE_APPLY || b->code != PRIMITIVE_MUL || !dtype_is_float(b->type) ||
        !choose_whether(chooser, product->register_rows == 1))
        return;
    uint32_t inner = 1U << product->depth_axis;
    for (int axis = 0; axis < nest->rank; axis++)
        inner |= (product->unrolled[axis] > 1 ? 1U : 0) << axis;
    bool widens = false;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        widens |= chooser->schedule->accesses[i].users & USED_BY_B && nest->accesses[i].is_loaded &&
                  dtype_is_integer(nest->accesses[i].dtype);
    for (int k = 0; k < 2 && widens; k++) {
        if (nest->values[b->operands[k]].axes & inner)
            continue;
        product->scale = b->operands[k];
        product->unscaled = b->operands[!k];
    }
}

/* A task has one register tile of rows, and reads its part of b once, in long runs. */
static void choose_direct(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct product_schedule *product = &chooser->schedule->product;
    int64_t rows = extent_of_side(chooser, SIDE_ROWS), passes = ceil_div(rows, MAX_DIRECT_ROWS);
    bool has_dots = product->form == FORM_DOTS;
    product->register_rows =
        ot_choose_power(chooser, (int)ceil_div(rows, passes), 1, MAX_DIRECT_ROWS);
    product->register_lanes = native_lanes(chooser);
    product->register_vectors =
        !has_dots ? 1 : ot_choose_power(chooser, product->register_rows > 2 ? 2 : 4, 1, 4);
    struct side depth = side_of(chooser, SIDE_DEPTH, USED_BY_A | USED_BY_B);
    unroll_depth(chooser, &depth, has_dots ? best_depth_rank(chooser, &depth) : 0);
    find_scale(chooser);

    int most = has_dots ? MAX_DOTS : MAX_SCALED_COLUMNS;
    most = ot_choose_power(chooser, passes > 1 ? most / 4 : most, 32, most);
    double cost = (double)size_hint(nest->elements) / product->register_lanes *
                  (1 + (double)nest->cost / product->register_rows);
    int64_t others = extent_of_side(chooser, SIDE_BATCHES);
    int64_t pieces = cost < 2 * CPU_SHARE_COST ? 1 : ceil_div(nest->target->compute_units, others);
    struct size columns = product->extents[SIDE_COLUMNS];
    struct size blocks = size_mul(size_ceil_div(columns, size_of(most * pieces)), size_of(pieces));
    count_blocks(chooser, size_of(product->register_rows), share_of(columns, blocks, 32));
    ot_share_cpu_tasks(chooser, cost);
    chooser->schedule->capacity = most;
}

static enum product_form choose_cpu_form(struct chooser *chooser)
{
    int64_t rows = extent_of_side(chooser, SIDE_ROWS);
    bool has_rows = chooser->schedule->product.axes[SIDE_ROWS];
    if (has_rows && !choose_whether(chooser, rows <= FEW_ROWS))
        return FORM_PACKED;
    struct side depth = side_of(chooser, SIDE_DEPTH, USED_BY_A | USED_BY_B);
    struct side columns = side_of(chooser, SIDE_COLUMNS, USED_BY_B);
    int rank = best_depth_rank(chooser, &depth);
    bool has_dots =
        cost_along(chooser, FACTOR_B, &depth, rank) < cost_along(chooser, FACTOR_B, &columns, 0);
    bool suits = extent_of_side(chooser, SIDE_DEPTH) <= MAX_DIRECT_DEPTH &&
                 (has_dots ? extent_of_side(chooser, SIDE_DEPTH) >= SHORTEST_DOT
                           : size_hint(columns.sizes[0]) >= native_lanes(chooser) / 2);
    /* Sums of a single vector are best kept in registers all through a long depth. */
    suits &= has_dots || !has_rows || extent_of_side(chooser, SIDE_COLUMNS) > EPILOGUE_LANES ||
             extent_of_side(chooser, SIDE_DEPTH) < SHORTEST_DOT;
    if (!choose_whether(chooser, suits))
        return has_rows ? FORM_PACKED : FORM_SUM;
    return choose_whether(chooser, has_dots) ? FORM_DOTS : FORM_SCALED_ROWS;
}

static void choose_shared(struct chooser *chooser)
{
    struct product_schedule *tile = &chooser->schedule->product;
    int64_t small = has_shape(chooser, LOOP_NARROW)  ? INT64_MAX
                    : has_shape(chooser, LOOP_LARGE) ? 0
                                                     : 32;
    tile->register_rows = extent_of_side(chooser, SIDE_ROWS) > small ? 4 : 1;
    tile->register_vectors = extent_of_side(chooser, SIDE_COLUMNS) > small ? 4 : 1;
    tile->register_lanes = chooser->schedule->lanes = 1;
    for (int factor = 0; factor < FACTOR_COUNT; factor++)
        tile->paths[factor] = cheaper_path(chooser, factor);
    count_blocks(chooser, size_of((int64_t)GPU_SIDE * tile->register_rows),
                 size_of((int64_t)GPU_SIDE * tile->register_vectors));
    ot_share_gpu_tasks(chooser, 1);
}

/* The epilogue is elementwise work on the sums. */
static void choose_epilogue(struct chooser *chooser)
{
    struct schedule *schedule = chooser->schedule;
    struct nest epilogue = *chooser->nest;
    struct chooser of_epilogue = *chooser;
    of_epilogue.nest = &epilogue;
    epilogue.elements = size_ceil_div(epilogue.elements, epilogue.length);
    epilogue.reduced = 0;
    schedule->lanes = EPILOGUE_LANES;
    schedule->splits_borders = true;
    if (!has_shape(chooser, LOOP_CACHED))
        ot_choose_cpu_stores(&of_epilogue);
}

/* Few columns are multiplied as few rows are, with the factors swapped. */
static bool should_swap(const struct chooser *chooser)
{
    int64_t rows = extent_of_side(chooser, SIDE_ROWS);
    int64_t columns = extent_of_side(chooser, SIDE_COLUMNS);
    return !chooser->schedule->product.axes[SIDE_COLUMNS] ||
           (columns <= MAX_DIRECT_ROWS && rows > FEW_ROWS &&
            extent_of_side(chooser, SIDE_DEPTH) >= 4 * (int64_t)SHORTEST_DOT);
}

static enum product_form choose_form(struct chooser *chooser)
{
    const struct product_schedule *product = &chooser->schedule->product;
    if (!ot_find_product(chooser->nest, chooser->schedule))
        return FORM_SUM;
    if (choose_whether(chooser, should_swap(chooser)))
        ot_swap_factors(chooser->nest, chooser->schedule);
    if (!product->axes[SIDE_COLUMNS])
        return FORM_SUM;
    if (chooser->nest->target->loops == LOOPS_CPU)
        return choose_cpu_form(chooser);
    bool has_many_rows = extent_of_side(chooser, SIDE_ROWS) > MAX_DIRECT_ROWS;
    return product->axes[SIDE_ROWS] && choose_whether(chooser, has_many_rows) ? FORM_SHARED
                                                                              : FORM_SUM;
}

bool ot_choose_product_schedule(struct chooser *chooser)
{
    struct schedule *schedule = chooser->schedule;
    enum product_form form = choose_form(chooser);
    schedule->product.form = form;
    if (form == FORM_SUM)
        return false;
    schedule->vector_axis = __builtin_ctz(schedule->product.axes[SIDE_COLUMNS]);
    ot_place_loops(chooser, ~(1U << schedule->vector_axis));
    ot_place_loop(chooser, schedule->vector_axis, 0)->threads =
        form == FORM_SHARED ? GPU_SIDE * GPU_SIDE : 1;
    if (form == FORM_SHARED) {
        choose_shared(chooser);
    } else {
        (form == FORM_PACKED ? choose_packed : choose_direct)(chooser);
        choose_epilogue(chooser);
    }
    return true;
}
