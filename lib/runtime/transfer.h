/* Copies between devices, with no wait on the host. Unless they are peers, the data passes through
 * its memory. A send is followed by a wait for the sender and then by its receive, before the next
 * send. Both queues are locked. */
#ifndef OT_RUNTIME_TRANSFER_H
#define OT_RUNTIME_TRANSFER_H

#include "runtime/queue.h"

/* What a run has sent and not yet received. */
struct parcel {
    struct queue *sender;
    struct backend_buffer *buffer;
    size_t offset, bytes;
    void *data; /* null if nothing is on its way to the host */
    struct backend_fence *filled;
};

bool ot_send(struct queue *queue, const struct queue *receiver, struct backend_buffer *buffer,
             size_t offset, size_t bytes);
bool ot_receive(struct queue *queue, struct backend_buffer *buffer, size_t offset);
/* For a send whose receive has failed. */
void ot_drop_parcel(void);

#endif
