/* The race driver of the library, the text format and the OpenCL layer. It finds the earlier
 * accesses that conflict with a step and that nothing orders. The caller decides what each race
 * means: it may report it, add the missing order, or let it stand. */
#ifndef OT_CHECK_RACES_H
#define OT_CHECK_RACES_H

#include "order/history.h"

/* One access of the step, and one history to look for its conflicts in. */
struct race_query {
    const struct history *history;
    const struct region *region;
    bool writes;
    uint32_t tag;  /* the caller's own */
    uint64_t tick; /* the driver's own */
};

enum race_outcome {
    RACE_ORDERED, /* the viewpoint now includes the earlier access, so the search goes on */
    RACE_STANDS,  /* nothing more is asked of this query */
    RACE_FAILED,  /* nor of any other */
};

typedef enum race_outcome race_settler(void *context, struct race_query *query,
                                       const struct conflict *conflict);

/* The slow half of check_races, for queries that each have a conflict at their tick. */
bool ot_settle_races(struct race_query *queries, size_t count, struct viewpoint now,
                     race_settler *settle, void *context);

/* Settles the conflict with the highest tick first: a wait for it may order the others, so one
 * missing wait gives one race. Reorders the queries. False if `settle` failed. */
static ALWAYS_INLINE bool check_races(struct race_query *queries, size_t count,
                                      struct viewpoint now, race_settler *settle, void *context)
{
    size_t racing = 0;
    for (size_t i = 0; i < count; i++) {
        struct conflict conflict;
        if (ot_history_find_conflict(queries[i].history, queries[i].region, queries[i].writes, now,
                                     &conflict)) {
            queries[racing] = queries[i];
            queries[racing++].tick = conflict.access.tick;
        }
    }
    return racing == 0 || ot_settle_races(queries, racing, now, settle, context);
}

/* The same for one access, which costs only the search if there is no race. */
static ALWAYS_INLINE bool check_access_for_races(const struct history *history,
                                                 const struct region *region, bool writes,
                                                 struct viewpoint now, race_settler *settle,
                                                 void *context)
{
    struct conflict conflict;
    return !ot_history_find_conflict(history, region, writes, now, &conflict) ||
           ot_settle_races(&(struct race_query){history, region, writes, 0, conflict.access.tick},
                           1, now, settle, context);
}

#endif
