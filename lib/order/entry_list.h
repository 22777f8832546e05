/* Packed lists of entries. */
#ifndef OT_ORDER_ENTRY_LIST_H
#define OT_ORDER_ENTRY_LIST_H

#include "order/entry.h"

#include <string.h>

/* Entries lie end to end, each with only the axes that it has. Empty when zeroed. */
struct entry_list {
    ARRAY(unsigned char) bytes;
    uint32_t count;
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

static inline bool entry_is_redundant(const struct entry *entry, const void *context)
{
    (void)context;
    return entry->redundant;
}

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
