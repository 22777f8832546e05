/* The lifetimes of commands, queues and storages. */
#include "command.h"

#include <string.h>

const struct call_info ot_calls[] = {{"host", ""},
#define X(name, function, category) {"clEnqueue" function, category},
                                     CALLS(X)
#undef X
};

/* They keep their arrays, so that a steady stream of launches allocates nothing. */
static struct command *spares[32];
static size_t spare_count;

struct command *ot_command_new(void)
{
    struct command *command =
        spare_count ? spares[--spare_count] : ot_alloc_zeroed(1, sizeof *command);
    if (!command)
        return NULL;
    memset(command, 0, offsetof(struct command, waits));
    command->references = 1;
    command->chain = NO_CHAIN;
    return command;
}

struct command *ot_command_hold(struct command *command)
{
    if (command)
        command->references++;
    return command;
}

void ot_command_forget_inputs(struct command *command)
{
    ot_commands_clear(&command->waits);
    while (command->uses.count)
        ot_storage_drop(command->uses.items[--command->uses.count].storage);
}

void ot_command_drop(struct command *command)
{
    if (!command || --command->references)
        return;
    ot_command_forget_inputs(command);
    ot_end_kept_event(command);
    ot_queue_drop(command->queue);
    ot_crossing_drop(command->crossings);
    ot_shared_clock_release(&command->repaired);
    for (int view = 0; view < VIEW_COUNT; view++)
        ot_shared_clock_release(&command->before[view]);
    if (spare_count < COUNT_OF(spares)) {
        spares[spare_count++] = command;
        return;
    }
    ARRAY_RELEASE(command->waits);
    ARRAY_RELEASE(command->uses);
    ARRAY_RELEASE(command->held);
    ot_free(command);
}

void ot_commands_add(command_list *list, struct command *command)
{
    if (command && ARRAY_PUSH(*list, command))
        command->references++;
}

void ot_commands_clear(command_list *list)
{
    while (list->count)
        ot_command_drop(list->items[--list->count]);
}

void ot_queue_drop(struct queue *queue)
{
    if (queue && --queue->references == 0)
        ot_free(queue);
}

void ot_storage_drop(struct storage *storage)
{
    if (!storage || --storage->references)
        return;
    ot_release_ledgers(storage);
    ARRAY_RELEASE(storage->open_mappings);
    ot_shared_clock_release(&storage->last_uses);
    ot_storage_drop(storage->home);
    ot_free(storage);
}
