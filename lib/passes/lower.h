/* Adds a node, with the nodes inlined into it, to a group's body. */
#ifndef OT_PASSES_LOWER_H
#define OT_PASSES_LOWER_H

#include "passes/passes.h"

/* What is read through a roll, a flip or a pad lies at a layout's offset plus a multiple of each of
 * these indices. It has no padding, because it is compared by its bytes. */
struct displacement {
    struct indexed_axes axes;
    uint32_t indices[OPTRACE_MAX_RANK]; /* values of the body */
    uint64_t unchecked;                 /* a bit for each that may be outside its axis */
};

/* An inlined node that has several readers, as it was computed for one of them. */
struct shared_value {
    const struct node *node;
    struct layout where;
    struct displacement displacement;
    struct scalar value;
};

struct lowering {
    struct compilation *compilation;
    /* Unless null, a view with as many elements as the node, whose positions it takes in the order
     * in which that lies in memory. */
    const struct sized_geometry *order;
    ARRAY(struct shared_value) shared; /* of the node being lowered; the caller releases it */
};

/* The op that makes a remap's index. */
static inline enum op remap_formula(const struct node *node)
{
    return (enum op) * (const uint32_t *)node->constants;
}

/* The axis of the space that has this size and stride, or -1. */
static inline int axis_like(const struct sized_geometry *space, struct size size,
                            struct size stride)
{
    int axis = space->rank - 1;
    while (axis >= 0 &&
           !(size_equal(space->shape[axis], size) && size_equal(space->strides[axis], stride)))
        axis--;
    return axis;
}

/* The inlined node that computes a view's storage, or null. */
const struct node *ot_inlined_producer(const struct lowering *lowering,
                                       const struct graph_view *view);

/* The number of positions that a node iterates over. */
struct size ot_node_elements(const struct graph *graph, const struct node *node);

/* False, with the group unchanged, if the node cannot run in it: the loops differ, an access would
 * conflict, or the kernel would grow too large. If memory runs out, the body is marked failed. */
bool ot_lower_into(struct lowering *lowering, struct group *group, const struct node *node);
/* Gives the group of a node with an algorithm a body for each argument. False if an inlined node
 * does not suit that. */
bool ot_lower_arguments(struct lowering *lowering, struct group *group, const struct node *node);

#endif
