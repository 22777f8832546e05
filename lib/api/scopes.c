/* The public scope ops, and keeping and freeing handles. */
#include "api/call.h"

#include "core/annotation.h"

optrace_scope ot_op_enter_trace(struct context *context, const char *name)
{
    return handle_of_scope(ot_scope_enter_trace(context, name ? name : "", true));
}

optrace_scope ot_op_enter_arena(struct context *context)
{
    return handle_of_scope(ot_scope_enter(context, true));
}

optrace_scope ot_op_enter_fake(struct context *context)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope)
        context->ambient.handler = &ot_fake_handler;
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_stream(struct context *context, struct stream *stream)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope)
        ot_switch_stream(context, stream);
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_parallel(struct context *context)
{
    return handle_of_scope(ot_scope_enter_parallel(context));
}

optrace_scope ot_op_enter_annotation(struct context *context, const char *name)
{
    uint32_t label = ot_label(context->ambient.label, name, true);
    struct scope *scope = ot_failed() ? NULL : ot_scope_enter(context, false);
    if (scope)
        context->ambient.label = label;
    return handle_of_scope(scope);
}

void ot_op_exit(struct context *context, optrace_scope scope)
{
    ot_scope_exit(context, scope.id);
}

optrace_tensor ot_op_keep(optrace_tensor t)
{
    ot_keep(current_context(), t.id);
    return t;
}

optrace_stream ot_op_keep_stream(optrace_stream stream)
{
    ot_keep(current_context(), stream.id);
    return stream;
}

optrace_event ot_op_keep_event(optrace_event event)
{
    ot_keep(current_context(), event.id);
    return event;
}

void ot_op_free(optrace_tensor t)
{
    ot_free_handle(t.id, HANDLE_TENSOR, "t");
}

void ot_op_free_stream(optrace_stream stream)
{
    ot_free_handle(stream.id, HANDLE_STREAM, "stream");
}

void ot_op_free_event(optrace_event event)
{
    ot_free_handle(event.id, HANDLE_EVENT, "event");
}
