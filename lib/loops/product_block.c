/* A task's block of a matrix product: where it lies, how its sides are walked, and its epilogue. */
#include "loops/product.h"

enum { EPILOGUE_ROWS_AHEAD = 4 };

enum { ALL_USERS = USED_BY_A | USED_BY_B | USED_BY_EPILOGUE };

/* Takes the block's place along one side from `*task`. */
static void take_side(struct block *block, int side, loop_ref *task)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *product = block->product;
    block->begins[side] = constant_index(builder, 0);
    block->ends[side] = block->extents[side];
    if (!product->axes[side])
        return;
    struct size count = size_ceil_div(product->extents[side], product->block[side]);
    loop_ref digit = ot_take_digit(builder, task, ot_size_parameter(builder, count));
    loop_ref length = ot_size_parameter(builder, product->block[side]);
    block->begins[side] = COMPUTE(loops, MUL, digit, length);
    loop_ref end = COMPUTE(loops, ADD, block->begins[side], length);
    block->ends[side] = EMIT(loops, MIN, OPERANDS(end, block->extents[side]));
}

/* A load of every other element, as a convolution's, is two loads and a shuffle if that is known.
 */
static void fix_short_strides(struct builder *builder)
{
    const struct nest *nest = builder->nest;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        for (int axis = 0; axis < nest->rank; axis++)
            if (size_is(nest->accesses[i].strides[axis], 2))
                builder->accesses[i].strides[axis] = constant_index(builder, 2);
}

void ot_begin_block(struct block *block, struct builder *builder, loop_ref task)
{
    const struct product_schedule *product = &builder->schedule->product;
    *block = (struct block){.builder = builder,
                            .schedule = *builder->schedule,
                            .product = product,
                            .dtype = nest_value(builder->nest, product->sum)->type};
    builder->schedule = &block->schedule;
    fix_short_strides(builder);
    /* Each thread stores its own sums. */
    block->schedule.loops[builder->nest->rank - 1].threads = 1;
    for (int axis = 0; axis < builder->nest->rank; axis++)
        builder->positions[axis] = constant_index(builder, 0);
    for (int side = 0; side < SIDE_BATCHES; side++)
        block->extents[side] = product->axes[side]
                                   ? ot_size_parameter(builder, product->extents[side])
                                   : constant_index(builder, 1);
    /* Where b is not staged, the next task finds it in a cache. */
    int first =
        product->form == FORM_DOTS || product->form == FORM_SCALED_ROWS ? SIDE_ROWS : SIDE_COLUMNS;
    take_side(block, first, &task);
    take_side(block, !first, &task);
    struct built_side batches = ot_build_side(block, SIDE_BATCHES, ALL_USERS);
    ot_go_to(block, &batches, task);
}

struct built_side ot_build_side(const struct block *block, enum product_side side, unsigned users)
{
    struct builder *builder = block->builder;
    struct built_side built = {.is = ot_side_of(builder->nest, builder->schedule, side, users)};
    for (int rank = 0; rank < built.is.count; rank++) {
        int axis = built.is.axes[rank];
        built.sizes[rank] = built.is.count == 1 && side != SIDE_BATCHES ? block->extents[side]
                            : size_equal(built.is.sizes[rank], builder->nest->sizes[axis])
                                ? builder->sizes[axis]
                                : ot_size_parameter(builder, built.is.sizes[rank]);
    }
    return built;
}

/* The position counts through the axes from that rank on. */
static void set_digits(struct builder *builder, const struct built_side *side, int first,
                       loop_ref position)
{
    for (int axis = 0; axis < builder->nest->rank; axis++)
        if (side->is.all >> axis & 1)
            builder->positions[axis] = constant_index(builder, 0);
    for (int rank = first; rank < side->is.count; rank++)
        builder->positions[side->is.axes[rank]] =
            rank + 1 < side->is.count ? ot_take_digit(builder, &position, side->sizes[rank])
                                      : position;
    builder->round++;
}

void ot_go_to(struct block *block, const struct built_side *side, loop_ref position)
{
    set_digits(block->builder, side, 0, position);
}

void ot_make_innermost(struct block *block, uint32_t axes)
{
    struct scheduled_loop *loops = block->schedule.loops, moved[LAYOUT_MAX_RANK];
    int kept = 0, count = 0;
    for (int level = 0; level < block->builder->nest->rank; level++) {
        if (axes >> loops[level].axis & 1)
            moved[count++] = loops[level];
        else
            loops[kept++] = loops[level];
    }
    for (int i = 0; i < count; i++)
        loops[kept + i] = moved[i];
}

void ot_use_lanes(struct block *block, int axis, int lanes)
{
    block->schedule.vector_axis = axis;
    block->schedule.lanes = lanes;
    block->builder->lane_count = constant_index(block->builder, lanes);
    block->builder->round++;
}

static bool has_whole_runs(const struct stretch *stretch)
{
    struct size run = stretch->side->is.sizes[0];
    return stretch->side->is.count > 1 && size_is_constant(run) &&
           size_is_multiple(stretch->grain, size_hint(run));
}

void ot_open_runs(struct block *block, struct stretch *stretch)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct built_side *side = stretch->side;
    loop_ref zero = constant_index(builder, 0), size = side->sizes[0], run = zero;
    stretch->start = zero;
    stretch->low = stretch->begin;
    stretch->high = stretch->end;
    if (side->is.count > 1) {
        loop_ref beyond = COMPUTE(loops, ADD, stretch->end, plus(loops, size, -1));
        run = ot_loops_open_for(loops, FOR_ROLLED, COMPUTE(loops, DIV, stretch->begin, size),
                                COMPUTE(loops, DIV, beyond, size), 1);
        stretch->start = COMPUTE(loops, MUL, run, size);
        loop_ref low = COMPUTE(loops, SUB, stretch->begin, stretch->start);
        loop_ref high = COMPUTE(loops, SUB, stretch->end, stretch->start);
        stretch->low = has_whole_runs(stretch) ? zero : EMIT(loops, MAX, OPERANDS(low, zero));
        stretch->high = has_whole_runs(stretch) ? size : EMIT(loops, MIN, OPERANDS(high, size));
    }
    set_digits(builder, side, 1, run);
    ot_make_innermost(block, side->is.all);
}

void ot_close_runs(const struct block *block, const struct stretch *stretch)
{
    if (stretch->side->is.count > 1)
        ot_loops_close(block->builder->loops);
}

static bool has_whole_vectors(const struct block *block, const struct stretch *stretch)
{
    const struct graph *graph = block->builder->nest->graph;
    const struct side *side = &stretch->side->is;
    return graph->traced && (!graph->sizes || side->count > 1) &&
           size_is_multiple(side->sizes[0], stretch->lanes) &&
           size_is_multiple(stretch->grain, stretch->lanes);
}

/* The interior of the loop begins at `aligned`. */
static loop_ref open_vectors_from(struct block *block, const struct stretch *stretch,
                                  loop_ref aligned)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    int axis = stretch->side->is.axes[0], lanes = stretch->lanes;
    loop_ref position =
        EMIT(loops, FOR, .code = stretch->keeps_masks ? FOR_ROLLED : FOR_VECTORS,
             OPERANDS(stretch->low, stretch->high, constant_index(builder, lanes), aligned));
    builder->positions[axis] = position;
    ot_use_lanes(block, axis, lanes);
    ot_make_innermost(block, 1U << axis);
    if (aligned != stretch->low || !has_whole_vectors(block, stretch))
        builder->lane_count =
            EMIT(loops, LANE_COUNT, .code = (uint32_t)lanes, OPERANDS(position, stretch->high));
    return COMPUTE(loops, ADD, COMPUTE(loops, SUB, stretch->start, stretch->begin), position);
}

loop_ref ot_open_vectors(struct block *block, const struct stretch *stretch)
{
    return open_vectors_from(block, stretch, stretch->low);
}

static void prefetch_runs(const struct block *block, uint32_t access, int axis, int64_t steps)
{
    struct builder *builder = block->builder;
    const struct nest *nest = builder->nest;
    if (nest->accesses[access].indexed_rank || !(nest->accesses[access].axes >> axis & 1) ||
        !(nest->accesses[access].is_loaded || nest->accesses[access].is_stored) ||
        !nest_is_contiguous(nest, access, block->schedule.vector_axis))
        return;
    loop_ref ahead = COMPUTE(builder->loops, MUL, builder->accesses[access].strides[axis],
                             constant_index(builder, steps));
    EMIT(builder->loops, PREFETCH, .code = 1,
         OPERANDS(ot_address(builder, access, builder->positions), ahead));
}

void ot_prefetch_factor(const struct block *block, int factor, int axis, int64_t steps)
{
    for (uint32_t i = 0; i < block->builder->nest->body->accesses.count; i++)
        if (block->schedule.accesses[i].users >> factor & 1)
            prefetch_runs(block, i, axis, steps);
}

void ot_call_tile_routine(const struct block *block, enum routine routine,
                          struct operation operation)
{
    operation.op = LOOP_CALL;
    operation.code = routine;
    operation.has_no_value = true;
    operation.lanes = (uint8_t)(routine == ROUTINE_PACK_ROWS ? 1 : block->product->register_lanes);
    operation.rows = (uint8_t)block->product->register_rows;
    operation.vectors = (uint8_t)block->product->register_vectors;
    ot_loops_add(block->builder->loops, &operation);
}

void ot_build_epilogue(const struct block *block, loop_ref sum)
{
    block->builder->values[block->product->sum].result = sum;
    ot_build_stores(block->builder, false);
}

void ot_finish_rows(struct block *block, loop_ref top, loop_ref height, loop_ref sums,
                    int64_t pitch)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    struct built_side rows = ot_build_side(block, SIDE_ROWS, USED_BY_EPILOGUE);
    struct built_side columns = ot_build_side(block, SIDE_COLUMNS, USED_BY_EPILOGUE);
    struct stretch stretch = {&columns, block->begins[SIDE_COLUMNS], block->ends[SIDE_COLUMNS],
                              block->product->block[SIDE_COLUMNS], .lanes = EPILOGUE_LANES};
    loop_ref line = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0), height, 1);
    ot_go_to(block, &rows, COMPUTE(loops, ADD, top, line));
    sums = advance(loops, sums, line, constant_index(builder, pitch));
    ot_open_runs(block, &stretch);
    loop_ref aligned = stretch.low;
    if (block->schedule.aligns_stores) {
        builder->positions[columns.is.axes[0]] = stretch.low;
        loop_ref first =
            ot_address(builder, builder->nest->body->stores.items[0].access, builder->positions);
        aligned = COMPUTE(loops, ADD, aligned,
                          EMIT(loops, MISALIGNMENT, .code = EPILOGUE_LANES, OPERANDS(first)));
    }
    loop_ref place =
        EMIT(loops, ADDRESS, OPERANDS(sums, open_vectors_from(block, &stretch, aligned)));
    /* The block's rows are too short for the hardware to fetch ahead. */
    for (uint32_t i = 0;
         block->product->form == FORM_PACKED && i < builder->nest->body->accesses.count; i++)
        if (block->schedule.accesses[i].users & USED_BY_EPILOGUE &&
            !block->schedule.accesses[i].passes_cache)
            prefetch_runs(block, i, rows.is.axes[0], EPILOGUE_ROWS_AHEAD);
    ot_build_epilogue(block, ot_load_whole(builder, place, EPILOGUE_LANES));
    ot_loops_close(loops);
    ot_close_runs(block, &stretch);
    ot_loops_close(loops);
}
