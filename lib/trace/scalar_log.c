#include "trace/scalar_log.h"

#include "scalar/scalar.h"
#include "trace/context.h"

union number ot_scalar_step_compute(const struct scalar_step *step, const union number *values,
                                    optrace_dtype *dtype)
{
    optrace_dtype type = dtype_is_float(step->dtype) ? OPTRACE_F64 : step->dtype;
    struct scalar operands[MAX_OPERANDS];
    for (int i = 0; i < step->operand_count; i++) {
        const struct scalar_operand *operand = &step->operands[i];
        bool is_condition = i == 0 && ot_ops[step->op].rule == RULE_SELECT;
        operands[i] = (struct scalar){.type = operand->dtype, .number = operand->constant};
        if (values && operand->value != NO_INDEX)
            operands[i].number = values[operand->value];
        operands[i] =
            ot_evaluator.cast(&ot_evaluator, operands[i], is_condition ? OPTRACE_BOOL : type);
    }
    struct scalar result = ot_formulas[step->op](&ot_evaluator, type, operands);
    *dtype = result.type;
    return result.number;
}

bool ot_scalar_log_name(struct scalar_log *log, optrace_tensor handle, uint32_t value)
{
    uint32_t *known = index_map_at(&log->values_by_handle, handle.id);
    if (known)
        *known = value;
    return known && ARRAY_PUSH(log->handles, handle.id);
}

uint32_t ot_scalar_log_find(struct scalar_log *log, optrace_tensor handle)
{
    const uint32_t *known = index_map_at(&log->values_by_handle, handle.id);
    return known ? *known : NO_INDEX;
}

void ot_scalar_log_release(struct scalar_log *log)
{
    ARRAY_RELEASE(log->steps);
    ARRAY_RELEASE(log->narrowed);
    ARRAY_RELEASE(log->handles);
    ot_index_map_release(&log->values_by_handle);
}

struct tensor *ot_scalar_computed(struct context *context, enum op op, optrace_dtype dtype,
                                  struct tensor *const *operands)
{
    struct scalar_log *log = context->scalar_log;
    struct scalar_step step = {
        .op = op, .dtype = dtype, .operand_count = ot_ops[op].parameter_count};
    bool varies = false;
    for (int i = 0; i < step.operand_count; i++) {
        uint32_t value = log ? ot_scalar_log_find(log, operands[i]->handle) : NO_INDEX;
        step.operands[i] = (struct scalar_operand){value, operands[i]->dtype, operands[i]->value};
        varies |= value != NO_INDEX;
    }
    union number number = ot_scalar_step_compute(&step, NULL, &dtype);
    struct tensor *result = ot_tensor_new_scalar(context, dtype, number);
    if (result && varies && ARRAY_PUSH(log->steps, step))
        ot_scalar_log_name(log, result->handle, log->argument_count + log->steps.count - 1);
    return result;
}

struct tensor *ot_scalar_copied(struct context *context, const struct tensor *scalar)
{
    struct scalar_log *log = context->scalar_log;
    struct tensor *copy = ot_tensor_new_scalar(context, scalar->dtype, scalar->value);
    if (copy && context->ambient.level)
        copy->alias_set = alias_set_of(scalar);
    uint32_t value = copy && log ? ot_scalar_log_find(log, scalar->handle) : NO_INDEX;
    if (value != NO_INDEX)
        ot_scalar_log_name(log, copy->handle, value);
    return copy;
}

bool ot_scalar_narrowed(struct context *context, const struct tensor *scalar)
{
    struct scalar_log *log = context->scalar_log;
    uint32_t value = log ? ot_scalar_log_find(log, scalar->handle) : NO_INDEX;
    return value == NO_INDEX ||
           ARRAY_PUSH(log->narrowed, (struct narrowed_scalar){value, context->origin.site});
}
