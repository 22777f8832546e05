/* A batched matrix product c = a b, in the form that a BLAS library takes. */
#ifndef OT_CORE_PRODUCT_H
#define OT_CORE_PRODUCT_H

#include <optrace.h>

enum { PRODUCT_A, PRODUCT_B, PRODUCT_C, PRODUCT_MATRICES };

/* Strides count elements. */
struct matrix_layout {
    bool by_columns;     /* its columns are contiguous, and not its rows; never so for c */
    int32_t line_stride; /* from one contiguous line to the next; at least a line's length */
    int64_t batch_stride;
};

struct product_shape {
    /* Floats. If a and b have 16 bits, the sums are made in f32, and c has either dtype. */
    optrace_dtype dtypes[PRODUCT_MATRICES];
    int32_t batches, rows, columns, depth;
    struct matrix_layout layouts[PRODUCT_MATRICES];
};

#endif
