#include "trace/elementwise.h"

#include "trace/recording.h"
#include "trace/tensor_life.h"

static ALWAYS_INLINE bool add_node(struct context *context, enum op op, optrace_dtype work,
                                   int operand_count, const uint32_t *arguments)
{
    struct recorder *recorder = &context->recorder;
    struct node node = {.op = (uint16_t)op,
                        .dtype = (uint8_t)work,
                        .race_policy = (uint8_t)context->ambient.race_policy,
                        .stream = recording_stream(recorder, context->ambient.stream),
                        .operand_count = (uint16_t)operand_count,
                        .result_count = 1};
    recorder->key.is_deterministic |= context->ambient.is_deterministic;
    return recording_add_node(recorder, &node, arguments, &context->origin);
}

static ALWAYS_INLINE bool add_pointwise(struct context *context, const struct pointwise_call *call,
                                        int count, uint32_t result)
{
    uint32_t arguments[MAX_OPERANDS + 2];
#pragma GCC unroll 3
    for (int i = 0; i < count; i++) {
        arguments[i] =
            recording_operand(&context->recorder, call->operands[i], current_runtime(context));
        if (arguments[i] == NO_INDEX)
            return false;
    }
    arguments[count] = result;
    arguments[count + 1] = 0;
    return add_node(context, call->op, call->work, count, arguments);
}

static ALWAYS_INLINE struct tensor *record(struct context *context,
                                           const struct pointwise_call *call, int count, int rank)
{
    struct tensor *result = tensor_begin(context, call->result);
    if (!result)
        return NULL;
    int64_t elements = ot_geometry_row_major(&result->geometry, rank, call->shape);
    if (recording_add_storage(&context->recorder, result, current_runtime(context), rank,
                              elements)) {
        tensor_describe_storage(context, result, rank);
        if (!elements || add_pointwise(context, call, count, result->view))
            return result;
    }
    ot_tensor_free(result);
    return NULL;
}

/* The commonest counts and ranks get code with no loops. */
struct tensor *ot_record_pointwise(struct context *context, const struct pointwise_call *call)
{
    if (call->operand_count == 2 && call->rank == 1)
        return record(context, call, 2, 1);
    if (call->operand_count == 2 && call->rank == 2)
        return record(context, call, 2, 2);
    return record(context, call, call->operand_count, call->rank);
}

void ot_record_copy(struct context *context, const struct tensor *dst, const struct tensor *src)
{
    if (tensor_is_empty(dst))
        return;
    uint32_t from = recording_operand(&context->recorder, src, current_runtime(context));
    uint32_t to = from == NO_INDEX
                      ? NO_INDEX
                      : recording_operand(&context->recorder, dst, current_runtime(context));
    if (to != NO_INDEX)
        add_node(context, OP_COPY, dst->dtype, 1, (uint32_t[]){from, to});
}
