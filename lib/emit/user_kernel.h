/* Gives a user's kernel its source for one dialect. */
#ifndef OT_EMIT_USER_KERNEL_H
#define OT_EMIT_USER_KERNEL_H

#include "kernel/definition.h"

/* Checks a source against the signature, and reads the files that it includes. */
bool ot_kernel_add_source(struct user_kernel *kernel, enum dialect_id dialect, const char *source);

#endif
