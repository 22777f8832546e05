/* The allowance is in processor time, so a busy machine neither adds to it nor uses it up. */
#include "page_guard.h"

#include "core/arithmetic.h"
#include "core/index_map.h"

#include <stdatomic.h>
#include <time.h>

enum {
    SHARE_DIVISOR = 25,            /* of the time that the process uses */
    MAX_SAVED = 100 * 1000 * 1000, /* nanoseconds */
    FOR_NEW_SITE = 10 * 1000 * 1000,
};

static _Atomic int64_t saved = MAX_SAVED, last_paid_at;
static atomic_bool has_lacked;

static int64_t nanoseconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t ot_thread_nanoseconds(void)
{
    return nanoseconds_of(CLOCK_THREAD_CPUTIME_ID);
}

bool ot_has_allowance(void)
{
    if (saved > 0)
        return true;
    int64_t now = nanoseconds_of(CLOCK_PROCESS_CPUTIME_ID);
    saved = min_i64(MAX_SAVED, saved + (now - atomic_exchange(&last_paid_at, now)) / SHARE_DIVISOR);
    if (saved > 0)
        return true;
    has_lacked = true;
    return false;
}

bool ot_has_lacked_allowance(void)
{
    return has_lacked;
}

void ot_spend_allowance(int64_t nanoseconds)
{
    saved -= nanoseconds;
}

uint32_t ot_grant_allowance(call_site site)
{
    static struct index_map count_of_site;
    uint32_t *count = index_map_at(&count_of_site, site);
    if (!count || *count != NO_INDEX)
        return count && *count < NO_INDEX - 1 ? ++*count : NO_INDEX;
    saved = max_i64(saved, FOR_NEW_SITE);
    return *count = 0;
}
