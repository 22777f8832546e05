/* A driver need not start a queue that was never flushed. So a host that blocks on one queue, which
 * waits for an unflushed command of another, may block for ever. */
#include "command.h"

/* A wait for another queue. One flush settles them all, so each pair of queues needs only one. */
struct crossing {
    struct command *awaited;
    struct party waiting;
    uint64_t position;
};

static struct party party_of(const struct command *command)
{
    return (struct party){
        .site = command->site, .call = command->call, .queue = command->queue->number};
}

static bool is_unflushed(const struct command *command)
{
    return command->position > command->queue->flushed && !command_was_seen(command);
}

static void note_crossing(const struct command *command, struct command *awaited)
{
    struct queue *queue = command->queue;
    for (uint32_t i = queue->crossings.count; i-- > 0;) {
        struct command *old = queue->crossings.items[i].awaited;
        if (old->queue == awaited->queue && is_unflushed(old))
            return;
        if (old->queue == awaited->queue || old->queue->is_released) {
            queue->crossings.items[i] = queue->crossings.items[--queue->crossings.count];
            ot_command_drop(old);
        }
    }
    if (ARRAY_PUSH(queue->crossings,
                   (struct crossing){awaited, party_of(command), command->position}))
        ot_command_hold(awaited);
}

void ot_note_crossings(const struct command *command)
{
    for (uint32_t i = 0; i < command->waits.count; i++) {
        struct command *awaited = command->waits.items[i];
        if (awaited->queue && awaited->queue != command->queue)
            note_crossing(command, awaited);
    }
}

void ot_check_crossings(struct queue *queue, uint64_t position)
{
    if (queue->is_visited)
        return;
    queue->is_visited = true;
    for (uint32_t i = 0; i < queue->crossings.count; i++) {
        const struct crossing *crossing = &queue->crossings.items[i];
        const struct command *awaited = crossing->awaited;
        if (crossing->position > position || command_was_seen(awaited))
            continue;
        if (is_unflushed(awaited))
            ot_report_unflushed(party_of(awaited), crossing->waiting);
        ot_check_crossings(awaited->queue, awaited->position);
    }
    queue->is_visited = false;
}

void ot_forget_crossings(struct queue *queue)
{
    while (queue->crossings.count)
        ot_command_drop(queue->crossings.items[--queue->crossings.count].awaited);
    ARRAY_RELEASE(queue->crossings);
}
