/* Each race is repaired as it is found, by the least order that will do. So one missing wait gives
 * one race, and a race that is found later is real with or without the earlier repairs. */
#include "format/analysis.h"

#include "check/races.h"
#include "check/timekeeper.h"

/* An access to a tile can meet no other tile, so it is spared a search through all of them. */
struct buffer_histories {
    struct history *tiled, *untiled;
    uint32_t last_untiled; /* an action */
};

struct walk {
    const struct survey *survey;
    bool with_wide_actions;
    struct timekeeper keeper;
    struct tiles tiles;
    struct buffer_histories *buffers;
    struct history **tile_histories;
    struct repairs *repairs;
    ARRAY(struct race_query) queries; /* of one statement; each one's tag is its action */
    ARRAY(struct region) regions;
};

static struct viewpoint viewpoint_of(const struct walk *walk, const struct action *action)
{
    return (struct viewpoint){&walk->keeper.queues[action->queue].clock, &walk->keeper.seen};
}

static bool counts(const struct walk *walk, const struct action *action)
{
    return walk->with_wide_actions || !action->is_wide;
}

static bool list_queries(struct walk *walk, uint32_t first, uint32_t end)
{
    walk->queries.count = 0;
    if (!ARRAY_RESERVE(walk->regions, end - first) ||
        !ARRAY_RESERVE(walk->queries, 2 * (size_t)(end - first)))
        return false;
    for (uint32_t i = first; i < end; i++) {
        const struct action *action = &walk->survey->actions.items[i];
        const struct buffer_histories *buffer = &walk->buffers[action->subject];
        uint32_t tile = walk->tiles.of_action[i];
        const struct history *histories[] = {
            buffer->untiled, tile == NO_INDEX ? buffer->tiled : walk->tile_histories[tile]};
        struct region *region = &walk->regions.items[i - first];
        ot_action_region(walk->survey, action, region);
        for (size_t k = 0; counts(walk, action) && k < COUNT_OF(histories); k++)
            walk->queries.items[walk->queries.count++] =
                (struct race_query){.history = histories[k],
                                    .region = region,
                                    .writes = action->kind == ACTION_WRITE,
                                    .tag = i};
    }
    return true;
}

static enum race_outcome repair_race(void *context, struct race_query *query,
                                     const struct conflict *conflict)
{
    struct walk *walk = context;
    const struct access *earlier = &conflict->access;
    struct moment moment = {earlier->stream, earlier->queue, (uint32_t)earlier->tick};
    bool ok =
        ARRAY_PUSH(walk->repairs->list, (struct repair){(uint32_t)earlier->site, query->tag}) &&
        ot_timekeeper_wait(&walk->keeper, walk->survey->actions.items[query->tag].queue, moment);
    return ok ? RACE_ORDERED : RACE_FAILED;
}

static void forget(struct buffer_histories *buffer)
{
    ot_history_free(buffer->tiled);
    ot_history_free(buffer->untiled);
    buffer->tiled = buffer->untiled = NULL;
}

static bool note_access(struct walk *walk, uint32_t index, struct moment now)
{
    const struct action *action = &walk->survey->actions.items[index];
    struct buffer_histories *buffer = &walk->buffers[action->subject];
    if (walk->survey->buffers.items[action->subject].last_action == index) {
        forget(buffer);
        return true;
    }
    if (!counts(walk, action))
        return true;
    /* No two accesses share a site, so the history never folds any, and stays exact. */
    struct access access = {.tick = now.tick,
                            .site = index,
                            .queue = now.queue,
                            .stream = now.saved,
                            .writes = action->kind == ACTION_WRITE};
    struct region region;
    ot_action_region(walk->survey, action, &region);
    struct viewpoint viewpoint = viewpoint_of(walk, action);
    uint32_t tile = walk->tiles.of_action[index];
    if (tile == NO_INDEX)
        return ot_history_add(&buffer->untiled, &region, &access, viewpoint);
    return ot_history_add(&walk->tile_histories[tile], &region, &access, viewpoint) &&
           (buffer->last_untiled < index ||
            ot_history_add(&buffer->tiled, &region, &access, viewpoint));
}

static bool take_accesses(struct walk *walk, uint32_t first, uint32_t end)
{
    const struct action *action = &walk->survey->actions.items[first];
    struct moment now;
    bool ok = ot_timekeeper_follow(&walk->keeper, action) && list_queries(walk, first, end) &&
              check_races(walk->queries.items, walk->queries.count, viewpoint_of(walk, action),
                          repair_race, walk) &&
              ot_timekeeper_now(&walk->keeper, action->queue, &now);
    for (uint32_t i = first; ok && i < end; i++)
        ok = note_access(walk, i, now);
    return ok;
}

static bool begin(struct walk *walk)
{
    const struct survey *survey = walk->survey;
    const struct action_list actions = actions_of(survey);
    if (!ot_timekeeper_begin(&walk->keeper, &actions) || !ot_find_tiles(survey, &walk->tiles))
        return false;
    walk->buffers = ot_alloc_zeroed(survey->buffers.count + 1, sizeof *walk->buffers);
    walk->tile_histories = ot_alloc_zeroed(walk->tiles.count + 1, sizeof *walk->tile_histories);
    for (uint32_t i = 0; walk->buffers && i < survey->actions.count; i++)
        if (action_is_access(&survey->actions.items[i]) && walk->tiles.of_action[i] == NO_INDEX)
            walk->buffers[survey->actions.items[i].subject].last_untiled = i;
    return walk->buffers && walk->tile_histories;
}

bool ot_find_races(const struct survey *survey, bool with_wide_actions, struct repairs *repairs)
{
    struct walk walk = {
        .survey = survey, .with_wide_actions = with_wide_actions, .repairs = repairs};
    const struct action *actions = survey->actions.items;
    bool ok = begin(&walk);
    for (uint32_t first = 0, end; ok && first < survey->actions.count; first = end) {
        end = first + 1;
        if (!action_is_access(&actions[first])) {
            ok = ot_timekeeper_follow(&walk.keeper, &actions[first]);
            continue;
        }
        while (end < survey->actions.count && action_is_access(&actions[end]) &&
               actions[end].statement == actions[first].statement)
            end++;
        ok = take_accesses(&walk, first, end);
    }
    for (uint32_t i = 0; walk.buffers && i < survey->buffers.count; i++)
        forget(&walk.buffers[i]);
    for (uint32_t i = 0; walk.tile_histories && i < walk.tiles.count; i++)
        ot_history_free(walk.tile_histories[i]);
    ARRAY_RELEASE(walk.queries);
    ARRAY_RELEASE(walk.regions);
    ot_free(walk.buffers);
    ot_free((void *)walk.tile_histories);
    ot_free(walk.tiles.of_action);
    ot_timekeeper_release(&walk.keeper);
    return ok;
}
