/* What the body of a function that the library makes needs. That body's config is the
 * function_call. */
#ifndef OT_FUNCTION_CLOSURE_H
#define OT_FUNCTION_CLOSURE_H

#include <optrace.h>

struct closure {
    void (*release)(struct closure *closure);
};

/* In function.c. The function, which is new, takes the closure over. */
void ot_function_set_closure(optrace_function f, struct closure *closure);
const struct closure *ot_closure_of_call(const void *call);

#endif
