#include "timeline/marks.h"

#include "core/arithmetic.h"
#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "core/json_text.h"
#include "core/output_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Running out of memory costs the timeline its end, and the program nothing. */
static void settle(struct timeline *timeline, bool had_failed)
{
    if (had_failed || !ot_failed())
        return;
    ot_clear_error();
    timeline->is_cut_short = true;
}

static bool add_string(struct timeline *timeline, const char *text)
{
    json_t *value = ot_json_text(text);
    struct timeline_string string = {json_dumps(value, JSON_ENCODE_ANY), ot_duplicate_string(text)};
    json_decref(value);
    for (char *at = string.plain; at && *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    if (string.json && string.plain && ARRAY_PUSH(timeline->strings, string))
        return true;
    free(string.json);
    ot_free(string.plain);
    return false;
}

static uint32_t intern(struct timeline *timeline, const char *text)
{
    uint32_t *index =
        text ? index_map_at(&timeline->strings_by_hash, XXH3_64bits(text, strlen(text))) : NULL;
    if (index && *index == NO_INDEX && add_string(timeline, text))
        *index = timeline->strings.count - 1;
    return index && *index != NO_INDEX ? *index : 0;
}

/* A place is looked up now, since its library may be gone when the timeline is written. */
static uint32_t intern_place(struct timeline *timeline, call_site site)
{
    uint32_t *index = site ? index_map_at(&timeline->places_by_site, site) : NULL;
    if (index && *index == NO_INDEX) {
        char place[PLACE_BYTES];
        ot_site_describe(site, place);
        *index = intern(timeline, place);
    }
    return index ? *index : 0;
}

struct timeline *ot_timeline_new(void)
{
    struct timeline *timeline = ot_try_alloc(sizeof *timeline);
    if (!timeline)
        return NULL;
    *timeline = (struct timeline){0};
    bool had_failed = ot_failed();
    bool ok = ARRAY_PUSH(timeline->marks, (struct mark){0}) && add_string(timeline, "");
    settle(timeline, had_failed);
    if (ok)
        return timeline;
    ot_timeline_free(timeline);
    return NULL;
}

uint32_t ot_timeline_add_track(struct timeline *timeline, const char *name, bool is_ordered)
{
    bool had_failed = ot_failed();
    struct track track = {
        .name = intern(timeline, name), .is_ordered = is_ordered, .last_end = INT64_MIN};
    bool added = ARRAY_PUSH(timeline->tracks, track);
    settle(timeline, had_failed);
    return added ? timeline->tracks.count - 1 : NO_INDEX;
}

void ot_timeline_name_track(struct timeline *timeline, uint32_t track, const char *name)
{
    bool had_failed = ot_failed();
    if (track < timeline->tracks.count)
        timeline->tracks.items[track].name = intern(timeline, name);
    settle(timeline, had_failed);
}

static timeline_mark add_mark(struct timeline *timeline, struct mark mark)
{
    timeline->is_cut_short |= timeline->marks.count > MAX_MARKS;
    if (timeline->is_cut_short || mark.track >= timeline->tracks.count)
        return 0;
    struct track *track = &timeline->tracks.items[mark.track];
    if (track->is_ordered || timeline->marks.items[track->last].is_wait)
        mark.previous = track->last;
    if (!ARRAY_PUSH(timeline->marks, mark))
        return 0;
    return track->last = timeline->marks.count - 1;
}

timeline_mark ot_timeline_add_command(struct timeline *timeline, uint32_t track,
                                      const struct timeline_command *command)
{
    if (timeline->is_cut_short)
        return 0;
    bool had_failed = ot_failed();
    struct mark mark = {.track = track};
    mark.name = intern(timeline, command->name);
    mark.category = intern(timeline, command->category);
    mark.annotation = intern(timeline, command->annotation);
    mark.place = intern_place(timeline, command->site);
    timeline_mark added = add_mark(timeline, mark);
    settle(timeline, had_failed);
    return added;
}

void ot_timeline_set_times(struct timeline *timeline, timeline_mark command, int64_t start,
                           int64_t end)
{
    if (!command)
        return;
    struct mark *mark = &timeline->marks.items[command];
    mark->is_timed = true;
    mark->start = start;
    mark->end = max_i64(start, end);
}

void ot_timeline_add_wait(struct timeline *timeline, uint32_t track, timeline_mark awaited,
                          call_site site)
{
    bool had_failed = ot_failed();
    if (awaited)
        add_mark(timeline, (struct mark){.is_wait = true,
                                         .track = track,
                                         .awaited = awaited,
                                         .place = intern_place(timeline, site)});
    settle(timeline, had_failed);
}

timeline_mark ot_timeline_end_of(const struct timeline *timeline, uint32_t track)
{
    return track < timeline->tracks.count ? timeline->tracks.items[track].last : 0;
}

/* Rounded times can make a command seem to start before the one before it has ended. */
static void keep_in_order(struct track *track, struct mark *command)
{
    command->start = max_i64(command->start, track->last_end);
    track->last_end = command->end = max_i64(command->end, command->start);
}

static void resolve(struct timeline *timeline)
{
    timeline->first_start = INT64_MAX;
    timeline->last_end = INT64_MIN;
    for (timeline_mark i = 1; i < timeline->marks.count; i++) {
        struct mark *mark = &timeline->marks.items[i];
        const struct mark *own = last_command_of(timeline, mark->previous);
        const struct mark *other = last_command_of(timeline, mark->awaited);
        bool other_is_later = other && (!own || other->end > own->end);
        mark->last_command =
            timeline->marks.items[other_is_later ? mark->awaited : mark->previous].last_command;
        if (!mark->is_timed)
            continue;
        mark->last_command = i;
        if (timeline->tracks.items[mark->track].is_ordered)
            keep_in_order(&timeline->tracks.items[mark->track], mark);
        timeline->first_start = min_i64(timeline->first_start, mark->start);
        timeline->last_end = max_i64(timeline->last_end, mark->end);
    }
}

bool ot_timeline_write(struct timeline *timeline, const char *path, FILE *summary)
{
    bool had_failed = ot_failed();
    struct text json = {0};
    resolve(timeline);
    ot_timeline_print_json(timeline, &json);
    errno = ENOMEM;
    bool ok = !json.failed && ot_write_file(path, json.bytes.items, json.bytes.count, 0666);
    int cause = errno;
    ot_text_release(&json);
    if (ok && summary) {
        fprintf(summary, "optrace: the timeline is in %s\n", path);
        ot_timeline_print_summary(timeline, summary);
    }
    settle(timeline, had_failed);
    errno = cause;
    return ok;
}

void ot_timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    for (uint32_t i = 0; i < timeline->strings.count; i++) {
        free(timeline->strings.items[i].json);
        ot_free(timeline->strings.items[i].plain);
    }
    ARRAY_RELEASE(timeline->marks);
    ARRAY_RELEASE(timeline->tracks);
    ARRAY_RELEASE(timeline->strings);
    ot_index_map_release(&timeline->strings_by_hash);
    ot_index_map_release(&timeline->places_by_site);
    ot_free(timeline);
}
