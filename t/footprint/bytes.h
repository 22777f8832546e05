/* Spells a footprint out, byte by byte. */
#ifndef T_FOOTPRINT_BYTES_H
#define T_FOOTPRINT_BYTES_H

#include "footprint/touches.h"

#include <string.h>

enum { IS_POSSIBLE = 1, IS_CERTAIN = 2 };

static inline void mark_region(const struct region *region, int axis, uint8_t *bytes,
                               int64_t offset, uint8_t mark)
{
    for (int64_t i = 0; axis == region->rank && i < region->run; i++)
        bytes[offset + i] |= mark;
    for (int64_t i = 0; axis < region->rank && i < region->axes[axis].count; i++)
        mark_region(region, axis + 1, bytes, offset + i * region->axes[axis].stride, mark);
}

/* Clips the argument's touches to the `count` bytes from `low`, and marks those. */
static inline void mark_touches(struct launch_footprint *footprint, uint32_t argument, bool writes,
                                int64_t low, size_t count, uint8_t *bytes)
{
    memset(bytes, 0, count);
    ot_touches_clip(footprint, argument, low, low + (int64_t)count);
    for (uint32_t i = 0; i < footprint->touches.count; i++) {
        const struct touch *touch = &footprint->touches.items[i];
        if (touch->argument == argument && touch->writes == writes)
            mark_region(&touch->region, 0, bytes, touch->region.offset - low,
                        touch->is_certain ? IS_CERTAIN : IS_POSSIBLE);
    }
}

#endif
