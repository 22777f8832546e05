/* Compiled kernels, found by name in memory, then on disk. Called with the lock. */
#ifndef OT_RUNTIME_KERNEL_CACHE_H
#define OT_RUNTIME_KERNEL_CACHE_H

#include "plan/plan.h"
#include "runtime/runtime.h"

/* Loads a plan's kernels, building all the missing ones as one program. */
bool ot_load_kernels(struct plan *plan);
void ot_unload_kernels(struct plan *plan);
struct backend_kernel *ot_backend_kernel(const struct kernel *kernel);

#endif
