/* Which scope frees a handle. An owner lists the handles made in it, and at its end frees those
 * that are still live and have not been kept. */
#include "trace/tensor_life.h"

static struct handle_slot *live_slot(uint64_t id)
{
    return handle_find(id, handle_kind_of(id));
}

/* Drops the handles that have been freed by hand, so that a long-lived arena stays small. */
bool ot_make_room_to_own(struct context *context)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < context->owned.count; i++)
        if (!context->owned.items[i] || live_slot(context->owned.items[i]))
            context->owned.items[kept++] = context->owned.items[i];
    context->owned.count = kept;
    return ARRAY_RESERVE(context->owned, kept + 1);
}

bool ot_owner_begin(struct context *context)
{
    if (!ARRAY_PUSH(context->owned, 0))
        return false;
    context->owner_depth++;
    return true;
}

static ALWAYS_INLINE void free_slot(struct context *context, struct handle_slot *slot,
                                    enum handle_kind kind)
{
    void *object = slot->object;
    if (kind == HANDLE_TENSOR) {
        tensor_end(context, object, slot);
        return;
    }
    ot_handle_retire(slot);
    if (kind == HANDLE_STREAM)
        ot_stream_release(object);
    else
        ot_event_release(object);
}

void ot_owner_end(struct context *context)
{
    uint64_t *owned = context->owned.items;
    uint32_t first = context->owned.count;
    while (owned[first - 1])
        first--;
    uint32_t kept = first - 1;
    for (uint32_t i = first; i < context->owned.count; i++) {
        struct handle_slot *slot = live_slot(owned[i]);
        if (slot && slot->owner_depth == context->owner_depth)
            free_slot(context, slot, handle_kind_of(owned[i]));
        else if (slot && slot->owner_depth)
            owned[kept++] = owned[i];
    }
    context->owned.count = kept;
    context->owner_depth--;
}

static bool may_give_up(const struct context *context, const struct handle_slot *slot,
                        const char *deed)
{
    return !context->ambient.subgraph ||
           (slot->owner == context && slot->owner_depth >= context->ambient.subgraph) ||
           ot_fail_with_hint(
               FAIL_OUTER_CHANGE, "do that after the call",
               "a body of optrace_cond or optrace_while may not %s %s from an outer scope", deed,
               ot_handle_kind_name(handle_kind_of(handle_id(slot))));
}

bool ot_keep(struct context *context, uint64_t id)
{
    struct handle_slot *slot = live_slot(id);
    if (!slot || !slot->owner_depth || slot->borrowed)
        return true;
    if (!may_give_up(context, slot, "keep"))
        return false;
    if (slot->owner != context)
        return ot_fail_with_hint(FAIL_SCOPE_ORDER, "keep a handle on the thread that made it",
                                 "the handle belongs to a scope of another thread");
    slot->owner_depth--;
    return true;
}

void ot_free_handle(uint64_t id, enum handle_kind kind, const char *parameter)
{
    struct context *context = current_context();
    struct handle_slot *slot = handle_find(id, kind);
    if (!slot && id)
        ot_handle_refuse(id, kind, parameter);
    else if (slot && slot->borrowed)
        ot_fail(FAIL_BORROWED_HANDLE, "'%s' is borrowed from optrace_current_stream", parameter);
    else if (slot && may_give_up(context, slot, "free"))
        free_slot(context, slot, kind);
}
