/* The caching allocator. A block goes to a lane only if all its uses come before that lane's end,
 * or have finished. A free block waits in the pool of the lane that last took it, so a lane that
 * reuses its own memory meets no other thread. */
#ifndef OT_RUNTIME_ALLOCATOR_H
#define OT_RUNTIME_ALLOCATOR_H

#include "order/history.h"
#include "runtime/lane.h"

struct block_use {
    struct lane *lane;
    uint64_t tick;
};

enum block_kind {
    BLOCK_DEVICE,  /* this allocator's */
    BLOCK_HOST,    /* see host_pool.h */
    BLOCK_FOREIGN, /* the program's; see shared_memory.h */
};

struct block {
    struct backend_buffer *buffer; /* null for host memory that kernels cannot reach */
    int64_t bytes;
    struct lane *home;
    ARRAY(struct block_use) uses;  /* the latest of each lane */
    struct history *spare_history; /* empty; it saves the next storage an allocation */
    struct block *prev, *next;

    enum block_kind kind;
    struct host_memory host; /* its address is null unless it is a host tensor's */
    struct runtime *pinned_for;
    bool is_read_only;
    atomic_bool has_several_storages;
};

struct block_pool *ot_block_pool_new(void);

/* These two are called with the lane locked. */
/* A contested block is fit for any lane of the device. Null with no error if there is no room. */
struct block *ot_block_take(int64_t bytes, struct lane *lane, bool is_contested);
/* Notes that the lane's work so far uses the block. */
bool ot_block_use(struct block *block, struct lane *lane);

/* Whether all its uses are known to have finished. With `poll`, the devices are asked. */
bool ot_block_is_idle(const struct block *block, bool poll);
/* The size of the block that so many bytes get. */
int64_t ot_block_bytes(const struct runtime *runtime, int64_t bytes);

void ot_block_give_back(struct block *block);
/* For a block whose uses are not all known. */
void ot_block_discard(struct block *block);
/* Gives the number of bytes. */
int64_t ot_release_cached_blocks(struct runtime *runtime);
bool ot_check_buffer_size(const struct runtime *runtime, int64_t bytes);
bool ot_fail_for_lack_of_room(const struct runtime *runtime, int64_t bytes, int64_t given_back);

#endif
