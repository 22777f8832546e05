/* Follows a kernel's `in` pointers through casts, copies and calls, to find a write that a
 * compiler's `const` would let pass. It reads tokens and expands no macro, so it gives up wherever
 * it is unsure. */
#ifndef OT_KERNEL_POINTER_WRITES_H
#define OT_KERNEL_POINTER_WRITES_H

#include "kernel/signature.h"

/* Fails, naming the parameter and the line, if the source plainly writes an `in`. Plain CUDA C does
 * not declare its local memory among its parameters. */
bool ot_check_in_pointers(const struct signature *signature, const char *source,
                          bool declares_local);

#endif
