#include "enqueue.h"

void ot_enqueue_begin(struct enqueue *enqueue, enum call call, call_site site,
                      cl_command_queue queue, cl_uint wait_count, const cl_event *waits,
                      cl_event *event)
{
    *enqueue = (struct enqueue){.wait_count = wait_count, .waits = waits, .queue = queue};
    enqueue->event = event;
    ot_guard_pause();
    ot_layer_lock();
    struct queue *known = ot_handles_find(&ot_queues, queue);
    enqueue->has_unknown_handle = !known;
    struct command *command = known && !ot_layer.has_stopped ? ot_command_new() : NULL;
    if (!command)
        return;
    known->references++;
    command->queue = known;
    command->call = call;
    command->site = site;
    command->has_event = event != NULL;
    for (cl_uint i = 0; waits && i < wait_count; i++) {
        struct command *awaited = ot_handles_find(&ot_events, waits[i]);
        enqueue->has_unknown_handle |= !awaited;
        ot_commands_add(&command->waits, awaited);
    }
    enqueue->command = command;
}

void ot_enqueue_use(struct enqueue *enqueue, const struct use *use)
{
    struct command *command = enqueue->command;
    if (!command || !use->storage || !use->region.run || !ARRAY_PUSH(command->uses, *use))
        return;
    use->storage->references++;
    if (!use->is_by_pointer && use->storage->address)
        command->uses.items[command->uses.count - 1].address =
            use->storage->address + (uintptr_t)use->region.offset;
    enqueue->touches_host |= use->address || use->storage->address;
}

void ot_enqueue_load(const struct enqueue *enqueue, const void *start, size_t bytes)
{
    if (enqueue->command)
        ot_host_load(start, bytes, enqueue->command->site);
}

/* Drops the lock. */
static void add_missing_waits(struct enqueue *enqueue)
{
    command_list missing = {0};
    /* A wait list that the driver will refuse must stay as it is. */
    if (!enqueue->wait_count == !enqueue->waits)
        ot_list_missing_waits(enqueue->command, &missing);
    bool has_room =
        missing.count && ARRAY_RESERVE(enqueue->longer_waits, enqueue->wait_count + missing.count);
    ot_layer_unlock();
    for (uint32_t i = 0; has_room && i < missing.count; i++) {
        cl_event event = missing.items[i]->event;
        /* Events cannot cross contexts, but host memory can. */
        if (missing.items[i]->queue->context != enqueue->command->queue->context)
            ot_layer.next.clWaitForEvents(1, &event);
        else if (ot_layer.next.clRetainEvent(event) == CL_SUCCESS)
            enqueue->longer_waits.items[enqueue->longer_waits.count++] = event;
    }
    if (enqueue->longer_waits.count) {
        for (cl_uint i = 0; enqueue->waits && i < enqueue->wait_count; i++)
            enqueue->longer_waits.items[enqueue->longer_waits.count + i] = enqueue->waits[i];
        enqueue->wait_count += enqueue->longer_waits.count;
        enqueue->waits = enqueue->longer_waits.items;
    }
    ot_layer_lock();
    for (uint32_t i = 0; i < missing.count; i++)
        ot_return_event(missing.items[i]);
    ot_commands_clear(&missing);
    ARRAY_RELEASE(missing);
    ot_layer_unlock();
}

static bool keeps_events(void)
{
    return ot_layer.repairs || ot_layer.timeline;
}

void ot_enqueue_ready(struct enqueue *enqueue, cl_bool blocks)
{
    enqueue->blocks = blocks;
    bool wants_event = enqueue->touches_host && ot_host_prepare(enqueue->command, blocks);
    if (!enqueue->event && (blocks || wants_event || keeps_events()))
        enqueue->event = &enqueue->own_event;
    if (ot_layer.repairs && enqueue->command)
        add_missing_waits(enqueue);
    else
        ot_layer_unlock();
}

static void submit(struct enqueue *enqueue, cl_event event, command_list *awaited)
{
    struct command *command = enqueue->command;
    if (enqueue->has_unknown_handle)
        ot_layer_doubt("used a queue or an event that the layer did not see it make");
    if (!command)
        return;
    if (enqueue->mapped.storage)
        ot_host_map_again(&enqueue->mapped);
    if (enqueue->touches_host && !enqueue->blocks)
        ot_host_watch(command, enqueue->mapped.storage ? &enqueue->mapped : NULL);
    ot_order_submit(command);
    if (enqueue->touches_host && !enqueue->blocks && event)
        enqueue->follow_up = ot_host_plan_follow_up(command);
    if (command->has_event)
        ot_handles_add(&ot_events, event, ot_command_hold(command));
    if (enqueue->blocks)
        ot_commands_add(awaited, command);
}

cl_int ot_enqueue_end(struct enqueue *enqueue, cl_int status)
{
    bool is_queued = status == CL_SUCCESS;
    cl_event event = is_queued && enqueue->event ? *enqueue->event : NULL, kept = NULL;
    if (event && enqueue->command && keeps_events() &&
        ot_layer.next.clRetainEvent(event) == CL_SUCCESS)
        kept = event;
    /* A later repair may wait for this command from another queue. */
    if (is_queued && ot_layer.repairs)
        ot_layer.next.clFlush(enqueue->queue);
    command_list awaited = {0}, ending = {0};
    ot_layer_lock();
    if (kept)
        ot_keep_event(enqueue->command, kept, &ending);
    if (is_queued)
        submit(enqueue, event, &awaited);
    if (!enqueue->follow_up)
        ot_command_drop(enqueue->command);
    ot_layer_unlock();
    ot_let_go_when_ended(&ending);
    if (enqueue->follow_up)
        ot_host_follow_up(enqueue->follow_up, enqueue->command, event);
    if (is_queued && enqueue->blocks)
        status = ot_wait_for_commands(&awaited, 1, &event);
    if (event && enqueue->event == &enqueue->own_event)
        ot_layer.next.clReleaseEvent(event);
    for (uint32_t i = 0; i < enqueue->longer_waits.count; i++)
        ot_layer.next.clReleaseEvent(enqueue->longer_waits.items[i]);
    if (enqueue->longer_waits.items)
        ARRAY_RELEASE(enqueue->longer_waits);
    if (ot_layer.timeline)
        ot_timing_collect();
    ot_guard_resume();
    return status;
}
