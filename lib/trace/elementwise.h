/* Most calls are pointwise ops and copies. Where there is a device, these record one as
 * ot_tensor_new and context_take would, but without a request and a handler in between. */
#ifndef OT_TRACE_ELEMENTWISE_H
#define OT_TRACE_ELEMENTWISE_H

#include "trace/context.h"

struct pointwise_call {
    enum op op;
    optrace_dtype work, result; /* what the operands are converted to, and what comes out */
    int operand_count, rank;
    struct tensor *const *operands;
    const int64_t *shape;
};

struct tensor *ot_record_pointwise(struct context *context, const struct pointwise_call *call);
void ot_record_copy(struct context *context, const struct tensor *dst, const struct tensor *src);

#endif
