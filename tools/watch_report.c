/* Gathers what the layer found in all of a program's processes, and reports it. */
#include "watch.h"

#include "layer/channel.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tally {
    size_t errors, warnings, suppressed;
};

static FILE *open_item(const char *folder, const char *kind, unsigned number)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s%u", folder, kind, number);
    return fopen(path, "rb");
}

/* Prints each file of a kind between two strings, and gives their count. */
static unsigned print_items(const char *folder, const char *kind, const char *before,
                            const char *after)
{
    unsigned count = 0;
    for (FILE *file; (file = open_item(folder, kind, count + 1)); count++) {
        char bytes[BUFSIZ];
        fputs(before, stderr);
        for (size_t got; (got = fread(bytes, 1, sizeof bytes, file));)
            fprintf(stderr, "%.*s", (int)got, bytes);
        fputs(after, stderr);
        fclose(file);
    }
    return count;
}

static json_int_t number_in(const json_t *finding, const char *key)
{
    return json_integer_value(json_object_get(finding, key));
}

/* What a repeat in another process shares with it. */
static char *identity_of(const json_t *finding)
{
    static const char *const keys[] = {
        "kind",     "repaired",   "file",       "line",           "function",     "kernel",
        "argument", "other_file", "other_line", "other_function", "other_kernel", "other_argument"};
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

/* Names come from the program, so no control character of theirs reaches the terminal. */
static void add_line(struct text *out, const char *start, size_t length)
{
    struct text line = {0};
    ot_text_append(&line, start, length);
    ot_add_printable(out, ot_text_string(&line));
    ot_text_release(&line);
}

static void print_finding(const json_t *finding)
{
    struct text out = {0};
    const char *message = text_in(finding, "message");
    ot_add_printable(&out, text_in(finding, "file"));
    if (number_in(finding, "line"))
        ot_text_printf(&out, ":%" JSON_INTEGER_FORMAT, number_in(finding, "line"));
    ot_text_printf(&out, ": %s: ", text_in(finding, "severity"));
    add_line(&out, message, strcspn(message, "\n"));
    if (number_in(finding, "count") > 1)
        ot_text_printf(&out, " (%" JSON_INTEGER_FORMAT " times)", number_in(finding, "count"));
    ot_text_printf(&out, " [%s]", text_in(finding, "kind"));
    while ((message = strchr(message, '\n'))) {
        message++;
        ot_text_add(&out, "\n  ");
        add_line(&out, message, strcspn(message, "\n"));
    }
    ot_text_printf(&out, "\n  hint: %s\n", text_in(finding, "hint"));
    print_message(&out);
}

static struct tally print_findings(json_t *findings, struct suppressions *suppressions,
                                   struct text *json)
{
    struct tally tally = {0};
    ot_text_add(json, "{\"findings\": [");
    for (void *at = json_object_iter(findings); at; at = json_object_iter_next(findings, at)) {
        const json_t *finding = json_object_iter_value(at);
        if (is_suppressed(suppressions, finding)) {
            tally.suppressed++;
            continue;
        }
        print_finding(finding);
        char *object = json_dumps(finding, 0);
        json->failed |= !object;
        ot_text_printf(json, "%s\n  %s", tally.errors + tally.warnings ? "," : "",
                       object ? object : "");
        free(object);
        if (strcmp(text_in(finding, "severity"), "error") == 0)
            tally.errors++;
        else
            tally.warnings++;
    }
    ot_text_add(json, tally.errors + tally.warnings ? "\n]}\n" : "]}\n");
    for (uint32_t i = 0; i < suppressions->list.count; i++)
        if (!suppressions->list.items[i].is_used)
            fprintf(stderr, "%s:%u: note: this suppression matched nothing\n", suppressions->path,
                    suppressions->list.items[i].line);
    return tally;
}

/* Gives whether the run checked nothing. */
static bool print_outcome(const char *folder, struct tally tally)
{
    if (!print_items(folder, CHANNEL_LOADED, "", "")) {
        fputs("optrace: warning: the layer never loaded, so nothing was checked\n"
              "  hint: the program must call OpenCL through an ICD loader that knows layers "
              "(ocl-icd 2.3 or later), and keep OPENCL_LAYERS in its environment\n",
              stderr);
        return true;
    }
    if (!print_items(folder, CHANNEL_WORKER, "", "")) {
        fputs("optrace: warning: the program made no OpenCL queue, so nothing was checked\n",
              stderr);
        return true;
    }
    fprintf(stderr, "optrace: %zu error%s, %zu warning%s", tally.errors,
            tally.errors == 1 ? "" : "s", tally.warnings, tally.warnings == 1 ? "" : "s");
    if (tally.suppressed)
        fprintf(stderr, ", %zu suppressed", tally.suppressed);
    fputc('\n', stderr);
    return false;
}

enum exit_status report_watch(const char *folder, const struct options *options,
                              struct suppressions *suppressions)
{
    json_t *findings = json_object();
    struct text json = {0};
    bool ok = gather(folder, findings);
    bool has_timeline = print_items(folder, CHANNEL_SUMMARY, "", "");
    struct tally tally = print_findings(findings, suppressions, &json);
    print_items(folder, CHANNEL_NOTE, "optrace: note: ", "\n");
    ok &= !print_items(folder, CHANNEL_FAILURE, "optrace: error: ", "\n");
    ok &= !options->json || save_text(options->json, &json);
    bool is_idle = print_outcome(folder, tally);
    if (options->timeline && !has_timeline && !is_idle)
        fputs("optrace: warning: there is no timeline, as the program did not end by exit()\n",
              stderr);
    ot_text_release(&json);
    json_decref(findings);
    if (tally.errors || (options->strict && (tally.warnings || is_idle)))
        return EXIT_FAULTY_PROGRAM;
    return ok ? EXIT_FINE : EXIT_BAD_INPUT;
}
