/* Graphs that differ only in their sizes, strides and offsets are one family, and count as one
 * symbolic trace once a second member has been seen. Each member still gets a plan, which takes
 * microseconds for an op; but it shares the family's kernels, because the sizes that have varied
 * are no longer written into those. */
#ifndef OT_TRACE_FAMILIES_H
#define OT_TRACE_FAMILIES_H

#include "graph/key.h"

/* For a traced graph that has no plan. It sets the graph's `varies` and `literal_sizes`, and gives
 * whether a symbolic trace had covered it already. It sets no error. */
bool ot_join_family(struct graph *graph, const struct key_hints *hints);

#endif
