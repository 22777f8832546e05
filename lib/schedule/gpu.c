/* Chooses a GPU's loops. Neighbouring threads touch neighbouring memory, four elements each where
 * strides allow one wide access. Elementwise work takes a thread for each task, a transposed load
 * goes through a tile in shared memory, and a reduction gives each row a team of threads. */
#include "schedule/chooser.h"

enum { WIDE_LANES = 4, WARP = 32, TILE = 32, MAX_TILES = 3 };

/* Half the range leaves room to step past the end. */
static bool fits_32_bits(const struct nest *nest)
{
    struct size most = nest->elements;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        bool is_position = nest->body->accesses.items[i].storage == NO_INDEX;
        struct size reach = is_position ? access->offset : size_of(0);
        for (int axis = 0; axis < access->indexed_rank; axis++)
            reach = size_add(reach, size_mul(access->indexed_sizes[axis],
                                             size_max(access->indexed_strides[axis], size_of(1))));
        for (int axis = 0; axis < nest->rank; axis++)
            reach = size_add(reach, size_mul(nest->sizes[axis], access->strides[axis]));
        most = size_max(most, reach);
    }
    return size_actual(most) < 1 << 30 && size_at_most(most, size_of((1 << 30) - 1));
}

/* How badly the accesses coalesce if threads run along this axis. A store counts double. */
static int scatter_along(const struct nest *nest, int axis)
{
    int scatter = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (nest_is_per_element(nest, i) && nest_is_strided(nest, i, axis))
            scatter += nest->accesses[i].is_loaded ? 1 : 2 * nest->accesses[i].is_stored;
    return scatter;
}

static void choose_lanes(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    int axis = nest->rank > 1 && has_shape(chooser, LOOP_COLUMNS);
    for (int other = 1; other < nest->rank && !has_shape(chooser, LOOP_ROWS); other++)
        if (choose_whether(chooser, scatter_along(nest, other) < scatter_along(nest, axis)))
            axis = other;
    /* Rows of any other length would not stay aligned. */
    bool is_multiple = nest->rank > 1 && size_is_multiple(nest->sizes[axis], WIDE_LANES);
    bool is_wide = (is_multiple || (nest->rank == 1 && !size_is(nest->elements, 1))) &&
                   !has_shape(chooser, LOOP_NARROW) && !scatter_along(nest, axis) &&
                   (!nest->reduced || nest_reduces_axis(nest, axis));
    schedule->task_axis = schedule->vector_axis = axis;
    schedule->lanes = is_wide ? WIDE_LANES : 1;
    schedule->has_whole_vectors = is_multiple || ot_has_whole_vectors(chooser);
}

static bool is_transposed(const struct chooser *chooser, uint32_t index, int axis)
{
    const struct nest *nest = chooser->nest;
    int along = chooser->schedule->vector_axis;
    int64_t shortest = has_shape(chooser, LOOP_COLUMNS) ? 1 : 16;
    return nest->accesses[index].is_loaded && !nest->accesses[index].indexed_rank &&
           nest_is_contiguous(nest, index, axis) && nest_is_strided(nest, index, along) &&
           min_i64(extent_of(chooser, axis), extent_of(chooser, along)) >= shortest;
}

static void place_elementwise(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    int axis = schedule->vector_axis, other = axis, tiles = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count && !has_shape(chooser, LOOP_ROWS); i++) {
        for (int tried = 0; !tiles && tried < nest->rank; tried++)
            other = is_transposed(chooser, i, tried) ? tried : other;
        if (is_transposed(chooser, i, other) && tiles++ < MAX_TILES)
            schedule->accesses[i].load = STAGE_TILE;
    }
    ot_place_loops(chooser, ~(1U << axis | 1U << other));
    if (tiles)
        ot_place_loop(chooser, other, TILE)->threads = GPU_GROUP_SIZE / TILE;
    ot_place_loop(chooser, axis, tiles ? TILE : schedule->lanes)->threads = tiles ? TILE : 1;
}

/* A team runs along a row. Where columns are reduced, it is the teams that are neighbours. */
static void place_reduction(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    int axis = schedule->vector_axis, threads;
    schedule->interleaves_teams = !nest_reduces_axis(nest, axis);
    for (int other = 0; schedule->interleaves_teams && other < nest->rank; other++)
        if (nest_reduces_axis(nest, other) &&
            (!nest_reduces_axis(nest, axis) ||
             extent_of(chooser, other) > extent_of(chooser, axis)))
            axis = other;
    int64_t steps = has_shape(chooser, LOOP_LARGE)
                        ? INT64_MAX
                        : ceil_div(extent_of(chooser, axis), schedule->lanes);
    if (schedule->interleaves_teams)
        threads = steps < 32 ? 1 : GPU_GROUP_SIZE / WARP;
    else
        threads = steps <= 2 ? 1 : steps <= 32 ? 8 : steps <= 512 ? WARP : GPU_GROUP_SIZE;
    ot_place_loops(chooser, ~nest->reduced);
    /* Few rows get larger teams, which spreads them over the card. */
    int64_t rows = size_hint(ot_count_tasks(chooser));
    if (!schedule->interleaves_teams && steps > GPU_GROUP_SIZE / 2 &&
        rows * threads < (int64_t)nest->target->compute_units * GPU_GROUP_SIZE)
        threads = GPU_GROUP_SIZE;
    ot_place_loops(chooser, nest->reduced & ~(1U << axis));
    ot_place_loop(chooser, axis, 0)->threads = ot_choose_power(chooser, threads, 1, GPU_GROUP_SIZE);
}

void ot_choose_gpu_schedule(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    schedule->has_narrow_indices = fits_32_bits(nest) && !has_shape(chooser, LOOP_LARGE);
    choose_lanes(chooser);
    if (nest->reduced)
        place_reduction(chooser);
    else
        place_elementwise(chooser);
    schedule->tasks = ot_count_tasks(chooser);
    schedule->is_small = size_hint(nest->elements) <= GPU_SMALL_ELEMENTS;
    ot_share_gpu_tasks(chooser, GPU_GROUP_SIZE / team_size(nest, schedule));
}
