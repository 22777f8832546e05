/* A layout maps a flat, row-major position in an iteration space to an offset. It ignores the shape
 * that the space came from, so ops fuse across reshapes, and views compose. */
#ifndef OT_SCHEDULE_LAYOUT_H
#define OT_SCHEDULE_LAYOUT_H

#include "size/geometry.h"

enum { LAYOUT_MAX_RANK = 12 };

/* Axes run from the fastest to the slowest. None has size 1, and none could merge with the next,
 * so two layouts of constants are the same map only if they are equal. */
struct layout {
    int rank;
    struct size offset;
    struct size sizes[LAYOUT_MAX_RANK];
    struct size strides[LAYOUT_MAX_RANK];
};

/* The positions at which a space is cut into loops: rising, each dividing the next, from 1 to its
 * element count. */
struct cuts {
    int count;
    struct size at[LAYOUT_MAX_RANK + 1];
};

struct layout ot_layout_of_lattice(struct lattice lattice);
struct layout ot_layout_of(const struct sized_geometry *geometry);
struct layout ot_layout_identity(struct size elements);
/* For a space of outer x length x inner positions: the position along `length`, and the position
 * among the outer x inner rows. */
struct layout ot_layout_along(struct size elements, struct size length, struct size inner);
struct layout ot_layout_across(struct size elements, struct size length, struct size inner);

/* Makes the layout of position -> second(first(position)). False if it finds no layout that is that
 * map. It may narrow the plan's range. */
bool ot_layout_compose(struct layout *result, const struct layout *first,
                       const struct layout *second);
bool ot_layouts_equal(const struct layout *a, const struct layout *b);
/* The change in offset for a step of `cut` positions, where the layout has been cut. */
struct size ot_layout_stride_at(const struct layout *layout, struct size cut);

struct cuts ot_cuts_of_space(struct size elements);
/* With a cut between each two axes that are not 1. */
struct cuts ot_cuts_of_shape(int rank, const struct size *shape);
/* False if one nest of loops cannot serve both the cuts and the layout. */
bool ot_cuts_add(struct cuts *cuts, const struct layout *layout);

#endif
