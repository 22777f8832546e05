#include "transform/dual.h"

#include "transform/dispatch.h"
#include "transform/sweep.h"

#include <string.h>

optrace_tensor ot_tangent_at(struct context *context, struct level *level,
                             const struct tensor *tensor)
{
    if (!ot_mirror_follows(level, tensor))
        return NO_TENSOR;
    return ot_mirror_view(context, ot_mirror_find((struct mirrored_level *)level, tensor),
                          tensor->geometry);
}

void ot_set_tangent(struct context *context, struct level *level, const struct tensor *tensor,
                    optrace_tensor tangent)
{
    struct form form = form_of(tensor);
    tangent = ot_fit_form(context, tangent, &form);
    int64_t first = form.geometry.offset, length = ot_geometry_end(&form.geometry) - first;
    optrace_tensor image = ot_geometry_is_row_major(&form.geometry)
                               ? optrace_clone(tangent)
                               : optrace_zeros(form.dtype, 1, &length);
    if (ot_mirror_new(context, (struct mirrored_level *)level, tensor, image, first) &&
        !ot_geometry_is_row_major(&form.geometry))
        optrace_copy(ot_tangent_at(context, level, tensor), tangent);
}

void ot_write_tangent(struct context *context, struct level *level, const struct tensor *view,
                      optrace_tensor tangent)
{
    if (!ot_mirror_follows(level, view))
        ot_mirror_storage(context, (struct mirrored_level *)level, view,
                          optrace_zeros(view->dtype, 1, (int64_t[]){storage_elements(view)}));
    if (tangent.id)
        optrace_copy(ot_tangent_at(context, level, view), tangent);
    else
        optrace_fill(ot_tangent_at(context, level, view), 0);
}

static void seed_gradients(struct context *context, struct tape *tape,
                           const struct transposition *transposition,
                           const optrace_tensor *gradients, struct seed *seeds)
{
    for (uint32_t i = 0; i < transposition->input_count && !ot_failed(); i++) {
        optrace_tensor tangent = transposition->tangents[i];
        seeds[i] = (struct seed){.target.variable = NO_INDEX, .value = tangent};
        if (!tangent.id || !gradients[i].id)
            continue;
        struct form form = form_of(tensor_of(tangent));
        optrace_tensor gradient = ot_fit_form(context, gradients[i], &form);
        if (gradient.id)
            ot_tape_set_input(tape, &seeds[i].target, tensor_of(gradient));
    }
}

void ot_transpose_map(struct context *context, const struct transposition *transposition,
                      optrace_tensor *tangents)
{
    uint32_t inputs = transposition->input_count, outputs = transposition->output_count;
    optrace_tensor *cotangents = ot_alloc_zeroed((size_t)inputs + outputs, sizeof *cotangents);
    struct seed *seeds = ot_alloc_zeroed(inputs, sizeof *seeds);
    for (uint32_t i = 0; i < outputs && !ot_failed(); i++) {
        struct form form = form_of(tensor_of(transposition->outputs[i]));
        cotangents[i] = ot_zeros_of_form(context, &form);
    }
    const struct scope *scope = ot_tape_begin(context, outputs, cotangents);
    if (scope) {
        uint64_t id = scope->id;
        struct tape *tape = scope->subject;
        context->ambient.saved_tensor_hooks = 0;
        transposition->pull_back(context, transposition->subject, cotangents, cotangents + outputs);
        seed_gradients(context, tape, transposition, cotangents + outputs, seeds);
        ot_differentiate(context, tape, tape->nodes.count, inputs, seeds, false, tangents);
        ot_scope_exit(context, id);
    }
    ot_free(cotangents);
    ot_free(seeds);
}

struct op_call {
    enum op op;
    struct pull_back call;
    optrace_dtype dtype;
};

static void pull_back_op(struct context *context, const void *subject,
                         const optrace_tensor *cotangents, optrace_tensor *gradients)
{
    (void)context;
    struct op_call made = *(const struct op_call *)subject;
    made.call.grad = cotangents[0];
    ot_pull_back(made.op, &made.call, made.dtype);
    memcpy(gradients, made.call.gradients, sizeof made.call.gradients);
}

/* Where each element depends on one of each argument, a derivative is its own transpose. */
static optrace_tensor sum_of_partials(struct op_call made, const optrace_tensor *tangents)
{
    optrace_tensor sum = NO_TENSOR;
    for (int i = 0; i < ot_ops[made.op].parameter_count; i++) {
        if (!tangents[i].id)
            continue;
        made.call.wanted = 1U << i;
        made.call.grad = tangents[i];
        ot_pull_back(made.op, &made.call, made.dtype);
        sum = sum.id ? optrace_add(sum, made.call.gradients[i]) : made.call.gradients[i];
    }
    return sum;
}

static optrace_tensor push_forward(struct context *context, struct level *level,
                                   const struct op_call *made, optrace_tensor output)
{
    optrace_tensor tangents[MAX_OP_PARAMETERS] = {{0}}, tangent = NO_TENSOR;
    for (int i = 0; i < ot_ops[made->op].parameter_count; i++)
        if (made->call.wanted >> i & 1)
            tangents[i] = ot_tangent_at(
                context, level, tensor_of((optrace_tensor){made->call.arguments[i].handle}));
    if (!made->call.wanted || ot_ops[made->op].batching == BATCHING_ELEMENTWISE)
        return sum_of_partials(*made, tangents);
    ot_transpose_map(
        context,
        &(struct transposition){pull_back_op, made, MAX_OP_PARAMETERS, 1, tangents, &output},
        &tangent);
    return tangent;
}

static optrace_tensor take(struct context *context, struct level *level, enum op op,
                           const union op_value *arguments)
{
    const struct derivative *derivative = ot_derivatives[op];
    struct op_call made = {.op = op, .call.wanted = ot_followed_parameters(level, op, arguments)};
    made.call.wanted &= derivative ? ~derivative->zero : ~0U;
    int written = written_position(op);
    optrace_tensor result = made.call.result = invoke(op, arguments);
    optrace_tensor output = written < 0 ? result : (optrace_tensor){arguments[written].handle};
    if (ot_failed() || !tensor_is_float(tensor_of(output)) || (!made.call.wanted && written < 0))
        return result;
    if (!derivative || made.call.wanted & ~derivative->defined) {
        struct op_name name = ot_name_of_op(context->origin.op, op);
        ot_refuse_derivative(&name, context->origin.site);
    }
    const struct scope *scope = ot_failed() ? NULL : ot_scope_enter(context, true);
    if (!scope)
        return result;
    uint64_t id = scope->id;
    stop_autocast(&context->ambient);
    made.dtype = tensor_of(output)->dtype;
    memcpy(made.call.arguments, arguments, (size_t)ot_ops[op].parameter_count * sizeof *arguments);
    optrace_tensor tangent = push_forward(context, level, &made, output);
    (written < 0 ? ot_set_tangent : ot_write_tangent)(context, level, tensor_of(output), tangent);
    ot_scope_exit(context, id);
    return result;
}

static void see_request(struct context *context, struct level *level, const struct request *request)
{
    (void)level;
    struct op_name name = ot_name_of_request(context, request);
    for (int i = 0; i < request->result_count; i++)
        if (tensor_is_float(request->results[i]))
            ot_refuse_derivative(&name, context->origin.site);
}

optrace_scope ot_op_enter_dual(struct context *context)
{
    static const struct level_rules rules = {.kind = LEVEL_DUAL,
                                             .follows = ot_mirror_follows,
                                             .take = take,
                                             .see_request = see_request,
                                             .join = ot_mirror_join,
                                             .release_unused = ot_mirror_release_unused};
    return handle_of_scope(ot_mirrored_level_begin(context, &rules, sizeof(struct mirrored_level)));
}

/* The level's own work goes to the levels outside it, so no other may lie inside. */
static struct level *innermost_dual(const struct context *context)
{
    struct level *level = context->ambient.level;
    if (level && level->rules->kind == LEVEL_DUAL)
        return level;
    ot_fail_with_hint(FAIL_SCOPE_ORDER,
                      "call it inside optrace_enter_dual, with no other transform between the two",
                      "no dual scope is innermost here");
    return NULL;
}

optrace_tensor ot_op_make_dual(struct context *context, struct tensor *primal,
                               struct tensor *tangent)
{
    struct level *level = innermost_dual(context);
    if (!tensor_is_float(primal))
        ot_fail(FAIL_DTYPE, "the primal is %s, but only floats have tangents",
                ot_dtype_name(primal->dtype));
    if (ot_failed() || !ot_check_broadcasts(tangent->handle, "tangent", &primal->geometry) ||
        !ot_composite_begin(context))
        return NO_TENSOR;
    context->ambient.level = level->outer;
    optrace_tensor dual = ot_op_isolate(context, primal);
    if (dual.id && !tensor_of(dual)->alias_set)
        ((struct tensor *)tensor_of(dual))->alias_set = ot_new_alias_set();
    if (dual.id)
        ot_set_tangent(context, level, tensor_of(dual), tangent->handle);
    if (!ot_failed())
        ot_mirror_note_stream(context,
                              ot_mirror_find((struct mirrored_level *)level, tensor_of(dual)));
    context->ambient.level = level;
    return ot_composite_end(context, dual);
}

/* Both are copies or views that this level does not follow, and that those outside it do. */
optrace_tensor ot_op_primal(struct context *context, struct tensor *dual)
{
    struct level *level = innermost_dual(context);
    if (!level)
        return NO_TENSOR;
    context->ambient.level = level->outer;
    optrace_tensor primal = ot_separated(context, dual, true);
    context->ambient.level = level;
    return primal;
}

optrace_tensor ot_op_tangent(struct context *context, struct tensor *dual)
{
    struct level *level = innermost_dual(context);
    if (!level || !ot_composite_begin(context))
        return NO_TENSOR;
    context->ambient.level = level->outer;
    struct form form = form_of(dual);
    optrace_tensor tangent = ot_tangent_at(context, level, dual);
    tangent = tangent.id ? optrace_clone(tangent) : ot_zeros_of_form(context, &form);
    context->ambient.level = level;
    return ot_composite_end(context, tangent);
}
