#include "trace/level.h"

struct scope *ot_scope_enter_level(struct context *context, struct level *level,
                                   void (*finish)(struct context *context, struct scope *scope))
{
    struct scope *scope = ot_scope_enter(context, false);
    if (!scope)
        return NULL;
    scope->subject = level;
    scope->finish = finish;
    level->outer = context->ambient.level;
    level->depth = context->scopes.count;
    context->ambient.level = level;
    return scope;
}

bool ot_is_transformed(const struct context *context, const struct tensor *tensor)
{
    struct level *level = context->ambient.level;
    while (level && !level_follows(context, level, tensor))
        level = level->outer;
    return level;
}

bool ot_is_batched(const struct context *context, const struct tensor *tensor)
{
    struct level *level = context->ambient.level;
    while (level && !(level->rules->kind == LEVEL_BATCH && level->rules->follows(level, tensor)))
        level = level->outer;
    return level;
}

uint64_t ot_new_alias_set(void)
{
    /* The top bit keeps these apart from addresses and handles, which serve as alias sets too. */
    static _Atomic uint64_t next = UINT64_C(1) << 63;
    return atomic_fetch_add_explicit(&next, 1, memory_order_relaxed);
}

void ot_separate_view(struct context *context, struct tensor *view, bool keeps_derivatives)
{
    const struct tensor before = *view;
    view->alias_set = ot_new_alias_set();
    for (struct level *level = context->ambient.level; level; level = level->outer) {
        if (level->rules->kind == LEVEL_BATCH ||
            (keeps_derivatives && !level_is_paused(context, level)))
            level->rules->join(level, &before, view);
        if (level->rules->see_separation)
            level->rules->see_separation(context, level, &before, view, keeps_derivatives);
    }
}

void ot_levels_see_new(struct context *context, const struct level *taker, optrace_tensor result)
{
    for (struct level *level = context->ambient.level; result.id && level != taker;
         level = level->outer)
        if (level->rules->see_new)
            level->rules->see_new(context, level, handle_slot_at(result.id)->object);
}

void ot_levels_see_view(struct context *context, optrace_tensor view)
{
    struct tensor *tensor = view.id ? handle_slot_at(view.id)->object : NULL;
    bool is_batched = false; /* then the levels further out may follow its whole batch */
    for (struct level *level = context->ambient.level; tensor && level; level = level->outer) {
        is_batched |= level->rules->kind == LEVEL_BATCH && level->rules->follows(level, tensor);
        if (!level->is_suspended && level_is_paused(context, level) &&
            (is_batched || level->rules->follows(level, tensor))) {
            ot_separate_view(context, tensor, true);
            return;
        }
    }
}

static bool follows_any(const struct context *context, struct level *level,
                        struct tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (level_follows(context, level, tensors[i]))
            return true;
    return false;
}

bool ot_levels_see_request(struct context *context, const struct request *request)
{
    for (struct level *level = context->ambient.level; level; level = level->outer)
        if (follows_any(context, level, request->operands, request->operand_count) ||
            follows_any(context, level, request->results, request->result_count))
            level->rules->see_request(context, level, request);
    return !ot_failed();
}

void ot_levels_release_unused(const struct context *context)
{
    for (struct level *level = context->ambient.level; level; level = level->outer)
        if (level->rules->release_unused)
            level->rules->release_unused(level);
}
