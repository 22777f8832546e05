#include "callback/native_call.h"

#include "callback/callback.h"
#include "runtime/workspace.h"

static bool call_with_queue(void *native_queue, const void *bound)
{
    const struct bound_call *call = bound;
    const struct backend *backend = call->queue->runtime->backend;
    optrace_argument arguments[MAX_KERNEL_PARAMETERS];
    for (int i = 0; i < call->kernel->signature.argument_count; i++) {
        const struct bound_argument *argument = &call->arguments[i];
        arguments[i] = ot_public_argument(argument);
        if (!argument->block)
            continue;
        size_t offset = argument->byte_offset;
        arguments[i].data = backend->native_buffer(argument->block->buffer, &offset);
        arguments[i].offset = offset / (size_t)dtype_bytes(argument->dtype);
    }
    return ot_call_back(call->kernel, (optrace_invocation){.backend = backend->name,
                                                           .stream = native_queue,
                                                           .arguments = arguments});
}

bool ot_run_native_call(const struct bound_call *call)
{
    struct queue *queue = call->queue;
    if (call->watched &&
        !ot_await_taint(queue, call->watched->operands, ot_workspace.flow.last_earlier_serial))
        return false;
    return queue->runtime->backend->call_native(queue->backend_queue, call_with_queue, call);
}
