/* Feeds the timeline with the commands, their waits and the driver's profiling times. */
#include "command.h"

#include "channel.h"
#include "timeline/marks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 1024 };

static struct timeline *timeline;
static pid_t owner;
static command_list untimed;
static uint32_t next_collection = BATCH;

static bool has_own_mark(const struct command *command)
{
    return !call_is_marker(command->call) || !command->queue->is_in_order;
}

bool ot_timing_take(const struct command *command, cl_event event)
{
    cl_ulong start = 0, end = 0;
    cl_api_clGetEventProfilingInfo ask = ot_layer.next.clGetEventProfilingInfo;
    if (ask(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) ||
        ask(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL))
        return false;
    ot_layer_lock();
    if (command->mark && has_own_mark(command))
        ot_timeline_set_times(timeline, command->mark, (int64_t)start, (int64_t)end);
    ot_layer_unlock();
    return true;
}

static void collect(bool is_last)
{
    command_list batch = {0};
    ot_layer_lock();
    if (is_last || untimed.count >= next_collection)
        ARRAY_MOVE(batch, untimed);
    ot_layer_unlock();
    for (uint32_t i = 0; i < batch.count; i++) {
        ot_layer_lock();
        cl_event event = ot_borrow_event(batch.items[i]);
        ot_layer_unlock();
        bool is_timed = !event || ot_timing_take(batch.items[i], event);
        ot_layer_lock();
        ot_return_event(batch.items[i]);
        if (!is_timed)
            ot_commands_add(&untimed, batch.items[i]);
        next_collection = 2 * untimed.count + BATCH;
        ot_command_drop(batch.items[i]);
        ot_layer_unlock();
    }
    ARRAY_RELEASE(batch);
}

void ot_timing_collect(void)
{
    collect(false);
}

static void write_timeline(void)
{
    if (getpid() != owner)
        return;
    collect(true);
    char *summary = NULL;
    size_t bytes = 0;
    ot_layer_lock();
    char *path = ot_output_path(ot_layer.timeline);
    FILE *stream = open_memstream(&summary, &bytes);
    if (!path || !stream || !ot_timeline_write(timeline, path, NULL))
        ot_channel_tell(CHANNEL_FAILURE, "cannot write '%s': %s", ot_layer.timeline,
                        strerror(errno));
    else
        ot_timeline_print_summary(timeline, stream);
    if (stream && fclose(stream) == 0)
        ot_channel_send(CHANNEL_SUMMARY, summary);
    ot_layer_unlock();
    free(summary);
    ot_free(path);
}

void ot_timing_add_queue(struct queue *queue)
{
    /* The driver is loaded by now, so its own exit handlers run after this one. */
    if (ot_layer.timeline && !owner) {
        owner = getpid();
        timeline = ot_timeline_new();
        if (!timeline || atexit(write_timeline) != 0)
            ot_fail(FAIL_HOST_MEMORY, "the host has no room for a timeline");
    }
    if (!timeline)
        return;
    char name[48];
    snprintf(name, sizeof name, "queue %u%s", queue->number,
             queue->is_in_order ? "" : " (out of order)");
    queue->track = ot_timeline_add_track(timeline, name, queue->is_in_order);
}

void ot_timing_add_command(struct command *command)
{
    if (!timeline)
        return;
    const struct queue *queue = command->queue;
    for (uint32_t i = 0; i < command->waits.count; i++) {
        const struct command *awaited = command->waits.items[i];
        if (awaited->mark && (awaited->queue != queue || !queue->is_in_order))
            ot_timeline_add_wait(timeline, queue->track, awaited->mark, command->site);
    }
    if (!has_own_mark(command)) {
        command->mark = ot_timeline_end_of(timeline, queue->track);
        return;
    }
    const struct call_info *info = &ot_calls[command->call];
    struct timeline_command described = {.name = command->kernel ? command->kernel : info->function,
                                         .category = info->category,
                                         .site = command->site};
    command->mark = ot_timeline_add_command(timeline, queue->track, &described);
    if (command->mark && command->event && !command->is_cancelled)
        ot_commands_add(&untimed, command);
}
