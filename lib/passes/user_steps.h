/* The plan's steps for the user's kernels and calls. */
#ifndef OT_PASSES_USER_STEPS_H
#define OT_PASSES_USER_STEPS_H

#include "passes/passes.h"

/* `known_kernels` finds the plan's kernels by a hash. */
bool ot_emit_user_step(struct compilation *compilation, const struct node *node,
                       struct index_map *known_kernels);

#endif
