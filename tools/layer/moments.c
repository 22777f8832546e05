/* A lane's clock is kept once for all its accesses between two waits, and only the latest few are.
 * A mend with an older access orders less, so a race that follows from it is reported too. */
#include "command.h"

enum { KEPT_MOMENTS = 64 };

struct moment {
    uint64_t first_tick;
    struct vclock clock;
};

struct moments {
    struct moment ring[KEPT_MOMENTS];
    uint64_t count;
};

static ARRAY(struct moments) lanes[MENDED_VIEWS];

void ot_note_moment(enum view view, uint32_t lane, const struct vclock *clock)
{
    while (lanes[view].count <= lane)
        if (!ARRAY_PUSH(lanes[view], (struct moments){0}))
            return;
    struct moments *moments = &lanes[view].items[lane];
    const struct vclock *latest = &moments->ring[(moments->count - 1) % KEPT_MOMENTS].clock;
    for (uint32_t other = 0; other < clock->ticks.count; other++) {
        if (other != lane && vclock_get(clock, other) != vclock_get(latest, other)) {
            struct moment *moment = &moments->ring[moments->count++ % KEPT_MOMENTS];
            moment->first_tick = vclock_get(clock, lane);
            ot_vclock_copy(&moment->clock, clock);
            return;
        }
    }
}

bool ot_follow_moment(enum view view, uint32_t lane, uint64_t tick, struct vclock *clock)
{
    const struct moments *moments = lane < lanes[view].count ? &lanes[view].items[lane] : NULL;
    for (uint64_t age = 1; moments && age <= moments->count && age <= KEPT_MOMENTS; age++) {
        const struct moment *moment = &moments->ring[(moments->count - age) % KEPT_MOMENTS];
        if (moment->first_tick <= tick)
            return ot_vclock_merge(clock, &moment->clock) && ot_vclock_raise(clock, lane, tick);
    }
    return ot_vclock_raise(clock, lane, tick);
}
