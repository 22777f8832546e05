/* Any op's arguments and result as plain data, for code that is driven by the op table. */
#ifndef OT_API_OP_VALUE_H
#define OT_API_OP_VALUE_H

#include "core/op.h"

#include <optrace.h>
#include <stddef.h>
#include <stdint.h>

/* One for each parameter in the table, whose type says which member is set. */
union op_value {
    uint64_t handle;
    int64_t whole; /* enums and bools too */
    double real;
    const char *string;
    optrace_tensor *result; /* where the call puts one of several */
    struct {
        void *items; /* of the C parameter's own type */
        size_t count;
    } list;
};

/* Generated. Each calls its op's public function; null if an argument is no plain data. */
typedef union op_value op_invoker(const union op_value *arguments);
extern op_invoker *const ot_op_invokers[OP_COUNT];

static inline bool type_is_handle(enum op_type type)
{
    return type == TYPE_TENSOR || type == TYPE_STREAM || type == TYPE_EVENT || type == TYPE_SCOPE;
}

static inline bool type_is_tensor_list(enum op_type type)
{
    return type == TYPE_TENSORS || type == TYPE_VIEWS_IN || type == TYPE_VIEWS_OUT;
}

static inline bool type_is_host_data(enum op_type type)
{
    return type == TYPE_BYTES_IN || type == TYPE_BYTES_OUT;
}

#endif
