/* Writes the commands as a .optrace program, in the order in which they are admitted.
 * A chain is a stream. Each step is appended at once, so the file is whole however the program
 * ends.
 */
#include "command.h"

#include "channel.h"
#include "core/index_map.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static const char header[] =
    "optrace 1\n"
    "# The commands of an OpenCL program, without their data. write(v) stands for a write of v,\n"
    "# and clone(v) for a read. A slice up to 'unknown' is an access that only may happen.\n"
    "# Each input is twice its object's size, so that whole rows hold every rectangle.\n";

static char *path;
static pid_t owner;
static struct text lines;
static uint64_t view_count;
static struct index_map place_of_site;
static struct text places; /* each ends with a NUL */

static void save(bool is_first)
{
    /* A child of fork leaves the file to its parent. */
    if (getpid() != owner) {
        path = NULL;
    } else if (lines.failed || !ot_append_to_file(path, &lines, is_first)) {
        ot_channel_tell(CHANNEL_FAILURE, "cannot write '%s': %s", path,
                        strerror(lines.failed ? ENOMEM : errno));
        path = NULL;
    }
    lines.bytes.count = 0;
}

void ot_record_open(void)
{
    path = ot_layer.recording ? ot_output_path(ot_layer.recording) : NULL;
    if (!path)
        return;
    owner = getpid();
    ot_text_add(&lines, header);
    save(true);
}

static const char *place_of(call_site site)
{
    uint32_t *place = index_map_at(&place_of_site, site);
    if (place && *place == NO_INDEX) {
        char text[PLACE_BYTES];
        ot_site_describe(site, text);
        for (char *at = text; *at; at++)
            if ((unsigned char)*at < ' ')
                *at = '?';
        *place = places.bytes.count;
        ot_text_append(&places, text, strlen(text) + 1);
    }
    return place && !places.failed ? ot_text_string(&places) + *place : "";
}

static void add_event(const char *name, const struct command *command)
{
    ot_text_printf(&lines, "%s%" PRIu64 " = new_event()\nrecord_event(%s%" PRIu64 ", s%u)\n", name,
                   command->tick, name, command->tick, command->chain + 1);
}

/* Put off until it is needed, or the chain moves on. */
static void add_end(struct command *command)
{
    if (!command->is_recorded)
        add_event("end", command);
    command->is_recorded = true;
}

/* Begins a statement that makes a view of the one before. */
static void next_view(const char *op)
{
    ot_text_printf(&lines, "v%" PRIu64 " = %s(v%" PRIu64 ", ", view_count + 1, op, view_count);
    view_count++;
}

static int64_t span_from(const struct region *region, int axis)
{
    return axis < region->rank ? region->axes[axis].count * region->axes[axis].stride : region->run;
}

static void add_view(const struct use *use)
{
    struct region moved;
    const struct region *region = region_at_home(use, &moved);
    struct storage *storage = home_of(use->storage);
    if (!storage->is_recorded)
        ot_text_printf(&lines, "input %s: u8[%" PRId64 "]%s%s\n", storage->name, 2 * storage->bytes,
                       storage->site ? "  # " : "", storage->site ? place_of(storage->site) : "");
    storage->is_recorded = true;
    ot_text_printf(&lines, "v%" PRIu64 " = narrow(%s, 0, %" PRId64 ", %" PRId64 ")\n", ++view_count,
                   storage->name, region->offset, span_from(region, 0));
    for (int axis = 0; axis < region->rank; axis++) {
        next_view("reshape");
        for (int outer = 0; outer <= axis; outer++)
            ot_text_printf(&lines, "%s%" PRId64 ", ", outer ? "" : "[", region->axes[outer].count);
        ot_text_printf(&lines, "%" PRId64 "])\n", region->axes[axis].stride);
        next_view("narrow");
        ot_text_printf(&lines, "%d, 0, %" PRId64 ")\n", axis + 1, span_from(region, axis + 1));
    }
    if (use->assumption != ASSUMES_NOTHING) {
        next_view("slice");
        ot_text_add(&lines, "0, 0, unknown, 1)\n");
    }
}

static void add_access(const struct command *command, const struct use *use)
{
    const struct kernel_argument *argument = ot_kernel_argument(use->argument);
    add_view(use);
    ot_text_printf(&lines, "%s(v%" PRIu64 ") @s%u  # %s", use->writes ? "write" : "clone",
                   view_count, command->chain + 1, ot_calls[command->call].function);
    if (argument)
        ot_text_printf(&lines, " of %s (argument %d)", argument->kernel, argument->index);
    ot_text_printf(&lines, " on queue %u at %s\n", command->queue->number, place_of(command->site));
}

static bool is_held_elsewhere(const struct command *previous, const struct command *command)
{
    size_t known = 1; /* its chain's */
    for (uint32_t i = 0; i < command->waits.count; i++)
        known += command->waits.items[i] == previous;
    return previous->references > known;
}

void ot_record_command(const struct command *command, struct command *previous)
{
    if (!path)
        return;
    if (!previous)
        ot_text_printf(&lines, "s%u = new_stream()\n", command->chain + 1);
    else if (is_held_elsewhere(previous, command))
        add_end(previous);
    for (uint32_t i = 0; i < command->waits.count; i++) {
        struct command *awaited = command->waits.items[i];
        if (!awaited->queue || command_was_seen(awaited) ||
            (previous && command_follows(previous, awaited)))
            continue;
        add_end(awaited);
        ot_text_printf(&lines, "wait_event(end%" PRIu64 ", s%u)  # %s\n", awaited->tick,
                       command->chain + 1, place_of(command->site));
    }
    if (command->has_event)
        add_event("start", command);
    for (uint32_t i = 0; !command->is_cancelled && i < command->uses.count; i++)
        if (command->uses.items[i].assumption != ASSUMES_OBSERVED)
            add_access(command, &command->uses.items[i]);
    save(false);
}

void ot_record_finish(struct command *command)
{
    if (!path)
        return;
    add_end(command);
    ot_text_printf(&lines, "event_synchronize(end%" PRIu64 ")\n", command->tick);
    save(false);
}

void ot_record_start(const struct command *command)
{
    if (!path)
        return;
    ot_text_printf(&lines, "event_synchronize(start%" PRIu64 ")\n", command->tick);
    save(false);
}
