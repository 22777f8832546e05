/* The scopes that set a mode of the library's or of the program's, and the questions about them. */
#include "api/call.h"

#include "trace/state.h"

#include <inttypes.h>

optrace_scope ot_op_enter_null(struct context *context)
{
    return handle_of_scope(ot_scope_enter(context, false));
}

static optrace_scope enter_autocast(struct context *context, optrace_dtype dtype)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope) {
        context->ambient.autocasts = dtype != OPTRACE_F32;
        context->ambient.autocast_dtype = dtype;
    }
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_autocast(struct context *context, bool enabled)
{
    return enter_autocast(context, enabled ? OPTRACE_F16 : OPTRACE_F32);
}

optrace_scope ot_op_enter_autocast_to(struct context *context, optrace_dtype dtype)
{
    if (dtype_computed(dtype) == OPTRACE_F32)
        return enter_autocast(context, dtype);
    ot_fail_with_hint(FAIL_DTYPE, "pass f16 or bf16, or f32 to turn it off",
                      "it cannot autocast to %s", ot_dtype_name(dtype));
    return (optrace_scope){0};
}

/* A race that stands makes a result depend on the schedule. */
static void set_race_policy(struct ambient *ambient, optrace_race_policy policy)
{
    bool is_refused = ambient->is_deterministic && policy != OPTRACE_RACES_REPAIR;
    ambient->chosen_race_policy = policy;
    ambient->race_policy = is_refused ? OPTRACE_RACES_ERROR : policy;
}

optrace_scope ot_op_enter_race_policy(struct context *context, optrace_race_policy policy)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope)
        set_race_policy(&context->ambient, policy);
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_deterministic(struct context *context, bool enabled)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope) {
        context->ambient.is_deterministic = enabled;
        set_race_policy(&context->ambient, context->ambient.chosen_race_policy);
    }
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_inference(struct context *context, bool enabled)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope) {
        context->ambient.is_inference = enabled;
        context->ambient.no_grad = context->ambient.inference = enabled ? context->scopes.count : 0;
    }
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_preserve_version(struct context *context, struct tensor *t)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope && t->storage && counts_writes_to(context, t->storage)) {
        scope->subject = storage_retain(t->storage);
        scope->value = t->storage->version;
        scope->finish = ot_restore_version;
    }
    return handle_of_scope(scope);
}

int64_t ot_op_version_counter(struct tensor *t)
{
    return t->storage ? t->storage->version : 0;
}

optrace_scope ot_op_enter_full_graph(struct context *context, bool enabled)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope)
        context->ambient.is_full_graph = enabled;
    return handle_of_scope(scope);
}

optrace_scope ot_op_enter_disable_tracing(struct context *context)
{
    bool has_device = ot_reach_device(context);
    struct scope *scope = ot_failed() ? NULL : ot_scope_enter(context, false);
    if (scope && has_device)
        context->ambient.handler = &ot_eager_handler;
    if (scope)
        context->ambient.never_traces = true;
    return handle_of_scope(scope);
}

static void stop_catching(struct context *context, struct scope *scope)
{
    (void)context, (void)scope;
    ot_stop_catching_warnings();
}

optrace_scope ot_op_enter_catch_warnings(struct context *context)
{
    struct caught_warnings *caught = ot_alloc_zeroed(1, sizeof *caught);
    struct scope *scope = caught ? ot_scope_enter(context, false) : NULL;
    if (!scope) {
        ot_free(caught);
        return handle_of_scope(NULL);
    }
    caught->outer = ot_caught_warnings;
    ot_caught_warnings = caught;
    scope->finish = stop_catching;
    return handle_of_scope(scope);
}

/* A race is found when its calls run. */
static const struct caught_warnings *warnings_so_far(void)
{
    if (ot_caught_warnings)
        ot_reach_device(current_context());
    else
        ot_fail_with_hint(FAIL_SCOPE_ORDER, "ask before optrace_exit ends that scope",
                          "no scope of optrace_enter_catch_warnings is open");
    if (ot_failed())
        return NULL;
    ot_caught_warnings->seen = ot_caught_warnings->list.count;
    return ot_caught_warnings;
}

int ot_op_warning_count(void)
{
    const struct caught_warnings *caught = warnings_so_far();
    return caught ? (int)caught->list.count : -1;
}

const char *ot_op_warning(int index)
{
    const struct caught_warnings *caught = warnings_so_far();
    if (caught && index >= 0 && (uint32_t)index < caught->list.count)
        return caught->list.items[index].text;
    ot_fail(FAIL_ARGUMENT, "the index is %d, but %u warnings were caught", index,
            caught ? caught->list.count : 0);
    return NULL;
}

void ot_op_define_state(const char *name, int64_t initial, optrace_state_callback *callback,
                        void *user)
{
    ot_state_define(name, initial, callback, user);
}

int64_t ot_op_state(const char *name)
{
    const struct state *state = ot_state_find(name);
    return state ? ot_state_value(current_context(), state) : -1;
}

optrace_scope ot_op_enter_state(struct context *context, const char *name, int64_t value)
{
    struct state *state = ot_state_find(name);
    return handle_of_scope(state ? ot_scope_enter_state(context, state, value) : NULL);
}

optrace_scope ot_op_enter_level(struct context *context, const char *name)
{
    struct state *state = ot_state_find(name);
    int64_t level = state ? ot_state_value(context, state) : 0;
    if (level == INT64_MAX)
        ot_fail(FAIL_LIMIT, "the state '%s' is %" PRId64 ", and can go no higher", name, level);
    return handle_of_scope(ot_failed() ? NULL : ot_scope_enter_state(context, state, level + 1));
}
