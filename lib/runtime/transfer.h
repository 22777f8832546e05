/* Copies between devices, through the host's memory and with no wait on the host. A send is
 * followed by its receive before the next send, and both are called with their lanes locked. */
#ifndef OT_RUNTIME_TRANSFER_H
#define OT_RUNTIME_TRANSFER_H

#include "runtime/lane.h"

/* What a run has sent and not yet received. */
struct parcel {
    struct runtime *source;
    struct backend_fence *filled;
    void *data; /* null if there is none */
    size_t bytes;
};

bool ot_send(struct lane *lane, struct backend_buffer *buffer, size_t offset, size_t bytes);
bool ot_receive(struct lane *lane, struct backend_buffer *buffer, size_t offset);
/* For a send whose receive has failed. */
void ot_drop_parcel(void);

#endif
