/* Gives dtypes to the steps of a `combine`, and records its reduction or scan. */
#include "api/formula.h"

#include "graph/combiner.h"
#include "trace/level.h"

/* A kernel holds several copies of it. */
enum { MAX_COMBINE_STEPS = 1024 };

/* A value of the expression that is no number known on the host. */
struct typed_value {
    optrace_dtype dtype;
    uint32_t index; /* among the combiner's values */
};

struct typing {
    const struct expression *combine;
    optrace_dtype dtypes[MAX_REDUCED_TOGETHER];
    optrace_tensor *numbers; /* for each value of the expression; null unless it is known */
    struct typed_value *values;
    ARRAY(struct combiner_step) steps;
};

static uint32_t add_step(struct typing *typing, struct combiner_step step)
{
    return ARRAY_PUSH(typing->steps, step) ? typing->combine->input_count + typing->steps.count - 1
                                           : 0;
}

static uint32_t add_conversion(struct typing *typing, uint32_t value, optrace_dtype to)
{
    if (!typing->numbers[value].id)
        return add_step(typing, (struct combiner_step){OP_CAST, (uint16_t)to,
                                                       .operands = {typing->values[value].index}});
    const struct tensor *number = tensor_of(typing->numbers[value]);
    return add_step(typing, (struct combiner_step){
                                OP_SCALAR, (uint16_t)dtype_computed(to),
                                .number = ot_number_convert(number->value, number->dtype, to)});
}

/* A tensor that promotes as the value does. */
static struct tensor placeholder_for(const struct typing *typing, uint32_t value)
{
    static struct storage some_storage;
    if (typing->numbers[value].id)
        return *tensor_of(typing->numbers[value]);
    return (struct tensor){
        .dtype = typing->values[value].dtype, .storage = &some_storage, .geometry.rank = 1};
}

static void type_pointwise(struct typing *typing, const struct formula_step *step, uint32_t value)
{
    struct tensor placeholders[MAX_OPERANDS];
    bool is_known = true;
    for (int k = 0; k < step->operand_count; k++) {
        placeholders[k] = placeholder_for(typing, step->operands[k]);
        is_known &= !placeholders[k].storage;
    }
    optrace_dtype work;
    if (is_known)
        typing->numbers[value] = ot_expand_pointwise(step, typing->numbers);
    if (is_known ||
        !ot_pointwise_dtypes((enum op)step->op,
                             (struct tensor *[]){placeholders, placeholders + 1, placeholders + 2},
                             &work, &typing->values[value].dtype))
        return;
    struct combiner_step typed = {step->op, .dtype = (uint16_t)dtype_computed(work)};
    for (int k = 0; k < step->operand_count; k++) {
        uint32_t operand = step->operands[k];
        optrace_dtype wanted =
            k == 0 && ot_ops[step->op].rule == RULE_SELECT ? OPTRACE_BOOL : dtype_computed(work);
        typed.operands[k] = placeholders[k].storage && placeholders[k].dtype == wanted
                                ? typing->values[operand].index
                                : add_conversion(typing, operand, wanted);
    }
    typing->values[value].index = add_step(typing, typed);
}

static void type_step(struct typing *typing, const struct formula_step *step, uint32_t value)
{
    optrace_dtype dtype = (optrace_dtype)step->numbers[0].whole;
    if (step->op == OP_EXPR_CONST)
        typing->numbers[value] = optrace_scalar(step->numbers[0].real);
    else if (step->op == OP_EXPR_CONST_INT)
        typing->numbers[value] = optrace_scalar_int(step->numbers[0].whole);
    else if (step->op == OP_EXPR_CAST)
        typing->values[value] =
            (struct typed_value){dtype, add_conversion(typing, step->operands[0], dtype)};
    else if (ot_ops[step->op].kind == KIND_POINTWISE)
        type_pointwise(typing, step, value);
    else
        ot_fail_with_hint(FAIL_ARGUMENT, "read it in 'element', and carry it as one more result",
                          "'combine' has no position and no tensors");
}

/* Gives whether a result has turned out wider than its dtype so far. */
static bool type_once(struct typing *typing)
{
    const struct expression *combine = typing->combine;
    uint32_t results = combine->outputs.count;
    typing->steps.count = 0;
    for (uint32_t i = 0; i < combine->input_count; i++)
        typing->values[i] = (struct typed_value){typing->dtypes[i < results ? i : i - results], i};
    for (uint32_t i = 0; i < combine->steps.count && !ot_failed(); i++) {
        struct call_state call = blame_step(&combine->steps.items[i]);
        type_step(typing, &combine->steps.items[i], combine->input_count + i);
        blame_call(call);
    }
    bool has_widened = false;
    for (uint32_t i = 0; i < results && !ot_failed(); i++) {
        struct tensor merged = placeholder_for(typing, combine->outputs.items[i]);
        optrace_dtype before = typing->dtypes[i];
        typing->dtypes[i] = dtype_computed(
            merged.storage ? dtype_promote(before, merged.dtype)
                           : dtype_promote_weakly(before, tensor_nominal_dtype(&merged)));
        has_widened |= typing->dtypes[i] != before;
        add_conversion(typing, combine->outputs.items[i], typing->dtypes[i]);
    }
    return has_widened && !ot_failed();
}

static bool type_combine(struct typing *typing)
{
    const struct expression *combine = typing->combine;
    if (combine->steps.count > MAX_COMBINE_STEPS)
        return ot_fail(FAIL_LIMIT, "'combine' passes the limit of %d scalar ops",
                       MAX_COMBINE_STEPS);
    uint32_t count = combine->input_count + combine->steps.count;
    typing->numbers = ot_alloc_zeroed(count, sizeof *typing->numbers);
    typing->values = ot_alloc_zeroed(count, sizeof *typing->values);
    while (typing->numbers && typing->values && type_once(typing))
        continue;
    ot_free(typing->numbers);
    ot_free(typing->values);
    return !ot_failed();
}

static bool record_reduction(struct context *context, enum op op, const struct typing *typing,
                             int axis, struct geometry shape, optrace_tensor *values)
{
    struct tensor *operands[MAX_REDUCED_TOGETHER], *results[MAX_REDUCED_TOGETHER];
    int count = (int)typing->combine->outputs.count;
    bool is_single = !shape.rank || shape.shape[axis] == 1;
    for (int i = 0; i < count && !ot_failed(); i++) {
        operands[i] = handle_slot_at(values[i].id)->object;
        if (is_single || operands[i]->dtype != typing->dtypes[i] ||
            !ot_shapes_equal(&operands[i]->geometry, &shape))
            operands[i] = ot_converted(context, operands[i], typing->dtypes[i], &shape);
    }
    bool is_transformed = false;
    for (int i = 0; i < count && !ot_failed(); i++) {
        values[i] = handle_of(operands[i]);
        is_transformed |= ot_is_transformed(context, operands[i]);
    }
    if (is_transformed && !ot_failed() && !is_single && shape.shape[axis])
        return ot_combine_as_tree(context, op, typing->combine, axis, values);
    if (op == OP_REDUCE)
        shape.shape[axis] = 1;
    for (int i = 0; i < count && !ot_failed(); i++) {
        results[i] = is_single ? operands[i]
                               : ot_tensor_new(context, typing->dtypes[i], shape.rank, shape.shape);
        values[i] = handle_of(results[i]);
        if (!is_single)
            ot_levels_see_new(context, NULL, values[i]);
    }
    struct request request = {.op = op,
                              .axis = axis,
                              .operand_count = count,
                              .result_count = count,
                              .operands = operands,
                              .results = results,
                              .constants = typing->steps.items,
                              .constant_bytes =
                                  typing->steps.count * (uint32_t)sizeof *typing->steps.items};
    return !ot_failed() && (is_single || context_take(context, &request));
}

bool ot_reduce_by_formula(struct context *context, const struct formula *formula,
                          const struct geometry *shape, optrace_tensor *values)
{
    int axis = formula->axis;
    if (!ot_check_axis(&axis, shape->rank))
        return false;
    if (formula->op == OP_REDUCE && shape->rank && shape->shape[axis] == 0)
        return ot_fail_with_hint(FAIL_SHAPE, "a formula has no value for no elements",
                                 "axis %d of the shape %s is empty", axis, SHAPE_OF(*shape));
    struct typing typing = {.combine = &formula->combine};
    for (uint32_t i = 0; i < formula->combine.outputs.count; i++)
        typing.dtypes[i] = dtype_computed(tensor_nominal_dtype(tensor_of(values[i])));
    bool ok = type_combine(&typing) &&
              record_reduction(context, formula->op, &typing, axis, *shape, values);
    ARRAY_RELEASE(typing.steps);
    return ok;
}
