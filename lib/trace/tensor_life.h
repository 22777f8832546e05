/* The making and ending of a tensor and its handle, inline for the loops that do little else. */
#ifndef OT_TRACE_TENSOR_LIFE_H
#define OT_TRACE_TENSOR_LIFE_H

#include "core/recycler.h"
#include "trace/context.h"

_Static_assert(sizeof(struct tensor) <= RECYCLED_BYTES, "a tensor fits in a recycled block");

/* It has no storage, value or geometry yet. */
static ALWAYS_INLINE struct tensor *tensor_begin(struct context *context, optrace_dtype dtype)
{
    struct tensor *tensor = recycler_take_from(context->recycler);
    if (!tensor)
        return NULL;
    tensor->handle.id = ot_own(context, HANDLE_TENSOR, tensor);
    if (!tensor->handle.id) {
        recycler_give_to(context->recycler, tensor);
        return NULL;
    }
    tensor->dtype = dtype;
    tensor->view = NO_INDEX;
    tensor->dynamic_axes = 0;
    tensor->storage = NULL;
    tensor->alias_set = 0;
    return tensor;
}

/* Gives a new storage what reports say of it. */
static inline void tensor_describe_storage(const struct context *context, struct tensor *tensor,
                                           int rank)
{
    tensor->storage->made = context->origin;
    compact_shape_set(&tensor->storage->shape, tensor->dtype, rank, tensor->geometry.shape);
}

static inline void tensor_end(struct context *context, struct tensor *tensor,
                              struct handle_slot *slot)
{
    handle_retire_to(context->spare_slots, slot);
    if (tensor->storage)
        ot_storage_release(tensor->storage);
    recycler_give_to(context->recycler, tensor);
}

#endif
