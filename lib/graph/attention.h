/* The nodes of attention. Every tensor is [batch..., heads, rows, width], with the same batch axes.
 *
 * op                        its result's rows
 * fused_attention           the result; with pieces, for each piece that and the statistics
 * attention_query_gradient  the query's gradient, then the statistics
 * attention_key_gradient    the key's gradient, then the value's
 *
 * The statistics of a query are its largest score, and the sum of exp(score - largest). */
#ifndef OT_GRAPH_ATTENTION_H
#define OT_GRAPH_ATTENTION_H

#include "graph/graph.h"

/* A node has as many of these as its op needs, and then its mask if it has one. A node that merges
 * pieces has only their results. */
enum attention_operand {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_SCALE,
    ATTENTION_GRADIENT, /* of the result */
    ATTENTION_DELTA,    /* the sum along each row of that times the result */
    ATTENTION_STATISTICS,
    ATTENTION_OPERANDS
};

enum { ATTENTION_STATISTIC_COUNT = 2 };
/* A task's rows must fit in a GPU's shared memory. */
enum { MAX_ATTENTION_WIDTH = 512 };

struct attention_constants {
    uint32_t pieces; /* of the keys */
    bool is_causal, has_mask, merges, unused;
};

struct attention_shape {
    struct size batches, heads, queries, keys;
    int64_t group; /* the heads that share their keys */
    int widths[2]; /* of the queries and keys, and of the values */
    enum op op;
    optrace_dtype dtype;
};

static inline const struct attention_constants *attention_constants_of(const struct node *node)
{
    return node->constants;
}

static inline struct attention_shape attention_shape_of(const struct graph *graph,
                                                        const struct node *node)
{
    bool merges = attention_constants_of(node)->merges;
    const struct sized_geometry *result = &result_view(graph, node)->geometry;
    const struct sized_geometry *q =
        merges ? result : &operand_view(graph, node, ATTENTION_Q)->geometry;
    const struct sized_geometry *v =
        merges ? result : &operand_view(graph, node, ATTENTION_V)->geometry;
    int heads = q->rank - 3;
    struct attention_shape shape = {
        .batches = size_of(1),
        .heads = q->shape[heads],
        .queries = q->shape[heads + 1],
        .keys = v->shape[heads + 1],
        .group = size_fix(size_floor_div(q->shape[heads], v->shape[heads])),
        .widths = {(int)size_fix(q->shape[heads + 2]), (int)size_fix(v->shape[heads + 2])},
        .op = (enum op)node->op,
        .dtype = (optrace_dtype)node->dtype};
    for (int axis = 0; axis < heads; axis++)
        shape.batches = size_mul(shape.batches, q->shape[axis]);
    return shape;
}

#endif
