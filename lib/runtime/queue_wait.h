/* Makes one queue wait for another, on any device. The queues are locked. */
#ifndef OT_RUNTIME_QUEUE_WAIT_H
#define OT_RUNTIME_QUEUE_WAIT_H

#include "runtime/queue.h"

/* Makes the device run the queue's later work after a fence of any device. It changes no clock. */
bool ot_queue_wait(struct queue *queue, struct runtime *source, struct backend_fence *fence);
/* The same, after all of `other`'s work. */
bool ot_queue_order_after(struct queue *queue, struct queue *other, call_site site);

#endif
