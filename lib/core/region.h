/* Exact sets of bytes: what a strided view touches. order/region.h makes and compares them. */
#ifndef OT_CORE_REGION_H
#define OT_CORE_REGION_H

#include <stdint.h>

enum { REGION_MAX_RANK = 12 };

struct region_axis {
    int64_t count, stride;
};

/* Runs of `run` bytes that start at offset + the sum of i[d] * stride[d], for i[d] < count[d].
 * Canonical: strides fall, counts exceed 1, and axes that could be merged are. Empty: run is 0. */
struct region {
    int64_t offset, run;
    int rank;
    struct region_axis axes[REGION_MAX_RANK];
};

struct shared_bytes {
    int64_t first, last, count;
};

#endif
