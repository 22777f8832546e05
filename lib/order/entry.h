/* An access as a history stores it. */
#ifndef OT_ORDER_ENTRY_H
#define OT_ORDER_ENTRY_H

#include "order/history.h"

struct entry {
    int64_t first, last, run;
    uint64_t tick;
    uint64_t serial; /* counts a history's accesses from 1, over all queues */
    call_site site;
    uint32_t queue, stream, epoch;
    uint16_t op;
    uint8_t rank;
    bool writes : 1;
    bool approximate : 1;
    bool redundant : 1; /* whoever drops entries by this mark sets it on all of them first */
    struct region_axis axes[];
};

static inline uint64_t known_tick(struct viewpoint now, uint32_t queue)
{
    uint64_t by_stream = vclock_get(now.stream, queue);
    uint64_t by_host = vclock_get(now.seen, queue);
    return by_stream > by_host ? by_stream : by_host;
}

/* An access that entries are compared with. */
struct probe {
    const struct region *region;
    int64_t last; /* the region's */
    bool writes;
};

static inline void entry_region(const struct entry *entry, struct region *region)
{
    region->offset = entry->first;
    region->run = entry->run;
    region->rank = entry->rank;
    for (int d = 0; d < entry->rank; d++)
        region->axes[d] = entry->axes[d];
}

static inline void entry_set_region(struct entry *entry, const struct region *region)
{
    entry->first = region->offset;
    entry->last = region_last(region);
    entry->run = region->run;
    entry->rank = (uint8_t)region->rank;
    for (int d = 0; d < region->rank; d++)
        entry->axes[d] = region->axes[d];
}

static inline bool entry_has_region(const struct entry *entry, const struct region *region)
{
    if (entry->first != region->offset || entry->run != region->run || entry->rank != region->rank)
        return false;
    for (int d = 0; d < entry->rank; d++)
        if (entry->axes[d].count != region->axes[d].count ||
            entry->axes[d].stride != region->axes[d].stride)
            return false;
    return true;
}

/* A quick answer for tiles and columns of one matrix: under each stride that the two share, it
 * compares what one step holds. False means that it cannot tell. */
static inline bool entry_is_plainly_apart(const struct entry *entry, const struct probe *probe)
{
    const struct region *region = probe->region;
    int64_t distance = region->offset - entry->first;
    int64_t entry_span = entry->last - entry->first + 1;
    int64_t probe_span = probe->last - region->offset + 1;
    for (int d = 0; d < entry->rank && d < region->rank; d++) {
        int64_t stride = entry->axes[d].stride;
        if (region->axes[d].stride != stride)
            return false;
        entry_span -= (entry->axes[d].count - 1) * stride;
        probe_span -= (region->axes[d].count - 1) * stride;
        /* Of the probe's steps, take the first that ends at or past the entry's start. */
        distance = (distance + probe_span - 1) % stride;
        distance += (distance < 0 ? stride : 0) - (probe_span - 1);
        if (distance >= entry_span)
            return true;
        if (distance + stride < entry_span)
            return false;
    }
    return false;
}

static inline bool entry_overlaps(const struct entry *entry, const struct probe *probe)
{
    if (entry->last < probe->region->offset || probe->last < entry->first)
        return false;
    if (entry->rank == 0 && probe->region->rank == 0)
        return true;
    if (entry_is_plainly_apart(entry, probe))
        return false;
    struct region region;
    entry_region(entry, &region);
    return ot_regions_overlap(&region, probe->region);
}

/* Whether all that conflicts with the entry conflicts with the probe too. If the entry also comes
 * before the probe, then whatever races with the entry races with the probe, so it can go. */
static inline bool entry_is_hidden_by(const struct entry *entry, const struct probe *probe)
{
    if ((entry->writes && !probe->writes) || entry->first < probe->region->offset ||
        entry->last > probe->last)
        return false;
    if (probe->region->rank == 0 || entry_has_region(entry, probe->region))
        return true;
    if (entry_is_plainly_apart(entry, probe))
        return false;
    struct region region;
    entry_region(entry, &region);
    return ot_region_covers(probe->region, &region);
}

#endif
