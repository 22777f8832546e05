#include "transform/batch.h"

#include "transform/derivative.h"
#include "transform/dispatch.h"

#include <inttypes.h>
#include <string.h>

static struct geometry without_axis_0(const struct geometry *whole)
{
    struct geometry example = {.rank = whole->rank - 1};
    memcpy(example.shape, whole->shape + 1, (size_t)example.rank * sizeof *example.shape);
    memcpy(example.strides, whole->strides + 1, (size_t)example.rank * sizeof *example.strides);
    return example;
}

static bool add_batch_axis(struct geometry *geometry, int64_t size, int64_t stride)
{
    if (geometry->rank == OPTRACE_MAX_RANK)
        return ot_fail(FAIL_LIMIT, "with the batch axis, the shape %s passes the limit of %d axes",
                       SHAPE_OF(*geometry), OPTRACE_MAX_RANK);
    ot_geometry_insert_axis(geometry, 0);
    geometry->shape[0] = size;
    geometry->strides[0] = stride;
    return true;
}

optrace_tensor ot_example_of(struct context *context, struct batch *batch, optrace_tensor whole)
{
    if (ot_failed())
        return NO_TENSOR;
    struct form form = form_of(tensor_of(whole));
    form.geometry = without_axis_0(&form.geometry);
    optrace_tensor example = ot_placeholder(context, &form);
    struct mirror *mirror =
        example.id ? ot_mirror_new(context, &batch->mirrored, tensor_of(example), whole, 0) : NULL;
    if (mirror)
        mirror->batch_stride = geometry_of(whole)->strides[0];
    return example;
}

static void see_separation(const struct context *context, struct level *level,
                           const struct tensor *tensor, const struct tensor *alias,
                           bool keeps_derivatives)
{
    struct mirrored_level *mirrored = (struct mirrored_level *)level;
    struct index_map *map = &mirrored->separations_by_alias_set;
    struct separation separation = {
        .parent = keeps_derivatives ? index_map_find(map, alias_set_of(tensor)) : NO_INDEX,
        .no_grad = context->ambient.no_grad,
        .inference = context->ambient.inference,
        .keeps_derivatives = keeps_derivatives};
    uint32_t *index = index_map_at(map, alias->alias_set);
    if (index && ARRAY_PUSH(mirrored->separations, separation))
        *index = mirrored->separations.count - 1;
}

/* It is done at the first use, since an example may get its batch after it was separated. */
static void separate_whole(struct context *context, struct batch *batch, uint32_t index,
                           struct tensor *whole)
{
    if (index == NO_INDEX)
        return;
    struct separation *separation = &batch->mirrored.separations.items[index];
    if (!separation->image_alias_set) {
        separate_whole(context, batch, separation->parent, whole);
        struct ambient now = context->ambient;
        context->ambient.level = batch->mirrored.level.outer;
        context->ambient.no_grad = separation->no_grad;
        context->ambient.inference = separation->inference;
        ot_separate_view(context, whole, separation->keeps_derivatives);
        context->ambient = now;
        separation->image_alias_set = whole->alias_set;
    }
    whole->alias_set = separation->image_alias_set;
}

optrace_tensor ot_whole_batch(struct context *context, struct batch *batch, optrace_tensor example)
{
    if (ot_failed())
        return NO_TENSOR;
    struct geometry whole = *geometry_of(example);
    if (!is_batched_in(batch, example))
        return add_batch_axis(&whole, batch->size, 0)
                   ? optrace_expand(example, whole.rank, whole.shape)
                   : NO_TENSOR;
    struct mirror *mirror = ot_mirror_find(&batch->mirrored, tensor_of(example));
    optrace_tensor view = add_batch_axis(&whole, batch->size, mirror->batch_stride)
                              ? ot_mirror_view(context, mirror, whole)
                              : NO_TENSOR;
    if (view.id)
        separate_whole(context, batch,
                       index_map_find(&batch->mirrored.separations_by_alias_set,
                                      alias_set_of(tensor_of(example))),
                       handle_slot_at(view.id)->object);
    return view;
}

/* One call, on its way from examples to batches. */
struct batching {
    struct context *context;
    struct batch *batch;
    enum op op;
    const union op_value *given;
    union op_value arguments[MAX_OP_PARAMETERS];
    struct geometry shape; /* of one example's result */
};

static optrace_tensor given_at(const struct batching *call, int position)
{
    bool is_tensor = ot_ops[call->op].parameters[position].type == TYPE_TENSOR;
    return (optrace_tensor){is_tensor ? call->given[position].handle : 0};
}

/* The batch, with axes of length 1 after its first, so that an example has `rank` axes. */
static optrace_tensor aligned(const struct batching *call, optrace_tensor example, int rank)
{
    optrace_tensor whole = ot_whole_batch(call->context, call->batch, example);
    for (int missing = rank - geometry_of(example)->rank; missing > 0; missing--)
        whole = optrace_unsqueeze(whole, 1);
    return whole;
}

static int highest_rank(const struct batching *call)
{
    int rank = 0;
    for (int i = 0; i < ot_ops[call->op].parameter_count; i++)
        if (given_at(call, i).id && geometry_of(given_at(call, i))->rank > rank)
            rank = geometry_of(given_at(call, i))->rank;
    return rank;
}

/* A tensor of rank 0 counts for less in promotion than its batch would. */
static void convert_single_elements(struct batching *call)
{
    const struct op_info *info = &ot_ops[call->op];
    struct tensor *operands[MAX_OPERANDS] = {NULL};
    optrace_dtype work, result;
    for (int i = 0; i < info->parameter_count; i++)
        operands[i] = handle_slot_at(call->given[i].handle)->object;
    if (!ot_pointwise_dtypes(call->op, operands, &work, &result))
        return;
    for (int i = info->rule == RULE_SELECT; i < info->parameter_count; i++)
        if (!operands[i]->geometry.rank && operands[i]->dtype != work &&
            is_batched_in(call->batch, operands[i]->handle))
            call->arguments[i].handle =
                optrace_cast((optrace_tensor){call->arguments[i].handle}, work).id;
}

static void align_tensors(struct batching *call, bool expands_all)
{
    int rank = highest_rank(call);
    for (int i = 0; i < ot_ops[call->op].parameter_count; i++) {
        optrace_tensor example = given_at(call, i);
        if (example.id &&
            (is_batched_in(call->batch, example) || (expands_all && tensor_of(example)->storage)))
            call->arguments[i].handle = aligned(call, example, rank).id;
    }
}

static optrace_tensor batch_elementwise(struct batching *call)
{
    align_tensors(call, false);
    if (ot_ops[call->op].kind == KIND_POINTWISE)
        convert_single_elements(call);
    return invoke(call->op, call->arguments);
}

static optrace_tensor batch_leading(struct batching *call)
{
    align_tensors(call, true);
    return invoke(call->op, call->arguments);
}

/* Where each example has offsets of its own, the examples are laid end to end. One more segment
 * after each of them takes what lies in between. */
static optrace_tensor batch_segments(struct batching *call)
{
    enum { ELEMENTS, AXIS, OFFSETS };
    const struct geometry *example = geometry_of(given_at(call, ELEMENTS));
    int axis = (int)call->given[AXIS].whole + (call->given[AXIS].whole < 0 ? example->rank : 0);
    optrace_tensor whole = aligned(call, given_at(call, ELEMENTS), 0);
    if (!is_batched_in(call->batch, given_at(call, OFFSETS))) {
        call->arguments[ELEMENTS].handle = whole.id;
        call->arguments[AXIS].whole = axis + 1;
        return invoke(call->op, call->arguments);
    }
    int64_t size = call->batch->size, length = example->shape[axis];
    int64_t count = call->shape.shape[axis];
    /* Picking each offset from the positions gives it back, checked. */
    optrace_tensor offsets =
        optrace_gather(ot_iota(1, (int64_t[]){length + 1}), 0,
                       optrace_flatten(aligned(call, given_at(call, OFFSETS), 0)));
    optrace_tensor starts =
        optrace_mul(ot_iota(2, (int64_t[]){size, 1}), optrace_scalar_int(length));
    offsets = optrace_add(optrace_reshape(offsets, 2, (int64_t[]){size, count + 1}), starts);
    optrace_tensor end = optrace_full(OPTRACE_I64, 1, (int64_t[]){1}, (double)(size * length));
    call->arguments[OFFSETS].handle =
        optrace_cat(2, (optrace_tensor[]){optrace_flatten(offsets), end}, 0).id;
    whole = optrace_transpose(whole, 0, axis);
    if (ot_failed())
        return NO_TENSOR;
    struct geometry apart = *geometry_of(whole), joined = *example;
    memcpy(joined.shape, apart.shape, (size_t)axis * sizeof *joined.shape);
    joined.shape[axis] = size * length;
    call->arguments[ELEMENTS].handle = optrace_reshape(whole, joined.rank, joined.shape).id;
    call->arguments[AXIS].whole = axis;
    apart.shape[axis + 1] = count + 1;
    whole = optrace_reshape(invoke(call->op, call->arguments), apart.rank, apart.shape);
    return optrace_transpose(optrace_narrow(whole, axis + 1, 0, count), 0, axis);
}

/* The axis counts those of the first tensor. One of rank 0 counts as a vector. */
static optrace_tensor batch_along_axis(struct batching *call)
{
    const struct op_info *info = &ot_ops[call->op];
    if (info->op_class == CLASS_SEGMENT)
        return batch_segments(call);
    for (int i = 0; i < info->parameter_count; i++) {
        optrace_tensor example = given_at(call, i);
        if (example.id && (tensor_of(example)->storage || i == 0))
            call->arguments[i].handle = aligned(call, example, 1).id;
        else if (strcmp(info->parameters[i].name, "axis") == 0 && call->given[i].whole >= 0)
            call->arguments[i].whole++;
    }
    return invoke(call->op, call->arguments);
}

/* An operand that all examples share stays one matrix, so the batch becomes more rows. */
static optrace_tensor batch_product(struct batching *call)
{
    align_tensors(call, false);
    stop_autocast(&call->context->ambient);
    return optrace_matmul((optrace_tensor){call->arguments[0].handle},
                          (optrace_tensor){call->arguments[1].handle});
}

/* For a source, a tensor of the result's shape, an index for each axis, and that shape. */
static optrace_tensor batch_indexed(struct batching *call)
{
    enum { SOURCE, OTHER, INDICES, SHAPE };
    struct geometry shape = call->shape;
    if (!add_batch_axis(&shape, call->batch->size, 0))
        return NO_TENSOR;
    optrace_tensor values[OPTRACE_MAX_RANK + 2] = {given_at(call, OTHER)};
    int count = 1;
    if (is_batched_in(call->batch, given_at(call, SOURCE))) {
        call->arguments[SOURCE].handle = aligned(call, given_at(call, SOURCE), 0).id;
        int64_t column[OPTRACE_MAX_RANK] = {call->batch->size, 1, 1, 1, 1, 1, 1, 1};
        values[count++] = ot_iota(shape.rank, column);
    }
    struct tensor_list indices = tensors_at(call->op, call->given, INDICES);
    for (uint32_t i = 0; i < indices.count; i++)
        values[count++] = indices.items[i];
    for (int i = 0; i < count && !ot_failed(); i++) {
        if (is_batched_in(call->batch, values[i]))
            values[i] = aligned(call, values[i], call->shape.rank);
        if (values[i].id && geometry_of(values[i])->rank)
            values[i] = optrace_expand(values[i], shape.rank, shape.shape);
    }
    call->arguments[OTHER].handle = values[0].id;
    call->arguments[INDICES] = (union op_value){.list = {values + 1, (size_t)count - 1}};
    call->arguments[SHAPE] = (union op_value){.list = {shape.shape, (size_t)shape.rank}};
    return invoke(call->op, call->arguments);
}

static void refuse(const struct op_name *name)
{
    ot_fail_with_hint(FAIL_NOT_BATCHABLE, "make the call outside optrace_vmap, on the whole batch",
                      "%s cannot take a tensor that differs from example to example", name->string);
}

bool ot_give_each_a_copy(struct context *context, struct batch *batch, const struct tensor *view)
{
    const struct mirror *known = ot_mirror_find(&batch->mirrored, view);
    if (!known || !known->is_made_inside || storage_is_host(view->storage))
        return false;
    ot_op_wait_stream(context, context->ambient.stream, known->stream);
    int64_t elements = storage_elements(view);
    struct geometry all = {.rank = 2, .shape = {batch->size, elements}, .strides = {0, 1}};
    optrace_tensor image = optrace_clone(ot_strided_view(context, view, &all));
    struct mirror *mirror = ot_mirror_storage(context, &batch->mirrored, view, image);
    if (mirror)
        mirror->batch_stride = elements;
    return true;
}

/* The op's own checks then speak of the shapes that the body knows. */
static void try_on_one_example(struct batching *call)
{
    struct context *context = call->context;
    const struct scope *scope = ot_scope_enter(context, true);
    if (!scope)
        return;
    uint64_t id = scope->id;
    context->ambient.level = NULL;
    context->ambient.handler = &ot_fake_handler;
    optrace_tensor result = invoke(call->op, call->given);
    if (result.id)
        call->shape = *geometry_of(result);
    ot_scope_exit(context, id);
}

static void write_to_each(struct batching *call)
{
    optrace_tensor dst = given_at(call, 0), data = optrace_empty_like(dst);
    call->arguments[0].handle = data.id;
    invoke(call->op, call->arguments);
    optrace_copy(ot_whole_batch(call->context, call->batch, dst), data);
}

static optrace_tensor make_batched_call(struct batching *call)
{
    static optrace_tensor (*const rules[])(struct batching *) = {
        [BATCHING_ELEMENTWISE] = batch_elementwise,
        [BATCHING_LEADING] = batch_leading,
        [BATCHING_AXIS] = batch_along_axis,
        [BATCHING_PRODUCT] = batch_product,
        [BATCHING_INDEXED] = batch_indexed};
    const struct op_info *info = &ot_ops[call->op];
    int written = written_position(call->op);
    if (!info->batching && call->op != OP_WRITE) {
        struct op_name name = ot_name_of_op(call->context->origin.op, call->op);
        refuse(&name);
        return NO_TENSOR;
    }
    try_on_one_example(call);
    if (!ot_failed() && written >= 0 && !is_batched_in(call->batch, given_at(call, written)) &&
        !ot_give_each_a_copy(call->context, call->batch, tensor_of(given_at(call, written))))
        ot_fail_with_hint(FAIL_NOT_BATCHABLE, "map that tensor too, or write to a clone of it",
                          "the examples of optrace_vmap would all write to one tensor");
    if (!ot_failed() && call->op == OP_WRITE)
        write_to_each(call);
    optrace_tensor whole = ot_failed() || !info->batching ? NO_TENSOR : rules[info->batching](call);
    if (!whole.id || !add_batch_axis(&call->shape, call->batch->size, 0))
        return NO_TENSOR;
    return ot_example_of(call->context, call->batch,
                         optrace_reshape(whole, call->shape.rank, call->shape.shape));
}

static optrace_tensor take(struct context *context, struct level *level, enum op op,
                           const union op_value *arguments)
{
    struct batching call = {context, (struct batch *)level, op, arguments, {{0}}, {0}};
    memcpy(call.arguments, arguments, (size_t)ot_ops[op].parameter_count * sizeof *arguments);
    if (!ot_composite_begin(context))
        return NO_TENSOR;
    bool autocasts = context->ambient.autocasts;
    optrace_dtype autocast_dtype = context->ambient.autocast_dtype;
    optrace_tensor result = make_batched_call(&call);
    context->ambient.autocasts = autocasts;
    context->ambient.autocast_dtype = autocast_dtype;
    return ot_composite_end(context, result);
}

static void see_request(struct context *context, struct level *level, const struct request *request)
{
    (void)level;
    struct op_name name = ot_name_of_request(context, request);
    refuse(&name);
}

/* Until it has an image, a mirror's stream is the one that has made the tensor. */
static void see_new(struct context *context, struct level *level, const struct tensor *tensor)
{
    struct mirror *mirror =
        tensor->storage ? ot_mirror_for((struct mirrored_level *)level, tensor) : NULL;
    if (!mirror)
        return;
    mirror->is_made_inside = true;
    ot_mirror_note_stream(context, mirror);
}

struct scope *ot_batch_begin(struct context *context, int64_t size)
{
    static const struct level_rules rules = {.kind = LEVEL_BATCH,
                                             .follows = ot_mirror_follows,
                                             .take = take,
                                             .see_request = see_request,
                                             .join = ot_mirror_join,
                                             .see_new = see_new,
                                             .see_separation = see_separation,
                                             .release_unused = ot_mirror_release_unused};
    struct scope *scope = ot_mirrored_level_begin(context, &rules, sizeof(struct batch));
    if (scope)
        ((struct batch *)scope->subject)->size = size;
    return scope;
}

optrace_scope ot_op_enter_batch(struct context *context, struct tensor *whole, int axis)
{
    return handle_of_scope(ot_check_real_axis(&axis, whole->geometry.rank)
                               ? ot_batch_begin(context, whole->geometry.shape[axis])
                               : NULL);
}

optrace_tensor ot_op_example(struct context *context, struct tensor *whole, int axis, int position)
{
    struct batch *batch = (struct batch *)context->ambient.level;
    struct geometry moved = whole->geometry;
    if (!ot_check_real_axis(&axis, moved.rank))
        return NO_TENSOR;
    if (moved.shape[axis] != batch->size)
        ot_fail_with_hint(FAIL_SHAPE, "the mapped axes must have one length",
                          "axis %d of in[%d], whose shape is %s, does not have %" PRId64
                          " examples",
                          axis, position, SHAPE_OF(moved), batch->size);
    for (int at = axis; at >= 0; at--) {
        moved.shape[at] = whole->geometry.shape[at ? at - 1 : axis];
        moved.strides[at] = whole->geometry.strides[at ? at - 1 : axis];
    }
    if (!ot_composite_begin(context))
        return NO_TENSOR;
    return ot_composite_end(context,
                            ot_example_of(context, batch, ot_strided_view(context, whole, &moved)));
}

optrace_tensor ot_op_stacked_examples(struct context *context, struct tensor *example)
{
    struct level *level = context->ambient.level;
    if (!ot_composite_begin(context))
        return NO_TENSOR;
    context->ambient.level = level->outer;
    optrace_tensor whole =
        optrace_contiguous(ot_whole_batch(context, (struct batch *)level, example->handle));
    context->ambient.level = level;
    return ot_composite_end(context, whole);
}

optrace_tensor ot_op_any_example(struct context *context, struct tensor *predicate)
{
    struct level *innermost = context->ambient.level;
    if (!ot_composite_begin(context))
        return NO_TENSOR;
    optrace_tensor truth = optrace_reshape(optrace_cast(predicate->handle, OPTRACE_BOOL), 0, NULL);
    for (struct level *level = innermost; level && !ot_failed(); level = level->outer) {
        context->ambient.level = level->outer;
        if (level->rules->kind == LEVEL_BATCH && is_batched_in((struct batch *)level, truth))
            truth = optrace_squeeze(
                optrace_any(ot_whole_batch(context, (struct batch *)level, truth), 0), 0);
    }
    context->ambient.level = innermost;
    return ot_composite_end(context, truth);
}
