/* Pieces of kernel source, kept in snippets/ and embedded by the generator. */
#ifndef OT_EMIT_SNIPPET_H
#define OT_EMIT_SNIPPET_H

#include "core/text.h"

/* The words that a use replaces. The generator has cut them out. */
enum snippet_blank {
    BLANK_NONE,
    BLANK_TYPE,
    BLANK_NAME,
    BLANK_LANES,
    BLANK_SUFFIX,
    BLANK_ROWS,
    BLANK_VECTORS
};

/* So much of a snippet's text, and then that blank. */
struct snippet_piece {
    uint16_t length, blank;
};

struct snippet {
    const char *name; /* its file's, less ".cl" */
    const char *text;
    size_t piece_count;
    const struct snippet_piece *pieces;
};

/* Sorted by name. */
extern const struct snippet ot_snippets[];
extern const size_t ot_snippet_count;
/* A hash of them all, so that an edit to one gives kernels new names. */
extern const char ot_snippets_digest[];

/* In a snippet, `number` stands for the type, NAME for the name, LANES for the lanes, ROWS and
 * VECTORS for a tile's size, and an N that ends a name for the lanes unless there is just one. */
struct snippet_use {
    const char *name;
    const char *file; /* less ".cl"; null if that is the name */
    const char *type; /* null if it has one type only */
    int lanes;
    int rows, vectors;
};

/* Empty when zeroed. The strings of its uses must outlast it. */
struct snippet_list {
    ARRAY(struct snippet_use) uses;
};

/* Unless it is there already. False when memory has run out. */
bool ot_snippet_list_add(struct snippet_list *list, const struct snippet_use *use);
/* Appends the name of its function. */
void ot_snippet_name(const struct snippet_use *use, struct text *out);
/* Appends the source with those words replaced. */
void ot_snippet_expand(const struct snippet_use *use, struct text *out);

#endif
