/* A chain's clock is kept once for all its commands between two waits, and only the latest few are.
 * A race with an older access then adds less order, so one that follows from it is reported too. */
#include "command.h"

#include <string.h>

enum { KEPT_MOMENTS = 64 };

struct moment {
    uint64_t first_tick;
    struct shared_clock clock;
};

struct moments {
    ARRAY(struct moment) list;
};

static ARRAY(struct moments) chains;

void ot_note_moment(const struct command *command)
{
    struct shared_clock clock = command->before[VIEW_FIXED];
    if (!clock.root)
        return;
    while (chains.count <= command->chain)
        if (!ARRAY_PUSH(chains, (struct moments){0}))
            return;
    struct moments *moments = &chains.items[command->chain];
    if (moments->list.count &&
        moments->list.items[moments->list.count - 1].clock.root == clock.root)
        return;
    if (moments->list.count == KEPT_MOMENTS) {
        ot_shared_clock_release(&moments->list.items[0].clock);
        memmove(moments->list.items, moments->list.items + 1,
                --moments->list.count * sizeof(struct moment));
    }
    if (ARRAY_PUSH(moments->list, (struct moment){.first_tick = command->tick}))
        ot_shared_clock_assign(&moments->list.items[moments->list.count - 1].clock, clock);
}

bool ot_follow_moment(uint32_t chain, uint64_t tick, struct shared_clock *clock)
{
    for (uint32_t i = chain < chains.count ? chains.items[chain].list.count : 0; i-- > 0;) {
        const struct moment *moment = &chains.items[chain].list.items[i];
        if (moment->first_tick <= tick)
            return ot_shared_clock_merge(clock, moment->clock) &&
                   ot_shared_clock_raise(clock, chain, tick);
    }
    return ot_shared_clock_raise(clock, chain, tick);
}
