#include "conformance/support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEADLOCK_SECONDS = 900 };

void prepare_process(void)
{
    static const char *const names[] = {"OPTRACE_EAGER", "OPTRACE_RACES", "OPTRACE_SHAKE",
                                        "OPTRACE_LOG",   "OPTRACE_DUMP",  "OPTRACE_RACE_LOG"};
    for (int i = 0; i < LIST_LENGTH(names); i++)
        unsetenv(names[i]);
    alarm(DEADLOCK_SECONDS);
}

void start_on_device(void)
{
    prepare_process();
    if (optrace_device_name())
        return;
    bool is_absent = optrace_error()->status == OPTRACE_ERROR_NO_DEVICE;
    printf(is_absent ? "1..0 # SKIP %s\n" : "Bail out! %s\n", optrace_error()->message);
    exit(!is_absent);
}

bool is_on_cuda(void)
{
    const char *device = optrace_current_device();
    return device && strncmp(device, "cuda", strlen("cuda")) == 0;
}

static void note_and_clear_error(void)
{
    if (optrace_error())
        tap_note("%s: %s", optrace_error()->kind, optrace_error()->message);
    optrace_clear_error();
}

bool expect(bool passed, const char *name, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(text, sizeof text, name, arguments);
    va_end(arguments);
    passed = tap_ok(passed && !optrace_error(), "%s", text);
    note_and_clear_error();
    return passed;
}

bool took_error(const char *kind)
{
    bool matches = optrace_error() && strcmp(optrace_error()->kind, kind) == 0;
    if (!matches)
        note_and_clear_error();
    optrace_clear_error();
    return matches;
}

bool expect_error(const char *kind, const char *text, const char *name)
{
    const optrace_diagnostic *error = optrace_error();
    bool passed = error && strcmp(error->kind, kind) == 0 && error->status != OPTRACE_OK &&
                  strstr(error->message, text) && error->hint && *error->hint;
    if (!tap_ok(passed, "%s", name))
        note_and_clear_error();
    optrace_clear_error();
    return passed;
}

bool names_place(const char *text, const char *file, int line)
{
    char place[128];
    const char *slash = strrchr(file, '/');
    snprintf(place, sizeof place, "%s:%d", slash ? slash + 1 : file, line);
    return strstr(text, place) || strstr(text, ".test+0x");
}

static size_t bytes_of(optrace_tensor t)
{
    return (size_t)optrace_numel(t) * sizeof(float);
}

void put(optrace_tensor t, float value)
{
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = value;
    optrace_write(t, values, bytes_of(t));
}

void put_on(optrace_stream stream, optrace_tensor t, float value)
{
    optrace_scope scope = optrace_enter_stream(stream);
    put(t, value);
    optrace_exit(scope);
}

optrace_tensor vector(float value)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    put(t, value);
    return t;
}

bool holds(optrace_tensor t, float value)
{
    float values[LENGTH];
    size_t bytes = bytes_of(t);
    bool equal = bytes && bytes <= sizeof values && optrace_read(t, values, bytes) == OPTRACE_OK;
    for (size_t i = 0; equal && i < bytes / sizeof *values; i++)
        equal = values[i] == value;
    return equal;
}

bool holds_on(optrace_stream stream, optrace_tensor t, float value)
{
    optrace_scope scope = optrace_enter_stream(stream);
    bool equal = holds(t, value);
    optrace_exit(scope);
    return equal;
}

struct counts counts_since(struct counts before)
{
    return (struct counts){.launches = optrace_counter("kernel_launches") - before.launches,
                           .built = optrace_counter("kernels_built") - before.built,
                           .traces = optrace_counter("traces") - before.traces,
                           .hits = optrace_counter("cache_hits") - before.hits,
                           .breaks = optrace_counter("graph_breaks") - before.breaks,
                           .races = optrace_counter("races") - before.races,
                           .held = optrace_counter("held_bytes") - before.held};
}

struct counts counts_now(void)
{
    return counts_since((struct counts){0});
}

/* A phase marked '-' is eager. Phases with the same letter share a trace. */
static const char forms[FORMS][PHASES + 1] = {"---", "AAA", "A--", "-A-",
                                              "--A", "AA-", "-AA", "ABC"};

const char *form_name(int form)
{
    return forms[form];
}

void run_in_form(int form, program_phase *run, const void *program)
{
    const char *marks = forms[form];
    optrace_scope trace = {0};
    for (int phase = 0; phase < PHASES; phase++) {
        if (marks[phase] != '-' && !trace.id)
            trace = optrace_enter_trace(marks);
        run(phase, program);
        if (marks[phase + 1] != marks[phase]) {
            optrace_exit(trace);
            trace.id = 0;
        }
    }
}

void ignore_race(const optrace_race *race, void *user)
{
    (void)race, (void)user;
}
