#include "transform/mirror.h"

struct mirror *ot_mirror_find(struct mirrored_level *level, const struct tensor *tensor)
{
    uint32_t index = index_map_find(&level->by_alias_set, alias_set_of(tensor));
    return index == NO_INDEX ? NULL : &level->mirrors.items[index];
}

static struct mirror *add_mirror(struct mirrored_level *level, const struct tensor *tensor)
{
    uint32_t *index = index_map_at(&level->by_alias_set, alias_set_of(tensor));
    if (!index || !ARRAY_PUSH(level->mirrors, (struct mirror){0}))
        return NULL;
    *index = level->mirrors.count - 1;
    return &level->mirrors.items[*index];
}

struct mirror *ot_mirror_for(struct mirrored_level *level, const struct tensor *tensor)
{
    uint32_t index = index_map_find(&level->by_alias_set, alias_set_of(tensor));
    return index == NO_INDEX ? add_mirror(level, tensor) : &level->mirrors.items[index];
}

static struct mirror *set_image(struct context *context, struct mirrored_level *level,
                                struct mirror *mirror, const struct tensor *tensor,
                                optrace_tensor image, int64_t offset)
{
    if (level->live.count >= level->next_release)
        ot_mirror_release_unused(&level->level);
    if (!mirror || !ARRAY_PUSH(level->live, (uint32_t)(mirror - level->mirrors.items)))
        return NULL;
    ot_hold(context, &mirror->image, tensor_of(image));
    mirror->anchor = tensor->storage ? storage_retain(tensor->storage) : NULL;
    mirror->birth = ot_new_alias_set();
    mirror->shift = geometry_of(image)->offset - offset;
    return mirror;
}

struct mirror *ot_mirror_new(struct context *context, struct mirrored_level *level,
                             const struct tensor *tensor, optrace_tensor image, int64_t offset)
{
    return ot_failed()
               ? NULL
               : set_image(context, level, add_mirror(level, tensor), tensor, image, offset);
}

struct mirror *ot_mirror_storage(struct context *context, struct mirrored_level *level,
                                 const struct tensor *tensor, optrace_tensor image)
{
    struct mirror *mirror =
        ot_failed() ? NULL
                    : set_image(context, level, ot_mirror_for(level, tensor), tensor, image, 0);
    if (mirror)
        ot_mirror_note_stream(context, mirror);
    return mirror;
}

void ot_mirror_note_stream(const struct context *context, struct mirror *mirror)
{
    if (mirror->stream)
        ot_stream_release(mirror->stream);
    mirror->stream = stream_retain(context->ambient.stream);
}

optrace_tensor ot_mirror_view(struct context *context, struct mirror *mirror, struct geometry view)
{
    struct stream *current = context->ambient.stream;
    if (mirror->stream && current != mirror->stream && current != mirror->waiter) {
        ot_op_wait_stream(context, current, mirror->stream);
        if (mirror->waiter)
            ot_stream_release(mirror->waiter);
        mirror->waiter = stream_retain(current);
    }
    view.offset += mirror->shift;
    return ot_strided_view(context, &mirror->image.tensor, &view);
}

bool ot_mirror_follows(struct level *level, const struct tensor *tensor)
{
    const struct mirror *mirror = ot_mirror_find((struct mirrored_level *)level, tensor);
    return mirror && is_held(&mirror->image);
}

void ot_mirror_join(struct level *level, const struct tensor *tensor, const struct tensor *alias)
{
    struct mirrored_level *mirrored = (struct mirrored_level *)level;
    const struct mirror *mirror = ot_mirror_for(mirrored, tensor);
    uint32_t *index = mirror ? index_map_at(&mirrored->by_alias_set, alias->alias_set) : NULL;
    if (index)
        *index = (uint32_t)(mirror - mirrored->mirrors.items);
}

static void release_mirror(struct mirror *mirror)
{
    ot_let_go(&mirror->image);
    if (mirror->anchor)
        ot_storage_release(mirror->anchor);
    if (mirror->stream)
        ot_stream_release(mirror->stream);
    if (mirror->waiter)
        ot_stream_release(mirror->waiter);
    *mirror = (struct mirror){0};
}

void ot_mirror_release_unused(struct level *level)
{
    struct mirrored_level *mirrored = (struct mirrored_level *)level;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < mirrored->live.count; i++) {
        struct mirror *mirror = &mirrored->mirrors.items[mirrored->live.items[i]];
        const struct storage *anchor = mirror->anchor;
        /* The recorder holds what it is yet to compute. */
        if (anchor && anchor->references == (anchor->state == STORAGE_PENDING ? 2U : 1U))
            release_mirror(mirror);
        else
            mirrored->live.items[kept++] = mirrored->live.items[i];
    }
    mirrored->live.count = kept;
    mirrored->next_release = kept + kept / 4 + 2;
}

static void finish_level(struct context *context, struct scope *scope)
{
    (void)context;
    struct mirrored_level *level = scope->subject;
    for (uint32_t i = 0; i < level->mirrors.count; i++)
        release_mirror(&level->mirrors.items[i]);
    ot_index_map_release(&level->by_alias_set);
    ARRAY_RELEASE(level->mirrors);
    ARRAY_RELEASE(level->live);
    ot_index_map_release(&level->separations_by_alias_set);
    ARRAY_RELEASE(level->separations);
    ot_free(level);
}

bool ot_is_in_dual_scope(const struct context *context)
{
    for (uint32_t i = 0; i < context->scopes.count; i++) {
        const struct scope *scope = &context->scopes.items[i];
        if (scope->finish == finish_level &&
            ((const struct level *)scope->subject)->rules->kind == LEVEL_DUAL)
            return true;
    }
    return false;
}

struct scope *ot_mirrored_level_begin(struct context *context, const struct level_rules *rules,
                                      size_t bytes)
{
    struct level *level = ot_failed() ? NULL : ot_alloc_zeroed(1, bytes);
    if (!level)
        return NULL;
    level->rules = rules;
    struct scope *scope = ot_scope_enter_level(context, level, finish_level);
    if (!scope)
        ot_free(level);
    return scope;
}
