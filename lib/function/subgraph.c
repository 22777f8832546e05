#include "function/subgraph.h"

#include <stdio.h>

static void describe_role(const struct frame *frame, const struct storage *storage, char role[48])
{
    snprintf(role, 48, "which it uses from an outer scope");
    for (uint32_t i = frame->inputs; i-- > 0;) {
        const struct handle_slot *slot = handle_find(frame->given[i].tensor.id, HANDLE_TENSOR);
        if (slot && ((const struct tensor *)slot->object)->storage == storage)
            snprintf(role, 48, "which it was given as in[%u]", i);
    }
}

static bool refuse_write(const struct capture *capture, struct storage *storage)
{
    char role[48], place[PLACE_BYTES];
    char name[128] = "a tensor";
    latch_take(&storage->latch);
    if (storage->name)
        snprintf(name, sizeof name, "'%.120s'", storage->name);
    latch_drop(&storage->latch);
    describe_role(capture->frame, storage, role);
    ot_site_describe(storage->made.site, place);
    return ot_fail(FAIL_OUTER_CHANGE,
                   "a body of %s may not change %s, %s, and which optrace_%s made at %s",
                   capture->subgraph_of, name, role, ot_ops[storage->made.op].name, place);
}

static bool is_view_of(uint64_t id, struct storage *storage)
{
    const struct handle_slot *slot = handle_find(id, HANDLE_TENSOR);
    struct storage *own = slot ? ((const struct tensor *)slot->object)->storage : NULL;
    return own && storage_root(own) == storage_root(storage);
}

/* A body can reach outer memory only through its inputs and its outside handles. */
bool ot_subgraph_allows_write(struct context *context, const struct tensor *tensor)
{
    struct capture *capture = capture_of(context);
    if (!capture->subgraph_of || !tensor->storage)
        return true;
    const struct script *script = capture->script;
    bool is_outer = ot_is_outer_handle(capture, tensor->handle.id);
    for (uint32_t i = 0; !is_outer && i < script->inputs; i++)
        is_outer = is_view_of(capture->frame->in[i].tensor.id, tensor->storage);
    for (uint32_t i = 0; !is_outer && i < script->outside.count; i++)
        is_outer = is_view_of(script->outside.items[i].id, tensor->storage);
    return !is_outer || refuse_write(capture, tensor->storage);
}

bool ot_trace_subgraph(struct context *context, const struct subgraph *subgraph,
                       const optrace_value *in, optrace_value *out, struct script *script)
{
    struct capture capture = {.script = script, .subgraph_of = subgraph->op};
    struct observer *outer = context->observer;
    struct frame frame;
    /* The frame's own calls are no part of an enclosing script. */
    context->observer = NULL;
    if (ot_frame_begin(context, &frame, in, subgraph->inputs, subgraph->outputs)) {
        context->ambient.subgraph = frame.owner_depth;
        context->observer = outer;
        ot_capture_body(context, &capture, &frame, subgraph->body, subgraph->config);
        context->observer = NULL;
        context->ambient.subgraph = 0;
        if (capture.is_broken)
            ot_fail(FAIL_GRAPH_BREAK, "its body has met an error, and has cleared it");
        ot_frame_end(context, &frame, out);
    }
    context->observer = outer;
    ot_capture_release(&capture);
    return !ot_failed();
}
