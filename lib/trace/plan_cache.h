/* Plans by key. Those not used for longest go when it is full. Each thread keeps the plans that it
 * has used lately at hand, so a hit takes no lock; and none is held while a plan is compiled. */
#ifndef OT_TRACE_PLAN_CACHE_H
#define OT_TRACE_PLAN_CACHE_H

#include "graph/key.h"
#include "runtime/run.h"

/* Finds or compiles the plan, with its kernels loaded for the devices of the bound streams. The
 * name is null for an eager call. The plan is valid until the thread's next call, unless it is
 * retained.
 */
struct plan *ot_plan_for(const struct graph_key *key, const struct bindings *bindings,
                         const char *trace_name);
void ot_plan_cache_leave_thread(void);

#endif
