#include "function/subgraph.h"

#include <stdio.h>

/* A storage bears the script of the body that made it. */
static bool give_own_storage(struct context *context, struct tensor *tensor)
{
    if (!ot_fake_handler.give_storage(context, tensor))
        return false;
    tensor->storage->recorder = capture_of(context)->script;
    return true;
}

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

static bool check_writes(struct context *context, const struct request *request)
{
    const struct capture *capture = capture_of(context);
    for (int i = 0; i < request->result_count; i++) {
        struct storage *storage = request->results[i]->storage;
        if (storage->state != STORAGE_FAKE || storage->recorder != capture->script)
            return refuse_write(capture, storage);
    }
    return true;
}

static const struct handler subgraph_handler = {give_own_storage, check_writes,
                                                .has_device = false};

bool ot_trace_subgraph(struct context *context, const struct subgraph *subgraph,
                       const optrace_value *in, optrace_value *out, struct script *script)
{
    struct capture capture = {.script = script, .subgraph_of = subgraph->op};
    struct observer *outer = context->observer;
    struct frame frame;
    /* The frame's own calls are no part of an enclosing script. */
    context->observer = NULL;
    if (ot_frame_begin(context, &frame, in, subgraph->inputs, subgraph->outputs)) {
        context->ambient.handler = &subgraph_handler;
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
