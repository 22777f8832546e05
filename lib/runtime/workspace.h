/* What a thread keeps from run to run, so that a replay allocates nothing, and the locks that its
 * run holds. A thread is in one run at a time: a step must not call the library. */
#ifndef OT_RUNTIME_WORKSPACE_H
#define OT_RUNTIME_WORKSPACE_H

#include "runtime/flow.h"
#include "runtime/transfer.h"

struct workspace {
    ARRAY(struct queue *) queues; /* the plan's, then those that a repair needs */
    struct queue *wanted_queue;   /* a repair needs it, and another thread has it */
    ARRAY(struct block *) blocks; /* for each of the plan's buffers */
    ARRAY(struct backend_buffer *) launch_buffers;
    ARRAY(unsigned char) launch_values;
    ARRAY(struct vclock) trial_clocks;
    struct parcel parcel;
    struct flow_run flow;
    struct vclock seen;
    uint64_t seen_version;
};

extern _Thread_local struct workspace ot_workspace;

void ot_workspace_leave_thread(void);

/* The thread's copy of all that the process has seen finish, brought up to date; or null. */
const struct vclock *ot_seen(void);

/* Starts the list of queues with those of the streams. */
bool ot_list_queues(const struct bindings *bindings);
void ot_lock_queues(void);
void ot_unlock_queues(void);
/* Locks one more queue until the run ends. If another thread has it, this gives false with no
 * error, and it becomes the wanted queue. */
bool ot_lock_further_queue(struct queue *queue);

/* Takes the latches of the events, and of the storages that outlast the plan. */
void ot_latch_objects(const struct plan *plan, const struct bindings *bindings);
void ot_unlatch_storages(const struct plan *plan, const struct bindings *bindings);
void ot_unlatch_events(const struct bindings *bindings);

#endif
