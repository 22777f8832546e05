/* What every transform does with tensors: keep one without a handle, view its memory in any way,
 * and bring a value to another tensor's form. */
#ifndef OT_TRANSFORM_TENSORS_H
#define OT_TRANSFORM_TENSORS_H

#include "api/call.h"
#include "trace/level.h"

#define NO_TENSOR ((optrace_tensor){0})

/* A tensor that no scope frees. It is empty when zeroed. */
struct held_tensor {
    struct tensor tensor; /* has no handle, and always an alias set */
    uint32_t logged;      /* a scalar's number in the thread's scalar log, or NO_INDEX */
};

/* All that a gradient shares with its tensor. */
struct form {
    struct geometry geometry;
    struct runtime *runtime; /* null for a scalar */
    optrace_dtype dtype;
};

static inline const struct geometry *geometry_of(optrace_tensor handle)
{
    return &tensor_of(handle)->geometry;
}

static inline bool tensor_is_float(const struct tensor *tensor)
{
    return dtype_is_float(tensor->dtype);
}

static inline struct form form_of(const struct tensor *tensor)
{
    return (struct form){tensor->geometry, tensor->storage ? tensor->storage->runtime : NULL,
                         tensor->dtype};
}

static inline bool is_held(const struct held_tensor *held)
{
    return held->tensor.alias_set;
}

/* Replaces what was held. */
void ot_hold(struct context *context, struct held_tensor *held, const struct tensor *tensor);
void ot_let_go(struct held_tensor *held);
/* These give new handles. */
optrace_tensor ot_held_handle(struct context *context, const struct held_tensor *held);
optrace_tensor ot_strided_view(struct context *context, const struct tensor *tensor,
                               const struct geometry *geometry);
/* A fake tensor in an alias set of its own, on as much storage as its geometry reaches. */
optrace_tensor ot_placeholder(struct context *context, const struct form *form);

/* One past the highest offset, or the first offset if there are no elements. */
int64_t ot_geometry_end(const struct geometry *geometry);

/* A scalar's gradient is a tensor of rank 0, and f32 where the device has no f64. */
optrace_dtype ot_gradient_dtype(const struct context *context, const struct form *form);
optrace_tensor ot_zeros_of_form(struct context *context, const struct form *form);
/* Sums over the axes that the shape lacks or has as 1, and expands those that the value has as 1.
 */
optrace_tensor ot_fit_shape(optrace_tensor value, const struct geometry *shape);
/* Also converts it, and moves it to the form's device, whose stream then becomes the current one.
 */
optrace_tensor ot_fit_form(struct context *context, optrace_tensor value, const struct form *form);
/* Fails unless a seed or a tangent broadcasts to the tensor that it belongs to. */
bool ot_check_broadcasts(optrace_tensor value, const char *role, const struct geometry *shape);

#endif
