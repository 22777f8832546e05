#include "order/footprint.h"

#include "core/arithmetic.h"
#include "core/memory.h"

/* Fills in the ranges from level 1 on, for the moduli that the footprint has. */
static void project(struct footprint *footprint, const struct region *region)
{
    int64_t offset = region->offset;
    int64_t strides[REGION_MAX_RANK];
    for (int d = 0; d < region->rank; d++)
        strides[d] = region->axes[d].stride;
    bool lost = false;
    for (int k = 1; k < footprint->levels; k++) {
        const struct footprint_level *above = &footprint->level[k - 1];
        struct footprint_level *level = &footprint->level[k];
        /* Wrapping round shifts bytes by the modulus above, which only its divisors ignore. */
        if (k > 1 && above->high >= above->modulus && above->modulus % level->modulus != 0)
            lost = true;
        int64_t span = region->run;
        for (int d = 0; d < region->rank; d++) {
            strides[d] %= level->modulus;
            span += (region->axes[d].count - 1) * strides[d];
        }
        offset %= level->modulus;
        level->low = offset;
        level->high = offset + (lost ? level->modulus : min_i64(span - 1, level->modulus));
    }
}

void ot_footprint_of(struct footprint *footprint, const struct region *region)
{
    footprint->levels = (int)min_i64(region->rank + 1, FOOTPRINT_LEVELS);
    footprint->level[0] = (struct footprint_level){0, region->offset, region_last(region)};
    if (region->rank == 0)
        return;
    for (int k = 1; k < footprint->levels - 1; k++)
        footprint->level[k].modulus = region->axes[k - 1].stride;
    footprint->level[footprint->levels - 1].modulus = region->axes[region->rank - 1].stride;
    project(footprint, region);
}

static int common_levels(const struct footprint *a, const struct footprint *b)
{
    int k = 1;
    while (k < a->levels && k < b->levels && a->level[k].modulus == b->level[k].modulus)
        k++;
    return k;
}

void ot_footprint_widen(struct footprint *box, const struct footprint *other)
{
    box->levels = common_levels(box, other);
    for (int k = 0; k < box->levels; k++) {
        box->level[k].low = min_i64(box->level[k].low, other->level[k].low);
        box->level[k].high = max_i64(box->level[k].high, other->level[k].high);
    }
}

static bool span_overlaps(const struct footprint_level *span, const struct region *region)
{
    struct region bytes;
    bytes.offset = span->low;
    bytes.run = span->high - span->low + 1;
    bytes.rank = 0;
    return ot_regions_overlap(&bytes, region);
}

bool ot_footprint_may_meet_afresh(const struct footprint *box, const struct region *region,
                                  struct footprint *shadow)
{
    if (box->levels == 1)
        return span_overlaps(&box->level[0], region);
    shadow->levels = box->levels;
    for (int k = 1; k < box->levels; k++)
        shadow->level[k].modulus = box->level[k].modulus;
    project(shadow, region);
    return footprint_may_meet(box, region, shadow);
}

/* Twice the roundest boundary inside the range. As in an interval tree, ranges with one pivot all
 * overlap, so the next level orders them, and any byte is in the ranges of few pivots. */
static int64_t pivot(const struct footprint_level *level)
{
    if (level->low == level->high)
        return 2 * level->low + 1;
    int bit = 63 - __builtin_clzll((uint64_t)level->low ^ (uint64_t)level->high);
    return (int64_t)((uint64_t)level->high >> bit << bit) * 2;
}

struct footprint_key ot_footprint_key(const struct footprint *footprint)
{
    struct footprint_key key = {{pivot(&footprint->level[0])}};
    size_t next = 1;
    for (int k = 1; k < footprint->levels; k++) {
        key.parts[next++] = footprint->level[k].modulus;
        key.parts[next++] = pivot(&footprint->level[k]);
    }
    key.parts[COUNT_OF(key.parts) - 1] = footprint->level[footprint->levels - 1].low;
    return key;
}

bool ot_footprint_key_less(const struct footprint_key *a, const struct footprint_key *b)
{
    for (size_t i = 0; i < COUNT_OF(a->parts); i++)
        if (a->parts[i] != b->parts[i])
            return a->parts[i] < b->parts[i];
    return false;
}
