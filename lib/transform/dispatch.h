/* Sends a call to the level that it concerns. The generated wrappers come here. */
#ifndef OT_TRANSFORM_DISPATCH_H
#define OT_TRANSFORM_DISPATCH_H

#include "transform/tensors.h"

struct taken_call {
    optrace_tensor result;
    bool is_taken; /* if not, the wrapper goes on, and the levels see the op's own calls */
};

/* For a thread that has a level. The arguments have been checked. */
__attribute__((cold)) struct taken_call ot_transform_call(struct context *context, enum op op,
                                                          const union op_value *arguments);

/* The tensors that a parameter holds: none, one or a list. */
struct tensor_list {
    optrace_tensor *items;
    uint32_t count;
};

static inline struct tensor_list tensors_at(enum op op, const union op_value *arguments,
                                            int position)
{
    const union op_value *argument = &arguments[position];
    enum op_type type = ot_ops[op].parameters[position].type;
    if (type == TYPE_TENSOR)
        return (struct tensor_list){(optrace_tensor *)argument, argument->handle != 0};
    if (type_is_tensor_list(type))
        return (struct tensor_list){argument->list.items, (uint32_t)argument->list.count};
    return (struct tensor_list){0};
}

/* The position of the parameter that the op writes, or -1. */
static inline int written_position(enum op op)
{
    int position = ot_ops[op].parameter_count - 1;
    while (position >= 0 && ot_ops[op].parameters[position].use != USE_WRITE)
        position--;
    return position;
}

/* The result gets an alias set of its own, so that a level can know it and yet not keep its memory.
 */
static inline optrace_tensor invoke(enum op op, const union op_value *arguments)
{
    optrace_tensor result = {ot_failed() ? 0 : ot_op_invokers[op](arguments).handle};
    struct tensor *tensor = result.id ? handle_slot_at(result.id)->object : NULL;
    if (tensor && !tensor->alias_set)
        tensor->alias_set = ot_new_alias_set();
    return result;
}

/* A mask of the parameters whose elements the op uses, and that hold a tensor which the level
 * follows. */
unsigned ot_followed_parameters(struct level *level, enum op op, const union op_value *arguments);

/* A new handle for the same view or scalar, after ot_separate_view. */
optrace_tensor ot_separated(struct context *context, struct tensor *a, bool keeps_derivatives);

#endif
