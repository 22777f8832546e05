/* Makes a tensor op of each step of an expression. Whatever has axes gets the formula's whole
 * shape, so that all of it fits in one loop. */
#include "api/formula.h"

struct shifted_index {
    int axis;
    int64_t shift;
    optrace_tensor index;
};

struct expansion {
    struct context *context;
    const optrace_tensor *inputs;
    struct geometry *shape;
    ARRAY(optrace_tensor) values;
    ARRAY(struct shifted_index) indices;
};

void ot_find_input_uses(const struct expression *expression, struct input_use *uses)
{
    for (uint32_t i = 0; i < expression->input_count; i++)
        uses[i] = (struct input_use){0};
    for (uint32_t i = 0; i < expression->steps.count; i++) {
        const struct formula_step *step = &expression->steps.items[i];
        bool is_indexed = step->op == OP_EXPR_LOAD || step->op == OP_EXPR_LOAD_MASKED;
        if (is_indexed)
            uses[step->operands[0]].by_index = true;
        for (int k = is_indexed || step->op == OP_EXPR_SIZE; k < step->operand_count; k++)
            if (step->operands[k] < expression->input_count)
                uses[step->operands[k]].in_place = true;
    }
    for (uint32_t i = 0; i < expression->outputs.count; i++)
        if (expression->outputs.items[i] < expression->input_count)
            uses[expression->outputs.items[i]].in_place = true;
}

/* Only indexed loads read a table, so its shape is its own affair. */
static bool is_table(const struct input_use *uses, uint32_t input)
{
    return input > 0 && uses[input].by_index && !uses[input].in_place;
}

static optrace_tensor with_whole_shape(const struct expansion *expansion, optrace_tensor value)
{
    const struct geometry *shape = expansion->shape;
    return ot_shapes_equal(&tensor_of(value)->geometry, shape)
               ? value
               : optrace_expand(value, shape->rank, shape->shape);
}

static bool take_inputs(struct expansion *expansion, const struct expression *expression)
{
    struct input_use uses[MAX_FORMULA_ARGUMENTS];
    ot_find_input_uses(expression, uses);
    struct geometry *shape = expansion->shape;
    *shape = (struct geometry){0};
    for (uint32_t i = 0; i < expression->input_count; i++) {
        const struct geometry *own = &tensor_of(expansion->inputs[i])->geometry;
        struct geometry before = *shape;
        if (!is_table(uses, i) && !ot_broadcast_shape(&shape->rank, shape->shape, own))
            return ot_fail_with_hint(FAIL_SHAPE,
                                     "counted from the last axis, sizes must be equal or 1",
                                     "in[%u] has the shape %s, which does not broadcast with %s", i,
                                     SHAPE_OF(*own), SHAPE_OF(before));
    }
    if (!ot_check_shape(shape->rank, shape->shape))
        return false;
    for (uint32_t i = 0; i < expression->input_count; i++) {
        optrace_tensor input = expansion->inputs[i];
        bool keeps_its_shape = is_table(uses, i) || tensor_of(input)->geometry.rank == 0;
        expansion->values.items[expansion->values.count++] =
            keeps_its_shape ? input : with_whole_shape(expansion, input);
    }
    return !ot_failed();
}

static optrace_tensor new_index(const struct expansion *expansion, int axis)
{
    struct geometry along = *expansion->shape;
    optrace_tensor line = ot_iota(1, &along.shape[axis]);
    if (!line.id)
        return line;
    along.strides[axis] = 1;
    return handle_of(ot_tensor_new_view(expansion->context, tensor_of(line), &along));
}

static optrace_tensor shifted_index(struct expansion *expansion, int axis, int64_t shift)
{
    for (uint32_t i = 0; i < expansion->indices.count; i++)
        if (expansion->indices.items[i].axis == axis && expansion->indices.items[i].shift == shift)
            return expansion->indices.items[i].index;
    optrace_tensor index = shift ? shifted_index(expansion, axis, 0) : new_index(expansion, axis);
    if (shift)
        index = optrace_add(index, optrace_scalar_int(shift));
    return ARRAY_PUSH(expansion->indices, (struct shifted_index){axis, shift, index})
               ? index
               : (optrace_tensor){0};
}

static optrace_tensor load_shifted(struct expansion *expansion, const struct formula_step *step)
{
    const struct geometry *shape = expansion->shape;
    const optrace_tensor *values = expansion->values.items;
    int unshifted = shape->rank - step->number_count;
    if (unshifted < 0) {
        ot_fail(FAIL_SHAPE, "it has %d shifts, but the formula's shape is %s", step->number_count,
                SHAPE_OF(*shape));
        return (optrace_tensor){0};
    }
    optrace_tensor source = values[step->operands[0]], indices[OPTRACE_MAX_RANK];
    if (!tensor_of(source)->storage)
        source = optrace_clone(source);
    /* The only position is inside, but `other` still has its say in the dtype. */
    if (shape->rank == 0)
        return optrace_where(optrace_logical_not(optrace_scalar_int(0)), source,
                             values[step->operands[1]]);
    for (int axis = 0; axis < shape->rank; axis++)
        indices[axis] = shifted_index(expansion, axis,
                                      axis < unshifted ? 0 : step->numbers[axis - unshifted].whole);
    if (ot_failed())
        return (optrace_tensor){0};
    return ot_pick_padded(with_whole_shape(expansion, source), values[step->operands[1]],
                          shape->rank, indices, shape->rank, shape->shape);
}

static optrace_tensor load(const struct expansion *expansion, const struct formula_step *step)
{
    const struct geometry *shape = expansion->shape;
    const optrace_tensor *values = expansion->values.items;
    bool is_masked = step->op == OP_EXPR_LOAD_MASKED;
    int rank = step->operand_count - (is_masked ? 3 : 1);
    optrace_tensor source = expansion->inputs[step->operands[0]], indices[OPTRACE_MAX_RANK];
    if (rank != tensor_of(source)->geometry.rank) {
        ot_fail(FAIL_SHAPE, "it has %d %s, but in[%u] has the shape %s", rank,
                rank == 1 ? "index" : "indices", step->operands[0],
                SHAPE_OF(tensor_of(source)->geometry));
        return (optrace_tensor){0};
    }
    if (!is_masked && tensor_is_empty(tensor_of(source)) && geometry_elements(shape)) {
        ot_fail(FAIL_INDEX, "in[%u] has the shape %s, so no index is in range", step->operands[0],
                SHAPE_OF(tensor_of(source)->geometry));
        return (optrace_tensor){0};
    }
    for (int axis = 0; axis < rank; axis++)
        indices[axis] = values[step->operands[1 + axis]];
    optrace_tensor mask = is_masked ? values[step->operands[1 + rank]] : optrace_scalar_int(1);
    optrace_tensor loaded = rank ? ot_pick(source, mask, rank, indices, shape->rank, shape->shape)
                                 : optrace_clone(source);
    return is_masked ? optrace_where(mask, loaded, values[step->operands[2 + rank]]) : loaded;
}

optrace_tensor ot_expand_pointwise(const struct formula_step *step, const optrace_tensor *values)
{
    union op_value arguments[MAX_OPERANDS];
    for (int k = 0; k < step->operand_count; k++)
        arguments[k].handle = values[step->operands[k]].id;
    return (optrace_tensor){ot_op_invokers[step->op](arguments).handle};
}

static optrace_tensor expand_step(struct expansion *expansion, const struct formula_step *step)
{
    int axis = (int)step->numbers[0].whole;
    switch (step->op) {
    case OP_EXPR_CONST:
        return optrace_scalar(step->numbers[0].real);
    case OP_EXPR_CONST_INT:
        return optrace_scalar_int(step->numbers[0].whole);
    case OP_EXPR_CAST:
        return handle_of(
            ot_converted(expansion->context,
                         handle_slot_at(expansion->values.items[step->operands[0]].id)->object,
                         (optrace_dtype)step->numbers[0].whole, expansion->shape));
    case OP_EXPR_INDEX:
        return ot_check_real_axis(&axis, expansion->shape->rank) ? shifted_index(expansion, axis, 0)
                                                                 : (optrace_tensor){0};
    case OP_EXPR_SIZE: {
        const struct geometry *input = &tensor_of(expansion->inputs[step->operands[0]])->geometry;
        return ot_check_real_axis(&axis, input->rank) ? optrace_scalar_int(input->shape[axis])
                                                      : (optrace_tensor){0};
    }
    case OP_EXPR_LOAD:
    case OP_EXPR_LOAD_MASKED:
        return load(expansion, step);
    case OP_EXPR_LOAD_SHIFTED:
        return load_shifted(expansion, step);
    default:
        return ot_expand_pointwise(step, expansion->values.items);
    }
}

bool ot_expand_expression(struct context *context, const struct expression *expression,
                          const optrace_tensor *inputs, struct geometry *shape,
                          optrace_tensor *outputs)
{
    struct expansion expansion = {.context = context, .inputs = inputs, .shape = shape};
    bool ok = ARRAY_RESERVE(expansion.values, expression->input_count + expression->steps.count) &&
              take_inputs(&expansion, expression);
    for (uint32_t i = 0; ok && i < expression->steps.count; i++) {
        struct call_state call = blame_step(&expression->steps.items[i]);
        optrace_tensor value = expand_step(&expansion, &expression->steps.items[i]);
        blame_call(call);
        expansion.values.items[expansion.values.count++] = value;
        ok = !ot_failed();
    }
    for (uint32_t i = 0; ok && i < expression->outputs.count; i++)
        outputs[i] = expansion.values.items[expression->outputs.items[i]];
    ARRAY_RELEASE(expansion.values);
    ARRAY_RELEASE(expansion.indices);
    return ok;
}
