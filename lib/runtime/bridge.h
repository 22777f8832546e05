/* Where a driver cannot wait for another device's fence, a gate holds the waiting queue back, and a
 * thread of that queue's own opens it once the fence is reached. The caller never waits.
 *
 * A driver may block all its callers until a gate opens. So that thread gets its fences as signals
 * where the back end has them, and a gate is handed to it with no driver call in between. */
#ifndef OT_RUNTIME_BRIDGE_H
#define OT_RUNTIME_BRIDGE_H

#include "runtime/queue.h"

typedef void bridge_action(void *data, size_t bytes);

/* These are called with the queue locked. */
bool ot_bridge_wait(struct queue *queue, struct runtime *source, struct backend_fence *fence);
/* Makes the room that ot_bridge_do_after needs, which then cannot fail. */
struct crossing *ot_bridge_reserve(struct queue *queue);
/* A fence for the queue's end that the queue's thread may await. */
struct backend_fence *ot_bridge_record(struct queue *queue);
/* Runs the action after the queue's earlier waits, and after a fence from ot_bridge_record, which
 * it takes. The fence may be null. */
void ot_bridge_do_after(struct queue *queue, struct crossing *room, struct backend_fence *fence,
                        bridge_action *action, void *data, size_t bytes);

/* One further thread, for which no queue waits, does these in the order in which it gets them. */
bool ot_await_aside(struct queue *queue);
struct crossing *ot_crossing_new(void);
void ot_do_aside(struct crossing *room, bridge_action *action, void *data);

/* Fails, once, if one of those threads has found that a device failed. */
bool ot_check_bridges(void);

#endif
