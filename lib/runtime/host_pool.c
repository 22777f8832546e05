#include "runtime/host_pool.h"

#include "runtime/shared_memory.h"

#include <inttypes.h>

/* A device's host memory has one pool, made when it is first needed. */
static struct block_pool *pool_of(struct runtime *runtime)
{
    struct block_cache *cache = &runtime->host_cache;
    if (cache->pools)
        return cache->pools;
    latch_take(&cache->latch);
    struct block_pool *pool = cache->pools ? NULL : ot_alloc_zeroed(1, sizeof *pool);
    if (pool)
        ot_cache_add_pool(cache, pool, runtime);
    latch_drop(&cache->latch);
    return cache->pools;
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

static struct block *new_block(struct block_pool *pool, int64_t bytes)
{
    struct runtime *runtime = pool->runtime;
    struct block *block = ot_alloc_zeroed(1, sizeof *block);
    if (!block)
        return NULL;
    block->kind = BLOCK_HOST;
    block->bytes = bytes;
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
    ot_cache_adopt(pool, block);
    return block;
}

static struct block *take_block(struct runtime *runtime, int64_t bytes)
{
    for (struct block_pool *pool = pool_of(runtime); pool && !ot_failed();) {
        struct block_use awaited = {0};
        struct block *block = ot_cache_take(pool, bytes, NULL, &awaited);
        if (block || ot_failed())
            return block;
        if (!awaited.queue)
            return new_block(pool, bytes);
        ot_cache_await(pool->cache, awaited);
    }
    return NULL;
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

void ot_release_cached_host_blocks(void)
{
    for (uint32_t i = 0; ot_runtime_at(i); i++)
        ot_cache_empty(&ot_runtime_at(i)->host_cache);
}
