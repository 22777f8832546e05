/* A stream is an in-order queue. A record is the event of its last command, and a wait joins the
 * wait list of its next one, so neither costs a command of its own. */
#include "opencl.h"

#include <CL/cl_ext.h>
#include <stdatomic.h>

enum { MOST_WAITS = 32, PACE = 1 << 15 };

/* With more host copies than this still on their way, an upload waits for the device. */
#define MOST_STAGED_BYTES ((size_t)256 << 20)

struct backend_queue {
    cl_context context;
    cl_command_queue queue;
    cl_event last; /* null until the first command */
    bool needs_flush;
    cl_event milestone; /* an earlier command, and the number queued since */
    unsigned since_milestone;
    cl_uint wait_count;
    cl_event waits[MOST_WAITS];
};

/* The wait list, and the place for the command's event. */
#define ORDER(queue, event) \
    (queue)->wait_count, (queue)->wait_count ? (queue)->waits : NULL, &(event)

static atomic_size_t staged_bytes;

struct backend_queue *ot_opencl_queue_new(struct device *base, int priority)
{
    struct opencl_device *device = opencl_device(base);
    struct backend_queue *queue = ot_alloc_zeroed(1, sizeof *queue);
    if (!queue)
        return NULL;
    /* Any stream may come to record a timing event. */
    cl_queue_properties properties[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PRIORITY_KHR,
        priority < 0 ? CL_QUEUE_PRIORITY_HIGH_KHR : CL_QUEUE_PRIORITY_LOW_KHR, 0};
    cl_int status;
    queue->context = device->context;
    queue->queue =
        priority && device->takes_priorities
            ? clCreateCommandQueueWithProperties(device->context, device->id, properties, &status)
            : clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &status);
    if (opencl_ok(status, "clCreateCommandQueue"))
        return queue;
    ot_free(queue);
    return NULL;
}

/* A driver takes commands without end, so a host that never waits would fill its memory with them.
 * It is kept at most two paces ahead. A failure shows at the next blocking call. */
static void keep_pace(struct backend_queue *queue)
{
    if (++queue->since_milestone < PACE)
        return;
    if (queue->milestone) {
        clWaitForEvents(1, &queue->milestone);
        clReleaseEvent(queue->milestone);
    }
    queue->milestone = clRetainEvent(queue->last) == CL_SUCCESS ? queue->last : NULL;
    queue->since_milestone = 0;
}

static bool enqueued(struct backend_queue *queue, const cl_event *event)
{
    while (queue->wait_count)
        clReleaseEvent(queue->waits[--queue->wait_count]);
    if (queue->last)
        clReleaseEvent(queue->last);
    queue->last = *event;
    queue->needs_flush = true;
    keep_pace(queue);
    return true;
}

static bool enqueue_barrier(struct backend_queue *queue)
{
    cl_event event;
    return OPENCL(clEnqueueBarrierWithWaitList, queue->queue, ORDER(queue, event)) &&
           enqueued(queue, &event);
}

bool ot_opencl_launch(struct backend_queue *queue, const struct launch *launch)
{
    size_t group[] = {launch->group_size, launch->y.group_size, launch->z.group_size};
    size_t items[] = {group[0] * launch->groups, group[1] * launch->y.groups,
                      group[2] * launch->z.groups};
    cl_uint axes = group[2] ? 3 : group[1] ? 2 : 1;
    cl_event event;
    pthread_mutex_lock(&launch->kernel->lock);
    bool ok = ot_opencl_set_arguments(launch) &&
              OPENCL(clEnqueueNDRangeKernel, queue->queue, launch->kernel->kernel, axes, NULL,
                     items, group, ORDER(queue, event));
    pthread_mutex_unlock(&launch->kernel->lock);
    return ok && enqueued(queue, &event);
}

bool ot_opencl_call_native(struct backend_queue *queue, native_caller *call, const void *argument)
{
    if (queue->wait_count && !enqueue_barrier(queue))
        return false;
    /* The queue's end is no longer known, so the next record takes a command of its own. */
    if (queue->last)
        clReleaseEvent(queue->last);
    queue->last = NULL;
    queue->needs_flush = true;
    return call(queue->queue, argument);
}

struct staged {
    void *data;
    size_t bytes;
};

static void CL_CALLBACK free_staged(cl_event event, cl_int status, void *argument)
{
    (void)event, (void)status;
    struct staged *staged = argument;
    atomic_fetch_sub(&staged_bytes, staged->bytes);
    ot_free(staged->data);
    ot_free(staged);
}

/* A blocking write would wait for all that the queue holds. */
bool ot_opencl_upload(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                      void *data, size_t bytes)
{
    cl_event event;
    struct staged *staged = ot_alloc(sizeof *staged);
    if (!staged || !OPENCL(clEnqueueWriteBuffer, queue->queue, (cl_mem)buffer, CL_FALSE, offset,
                           bytes, data, ORDER(queue, event))) {
        ot_free(staged);
        ot_free(data);
        return false;
    }
    enqueued(queue, &event);
    *staged = (struct staged){data, bytes};
    bool is_crowded = atomic_fetch_add(&staged_bytes, bytes) > MOST_STAGED_BYTES;
    if (!is_crowded && clSetEventCallback(event, CL_COMPLETE, free_staged, staged) == CL_SUCCESS)
        return true;
    bool ok = OPENCL(clWaitForEvents, 1, &event);
    free_staged(event, CL_COMPLETE, staged);
    return ok;
}

bool ot_opencl_submit(struct backend_queue *queue)
{
    if (queue->needs_flush && !OPENCL(clFlush, queue->queue))
        return false;
    queue->needs_flush = false;
    return true;
}

/* An event must be flushed before anything waits for it or polls it. */
struct backend_fence *ot_opencl_record(struct backend_queue *queue, bool timed)
{
    if ((timed || queue->wait_count || !queue->last) && !enqueue_barrier(queue))
        return NULL;
    return ot_opencl_submit(queue) && OPENCL(clRetainEvent, queue->last)
               ? (struct backend_fence *)queue->last
               : NULL;
}

struct backend_fence *ot_opencl_download(struct backend_queue *queue, struct backend_buffer *buffer,
                                         size_t offset, void *host, size_t bytes)
{
    cl_event event;
    if (!OPENCL(clEnqueueReadBuffer, queue->queue, (cl_mem)buffer, CL_FALSE, offset, bytes, host,
                ORDER(queue, event)))
        return NULL;
    enqueued(queue, &event);
    struct backend_fence *fence = ot_opencl_record(queue, false);
    if (!fence)
        clFinish(queue->queue); /* the host's memory must not be written after the call returns */
    return fence;
}

bool ot_opencl_wait(struct backend_queue *queue, struct backend_fence *fence)
{
    cl_event event = (cl_event)fence;
    bool is_known = event == queue->last;
    for (cl_uint i = 0; i < queue->wait_count; i++)
        is_known |= queue->waits[i] == event;
    if (is_known)
        return true;
    if ((queue->wait_count == MOST_WAITS && !enqueue_barrier(queue)) ||
        !OPENCL(clRetainEvent, event))
        return false;
    queue->waits[queue->wait_count++] = event;
    return true;
}

struct backend_gate *ot_opencl_hold(struct backend_queue *queue)
{
    cl_int status;
    cl_event gate = clCreateUserEvent(queue->context, &status);
    if (!opencl_ok(status, "clCreateUserEvent"))
        return NULL;
    if (ot_opencl_wait(queue, (struct backend_fence *)gate))
        return (struct backend_gate *)gate;
    clReleaseEvent(gate);
    return NULL;
}
