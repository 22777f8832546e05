/* Runs or traces the bodies of optrace_cond and optrace_while, and checks what they give. */
#include "function/control.h"

#include "core/settings.h"
#include "function/replay.h"
#include "function/subgraph.h"

bool ot_check_carried_tensors(const optrace_value *values, uint32_t count, const char *list)
{
    for (uint32_t i = 0; i < count; i++) {
        uint64_t id = values[i].tensor.id;
        if (!ot_check_value(values[i], list, (int)i))
            return false;
        if (handle_kind_of(id) != HANDLE_TENSOR)
            return ot_fail_with_hint(
                FAIL_WRONG_HANDLE, "a body can use other values without passing them on",
                "'%s[%u]' is %s, not a tensor", list, i, ot_handle_kind_name(handle_kind_of(id)));
    }
    return true;
}

/* What follows a body counts as made where the op was called. */
static bool check_results(struct context *context, struct origin origin,
                          const optrace_value *values, uint32_t count)
{
    context->forced_site = site_without_label(origin.site);
    ot_call_begin(origin.op, 0);
    if (!ot_failed())
        ot_check_carried_tensors(values, count, "out");
    return ot_call_end(context);
}

/* Runs as a body. What it gives is row-major and no scalar, whichever way the program goes. */
static void run_bodies(const optrace_value *in, optrace_value *out, const void *config)
{
    const struct bodies *bodies = config;
    struct context *context = current_context();
    struct origin origin = bodies->origin;
    const optrace_value *values = bodies->compute ? out : in;
    if (bodies->compute)
        bodies->compute(in, out, bodies->config);
    check_results(context, origin, values, bodies->outputs);
    for (uint32_t i = 0; i < bodies->outputs; i++)
        out[i].tensor = optrace_contiguous(values[i].tensor);
    context->forced_site = 0;
    if (!bodies->condition || ot_failed())
        return;
    optrace_value *predicate = &out[bodies->outputs];
    bodies->condition(out, predicate, bodies->config);
    check_results(context, origin, predicate, 1);
    predicate->tensor = optrace_cast(predicate->tensor, OPTRACE_BOOL);
    context->forced_site = 0;
}

bool ot_check_predicate(optrace_value predicate)
{
    const struct geometry *geometry = &tensor_of(predicate.tensor)->geometry;
    return geometry_elements(geometry) == 1 ||
           ot_fail_with_hint(FAIL_SHAPE, "reduce it with optrace_any or optrace_all",
                             "the predicate has the shape %s, not one element",
                             SHAPE_OF(*geometry));
}

bool ot_check_parts_agree(const struct control *control, const optrace_value *first,
                          const optrace_value *second)
{
    for (uint32_t i = 0; i < control->step.outputs; i++) {
        const struct tensor *a = tensor_of(first[i].tensor), *b = tensor_of(second[i].tensor);
        if (a->dtype == b->dtype && ot_shapes_equal(&a->geometry, &b->geometry) &&
            a->storage->runtime == b->storage->runtime)
            continue;
        return ot_fail_with_hint(
            a->dtype == b->dtype ? FAIL_SHAPE : FAIL_DTYPE,
            "a value's dtype, shape and device cannot depend on the predicate",
            control->loops ? "value %u goes into the body as %s%s, but comes out as %s%s%s"
                           : "result %u is %s%s if the predicate is true, but %s%s%s if not",
            i, ot_dtype_name(a->dtype), SHAPE_OF(a->geometry), ot_dtype_name(b->dtype),
            SHAPE_OF(b->geometry),
            a->storage->runtime == b->storage->runtime ? "" : " on another device");
    }
    if (control->loops)
        return ot_check_predicate(first[control->step.outputs]) &&
               ot_check_predicate(second[control->step.outputs]);
    return true;
}

static bool capture_part(struct context *context, const struct control *control,
                         const struct bodies *bodies, const optrace_value *in, optrace_value *out,
                         struct script *script)
{
    struct subgraph subgraph = {control_name(control), run_bodies, bodies, control->inputs,
                                control_result_count(control)};
    return ot_trace_subgraph(context, &subgraph, in, out, script);
}

/* One trace stands for all the rounds of a loop, so a second must make the same calls. */
static bool verify_round(struct context *context, const struct control *control,
                         const struct bodies *round, const optrace_value *in, optrace_value *out)
{
    struct script again = {0};
    struct text why = {0};
    if (capture_part(context, control, round, in, out, &again) &&
        !ot_scripts_equal(&control->parts[1].script, &again, &why))
        ot_fail(FAIL_MISSED_GUARD,
                "the loop is in a function that skips its body, but its rounds differ: %s",
                ot_text_string(&why));
    ot_text_release(&why);
    ot_script_release(&again);
    return !ot_failed();
}

bool ot_trace_parts(struct context *context, struct control *control, const struct bodies bodies[2],
                    const optrace_value *in)
{
    uint32_t count = control_result_count(control);
    optrace_value *first = ot_alloc_zeroed(2 * (size_t)count + 1, sizeof *first);
    bool verifies = control->loops && ot_settings()->verify && ot_function_capture(context);
    struct trial trial;
    bool ok = first && ot_trial_begin(context, &trial);
    if (ok) {
        optrace_value *second = first + count;
        /* Guards that the bodies name go to the enclosing function. */
        context->observer = trial.observer;
        ok = capture_part(context, control, &bodies[0], in, first, &control->parts[0].script) &&
             capture_part(context, control, &bodies[1], control->loops ? first : in, second,
                          &control->parts[1].script) &&
             ot_check_parts_agree(control, first, second) &&
             (!verifies || verify_round(context, control, &bodies[1], first, second));
        ot_trial_end(context, &trial);
    }
    ot_free(first);
    return ok;
}

/* The script is not kept: capturing it is what holds the bodies to their own values. */
static bool run_checked(struct context *context, const struct control *control, int part,
                        const optrace_value *in, optrace_value *out)
{
    struct script script = {0};
    bool ok = capture_part(context, control, &control->bodies[part], in, out, &script);
    ot_script_release(&script);
    return ok;
}

void ot_check_idle_part(struct context *context, const struct control *control, int part,
                        const optrace_value *in, const optrace_value *other_results)
{
    optrace_value *results =
        ot_alloc_zeroed((size_t)control_result_count(control) + 1, sizeof *results);
    struct trial trial;
    if (results && ot_trial_begin(context, &trial)) {
        if (run_checked(context, control, part, in, results))
            ot_check_parts_agree(control, part ? other_results : results,
                                 part ? results : other_results);
        ot_trial_end(context, &trial);
    }
    ot_free(results);
}

static void run_unchecked(struct context *context, const struct control *control, int part,
                          const optrace_value *in, optrace_value *out)
{
    struct frame frame;
    if (!ot_frame_begin(context, &frame, in, control->inputs, control_result_count(control)))
        return;
    ot_frame_run(context, &frame, run_bodies, &control->bodies[part]);
    ot_frame_end(context, &frame, out);
}

void ot_run_part_bodies(struct context *context, struct control *control, int part,
                        const optrace_value *in, optrace_value *out)
{
    const struct scope *trace = ot_scope_enter_trace(context, control_name(control), false);
    if (!trace)
        return;
    uint64_t scope = trace->id;
    if (control->is_checked[part])
        run_unchecked(context, control, part, in, out);
    else
        run_checked(context, control, part, in, out);
    control->is_checked[part] = true;
    if (!ot_failed() && !control->loops)
        ot_check_idle_part(context, control, !part, in, out);
    else if (!ot_failed() && part == 0)
        ot_check_predicate(out[control->step.outputs]);
    else if (!ot_failed())
        ot_check_parts_agree(control, in, out);
    ot_scope_exit(context, scope);
    if (ot_failed())
        ot_drop_values(out, control_result_count(control));
}
