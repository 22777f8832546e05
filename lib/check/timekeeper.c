#include "check/timekeeper.h"

#include "core/diagnostic.h"

bool ot_timekeeper_begin(struct timekeeper *keeper, const struct action_list *list)
{
    *keeper = (struct timekeeper){
        .queues = ot_alloc_zeroed(list->queue_count, sizeof *keeper->queues),
        .events = ot_alloc_zeroed(list->event_count + 1, sizeof *keeper->events)};
    keeper->queue_count = keeper->queues ? list->queue_count : 0;
    return keeper->queues && keeper->events;
}

void ot_timekeeper_release(struct timekeeper *keeper)
{
    for (uint32_t queue = 0; queue < keeper->queue_count; queue++)
        ot_vclock_release(&keeper->queues[queue].clock);
    ot_free(keeper->queues);
    ot_free(keeper->events);
    ot_vclock_release(&keeper->seen);
    ARRAY_RELEASE(keeper->pool);
}

bool ot_timekeeper_now(struct timekeeper *keeper, uint32_t queue, struct moment *moment)
{
    struct queue_time *time = &keeper->queues[queue];
    if (time->has_learnt) {
        uint32_t length = time->clock.ticks.count;
        if (keeper->pool.count + length >= MAX_SAVED_TICKS)
            return ot_fail_with_hint(FAIL_LIMIT, "use fewer streams",
                                     "streams times waits passes the limit of 2^29");
        if (!ARRAY_RESERVE(keeper->pool, length + 1))
            return false;
        keeper->pool.items[keeper->pool.count++] = length;
        time->saved = keeper->pool.count;
        time->has_learnt = false;
        for (uint32_t other = 0; other < length; other++)
            keeper->pool.items[keeper->pool.count++] = (uint32_t)time->clock.ticks.items[other];
    }
    *moment = (struct moment){time->saved, queue, (uint32_t)vclock_get(&time->clock, queue)};
    return true;
}

static bool raise_tick(struct vclock *clock, uint32_t queue, uint32_t tick, bool *has_learnt)
{
    if (tick <= vclock_get(clock, queue))
        return true;
    *has_learnt = true;
    return ot_vclock_raise(clock, queue, tick);
}

static bool learn(const struct timekeeper *keeper, struct vclock *clock, struct moment moment,
                  bool *has_learnt)
{
    for (uint32_t queue = moment.saved ? keeper->pool.items[moment.saved - 1] : 0; queue-- > 0;)
        if (!raise_tick(clock, queue, keeper->pool.items[moment.saved + queue], has_learnt))
            return false;
    return raise_tick(clock, moment.queue, moment.tick, has_learnt);
}

bool ot_timekeeper_wait(struct timekeeper *keeper, uint32_t queue, struct moment moment)
{
    return learn(keeper, &keeper->queues[queue].clock, moment, &keeper->queues[queue].has_learnt);
}

bool ot_timekeeper_awaited(struct timekeeper *keeper, const struct action *wait,
                           struct moment *moment)
{
    if (wait->kind == ACTION_WAIT_STREAM)
        return ot_timekeeper_now(keeper, wait->subject, moment);
    *moment = keeper->events[wait->subject];
    return true;
}

bool ot_timekeeper_follow(struct timekeeper *keeper, const struct action *action)
{
    struct vclock *clock = &keeper->queues[action->queue].clock;
    struct moment moment;
    bool has_learnt;
    switch ((enum action_kind)action->kind) {
    case ACTION_READ:
    case ACTION_WRITE:
        return ot_vclock_raise(clock, action->queue, action->statement + 1);
    case ACTION_RECORD:
        return ot_timekeeper_now(keeper, action->queue, &keeper->events[action->subject]);
    case ACTION_WAIT_EVENT:
    case ACTION_WAIT_STREAM:
        return ot_timekeeper_awaited(keeper, action, &moment) &&
               ot_timekeeper_wait(keeper, action->queue, moment);
    case ACTION_SEE_EVENT:
        return learn(keeper, &keeper->seen, keeper->events[action->subject], &has_learnt);
    case ACTION_SEE_STREAM:
        return ot_vclock_merge(&keeper->seen, clock);
    case ACTION_SEE_DEVICE:
        for (uint32_t queue = 0; queue < keeper->queue_count; queue++)
            if (!ot_vclock_raise(&keeper->seen, queue,
                                 vclock_get(&keeper->queues[queue].clock, queue)))
                return false;
        break;
    }
    return true;
}
