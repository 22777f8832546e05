/* Chrome's trace event format: a thread for each track, a slice for each command, a flow for each
 * wait. It is printed piece by piece, since a tree of a million events would take gigabytes. */
#include "timeline/marks.h"

#include <inttypes.h>

/* Perfetto drops a slice that overlaps another of its thread. So a track whose commands run at once
 * takes further threads. The first rows are the tracks' own. */
struct row {
    int64_t end;
    uint32_t next; /* of the same track, or 0 */
};

struct rows {
    ARRAY(struct row) list;
};

static const char *json_of(const struct timeline *timeline, uint32_t string)
{
    return timeline->strings.items[string].json;
}

/* As microseconds, and without the locale's decimal point. */
static void print_time(struct text *out, const char *key, int64_t nanoseconds)
{
    ot_text_printf(out, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000,
                   (int)(nanoseconds % 1000));
}

static void open_event(struct text *out, char phase, uint32_t row, const char *name)
{
    ot_text_printf(out, ",\n{\"ph\":\"%c\",\"pid\":1,\"tid\":%u,\"name\":%s", phase, row + 1, name);
}

static void print_command(const struct timeline *timeline, const struct mark *command,
                          struct text *out)
{
    open_event(out, 'X', command->row, json_of(timeline, command->name));
    print_time(out, "ts", command->start - timeline->first_start);
    print_time(out, "dur", command->end - command->start);
    ot_text_printf(out, ",\"cat\":%s,\"args\":{\"place\":%s", json_of(timeline, command->category),
                   json_of(timeline, command->place));
    if (command->annotation)
        ot_text_printf(out, ",\"annotation\":%s", json_of(timeline, command->annotation));
    ot_text_add(out, "}}");
}

/* Each end of a flow belongs to the slice that encloses its time. */
static void print_flow_end(const struct timeline *timeline, timeline_mark wait, char phase,
                           const struct mark *command, struct text *out)
{
    int64_t time =
        phase == 's' && command->end > command->start ? command->end - 1 : command->start;
    open_event(out, phase, command->row, "\"wait\"");
    print_time(out, "ts", time - timeline->first_start);
    ot_text_printf(out, ",\"cat\":\"wait\",\"id\":%u%s,\"args\":{\"place\":%s}}", wait,
                   phase == 'f' ? ",\"bp\":\"e\"" : "",
                   json_of(timeline, timeline->marks.items[wait].place));
}

static void print_arrows(const struct timeline *timeline, const struct mark *command,
                         struct text *out)
{
    const struct mark *marks = timeline->marks.items;
    for (timeline_mark at = command->previous; at && !marks[at].is_timed; at = marks[at].previous) {
        const struct mark *source = last_command_of(timeline, marks[at].awaited);
        if (!source)
            continue;
        print_flow_end(timeline, at, 's', source, out);
        print_flow_end(timeline, at, 'f', command, out);
    }
}

static bool add_row(const struct timeline *timeline, uint32_t track, struct rows *rows,
                    struct text *out)
{
    open_event(out, 'M', rows->list.count, "\"thread_name\"");
    ot_text_printf(out, ",\"args\":{\"name\":%s}}",
                   json_of(timeline, timeline->tracks.items[track].name));
    out->failed |= !ARRAY_PUSH(rows->list, (struct row){.end = INT64_MIN});
    return !out->failed;
}

static bool find_row(const struct timeline *timeline, struct mark *command, struct rows *rows,
                     struct text *out)
{
    uint32_t row = command->track;
    for (; rows->list.items[row].end > command->start; row = rows->list.items[row].next) {
        if (rows->list.items[row].next)
            continue;
        rows->list.items[row].next = rows->list.count;
        if (!add_row(timeline, command->track, rows, out))
            return false;
    }
    rows->list.items[row].end = command->end;
    command->row = row;
    return true;
}

void ot_timeline_print_json(struct timeline *timeline, struct text *out)
{
    struct rows rows = {0};
    ot_text_add(
        out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
             "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"device\"}}");
    for (uint32_t track = 0; track < timeline->tracks.count; track++)
        add_row(timeline, track, &rows, out);
    for (timeline_mark i = 1; rows.list.items && !out->failed && i < timeline->marks.count; i++) {
        struct mark *mark = &timeline->marks.items[i];
        if (!mark->is_timed || !find_row(timeline, mark, &rows, out))
            continue;
        print_command(timeline, mark, out);
        print_arrows(timeline, mark, out);
    }
    ot_text_add(out, "\n]}\n");
    ARRAY_RELEASE(rows.list);
}
