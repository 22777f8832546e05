#include "emit/snippet.h"

#include <stdlib.h>
#include <string.h>

static int compare_with_name(const void *name, const void *snippet)
{
    return strcmp(name, ((const struct snippet *)snippet)->name);
}

static void fill_in(const struct snippet_use *use, enum snippet_blank blank, struct text *out)
{
    if (blank == BLANK_TYPE)
        ot_text_add(out, use->type ? use->type : "number");
    else if (blank == BLANK_NAME)
        ot_text_add(out, use->name);
    else if (blank == BLANK_ROWS || blank == BLANK_VECTORS)
        ot_text_printf(out, "%d", blank == BLANK_ROWS ? use->rows : use->vectors);
    else if (blank != BLANK_NONE && use->lanes == 16)
        ot_text_append(out, "16", 2);
    else if (blank == BLANK_LANES || (blank == BLANK_SUFFIX && use->lanes > 1))
        ot_text_printf(out, "%d", use->lanes);
}

void ot_snippet_expand(const struct snippet_use *use, struct text *out)
{
    const struct snippet *snippet = bsearch(use->file ? use->file : use->name, ot_snippets,
                                            ot_snippet_count, sizeof *snippet, compare_with_name);
    const char *at = snippet ? snippet->text : NULL;
    for (size_t i = 0; snippet && i < snippet->piece_count; i++) {
        ot_text_append(out, at, snippet->pieces[i].length);
        at += snippet->pieces[i].length;
        fill_in(use, (enum snippet_blank)snippet->pieces[i].blank, out);
    }
}

void ot_snippet_name(const struct snippet_use *use, struct text *out)
{
    ot_text_printf(out, "ot_%s", use->name);
    if (use->rows)
        ot_text_printf(out, "%dx%d", use->rows, use->vectors);
    if (use->type)
        ot_text_printf(out, "_%s", use->type);
    fill_in(use, BLANK_SUFFIX, out);
}

static bool same_word(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

bool ot_snippet_list_add(struct snippet_list *list, const struct snippet_use *use)
{
    for (uint32_t i = 0; i < list->uses.count; i++) {
        const struct snippet_use *known = &list->uses.items[i];
        if (known->lanes == use->lanes && known->rows == use->rows &&
            known->vectors == use->vectors && same_word(known->name, use->name) &&
            same_word(known->type, use->type))
            return true;
    }
    return ARRAY_PUSH(list->uses, *use);
}
