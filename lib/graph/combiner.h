/* How a reduction of the user's merges two partial results. Its steps are the node's constants.
 *
 * For a node with n results, the values 0 to n - 1 are one partial result, and n to 2n - 1 the
 * other. Each step adds the next value, and the last n steps are the merged result. */
#ifndef OT_GRAPH_COMBINER_H
#define OT_GRAPH_COMBINER_H

#include "graph/graph.h"

enum { MAX_REDUCED_TOGETHER = 8 };

/* It has no padding, because its bytes go in the key. */
struct combiner_step {
    uint16_t op;    /* a pointwise one, OP_SCALAR for the number, or OP_CAST */
    uint16_t dtype; /* of a pointwise op's operands, or else of the value */
    uint32_t operands[MAX_OPERANDS];
    union number number;
};

static inline uint32_t combiner_length(const struct node *node)
{
    return node->constant_bytes / (uint32_t)sizeof(struct combiner_step);
}

#endif
