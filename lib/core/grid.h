/* The second or the third axis of a launch. Only users' kernels have these. */
#ifndef OT_CORE_GRID_H
#define OT_CORE_GRID_H

#include <stdint.h>

struct grid_axis {
    uint32_t groups, group_size; /* both 0 if the launch has no such axis */
};

#endif
