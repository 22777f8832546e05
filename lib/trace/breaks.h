/* Graph breaks, and the other calls that make a compiled function run its body every time. */
#ifndef OT_TRACE_BREAKS_H
#define OT_TRACE_BREAKS_H

#include "trace/context.h"

enum break_kind {
    BREAK_READ,
    BREAK_SYNCHRONIZE,
    BREAK_QUERY,
    BREAK_TRACING_DISABLED,
    BREAK_NEEDS_DEVICE,
    /* These leave the graph whole. */
    BREAK_WRITE,
    BREAK_HOST_VALUE,
    BREAK_HOST_ARGUMENT,
    BREAK_KEPT_HANDLE,
    BREAK_OUTER_HANDLE,
    BREAK_LOCAL_GUARD,
};

struct break_info {
    const char *kind; /* programs may compare it, so it never changes */
    const char *cause;
    const char *hint;
};

extern const struct break_info ot_breaks[];

struct graph_break {
    enum break_kind kind;
    enum op op;
    call_site site;
};

/* For a call that needs the device to have run, while calls do not run at once.
 * False if the open scopes do not allow that. */
bool ot_break_graph(struct context *context);

#endif
