#include "runtime/storage.h"

#include "core/recycler.h"

_Static_assert(sizeof(struct storage) <= RECYCLED_BYTES, "a storage fits in a recycled block");

struct storage *ot_storage_new(struct runtime *runtime, int64_t bytes, enum storage_state state,
                               unsigned references)
{
    struct storage *storage = recycler_take();
    if (storage)
        *storage = (struct storage){
            .references = references, .state = state, .bytes = bytes, .runtime = runtime};
    return storage;
}

static void give_block_back(struct storage *storage)
{
    bool is_safe = true;
    for (uint32_t i = 0; i < storage->unseen_users.count; i++) {
        struct lane *lane = storage->unseen_users.items[i]->lane;
        if (!lane)
            continue;
        /* Work that the library did not queue has no tick of its own. */
        lane_lock(lane);
        lane_advance(lane);
        is_safe = ot_block_use(storage->block, lane) && is_safe;
        lane_unlock(lane);
    }
    if (storage->history && !storage->block->spare_history) {
        ot_history_clear(storage->history);
        storage->block->spare_history = storage->history;
        storage->history = NULL;
    }
    if (is_safe)
        ot_block_give_back(storage->block);
    else
        ot_block_discard(storage->block);
}

void ot_storage_release(struct storage *storage)
{
    if (atomic_load_explicit(&storage->references, memory_order_acquire) > 1 &&
        atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    if (storage->block)
        give_block_back(storage);
    if (storage->history)
        ot_history_free(storage->history);
    if (storage->name || storage->unseen_users.items) {
        for (uint32_t i = 0; i < storage->unseen_users.count; i++)
            ot_stream_release(storage->unseen_users.items[i]);
        ARRAY_RELEASE(storage->unseen_users);
        ot_free(storage->name);
    }
    recycler_give(storage);
}

bool ot_storage_set_name(struct storage *storage, const char *name)
{
    char *copy = ot_duplicate_string(name);
    if (!copy)
        return false;
    latch_take(&storage->latch);
    ot_free(storage->name);
    storage->name = copy;
    latch_drop(&storage->latch);
    return true;
}

bool ot_storage_add_unseen_user(struct storage *storage, struct stream *stream)
{
    latch_take(&storage->latch);
    bool ok = false;
    for (uint32_t i = 0; i < storage->unseen_users.count; i++)
        ok |= storage->unseen_users.items[i] == stream;
    ok = ok || ARRAY_PUSH(storage->unseen_users, stream_retain(stream));
    latch_drop(&storage->latch);
    return ok;
}
