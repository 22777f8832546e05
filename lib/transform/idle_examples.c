#include "transform/idle_examples.h"

#include "transform/batch.h"

static bool is_from_outside(const struct context *context, const struct example_mask *mask,
                            optrace_tensor tensor)
{
    struct level *level = context->ambient.level;
    /* The levels outside the mask's work on whole batches, which have been through this. */
    if (!level || level->depth < mask->depth)
        return false;
    for (; level; level = level->outer)
        if (level->rules->kind == LEVEL_BATCH && is_batched_in((struct batch *)level, tensor) &&
            ot_mirror_find((struct mirrored_level *)level, tensor_of(tensor))->birth < mask->birth)
            return true;
    return false;
}

bool ot_has_idle_examples(const struct context *context, optrace_tensor tensor)
{
    const struct example_mask *mask = context->example_mask;
    while (mask && !is_from_outside(context, mask, tensor))
        mask = mask->outer;
    return mask;
}

/* What the value is for the first example whose truth holds, as a constant. */
static optrace_tensor first_active(struct context *context, optrace_tensor value,
                                   optrace_tensor truth)
{
    struct level *innermost = context->ambient.level;
    value = optrace_detach(value);
    for (struct level *level = innermost; level && !ot_failed(); level = level->outer) {
        struct batch *batch = (struct batch *)level;
        context->ambient.level = level->outer;
        if (level->rules->kind != LEVEL_BATCH ||
            !(is_batched_in(batch, truth) || is_batched_in(batch, value)))
            continue;
        optrace_tensor truths = ot_whole_batch(context, batch, truth);
        optrace_tensor first = optrace_argmax(optrace_cast(truths, OPTRACE_I32), 0);
        value = ot_whole_batch(context, batch, value);
        value = optrace_squeeze(optrace_index_select(value, 0, first), 0);
        truth = optrace_squeeze(optrace_any(truths, 0), 0);
    }
    context->ambient.level = innermost;
    return value;
}

optrace_tensor ot_replace_idle_examples(struct context *context, optrace_tensor tensor)
{
    const struct example_mask *mask = context->example_mask;
    if (!mask || ot_failed())
        return tensor;
    bool replaces = is_from_outside(context, mask, tensor);
    context->example_mask = mask->outer;
    tensor = ot_replace_idle_examples(context, tensor);
    if (replaces) {
        optrace_tensor truth = optrace_reshape(
            optrace_cast(ot_replace_idle_examples(context, mask->predicate), OPTRACE_BOOL), 0,
            NULL);
        tensor = optrace_where(truth, tensor, first_active(context, tensor, truth));
    }
    context->example_mask = mask;
    return tensor;
}
