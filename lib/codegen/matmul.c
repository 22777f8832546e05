/* Generates a batched matrix product. The tiles themselves are the snippets matmul and gpu_matmul;
 * this file chooses their size and shares them out. */
#include "codegen/printer.h"

#include "codegen/cpu_work.h"
#include "core/diagnostic.h"

enum { GPU_TILE_DEPTH = 16 };

struct product {
    struct printer printer;
    const struct graph_view *views[3]; /* a, b and the result */
    optrace_dtype dtype;
    int batch_rank;
    int64_t batches, rows, columns, depth;
};

/* Prints the call of a tile's function, for the task whose number is in `rest`. */
static void print_tile(struct product *product, struct snippet_use tile, int64_t tile_rows,
                       int64_t tile_columns, const char *more_arguments)
{
    struct printer *printer = &product->printer;
    int batch_rank = product->batch_rank;
    for (int i = 0; i < 3; i++) {
        const struct graph_view *view = product->views[i];
        ot_print_line(
            printer, "GLOBAL %s%s *%c = %s;", i < 2 ? "const " : "", tile.type, 'a' + i,
            ot_print_pointer(printer, view->storage, view->geometry.offset, i == 2).string);
    }
    struct phrase across = ot_print_size(printer, ceil_div(product->columns, tile_columns));
    struct phrase down = ot_print_size(printer, ceil_div(product->rows, tile_rows));
    struct phrase height = ot_print_size(printer, tile_rows);
    ot_print_line(printer, "long column = rest %% %s * %d; rest /= %s;", across.string,
                  (int)tile_columns, across.string);
    ot_print_line(printer, "long row = rest %% %s * %s; rest /= %s;", down.string, height.string,
                  down.string);
    for (int axis = batch_rank - 1; axis >= 0; axis--) {
        struct phrase size = ot_print_size(printer, product->views[2]->geometry.shape[axis]);
        for (int i = 0; i < 3; i++)
            ot_print_line(printer, "%c += rest %% %s * %s;", 'a' + i, size.string,
                          ot_print_size(printer, product->views[i]->geometry.strides[axis]).string);
        ot_print_line(printer, "rest /= %s;", size.string);
    }
    struct phrase strides[4];
    for (int i = 0; i < 4; i++)
        strides[i] =
            ot_print_stride(printer, product->views[i / 2]->geometry.strides[batch_rank + i % 2]);
    struct phrase rows = ot_print_size(printer, product->rows);
    struct phrase columns = ot_print_size(printer, product->columns);
    struct phrase depth = ot_print_size(printer, product->depth);
    ot_print_line(printer,
                  "%s(a + row * %s, %s, %s, b + column * %s, %s, %s, c + row * %s + column, %s,",
                  ot_print_helper(printer, tile).string, strides[0].string, strides[0].string,
                  strides[1].string, strides[3].string, strides[2].string, strides[3].string,
                  columns.string, columns.string);
    ot_print_line(printer, "    min(%s - row, %s), min(%s - column, (long)%d), %s%s);", rows.string,
                  height.string, columns.string, (int)tile_columns, depth.string, more_arguments);
}

/* The accumulators fill most of the registers: 32 of them with 16 lanes, and 16 otherwise. */
static void print_for_cpu(struct product *product)
{
    struct printer *printer = &product->printer;
    const struct target *target = printer->target;
    struct snippet_use tile = {.type = ot_value_type_name(product->dtype), .vectors = 1};
    tile.lanes = target->vector_lanes / (dtype_bytes(product->dtype) == 8 ? 2 : 1);
    while (tile.vectors < (target->vector_lanes == 16 ? 4 : 2) &&
           (int64_t)tile.vectors * tile.lanes < product->columns)
        tile.vectors *= 2;
    tile.name = "load_lanes";
    ot_print_helper(printer, tile);
    tile.name = "store_lanes";
    ot_print_helper(printer, tile);
    tile.name = "matmul";
    tile.rows = tile.vectors == 1 || (tile.vectors == 2 && target->vector_lanes == 16) ? 8 : 6;

    int64_t tile_columns = (int64_t)tile.vectors * tile.lanes;
    int64_t panels = product->batches * ceil_div(product->columns, tile_columns);
    double cost = (double)panels * tile.vectors * (double)product->rows * (double)product->depth;
    /* Each task packs its own panel of b, so rows are split only as far as the threads need. */
    int64_t pieces = cost < 2 * CPU_SHARE_COST ? 1 : ceil_div(target->compute_units, panels);
    int64_t tile_rows = round_up(ceil_div(product->rows, pieces), tile.rows);
    open_cpu_tasks(printer, panels * ceil_div(product->rows, tile_rows), cost);
    bool packs_a =
        tile.vectors > 1 && product->views[0]->geometry.strides[product->batch_rank] == 1;
    print_tile(product, tile, tile_rows, tile_columns, packs_a ? ", true" : ", false");
    ot_print_close(printer);
}

/* A group of 16 x 16 threads makes a tile, and each thread `rows` x `vectors` of its elements. */
static void print_for_gpu(struct product *product)
{
    struct printer *printer = &product->printer;
    struct snippet_use tile = {
        .name = "gpu_matmul", .type = ot_value_type_name(product->dtype), .lanes = 1};
    tile.rows = product->rows > 32 ? 4 : 1;
    tile.vectors = product->columns > 32 ? 4 : 1;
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
    print_tile(product, tile, tile_rows, tile_columns, ", scratch");
    ot_print_close(printer);
}

bool ot_generate_matmul(const struct target *target, const struct graph *graph,
                        const struct node *node, struct section *section)
{
    struct product product = {.views = {&graph->views.items[node->operands[0]],
                                        &graph->views.items[node->operands[1]],
                                        result_view(graph, node)},
                              .dtype = (optrace_dtype)node->dtype};
    if (product.dtype == OPTRACE_F64 && !target->has_f64)
        return ot_fail(FAIL_DTYPE, "this device has no f64 arithmetic");
    const struct geometry *result = &product.views[2]->geometry;
    product.batch_rank = result->rank - 2;
    product.rows = result->shape[product.batch_rank];
    product.columns = result->shape[product.batch_rank + 1];
    product.depth = product.views[0]->geometry.shape[product.batch_rank + 1];
    product.batches = geometry_elements(result) / product.rows / product.columns;
    ot_printer_init(&product.printer, target, graph, section);
    if (target->loops == LOOPS_CPU)
        print_for_cpu(&product);
    else
        print_for_gpu(&product);
    return ot_printer_finish(&product.printer);
}
