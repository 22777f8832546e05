#include "transform/dispatch.h"

#include "trace/scalar_log.h"
#include "transform/derivative.h"
#include "transform/idle_examples.h"

#include <string.h>

unsigned ot_followed_parameters(struct level *level, enum op op, const union op_value *arguments)
{
    unsigned followed = 0;
    for (int i = 0; i < ot_ops[op].parameter_count; i++) {
        if (ot_ops[op].parameters[i].use == USE_NONE)
            continue;
        struct tensor_list list = tensors_at(op, arguments, i);
        for (uint32_t k = 0; k < list.count; k++)
            if (level->rules->follows(level, tensor_of(list.items[k])))
                followed |= 1U << i;
    }
    return followed;
}

/* As for a launch: only its requests tell what it reads and writes. */
static bool is_opaque(enum op op)
{
    return ot_ops[op].returns != TYPE_TENSOR && !ot_derivatives[op];
}

static struct level *level_for(const struct context *context, enum op op,
                               const union op_value *arguments)
{
    struct level *level = context->ambient.level;
    while (level && (level_is_paused(context, level) ||
                     (level->rules->kind != LEVEL_BATCH && is_opaque(op)) ||
                     !ot_followed_parameters(level, op, arguments)))
        level = level->outer;
    return level;
}

static bool sees_inner_calls(const struct level *level, enum op op)
{
    if (!level)
        return is_opaque(op);
    return ot_ops[op].kind == KIND_COMPOSITE &&
           (level->rules->kind == LEVEL_BATCH ? !ot_ops[op].batching : !ot_derivatives[op]);
}

static struct tensor_list tensors_read_at(enum op op, const union op_value *arguments, int position)
{
    return ot_ops[op].parameters[position].use == USE_READ ? tensors_at(op, arguments, position)
                                                           : (struct tensor_list){0};
}

static bool reads_idle_examples(const struct context *context, enum op op,
                                const union op_value *arguments)
{
    for (int i = 0; context->example_mask && i < ot_ops[op].parameter_count; i++) {
        struct tensor_list list = tensors_read_at(op, arguments, i);
        for (uint32_t k = 0; k < list.count; k++)
            if (ot_has_idle_examples(context, list.items[k]))
                return true;
    }
    return false;
}

static optrace_tensor invoke_without_idle_examples(struct context *context, enum op op,
                                                   const union op_value *given)
{
    int count = ot_ops[op].parameter_count;
    union op_value arguments[MAX_OP_PARAMETERS];
    void *lists[MAX_OP_PARAMETERS] = {NULL};
    memcpy(arguments, given, (size_t)count * sizeof *given);
    if (!ot_composite_begin(context))
        return NO_TENSOR;
    for (int i = 0; i < count; i++) {
        struct tensor_list list = tensors_read_at(op, arguments, i);
        if (list.count && type_is_tensor_list(ot_ops[op].parameters[i].type))
            arguments[i].list.items = lists[i] = list.items =
                ot_duplicate(list.items, list.count * sizeof *list.items);
        for (uint32_t k = 0; k < list.count && !ot_failed(); k++)
            list.items[k] = ot_replace_idle_examples(context, list.items[k]);
    }
    optrace_tensor result = ot_composite_end(context, invoke(op, arguments));
    for (int i = 0; i < count; i++)
        ot_free(lists[i]);
    return result;
}

struct taken_call ot_transform_call(struct context *context, enum op op,
                                    const union op_value *arguments)
{
    struct level *innermost = context->ambient.level, *taker = level_for(context, op, arguments);
    if (sees_inner_calls(taker, op))
        return (struct taken_call){0};
    if (taker && reads_idle_examples(context, op, arguments))
        return (struct taken_call){invoke_without_idle_examples(context, op, arguments), true};
    context->ambient.level = taker ? taker->outer : NULL;
    optrace_tensor result =
        taker ? taker->rules->take(context, taker, op, arguments) : invoke(op, arguments);
    context->ambient.level = innermost;
    ot_levels_see_new(context, taker, result);
    return (struct taken_call){result, true};
}

optrace_tensor ot_separated(struct context *context, struct tensor *a, bool keeps_derivatives)
{
    struct tensor *view =
        a->storage ? ot_tensor_new_view(context, a, &a->geometry) : ot_scalar_copied(context, a);
    if (view)
        ot_separate_view(context, view, keeps_derivatives);
    return handle_of(view);
}

optrace_tensor ot_op_detach(struct context *context, struct tensor *a)
{
    return ot_separated(context, a, false);
}

/* Each element of a tensor that is differentiated must have memory of its own. */
optrace_tensor ot_op_isolate(struct context *context, struct tensor *a)
{
    if (ot_geometry_repeats(&a->geometry))
        return optrace_clone(a->handle);
    return ot_separated(context, a, true);
}

optrace_scope ot_op_enter_no_grad(struct context *context)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (scope)
        context->ambient.no_grad = context->scopes.count;
    return handle_of_scope(scope);
}
