/* Copies between the host and a buffer. */
#include "opencl.h"

#include "core/patience.h"

/* Below this, a second copy costs less than waiting for the driver's thread. */
enum { FEWEST_AWAITED_BYTES = 256 << 10 };

/* With more host copies than this still on their way, an upload waits for the device. */
#define MAX_STAGED_BYTES (INT64_C(64) << 20)

static struct backlog staged_bytes;

static bool enqueue_copy(struct backend_queue *queue, const struct transfer *copy, cl_bool blocks)
{
    cl_mem buffer = (cl_mem)copy->buffer;
    cl_event event;
    return keep_order(queue) &&
           (copy->is_upload ? OPENCL(clEnqueueWriteBuffer, queue->queue, buffer, blocks,
                                     copy->offset, copy->bytes, copy->host, ORDER(queue, event))
                            : OPENCL(clEnqueueReadBuffer, queue->queue, buffer, blocks,
                                     copy->offset, copy->bytes, copy->host, ORDER(queue, event))) &&
           ot_opencl_enqueued(queue, &event);
}

bool ot_opencl_transfer(struct backend_queue *queue, const struct transfer *transfer)
{
    return enqueue_copy(queue, transfer, CL_FALSE);
}

struct staged {
    void *data;
    size_t bytes;
};

static void CL_CALLBACK free_staged(cl_event event, cl_int status, void *argument)
{
    (void)event, (void)status;
    struct staged *staged = argument;
    staged_bytes.size -= (int64_t)staged->bytes;
    ot_free(staged->data);
    ot_free(staged);
}

/* A blocking write would wait for all that the queue holds. */
bool ot_opencl_upload(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                      void *data, size_t bytes)
{
    /* A trace submits its uploads only at its end. */
    if (staged_bytes.size > MAX_STAGED_BYTES && !ot_opencl_submit(queue)) {
        ot_free(data);
        return false;
    }
    ot_await_backlog(&staged_bytes, MAX_STAGED_BYTES);
    struct staged *staged = ot_alloc(sizeof *staged);
    if (!staged ||
        !ot_opencl_transfer(queue, &(struct transfer){buffer, offset, bytes, data, true})) {
        ot_free(staged);
        ot_free(data);
        return false;
    }
    cl_event event = queue->last;
    *staged = (struct staged){data, bytes};
    staged_bytes.size += (int64_t)bytes;
    if (clSetEventCallback(event, CL_COMPLETE, free_staged, staged) == CL_SUCCESS)
        return true;
    bool ok = ot_opencl_await((struct backend_fence *)event);
    free_staged(event, CL_COMPLETE, staged);
    return ok;
}

static bool is_complete(cl_event event)
{
    cl_int state;
    return clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL) ==
               CL_SUCCESS &&
           state == CL_COMPLETE;
}

static bool is_idle(const struct backend_queue *queue)
{
    bool idle = !queue->is_shared && (queue->last ? is_complete(queue->last) : !queue->is_used);
    for (cl_uint i = 0; idle && i < queue->wait_count; i++)
        idle = is_complete(queue->waits[i]);
    return idle;
}

/* On an idle queue a blocking write waits for nothing but itself, and so needs no staging. */
bool ot_opencl_upload_lent(struct backend_queue *queue, struct backend_buffer *buffer,
                           size_t offset, const void *data, size_t bytes)
{
    if (bytes >= FEWEST_AWAITED_BYTES && is_idle(queue))
        return enqueue_copy(queue, &(struct transfer){buffer, offset, bytes, (void *)data, true},
                            CL_TRUE);
    void *copy = ot_duplicate(data, bytes);
    return copy && ot_opencl_upload(queue, buffer, offset, copy, bytes);
}

static struct backend_fence *fenced(struct backend_queue *queue, const struct transfer *transfer)
{
    if (!ot_opencl_transfer(queue, transfer))
        return NULL;
    struct backend_fence *fence = ot_opencl_record(queue, false);
    if (!fence)
        clFinish(queue->queue); /* the host's memory must not be used after the call returns */
    return fence;
}

struct backend_fence *ot_opencl_upload_in_order(struct backend_queue *queue,
                                                struct backend_buffer *buffer, size_t offset,
                                                const void *data, size_t bytes)
{
    return fenced(queue, &(struct transfer){buffer, offset, bytes, (void *)data, true});
}

struct backend_fence *ot_opencl_download(struct backend_queue *queue, struct backend_buffer *buffer,
                                         size_t offset, void *host, size_t bytes)
{
    return fenced(queue, &(struct transfer){buffer, offset, bytes, host, false});
}
