/* The memory behind a tensor and its views. It gets a block when a plan first uses it. */
#ifndef OT_RUNTIME_STORAGE_H
#define OT_RUNTIME_STORAGE_H

#include "core/indices.h"
#include "core/recycler.h"
#include "order/history.h"
#include "runtime/allocator.h"
#include "runtime/stream.h"

#include <string.h>

enum storage_state {
    STORAGE_READY,
    STORAGE_PENDING, /* made by calls that are recorded and have not run */
    STORAGE_INVALID, /* those calls failed */
    STORAGE_FAKE,
};

struct storage {
    atomic_uint references;
    _Atomic enum storage_state state;
    int64_t bytes;
    struct runtime *runtime;
    const void *recorder; /* that made it, and its index there */
    uint32_t index;
    bool is_read_only;     /* its memory was imported so; set before any tensor has it */
    bool is_empty_on_host; /* a host tensor's, which has no elements and so no block to say that */
    struct origin made;
    struct compact_shape shape;
    _Atomic int64_t version; /* counts the calls that have written it */

    struct storage *root;        /* unless null, it holds the block, the history and the latch */
    struct alias *_Atomic alias; /* set if the program knows the memory; see shared_memory.h */

    struct taint_map *_Atomic taints; /* see taint_map.h */

    struct latch latch;          /* guards the rest */
    struct block *_Atomic block; /* set once, so it may be read without the latch */
    struct block_use birth; /* work that does not come after this may meet the block's last owner */
    struct history *history;
    struct write_watch *_Atomic watches; /* see trace/write_watch.h */
    char *name;
    ARRAY(struct queue *) unseen_users;
};

/* These are for one that has no references left. */
/* Leaves all its uses noted on its block, and nothing else that refers to it. */
void ot_storage_end_uses(struct storage *storage);
void ot_storage_destroy(struct storage *storage);
/* In shared_memory.c, for one that has an alias. */
void ot_shared_storage_destroy(struct storage *storage);

bool ot_storage_set_name(struct storage *storage, const char *name);
bool ot_storage_add_unseen_user(struct storage *storage, struct stream *stream);

static inline struct storage *ot_storage_new(struct runtime *runtime, int64_t bytes,
                                             enum storage_state state, unsigned references)
{
    struct storage *storage = recycler_take();
    if (!storage)
        return NULL;
    /* In pieces, because a compiler clears more than 64 bytes with an instruction that starts
     * slowly. */
    enum { PIECE = 64 };
    memset(storage, 0, PIECE);
    memset((char *)storage + PIECE, 0, PIECE);
    memset((char *)storage + (size_t)2 * PIECE, 0, sizeof *storage - (size_t)2 * PIECE);
    atomic_init(&storage->references, references);
    atomic_init(&storage->state, state);
    storage->bytes = bytes;
    storage->runtime = runtime;
    return storage;
}

/* One with an alias can be found again until its count is 0. */
static inline void ot_storage_release(struct storage *storage)
{
    if ((atomic_load_explicit(&storage->references, memory_order_acquire) > 1 || storage->alias) &&
        atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    if (!storage->block && !storage->history && !storage->name && !storage->unseen_users.items)
        recycler_give(storage);
    else if (storage->alias)
        ot_shared_storage_destroy(storage);
    else
        ot_storage_destroy(storage);
}

static inline struct storage *storage_retain(struct storage *storage)
{
    atomic_fetch_add_explicit(&storage->references, 1, memory_order_relaxed);
    return storage;
}

static inline struct storage *storage_root(struct storage *storage)
{
    return storage->root ? storage->root : storage;
}

static inline bool storage_is_host(const struct storage *storage)
{
    const struct block *block = storage->block;
    return block && block->host.address;
}

static inline void storage_set_state(struct storage *storage, enum storage_state state)
{
    atomic_store_explicit(&storage->state, state, memory_order_release);
}

#endif
