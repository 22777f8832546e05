/* Changes to a text, gathered in any order. */
#ifndef OT_FOOTPRINT_EDITS_H
#define OT_FOOTPRINT_EDITS_H

#include "footprint/libclang.h"

struct edit {
    uint32_t offset, removed;
    int64_t order; /* among those at one offset */
    struct span inserted;
};

/* Empty when zeroed. */
struct edits {
    ARRAY(struct edit) list;
    struct text strings;
};

void ot_edits_replace(struct edits *edits, struct span span, const char *string);
/* Wrapped spans may nest. */
void ot_edits_wrap(struct edits *edits, struct span span, const char *before, const char *after);
void ot_edits_apply(struct edits *edits, const char *text, struct text *result);
void ot_edits_release(struct edits *edits);

#endif
