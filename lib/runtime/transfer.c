#include "runtime/transfer.h"

#include "runtime/bridge.h"
#include "runtime/queue_wait.h"
#include "runtime/workspace.h"

/* With more than this on its way between devices, a send waits. */
#define MAX_BYTES_IN_TRANSIT (INT64_C(64) << 20)

static struct backlog bytes_in_transit;

static void free_parcel(void *data, size_t bytes)
{
    ot_free(data);
    bytes_in_transit.size -= (int64_t)bytes;
}

void ot_drop_parcel(void)
{
    struct parcel *parcel = &ot_workspace.parcel;
    if (!parcel->data)
        return;
    parcel->sender->runtime->backend->fence_await(parcel->filled);
    parcel->sender->runtime->backend->fence_release(parcel->filled);
    free_parcel(parcel->data, parcel->bytes);
    parcel->data = NULL;
}

bool ot_send(struct queue *queue, const struct queue *receiver, struct backend_buffer *buffer,
             size_t offset, size_t bytes)
{
    ot_drop_parcel();
    ot_workspace.parcel = (struct parcel){queue, buffer, offset, bytes, NULL, NULL};
    if (are_peers(queue->runtime, receiver->runtime))
        return true;
    ot_await_backlog(&bytes_in_transit, MAX_BYTES_IN_TRANSIT);
    void *data = ot_alloc(bytes);
    struct backend_fence *filled =
        data ? queue->runtime->backend->download(queue->backend_queue, buffer, offset, data, bytes)
             : NULL;
    if (!filled) {
        ot_free(data);
        return false;
    }
    bytes_in_transit.size += (int64_t)bytes;
    ot_workspace.parcel.data = data;
    ot_workspace.parcel.filled = filled;
    return true;
}

/* The receiver does the sender's reading too, so the sender's later work must come after it. */
static bool receive_from_peer(struct queue *queue, const struct parcel *parcel,
                              struct backend_buffer *buffer, size_t offset)
{
    struct peer_copy copy = {.source = parcel->sender->runtime->device,
                             .from = parcel->buffer,
                             .to = buffer,
                             .from_offset = parcel->offset,
                             .to_offset = offset,
                             .bytes = parcel->bytes};
    return queue->runtime->backend->copy_across(queue->backend_queue, &copy) &&
           ot_queue_order_after(parcel->sender, queue, 0);
}

bool ot_receive(struct queue *queue, struct backend_buffer *buffer, size_t offset)
{
    const struct backend *backend = queue->runtime->backend;
    struct parcel parcel = ot_workspace.parcel;
    if (!parcel.data)
        return receive_from_peer(queue, &parcel, buffer, offset);
    struct crossing *cleanup = ot_bridge_reserve(queue);
    if (!cleanup || !ot_bridge_wait(queue, parcel.sender->runtime, parcel.filled)) {
        ot_free(cleanup);
        return false;
    }
    ot_workspace.parcel.data = NULL;
    parcel.sender->runtime->backend->fence_release(parcel.filled);
    struct backend_fence *done =
        backend->upload_in_order(queue->backend_queue, buffer, offset, parcel.data, parcel.bytes);
    struct backend_fence *end = done ? ot_bridge_record(queue) : NULL;
    if (end)
        backend->fence_release(done);
    /* The bridge does this after the wait, so the download is over even if the upload failed. */
    ot_bridge_do_after(queue, cleanup, end ? end : done, free_parcel, parcel.data, parcel.bytes);
    return end;
}
