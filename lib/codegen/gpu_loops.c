/* The loop shapes for a GPU. Neighbouring threads touch neighbouring memory, four elements each
 * where strides allow one wide access, and the grid strides over whatever it does not cover.
 *
 * Elementwise work takes a thread per task. A transposed load goes through a tile in local memory.
 * A reduction gives each row a team of threads, which exchange their results at the end of a pass.
 */
#include "codegen/nest.h"

#include "core/arithmetic.h"

enum {
    WIDE_LANES = 4,
    WARP = 32,
    TILE = 32,
    TILE_BYTES = TILE * (TILE + 1) * 8, /* the extra column avoids bank conflicts */
    MOST_TILES = 3,
    SMALL_ELEMENTS = 1 << 16,
};

static void choose_index_type(struct nest *nest)
{
    /* Half the range, which leaves room to step past the end. */
    int64_t most = nest->body->elements;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct body_access *access = &nest->body->accesses.items[i];
        int64_t reach = access->storage == NO_INDEX ? access->layout.offset : 0;
        reach += access->indexed_size * max_i64(access->indexed_stride, 1);
        for (int axis = 0; axis < nest->rank; axis++)
            reach += nest->sizes[axis] * nest->accesses[i].strides[axis];
        most = max_i64(most, reach);
    }
    bool is_short = most < INT32_MAX / 2 && !has_shape(&nest->printer, LOOP_LARGE);
    nest->printer.index_type = is_short ? OPTRACE_I32 : OPTRACE_I64;
}

/* How badly the accesses coalesce if threads run along this axis. A store counts double. */
static int scatter_along(const struct nest *nest, int axis)
{
    int scatter = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct body_access *access = &nest->body->accesses.items[i];
        bool per_element = !nest->reduced || nest->accesses[i].axes & nest->reduced;
        if (access->storage != NO_INDEX && per_element && nest->accesses[i].strides[axis] > 1)
            scatter += access->is_loaded ? 1 : 2;
    }
    return scatter;
}

static void choose_lanes(struct nest *nest)
{
    nest->lane_axis = nest->rank > 1 && has_shape(&nest->printer, LOOP_COLUMNS);
    for (int axis = 1; axis < nest->rank && !has_shape(&nest->printer, LOOP_ROWS); axis++)
        if (scatter_along(nest, axis) < scatter_along(nest, nest->lane_axis))
            nest->lane_axis = axis;
    int64_t size = nest->sizes[nest->lane_axis];
    /* Rows of any other length would not stay aligned. */
    bool fits = size > 1 && (nest->rank == 1 || size % WIDE_LANES == 0) &&
                !has_shape(&nest->printer, LOOP_NARROW);
    bool is_column = nest->reduced && !nest_reduces_axis(nest, nest->lane_axis);
    nest->lanes = fits && !is_column && !scatter_along(nest, nest->lane_axis) ? WIDE_LANES : 1;
}

/* Opens the loop in which `task` takes the values below `tasks`, `per_group` at a time. */
static void open_tasks(struct nest *nest, int64_t tasks, int per_group, const char *within_group)
{
    struct printer *printer = &nest->printer;
    int64_t groups = min_i64(ceil_div(tasks, per_group), GPU_MOST_GROUPS);
    printer->section->groups = (uint32_t)groups;
    printer->section->is_small = nest->body->elements <= SMALL_ELEMENTS;
    printer->section->groups_vary = true;
    struct phrase total = ot_print_size(printer, tasks);
    ot_print_open(printer, "for (%s task = group * %d%s; task < %s; task += %d)",
                  ot_index_type_name(printer), per_group, within_group, total.string,
                  per_group * GPU_MOST_GROUPS);
}

/* The axes that are not reduced, the lanes' first, each cut into steps. */
struct grid {
    int count;
    int axes[LAYOUT_MAX_RANK];
    int64_t steps[LAYOUT_MAX_RANK];
    uint32_t divided; /* a bit for each axis whose steps may be longer than 1 */
    int64_t tasks;
};

static struct grid grid_of(const struct nest *nest, int lane_step, int tiled_axis)
{
    struct grid grid = {.tasks = 1};
    for (int k = -1; k < nest->rank; k++) {
        int axis = k < 0 ? nest->lane_axis : k;
        if (k == nest->lane_axis || nest_reduces_axis(nest, axis))
            continue;
        int step = k < 0 ? lane_step : axis == tiled_axis ? TILE : 1;
        grid.axes[grid.count++] = axis;
        grid.steps[axis] = ceil_div(nest->sizes[axis], step);
        grid.divided |= (step > 1 ? 1U : 0) << axis;
        grid.tasks *= grid.steps[axis];
    }
    return grid;
}

static void print_position(struct nest *nest, const struct grid *grid, const char *task)
{
    if (grid->count)
        ot_print_line(&nest->printer, "%s rest = %s;", ot_index_type_name(&nest->printer), task);
    ot_nest_print_position(nest, grid->axes, grid->steps, grid->divided, grid->count);
}

static void count_lanes(struct nest *nest)
{
    int axis = nest->lane_axis;
    if (nest->rank > 1 || !ot_nest_has_tail(nest))
        return;
    const char *size = nest->size_names[axis].string;
    ot_print_line(&nest->printer, "int count = %s - i%d < %d ? (int)(%s - i%d) : %d;", size, axis,
                  nest->lanes, size, axis, nest->lanes);
    nest->lane_count = "count";
}

static void print_elementwise(struct nest *nest)
{
    struct grid grid = grid_of(nest, nest->lanes, -1);
    open_tasks(nest, grid.tasks, GPU_GROUP_SIZE, " + THREAD");
    print_position(nest, &grid, "task");
    if (nest->lanes > 1)
        ot_print_line(&nest->printer, "i%d *= %d;", nest->lane_axis, nest->lanes);
    count_lanes(nest);
    ot_nest_print_stores(nest, true, NULL);
    ot_nest_close(nest);
}

/* Opens the loop over a tile, with neighbouring threads along `fast`. */
static void open_tile(struct nest *nest, int fast, int slow)
{
    struct printer *printer = &nest->printer;
    ot_print_open(printer, "for (int line = THREAD / %d; line < %d; line += %d)", TILE, TILE,
                  GPU_GROUP_SIZE / TILE);
    ot_print_line(printer, "i%d = corner%d + THREAD %% %d; i%d = corner%d + line;", fast, fast,
                  TILE, slow, slow);
    ot_print_open(printer, "if (i%d < %s && i%d < %s)", fast, nest->size_names[fast].string, slow,
                  nest->size_names[slow].string);
}

/* The barrier after the first loop completes the tiles, and the one after the second frees them. */
static void close_tile(struct nest *nest)
{
    ot_nest_close(nest);
    ot_nest_close(nest);
    ot_print_line(&nest->printer, "BARRIER;");
}

/* Whether a value is a load that strides along the lanes, and is contiguous along `axis`. */
static bool is_transposed_load(const struct nest *nest, uint32_t index, int axis)
{
    const struct value *value = &nest->body->values.items[index];
    return value->kind == VALUE_LOAD && !value->operand_count &&
           nest->accesses[value->subject].strides[axis] == 1 &&
           nest->accesses[value->subject].strides[nest->lane_axis] > 1;
}

/* Such an axis if the nest is worth tiling, or else -1. */
static int transposed_axis(const struct nest *nest)
{
    int64_t shortest = has_shape(&nest->printer, LOOP_COLUMNS) ? 1 : 16;
    for (uint32_t i = 0; !has_shape(&nest->printer, LOOP_ROWS) && i < nest->body->values.count; i++)
        for (int axis = 0; axis < nest->rank; axis++)
            if (nest->sizes[axis] >= shortest && nest->sizes[nest->lane_axis] >= shortest &&
                is_transposed_load(nest, i, axis))
                return axis;
    return -1;
}

static void print_transposing(struct nest *nest, int other)
{
    struct printer *printer = &nest->printer;
    uint32_t staged[MOST_TILES], count = 0;
    for (uint32_t i = 0; i < nest->body->values.count && count < MOST_TILES; i++) {
        if (!is_transposed_load(nest, i, other))
            continue;
        uint32_t access = nest->body->values.items[i].subject;
        const char *type = ot_memory_type_name(ot_nest_dtype(nest, access));
        ot_print_line(printer, "LOCAL %s *g%u = (LOCAL %s *)(scratch + %u);", type, access, type,
                      count * TILE_BYTES / 8);
        staged[count++] = access;
    }
    printer->section->local_bytes = count * TILE_BYTES;
    int axis = nest->lane_axis;
    struct grid grid = grid_of(nest, TILE, other);
    open_tasks(nest, grid.tasks, 1, "");
    print_position(nest, &grid, "task");
    ot_print_line(printer, "%s corner%d = i%d * %d, corner%d = i%d * %d;",
                  ot_index_type_name(printer), axis, axis, TILE, other, other, TILE);
    open_tile(nest, other, axis);
    for (uint32_t k = 0; k < count; k++) {
        struct text address = ot_nest_address(nest, staged[k]);
        ot_print_line(printer, "g%u[line * %d + THREAD %% %d] = *(%s);", staged[k], TILE + 1, TILE,
                      ot_text_string(&address));
        ot_nest_release_address(nest, &address);
        nest->accesses[staged[k]].loaded_from = ot_phrase("g%u + staged", staged[k]);
    }
    close_tile(nest);
    open_tile(nest, axis, other);
    ot_print_line(printer, "int staged = THREAD %% %d * %d + line;", TILE, TILE + 1);
    ot_nest_print_stores(nest, true, NULL);
    close_tile(nest);
    ot_nest_close(nest);
}

/* The threads that share a row, and the axis that they share out. */
struct team {
    int size, spacing, axis;
};

static struct team team_for(const struct nest *nest)
{
    struct team team = {.spacing = 1, .axis = nest->lane_axis};
    if (nest_reduces_axis(nest, nest->lane_axis)) {
        int64_t steps = ceil_div(nest->sizes[team.axis], nest->lanes);
        if (has_shape(&nest->printer, LOOP_LARGE))
            steps = INT64_MAX;
        team.size = steps <= 2 ? 1 : steps <= 32 ? 8 : steps <= 512 ? WARP : GPU_GROUP_SIZE;
        return team;
    }
    team.axis = __builtin_ctz(nest->reduced);
    for (int axis = 0; axis < nest->rank; axis++)
        if (nest_reduces_axis(nest, axis) && nest->sizes[axis] > nest->sizes[team.axis])
            team.axis = axis;
    bool is_short = nest->sizes[team.axis] < 32 && !has_shape(&nest->printer, LOOP_LARGE);
    team.size = is_short ? 1 : GPU_GROUP_SIZE / WARP;
    team.spacing = GPU_GROUP_SIZE / team.size;
    return team;
}

static struct scalar exchanged(struct printer *printer, struct scalar value)
{
    struct snippet_use use = {
        .name = "exchange", .type = ot_value_type_name(value.type), .lanes = 1};
    return ot_print_value(printer, value.type, 1, "%s(t%u, distance, scratch)",
                          ot_print_helper(printer, use).string, value.ref);
}

/* A butterfly, after which every thread of the team has the result. */
static void reduce_across_team(struct nest *nest, uint32_t reduction, struct partial own,
                               struct team team)
{
    struct printer *printer = &nest->printer;
    if (team.size == 1)
        return;
    printer->section->local_bytes = GPU_GROUP_SIZE * 8;
    ot_print_open(printer, "EACH(halving, %d)", __builtin_ctz((unsigned)team.size));
    ot_print_line(printer, "int distance = %d << halving;", team.spacing);
    struct partial other = own;
    for (int k = 0; k < own.count; k++)
        other.parts[k] = exchanged(printer, own.parts[k]);
    struct partial both = ot_combine_partials(nest, reduction, own, other);
    for (int k = 0; k < own.count; k++)
        ot_print_assign(printer, own.parts[k], both.parts[k]);
    ot_nest_close(nest);
}

static void print_pass(struct nest *nest, int pass, struct team team)
{
    struct printer *printer = &nest->printer;
    int depth = printer->depth, step = team.size * nest->lanes;
    ot_nest_print_invariants(nest, nest->reduced, pass);
    ot_start_reductions(nest, pass, nest->body->length / step);
    ot_nest_open_reduced_axes(nest, team.axis);
    ot_print_open(printer, "for (%s i%d = member * %d; i%d < end; i%d += %d)",
                  ot_index_type_name(printer), team.axis, nest->lanes, team.axis, team.axis, step);
    count_lanes(nest);
    ot_print_line(printer, "terms++;");
    ot_step_reductions(nest, pass);
    if (pass + 1 == nest->passes)
        ot_nest_print_stores(nest, true, NULL);
    nest->lane_count = NULL;
    while (printer->depth > depth)
        ot_nest_close(nest);
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        if (!ot_nest_reduces_in_pass(nest, i, pass))
            continue;
        struct partial result = ot_finish_reduction(nest, i);
        reduce_across_team(nest, i, result, team);
        ot_define_reduction(nest, i, result);
    }
}

static bool updates_a_row_in_place(const struct nest *nest)
{
    const struct body *body = nest->body;
    for (uint32_t i = 0; i < body->stores.count; i++)
        if (!ot_nest_stores_elements(nest, &body->stores.items[i]) &&
            body->accesses.items[body->stores.items[i].access].is_loaded)
            return true;
    return false;
}

/* A team past the last row still meets every barrier; it takes that row, and none of its elements.
 */
static void print_reducing(struct nest *nest)
{
    struct printer *printer = &nest->printer;
    const char *index = ot_index_type_name(printer);
    struct team team = team_for(nest);
    int teams = GPU_GROUP_SIZE / team.size;
    struct grid grid = grid_of(nest, 1, -1);
    struct phrase rows = ot_print_size(printer, grid.tasks);
    if (team.spacing == 1)
        ot_print_line(printer, "int team = THREAD / %d, member = THREAD %% %d;", team.size,
                      team.size);
    else
        ot_print_line(printer, "int team = THREAD %% %d, member = THREAD / %d;", teams, teams);
    open_tasks(nest, grid.tasks, teams, "");
    ot_print_line(printer, "bool exists = task + team < %s;", rows.string);
    ot_print_line(printer, "%s terms, end = exists ? %s : 0;", index,
                  nest->size_names[team.axis].string);
    print_position(nest, &grid, ot_phrase("exists ? task + team : %s - 1", rows.string).string);
    for (int pass = 0; pass < nest->passes; pass++)
        print_pass(nest, pass, team);
    ot_nest_print_invariants(nest, nest->reduced, nest->passes);
    if (updates_a_row_in_place(nest))
        ot_print_line(printer, "BARRIER;");
    ot_nest_print_stores(nest, false, "exists && member == 0");
    ot_nest_close(nest);
}

bool ot_print_gpu_loops(struct nest *nest)
{
    choose_index_type(nest);
    choose_lanes(nest);
    ot_nest_declare(nest);
    int transposed = transposed_axis(nest);
    if (nest->reduced)
        print_reducing(nest);
    else if (transposed >= 0)
        print_transposing(nest, transposed);
    else
        print_elementwise(nest);
    return true;
}
