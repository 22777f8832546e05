/* The reference interpreter's ops that move, pool and resize elements. Each takes one tensor. */
#ifndef T_REFERENCE_SHAPE_H
#define T_REFERENCE_SHAPE_H

#include "reference/ops.h"

/* The integers of each are those of the library's function, unless a comment gives others. */
/* clang-format off */
#define REF_SHAPE_OPS(X) \
    X(unfold) X(diagonal) X(roll) X(flip) X(pad) X(pad_edge) X(pad_reflect) X(pad_wrap) X(tril) \
    X(triu) X(repeat)                    /* its counts are the sizes */ \
    X(reduce_axes)                       /* an enum ref_reduction, a bit for each axis, correction */ \
    X(max_pool) X(avg_pool)              /* the sizes are the window's; enum ref_pool_integer */ \
    X(resize_nearest) X(resize_bilinear)
/* clang-format on */

enum ref_shape_op {
#define SHAPE_OP(name) REF_##name,
    REF_SHAPE_OPS(SHAPE_OP)
#undef SHAPE_OP
};

/* The first three have a place for each of two axes. */
enum ref_pool_integer {
    POOL_STRIDE = 0,
    POOL_PADDING = 2,
    POOL_DILATION = 4,
    POOL_CEIL = 6,
    POOL_COUNTS_PADDING
};

extern const char *const ref_shape_op_names[];

/* `value` is what a constant pad adds. */
struct ref_tensor ref_shape_op(enum ref_shape_op op, struct ref_tensor a, const int64_t *integers,
                               struct ref_shape sizes, double value);

/* In images.c. */
struct ref_tensor ref_pool(enum ref_shape_op op, struct ref_tensor a, const int64_t *integers,
                           struct ref_shape window);
struct ref_tensor ref_resize(enum ref_shape_op op, struct ref_tensor a, const int64_t *integers);

#endif
