/* A CPU's product of many rows. For each chunk of the depth, b is packed or computed into a private
 * tile, and strips of a pass over that. */
#include "loops/product.h"

enum {
    PACKING_SLACK = 4,
    STAGED_LANES = 16,
    LINES_AHEAD = 8,
};

/* Part of a factor. Its own side counts lines. */
struct piece {
    int factor;
    loop_ref begin, end;  /* on its own side */
    loop_ref start, stop; /* on the depth */
    struct size grain;    /* of `begin` */
};

/* Where a factor's elements lie. */
struct matrix {
    loop_ref corner, line_stride, depth_stride;
};

static struct matrix find_in_memory(struct block *block, const struct piece *piece)
{
    struct builder *builder = block->builder;
    const struct product_schedule *product = block->product;
    uint32_t access = nest_value(builder->nest, product->factors[piece->factor])->subject;
    struct built_side own = ot_build_side(block, piece->factor, 1U << piece->factor);
    struct built_side depth = ot_build_side(block, SIDE_DEPTH, 1U << piece->factor);
    ot_go_to(block, &own, piece->begin);
    ot_go_to(block, &depth, piece->start);
    const loop_ref *strides = builder->accesses[access].strides;
    return (struct matrix){ot_address(builder, access, builder->positions), strides[own.is.axes[0]],
                           strides[depth.is.axes[0]]};
}

static bool loads_by_index(const struct block *block, int factor)
{
    const struct nest *nest = block->builder->nest;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (block->schedule.accesses[i].users >> factor & 1 && nest->accesses[i].indexed_rank)
            return true;
    return false;
}

static struct stretch stretch_of(const struct block *block, int factor,
                                 const struct built_side *side, loop_ref begin, loop_ref end,
                                 struct size grain)
{
    bool is_short = side->is.count > 1 && size_hint(side->is.sizes[0]) <= STAGED_LANES / 2;
    return (struct stretch){side,
                            begin,
                            end,
                            grain,
                            .lanes = is_short ? STAGED_LANES / 2 : STAGED_LANES,
                            .keeps_masks = loads_by_index(block, factor)};
}

/* A whole vector is stored. Its spare lanes fall on later elements, or on the tile's padding. */
static void stage_vector(const struct block *block, int factor, loop_ref line, loop_ref offset)
{
    struct builder *builder = block->builder;
    loop_ref value = ot_build_value(builder, block->product->factors[factor]);
    ot_store_whole(builder, EMIT(builder->loops, ADDRESS, OPERANDS(line, offset)),
                   block->schedule.lanes, value);
}

/* Makes `count` lines of the tile, each with the piece's depth. Spare ones repeat the last. */
static void stage_along_depth(struct block *block, const struct piece *piece, loop_ref count,
                              loop_ref tile, loop_ref pitch)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    struct built_side own = ot_build_side(block, piece->factor, 1U << piece->factor);
    struct built_side depth = ot_build_side(block, SIDE_DEPTH, 1U << piece->factor);
    struct stretch stretch = stretch_of(block, piece->factor, &depth, piece->start, piece->stop,
                                        size_of(block->product->packed_depth));
    loop_ref line = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0), count, 1);
    ot_go_to(block, &own, kept_before(loops, COMPUTE(loops, ADD, piece->begin, line), piece->end));
    ot_open_runs(block, &stretch);
    loop_ref offset = ot_open_vectors(block, &stretch);
    ot_prefetch_factor(block, piece->factor, own.is.axes[0], LINES_AHEAD);
    stage_vector(block, piece->factor, advance(loops, tile, line, pitch), offset);
    ot_loops_close(loops);
    ot_close_runs(block, &stretch);
    ot_loops_close(loops);
}

/* The slowest axis of the depth is the innermost loop, as a convolution's channels are: all that
 * depends on the place in the window, masks above all, is then computed once for all of them. */
static void stage_windows(struct block *block, const struct piece *piece, struct stretch *stretch,
                          const struct built_side *depth, loop_ref tile, loop_ref pitch)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    struct built_side window = *depth;
    int channels = window.is.axes[--window.is.count];
    loop_ref taps = constant_index(builder, 1);
    for (int rank = 0; rank < window.is.count; rank++)
        taps = COMPUTE(loops, MUL, taps, window.sizes[rank]);
    loop_ref tap = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0), taps, 1);
    ot_go_to(block, &window, tap);
    ot_make_innermost(block, depth->is.all);
    loop_ref rounding = COMPUTE(loops, SUB, plus(loops, taps, -1), tap);
    loop_ref first = COMPUTE(loops, DIV, COMPUTE(loops, ADD, piece->start, rounding), taps);
    loop_ref end = COMPUTE(loops, DIV, COMPUTE(loops, ADD, piece->stop, rounding), taps);
    ot_open_runs(block, stretch);
    loop_ref offset = ot_open_vectors(block, stretch);
    loop_ref channel = ot_loops_open_for(loops, FOR_ROLLED, first, end, 1);
    builder->positions[channels] = channel;
    ot_make_innermost(block, 1U << channels);
    tile = advance(loops, tile, COMPUTE(loops, SUB, tap, piece->start), pitch);
    stage_vector(block, piece->factor,
                 advance(loops, tile, channel, COMPUTE(loops, MUL, taps, pitch)), offset);
    ot_loops_close(loops);
    ot_loops_close(loops);
    ot_close_runs(block, stretch);
    ot_loops_close(loops);
}

/* Makes a row of the tile for each step of the depth. */
static void stage_across(struct block *block, const struct piece *piece, loop_ref tile,
                         loop_ref pitch)
{
    struct loops *loops = block->builder->loops;
    struct built_side own = ot_build_side(block, piece->factor, 1U << piece->factor);
    struct built_side depth = ot_build_side(block, SIDE_DEPTH, 1U << piece->factor);
    struct stretch stretch =
        stretch_of(block, piece->factor, &own, piece->begin, piece->end, piece->grain);
    if (own.is.count > 1 && depth.is.count > 1) {
        stage_windows(block, piece, &stretch, &depth, tile, pitch);
        return;
    }
    loop_ref k = ot_loops_open_for(loops, FOR_ROLLED, piece->start, piece->stop, 1);
    ot_go_to(block, &depth, k);
    ot_open_runs(block, &stretch);
    loop_ref offset = ot_open_vectors(block, &stretch);
    ot_prefetch_factor(block, piece->factor, depth.is.axes[0], LINES_AHEAD);
    stage_vector(block, piece->factor,
                 advance(loops, tile, COMPUTE(loops, SUB, k, piece->start), pitch), offset);
    ot_loops_close(loops);
    ot_close_runs(block, &stretch);
    ot_loops_close(loops);
}

static int panel_width(const struct product_schedule *product)
{
    return product->register_vectors * product->register_lanes;
}

/* The columns that fill up the last panel must hold numbers, or they might slow it down. */
static void clear_last_panel(const struct block *block, loop_ref tile, loop_ref pitch,
                             loop_ref columns, loop_ref length)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    int width = panel_width(block->product), lanes = block->product->register_lanes;
    loop_ref zero = constant_index(builder, 0);
    loop_ref spare = COMPUTE(loops, REM, columns, constant_index(builder, width));
    loop_ref rows = COMPUTE(loops, SELECT, COMPUTE(loops, EQ, spare, zero), zero, length);
    tile = EMIT(loops, ADDRESS, OPERANDS(tile, COMPUTE(loops, SUB, columns, spare)));
    tile = advance(loops, tile, ot_loops_open_for(loops, FOR_ROLLED, zero, rows, 1), pitch);
    for (int at = 0; at < width; at += lanes)
        ot_store_whole(builder, EMIT(loops, ADDRESS, OPERANDS(tile, constant_index(builder, at))),
                       lanes, ot_loops_constant(loops, block->dtype, 0));
    ot_loops_close(loops);
}

static void stage_panels(struct block *block, const struct piece *b, loop_ref panels,
                         loop_ref length)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    int64_t width = panel_width(block->product), room = block->product->packed_depth + STAGED_LANES;
    loop_ref lines = ot_new_array(builder, block->dtype, width * room);
    loop_ref pitch = constant_index(builder, room);
    struct piece panel = *b;
    panel.begin = ot_loops_open_for(loops, FOR_ROLLED, b->begin, b->end, width);
    stage_along_depth(block, &panel, constant_index(builder, width), lines, pitch);
    loop_ref to = advance(loops, panels, COMPUTE(loops, SUB, panel.begin, b->begin), length);
    ot_call_tile_routine(block, ROUTINE_TRANSPOSE_PANEL,
                         (struct operation){OPERANDS(to, lines, pitch, length)});
    ot_loops_close(loops);
}

/* The pitch of b's tile, or 0 if that is cut into panels. */
static int64_t pitch_of_b(const struct block *block)
{
    return block->product->paths[FACTOR_B] == PATH_ACROSS ? block->schedule.capacity + STAGED_LANES
                                                          : 0;
}

static void prepare_b(struct block *block, const struct piece *b, loop_ref tile)
{
    struct loops *loops = block->builder->loops;
    loop_ref columns = COMPUTE(loops, SUB, b->end, b->begin);
    loop_ref length = COMPUTE(loops, SUB, b->stop, b->start);
    if (block->product->paths[FACTOR_B] == PATH_ACROSS) {
        loop_ref pitch = constant_index(block->builder, pitch_of_b(block));
        clear_last_panel(block, tile, pitch, columns, length);
        stage_across(block, b, tile, pitch);
    } else if (block->product->paths[FACTOR_B] == PATH_ALONG_DEPTH) {
        stage_panels(block, b, tile, length);
    } else {
        struct matrix from = find_in_memory(block, b);
        ot_call_tile_routine(block, ROUTINE_PACK_PANELS,
                             (struct operation){OPERANDS(tile, from.corner, from.depth_stride,
                                                         from.line_stride, columns, length)});
    }
}

/* Gives the strip's strides, and in `*tile` the private array that holds it, if any does. */
static struct matrix prepare_a(struct block *block, const struct piece *a, loop_ref *tile)
{
    struct builder *builder = block->builder;
    enum factor_path path = block->product->paths[FACTOR_A];
    loop_ref zero = constant_index(builder, 0), one = constant_index(builder, 1);
    loop_ref height = COMPUTE(builder->loops, SUB, a->end, a->begin);
    int64_t depth = block->product->packed_depth;
    if (path == PATH_IN_PLACE) {
        *tile = zero;
        return find_in_memory(block, a);
    }
    if (path == PATH_COPIED) {
        struct matrix from = find_in_memory(block, a);
        loop_ref length = COMPUTE(builder->loops, SUB, a->stop, a->start);
        *tile = ot_new_array(builder, block->dtype, (depth + PACKING_SLACK) * STRIP_ROWS);
        ot_call_tile_routine(
            block, ROUTINE_PACK_ROWS,
            (struct operation){OPERANDS(*tile, from.corner, from.depth_stride, height, length)});
        return (struct matrix){zero, zero, zero};
    }
    int64_t room = (path == PATH_ACROSS ? STRIP_ROWS : depth) + STAGED_LANES;
    loop_ref pitch = constant_index(builder, room);
    *tile = ot_new_array(builder, block->dtype, room * (path == PATH_ACROSS ? depth : STRIP_ROWS));
    if (path == PATH_ACROSS) {
        stage_across(block, a, *tile, pitch);
        return (struct matrix){zero, one, pitch};
    }
    stage_along_depth(block, a, height, *tile, pitch);
    return (struct matrix){zero, pitch, one};
}

static loop_ref end_of_step(struct loops *loops, loop_ref begin, int64_t step, loop_ref end)
{
    return EMIT(loops, MIN, OPERANDS(plus(loops, begin, step), end));
}

/* Multiplies a band of rows into the sums, a chunk of the depth at a time. If one chunk is all of
 * it, b is prepared for the first band only. */
static void multiply_band(struct block *block, loop_ref top, loop_ref bottom, loop_ref sums,
                          loop_ref pitch)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    const struct product_schedule *product = block->product;
    int64_t chunk = product->packed_depth,
            width = max_i64(pitch_of_b(block), block->schedule.capacity);
    loop_ref b_tile = ot_new_array(builder, block->dtype, (chunk + PACKING_SLACK) * width);
    loop_ref zero = constant_index(builder, 0), depth = block->extents[SIDE_DEPTH];
    loop_ref start = ot_loops_open_for(loops, FOR_ROLLED, zero, depth, chunk);
    struct piece b = {FACTOR_B,
                      block->begins[SIDE_COLUMNS],
                      block->ends[SIDE_COLUMNS],
                      start,
                      end_of_step(loops, start, chunk, depth),
                      product->block[SIDE_COLUMNS]};
    loop_ref is_first = COMPUTE(loops, EQ, top, block->begins[SIDE_ROWS]);
    loop_ref has_chunks = COMPUTE(loops, LT, constant_index(builder, chunk), depth);
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, OR, is_first, has_chunks)));
    prepare_b(block, &b, b_tile);
    ot_loops_close(loops);

    struct piece a = {FACTOR_A, top, bottom, b.start, b.stop, size_of(1)};
    bool has_strips = product->band_rows > STRIP_ROWS;
    if (has_strips) {
        a.begin = ot_loops_open_for(loops, FOR_ROLLED, top, bottom, STRIP_ROWS);
        a.end = end_of_step(loops, a.begin, STRIP_ROWS, bottom);
    }
    loop_ref a_tile;
    struct matrix strip = prepare_a(block, &a, &a_tile);
    sums = advance(loops, sums, COMPUTE(loops, SUB, a.begin, top), pitch);
    ot_call_tile_routine(
        block, ROUTINE_MATMUL,
        (struct operation){OPERANDS(
            sums, pitch, COMPUTE(loops, EQ, start, zero), strip.corner, a_tile, strip.line_stride,
            strip.depth_stride, b_tile, constant_index(builder, pitch_of_b(block)),
            COMPUTE(loops, SUB, a.end, a.begin), COMPUTE(loops, SUB, b.end, b.begin),
            COMPUTE(loops, SUB, b.stop, b.start))});
    if (has_strips)
        ot_loops_close(loops);
    ot_loops_close(loops);
}

void ot_build_packed_product(struct block *block)
{
    struct builder *builder = block->builder;
    struct loops *loops = builder->loops;
    int band_rows = block->product->band_rows;
    int64_t pitch = block->schedule.capacity + EPILOGUE_LANES;
    loop_ref sums = ot_new_array(builder, block->dtype, band_rows * pitch);
    loop_ref top = ot_loops_open_for(loops, FOR_ROLLED, block->begins[SIDE_ROWS],
                                     block->ends[SIDE_ROWS], band_rows);
    loop_ref bottom = end_of_step(loops, top, band_rows, block->ends[SIDE_ROWS]);
    multiply_band(block, top, bottom, sums, constant_index(builder, pitch));
    ot_finish_rows(block, top, COMPUTE(loops, SUB, bottom, top), sums, pitch);
    ot_loops_close(loops);
}
