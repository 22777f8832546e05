/* Chooses the blocks and register tiles of a matrix product. */
#include "schedule/chooser.h"

enum {
    /* A CPU's task packs this many columns of b, which then stay in its second cache. */
    MAX_COLUMNS = 128,
    PACKED_BYTES = 4096, /* of a row of a, between two packings */
    BAND_ROWS = 96,
    BODY_LANES = 16,
    GPU_SIDE = 16, /* of a square of threads */
};

static void count_blocks(struct chooser *chooser, struct size rows, struct size columns)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    schedule->product.rows = rows;
    schedule->product.columns = columns;
    schedule->tasks =
        size_mul(nest->product.batches, size_mul(size_ceil_div(nest->product.rows, rows),
                                                 size_ceil_div(nest->sizes[0], columns)));
}

/* The sums fill most of the registers: 32 of them with 16 lanes, and 16 otherwise. */
static void choose_register_tile(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct product_schedule *tile = &chooser->schedule->product;
    int lanes = nest->target->vector_lanes, most = lanes == 16 ? 4 : 2, vectors = 1;
    tile->register_lanes = lanes / (dtype_bytes(nest->product.dtype) == 8 ? 2 : 1);
    while (vectors < most && (int64_t)vectors * tile->register_lanes < extent_of(chooser, 0) &&
           !has_shape(chooser, LOOP_NARROW))
        vectors *= 2;
    tile->register_vectors = ot_choose_power(chooser, vectors, 1, most);
    tile->register_rows = tile->register_vectors < most ? 8 : 6;
}

static struct size share_of(struct size size, struct size shares, int64_t multiple)
{
    return size_mul(size_ceil_div(size, size_mul(shares, size_of(multiple))), size_of(multiple));
}

/* Each task packs its own operands, so the product is cut only as far as the threads need, and
 * along the side that repeats the least packing. */
static void choose_for_cpu(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    const struct nest_product *product = &nest->product;
    struct product_schedule *tile = &chooser->schedule->product;
    choose_register_tile(chooser);
    int64_t panel = max_i64((int64_t)tile->register_vectors * tile->register_lanes, BODY_LANES);
    int64_t threads = nest->target->compute_units, batches = size_hint(product->batches);
    int64_t rows = size_hint(product->rows), columns = extent_of(chooser, 0);
    double cost = (double)(batches * rows) * (double)ceil_div(columns, tile->register_lanes) *
                  (double)(size_hint(product->depth) + nest->cost);
    int64_t across = ceil_div(columns, MAX_COLUMNS), down = ot_choose_power(chooser, 1, 1, 4);
    while (cost >= 2 * CPU_SHARE_COST && batches * across * down < 8 * threads &&
           batches * across * down % threads) {
        int64_t width = columns / across, height = rows / down;
        if (width >= 2 * panel && (height < 2 * (int64_t)tile->register_rows || width > height))
            across++;
        else
            down++;
    }
    count_blocks(chooser, share_of(product->rows, size_of(down), tile->register_rows),
                 size_min(share_of(nest->sizes[0], size_of(across), panel), size_of(MAX_COLUMNS)));
    ot_share_cpu_tasks(chooser, cost);
    int depth = PACKED_BYTES / (int)max_i64(dtype_bytes(product->dtype), 4);
    tile->packed_depth = ot_choose_power(chooser, depth, 16, depth);
    tile->band_rows = BAND_ROWS;
    tile->packs_a = size_is(product->operands[0].row_stride, 1) && !has_shape(chooser, LOOP_ROWS);
    chooser->schedule->capacity = MAX_COLUMNS;
    chooser->schedule->lanes = BODY_LANES;
    chooser->schedule->splits_borders = true;
}

static void choose_for_gpu(struct chooser *chooser)
{
    struct product_schedule *tile = &chooser->schedule->product;
    int64_t small = has_shape(chooser, LOOP_NARROW)  ? INT64_MAX
                    : has_shape(chooser, LOOP_LARGE) ? 0
                                                     : 32;
    tile->register_rows = size_hint(chooser->nest->product.rows) > small ? 4 : 1;
    tile->register_vectors = extent_of(chooser, 0) > small ? 4 : 1;
    tile->register_lanes = chooser->schedule->lanes = 1;
    count_blocks(chooser, size_of((int64_t)GPU_SIDE * tile->register_rows),
                 size_of((int64_t)GPU_SIDE * tile->register_vectors));
    ot_share_gpu_tasks(chooser, 1);
}

void ot_choose_product_schedule(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    bool is_cpu = nest->target->loops == LOOPS_CPU;
    ot_place_loops(chooser, ~1U);
    ot_place_loop(chooser, 0, 0)->threads = is_cpu ? 1 : GPU_SIDE * GPU_SIDE;
    (is_cpu ? choose_for_cpu : choose_for_gpu)(chooser);
    chooser->schedule->has_whole_vectors = ot_has_whole_vectors(chooser);
    if (is_cpu && !has_shape(chooser, LOOP_CACHED))
        ot_choose_cpu_stores(chooser);
}
