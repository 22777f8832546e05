/* Any bytes as a kernel's signature, which is their first line, and its source. */
#include "fuzz/target.h"

#include "emit/user_source.h"
#include "kernel/pointer_writes.h"

#include <string.h>

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static void rewrite(struct user_kernel *kernel, enum dialect_id dialect, const char *source)
{
    struct text out = {0};
    if (ot_user_source(
            kernel,
            &(struct source_variant){dialect, "k", 1, .watches_loops = dialect == DIALECT_OPENCL},
            &out))
        require(count_lines(strstr(ot_text_string(&out), "\n#line 1 ") + 1) ==
                    count_lines(source) + 2,
                "every line keeps its number");
    else
        require_clear_refusal();
    ot_text_release(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *signature = strndup((const char *)data, bytes);
    char *source = signature + strcspn(signature, "\n");
    if (*source)
        *source++ = '\0';
    struct user_kernel *kernel = ot_kernel_new(signature);
    if (kernel) {
        kernel->sources[DIALECT_OPENCL] = ot_duplicate_string(source);
        kernel->sources[DIALECT_CUDA] = ot_portable_to_cuda(source);
        if (!ot_check_in_pointers(&kernel->signature, source, true) ||
            !ot_choose_made_const(kernel, DIALECT_OPENCL))
            require_clear_refusal();
        rewrite(kernel, DIALECT_OPENCL, source);
        rewrite(kernel, DIALECT_CUDA, source);
        kernel->is_portable = true;
        rewrite(kernel, DIALECT_CUDA, source);
        ot_callee_release(&kernel->callee);
    } else {
        require_clear_refusal();
    }
    free(signature);
    return 0;
}
