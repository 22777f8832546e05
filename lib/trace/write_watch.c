#include "trace/write_watch.h"

#include "order/region.h"
#include "trace/context.h"

static void find_region(struct region *region, const struct tensor *view)
{
    const struct geometry *geometry = &view->geometry;
    ot_region_of_view(region, dtype_bytes(view->dtype), geometry->offset, geometry->rank,
                      geometry->shape, geometry->strides);
}

void ot_watch_begin(struct write_watch *watch, const struct tensor *tensor)
{
    struct storage *storage = tensor->storage;
    if (!storage || tensor_is_empty(tensor))
        return;
    watch->storage = storage;
    find_region(&watch->region, tensor);
    latch_take(&storage->latch);
    watch->next = storage->watches;
    if (watch->next)
        watch->next->previous = watch;
    storage->watches = watch;
    latch_drop(&storage->latch);
}

/* Called with the latch. */
static void unlink_watch(const struct write_watch *watch)
{
    if (watch->previous)
        watch->previous->next = watch->next;
    else
        watch->storage->watches = watch->next;
    if (watch->next)
        watch->next->previous = watch->previous;
}

void ot_watch_end(struct write_watch *watch)
{
    if (!watch->storage)
        return;
    latch_take(&watch->storage->latch);
    if (!watch->is_written)
        unlink_watch(watch);
    latch_drop(&watch->storage->latch);
    *watch = (struct write_watch){0};
}

bool ot_watch_is_written(struct write_watch *watch, struct origin *writer)
{
    if (!watch->storage)
        return false;
    latch_take(&watch->storage->latch);
    bool is_written = watch->is_written;
    *writer = watch->writer;
    latch_drop(&watch->storage->latch);
    return is_written;
}

void ot_restore_version(struct context *context, struct scope *scope)
{
    (void)context;
    struct storage *storage = scope->subject;
    storage->version = scope->value;
    ot_storage_release(storage);
}

static bool preserves_version(const struct context *context, const struct storage *storage)
{
    for (uint32_t i = 0; i < context->scopes.count; i++)
        if (context->scopes.items[i].finish == ot_restore_version &&
            context->scopes.items[i].subject == storage)
            return true;
    return false;
}

void ot_watches_see_write(const struct context *context, struct storage *storage,
                          const struct tensor *view)
{
    if (!counts_writes_to(context, storage) || preserves_version(context, storage) ||
        (view && tensor_is_empty(view)))
        return;
    struct region written = {.run = storage->bytes};
    if (view)
        find_region(&written, view);
    latch_take(&storage->latch);
    for (struct write_watch *watch = storage->watches; watch; watch = watch->next) {
        if (!ot_regions_overlap(&watch->region, &written))
            continue;
        watch->is_written = true;
        watch->writer = context->origin;
        unlink_watch(watch);
    }
    latch_drop(&storage->latch);
}
