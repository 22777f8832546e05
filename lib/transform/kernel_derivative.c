/* optrace_set_kernel_vjp. A launch counts as a function from its arguments to those it writes. */
#include "api/launch.h"
#include "function/capture.h"
#include "transform/custom.h"
#include "transform/tensors.h"

struct kernel_derivative {
    struct launch_derivative base;
    struct function *backward;
};

/* Gives the role of each argument, and the number of those that are written. */
static uint32_t find_roles(const struct signature *signature, enum parameter_role *roles)
{
    uint32_t written = 0;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        enum parameter_role role = signature->parameters.items[i].role;
        if (role != ROLE_LOCAL)
            *roles++ = role;
        written += (role & ROLE_OUT) != 0;
    }
    return written;
}

/* The argument as the launch finds it. */
static optrace_tensor old_value(const struct context *context, const struct tensor *argument,
                                enum parameter_role role, bool is_overwritten)
{
    if (role == ROLE_OUT && !ot_is_transformed(context, argument))
        return optrace_expand(optrace_zeros(argument->dtype, 0, NULL), argument->geometry.rank,
                              argument->geometry.shape);
    return is_overwritten ? optrace_clone(argument->handle) : argument->handle;
}

static void launch(struct context *context, struct user_kernel *kernel, int rank,
                   const int64_t *grid, struct tensor *const *arguments)
{
    uint32_t count = (uint32_t)kernel->signature.argument_count, written = 0;
    bool is_followed = false, is_batched = false;
    for (uint32_t i = 0; i < count; i++) {
        is_followed |= ot_is_transformed(context, arguments[i]);
        is_batched |= ot_is_batched(context, arguments[i]);
    }
    /* The user's backward runs its body on each replay, so there is no shortcut. */
    if (context->observer)
        capture_of(context)->script->needs_host = true;
    if (!is_followed || is_batched) {
        ot_launch(context, kernel, rank, grid, arguments);
        return;
    }
    if (!ot_owner_begin(context))
        return;
    enum parameter_role roles[MAX_KERNEL_PARAMETERS] = {ROLE_SCALAR};
    optrace_tensor values[2 * MAX_KERNEL_PARAMETERS] = {{0}};
    find_roles(&kernel->signature, roles);
    for (uint32_t i = 0; i < count; i++) {
        bool is_overwritten = false;
        for (uint32_t k = 0; arguments[i]->storage && k < count; k++)
            is_overwritten |= roles[k] & ROLE_OUT && arguments[k]->storage == arguments[i]->storage;
        values[i] = old_value(context, arguments[i], roles[i], is_overwritten);
        if (roles[i] & ROLE_OUT)
            values[count + written++] = arguments[i]->handle;
    }
    struct level *innermost = context->ambient.level;
    context->ambient.level = NULL;
    bool has_launched = !ot_failed() && ot_launch(context, kernel, rank, grid, arguments);
    context->ambient.level = innermost;
    if (has_launched)
        ot_attach_writes(context, ((struct kernel_derivative *)kernel->derivative)->backward, count,
                         written, values);
    ot_owner_end(context);
}

static void release(struct launch_derivative *derivative)
{
    ot_function_release(((struct kernel_derivative *)derivative)->backward);
    ot_free(derivative);
}

void ot_op_set_kernel_vjp(struct context *context, struct user_kernel *kernel,
                          struct function *backward)
{
    (void)context;
    enum parameter_role roles[MAX_KERNEL_PARAMETERS];
    uint32_t count = (uint32_t)kernel->signature.argument_count;
    uint32_t written = find_roles(&kernel->signature, roles);
    if (!written || backward->inputs != count + 2 * written || backward->outputs != count)
        ot_fail_with_hint(FAIL_ARGUMENT,
                          "backward takes the arguments, the written ones again and their "
                          "cotangents, and gives a gradient for each argument",
                          "'%s' has %u arguments and writes %u, and backward has %u inputs and %u "
                          "outputs",
                          kernel->callee.name, count, written, backward->inputs, backward->outputs);
    struct kernel_derivative *derivative = ot_failed() ? NULL : ot_alloc(sizeof *derivative);
    if (!derivative)
        return;
    *derivative = (struct kernel_derivative){{launch, release}, function_retain(backward)};
    struct launch_derivative *none = NULL;
    if (atomic_compare_exchange_strong(&kernel->derivative, &none, &derivative->base))
        return;
    release(&derivative->base);
    ot_fail_with_hint(FAIL_ARGUMENT, "define the kernel again for another",
                      "'%s' has a derivative already", kernel->callee.name);
}
