#include "transform/sweep.h"

static struct adjoint *adjoint_of(struct sweep *sweep, uint32_t variable)
{
    while (sweep->adjoints.count <= variable)
        if (!ARRAY_PUSH(sweep->adjoints, (struct adjoint){0}))
            return NULL;
    return &sweep->adjoints.items[variable];
}

static void note_stream(struct sweep *sweep, struct stream *stream)
{
    for (uint32_t i = 0; i < sweep->streams.count; i++)
        if (sweep->streams.items[i] == stream)
            return;
    if (stream != sweep->home && ARRAY_RESERVE(sweep->streams, 1))
        sweep->streams.items[sweep->streams.count++] = stream_retain(stream);
}

static void use_stream(struct sweep *sweep, struct stream *stream)
{
    note_stream(sweep, stream);
    if (stream != sweep->context->ambient.stream)
        ot_switch_stream(sweep->context, stream);
}

/* The stream that was current on a tensor's device when the pass began. */
static void use_device_of(struct sweep *sweep, const struct form *form)
{
    use_stream(sweep, sweep->home);
    if (form->runtime)
        use_stream(sweep, ot_current_stream_on(sweep->context, form->runtime));
}

static void add_gradient(struct sweep *sweep, const struct tape_operand *target,
                         optrace_tensor value)
{
    struct context *context = sweep->context;
    value = ot_fit_form(context, value, &target->form);
    if (context->displaced) { /* it has moved to another device */
        ot_stream_release(context->displaced);
        context->displaced = NULL;
        note_stream(sweep, context->ambient.stream);
    }
    struct adjoint *adjoint = ot_failed() ? NULL : adjoint_of(sweep, target->variable);
    if (!adjoint)
        return;
    const struct variable *variable = &sweep->tape->variables.items[target->variable];
    bool changes_stream = variable->has_several_streams ||
                          (variable->stream && variable->stream != context->ambient.stream);
    ot_adjoint_add(context, adjoint, &target->form.geometry, value, changes_stream);
}

static void pull_back_op(struct sweep *sweep, struct tape_node *node, optrace_tensor cotangent,
                         optrace_tensor *gradients)
{
    struct context *context = sweep->context;
    const struct derivative *derivative = ot_derivatives[node->op];
    struct pull_back call = {.grad = cotangent, .wanted = ot_wanted_gradients(node)};
    if (!derivative || call.wanted & ~derivative->defined) {
        struct op_name name = ot_name_of_op(node->origin.op, node->op);
        ot_refuse_derivative(&name, node->origin.site);
        return;
    }
    unsigned reads = used_by(derivative->reads, call.wanted);
    unsigned shapes = used_by(derivative->shapes, call.wanted);
    const struct form *result = &outputs_of(node)->form;
    /* Until the gradients are known, their places hold the arguments. */
    ot_restore_arguments(context, &sweep->recomputation, node, reads, shapes, call.arguments,
                         gradients);
    if (reads >> RESULT_POSITION & 1)
        call.result = ot_operand_value(context, &sweep->recomputation, node, node->input_count);
    else if (shapes >> RESULT_POSITION & 1)
        call.result = ot_placeholder(context, result);
    ot_pull_back(node->op, &call, result->dtype);
    uint32_t firsts[MAX_OP_PARAMETERS + 1];
    ot_find_parameters(node, firsts);
    for (int i = 0; i < ot_ops[node->op].parameter_count; i++)
        if (call.wanted >> i & 1)
            gradients[firsts[i]] = call.gradients[i];
}

static bool may_have_cotangent(const struct sweep *sweep, struct tape_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        uint32_t variable = outputs_of(node)[i].variable;
        if (variable < sweep->adjoints.count && sweep->adjoints.items[variable].terms.count)
            return true;
    }
    return false;
}

static bool take_cotangents(struct sweep *sweep, struct tape_node *node, optrace_tensor *cotangents)
{
    bool has_any = false;
    for (uint32_t i = node->output_count; i-- > 0;) {
        const struct tape_operand *output = &outputs_of(node)[i];
        if (output->variable < sweep->adjoints.count)
            cotangents[i] = ot_adjoint_take(
                sweep->context, &sweep->adjoints.items[output->variable], &output->form.geometry,
                output->overwrites ? ADJOINT_CLEAR : ADJOINT_LAST_READ);
        has_any |= cotangents[i].id != 0;
    }
    return has_any && !ot_failed();
}

static void visit(struct sweep *sweep, struct tape_node *node)
{
    struct context *context = sweep->context;
    optrace_tensor *gradients =
        ot_alloc_zeroed((size_t)node->input_count + node->output_count, sizeof *gradients);
    if (!gradients || !ot_owner_begin(context)) {
        ot_free(gradients);
        return;
    }
    optrace_tensor *cotangents = gradients + node->input_count;
    use_stream(sweep, node->stream);
    if (take_cotangents(sweep, node, cotangents)) {
        if (node->kind)
            node->kind->pull_back(sweep, node, cotangents, gradients);
        else
            pull_back_op(sweep, node, cotangents[0], gradients);
    }
    for (uint32_t i = 0; i < node->input_count && !ot_failed(); i++) {
        if (!gradients[i].id || node->operands[i].variable == NO_INDEX)
            continue;
        use_stream(sweep, node->stream);
        add_gradient(sweep, &node->operands[i], gradients[i]);
    }
    ot_owner_end(context);
    ot_free(gradients);
}

static void visit_range(struct sweep *sweep, uint32_t first, uint32_t end)
{
    for (uint32_t i = end; i-- > first && !ot_failed();) {
        struct tape_node *node = sweep->tape->nodes.items[i];
        if (may_have_cotangent(sweep, node))
            visit(sweep, node);
        ot_forget_recomputed(&sweep->recomputation, i);
    }
}

void ot_sweep_through(struct sweep *sweep, uint32_t first, uint32_t count,
                      const optrace_tensor *results, const optrace_tensor *cotangents)
{
    uint32_t end = sweep->tape->nodes.count;
    for (uint32_t i = 0; i < count && !ot_failed(); i++) {
        struct tape_operand target = {0};
        ot_tape_set_input(sweep->tape, &target, tensor_of(results[i]));
        if (cotangents[i].id && target.variable != NO_INDEX)
            add_gradient(sweep, &target, cotangents[i]);
    }
    visit_range(sweep, first, end);
}

static void add_seed(struct sweep *sweep, const struct seed *seed)
{
    if (seed->target.variable == NO_INDEX || !ot_owner_begin(sweep->context))
        return;
    use_device_of(sweep, &seed->target.form);
    add_gradient(sweep, &seed->target, seed->value.id ? seed->value : optrace_scalar(1));
    ot_owner_end(sweep->context);
}

/* The copy is the caller's to change. In a trace it fuses with whatever computes it. */
static optrace_tensor gradient_of(struct sweep *sweep, const struct tape_operand *watched)
{
    struct context *context = sweep->context;
    if (ot_failed() || !ot_composite_begin(context))
        return NO_TENSOR;
    use_device_of(sweep, &watched->form);
    optrace_tensor sum = watched->variable < sweep->adjoints.count
                             ? ot_adjoint_take(context, &sweep->adjoints.items[watched->variable],
                                               &watched->form.geometry, ADJOINT_READ)
                             : NO_TENSOR;
    return ot_composite_end(context, sum.id ? optrace_clone(sum)
                                            : ot_zeros_of_form(context, &watched->form));
}

static void join_streams(struct sweep *sweep)
{
    for (uint32_t i = 0; i < sweep->streams.count; i++) {
        ot_op_wait_stream(sweep->context, sweep->home, sweep->streams.items[i]);
        ot_stream_release(sweep->streams.items[i]);
    }
    ARRAY_RELEASE(sweep->streams);
}

void ot_differentiate(struct context *context, struct tape *tape, uint32_t end, uint32_t count,
                      const struct seed *seeds, bool is_taped, optrace_tensor *gradients)
{
    const struct scope *scope = ot_failed() ? NULL : ot_scope_enter(context, false);
    if (!scope)
        return;
    uint64_t id = scope->id;
    struct stream *displaced = context->displaced;
    bool was_suspended = tape->level.is_suspended;
    context->displaced = NULL;
    context->ambient.parallel = 0;
    stop_autocast(&context->ambient);
    tape->level.is_suspended = !is_taped;
    struct sweep sweep = {.context = context,
                          .tape = tape,
                          .recomputation.tape = tape,
                          .home = context->ambient.stream};
    for (uint32_t i = 0; i < count; i++)
        add_seed(&sweep, &seeds[i]);
    visit_range(&sweep, 0, end);
    for (uint32_t i = 0; i < tape->watched.count; i++)
        gradients[i] = gradient_of(&sweep, &tape->watched.items[i]);
    join_streams(&sweep);
    for (uint32_t i = 0; i < sweep.adjoints.count; i++)
        ot_adjoint_release(&sweep.adjoints.items[i]);
    ARRAY_RELEASE(sweep.adjoints);
    ot_recomputation_release(&sweep.recomputation);
    if (context->displaced)
        ot_stream_release(context->displaced);
    context->displaced = displaced;
    tape->level.is_suspended = was_suspended;
    ot_scope_exit(context, id);
}
