/* A driver need not start a queue that was never flushed. So a host that polls such a queue, or
 * waits for a command that depends on one, may wait for ever. Only the program's flushes count
 * here, and never what this driver happens to have run. */
#include "command.h"

/* A wait for an unflushed command of another queue. Together they form a graph that the commands
 * share, and the host's wait empties what it walks, so each is looked at once. */
struct crossing {
    size_t references;
    struct crossing *earlier[2];
    struct queue *queue; /* of the awaited command; null if this only joins two others */
    uint64_t position;
    struct party awaited, waiting;
    struct crossing *next_open; /* in a walk */
};

static bool is_unflushed(const struct crossing *crossing)
{
    return crossing->queue && crossing->position > crossing->queue->flushed;
}

/* Gives the first crossing from this one on that may still matter. */
static struct crossing *skip_flushed(struct crossing *crossing)
{
    while (crossing && !is_unflushed(crossing) && !(crossing->earlier[0] && crossing->earlier[1]))
        crossing = crossing->earlier[crossing->earlier[0] ? 0 : 1];
    return crossing;
}

static struct crossing *hold(struct crossing *crossing)
{
    if (crossing)
        crossing->references++;
    return crossing;
}

static void open_if_last(struct crossing *crossing, struct crossing **open)
{
    if (crossing && --crossing->references == 0) {
        crossing->next_open = *open;
        *open = crossing;
    }
}

/* The graph may be too deep for recursion. */
void ot_crossing_drop(struct crossing *crossing)
{
    struct crossing *open = NULL;
    for (open_if_last(crossing, &open); open;) {
        crossing = open;
        open = open->next_open;
        open_if_last(crossing->earlier[0], &open);
        open_if_last(crossing->earlier[1], &open);
        ot_queue_drop(crossing->queue);
        ot_free(crossing);
    }
}

static bool add_crossing(struct command *command, struct crossing made)
{
    made.references = 1;
    made.earlier[0] = command->crossings;
    struct crossing *crossing = ot_duplicate(&made, sizeof made);
    if (crossing)
        command->crossings = crossing;
    return crossing != NULL;
}

void ot_note_crossings(struct command *command)
{
    for (uint32_t i = 0; i < command->waits.count; i++) {
        const struct command *awaited = command->waits.items[i];
        struct queue *queue = awaited->queue;
        if (queue && queue != command->queue && awaited->position > queue->flushed &&
            add_crossing(command, (struct crossing){.queue = queue,
                                                    .position = awaited->position,
                                                    .awaited = party_of(awaited, NULL),
                                                    .waiting = party_of(command, NULL)}))
            queue->references++;
    }
}

void ot_inherit_crossings(struct command *command)
{
    for (uint32_t i = 0; i < command->waits.count; i++) {
        struct crossing *earlier = skip_flushed(command->waits.items[i]->crossings);
        if (!command->crossings)
            command->crossings = hold(earlier);
        else if (earlier && earlier != command->crossings &&
                 add_crossing(command, (struct crossing){.earlier[1] = earlier}))
            hold(earlier);
    }
}

bool ot_needs_other_flush(struct command *command)
{
    return skip_flushed(command->crossings) != NULL;
}

/* One missing flush gives one finding, so the layer goes on as if the program had made it. */
void ot_check_crossings(struct command *command)
{
    ARRAY(struct crossing *) open = {0};
    if (command->crossings && ARRAY_PUSH(open, command->crossings))
        command->crossings = NULL;
    while (open.count && ARRAY_RESERVE(open, 2)) {
        struct crossing *crossing = open.items[--open.count];
        if (is_unflushed(crossing)) {
            ot_report_unflushed(crossing->awaited, crossing->waiting);
            crossing->queue->flushed = crossing->position;
        }
        for (int i = 0; i < 2; i++) {
            if (crossing->earlier[i])
                open.items[open.count++] = crossing->earlier[i];
            crossing->earlier[i] = NULL;
        }
        ot_crossing_drop(crossing);
    }
    ARRAY_RELEASE(open);
}

/* A program may look once, and then flush or wait if the command has not run. Until its user events
 * are set, no flush would help. */
bool ot_check_poll(struct command *command, cl_int status)
{
    if (!command->queue || !command->is_admitted || status < CL_COMPLETE ||
        (status != CL_COMPLETE && ++command->polls < 2))
        return false;
    ot_check_crossings(command);
    if (command->position <= command->queue->flushed)
        return false;
    command->queue->flushed = command->position;
    return true;
}
