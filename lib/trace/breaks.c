#include "trace/breaks.h"

#include "core/counter.h"
#include "core/settings.h"

const struct break_info ot_breaks[] = {
    [BREAK_READ] = {"read", "needs the device to have run",
                    "read after the trace; to branch on the value, use optrace_where, optrace_cond "
                    "or optrace_while"},
    [BREAK_SYNCHRONIZE] = {"synchronize", "needs the device to have run",
                           "synchronize after the trace; to order two streams, use "
                           "optrace_wait_stream or optrace_wait_event"},
    [BREAK_QUERY] = {"query", "needs the device to have run",
                     "ask after the trace: nothing in it has started before then"},
    [BREAK_TRACING_DISABLED] = {"tracing_disabled",
                                "runs what is recorded, so that its own calls can run at once",
                                "move that part out of the trace, or let it be traced"},
    [BREAK_NEEDS_DEVICE] = {"needs_device", "needs the device to have run",
                            "move the call out of the trace to fuse across it"},
    [BREAK_WRITE] = {"write", "copies host memory, which a later call may have changed",
                     "write before the call, and pass the tensor in"},
    [BREAK_HOST_VALUE] = {"host_value", "gives the body a value that no guard covers",
                          "ask before the call and pass the answer in config, or compute with "
                          "scalars without reading them"},
    [BREAK_HOST_ARGUMENT] = {"host_argument", "takes host data or code that cannot be kept",
                             "make the call once outside the function, and use its result inside"},
    [BREAK_KEPT_HANDLE] = {"kept_handle", "makes a handle that outlives the body and is no result",
                           "give the handle as a result, or make it outside the function"},
    [BREAK_OUTER_HANDLE] = {"outer_handle", "frees or keeps a handle that the body did not make",
                            "free or keep it after the call"},
    [BREAK_LOCAL_GUARD] = {"local_guard", "names a local variable, which only the body can compute",
                           "guard the memory that the variable is computed from"},
};

static enum break_kind kind_of(enum op op)
{
    switch (ot_ops[op].order) {
    case ORDER_SYNCHRONIZE_STREAM:
    case ORDER_SYNCHRONIZE_EVENT:
    case ORDER_SYNCHRONIZE_DEVICE:
        return BREAK_SYNCHRONIZE;
    case ORDER_SYNCHRONIZE_CURRENT:
        return BREAK_READ;
    case ORDER_QUERY_STREAM:
    case ORDER_QUERY_EVENT:
        return BREAK_QUERY;
    default:
        return op == OP_ENTER_DISABLE_TRACING ? BREAK_TRACING_DISABLED : BREAK_NEEDS_DEVICE;
    }
}

bool ot_break_graph(struct context *context)
{
    enum op op = context->origin.op;
    struct graph_break found = {kind_of(op), op, context->origin.site};
    const struct break_info *info = &ot_breaks[found.kind];
    if (context->observer)
        context->observer->see_break(context, &found);
    if (ot_failed() || !context->ambient.handler->has_device)
        return !ot_failed();
    if (context->ambient.is_full_graph)
        return ot_fail_with_hint(FAIL_GRAPH_BREAK, info->hint, "it %s, but '%s' must be one graph",
                                 info->cause, context->trace_name);
    counter_add(COUNTER_GRAPH_BREAKS, 1);
    for (struct run_listener *listener = context->recorder.listener; listener;
         listener = listener->outer)
        if (listener->has_broken)
            listener->has_broken(listener, &found);
    if (log_enabled(LOG_BREAKS)) {
        char place[PLACE_BYTES];
        ot_site_describe(found.site, place);
        ot_log("a graph break in the trace '%s': optrace_%s at %s %s (%s); %s", context->trace_name,
               ot_ops[op].name, place, info->cause, info->kind, info->hint);
    }
    return true;
}
