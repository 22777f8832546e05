/* The timeline's summary and arrows, on schedules that are worked out by hand. */
#include "timeline/timeline.h"
#include "support/tap.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct timeline *timeline;

static timeline_mark run(uint32_t track, const char *name, int64_t start_ms, int64_t end_ms)
{
    timeline_mark mark = ot_timeline_add_command(
        timeline, track, &(struct timeline_command){.name = name, .category = "kernel"});
    ot_timeline_set_times(timeline, mark, 5000 + start_ms * 1000000, 5000 + end_ms * 1000000);
    return mark;
}

static int threads, overlaps;

static double number_of(const json_t *event, const char *key)
{
    return json_number_value(json_object_get(event, key));
}

/* Perfetto would drop a slice of each overlapping pair. */
static void count_threads_and_overlaps(const json_t *events)
{
    threads = overlaps = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *a = json_array_get(events, i);
        threads += strcmp(json_string_value(json_object_get(a, "name")), "thread_name") == 0;
        for (size_t k = 0; k < i && json_object_get(a, "dur"); k++) {
            const json_t *b = json_array_get(events, k);
            overlaps += json_object_get(b, "dur") && number_of(a, "tid") == number_of(b, "tid") &&
                        number_of(a, "ts") < number_of(b, "ts") + number_of(b, "dur") &&
                        number_of(b, "ts") < number_of(a, "ts") + number_of(a, "dur");
        }
    }
}

/* Gives the summary, and counts the arrows; -1 if the file is no JSON. */
static char *finish(int *arrows)
{
    char path[] = "timeline-XXXXXX", *summary = NULL;
    size_t bytes = 0;
    close(mkstemp(path));
    FILE *out = open_memstream(&summary, &bytes);
    ot_timeline_write(timeline, path, out);
    fclose(out);
    ot_timeline_free(timeline);
    json_t *file = json_load_file(path, 0, NULL);
    unlink(path);
    const json_t *events = json_object_get(file, "traceEvents");
    *arrows = file ? 0 : -1;
    for (size_t i = 0; i < json_array_size(events); i++)
        *arrows += *json_string_value(json_object_get(json_array_get(events, i), "ph")) == 'f';
    count_threads_and_overlaps(events);
    json_decref(file);
    return summary;
}

static void test_fork_and_join(void)
{
    timeline = ot_timeline_new();
    uint32_t first = ot_timeline_add_track(timeline, "first", true);
    uint32_t slow = ot_timeline_add_track(timeline, "slow", true);
    uint32_t quick = ot_timeline_add_track(timeline, "quick", true);
    timeline_mark start = run(first, "prepare", 0, 2);
    ot_timeline_add_wait(timeline, slow, start, 0);
    ot_timeline_add_wait(timeline, quick, start, 0);
    run(slow, "branch", 2, 9);
    run(quick, "branch", 2, 3);
    run(first, "meanwhile", 2, 5);
    ot_timeline_add_wait(timeline, first, ot_timeline_end_of(timeline, quick), 0);
    ot_timeline_add_wait(timeline, first, ot_timeline_end_of(timeline, slow), 0);
    run(first, "merge", 9, 10);
    int arrows;
    char *summary = finish(&arrows);
    tap_equal(arrows, 4, "each wait is an arrow");
    tap_ok(strstr(summary, "commands\n         8.000 ms        2 x  branch\n"),
           "the costliest comes first, added up");
    tap_ok(strstr(summary, "60.0 %  first") && strstr(summary, "70.0 %  slow") &&
               strstr(summary, "10.0 %  quick"),
           "busy shares");
    tap_ok(
        strstr(summary, "4.000 ms        1 x  first for slow") &&
            strstr(summary, "slow for first") && !strstr(summary, "for quick") &&
            !strstr(summary, "quick for"),
        "only the slow branch is on the critical path, by the time that it held its waiter back");
    free(summary);
}

static void test_odd_tracks(void)
{
    timeline = ot_timeline_new();
    uint32_t loose = ot_timeline_add_track(timeline, "\x1b[2J\xff\"", false);
    run(loose, "a", 0, 6);
    run(loose, "b", 2, 4);
    ot_timeline_add_command(timeline, loose, &(struct timeline_command){.name = "never ran"});
    run(loose, "c", 8, 10);
    int arrows;
    char *summary = finish(&arrows);
    tap_ok(strstr(summary, "80.0 %"), "overlapping commands count once");
    tap_ok(arrows == 0 && !strchr(summary, '\x1b'),
           "any name stays text, in the file and on the terminal");
    tap_ok(!strstr(summary, "never ran"), "a command without times is left out");
    free(summary);

    timeline = ot_timeline_new();
    summary = finish(&arrows);
    tap_ok(arrows == 0 && strstr(summary, "nothing ran"), "an empty timeline is a valid file");
    free(summary);
}

static void test_overlaps(bool is_ordered)
{
    timeline = ot_timeline_new();
    uint32_t track = ot_timeline_add_track(timeline, "queue", is_ordered);
    run(track, "first", 0, 10);
    run(track, "second", 9, 20);
    run(track, "third", 19, 30);
    int arrows;
    free(finish(&arrows));
    tap_ok(overlaps == 0 && threads == (is_ordered ? 1 : 2), "%s",
           is_ordered ? "in an ordered track, a slice starts no earlier than the last one ends"
                      : "commands that run at once get rows of their own");
}

int main(void)
{
    test_overlaps(true);
    test_overlaps(false);
    test_fork_and_join();
    test_odd_tracks();
    return tap_done();
}
