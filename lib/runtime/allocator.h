/* The caching allocator. A block goes to a lane only if all its uses come before that lane's end,
 * or have finished. Everything here is called with the lock. */
#ifndef OT_RUNTIME_ALLOCATOR_H
#define OT_RUNTIME_ALLOCATOR_H

#include "runtime/runtime.h"

struct block_use {
    struct lane *lane;
    uint64_t tick;
};

struct block {
    struct backend_buffer *buffer;
    int64_t bytes;
    ARRAY(struct block_use) uses; /* the latest of each lane */
    struct block *prev, *next;
};

/* With a null lane, the block is fit for any. */
struct block *ot_block_take(int64_t bytes, struct lane *lane);
/* Notes that the lane's work so far uses the block. */
bool ot_block_use(struct block *block, struct lane *lane);
void ot_block_give_back(struct block *block);
/* For a block whose uses are not all known. */
void ot_block_discard(struct block *block);
void ot_release_cached_blocks(void);
/* This one needs no lock. */
bool ot_check_buffer_size(int64_t bytes);

#endif
