/* Each race is mended as it is found, by the least order that will do. So one missing wait gives
 * one race, and a race that is found later is real with or without the earlier mends. */
#include "format/analysis.h"

#include "format/timekeeper.h"
#include "order/history.h"

struct walk {
    const struct survey *survey;
    bool with_wide_actions;
    struct timekeeper keeper;
    struct history **histories; /* by buffer */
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
        const struct history *history = walk->histories[action->subject];
        struct region region;
        struct rival rival;
        if (!history || !counts(walk, action))
            continue;
        ot_action_region(walk->survey, action, &region);
        if (ot_history_find_rival(history, &region, action->kind == ACTION_WRITE,
                                  viewpoint_of(walk, action), &rival) &&
            rival.access.tick > latest->tick) {
            *latest = rival.access;
            *later = i;
        }
    }
    return latest->tick;
}

static bool note_access(struct walk *walk, uint32_t index, struct moment now)
{
    const struct action *action = &walk->survey->actions.items[index];
    struct history **history = &walk->histories[action->subject];
    if (walk->survey->buffers.items[action->subject].last_action == index) {
        ot_history_free(*history);
        *history = NULL;
        return true;
    }
    /* No two accesses share a site, so the history never folds any, and stays exact. */
    struct access access = {.tick = now.tick,
                            .site = index,
                            .lane = now.lane,
                            .stream = now.saved,
                            .writes = action->kind == ACTION_WRITE};
    struct region region;
    ot_action_region(walk->survey, action, &region);
    return !counts(walk, action) ||
           ot_history_add(history, &region, &access, viewpoint_of(walk, action));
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

bool ot_find_races(const struct survey *survey, bool with_wide_actions, struct mends *mends)
{
    struct walk walk = {.survey = survey, .with_wide_actions = with_wide_actions, .mends = mends};
    const struct action *actions = survey->actions.items;
    walk.histories = ot_alloc_zeroed(survey->buffers.count + 1, sizeof *walk.histories);
    bool ok = ot_timekeeper_begin(&walk.keeper, survey) && walk.histories;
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
    for (uint32_t i = 0; walk.histories && i < survey->buffers.count; i++)
        ot_history_free(walk.histories[i]);
    ot_free((void *)walk.histories);
    ot_timekeeper_release(&walk.keeper);
    return ok;
}
