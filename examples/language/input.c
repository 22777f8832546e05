#include "input.h"

#include <optrace.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("generate: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_BAD_INPUT);
}

void stop_on_library_error(void)
{
    const optrace_diagnostic *error = optrace_error();
    if (!error)
        return;
    fprintf(stderr, "generate: %s\nhint: %s\n", error->message, error->hint);
    bool is_in_files =
        error->status == OPTRACE_ERROR_ARGUMENT || error->status == OPTRACE_ERROR_DTYPE;
    exit(is_in_files ? EXIT_BAD_INPUT : EXIT_LIBRARY_ERROR);
}

void *allocate(void *memory, size_t count, size_t item_bytes)
{
    memory = memory ? reallocarray(memory, count + 1, item_bytes) : calloc(count + 1, item_bytes);
    if (!memory)
        refuse("there is no memory for %zu items of %zu bytes", count, item_bytes);
    return memory;
}

bool has_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

struct settings read_settings(const char *folder, const char *name)
{
    char *path = allocate(NULL, strlen(folder) + 1 + strlen(name), 1);
    sprintf(path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rbe");
    if (!file)
        refuse("%s: %s", path, strerror(errno));
    json_error_t error;
    json_t *object = json_loadf(file, JSON_ALLOW_NUL, &error);
    fclose(file);
    if (!object)
        refuse("%s:%d: %s", path, error.line, error.text);
    if (!json_is_object(object))
        refuse("%s: this is no JSON object", path);
    return (struct settings){path, object};
}

void free_settings(struct settings settings)
{
    free((char *)settings.file);
    json_decref(settings.object);
}

json_t *setting(struct settings settings, const char *name)
{
    json_t *value = json_object_get(settings.object, name);
    return json_is_null(value) ? NULL : value;
}

static _Noreturn void refuse_value(struct settings settings, const char *name, const char *reason)
{
    char text[200] = "missing";
    json_t *value = json_object_get(settings.object, name);
    char *whole = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    if (whole)
        snprintf(text, sizeof text, "%s", whole);
    free(whole);
    refuse("%s: '%s' is %s, %s", settings.file, name, text, reason);
}

void refuse_setting(struct settings settings, const char *name)
{
    refuse_value(settings, name, "which is not implemented");
}

struct settings inner_settings(struct settings settings, const char *name)
{
    json_t *value = setting(settings, name);
    if (value && !json_is_object(value))
        refuse_value(settings, name, "but must be an object");
    return (struct settings){settings.file, value};
}

int64_t size_setting(struct settings settings, const char *name, int64_t absent)
{
    json_t *value = setting(settings, name);
    int64_t size = value ? json_integer_value(value) : absent;
    if (size < 1 || size > INT32_MAX)
        refuse_value(settings, name, "but must be a whole number from 1 to 2^31 - 1");
    return size;
}

double number_setting(struct settings settings, const char *name, double absent)
{
    json_t *value = setting(settings, name);
    double number = value ? json_number_value(value) : absent;
    if (number <= 0)
        refuse_value(settings, name, "but must be a positive number");
    return number;
}

bool flag_setting(struct settings settings, const char *name, bool absent)
{
    json_t *value = setting(settings, name);
    if (value && !json_is_boolean(value))
        refuse_value(settings, name, "but must be true or false");
    return value ? json_is_true(value) : absent;
}

const char *text_setting(struct settings settings, const char *name, const char *absent)
{
    json_t *value = setting(settings, name);
    const char *text = value ? json_string_value(value) : absent;
    if (!text)
        refuse_value(settings, name, "but must be a string");
    return text;
}

void refuse_if_set(struct settings settings, const char *const *names)
{
    for (; *names; names++) {
        json_t *value = setting(settings, *names);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
            json_array_size(value) || json_object_size(value))
            refuse_setting(settings, *names);
    }
}
