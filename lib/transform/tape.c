#include "transform/tape.h"

#include "order/region.h"
#include "transform/dispatch.h"
#include "transform/mirror.h"

#include <string.h>

/* Past this many parts, all of an alias set is followed. That costs only needless work. */
enum { MAX_FOLLOWED_REGIONS = 256 };

void ot_region_of_geometry(struct region *region, const struct geometry *geometry)
{
    ot_region_of_view(region, 1, geometry->offset, geometry->rank, geometry->shape,
                      geometry->strides);
}

static uint32_t followed_variable(struct tape *tape, const struct tensor *tensor)
{
    uint32_t index = index_map_find(&tape->variables_by_alias_set, alias_set_of(tensor));
    if (index == NO_INDEX || tensor_is_empty(tensor))
        return NO_INDEX;
    const struct variable *variable = &tape->variables.items[index];
    if (variable->is_all_followed)
        return index;
    struct region region;
    ot_region_of_geometry(&region, &tensor->geometry);
    for (uint32_t i = 0; i < variable->followed.count; i++)
        if (ot_regions_overlap(&variable->followed.items[i], &region))
            return index;
    return NO_INDEX;
}

/* NO_INDEX when memory has run out. */
static uint32_t variable_for(struct tape *tape, const struct tensor *tensor)
{
    uint32_t *index = index_map_at(&tape->variables_by_alias_set, alias_set_of(tensor));
    if (index && *index == NO_INDEX && ARRAY_PUSH(tape->variables, (struct variable){0})) {
        *index = tape->variables.count - 1;
        if (tensor->storage && !tensor->alias_set)
            tape->variables.items[*index].anchor = storage_retain(tensor->storage);
    }
    return index ? *index : NO_INDEX;
}

static uint32_t follow(struct tape *tape, const struct tensor *tensor)
{
    uint32_t index = tensor_is_empty(tensor) ? NO_INDEX : variable_for(tape, tensor);
    if (index == NO_INDEX)
        return index;
    struct variable *variable = &tape->variables.items[index];
    struct region region;
    ot_region_of_geometry(&region, &tensor->geometry);
    variable->is_all_followed |=
        !tensor->storage || region.run * dtype_bytes(tensor->dtype) == tensor->storage->bytes ||
        variable->followed.count == MAX_FOLLOWED_REGIONS;
    if (!variable->is_all_followed)
        (void)ARRAY_PUSH(variable->followed, region);
    return index;
}

static bool follows(struct level *level, const struct tensor *tensor)
{
    return followed_variable((struct tape *)level, tensor) != NO_INDEX;
}

static void join(struct level *level, const struct tensor *tensor, const struct tensor *alias)
{
    struct tape *tape = (struct tape *)level;
    uint32_t variable = variable_for(tape, tensor);
    uint32_t *index = index_map_at(&tape->variables_by_alias_set, alias->alias_set);
    if (index)
        *index = variable;
}

static void free_arguments(const struct tape_node *node)
{
    union op_value *arguments = node->subject;
    for (int i = 0; arguments && i < ot_ops[node->op].parameter_count; i++) {
        const struct type_form *type = &ot_type_forms[ot_ops[node->op].parameters[i].type];
        if (type->form == FORM_NUMBERS)
            ot_free(arguments[i].list.items);
        else if (type->form == FORM_STRING)
            ot_free((char *)arguments[i].string);
    }
    ot_free(arguments);
}

struct tape_node *ot_tape_add_node(struct context *context, struct tape *tape,
                                   const struct node_kind *kind, void *subject, uint32_t inputs,
                                   uint32_t outputs)
{
    size_t operands = (size_t)inputs + outputs;
    struct tape_node *node =
        !ot_failed() && ARRAY_RESERVE(tape->nodes, 1)
            ? ot_alloc_zeroed(1, sizeof *node + operands * sizeof *node->operands)
            : NULL;
    if (!node) {
        if (kind && subject)
            kind->release(&(struct tape_node){.subject = subject});
        return NULL;
    }
    *node = (struct tape_node){.kind = kind,
                               .subject = subject,
                               .origin = context->origin,
                               .stream = stream_retain(context->ambient.stream),
                               .index = tape->nodes.count,
                               .input_count = inputs,
                               .output_count = outputs,
                               .checkpoint = tape->open_checkpoint,
                               .autocasts = context->ambient.autocasts,
                               .autocast_dtype = context->ambient.autocast_dtype};
    for (size_t i = 0; i < operands; i++)
        node->operands[i].variable = NO_INDEX;
    return tape->nodes.items[tape->nodes.count++] = node;
}

void ot_tape_set_input(struct tape *tape, struct tape_operand *input, const struct tensor *tensor)
{
    input->form = form_of(tensor);
    input->variable = followed_variable(tape, tensor);
}

void ot_tape_set_output(struct tape *tape, struct tape_node *node, uint32_t index,
                        const struct tensor *tensor)
{
    struct tape_operand *output = &outputs_of(node)[index];
    output->form = form_of(tensor);
    if (!tensor_is_float(tensor))
        return;
    output->overwrites = followed_variable(tape, tensor) != NO_INDEX;
    output->variable = follow(tape, tensor);
    if (output->variable == NO_INDEX)
        return;
    struct variable *variable = &tape->variables.items[output->variable];
    variable->has_several_streams |= variable->stream && variable->stream != node->stream;
    variable->stream = node->stream;
    variable->maker = NULL;
}

static void pass_through(struct sweep *sweep, struct tape_node *node,
                         const optrace_tensor *cotangents, optrace_tensor *gradients)
{
    (void)sweep, (void)node;
    gradients[0] = cotangents[0];
}

static void free_subject(struct tape_node *node)
{
    ot_free(node->subject);
}

/* Makes the tapes from `level` outwards take `copy` for a copy of the tensor. */
static void note_copy(struct context *context, struct level *level, const struct tensor *tensor,
                      optrace_tensor copy)
{
    static const struct node_kind kind = {pass_through, free_subject};
    for (; level && !ot_failed(); level = level->outer) {
        if (level->rules->kind != LEVEL_TAPE || !level_follows(context, level, tensor))
            continue;
        struct tape *tape = (struct tape *)level;
        struct tape_node *node = ot_tape_add_node(context, tape, &kind, NULL, 1, 1);
        if (node) {
            ot_tape_set_input(tape, node->operands, tensor);
            ot_tape_set_output(tape, node, 0, tensor_of(copy));
        }
    }
}

/* A tangent, or what a tape knows of a whole batch, would not come back from the hooks. */
static bool would_lose_derivatives(const struct context *context, const struct tape *tape,
                                   const struct tensor *tensor)
{
    bool is_batched = false;
    for (struct level *level = tape->level.outer; level; level = level->outer) {
        if (is_batched && level->rules->kind == LEVEL_TAPE)
            return true;
        is_batched |= level->rules->kind == LEVEL_BATCH && level->rules->follows(level, tensor);
    }
    return ot_is_in_dual_scope(context);
}

void ot_tape_pack(struct context *context, struct tape *tape, struct saved_tensor *saved)
{
    if (!ot_may_pack(context, saved) ||
        would_lose_derivatives(context, tape, &saved->held.tensor) || !ot_owner_begin(context))
        return;
    struct form form = form_of(&saved->held.tensor);
    ot_geometry_row_major(&form.geometry, form.geometry.rank, saved->held.tensor.geometry.shape);
    optrace_tensor placeholder = ot_placeholder(context, &form);
    if (placeholder.id)
        ot_hold(context, &saved->placeholder, tensor_of(placeholder));
    note_copy(context, &tape->level, &saved->held.tensor, placeholder);
    ot_pack(context, saved);
    ot_owner_end(context);
}

optrace_tensor ot_tape_restore(struct context *context, struct saved_tensor *saved,
                               const struct form *form, struct origin saver)
{
    optrace_tensor value = ot_restore(context, saved, form, saver);
    if (!saved->unpack || !ot_is_transformed(context, &saved->placeholder.tensor))
        return value;
    value = optrace_detach(optrace_contiguous(value));
    note_copy(context, context->ambient.level, &saved->placeholder.tensor, value);
    return value;
}

void ot_tape_save(struct context *context, struct tape *tape, struct tape_operand *operand,
                  const struct tensor *tensor)
{
    operand->saved = ot_save(context, tensor);
    if (tape->open_checkpoint == NO_INDEX)
        ot_tape_pack(context, tape, operand->saved);
}

void ot_find_parameters(const struct tape_node *node, uint32_t firsts[MAX_OP_PARAMETERS + 1])
{
    firsts[0] = 0;
    for (int i = 0; i < ot_ops[node->op].parameter_count; i++)
        firsts[i + 1] = firsts[i] + tensors_at(node->op, node->subject, i).count;
}

unsigned ot_wanted_gradients(const struct tape_node *node)
{
    uint32_t firsts[MAX_OP_PARAMETERS + 1];
    ot_find_parameters(node, firsts);
    unsigned wanted = 0;
    for (int i = 0; i < ot_ops[node->op].parameter_count; i++)
        for (uint32_t k = firsts[i]; k < firsts[i + 1]; k++)
            wanted |= (unsigned)(node->operands[k].variable != NO_INDEX) << i;
    return wanted;
}

/* Of the handles, only their number counts afterwards. */
static union op_value *copy_arguments(enum op op, const union op_value *arguments)
{
    const struct op_info *info = &ot_ops[op];
    union op_value *copy = ot_duplicate(arguments, (size_t)info->parameter_count * sizeof *copy);
    for (int i = 0; copy && i < info->parameter_count; i++) {
        const struct type_form *type = &ot_type_forms[info->parameters[i].type];
        size_t bytes =
            type->form == FORM_NUMBERS ? copy[i].list.count * (size_t)type->number_bytes : 0;
        if (type->form == FORM_NUMBERS)
            copy[i].list.items = bytes ? ot_duplicate(copy[i].list.items, bytes) : NULL;
        else if (type->form == FORM_STRING && copy[i].string)
            copy[i].string = ot_duplicate_string(copy[i].string);
    }
    return copy;
}

static void add_op_node(struct context *context, struct tape *tape, enum op op,
                        const union op_value *arguments, unsigned wanted,
                        const struct tensor *output)
{
    const struct op_info *info = &ot_ops[op];
    uint32_t inputs = 0;
    for (int i = 0; i < info->parameter_count; i++)
        inputs += tensors_at(op, arguments, i).count;
    struct tape_node *node = ot_tape_add_node(context, tape, NULL, NULL, inputs, 1);
    if (!node)
        return;
    node->op = op;
    node->subject = copy_arguments(op, arguments);
    /* A checkpoint decides at its end what to compute again, and from what. */
    bool is_new = info->returns == TYPE_TENSOR, saves_all = is_new && node->checkpoint != NO_INDEX;
    unsigned reads = ot_derivatives[op] ? used_by(ot_derivatives[op]->reads, wanted) : 0;
    reads = saves_all ? ~0U : reads;
    struct tape_operand *input = node->operands;
    for (int i = 0; i < info->parameter_count; i++) {
        struct tensor_list list = tensors_at(op, arguments, i);
        for (uint32_t k = 0; k < list.count; k++, input++) {
            input->form = form_of(tensor_of(list.items[k]));
            if (wanted >> i & 1)
                input->variable = followed_variable(tape, tensor_of(list.items[k]));
            if (reads >> i & 1)
                ot_tape_save(context, tape, input, tensor_of(list.items[k]));
        }
    }
    ot_tape_set_output(tape, node, 0, output);
    struct tape_operand *result = outputs_of(node);
    if (reads >> RESULT_POSITION & 1)
        ot_tape_save(context, tape, result, output);
    if (is_new && result->variable != NO_INDEX && !result->overwrites)
        tape->variables.items[result->variable].maker = node;
}

static optrace_tensor take(struct context *context, struct level *level, enum op op,
                           const union op_value *arguments)
{
    unsigned wanted = ot_followed_parameters(level, op, arguments);
    wanted &= ot_derivatives[op] ? ~ot_derivatives[op]->zero : ~0U;
    int written = written_position(op);
    optrace_tensor result = invoke(op, arguments);
    if (ot_failed())
        return result;
    const struct tensor *output =
        tensor_of(written < 0 ? result : (optrace_tensor){arguments[written].handle});
    struct tape *tape = (struct tape *)level;
    if (tensor_is_float(output) && (wanted || written >= 0))
        add_op_node(context, tape, op, arguments, wanted, output);
    tape->is_damaged |= ot_failed();
    return result;
}

static void refuse(struct sweep *sweep, struct tape_node *node, const optrace_tensor *cotangents,
                   optrace_tensor *gradients)
{
    (void)sweep, (void)cotangents, (void)gradients;
    ot_refuse_derivative(node->subject, node->origin.site);
}

/* It is an error only if a gradient comes this way. */
static void see_request(struct context *context, struct level *level, const struct request *request)
{
    static const struct node_kind refusal = {refuse, free_subject};
    struct tape *tape = (struct tape *)level;
    struct op_name name = ot_name_of_request(context, request);
    uint32_t outputs = (uint32_t)request->result_count;
    struct tape_node *node =
        ot_tape_add_node(context, tape, &refusal, ot_duplicate(&name, sizeof name), 0, outputs);
    for (uint32_t i = 0; node && i < outputs; i++)
        ot_tape_set_output(tape, node, i, request->results[i]);
    tape->is_damaged |= ot_failed();
}

static void free_node(struct tape_node *node)
{
    if (node->kind)
        node->kind->release(node);
    else
        free_arguments(node);
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++)
        ot_saved_free(node->operands[i].saved);
    ot_stream_release(node->stream);
    ot_free(node);
}

void ot_tape_release(struct tape *tape)
{
    if (atomic_fetch_sub(&tape->references, 1) > 1)
        return;
    for (uint32_t i = 0; i < tape->nodes.count; i++)
        free_node(tape->nodes.items[i]);
    for (uint32_t i = 0; i < tape->variables.count; i++) {
        if (tape->variables.items[i].anchor)
            ot_storage_release(tape->variables.items[i].anchor);
        ARRAY_RELEASE(tape->variables.items[i].followed);
    }
    ot_index_map_release(&tape->variables_by_alias_set);
    ARRAY_RELEASE(tape->variables);
    ARRAY_RELEASE(tape->nodes);
    ARRAY_RELEASE(tape->watched);
    ARRAY_RELEASE(tape->checkpoints);
    ot_free(tape);
}

static void finish_tape(struct context *context, struct scope *scope)
{
    (void)context;
    struct tape *tape = scope->subject;
    tape->is_open = false;
    ot_tape_release(tape);
}

struct scope *ot_tape_open(struct context *context, struct tape *tape)
{
    if (ot_failed())
        return NULL;
    if (atomic_exchange(&tape->is_open, true)) {
        ot_fail_with_hint(FAIL_SCOPE_ORDER, "call it after that has ended",
                          "its gradient scope is still open, or a call on its tape is running");
        return NULL;
    }
    struct scope *scope = ot_scope_enter_level(context, &tape->level, finish_tape);
    if (scope)
        tape->references++;
    else
        tape->is_open = false;
    return scope;
}

struct scope *ot_tape_begin(struct context *context, uint32_t count, const optrace_tensor *watched)
{
    static const struct level_rules rules = {.kind = LEVEL_TAPE,
                                             .follows = follows,
                                             .take = take,
                                             .see_request = see_request,
                                             .join = join};
    struct tape *tape = ot_failed() ? NULL : ot_alloc_zeroed(1, sizeof *tape);
    if (!tape)
        return NULL;
    tape->level.rules = &rules;
    tape->open_checkpoint = NO_INDEX;
    struct scope *scope = ot_tape_open(context, tape);
    if (!scope) {
        ot_free(tape);
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct tensor *tensor = tensor_of(watched[i]);
        struct tape_operand operand = {.form = form_of(tensor), .variable = follow(tape, tensor)};
        (void)ARRAY_PUSH(tape->watched, operand);
    }
    if (!ot_failed())
        return scope;
    ot_scope_exit(context, scope->id);
    return NULL;
}

optrace_scope ot_op_enter_grad(struct context *context, int count, const optrace_tensor *watched)
{
    for (int i = 0; i < count && !ot_failed(); i++) {
        const struct tensor *tensor = tensor_of(watched[i]);
        if (!tensor_is_float(tensor))
            ot_fail(FAIL_DTYPE, "watched[%d] is %s, but only floats have gradients", i,
                    ot_dtype_name(tensor->dtype));
        else if (!tensor_is_empty(tensor) && ot_geometry_repeats(&tensor->geometry))
            ot_fail_with_hint(FAIL_ARGUMENT, "watch the tensor that it is a view of, or a clone",
                              "watched[%d] is a view in which several elements share memory", i);
    }
    return handle_of_scope(ot_tape_begin(context, (uint32_t)count, watched));
}
