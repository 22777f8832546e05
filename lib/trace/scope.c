/* The one mechanism by which ambient state changes. */
#include "trace/level.h"

#include "core/annotation.h"
#include "runtime/profile.h"

#include <string.h>

enum { DEEPEST_NESTING = 1 << 16 };

struct scope *ot_scope_enter(struct context *context, bool owns_handles)
{
    if (context->scopes.count == DEEPEST_NESTING) {
        ot_fail(FAIL_LIMIT, "the limit of %d nested scopes is reached", DEEPEST_NESTING);
        return NULL;
    }
    struct handle_slot *slot =
        ARRAY_RESERVE(context->scopes, 1) ? ot_handle_new(HANDLE_SCOPE, context) : NULL;
    if (!slot)
        return NULL;
    if (owns_handles && !ot_owner_begin(context)) {
        ot_handle_retire(slot);
        return NULL;
    }
    struct scope *scope = &context->scopes.items[context->scopes.count++];
    *scope = (struct scope){
        .id = handle_id(slot), .outer = context->ambient, .owns_handles = owns_handles};
    stream_retain(context->ambient.stream);
    return scope;
}

static bool is_innermost(const struct context *context, uint64_t id)
{
    const struct context *owner = ot_handle_get(id, HANDLE_SCOPE, "scope");
    if (!owner)
        return false;
    if (owner != context)
        return ot_fail(FAIL_SCOPE_ORDER, "the scope was entered on another thread");
    uint32_t open = 0;
    while (context->scopes.items[context->scopes.count - 1 - open].id != id)
        open++;
    return !open || ot_fail(FAIL_SCOPE_ORDER, "%u scope%s inside this one %s still open", open,
                            open == 1 ? "" : "s", open == 1 ? "is" : "are");
}

void ot_scope_exit(struct context *context, uint64_t id)
{
    if (!id || !is_innermost(context, id))
        return;
    struct scope *scope = &context->scopes.items[context->scopes.count - 1];
    if (scope->owns_handles)
        ot_owner_end(context);
    if (scope->finish)
        scope->finish(context, scope);
    ot_stream_release(context->ambient.stream);
    context->ambient = scope->outer;
    ot_handle_retire(handle_slot_at(id));
    context->scopes.count--;
}

static void finish_trace(struct context *context, struct scope *scope)
{
    if (scope->outer.level)
        ot_levels_release_unused(context);
    ot_recorder_flush(&context->recorder, context->trace_name);
}

struct scope *ot_scope_enter_trace(struct context *context, const char *name, bool owns_handles)
{
    uint32_t label = context->ambient.label;
    if (ot_profiling) {
        label = ot_label(label, name, false);
        if (ot_failed())
            return NULL;
    }
    struct scope *scope = ot_scope_enter(context, owns_handles);
    if (scope)
        context->ambient.label = label;
    if (scope && context->ambient.handler == &ot_eager_handler && !context->ambient.never_traces) {
        size_t length = strnlen(name, sizeof context->trace_name - 1);
        memcpy(context->trace_name, name, length);
        context->trace_name[length] = '\0';
        context->ambient.handler = &ot_trace_handler;
        scope->finish = finish_trace;
    }
    return scope;
}

static void finish_planning(struct context *context, struct scope *scope)
{
    (void)scope;
    ot_recorder_release(&context->recorder);
    context->recorder.takes_fakes = false;
}

struct scope *ot_scope_enter_planning(struct context *context)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope) {
        context->ambient.handler = &ot_planning_handler;
        context->recorder.takes_fakes = true;
        scope->finish = finish_planning;
    }
    return scope;
}

/* After an error the waits are dropped like any call's, and the checker finds what they leave open.
 */
static void finish_parallel(struct context *context, struct scope *scope)
{
    for (uint32_t i = 0; i < scope->branches.count; i++) {
        struct stream *branch = scope->branches.items[i];
        context_take(context, &(struct request){.op = OP_WAIT_STREAM,
                                                .stream = scope->outer.stream,
                                                .waited_on = branch});
        ot_stream_release(branch);
    }
    ARRAY_RELEASE(scope->branches);
    if (scope->start)
        ot_event_release(scope->start);
}

struct scope *ot_scope_enter_parallel(struct context *context)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (!scope)
        return NULL;
    scope->finish = finish_parallel;
    context->ambient.parallel = context->scopes.count;
    scope->start = ot_event_new(false);
    if (scope->start)
        context_take(context, &(struct request){.op = OP_RECORD_EVENT, .event = scope->start});
    return scope;
}

static bool add_branch(struct context *context, struct scope *parallel, struct stream *stream)
{
    if (stream == parallel->outer.stream || !parallel->start ||
        context->ambient.handler == &ot_fake_handler)
        return true;
    for (uint32_t i = 0; i < parallel->branches.count; i++)
        if (parallel->branches.items[i] == stream)
            return true;
    return ARRAY_PUSH(parallel->branches, stream_retain(stream)) &&
           context_take(
               context,
               &(struct request){.op = OP_WAIT_EVENT, .stream = stream, .event = parallel->start});
}

bool ot_switch_stream(struct context *context, struct stream *stream)
{
    uint32_t parallel = context->ambient.parallel;
    if (parallel && !add_branch(context, &context->scopes.items[parallel - 1], stream))
        return false;
    struct stream *previous = context->ambient.stream;
    context->ambient.stream = stream_retain(stream);
    ot_stream_release(previous);
    return true;
}
