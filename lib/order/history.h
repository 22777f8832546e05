/* The accesses to one storage that a later one could still race with. */
#ifndef OT_ORDER_HISTORY_H
#define OT_ORDER_HISTORY_H

#include "core/place.h"
#include "order/clock.h"
#include "order/region.h"

/* Verdicts are exact while each queue has at most this many reads, and as many writes, that could
 * still race. Past that, old accesses of one site are folded: see `approximate`. */
enum { HISTORY_EXACT_ENTRIES = 1 << 17 };

struct access {
    uint64_t tick;
    call_site site; /* site, op and stream are the caller's own, kept for its reports */
    uint32_t queue;
    uint32_t stream;
    uint16_t op;
    bool writes;
    /* Optional. If a queue's accesses carry the same epoch, other than 0, no record, wait or sync
     * took the queue's clock between them. A crowded history joins those of one site and op. */
    uint32_t epoch;
};

/* What comes before an access: all that either clock knows. */
struct viewpoint {
    const struct vclock *stream; /* includes the access's own queue */
    const struct vclock *seen;   /* what the process has seen finish; it never goes back */
};

struct conflict {
    struct access access;
    struct region region;
    /* It stands for several old accesses of one site, folded to bound memory. Ordering it orders
     * them all, but the race may not be real. */
    bool approximate;
    bool is_muted; /* see ot_history_mute */
};

/* A null pointer is an empty history. */
struct history;

/* Finds an earlier access that conflicts and does not come before `now`: the one added last, and
 * so the latest of its queue. Asking again after ordering each conflict in turn finds them all. */
bool ot_history_find_conflict(const struct history *history, const struct region *region,
                              bool writes, struct viewpoint now, struct conflict *conflict);

/* Notes an access, raced or not, and drops what can no longer change a verdict.
 * A queue's ticks never fall, but several accesses may share one. False: out of memory. */
bool ot_history_add(struct history **history, const struct region *region,
                    const struct access *access, struct viewpoint now);

/* Makes all the accesses so far `approximate` and `is_muted` as conflicts. Takes null. */
void ot_history_mute(struct history *history);

/* Raises the clock to each queue's latest access. Takes null. False: out of memory. */
bool ot_history_raise_clock(const struct history *history, struct vclock *clock);
/* The number of accesses held. */
uint32_t ot_history_size(const struct history *history);
/* Forgets every access, and keeps only the memory of a short list. */
void ot_history_clear(struct history *history);
void ot_history_free(struct history *history);

#endif
