#include "transform/saved.h"

#include "function/function.h"

/* The subject of either scope. One that disables hooks has only a message. */
struct hooks {
    struct function *pack, *unpack;
    char *message;
};

static const struct hooks *current_hooks(const struct context *context)
{
    uint32_t place = context->ambient.saved_tensor_hooks;
    return place ? context->scopes.items[place - 1].subject : NULL;
}

static void free_hooks(struct hooks *hooks)
{
    if (hooks->pack) {
        ot_function_release(hooks->pack);
        ot_function_release(hooks->unpack);
    }
    ot_free(hooks->message);
    ot_free(hooks);
}

static void finish_hooks(struct context *context, struct scope *scope)
{
    (void)context;
    free_hooks(scope->subject);
}

static optrace_scope enter_hooks(struct context *context, struct hooks *hooks)
{
    struct scope *scope = ot_failed() ? NULL : ot_scope_enter(context, false);
    if (!scope) {
        free_hooks(hooks);
        return handle_of_scope(NULL);
    }
    scope->subject = hooks;
    scope->finish = finish_hooks;
    context->ambient.saved_tensor_hooks = context->scopes.count;
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_saved_tensor_hooks(struct context *context, struct function *pack,
                                             struct function *unpack)
{
    const struct hooks *outer = current_hooks(context);
    if (outer && outer->message)
        ot_fail_with_hint(FAIL_SCOPE_ORDER, "enter the scope outside the one that disables hooks",
                          "saved-tensor hooks are disabled here: %s", outer->message);
    else if (pack->inputs != 1 || unpack->outputs != 1 || !pack->outputs ||
             pack->outputs != unpack->inputs)
        ot_fail_with_hint(FAIL_ARGUMENT, "pack makes pieces of one tensor, and unpack takes those",
                          "pack has %u inputs and %u outputs, and unpack has %u and %u",
                          pack->inputs, pack->outputs, unpack->inputs, unpack->outputs);
    struct hooks *hooks = ot_failed() ? NULL : ot_alloc_zeroed(1, sizeof *hooks);
    if (!hooks)
        return handle_of_scope(NULL);
    hooks->pack = function_retain(pack);
    hooks->unpack = function_retain(unpack);
    return enter_hooks(context, hooks);
}

optrace_scope ot_op_enter_disable_saved_tensor_hooks(struct context *context, const char *message)
{
    struct hooks *hooks = ot_alloc_zeroed(1, sizeof *hooks);
    if (!hooks)
        return handle_of_scope(NULL);
    hooks->message = ot_duplicate_string(message);
    return enter_hooks(context, hooks);
}

void ot_call_unobserved(struct context *context, struct function *function,
                        const optrace_tensor *in, optrace_tensor *out, const void *config,
                        size_t config_bytes)
{
    struct observer *observer = context->observer;
    struct stream *displaced = context->displaced;
    uint32_t hooks = context->ambient.saved_tensor_hooks;
    bool dumps = context->dumps;
    context->observer = NULL;
    context->displaced = NULL;
    context->ambient.saved_tensor_hooks = 0;
    context->dumps = false;
    ot_op_call(context, function, (const optrace_value *)in, (optrace_value *)out, config,
               config_bytes);
    context->observer = observer;
    context->displaced = displaced;
    context->ambient.saved_tensor_hooks = hooks;
    context->dumps = dumps;
    for (uint32_t i = 0; i < function->outputs && !ot_failed(); i++)
        if (handle_kind_of(out[i].id) != HANDLE_TENSOR)
            ot_fail(FAIL_WRONG_HANDLE, "result %u of the function '%s' is no tensor", i,
                    function->name);
}

struct saved_tensor *ot_save(struct context *context, const struct tensor *tensor)
{
    struct saved_tensor *saved = ot_failed() ? NULL : ot_alloc_zeroed(1, sizeof *saved);
    if (saved) {
        ot_hold(context, &saved->held, tensor);
        ot_watch_begin(&saved->watch, tensor);
    }
    return saved;
}

bool ot_saved_is_written(struct saved_tensor *saved)
{
    struct origin writer;
    return ot_watch_is_written(&saved->watch, &writer);
}

bool ot_may_pack(const struct context *context, const struct saved_tensor *saved)
{
    const struct hooks *hooks = current_hooks(context);
    return hooks && hooks->pack && saved && saved->held.tensor.storage &&
           tensor_is_float(&saved->held.tensor);
}

void ot_pack(struct context *context, struct saved_tensor *saved)
{
    const struct hooks *hooks = current_hooks(context);
    if (ot_failed() || !ot_owner_begin(context))
        return;
    uint32_t count = hooks->pack->outputs;
    optrace_tensor whole = optrace_detach(ot_held_handle(context, &saved->held));
    optrace_tensor *pieces = ot_alloc_zeroed(count, sizeof *pieces);
    saved->pieces = (struct saved_tensor **)ot_alloc_zeroed(count, sizeof *saved->pieces);
    ot_call_unobserved(context, hooks->pack, &whole, pieces, NULL, 0);
    while (!ot_failed() && saved->piece_count < count) {
        saved->pieces[saved->piece_count] = ot_save(context, tensor_of(pieces[saved->piece_count]));
        saved->piece_count++;
    }
    if (!ot_failed()) {
        saved->unpack = function_retain(hooks->unpack);
        ot_saved_drop(saved);
    }
    ot_free(pieces);
    ot_owner_end(context);
}

void ot_saved_drop(struct saved_tensor *saved)
{
    ot_watch_end(&saved->watch);
    ot_let_go(&saved->held);
}

void ot_saved_free(struct saved_tensor *saved)
{
    if (!saved)
        return;
    ot_saved_drop(saved);
    ot_let_go(&saved->placeholder);
    for (uint32_t i = 0; i < saved->piece_count; i++)
        ot_saved_free(saved->pieces[i]);
    if (saved->unpack)
        ot_function_release(saved->unpack);
    ot_free((void *)saved->pieces);
    ot_free(saved);
}

static optrace_tensor unchanged(struct context *context, struct saved_tensor *saved,
                                struct origin saver)
{
    struct origin writer;
    if (!ot_watch_is_written(&saved->watch, &writer))
        return ot_held_handle(context, &saved->held);
    char saved_at[PLACE_BYTES], written_at[PLACE_BYTES];
    ot_site_describe(saver.site, saved_at);
    ot_site_describe(writer.site, written_at);
    ot_fail(FAIL_OVERWRITTEN,
            "the derivative of optrace_%s at %s needs a tensor, %s%s, which optrace_%s at %s has "
            "since overwritten",
            ot_ops[saver.op].name, saved_at, ot_dtype_name(saved->held.tensor.dtype),
            SHAPE_OF(saved->held.tensor.geometry), ot_ops[writer.op].name, written_at);
    return NO_TENSOR;
}

static optrace_tensor unpacked(struct context *context, const struct saved_tensor *saved,
                               const struct form *form, struct origin saver)
{
    optrace_tensor whole = NO_TENSOR, *pieces = ot_alloc_zeroed(saved->piece_count, sizeof *pieces);
    for (uint32_t i = 0; pieces && i < saved->piece_count; i++)
        pieces[i] = unchanged(context, saved->pieces[i], saver);
    ot_call_unobserved(context, saved->unpack, pieces, &whole, NULL, 0);
    ot_free(pieces);
    if (!ot_failed() && !ot_shapes_equal(geometry_of(whole), &form->geometry))
        ot_fail(FAIL_SHAPE, "the hook '%s' has unpacked the shape %s as %s", saved->unpack->name,
                SHAPE_OF(form->geometry), SHAPE_OF(*geometry_of(whole)));
    return ot_fit_form(context, whole, form);
}

optrace_tensor ot_restore(struct context *context, struct saved_tensor *saved,
                          const struct form *form, struct origin saver)
{
    return saved->unpack ? unpacked(context, saved, form, saver) : unchanged(context, saved, saver);
}
