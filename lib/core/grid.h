/* The axes of a launch. Only users' kernels have a second or a third. */
#ifndef OT_CORE_GRID_H
#define OT_CORE_GRID_H

#include <stdint.h>

enum { GRID_AXES = 3 };

struct grid_axis {
    uint32_t groups, group_size; /* both 0 if the launch has no such axis */
};

#endif
