/* The function runs on detached inputs, and then each level learns how its outputs depend on the
 * real ones. */
#include "transform/custom.h"

#include "transform/batch.h"
#include "transform/dual.h"
#include "transform/functions.h"
#include "transform/idle_examples.h"
#include "transform/sweep.h"

#include "function/capture.h"

#include <string.h>

/* The user's function or, if `inner` is set, that one's for each example of a batch. */
struct custom {
    atomic_uint references;
    uint32_t inputs, outputs;
    struct function *backward;
    const void *config; /* a copy, unless it has no bytes */
    size_t config_bytes;
    struct custom *inner;
    int64_t batch_size;
    bool writes_outputs; /* they are no new tensors, but a launch's arguments */
    struct {
        bool is_batched, is_written;
    } primals[]; /* the inputs and the outputs */
};

static struct custom *retain_custom(struct custom *custom)
{
    custom->references++;
    return custom;
}

static void release_custom(struct custom *custom)
{
    if (!custom || atomic_fetch_sub(&custom->references, 1) > 1)
        return;
    if (custom->backward)
        ot_function_release(custom->backward);
    if (custom->config_bytes)
        ot_free((void *)custom->config);
    release_custom(custom->inner);
    ot_free(custom);
}

static struct custom *new_custom(uint32_t inputs, uint32_t outputs)
{
    struct custom *custom = ot_failed()
                                ? NULL
                                : ot_alloc_zeroed(1, sizeof *custom + ((size_t)inputs + outputs) *
                                                                          sizeof *custom->primals);
    if (custom) {
        custom->references = 1;
        custom->inputs = inputs;
        custom->outputs = outputs;
    }
    return custom;
}

static size_t value_count(const struct custom *custom)
{
    return custom->inputs + 2 * (size_t)custom->outputs;
}

static void call_backward(struct context *context, const struct custom *custom,
                          const optrace_tensor *values, optrace_tensor *gradients)
{
    ot_call_unobserved(context, custom->backward, values, gradients, custom->config,
                       custom->config_bytes);
    for (uint32_t i = 0; i < custom->inputs && !ot_failed(); i++) {
        struct form form = form_of(tensor_of(values[i]));
        struct geometry both = form.geometry;
        if (!dtype_is_float(form.dtype))
            gradients[i] = NO_TENSOR;
        else if (ot_broadcast_shape(&both.rank, both.shape, geometry_of(gradients[i])))
            gradients[i] = ot_fit_form(context, gradients[i], &form);
        else
            ot_fail(FAIL_SHAPE, "'%s' gives the shape %s for input %u, whose shape is %s",
                    custom->backward->name, SHAPE_OF(*geometry_of(gradients[i])), i,
                    SHAPE_OF(form.geometry));
    }
}

/* `values` are the inputs, the outputs and their cotangents. It may replace them. */
static void run_custom(struct context *context, const struct custom *custom, optrace_tensor *values,
                       optrace_tensor *gradients)
{
    if (!custom->inner) {
        call_backward(context, custom, values, gradients);
        return;
    }
    const struct scope *scope = ot_batch_begin(context, custom->batch_size);
    if (!scope)
        return;
    uint64_t id = scope->id;
    struct batch *batch = scope->subject;
    uint32_t primals = custom->inputs + custom->outputs;
    for (size_t i = 0; i < value_count(custom); i++) {
        if (custom->primals[i < primals ? i : i - custom->outputs].is_batched)
            values[i] = ot_example_of(context, batch, values[i]);
        else if (i >=
                 primals) /* the examples share this cotangent, and their gradients are summed */
            values[i] = optrace_div(values[i], optrace_scalar((double)custom->batch_size));
    }
    run_custom(context, custom->inner, values, gradients);
    context->ambient.level = batch->mirrored.level.outer;
    for (uint32_t i = 0; i < custom->inputs; i++) {
        if (!gradients[i].id)
            continue;
        gradients[i] = ot_whole_batch(context, batch, gradients[i]);
        if (!custom->primals[i].is_batched)
            gradients[i] = optrace_squeeze(optrace_sum(gradients[i], 0), 0);
    }
    ot_scope_exit(context, id);
}

static void pull_back_node(struct sweep *sweep, struct tape_node *node,
                           const optrace_tensor *cotangents, optrace_tensor *gradients)
{
    struct context *context = sweep->context;
    const struct custom *custom = node->subject;
    uint32_t primals = custom->inputs + custom->outputs;
    optrace_tensor *values = ot_alloc_zeroed(value_count(custom), sizeof *values);
    if (!values)
        return;
    /* What has been overwritten is an error only if the user's backward reads its elements. */
    uint32_t lost = NO_INDEX;
    for (uint32_t i = primals; i-- > 0;) {
        lost = ot_saved_is_written(node->operands[i].saved) ? i : lost;
        values[i] = lost == i ? ot_placeholder(context, &node->operands[i].form)
                              : ot_operand_value(context, &sweep->recomputation, node, i);
    }
    for (uint32_t i = 0; i < custom->outputs; i++)
        values[primals + i] =
            cotangents[i].id ? cotangents[i] : ot_zeros_of_form(context, &outputs_of(node)[i].form);
    if (!ot_failed())
        run_custom(context, custom, values, gradients);
    if (lost != NO_INDEX && ot_take_error(FAIL_FAKE))
        ot_operand_value(context, &sweep->recomputation, node, lost);
    ot_free(values);
}

static void release_node(struct tape_node *node)
{
    release_custom(node->subject);
}

static void add_to_tape(struct context *context, struct tape *tape, struct custom *custom,
                        const optrace_tensor *values)
{
    static const struct node_kind kind = {pull_back_node, release_node};
    struct tape_node *node = ot_tape_add_node(context, tape, &kind, retain_custom(custom),
                                              custom->inputs, custom->outputs);
    for (uint32_t i = 0; node && i < custom->inputs + custom->outputs; i++) {
        if (i < custom->inputs)
            ot_tape_set_input(tape, &node->operands[i], tensor_of(values[i]));
        else
            ot_tape_set_output(tape, node, i - custom->inputs, tensor_of(values[i]));
        ot_tape_save(context, tape, &node->operands[i], tensor_of(values[i]));
    }
    tape->is_damaged |= ot_failed();
}

struct custom_call {
    const struct custom *custom;
    const optrace_tensor *primals;
};

static void pull_back_call(struct context *context, const void *subject,
                           const optrace_tensor *cotangents, optrace_tensor *gradients)
{
    const struct custom_call *call = subject;
    size_t primals = (size_t)call->custom->inputs + call->custom->outputs;
    optrace_tensor *values = ot_alloc_zeroed(value_count(call->custom), sizeof *values);
    if (!values)
        return;
    memcpy(values, call->primals, primals * sizeof *values);
    memcpy(values + primals, cotangents, call->custom->outputs * sizeof *values);
    run_custom(context, call->custom, values, gradients);
    ot_free(values);
}

static void add_tangents(struct context *context, struct level *level, const struct custom *custom,
                         const optrace_tensor *values)
{
    uint32_t inputs = custom->inputs, outputs = custom->outputs;
    optrace_tensor *tangents = ot_alloc_zeroed((size_t)inputs + outputs, sizeof *tangents);
    if (!tangents)
        return;
    for (uint32_t i = 0; i < inputs; i++)
        tangents[i] = ot_tangent_at(context, level, tensor_of(values[i]));
    ot_transpose_map(context,
                     &(struct transposition){pull_back_call, &(struct custom_call){custom, values},
                                             inputs, outputs, tangents, values + inputs},
                     tangents + inputs);
    for (uint32_t i = inputs; i < inputs + outputs && !ot_failed(); i++)
        if (tensor_is_float(tensor_of(values[i])))
            (custom->writes_outputs ? ot_write_tangent : ot_set_tangent)(
                context, level, tensor_of(values[i]), tangents[i]);
    ot_free(tangents);
}

static bool follows_any(struct level *level, const optrace_tensor *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (level->rules->follows(level, tensor_of(values[i])))
            return true;
    return false;
}

static void attach(struct context *context, struct level *level, struct custom *custom,
                   const optrace_tensor *values);

static bool is_differentiated_outside(const struct context *context, const struct batch *batch)
{
    const struct level *level = batch->mirrored.level.outer;
    while (level && (level->rules->kind == LEVEL_BATCH || level_is_paused(context, level)))
        level = level->outer;
    return level;
}

/* Where the inputs differ, each example needs its own cotangent of an output that they share. */
static void batch_outputs(struct context *context, struct batch *batch, const struct custom *custom,
                          const optrace_tensor *values)
{
    if (!is_differentiated_outside(context, batch) ||
        !follows_any(&batch->mirrored.level, values, custom->inputs))
        return;
    const optrace_tensor *given = values + custom->inputs + custom->outputs;
    for (uint32_t i = 0; i < custom->outputs && !ot_failed(); i++) {
        const struct tensor *output = tensor_of(given[i]);
        if (tensor_is_float(output) && !is_batched_in(batch, given[i]) &&
            !ot_give_each_a_copy(context, batch, output))
            ot_fail_with_hint(FAIL_NOT_BATCHABLE, "return a clone of it",
                              "out[%u] of a function with a derivative of its own is a scalar, or "
                              "is from outside optrace_vmap",
                              i);
    }
}

static void attach_batches(struct context *context, struct batch *batch, struct custom *custom,
                           const optrace_tensor *values)
{
    batch_outputs(context, batch, custom, values);
    struct custom *batched = new_custom(custom->inputs, custom->outputs);
    optrace_tensor *wholes = ot_duplicate(values, value_count(custom) * sizeof *values);
    if (batched && wholes) {
        batched->inner = retain_custom(custom);
        batched->batch_size = batch->size;
        for (size_t i = 0; i < value_count(custom); i++) {
            if (i < custom->inputs)
                batched->primals[i].is_written = custom->primals[i].is_written;
            if (!is_batched_in(batch, values[i]))
                continue;
            wholes[i] = ot_whole_batch(context, batch, values[i]);
            if (i < (size_t)custom->inputs + custom->outputs)
                batched->primals[i].is_batched = true;
        }
        attach(context, batch->mirrored.level.outer, batched, wholes);
    }
    release_custom(batched);
    ot_free(wholes);
}

static bool keeps_inputs(struct level *level, const struct custom *custom,
                         const optrace_tensor *values)
{
    for (uint32_t i = 0; i < custom->inputs; i++)
        if (custom->primals[i].is_written && follows_any(level, &values[i], 1))
            return ot_fail_with_hint(FAIL_NO_DERIVATIVE, "write to a clone of it, and return that",
                                     "a function with a derivative of its own writes in[%u], which "
                                     "is being differentiated",
                                     i);
    return true;
}

/* `values` are the inputs, the outputs and, from a function, the outputs as it gave them. The outer
 * levels come first, since they must see the work of the inner ones. */
static void attach(struct context *context, struct level *level, struct custom *custom,
                   const optrace_tensor *values)
{
    if (!level || ot_failed())
        return;
    context->ambient.level = level->outer;
    uint32_t given = custom->writes_outputs ? 0 : custom->outputs;
    if (level->rules->kind == LEVEL_BATCH && given &&
        follows_any(level, values, value_count(custom))) {
        attach_batches(context, (struct batch *)level, custom, values);
        return;
    }
    attach(context, level->outer, custom, values);
    context->ambient.level = level->outer;
    if (ot_failed() || level_is_paused(context, level) || !keeps_inputs(level, custom, values))
        return;
    if (follows_any(level, values + custom->inputs + custom->outputs, given))
        ot_fail_with_hint(FAIL_NO_DERIVATIVE, "pass that tensor as an input",
                          "a function with a derivative of its own uses a tensor that is being "
                          "differentiated, and that it was not given");
    else if (level->rules->kind == LEVEL_TAPE && follows_any(level, values, custom->inputs))
        add_to_tape(context, (struct tape *)level, custom, values);
    else if (follows_any(level, values, custom->inputs))
        add_tangents(context, level, custom, values);
}

struct attach_step {
    struct script_step step;
    struct custom *custom;
};

static void attach_everywhere(struct context *context, struct custom *custom,
                              const optrace_tensor *values)
{
    const struct scope *scope = context->ambient.level ? ot_scope_enter(context, true) : NULL;
    if (!scope)
        return;
    uint64_t id = scope->id;
    stop_autocast(&context->ambient);
    size_t count = custom->writes_outputs ? custom->inputs + custom->outputs : value_count(custom);
    optrace_tensor *used = ot_duplicate(values, count * sizeof *values);
    for (uint32_t i = 0; used && i < custom->inputs; i++)
        used[i] = ot_replace_idle_examples(context, used[i]);
    if (used)
        attach(context, context->ambient.level, custom, used);
    ot_free(used);
    ot_scope_exit(context, id);
}

void ot_attach_writes(struct context *context, struct function *backward, uint32_t inputs,
                      uint32_t written, const optrace_tensor *values)
{
    struct custom *custom = new_custom(inputs, written);
    if (!custom)
        return;
    custom->backward = function_retain(backward);
    custom->writes_outputs = true;
    attach_everywhere(context, custom, values);
    release_custom(custom);
}

static bool replay(struct context *context, struct script_step *step, const optrace_value *in,
                   optrace_value *out, struct text *why)
{
    (void)out, (void)why;
    ot_call_begin(OP_CALL, 0);
    attach_everywhere(context, ((struct attach_step *)step)->custom, &in->tensor);
    return ot_call_end(context);
}

static bool steps_equal(const struct script_step *earlier, const struct script_step *later,
                        struct text *why)
{
    const struct custom *a = ((const struct attach_step *)earlier)->custom;
    const struct custom *b = ((const struct attach_step *)later)->custom;
    bool is_same = a->backward == b->backward && a->config_bytes == b->config_bytes &&
                   (!a->config_bytes || memcmp(a->config, b->config, a->config_bytes) == 0);
    if (!is_same)
        ot_text_add(why, "a function now has another derivative, or another config");
    return is_same;
}

static void release_step(struct script_step *step)
{
    release_custom(((struct attach_step *)step)->custom);
    ot_free(step);
}

/* The user's backward runs its body on each replay, so there is no shortcut. A config that is only
 * a pointer may be elsewhere by the next call, so then there is no script either. */
static void capture_attaching(struct context *context, struct custom *custom,
                              const optrace_tensor *values)
{
    struct attach_step *step = ot_alloc(sizeof *step);
    if (!step)
        return;
    *step = (struct attach_step){{replay, steps_equal, release_step,
                                  .inputs = (uint32_t)value_count(custom), .needs_host = true},
                                 retain_custom(custom)};
    ot_capture_step(context, &step->step, (const optrace_value *)values, NULL);
    if (custom->config && !custom->config_bytes)
        ot_keep_body_running(context);
}

static void check_tensors(const struct function_call *call, const optrace_value *values,
                          uint32_t count, const char *list)
{
    ot_call_begin(OP_CALL, 0);
    for (uint32_t i = 0; i < count && !ot_failed(); i++)
        if (handle_kind_of(values[i].tensor.id) != HANDLE_TENSOR)
            ot_fail(FAIL_WRONG_HANDLE, "'%s' needs a tensor or a scalar for %s[%u]",
                    call->function->name, list, i);
    ot_call_end(call->context);
}

/* A write to one output must not change an input or another output, whose gradients are apart. */
static optrace_tensor own_result(const optrace_tensor *values, uint32_t count,
                                 optrace_tensor result)
{
    const struct storage *storage = ot_failed() ? NULL : tensor_of(result)->storage;
    bool is_shared = storage && ot_geometry_repeats(geometry_of(result));
    for (uint32_t i = 0; storage && i < count; i++)
        is_shared |= tensor_of(values[i])->storage == storage;
    return optrace_detach(is_shared ? optrace_clone(result) : result);
}

/* Notes which inputs it writes. */
static void call_watching(const struct function_call *call, struct custom *custom,
                          optrace_tensor *in, optrace_tensor *out)
{
    struct saved_tensor **watches =
        (struct saved_tensor **)ot_alloc_zeroed(custom->inputs, sizeof *watches);
    for (uint32_t i = 0; i < custom->inputs && !ot_failed(); i++)
        watches[i] = ot_save(call->context, tensor_of(in[i]));
    ot_call_inner(call, (optrace_value *)in, (optrace_value *)out);
    for (uint32_t i = 0; watches && i < custom->inputs; i++) {
        custom->primals[i].is_written = watches[i] && ot_saved_is_written(watches[i]);
        ot_saved_free(watches[i]);
    }
    ot_free((void *)watches);
}

static void custom_body(const optrace_value *in, optrace_value *out, const void *config)
{
    const struct function_call *call = config;
    const struct derived *derived = ot_begin_derived_body(call);
    uint32_t inputs = derived->inner->inputs, outputs = derived->inner->outputs;
    check_tensors(call, in, inputs, "in");
    struct custom *custom = new_custom(inputs, outputs);
    optrace_tensor *values = custom ? ot_alloc_zeroed(value_count(custom), sizeof *values) : NULL;
    if (!values) {
        release_custom(custom);
        return;
    }
    custom->backward = function_retain(derived->backward);
    custom->config_bytes = call->config_bytes;
    custom->config =
        call->config_bytes ? ot_duplicate(call->config, call->config_bytes) : call->config;
    for (uint32_t i = 0; i < inputs; i++)
        values[i] = optrace_detach(in[i].tensor);
    optrace_tensor *given = values + inputs + outputs;
    call_watching(call, custom, values, given);
    check_tensors(call, (optrace_value *)given, outputs, "out");
    for (uint32_t i = 0; i < inputs; i++)
        values[i] = in[i].tensor;
    for (uint32_t i = 0; i < outputs; i++)
        out[i].tensor = values[inputs + i] = own_result(values, inputs + i, given[i]);
    ot_call_begin(OP_CALL, 0);
    if (!ot_failed())
        attach_everywhere(call->context, custom, values);
    if (!ot_failed() && call->context->observer)
        capture_attaching(call->context, custom, values);
    ot_call_end(call->context);
    release_custom(custom);
    ot_free(values);
}

optrace_function ot_op_custom_vjp(struct context *context, struct function *f,
                                  struct function *backward)
{
    if (!f->inputs || !f->outputs || backward->inputs != f->inputs + 2 * f->outputs ||
        backward->outputs != f->inputs)
        ot_fail_with_hint(
            FAIL_ARGUMENT,
            "backward takes f's inputs, its outputs and their cotangents, and gives a "
            "gradient for each input",
            "f has %u inputs and %u outputs, and backward has %u and %u", f->inputs, f->outputs,
            backward->inputs, backward->outputs);
    return ot_derive(
        context, f,
        &(struct derivation){.name = "custom_vjp", .body = custom_body, .backward = backward});
}
