/* Prints a CPU's tasks, passes and sweeps. */
#include "codegen/cpu_loops.h"

#include "codegen/cpu_work.h"

enum {
    PLAIN_STRETCH = 4096,
    COLUMN_STRETCH = 4096,
    SHORT_ROW_VECTORS = 256,
    LONG_ROW_VECTORS = 4096,
    MOST_HELD_BYTES = 1 << 19, /* of the work-item's stack */
    RECOMPUTED_COST = 8,
};

static void hold(struct cpu_loops *loops, uint32_t value)
{
    struct nest *nest = loops->nest;
    nest->values[value].is_held = true;
    optrace_dtype type = nest->body->values.items[value].type;
    ot_print_line(loops->printer, "%s h%u[%d];",
                  ot_print_type(loops->printer, type, nest->lanes).string, value,
                  loops->array_length);
}

/* Walks what a pass needs, and holds the costly values that an earlier pass has computed. */
static void hold_repeats(struct cpu_loops *loops, uint32_t index, int *last_pass, int *room)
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

static bool declare_row_arrays(struct cpu_loops *loops)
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
static void declare_column_arrays(struct cpu_loops *loops, int stretch)
{
    struct nest *nest = loops->nest;
    nest->accumulator_length = loops->array_length = stretch / nest->lanes;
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

/* The most positions along the lanes that one task takes, unless they are reduced. */
static int longest_stretch(const struct cpu_loops *loops)
{
    const struct nest *nest = loops->nest;
    if (loops->tiled_axis >= 0)
        return loops->tile_width;
    if (!nest->reduced)
        return has_shape(loops->printer, LOOP_LARGE) && nest->rank == 1 ? 64 : PLAIN_STRETCH;
    if (ot_nest_size_is_literal(nest, nest->lane_axis))
        return (int)round_up(nest->sizes[nest->lane_axis], nest->lanes);
    /* A reduction has up to four arrays, of up to 8 bytes an element. */
    int64_t bytes = 0;
    for (uint32_t i = 0; i < nest->body->values.count; i++)
        bytes += nest->values[i].level && !(nest->values[i].axes & nest->reduced) ? 32 : 0;
    int stretch = COLUMN_STRETCH;
    while (stretch > 64 && stretch * bytes > MOST_HELD_BYTES)
        stretch /= 2;
    return stretch;
}

static void print_bounds(struct cpu_loops *loops, struct phrase stretch)
{
    int axis = loops->nest->lane_axis;
    const char *size = loops->nest->size_names[axis].string;
    if (loops->in_stretches)
        ot_print_line(loops->printer, "long begin = i%d * %s, end = min(begin + %s, (long)%s);",
                      axis, stretch.string, stretch.string, size);
    else
        ot_print_line(loops->printer, "long begin = 0, end = %s, i%d;", size, axis);
}

static void open_tasks(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    int axes[LAYOUT_MAX_RANK], count = 0, lane_axis = nest->lane_axis, tiled = loops->tiled_axis;
    int64_t tasks = 1, size = nest->sizes[lane_axis], steps[LAYOUT_MAX_RANK] = {0};
    for (int axis = 0; axis < nest->rank; axis++) {
        steps[axis] = ceil_div(nest->sizes[axis], axis == tiled ? loops->tile_height : 1);
        if (axis != lane_axis && !nest_reduces_axis(nest, axis))
            tasks *= steps[axis];
    }
    /* Columns are shared out evenly, since there may be few tasks. */
    bool is_even = nest->reduced && tiled < 0 && loops->in_stretches;
    int64_t stretch = loops->in_stretches ? longest_stretch(loops) : size;
    if (is_even) {
        int64_t pieces = ceil_div(loops->printer->target->compute_units, tasks);
        stretch = round_up(ceil_div(size, round_up(ceil_div(size, stretch), pieces)), 64);
    }
    steps[lane_axis] = ceil_div(size, stretch);
    if (tiled >= 0 && !nest->reduced && !loops->tile_is_whole)
        axes[count++] = tiled;
    for (int axis = 0; axis < nest->rank; axis++)
        if (axis != tiled && !nest_reduces_axis(nest, axis) &&
            (axis != lane_axis || loops->in_stretches))
            axes[count++] = axis;

    open_cpu_tasks(loops->printer, tasks * steps[lane_axis], loops->cost);
    uint32_t divided = 1U << lane_axis | (tiled >= 0 ? 1U << tiled : 0);
    ot_nest_print_position(nest, axes, steps, divided, count);
    print_bounds(loops,
                 is_even ? ot_print_size(loops->printer, stretch) : ot_phrase("%d", (int)stretch));
}

typedef void step_printer(struct cpu_loops *loops);

/* A store can pass the cache only if it is aligned, so a short first step makes the rest so. */
static bool align_stores(struct cpu_loops *loops, step_printer *print_step)
{
    struct nest *nest = loops->nest;
    const struct body_store *store = &nest->body->stores.items[0];
    int axis = nest->lane_axis;
    if (nest->reduced || *nest->accesses[store->access].stored_to.string ||
        !ot_nest_stores_past_cache(nest, store) || ot_nest_is_aligned(nest, store->access) ||
        ot_nest_size_is_literal(nest, axis) ||
        (nest->sizes[axis] < SHORTEST_ALIGNED_ROW && !has_shape(loops->printer, LOOP_LARGE)))
        return false;
    struct text address = ot_nest_address(nest, store->access);
    ot_print_line(loops->printer, "int head = min((long)(-(size_t)(%s) / %d %% %d), end - begin);",
                  ot_text_string(&address), (int)dtype_bytes(ot_nest_dtype(nest, store->access)),
                  nest->lanes);
    ot_nest_release_address(nest, &address);
    nest->lane_count = "head";
    ot_print_open(loops->printer, "if (head)");
    print_step(loops);
    ot_print_line(loops->printer, "i%d += head;", axis);
    ot_nest_close(nest);
    nest->lane_count = NULL;
    return true;
}

static void sweep(struct cpu_loops *loops, step_printer *print_step)
{
    struct nest *nest = loops->nest;
    int axis = nest->lane_axis;
    bool is_literal = ot_nest_size_is_literal(nest, axis);
    ot_print_line(loops->printer, "i%d = begin; j = 0;", axis);
    bool has_head = align_stores(loops, print_step);
    if (!is_literal || nest->sizes[axis] >= nest->lanes) {
        ot_print_line(loops->printer, "ROLLED");
        ot_print_open(loops->printer, "for (; i%d + %d <= end; i%d += %d, j++)", axis, nest->lanes,
                      axis, nest->lanes);
        print_step(loops);
        ot_nest_close(nest);
    }
    if (has_head || ot_nest_has_tail(nest)) {
        struct phrase count = is_literal ? ot_phrase("%d", (int)(nest->sizes[axis] % nest->lanes))
                                         : ot_phrase("(int)(end - i%d)", axis);
        nest->lane_count = count.string;
        ot_print_open(loops->printer, "if (i%d < end)", axis);
        print_step(loops);
        ot_nest_close(nest);
        nest->lane_count = NULL;
    }
}

static void print_elements(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    ot_print_prefetches(loops);
    if (loops->by_rows)
        ot_print_line(loops->printer, "terms++;");
    ot_step_reductions(nest, loops->pass);
    if (loops->pass + 1 == nest->passes)
        ot_nest_print_stores(nest, true, NULL);
}

void ot_print_cpu_sweep(struct nest *nest)
{
    ot_print_line(&nest->printer, "long j, i%d;", nest->lane_axis);
    struct cpu_loops loops = {
        .nest = nest, .printer = &nest->printer, .tiled_axis = -1, .in_stretches = true};
    sweep(&loops, print_elements);
}

/* A pass over a long reduced axis takes many tiles. Any other task has just one. */
static bool has_many_tiles(const struct cpu_loops *loops)
{
    return loops->nest->reduced && !loops->tile_is_whole;
}

static void start_tile(struct cpu_loops *loops)
{
    int axis = loops->tiled_axis;
    const char *size = loops->nest->size_names[axis].string;
    if (loops->tile_is_whole) {
        ot_print_line(loops->printer, "long corner = 0, height = %s;", size);
    } else {
        if (has_many_tiles(loops))
            ot_print_open(loops->printer, "for (long corner = 0; corner < %s; corner += %d)", size,
                          loops->tile_height);
        else
            ot_print_line(loops->printer, "long corner = i%d * %d;", axis, loops->tile_height);
        ot_print_line(loops->printer, "long height = min(%s - corner, (long)%d);", size,
                      loops->tile_height);
    }
    ot_fill_tiles(loops);
}

/* Opens the loops that a pass has around its sweep. */
static void open_rows(struct cpu_loops *loops)
{
    int axis = loops->tiled_axis;
    if (axis < 0) {
        ot_nest_open_reduced_axes(loops->nest, loops->nest->lane_axis);
        return;
    }
    if (has_many_tiles(loops))
        start_tile(loops);
    ot_print_line(loops->printer, "ROLLED");
    ot_print_open(loops->printer, "for (long i%d = corner; i%d < corner + height; i%d++)", axis,
                  axis, axis);
}

static void print_results(struct cpu_loops *loops)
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

static void print_row_stores(struct cpu_loops *loops)
{
    ot_nest_print_stores(loops->nest, false, NULL);
}

static void print_pass(struct cpu_loops *loops)
{
    struct nest *nest = loops->nest;
    uint32_t tiled = loops->tiled_axis >= 0 ? 1U << loops->tiled_axis : 0;
    ot_nest_print_invariants(nest, nest->reduced | tiled | 1U << nest->lane_axis, loops->pass);
    ot_start_reductions(nest, loops->pass, nest->body->length / (loops->by_rows ? nest->lanes : 1));
    int depth = loops->printer->depth;
    open_rows(loops);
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

static bool needs_stretches(const struct cpu_loops *loops)
{
    const struct nest *nest = loops->nest;
    if (loops->by_rows || ot_nest_size_is_literal(nest, nest->lane_axis))
        return false;
    return nest->rank == 1 || nest->sizes[nest->lane_axis] > PLAIN_STRETCH || nest->reduced ||
           loops->tiled_axis >= 0;
}

bool ot_print_cpu_loops(struct nest *nest)
{
    struct cpu_loops loops = ot_choose_cpu_loops(nest);
    loops.in_stretches = needs_stretches(&loops);
    if (loops.by_rows && !declare_row_arrays(&loops))
        return false;
    if (nest->reduced && !loops.by_rows)
        declare_column_arrays(&loops, longest_stretch(&loops));
    ot_nest_declare(nest);
    ot_declare_staging(&loops);
    ot_print_line(loops.printer, nest->reduced ? "long j, terms;" : "long j;");
    open_tasks(&loops);
    if (loops.tiled_axis >= 0 && !has_many_tiles(&loops))
        start_tile(&loops);
    for (loops.pass = 0; loops.pass < nest->passes; loops.pass++)
        print_pass(&loops);
    if (loops.by_rows)
        print_row_stores(&loops);
    else if (nest->reduced)
        sweep(&loops, print_row_stores);
    ot_store_staged(&loops);
    ot_nest_close(nest);
    return true;
}
