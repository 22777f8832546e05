/* Gives a freed stream's queue to a new stream, where that can change no verdict.
 *
 * Whatever comes after the new stream's work seems to come after the old one's too. That is
 * harmless if the old work was seen to finish, if the new stream starts by waiting for it, or if no
 * history still holds one of its accesses. */
#ifndef OT_RUNTIME_QUEUE_REUSE_H
#define OT_RUNTIME_QUEUE_REUSE_H

#include "runtime/run.h"

/* The queues before this are reused only when idle, so a program with few streams pays nothing. */
enum { FIRST_WATCHED_QUEUE = 64 };

/* Gives a queue to each new stream of the plan that starts with a wait. */
bool ot_take_queues_after_waits(const struct plan *plan, const struct bindings *bindings);

/* The clock of the stream that had the locked queue at that tick, as it is now or was at its end.
 */
const struct vclock *ot_clock_of_stream_at(const struct queue *queue, uint64_t tick);

/* For a plan that has added its accesses to the histories. No storage is latched. */
void ot_watch_histories(const struct plan *plan, const struct bindings *bindings);
/* For a storage that is going, and whose block says that it is watched. */
void ot_unwatch_history(struct block *block);

#endif
