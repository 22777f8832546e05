/* optrace_backward, for any number of results. */
#ifndef OT_TRANSFORM_BACKWARD_H
#define OT_TRANSFORM_BACKWARD_H

#include "transform/sweep.h"

struct backward_call {
    uint32_t count;
    const optrace_tensor *results, *seeds; /* a null seed stands for ones */
    bool is_last; /* the scope ends next, so nothing will differentiate the gradients there */
};

/* The innermost one, or null after an error. */
struct tape *ot_tape_to_differentiate(const struct context *context);
/* Checks a result and the value of its seed, which may be null. */
bool ot_find_seed(struct tape *tape, optrace_tensor result, optrace_tensor value,
                  struct seed *seed);

/* A whole call, which a script can make again. */
void ot_backward_from(const struct backward_call *call, optrace_tensor *gradients);

#endif
