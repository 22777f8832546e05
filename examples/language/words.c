#include "words.h"

#include "spelling.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

#define GPT2_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

struct cutter {
    const char *space;              /* what stands for a space, or null */
    bool adds_space, only_at_start; /* before a piece that lacks one */
    pcre2_code *pattern; /* each match is a piece, and so is what lies between; may be null */
    bool spells_bytes;
    struct cutter *next;
};

static pcre2_code *compile(const char *file, const char *pattern)
{
    struct text exact = {0};
    add_string(&exact, pattern);
    /* PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space. */
    replace_all(&exact, "\\s", "\\p{White_Space}");
    replace_all(&exact, "\\S", "\\P{White_Space}");
    int error;
    PCRE2_SIZE place;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)exact.bytes, exact.length,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &place, NULL);
    if (!code) {
        PCRE2_UCHAR reason[200];
        pcre2_get_error_message(error, reason, sizeof reason);
        refuse("%s: the pattern '%s' is not implemented: %s", file, pattern, reason);
    }
    free(exact.bytes);
    return code;
}

static pcre2_code *split_pattern(struct settings step)
{
    if (strcmp(text_setting(step, "behavior", NULL), "Isolated") != 0)
        refuse_setting(step, "behavior");
    struct settings pattern = inner_settings(step, "pattern");
    if (!setting(pattern, "Regex"))
        refuse_setting(step, "pattern");
    refuse_if_set(step, (const char *[]){"invert", NULL});
    return compile(step.file, text_setting(pattern, "Regex", NULL));
}

static struct cutter metaspace(struct settings step)
{
    const char *scheme = text_setting(
        step, "prepend_scheme", flag_setting(step, "add_prefix_space", true) ? "always" : "never");
    struct cutter cutter = {.space = text_setting(step, "replacement", NULL),
                            .adds_space = strcmp(scheme, "never") != 0,
                            .only_at_start = strcmp(scheme, "first") == 0};
    char pattern[64];
    snprintf(pattern, sizeof pattern, "\\Q%.4s\\E[^\\Q%.4s\\E]*", cutter.space, cutter.space);
    if (flag_setting(step, "split", true))
        cutter.pattern = compile(step.file, pattern);
    return cutter;
}

void add_cutter(struct cutter **list, struct settings step)
{
    while (*list)
        list = &(*list)->next;
    struct cutter *cutter = *list = allocate(NULL, 1, sizeof *cutter);
    const char *type = text_setting(step, "type", NULL);
    if (strcmp(type, "ByteLevel") == 0) {
        *cutter = (struct cutter){.space = " ",
                                  .adds_space = flag_setting(step, "add_prefix_space", true),
                                  .spells_bytes = true};
        if (flag_setting(step, "use_regex", true))
            cutter->pattern = compile(step.file, GPT2_PATTERN);
    } else if (strcmp(type, "Digits") == 0) {
        cutter->pattern = compile(
            step.file, flag_setting(step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+");
    } else if (strcmp(type, "Split") == 0) {
        cutter->pattern = split_pattern(step);
    } else if (strcmp(type, "Metaspace") == 0) {
        *cutter = metaspace(step);
    } else {
        refuse("%s: the pre_tokenizer '%s' is not implemented", step.file, type);
    }
}

void free_cutters(struct cutter *list)
{
    for (struct cutter *next; list; list = next) {
        next = list->next;
        pcre2_code_free(list->pattern);
        free(list);
    }
}

void require_utf8(const char *text)
{
    pcre2_code *anything = compile("", "");
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (match &&
        pcre2_match(anything, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) < 0)
        refuse("the prompt is not UTF-8, at its byte %zu", pcre2_get_startchar(match));
    pcre2_match_data_free(match);
    pcre2_code_free(anything);
}

struct span {
    size_t start, end;
};

/* Gives an empty span at the end if there is no more. */
static struct span next_match(const pcre2_code *pattern, const struct text *text, size_t from)
{
    struct span span = {text->length, text->length};
    pcre2_match_data *match = pattern ? pcre2_match_data_create(1, NULL) : NULL;
    int status = !pattern ? PCRE2_ERROR_NOMATCH
                          : pcre2_match(pattern, (PCRE2_SPTR)text->bytes, text->length, from,
                                        PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match, NULL);
    if (status >= 0)
        span =
            (struct span){pcre2_get_ovector_pointer(match)[0], pcre2_get_ovector_pointer(match)[1]};
    else if (status != PCRE2_ERROR_NOMATCH)
        refuse("the tokenizer's pattern fails on the prompt, with PCRE2's error %d", status);
    pcre2_match_data_free(match);
    return span;
}

static struct text with_spaces_marked(const struct cutter *cutter, const char *text, size_t length,
                                      bool is_start)
{
    struct text marked = {0};
    if (cutter->adds_space && (is_start || !cutter->only_at_start) && *text != ' ' &&
        (length < strlen(cutter->space) || memcmp(text, cutter->space, strlen(cutter->space)) != 0))
        add_string(&marked, " ");
    add_bytes(&marked, text, length);
    if (cutter->space)
        replace_all(&marked, " ", cutter->space);
    return marked;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each step */
void encode_words(const struct cutter *list, const struct byte_pairs *pairs, const char *text,
                  size_t length, bool is_start, struct tokens *out)
{
    if (!length)
        return;
    if (!list) {
        encode_word(pairs, text, length, out);
        return;
    }
    struct text whole = with_spaces_marked(list, text, length, is_start), piece = {0};
    struct span match = {0};
    for (size_t at = 0, end; at < whole.length; at = end) {
        if (at == match.end)
            match = next_match(list->pattern, &whole, at);
        end = at < match.start ? match.start : match.end;
        piece.length = 0;
        (list->spells_bytes ? add_spelled_bytes : add_bytes)(&piece, whole.bytes + at, end - at);
        encode_words(list->next, pairs, piece.bytes, piece.length, is_start && at == 0, out);
    }
    free(whole.bytes);
    free(piece.bytes);
}
