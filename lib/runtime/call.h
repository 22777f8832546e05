/* Runs the steps of a plan that call the user's functions. */
#ifndef OT_RUNTIME_CALL_H
#define OT_RUNTIME_CALL_H

#include "kernel/definition.h"
#include "runtime/flow.h"

struct bound_argument {
    optrace_dtype dtype;
    struct block *block; /* null for a scalar */
    size_t byte_offset;
    const struct geometry *geometry; /* the plan's; its offset means nothing here */
    union number value;
};

/* There is an argument for each parameter of the kernel's signature. The lane is locked. */
struct bound_call {
    struct user_kernel *kernel;
    struct lane *lane;
    struct origin origin;
    struct watched_run *watched; /* or null */
    struct bound_argument arguments[MOST_KERNEL_PARAMETERS];
};

bool ot_run_call(const struct plan *plan, const struct plan_step *step,
                 const struct bindings *bindings);

/* As a callback sees it, but for `data` and `offset`. It points into the geometry. */
optrace_argument ot_public_argument(const struct bound_argument *argument);
/* Calls the kernel's callback, and fails if that does. Meanwhile public calls do nothing.
 * It fills in the invocation's count, user and reason. */
bool ot_call_back(const struct user_kernel *kernel, optrace_invocation invocation);

bool ot_run_native_call(const struct bound_call *call);

#endif
