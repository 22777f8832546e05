/* Launches of the user's kernels and calls. */
#ifndef OT_API_LAUNCH_H
#define OT_API_LAUNCH_H

#include "api/op_value.h"
#include "kernel/definition.h"
#include "trace/context.h"

optrace_kernel ot_define_call(const char *signature, bool (*run)(const struct bound_call *call),
                              optrace_launch_callback *callback, void *user);

/* Checks and records a launch. `arguments` has the count that the signature asks for. */
bool ot_launch(struct context *context, struct user_kernel *kernel, int rank, const int64_t *grid,
               struct tensor *const *arguments);

/* What optrace_set_kernel_vjp has given a kernel. */
struct launch_derivative {
    /* Takes the place of ot_launch inside a transform. */
    void (*launch)(struct context *context, struct user_kernel *kernel, int rank,
                   const int64_t *grid, struct tensor *const *arguments);
    void (*release)(struct launch_derivative *derivative);
};

/* The arguments of the opaque_call that stands for a launch in a file. They point into it. */
struct launch_accesses {
    union op_value arguments[4];
    optrace_tensor reads[MAX_KERNEL_PARAMETERS], writes[MAX_KERNEL_PARAMETERS];
};

/* `launch` holds the arguments of a launch that has succeeded. */
void ot_list_launch_accesses(const union op_value *launch, struct launch_accesses *accesses);

#endif
