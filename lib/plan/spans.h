/* A span is a run of steps that a device can take as one graph of launches. It holds only launches,
 * records and waits, and at its end one stream, its home, comes after everything in it.
 *
 * To run it: run its entry steps; make home wait for its other streams; launch the graph on home;
 * make the other streams wait for home; record its events on home. That keeps every order that the
 * steps give, to work outside the plan too. */
#ifndef OT_PLAN_SPANS_H
#define OT_PLAN_SPANS_H

#include "plan/plan.h"

struct span_node {
    uint32_t step;
    uint32_t first_edge, edge_count;
};

struct span {
    uint32_t first_step, end_step;
    uint32_t home;
    ARRAY(uint32_t) entry_steps; /* records and waits that come after none of its launches */
    ARRAY(uint32_t) other_streams;
    ARRAY(uint32_t) events; /* whose last record in the span is no entry step */
    ARRAY(struct span_node) nodes;
    ARRAY(uint32_t) edges; /* the earlier nodes that each node comes after */
};

struct span_list {
    ARRAY(struct span) list; /* in the order of the steps */
};

/* The list must be released even if this fails. */
bool ot_find_spans(const struct plan *plan, struct span_list *spans);
void ot_spans_release(struct span_list *spans);

#endif
