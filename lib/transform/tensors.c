#include "transform/tensors.h"

#include "trace/scalar_log.h"

void ot_hold(struct context *context, struct held_tensor *held, const struct tensor *tensor)
{
    struct storage *before = held->tensor.storage;
    uint64_t alias_set = alias_set_of(tensor);
    held->logged = !tensor->storage && context->scalar_log
                       ? ot_scalar_log_find(context->scalar_log, tensor->handle)
                       : NO_INDEX;
    held->tensor = *tensor;
    held->tensor.handle = NO_TENSOR;
    held->tensor.alias_set = alias_set;
    if (tensor->storage)
        storage_retain(tensor->storage);
    if (before)
        ot_storage_release(before);
}

void ot_let_go(struct held_tensor *held)
{
    if (held->tensor.storage)
        ot_storage_release(held->tensor.storage);
    held->tensor.storage = NULL;
    held->tensor.alias_set = 0;
}

optrace_tensor ot_strided_view(struct context *context, const struct tensor *tensor,
                               const struct geometry *geometry)
{
    struct tensor *view =
        ot_failed() ? NULL : ot_tensor_new_on(context, tensor->storage, tensor->dtype, geometry);
    if (view && tensor->alias_set != (uintptr_t)tensor->storage)
        view->alias_set = tensor->alias_set;
    return handle_of(view);
}

optrace_tensor ot_held_handle(struct context *context, const struct held_tensor *held)
{
    const struct tensor *tensor = &held->tensor;
    if (tensor->storage || ot_failed())
        return ot_strided_view(context, tensor, &tensor->geometry);
    struct tensor *scalar = ot_tensor_new_scalar(context, tensor->dtype, tensor->value);
    if (scalar)
        scalar->alias_set = tensor->alias_set;
    if (scalar && held->logged != NO_INDEX && context->scalar_log)
        ot_scalar_log_name(context->scalar_log, scalar->handle, held->logged);
    return handle_of(scalar);
}

int64_t ot_geometry_end(const struct geometry *geometry)
{
    if (geometry_elements(geometry) == 0)
        return geometry->offset;
    int64_t last = geometry->offset;
    for (int axis = 0; axis < geometry->rank; axis++)
        last += (geometry->shape[axis] - 1) * geometry->strides[axis];
    return last + 1;
}

optrace_tensor ot_placeholder(struct context *context, const struct form *form)
{
    int64_t bytes = ot_geometry_end(&form->geometry) * dtype_bytes(form->dtype);
    struct runtime *runtime = form->runtime ? form->runtime : current_runtime(context);
    struct tensor model = {.dtype = form->dtype, .alias_set = ot_new_alias_set()};
    model.storage = ot_failed() ? NULL : ot_storage_new(runtime, bytes, STORAGE_FAKE, 1);
    if (!model.storage)
        return NO_TENSOR;
    model.storage->made = context->origin;
    optrace_tensor placeholder = ot_strided_view(context, &model, &form->geometry);
    ot_storage_release(model.storage);
    return placeholder;
}

optrace_dtype ot_gradient_dtype(const struct context *context, const struct form *form)
{
    const struct device *device = current_runtime(context)->device;
    return form->runtime || !device || device->target.has_f64 ? form->dtype : OPTRACE_F32;
}

optrace_tensor ot_zeros_of_form(struct context *context, const struct form *form)
{
    return optrace_zeros(ot_gradient_dtype(context, form), form->geometry.rank,
                         form->geometry.shape);
}

/* Neighbouring axes are merged first, so that a run of them takes one reduction. */
static optrace_tensor sum_to(optrace_tensor value, const struct geometry *shape)
{
    const struct geometry given = *geometry_of(value);
    int64_t runs[OPTRACE_MAX_RANK], kept[OPTRACE_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    bool is_summed[OPTRACE_MAX_RANK], sums_any = false;
    int count = 0;
    for (int axis = 0; axis < given.rank; axis++) {
        int own = axis + shape->rank - given.rank;
        bool sums = own < 0 || shape->shape[own] == 1;
        if (given.shape[axis] == 1)
            continue;
        if (!sums)
            kept[own] = given.shape[axis];
        if (sums && count && is_summed[count - 1]) {
            runs[count - 1] *= given.shape[axis];
        } else {
            is_summed[count] = sums;
            runs[count++] = given.shape[axis];
        }
        sums_any |= sums;
    }
    if (sums_any && dtype_is_encoded(tensor_of(value)->dtype))
        value = optrace_cast(value, dtype_computed(tensor_of(value)->dtype));
    if (sums_any)
        value = optrace_reshape(value, count, runs);
    while (count--)
        if (is_summed[count])
            value = optrace_sum(value, count);
    return optrace_reshape(value, shape->rank, kept);
}

optrace_tensor ot_fit_shape(optrace_tensor value, const struct geometry *shape)
{
    if (ot_failed() || ot_shapes_equal(geometry_of(value), shape))
        return value;
    return optrace_expand(sum_to(value, shape), shape->rank, shape->shape);
}

optrace_tensor ot_fit_form(struct context *context, optrace_tensor value, const struct form *form)
{
    optrace_dtype dtype = ot_gradient_dtype(context, form);
    if (!ot_failed() && !tensor_of(value)->storage)
        value = optrace_cast(value, dtype);
    value = ot_fit_shape(value, &form->geometry);
    if (!ot_failed() && tensor_of(value)->dtype != dtype)
        value = optrace_cast(value, dtype);
    if (!ot_failed() && form->runtime && tensor_of(value)->storage->runtime != form->runtime)
        value = optrace_to_device(value, ot_runtime_id(form->runtime));
    return ot_failed() ? NO_TENSOR : value;
}

bool ot_check_broadcasts(optrace_tensor value, const char *role, const struct geometry *shape)
{
    struct geometry expanded = *geometry_of(value);
    return ot_geometry_expand(&expanded, shape->rank, shape->shape) ||
           ot_fail_with_hint(FAIL_SHAPE, "give it the shape of the tensor that it belongs to",
                             "the %s has the shape %s, which does not broadcast to %s", role,
                             SHAPE_OF(*geometry_of(value)), SHAPE_OF(*shape));
}
