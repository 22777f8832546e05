/* A stream is an in-order queue. A record is the event of its last command, and a wait joins the
 * wait list of its next one, so neither costs a command of its own. On a queue that is shared with
 * the program both do, since its commands may come at any time. */
#include "opencl.h"

#include "core/patience.h"

#include <CL/cl_ext.h>

enum { COMMANDS_PER_MILESTONE = 1024, MAX_AHEAD = MILESTONES * COMMANDS_PER_MILESTONE };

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
    queue->loop_watch = device->loop_watch;
    queue->queue =
        priority && device->takes_priorities
            ? clCreateCommandQueueWithProperties(device->context, device->id, properties, &status)
            : clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &status);
    queue->own_queue = queue->queue;
    queue->keeps_times = true;
    if (opencl_ok(status, "clCreateCommandQueue"))
        return queue;
    ot_free(queue);
    return NULL;
}

static bool is_pending(cl_event event)
{
    cl_int state;
    return clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL) ==
               CL_SUCCESS &&
           state > CL_COMPLETE;
}

static void drop_passed_milestones(struct pace *pace)
{
    for (unsigned i = 0; i < MILESTONES; i++) {
        cl_event *milestone = &pace->milestones[(pace->oldest + i) % MILESTONES];
        if (!*milestone)
            continue;
        if (is_pending(*milestone))
            return;
        clReleaseEvent(*milestone);
        *milestone = NULL;
        pace->grace = 0;
    }
}

/* A driver takes commands without end, so a host that never waits would fill its memory with them.
 * It waits for the oldest milestone before it sets a new one. A failure shows at the next blocking
 * call. */
static void keep_pace(struct backend_queue *queue)
{
    struct pace *pace = &queue->pace;
    if (++pace->since_newest < COMMANDS_PER_MILESTONE + pace->grace)
        return;
    drop_passed_milestones(pace);
    cl_event *oldest = &pace->milestones[pace->oldest];
    if (*oldest) {
        struct patience patience = {0};
        bool is_moving = true;
        clFlush(queue->queue);
        while (is_moving && is_pending(*oldest))
            is_moving = ot_keep_waiting(&patience);
        pace->grace = is_moving ? 0 : 2 * pace->grace + MAX_AHEAD;
        clReleaseEvent(*oldest);
    }
    *oldest = clRetainEvent(queue->last) == CL_SUCCESS ? queue->last : NULL;
    pace->oldest = (pace->oldest + 1) % MILESTONES;
    pace->since_newest = 0;
}

bool ot_opencl_enqueued(struct backend_queue *queue, const cl_event *event)
{
    while (queue->wait_count)
        clReleaseEvent(queue->waits[--queue->wait_count]);
    if (queue->last)
        clReleaseEvent(queue->last);
    queue->last = *event;
    queue->is_used = queue->needs_flush = true;
    keep_pace(queue);
    return true;
}

static bool enqueue_barrier(struct backend_queue *queue)
{
    cl_event event;
    return keep_order(queue) &&
           OPENCL(clEnqueueBarrierWithWaitList, queue->queue, ORDER(queue, event)) &&
           ot_opencl_enqueued(queue, &event);
}

bool ot_opencl_launch(struct backend_queue *queue, const struct launch *launch)
{
    cl_event event;
    return keep_order(queue) && ot_opencl_enqueue_kernel(queue, launch, &event) &&
           ot_opencl_enqueued(queue, &event);
}

/* Commands that the library does not queue itself need a barrier to come after the rest. */
static bool make_way(struct backend_queue *queue)
{
    return queue->wait_count ? enqueue_barrier(queue) : keep_order(queue);
}

/* The next record then takes a command of its own. */
static void forget_end(struct backend_queue *queue)
{
    if (queue->last)
        clReleaseEvent(queue->last);
    queue->last = NULL;
}

bool ot_opencl_call_native(struct backend_queue *queue, native_caller *call, const void *argument)
{
    if (!make_way(queue))
        return false;
    forget_end(queue);
    queue->is_used = queue->needs_flush = true;
    return call(queue->queue, argument);
}

bool ot_opencl_submit(struct backend_queue *queue)
{
    if ((queue->is_shared && !make_way(queue)) ||
        (queue->needs_flush && !OPENCL(clFlush, queue->queue)))
        return false;
    queue->needs_flush = false;
    return true;
}

/* Our own queue always keeps times, and is idle while the program's stands in for it. */
static struct backend_fence *time_on_own_queue(struct backend_queue *queue)
{
    cl_event event;
    if (!OPENCL(clEnqueueMarkerWithWaitList, queue->own_queue, 1, &queue->last, &event))
        return NULL;
    if (OPENCL(clFlush, queue->own_queue))
        return (struct backend_fence *)event;
    clReleaseEvent(event);
    return NULL;
}

/* An event must be flushed before anything waits for it or polls it. */
struct backend_fence *ot_opencl_record(struct backend_queue *queue, bool timed)
{
    bool needs_command = timed || queue->wait_count || !queue->last || queue->is_shared;
    if ((needs_command && !enqueue_barrier(queue)) || !ot_opencl_submit(queue))
        return NULL;
    if (timed && !queue->keeps_times)
        return time_on_own_queue(queue);
    return OPENCL(clRetainEvent, queue->last) ? (struct backend_fence *)queue->last : NULL;
}

bool ot_opencl_wait(struct backend_queue *queue, struct backend_fence *fence)
{
    cl_event event = (cl_event)fence;
    bool is_known = event == queue->last;
    for (cl_uint i = 0; i < queue->wait_count; i++)
        is_known |= queue->waits[i] == event;
    if (is_known)
        return true;
    if ((queue->wait_count == MAX_WAITS && !enqueue_barrier(queue)) ||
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

/* Makes what comes next, on whichever queue, wait for all that this one holds. */
static bool leave_native_queue(struct backend_queue *queue)
{
    if (!queue->is_used && !queue->is_shared)
        return true;
    struct backend_fence *end = ot_opencl_record(queue, false);
    if (!end)
        return false;
    forget_end(queue);
    queue->waits[queue->wait_count++] = (cl_event)end;
    return true;
}

static void move_to(struct backend_queue *queue, cl_command_queue native,
                    cl_command_queue_properties properties)
{
    queue->queue = native;
    queue->is_used = queue->needs_flush = false;
    queue->is_out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    queue->keeps_times = properties & CL_QUEUE_PROFILING_ENABLE;
}

void *ot_opencl_queue_share(struct backend_queue *queue, void *native)
{
    if (native && native != queue->queue) {
        cl_command_queue_properties properties;
        if (!OPENCL(clGetCommandQueueInfo, native, CL_QUEUE_PROPERTIES, sizeof properties,
                    &properties, NULL) ||
            !leave_native_queue(queue) || !OPENCL(clRetainCommandQueue, native))
            return NULL;
        move_to(queue, native, properties);
    }
    queue->is_shared = true;
    if (ot_opencl_submit(queue))
        return queue->queue;
    ot_opencl_queue_unshare(queue);
    return NULL;
}

void ot_opencl_queue_unshare(struct backend_queue *queue)
{
    queue->is_used = true;
    if (queue->queue != queue->own_queue) {
        if (!leave_native_queue(queue))
            clFinish(queue->queue);
        clReleaseCommandQueue(queue->queue);
        move_to(queue, queue->own_queue, CL_QUEUE_PROFILING_ENABLE);
    }
    forget_end(queue);
    queue->is_shared = false;
}
