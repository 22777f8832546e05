/* Where few queries would leave the device idle, tasks take pieces of the keys, and a second launch
 * merges their results. */
#include "passes/split_attention.h"

#include "schedule/attention.h"

bool ot_split_attention(struct rewriter *rewriter, const struct node *node)
{
    struct attention_shape shape = attention_shape_of(rewriter->graph, node);
    struct attention_constants constants = *attention_constants_of(node);
    if (node->op == OP_FUSED_ATTENTION)
        constants.pieces = (uint32_t)ot_count_attention_pieces(rewriter->target, &shape);
    if (constants.pieces == 1)
        return ARRAY_PUSH(rewriter->nodes, *node);

    struct sized_geometry partial = result_view(rewriter->graph, node)->geometry;
    partial.shape[partial.rank - 1] =
        size_of((int64_t)constants.pieces * (shape.widths[1] + ATTENTION_STATISTIC_COUNT));
    uint32_t pieces =
        ot_rewrite_temporary(rewriter, node, shape.dtype, partial.rank, partial.shape);
    struct attention_constants merging = {.pieces = constants.pieces, .merges = true};
    struct node first = *node, second = *node;
    second.operand_count = 1;
    return ot_rewrite_constants(rewriter, &first, &constants, sizeof constants) &&
           ot_rewrite_add(rewriter, first, node->operands, &pieces) &&
           ot_rewrite_constants(rewriter, &second, &merging, sizeof merging) &&
           ot_rewrite_add(rewriter, second, &pieces, node->results);
}
