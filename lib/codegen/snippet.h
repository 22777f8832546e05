/* Pieces of kernel source, kept in snippets/ and embedded by the generator. */
#ifndef OT_CODEGEN_SNIPPET_H
#define OT_CODEGEN_SNIPPET_H

#include "core/text.h"

struct snippet {
    const char *file;
    const char *source;
};

/* Ends with a null entry. */
extern const struct snippet ot_snippets[];

/* In a snippet, `number` stands for the type, NAME for the name, LANES for the lanes, ROWS and
 * VECTORS for a tile's size, and an N that ends a name for the lanes unless there is just one. */
struct snippet_use {
    const char *name;
    const char *file; /* less ".cl"; null if that is the name */
    const char *type; /* null if it has one type only */
    int lanes;
    int rows, vectors;
};

/* Appends the source with those words replaced. */
void ot_snippet_expand(const struct snippet_use *use, struct text *out);

#endif
