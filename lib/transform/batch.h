/* The level of optrace_vmap. The body's tensors are placeholders with the shape of one example, and
 * each call on them becomes one call on whole batches. */
#ifndef OT_TRANSFORM_BATCH_H
#define OT_TRANSFORM_BATCH_H

#include "transform/mirror.h"

struct batch {
    struct mirrored_level mirrored;
    int64_t size;
};

/* The scope's subject is the batch. */
struct scope *ot_batch_begin(struct context *context, int64_t size);

/* A tensor for which the batch is axis 0 of `whole`. */
optrace_tensor ot_example_of(struct context *context, struct batch *batch, optrace_tensor whole);
/* The batch behind a tensor, along axis 0; one that is the same for all examples is expanded. The
 * level outside the batch must be the innermost. */
optrace_tensor ot_whole_batch(struct context *context, struct batch *batch, optrace_tensor example);

/* Gives each example a copy of memory that the body has made for all of them. For any other
 * memory it gives false, and sets no error. */
bool ot_give_each_a_copy(struct context *context, struct batch *batch, const struct tensor *view);

static inline bool is_batched_in(struct batch *batch, optrace_tensor tensor)
{
    return ot_mirror_follows(&batch->mirrored.level, tensor_of(tensor));
}

#endif
