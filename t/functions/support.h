/* What the tests of compiled functions share. */
#ifndef T_FUNCTIONS_SUPPORT_H
#define T_FUNCTIONS_SUPPORT_H

#include "conformance/support.h"

#include <stdlib.h>

#define TENSOR(t) ((optrace_value){.tensor = (t)})
#define NUMBER(value) TENSOR(optrace_scalar(value))
#define STREAM(s) ((optrace_value){.stream = (s)})
#define EVENT(e) ((optrace_value){.event = (e)})
#define SIZE(value) ((optrace_value){.sym = optrace_sym_const(value)})
#define VALUES(...) ((optrace_value[]){__VA_ARGS__})

/* A first call with some arguments traces or tries them, a second makes a shortcut, and a third
 * takes it. */
enum { TIERS = 3 };

/* Verifying runs a body on every call, which would spoil the counts. */
static inline void start_without_verifying(void)
{
    unsetenv("OPTRACE_VERIFY");
    start_on_device();
}

static inline optrace_function compile_skipping(const char *name, optrace_body *body, int inputs,
                                                int outputs)
{
    optrace_function f = optrace_compile(name, body, inputs, outputs);
    optrace_set_skip_body(f, true);
    return f;
}

/* Calls a function of one result through all its tiers. The result must hold the value each time.
 */
static inline bool gives(optrace_function f, const optrace_value *in, const void *config,
                         size_t config_bytes, float value)
{
    bool is_right = true;
    for (int tier = 0; tier < TIERS; tier++) {
        optrace_value out;
        optrace_call(f, in, &out, config, config_bytes);
        is_right = holds(out.tensor, value) && is_right;
        optrace_free(out.tensor);
    }
    return is_right;
}

#endif
