#include "passes/rewriter.h"

bool ot_rewrite_add(struct rewriter *rewriter, struct node node, const uint32_t *operands,
                    const uint32_t *results)
{
    uint32_t arguments[MAX_NODE_ARGUMENTS];
    for (int i = 0; i < node.operand_count + node.result_count; i++) {
        arguments[i] = i < node.operand_count ? operands[i] : results[i - node.operand_count];
        if (arguments[i] == NO_INDEX)
            return false;
    }
    return ot_graph_set_arguments(rewriter->graph, &node, arguments) &&
           ARRAY_PUSH(rewriter->nodes, node);
}

bool ot_rewrite_constants(struct rewriter *rewriter, struct node *node, const void *constants,
                          uint32_t bytes)
{
    node->constants = ot_graph_keep(rewriter->graph, constants, bytes);
    node->constant_bytes = bytes;
    return node->constants;
}
