/* The canonical form of a region. */
#include "order/region.h"

#include <string.h>

static void insert_axis(struct region *region, struct region_axis axis)
{
    int at = region->rank++;
    for (; at > 0 && region->axes[at - 1].stride < axis.stride; at--)
        region->axes[at] = region->axes[at - 1];
    region->axes[at] = axis;
}

/* Whether the two axes together step evenly by the inner stride, with no gap. */
static bool continues(struct region_axis outer, struct region_axis inner)
{
    return outer.stride <= inner.count * inner.stride && outer.stride % inner.stride == 0;
}

void ot_region_merge_axes(struct region *region)
{
    struct region_axis *axes = region->axes;
    while (region->rank > 0 && axes[region->rank - 1].stride <= region->run) {
        region->rank--;
        region->run += (axes[region->rank].count - 1) * axes[region->rank].stride;
    }
    for (int d = region->rank - 1; d > 0; d--) {
        if (!continues(axes[d - 1], axes[d]))
            continue;
        axes[d].count += (axes[d - 1].count - 1) * (axes[d - 1].stride / axes[d].stride);
        memmove(&axes[d - 1], &axes[d], (size_t)(region->rank - d) * sizeof *axes);
        region->rank--;
    }
}

void ot_region_of_view(struct region *region, int64_t element_bytes, int64_t offset, int rank,
                       const int64_t *shape, const int64_t *strides)
{
    region->offset = region->run = 0;
    region->rank = 0;
    for (int d = 0; d < rank; d++)
        if (shape[d] == 0)
            return;
    region->offset = offset * element_bytes;
    region->run = element_bytes;
    for (int d = rank - 1; d >= 0; d--) {
        if (shape[d] == 1 || strides[d] == 0)
            continue;
        /* Most views are contiguous, and never need an axis. */
        if (strides[d] * element_bytes == region->run)
            region->run *= shape[d];
        else
            insert_axis(region, (struct region_axis){shape[d], strides[d] * element_bytes});
    }
    ot_region_merge_axes(region);
}

bool ot_region_is_nested(const struct region *region)
{
    int64_t span = region->run;
    for (int d = region->rank - 1; d >= 0; d--) {
        if (region->axes[d].stride < span)
            return false;
        span += (region->axes[d].count - 1) * region->axes[d].stride;
    }
    return true;
}
