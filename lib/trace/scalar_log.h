/* Ops on scalars alone are computed on the host. While a function is replayed, this notes those
 * that depend on its arguments, so that later calls can repeat just them. */
#ifndef OT_TRACE_SCALAR_LOG_H
#define OT_TRACE_SCALAR_LOG_H

#include "core/index_map.h"
#include "core/op.h"
#include "trace/tensor.h"

/* Values are numbered: first the function's arguments, then the results of the steps. */
struct scalar_operand {
    uint32_t value; /* NO_INDEX for a constant */
    optrace_dtype dtype;
    union number constant;
};

struct scalar_step {
    enum op op;
    optrace_dtype dtype; /* that the op works in */
    int operand_count;
    struct scalar_operand operands[MAX_OPERANDS];
};

/* A value that a launch takes as an i32, and must fit one on each call. */
struct narrowed_scalar {
    uint32_t value;
    call_site launch;
};

struct scalar_log {
    uint32_t argument_count;
    ARRAY(struct scalar_step) steps;
    ARRAY(struct narrowed_scalar) narrowed;
    struct index_map values_by_handle;
    ARRAY(uint64_t) handles; /* the keys of that map */
};

/* Gives the step's result, and its dtype. `values` may be null if all operands are constants. */
union number ot_scalar_step_compute(const struct scalar_step *step, const union number *values,
                                    optrace_dtype *dtype);

bool ot_scalar_log_name(struct scalar_log *log, optrace_tensor handle, uint32_t value);
/* The number of the value that a scalar holds, or NO_INDEX. */
uint32_t ot_scalar_log_find(struct scalar_log *log, optrace_tensor handle);
void ot_scalar_log_release(struct scalar_log *log);

/* Each gives a new scalar, and notes it if the context has a log. */
struct tensor *ot_scalar_computed(struct context *context, enum op op, optrace_dtype dtype,
                                  struct tensor *const *operands);
struct tensor *ot_scalar_copied(struct context *context, const struct tensor *scalar);
/* Notes, if the context has a log, that the call takes this scalar as an i32. */
bool ot_scalar_narrowed(struct context *context, const struct tensor *scalar);

#endif
