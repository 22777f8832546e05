/* OpenCL's order as vector clocks. An in-order queue keeps one chain. A command of an out-of-order
 * queue takes a chain whose last command comes before it, or else a new one. */
#include "host_memory.h"

/* How many chains a command tries, beyond those of the commands that it waits for. */
enum { CHAIN_TRIES = 8 };

struct chain {
    struct command *last;
    bool is_owned;
};

struct shared_clock ot_seen[VIEW_COUNT];
static ARRAY(struct chain) chains;
static uint64_t tick_count;
static size_t unset_user_events;

struct command *ot_order_last_of_chain(uint32_t chain)
{
    return chains.items[chain].last;
}

static uint32_t find_chain(const struct command *command)
{
    static uint32_t next;
    for (uint32_t i = 0; i < command->waits.count; i++) {
        const struct command *awaited = command->waits.items[i];
        if (awaited->queue && chains.items[awaited->chain].last == awaited &&
            !chains.items[awaited->chain].is_owned)
            return awaited->chain;
    }
    for (uint32_t tries = 0; tries < CHAIN_TRIES && tries < chains.count; tries++) {
        next = (next + 1) % chains.count;
        const struct chain *chain = &chains.items[next];
        if (!chain->is_owned &&
            (command_follows(command, chain->last) || command_was_seen(chain->last)))
            return next;
    }
    return ARRAY_PUSH(chains, (struct chain){0}) ? chains.count - 1 : NO_CHAIN;
}

bool ot_order_follow(struct shared_clock *clock, const struct command *command, enum view view)
{
    return ot_shared_clock_merge(clock, command->before[view]) &&
           ot_shared_clock_raise(clock, command->chain, command->tick);
}

/* The views are one tree until a race sets them apart. */
static void follow(struct shared_clock *clocks, const struct command *command, uint64_t tick)
{
    bool is_one = clocks[VIEW_PLAIN].root == clocks[VIEW_FIXED].root &&
                  command->before[VIEW_PLAIN].root == command->before[VIEW_FIXED].root;
    if (is_one)
        ot_shared_clock_release(&clocks[VIEW_FIXED]);
    for (int view = 0; view < (is_one ? 1 : VIEW_COUNT); view++) {
        ot_shared_clock_merge(&clocks[view], command->before[view]);
        ot_shared_clock_raise(&clocks[view], command->chain, tick);
    }
    if (is_one)
        ot_shared_clock_assign(&clocks[VIEW_FIXED], clocks[VIEW_PLAIN]);
}

/* What the host has seen comes before every later command anyway, so the clocks stay small. */
static void follow_waits(struct command *command)
{
    for (uint32_t i = 0; i < command->waits.count; i++) {
        const struct command *awaited = command->waits.items[i];
        if (awaited->queue && !command_was_seen(awaited))
            follow(command->before, awaited,
                   awaited->chain == command->queue->chain ? 0 : awaited->tick);
    }
}

static void admit(struct command *command)
{
    struct queue *queue = command->queue;
    follow_waits(command);
    command->chain = queue->chain == NO_CHAIN ? find_chain(command) : queue->chain;
    if (command->chain == NO_CHAIN)
        return;
    struct chain *chain = &chains.items[command->chain];
    if (queue->is_in_order && !queue->is_released) {
        queue->chain = command->chain;
        chain->is_owned = true;
    }
    struct command *previous = chain->last;
    chain->last = ot_command_hold(command);
    command->tick = ++tick_count;
    command->is_admitted = true;
    if (!command->is_cancelled)
        ot_check_uses(command);
    if (command->mapping || !command->is_cancelled)
        ot_check_open_mappings(command);
    if (command->watches)
        ot_host_admit(command);
    ot_record_command(command, previous);
    ot_timing_add_command(command);
    ot_command_forget_inputs(command);
    ot_command_drop(previous);
}

/* Drops what a later command stands for, or the host has seen. One that may need a flush stays. */
static void weed_loose(struct queue *queue)
{
    command_list *loose = &queue->loose;
    queue->loose_kept = 0;
    for (uint32_t i = 0; i < loose->count; i++) {
        struct command *old = loose->items[i];
        if (old->has_follower || (command_was_seen(old) && !ot_needs_other_flush(old)))
            ot_command_drop(old);
        else
            loose->items[queue->loose_kept++] = old;
    }
    loose->count = queue->loose_kept;
}

void ot_order_list_queue(struct queue *queue, command_list *list)
{
    weed_loose(queue);
    ot_commands_add(list, queue->fence);
    for (uint32_t i = 0; i < queue->loose.count; i++)
        ot_commands_add(list, queue->loose.items[i]);
}

/* A command that is enqueued after a failure runs, unless its own wait list names the failed one.
 */
static void add_implied_waits(struct command *command)
{
    for (uint32_t i = 0; i < command->waits.count; i++)
        command->is_cancelled |= command->waits.items[i]->is_cancelled;
    if (call_is_marker(command->call) && command->waits.count == 0)
        ot_order_list_queue(command->queue, &command->waits);
    else
        ot_commands_add(&command->waits, command->queue->fence);
}

void ot_order_submit(struct command *command)
{
    struct queue *queue = command->queue;
    command->position = ++queue->enqueued;
    ot_note_crossings(command);
    add_implied_waits(command);
    ot_inherit_crossings(command);
    for (uint32_t i = 0; i < command->waits.count; i++) {
        struct command *awaited = command->waits.items[i];
        awaited->has_follower |= awaited->queue == queue;
        if (!awaited->is_admitted) {
            ot_commands_add(&awaited->held, command);
            command->unready++;
        }
    }
    if (queue->is_in_order || command->call >= CALL_BARRIER) {
        ot_command_drop(queue->fence);
        queue->fence = ot_command_hold(command);
    } else {
        if (queue->loose.count > 2 * queue->loose_kept)
            weed_loose(queue);
        ot_commands_add(&queue->loose, command);
    }
    if (command->unready)
        return;
    admit(command);
    if (command->is_cancelled)
        ot_end_kept_event(command);
}

struct command *ot_order_new_user_event(void)
{
    struct command *event = ot_command_new();
    unset_user_events += event != NULL;
    return event;
}

bool ot_has_unset_user_event(void)
{
    return unset_user_events > 0;
}

void ot_order_set_user_event(struct command *event, bool has_failed, command_list *cancelled)
{
    if (event->is_admitted)
        return;
    unset_user_events--;
    event->is_admitted = true;
    event->is_cancelled = has_failed;
    command_list admitted = {0};
    ot_commands_add(&admitted, event);
    for (uint32_t next = 0; next < admitted.count; next++) {
        struct command *awaited = admitted.items[next];
        for (uint32_t i = 0; i < awaited->held.count; i++) {
            struct command *command = awaited->held.items[i];
            command->is_cancelled |= awaited->is_cancelled;
            if (--command->unready == 0 && !ot_failed()) {
                admit(command);
                ot_commands_add(&admitted, command);
                ot_commands_add(cancelled, command->is_cancelled ? command : NULL);
            }
        }
        ot_commands_clear(&awaited->held);
    }
    ot_commands_clear(&admitted);
    ARRAY_RELEASE(admitted);
}

/* Two threads that enqueue on one queue at once may reach the layer in the other order. */
static bool can_have_run(const struct command *command)
{
    if (!command->is_admitted)
        ot_layer_doubt("saw a command run that seemed to wait for a user event");
    return command->is_admitted;
}

static void see(const struct command *command, uint64_t tick)
{
    follow(ot_seen, command, tick);
    ot_host_see();
}

void ot_order_see_finish(struct command *command)
{
    if (!command->queue || !can_have_run(command) || command_was_seen(command))
        return;
    ot_record_finish(command);
    see(command, command->tick);
}

void ot_order_see_context_end(cl_context context)
{
    for (uint32_t i = 0; i < chains.count; i++)
        if (chains.items[i].last->queue->context == context)
            ot_order_see_finish(chains.items[i].last);
}

void ot_order_see_start(struct command *command)
{
    if (!command->queue || !can_have_run(command) || command->was_seen_to_start)
        return;
    command->was_seen_to_start = true;
    ot_record_start(command);
    see(command, command->tick - 1);
}

static void foresee_wait(const struct command *awaited, struct shared_clock *clock)
{
    if (awaited && awaited->queue && awaited->is_admitted)
        ot_order_follow(clock, awaited, VIEW_FIXED);
}

void ot_order_foresee(const struct command *command, struct shared_clock *clock)
{
    foresee_wait(command->queue->fence, clock);
    for (uint32_t i = 0; i < command->waits.count; i++)
        foresee_wait(command->waits.items[i], clock);
}

/* A release flushes the queue, but waits for nothing. */
void ot_order_close_queue(struct queue *queue)
{
    queue->is_released = true;
    queue->flushed = queue->enqueued;
    if (queue->chain != NO_CHAIN)
        chains.items[queue->chain].is_owned = false;
    queue->chain = NO_CHAIN;
    ot_command_drop(queue->fence);
    queue->fence = NULL;
    ot_commands_clear(&queue->loose);
    ARRAY_RELEASE(queue->loose);
}
