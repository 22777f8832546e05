/* Making and freeing compiled functions, and choosing what a call of one does. */
#include "function/function.h"

#include "core/settings.h"
#include "function/replay.h"

#include <stdio.h>

bool ot_check_value_count(int count, const char *parameter)
{
    if (count < 0)
        return ot_fail(FAIL_ARGUMENT, "'%s' is %d, which is negative", parameter, count);
    return count <= MAX_VALUES || ot_fail(FAIL_LIMIT, "'%s' is %d, which passes the limit of %d",
                                          parameter, count, MAX_VALUES);
}

bool ot_check_values(const optrace_value *values, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!handle_find(values[i].tensor.id, HANDLE_TENSOR) &&
            !ot_check_value(values[i], "in", (int)i))
            return false;
    return true;
}

void ot_function_release(struct function *function)
{
    if (atomic_fetch_sub(&function->references, 1) > 1)
        return;
    for (int i = 0; i < function->variant_count; i++)
        ot_variant_release(function->variants[i]);
    if (function->closure)
        function->closure->release(function->closure);
    ot_explanation_free(function->explanation);
    ARRAY_RELEASE(function->report.breaks.list);
    ot_free(function->freedoms);
    pthread_mutex_destroy(&function->lock);
    ot_free(function);
}

optrace_function ot_op_compile(struct context *context, const char *name, optrace_body *body,
                               int inputs, int outputs)
{
    (void)context;
    if (!ot_check_value_count(inputs, "inputs") || !ot_check_value_count(outputs, "outputs"))
        return (optrace_function){0};
    struct function *function = ot_alloc_zeroed(1, sizeof *function);
    if (!function)
        return (optrace_function){0};
    function->references = 1;
    snprintf(function->name, sizeof function->name, "%s", name ? name : "");
    function->body = body;
    function->inputs = (uint32_t)inputs;
    function->outputs = (uint32_t)outputs;
    pthread_mutex_init(&function->lock, NULL);
    function->freedoms = ot_alloc_zeroed((size_t)inputs + 1, sizeof *function->freedoms);
    const struct handle_slot *slot =
        function->freedoms ? ot_handle_new(HANDLE_FUNCTION, function) : NULL;
    if (slot)
        return (optrace_function){function->id = handle_id(slot)};
    ot_function_release(function);
    return (optrace_function){0};
}

void ot_function_set_closure(optrace_function f, struct closure *closure)
{
    ((struct function *)handle_slot_at(f.id)->object)->closure = closure;
}

const struct closure *ot_closure_of_call(const void *call)
{
    return ((const struct function_call *)call)->function->closure;
}

void ot_op_free_function(struct context *context, optrace_function f)
{
    (void)context;
    struct function *function = f.id ? ot_handle_get(f.id, HANDLE_FUNCTION, "f") : NULL;
    if (!function)
        return;
    ot_handle_retire(handle_slot_at(f.id));
    ot_function_release(function);
}

void ot_op_set_full_graph(struct context *context, struct function *f, bool enabled)
{
    (void)context;
    f->is_full_graph = enabled;
}

/* Dropping the variants lets a program start afresh after it has changed what the body reads. */
void ot_op_set_skip_body(struct context *context, struct function *f, bool enabled)
{
    (void)context;
    struct variant *dropped[MAX_VARIANTS];
    int count = 0;
    pthread_mutex_lock(&f->lock);
    f->skips_body = enabled;
    while (!enabled && f->variant_count)
        dropped[count++] = f->variants[--f->variant_count];
    pthread_mutex_unlock(&f->lock);
    while (count)
        ot_variant_release(dropped[--count]);
}

/* Called with the lock. */
static void bring_to_front(struct function *function, const struct variant *variant)
{
    for (int i = function->variant_count - 1; i > 0; i--) {
        if (function->variants[i] != variant)
            continue;
        struct variant *moved = function->variants[i];
        function->variants[i] = function->variants[i - 1];
        function->variants[i - 1] = moved;
    }
}

static void replay(const struct function_call *call, struct variant *variant,
                   struct known_call *known, const struct arguments *arguments)
{
    if (ot_settings()->verify) {
        ot_verify_body(call, variant);
        return;
    }
    ot_hint_free_sizes(call);
    ot_routine_replay(call->context, &variant->routine, known, arguments, call->function->name,
                      call->out);
}

/* A signature that a variant knows has passed all its guards but those on the host's memory. */
static bool call_known_variant(const struct function_call *call)
{
    struct function *function = call->function;
    struct arguments arguments;
    struct variant *variant = NULL;
    struct known_call *known = NULL;
    pthread_mutex_lock(&function->lock);
    for (int i = 0; !known && i < function->variant_count; i++) {
        variant = function->variants[i];
        if (!variant_config_holds(variant, call->config, call->config_bytes) ||
            !ot_arguments_bind(&arguments, call->context, &variant->routine.script, call->in, NULL))
            continue;
        if (variant_memory_holds(variant))
            known = ot_routine_find(&variant->routine, &arguments);
        if (!known)
            arguments_release(&arguments);
        else if (i)
            bring_to_front(function, variant);
    }
    const struct shortcut *shortcut = known ? known->shortcut : NULL;
    if (known && !shortcut) {
        variant_retain(variant);
        function_retain(function);
    }
    pthread_mutex_unlock(&function->lock);
    if (!known)
        return ot_failed();
    if (shortcut) {
        ot_shortcut_take(call->context, shortcut, &arguments, call->out);
    } else {
        replay(call, variant, known, &arguments);
        ot_variant_release(variant);
        ot_function_release(function);
    }
    ot_known_call_release(known);
    arguments_release(&arguments);
    return true;
}

/* An object from outside that has been freed never comes back. */
static void drop_variant(struct function *function, struct variant *variant)
{
    pthread_mutex_lock(&function->lock);
    int kept = 0, count = function->variant_count;
    for (int i = 0; i < count; i++)
        if (function->variants[i] != variant)
            function->variants[kept++] = function->variants[i];
    function->variant_count = kept;
    pthread_mutex_unlock(&function->lock);
    if (kept < count)
        ot_variant_release(variant);
}

/* Gives whether the call is done. */
static bool try_variant(const struct function_call *call, struct variant *variant, struct text *why)
{
    const struct script *script = &variant->routine.script;
    struct arguments arguments;
    if (!ot_arguments_bind(&arguments, call->context, script, call->in, NULL)) {
        if (ot_failed())
            return true;
        if (why) {
            ot_describe_argument(variant, arguments.dead, why);
            ot_text_add(why, " was live and is now freed");
        }
        drop_variant(call->function, variant);
        return false;
    }
    bool fits = variant_config_holds(variant, call->config, call->config_bytes) &&
                variant_memory_holds(variant);
    if (!fits && why)
        ot_describe_host_change(variant, call->config, call->config_bytes, why);
    fits = fits && ot_variant_arguments_hold(variant, &arguments, why) &&
           ot_script_fits(call->context, script, &arguments, why);
    if (fits) {
        ot_routine_remember(&variant->routine, &arguments);
        pthread_mutex_lock(&call->function->lock);
        bring_to_front(call->function, variant);
        pthread_mutex_unlock(&call->function->lock);
    }
    if (fits && !ot_failed())
        replay(call, variant, NULL, &arguments);
    arguments_release(&arguments);
    return fits;
}

static void call_with_new_signature(const struct function_call *call)
{
    struct function *function = call->function;
    struct variant *variants[MAX_VARIANTS];
    pthread_mutex_lock(&function->lock);
    int count = function->variant_count;
    for (int i = 0; i < count; i++)
        variants[i] = variant_retain(function->variants[i]);
    bool explains = log_enabled(LOG_RECOMPILES) || (count == MAX_VARIANTS && !function->has_warned);
    pthread_mutex_unlock(&function->lock);
    struct text why = {0};
    bool is_done = false;
    for (int i = 0; i < count && !is_done; i++) {
        /* The latest used is the likeliest to have been meant. */
        is_done = try_variant(call, variants[i], explains && i == 0 ? &why : NULL);
    }
    for (int i = 0; i < count; i++)
        ot_variant_release(variants[i]);
    if (!is_done && !ot_failed())
        ot_trace_body(call, count ? &why : NULL);
    ot_text_release(&why);
}

static void make_call(const struct function_call *call)
{
    struct function *function = call->function;
    const struct ambient *ambient = &call->context->ambient;
    /* Within a body that is being traced, this one's calls become part of that script. A scalar op
     * handler is host code that no guard can cover, and a transform must see each call. */
    bool skips_body = atomic_load_explicit(&function->skips_body, memory_order_relaxed);
    bool runs_body = !skips_body || call->context->observer || ambient->never_traces ||
                     ambient->expr_handler || ambient->level;
    if ((!runs_body && call_known_variant(call)) || !ot_check_values(call->in, function->inputs))
        return;
    function_retain(function);
    ot_capture_callee(call->context, function->id);
    if (!skips_body)
        ot_run_and_report_body(call);
    else if (runs_body)
        ot_run_body(call);
    else
        call_with_new_signature(call);
    ot_function_release(function);
}

void ot_op_call(struct context *context, struct function *f, const optrace_value *in,
                optrace_value *out, const void *config, size_t config_bytes)
{
    uint32_t inputs = f->inputs, outputs = f->outputs;
    struct scratch scratch;
    bool may_run = !ot_failed() && (!inputs || ot_check_pointer(in, "in")) &&
                   (!outputs || ot_check_pointer(out, "out")) &&
                   (!config_bytes || ot_check_pointer(config, "config")) &&
                   scratch_init(&scratch, inputs);
    /* A caller may pass one array as both. */
    optrace_value *given = may_run ? scratch_take(&scratch, inputs) : NULL;
    for (uint32_t i = 0; given && i < inputs; i++)
        given[i] = in[i];
    for (uint32_t i = 0; out && i < outputs; i++)
        out[i].tensor.id = 0;
    if (!may_run)
        return;
    make_call(&(struct function_call){context, f, given, out, config, config_bytes});
    scratch_release(&scratch);
}
