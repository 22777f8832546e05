/* Free blocks, and the budget that decides how many are kept. A device has one cache for its own
 * memory and one for pinned host memory.
 *
 * Before a new block is made, the oldest free ones are released until the cache is within its
 * budget. If queued work still uses the oldest, the host waits for that work. The budget is small,
 * and grows only when a program keeps asking for a size that was just released, as a steady loop
 * does. */
#ifndef OT_RUNTIME_BLOCK_CACHE_H
#define OT_RUNTIME_BLOCK_CACHE_H

#include "core/latch.h"

#include <stdint.h>

struct block;
struct queue;
struct runtime;

/* Sizes are rounded up to one of 16 steps in each doubling, which wastes at most a sixteenth. */
enum { SIZE_STEP_BITS = 4, SIZE_CLASSES = 64 << SIZE_STEP_BITS, REMEMBERED_CLASSES = 256 };

struct block_use {
    struct queue *queue;
    uint64_t tick;
};

/* Each queue has a pool, so a queue that reuses its own memory meets no other thread. */
struct block_pool {
    struct runtime *runtime;
    struct block_cache *cache;
    struct block_pool *next; /* in the cache */
    _Atomic uint32_t requests;

    struct latch latch;                  /* guards the rest */
    _Atomic int64_t bytes;               /* may be read without it */
    struct block *by_age;                /* the oldest come first */
    struct block *by_size[SIZE_CLASSES]; /* the newest come first */
};

/* The blocks of one size that the budget has pushed out. */
struct eviction {
    int64_t bytes, count;
    int64_t evicted_before, freed_at; /* of the last one */
    bool was_missed, is_repeated; /* the size was soon wanted again, and then pushed out again */
};

/* Empty when zeroed. */
struct block_cache {
    struct block_pool *_Atomic pools;
    _Atomic int64_t held; /* bytes, in use or free */
    _Atomic int64_t now;  /* counts requests, roughly */

    struct latch latch; /* guards the rest, and is taken before a pool's */
    int64_t most_in_use;
    int64_t working_set; /* so much may be held, since a loop has been seen to need it */
    int64_t loop_length; /* in requests: the longest that such a loop left a block unused */
    int64_t evicted;     /* bytes, in all */
    struct eviction evictions[REMEMBERED_CLASSES];
    struct block_use stalled_on; /* a wait for this gave up */
    int64_t granted;             /* so much may be held until that has finished */
};

/* The size of the block that so many bytes get. */
int64_t ot_block_bytes(const struct runtime *runtime, int64_t bytes);
/* The pool starts zeroed, and lasts as long as the process. */
void ot_cache_add_pool(struct block_cache *cache, struct block_pool *pool, struct runtime *runtime);

/* Gives a free block whose uses have finished or come before the end of `user`, which may be null.
 * If there is none it gives null, and has made room for a new block unless it sets `awaited`. The
 * caller then lets go of its queues, calls ot_cache_await and asks again. */
struct block *ot_cache_take(struct block_pool *pool, int64_t bytes, const struct queue *user,
                            struct block_use *awaited);
/* It gives false only after an error. */
bool ot_cache_await(struct block_cache *cache, struct block_use awaited);
/* Counts a new block. */
void ot_cache_adopt(struct block_pool *pool, struct block *block);
void ot_block_give_back(struct block *block);
/* Returns a block to the driver. */
void ot_block_discard(struct block *block);
/* Gives the number of bytes released. Host memory that queued work still uses stays. */
int64_t ot_cache_empty(struct block_cache *cache);

/* Raises peak_bytes to what the devices have now, and so many bytes that are in no block. */
void ot_note_peak_bytes(int64_t besides);

#endif
