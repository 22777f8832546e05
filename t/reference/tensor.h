/* The reference interpreter's tensors, views and copies. Arguments are taken to be valid. */
#ifndef T_REFERENCE_TENSOR_H
#define T_REFERENCE_TENSOR_H

#include "reference/value.h"

/* The matmul views its operands with one more axis. */
enum { REF_MAX_RANK = OPTRACE_MAX_RANK + 1 };

struct ref_shape {
    int rank;
    int64_t sizes[REF_MAX_RANK];
};

#define SHAPE(...) \
    ((struct ref_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define RANK_0 ((struct ref_shape){0})

struct ref_tensor {
    struct ref_shape shape;
    int64_t strides[REF_MAX_RANK];
    int64_t offset;
    struct ref_value *storage;
    optrace_dtype dtype;
    bool is_view;   /* the storage is another tensor's */
    bool is_scalar; /* it promotes as a Python number */
};

/* Zeroed memory. It ends the test if there is none. */
void *ref_allocate(int64_t count, size_t size);

int64_t ref_count(struct ref_shape shape);
/* Broadcasts shape with other, in place. */
bool ref_broadcast(struct ref_shape *shape, struct ref_shape other);
/* Resolves a negative axis. */
int ref_axis(int64_t axis, int rank);

struct ref_tensor ref_empty(optrace_dtype dtype, struct ref_shape shape);
void ref_free(struct ref_tensor *t);
/* The element at a row-major position. */
struct ref_value *ref_at(const struct ref_tensor *t, int64_t position);
bool ref_repeats_elements(const struct ref_tensor *t);

struct ref_tensor ref_cast(struct ref_tensor a, optrace_dtype dtype);
void ref_copy(struct ref_tensor dst, struct ref_tensor src);
void ref_fill(struct ref_tensor dst, double value);
struct ref_tensor ref_arange(optrace_dtype dtype, double start, double stop, double step);

struct ref_tensor ref_narrow(struct ref_tensor a, int axis, int64_t start, int64_t length);
struct ref_tensor ref_slice(struct ref_tensor a, int axis, int64_t start, int64_t stop,
                            int64_t step);
struct ref_tensor ref_select(struct ref_tensor a, int axis, int64_t index);
struct ref_tensor ref_transpose(struct ref_tensor a, int axis0, int axis1);
struct ref_tensor ref_permute(struct ref_tensor a, const int64_t *order);
struct ref_tensor ref_reshape(struct ref_tensor a, struct ref_shape shape);
struct ref_tensor ref_expand(struct ref_tensor a, struct ref_shape shape);
struct ref_tensor ref_squeeze(struct ref_tensor a, int axis);
struct ref_tensor ref_unsqueeze(struct ref_tensor a, int axis);

#endif
