#include "api/call.h"

#include <stdio.h>

bool ot_composite_begin(struct context *context)
{
    return ot_owner_begin(context);
}

optrace_tensor ot_composite_end(struct context *context, optrace_tensor result)
{
    if (ot_failed())
        result.id = 0;
    ot_keep(context, result.id);
    ot_owner_end(context);
    return result;
}

void ot_clear_results(int count, optrace_tensor *const *results)
{
    for (int i = 0; i < count; i++)
        if (results[i])
            results[i]->id = 0;
}

optrace_status ot_call_end_with_results(struct context *context, int count,
                                        optrace_tensor *const *results)
{
    if (ot_call_end(context))
        return OPTRACE_OK;
    for (int i = 0; i < count; i++)
        if (results[i] && results[i]->id)
            ot_free_handle(results[i]->id, HANDLE_TENSOR, "result");
    ot_clear_results(count, results);
    return ot_call.status;
}

bool ot_check_dtype(optrace_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ||
           ot_fail_with_hint(FAIL_DTYPE, "pass one of " DTYPE_CONSTANTS_IN_WORDS, "%d is no dtype",
                             (int)dtype);
}

bool ot_check_pointer(const void *pointer, const char *parameter)
{
    return pointer || ot_fail(FAIL_ARGUMENT, "'%s' is NULL", parameter);
}

bool ot_check_race_policy(optrace_race_policy policy)
{
    return (unsigned)policy <= OPTRACE_RACES_OFF ||
           ot_fail(FAIL_ARGUMENT, "%d is no race policy", (int)policy);
}

bool ot_check_tensors(int count, const optrace_tensor *tensors, const char *parameter)
{
    if (count < 1)
        return ot_fail(FAIL_ARGUMENT, "count is %d, but at least one tensor is needed", count);
    if (!ot_check_pointer(tensors, parameter))
        return false;
    for (int i = 0; i < count; i++) {
        if (handle_find(tensors[i].id, HANDLE_TENSOR))
            continue;
        char name[64];
        snprintf(name, sizeof name, "%s[%d]", parameter, i);
        ot_handle_refuse(tensors[i].id, HANDLE_TENSOR, name);
        return false;
    }
    return true;
}

struct stream *ot_stream_or_current(struct context *context, optrace_stream stream,
                                    const char *parameter)
{
    return stream.id ? ot_handle_get(stream.id, HANDLE_STREAM, parameter) : context->ambient.stream;
}

struct tensor *ot_compute(struct context *context, struct request *request, optrace_dtype dtype,
                          int rank, const int64_t *shape)
{
    struct tensor *result = ot_tensor_new(context, dtype, rank, shape);
    request->result_count = 1;
    request->results = &result;
    bool ok = result && context_take(context, request);
    request->results = NULL;
    if (ok)
        return result;
    ot_tensor_free(result);
    return NULL;
}

/* The levels of transforms see only calls. */
static struct tensor *converted_by_calls(struct context *context, const struct tensor *a,
                                         optrace_dtype dtype, const struct geometry *shape)
{
    if (!ot_composite_begin(context))
        return NULL;
    optrace_tensor value = a->storage ? a->handle : optrace_cast(a->handle, dtype);
    if (!ot_shapes_equal(&a->geometry, shape))
        value = optrace_expand(value, shape->rank, shape->shape);
    value = ot_composite_end(context, optrace_cast(value, dtype));
    return value.id ? handle_slot_at(value.id)->object : NULL;
}

struct tensor *ot_converted(struct context *context, struct tensor *a, optrace_dtype dtype,
                            const struct geometry *shape)
{
    if (context->ambient.level && a->handle.id)
        return converted_by_calls(context, a, dtype, shape);
    struct request request = {.op = OP_COPY, .dtype = dtype, .operand_count = 1, .operands = &a};
    return ot_compute(context, &request, dtype, shape->rank, shape->shape);
}

optrace_tensor ot_autocast(optrace_tensor a)
{
    const struct ambient *ambient = &current_context()->ambient;
    optrace_dtype dtype = tensor_of(a)->dtype;
    bool rounds = ambient->autocasts && dtype != ambient->autocast_dtype &&
                  dtype_computed(dtype) == OPTRACE_F32;
    return rounds ? optrace_cast(a, ambient->autocast_dtype) : a;
}

optrace_tensor ot_narrowed(optrace_tensor result, optrace_tensor a)
{
    optrace_dtype dtype = tensor_of(a)->dtype;
    return dtype_is_encoded(dtype) && !current_context()->ambient.autocasts
               ? optrace_cast(result, dtype)
               : result;
}
