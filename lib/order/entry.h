/* An access as a history stores it, and packed lists of them. */
#ifndef OT_ORDER_ENTRY_H
#define OT_ORDER_ENTRY_H

#include "order/history.h"

#include <string.h>

struct entry {
    int64_t first, last, run;
    uint64_t tick;
    uint64_t serial; /* counts a history's accesses from 1, over all lanes */
    call_site site;
    uint32_t lane, stream, epoch;
    uint16_t op;
    uint8_t rank;
    bool writes : 1;
    bool approximate : 1;
    bool redundant : 1; /* a mark that is valid only during compaction */
    struct region_axis axes[];
};

/* Entries lie end to end, each with only the axes that it has. Empty when zeroed. */
struct entry_list {
    ARRAY(unsigned char) bytes;
    uint32_t count;
};

/* An access that entries are compared with. */
struct probe {
    const struct region *region;
    int64_t last; /* the region's */
    bool writes;
};

static inline size_t entry_bytes(int rank)
{
    return sizeof(struct entry) + (size_t)rank * sizeof(struct region_axis);
}

/* Null at the end of the list. */
static inline struct entry *entry_at(const struct entry_list *list, size_t position)
{
    return position < list->bytes.count ? (void *)(list->bytes.items + position) : NULL;
}

static inline struct entry *entry_after(const struct entry_list *list, const struct entry *entry)
{
    size_t position = (size_t)((const unsigned char *)entry - list->bytes.items);
    return entry_at(list, position + entry_bytes(entry->rank));
}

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

static inline bool entry_overlaps(const struct entry *entry, const struct probe *probe)
{
    if (entry->last < probe->region->offset || probe->last < entry->first)
        return false;
    if (entry->rank == 0 && probe->region->rank == 0)
        return true;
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
    if (probe->region->rank == 0)
        return true;
    struct region region;
    entry_region(entry, &region);
    return ot_region_covers(probe->region, &region);
}

/* Room for one more entry, which the caller fills. Null: out of memory. */
static inline struct entry *entry_list_extend(struct entry_list *list, int rank)
{
    size_t position = list->bytes.count;
    if (!ARRAY_RESERVE(list->bytes, entry_bytes(rank)))
        return NULL;
    list->bytes.count += (uint32_t)entry_bytes(rank);
    list->count++;
    return (void *)(list->bytes.items + position);
}

static inline bool entry_list_append(struct entry_list *list, const struct entry *entry)
{
    struct entry *copy = entry_list_extend(list, entry->rank);
    if (copy)
        memcpy(copy, entry, entry_bytes(entry->rank));
    return copy != NULL;
}

typedef bool entry_test(const struct entry *entry, const void *context);

/* Keeps the order of the rest. Gives the number dropped. */
static inline uint32_t entry_list_drop(struct entry_list *list, entry_test *should_go,
                                       const void *context)
{
    uint32_t dropped = 0;
    size_t kept_bytes = 0;
    size_t position = 0;
    for (const struct entry *entry = entry_at(list, 0); entry; entry = entry_at(list, position)) {
        size_t bytes = entry_bytes(entry->rank);
        position += bytes;
        if (should_go(entry, context)) {
            dropped++;
            continue;
        }
        if (dropped)
            memmove(list->bytes.items + kept_bytes, entry, bytes);
        kept_bytes += bytes;
    }
    list->bytes.count = (uint32_t)kept_bytes;
    list->count -= dropped;
    return dropped;
}

static inline void entry_list_clear(struct entry_list *list)
{
    list->bytes.count = list->count = 0;
}

static inline void entry_list_release(struct entry_list *list)
{
    ARRAY_RELEASE(list->bytes);
    list->count = 0;
}

#endif
