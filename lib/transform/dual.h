/* The level of a dual scope, which computes a tangent beside each result. */
#ifndef OT_TRANSFORM_DUAL_H
#define OT_TRANSFORM_DUAL_H

#include "transform/mirror.h"

/* Null if the tensor has none. */
optrace_tensor ot_tangent_at(struct context *context, struct level *level,
                             const struct tensor *tensor);
/* For a result in an alias set of its own. The tangent is copied, and may need fitting. */
void ot_set_tangent(struct context *context, struct level *level, const struct tensor *tensor,
                    optrace_tensor tangent);
/* For a view that has been written. A null tangent is zero. */
void ot_write_tangent(struct context *context, struct level *level, const struct tensor *view,
                      optrace_tensor tangent);

/* From cotangents of the outputs to gradients of the inputs. It is linear. */
typedef void linear_map(struct context *context, const void *subject,
                        const optrace_tensor *cotangents, optrace_tensor *gradients);

struct transposition {
    linear_map *pull_back;
    const void *subject;
    uint32_t input_count, output_count;
    const optrace_tensor *tangents; /* of the inputs; null where they are zero */
    const optrace_tensor *outputs;
};

/* Gives the outputs' tangents, by taking the gradient of the map. Nothing needs the values that the
 * map computes, so they are dead code. */
void ot_transpose_map(struct context *context, const struct transposition *transposition,
                      optrace_tensor *tangents);

#endif
