#include "runtime/call.h"

#include "runtime/workspace.h"

bool ot_run_call(const struct plan *plan, const struct plan_step *step,
                 const struct bindings *bindings)
{
    const struct plan_call *call = &plan->calls.items[step->subject];
    struct bound_call bound;
    bound.watched = ot_watched_call(plan, step->call);
    bound.kernel = kernel_of_callee(call->callee);
    bound.queue = queue_of(bindings, step->stream);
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
