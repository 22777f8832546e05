#include "kernel/definition.h"

#include "core/memory.h"

static void destroy(struct callee *callee)
{
    struct user_kernel *kernel = kernel_of_callee(callee);
    ot_signature_release(&kernel->signature);
    for (int dialect = 0; dialect < DIALECT_COUNT; dialect++) {
        ot_free(kernel->sources[dialect]);
        ot_includes_release(&kernel->includes[dialect]);
    }
    ot_free(kernel);
}

struct user_kernel *ot_kernel_new(const char *signature)
{
    struct user_kernel *kernel = ot_alloc_zeroed(1, sizeof *kernel);
    if (!kernel)
        return NULL;
    ot_callee_init(&kernel->callee, destroy);
    kernel->callee.name = kernel->signature.name.string;
    if (!signature || ot_signature_read(&kernel->signature, signature))
        return kernel;
    destroy(&kernel->callee);
    return NULL;
}
