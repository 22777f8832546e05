/* Each device's compiled kernels, found by name in memory, then on disk. No lock is held while one
 * is read or built, and a thread waits for another only if it needs the same kernel. */
#ifndef OT_CACHE_KERNEL_CACHE_H
#define OT_CACHE_KERNEL_CACHE_H

#include "runtime/run.h"

/* Loads a plan's kernels for the devices of these streams, building all that one device lacks as
 * one program for each core. ot_plan_release unloads them. */
bool ot_load_kernels(struct plan *plan, const struct bindings *bindings);
/* The same for one device, and for a plan that will not be run as one. */
bool ot_load_kernels_for(struct plan *plan, const struct bindings *bindings,
                         struct runtime *runtime);
/* For a plan on one device: whether its kernels have been built. If not, another thread is set to
 * build them, unless that is busy or has tried. It sets no error. */
bool ot_build_ahead(struct plan *plan, struct runtime *runtime);
void ot_unload_kernels(struct plan *plan);
/* Takes null. */
void ot_plan_release(struct plan *plan);

#endif
