#include "runtime/storage.h"

#include "runtime/drain.h"
#include "runtime/flow.h"
#include "runtime/queue_reuse.h"

_Static_assert(sizeof(struct storage) <= RECYCLED_BYTES, "a storage fits in a recycled block");

/* Work that the library did not queue has no tick of its own. */
static void note_unseen_uses(struct storage *storage)
{
    struct storage *root = storage_root(storage);
    for (uint32_t i = 0; i < storage->unseen_users.count; i++) {
        struct queue *queue = storage->unseen_users.items[i];
        queue_lock(queue);
        queue_advance(queue);
        latch_take(&root->latch);
        bool is_noted = ot_block_use(storage->block, queue);
        latch_drop(&root->latch);
        queue_unlock(queue);
        if (!is_noted)
            ot_drain_queue(queue);
    }
    storage->unseen_users.count = 0;
}

inline void ot_storage_end_uses(struct storage *storage)
{
    if (storage->block->watched_storage == storage)
        ot_unwatch_history(storage->block);
    if (storage->taints)
        ot_forget_taints(storage);
    if (storage->unseen_users.count)
        note_unseen_uses(storage);
}

static void give_block_back(struct storage *storage)
{
    struct block *block = storage->block;
    if (block->kind == BLOCK_HOST) {
        ot_block_give_back(block);
    } else if (block->kind == BLOCK_FOREIGN) {
        ARRAY_RELEASE(block->uses);
        ot_free(block);
    } else {
        if (storage->history && !block->spare_history) {
            ot_history_clear(storage->history);
            block->spare_history = storage->history;
            storage->history = NULL;
        }
        ot_block_give_back(block);
    }
}

void ot_storage_destroy(struct storage *storage)
{
    if (storage->block) {
        ot_storage_end_uses(storage);
        give_block_back(storage);
    }
    if (storage->history)
        ot_history_free(storage->history);
    if (storage->name || storage->unseen_users.items) {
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
    latch_take(&storage_root(storage)->latch);
    ot_free(storage->name);
    storage->name = copy;
    latch_drop(&storage_root(storage)->latch);
    return true;
}

/* It keeps the queue and not the stream, which the program may free before then. */
bool ot_storage_add_unseen_user(struct storage *storage, struct stream *stream)
{
    struct queue *queue = stream_queue(stream);
    if (!queue)
        return false;
    latch_take(&storage_root(storage)->latch);
    bool ok = false;
    for (uint32_t i = 0; i < storage->unseen_users.count; i++)
        ok |= storage->unseen_users.items[i] == queue;
    ok = ok || ARRAY_PUSH(storage->unseen_users, queue);
    latch_drop(&storage_root(storage)->latch);
    return ok;
}
