/* Events, and each way in which the host learns from one that a command has run. */
#include "enqueue.h"

#include <string.h>

static void let_go(void *command)
{
    ot_command_drop(command);
}

struct handle_table ot_events = {.let_go = let_go};

static cl_int CL_API_CALL retain_event(cl_event event)
{
    ot_handles_retain(&ot_events, event);
    return ot_layer.next.clRetainEvent(event);
}

static cl_int CL_API_CALL release_event(cl_event event)
{
    PAUSE_GUARD;
    ot_handles_release(&ot_events, event);
    return ot_layer.next.clReleaseEvent(event);
}

static void doubt_unknown_event(void)
{
    ot_layer_doubt("waited for an event that the layer did not see it make");
}

static bool has_waited(cl_int status)
{
    return status == CL_SUCCESS || status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
}

cl_int ot_wait_for_commands(command_list *commands, cl_uint count, const cl_event *events)
{
    ot_layer_lock();
    for (uint32_t i = 0; i < commands->count; i++)
        if (commands->items[i]->queue)
            commands->items[i]->queue->flushed = commands->items[i]->queue->enqueued;
    for (uint32_t i = 0; i < commands->count; i++)
        ot_check_crossings(commands->items[i]);
    ot_layer_unlock();
    cl_int status = ot_layer.next.clWaitForEvents(count, events);
    ot_layer_lock();
    if (has_waited(status) && commands->count < count)
        doubt_unknown_event();
    for (uint32_t i = 0; has_waited(status) && i < commands->count; i++)
        ot_order_see_finish(commands->items[i]);
    ot_commands_clear(commands);
    ARRAY_RELEASE(*commands);
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events)
{
    PAUSE_GUARD;
    command_list commands = {0};
    ot_layer_lock();
    for (cl_uint i = 0; events && i < count; i++)
        ot_commands_add(&commands, ot_handles_find(&ot_events, events[i]));
    ot_layer_unlock();
    return ot_wait_for_commands(&commands, count, events);
}

/* The specification makes no promise of a status, but programs rely on it and drivers keep it. */
static void see_status(cl_event event, cl_int status)
{
    if (status > CL_RUNNING)
        return;
    ot_layer_lock();
    struct command *command = ot_handles_find(&ot_events, event);
    if (!command)
        doubt_unknown_event();
    else if (status == CL_RUNNING)
        ot_order_see_start(command);
    else
        ot_order_see_finish(command);
    ot_layer_unlock();
}

/* A callback that asks about an event is not waiting for it. */
static void see_poll(cl_event event, cl_int status, struct caller caller)
{
    ot_layer_lock();
    struct command *command = ot_layer_callbacks ? NULL : ot_handles_find(&ot_events, event);
    bool is_unflushed = command && ot_check_poll(command, status);
    struct party polled = is_unflushed ? party_of(command, NULL) : (struct party){0};
    ot_layer_unlock();
    if (is_unflushed) {
        struct party host = {.site = ot_site_of(caller), .call = CALL_HOST};
        ot_layer_lock();
        ot_report_unflushed(polled, host);
        ot_layer_unlock();
    }
    see_status(event, status);
}

static cl_int CL_API_CALL get_event_info(cl_event event, cl_event_info name, size_t size,
                                         void *value, size_t *size_out)
{
    PAUSE_GUARD;
    cl_int status = ot_layer.next.clGetEventInfo(event, name, size, value, size_out);
    if (status == CL_SUCCESS && name == CL_EVENT_COMMAND_EXECUTION_STATUS && value) {
        cl_int execution = 0;
        memcpy(&execution, value, sizeof execution);
        see_poll(event, execution, PROGRAM_CALLER);
    }
    return status;
}

static bool hides_profiling(cl_event event)
{
    ot_layer_lock();
    const struct command *command = ot_handles_find(&ot_events, event);
    bool hides = command && command->queue && command->queue->hides_profiling;
    ot_layer_unlock();
    return hides;
}

/* Only a finished command has an end time. */
static cl_int CL_API_CALL get_profiling_info(cl_event event, cl_profiling_info name, size_t size,
                                             void *value, size_t *size_out)
{
    PAUSE_GUARD;
    if (ot_layer.timeline && hides_profiling(event))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_int status = ot_layer.next.clGetEventProfilingInfo(event, name, size, value, size_out);
    if (status == CL_SUCCESS)
        see_poll(event, CL_COMPLETE, PROGRAM_CALLER);
    return status;
}

typedef void CL_CALLBACK event_function(cl_event event, cl_int status, void *user);

struct callback {
    event_function *function;
    void *user;
};

static void CL_CALLBACK call_back(cl_event event, cl_int status, void *data)
{
    struct callback callback = *(struct callback *)data;
    ot_free(data);
    see_status(event, status);
    ot_layer_callbacks++;
    callback.function(event, status, callback.user);
    ot_layer_callbacks--;
    ot_handles_release(&ot_events, event);
}

static cl_int CL_API_CALL set_event_callback(cl_event event, cl_int when, event_function *function,
                                             void *user)
{
    PAUSE_GUARD;
    if (!function)
        return ot_layer.next.clSetEventCallback(event, when, function, user);
    struct callback *callback = ot_try_alloc(sizeof *callback);
    if (!callback)
        return CL_OUT_OF_HOST_MEMORY;
    *callback = (struct callback){function, user};
    /* The driver keeps the event for the callback, even if the program releases it. */
    ot_handles_retain(&ot_events, event);
    cl_int status = ot_layer.next.clSetEventCallback(event, when, call_back, callback);
    if (status != CL_SUCCESS) {
        ot_handles_release(&ot_events, event);
        ot_free(callback);
    }
    return status;
}

static cl_event CL_API_CALL create_user_event(cl_context context, cl_int *status)
{
    cl_event event = ot_layer.next.clCreateUserEvent(context, status);
    ot_layer_lock();
    struct command *command = event ? ot_order_new_user_event() : NULL;
    if (command)
        ot_handles_add(&ot_events, event, command);
    ot_layer_unlock();
    return event;
}

/* The layer goes first, because the driver may run the held commands and call back at once. */
static cl_int CL_API_CALL set_user_event_status(cl_event event, cl_int execution)
{
    PAUSE_GUARD;
    command_list cancelled = {0};
    ot_layer_lock();
    struct command *command = ot_handles_find(&ot_events, event);
    if (command && !command->queue && execution <= CL_COMPLETE)
        ot_order_set_user_event(command, execution < CL_COMPLETE, &cancelled);
    ot_layer_unlock();
    cl_int status = ot_layer.next.clSetUserEventStatus(event, execution);
    /* A driver need not call back for these, and their events would keep the context alive. */
    ot_layer_lock();
    for (uint32_t i = 0; i < cancelled.count; i++)
        ot_end_kept_event(cancelled.items[i]);
    ot_commands_clear(&cancelled);
    ARRAY_RELEASE(cancelled);
    ot_layer_unlock();
    return status;
}

void ot_hook_events(cl_icd_dispatch *table)
{
    table->clRetainEvent = retain_event;
    table->clReleaseEvent = release_event;
    table->clWaitForEvents = wait_for_events;
    table->clGetEventInfo = get_event_info;
    table->clGetEventProfilingInfo = get_profiling_info;
    table->clSetEventCallback = set_event_callback;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event_status;
}
