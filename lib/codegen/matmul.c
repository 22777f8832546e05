/* Generates a batched matrix product with its epilogue: the body that runs on each element of a
 * finished tile. The tiles themselves are snippets; this file sizes them and shares them out. */
#include "codegen/nest.h"

#include "codegen/cpu_work.h"

enum {
    GPU_TILE_DEPTH = 16,
    /* A CPU's task packs this many columns of b, which then stay in its second cache. */
    MOST_COLUMNS = 128,
    STRETCH_BYTES = 4096, /* of a row of a, between two packings */
    BAND_ROWS = 96,
    SWEEP_LANES = 16,
};

struct product {
    struct nest *nest;
    struct printer *printer;
    const struct graph_view *views[2];
    const struct geometry *result;
    struct nest_access *access; /* by which the body reads the product */
    optrace_dtype dtype;
    int batch_rank;
    int64_t batches, rows, columns, depth;
    struct phrase a_row, a_step, b_step, b_column, rows_name, depth_name;
};

static int64_t stride_of(const struct product *product, int operand, int axis)
{
    return product->views[operand]->geometry.strides[product->batch_rank + axis];
}

/* For the task whose number is in `rest`: its rows, from `top` to `bottom`; its columns, from
 * `begin` to `end`; its `batch`; and `a` and `b` at its corner. */
static void print_task(struct product *product, int64_t tile_rows, int64_t tile_columns)
{
    struct printer *printer = product->printer;
    product->a_row = ot_print_stride(printer, stride_of(product, 0, 0));
    product->a_step = ot_print_stride(printer, stride_of(product, 0, 1));
    product->b_step = ot_print_stride(printer, stride_of(product, 1, 0));
    product->b_column = ot_print_stride(printer, stride_of(product, 1, 1));
    product->rows_name = ot_print_size(printer, product->rows);
    product->depth_name = ot_print_size(printer, product->depth);
    struct phrase across = ot_print_size(printer, ceil_div(product->columns, tile_columns));
    struct phrase down = ot_print_size(printer, ceil_div(product->rows, tile_rows));
    struct phrase width = ot_print_size(printer, tile_columns);
    struct phrase height = ot_print_size(printer, tile_rows);
    ot_print_line(printer, "long begin = rest %% %s * %s, end = min(begin + %s, (long)%s);",
                  across.string, width.string, width.string, product->nest->size_names[0].string);
    ot_print_line(printer, "long top = rest / %s %% %s * %s, bottom = min(top + %s, %s);",
                  across.string, down.string, height.string, height.string,
                  product->rows_name.string);
    ot_print_line(printer, "long batch = rest /= %s * %s;", across.string, down.string);
    for (int i = 0; i < 2; i++) {
        const struct graph_view *view = product->views[i];
        ot_print_line(printer, "GLOBAL const %s *%c = %s + %s * %s;",
                      ot_value_type_name(product->dtype), 'a' + i,
                      ot_print_pointer(printer, view->storage, view->geometry.offset, false).string,
                      i ? "begin" : "top", i ? product->b_column.string : product->a_row.string);
    }
    for (int axis = product->batch_rank - 1; axis >= 0; axis--) {
        struct phrase size = ot_print_size(printer, product->result->shape[axis]);
        for (int i = 0; i < 2; i++)
            ot_print_line(printer, "%c += rest %% %s * %s;", 'a' + i, size.string,
                          ot_print_size(printer, product->views[i]->geometry.strides[axis]).string);
        ot_print_line(printer, "rest /= %s;", size.string);
    }
}

/* Sets the body's axes but the first, for the row `top + line`. */
static void print_row_position(struct product *product)
{
    int axes[LAYOUT_MAX_RANK];
    for (int axis = 1; axis < product->nest->rank; axis++)
        axes[axis - 1] = axis;
    ot_print_line(product->printer, "rest = batch * %s + top + line;", product->rows_name.string);
    ot_nest_print_position(product->nest, axes, NULL, 0, product->nest->rank - 1);
}

/* The sums fill most of the registers: 32 of them with 16 lanes, and 16 otherwise. */
static struct snippet_use register_tile(const struct product *product)
{
    int lanes = product->printer->target->vector_lanes, most_vectors = lanes == 16 ? 4 : 2;
    struct snippet_use tile = {.type = ot_value_type_name(product->dtype), .vectors = 1};
    tile.lanes = lanes / (dtype_bytes(product->dtype) == 8 ? 2 : 1);
    while (tile.vectors < most_vectors && (int64_t)tile.vectors * tile.lanes < product->columns &&
           !has_shape(product->printer, LOOP_NARROW))
        tile.vectors *= 2;
    tile.rows = tile.vectors < most_vectors ? 8 : 6;
    return tile;
}

static bool packs_a(const struct product *product)
{
    return stride_of(product, 0, 0) == 1 && !has_shape(product->printer, LOOP_ROWS);
}

/* Each task packs its own operands, so the product is cut only as far as the threads need, and
 * along the side that repeats the least packing. */
static void open_blocks(struct product *product, struct snippet_use tile)
{
    int64_t panel = max_i64((int64_t)tile.vectors * tile.lanes, SWEEP_LANES);
    int64_t threads = product->printer->target->compute_units;
    double vectors =
        (double)(product->batches * product->rows) * (double)ceil_div(product->columns, tile.lanes);
    double cost = vectors * (double)(product->depth + ot_nest_cost(product->nest));
    int64_t across = ceil_div(product->columns, MOST_COLUMNS), down = 1;
    while (cost >= 2 * CPU_SHARE_COST && product->batches * across * down < 8 * threads &&
           product->batches * across * down % threads) {
        int64_t width = product->columns / across, height = product->rows / down;
        if (width >= 2 * panel && (height < 2 * (int64_t)tile.rows || width > height))
            across++;
        else
            down++;
    }
    int64_t columns = round_up(ceil_div(product->columns, across), panel);
    int64_t rows = round_up(ceil_div(product->rows, down), tile.rows);
    open_cpu_tasks(product->printer,
                   product->batches * ceil_div(product->columns, columns) *
                       ceil_div(product->rows, rows),
                   cost);
    print_task(product, rows, columns);
}

static struct phrase helper(struct product *product, const char *name, struct snippet_use use)
{
    use.name = name;
    return ot_print_helper(product->printer, use);
}

/* Multiplies a band of rows into the block, a stretch of the depth at a time. */
static void print_band(struct product *product, struct snippet_use tile, int stretch, int pitch)
{
    struct printer *printer = product->printer;
    const char *depth = product->depth_name.string, *a_step = product->a_step.string;
    struct snippet_use scalars = {.type = tile.type},
                       vectors = {.type = tile.type, .lanes = tile.lanes};
    struct snippet_use rows = {.type = tile.type, .rows = tile.rows, .vectors = 1};
    helper(product, "turn", scalars);
    helper(product, "turn_in", scalars);
    helper(product, "load_lanes", vectors);
    ot_print_open(printer, "for (long start = 0; start < %s; start += %d)", depth, stretch);
    ot_print_line(printer, "long length = min(%s - start, (long)%d);", depth, stretch);
    ot_print_line(printer, "if (top == first || length < %s)", depth);
    ot_print_line(printer, "    %s(panels, %d, b + start * %s, %s, %s, end - begin, length);",
                  helper(product, "pack_panels", vectors).string, tile.vectors * tile.lanes,
                  product->b_step.string, product->b_step.string, product->b_column.string);
    if (packs_a(product))
        ot_print_line(printer, "%s(band, a + start * %s, %s, height, length);",
                      helper(product, "pack_rows", rows).string, a_step, a_step);
    ot_print_line(printer, "%s(block, %d, start == 0, a + start * %s, %s, %s, %s,",
                  helper(product, "matmul", tile).string, pitch, a_step, product->a_row.string,
                  a_step, packs_a(product) ? "band" : "0");
    ot_print_line(printer, "    panels, height, end - begin, length);");
    ot_print_close(printer);
}

static void print_for_cpu(struct product *product)
{
    struct printer *printer = product->printer;
    struct snippet_use tile = register_tile(product);
    int stretch = STRETCH_BYTES / (int)max_i64(dtype_bytes(product->dtype), 4);
    int pitch = MOST_COLUMNS + SWEEP_LANES, band = BAND_ROWS;
    ot_print_line(printer, "%s panels[%d] ALIGNED, block[%d] ALIGNED;", tile.type,
                  (stretch + 4) * MOST_COLUMNS, band * pitch);
    if (packs_a(product))
        ot_print_line(printer, "%s band[%d];", tile.type, (stretch + 4) * band);
    open_blocks(product, tile);
    ot_print_open(printer, "for (long first = top; top < bottom; top += %d, a += %d * %s)", band,
                  band, product->a_row.string);
    ot_print_line(printer, "long height = min(bottom - top, (long)%d);", band);
    print_band(product, tile, stretch, pitch);
    ot_print_open(printer, "for (long line = 0; line < height; line++)");
    print_row_position(product);
    product->nest->lanes = SWEEP_LANES;
    product->access->loaded_from = ot_phrase("block + line * %d + (i0 - begin)", pitch);
    ot_print_cpu_sweep(product->nest);
}

/* A group of 16 x 16 threads makes a tile, and each thread `rows` x `vectors` of its elements. */
static void print_for_gpu(struct product *product)
{
    struct printer *printer = product->printer;
    struct snippet_use tile = {.type = ot_value_type_name(product->dtype), .lanes = 1};
    int64_t small = has_shape(printer, LOOP_NARROW)  ? INT64_MAX
                    : has_shape(printer, LOOP_LARGE) ? 0
                                                     : 32;
    tile.rows = product->rows > small ? 4 : 1;
    tile.vectors = product->columns > small ? 4 : 1;
    int64_t tile_rows = 16 * (int64_t)tile.rows, tile_columns = 16 * (int64_t)tile.vectors;
    int64_t tasks = product->batches * ceil_div(product->rows, tile_rows) *
                    ceil_div(product->columns, tile_columns);
    printer->section->groups = (uint32_t)min_i64(tasks, GPU_MOST_GROUPS);
    printer->section->local_bytes =
        (uint32_t)(GPU_TILE_DEPTH * (tile_rows + tile_columns + 2) * dtype_bytes(product->dtype));
    struct phrase total = ot_print_size(printer, tasks);
    ot_print_open(printer, "for (long task = group; task < %s; task += %d)", total.string,
                  GPU_MOST_GROUPS);
    ot_print_line(printer, "long rest = task;");
    print_task(product, tile_rows, tile_columns);
    ot_print_line(printer, "%s sums[%d];", tile.type, tile.rows * tile.vectors);
    ot_print_line(
        printer, "%s(sums, a, %s, %s, b, %s, %s, bottom - top, end - begin, %s, scratch);",
        helper(product, "gpu_matmul", tile).string, product->a_row.string, product->a_step.string,
        product->b_step.string, product->b_column.string, product->depth_name.string);
    ot_print_open(printer, "for (int sum = 0; sum < %d; sum++)", tile.rows * tile.vectors);
    ot_print_line(
        printer,
        "long line = THREAD / 16 + sum / %d * 16, i0 = begin + THREAD %% 16 + sum %% %d * 16;",
        tile.vectors, tile.vectors);
    ot_print_open(printer, "if (top + line < bottom && i0 < end)");
    print_row_position(product);
    product->nest->lanes = 1;
    product->access->loaded_from = ot_phrase("sums + sum");
    ot_nest_print_stores(product->nest, true, NULL);
}

void ot_print_product(struct nest *nest, const struct node *node)
{
    const struct graph *graph = nest->printer.graph;
    const struct graph_view *result = result_view(graph, node);
    struct product product = {
        .nest = nest,
        .printer = &nest->printer,
        .views = {&graph->views.items[node->operands[0]], &graph->views.items[node->operands[1]]},
        .result = &result->geometry,
        .dtype = (optrace_dtype)node->dtype,
        .batch_rank = result->geometry.rank - 2};
    product.rows = result->geometry.shape[product.batch_rank];
    product.columns = result->geometry.shape[product.batch_rank + 1];
    product.depth = product.views[0]->geometry.shape[product.batch_rank + 1];
    product.batches = nest->body->elements / product.rows / product.columns;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (nest->body->accesses.items[i].storage == result->storage)
            product.access = &nest->accesses[i];
    ot_nest_declare(nest);
    (nest->printer.target->loops == LOOPS_CPU ? print_for_cpu : print_for_gpu)(&product);
    while (nest->printer.depth > 1)
        ot_nest_close(nest);
}
