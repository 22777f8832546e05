/* A suppressions file has a line for each finding to hide: KIND PATTERN [PATTERN]. */
#include "watch.h"

#include <limits.h>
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
    const char *kind = ot_text_take(&words);
    if (!kind || !ARRAY_RESERVE(suppressions->list, 1)) {
        ot_free((void *)kind);
        return report_error(suppressions->path) == EXIT_FINE;
    }
    struct suppression rule = {kind, {"", ""}};
    for (size_t i = 0; i + 1 < count && i < COUNT_OF(rule.patterns); i++)
        rule.patterns[i] = strchr(i ? rule.patterns[0] : kind, '\0') + 1;
    suppressions->list.items[suppressions->list.count++] =
        (struct suppression_line){rule, line, false};
    if (!check_kind(suppressions, line, kind))
        return false;
    return count == 2 || count == 3 ||
           refuse(suppressions, line, count == 1 ? "a pattern is missing" : "too many patterns",
                  form);
}

bool load_suppressions(struct suppressions *suppressions, const char *path)
{
    *suppressions = (struct suppressions){.path = path};
    struct source *source = &suppressions->source;
    bool ok = !path || ot_source_load(source, path);
    if (!ok)
        report_error(path);
    for (uint32_t line = 1; ok && path && line <= source_line_count(source); line++)
        ok = read_line(suppressions, ot_source_line(source, line), line);
    return ok;
}

bool pass_suppressions(const struct suppressions *suppressions, const char *folder)
{
    struct text words = {0};
    for (uint32_t i = 0; i < suppressions->list.count; i++) {
        const struct suppression *rule = &suppressions->list.items[i].rule;
        const char *parts[] = {rule->kind, rule->patterns[0], rule->patterns[1]};
        for (size_t k = 0; k < COUNT_OF(parts); k++)
            ot_text_append(&words, parts[k], strlen(parts[k]) + 1);
    }
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/" CHANNEL_SUPPRESSIONS, folder);
    bool ok = !suppressions->list.count || save_text(path, &words);
    ot_text_release(&words);
    return ok;
}

bool is_suppressed(struct suppressions *suppressions, const json_t *finding)
{
    bool is_hidden = false;
    for (uint32_t i = 0; i < suppressions->list.count; i++)
        if (ot_suppression_matches(&suppressions->list.items[i].rule, finding))
            is_hidden = suppressions->list.items[i].is_used = true;
    return is_hidden;
}

void release_suppressions(struct suppressions *suppressions)
{
    for (uint32_t i = 0; i < suppressions->list.count; i++)
        ot_free((void *)suppressions->list.items[i].rule.kind);
    ARRAY_RELEASE(suppressions->list);
    ot_source_release(&suppressions->source);
}
