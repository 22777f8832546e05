/* Loads at computed indices: gathers, remaps, and the loads of users' formulas. Each index that
 * could be out of range is checked. Where the offsets turn out to be a run, simplify.c makes it an
 * ordinary load. */
#include "loops/builder.h"

#include <math.h>

/* Whether the index is just the position along an axis of that size. */
static bool is_position_within(const struct nest *nest, uint32_t index, struct size size)
{
    const struct value *value = nest_value(nest, index);
    if (value->kind != VALUE_INDEX || __builtin_popcount(nest->values[index].axes) != 1)
        return false;
    int axis = __builtin_ctz(nest->values[index].axes);
    return size_is(nest->accesses[value->subject].offset, 0) &&
           nest_is_contiguous(nest, value->subject, axis) && size_equal(nest->sizes[axis], size);
}

loop_ref ot_is_in_range(struct loops *loops, loop_ref index, loop_ref size)
{
    /* Flipping both signs gives one unsigned comparison. Vectors keep two, for borders.c to settle.
     */
    if (operation_at(loops, index)->lanes == 1 && operation_at(loops, index)->op != LOOP_CONSTANT) {
        loop_ref sign = EMIT(loops, CONSTANT, .type = OPTRACE_I64, .constant.whole = INT64_MIN);
        return COMPUTE(loops, LT, COMPUTE(loops, XOR, index, sign),
                       COMPUTE(loops, XOR, size, sign));
    }
    loop_ref from_start = COMPUTE(loops, LE, ot_loops_constant(loops, OPTRACE_I64, 0), index);
    return COMPUTE(loops, AND, from_start, COMPUTE(loops, LT, index, size));
}

/* The value's constant is the scalar that says where in the fault buffer its node's slot is. */
static void check(struct builder *builder, const struct value *value, loop_ref is_bad,
                  loop_ref index, loop_ref size)
{
    loop_ref slot = ot_scalar_parameter(builder, (uint32_t)value->constant.whole, OPTRACE_I32);
    EMIT(builder->loops, FAULT, OPERANDS(is_bad, index, size, slot));
}

loop_ref ot_load_indexed(struct builder *builder, const struct value *value,
                         const loop_ref *operands)
{
    struct loops *loops = builder->loops;
    const struct nest_access *access = &builder->nest->accesses[value->subject];
    const struct built_access *built = &builder->accesses[value->subject];
    const struct schedule *schedule = builder->schedule;
    int first = value->operand_count - access->indexed_rank,
        lanes = lanes_along(builder, access->axes);
    loop_ref zero = ot_loops_constant(loops, OPTRACE_I64, 0);
    loop_ref yes = ot_loops_constant(loops, OPTRACE_BOOL, 1), inside = yes;
    uint32_t axes = access->axes;
    for (int k = 0; k < value->operand_count; k++)
        axes |= builder->nest->values[value->operands[k]].axes;
    loop_ref exists = lanes_along(builder, axes) == 1
                          ? yes
                          : EMIT(loops, LANE_MASK, .lanes = (uint8_t)schedule->lanes,
                                 OPERANDS(builder->lane_count));
    loop_ref wanted = COMPUTE(loops, AND, exists, value->code == OP_PICK ? operands[0] : yes);
    loop_ref pointer = ot_address(builder, value->subject, builder->positions);
    loop_ref offsets = zero, mask = exists;
    if (lanes > 1)
        offsets =
            EMIT(loops, RAMP, .lanes = (uint8_t)lanes,
                 OPERANDS(zero, ot_loops_widen(loops, built->strides[schedule->vector_axis])));
    for (int axis = 0; axis < access->indexed_rank; axis++) {
        loop_ref index = operands[first + axis];
        loop_ref size = ot_loops_widen(loops, built->indexed_sizes[axis]);
        bool is_sure = (value->code == OP_REMAP && !(value->constant.whole >> axis & 1)) ||
                       is_position_within(builder->nest, value->operands[first + axis],
                                          access->indexed_sizes[axis]);
        loop_ref fits = is_sure ? yes : ot_is_in_range(loops, index, size);
        /* Whole rows of a pad lie outside, and are no reason to leave the interior. */
        if (value->code != OP_REMAP || operation_at(loops, index)->lanes > 1)
            fits = EMIT(loops, LIKELY, OPERANDS(fits));
        if (ot_ops[value->code].bad_index == BAD_INDEX_FAILS)
            check(builder, value, COMPUTE(loops, AND, wanted, COMPUTE(loops, NOT, fits)), index,
                  size);
        inside = COMPUTE(loops, AND, inside, fits);
        loop_ref step =
            COMPUTE(loops, MUL, index, ot_loops_widen(loops, built->indexed_strides[axis]));
        if (operation_at(loops, index)->lanes == 1) {
            pointer =
                EMIT(loops, ADDRESS, OPERANDS(pointer, COMPUTE(loops, SELECT, fits, step, zero)));
        } else {
            offsets = COMPUTE(loops, ADD, offsets, step);
            mask = COMPUTE(loops, AND, mask, fits);
        }
    }
    bool has_lanes = operation_at(loops, offsets)->lanes > 1;
    const struct access_schedule *chosen = &schedule->accesses[value->subject];
    if (chosen->prefetch && has_lanes) {
        loop_ref ahead = constant_index(builder, chosen->prefetch_steps);
        EMIT(loops, PREFETCH, OPERANDS(EMIT(loops, ADDRESS, OPERANDS(pointer, ahead)), offsets));
    }
    loop_ref element = EMIT(loops, GATHER, OPERANDS(pointer, offsets, has_lanes ? mask : yes));
    struct scalar loaded = ot_loops_scalar(loops, ot_decode(builder, element, access->dtype));
    if (value->code == OP_REMAP || (value->code != OP_PICK_PADDED && !dtype_is_float(value->type)))
        return loaded.ref;
    loop_ref outside = value->code == OP_PICK_PADDED
                           ? operands[0]
                           : ot_scalar_literal(&loops->handler, value->type, NAN).ref;
    loaded = loops->handler.cast(&loops->handler, loaded, value->type);
    return COMPUTE(loops, SELECT, EMIT(loops, LIKELY, OPERANDS(inside)), loaded.ref, outside);
}
