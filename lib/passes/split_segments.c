/* Makes the steps of a segment reduction. Each reduces the pieces that the one before has left. */
#include "passes/split_scatter.h"

#include "schedule/scatter.h"

bool ot_split_segments(struct rewriter *rewriter, const struct node *recorded)
{
    enum { RESULT, PIECES, OFFSETS, PLACES, RESULTS };
    const struct graph *graph = rewriter->graph;
    struct node node = *recorded;
    struct segment_step step = {.rule = *(const struct segment_rule *)node.constants};
    find_view_axes(&operand_view(graph, &node, 0)->geometry, node.axis, step.shape);
    step.segments = step.result_length = result_view(graph, &node)->geometry.shape[node.axis];
    uint32_t operands[] = {node.operands[0], node.operands[1], NO_INDEX};
    for (;;) {
        uint32_t results[RESULTS] = {recorded->results[0]};
        ot_choose_segment_chunks(rewriter->target, &step);
        bool is_last = size_is(step.chunks, 1);
        struct size pieces[] = {step.shape[AXIS_OUTER], size_mul(step.chunks, size_of(2)),
                                step.shape[AXIS_INNER]};
        struct size offsets = size_add(step.chunks, size_of(1));
        node.result_count = is_last ? 1 : RESULTS;
        if (!is_last) {
            results[PIECES] = ot_rewrite_temporary(rewriter, &node, dtype_computed(node.dtype),
                                                   VIEW_AXES, pieces);
            results[OFFSETS] = ot_rewrite_temporary(rewriter, &node, OPTRACE_I64, 1, &offsets);
            results[PLACES] = ot_rewrite_temporary(rewriter, &node, OPTRACE_I64, 1, &step.chunks);
        }
        if (!ot_rewrite_constants(rewriter, &node, &step, sizeof step) ||
            !ot_rewrite_add(rewriter, node, operands, results))
            return false;
        if (is_last)
            return true;
        node.operand_count = COUNT_OF(operands);
        for (int i = 0; i < node.operand_count; i++)
            operands[i] = results[PIECES + i];
        step.shape[AXIS_LENGTH] = pieces[AXIS_LENGTH];
        step.segments = step.chunks;
        step.rule.is_empty = false;
    }
}
