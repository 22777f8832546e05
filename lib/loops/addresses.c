/* Pointers into buffers and into a kernel's own arrays. */
#include "loops/builder.h"

/* The slower axes come first, so that their part is hoisted. A position's base is an index. */
loop_ref ot_address(const struct builder *builder, uint32_t access, const loop_ref *positions)
{
    struct loops *loops = builder->loops;
    const struct built_access *built = &builder->accesses[access];
    loop_ref address = built->base;
    for (int level = 0; level < builder->nest->rank; level++) {
        int axis = builder->schedule->loops[level].axis;
        if (!(builder->nest->accesses[access].axes >> axis & 1))
            continue;
        loop_ref step = COMPUTE(loops, MUL, positions[axis], built->strides[axis]);
        address = operation_at(loops, address)->space
                      ? EMIT(loops, ADDRESS, OPERANDS(address, step))
                      : COMPUTE(loops, ADD, address, step);
    }
    return address;
}

loop_ref ot_new_array(struct builder *builder, optrace_dtype type, int64_t length)
{
    return EMIT(builder->loops, ARRAY, .type = (uint8_t)type, .space = SPACE_PRIVATE,
                .code = builder->arrays++, .constant.whole = length);
}

loop_ref ot_shared_array(const struct builder *builder, optrace_dtype type, int64_t length,
                         uint32_t first_word)
{
    return EMIT(builder->loops, ARRAY, .type = (uint8_t)type, .space = SPACE_SHARED,
                .code = first_word, .constant.whole = length);
}

loop_ref ot_load_whole(const struct builder *builder, loop_ref pointer, int lanes)
{
    loop_ref one = constant_index(builder, 1), count = constant_index(builder, lanes);
    return EMIT(builder->loops, LOAD, .lanes = (uint8_t)lanes, OPERANDS(pointer, one, count));
}

void ot_store_whole(const struct builder *builder, loop_ref pointer, int lanes, loop_ref value)
{
    loop_ref one = constant_index(builder, 1), count = constant_index(builder, lanes);
    EMIT(builder->loops, STORE, .lanes = (uint8_t)lanes, OPERANDS(pointer, one, count, value));
}

static int slot_length(const struct builder *builder, int lanes)
{
    return innermost_axis(builder->nest, builder->schedule) == builder->schedule->vector_axis
               ? 1
               : lanes;
}

loop_ref ot_new_slots(struct builder *builder, optrace_dtype type, int lanes)
{
    return ot_new_array(builder, type,
                        (int64_t)builder->schedule->capacity * slot_length(builder, lanes));
}

loop_ref ot_slot(const struct builder *builder, loop_ref array, int lanes)
{
    loop_ref slot = into_tile(builder, innermost_axis(builder->nest, builder->schedule));
    slot = COMPUTE(builder->loops, MUL, slot, constant_index(builder, slot_length(builder, lanes)));
    return EMIT(builder->loops, ADDRESS, OPERANDS(array, slot));
}

loop_ref ot_decode(const struct builder *builder, loop_ref element, optrace_dtype dtype)
{
    struct scalar_handler *handler = &builder->loops->handler;
    return handler->cast(handler, ot_loops_scalar(builder->loops, element), dtype_computed(dtype))
        .ref;
}

loop_ref ot_encode(const struct builder *builder, loop_ref value, optrace_dtype dtype)
{
    return EMIT(builder->loops, CAST, .type = (uint8_t)(dtype == OPTRACE_BOOL ? OPTRACE_U8 : dtype),
                OPERANDS(value));
}
