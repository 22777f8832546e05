/* Vector clocks over a list of actions. An access ticks its queue to its statement's index plus 1.
 *
 * What came before an access is needed long after it, to order a later one behind just that. So a
 * queue's clock is saved, once for all its accesses between two waits. */
#ifndef OT_CHECK_TIMEKEEPER_H
#define OT_CHECK_TIMEKEEPER_H

#include "check/actions.h"
#include "order/clock.h"

enum { MAX_SAVED_TICKS = 1 << 29 };

/* A point in a queue. Zeroed, nothing comes before it. */
struct moment {
    uint32_t saved; /* the other queues' ticks: a place in the pool plus 1, or 0 */
    uint32_t queue, tick;
};

struct queue_time {
    struct vclock clock;
    uint32_t saved;
    bool has_learnt; /* since its clock was saved */
};

struct timekeeper {
    uint32_t queue_count;
    struct queue_time *queues;
    struct moment *events;
    struct vclock seen;   /* by the host */
    ARRAY(uint32_t) pool; /* each saved clock is its length and then its ticks */
};

bool ot_timekeeper_begin(struct timekeeper *keeper, const struct action_list *list);
void ot_timekeeper_release(struct timekeeper *keeper);

/* The end of a queue now. */
bool ot_timekeeper_now(struct timekeeper *keeper, uint32_t queue, struct moment *moment);
/* What a wait waits for. */
bool ot_timekeeper_awaited(struct timekeeper *keeper, const struct action *wait,
                           struct moment *moment);
bool ot_timekeeper_wait(struct timekeeper *keeper, uint32_t queue, struct moment moment);
bool ot_timekeeper_follow(struct timekeeper *keeper, const struct action *action);

static inline uint32_t moment_tick(const struct timekeeper *keeper, struct moment moment,
                                   uint32_t queue)
{
    if (queue == moment.queue)
        return moment.tick;
    return moment.saved && queue < keeper->pool.items[moment.saved - 1]
               ? keeper->pool.items[moment.saved + queue]
               : 0;
}

#endif
