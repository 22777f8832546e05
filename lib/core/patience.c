#include "core/patience.h"

#include "core/arithmetic.h"

#include <time.h>

#define SECOND_NS INT64_C(1000000000)

enum { SHORT_SECONDS = 2, LONG_SECONDS = 30, MIN_NAP_NS = 20000, MAX_NAP_NS = 1000000 };

atomic_long ot_outside_holds;

bool ot_keep_waiting(struct patience *patience)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = time.tv_sec * SECOND_NS + time.tv_nsec;
    if (!patience->start_ns)
        patience->start_ns = now;
    int64_t waited = now - patience->start_ns;
    bool is_short = ot_outside_holds && !patience->is_last_resort;
    if (waited > (is_short ? SHORT_SECONDS : LONG_SECONDS) * SECOND_NS)
        return false;
    /* The naps grow, so that a long wait leaves the CPU to the kernels. */
    int64_t nap = min_i64(MIN_NAP_NS + waited / 4, MAX_NAP_NS);
    nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    return true;
}

void ot_await_backlog(struct backlog *backlog, int64_t limit)
{
    struct patience patience = {0};
    int64_t size = backlog->size;
    if (size <= limit && backlog->granted)
        backlog->granted = 0;
    while (size > max_i64(limit, backlog->granted)) {
        if (!ot_keep_waiting(&patience))
            backlog->granted = 2 * size;
        int64_t earlier = size;
        size = backlog->size;
        if (size < earlier)
            patience = (struct patience){0};
    }
}
