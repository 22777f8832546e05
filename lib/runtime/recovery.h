/* What the runtime does when a back end fails in the middle of a run. */
#ifndef OT_RUNTIME_RECOVERY_H
#define OT_RUNTIME_RECOVERY_H

#include "runtime/queue.h"

/* Some drivers give a buffer its memory only at its first use. So a launch that finds no room is
 * tried again, once the cached blocks are given back. */
bool ot_launch_with_room(struct queue *queue, const struct launch *launch);

/* A run moves the clocks before it queues its waits. If it fails, they claim an order that the
 * device knows nothing of, and that comes true only when all queued work has finished. These two
 * are called with no queue locked. */
void ot_note_failed_run(void);
/* Comes before anything that relies on the clocks. False if the work cannot be awaited. */
bool ot_settle_failed_runs(void);

#endif
