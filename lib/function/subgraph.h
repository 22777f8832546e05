/* Traces a body of optrace_cond or optrace_while, and holds it to its own values. */
#ifndef OT_FUNCTION_SUBGRAPH_H
#define OT_FUNCTION_SUBGRAPH_H

#include "function/capture.h"

struct subgraph {
    const char *op; /* "optrace_while" */
    optrace_body *body;
    const void *config;
    uint32_t inputs, outputs;
};

/* The calls go to the current handler. The caller releases the script, after a failure too. */
bool ot_trace_subgraph(struct context *context, const struct subgraph *subgraph,
                       const optrace_value *in, optrace_value *out, struct script *script);

#endif
