/* A wait is needless if its queue already knows all that it brings, or if later waits bring all of
 * that before anything depends on the queue. */
#include "check/actions.h"

#include "check/timekeeper.h"

enum { MAX_ROUNDS = 8 };

struct walk {
    const struct action_list *list;
    const bool *is_dropped; /* by action */
    struct timekeeper keeper;
    /* By queue: for each tick that it has learnt since anything depended on it, which wait brought
     * that tick, plus 1. */
    struct vclock *bringers;
    uint16_t *brought; /* by wait: how many ticks rest on it */
    uint32_t *saved;   /* by statement: the saved clock of its accesses, if there are repairs */
};

static void depend_on(struct walk *walk, uint32_t queue)
{
    walk->bringers[queue].ticks.count = 0;
}

static bool brings_news(const struct walk *walk, uint32_t queue, struct moment moment)
{
    const struct timekeeper *keeper = &walk->keeper;
    for (uint32_t other = 0; other < keeper->queue_count; other++) {
        uint32_t tick = moment_tick(keeper, moment, other);
        if (tick > vclock_get(&keeper->queues[queue].clock, other) &&
            tick > vclock_get(&keeper->seen, other))
            return true;
    }
    return false;
}

static bool take_wait(struct walk *walk, uint32_t index, struct moment moment)
{
    struct timekeeper *keeper = &walk->keeper;
    uint32_t queue = walk->list->items[index].queue;
    struct vclock *bringers = &walk->bringers[queue];
    for (uint32_t other = 0; other < keeper->queue_count; other++) {
        uint64_t tick = moment_tick(keeper, moment, other);
        uint64_t known = vclock_get(&keeper->queues[queue].clock, other);
        uint64_t bringer = vclock_get(bringers, other);
        if (tick < known || (tick == known && !bringer) || tick <= vclock_get(&keeper->seen, other))
            continue;
        if (bringer)
            walk->brought[bringer - 1]--;
        walk->brought[index]++;
        if (!ot_vclock_raise(bringers, other, index + 1))
            return false;
    }
    return ot_timekeeper_wait(keeper, queue, moment);
}

static bool take_action(struct walk *walk, uint32_t index)
{
    const struct action *action = &walk->list->items[index];
    struct moment moment;
    if (action->kind == ACTION_WAIT_EVENT || action->kind == ACTION_WAIT_STREAM) {
        if (!ot_timekeeper_awaited(&walk->keeper, action, &moment))
            return false;
        if (!brings_news(walk, action->queue, moment))
            return true;
        if (action->kind == ACTION_WAIT_STREAM)
            depend_on(walk, action->subject);
        return take_wait(walk, index, moment);
    }
    if (action->kind != ACTION_SEE_EVENT && action->kind != ACTION_SEE_DEVICE)
        depend_on(walk, action->queue);
    if (!ot_timekeeper_follow(&walk->keeper, action))
        return false;
    if (!walk->saved || !action_is_access(action))
        return true;
    if (!ot_timekeeper_now(&walk->keeper, action->queue, &moment))
        return false;
    walk->saved[action->statement] = moment.saved;
    return true;
}

static bool take_actions(struct walk *walk, const struct repairs *repairs)
{
    const struct action *actions = walk->list->items;
    for (uint32_t i = 0, next = 0; i < walk->list->count; i++) {
        for (; next < repairs->list.count && action_is_access(&actions[i]) &&
               actions[repairs->list.items[next].later].statement == actions[i].statement;
             next++) {
            const struct action *earlier = &actions[repairs->list.items[next].earlier];
            struct moment moment = {walk->saved[earlier->statement], earlier->queue,
                                    earlier->statement + 1};
            if (!take_wait(walk, i, moment))
                return false;
        }
        if (!walk->is_dropped[i] && !take_action(walk, i))
            return false;
    }
    return true;
}

static bool drop_waits(const struct action_list *list, const struct repairs *repairs,
                       bool *is_dropped, bool *may_find_more)
{
    struct walk walk = {.list = list, .is_dropped = is_dropped};
    walk.bringers = ot_alloc_zeroed(list->queue_count, sizeof *walk.bringers);
    walk.brought = ot_alloc_zeroed(list->count + 1, sizeof *walk.brought);
    if (repairs->list.count)
        walk.saved = ot_alloc_zeroed(list->statement_count, sizeof *walk.saved);
    bool ok = ot_timekeeper_begin(&walk.keeper, list) && walk.bringers && walk.brought &&
              (walk.saved || !repairs->list.count) && take_actions(&walk, repairs);
    *may_find_more = false;
    for (uint32_t i = 0; ok && i < list->count; i++)
        if (list->items[i].is_removable && !walk.brought[i] && !is_dropped[i])
            *may_find_more = is_dropped[i] = true;
    for (uint32_t queue = 0; walk.bringers && queue < list->queue_count; queue++)
        ot_vclock_release(&walk.bringers[queue]);
    ot_free(walk.bringers);
    ot_free(walk.brought);
    ot_free(walk.saved);
    ot_timekeeper_release(&walk.keeper);
    return ok;
}

/* A wait that goes may have been all that depended on another, so the search is repeated. */
bool ot_find_needless_waits(const struct action_list *list, const struct repairs *repairs,
                            struct action_indices *waits)
{
    bool *is_dropped = ot_alloc_zeroed(list->count + 1, sizeof *is_dropped);
    bool ok = is_dropped, may_find_more = true;
    for (int round = 0; ok && may_find_more && round < MAX_ROUNDS; round++)
        ok = drop_waits(list, repairs, is_dropped, &may_find_more);
    for (uint32_t i = 0; ok && i < list->count; i++)
        ok = !is_dropped[i] || ARRAY_PUSH(waits->list, i);
    ot_free(is_dropped);
    return ok;
}
