/* Binds the arguments of a step that is a call, and hands them to its kernel's `run`. */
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

/* There is an argument for each parameter of the kernel's signature. The queue is locked. */
struct bound_call {
    struct user_kernel *kernel;
    struct queue *queue;
    struct origin origin;
    struct watched_run *watched; /* or null */
    struct bound_argument arguments[MAX_KERNEL_PARAMETERS];
};

bool ot_run_call(const struct plan *plan, const struct plan_step *step,
                 const struct bindings *bindings);

#endif
