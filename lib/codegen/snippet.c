#include "codegen/snippet.h"

#include <string.h>

static bool is_lower_or_digit(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
}

static bool skip_word(const char **at, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(*at, word, length) != 0)
        return false;
    *at += length;
    return true;
}

void ot_snippet_expand(const struct snippet_use *use, struct text *out)
{
    const char *source = "";
    const char *file = use->file ? use->file : use->name;
    size_t length = strlen(file);
    for (const struct snippet *snippet = ot_snippets; snippet->file; snippet++)
        if (strncmp(snippet->file, file, length) == 0 && snippet->file[length] == '.')
            source = snippet->source;
    for (const char *at = source; *at;) {
        size_t plain = strcspn(at, "nLRVN");
        ot_text_append(out, at, plain);
        at += plain;
        if (use->type && skip_word(&at, "number")) {
            ot_text_add(out, use->type);
        } else if (skip_word(&at, "NAME")) {
            ot_text_add(out, use->name);
        } else if (skip_word(&at, "LANES")) {
            ot_text_printf(out, "%d", use->lanes);
        } else if (skip_word(&at, "ROWS")) {
            ot_text_printf(out, "%d", use->rows);
        } else if (skip_word(&at, "VECTORS")) {
            ot_text_printf(out, "%d", use->vectors);
        } else if (*at == 'N' && at > source && is_lower_or_digit(at[-1])) {
            if (use->lanes > 1)
                ot_text_printf(out, "%d", use->lanes);
            at++;
        } else if (*at) {
            ot_text_append(out, at++, 1);
        }
    }
}
