/* What the passes know of matrix products and of the values that they read. */
#ifndef OT_PASSES_PRODUCTS_H
#define OT_PASSES_PRODUCTS_H

#include "passes/passes.h"

static inline struct size depth_of_product(const struct graph *graph, const struct node *node)
{
    const struct sized_geometry *a = &operand_view(graph, node, 0)->geometry;
    return a->shape[a->rank - 1];
}

static inline bool only_moves(const struct node *node)
{
    return node->op == OP_COPY || node->op == OP_REMAP;
}

/* In product_operands.c. These need the compilation's uses. */

/* The node that computes a view's storage, if that could be inlined. */
const struct node *ot_elementwise_writer(const struct compilation *compilation,
                                         const struct graph_view *view);
/* Whether a little work makes the value from far fewer bytes, as a cast to a wider dtype, a
 * dequantisation or a copy of overlapping windows does. */
bool ot_expands(const struct compilation *compilation, const struct graph_view *view);
/* Whether the value is best left to the kernel of a reduction or a product that it is made from. */
bool ot_is_epilogue(const struct compilation *compilation, const struct graph_view *view);
/* The rows or columns that only this operand has, counting batches that share the other one. */
int64_t ot_side_of_operand(const struct graph *graph, const struct node *node, int position);

/* What it would mean to compute an operand inside its product. */
struct operand_reading {
    bool must_store;
    bool is_staged;   /* it is not the few rows that meet every column */
    bool is_repeated; /* it meets many rows or columns */
    bool hides_masks; /* beside the multiplications, those of padded windows cost little */
    double evaluations;
};

struct operand_reading ot_reading_of_operand(const struct compilation *compilation,
                                             const struct node *node, int position);

#endif
