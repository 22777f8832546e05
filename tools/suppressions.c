/* A suppressions file has a line for each finding to hide: KIND PATTERN [PATTERN]. */
#include "watch.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const char *const kinds[] = {"race", "possible_race", "unflushed_wait", "*"};

static bool refuse(const struct suppressions *suppressions, uint32_t line, const char *message,
                   const char *hint)
{
    struct text shown = {0};
    ot_add_printable(&shown, message);
    fprintf(stderr, "%s:%u: error: %s\n  hint: %s\n", suppressions->path, line,
            ot_text_string(&shown), hint);
    ot_text_release(&shown);
    return false;
}

static bool check_kind(const struct suppressions *suppressions, uint32_t line, const char *word)
{
    struct nearest nearest = {.typed = {word, word + strlen(word)}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(word, kinds[i]) == 0)
            return true;
        ot_nearest_offer(&nearest, kinds[i]);
    }
    char message[128];
    snprintf(message, sizeof message, "unknown kind '%.80s'", word);
    return refuse(suppressions, line, message,
                  ot_nearest_hint(&nearest, "the kinds are race, possible_race, unflushed_wait "
                                            "and *, and a space follows"));
}

/* Editors add byte-order marks, and pasted text brings no-break spaces. */
static size_t blank_length(const char *at)
{
    static const char *const blanks[] = {" ", "\t", "\xc2\xa0", "\xef\xbb\xbf"};
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (strncmp(at, blanks[i], strlen(blanks[i])) == 0)
            return strlen(blanks[i]);
    return 0;
}

/* Gives the words one after another, each with a NUL. */
static size_t split(struct span line, struct text *words)
{
    size_t count = 0;
    for (const char *at = line.start; at < line.end && *at != '#';) {
        const char *start = at;
        while (at < line.end && !blank_length(at))
            at++;
        if (at == start) {
            at += blank_length(at);
            continue;
        }
        ot_text_append(words, start, (size_t)(at - start));
        ot_text_append(words, "", 1);
        count++;
    }
    return count;
}

static bool read_line(struct suppressions *suppressions, struct span text, uint32_t line)
{
    static const char form[] = "a line is KIND PATTERN [PATTERN]; write ? for a space in a pattern";
    if (memchr(text.start, '\0', span_length(text)))
        return refuse(suppressions, line, "the line holds a NUL byte", "save the file as UTF-8");
    struct text words = {0};
    size_t count = split(text, &words);
    if (count == 0)
        return true;
    struct suppression rule = {.line = line, .words = {ot_text_take(&words)}};
    if (!rule.words[0] || !ARRAY_RESERVE(suppressions->list, 1)) {
        ot_free(rule.words[0]);
        return report_error(suppressions->path) == EXIT_FINE;
    }
    for (size_t i = 1; i < count && i < COUNT_OF(rule.words); i++)
        rule.words[i] = strchr(rule.words[i - 1], '\0') + 1;
    suppressions->list.items[suppressions->list.count++] = rule;
    if (!check_kind(suppressions, line, rule.words[0]))
        return false;
    return count == 2 || count == 3 ||
           refuse(suppressions, line, count == 1 ? "a pattern is missing" : "too many patterns",
                  form);
}

bool load_suppressions(struct suppressions *suppressions, const char *path)
{
    struct source source = {0};
    *suppressions = (struct suppressions){.path = path};
    bool ok = !path || ot_source_load(&source, path);
    if (!ok)
        report_error(path);
    for (uint32_t line = 1; ok && path && line <= source_line_count(&source); line++)
        ok = read_line(suppressions, ot_source_line(&source, line), line);
    ot_source_release(&source);
    return ok;
}

/* A path matches by any of its endings, such as its last name alone. */
static bool matches_path(const char *pattern, const char *path)
{
    while (fnmatch(pattern, path, 0) != 0) {
        path = strchr(path, '/');
        if (!path)
            return false;
        path++;
    }
    return true;
}

static bool matches_call(const char *pattern, const json_t *finding, const char *prefix)
{
    static const char *const names[] = {"function", "kernel", "caller", "file"};
    char key[32], place[PLACE_BYTES + 32];
    const char *name = "";
    if (!pattern)
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(key, sizeof key, "%s%s", prefix, names[i]);
        name = text_in(finding, key);
        if (*name && matches_path(pattern, name))
            return true;
    }
    snprintf(key, sizeof key, "%sline", prefix);
    snprintf(place, sizeof place, "%s:%" JSON_INTEGER_FORMAT, name,
             json_integer_value(json_object_get(finding, key)));
    return matches_path(pattern, place);
}

bool is_suppressed(struct suppressions *suppressions, const json_t *finding)
{
    bool is_hidden = false;
    for (uint32_t i = 0; i < suppressions->list.count; i++) {
        struct suppression *rule = &suppressions->list.items[i];
        const char *first = rule->words[1], *second = rule->words[2];
        if (fnmatch(rule->words[0], text_in(finding, "kind"), 0) == 0 &&
            ((matches_call(first, finding, "") && matches_call(second, finding, "other_")) ||
             (matches_call(first, finding, "other_") && matches_call(second, finding, ""))))
            is_hidden = rule->is_used = true;
    }
    return is_hidden;
}

void release_suppressions(struct suppressions *suppressions)
{
    for (uint32_t i = 0; i < suppressions->list.count; i++)
        ot_free(suppressions->list.items[i].words[0]);
    ARRAY_RELEASE(suppressions->list);
}
