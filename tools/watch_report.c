/* Gathers what the layer found in all of a program's processes, and reports it. */
#include "watch.h"

#include "core/json_text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_item(const char *folder, const char *kind, unsigned number)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s%u", folder, kind, number);
    return fopen(path, "rb");
}

/* Gives each file of a kind as a string. */
static json_t *read_items(const char *folder, const char *kind)
{
    json_t *items = json_array();
    FILE *file = NULL;
    for (unsigned number = 1; (file = open_item(folder, kind, number)); number++) {
        struct text text = {0};
        char bytes[BUFSIZ];
        for (size_t got; (got = fread(bytes, 1, sizeof bytes, file));)
            ot_text_append(&text, bytes, got);
        json_array_append_new(items, ot_json_text(ot_text_string(&text)));
        ot_text_release(&text);
        fclose(file);
    }
    return items;
}

static size_t count_items(const char *folder, const char *kind)
{
    json_t *items = read_items(folder, kind);
    size_t count = json_array_size(items);
    json_decref(items);
    return count;
}

/* Several processes may say the same. */
static void print_lines(const char *before, const json_t *lines)
{
    json_t *printed = json_object();
    struct text out = {0};
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        if (json_object_get(printed, line))
            continue;
        json_object_set_new(printed, line, json_true());
        ot_text_add(&out, before);
        ot_add_printable(&out, line);
        ot_text_add(&out, "\n");
    }
    print_message(&out);
    json_decref(printed);
}

/* What a repeat in another process shares with it. */
static char *identity_of(const json_t *finding)
{
    static const char *const keys[] = {"kind",           "repaired",     "stack",
                                       "through",        "function",     "kernel",
                                       "argument",       "other_stack",  "other_through",
                                       "other_function", "other_kernel", "other_argument"};
    json_t *values = json_array();
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(finding, keys[i]);
        json_array_append(values, value ? value : json_null());
    }
    char *identity = json_dumps(values, JSON_COMPACT);
    json_decref(values);
    return identity;
}

static bool add_finding(json_t *findings, json_t *finding, json_int_t count)
{
    char *identity = identity_of(finding);
    json_t *known = identity ? json_object_get(findings, identity) : NULL;
    bool ok = known || (identity && json_object_set(findings, identity, finding) == 0);
    known = known ? known : finding;
    free(identity);
    return ok && json_object_set_new(known, "count",
                                     json_integer(number_in(known, "count") + count)) == 0;
}

static bool gather(const char *folder, json_t *findings)
{
    bool ok = findings != NULL;
    FILE *file = NULL;
    for (unsigned number = 1; ok && (file = open_item(folder, CHANNEL_FINDING, number)); number++) {
        uint64_t count = 0;
        json_t *finding = fread(&count, sizeof count, 1, file) ? json_loadf(file, 0, NULL) : NULL;
        if (!finding || !add_finding(findings, finding, (json_int_t)count)) {
            fputs("optrace: error: a finding could not be read back\n", stderr);
            ok = false;
        }
        json_decref(finding);
        fclose(file);
    }
    return ok;
}

/* The lines of the file that was given stay, as they still hide their findings. */
static void begin_suppressions(const struct suppressions *old, struct text *out)
{
    ot_text_add(out, old->path ? ot_text_string(&old->source.text) : "# KIND PATTERN [PATTERN]\n");
    if (out->bytes.count && ot_text_string(out)[out->bytes.count - 1] != '\n')
        ot_text_add(out, "\n");
}

/* Gives how many are suppressed, and adds a line for each of the others to `rules`. */
static size_t add_findings(json_t *findings, struct suppressions *suppressions,
                           struct report *report, struct text *rules)
{
    size_t suppressed = 0;
    for (void *at = json_object_iter(findings); at; at = json_object_iter_next(findings, at)) {
        json_t *object = json_object_iter_value(at);
        struct finding finding;
        if (is_suppressed(suppressions, object)) {
            suppressed++;
        } else if (ot_finding_from_json(object, &finding) &&
                   ot_report_add(report, &finding, NULL)) {
            ot_suppression_write(object, rules);
            print_message(&report->text);
        }
    }
    for (uint32_t i = 0; i < suppressions->list.count; i++)
        if (!suppressions->list.items[i].is_used)
            fprintf(stderr, "%s:%u: note: this suppression matched nothing\n", suppressions->path,
                    suppressions->list.items[i].number);
    return suppressed;
}

/* The reasons why the run was not checked in full. */
static json_t *list_failures(const char *folder, const struct census *census)
{
    json_t *failures = read_items(folder, CHANNEL_FAILURE),
           *loaded = read_items(folder, CHANNEL_LOADED);
    json_t *gaps = read_items(folder, CHANNEL_GAP);
    json_array_extend(failures, gaps);
    json_decref(gaps);
    json_t *unchecked = census->suspects ? json_copy(census->suspects) : json_object();
    for (size_t i = 0; i < json_array_size(loaded); i++) {
        const char *process = json_string_value(json_array_get(loaded, i));
        json_object_del(unchecked, process);
        if (json_object_get(census->survivors, process))
            json_array_append_new(
                failures, json_sprintf("process %s uses OpenCL and is still running, so it was not "
                                       "checked in full: make the program wait for it",
                                       process));
    }
    for (void *at = json_object_iter(unchecked); at; at = json_object_iter_next(unchecked, at))
        json_array_append(failures, json_object_iter_value(at));
    if (census->first_reason && !json_array_size(loaded) && !json_object_size(unchecked))
        json_array_append(failures, census->first_reason);
    json_decref(unchecked);
    json_decref(loaded);
    return failures;
}

/* Gives whether the run checked nothing. */
static bool print_outcome(const char *folder, const struct report *report, size_t suppressed,
                          bool has_failed)
{
    if (!count_items(folder, CHANNEL_LOADED)) {
        fprintf(stderr, "optrace: warning: the layer never loaded%s, so nothing was checked\n",
                has_failed ? "" : " and no OpenCL driver was seen");
        return true;
    }
    if (!count_items(folder, CHANNEL_WORKER)) {
        fputs("optrace: warning: the program made no OpenCL queue, so nothing was checked\n",
              stderr);
        return true;
    }
    size_t errors = report->counts[SEVERITY_ERROR], warnings = report->counts[SEVERITY_WARNING];
    fprintf(stderr, "optrace: %zu error%s, %zu warning%s", errors, errors == 1 ? "" : "s", warnings,
            warnings == 1 ? "" : "s");
    if (suppressed)
        fprintf(stderr, ", %zu suppressed", suppressed);
    fputc('\n', stderr);
    return false;
}

enum exit_status report_watch(const char *folder, const struct options *options,
                              struct suppressions *suppressions, const struct census *census)
{
    json_t *findings = json_object(), *failures = list_failures(folder, census);
    json_t *summaries = read_items(folder, CHANNEL_SUMMARY),
           *notes = read_items(folder, CHANNEL_NOTE);
    struct report report = {.wants_json = options->json, .wants_sarif = options->sarif};
    struct text rules = {0};
    bool ok = gather(folder, findings), has_failed = json_array_size(failures);
    for (size_t i = 0; i < json_array_size(summaries); i++)
        fputs(json_string_value(json_array_get(summaries, i)), stderr);
    begin_suppressions(suppressions, &rules);
    size_t suppressed = add_findings(findings, suppressions, &report, &rules);
    print_lines("optrace: note: ", notes);
    print_lines("optrace: error: ", failures);
    ok = ok && (!ot_failed() || report_error("optrace") == EXIT_FINE) &&
         save_report(&report, failures, options) &&
         (!options->new_suppressions || save_text(options->new_suppressions, &rules));
    bool is_idle = print_outcome(folder, &report, suppressed, has_failed);
    if (options->timeline && !json_array_size(summaries) && !is_idle)
        fputs("optrace: warning: there is no timeline, as the program did not end by exit()\n",
              stderr);
    bool is_faulty =
        report.counts[SEVERITY_ERROR] ||
        (options->strict && !has_failed && (report.counts[SEVERITY_WARNING] || is_idle));
    ot_report_release(&report);
    ot_text_release(&rules);
    json_t *values[] = {findings, failures, summaries, notes};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        json_decref(values[i]);
    if (is_faulty)
        return EXIT_FAULTY_PROGRAM;
    return ok && !has_failed ? EXIT_FINE : EXIT_BAD_INPUT;
}
