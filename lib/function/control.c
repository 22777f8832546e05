/* optrace_cond and optrace_while. The host chooses which part runs next by reading the one byte of
 * the predicate: OpenCL has no way to queue a choice. */
#include "function/control.h"

#include "function/replay.h"
#include "trace/level.h"

static bool bind_part(struct arguments *arguments, const struct context *context,
                      const struct control *control, int part, const optrace_value *given,
                      const optrace_value *in)
{
    const optrace_value *outside =
        given + control->inputs + (part ? control->parts[0].script.outside.count : 0);
    return ot_arguments_bind(arguments, context, &control->parts[part].script, in, outside) ||
           ot_fail(FAIL_STALE_HANDLE, "a handle that its body uses has been freed");
}

struct result_shape {
    optrace_dtype dtype;
    struct geometry geometry;
    struct runtime *runtime;
};

/* Tries both parts, since either may run. */
static bool try_parts(struct context *context, struct control *control, const optrace_value *given,
                      struct text *why, struct result_shape *shapes)
{
    uint32_t count = control_result_count(control);
    optrace_value *results = ot_alloc_zeroed(2 * (size_t)count + 1, sizeof *results);
    struct trial trial;
    if (!results || !ot_trial_begin(context, &trial)) {
        ot_free(results);
        return false;
    }
    bool ok = control->loops || ot_check_predicate(given[control->step.inputs - 1]);
    for (int part = 0; ok && part < 2; part++) {
        struct arguments arguments;
        ok = bind_part(&arguments, context, control, part, given,
                       part && control->loops ? results : given);
        if (!ok)
            break;
        ok = ot_script_replay(context, &control->parts[part].script, &arguments,
                              results + (part ? count : 0), why);
        arguments_release(&arguments);
    }
    ok = ok && ot_check_parts_agree(control, results, results + count);
    for (uint32_t i = 0; ok && i < control->step.outputs; i++) {
        const struct tensor *result = tensor_of(results[i].tensor);
        shapes[i] =
            (struct result_shape){result->dtype, result->geometry, result->storage->runtime};
    }
    ot_trial_end(context, &trial);
    ot_free(results);
    return ok;
}

static bool give_fake_results(struct context *context, struct control *control,
                              const optrace_value *given, optrace_value *out, struct text *why)
{
    struct result_shape *shapes =
        ot_alloc_zeroed((size_t)control->step.outputs + 1, sizeof *shapes);
    bool ok = shapes && try_parts(context, control, given, why, shapes);
    for (uint32_t i = 0; ok && i < control->step.outputs; i++) {
        struct tensor *result = ot_tensor_new(context, shapes[i].dtype, shapes[i].geometry.rank,
                                              shapes[i].geometry.shape);
        out[i].tensor = handle_of(result);
        if (result)
            result->storage->runtime = shapes[i].runtime;
        ot_levels_see_new(context, NULL, out[i].tensor);
        ok = result;
    }
    ot_free(shapes);
    return ok;
}

static void run_part(struct context *context, struct control *control, int part,
                     const optrace_value *given, const optrace_value *in, optrace_value *out)
{
    struct arguments arguments;
    if (ot_failed())
        return;
    if (control->bodies) {
        ot_run_part_bodies(context, control, part, in, out);
    } else if (bind_part(&arguments, context, control, part, given, in)) {
        ot_routine_run(context, &control->parts[part], &arguments, control_name(control), out);
        arguments_release(&arguments);
    }
}

/* Runs what is recorded. Until the scope that this gives ends, calls run at once. */
static uint64_t leave_trace(struct context *context)
{
    const char *name = context->ambient.handler->runs_each_call ? NULL : context->trace_name;
    ot_levels_release_unused(context);
    const struct scope *scope =
        ot_recorder_flush(&context->recorder, name) ? ot_scope_enter(context, false) : NULL;
    if (!scope)
        return 0;
    context->ambient.handler = &ot_eager_handler;
    return scope->id;
}

/* A call within another is not moved to its tensors' device, so this makes that one current until
 * the scope that it gives ends. */
static uint64_t enter_device_of(struct context *context, optrace_tensor t)
{
    struct runtime *runtime = tensor_of(t)->storage->runtime;
    const struct scope *scope =
        runtime == current_runtime(context) ? NULL : ot_scope_enter(context, false);
    if (!scope)
        return 0;
    ot_switch_stream(context, ot_current_stream_on(context, runtime));
    return scope->id;
}

static bool is_true(struct context *context, optrace_tensor predicate)
{
    uint8_t answer = 0;
    uint64_t device = enter_device_of(context, predicate);
    if (context->dumps) {
        /* A file cannot hold the read, but needs the order that it gives. */
        struct outer_call outer = step_out_of_call(context, context->origin.site);
        optrace_stream_synchronize((optrace_stream){0});
        step_back_into_call(context, outer);
    }
    optrace_read(predicate, &answer, sizeof answer);
    ot_scope_exit(context, device);
    return answer && !ot_failed();
}

static bool picks_first_branch(struct context *context, optrace_tensor predicate)
{
    const struct tensor *tensor = tensor_of(predicate);
    if (!tensor->storage)
        return ot_number_convert(tensor->value, tensor->dtype, OPTRACE_BOOL).whole;
    uint64_t device = enter_device_of(context, predicate);
    optrace_tensor truth = tensor->dtype == OPTRACE_BOOL ? optrace_alias(predicate)
                                                         : optrace_cast(predicate, OPTRACE_BOOL);
    uint64_t scope = leave_trace(context);
    bool answer = !ot_failed() && is_true(context, truth);
    ot_scope_exit(context, scope);
    ot_scope_exit(context, device);
    optrace_free(truth);
    return answer;
}

/* A dump holds only outermost calls, and must know the tensors that a body gets. */
static struct outer_call step_out_for_dump(struct context *context)
{
    struct outer_call outer = step_out_of_call(context, context->origin.site);
    if (!context->dumps)
        step_back_into_call(context, outer);
    return outer;
}

/* Under optrace_vmap, each example keeps `chosen` where its predicate holds, and gets `others`
 * elsewhere. */
static void choose_by_example(struct context *context, optrace_tensor predicate, uint32_t count,
                              optrace_value *chosen, const optrace_value *others)
{
    if (ot_failed() || !ot_is_batched(context, tensor_of(predicate)))
        return;
    struct outer_call outer = step_out_for_dump(context);
    optrace_tensor truth = optrace_cast(predicate, OPTRACE_BOOL);
    optrace_tensor single = optrace_reshape(truth, 0, NULL);
    for (uint32_t i = 0; i < count; i++) {
        optrace_tensor all = chosen[i].tensor;
        chosen[i].tensor = optrace_where(single, all, others[i].tensor);
        optrace_free(all);
    }
    optrace_free(single);
    optrace_free(truth);
    step_back_into_call(context, outer);
}

static void run_part_where(struct context *context, struct control *control, int part,
                           optrace_tensor predicate, const optrace_value *given,
                           const optrace_value *in, optrace_value *out)
{
    struct example_mask mask = {.predicate = predicate, .outer = context->example_mask};
    if (ot_is_batched(context, tensor_of(predicate))) {
        mask.depth = context->ambient.level->depth;
        mask.birth = ot_new_alias_set();
        context->example_mask = &mask;
    }
    run_part(context, control, part, given, in, out);
    context->example_mask = mask.outer;
}

static bool holds_for_any(struct context *context, optrace_tensor predicate)
{
    optrace_tensor any = ot_any_example(predicate);
    bool answer = any.id && picks_first_branch(context, any);
    optrace_free(any);
    return answer;
}

static void run_batched_branches(struct context *context, struct control *control,
                                 const optrace_value *given, optrace_value *out)
{
    uint32_t count = control->step.outputs;
    optrace_tensor predicate = given[control->step.inputs - 1].tensor;
    struct outer_call outer = step_out_for_dump(context);
    optrace_tensor opposite = optrace_logical_not(predicate);
    step_back_into_call(context, outer);
    bool takes_first = holds_for_any(context, predicate);
    optrace_value *others = takes_first && holds_for_any(context, opposite)
                                ? ot_alloc_zeroed((size_t)count + 1, sizeof *others)
                                : NULL;
    if (others) {
        run_part_where(context, control, 0, predicate, given, given, out);
        run_part_where(context, control, 1, opposite, given, given, others);
        choose_by_example(context, predicate, count, out, others);
        ot_drop_values(others, count);
    } else {
        run_part(context, control, !takes_first, given, given, out);
    }
    ot_free(others);
    optrace_free(opposite);
}

static void run_branch(struct context *context, struct control *control, const optrace_value *given,
                       optrace_value *out)
{
    optrace_tensor predicate = given[control->step.inputs - 1].tensor;
    if (ot_is_batched(context, tensor_of(predicate)))
        run_batched_branches(context, control, given, out);
    else
        run_part(context, control, !picks_first_branch(context, predicate), given, given, out);
}

static bool goes_on(struct context *context, optrace_tensor predicate)
{
    return ot_is_batched(context, tensor_of(predicate)) ? holds_for_any(context, predicate)
                                                        : is_true(context, predicate);
}

static void run_loop(struct context *context, struct control *control, const optrace_value *given,
                     optrace_value *out)
{
    uint32_t count = control_result_count(control);
    optrace_value *both = ot_alloc_zeroed(2 * (size_t)count, sizeof *both);
    if (!both)
        return;
    optrace_value *values = both, *next = both + count;
    char outer_name[sizeof context->trace_name];
    memcpy(outer_name, context->trace_name, sizeof outer_name);
    run_part(context, control, 0, given, given, values);
    uint64_t scope = leave_trace(context);
    while (!ot_failed() && goes_on(context, values[count - 1].tensor)) {
        run_part_where(context, control, 1, values[count - 1].tensor, given, values, next);
        choose_by_example(context, values[count - 1].tensor, count, next, values);
        ot_drop_values(values, count);
        optrace_value *spare = values;
        values = next;
        next = spare;
    }
    if (control->bodies && !control->is_checked[1] && !ot_failed())
        ot_check_idle_part(context, control, 1, values, values);
    ot_scope_exit(context, scope);
    memcpy(context->trace_name, outer_name, sizeof outer_name);
    for (uint32_t i = 0; i + 1 < count; i++)
        out[i] = values[i];
    ot_drop_values(&values[count - 1], 1);
    ot_free(both);
}

/* Whether a result shares its memory would otherwise depend on the predicate. */
static void copy_shared_results(struct context *context, const struct control *control,
                                optrace_value *out)
{
    struct outer_call outer = step_out_of_call(context, context->origin.site);
    for (uint32_t i = 0; i < control->step.outputs && !ot_failed(); i++) {
        const struct storage *storage = tensor_of(out[i].tensor)->storage;
        /* The recorder holds what it is yet to compute. */
        if (storage->references == (storage->state == STORAGE_PENDING ? 2U : 1U))
            continue;
        optrace_tensor shared = out[i].tensor;
        out[i].tensor = optrace_clone(shared);
        optrace_free(shared);
    }
    step_back_into_call(context, outer);
}

static bool run_control(struct context *context, struct control *control,
                        const optrace_value *given, optrace_value *out, struct text *why)
{
    const struct script_step *step = &control->step;
    for (uint32_t i = 0; i < step->outputs; i++)
        out[i].tensor.id = 0;
    bool ok = true;
    if (context->ambient.handler->has_device) {
        struct observer *observer = context->observer;
        context->observer = NULL;
        (control->loops ? run_loop : run_branch)(context, control, given, out);
        copy_shared_results(context, control, out);
        context->observer = observer;
    } else {
        ok = give_fake_results(context, control, given, out, why);
    }
    if (ot_failed())
        ot_drop_values(out, step->outputs);
    return ok && !ot_failed();
}

static bool replay_control(struct context *context, struct script_step *step,
                           const optrace_value *given, optrace_value *out, struct text *why)
{
    struct control *control = (struct control *)step;
    ot_call_begin(control->loops ? OP_WHILE : OP_COND, 0);
    bool ok = run_control(context, control, given, out, why);
    return ot_call_end(context) && ok;
}

static bool controls_equal(const struct script_step *earlier, const struct script_step *later,
                           struct text *why)
{
    const struct control *a = (const struct control *)earlier, *b = (const struct control *)later;
    return ot_scripts_equal(&a->parts[0].script, &b->parts[0].script, why) &&
           ot_scripts_equal(&a->parts[1].script, &b->parts[1].script, why);
}

static void release_control(struct script_step *step)
{
    struct control *control = (struct control *)step;
    ot_routine_release(&control->parts[0]);
    ot_routine_release(&control->parts[1]);
    pthread_mutex_destroy(&control->lock);
    ot_free(control);
}

static struct control *new_control(bool loops, int inputs, int outputs)
{
    struct control *control = ot_alloc_zeroed(1, sizeof *control);
    if (!control)
        return NULL;
    control->step = (struct script_step){.run = replay_control,
                                         .equals = controls_equal,
                                         .release = release_control,
                                         .outputs = (uint32_t)outputs,
                                         .needs_host = true};
    control->loops = loops;
    control->inputs = (uint32_t)inputs;
    pthread_mutex_init(&control->lock, NULL);
    control->parts[0].lock = control->parts[1].lock = &control->lock;
    return control;
}

/* Null when memory has run out. */
static optrace_value *list_given(struct control *control, const optrace_value *in,
                                 optrace_tensor predicate)
{
    const struct script *scripts[2] = {&control->parts[0].script, &control->parts[1].script};
    control->step.inputs =
        control->inputs + scripts[0]->outside.count + scripts[1]->outside.count + !control->loops;
    optrace_value *given = ot_alloc_zeroed((size_t)control->step.inputs + 1, sizeof *given);
    if (!given)
        return NULL;
    optrace_value *at = given;
    for (uint32_t i = 0; i < control->inputs; i++)
        *at++ = in[i];
    for (int part = 0; part < 2; part++) {
        for (uint32_t i = 0; i < scripts[part]->outside.count; i++)
            (at++)->tensor.id = scripts[part]->outside.items[i].id;
        control->step.asks_state |= scripts[part]->asks_state;
    }
    at->tensor = predicate;
    return given;
}

static bool check_lists(int inputs, const optrace_value *in, int outputs, const optrace_value *out)
{
    return !ot_failed() && ot_check_value_count(inputs, "inputs") &&
           ot_check_value_count(outputs, "outputs") && (!inputs || ot_check_pointer(in, "in")) &&
           (!outputs || ot_check_pointer(out, "out")) && ot_check_values(in, (uint32_t)inputs);
}

/* `control` is null after an error. */
static void trace_and_run(struct context *context, struct control *control,
                          const struct bodies bodies[2], optrace_tensor predicate,
                          const optrace_value *in, int outputs, optrace_value *out)
{
    /* Only a function that skips its body, or a scope with no device, needs routines. */
    if (control && context->ambient.handler->has_device && !ot_function_capture(context))
        control->bodies = bodies;
    optrace_value *given =
        control && (control->bodies || ot_trace_parts(context, control, bodies, in))
            ? list_given(control, in, predicate)
            : NULL;
    /* A body may still be reading the variables that `out` names. */
    optrace_value *results = given ? ot_alloc_zeroed((size_t)outputs + 1, sizeof *results) : NULL;
    if (results)
        run_control(context, control, given, results, NULL);
    for (int i = 0; out && i < outputs && outputs <= MAX_VALUES; i++)
        out[i].tensor.id = results ? results[i].tensor.id : 0;
    if (control)
        ot_capture_step(context, &control->step, given, out);
    ot_free(results);
    ot_free(given);
}

static bool check_body(optrace_body *body, const char *parameter)
{
    return body || ot_check_pointer(NULL, parameter);
}

void ot_op_cond(struct context *context, optrace_tensor predicate, optrace_body *if_true,
                optrace_body *if_false, int inputs, const optrace_value *in, int outputs,
                optrace_value *out, const void *config)
{
    bool ok = !ot_failed() && ot_handle_get(predicate.id, HANDLE_TENSOR, "predicate") &&
              ot_check_predicate((optrace_value){.tensor = predicate}) &&
              check_body(if_true, "if_true") && check_body(if_false, "if_false") &&
              check_lists(inputs, in, outputs, out);
    struct bodies bodies[2] = {{if_true, NULL, config, (uint32_t)outputs, context->origin},
                               {if_false, NULL, config, (uint32_t)outputs, context->origin}};
    trace_and_run(context, ok ? new_control(false, inputs, outputs) : NULL, bodies, predicate, in,
                  outputs, out);
}

void ot_op_while(struct context *context, optrace_body *condition, optrace_body *body, int count,
                 const optrace_value *in, optrace_value *out, const void *config)
{
    bool ok = !ot_failed() && check_body(condition, "condition") && check_body(body, "body") &&
              ot_check_value_count(count, "count") && check_lists(count, in, count, out) &&
              ot_check_carried_tensors(in, (uint32_t)count, "in");
    struct bodies bodies[2] = {{NULL, condition, config, (uint32_t)count, context->origin},
                               {body, condition, config, (uint32_t)count, context->origin}};
    trace_and_run(context, ok ? new_control(true, count, count) : NULL, bodies, (optrace_tensor){0},
                  in, count, out);
}
