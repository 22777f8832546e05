/* Under optrace_vmap, a branch or a round of a loop runs for all examples. Those that would not run
 * it read the values of one that would. Their own might give a bad index, or an infinite derivative
 * that would turn their zero gradient into NaN. */
#ifndef OT_TRANSFORM_IDLE_EXAMPLES_H
#define OT_TRANSFORM_IDLE_EXAMPLES_H

#include "transform/tensors.h"

/* Whether it has values for idle examples that the running branches must not see. */
bool ot_has_idle_examples(const struct context *context, optrace_tensor tensor);
/* Gives the same handle if it has none. Any other belongs to the caller's scope. */
optrace_tensor ot_replace_idle_examples(struct context *context, optrace_tensor tensor);

#endif
