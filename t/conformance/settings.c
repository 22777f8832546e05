/* The environment variables, each in a process of its own. */
#include "conformance/process.h"

#include <glob.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int make_a_tensor(void)
{
    return optrace_free(vector(1));
}

static void test_bad_values(void)
{
    static const struct {
        const char *variable, *value, *kind, *advice;
    } cases[] = {{"OPTRACE_RACES", "fix", "bad_setting", "repair, error, warn or off"},
                 {"OPTRACE_EAGER", "2", "bad_setting", "0 or 1"},
                 {"OPTRACE_VERIFY", "always", "bad_setting", "0 or 1"},
                 {"OPTRACE_LOOPS", "gpu,wide", "bad_setting", "narrow"},
                 {"OPTRACE_SHAKE", "hard", "bad_setting", "whole number"},
                 {"OPTRACE_DEVICE", "abacus:0", "bad_setting", ":N"}};
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        struct outcome outcome = run_process(cases[i].variable, cases[i].value, make_a_tensor);
        const char *message = outcome.message;
        if (!tap_ok(outcome.ended_well && strcmp(outcome.kind, cases[i].kind) == 0 &&
                        strstr(message, cases[i].variable) && strstr(message, cases[i].value) &&
                        strstr(message, cases[i].advice),
                    "%s=%s is refused, with what it takes", cases[i].variable, cases[i].value))
            tap_note("%s", message);
    }
    struct outcome outcome = run_process("OPTRACE_RACES", "", make_a_tensor);
    expect_outcome(&outcome, !*outcome.printed, "an empty variable counts as unset");
    outcome = run_process("OPTRACE_LOG", "plans,nonsense", make_a_tensor);
    expect_outcome(&outcome,
                   strstr(outcome.printed, "'nonsense'") && strstr(outcome.printed, "the plan for"),
                   "an unknown log topic only warns");
}

static int print_device(void)
{
    return fputs(optrace_device_name(), stderr);
}

static int use_shapes_only(void)
{
    optrace_scope arena = optrace_enter_arena(), fake = optrace_enter_fake();
    optrace_scope parallel = optrace_enter_parallel();
    optrace_fork(CURRENT, optrace_new_stream());
    int64_t size = optrace_size(optrace_softmax(vector(1), 0), 0);
    optrace_exit(parallel);
    optrace_device_synchronize();
    optrace_exit(fake);
    optrace_exit(arena);
    return (int)size;
}

static void test_devices(void)
{
    struct outcome best = run_process(NULL, NULL, print_device);
    char id[64];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(best.printed, " "), best.printed);
    struct outcome outcome = run_process("OPTRACE_DEVICE", id, print_device);
    expect_outcome(&outcome, strcmp(outcome.printed, best.printed) == 0,
                   "OPTRACE_DEVICE takes the id that the device's name starts with");
    snprintf(id, sizeof id, "%.*s:999", (int)strcspn(best.printed, ":"), best.printed);
    outcome = run_process("OPTRACE_DEVICE", id, make_a_tensor);
    tap_ok(strcmp(outcome.kind, "no_device") == 0 && strstr(outcome.message, id),
           "a device that is not there is named");
    outcome = run_process("OPTRACE_DEVICE", id, use_shapes_only);
    expect_outcome(&outcome, outcome.answer == LENGTH, "a fake scope needs no device");
}

static int negate_twice(void)
{
    optrace_scope trace = optrace_enter_trace("twice");
    optrace_tensor once = optrace_neg(vector(3));
    bool right = holds(optrace_neg(once), 3);
    optrace_exit(trace);
    optrace_rank(once);
    return right && took_error("stale_handle");
}

static void test_eager(void)
{
    struct outcome outcome = run_process("OPTRACE_EAGER", "1", negate_twice);
    struct counts *counts = &outcome.counts;
    expect_outcome(&outcome,
                   outcome.answer && counts->launches == 2 && !counts->traces && !counts->breaks,
                   "OPTRACE_EAGER runs a trace op by op, and the scope still owns its handles");
    outcome = run_process("OPTRACE_LOG", "breaks", negate_twice);
    const char *log = outcome.printed;
    expect_outcome(&outcome,
                   outcome.answer && counts->traces == 1 && counts->breaks == 1 &&
                       strstr(log, "'twice'") && strstr(log, "optrace_read at ") &&
                       strstr(log, "read after the trace"),
                   "a graph break is logged with its trace, its call, its place and a hint");
}

enum { ROUNDS = 24 };

/* Two pairs of call sites race in each round. Gives the number of rounds that read a stale value.
 */
static int race(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_stream side = optrace_new_stream();
    optrace_tensor x = vector(0), y = vector(0);
    optrace_set_name(x, "caf\xe9");
    int stale = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        optrace_device_synchronize();
        put_on(side, x, (float)round);
        stale += !holds(x, (float)round);
        put_on(side, y, 1);
        put(y, 2);
    }
    optrace_device_synchronize();
    optrace_exit(arena);
    return stale;
}

static int occurrences(const char *text, const char *word)
{
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static int race_with_a_handler(void)
{
    optrace_set_race_handler(ignore_race, NULL);
    return race();
}

static int race_after_a_handler(void)
{
    optrace_set_race_handler(ignore_race, NULL);
    optrace_set_race_handler(NULL, NULL);
    return race();
}

static void test_policies(void)
{
    struct outcome outcome = run_process(NULL, NULL, race_after_a_handler);
    expect_outcome(&outcome,
                   !outcome.answer && outcome.counts.races / 2 == ROUNDS &&
                       occurrences(outcome.printed, "a wait was added") == 2,
                   "by default races are repaired, with one warning per pair of call sites");
    outcome = run_process(NULL, NULL, race_with_a_handler);
    expect_outcome(&outcome, outcome.counts.races && !*outcome.printed,
                   "a handler takes the place of stderr");
    outcome = run_process("OPTRACE_RACES", "warn", race);
    expect_outcome(&outcome,
                   occurrences(outcome.printed, "race on") == 2 &&
                       !strstr(outcome.printed, "was added"),
                   "OPTRACE_RACES=warn warns, and adds nothing");
    outcome = run_process("OPTRACE_RACES", "off", race);
    expect_outcome(&outcome, !outcome.counts.races && !*outcome.printed, "off is silent");
    outcome = run_process("OPTRACE_RACES", "error", race);
    tap_ok(strcmp(outcome.kind, "race") == 0 && outcome.counts.races == 1 &&
               strstr(outcome.message, "optrace_wait_stream(main, stream 1)"),
           "error stops at the first race, and gives the call that fixes it");
}

/* A delay is likely, not certain, to show a race, so this goes on until one has. */
static int race_until_it_shows(void)
{
    optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_OFF);
    int stale = 0;
    for (int tries = 0; tries < 100 && !stale; tries++)
        stale = race();
    optrace_exit(policy);
    return stale;
}

static void test_shake(void)
{
    struct outcome outcome = run_process("OPTRACE_SHAKE", "1", race_until_it_shows);
    expect_outcome(&outcome, outcome.answer > 0, "OPTRACE_SHAKE makes a missing wait show");
    outcome = run_process("OPTRACE_SHAKE", "1", race);
    expect_outcome(&outcome, outcome.answer == 0, "it changes no result under repair");
}

static bool is_first_finding(json_t *finding)
{
    const char *kind, *severity, *buffer, *message, *hint, *earlier, *later;
    int line, other_line, bytes;
    return json_unpack(finding, "{ss ss si si ss ss ss si s{ss} s{ss}}", "kind", &kind, "severity",
                       &severity, "line", &line, "other_line", &other_line, "buffer", &buffer,
                       "message", &message, "hint", &hint, "shared_bytes", &bytes, "earlier", "op",
                       &earlier, "later", "op", &later) == 0 &&
           strcmp(kind, "race") == 0 && strcmp(severity, "error") == 0 &&
           strncmp(buffer, "caf", 3) == 0 && strcmp(earlier, "write") == 0 &&
           strcmp(later, "read") == 0 && bytes == LENGTH * sizeof(float) &&
           names_place(message, "support.c", line) &&
           names_place(message, "support.c", other_line) && strstr(hint, "optrace_wait_stream");
}

static void test_race_log(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/races.json", scratch_folder());
    struct outcome outcome = run_process("OPTRACE_RACE_LOG", path, race);
    json_t *log = json_load_file(path, 0, NULL), *findings = json_object_get(log, "findings");
    expect_outcome(&outcome,
                   json_array_size(findings) == 2 && is_first_finding(json_array_get(findings, 0)),
                   "OPTRACE_RACE_LOG gets a finding per pair, as JSON even if a name is not UTF-8");
    json_decref(log);

    outcome = run_process("OPTRACE_RACE_LOG", path, make_a_tensor);
    log = json_load_file(path, 0, NULL);
    findings = json_object_get(log, "findings");
    expect_outcome(&outcome, json_is_array(findings) && json_array_size(findings) == 0,
                   "a run with no race leaves no old finding");
    json_decref(log);

    snprintf(path, sizeof path, "%s/missing/races.json", scratch_folder());
    outcome = run_process("OPTRACE_RACE_LOG", path, race);
    expect_outcome(&outcome, !outcome.answer && strstr(outcome.printed, path),
                   "a log that cannot be written is named, and the program goes on");
}

/* The second process starts while the first is running. */
static int race_in_two_processes(void)
{
    int started[2], status = -1;
    char byte;
    pid_t second = pipe(started) == 0 ? fork() : -1;
    if (second == 0)
        exit(read(started[0], &byte, 1) != 1 || race());
    race();
    if (second > 0 && write(started[1], "", 1) == 1)
        waitpid(second, &status, 0);
    return status;
}

static void test_shared_name(const char *variable)
{
    char path[PATH_MAX], pattern[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.out", scratch_folder(), variable);
    snprintf(pattern, sizeof pattern, "%s/*%s*", scratch_folder(), variable);
    struct outcome outcome = run_process(variable, path, race_in_two_processes);
    if (strstr(outcome.message, "keeps no times")) {
        tap_skip("the driver keeps no times");
        return;
    }
    glob_t files = {0};
    glob(pattern, GLOB_PERIOD, NULL, &files);
    if (!expect_outcome(&outcome,
                        !outcome.answer && files.gl_pathc == 2 &&
                            strstr(outcome.printed, files.gl_pathv[0]) &&
                            strcmp(files.gl_pathv[1], path) == 0,
                        "two processes that are given one name each write a file"))
        tap_note("%s: %zu files", variable, files.gl_pathc);
    globfree(&files);
}

int main(void)
{
    start_parent();
    test_bad_values();
    test_devices();
    test_eager();
    test_policies();
    test_shake();
    test_race_log();
    test_shared_name("OPTRACE_DUMP");
    test_shared_name("OPTRACE_TIMELINE");
    test_shared_name("OPTRACE_RACE_LOG");
    return tap_done();
}
