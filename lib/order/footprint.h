/* Boxes around regions, for the index of a large history.
 *
 * Byte spans cannot tell columns or interleaved views apart, but positions modulo the strides can.
 * Level 0 of a footprint is the span; each further level is the range of the level before it
 * modulo one stride. Regions that share a byte have footprints that meet on every level. */
#ifndef OT_ORDER_FOOTPRINT_H
#define OT_ORDER_FOOTPRINT_H

#include "order/region.h"

enum { FOOTPRINT_LEVELS = 4 };

struct footprint {
    int levels;
    struct footprint_level {
        int64_t modulus;   /* 0 on level 0 */
        int64_t low, high; /* `high` passes the modulus where the range wraps round */
    } level[FOOTPRINT_LEVELS];
};

/* A total order that keeps neighbours in space together. */
struct footprint_key {
    int64_t parts[2 * FOOTPRINT_LEVELS];
};

/* Modulo the region's own strides. The region is not empty. */
void ot_footprint_of(struct footprint *footprint, const struct region *region);
/* Makes `box` hold `other` too. Only the levels that both have remain. */
void ot_footprint_widen(struct footprint *box, const struct footprint *other);

/* The slow half of footprint_may_meet, for a box with other moduli than the shadow. */
bool ot_footprint_may_meet_afresh(const struct footprint *box, const struct region *region,
                                  struct footprint *shadow);

static inline bool wrapped_ranges_meet(const struct footprint_level *a,
                                       const struct footprint_level *b)
{
    if (a->high < b->low)
        return a->low + a->modulus <= b->high;
    return b->high >= a->low || b->low + a->modulus <= a->high;
}

/* False only if the region has no byte in the box. `shadow` starts as the region's footprint, and
 * is kept between calls: it saves taking the region modulo the same strides again. */
static inline bool footprint_may_meet(const struct footprint *box, const struct region *region,
                                      struct footprint *shadow)
{
    if (box->level[0].high < shadow->level[0].low || shadow->level[0].high < box->level[0].low)
        return false;
    if (box->levels == 1)
        return region->rank == 0 || ot_footprint_may_meet_afresh(box, region, shadow);
    for (int k = 1; k < box->levels; k++) {
        if (k == shadow->levels || box->level[k].modulus != shadow->level[k].modulus)
            return ot_footprint_may_meet_afresh(box, region, shadow);
        if (!wrapped_ranges_meet(&box->level[k], &shadow->level[k]))
            return false;
    }
    return true;
}

struct footprint_key ot_footprint_key(const struct footprint *footprint);
bool ot_footprint_key_less(const struct footprint_key *a, const struct footprint_key *b);

#endif
