/* For a pass that replaces nodes by others: the graph's new list of nodes. */
#ifndef OT_PASSES_REWRITER_H
#define OT_PASSES_REWRITER_H

#include "graph/graph.h"

struct rewriter {
    struct graph *graph;
    const struct target *target; /* of the node that is being replaced */
    ARRAY(struct node) nodes;
};

/* Gives a row-major view of a new temporary on the node's stream, or NO_INDEX. Adding a view moves
 * the graph's others. */
static inline uint32_t ot_rewrite_temporary(struct rewriter *rewriter, const struct node *node,
                                            optrace_dtype dtype, int rank, const struct size *shape)
{
    return ot_graph_add_temporary(rewriter->graph, dtype, rank, shape, node->stream);
}

/* Adds a copy of the node with these arguments, as many as it counts. It passes a failure on, for
 * any of them may be NO_INDEX. */
bool ot_rewrite_add(struct rewriter *rewriter, struct node node, const uint32_t *operands,
                    const uint32_t *results);
/* Gives the node a copy of these constants. */
bool ot_rewrite_constants(struct rewriter *rewriter, struct node *node, const void *constants,
                          uint32_t bytes);

#endif
