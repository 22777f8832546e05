/* Queues, and the commands that only order others. */
#include "enqueue.h"

#include "channel.h"

enum { MAX_PROPERTIES = 64 };

static void let_go(void *queue)
{
    ot_order_close_queue(queue);
    ot_queue_drop(queue);
}

struct handle_table ot_queues = {.let_go = let_go};

static bool may_run_out_of_order;

bool ot_may_run_out_of_order(void)
{
    return may_run_out_of_order;
}

static cl_command_queue add_queue(cl_command_queue handle, cl_context context,
                                  cl_command_queue_properties asked)
{
    static uint32_t count;
    ot_layer_lock();
    struct queue *queue = handle ? ot_alloc(sizeof *queue) : NULL;
    if (queue) {
        *queue = (struct queue){.references = 1,
                                .number = ++count,
                                .context = context,
                                .is_in_order = !(asked & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
                                .hides_profiling =
                                    ot_layer.timeline && !(asked & CL_QUEUE_PROFILING_ENABLE),
                                .chain = NO_CHAIN};
        may_run_out_of_order |= count > 1 || !queue->is_in_order;
        if (count == 1) {
            ot_layer.worker = ot_channel_send(CHANNEL_WORKER, "");
            ot_record_open();
        }
        ot_timing_add_queue(queue);
        ot_handles_add(&ot_queues, handle, queue);
    }
    ot_layer_unlock();
    return handle;
}

static cl_command_queue CL_API_CALL create_queue(cl_context context, cl_device_id device,
                                                 cl_command_queue_properties asked, cl_int *status)
{
    cl_command_queue_properties given = asked | (ot_layer.timeline ? CL_QUEUE_PROFILING_ENABLE : 0);
    return add_queue(ot_layer.next.clCreateCommandQueue(context, device, given, status), context,
                     asked);
}

static cl_command_queue CL_API_CALL create_queue_with_properties(cl_context context,
                                                                 cl_device_id device,
                                                                 const cl_queue_properties *list,
                                                                 cl_int *status)
{
    cl_queue_properties profiled[MAX_PROPERTIES + 3] = {CL_QUEUE_PROPERTIES}, asked = 0;
    size_t count = 2;
    for (const cl_queue_properties *at = list; at && *at; at += 2) {
        if (*at == CL_QUEUE_PROPERTIES) {
            asked = at[1];
        } else if (count <= MAX_PROPERTIES) {
            profiled[count++] = at[0];
            profiled[count++] = at[1];
        }
    }
    profiled[1] = asked | CL_QUEUE_PROFILING_ENABLE;
    return add_queue(ot_layer.next.clCreateCommandQueueWithProperties(
                         context, device, ot_layer.timeline ? profiled : list, status),
                     context, asked);
}

static cl_int CL_API_CALL get_queue_info(cl_command_queue handle, cl_command_queue_info name,
                                         size_t size, void *value, size_t *size_out)
{
    cl_int status = ot_layer.next.clGetCommandQueueInfo(handle, name, size, value, size_out);
    if (status != CL_SUCCESS || name != CL_QUEUE_PROPERTIES || !value)
        return status;
    ot_layer_lock();
    const struct queue *queue = ot_handles_find(&ot_queues, handle);
    if (queue && queue->hides_profiling)
        *(cl_command_queue_properties *)value &= ~(cl_bitfield)CL_QUEUE_PROFILING_ENABLE;
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL set_queue_property(cl_command_queue queue,
                                             cl_command_queue_properties properties, cl_bool enable,
                                             cl_command_queue_properties *old)
{
    cl_int status = ot_layer.next.clSetCommandQueueProperty(queue, properties, enable, old);
    ot_layer_lock();
    if (status == CL_SUCCESS && (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
        ot_layer_doubt("changed a queue's order with clSetCommandQueueProperty");
    ot_layer_unlock();
    return status;
}

static struct queue *note_flush(cl_command_queue handle)
{
    struct queue *queue = ot_handles_find(&ot_queues, handle);
    if (queue)
        queue->flushed = queue->enqueued;
    return queue;
}

static cl_int CL_API_CALL retain_queue(cl_command_queue queue)
{
    ot_handles_retain(&ot_queues, queue);
    return ot_layer.next.clRetainCommandQueue(queue);
}

static cl_int CL_API_CALL release_queue(cl_command_queue queue)
{
    PAUSE_GUARD;
    ot_layer_lock();
    note_flush(queue);
    ot_layer_unlock();
    ot_handles_release(&ot_queues, queue);
    return ot_layer.next.clReleaseCommandQueue(queue);
}

static cl_int CL_API_CALL flush(cl_command_queue queue)
{
    PAUSE_GUARD;
    ot_layer_lock();
    note_flush(queue);
    ot_layer_unlock();
    return ot_layer.next.clFlush(queue);
}

/* It tells nothing of what other threads enqueue while it waits. */
static cl_int CL_API_CALL finish(cl_command_queue handle)
{
    PAUSE_GUARD;
    command_list commands = {0};
    ot_layer_lock();
    struct queue *queue = note_flush(handle);
    bool is_known = queue != NULL;
    if (is_known) {
        ot_order_list_queue(queue, &commands);
        for (uint32_t i = 0; i < commands.count; i++)
            ot_check_crossings(commands.items[i]);
    }
    ot_layer_unlock();
    cl_int status = ot_layer.next.clFinish(handle);
    ot_layer_lock();
    if (status == CL_SUCCESS && !is_known)
        ot_layer_doubt("finished a queue that the layer did not see it make");
    for (uint32_t i = 0; status == CL_SUCCESS && i < commands.count; i++)
        ot_order_see_finish(commands.items[i]);
    ot_commands_clear(&commands);
    ARRAY_RELEASE(commands);
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL marker(cl_command_queue queue, cl_uint count, const cl_event *waits,
                                 cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_MARKER, PROGRAM_SITE, queue, count, waits, event);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueMarkerWithWaitList(queue, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL barrier(cl_command_queue queue, cl_uint count, const cl_event *waits,
                                  cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_BARRIER, PROGRAM_SITE, queue, count, waits, event);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueBarrierWithWaitList(queue, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL old_marker(cl_command_queue queue, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_OLD_MARKER, PROGRAM_SITE, queue, 0, NULL, event);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueMarker(queue, event));
}

/* The two old barriers give no event, so their newer form stands in when the layer needs one. */
static cl_int CL_API_CALL old_barrier(cl_command_queue queue)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_OLD_BARRIER, PROGRAM_SITE, queue, 0, NULL, NULL);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(
        &call, call.event ? ot_layer.next.clEnqueueBarrierWithWaitList(queue, WAITS_AND_EVENT(call))
                          : ot_layer.next.clEnqueueBarrier(queue));
}

static cl_int CL_API_CALL old_wait(cl_command_queue queue, cl_uint count, const cl_event *waits)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_WAIT_FOR_EVENTS, PROGRAM_SITE, queue, count, waits, NULL);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(
        &call, call.event && count
                   ? ot_layer.next.clEnqueueBarrierWithWaitList(queue, WAITS_AND_EVENT(call))
                   : ot_layer.next.clEnqueueWaitForEvents(queue, count, waits));
}

/* What the other API does with the objects is not seen, but these carry order like any command. */
#define SHARING_HOOK(hook, call_name, function)                                                  \
    static cl_int CL_API_CALL hook(cl_command_queue queue, cl_uint object_count,                 \
                                   const cl_mem *objects, cl_uint count, const cl_event *waits,  \
                                   cl_event *event)                                              \
    {                                                                                            \
        struct enqueue call;                                                                     \
        ot_enqueue_begin(&call, call_name, PROGRAM_SITE, queue, count, waits, event);            \
        ot_layer_doubt("shares objects with OpenGL or EGL");                                     \
        ot_enqueue_ready(&call, CL_FALSE);                                                       \
        return ot_enqueue_end(                                                                   \
            &call, ot_layer.next.function(queue, object_count, objects, WAITS_AND_EVENT(call))); \
    }

SHARING_HOOK(acquire_gl, CALL_ACQUIRE_GL, clEnqueueAcquireGLObjects)
SHARING_HOOK(release_gl, CALL_RELEASE_GL, clEnqueueReleaseGLObjects)
SHARING_HOOK(acquire_egl, CALL_ACQUIRE_EGL, clEnqueueAcquireEGLObjectsKHR)
SHARING_HOOK(release_egl, CALL_RELEASE_EGL, clEnqueueReleaseEGLObjectsKHR)

void ot_hook_queues(cl_icd_dispatch *table)
{
    table->clCreateCommandQueue = create_queue;
    table->clCreateCommandQueueWithProperties = create_queue_with_properties;
    table->clGetCommandQueueInfo = get_queue_info;
    table->clSetCommandQueueProperty = set_queue_property;
    table->clRetainCommandQueue = retain_queue;
    table->clReleaseCommandQueue = release_queue;
    table->clFlush = flush;
    table->clFinish = finish;
    table->clEnqueueMarkerWithWaitList = marker;
    table->clEnqueueBarrierWithWaitList = barrier;
    table->clEnqueueMarker = old_marker;
    table->clEnqueueBarrier = old_barrier;
    table->clEnqueueWaitForEvents = old_wait;
    table->clEnqueueAcquireGLObjects = acquire_gl;
    table->clEnqueueReleaseGLObjects = release_gl;
    table->clEnqueueAcquireEGLObjectsKHR = acquire_egl;
    table->clEnqueueReleaseEGLObjectsKHR = release_egl;
}
