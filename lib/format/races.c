/* Each race is mended as it is found, by the least order that will do. So one missing wait gives
 * one race, and a race that is found later is real with or without the earlier mends. */
#include "format/analysis.h"

#include "format/timekeeper.h"
#include "order/history.h"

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
    struct mends *mends;
};

static struct viewpoint viewpoint_of(const struct walk *walk, const struct action *action)
{
    return (struct viewpoint){&walk->keeper.lanes[action->lane].clock, &walk->keeper.seen};
}

static bool counts(const struct walk *walk, const struct action *action)
{
    return walk->with_wide_actions || !action->is_wide;
}

static bool find_latest_rival(const struct walk *walk, uint32_t first, uint32_t end,
                              struct access *latest, uint32_t *later)
{
    latest->tick = 0;
    for (uint32_t i = first; i < end; i++) {
        const struct action *action = &walk->survey->actions.items[i];
        const struct buffer_histories *buffer = &walk->buffers[action->subject];
        uint32_t tile = walk->tiles.of_action[i];
        const struct history *histories[] = {
            buffer->untiled, tile == NO_INDEX ? buffer->tiled : walk->tile_histories[tile]};
        struct region region;
        struct rival rival;
        ot_action_region(walk->survey, action, &region);
        for (size_t k = 0; counts(walk, action) && k < COUNT_OF(histories); k++) {
            if (ot_history_find_rival(histories[k], &region, action->kind == ACTION_WRITE,
                                      viewpoint_of(walk, action), &rival) &&
                rival.access.tick > latest->tick) {
                *latest = rival.access;
                *later = i;
            }
        }
    }
    return latest->tick;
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
                            .lane = now.lane,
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

/* The latest rival goes first: waiting for it may order the others, but never the reverse. */
static bool take_accesses(struct walk *walk, uint32_t first, uint32_t end)
{
    const struct action *action = &walk->survey->actions.items[first];
    struct access rival = {0};
    struct moment now;
    uint32_t later = first;
    if (!ot_timekeeper_follow(&walk->keeper, action))
        return false;
    while (find_latest_rival(walk, first, end, &rival, &later))
        if (!ARRAY_PUSH(walk->mends->list, (struct mend){(uint32_t)rival.site, later}) ||
            !ot_timekeeper_wait(&walk->keeper, action->lane,
                                (struct moment){rival.stream, rival.lane, (uint32_t)rival.tick}))
            return false;
    bool ok = ot_timekeeper_now(&walk->keeper, action->lane, &now);
    for (uint32_t i = first; ok && i < end; i++)
        ok = note_access(walk, i, now);
    return ok;
}

static bool begin(struct walk *walk)
{
    const struct survey *survey = walk->survey;
    if (!ot_timekeeper_begin(&walk->keeper, survey) || !ot_find_tiles(survey, &walk->tiles))
        return false;
    walk->buffers = ot_alloc_zeroed(survey->buffers.count + 1, sizeof *walk->buffers);
    walk->tile_histories = ot_alloc_zeroed(walk->tiles.count + 1, sizeof *walk->tile_histories);
    for (uint32_t i = 0; walk->buffers && i < survey->actions.count; i++)
        if (action_is_access(&survey->actions.items[i]) && walk->tiles.of_action[i] == NO_INDEX)
            walk->buffers[survey->actions.items[i].subject].last_untiled = i;
    return walk->buffers && walk->tile_histories;
}

bool ot_find_races(const struct survey *survey, bool with_wide_actions, struct mends *mends)
{
    struct walk walk = {.survey = survey, .with_wide_actions = with_wide_actions, .mends = mends};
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
    ot_free(walk.buffers);
    ot_free((void *)walk.tile_histories);
    ot_free(walk.tiles.of_action);
    ot_timekeeper_release(&walk.keeper);
    return ok;
}
