/* Graphs that differ only in their sizes, strides and offsets are one family. Its first member gets
 * a plan in constants. The others are instances of plans in symbols: a general one, which holds for
 * extents of any length, and better ones for the ranges in which the family does much work. */
#ifndef OT_TRACE_FAMILIES_H
#define OT_TRACE_FAMILIES_H

#include "graph/key.h"
#include "runtime/run.h"

struct plan_request {
    const struct graph_key *key;
    const struct bindings *bindings;
    bool is_traced;
    bool is_repeated; /* the key has used up the runs of a provisional plan */
    int plans_made;   /* set in answer */
};

/* The most runs of a provisional plan. Tests lower it. */
extern int ot_provisional_runs;

/* Gives a loaded plan with one reference, or null. */
struct plan *ot_plan_in_family(struct plan_request *request);

#endif
