#include "footprint/edits.h"

#include <stdlib.h>

static void add(struct edits *edits, struct span span, int64_t order, const char *string)
{
    uint32_t start = edits->strings.bytes.count;
    ot_text_add(&edits->strings, string);
    struct edit edit = {
        span.start, span.end - span.start, order, {start, edits->strings.bytes.count}};
    edits->strings.failed |= !ARRAY_PUSH(edits->list, edit);
}

void ot_edits_replace(struct edits *edits, struct span span, const char *string)
{
    add(edits, span, 0, string);
}

/* At one offset the inner spans close first, and then the outer ones open first. */
void ot_edits_wrap(struct edits *edits, struct span span, const char *before, const char *after)
{
    int64_t outwardness = (int64_t)(span.end - span.start) << 24 | (edits->list.count & 0xffffff);
    add(edits, (struct span){span.start, span.start}, INT64_MAX - outwardness, before);
    add(edits, (struct span){span.end, span.end}, INT64_MIN + outwardness, after);
}

static int compare_edits(const void *left, const void *right)
{
    const struct edit *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

void ot_edits_apply(struct edits *edits, const char *text, struct text *result)
{
    result->failed |= edits->strings.failed;
    if (edits->list.count)
        qsort(edits->list.items, edits->list.count, sizeof *edits->list.items, compare_edits);
    uint32_t done = 0;
    for (uint32_t i = 0; i < edits->list.count; i++) {
        const struct edit *edit = &edits->list.items[i];
        if (edit->offset < done)
            continue;
        ot_text_append(result, text + done, edit->offset - done);
        ot_text_append(result, ot_text_string(&edits->strings) + edit->inserted.start,
                       edit->inserted.end - edit->inserted.start);
        done = edit->offset + edit->removed;
    }
    ot_text_add(result, text + done);
}

void ot_edits_release(struct edits *edits)
{
    ARRAY_RELEASE(edits->list);
    ot_text_release(&edits->strings);
}
