/* PyTorch's type promotion and broadcasting. */
#include "reference/ops.h"

static int category(optrace_dtype dtype)
{
    return ref_dtypes[dtype].is_float ? 2 : dtype != OPTRACE_BOOL;
}

static int priority(const struct ref_tensor *t)
{
    if (t->is_scalar)
        return 0;
    return t->shape.rank == 0 ? 1 : 2;
}

/* The highest category wins; within it, tensors with axes beat those without, which beat scalars;
 * and among equals the widest wins. */
static int strength(const struct ref_tensor *t)
{
    return (((category(t->dtype) * 3) + priority(t)) * 100) + ref_dtypes[t->dtype].bits;
}

static bool all_scalars(int count, const struct ref_tensor *operands)
{
    for (int i = 0; i < count; i++)
        if (!operands[i].is_scalar)
            return false;
    return true;
}

optrace_dtype ref_common_dtype(int count, const struct ref_tensor *operands)
{
    const struct ref_tensor *best = operands;
    for (int i = 1; i < count; i++)
        if (strength(&operands[i]) > strength(best))
            best = &operands[i];
    /* Neither of f16 and bf16, or of u8 and i8, holds the other. */
    for (int i = 0; i < count; i++)
        if (strength(&operands[i]) == strength(best) && operands[i].dtype != best->dtype)
            return ref_dtypes[best->dtype].is_float ? OPTRACE_F32 : OPTRACE_I32;
    return best->is_scalar && best->dtype == OPTRACE_F64 ? OPTRACE_F32 : best->dtype;
}

static optrace_dtype computing_dtype(const struct ref_pointwise_info *info,
                                     const struct ref_tensor *operands)
{
    if (info->rule == RULE_LOGICAL)
        return OPTRACE_BOOL;
    int first = info->rule == RULE_SELECT;
    optrace_dtype dtype = ref_common_dtype(info->operands - first, operands + first);
    if (info->rule == RULE_FLOAT && !ref_dtypes[dtype].is_float)
        dtype = OPTRACE_F32;
    if (info->rule == RULE_POWER && dtype == OPTRACE_BOOL)
        dtype = OPTRACE_I64;
    return dtype == OPTRACE_F32 && all_scalars(info->operands, operands) ? OPTRACE_F64 : dtype;
}

bool ref_pointwise_dtype(enum ref_pointwise op, const struct ref_tensor *operands,
                         optrace_dtype *result)
{
    const struct ref_pointwise_info *info = &ref_pointwise_ops[op];
    optrace_dtype dtype = computing_dtype(info, operands);
    *result = info->rule == RULE_COMPARE ? OPTRACE_BOOL : dtype;
    switch (info->rule) {
    case RULE_NUMBER:
        return dtype != OPTRACE_BOOL;
    case RULE_SELECT:
        return operands[0].dtype == OPTRACE_BOOL || operands[0].dtype == OPTRACE_U8;
    case RULE_BITS:
        return category(dtype) < 2;
    case RULE_INTEGER:
        return category(dtype) == 1;
    default:
        return true;
    }
}

static struct ref_value load_operand(const struct ref_pointwise_info *info,
                                     const struct ref_tensor *operand, int64_t position,
                                     optrace_dtype dtype)
{
    struct ref_value value = *ref_at(operand, position);
    /* A comparison does round the other side: an f16 made from 0.1 equals the scalar 0.1. */
    if (info->rule == RULE_COMPARE && operand->dtype != dtype)
        return ref_convert(value, operand->dtype, dtype);
    return ref_promote(value, operand->dtype, dtype);
}

struct ref_tensor ref_pointwise(enum ref_pointwise op, const struct ref_tensor *operands)
{
    const struct ref_pointwise_info *info = &ref_pointwise_ops[op];
    struct ref_shape shape = RANK_0;
    for (int i = 0; i < info->operands; i++)
        ref_broadcast(&shape, operands[i].shape);
    struct ref_tensor expanded[3] = {0};
    for (int i = 0; i < info->operands; i++)
        expanded[i] = ref_expand(operands[i], shape);

    optrace_dtype dtype = computing_dtype(info, operands);
    struct ref_tensor result = ref_empty(info->rule == RULE_COMPARE ? OPTRACE_BOOL : dtype, shape);
    result.is_scalar = all_scalars(info->operands, operands);
    int64_t count = ref_count(shape);
    for (int64_t position = 0; position < count; position++) {
        struct ref_value values[3];
        for (int i = 0; i < info->operands; i++) {
            bool is_condition = info->rule == RULE_SELECT && i == 0;
            values[i] =
                load_operand(info, &expanded[i], position, is_condition ? OPTRACE_BOOL : dtype);
        }
        result.storage[position] = ref_apply(op, dtype, values);
    }
    return result;
}
