#include "footprint/observation.h"

#include <string.h>

/* Past this, the rest of a map becomes one possible range. */
enum { MAX_TOUCHES_OF_MAP = 1 << 16 };

/* Evenly spaced runs of one length are one region. */
static bool continue_region(struct region *region, int64_t offset, int64_t run)
{
    struct region_axis *axis = region->axes;
    if (run != region->run ||
        (region->rank && offset != region->offset + axis->count * axis->stride))
        return false;
    if (!region->rank)
        *axis = (struct region_axis){1, offset - region->offset};
    region->rank = 1;
    axis->count++;
    return true;
}

bool ot_touches_add_map(struct launch_footprint *footprint, struct touch touch, const uint8_t *map,
                        uint32_t granule, uint64_t offset, uint64_t bytes)
{
    const uint8_t *at = map + offset / granule,
                  *end = map + (offset + bytes + granule - 1) / granule;
    uint32_t first = footprint->touches.count;
    touch.is_certain = true;
    while (touch.is_certain && (at = memchr(at, 1, (size_t)(end - at)))) {
        const uint8_t *stop = memchr(at, 0, (size_t)(end - at));
        touch.is_certain = footprint->touches.count - first < MAX_TOUCHES_OF_MAP;
        stop = stop && touch.is_certain ? stop : end;
        touch.region = (struct region){.offset = (at - map) * granule - (int64_t)offset,
                                       .run = (stop - at) * granule};
        struct touch *last = footprint->touches.count > first && touch.is_certain
                                 ? &footprint->touches.items[footprint->touches.count - 1]
                                 : NULL;
        if (!(last && continue_region(&last->region, touch.region.offset, touch.region.run)) &&
            !ARRAY_PUSH(footprint->touches, touch))
            return false;
        at = stop;
    }
    return true;
}
