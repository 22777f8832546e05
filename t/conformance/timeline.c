/* OPTRACE_TIMELINE, on the device. t/unit/timeline.c has the exact times. */
#include "conformance/process.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char odd_name[] = "lo\"ad\\er\n</b>";
static int add_line;

static int two_streams(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_stream loader = optrace_new_stream();
    optrace_set_stream_name(loader, odd_name);
    optrace_event loaded = optrace_new_event();
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    put_on(loader, x, 2);
    optrace_record_event(loaded, loader);

    optrace_scope label = optrace_enter_annotation("epoch"), trace = optrace_enter_trace("step");
    optrace_wait_event(loaded, CURRENT);
    optrace_tensor y = optrace_keep(optrace_add(x, x));
    add_line = __LINE__ - 1;
    optrace_exit(trace);
    optrace_exit(label);
    bool is_right = holds(y, 4);
    optrace_exit(arena);
    return is_right ? add_line : 0;
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const json_t *find(const json_t *events, const char *phase, const char *name)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (strcmp(text_of(event, "ph"), phase) == 0 &&
            strcmp(text_of(*phase == 'M' ? json_object_get(event, "args") : event, "name"), name) ==
                0)
            return event;
    }
    return NULL;
}

static double end_of(const json_t *slice)
{
    return number_of(slice, "ts") + number_of(slice, "dur");
}

static bool lies_in(const json_t *flow, const json_t *slice)
{
    return flow && slice && number_of(flow, "tid") == number_of(slice, "tid") &&
           number_of(slice, "ts") <= number_of(flow, "ts") &&
           number_of(flow, "ts") <= end_of(slice) + 1e-4;
}

int main(void)
{
    start_parent();
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/timeline.json", scratch_folder());
    struct outcome outcome = run_process("OPTRACE_TIMELINE", path, two_streams);
    if (strstr(outcome.message, "keeps no times")) {
        tap_ok(access(path, F_OK) != 0, "a driver with no clock gives an error, and no timeline");
        return tap_done();
    }
    expect_outcome(&outcome, outcome.answer, "a timed program computes what it should");
    tap_ok(strstr(outcome.printed, "costliest commands") && strstr(outcome.printed, "%  main"),
           "a summary is printed at exit");

    json_t *file = json_load_file(path, 0, NULL);
    const json_t *events = json_object_get(file, "traceEvents");
    const json_t *write = find(events, "X", "write"), *add = find(events, "X", "add"),
                 *read = find(events, "X", "read");
    tap_ok(write && add && read, "uploads, kernels and downloads are slices");
    tap_ok(number_of(find(events, "M", odd_name), "tid") == number_of(write, "tid") &&
               number_of(find(events, "M", "main"), "tid") == number_of(add, "tid") &&
               number_of(write, "tid") != number_of(add, "tid"),
           "each stream has a track, whose name stays text");
    tap_ok(number_of(write, "ts") <= number_of(add, "ts") &&
               number_of(add, "ts") <= number_of(read, "ts"),
           "the times follow the order");
    tap_ok(lies_in(find(events, "s", "wait"), write) && lies_in(find(events, "f", "wait"), add),
           "the wait is an arrow from the upload to the kernel");
    const json_t *details = json_object_get(add, "args");
    tap_ok(strcmp(text_of(details, "annotation"), "epoch/step") == 0,
           "annotations and traces nest");
    tap_ok(names_place(text_of(details, "place"), __FILE__, outcome.answer),
           "a slice has its place");
    json_decref(file);

    snprintf(path, sizeof path, "%s/missing/timeline.json", scratch_folder());
    outcome = run_process("OPTRACE_TIMELINE", path, two_streams);
    expect_outcome(&outcome, outcome.answer && strstr(outcome.printed, "cannot write the timeline"),
                   "a file that cannot be written gets a warning");
    return tap_done();
}
