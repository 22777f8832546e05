/* Defining and freeing the user's kernels and calls. */
#include "api/launch.h"

#include "api/call.h"
#include "callback/native_call.h"
#include "core/patience.h"
#include "emit/user_kernel.h"

/* Takes the caller's reference, after a failure too. The kernel may be null. */
static optrace_kernel kernel_handle(struct user_kernel *kernel)
{
    struct handle_slot *slot = ot_failed() ? NULL : ot_handle_new(HANDLE_KERNEL, kernel);
    if (!slot && kernel)
        ot_callee_release(&kernel->callee);
    return (optrace_kernel){slot ? handle_id(slot) : 0};
}

static bool check_dtypes(const struct signature *signature)
{
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (signature->parameters.items[i].takes_any_dtype)
            return ot_fail(FAIL_SIGNATURE, "a kernel's tensors need dtypes, and '%s' has none",
                           signature->parameters.items[i].name.string);
    return true;
}

static optrace_kernel define_from_source(const char *signature, const char *opencl,
                                         const char *cuda, bool is_portable)
{
    struct user_kernel *kernel = ot_kernel_new(signature);
    if (kernel && check_dtypes(&kernel->signature)) {
        kernel->has_source = true;
        kernel->is_portable = is_portable;
        if ((!opencl || ot_kernel_add_source(kernel, DIALECT_OPENCL, opencl)) && cuda)
            ot_kernel_add_source(kernel, DIALECT_CUDA, cuda);
    }
    return kernel_handle(kernel);
}

optrace_kernel ot_op_define_kernel(const char *signature, const char *opencl, const char *cuda)
{
    if (opencl || cuda)
        return define_from_source(signature, opencl, cuda, false);
    ot_fail(FAIL_ARGUMENT, "'opencl' and 'cuda' are both NULL");
    return (optrace_kernel){0};
}

optrace_kernel ot_op_define_portable_kernel(const char *signature, const char *source)
{
    return define_from_source(signature, source, source, true);
}

optrace_kernel ot_define_call(const char *signature, bool (*run)(const struct bound_call *call),
                              optrace_launch_callback *callback, void *user)
{
    struct user_kernel *kernel = ot_kernel_new(signature);
    if (kernel) {
        const struct signature *read = &kernel->signature;
        kernel->run = run;
        kernel->callback = callback;
        kernel->user = user;
        if (signature_has_group(read) || read->parameters.count > (uint32_t)read->argument_count)
            ot_fail(FAIL_SIGNATURE, "'%s' is a call, so it has no group and no local memory",
                    kernel->callee.name);
    }
    return kernel_handle(kernel);
}

optrace_kernel ot_op_define_native_call(const char *signature, optrace_launch_callback *callback,
                                        void *user)
{
    ot_outside_holds++;
    return ot_define_call(signature, ot_run_native_call, callback, user);
}

void ot_op_free_kernel(optrace_kernel kernel)
{
    struct user_kernel *object =
        kernel.id ? ot_handle_get(kernel.id, HANDLE_KERNEL, "kernel") : NULL;
    if (!object)
        return;
    ot_handle_retire(handle_slot_at(kernel.id));
    /* Its plans may hold the kernel, so it cannot wait for the last reference. */
    struct launch_derivative *derivative = atomic_exchange(&object->derivative, NULL);
    if (derivative)
        derivative->release(derivative);
    ot_callee_release(&object->callee);
}
