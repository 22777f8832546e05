/* Checkpoints. At the end of one, a tape drops the saved tensors that its nodes can compute again,
 * and a backward pass makes those nodes' calls once more when it needs them. So the user's code
 * runs only once, and may use tensors that it was not given. */
#ifndef OT_TRANSFORM_RECOMPUTE_H
#define OT_TRANSFORM_RECOMPUTE_H

#include "transform/tape.h"

/* What one backward pass has computed again. Empty when zeroed, but for the tape. */
struct recomputation {
    struct tape *tape;
    struct held_tensor *values; /* by node */
    uint32_t value_count;
    uint32_t latest_checkpoint; /* plus 1 */
};

/* The tensor that an operand of the node has saved, on the node's stream, which is current. */
optrace_tensor ot_operand_value(struct context *context, struct recomputation *recomputation,
                                struct tape_node *node, uint32_t operand);
/* The arguments of an op's node, where the parameters in `reads` have their tensors and those in
 * `shapes` have placeholders. The handles lie in `tensors`, which has room for each input. */
void ot_restore_arguments(struct context *context, struct recomputation *recomputation,
                          struct tape_node *node, unsigned reads, unsigned shapes,
                          union op_value *arguments, optrace_tensor *tensors);
/* For when the pass has gone by a node. */
void ot_forget_recomputed(struct recomputation *recomputation, uint32_t node);
void ot_recomputation_release(struct recomputation *recomputation);

#endif
