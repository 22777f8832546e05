/* A kernel cannot fail, so it notes a bad index in its queue's fault buffer. Each indexing op of
 * each run has a slot of its own there, which settles that op's taint once the op has finished. */
#ifndef OT_RUNTIME_FAULT_H
#define OT_RUNTIME_FAULT_H

#include "runtime/taint.h"

/* These are called with the queue locked, and the second with ot_taint_lock too. */
/* Makes sure that the queue's fault buffer has so many free slots. */
bool ot_reserve_fault_slots(struct queue *queue, uint32_t count);
/* Takes the reference. Gives the slot's place in the buffer, in 64-bit words. */
int32_t ot_take_fault_slot(struct taint *op);
struct backend_buffer *ot_fault_buffer(const struct queue *queue);
/* Now and then settles what has finished, so that a program that never waits keeps few taints. */
void ot_poll_faults(struct queue *queue);

/* Settles the indexing ops that are known to have finished. */
bool ot_settle_finished_faults(void);
bool ot_faults_may_precede(const struct queue *queue);

/* The failed op that data depends on, or null; the taint holds it. The work that has made the data
 * must have finished. The ops of a run that is still under way may be computed again by a later
 * kernel, so only those up to the serial `last_complete` are settled as clean. */
struct taint *ot_find_failure(struct taint *taint, uint64_t last_complete);

#endif
