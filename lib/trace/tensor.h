/* What a tensor handle stands for: a view of a storage, or a number on the host. */
#ifndef OT_TRACE_TENSOR_H
#define OT_TRACE_TENSOR_H

#include "core/dtype.h"
#include "core/geometry.h"
#include "runtime/storage.h"

struct context;

struct tensor {
    optrace_tensor handle;
    optrace_dtype dtype;
    uint32_t view;           /* its index in its storage's recorder, or NO_INDEX */
    uint8_t dynamic_axes;    /* a bit for each that optrace_mark_dynamic has named */
    struct storage *storage; /* null for a scalar, which is f64, i64 or bool */
    uint64_t alias_set;      /* or 0; see alias_set_of */
    union number value;
    struct geometry geometry;
};

/* Each has a new handle, which the innermost owning scope holds. The shape has been checked. */
struct tensor *ot_tensor_new(struct context *context, optrace_dtype dtype, int rank,
                             const int64_t *shape);
struct tensor *ot_tensor_new_view(struct context *context, const struct tensor *base,
                                  const struct geometry *geometry);
struct tensor *ot_tensor_new_on(struct context *context, struct storage *storage,
                                optrace_dtype dtype, const struct geometry *geometry);
struct tensor *ot_tensor_new_scalar(struct context *context, optrace_dtype dtype,
                                    union number value);
/* Frees its handle too. Takes null. */
void ot_tensor_free(struct tensor *tensor);

static inline optrace_tensor handle_of(const struct tensor *tensor)
{
    return tensor ? tensor->handle : (optrace_tensor){0};
}

/* Names the tensors that transforms treat as views of one another. They are those of one storage,
 * unless optrace_detach or the like has set some apart. */
static inline uint64_t alias_set_of(const struct tensor *tensor)
{
    if (tensor->alias_set)
        return tensor->alias_set;
    return tensor->storage ? (uintptr_t)tensor->storage : tensor->handle.id;
}

static inline bool tensor_is_empty(const struct tensor *tensor)
{
    return geometry_elements(&tensor->geometry) == 0;
}

/* A Python float counts as the default float dtype, however exactly it is held. */
static inline optrace_dtype tensor_nominal_dtype(const struct tensor *tensor)
{
    return !tensor->storage && tensor->dtype == OPTRACE_F64 ? OPTRACE_F32 : tensor->dtype;
}

#endif
