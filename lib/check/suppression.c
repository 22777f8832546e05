#include "check/suppression.h"

#include "check/report.h"
#include "core/place.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define CALLED_FROM '<'

/* One of a finding's two calls is its keys with a prefix. */
static const json_t *part_of(const json_t *finding, const char *prefix, const char *name)
{
    char key[32];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    return json_object_get(finding, key);
}

/* A path matches by any of its endings, such as its last name alone. */
static bool matches_path(const char *pattern, const char *path)
{
    if (!path || !*path)
        return false;
    while (fnmatch(pattern, path, 0) != 0) {
        path = strchr(path, '/');
        if (!path)
            return false;
        path++;
    }
    return true;
}

static bool matches_frame(const char *pattern, const json_t *frame)
{
    char place[PLACE_BYTES + 32];
    snprintf(place, sizeof place, "%s:%" JSON_INTEGER_FORMAT, text_in(frame, "file"),
             number_in(frame, "line"));
    return frame && (matches_path(pattern, text_in(frame, "function")) ||
                     matches_path(pattern, text_in(frame, "symbol")) ||
                     matches_path(pattern, text_in(frame, "file")) || matches_path(pattern, place));
}

/* What comes before the stack: the command, and a library's frame that made the call. */
static bool matches_inside(const char *pattern, const json_t *finding, const char *prefix)
{
    return matches_path(pattern, json_string_value(part_of(finding, prefix, "function"))) ||
           matches_path(pattern, json_string_value(part_of(finding, prefix, "kernel"))) ||
           matches_frame(pattern, part_of(finding, prefix, "through"));
}

/* Copies a chain's first pattern, and gives the rest, or null after the last. */
static const char *take_link(const char *chain, char link[2 * PLACE_BYTES])
{
    const char *end = strchrnul(chain, CALLED_FROM);
    snprintf(link, (size_t)2 * PLACE_BYTES, "%.*s", (int)(end - chain), chain);
    return *end ? end + 1 : NULL;
}

static bool matches_stack(const char *chain, const json_t *stack)
{
    char link[2 * PLACE_BYTES];
    for (size_t depth = 0; chain; depth++) {
        chain = take_link(chain, link);
        if (!matches_frame(link, json_array_get(stack, depth)))
            return false;
    }
    return true;
}

static bool matches_call(const char *pattern, const json_t *finding, const char *prefix)
{
    const json_t *stack = part_of(finding, prefix, "stack");
    if (!*pattern || matches_inside(pattern, finding, prefix) ||
        matches_frame(pattern, json_array_get(stack, 0)))
        return true;
    char link[2 * PLACE_BYTES];
    const char *rest = take_link(pattern, link);
    return rest && (matches_stack(pattern, stack) ||
                    (matches_inside(link, finding, prefix) && matches_stack(rest, stack)));
}

bool ot_suppression_matches(const struct suppression *rule, const json_t *finding)
{
    const char *first = rule->patterns[0], *second = rule->patterns[1];
    return fnmatch(rule->kind, text_in(finding, "kind"), 0) == 0 &&
           ((matches_call(first, finding, "") && matches_call(second, finding, "other_")) ||
            (matches_call(first, finding, "other_") && matches_call(second, finding, "")));
}

/* The length of a character in UTF-8 that is a control, or that a file's reader takes for a blank.
 */
static size_t unseen_length(const char *at)
{
    if (at[0] == '\xc2' && at[1] && (unsigned char)at[1] <= 0xa0)
        return 2;
    return strncmp(at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static void write_name(const char *name, struct text *out)
{
    for (; *name; name++) {
        unsigned char byte = (unsigned char)*name;
        size_t unseen = unseen_length(name);
        name += unseen ? unseen - 1 : 0;
        if (byte <= ' ' || byte == 0x7f || byte == CALLED_FROM)
            ot_text_add(out, "?");
        else if (unseen) /* whether '?' takes a byte or a character depends on the locale */
            ot_text_add(out, "*");
        else
            ot_text_printf(out, strchr("*?[\\#", byte) ? "\\%c" : "%c", byte);
    }
}

/* The pattern must hold in another checkout too. */
static void write_frame(const json_t *frame, struct text *out)
{
    const char *file = ot_shortest_path(text_in(frame, "file"));
    while (strncmp(file, "../", 3) == 0)
        file += 3;
    ot_text_printf(out, "%c", CALLED_FROM);
    write_name(*file == '/' ? strrchr(file, '/') + 1 : file, out);
    if (number_in(frame, "line"))
        ot_text_printf(out, ":%" JSON_INTEGER_FORMAT, number_in(frame, "line"));
}

static void write_call(const json_t *finding, const char *prefix, struct text *out)
{
    const json_t *kernel = part_of(finding, prefix, "kernel");
    const json_t *stack = part_of(finding, prefix, "stack");
    const char *name = json_string_value(kernel ? kernel : part_of(finding, prefix, "function"));
    ot_text_add(out, " ");
    write_name(name && *name ? name : "*", out);
    for (size_t depth = 0; depth < json_array_size(stack); depth++)
        write_frame(json_array_get(stack, depth), out);
}

void ot_suppression_write(const json_t *finding, struct text *out)
{
    ot_text_add(out, text_in(finding, "kind"));
    write_call(finding, "other_", out);
    write_call(finding, "", out);
    ot_text_add(out, "\n");
}
