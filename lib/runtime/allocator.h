/* Blocks of memory. One goes to a queue only if all its uses come before that queue's end, or have
 * finished. A free block waits in the pool of the queue that last took it: see block_cache.h. */
#ifndef OT_RUNTIME_ALLOCATOR_H
#define OT_RUNTIME_ALLOCATOR_H

#include "order/history.h"
#include "runtime/queue.h"

enum block_kind {
    BLOCK_DEVICE,  /* this allocator's */
    BLOCK_HOST,    /* see host_pool.h */
    BLOCK_FOREIGN, /* the program's; see shared_memory.h */
};

struct block {
    struct backend_buffer *buffer; /* null for host memory that kernels cannot reach */
    int64_t bytes;
    ARRAY(struct block_use) uses;  /* the latest of each queue */
    struct history *spare_history; /* empty; it saves the next storage an allocation */
    struct block *prev, *next;     /* among the free blocks of its size, or the watched ones */
    struct storage *_Atomic watched_storage; /* see queue_reuse.h */

    struct block_pool *pool; /* these are the cache's */
    int size_class;
    int64_t freed_at;
    struct block *older, *newer;

    enum block_kind kind;
    struct host_memory host; /* its address is null unless it is a host tensor's */
    atomic_bool has_several_storages;
};

/* These two are called with the queue locked. */
/* A block that is shared between streams is fit for any queue of the device. Null with no error if
 * there is no room, or if the caller must first wait: see ot_cache_take. */
struct block *ot_block_take(int64_t bytes, struct queue *queue, bool is_shared,
                            struct block_use *awaited);
/* Notes that the queue's work so far uses the block. */
bool ot_block_use(struct block *block, struct queue *queue);

/* Gives the number of bytes. */
int64_t ot_release_cached_blocks(struct runtime *runtime);
bool ot_check_buffer_size(const struct runtime *runtime, int64_t bytes);
bool ot_fail_for_lack_of_room(const struct runtime *runtime, int64_t bytes, int64_t given_back);

/* A use that is not known to have finished, nor comes before the end of the queue, which may be
 * null. With `poll`, the devices are asked. */
static inline const struct block_use *ot_first_pending_use(const struct block *block,
                                                           const struct queue *queue, bool poll)
{
    for (uint32_t i = 0; i < block->uses.count; i++) {
        const struct block_use *use = &block->uses.items[i];
        if (!(queue && use->tick <= vclock_get(&queue->clock, use->queue->index)) &&
            !ot_queue_has_finished(use->queue, use->tick, poll))
            return use;
    }
    return NULL;
}

static inline bool ot_block_is_idle(const struct block *block, bool poll)
{
    return !ot_first_pending_use(block, NULL, poll);
}

#endif
