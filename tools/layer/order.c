/* OpenCL's order as vector clocks. An in-order queue keeps one lane. A command of an out-of-order
 * queue takes any free lane whose last command comes before it, so lanes stay few. */
#include "command.h"

#include "channel.h"

enum { MOST_LANES = 512 };

struct lane {
    struct command *last;
    bool is_owned;
};

struct vclock ot_seen[VIEW_COUNT];
static ARRAY(struct lane) lanes;
static command_list held; /* behind user events, in the order of their calls */
static uint64_t tick_count;

struct command *ot_order_last_of_lane(uint32_t lane)
{
    return lanes.items[lane].last;
}

/* The command is taken to follow one that it does not. That can hide a race, but not invent one. */
static uint32_t share_lane(void)
{
    static uint32_t turn;
    static bool has_told;
    for (uint32_t tries = 0; tries < lanes.count; tries++) {
        turn = (turn + 1) % lanes.count;
        if (lanes.items[turn].is_owned)
            continue;
        if (!has_told)
            ot_channel_tell(CHANNEL_NOTE,
                            "more than %d commands were unordered at once: races among them may "
                            "be missed",
                            MOST_LANES);
        has_told = true;

        return turn;
    }
    return NO_LANE;
}

static uint32_t find_lane(const struct command *command)
{
    for (uint32_t i = 0; i < lanes.count; i++) {
        const struct command *last = lanes.items[i].last;
        if (!lanes.items[i].is_owned && (command_follows(command, last) || command_was_seen(last)))
            return i;
    }
    uint32_t shared = lanes.count >= MOST_LANES ? share_lane() : NO_LANE;
    if (shared != NO_LANE)
        return shared;
    return ARRAY_PUSH(lanes, (struct lane){0}) ? lanes.count - 1 : NO_LANE;
}

static void merge_views(struct vclock *clocks, const struct command *command)
{
    for (int view = 0; view < VIEW_COUNT; view++)
        ot_vclock_merge(&clocks[view], &command->clocks[view]);
}

static void admit(struct command *command)
{
    struct queue *queue = command->queue;
    for (uint32_t i = 0; i < command->waits.count; i++) {
        merge_views(command->clocks, command->waits.items[i]);
        command->is_cancelled |= command->waits.items[i]->is_cancelled;
    }
    command->lane = queue->lane == NO_LANE ? find_lane(command) : queue->lane;
    if (command->lane == NO_LANE)
        return;
    struct lane *lane = &lanes.items[command->lane];
    if (queue->is_in_order && !queue->is_released) {
        queue->lane = command->lane;
        lane->is_owned = true;
    }
    struct command *previous = lane->last;
    lane->last = ot_command_hold(command);
    if (previous && !command_follows(command, previous))
        merge_views(command->clocks, previous);
    command->first_tick = ++tick_count;
    command->tick = tick_count += command->uses.count;
    command->is_admitted = true;
    if (!command->is_cancelled)
        ot_check_uses(command);
    for (int view = 0; view < VIEW_COUNT; view++)
        ot_vclock_raise(&command->clocks[view], command->lane, command->tick);
    ot_record_command(command, previous);
    ot_timing_add_command(command);
    ot_command_forget_inputs(command);
    ot_command_drop(previous);
}

static bool is_ready(const struct command *command)
{
    for (uint32_t i = 0; i < command->waits.count; i++)
        if (!command->waits.items[i]->is_admitted)
            return false;
    return true;
}

void ot_order_list_queue(const struct queue *queue, command_list *list)
{
    ot_commands_add(list, queue->fence);
    for (uint32_t i = 0; i < queue->loose.count; i++)
        ot_commands_add(list, queue->loose.items[i]);
}

/* Drops what the new command stands for, or the host has seen, so the list stays short. */
static void add_loose(struct queue *queue, struct command *command)
{
    command_list *loose = &queue->loose;
    for (uint32_t i = loose->count; command->is_admitted && i-- > 0;) {
        struct command *old = loose->items[i];
        if (command_was_seen(old) || (old->is_admitted && command_follows(command, old))) {
            loose->items[i] = loose->items[--loose->count];
            ot_command_drop(old);
        }
    }
    ot_commands_add(loose, command);
}

void ot_order_submit(struct command *command)
{
    struct queue *queue = command->queue;
    bool follows_all = call_is_marker(command->call) && command->waits.count == 0;
    command->position = ++queue->enqueued;
    ot_note_crossings(command);
    if (follows_all) {
        ot_order_list_queue(queue, &command->waits);
        ot_commands_clear(&queue->loose);
    } else {
        ot_commands_add(&command->waits, queue->fence);
    }
    bool is_fence = queue->is_in_order || command->call >= CALL_BARRIER;
    if (is_fence) {
        ot_command_drop(queue->fence);
        queue->fence = ot_command_hold(command);
    }
    if (is_ready(command))
        admit(command);
    else
        ot_commands_add(&held, command);
    if (!is_fence)
        add_loose(queue, command);
}

void ot_order_set_user_event(struct command *event, bool has_failed)
{
    if (event->is_admitted)
        return;
    event->is_admitted = true;
    event->is_cancelled = has_failed;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < held.count; i++) {
        struct command *command = held.items[i];
        if (is_ready(command)) {
            admit(command);
            ot_command_drop(command);
        } else {
            held.items[kept++] = command;
        }
    }
    held.count = kept;
}

/* Two threads that enqueue on one queue at once may reach the layer in the other order. */
static bool can_have_run(const struct command *command)
{
    if (!command->is_admitted)
        ot_layer_doubt("saw a command run that seemed to wait for a user event");
    return command->is_admitted;
}

void ot_order_see_finish(struct command *command)
{
    if (!command->queue || !can_have_run(command) || command_was_seen(command))
        return;
    ot_record_finish(command);
    merge_views(ot_seen, command);
}

void ot_order_see_context_end(cl_context context)
{
    for (uint32_t i = 0; i < lanes.count; i++)
        if (lanes.items[i].last->queue->context == context)
            ot_order_see_finish(lanes.items[i].last);
}

void ot_order_see_start(struct command *command)
{
    if (!command->queue || !can_have_run(command))
        return;
    bool is_news = false;
    for (int view = 0; view < VIEW_COUNT; view++) {
        const struct vclock *clock = &command->clocks[view];
        for (uint32_t lane = 0; lane < clock->ticks.count; lane++) {
            uint64_t tick =
                lane == command->lane ? command->first_tick - 1 : vclock_get(clock, lane);
            is_news |= tick > vclock_get(&ot_seen[view], lane);
            ot_vclock_raise(&ot_seen[view], lane, tick);
        }
    }
    if (is_news)
        ot_record_start(command);
}

void ot_order_foresee(const struct command *command, struct vclock *clock)
{
    if (command->queue->fence)
        ot_vclock_merge(clock, &command->queue->fence->clocks[VIEW_ALL]);
    for (uint32_t i = 0; i < command->waits.count; i++)
        ot_vclock_merge(clock, &command->waits.items[i]->clocks[VIEW_ALL]);
}

/* A release flushes the queue, but waits for nothing. */
void ot_order_close_queue(struct queue *queue)
{
    queue->is_released = true;
    queue->flushed = queue->enqueued;
    if (queue->lane != NO_LANE)
        lanes.items[queue->lane].is_owned = false;
    queue->lane = NO_LANE;
    ot_command_drop(queue->fence);
    queue->fence = NULL;
    ot_commands_clear(&queue->loose);
    ARRAY_RELEASE(queue->loose);
    ot_forget_crossings(queue);
}
