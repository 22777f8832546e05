/* Reads a model's JSON files, and ends the program over input that it cannot use. */
#ifndef LANGUAGE_INPUT_H
#define LANGUAGE_INPUT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_BAD_INPUT = 2, EXIT_LIBRARY_ERROR = 3 };

_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The library's first error sticks, so one look covers all the calls before it. */
void stop_on_library_error(void);
/* As realloc, for a count of items. New memory is zeroed only if `memory` is null. */
void *allocate(void *memory, size_t count, size_t item_bytes);

/* A JSON object, and the file that it is from. A setting that is null counts as absent. */
struct settings {
    const char *file;
    json_t *object;
};

bool has_file(const char *folder, const char *name);
struct settings read_settings(const char *folder, const char *name);
void free_settings(struct settings settings);

/* Null if it is absent. */
json_t *setting(struct settings settings, const char *name);
/* Its object is null if it is absent. */
struct settings inner_settings(struct settings settings, const char *name);
/* From 1 to INT32_MAX. */
int64_t size_setting(struct settings settings, const char *name, int64_t absent);
/* Positive. With an `absent` of 0, the setting is required. */
double number_setting(struct settings settings, const char *name, double absent);
bool flag_setting(struct settings settings, const char *name, bool absent);
/* With a null `absent`, the setting is required. */
const char *text_setting(struct settings settings, const char *name, const char *absent);

_Noreturn void refuse_setting(struct settings settings, const char *name);
/* Refuses each setting in a list that null ends, unless it is absent, false, 0 or empty. */
void refuse_if_set(struct settings settings, const char *const *names);

#endif
