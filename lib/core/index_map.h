/* Maps 64-bit keys to indices. It empties in constant time, which a recorder needs for every op. */
#ifndef OT_CORE_INDEX_MAP_H
#define OT_CORE_INDEX_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_INDEX UINT32_MAX

struct index_entry {
    uint64_t key;
    uint32_t index;
    uint32_t round; /* the entry is live only in the map's current round */
};

/* Empty when zeroed. */
struct index_map {
    struct index_entry *entries;
    uint32_t capacity, count, round;
};

bool ot_index_map_grow(struct index_map *map);
void ot_index_map_clear(struct index_map *map);
void ot_index_map_release(struct index_map *map);

static inline uint32_t index_map_start(uint64_t key)
{
    return (uint32_t)((key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* The key's index, to read or set before the next call; a new key's is NO_INDEX.
 * Null when memory has run out. */
static inline uint32_t *index_map_at(struct index_map *map, uint64_t key)
{
    if (2 * map->count >= map->capacity && !ot_index_map_grow(map))
        return NULL;
    for (uint32_t at = index_map_start(key);; at++) {
        struct index_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (entry->round != map->round) {
            *entry = (struct index_entry){key, NO_INDEX, map->round};
            map->count++;
        }
        if (entry->key == key)
            return &entry->index;
    }
}

/* The key's index, or NO_INDEX. It adds no entry. */
static inline uint32_t index_map_find(const struct index_map *map, uint64_t key)
{
    for (uint32_t at = index_map_start(key); map->capacity; at++) {
        const struct index_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (entry->round != map->round)
            break;
        if (entry->key == key)
            return entry->index;
    }
    return NO_INDEX;
}

#endif
