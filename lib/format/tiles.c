/* Among the distinct views of a busy buffer, the smallest that do not overlap become its tiles. */
#include "format/analysis.h"

#include "core/hash_table.h"
#include "order/history.h"

#include <stdlib.h>

enum { BUSY_ACCESSES = 8 };

struct view {
    uint32_t buffer, first_action;
    int64_t bytes;
};

struct views {
    ARRAY(struct view) list;
    struct index_map first_of_hash;
};

/* Gives the first action that touches the same bytes of the same buffer, or NO_INDEX. */
static uint32_t first_alike(const struct survey *survey, struct views *views, uint32_t index)
{
    const struct action *action = &survey->actions.items[index];
    struct region region;
    ot_action_region(survey, action, &region);
    const int64_t *words = survey->regions.items + action->region;
    size_t size = region_words(&region) * sizeof *words;
    for (uint64_t key = XXH3_64bits_withSeed(words, size, action->subject);; key++) {
        uint32_t *first = index_map_at(&views->first_of_hash, key);
        if (!first)
            return NO_INDEX;
        if (*first == NO_INDEX) {
            struct view view = {action->subject, index, region.run};
            for (int d = 0; d < region.rank; d++)
                view.bytes *= region.axes[d].count;
            return *first = ARRAY_PUSH(views->list, view) ? index : NO_INDEX;
        }
        const struct action *known = &survey->actions.items[*first];
        if (known->subject == action->subject &&
            memcmp(survey->regions.items + known->region, words, size) == 0)
            return *first;
    }
}

static int by_buffer_and_size(const void *left, const void *right)
{
    const struct view *a = left, *b = right;
    if (a->buffer != b->buffer)
        return a->buffer < b->buffer ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return a->first_action < b->first_action ? -1 : 1;
}

/* A history in which nothing is ordered serves as an index of the tiles chosen so far. */
static bool choose_tiles(const struct survey *survey, const struct views *views,
                         struct tiles *tiles)
{
    static const struct vclock nothing;
    const struct viewpoint unordered = {&nothing, &nothing};
    struct history *chosen = NULL;
    bool ok = true;
    for (uint32_t i = 0; ok && i < views->list.count; i++) {
        const struct view *view = &views->list.items[i];
        struct region region;
        struct conflict conflict;
        ot_action_region(survey, &survey->actions.items[view->first_action], &region);
        bool is_apart = !ot_history_find_conflict(chosen, &region, true, unordered, &conflict);
        tiles->of_action[view->first_action] = is_apart ? tiles->count++ : NO_INDEX;
        ok = !is_apart ||
             ot_history_add(&chosen, &region, &(struct access){.tick = 1, .site = i}, unordered);
        if (!ok || i + 1 == views->list.count || view[1].buffer != view->buffer) {
            ot_history_free(chosen);
            chosen = NULL;
        }
    }
    return ok;
}

bool ot_find_tiles(const struct survey *survey, struct tiles *tiles)
{
    struct views views = {0};
    uint32_t count = survey->actions.count;
    uint32_t *firsts = ot_alloc_zeroed(count + 1, sizeof *firsts);
    *tiles = (struct tiles){.of_action = ot_alloc_zeroed(count + 1, sizeof *tiles->of_action)};
    bool ok = firsts && tiles->of_action;
    for (uint32_t i = 0; ok && i < count; i++) {
        const struct action *action = &survey->actions.items[i];
        bool is_busy = action_is_access(action) &&
                       survey->buffers.items[action->subject].access_count >= BUSY_ACCESSES;
        firsts[i] = is_busy ? first_alike(survey, &views, i) : NO_INDEX;
        ok = !ot_failed();
    }
    ot_index_map_release(&views.first_of_hash);
    if (ok && views.list.count)
        qsort(views.list.items, views.list.count, sizeof *views.list.items, by_buffer_and_size);
    ok = ok && choose_tiles(survey, &views, tiles);
    for (uint32_t i = 0; ok && i < count; i++)
        tiles->of_action[i] = firsts[i] == NO_INDEX ? NO_INDEX : tiles->of_action[firsts[i]];
    ot_free(firsts);
    ARRAY_RELEASE(views.list);
    return ok;
}
