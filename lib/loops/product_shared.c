/* A GPU's product. A square of threads makes the block, and each thread every sixteenth row and
 * column of it. Slices of a and b are computed into shared memory. */
#include "loops/product.h"

struct square {
    struct block *block;
    loop_ref x, y; /* this thread's place; neighbours differ in x */
};

/* Neighbouring threads take neighbouring elements of memory. A line past the block's end repeats
 * the last, and a step past the depth's is 0. One more column avoids bank conflicts. */
static void stage_slice(const struct square *square, int factor, loop_ref start, loop_ref slice)
{
    struct block *block = square->block;
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    bool runs_along_depth = block->product->paths[factor] == PATH_ALONG_DEPTH;
    struct built_side own = ot_build_side(block, factor, 1U << factor);
    struct built_side depth = ot_build_side(block, SIDE_DEPTH, 1U << factor);
    int64_t lines = size_hint(block->product->block[factor]);
    loop_ref step = runs_along_depth ? square->x : square->y, k = COMPUTE(loops, ADD, start, step);
    loop_ref exists = COMPUTE(loops, LT, k, block->extents[SIDE_DEPTH]);
    ot_go_to(block, &depth, kept_before(loops, k, block->extents[SIDE_DEPTH]));
    ot_make_innermost(block, depth.is.all);
    slice = advance(loops, slice, step, constant_index(builder, lines + 1));
    for (int64_t first = 0; first < lines; first += GPU_SIDE) {
        loop_ref line = plus(loops, runs_along_depth ? square->y : square->x, first);
        ot_go_to(block, &own,
                 kept_before(loops, COMPUTE(loops, ADD, block->begins[factor], line),
                             block->ends[factor]));
        loop_ref value = ot_build_value(builder, block->product->factors[factor]);
        ot_store_whole(
            builder, EMIT(loops, ADDRESS, OPERANDS(slice, line)), 1,
            COMPUTE(loops, SELECT, exists, value, ot_loops_constant(loops, block->dtype, 0)));
    }
}

/* Copies an array of a thread's sums, or clears it if there is no other. */
static void fill_sums(const struct block *block, loop_ref to, loop_ref from, int64_t count)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    loop_ref at = ot_loops_open_for(loops, FOR_UNROLLED, constant_index(builder, 0),
                                    constant_index(builder, count), 1);
    ot_store_whole(builder, EMIT(loops, ADDRESS, OPERANDS(to, at)), 1,
                   from ? ot_load_whole(builder, EMIT(loops, ADDRESS, OPERANDS(from, at)), 1)
                        : ot_loops_constant(loops, block->dtype, 0));
    ot_loops_close(loops);
}

static loop_ref multiply(const struct square *square)
{
    struct block *block = square->block;
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *product = block->product;
    int64_t count = (int64_t)product->register_rows * product->register_vectors;
    int64_t a_length = GPU_SIDE * (size_hint(product->block[SIDE_ROWS]) + 1);
    int64_t b_length = GPU_SIDE * (size_hint(product->block[SIDE_COLUMNS]) + 1);
    loop_ref a = ot_shared_array(builder, block->dtype, a_length + b_length, 0);
    loop_ref b = EMIT(loops, ADDRESS, OPERANDS(a, constant_index(builder, a_length)));
    loop_ref sums = ot_new_array(builder, block->dtype, count);
    fill_sums(block, sums, 0, count);
    loop_ref start = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0),
                                       block->extents[SIDE_DEPTH], GPU_SIDE);
    stage_slice(square, FACTOR_A, start, a);
    stage_slice(square, FACTOR_B, start, b);
    EMIT(loops, BARRIER, .code = 0);
    ot_call_tile_routine(block, ROUTINE_GPU_MATMUL, (struct operation){OPERANDS(sums, a, b)});
    EMIT(loops, BARRIER, .code = 0);
    ot_loops_close(loops);
    /* A copy, so that the epilogue's loops do not pull the sums out of their registers. */
    loop_ref done = ot_new_array(builder, block->dtype, count);
    fill_sums(block, done, sums, count);
    return done;
}

/* Opens the loop over this thread's lines of a side, and gives their number among those. */
static loop_ref open_lines(struct block *block, enum product_side side, loop_ref first)
{
    struct loops *loops = block->builder->loops;
    struct built_side built = ot_build_side(block, side, USED_BY_EPILOGUE);
    loop_ref count = COMPUTE(loops, SUB, block->ends[side], block->begins[side]);
    loop_ref line = ot_loops_open_for(loops, FOR_ROLLED, first, count, GPU_SIDE);
    ot_go_to(block, &built, COMPUTE(loops, ADD, block->begins[side], line));
    ot_make_innermost(block, built.is.all);
    return COMPUTE(loops, DIV, line, ot_loops_index(loops, GPU_SIDE));
}

void ot_build_shared_product(struct block *block)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    struct square square = {.block = block, .y = builder->member};
    square.x = ot_take_digit(builder, &square.y, constant_index(builder, GPU_SIDE));
    loop_ref sum = multiply(&square);
    sum = advance(loops, sum, open_lines(block, SIDE_ROWS, square.y),
                  constant_index(builder, block->product->register_vectors));
    sum = EMIT(loops, ADDRESS, OPERANDS(sum, open_lines(block, SIDE_COLUMNS, square.x)));
    ot_build_epilogue(block, ot_load_whole(builder, sum, 1));
    ot_loops_close(loops);
    ot_loops_close(loops);
}
