/* Sizes, strides and offsets are parameters, because a device's compiler is slow. */
#include "loops/borders.h"
#include "loops/builder.h"

/* Sizes are not merged: two that are equal now may differ in the next graph. */
static loop_ref add_parameter(struct builder *builder, struct parameter wanted, optrace_dtype type)
{
    struct loops *loops = builder->loops;
    uint32_t number = wanted.kind == PARAMETER_SIZE ? loops->parameters.count : 0;
    for (; number < loops->parameters.count; number++) {
        struct parameter *known = &loops->parameters.items[number];
        if (known->kind == wanted.kind && known->source == wanted.source &&
            known->dtype == wanted.dtype && size_equal(known->value, wanted.value)) {
            known->written |= wanted.written;
            break;
        }
    }
    loops->failed |= number == loops->parameters.count && !ARRAY_PUSH(loops->parameters, wanted);
    /* A bool is a byte outside the kernel. */
    return EMIT(loops, PARAMETER, .code = number,
                .type = (uint8_t)(type == OPTRACE_BOOL ? OPTRACE_U8 : type),
                .is_index = wanted.kind == PARAMETER_SIZE,
                .space = wanted.kind == PARAMETER_BUFFER ? SPACE_GLOBAL : SPACE_NONE);
}

loop_ref ot_size_parameter(struct builder *builder, struct size size)
{
    builder->spare_bytes -= builder->schedule->has_narrow_indices ? 4 : 8;
    if (builder->spare_bytes < 0)
        return constant_index(builder, size_fix(size));
    struct parameter wanted = {.kind = PARAMETER_SIZE, .dtype = OPTRACE_I64, .value = size};
    return add_parameter(builder, wanted, OPTRACE_I64);
}

loop_ref ot_stride_parameter(struct builder *builder, struct size stride)
{
    return size_is(stride, 0) || size_is(stride, 1) ? constant_index(builder, size_hint(stride))
                                                    : ot_size_parameter(builder, stride);
}

loop_ref ot_pointer_parameter(struct builder *builder, uint32_t storage, struct size offset,
                              bool written)
{
    const struct graph_storage *info = &builder->nest->graph->storages.items[storage];
    struct parameter buffer = {PARAMETER_BUFFER, info->dtype, storage, .written = written};
    loop_ref pointer = add_parameter(builder, buffer, info->dtype);
    /* A temporary gets its place in a buffer later. */
    if (info->anchored && size_is(offset, 0) && !storage_is_temporary(info))
        return pointer;
    struct parameter shift = {PARAMETER_OFFSET, OPTRACE_I64, storage,
                              size_sub(offset, info->origin), .is_fixed = !info->external};
    return EMIT(builder->loops, ADDRESS,
                OPERANDS(pointer, add_parameter(builder, shift, OPTRACE_I64)));
}

loop_ref ot_scalar_parameter(struct builder *builder, uint32_t scalar, optrace_dtype dtype)
{
    struct parameter wanted = {PARAMETER_SCALAR, dtype, scalar,
                               .from = builder->nest->graph->scalars.items[scalar]};
    return ot_decode(builder, add_parameter(builder, wanted, dtype_computed(dtype)), dtype);
}

static loop_ref stride_of(struct builder *builder, uint32_t access, int axis)
{
    const struct nest *nest = builder->nest;
    struct size stride = nest->accesses[access].strides[axis];
    /* As a literal, the step of strided windows gets shuffles and an interior. */
    int64_t longest =
        nest->body->accesses.items[access].storage == NO_INDEX ? LONGEST_LITERAL_STEP : 2;
    if (axis == builder->schedule->vector_axis && builder->schedule->splits_borders &&
        size_is_constant(stride) && size_hint(stride) <= longest)
        return constant_index(builder, size_hint(stride));
    for (uint32_t earlier = 0; earlier < access; earlier++)
        if (size_equal(nest->accesses[earlier].strides[axis], stride))
            return builder->accesses[earlier].strides[axis];
    return axis && size_equal(stride, nest->sizes[0]) ? builder->sizes[0]
                                                      : ot_stride_parameter(builder, stride);
}

/* The loads of a stencil all index one view. */
static void declare_indexed_axes(struct builder *builder, uint32_t index)
{
    const struct nest_access *all = builder->nest->accesses, *access = &all[index];
    struct built_access *built = &builder->accesses[index];
    for (int axis = 0; axis < access->indexed_rank; axis++) {
        uint32_t twin = 0;
        while (twin < index &&
               !(axis < all[twin].indexed_rank &&
                 size_equal(all[twin].indexed_sizes[axis], access->indexed_sizes[axis]) &&
                 size_equal(all[twin].indexed_strides[axis], access->indexed_strides[axis])))
            twin++;
        const struct built_access *known = &builder->accesses[twin];
        built->indexed_sizes[axis] = twin < index
                                         ? known->indexed_sizes[axis]
                                         : ot_size_parameter(builder, access->indexed_sizes[axis]);
        built->indexed_strides[axis] =
            twin < index ? known->indexed_strides[axis]
                         : ot_stride_parameter(builder, access->indexed_strides[axis]);
    }
}

void ot_declare_parameters(struct builder *builder)
{
    const struct nest *nest = builder->nest;
    for (int axis = 0; axis < nest->rank; axis++)
        builder->sizes[axis] = nest_size_is_literal(nest, axis)
                                   ? constant_index(builder, size_hint(nest->sizes[axis]))
                                   : ot_size_parameter(builder, nest->sizes[axis]);
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        struct built_access *built = &builder->accesses[i];
        uint32_t storage = nest->body->accesses.items[i].storage;
        if (storage == NO_INDEX)
            built->base = size_is(access->offset, 0) ? constant_index(builder, 0)
                                                     : ot_size_parameter(builder, access->offset);
        else if (access->is_loaded || access->is_stored)
            built->base = ot_pointer_parameter(builder, storage, access->offset, access->is_stored);
        for (int axis = 0; axis < nest->rank; axis++)
            built->strides[axis] = stride_of(builder, i, axis);
        declare_indexed_axes(builder, i);
    }
}
