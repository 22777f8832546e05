/* The loop shape for a CPU. A work-item takes a run of tasks, and sweeps one axis in vectors.
 *
 * If that axis is reduced, a task is one row: its reductions end in scalars, and costly values wait
 * in arrays for the next pass. If not, a task is a stretch of the axis, and each reduction keeps an
 * array of vectors, so that memory is still read in long runs. */
#include "codegen/nest.h"

#include "codegen/cpu_work.h"

enum {
    LANES = 16,
    PLAIN_STRETCH = 4096,
    COLUMN_STRETCH = 1024,
    TILED_STRETCH = 32, /* few enough rows for the hardware to fetch ahead in each */
    SHORT_ROW_VECTORS = 256,
    LONG_ROW_VECTORS = 4096,
    MOST_HELD_BYTES = 1 << 19, /* of the work-item's stack */
    RECOMPUTED_COST = 8,
};

struct loops {
    struct nest *nest;
    struct printer *printer;
    bool by_rows;
    int tiled_axis; /* a task takes LANES positions of it; or -1 */
    bool has_vectors, has_tail;
    struct phrase tail_count;
    int array_length;
    int pass;
};

static int lanes_for(const struct nest *nest, int axis)
{
    int lanes = nest->body->elements == 1 ? 1 : LANES;
    while (lanes > 1 && ot_nest_size_is_literal(nest, axis) && lanes / 2 >= nest->sizes[axis])
        lanes /= 2;
    return lanes;
}

/* Instructions for each element, if the vectors run along this axis. */
static double axis_cost(const struct nest *nest, int axis)
{
    int64_t size = nest->sizes[axis], lanes = lanes_for(nest, axis);
    int64_t vectors = ceil_div(size, lanes);
    int64_t cost =
        8 + vectors * ot_nest_cost(nest) + (nest_reduces_axis(nest, axis) ? 12 * nest->passes : 0);
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct body_access *access = &nest->body->accesses.items[i];
        int64_t stride = nest->accesses[i].strides[axis];
        if (access->storage != NO_INDEX && stride)
            cost += (stride == 1 ? size % lanes : 2 * size) * (access->is_loaded ? 2 : 3);
    }
    return (double)cost / (double)size;
}

static void choose_lanes(struct loops *loops)
{
    struct nest *nest = loops->nest;
    for (int axis = 1; axis < nest->rank; axis++)
        if (axis_cost(nest, axis) < 0.8 * axis_cost(nest, nest->lane_axis))
            nest->lane_axis = axis;
    int axis = nest->lane_axis;
    nest->lanes = lanes_for(nest, axis);
    int64_t size = nest->sizes[axis];
    bool is_literal = ot_nest_size_is_literal(nest, axis);
    loops->by_rows = nest_reduces_axis(nest, axis);
    loops->tiled_axis = ot_nest_transposed_axis(nest);
    loops->has_vectors = !is_literal || size >= nest->lanes;
    loops->has_tail = nest->lanes > 1 && (size % nest->lanes || !nest->printer.graph->traced);
    loops->tail_count = is_literal ? ot_phrase("%d", (int)(size % nest->lanes))
                                   : ot_phrase("(int)(end - i%d)", axis);
}

static void hold(struct loops *loops, uint32_t value)
{
    struct nest *nest = loops->nest;
    nest->values[value].is_held = true;
    optrace_dtype type = nest->body->values.items[value].type;
    ot_print_line(loops->printer, "%s h%u[%d];",
                  ot_print_type(loops->printer, type, nest->lanes).string, value,
                  loops->array_length);
}

/* Walks what a pass needs, and holds the costly values that an earlier pass has computed. */
static void hold_repeats(struct loops *loops, uint32_t index, int *last_pass, int *room)
{
    struct nest *nest = loops->nest;
    const struct value *value = &nest->body->values.items[index];
    const struct nest_value *info = &nest->values[index];
    if (!(info->axes & nest->reduced) || info->is_held || last_pass[index] == loops->pass + 1)
        return;
    int bytes = loops->array_length * nest->lanes * (dtype_bytes(value->type) == 8 ? 8 : 4);
    if (last_pass[index] && info->cost > RECOMPUTED_COST && bytes <= *room) {
        *room -= bytes;
        hold(loops, index);
        return;
    }
    last_pass[index] = loops->pass + 1;
    for (int k = 0; k < value->operand_count; k++)
        hold_repeats(loops, value->operands[k], last_pass, room);
}

static bool declare_row_arrays(struct loops *loops)
{
    struct nest *nest = loops->nest;
    const struct body *body = nest->body;
    int64_t vectors = ceil_div(nest->sizes[nest->lane_axis], nest->lanes);
    if (nest->reduced != 1U << nest->lane_axis || vectors > LONG_ROW_VECTORS)
        return true;
    loops->array_length = vectors > SHORT_ROW_VECTORS ? LONG_ROW_VECTORS : SHORT_ROW_VECTORS;
    if (ot_nest_size_is_literal(nest, nest->lane_axis))
        loops->array_length = (int)vectors;
    int *last_pass = ot_alloc_zeroed(body->values.count, sizeof *last_pass);
    int room = MOST_HELD_BYTES;
    for (loops->pass = 0; last_pass && loops->pass < nest->passes; loops->pass++) {
        for (uint32_t i = 0; i < body->values.count; i++)
            for (int k = 0; k < body->values.items[i].operand_count; k++)
                if (ot_nest_reduces_in_pass(nest, i, loops->pass))
                    hold_repeats(loops, body->values.items[i].operands[k], last_pass, &room);
        for (uint32_t i = 0; loops->pass + 1 == nest->passes && i < body->stores.count; i++)
            hold_repeats(loops, body->stores.items[i].value, last_pass, &room);
    }
    ot_free(last_pass);
    return last_pass;
}

/* Holds each reduction, and each costly value of a column that the elements use. */
static void declare_column_arrays(struct loops *loops)
{
    struct nest *nest = loops->nest;
    nest->accumulator_length = loops->array_length = COLUMN_STRETCH / LANES;
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value *value = &nest->body->values.items[i];
        if (value->kind == VALUE_REDUCE || value->kind == VALUE_PART)
            hold(loops, i);
        for (int k = 0; nest->values[i].axes & nest->reduced && k < value->operand_count; k++) {
            const struct nest_value *operand = &nest->values[value->operands[k]];
            if (operand->level && !operand->is_held && !(operand->axes & nest->reduced))
                hold(loops, value->operands[k]);
        }
    }
}

static int64_t stretch_length(const struct loops *loops, int64_t other_tasks)
{
    const struct nest *nest = loops->nest;
    if (!nest->reduced)
        return loops->tiled_axis >= 0 ? TILED_STRETCH : PLAIN_STRETCH;
    int64_t pieces = ceil_div(loops->printer->target->compute_units, other_tasks);
    return min_i64(COLUMN_STRETCH, round_up(ceil_div(nest->sizes[nest->lane_axis], pieces), 64));
}

static void open_tasks(struct loops *loops)
{
    struct nest *nest = loops->nest;
    int axes[LAYOUT_MAX_RANK], count = 0, lane_axis = nest->lane_axis;
    int tiled = loops->tiled_axis;
    int64_t tasks = 1, size = nest->sizes[lane_axis], steps[LAYOUT_MAX_RANK] = {0};
    for (int axis = 0; axis < nest->rank; axis++) {
        steps[axis] = ceil_div(nest->sizes[axis], axis == tiled ? LANES : 1);
        if (axis != lane_axis && !nest_reduces_axis(nest, axis))
            tasks *= steps[axis];
    }
    int64_t stretch = loops->by_rows ? size : stretch_length(loops, tasks);
    steps[lane_axis] = ceil_div(size, stretch);
    bool in_stretches = !loops->by_rows && (size > stretch || nest->rank == 1);
    if (tiled >= 0)
        axes[count++] = tiled;
    for (int axis = 0; axis < nest->rank; axis++)
        if (axis != tiled && !nest_reduces_axis(nest, axis) && (axis != lane_axis || in_stretches))
            axes[count++] = axis;

    double vectors =
        (double)nest->body->elements / (double)size * (double)ceil_div(size, nest->lanes);
    open_cpu_tasks(loops->printer, tasks * steps[lane_axis],
                   vectors *
                       (double)(ot_nest_cost(nest) + 3 * (int64_t)nest->body->accesses.count));
    ot_nest_print_position(nest, axes, steps, count);
    const char *size_name = nest->size_names[lane_axis].string;
    if (in_stretches) {
        struct phrase length =
            nest->reduced ? ot_print_size(loops->printer, stretch) : ot_phrase("%d", (int)stretch);
        ot_print_line(loops->printer, "long begin = i%d * %s, end = min(begin + %s, (long)%s);",
                      lane_axis, length.string, length.string, size_name);
    } else {
        ot_print_line(loops->printer, "long begin = 0, end = %s, i%d;", size_name, lane_axis);
    }
}

/* A store can pass the cache only if it is aligned, so a short first step makes the rest so. */
static void align_stores(struct loops *loops, void (*print_step)(struct loops *loops))
{
    struct nest *nest = loops->nest;
    const struct body_store *store = &nest->body->stores.items[0];
    const struct body_access *access = &nest->body->accesses.items[store->access];
    const struct graph_storage *storage = &loops->printer->graph->storages.items[access->storage];
    int axis = nest->lane_axis;
    bool is_aligned = storage->anchored && access->layout.offset == 0;
    for (int other = 0; other < nest->rank; other++)
        is_aligned &= other == axis || nest->accesses[store->access].strides[other] % LANES == 0;
    if (is_aligned || nest->sizes[axis] < 32 * (int64_t)LANES ||
        !ot_nest_stores_past_cache(nest, store))
        return;
    struct text address = ot_nest_address(nest, store->access);
    ot_print_line(loops->printer, "int head = min((long)(-(size_t)(%s) / %d %% %d), end - begin);",
                  ot_text_string(&address), (int)dtype_bytes(storage->dtype), LANES);
    loops->printer->code.failed |= address.failed;
    ot_text_release(&address);
    nest->lane_count = "head";
    ot_print_open(loops->printer, "if (head)");
    print_step(loops);
    ot_print_line(loops->printer, "i%d += head;", axis);
    ot_nest_close(nest);
    nest->lane_count = NULL;
    loops->has_tail = true;
}

static void sweep(struct loops *loops, void (*print_step)(struct loops *loops))
{
    struct nest *nest = loops->nest;
    int axis = nest->lane_axis;
    ot_print_line(loops->printer, "i%d = begin; j = 0;", axis);
    if (!nest->reduced && loops->tiled_axis < 0)
        align_stores(loops, print_step);
    if (loops->has_vectors) {
        ot_print_line(loops->printer, "ROLLED");
        ot_print_open(loops->printer, "for (; i%d + %d <= end; i%d += %d, j++)", axis, nest->lanes,
                      axis, nest->lanes);
        print_step(loops);
        ot_nest_close(nest);
    }
    if (loops->has_tail) {
        nest->lane_count = loops->tail_count.string;
        ot_print_open(loops->printer, "if (i%d < end)", axis);
        print_step(loops);
        ot_nest_close(nest);
        nest->lane_count = NULL;
    }
}

/* The second pass works on a row that is in the cache, and would leave the memory bus idle. */
static void prefetch_next_row(struct loops *loops)
{
    struct nest *nest = loops->nest;
    const struct body *body = nest->body;
    if (!loops->by_rows || loops->pass != 1 || nest->lane_count || nest->rank != 2 ||
        nest->lane_axis != 0 || nest->reduced != 1 || body->elements < 1 << 18)
        return;
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        if (!body->accesses.items[i].is_loaded || access->strides[0] != 1 || !access->strides[1])
            continue;
        struct text address = ot_nest_address(nest, i);
        ot_print_line(loops->printer, "PREFETCH(%s + %s);", ot_text_string(&address),
                      access->stride_names[1].string);
        loops->printer->code.failed |= address.failed;
        ot_text_release(&address);
    }
}

static void print_elements(struct loops *loops)
{
    struct nest *nest = loops->nest;
    prefetch_next_row(loops);
    if (loops->by_rows)
        ot_print_line(loops->printer, "terms++;");
    ot_step_reductions(nest, loops->pass);
    if (loops->pass + 1 == nest->passes)
        ot_nest_print_stores(nest, true, NULL);
}

/* Reads a transposed load's square in whole vectors, and turns it in registers. */
static void stage(struct loops *loops, uint32_t index)
{
    struct nest *nest = loops->nest;
    const struct value *value = &nest->body->values.items[index];
    uint32_t storage = nest->body->accesses.items[value->subject].storage;
    if (loops->printer->graph->storages.items[storage].dtype != value->type ||
        value->type == OPTRACE_BOOL)
        return;
    struct snippet_use use = {
        .name = "load_lanes", .type = ot_value_type_name(value->type), .lanes = LANES};
    ot_print_helper(loops->printer, use);
    use.name = "transpose";
    struct text address = ot_nest_address(nest, value->subject);
    ot_print_line(loops->printer, "%s%d g%u[%d];", use.type, LANES, index, LANES);
    ot_print_line(loops->printer, "%s(g%u, %s, %s, height);",
                  ot_print_helper(loops->printer, use).string, index, ot_text_string(&address),
                  nest->accesses[value->subject].stride_names[nest->lane_axis].string);
    loops->printer->code.failed |= address.failed;
    ot_text_release(&address);
    nest->values[index].is_staged = true;
}

static void print_tile(struct loops *loops)
{
    struct nest *nest = loops->nest;
    int axis = loops->tiled_axis;
    ot_print_line(loops->printer, "i%d = corner;", axis);
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        nest->values[i].is_staged = false;
        if (!nest->lane_count && ot_nest_is_transposed_load(nest, i, axis))
            stage(loops, i);
    }
    ot_print_open(loops->printer, "for (int staged = 0; staged < height; staged++, i%d++)", axis);
    ot_nest_print_stores(nest, true, NULL);
    ot_nest_close(nest);
}

static void print_tiles(struct loops *loops)
{
    int axis = loops->tiled_axis;
    ot_print_line(loops->printer, "long corner = i%d * %d;", axis, LANES);
    ot_print_line(loops->printer, "int height = min(%s - corner, (long)%d);",
                  loops->nest->size_names[axis].string, LANES);
    sweep(loops, print_tile);
}

static void print_results(struct loops *loops)
{
    struct nest *nest = loops->nest;
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        if (ot_nest_reduces_in_pass(nest, i, loops->pass)) {
            ot_define_reduction(nest, i, ot_finish_reduction(nest, i));
        } else if (!loops->by_rows && nest->values[i].is_held &&
                   nest->values[i].level == loops->pass + 1) {
            ot_nest_value(nest, i);
        }
    }
}

static void print_row_stores(struct loops *loops)
{
    ot_nest_print_stores(loops->nest, false, NULL);
}

static void print_pass(struct loops *loops)
{
    struct nest *nest = loops->nest;
    ot_nest_print_invariants(nest, nest->reduced | 1U << nest->lane_axis, loops->pass);
    ot_start_reductions(nest, loops->pass, nest->body->length / (loops->by_rows ? nest->lanes : 1));
    int depth = loops->printer->depth;
    ot_nest_open_reduced_axes(nest, nest->lane_axis);
    if (nest->reduced && !loops->by_rows)
        ot_print_line(loops->printer, "terms++;");
    sweep(loops, print_elements);
    while (loops->printer->depth > depth)
        ot_nest_close(nest);
    if (loops->by_rows)
        print_results(loops);
    else if (nest->reduced)
        sweep(loops, print_results);
    /* A held value has been stored wherever it has been printed. */
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        nest->values[i].was_held = nest->values[i].is_held && nest->values[i].printed_depth;
}

bool ot_print_cpu_loops(struct nest *nest)
{
    struct loops loops = {.nest = nest, .printer = &nest->printer};
    choose_lanes(&loops);
    if (loops.by_rows && !declare_row_arrays(&loops))
        return false;
    if (nest->reduced && !loops.by_rows)
        declare_column_arrays(&loops);
    ot_nest_declare(nest);
    ot_print_line(loops.printer, nest->reduced ? "long j, terms;" : "long j;");
    open_tasks(&loops);
    if (loops.tiled_axis >= 0)
        print_tiles(&loops);
    for (loops.pass = 0; loops.tiled_axis < 0 && loops.pass < nest->passes; loops.pass++)
        print_pass(&loops);
    if (loops.by_rows)
        print_row_stores(&loops);
    else if (nest->reduced)
        sweep(&loops, print_row_stores);
    ot_nest_close(nest);
    return true;
}
