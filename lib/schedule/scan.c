#include "schedule/scan.h"

#include "graph/combiner.h"

#include <inttypes.h>

enum { STEPS_IN_CHUNK = 128, ELEMENTS_FOR_A_THREAD = 4, WARP = 32 };

optrace_dtype ot_scan_dtype(const struct graph *graph, const struct node *node, int result)
{
    return node->op == OP_SCAN
               ? graph->storages.items[nth_result_view(graph, node, result)->storage].dtype
               : dtype_computed(node->dtype);
}

static void choose_for_cpu(struct chooser *chooser, const struct node *node,
                           struct scan_schedule *scan)
{
    const struct nest *nest = chooser->nest;
    int lanes = nest->target->vector_lanes;
    for (int i = 0; i < node->result_count; i++)
        if (dtype_bytes(ot_scan_dtype(nest->graph, node, i)) == 8)
            lanes = nest->target->vector_lanes / 2;
    bool is_row = size_is(scan->shape[LINE_INNER], 1);
    while (lanes > 4 && lanes / 2 >= size_hint(scan->shape[is_row ? LINE_LENGTH : LINE_INNER]))
        lanes /= 2;
    scan->lanes = ot_choose_power(chooser, (int)max_i64(lanes, 2), 2, 16);
    if (is_row)
        return;
    /* Narrower tasks, if there would be too few for the threads. */
    int64_t others = size_hint(scan->shape[LINE_OUTER]) * size_hint(scan->pieces);
    int columns = MAX_SCANNED_COLUMNS;
    while (columns > 16 && others * ceil_div(size_hint(scan->shape[LINE_INNER]), columns) <
                               nest->target->compute_units)
        columns /= 2;
    scan->columns = ot_choose_power(chooser, columns, 16, MAX_SCANNED_COLUMNS);
}

/* Neighbouring threads take neighbouring columns, or else share a row. */
static void choose_for_gpu(struct chooser *chooser, struct scan_schedule *scan)
{
    int64_t steps = ceil_div(size_hint(scan->piece), ELEMENTS_FOR_A_THREAD);
    int threads = steps <= 2 ? 1 : steps <= 8 ? 8 : steps <= 128 ? WARP : GPU_GROUP_SIZE;
    if (size_is(scan->shape[LINE_INNER], 1))
        scan->threads = ot_choose_power(chooser, threads, 1, GPU_GROUP_SIZE);
    scan->lanes = scan->threads > 1 ? ELEMENTS_FOR_A_THREAD : 1;
}

void ot_choose_scan(struct chooser *chooser, const struct node *node, void *own)
{
    const struct nest *nest = chooser->nest;
    struct scan_schedule *scan = own;
    *scan = (struct scan_schedule){.columns = 1, .threads = 1};
    shape_as_lines(&operand_view(nest->graph, node, 0)->geometry, node->axis, scan->shape);
    scan->piece = node->other ? size_of(node->other) : scan->shape[LINE_LENGTH];
    scan->pieces = node->other ? size_ceil_div(scan->shape[LINE_LENGTH], scan->piece) : size_of(1);
    if (nest->target->loops == LOOPS_CPU)
        choose_for_cpu(chooser, node, scan);
    else
        choose_for_gpu(chooser, scan);
    chooser->schedule->splits_borders = scan->columns == 1 && scan->threads == 1 && scan->lanes > 1;
    scan->chunk = ot_choose_power(chooser, STEPS_IN_CHUNK, 1, STEPS_IN_CHUNK) *
                  (scan->columns > 1 ? 1 : scan->lanes);
    int combining = node->op == OP_SCAN ? (int)combiner_length(node)
                                        : ot_formula_cost(node->op, dtype_computed(node->dtype));
    double cost = (double)size_hint(nest->elements) / scan->lanes *
                  (scan->columns > 1 ? 6 + 2 * combining : 12 + 5 * combining);
    struct size tiles = size_ceil_div(scan->shape[LINE_INNER], size_of(scan->columns));
    ot_share_tasks(chooser, size_mul(size_mul(scan->shape[LINE_OUTER], scan->pieces), tiles),
                   scan->threads, cost);
}

void ot_print_scan(const void *own, struct text *out)
{
    const struct scan_schedule *scan = own;
    ot_text_add(out, "  scan: ");
    if (size_is(scan->pieces, 1))
        ot_text_add(out, "whole lines");
    else
        ot_text_printf(out, "pieces of %" PRId64, size_hint(scan->piece));
    if (scan->threads > 1)
        ot_text_printf(out, ", %d threads take %d elements each\n", scan->threads, scan->lanes);
    else
        ot_text_printf(out, ", chunks of %d, columns: %d, vectorize by %d\n", scan->chunk,
                       scan->columns, scan->lanes);
}
