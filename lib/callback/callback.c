#include "callback/callback.h"

#include "core/patience.h"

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
