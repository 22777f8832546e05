#include "transform/recompute.h"

#include "transform/dispatch.h"

#include <string.h>

static bool contains(const struct checkpoint *checkpoint, uint32_t node)
{
    return checkpoint->first <= node && node < checkpoint->end;
}

static bool crosses_devices(struct tape_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->operands[i].form.runtime &&
            node->operands[i].form.runtime != outputs_of(node)->form.runtime)
            return true;
    return false;
}

/* What the end of an outermost checkpoint finds out about one of its nodes. */
struct verdict {
    bool is_repeatable, is_needed;
};

struct review {
    struct tape *tape;
    struct checkpoint range;
    struct verdict *verdicts;
};

static struct verdict *verdict_on(const struct review *review, const struct tape_node *node)
{
    return &review->verdicts[node->index - review->range.first];
}

/* The node that can give a saved tensor again, or null. */
static struct tape_node *repeatable_maker(const struct review *review,
                                          const struct saved_tensor *saved)
{
    struct tape *tape = review->tape;
    uint32_t variable = index_map_find(&tape->variables_by_alias_set, saved->held.tensor.alias_set);
    struct tape_node *maker = variable == NO_INDEX ? NULL : tape->variables.items[variable].maker;
    return maker && contains(&review->range, maker->index) &&
                   verdict_on(review, maker)->is_repeatable
               ? maker
               : NULL;
}

/* Its result must be row-major, so that it will lie in memory as it did. */
static bool is_repeatable(struct tape_node *node)
{
    struct saved_tensor *result = node->kind ? NULL : outputs_of(node)->saved;
    if (!result || ot_ops[node->op].returns != TYPE_TENSOR || !result->held.tensor.storage ||
        !ot_geometry_is_row_major(&result->held.tensor.geometry) || crosses_devices(node))
        return false;
    for (uint32_t i = 0; i <= node->input_count; i++)
        if (ot_saved_is_written(node->operands[i].saved))
            return false;
    return true;
}

/* A mask of the parameters whose tensors the node's derivative needs. */
static unsigned needed_parameters(const struct tape_node *node)
{
    const struct derivative *derivative = ot_derivatives[node->op];
    return derivative ? used_by(derivative->reads, ot_wanted_gradients(node)) : 0;
}

static void settle(struct context *context, const struct review *review, struct tape_node *node,
                   struct tape_operand *operand, bool is_needed)
{
    struct saved_tensor *saved = operand->saved;
    if (!is_needed) {
        ot_saved_free(saved);
        operand->saved = NULL;
        return;
    }
    saved->maker = repeatable_maker(review, saved);
    if (saved->maker) {
        verdict_on(review, saved->maker)->is_needed = true;
        saved->maker->leaves_checkpoint |=
            !contains(&review->tape->checkpoints.items[saved->maker->checkpoint], node->index);
        ot_saved_drop(saved);
    } else if (node->stream == context->ambient.stream && !ot_saved_is_written(saved)) {
        ot_tape_pack(context, review->tape, saved);
    }
}

/* The later nodes have been settled, and the result tells whether this one is needed. */
static void settle_node(struct context *context, const struct review *review,
                        struct tape_node *node)
{
    if (node->kind) {
        for (uint32_t i = 0; i < node->input_count + node->output_count; i++)
            if (node->operands[i].saved)
                settle(context, review, node, &node->operands[i], true);
        return;
    }
    unsigned needed = needed_parameters(node);
    if (outputs_of(node)->saved)
        settle(context, review, node, outputs_of(node), needed >> RESULT_POSITION & 1);
    needed = verdict_on(review, node)->is_needed ? ~0U : needed;
    uint32_t firsts[MAX_OP_PARAMETERS + 1];
    ot_find_parameters(node, firsts);
    for (int i = 0; i < ot_ops[node->op].parameter_count; i++)
        for (uint32_t k = firsts[i]; k < firsts[i + 1]; k++)
            if (node->operands[k].saved)
                settle(context, review, node, &node->operands[k], needed >> i & 1);
}

static void drop_repeatable(struct context *context, struct tape *tape, struct checkpoint range)
{
    struct review review = {tape, range, NULL};
    review.verdicts = ot_alloc_zeroed(range.end - range.first + 1, sizeof *review.verdicts);
    if (!review.verdicts)
        return;
    for (uint32_t i = range.first; i < range.end; i++)
        review.verdicts[i - range.first].is_repeatable = is_repeatable(tape->nodes.items[i]);
    struct level *innermost = context->ambient.level;
    context->ambient.level = tape->level.outer;
    for (uint32_t i = range.end; i-- > range.first;)
        settle_node(context, &review, tape->nodes.items[i]);
    context->ambient.level = innermost;
    ot_free(review.verdicts);
}

/* The scope's value counts the tapes in which it has begun a checkpoint. */
static void finish_checkpoint(struct context *context, struct scope *scope)
{
    int64_t begun = scope->value;
    for (struct level *level = context->ambient.level; begun; level = level->outer) {
        if (level->rules->kind != LEVEL_TAPE)
            continue;
        struct tape *tape = (struct tape *)level;
        struct checkpoint *checkpoint = &tape->checkpoints.items[tape->open_checkpoint];
        checkpoint->end = tape->nodes.count;
        tape->open_checkpoint = checkpoint->outer;
        if (checkpoint->outer == NO_INDEX && !tape->is_damaged && !ot_failed())
            drop_repeatable(context, tape, *checkpoint);
        begun--;
    }
}

optrace_scope ot_op_enter_checkpoint(struct context *context)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (!scope)
        return handle_of_scope(NULL);
    scope->finish = finish_checkpoint;
    for (struct level *level = context->ambient.level; level; level = level->outer) {
        struct tape *tape = (struct tape *)level;
        if (level->rules->kind != LEVEL_TAPE)
            continue;
        struct checkpoint checkpoint = {tape->nodes.count, UINT32_MAX, tape->open_checkpoint};
        if (!ARRAY_PUSH(tape->checkpoints, checkpoint))
            break;
        tape->open_checkpoint = tape->checkpoints.count - 1;
        scope->value++;
    }
    return handle_of_scope(scope);
}

static void repeat(struct context *context, struct recomputation *recomputation,
                   struct tape_node *node)
{
    optrace_tensor *tensors = ot_alloc_zeroed(node->input_count, sizeof *tensors);
    const struct scope *scope = tensors ? ot_scope_enter(context, true) : NULL;
    if (scope) {
        uint64_t id = scope->id;
        union op_value arguments[MAX_OP_PARAMETERS];
        ot_switch_stream(context, node->stream);
        ot_restore_arguments(context, recomputation, node, ~0U, 0, arguments, tensors);
        context->ambient.autocasts = node->autocasts;
        context->ambient.autocast_dtype = node->autocast_dtype;
        optrace_tensor value = optrace_contiguous(invoke(node->op, arguments));
        if (!ot_failed())
            ot_hold(context, &recomputation->values[node->index], tensor_of(value));
        ot_scope_exit(context, id);
    }
    ot_free(tensors);
}

/* Marks the node, and those that it needs which have no value now. Gives the first. */
static uint32_t mark_needed(const struct recomputation *recomputation, uint32_t last, bool *marks)
{
    uint32_t first = last;
    marks[last] = true;
    for (uint32_t i = last + 1; i-- > first;) {
        const struct tape_node *node = recomputation->tape->nodes.items[i];
        for (uint32_t k = 0; marks[i] && k < node->input_count; k++) {
            const struct tape_node *maker = node->operands[k].saved->maker;
            if (!maker || is_held(&recomputation->values[maker->index]))
                continue;
            marks[maker->index] = true;
            first = maker->index < first ? maker->index : first;
        }
    }
    return first;
}

/* In one plan, the compiler would find the values equal to the first ones, and keep those. */
static void begin_checkpoint(struct context *context, struct recomputation *recomputation,
                             uint32_t checkpoint)
{
    if (recomputation->latest_checkpoint == checkpoint + 1 || !context->ambient.handler->has_device)
        return;
    recomputation->latest_checkpoint = checkpoint + 1;
    ot_levels_release_unused(context);
    ot_recorder_flush(&context->recorder,
                      context->ambient.handler->runs_each_call ? NULL : context->trace_name);
}

static void recompute(struct context *context, struct recomputation *recomputation,
                      const struct tape_node *wanted, const struct tape_node *user)
{
    struct tape *tape = recomputation->tape;
    bool *marks = ot_alloc_zeroed(wanted->index + 1, sizeof *marks);
    if (!marks)
        return;
    begin_checkpoint(context, recomputation, user->checkpoint);
    uint32_t first = mark_needed(recomputation, wanted->index, marks);
    for (uint32_t i = first; i <= wanted->index && !ot_failed(); i++)
        if (marks[i])
            repeat(context, recomputation, tape->nodes.items[i]);
    /* What lies within an earlier, inner checkpoint is computed again when the pass gets there. */
    for (uint32_t i = first; i < wanted->index; i++) {
        const struct tape_node *node = tape->nodes.items[i];
        if (marks[i] && !node->leaves_checkpoint &&
            !contains(&tape->checkpoints.items[node->checkpoint], user->index))
            ot_let_go(&recomputation->values[i]);
    }
    ot_free(marks);
}

static bool has_room(struct recomputation *recomputation)
{
    uint32_t count = recomputation->tape->nodes.count;
    if (recomputation->values)
        return true;
    recomputation->values = ot_alloc_zeroed(count, sizeof *recomputation->values);
    recomputation->value_count = recomputation->values ? count : 0;
    return recomputation->values;
}

optrace_tensor ot_operand_value(struct context *context, struct recomputation *recomputation,
                                struct tape_node *node, uint32_t operand)
{
    const struct form *form = &node->operands[operand].form;
    struct saved_tensor *saved = node->operands[operand].saved;
    if (!saved->maker)
        return ot_tape_restore(context, saved, form, node->origin);
    if (ot_failed() || !has_room(recomputation))
        return NO_TENSOR;
    const struct held_tensor *value = &recomputation->values[saved->maker->index];
    if (!is_held(value))
        recompute(context, recomputation, saved->maker, node);
    ot_op_wait_stream(context, context->ambient.stream, saved->maker->stream);
    struct geometry view = form->geometry;
    view.offset += value->tensor.geometry.offset - outputs_of(saved->maker)->form.geometry.offset;
    return ot_strided_view(context, &value->tensor, &view);
}

void ot_restore_arguments(struct context *context, struct recomputation *recomputation,
                          struct tape_node *node, unsigned reads, unsigned shapes,
                          union op_value *arguments, optrace_tensor *tensors)
{
    const struct op_info *info = &ot_ops[node->op];
    uint32_t firsts[MAX_OP_PARAMETERS + 1];
    ot_find_parameters(node, firsts);
    memcpy(arguments, node->subject, (size_t)info->parameter_count * sizeof *arguments);
    for (int i = 0; i < info->parameter_count; i++) {
        for (uint32_t k = firsts[i]; k < firsts[i + 1]; k++)
            tensors[k] = reads >> i & 1    ? ot_operand_value(context, recomputation, node, k)
                         : shapes >> i & 1 ? ot_placeholder(context, &node->operands[k].form)
                                           : NO_TENSOR;
        if (type_is_tensor_list(info->parameters[i].type))
            arguments[i].list.items = tensors + firsts[i];
        else if (firsts[i] < firsts[i + 1])
            arguments[i].handle = tensors[firsts[i]].id;
    }
}

void ot_forget_recomputed(struct recomputation *recomputation, uint32_t node)
{
    if (node < recomputation->value_count)
        ot_let_go(&recomputation->values[node]);
}

void ot_recomputation_release(struct recomputation *recomputation)
{
    for (uint32_t i = 0; i < recomputation->value_count; i++)
        ot_let_go(&recomputation->values[i]);
    ot_free(recomputation->values);
}
