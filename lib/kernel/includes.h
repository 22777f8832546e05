/* Puts the text of included files into a kernel's source, so that its hash covers them and so does
 * the key of any driver's own cache. */
#ifndef OT_KERNEL_INCLUDES_H
#define OT_KERNEL_INCLUDES_H

#include "core/text.h"

#include <sys/types.h>

struct included_file {
    char *path;
    char *text; /* null if there is no such file */
    dev_t device;
    ino_t inode;
};

/* The files that one source asks for, as they were when it was defined. Empty when zeroed. */
struct includes {
    ARRAY(struct included_file) files;
    bool has_system_headers; /* <name> may be a header of the compiler's, which never changes */
    /* Only the compiler can tell what is included, as when a macro names the file. The source is
     * then left as it is, and no earlier build of it may be used. */
    bool are_unknown;
};

/* A copy with no byte-order marks, and a line feed for each lone carriage return. */
char *ot_plain_source(const char *source);
/* These give false when memory has run out. */
bool ot_read_includes(struct includes *includes, const char *source);
/* The source has the same #include lines as the one that was read. */
bool ot_expand_includes(const struct includes *includes, const char *source, struct text *out);
void ot_includes_release(struct includes *includes);

#endif
