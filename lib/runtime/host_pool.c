#include "runtime/host_pool.h"

#include "core/hash_table.h"
#include "runtime/shared_memory.h"
#include "runtime/synchronize.h"

#include <inttypes.h>

enum { MOST_TRIED = 16 };

/* With more than this cached, the oldest block is awaited, and then reused or released. */
#define CACHE_ALLOWANCE (INT64_C(256) << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *cached; /* the oldest come first */
static int64_t cached_bytes;

static void remove_cached(struct block *block)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
    DL_DELETE(cached, block);
    cached_bytes -= block->bytes;
}

static void release(struct block *block)
{
    block->pinned_for->backend->host_release(block->pinned_for->device, &block->host);
    ARRAY_RELEASE(block->uses);
    ot_free(block);
}

static bool fits(const struct block *block, const struct runtime *runtime, int64_t bytes)
{
    return block->pinned_for == runtime && block->bytes == bytes;
}

/* Gives an idle block that fits; or else, from a full cache, the oldest. */
static struct block *take_cached(const struct runtime *runtime, int64_t bytes)
{
    struct block *block;
    int tried = 0;
    pthread_mutex_lock(&lock);
    DL_FOREACH (cached, block)
        if (fits(block, runtime, bytes) && tried++ < MOST_TRIED && ot_block_is_idle(block, true))
            break;
    if (!block && cached_bytes > CACHE_ALLOWANCE)
        block = cached;
    if (block)
        remove_cached(block);
    pthread_mutex_unlock(&lock);
    return block;
}

static bool pin(struct runtime *runtime, struct block *block)
{
    block->host = (struct host_memory){0};
    if (runtime->backend->host_new(runtime->device, (size_t)block->bytes, &block->host))
        return true;
    if (ot_call.status == OPTRACE_ERROR_MEMORY)
        ot_clear_error();
    return false;
}

static struct block *new_block(struct runtime *runtime, int64_t bytes)
{
    struct block *block = ot_alloc_zeroed(1, sizeof *block);
    if (!block)
        return NULL;
    block->kind = BLOCK_HOST;
    block->bytes = bytes;
    block->pinned_for = runtime;
    bool ok = pin(runtime, block);
    if (!ok && !ot_failed()) {
        ot_release_cached_host_blocks();
        ok = pin(runtime, block);
    }
    if (!ok) {
        ot_fail(FAIL_HOST_MEMORY, "%s cannot pin %" PRId64 " more bytes", runtime->id, bytes);
        ot_free(block);
        return NULL;
    }
    block->buffer = block->host.buffer;
    if (!block->buffer)
        ot_blocks_have_limits = true;
    return block;
}

static struct block *take_block(struct runtime *runtime, int64_t bytes)
{
    for (struct block *block; (block = take_cached(runtime, bytes));) {
        if (!ot_block_await(block)) {
            ot_host_block_give_back(block);
            return NULL;
        }
        if (fits(block, runtime, bytes))
            return block;
        release(block);
    }
    return ot_failed() ? NULL : new_block(runtime, bytes);
}

struct storage *ot_host_storage_new(struct runtime *runtime, int64_t bytes)
{
    if (!ot_check_buffer_size(runtime, bytes))
        return NULL;
    struct storage *storage = ot_storage_new(runtime, bytes, STORAGE_READY, 1);
    if (!storage)
        return NULL;
    storage->block = take_block(runtime, ot_block_bytes(runtime, bytes));
    if (storage->block)
        return storage;
    ot_storage_release(storage);
    return NULL;
}

void ot_host_block_give_back(struct block *block)
{
    pthread_mutex_lock(&lock);
    DL_APPEND(cached, block);
    cached_bytes += block->bytes;
    pthread_mutex_unlock(&lock);
}

void ot_release_cached_host_blocks(void)
{
    struct block *idle = NULL, *block, *next;
    pthread_mutex_lock(&lock);
    DL_FOREACH_SAFE (cached, block, next) {
        if (ot_block_is_idle(block, true)) {
            remove_cached(block);
            DL_APPEND(idle, block);
        }
    }
    pthread_mutex_unlock(&lock);
    DL_FOREACH_SAFE (idle, block, next)
        release(block);
}
