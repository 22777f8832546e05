#include "page_guard.h"

#include "core/index_map.h"

#include <stdatomic.h>
#include <time.h>

enum {
    SHARE_DIVISOR = 25,           /* of the time that passes */
    MAX_SAVED = 50 * 1000 * 1000, /* nanoseconds */
    FOR_NEW_SITE = 10 * 1000 * 1000,
};

/* When all that has been spent is earned. */
static _Atomic int64_t earned_at;

int64_t ot_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t saved(int64_t now)
{
    if (earned_at < now)
        earned_at = now;
    return MAX_SAVED - (earned_at - now) / SHARE_DIVISOR;
}

bool ot_has_allowance(void)
{
    return saved(ot_nanoseconds()) > 0;
}

void ot_spend_allowance(int64_t nanoseconds)
{
    earned_at += nanoseconds * SHARE_DIVISOR;
}

uint32_t ot_grant_allowance(call_site site)
{
    static struct index_map count_of_site;
    uint32_t *count = index_map_at(&count_of_site, site);
    if (!count || *count != NO_INDEX)
        return count && *count < NO_INDEX - 1 ? ++*count : NO_INDEX;
    int64_t lacking = FOR_NEW_SITE - saved(ot_nanoseconds());
    if (lacking > 0)
        ot_spend_allowance(-lacking);
    return *count = 0;
}
