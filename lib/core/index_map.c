#include "core/index_map.h"

#include "core/diagnostic.h"

bool ot_index_map_grow(struct index_map *map)
{
    if (map->capacity > INT32_MAX / 2)
        return ot_fail(FAIL_LIMIT, "an internal table would pass 2^29 entries");
    struct index_map grown = {.capacity = map->capacity ? 2 * map->capacity : 64, .round = 1};
    grown.entries = ot_alloc_zeroed(grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (uint32_t i = 0; i < map->capacity; i++) {
        const struct index_entry *entry = &map->entries[i];
        uint32_t *index = entry->round == map->round ? index_map_at(&grown, entry->key) : NULL;
        if (index)
            *index = entry->index;
    }
    ot_free(map->entries);
    *map = grown;
    return true;
}

void ot_index_map_clear(struct index_map *map)
{
    map->count = 0;
    if (++map->round == 0)
        ot_index_map_release(map);
}

void ot_index_map_release(struct index_map *map)
{
    ot_free(map->entries);
    *map = (struct index_map){0};
}
