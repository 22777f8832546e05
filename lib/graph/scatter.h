/* The constants of scatters and of segment reductions: as they are recorded, and once a pass has
 * split them into a node for each launch. Those see each view as outer x length x inner. */
#ifndef OT_GRAPH_SCATTER_H
#define OT_GRAPH_SCATTER_H

#include "graph/graph.h"

enum view_axis { AXIS_OUTER, AXIS_LENGTH, AXIS_INNER, VIEW_AXES };

/* A recorded scatter reads a, index and source. The last two have one shape. */
struct scatter_rule {
    uint32_t pointwise; /* takes the old element and the new one; OP_COPY keeps the last */
    uint32_t reduction; /* does the same for many */
};

/* method           operands                          results
 * SCATTER_DIRECT   index, source, target             target
 * SCATTER_PRIVATE  index, source                     a copy of the target for each chunk
 * SCATTER_SORTED   index, source, target, [order]    target, [pieces' index, pieces] */
enum scatter_method { SCATTER_DIRECT, SCATTER_PRIVATE, SCATTER_SORTED };

struct scatter_step {
    struct size shape[VIEW_AXES]; /* of the index */
    struct size target_length;
    struct size chunk,
        chunks; /* the positions that a task takes, and how many such runs there are */
    struct scatter_rule rule;
    enum scatter_method method;
    bool moves_rows; /* the index does not vary along the inner axis */
};

/* A recorded segment reduction reads a and offsets. */
struct segment_rule {
    uint32_t reduction;
    uint32_t is_empty; /* so is the user's axis, and the operand only stands in for it */
};

/* The operands are the elements, the offsets and, after the first step, where each segment's result
 * goes. With several chunks there are three more results, which are the next step's operands. */
struct segment_step {
    struct size shape[VIEW_AXES]; /* of the elements */
    struct size segments, result_length;
    struct size chunks;
    int chunk; /* the elements and ends of segments that a task takes */
    struct segment_rule rule;
};

static inline void find_view_axes(const struct sized_geometry *view, int axis,
                                  struct size shape[VIEW_AXES])
{
    shape[AXIS_OUTER] = shape[AXIS_INNER] = size_of(1);
    shape[AXIS_LENGTH] = view->shape[axis];
    for (int other = 0; other < view->rank; other++) {
        struct size *merged = &shape[other < axis ? AXIS_OUTER : AXIS_INNER];
        *merged = other == axis ? *merged : size_mul(*merged, view->shape[other]);
    }
}

#endif
