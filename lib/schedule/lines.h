/* A view as lines along one axis: the axes before it merged, that axis, and those after it merged.
 */
#ifndef OT_SCHEDULE_LINES_H
#define OT_SCHEDULE_LINES_H

#include "size/geometry.h"

enum { LINE_OUTER, LINE_LENGTH, LINE_INNER, LINE_AXES };

static inline void shape_as_lines(const struct sized_geometry *geometry, int axis,
                                  struct size shape[LINE_AXES])
{
    shape[LINE_OUTER] = shape[LINE_LENGTH] = shape[LINE_INNER] = size_of(1);
    for (int i = 0; i < geometry->rank; i++) {
        int merged = i < axis ? LINE_OUTER : i == axis ? LINE_LENGTH : LINE_INNER;
        shape[merged] = size_mul(shape[merged], geometry->shape[i]);
    }
}

#endif
