/* For a level that keeps a second tensor beside each alias set that it follows: its tangent, or the
 * whole batch. The two lie alike in memory, so any view of the one gives the same view of the
 * other. */
#ifndef OT_TRANSFORM_MIRROR_H
#define OT_TRANSFORM_MIRROR_H

#include "transform/tensors.h"

struct mirror {
    struct held_tensor image; /* empty if the level does not follow the alias set */
    struct storage *anchor;   /* the alias set's own, held to learn when nothing else has it */
    int64_t shift;            /* from an offset in the alias set to that in the image */
    int64_t batch_stride;
    uint64_t birth; /* of the image, in the order of ot_new_alias_set */
    /* For an image that no op of the program's has made: the stream that did, and the latest that
     * has waited for it. */
    struct stream *stream, *waiter;
    bool is_made_inside;
};

/* How a view of an example left its alias set, as by optrace_detach. */
struct separation {
    uint64_t image_alias_set; /* that of its whole batch, or 0 until that is needed */
    uint32_t parent;          /* the separation of the alias set that it left, or NO_INDEX */
    uint32_t no_grad, inference;
    bool keeps_derivatives;
};

struct mirrored_level {
    struct level level;
    struct index_map by_alias_set;
    ARRAY(struct mirror) mirrors;
    ARRAY(uint32_t) live; /* those with an image */
    uint32_t next_release;
    struct index_map separations_by_alias_set; /* only a batch has any */
    ARRAY(struct separation) separations;
};

/* These are valid until a mirror is added. The first may give null, and the others do when memory
 * has run out. */
struct mirror *ot_mirror_find(struct mirrored_level *level, const struct tensor *tensor);
struct mirror *ot_mirror_for(struct mirrored_level *level, const struct tensor *tensor);
/* Gives the tensor's alias set a new mirror, in which the image's first element stands for the
 * element at `offset`. */
struct mirror *ot_mirror_new(struct context *context, struct mirrored_level *level,
                             const struct tensor *tensor, optrace_tensor image, int64_t offset);
/* The same for all of the tensor's storage, in the mirror that its alias set may already share. The
 * image is not ordered by the program's waits. */
struct mirror *ot_mirror_storage(struct context *context, struct mirrored_level *level,
                                 const struct tensor *tensor, optrace_tensor image);
/* Makes other streams wait for the current one before they use the image. */
void ot_mirror_note_stream(const struct context *context, struct mirror *mirror);
/* `view` is one of the alias set, or has a batch axis besides. */
optrace_tensor ot_mirror_view(struct context *context, struct mirror *mirror, struct geometry view);

/* For the level's rules. */
bool ot_mirror_follows(struct level *level, const struct tensor *tensor);
void ot_mirror_join(struct level *level, const struct tensor *tensor, const struct tensor *alias);
void ot_mirror_release_unused(struct level *level);

/* Also where the dual level is an inner one, which is out of sight while an outer one works. */
bool ot_is_in_dual_scope(const struct context *context);

/* `bytes` is the size of a struct that starts with the level, and is otherwise zeroed. */
struct scope *ot_mirrored_level_begin(struct context *context, const struct level_rules *rules,
                                      size_t bytes);

static inline int64_t storage_elements(const struct tensor *tensor)
{
    return tensor->storage->bytes / dtype_bytes(tensor->dtype);
}

#endif
