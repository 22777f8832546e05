/* A tensor that a tape keeps for the backward pass. */
#ifndef OT_TRANSFORM_SAVED_H
#define OT_TRANSFORM_SAVED_H

#include "trace/write_watch.h"
#include "transform/tensors.h"

struct function;
struct tape_node;

struct saved_tensor {
    struct held_tensor held; /* empty if it is packed, or is to be computed again */
    struct write_watch watch;
    struct held_tensor placeholder; /* by which the tapes know one that is packed */
    struct tape_node *maker;        /* computes it again */
    struct function *unpack;        /* gives it back from the pieces */
    uint32_t piece_count;
    struct saved_tensor **pieces;
};

/* Null after an error. */
struct saved_tensor *ot_save(struct context *context, const struct tensor *tensor);
bool ot_saved_is_written(struct saved_tensor *saved);
/* Whether the thread has a hook that takes it. */
bool ot_may_pack(const struct context *context, const struct saved_tensor *saved);
/* Replaces the tensor by what that hook makes of it. */
void ot_pack(struct context *context, struct saved_tensor *saved);
/* Lets go of the memory. */
void ot_saved_drop(struct saved_tensor *saved);
/* Takes null. */
void ot_saved_free(struct saved_tensor *saved);
/* For one that has no maker. `saver` is the call that needs it. */
optrace_tensor ot_restore(struct context *context, struct saved_tensor *saved,
                          const struct form *form, struct origin saver);

/* Calls a function of the user's in the midst of a transform's own work, where no script and no
 * dump may see its calls. */
void ot_call_unobserved(struct context *context, struct function *function,
                        const optrace_tensor *in, optrace_tensor *out, const void *config,
                        size_t config_bytes);

#endif
