/* A backward pass over a tape. Each node's work runs on the node's stream, which first waits for
 * the streams that have computed its cotangents. */
#ifndef OT_TRANSFORM_SWEEP_H
#define OT_TRANSFORM_SWEEP_H

#include "transform/adjoint.h"
#include "transform/recompute.h"

struct sweep {
    struct context *context;
    struct tape *tape;
    ARRAY(struct adjoint) adjoints; /* by variable */
    struct recomputation recomputation;
    struct stream *home;            /* current at the start */
    ARRAY(struct stream *) streams; /* the others that it has used */
};

/* A view of a variable, and its gradient; with a null value, ones. */
struct seed {
    struct tape_operand target;
    optrace_tensor value;
};

/* Gives a new handle for the gradient of each watched tensor, through the nodes before `end`. The
 * current stream waits for them. Unless `is_taped`, the tape does not see the calls. */
void ot_differentiate(struct context *context, struct tape *tape, uint32_t end, uint32_t count,
                      const struct seed *seeds, bool is_taped, optrace_tensor *gradients);

/* For a node's kind that has added nodes to the tape, from `first` on: takes gradients through
 * those, and into the pass. */
void ot_sweep_through(struct sweep *sweep, uint32_t first, uint32_t count,
                      const optrace_tensor *results, const optrace_tensor *cotangents);

#endif
