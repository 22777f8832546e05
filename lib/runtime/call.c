#include "runtime/call.h"

#include "runtime/workspace.h"

bool ot_run_call(const struct plan *plan, const struct plan_step *step,
                 const struct bindings *bindings)
{
    const struct plan_call *call = &plan->calls.items[step->subject];
    struct bound_call bound;
    bound.watched = ot_watched_call(plan, step->call);
    bound.kernel = kernel_of_callee(call->callee);
    bound.lane = lane_of(bindings, step->stream);
    bound.origin = bindings->calls.items[step->call];
    for (uint32_t i = 0; i < call->arguments.count; i++) {
        const struct plan_argument *planned = &call->arguments.items[i];
        struct bound_argument *argument = &bound.arguments[i];
        *argument =
            (struct bound_argument){.dtype = planned->dtype, .geometry = &planned->geometry};
        if (planned->buffer == NO_INDEX) {
            argument->dtype = bound.kernel->signature.parameters.items[i].dtype;
            argument->value = ot_number_convert(bindings->scalars.items[planned->source],
                                                planned->dtype, argument->dtype);
            continue;
        }
        int64_t offset =
            bindings->storages.items[planned->source].offset + planned->geometry.offset;
        argument->block = ot_workspace.blocks.items[planned->buffer];
        argument->byte_offset = (size_t)(offset * dtype_bytes(planned->dtype));
    }
    return bound.kernel->run(&bound);
}

optrace_argument ot_public_argument(const struct bound_argument *argument)
{
    const struct geometry *geometry = argument->geometry;
    optrace_argument shown = {.dtype = argument->dtype,
                              .rank = geometry->rank,
                              .shape = geometry->shape,
                              .strides = geometry->strides,
                              .numel = geometry_elements(geometry)};
    if (!argument->block) {
        shown.real = ot_number_convert(argument->value, argument->dtype, OPTRACE_F64).real;
        shown.integer = ot_number_convert(argument->value, argument->dtype, OPTRACE_I64).whole;
    }
    return shown;
}

bool ot_call_back(const struct user_kernel *kernel, optrace_invocation invocation)
{
    char reason[256] = "";
    invocation.count = kernel->signature.argument_count;
    invocation.user = kernel->user;
    invocation.reason = reason;
    invocation.reason_bytes = sizeof reason;
    struct call_state outer = ot_begin_callback();
    ot_outside_holds++;
    int result = kernel->callback(&invocation);
    ot_outside_holds--;
    ot_call = outer;
    return result == 0 || ot_fail(FAIL_CALLBACK, "the callback of '%s' gave %d%s%.255s",
                                  kernel->callee.name, result, *reason ? ": " : "", reason);
}

static bool call_with_queue(void *native_queue, const void *bound)
{
    const struct bound_call *call = bound;
    const struct backend *backend = call->lane->runtime->backend;
    optrace_argument arguments[MOST_KERNEL_PARAMETERS];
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
    struct lane *lane = call->lane;
    if (call->watched &&
        !ot_await_taint(lane, call->watched->operands, ot_workspace.flow.last_earlier_serial))
        return false;
    return lane->runtime->backend->call_native(lane->queue, call_with_queue, call);
}
