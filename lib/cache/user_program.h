/* Builds a user's kernel, with the compiler as the judge of its `in` parameters. */
#ifndef OT_CACHE_USER_PROGRAM_H
#define OT_CACHE_USER_PROGRAM_H

#include "kernel/definition.h"
#include "runtime/runtime.h"

/* The source is from ot_user_source. */
struct backend_program *ot_build_user_program(struct runtime *runtime,
                                              const struct user_kernel *kernel, const char *source);

#endif
