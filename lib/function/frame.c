#include "function/frame.h"

#include "trace/sym.h"
#include "trace/tensor_life.h"

#include <string.h>

/* Each level takes some kilobytes of the thread's stack. */
enum { DEEPEST_BODY = 200 };

/* As ot_op_alias, but inline: every call makes one for each input. */
static ALWAYS_INLINE optrace_tensor alias_tensor(struct context *context, struct tensor *tensor)
{
    if (!tensor->storage || tensor->dynamic_axes)
        return ot_op_alias(context, tensor);
    struct tensor *alias = tensor_begin(context, tensor->dtype);
    if (alias) {
        alias->storage = storage_retain(tensor->storage);
        alias->alias_set = tensor->alias_set;
        alias->geometry = tensor->geometry;
    }
    return handle_of(alias);
}

static ALWAYS_INLINE optrace_value alias_of(struct context *context, optrace_value value)
{
    const struct handle_slot *slot = handle_find(value.tensor.id, HANDLE_TENSOR);
    if (slot && !calls_are_watched(context))
        return (optrace_value){.tensor = alias_tensor(context, slot->object)};
    switch (handle_kind_of(value.tensor.id)) {
    case HANDLE_TENSOR:
        return (optrace_value){.tensor = optrace_alias(value.tensor)};
    case HANDLE_STREAM:
        return (optrace_value){.stream = ot_alias_stream(value.stream)};
    case HANDLE_EVENT:
        return (optrace_value){.event = ot_alias_event(value.event)};
    default:
        return value;
    }
}

static void keep(struct context *context, optrace_value value)
{
    enum handle_kind kind = handle_kind_of(value.tensor.id);
    if (!calls_are_watched(context))
        ot_keep(context, value.tensor.id);
    else if (kind == HANDLE_TENSOR)
        optrace_keep(value.tensor);
    else if (kind == HANDLE_STREAM)
        optrace_keep_stream(value.stream);
    else
        optrace_keep_event(value.event);
}

static void release(optrace_value value)
{
    enum handle_kind kind = handle_kind_of(value.tensor.id);
    if (kind == HANDLE_TENSOR)
        optrace_free(value.tensor);
    else if (kind == HANDLE_STREAM)
        optrace_free_stream(value.stream);
    else
        optrace_free_event(value.event);
}

static struct handle_slot *slot_of(optrace_value value)
{
    uint64_t id = value.tensor.id;
    return id && !handle_is_size(id) ? handle_find(id, handle_kind_of(id)) : NULL;
}

static bool begin(struct context *context, struct frame *frame, const optrace_value *in,
                  uint32_t inputs, uint32_t outputs, bool borrows_scope)
{
    size_t count = 2 * (size_t)inputs + outputs;
    *frame = (struct frame){.borrows_scope = borrows_scope, .inputs = inputs, .outputs = outputs};
    frame->given =
        count <= COUNT_OF(frame->few) ? frame->few : ot_alloc_zeroed(count, sizeof(optrace_value));
    if (!frame->given)
        return false;
    frame->in = frame->given + inputs;
    frame->out = frame->in + inputs;
    struct outer_call outer = step_out_of_call(context, context->origin.site);
    if (!borrows_scope)
        frame->scope = optrace_enter_arena();
    frame->scope_count = context->scopes.count;
    frame->owner_depth = context->owner_depth;
    for (uint32_t i = 0; i < inputs; i++) {
        frame->given[i] = in[i];
        frame->in[i] = alias_of(context, in[i]);
    }
    step_back_into_call(context, outer);
    if (!ot_failed())
        return true;
    ot_frame_end(context, frame, NULL);
    return false;
}

bool ot_frame_begin(struct context *context, struct frame *frame, const optrace_value *in,
                    uint32_t inputs, uint32_t outputs)
{
    return begin(context, frame, in, inputs, outputs, false);
}

bool ot_frame_begin_in_scope(struct context *context, struct frame *frame, const optrace_value *in,
                             uint32_t inputs, uint32_t outputs)
{
    return begin(context, frame, in, inputs, outputs, true);
}

void ot_frame_run(struct context *context, struct frame *frame, optrace_body *body,
                  const void *config)
{
    if (context->body_depth == DEEPEST_BODY) {
        ot_fail(FAIL_LIMIT, "the limit of %d nested bodies is reached", DEEPEST_BODY);
        return;
    }
    struct outer_call outer = step_out_of_call(context, 0);
    context->body_depth++;
    body(frame->in, frame->out, config);
    context->body_depth--;
    step_back_into_call(context, outer);
    uint32_t open = context->scopes.count - frame->scope_count;
    if (open)
        ot_fail_with_hint(FAIL_SCOPE_ORDER, "a body exits every scope that it enters",
                          "the body has returned with %u scope%s open", open, open == 1 ? "" : "s");
    for (uint32_t i = 0; !ot_failed() && i < frame->outputs; i++)
        if (!handle_find(frame->out[i].tensor.id, HANDLE_TENSOR))
            ot_check_value(frame->out[i], "out", (int)i);
}

/* Whether the body made it, and then moved it out with optrace_keep. */
static bool was_kept(const struct context *context, uint64_t id)
{
    for (uint32_t i = context->owned.count; context->owned.items[--i];)
        if (context->owned.items[i] == id)
            return true;
    return false;
}

static bool is_among(const optrace_value *values, uint32_t count, uint64_t id)
{
    for (uint32_t i = 0; i < count; i++)
        if (values[i].tensor.id == id)
            return true;
    return false;
}

/* The body's own handle serves where nothing else has it; any other result gets a new one. */
static optrace_value hand_over(struct context *context, const struct frame *frame, uint32_t index)
{
    optrace_value value = frame->out[index];
    const struct handle_slot *slot = slot_of(value);
    if (!slot)
        return context->observer
                   ? value
                   : (optrace_value){.sym = ot_sym_constant(ot_sym_concrete(value.sym))};
    bool is_own = slot->owner == context && !slot->borrowed;
    if (!is_own || slot->owner_depth != frame->owner_depth) {
        if (is_own && was_kept(context, value.tensor.id) &&
            !is_among(frame->out, index, value.tensor.id))
            return value;
        value = alias_of(context, value);
    }
    keep(context, value);
    return value;
}

/* A body that frees an input means the caller's handle. */
static void pass_frees_on(const struct frame *frame)
{
    for (uint32_t i = 0; i < frame->inputs; i++) {
        if (handle_find(frame->in[i].tensor.id, HANDLE_TENSOR))
            continue;
        const struct handle_slot *given = slot_of(frame->given[i]);
        if (given && !given->borrowed && !slot_of(frame->in[i]))
            release(frame->given[i]);
    }
}

void ot_frame_end(struct context *context, struct frame *frame, optrace_value *out)
{
    struct outer_call outer = step_out_of_call(context, context->origin.site);
    while (context->scopes.count > frame->scope_count)
        optrace_exit((optrace_scope){context->scopes.items[context->scopes.count - 1].id});
    uint32_t given = 0;
    for (; out && given < frame->outputs && !ot_failed(); given++)
        out[given] = hand_over(context, frame, given);
    if (out && !ot_failed())
        pass_frees_on(frame);
    if (out && ot_failed()) {
        ot_drop_values(out, given);
        memset(out, 0, frame->outputs * sizeof *out);
    }
    if (!frame->borrows_scope)
        optrace_exit(frame->scope);
    step_back_into_call(context, outer);
    if (frame->given != frame->few)
        ot_free(frame->given);
}
