/* A task of a matrix product: routines make a block of it, and the body runs on each element. */
#include "loops/builder.h"

enum { GPU_SIDE = 16, GPU_DEPTH = 16, PACKING_SLACK = 4 };

struct block {
    struct builder *builder;
    loop_ref top, bottom, batch, rows, depth, columns;
    loop_ref a, a_row, a_step, b, b_step, b_column; /* the pointers are to the block's corner */
};

static loop_ref advance(struct loops *loops, loop_ref pointer, loop_ref steps, loop_ref stride)
{
    return EMIT(loops, ADDRESS, OPERANDS(pointer, COMPUTE(loops, MUL, steps, stride)));
}

/* Gives where the block begins along one side, and takes that from `*task`. */
static loop_ref take_side(struct builder *builder, loop_ref *task, struct size size,
                          loop_ref size_name, struct size tile, loop_ref *end)
{
    struct loops *loops = builder->loops;
    loop_ref digit =
        ot_take_digit(builder, task, ot_size_parameter(builder, size_ceil_div(size, tile)));
    loop_ref length = ot_size_parameter(builder, tile), begin = COMPUTE(loops, MUL, digit, length);
    *end = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, begin, length), size_name));
    return begin;
}

static struct block find_block(struct builder *builder, loop_ref task)
{
    struct loops *loops = builder->loops;
    const struct nest_product *product = &builder->nest->product;
    const struct product_schedule *tile = &builder->schedule->product;
    struct block block = {.builder = builder, .rows = ot_size_parameter(builder, product->rows)};
    block.depth = ot_size_parameter(builder, product->depth);
    builder->begins[0] = take_side(builder, &task, builder->nest->sizes[0], builder->sizes[0],
                                   tile->columns, &builder->ends[0]);
    block.columns = COMPUTE(loops, SUB, builder->ends[0], builder->begins[0]);
    block.top = take_side(builder, &task, product->rows, block.rows, tile->rows, &block.bottom);
    block.batch = task;
    loop_ref pointers[2], strides[2][2];
    for (int i = 0; i < 2; i++) {
        pointers[i] = ot_pointer_parameter(builder, product->operands[i].storage,
                                           product->operands[i].offset, false);
        strides[i][0] = ot_stride_parameter(builder, product->operands[i].row_stride);
        strides[i][1] = ot_stride_parameter(builder, product->operands[i].column_stride);
    }
    for (int axis = product->batch_rank - 1; axis >= 0; axis--) {
        loop_ref digit =
            ot_take_digit(builder, &task, ot_size_parameter(builder, product->batch_sizes[axis]));
        for (int i = 0; i < 2; i++)
            pointers[i] =
                advance(loops, pointers[i], digit,
                        ot_size_parameter(builder, product->operands[i].batch_strides[axis]));
    }
    block.a = advance(loops, pointers[0], block.top, block.a_row = strides[0][0]);
    block.b = advance(loops, pointers[1], builder->begins[0], block.b_column = strides[1][1]);
    block.a_step = strides[0][1];
    block.b_step = strides[1][0];
    return block;
}

/* Sets the body's axes but the first. */
static void go_to_row(const struct block *block, loop_ref row)
{
    struct builder *builder = block->builder;
    loop_ref rest =
        COMPUTE(builder->loops, ADD, COMPUTE(builder->loops, MUL, block->batch, block->rows), row);
    for (int axis = 1; axis < builder->nest->rank; axis++)
        builder->positions[axis] = axis + 1 < builder->nest->rank
                                       ? ot_take_digit(builder, &rest, builder->sizes[axis])
                                       : rest;
    builder->round++;
}

static void call(const struct block *block, enum routine routine, struct operation operation)
{
    const struct product_schedule *tile = &block->builder->schedule->product;
    operation.op = LOOP_CALL;
    operation.code = routine;
    operation.has_no_value = true;
    operation.lanes = (uint8_t)(routine == ROUTINE_PACK_ROWS ? 1 : tile->register_lanes);
    operation.rows = (uint8_t)tile->register_rows;
    operation.vectors = (uint8_t)tile->register_vectors;
    ot_loops_add(block->builder->loops, &operation);
}

/* Multiplies a band of rows into the sums, a chunk of the depth at a time. If one chunk is all of
 * it, b is packed for the first band only. */
static void multiply_band(const struct block *block, loop_ref top, loop_ref height, loop_ref sums,
                          loop_ref pitch)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *tile = &builder->schedule->product;
    optrace_dtype dtype = builder->nest->product.dtype;
    int64_t room = tile->packed_depth + PACKING_SLACK;
    loop_ref panels = ot_new_array(builder, dtype, room * builder->schedule->capacity);
    loop_ref zero = constant_index(builder, 0), chunk = constant_index(builder, tile->packed_depth);
    loop_ref band = tile->packs_a ? ot_new_array(builder, dtype, room * tile->band_rows) : zero;
    loop_ref start = ot_loops_open_for(loops, FOR_ROLLED, zero, block->depth, tile->packed_depth);
    loop_ref length = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, SUB, block->depth, start), chunk));
    loop_ref a = advance(loops, block->a, COMPUTE(loops, SUB, top, block->top), block->a_row);
    a = advance(loops, a, start, block->a_step);
    loop_ref b = advance(loops, block->b, start, block->b_step);
    loop_ref is_first = COMPUTE(loops, EQ, top, block->top);
    EMIT(loops, IF,
         OPERANDS(COMPUTE(loops, OR, is_first, COMPUTE(loops, LT, chunk, block->depth))));
    call(block, ROUTINE_PACK_PANELS,
         (struct operation){
             OPERANDS(panels, b, block->b_step, block->b_column, block->columns, length)});
    ot_loops_close(loops);
    if (tile->packs_a)
        call(block, ROUTINE_PACK_ROWS,
             (struct operation){OPERANDS(band, a, block->a_step, height, length)});
    call(block, ROUTINE_MATMUL,
         (struct operation){OPERANDS(sums, pitch, COMPUTE(loops, EQ, start, zero), a, block->a_row,
                                     block->a_step, band, panels, height, block->columns, length)});
    ot_loops_close(loops);
}

static void build_packed(const struct block *block)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    int band_rows = builder->schedule->product.band_rows, level = builder->nest->rank - 1;
    int64_t width = builder->schedule->capacity + builder->schedule->lanes;
    loop_ref sums = ot_new_array(builder, builder->nest->product.dtype, band_rows * width);
    loop_ref pitch = constant_index(builder, width);
    loop_ref top = ot_loops_open_for(loops, FOR_ROLLED, block->top, block->bottom, band_rows);
    loop_ref height = COMPUTE(loops, SUB, block->bottom, top);
    height = EMIT(loops, MIN, OPERANDS(height, constant_index(builder, band_rows)));
    multiply_band(block, top, height, sums, pitch);
    loop_ref line = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0), height, 1);
    go_to_row(block, COMPUTE(loops, ADD, top, line));
    ot_open_loop(builder, level, level);
    builder->product = ot_slot(builder, advance(loops, sums, line, pitch), 1);
    ot_build_stores(builder, true);
    ot_close_loop(builder, level);
    ot_loops_close(loops);
    ot_loops_close(loops);
}

/* A square of threads makes the block, and each thread every sixteenth row and column of it. */
static void build_shared(const struct block *block)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *tile = &builder->schedule->product;
    optrace_dtype dtype = builder->nest->product.dtype;
    loop_ref sums =
        ot_new_array(builder, dtype, (int64_t)tile->register_rows * tile->register_vectors);
    loop_ref slices = ot_shared_array(
        builder, dtype, GPU_DEPTH * (size_hint(tile->rows) + size_hint(tile->columns) + 2), 0);
    loop_ref height = COMPUTE(loops, SUB, block->bottom, block->top);
    call(block, ROUTINE_GPU_MATMUL,
         (struct operation){OPERANDS(sums, block->a, block->a_row, block->a_step, block->b,
                                     block->b_step, block->b_column, height, block->columns,
                                     block->depth, slices)});
    loop_ref side = constant_index(builder, GPU_SIDE), y = builder->member;
    loop_ref x = ot_take_digit(builder, &y, side);
    loop_ref row = ot_loops_open_for(loops, FOR_ROLLED, y, height, GPU_SIDE);
    go_to_row(block, COMPUTE(loops, ADD, block->top, row));
    sums = advance(loops, sums, COMPUTE(loops, DIV, row, side),
                   constant_index(builder, tile->register_vectors));
    loop_ref column = ot_loops_open_for(loops, FOR_ROLLED, x, block->columns, GPU_SIDE);
    builder->positions[0] = COMPUTE(loops, ADD, builder->begins[0], column);
    builder->product = EMIT(loops, ADDRESS, OPERANDS(sums, COMPUTE(loops, DIV, column, side)));
    ot_build_stores(builder, true);
    ot_loops_close(loops);
    ot_loops_close(loops);
}

void ot_build_product(struct builder *builder, loop_ref task)
{
    struct block block = find_block(builder, task);
    (builder->schedule->product.packed_depth ? build_packed : build_shared)(&block);
}
