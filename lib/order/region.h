/* Makes regions of views, and compares them. */
#ifndef OT_ORDER_REGION_H
#define OT_ORDER_REGION_H

#include "core/region.h"

#include <stdbool.h>

/* The highest byte of a region that is not empty. */
static inline int64_t region_last(const struct region *region)
{
    int64_t last = region->offset + region->run - 1;
    for (int d = 0; d < region->rank; d++)
        last += (region->axes[d].count - 1) * region->axes[d].stride;
    return last;
}

/* Offset and strides are in elements and not negative. Axes may come in any order, and there are
 * at most REGION_MAX_RANK of them. */
void ot_region_of_view(struct region *region, int64_t element_bytes, int64_t offset, int rank,
                       const int64_t *shape, const int64_t *strides);
/* Restores the canonical form after `run` has grown. */
void ot_region_merge_axes(struct region *region);
/* Whether each step of an axis clears all that the axes inside it span. It holds for every view
 * made by slicing, permuting, reshaping and expanding. */
bool ot_region_is_nested(const struct region *region);

bool ot_regions_overlap(const struct region *a, const struct region *b);
/* True only if every byte of `inner` is in `outer`; may say false for an intricate pair. */
bool ot_region_covers(const struct region *outer, const struct region *inner);
/* For reports. The regions must overlap. If one is not nested, `count` is an upper bound. */
struct shared_bytes ot_regions_shared(const struct region *a, const struct region *b);

#endif
