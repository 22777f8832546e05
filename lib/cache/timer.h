/* The tuner of OPTRACE_TUNE=1. It times the candidates on the device, and keeps the best one's
 * number in the disk cache. */
#ifndef OT_CACHE_TIMER_H
#define OT_CACHE_TIMER_H

#include "plan/tuner.h"
#include "runtime/run.h"

struct timer {
    struct tuner tuner;
    const struct bindings *bindings; /* of the graph that is being planned */
};

struct timer ot_timer(const struct bindings *bindings);

#endif
