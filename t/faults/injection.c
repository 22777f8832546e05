#include "faults/injection.h"

#include <stddef.h>
#include <string.h>

static _Thread_local struct {
    struct fault fault;
    int64_t calls;
    const char *first_failure;
} state;

void inject(struct fault fault)
{
    if (fault.source == DRIVER)
        intercept_drivers();
    state.fault = fault;
    state.calls = 0;
    state.first_failure = NULL;
}

const char *stop_injecting(void)
{
    state.fault.first = 0;
    return state.first_failure;
}

bool must_fail(enum fault_source source, const char *call)
{
    const struct fault *fault = &state.fault;
    if (!fault->first || fault->source != source || (fault->only && !strstr(call, fault->only)))
        return false;
    if (++state.calls == fault->first)
        state.first_failure = call;
    return state.calls == fault->first || (fault->stays && state.calls > fault->first);
}

bool fault_stays(void)
{
    return state.fault.stays;
}

/* The linker sends the library's allocations here. */
#define FAILING(name, parameters, arguments)                                 \
    void *real_##name parameters __asm__("__real_" #name);                   \
    void *failing_##name parameters __asm__("__wrap_" #name);                \
    void *failing_##name parameters                                          \
    {                                                                        \
        return must_fail(HOST_MEMORY, #name) ? NULL : real_##name arguments; \
    }

FAILING(malloc, (size_t bytes), (bytes))
FAILING(calloc, (size_t count, size_t size), (count, size))
FAILING(realloc, (void *memory, size_t bytes), (memory, bytes))
