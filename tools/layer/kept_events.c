/* The events that the layer keeps for --repair and --timeline. An event keeps its context alive.
 * So where the program waits for a context's end, each is let go when its command has finished. */
#include "command.h"

#include "core/hash_table.h"

static struct command *keepers; /* whose events stay as long as they do */
static ARRAY(cl_context) watched;

static bool is_watched(cl_context context)
{
    for (uint32_t i = 0; i < watched.count; i++)
        if (watched.items[i] == context)
            return true;
    return false;
}

cl_event ot_borrow_event(struct command *command)
{
    command->event_users += command->event != NULL;
    return command->event;
}

static void unlist(struct command *command)
{
    if (command->prev)
        DL_DELETE(keepers, command);
    command->prev = NULL;
}

void ot_return_event(struct command *command)
{
    if (!command->event || --command->event_users)
        return;
    unlist(command);
    (void)ARRAY_PUSH(ot_layer.spent_events, command->event);
    command->event = NULL;
}

void ot_end_kept_event(struct command *command)
{
    if (command->has_ended || !command->event)
        return;
    command->has_ended = true;
    unlist(command);
    ot_return_event(command);
}

static void CL_CALLBACK let_go_of_event(cl_event event, cl_int status, void *argument)
{
    (void)status;
    struct command *command = argument;
    ot_timing_take(command, event);
    ot_layer_lock();
    ot_end_kept_event(command);
    ot_command_drop(command);
    ot_layer_unlock();
}

void ot_keep_event(struct command *command, cl_event event, command_list *ending)
{
    command->event = event;
    command->event_users = 1;
    if (is_watched(command->queue->context))
        ot_commands_add(ending, command);
    else
        DL_APPEND(keepers, command);
}

void ot_let_go_when_ended(command_list *ending)
{
    for (uint32_t i = 0; i < ending->count; i++) {
        struct command *command = ending->items[i];
        ot_layer_lock();
        cl_event event = ot_borrow_event(command);
        ot_command_hold(command);
        ot_layer_unlock();
        bool calls_back = event && ot_layer.next.clSetEventCallback(
                                       event, CL_COMPLETE, let_go_of_event, command) == CL_SUCCESS;
        ot_layer_lock();
        ot_return_event(command);
        if (!calls_back)
            ot_command_drop(command);
        ot_command_drop(command);
        ot_layer_unlock();
    }
    if (ending->items)
        ARRAY_RELEASE(*ending);
}

void ot_watch_context(cl_context context, command_list *ending)
{
    struct command *command, *next;
    if (!ARRAY_PUSH(watched, context))
        return;
    DL_FOREACH_SAFE (keepers, command, next) {
        if (command->queue->context == context) {
            unlist(command);
            ot_commands_add(ending, command);
        }
    }
}

void ot_forget_context(cl_context context)
{
    for (uint32_t i = watched.count; i-- > 0;)
        if (watched.items[i] == context)
            watched.items[i] = watched.items[--watched.count];
}
