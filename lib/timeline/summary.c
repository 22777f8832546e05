/* The costliest commands, each track's busy share, and the waits on the critical path. */
#include "timeline/marks.h"

#include "core/arithmetic.h"
#include "core/c_locale.h"
#include "core/hash_table.h"

#include <stdlib.h>

enum { MAX_ROWS = 8 };

struct row {
    const struct mark *example, *source;
    int64_t nanoseconds;
    uint32_t count;
};

struct tally {
    ARRAY(struct row) rows;
    struct index_map by_key;
};

static const char *plain(const struct timeline *timeline, uint32_t string)
{
    return timeline->strings.items[string].plain;
}

static const char *track_name(const struct timeline *timeline, const struct mark *mark)
{
    return plain(timeline, timeline->tracks.items[mark->track].name);
}

static void add_to(struct tally *tally, const uint32_t key[3], struct row row)
{
    uint32_t *index = index_map_at(&tally->by_key, XXH3_64bits(key, 3 * sizeof *key));
    if (index && *index != NO_INDEX) {
        tally->rows.items[*index].nanoseconds += row.nanoseconds;
        tally->rows.items[*index].count++;
    } else if (index && ARRAY_PUSH(tally->rows, row)) {
        *index = tally->rows.count - 1;
    }
}

static int by_falling_time(const void *a, const void *b)
{
    int64_t first = ((const struct row *)a)->nanoseconds,
            second = ((const struct row *)b)->nanoseconds;
    return (first < second) - (first > second);
}

static void print_and_release(const struct timeline *timeline, struct tally *tally,
                              const char *title, FILE *out)
{
    if (tally->rows.count) {
        qsort(tally->rows.items, tally->rows.count, sizeof *tally->rows.items, by_falling_time);
        fprintf(out, "  %s\n", title);
    }
    for (uint32_t i = 0; i < tally->rows.count && i < MAX_ROWS; i++) {
        const struct row *row = &tally->rows.items[i];
        fprintf(out, "  %12.3f ms %8u x  ", (double)row->nanoseconds * 1e-6, row->count);
        if (row->source)
            fprintf(out, "%s for %s", track_name(timeline, row->example),
                    track_name(timeline, row->source));
        else
            fputs(plain(timeline, row->example->name), out);
        fprintf(out, "%s%s\n", row->example->place ? " at " : "",
                plain(timeline, row->example->place));
    }
    ARRAY_RELEASE(tally->rows);
    ot_index_map_release(&tally->by_key);
}

static void print_costliest(const struct timeline *timeline, FILE *out)
{
    struct tally tally = {0};
    for (timeline_mark i = 1; i < timeline->marks.count; i++) {
        const struct mark *mark = &timeline->marks.items[i];
        if (mark->is_timed)
            add_to(&tally, (uint32_t[]){mark->name, mark->place, 0},
                   (struct row){mark, NULL, mark->end - mark->start, 1});
    }
    print_and_release(timeline, &tally, "costliest commands", out);
}

static int by_track_and_start(const void *a, const void *b)
{
    const struct mark *first = *(const struct mark *const *)a,
                      *second = *(const struct mark *const *)b;
    if (first->track != second->track)
        return first->track < second->track ? -1 : 1;
    return (first->start > second->start) - (first->start < second->start);
}

/* The commands of an unordered track may overlap, and such time counts once. */
static void print_busy_shares(const struct timeline *timeline, FILE *out)
{
    const struct mark **sorted = ot_try_alloc(timeline->marks.count * sizeof(struct mark *));
    size_t count = 0;
    for (timeline_mark i = 1; sorted && i < timeline->marks.count; i++)
        if (timeline->marks.items[i].is_timed)
            sorted[count++] = &timeline->marks.items[i];
    if (count)
        qsort((void *)sorted, count, sizeof(struct mark *), by_track_and_start);
    int64_t span = max_i64(timeline->last_end - timeline->first_start, 1);
    fprintf(out, "  busy, of %.3f ms\n", (double)span * 1e-6);
    for (size_t i = 0; i < count;) {
        const struct mark *first = sorted[i];
        int64_t busy = 0, until = first->start;
        for (; i < count && sorted[i]->track == first->track; i++) {
            busy += max_i64(0, sorted[i]->end - max_i64(until, sorted[i]->start));
            until = max_i64(until, sorted[i]->end);
        }
        fprintf(out, "  %12.3f ms %8.1f %%  %s\n", (double)busy * 1e-6,
                100.0 * (double)busy / (double)span, track_name(timeline, first));
    }
    ot_free((void *)sorted);
}

/* Goes back from the command that ends last, always to the predecessor that ended last. A wait on
 * that path costs the time by which it held its track back. */
static void print_critical_waits(const struct timeline *timeline, FILE *out)
{
    const struct mark *marks = timeline->marks.items;
    timeline_mark at = timeline->marks.count - 1;
    while (!marks[at].is_timed || marks[at].end != timeline->last_end)
        at--;
    struct tally tally = {0};
    while (at) {
        const struct mark *mark = &marks[at], *own = last_command_of(timeline, mark->previous);
        const struct mark *other = last_command_of(timeline, mark->awaited);
        bool holds_back = other && (!own || other->end > own->end);
        if (holds_back)
            add_to(&tally, (uint32_t[]){mark->track, other->track, mark->place},
                   (struct row){mark, other,
                                other->end - max_i64(other->start, own ? own->end : other->start),
                                1});
        at = holds_back ? mark->awaited : mark->previous;
    }
    if (!tally.rows.count)
        fputs("  no wait is on the critical path\n", out);
    print_and_release(timeline, &tally, "waits on the critical path", out);
}

void ot_timeline_print_summary(const struct timeline *timeline, FILE *out)
{
    if (timeline->is_cut_short)
        fprintf(out, "  it ends early: there was room for the first %u commands and waits\n",
                timeline->marks.count - 1);
    if (timeline->last_end < timeline->first_start) {
        fputs("  nothing ran\n", out);
        return;
    }
    locale_t outer = ot_use_c_locale();
    print_costliest(timeline, out);
    print_busy_shares(timeline, out);
    print_critical_waits(timeline, out);
    uselocale(outer);
}
