#include "check/races.h"

#include <string.h>

bool ot_settle_races(struct race_query *queries, size_t count, struct viewpoint now,
                     race_settler *settle, void *context)
{
    while (count) {
        struct race_query *latest = queries;
        for (size_t i = 1; i < count; i++)
            if (queries[i].tick > latest->tick)
                latest = &queries[i];
        /* The order that was added since a query's last search may have changed its answer. */
        struct conflict conflict;
        enum race_outcome outcome = RACE_STANDS;
        if (ot_history_find_conflict(latest->history, latest->region, latest->writes, now,
                                     &conflict)) {
            if (conflict.access.tick != latest->tick) {
                latest->tick = conflict.access.tick;
                continue;
            }
            outcome = settle(context, latest, &conflict);
        }
        if (outcome == RACE_FAILED)
            return false;
        if (outcome == RACE_STANDS)
            memmove(latest, latest + 1, (size_t)(queries + --count - latest) * sizeof *latest);
    }
    return true;
}
