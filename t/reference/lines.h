/* The reference interpreter's scans, sorts and searches. */
#ifndef T_REFERENCE_LINES_H
#define T_REFERENCE_LINES_H

#include "reference/ops.h"

enum ref_line_op {
    REF_cumsum,
    REF_cumprod,
    REF_cummax,
    REF_cummin,
    REF_logcumsumexp,
    REF_sort, /* this and the next take whether they descend */
    REF_argsort,
    REF_top_values, /* these two take k */
    REF_top_indices,
    REF_searchsorted, /* it takes `right`, and has the values as its second operand */
    REF_LINE_OPS,
    REF_SCANS = REF_sort
};

extern const char *const ref_line_op_names[REF_LINE_OPS];

struct ref_tensor ref_line_op(enum ref_line_op op, const struct ref_tensor *operands, int axis,
                              int64_t option);

#endif
