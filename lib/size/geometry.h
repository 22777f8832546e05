/* A geometry whose numbers are sizes. Where a question here is answered yes, that holds over the
 * plan's whole range. */
#ifndef OT_SIZE_GEOMETRY_H
#define OT_SIZE_GEOMETRY_H

#include "core/geometry.h"
#include "size/size.h"

/* An axis that is no constant is never broadcast. */
struct sized_geometry {
    int rank;
    struct size offset;
    struct size shape[OPTRACE_MAX_RANK];
    struct size strides[OPTRACE_MAX_RANK];
};

static inline struct size sized_elements(const struct sized_geometry *geometry)
{
    struct size elements = size_of(1);
    for (int axis = 0; axis < geometry->rank; axis++)
        elements = size_mul(elements, geometry->shape[axis]);
    return elements;
}

struct sized_geometry ot_sized_constants(const struct geometry *plain);
struct sized_geometry ot_sized_row_major(int rank, const struct size *shape);
bool ot_sized_is_row_major(const struct sized_geometry *geometry);
/* Whether an axis repeats one element, as expand makes it. */
bool ot_sized_repeats(const struct sized_geometry *geometry);
bool ot_sized_equal(const struct sized_geometry *a, const struct sized_geometry *b);
/* The geometry must broadcast to the space's shape. */
struct sized_geometry ot_sized_expand(const struct sized_geometry *geometry,
                                      const struct sized_geometry *space);
/* With the values of a table's expressions or, if they are null, the actual ones. */
struct geometry ot_sized_evaluate(const struct sized_geometry *geometry, const int64_t *values);

/* The elements offset + the sum of i[d] * strides[d], for i[d] < counts[d]. */
struct lattice {
    struct size offset;
    int rank;
    const struct size *counts, *strides;
};

static inline struct lattice lattice_of(const struct sized_geometry *geometry)
{
    return (struct lattice){geometry->offset, geometry->rank, geometry->shape, geometry->strides};
}

/* For two that share no element at the actual sizes: narrows the range to where they share none. */
void ot_keep_disjoint(struct lattice a, struct lattice b);

#endif
