/* Functions that are made of other functions. Their bodies make ordinary calls, so a script or a
 * dump holds them as it does the user's. */
#ifndef OT_TRANSFORM_FUNCTIONS_H
#define OT_TRANSFORM_FUNCTIONS_H

#include "function/function.h"

struct derived {
    struct closure closure;
    struct function *inner, *backward; /* the second may be null */
    uint32_t count;
    int numbers[]; /* positions of inputs, or an axis for each */
};

struct derivation {
    const char *name;
    optrace_body *body;
    uint32_t more_inputs, more_outputs;
    struct function *backward;
    uint32_t count;
    const int *numbers; /* null: zeros */
};

optrace_function ot_derive(struct context *context, struct function *f,
                           const struct derivation *derivation);

/* What a derived body begins with. From then on, its calls count as made by the function's caller.
 */
const struct derived *ot_begin_derived_body(const struct function_call *call);
void ot_call_inner(const struct function_call *call, const optrace_value *in, optrace_value *out);

#endif
