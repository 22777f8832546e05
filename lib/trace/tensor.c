#include "trace/tensor.h"

#include "trace/tensor_life.h"

struct tensor *ot_tensor_new(struct context *context, optrace_dtype dtype, int rank,
                             const int64_t *shape)
{
    struct tensor *tensor = tensor_begin(context, dtype);
    if (!tensor)
        return NULL;
    ot_geometry_row_major(&tensor->geometry, rank, shape);
    if (!context->ambient.handler->give_storage(context, tensor)) {
        ot_tensor_free(tensor);
        return NULL;
    }
    tensor_describe_storage(context, tensor, rank);
    return tensor;
}

struct tensor *ot_tensor_new_on(struct context *context, struct storage *storage,
                                optrace_dtype dtype, const struct geometry *geometry)
{
    struct tensor *tensor = tensor_begin(context, dtype);
    if (!tensor)
        return NULL;
    tensor->storage = storage_retain(storage);
    tensor->geometry = *geometry;
    return tensor;
}

struct tensor *ot_tensor_new_view(struct context *context, const struct tensor *base,
                                  const struct geometry *geometry)
{
    /* The recorder may meet only the view. */
    if (base->dynamic_axes && context->ambient.handler == &ot_trace_handler)
        ot_key_hint_free_axes(&context->recorder.key, &base->geometry, base->dynamic_axes);
    struct tensor *view = ot_tensor_new_on(context, base->storage, base->dtype, geometry);
    if (view)
        view->alias_set = base->alias_set;
    return view;
}

struct tensor *ot_tensor_new_scalar(struct context *context, optrace_dtype dtype,
                                    union number value)
{
    struct tensor *tensor = tensor_begin(context, dtype);
    if (!tensor)
        return NULL;
    tensor->value = value;
    tensor->geometry.rank = 0;
    tensor->geometry.offset = 0;
    return tensor;
}

void ot_tensor_free(struct tensor *tensor)
{
    if (tensor)
        tensor_end(current_context(), tensor, handle_slot_at(tensor->handle.id));
}
