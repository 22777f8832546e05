/* Exact sets of bytes: what a strided view touches. */
#ifndef OT_ORDER_REGION_H
#define OT_ORDER_REGION_H

#include <stdbool.h>
#include <stdint.h>

enum { REGION_MAX_RANK = 12 };

/* Runs of `run` bytes that start at offset + the sum of i[d] * stride[d], for i[d] < count[d].
 * Canonical: strides fall, counts exceed 1, and axes that could be merged are. Empty: run is 0. */
struct region {
    int64_t offset, run;
    int rank;
    struct {
        int64_t count, stride;
    } axes[REGION_MAX_RANK];
};

struct shared_bytes {
    int64_t first, last, count;
};

/* Offset and strides are in elements and not negative. Axes may come in any order. */
void ot_region_of_view(struct region *region, int64_t element_bytes, int64_t offset, int rank,
                       const int64_t *shape, const int64_t *strides);

bool ot_regions_overlap(const struct region *a, const struct region *b);
/* True only if every byte of `inner` is in `outer`; may say false for an intricate pair. */
bool ot_region_covers(const struct region *outer, const struct region *inner);
/* For reports. The regions must overlap. */
struct shared_bytes ot_regions_shared(const struct region *a, const struct region *b);

#endif
