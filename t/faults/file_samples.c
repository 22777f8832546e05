/* Samples for the ops that take files. Every path that may be written is in a scratch folder. */
#include "faults/samples.h"

#include "conformance/process.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static optrace_safetensors live_file;
static char good_path[PATH_MAX];

static const char *scratch_path(char path[PATH_MAX], const char *name)
{
    snprintf(path, PATH_MAX, "%s/%s", scratch_folder(), name);
    return path;
}

/* One tensor, "t", which is f32[4, 4] as the good tensors are. */
static const char *good_file(void)
{
    static const char header[] =
        "{\"t\":{\"dtype\":\"F32\",\"shape\":[4,4],\"data_offsets\":[0,64]}}";
    FILE *file = *good_path ? NULL : fopen(scratch_path(good_path, "good.safetensors"), "wbe");
    if (file) {
        (void)fwrite(&(uint64_t){sizeof header - 1}, sizeof(uint64_t), 1, file);
        fprintf(file, "%s%64s", header, "");
        fclose(file);
    }
    return good_path;
}

static const char *good_program(void)
{
    static char path[PATH_MAX];
    FILE *file = *path ? NULL : fopen(scratch_path(path, "good.optrace"), "we");
    if (file) {
        fputs("optrace 1\ninput t: f32[4, 4]\noutput t\n", file);
        fclose(file);
    }
    return path;
}

static void add_files(bool takes_null)
{
    optrace_safetensors freed = optrace_safetensors_open(good_file());
    optrace_free_safetensors(freed);
    live_file = optrace_safetensors_open(good_file());
    ADD_GOOD({.id = live_file.id});
    ADD_BAD("a freed one", "stale_handle", {.id = freed.id});
    add_false_handles(live_file.id, CURRENT.id, takes_null);
}

static void add_paths(const char *op, const struct parameter *parameter)
{
    static char output[PATH_MAX], missing[PATH_MAX];
    bool is_index = strcmp(parameter->name, "index_path") == 0;
    ADD_GOOD({.pointer = strstr(op, "open")
                             ? good_file()
                             : scratch_path(output, is_index ? "a.index.json" : "a.safetensors")});
    ADD_BAD("one in no folder", "bad_argument",
            {.pointer = scratch_path(missing, "no/a.index.json")});
    ADD_BAD("an empty one", "bad_argument", {.pointer = ""});
    ADD_BAD("null", "bad_argument", {.pointer = NULL});
}

static void add_names(void)
{
    static const char *const lists[][2] = {
        {"a", "b"}, {"a", "a"}, {"a", NULL}, {"a", "\xff"}, {"a", "__metadata__"}};
    ADD_GOOD({.pointer = lists[0]});
    ADD_BAD("one twice", "bad_argument", {.pointer = lists[1]});
    ADD_BAD("a null one", "bad_argument", {.pointer = lists[2]});
    ADD_BAD("no UTF-8", "bad_argument", {.pointer = lists[3]});
    ADD_BAD("the reserved one", "bad_argument", {.pointer = lists[4]});
    ADD_BAD("no list", "bad_argument", {.pointer = NULL});
}

/* These are read at once, so plain samples would build a kernel for each that a trace computes. */
static void add_saved_tensors(void)
{
    optrace_tensor good = optrace_scalar(1), freed = optrace_scalar(2);
    optrace_free(freed);
    ADD_GOOD({.small = 2}, {.pointer = pair_of(good.id, good.id)});
    ADD_ODD("none", {.small = 0}, {.pointer = NULL});
    ADD_BAD("a freed one", "stale_handle", {.small = 2}, {.pointer = pair_of(good.id, freed.id)});
    ADD_BAD("a negative count", "bad_argument", {.small = -1}, {.pointer = pair_of(0, 0)});
    ADD_BAD("no list", "bad_argument", {.small = 2}, {.pointer = NULL});
}

bool add_file_samples(const char *op, const struct parameter *parameter)
{
    if (strcmp(op, "load_function") == 0) {
        ADD_GOOD({.pointer = parameter->takes_null ? good_file() : good_program()});
        ADD_BAD("the other kind of file", "bad_argument",
                {.pointer = parameter->takes_null ? good_program() : good_file()});
        ADD(parameter->takes_null ? ODD : BAD, "null", "bad_argument", {.pointer = NULL});
        return true;
    }
    if (!strstr(op, "safetensors"))
        return false;
    if (parameter->type == TYPE_SAFETENSORS) {
        add_files(parameter->takes_null);
    } else if (parameter->type == TYPE_NAMES) {
        add_names();
    } else if (parameter->type == TYPE_TENSORS) {
        add_saved_tensors();
    } else if (strstr(parameter->name, "path")) {
        add_paths(op, parameter);
    } else {
        if (parameter->type == TYPE_STRING)
            ADD_GOOD({.pointer = "t"});
        else if (parameter->type != TYPE_TENSOR)
            ADD_GOOD({.large = 0});
        return false;
    }
    return true;
}

void end_file_samples(void)
{
    optrace_free_safetensors(live_file);
    live_file.id = 0;
}
