/* Runs a function's body: plainly, to trace a new variant, or to verify an old one. */
#include "function/function.h"

#include "core/settings.h"

struct reporter {
    struct run_listener listener;
    struct body_report report;
};

struct tracing {
    struct reporter reporter;
    struct script script;
    struct capture capture;
};

static bool begin_frame(const struct function_call *call, struct frame *frame, bool shares_scope)
{
    const struct function *function = call->function;
    if (!(shares_scope ? ot_frame_begin_in_scope : ot_frame_begin)(
            call->context, frame, call->in, function->inputs, function->outputs))
        return false;
    call->context->ambient.is_full_graph |= function->is_full_graph;
    return true;
}

static uint64_t begin_trace(const struct function_call *call, bool owns_handles)
{
    const struct scope *scope =
        ot_scope_enter_trace(call->context, call->function->name, owns_handles);
    return scope ? scope->id : 0;
}

static void end_trace(const struct function_call *call, uint64_t scope)
{
    ot_scope_exit(call->context, scope);
    if (ot_failed())
        ot_drop_values(call->out, call->function->outputs);
}

static const void *config_for_body(const struct function_call *call)
{
    return call->function->closure ? call : call->config;
}

void ot_run_body(const struct function_call *call)
{
    bool shares_scope = !calls_are_watched(call->context);
    uint64_t scope = begin_trace(call, shares_scope);
    struct frame frame;
    if (scope && begin_frame(call, &frame, shares_scope)) {
        ot_frame_run(call->context, &frame, call->function->body, config_for_body(call));
        ot_frame_end(call->context, &frame, call->out);
    }
    end_trace(call, scope);
}

static const struct tensor *input_tensor(const struct function_call *call, uint32_t index)
{
    const struct handle_slot *slot = handle_find(call->in[index].tensor.id, HANDLE_TENSOR);
    return slot ? slot->object : NULL;
}

void ot_hint_free_sizes(const struct function_call *call)
{
    struct function *function = call->function;
    if (!call->context->ambient.handler->has_device)
        return;
    pthread_mutex_lock(&function->lock);
    for (uint32_t i = 0; i < function->inputs; i++) {
        const struct tensor *tensor = function->freedoms[i].axes ? input_tensor(call, i) : NULL;
        if (tensor)
            ot_key_hint_free_axes(&call->context->recorder.key, &tensor->geometry,
                                  function->freedoms[i].axes);
    }
    pthread_mutex_unlock(&function->lock);
}

/* An axis turns symbolic at its second size. Strides follow from sizes, so they go with it. */
static void loosen_inputs(const struct function_call *call)
{
    struct function *function = call->function;
    for (uint32_t i = 0; i < function->inputs; i++) {
        const struct tensor *tensor = input_tensor(call, i);
        struct freedom *freedom = &function->freedoms[i];
        for (int k = 0; tensor && k < function->variant_count; k++)
            ot_variant_loosen(function->variants[k], i, tensor, freedom);
        freedom->axes |= tensor ? tensor->dynamic_axes : 0;
        freedom->strides |= freedom->axes != 0;
    }
}

static void count_run(struct run_listener *listener, struct recorder *recorder, struct plan *plan)
{
    (void)recorder;
    struct body_report *report = &((struct reporter *)listener)->report;
    report->graphs += plan != NULL;
    report->launches += plan ? plan->launches.count + plan->products.count : 0;
}

static void list_break(struct run_listener *listener, const struct graph_break *found)
{
    ot_list_break(&((struct reporter *)listener)->report.breaks, found);
}

static void begin_report(struct context *context, struct reporter *reporter)
{
    *reporter = (struct reporter){
        {count_run, list_break, context->recorder.listener},
        {.has_run = true, .has_joined = context->ambient.handler != &ot_eager_handler}};
    context->recorder.listener = &reporter->listener;
}

/* The function takes the report's breaks. */
static void keep_report(struct function *function, const struct body_report *report)
{
    pthread_mutex_lock(&function->lock);
    ARRAY_RELEASE(function->report.breaks.list);
    function->report = *report;
    pthread_mutex_unlock(&function->lock);
}

void ot_run_and_report_body(const struct function_call *call)
{
    struct reporter reporter;
    begin_report(call->context, &reporter);
    ot_run_body(call);
    call->context->recorder.listener = reporter.listener.outer;
    keep_report(call->function, &reporter.report);
}

static void report_missed_guard(const struct function_call *call, const struct variant *variant,
                                const struct capture *capture)
{
    const struct script *earlier = &variant->routine.script, *later = capture->script;
    struct text why = {0};
    bool is_same = !capture->is_broken && ot_scripts_equal(earlier, later, &why);
    for (uint32_t i = 0; is_same && i < earlier->outside.count; i++) {
        is_same =
            i < later->outside.count && earlier->outside.items[i].id == later->outside.items[i].id;
        if (!is_same) {
            ot_describe_argument(variant, earlier->inputs + i, &why);
            ot_text_add(&why, " is now another one");
        }
    }
    if (capture->breaks.list.count) {
        char place[PLACE_BYTES];
        ot_site_describe(capture->breaks.list.items[0].site, place);
        ot_text_printf(&why, "it now calls optrace_%s at %s",
                       ot_ops[capture->breaks.list.items[0].op].name, place);
    }
    if (!is_same)
        ot_fail(FAIL_MISSED_GUARD,
                "the guards of '%s' hold, but its body depends on something that none covers: %s",
                call->function->name,
                why.bytes.count ? ot_text_string(&why) : "it now meets an error");
    ot_text_release(&why);
}

static void capture_and_run(const struct function_call *call, struct tracing *tracing,
                            const struct variant *verified, bool is_recompile)
{
    struct context *context = call->context;
    struct capture *capture = &tracing->capture;
    *capture = (struct capture){
        .script = &tracing->script, .config = call->config, .config_bytes = call->config_bytes};
    if (call->config_bytes &&
        !(capture->config_copy = ot_duplicate(call->config, call->config_bytes)))
        return;
    begin_report(context, &tracing->reporter);
    /* The capture lists the breaks, with those that leave the graph whole. */
    tracing->reporter.listener.has_broken = NULL;
    uint64_t scope = begin_trace(call, false);
    struct frame frame;
    if (scope && begin_frame(call, &frame, false)) {
        ot_hint_free_sizes(call);
        ot_capture_body(context, capture, &frame, call->function->body, config_for_body(call));
        if (verified && !ot_failed())
            report_missed_guard(call, verified, capture);
        ot_frame_end(context, &frame, call->out);
    }
    if (is_recompile && !capture->is_broken && !tracing->reporter.report.has_joined)
        context->recorder.key.hints.is_recompiled = true;
    end_trace(call, scope);
    context->recorder.listener = tracing->reporter.listener.outer;
}

static void release_tracing(struct tracing *tracing)
{
    ot_capture_release(&tracing->capture);
    ot_script_release(&tracing->script);
}

void ot_verify_body(const struct function_call *call, const struct variant *variant)
{
    struct tracing tracing = {0};
    capture_and_run(call, &tracing, variant, false);
    release_tracing(&tracing);
}

/* Whether an equal config elsewhere had the same guards inside it, which then move with it. */
static bool guards_follow_config(const struct function *function, const struct variant *variant)
{
    for (int i = 0; i < function->variant_count; i++) {
        const struct variant *other = function->variants[i];
        if (other->config_address && other->config_address != variant->config_address &&
            other->guards_in_config == variant->guards_in_config &&
            other->config_bytes == variant->config_bytes &&
            memcmp(other->config, variant->config, variant->config_bytes) == 0)
            return true;
    }
    return false;
}

static void add_variant(const struct function_call *call, struct capture *capture)
{
    struct function *function = call->function;
    struct arguments arguments;
    if (!ot_arguments_bind(&arguments, call->context, capture->script, call->in, NULL))
        return;
    pthread_mutex_lock(&function->lock);
    struct variant *variant =
        function->skips_body && function->variant_count < MAX_VARIANTS
            ? ot_variant_new(capture, &arguments, function->freedoms, &function->lock)
            : NULL;
    if (variant) {
        if (guards_follow_config(function, variant))
            variant->config_address = NULL;
        for (int i = function->variant_count++; i > 0; i--)
            function->variants[i] = function->variants[i - 1];
        function->variants[0] = variant_retain(variant);
    }
    pthread_mutex_unlock(&function->lock);
    if (variant)
        ot_routine_remember(&variant->routine, &arguments);
    ot_variant_release(variant);
    arguments_release(&arguments);
}

static void keep_outcome(const struct function_call *call, struct tracing *tracing)
{
    ARRAY_MOVE(tracing->reporter.report.breaks.list, tracing->capture.breaks.list);
    keep_report(call->function, &tracing->reporter.report);
    if (tracing->capture.is_broken || ot_failed())
        return;
    add_variant(call, &tracing->capture);
    /* The call has had its effects, and a function can do without a variant. */
    ot_clear_error();
}

void ot_trace_body(const struct function_call *call, const struct text *why)
{
    struct function *function = call->function;
    pthread_mutex_lock(&function->lock);
    bool is_full = function->variant_count == MAX_VARIANTS;
    bool warns = is_full && !function->has_warned;
    function->has_warned |= is_full;
    loosen_inputs(call);
    pthread_mutex_unlock(&function->lock);
    char place[PLACE_BYTES];
    bool logs = why && !is_full && log_enabled(LOG_RECOMPILES);
    if (warns || logs)
        ot_site_describe(call->context->origin.site, place);
    if (warns)
        ot_warn("the function '%s' has reached the limit of %d variants, so calls that fit none "
                "will run its body; at %s, %s\n  pass changing numbers as scalars, and sizes "
                "through optrace_sym",
                function->name, MAX_VARIANTS, place, why ? ot_text_string(why) : "");
    if (logs)
        ot_log("the function '%s' is traced again at %s: a guard failed: %s", function->name, place,
               ot_text_string(why));
    if (is_full) {
        ot_hint_free_sizes(call);
        ot_run_body(call);
        return;
    }
    struct tracing tracing = {0};
    capture_and_run(call, &tracing, NULL, why != NULL);
    keep_outcome(call, &tracing);
    release_tracing(&tracing);
}
