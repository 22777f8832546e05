/* Cuts a long scan of few lines into pieces, so that it fills the device; see schedule/scan.h. */
#include "passes/split_scans.h"

#include "graph/combiner.h"
#include "schedule/scan.h"

enum {
    CPU_PIECE_ELEMENTS = 1 << 14,
    GPU_ROW_PIECE = 1 << 12,
    SHORTEST_PIECE = 64,
    /* Past so many pieces the axis is always cut, which keeps each thread's loop short. */
    MAX_UNSPLIT_PIECES = 64,
};

/* Gives 0 to leave the node as it is. A piece is a power of two, and so has whole steps. */
static uint32_t piece_length(const struct target *target, const struct size *shape)
{
    bool on_cpu = target->loops == LOOPS_CPU;
    int64_t inner = size_hint(shape[LINE_INNER]), length = size_hint(shape[LINE_LENGTH]);
    int64_t piece = on_cpu ? CPU_PIECE_ELEMENTS : inner > 1 ? SHORTEST_PIECE : GPU_ROW_PIECE;
    while (on_cpu && piece > SHORTEST_PIECE && piece * inner > CPU_PIECE_ELEMENTS)
        piece /= 2;
    int64_t groups = size_hint(shape[LINE_OUTER]) * ceil_div(inner, FEWEST_SCANNED_COLUMNS);
    if (!on_cpu && inner > 1)
        groups = ceil_div(size_hint(shape[LINE_OUTER]) * inner, GPU_GROUP_SIZE);
    int64_t wanted = (int64_t)target->compute_units * (on_cpu ? 1 : 4);
    bool is_worthwhile = groups < wanted && length >= (on_cpu ? 16 : 2) * piece;
    bool is_too_long = (!on_cpu || target->limits_loops) && length > MAX_UNSPLIT_PIECES * piece;
    bool is_forced = target->shape & LOOP_LARGE && length > piece;
    return is_worthwhile || is_too_long || is_forced ? (uint32_t)piece : 0;
}

bool ot_split_scan(struct rewriter *rewriter, const struct node *node)
{
    const struct graph *graph = rewriter->graph;
    struct size shape[LINE_AXES];
    shape_as_lines(&operand_view(graph, node, 0)->geometry, node->axis, shape);
    struct node pieces = *node, of_totals = *node;
    pieces.other = piece_length(rewriter->target, shape);
    if (!pieces.other)
        return ARRAY_PUSH(rewriter->nodes, *node);
    int count = node->result_count;
    uint32_t totals[2 * MAX_REDUCED_TOGETHER], operands[2 * MAX_REDUCED_TOGETHER];
    shape[LINE_LENGTH] = size_ceil_div(shape[LINE_LENGTH], size_of(pieces.other));
    for (int i = 0; i < 2 * count; i++) {
        totals[i] = ot_rewrite_temporary(rewriter, node, ot_scan_dtype(graph, node, i % count),
                                         LINE_AXES, shape);
        if (totals[i] == NO_INDEX)
            return false;
        operands[i] = i < count ? node->operands[i] : totals[i];
    }
    of_totals.axis = LINE_LENGTH;
    if (!ot_rewrite_add(rewriter, pieces, node->operands, totals) ||
        !ot_graph_set_arguments(rewriter->graph, &of_totals, totals) ||
        !ot_split_scan(rewriter, &of_totals))
        return false;
    pieces.operand_count = (uint16_t)(2 * count);
    return ot_rewrite_add(rewriter, pieces, operands, node->results);
}
