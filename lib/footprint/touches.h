/* Keeps the list of what a launch touches short. */
#ifndef OT_FOOTPRINT_TOUCHES_H
#define OT_FOOTPRINT_TOUCHES_H

#include "footprint/footprint.h"

/* No buffer is this large, and regions within it overflow nothing. */
#define FARTHEST_BYTE (INT64_C(1) << 56)

/* Adds the bytes of `touch.region` repeated along more axes, whose strides are positive. */
bool ot_touches_add(struct launch_footprint *footprint, struct touch touch,
                    const struct region_axis *axes, int rank);
/* Joins what can be joined, and drops what another covers. The bytes stay the same. */
void ot_touches_merge(struct launch_footprint *footprint);
/* Keeps only the bytes of an argument from `low` to before `high`. */
bool ot_touches_clip(struct launch_footprint *footprint, uint32_t argument, int64_t low,
                     int64_t high);
/* Leaves at most about `limit` touches. The others become one possible range for each kind. */
void ot_touches_limit(struct launch_footprint *footprint, uint32_t limit);
bool ot_footprint_is_settled(const struct launch_footprint *footprint);

/* In bands.c. Adds the bytes of touches of one kind to `joined`. False if that is too much work. */
bool ot_touches_join_in_bands(const struct touch *touches, uint32_t count,
                              struct launch_footprint *joined);

#endif
