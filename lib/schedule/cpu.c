/* Chooses a CPU's loops: the axis that its vectors run along, and the tiles, by estimated cost.
 *
 * If that axis is reduced, a task is one row. If not, a task is a chunk of it, and each reduction
 * keeps an array of vectors, so that memory is still read in long runs. Where memory is contiguous
 * along another axis, it is transposed on its way: in tiles, or a short row for each lane.
 * Where every row reduces the same data, as each of n bodies sums over all the others, each lane
 * takes a row, and that data is read one element at a time. */
#include "schedule/chooser.h"

#include <math.h>

enum {
    LANES = 16,
    VECTOR_REGISTERS = 16,
    CHUNK = 4096,
    SHORT_ROWS_CHUNK = 512,
    TILE_WIDTH = 256, /* so that both sides meet memory in long runs */
    TILE_HEIGHT = 256,
    LOW_TILE_WIDTH = 128, /* few enough rows that reading and writing overlap */
    MAX_UNROLLED_COST = 256,
    MAX_INNER_ROW = 4, /* whose accumulators all fit in registers */
};

struct candidate {
    int axis, lanes;
    enum staging staging;
    int staged_axis;
    bool shares_rows; /* its loop is outside the reduced ones */
    int inner_axis;   /* then a short one that is unrolled inside those, or -1 */
    double cost;      /* of an element, in vector instructions */
};

/* Whether several results are made from more values than fit in registers, two to each. */
static bool is_crowded(const struct nest *nest, int axis)
{
    int shared = 0;
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        shared += nest->values[i].uses > 1 && nest->values[i].axes >> axis & 1 &&
                  dtype_is_float(nest_value(nest, i)->type);
    return !nest->reduced && nest->body->stores.count > 3 && shared > VECTOR_REGISTERS / 2;
}

/* Where a vector takes two registers, compilers pack and unpack a search's masks on every step. */
static int lanes_for(const struct chooser *chooser, int axis)
{
    const struct nest *nest = chooser->nest;
    bool searches = false;
    for (uint32_t i = 0; nest->reduced && i < nest->body->values.count; i++)
        searches |= nest_value(nest, i)->kind == VALUE_REDUCE &&
                    ot_ops[nest_value(nest, i)->code].rule == RULE_POSITION;
    bool is_narrow = has_shape(chooser, LOOP_NARROW) ||
                     ((searches || is_crowded(nest, axis)) && nest->target->vector_lanes < LANES);
    int lanes = size_is(nest->elements, 1) ? 1 : is_narrow ? LANES / 2 : LANES;
    while (lanes > 1 && nest_size_is_literal(nest, axis) && lanes / 2 >= extent_of(chooser, axis))
        lanes /= 2;
    return lanes;
}

static bool is_staged(const struct nest *nest, const struct candidate *way, uint32_t index,
                      bool stores)
{
    const struct nest_access *access = &nest->accesses[index];
    if (!way->staging || access->indexed_rank || !nest_is_strided(nest, index, way->axis) ||
        !nest_is_contiguous(nest, index, way->staged_axis))
        return false;
    return stores ? access->is_stored && way->staging == STAGE_SHORT_ROWS &&
                        size_equal(access->strides[way->axis], nest->sizes[way->staged_axis])
                  : access->is_loaded;
}

/* For each position of a tile. */
static int64_t staged_bytes(const struct nest *nest, const struct candidate *way)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        bytes += (is_staged(nest, way, i, false) + is_staged(nest, way, i, true)) *
                 dtype_bytes(nest->accesses[i].dtype);
    return bytes;
}

static bool stages_a_store(const struct nest *nest, const struct candidate *way)
{
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (is_staged(nest, way, i, true))
            return true;
    return false;
}

static bool can_stage(const struct chooser *chooser, const struct candidate *way)
{
    const struct nest *nest = chooser->nest;
    int64_t bytes = staged_bytes(nest, way);
    bool suits_reduction =
        !nest->reduced ||
        (way->staging == STAGE_SHORT_ROWS &&
         (nest->reduced == 1U << way->axis || nest->reduced == 1U << way->staged_axis));
    return suits_reduction && way->lanes >= 8 && bytes &&
           bytes * TILE_WIDTH * 16 <= MAX_PRIVATE_BYTES &&
           (extent_of(chooser, way->axis) >= LANES || has_shape(chooser, LOOP_COLUMNS));
}

/* Of a partial vector. Where its count is a literal, it needs no masks. */
static int edge_cost(const struct nest *nest, int axis)
{
    return nest_size_is_literal(nest, axis) ? 2 : 5;
}

/* For each element, beyond the instruction that a whole vector takes. */
static double access_cost(const struct chooser *chooser, const struct candidate *way,
                          uint32_t index, bool stores)
{
    int64_t size = extent_of(chooser, way->axis);
    int64_t stride = size_hint(chooser->nest->accesses[index].strides[way->axis]);
    double weight = stores ? 2 : 1;
    if (stride <= 1)
        return stride && size % way->lanes
                   ? weight * edge_cost(chooser->nest, way->axis) / (double)size
                   : 0;
    if (!is_staged(chooser->nest, way, index, stores))
        return weight * (stride < LANES ? 2 : 4);
    return weight * (way->staging == STAGE_SHORT_ROWS ? 0.25 : 0.5);
}

static double element_cost(const struct chooser *chooser, const struct candidate *way)
{
    const struct nest *nest = chooser->nest;
    int64_t size = extent_of(chooser, way->axis);
    int64_t registers = ceil_div(way->lanes, max_i64(nest->target->vector_lanes, 8));
    int64_t row_cost =
        2 + edge_cost(nest, way->axis) + ceil_div(size, way->lanes) * registers * nest->cost;
    for (uint32_t i = 0; nest_reduces_axis(nest, way->axis) && i < nest->body->values.count; i++)
        if (nest_value(nest, i)->kind == VALUE_REDUCE)
            row_cost += nest_value(nest, i)->operand_count > 1 ? 60 : 8;
    double cost = (double)row_cost / (double)size;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        cost += nest->accesses[i].is_loaded ? access_cost(chooser, way, i, false) : 0;
        cost += nest->accesses[i].is_stored ? access_cost(chooser, way, i, true) : 0;
    }
    return cost;
}

/* A short row of cheap work then stays in registers. */
static bool unrolls(const struct chooser *chooser, int axis)
{
    return nest_size_is_literal(chooser->nest, axis) &&
           extent_of(chooser, axis) * chooser->nest->cost <= MAX_UNROLLED_COST;
}

/* The routines that split and join rows need two elements. An axis that is the quotient of two
 * extents may have only one at some sizes. */
static bool is_short_row(struct size length)
{
    return size_low(length) >= 2 && size_high(length) <= MAX_SHORT_ROW;
}

static struct candidate best_along(struct chooser *chooser, int axis)
{
    const struct nest *nest = chooser->nest;
    struct candidate best = {.axis = axis, .lanes = lanes_for(chooser, axis)};
    best.cost = element_cost(chooser, &best);
    for (int other = 0; other < nest->rank && !has_shape(chooser, LOOP_ROWS); other++) {
        struct candidate way = {axis, best.lanes, STAGE_SHORT_ROWS, .staged_axis = other};
        /* Where short rows are only read, a tile lets each store go on in a long run. */
        if (!is_short_row(nest->sizes[other]) ||
            !choose_whether(chooser, nest->reduced || stages_a_store(nest, &way)))
            way.staging = STAGE_TILE;
        /* Compilers shuffle badly between the halves of a vector that takes two registers. */
        else if (unrolls(chooser, other))
            way.lanes = (int)min_i64(way.lanes, max_i64(nest->target->vector_lanes, 8));
        if (other == axis || !can_stage(chooser, &way))
            continue;
        way.cost = element_cost(chooser, &way);
        best = way.cost < best.cost ? way : best;
    }
    return best;
}

/* Of the arithmetic that does not change along the axis. */
static int64_t cost_without(const struct nest *nest, int axis)
{
    int64_t cost = 0;
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value *value = nest_value(nest, i);
        if (value->kind == VALUE_APPLY && nest->values[i].axes & nest->reduced &&
            !(nest->values[i].axes >> axis & 1))
            cost += ot_primitive_cost((enum primitive)value->code, value->type);
    }
    return cost;
}

/* Its cost is infinite unless each access stays in place along the axis, or along the reduction. */
static struct candidate sharing_rows(const struct chooser *chooser, int axis)
{
    const struct nest *nest = chooser->nest;
    struct candidate way = {axis, lanes_for(chooser, axis), .shares_rows = true, .inner_axis = -1,
                            .cost = INFINITY};
    if (!nest->reduced || nest_reduces_axis(nest, axis) || way.lanes < 8)
        return way;
    double work = (double)nest->cost, moves = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        if (access->indexed_rank || (access->axes & nest->reduced && access->axes >> axis & 1 &&
                                     (access->is_loaded || access->is_stored)))
            return way;
        moves += access_cost(chooser, &way, i, access->is_stored) / (double)size_hint(nest->length);
    }
    for (int other = 0; other < nest->rank; other++) {
        int64_t size = extent_of(chooser, other);
        double saved = (double)cost_without(nest, other) * (1 - 1 / (double)size);
        if (other != axis && !nest_reduces_axis(nest, other) && size <= MAX_INNER_ROW &&
            nest_size_is_literal(nest, other) && (double)nest->cost - saved < work) {
            work = (double)nest->cost - saved;
            way.inner_axis = other;
        }
    }
    int64_t size = extent_of(chooser, axis);
    int64_t registers = ceil_div(way.lanes, max_i64(nest->target->vector_lanes, 8));
    way.cost = (double)(ceil_div(size, way.lanes) * registers) * work / (double)size + moves;
    return way;
}

static struct candidate best_candidate(struct chooser *chooser)
{
    int rank = chooser->nest->rank;
    struct candidate best = best_along(chooser, rank > 1 && has_shape(chooser, LOOP_COLUMNS));
    for (int axis = best.axis + 1; axis < rank && !has_shape(chooser, LOOP_ROWS); axis++) {
        struct candidate way = best_along(chooser, axis);
        best = choose_whether(chooser, way.cost < 0.8 * best.cost) ? way : best;
    }
    for (int axis = 0; axis < rank && !has_shape(chooser, LOOP_ROWS); axis++) {
        struct candidate way = sharing_rows(chooser, axis);
        if (isfinite(way.cost) && choose_whether(chooser, way.cost < 0.8 * best.cost))
            best = way;
    }
    return best;
}

static void place_short_rows(struct chooser *chooser, const struct candidate *way)
{
    const struct nest *nest = chooser->nest;
    int chunk = ot_choose_power(chooser, SHORT_ROWS_CHUNK, LANES, SHORT_ROWS_CHUNK);
    ot_place_loop(chooser, way->axis, nest_reduces_axis(nest, way->axis) ? 0 : chunk);
    ot_place_loop(chooser, way->staged_axis, 0)->is_unrolled = unrolls(chooser, way->staged_axis);
    chooser->schedule->capacity = nest_size_is_literal(nest, way->staged_axis)
                                      ? (int)extent_of(chooser, way->staged_axis)
                                      : MAX_SHORT_ROW;
}

static void place_shared_rows(struct chooser *chooser, const struct candidate *way)
{
    const struct nest *nest = chooser->nest;
    ot_place_loop(chooser, way->axis, ot_choose_power(chooser, LANES, LANES, 4 * LANES));
    ot_place_loops(chooser, nest->reduced);
    if (way->inner_axis < 0)
        return;
    ot_place_loop(chooser, way->inner_axis, 0)->is_unrolled = true;
    chooser->schedule->capacity = (int)extent_of(chooser, way->inner_axis);
}

static void place_tiles(struct chooser *chooser, const struct candidate *way)
{
    bool is_low = extent_of(chooser, way->staged_axis) <= MAX_SHORT_ROW;
    int width = ot_choose_power(chooser, is_low ? LOW_TILE_WIDTH : TILE_WIDTH, LANES, TILE_WIDTH);
    int height = ot_choose_power(chooser, is_low ? MAX_SHORT_ROW : TILE_HEIGHT, 4, TILE_HEIGHT);
    while (staged_bytes(chooser->nest, way) * width * height > MAX_PRIVATE_BYTES)
        height /= 2;
    ot_place_loop(chooser, way->staged_axis, height);
    ot_place_loop(chooser, way->axis, width);
    chooser->schedule->task_axis = way->staged_axis;
}

/* Columns are shared out evenly, since there may be few tasks. */
static void place_columns(struct chooser *chooser, int axis)
{
    const struct nest *nest = chooser->nest;
    /* A reduction has up to four arrays, of up to 8 bytes an element. */
    int64_t bytes = 0;
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        bytes += nest_value(nest, i)->level && !(nest->values[i].axes & nest->reduced) ? 32 : 0;
    int chunk = ot_choose_power(chooser, CHUNK, 64, CHUNK);
    while (chunk > 64 && chunk * bytes > MAX_PRIVATE_BYTES)
        chunk /= 2;
    int64_t pieces = ceil_div(nest->target->compute_units, size_hint(ot_count_tasks(chooser)));
    struct size chunks = size_ceil_div(nest->sizes[axis], size_of(chunk * pieces));
    struct size lines = size_ceil_div(nest->sizes[axis], size_mul(chunks, size_of(64 * pieces)));
    struct scheduled_loop *loop = ot_place_loop(chooser, axis, 0);
    loop->tile = size_mul(lines, size_of(64));
    loop->tile_is_argument = true;
    chooser->schedule->capacity = chunk;
}

static void place_vector_loop(struct chooser *chooser, int axis)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    int chunk = has_shape(chooser, LOOP_LARGE) && nest->rank == 1 ? 64 : CHUNK;
    int64_t longest = size_high(nest->sizes[axis]);
    if (nest_size_is_literal(nest, axis)) {
        ot_place_loop(chooser, axis, 0);
        schedule->capacity = (int)round_up(longest, schedule->lanes);
    } else if (nest_reduces_axis(nest, axis)) {
        ot_place_loop(chooser, axis, 0);
        schedule->capacity = longest <= CHUNK ? CHUNK : longest <= 1 << 16 ? 1 << 16 : 0;
    } else if (nest->reduced) {
        place_columns(chooser, axis);
    } else {
        bool is_whole = nest->rank > 1 && extent_of(chooser, axis) <= CHUNK;
        ot_place_loop(chooser, axis, is_whole ? 0 : ot_choose_power(chooser, chunk, LANES, CHUNK));
    }
}

bool ot_choose_cpu_schedule(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    struct candidate way = best_candidate(chooser);
    schedule->task_axis = schedule->vector_axis = way.axis;
    schedule->lanes = way.lanes;
    schedule->splits_borders = way.lanes > 1;
    schedule->has_whole_vectors = ot_has_whole_vectors(chooser);
    uint32_t outer = ~(1U << way.axis | (way.staging ? 1U << way.staged_axis : 0));
    if (way.shares_rows)
        outer &= ~(nest->reduced | (way.inner_axis < 0 ? 0 : 1U << way.inner_axis));
    ot_place_loops(chooser, outer & ~nest->reduced);
    ot_place_loops(chooser, outer & nest->reduced);
    if (way.shares_rows)
        place_shared_rows(chooser, &way);
    else if (way.staging == STAGE_SHORT_ROWS)
        place_short_rows(chooser, &way);
    else if (way.staging == STAGE_TILE)
        place_tiles(chooser, &way);
    else
        place_vector_loop(chooser, way.axis);
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        schedule->accesses[i].load = is_staged(nest, &way, i, false) ? way.staging : STAGE_NONE;
        schedule->accesses[i].store = is_staged(nest, &way, i, true) ? way.staging : STAGE_NONE;
    }
    schedule->tasks = ot_count_tasks(chooser);
    double moves = 3.0 * nest->body->accesses.count / way.lanes;
    ot_share_cpu_tasks(chooser, (double)size_hint(nest->elements) * (way.cost + moves));
    ot_choose_cpu_memory(chooser);
    return ot_choose_cached_values(chooser);
}
