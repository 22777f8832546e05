/* The public device ops, and copies from one device to another. */
#include "api/call.h"

#include "core/fork.h"

#include <string.h>

static struct runtime *runtime_named(const struct context *context, const char *device)
{
    bool is_real = context->ambient.handler->has_device;
    struct runtime *runtime = ot_find_runtime(device, is_real);
    return runtime && (!is_real || runtime_ready(runtime)) ? runtime : NULL;
}

optrace_scope ot_op_enter_device(struct context *context, const char *device)
{
    struct runtime *runtime = runtime_named(context, device);
    struct scope *scope = runtime ? ot_scope_enter(context, false) : NULL;
    if (scope)
        ot_switch_stream(context, ot_current_stream_on(context, runtime));
    return (optrace_scope){scope ? scope->id : 0};
}

const char *ot_op_current_device(void)
{
    return ot_runtime_id(current_runtime(current_context()));
}

const char *ot_op_device_of(struct tensor *t)
{
    return t->storage ? ot_runtime_id(t->storage->runtime) : ot_op_current_device();
}

int ot_op_device_count(const char *backend)
{
    if (strcmp(backend, "opencl") != 0 && strcmp(backend, "cuda") != 0)
        ot_fail_with_hint(FAIL_ARGUMENT, "pass \"opencl\" or \"cuda\"",
                          "there is no back end '%.80s'", backend);
    struct text why_none = {0};
    int count = 0;
    for (const struct backend *const *known = ot_backends; *known; known++) {
        if (strcmp((*known)->name, backend) != 0)
            continue;
        ot_fork_note_driver();
        count = (*known)->count_devices(&why_none);
    }
    ot_text_release(&why_none);
    return count;
}

void ot_op_send_across(struct context *context, struct tensor *src, struct stream *receiver)
{
    context_take(context, &(struct request){.op = OP_SEND_ACROSS,
                                            .dtype = src->dtype,
                                            .is_opaque = true,
                                            .operand_count = 1,
                                            .operands = &src,
                                            .waited_on = receiver});
}

void ot_op_receive_across(struct context *context, struct tensor *dst)
{
    context_take(context, &(struct request){.op = OP_RECEIVE_ACROSS,
                                            .dtype = dst->dtype,
                                            .is_opaque = true,
                                            .result_count = 1,
                                            .results = &dst});
}

/* Both are row-major, with one dtype and size. Each device's current stream does its own half. */
static void transfer(struct context *context, struct tensor *dst, struct tensor *src)
{
    if (!ot_move_call(context, src->storage->runtime))
        return;
    struct stream *sender = context->ambient.stream;
    struct stream *receiver = ot_current_stream_on(context, dst->storage->runtime);
    ot_op_send_across(context, src, receiver);
    if (ot_failed() || !ot_move_call(context, dst->storage->runtime))
        return;
    ot_op_wait_stream(context, receiver, sender);
    if (!ot_failed())
        ot_op_receive_across(context, dst);
}

void ot_copy_across(struct context *context, struct tensor *dst, struct tensor *src)
{
    if (tensor_is_empty(dst))
        return;
    struct tensor *packed = NULL, *arrival = NULL;
    if (!ot_geometry_is_row_major(&src->geometry) && ot_move_call(context, src->storage->runtime))
        src = packed = ot_converted(context, src, src->dtype, &src->geometry);
    bool fits = src && dst->dtype == src->dtype && ot_geometry_is_row_major(&dst->geometry) &&
                geometry_elements(&dst->geometry) == geometry_elements(&src->geometry);
    if (src && !fits && !ot_failed() && ot_move_call(context, dst->storage->runtime))
        arrival = ot_tensor_new(context, src->dtype, src->geometry.rank, src->geometry.shape);
    if (src && !ot_failed())
        transfer(context, arrival ? arrival : dst, src);
    if (arrival && !ot_failed())
        ot_op_copy(context, dst, arrival);
    ot_tensor_free(packed);
    ot_tensor_free(arrival);
}

optrace_tensor ot_op_to_device(struct context *context, struct tensor *a, const char *device)
{
    struct runtime *runtime = runtime_named(context, device);
    struct tensor *copy =
        runtime && ot_move_call(context, runtime)
            ? ot_tensor_new(context, tensor_nominal_dtype(a), a->geometry.rank, a->geometry.shape)
            : NULL;
    if (copy)
        ot_op_copy(context, copy, a);
    return handle_of(copy);
}
