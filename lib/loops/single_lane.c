/* Makes the scalar form of a vector loop's body. */
#include "loops/borders.h"

static loop_ref memory_of(const struct loops *loops, loop_ref pointer)
{
    while (operation_at(loops, pointer)->op == LOOP_ADDRESS)
        pointer = operation_at(loops, pointer)->operands[0];
    return pointer;
}

static bool stores_into(const struct loops *loops, loop_ref loop, loop_ref memory)
{
    const struct instruction *all = loops->instructions.items;
    for (loop_ref at = all[loop].first; at; at = all[at].next)
        if (all[at].is.op == LOOP_STORE && memory_of(loops, all[at].is.operands[0]) == memory)
            return true;
    return false;
}

/* A driver's other functions may round a scalar and a vector differently. */
static bool rounds_exactly(const struct operation *operation)
{
    enum primitive primitive = (enum primitive)operation->code;
    return !ot_primitives[primitive].is_math || ot_primitive_cost(primitive, OPTRACE_F32) <=
                                                    ot_primitive_cost(PRIMITIVE_SQRT, OPTRACE_F32);
}

static bool suits(const struct loops *loops, loop_ref loop, const struct operation *is)
{
    const struct instruction *all = loops->instructions.items;
    for (uint32_t k = 0; k < is->operand_count; k++) {
        const struct instruction *operand = &all[is->operands[k]];
        if (operand->block != loop && operand->is.lanes > 1 && !operand->is.space &&
            operand->is.op != LOOP_RAMP)
            return false;
    }
    if (is->op >= LOOP_LOAD && is->op <= LOOP_GATHER)
        return !stores_into(loops, loop, memory_of(loops, is->operands[0]));
    /* It is very slow to write one line both through the cache and past it. */
    if (is->op == LOOP_STORE && is->code)
        return false;
    if (is->op == LOOP_APPLY)
        return rounds_exactly(is);
    return (is->op >= LOOP_MIN && is->op <= LOOP_LANE_MASK) || is->op == LOOP_ADDRESS ||
           (is->op >= LOOP_FAULT && is->op <= LOOP_STORE);
}

bool ot_is_same_by_lanes(const struct loops *loops, loop_ref loop)
{
    const struct instruction *all = loops->instructions.items;
    for (loop_ref at = all[loop].first; at; at = all[at].next)
        if (!suits(loops, loop, &all[at].is))
            return false;
    return true;
}

loop_ref ot_add_first_lane(struct loops *loops, struct operation operation)
{
    for (uint32_t k = 0; k < operation.operand_count; k++)
        if (operation_at(loops, operation.operands[k])->op == LOOP_RAMP)
            operation.operands[k] = operation_at(loops, operation.operands[k])->operands[0];
    loop_ref one = ot_loops_index(loops, 1);
    switch (operation.op) {
    case LOOP_RAMP:
    case LOOP_PREFETCH:
        return operation.operands[0];
    case LOOP_LANE_COUNT:
        return one;
    case LOOP_LANE_MASK:
        return ot_loops_constant(loops, OPTRACE_BOOL, 1);
    case LOOP_MASKED_LOAD: {
        /* Without its last offset, the address is one that can be read. */
        struct operation address = *operation_at(loops, operation.operands[0]);
        if (address.op != LOOP_ADDRESS)
            return EMIT(loops, LOAD, .lanes = 1, OPERANDS(operation.operands[0], one, one));
        return EMIT(loops, GATHER,
                    OPERANDS(address.operands[0], ot_loops_widen(loops, address.operands[1]),
                             operation.operands[1]));
    }
    case LOOP_LOAD:
    case LOOP_STORE:
        operation.operands[1] = operation.operands[2] = one;
        break;
    default:
        break;
    }
    operation.lanes = 1;
    return ot_loops_add(loops, &operation);
}
