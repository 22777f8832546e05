/* Makes a user's kernel one that launches as ours do: its buffers, then one struct of values. */
#ifndef OT_EMIT_USER_SOURCE_H
#define OT_EMIT_USER_SOURCE_H

#include "core/text.h"
#include "kernel/definition.h"

/* Each member of the struct takes 8 bytes. They are the grid's three sizes; then, for each
 * parameter in turn, a scalar's value, or a tensor's offset and, if it is strided, the size and the
 * stride of each axis. */
enum { USER_VALUE_BYTES = 8 };

struct source_variant {
    enum dialect_id dialect;
    const char *name;
    uint64_t dense;     /* a bit for each parameter whose last stride is 1 */
    bool watches_loops; /* for a target that limits_loops */
    bool takes_rows;    /* see user_rows.h */
};

/* Fails if the source does not fit the signature. */
bool ot_user_source(const struct user_kernel *kernel, const struct source_variant *variant,
                    struct text *out);

/* Sets the kernel's made_const: its `in` pointers that the source leaves writable. Each gets a
 * macro before its declaration, so that the compiler can refuse a write. */
bool ot_choose_made_const(struct user_kernel *kernel, enum dialect_id dialect);
/* Defines those macros, for the start of the source. Only the parameters in `chosen` become const.
 */
void ot_print_const_macros(uint64_t made_const, uint64_t chosen, struct text *out);

/* In user_portable.c. Changes the keywords of OpenCL C to those of CUDA C, and keeps every line in
 * its place. Null when memory has run out. */
char *ot_portable_to_cuda(const char *source);

#endif
