/* Plans by key. The least recently used go when it is full. */
#ifndef OT_TRACE_PLAN_CACHE_H
#define OT_TRACE_PLAN_CACHE_H

#include "graph/key.h"
#include "plan/plan.h"

/* Finds or compiles the plan, with its kernels loaded. The name is null for an eager call.
 * It is called with the runtime's lock, and the plan is valid for as long as that is held. */
const struct plan *ot_plan_for(const struct graph_key *key, const char *trace_name);

#endif
