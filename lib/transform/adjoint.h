/* The gradient with respect to an alias set's elements, while a backward pass runs. It is kept as a
 * list of terms, each for the elements of one view. Terms are added up only when some view's
 * gradient is asked for, so transposes and reshapes cost no copy and a slice no zeros. */
#ifndef OT_TRANSFORM_ADJOINT_H
#define OT_TRANSFORM_ADJOINT_H

#include "transform/tensors.h"

struct term;

/* Empty when zeroed. */
struct adjoint {
    ARRAY(struct term) terms;
};

/* The current stream has computed `value`, which has the view's shape. If another stream will take
 * it, an event lets that one wait for no later work. */
void ot_adjoint_add(struct context *context, struct adjoint *adjoint, const struct geometry *view,
                    optrace_tensor value, bool records_event);

enum adjoint_use {
    ADJOINT_READ,
    ADJOINT_LAST_READ, /* nothing will ask for these elements again */
    ADJOINT_CLEAR,     /* they become zero */
};

/* The gradient of a view, ready for the current stream; null where it is zero. */
optrace_tensor ot_adjoint_take(struct context *context, struct adjoint *adjoint,
                               const struct geometry *view, enum adjoint_use use);
void ot_adjoint_release(struct adjoint *adjoint);

#endif
