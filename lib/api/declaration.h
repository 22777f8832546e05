/* Holds a user's kernel to its signature, where libclang can tell what a launch touches. */
#ifndef OT_API_DECLARATION_H
#define OT_API_DECLARATION_H

#include "kernel/definition.h"
#include "trace/tensor.h"

/* Fails for a write that the signature rules out, and warns of such a read. The arguments fit the
 * signature, and the grid is not empty. */
bool ot_verify_declaration(struct user_kernel *kernel, int rank, const int64_t *grid,
                           struct tensor *const *by_parameter);

/* Only the first launch is verified, so that the others cost nothing more. */
static inline bool keeps_declaration(struct user_kernel *kernel, int rank, const int64_t *grid,
                                     struct tensor *const *by_parameter)
{
    return !kernel->sources[DIALECT_OPENCL] ||
           atomic_load_explicit(&kernel->is_verified, memory_order_relaxed) ||
           ot_verify_declaration(kernel, rank, grid, by_parameter);
}

#endif
