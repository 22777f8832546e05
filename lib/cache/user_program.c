#include "cache/user_program.h"

#include "emit/user_source.h"

#include <stdio.h>
#include <string.h>

struct job {
    struct runtime *runtime;
    const char *source;
    uint64_t made_const;
};

static struct backend_program *build_with_const(const struct job *job, uint64_t chosen)
{
    struct text text = {0};
    ot_print_const_macros(job->made_const, chosen, &text);
    ot_text_add(&text, job->source);
    struct backend_program *program =
        text.failed ? NULL
                    : job->runtime->backend->build(job->runtime->device, ot_text_string(&text));
    ot_text_release(&text);
    return program;
}

/* As Clang, GCC and NVRTC put it. */
static bool tells_of_write(const char *log)
{
    static const char *const phrases[] = {"variable is not assignable", "with const-qualified type",
                                          " of read-only location", " in read-only object",
                                          "must be a modifiable lvalue"};
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(log, phrases[i]))
            return true;
    return false;
}

static bool check_parameter(const struct job *job, const struct signature *signature,
                            uint32_t index)
{
    struct backend_program *program = build_with_const(job, UINT64_C(1) << index);
    if (program) {
        job->runtime->backend->program_release(program);
        return true;
    }
    bool is_written = tells_of_write(ot_error_cause());
    char log[1024];
    snprintf(log, sizeof log, "%s", ot_error_cause());
    return ot_take_error(FAIL_COMPILE) &&
           (!is_written ||
            ot_fail_with_hint(FAIL_SIGNATURE, "declare it as 'inout' or 'out'",
                              "'%s' of '%s' is declared 'in', but the source writes it; with the "
                              "pointer const, %s",
                              signature->parameters.items[index].name.string,
                              signature->name.string, log));
}

/* C++ also refuses const where the source only hands the pointer to a function that lacks it. Such
 * a kernel is built as it was written. */
struct backend_program *ot_build_user_program(struct runtime *runtime,
                                              const struct user_kernel *kernel, const char *source)
{
    struct job job = {runtime, source, kernel->made_const[runtime->device->target.dialect]};
    struct backend_program *program = build_with_const(&job, job.made_const);
    if (program || !job.made_const || !ot_take_error(FAIL_COMPILE))
        return program;
    program = build_with_const(&job, 0);
    for (uint32_t i = 0; program && i < kernel->signature.parameters.count; i++) {
        if (job.made_const >> i & 1 && !check_parameter(&job, &kernel->signature, i)) {
            runtime->backend->program_release(program);
            return NULL;
        }
    }
    return program;
}
