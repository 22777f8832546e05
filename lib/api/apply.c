/* The dtype and shape rules of the ops that the table gives as formulas. */
#include "api/call.h"

#include "trace/elementwise.h"
#include "trace/scalar_log.h"

/* As in PyTorch: tensors with axes outrank those without, and those outrank scalars. */
static optrace_dtype promoted(struct tensor *const *operands, int count)
{
    enum { WITH_AXES, WITHOUT_AXES, SCALAR, TIERS };
    optrace_dtype tiers[TIERS] = {OPTRACE_BOOL, OPTRACE_BOOL, OPTRACE_BOOL};
    for (int i = 0; i < count; i++) {
        const struct tensor *operand = operands[i];
        int tier = operand->geometry.rank ? WITH_AXES : operand->storage ? WITHOUT_AXES : SCALAR;
        tiers[tier] = dtype_promote(tiers[tier], tensor_nominal_dtype(operand));
    }
    return dtype_promote_weakly(tiers[WITH_AXES],
                                dtype_promote_weakly(tiers[WITHOUT_AXES], tiers[SCALAR]));
}

/* Turns the operands' promoted dtype into the one that the op works in, and gives its result's. */
static ALWAYS_INLINE bool apply_rule(enum op_rule rule, optrace_dtype *work, optrace_dtype *result)
{
    enum { KEEP_FLOATS = 1 << RULE_PROMOTE | 1 << RULE_NUMBER | 1 << RULE_FLOAT };
    bool is_float = dtype_is_float(*work);
    *result = *work;
    if (is_float && KEEP_FLOATS >> rule & 1) /* the commonest calls */
        return true;
    bool is_bool = *work == OPTRACE_BOOL;
    if ((is_bool && (rule == RULE_NUMBER || rule == RULE_INTEGER)) ||
        (is_float && (rule == RULE_BITS || rule == RULE_INTEGER)))
        return ot_fail(FAIL_DTYPE, "it is not defined for %s", ot_dtype_name(*work));
    if (rule == RULE_FLOAT && !is_float)
        *work = OPTRACE_F32;
    else if ((rule == RULE_ACCUMULATE && !is_float) || (rule == RULE_POWER && is_bool))
        *work = OPTRACE_I64;
    else if (rule == RULE_LOGICAL)
        *work = OPTRACE_BOOL;
    else if (is_bool && (rule == RULE_COMPARE || rule == RULE_POSITION))
        *work = OPTRACE_U8;
    *result = rule == RULE_COMPARE ? OPTRACE_BOOL : rule == RULE_POSITION ? OPTRACE_I64 : *work;
    return true;
}

static optrace_tensor refuse_shapes(struct tensor *const *operands, int count)
{
    ot_fail_with_hint(FAIL_SHAPE, "counted from the last axis, sizes must be equal or 1",
                      "the shapes %s%s%s and %s do not broadcast", SHAPE_OF(operands[0]->geometry),
                      count > 2 ? ", " : "", count > 2 ? SHAPE_OF(operands[1]->geometry) : "",
                      SHAPE_OF(operands[count - 1]->geometry));
    return (optrace_tensor){0};
}

static inline bool find_dtypes(enum op op, struct tensor *const *operands, optrace_dtype *work,
                               optrace_dtype *result)
{
    const struct op_info *info = &ot_ops[op];
    int first = info->rule == RULE_SELECT;
    if (first && operands[0]->dtype != OPTRACE_BOOL && operands[0]->dtype != OPTRACE_U8)
        return ot_fail(FAIL_DTYPE, "the condition is %s, not bool",
                       ot_dtype_name(operands[0]->dtype));
    *work = promoted(operands + first, info->parameter_count - first);
    return apply_rule(info->rule, work, result);
}

bool ot_pointwise_dtypes(enum op op, struct tensor *const *operands, optrace_dtype *work,
                         optrace_dtype *result)
{
    return find_dtypes(op, operands, work, result);
}

static ALWAYS_INLINE optrace_tensor compute(struct context *context,
                                            const struct pointwise_call *call)
{
    if (context->ambient.handler->has_device && current_runtime(context)->device)
        return handle_of(ot_record_pointwise(context, call));
    struct request request = {.op = call->op,
                              .dtype = call->work,
                              .operand_count = call->operand_count,
                              .operands = call->operands};
    return handle_of(ot_compute(context, &request, call->result, call->rank, call->shape));
}

static __attribute__((noinline)) optrace_tensor
promote_and_broadcast(struct context *context, enum op op, struct tensor *const *operands)
{
    int64_t shape[OPTRACE_MAX_RANK];
    struct pointwise_call call = {.op = op,
                                  .operand_count = ot_ops[op].parameter_count,
                                  .operands = operands,
                                  .shape = shape};
    if (!find_dtypes(op, operands, &call.work, &call.result))
        return (optrace_tensor){0};
    int with_axes = 0, with_storage = 0;
    for (int i = 0; i < call.operand_count; i++) {
        with_storage += operands[i]->storage != NULL;
        if (operands[i]->geometry.rank == 0)
            continue;
        with_axes++;
        if (!ot_broadcast_shape(&call.rank, shape, &operands[i]->geometry))
            return refuse_shapes(operands, call.operand_count);
    }
    if (!with_storage)
        return handle_of(ot_scalar_computed(context, op, call.work, operands));
    if (with_axes > 1 && !ot_check_shape(call.rank, shape))
        return (optrace_tensor){0};
    return compute(context, &call);
}

/* Of one or two operands, the one whose dtype and shape the other plainly leaves as they are. */
static inline const struct tensor *leading_operand(const struct tensor *a, const struct tensor *b)
{
    if (a->storage && b->storage)
        return a->dtype == b->dtype && ot_shapes_equal(&a->geometry, &b->geometry) ? a : NULL;
    const struct tensor *tensor = a->storage ? a : b;
    return tensor->storage && dtype_is_float(tensor->dtype) ? tensor : NULL;
}

optrace_tensor ot_apply_pointwise(struct context *context, enum op op,
                                  struct tensor *const *operands)
{
    const struct op_info *info = &ot_ops[op];
    int count = info->parameter_count;
    const struct tensor *lead =
        count <= 2 ? leading_operand(operands[0], operands[count - 1]) : NULL;
    if (!lead)
        return promote_and_broadcast(context, op, operands);
    struct pointwise_call call = {.op = op,
                                  .work = lead->dtype,
                                  .operand_count = count,
                                  .rank = lead->geometry.rank,
                                  .operands = operands,
                                  .shape = lead->geometry.shape};
    return apply_rule(info->rule, &call.work, &call.result) ? compute(context, &call)
                                                            : (optrace_tensor){0};
}

static optrace_tensor combine_along(struct context *context, enum op op, struct tensor *a, int axis,
                                    optrace_dtype work, optrace_dtype dtype)
{
    const struct op_info *info = &ot_ops[op];
    struct request request = {.op = op, .dtype = work, .operand_count = 1, .operands = &a};
    struct geometry result = a->geometry;
    int64_t length = result.rank ? result.shape[axis] : 1;
    bool scans = info->op_class == CLASS_SCAN;
    result.shape[axis] = scans ? length : 1;
    request.axis = axis;
    if (length > 1)
        return handle_of(ot_compute(context, &request, dtype, result.rank, result.shape));
    if (length == 0 && (info->identity == IDENTITY_LOWEST || info->identity == IDENTITY_HIGHEST)) {
        ot_fail_with_hint(FAIL_SHAPE,
                          "only sums, products, any and all have a value for no elements",
                          "axis %d of the shape %s is empty", axis, SHAPE_OF(a->geometry));
        return (optrace_tensor){0};
    }
    struct tensor constant = {
        .dtype = OPTRACE_I64, .view = NO_INDEX, .value.whole = info->identity == IDENTITY_ONE};
    bool is_constant = length == 0 || info->rule == RULE_POSITION;
    return handle_of(ot_converted(context, is_constant ? &constant : a, dtype, &result));
}

/* A reduction's `element` is a node of its own, which is inlined as any other. So the reduction's
 * node only combines, and a pass may split it without knowing more. */
static optrace_tensor reduce(struct context *context, enum op op, struct tensor *a, int axis)
{
    const struct op_info *info = &ot_ops[op];
    optrace_dtype work = tensor_nominal_dtype(a), dtype;
    if (context->ambient.autocasts)
        work = dtype_computed(work);
    if (!ot_check_axis(&axis, a->geometry.rank) || !apply_rule(info->rule, &work, &dtype))
        return (optrace_tensor){0};
    if (!info->has_element)
        return combine_along(context, op, a, axis, work, dtype);
    work = dtype_computed(work);
    struct request request = {
        .op = info->element, .dtype = work, .operand_count = 1, .operands = &a};
    struct tensor *terms = ot_compute(context, &request, work, a->geometry.rank, a->geometry.shape);
    if (!terms)
        return (optrace_tensor){0};
    optrace_tensor result = combine_along(context, op, terms, axis, work, dtype);
    ot_tensor_free(terms);
    return result;
}

optrace_tensor ot_apply_reduction(struct context *context, enum op op, struct tensor *a, int axis)
{
    optrace_tensor result = reduce(context, op, a, axis);
    if (!result.id || ot_ops[op].rule != RULE_LOGICAL || a->dtype != OPTRACE_U8)
        return result;
    /* As in PyTorch, whose masks were once u8. */
    struct tensor *truth = handle_slot_at(result.id)->object;
    result = handle_of(ot_converted(context, truth, OPTRACE_U8, &truth->geometry));
    ot_tensor_free(truth);
    return result;
}
