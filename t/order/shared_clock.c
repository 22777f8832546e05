/* Shared clocks against plain arrays, under seeded random steps. */
#include "order/shared_clock.h"
#include "support/random.h"
#include "support/tap.h"

#include <string.h>

enum { CLOCKS = 6, QUEUES = 5000, STEPS = 4000 };

static struct shared_clock clocks[CLOCKS];
static uint64_t plain[CLOCKS][QUEUES];

static void take_step(uint64_t *seed, int64_t to, int64_t from)
{
    int64_t choice = random_between(seed, 0, 9);
    if (choice == 0) {
        ot_shared_clock_release(&clocks[to]);
        memset(plain[to], 0, sizeof plain[to]);
    } else if (choice == 1) {
        ot_shared_clock_assign(&clocks[to], clocks[from]);
        memmove(plain[to], plain[from], sizeof plain[to]);
    } else if (choice < 4) {
        ot_shared_clock_merge(&clocks[to], clocks[from]);
        for (int queue = 0; queue < QUEUES; queue++)
            if (plain[to][queue] < plain[from][queue])
                plain[to][queue] = plain[from][queue];
    } else {
        /* Low queues are as likely as high ones, so that trees of all heights meet. */
        int64_t queue = random_between(seed, 0, QUEUES - 1) >> random_between(seed, 0, 12);
        uint64_t tick = (uint64_t)random_between(seed, 1, 1000);
        ot_shared_clock_raise(&clocks[to], (uint32_t)queue, tick);
        plain[to][queue] = tick > plain[to][queue] ? tick : plain[to][queue];
    }
}

int main(void)
{
    struct clock_mirror mirror = {0};
    uint64_t seed = 1;
    bool ticks_agree = true, mirrors_agree = true, orders_agree = true;
    for (int step = 0; step < STEPS; step++) {
        take_step(&seed, random_between(&seed, 0, CLOCKS - 1),
                  random_between(&seed, 0, CLOCKS - 1));
        int64_t a = random_between(&seed, 0, CLOCKS - 1), b = random_between(&seed, 0, CLOCKS - 1);
        ot_clock_mirror_show(&mirror, clocks[a]);
        bool includes = true;
        for (uint32_t queue = 0; queue < QUEUES; queue++) {
            ticks_agree &= ot_shared_clock_get(clocks[a], queue) == plain[a][queue];
            mirrors_agree &= vclock_get(&mirror.plain, queue) == plain[a][queue];
            includes &= plain[a][queue] >= plain[b][queue];
        }
        orders_agree &= ot_shared_clock_includes(clocks[a], clocks[b]) == includes;
    }
    tap_ok(ticks_agree, "a change to one clock never shows in those that it shares parts with");
    tap_ok(mirrors_agree, "a mirror shows each clock in turn");
    tap_ok(orders_agree, "a clock includes another just if it does in every queue");
    for (int i = 0; i < CLOCKS; i++)
        ot_shared_clock_release(&clocks[i]);
    ot_shared_clock_release(&mirror.shown);
    ot_vclock_release(&mirror.plain);
    return tap_done();
}
