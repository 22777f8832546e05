/* Keeps the command from destroying a file: no output may be an input or another output, however
 * its path is spelled, and each must be writable before any work starts. */
#include "tool.h"

#include "core/output_file.h"
#include "core/settings.h"
#include "safetensors/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct used_file {
    const char *role; /* "--json", "the input" */
    const char *path;
    struct file_identity identity;
};

struct used_files {
    ARRAY(struct used_file) inputs, outputs;
};

static void add_input(struct used_files *files, const char *role, const char *path)
{
    struct used_file input = {.role = role, .path = path};
    if (path && ot_identify_file(path, &input.identity))
        (void)ARRAY_PUSH(files->inputs, input);
}

/* Finds the program as posix_spawnp will. */
static void add_program(struct used_files *files, const char *name)
{
    struct used_file program = {.role = "the program", .path = name};
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    if (!folders)
        add_input(files, program.role, name);
    for (const char *at = folders; at; at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
        char path[PATH_MAX];
        int length = (int)strcspn(at, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, at, length ? "/" : "", name);
        if (access(path, X_OK) == 0 && ot_identify_file(path, &program.identity)) {
            (void)ARRAY_PUSH(files->inputs, program);
            return;
        }
    }
}

/* Which files a program reads is unknown, so any that its arguments name may be one. */
static void add_watched(struct used_files *files, char *const *words)
{
    add_program(files, *words);
    while (*++words) {
        const char *sign = strchr(*words, '=');
        add_input(files, "the program's argument", *words);
        add_input(files, "the program's argument", sign ? sign + 1 : NULL);
    }
}

/* An index or a folder stands for other files too. A damaged one is reported when it is read. */
static void add_shards(struct used_files *files, const char *path)
{
    struct safetensors *file = ot_is_safetensors_path(path) ? ot_safetensors_open(path) : NULL;
    ot_take_error(FAIL_ARGUMENT);
    for (uint32_t i = 0; file && i <= file->shards.count; i++) {
        struct used_file part = {.role = "a part of --in", .path = path};
        if (ot_identify_file(i ? file->shards.items[i - 1]->path : file->path, &part.identity))
            (void)ARRAY_PUSH(files->inputs, part);
    }
    ot_safetensors_close(file);
}

static void list_inputs(struct used_files *files, const struct options *options)
{
    if (options->watched || (options->file && strcmp(options->file, "-") == 0))
        add_input(files, "standard input", "/dev/stdin");
    else
        add_input(files, "the input", options->file);
    for (uint32_t i = 0; i < options->inputs.list.count; i++) {
        add_input(files, "--in", options->inputs.list.items[i].value);
        add_shards(files, options->inputs.list.items[i].value);
    }
    add_input(files, "--suppressions", options->suppressions);
    if (options->watched)
        add_watched(files, options->watched);
}

static bool refuse_clash(const struct used_file *output, const struct used_file *other,
                         const char *hint)
{
    fprintf(stderr, "optrace: error: %s '%s' is the same file as %s '%s'\n  hint: %s\n",
            output->role, output->path, other->role, other->path, hint);
    return false;
}

static bool spares_inputs(const struct used_files *files, const struct used_file *output,
                          const struct options *options)
{
    for (uint32_t i = 0; i < files->inputs.count; i++)
        if (ot_is_same_file(&output->identity, &files->inputs.items[i].identity))
            return refuse_clash(output, &files->inputs.items[i],
                                options->command == COMMAND_FIX
                                    ? "'optrace fix FILE --in-place' replaces a file safely"
                                    : "an output may not be an input: give it another name");
    return true;
}

/* Outputs that only append, such as /dev/stdout and /dev/stderr, lose nothing by sharing a file. */
static bool add_output(struct used_files *files, const struct used_file *output)
{
    for (uint32_t i = 0; i < files->outputs.count; i++) {
        const struct used_file *other = &files->outputs.items[i];
        if (ot_is_same_file(&output->identity, &other->identity) &&
            !(output->identity.is_appended_to && other->identity.is_appended_to))
            return refuse_clash(output, other, "give each output a file of its own");
    }
    return ARRAY_PUSH(files->outputs, *output);
}

static bool add_option(struct used_files *files, const struct options *options, const char *role,
                       const char *path)
{
    struct used_file output = {.role = role, .path = path};
    if (!path)
        return true;
    if (!ot_identify_output(path, &output.identity))
        return report_unwritable(path);
    return spares_inputs(files, &output, options) && add_output(files, &output);
}

/* The library warns of a setting's file that it cannot write, and goes on. */
static bool add_setting(struct used_files *files, const struct options *options, const char *name,
                        const char *path)
{
    struct used_file output = {.role = name, .path = path};
    return !path || !ot_identify_output(path, &output.identity) ||
           (spares_inputs(files, &output, options) && add_output(files, &output));
}

static bool add_streams(struct used_files *files, const struct options *options)
{
    struct used_file out = {.role = "standard output", .path = "/dev/stdout"};
    struct used_file error = {.role = "standard error", .path = "/dev/stderr"};
    if (ot_identify_output(out.path, &out.identity) &&
        !((options->watched || spares_inputs(files, &out, options)) && add_output(files, &out)))
        return false;
    return !ot_identify_output(error.path, &error.identity) || add_output(files, &error);
}

/* The command itself writes no dump, and opens a device only to run a file. */
static bool add_settings(struct used_files *files, const struct options *options)
{
    const struct settings *settings = ot_settings();
    if (options->command != COMMAND_RUN && !options->watched)
        return true;
    bool overrides_timeline = options->timeline && !options->watched;
    return add_setting(files, options, "OPTRACE_RACE_LOG", settings->race_log) &&
           add_setting(files, options, "OPTRACE_TIMELINE",
                       overrides_timeline ? NULL : settings->timeline) &&
           add_setting(files, options, "OPTRACE_DUMP", options->watched ? settings->dump : NULL);
}

static bool check_in_place(const char *path)
{
    struct file_identity identity;
    /* A missing input is reported when it is read. */
    if (access(path, F_OK) != 0)
        return true;
    if (!ot_identify_output(path, &identity))
        return report_unwritable(path);
    if (identity.is_appended_to)
        fprintf(stderr, "%s: error: --in-place needs a regular file\n", path);
    return !identity.is_appended_to;
}

/* Several outputs may go into one safetensors file. */
static bool joins_earlier_output(const struct assignments *outputs, uint32_t position)
{
    const char *path = outputs->list.items[position].value;
    for (uint32_t i = 0; i < position; i++)
        if (strcmp(path, outputs->list.items[i].value) == 0)
            return ot_is_safetensors_path(path);
    return false;
}

/* `extra` is one more output, or null. */
static bool check_with(const struct options *options, const char *extra)
{
    struct used_files files = {0};
    list_inputs(&files, options);
    bool ok = add_streams(&files, options) && add_settings(&files, options) &&
              add_option(&files, options, "-o", options->output) &&
              add_option(&files, options, "--json", options->json) &&
              add_option(&files, options, "--sarif", options->sarif) &&
              add_option(&files, options, "--write-suppressions", options->new_suppressions) &&
              add_option(&files, options, "--stats", options->stats) &&
              add_option(&files, options, "--timeline", options->timeline) &&
              add_option(&files, options, "another process's file", extra);
    for (uint32_t i = 0; ok && i < options->outputs.list.count; i++)
        ok = joins_earlier_output(&options->outputs, i) ||
             add_option(&files, options, "--out", options->outputs.list.items[i].value);
    ARRAY_RELEASE(files.inputs);
    ARRAY_RELEASE(files.outputs);
    if (!ot_failed())
        return ok;
    report_error("optrace");
    return false;
}

bool check_outputs(const struct options *options)
{
    return check_with(options, NULL) && (!options->in_place || check_in_place(options->file));
}

bool check_extra_output(const struct options *options, const char *path)
{
    return check_with(options, path);
}
