#include "runtime/allocator.h"

#include <inttypes.h>

int64_t ot_release_cached_blocks(struct runtime *runtime)
{
    return ot_cache_empty(&runtime->device_cache);
}

/* Some drivers grant any request and fail on first use. */
static struct backend_buffer *try_buffer(struct runtime *runtime, int64_t bytes)
{
    struct device *device = runtime->device;
    if (bytes > device->info.memory_bytes - runtime->device_cache.held)
        return NULL;
    struct backend_buffer *buffer = runtime->backend->buffer_new(device, (size_t)bytes);
    if (!buffer)
        ot_take_error(FAIL_DEVICE_MEMORY);
    return buffer;
}

static struct block *new_block(struct queue *queue, int64_t bytes)
{
    struct block *block = ot_alloc_zeroed(1, sizeof *block);
    if (block)
        block->buffer = try_buffer(queue->runtime, bytes);
    if (!block || !block->buffer) {
        ot_free(block);
        return NULL;
    }
    block->bytes = bytes;
    ot_cache_adopt(&queue->pool, block);
    if (!ot_failed())
        return block;
    ot_block_give_back(block);
    return NULL;
}

bool ot_check_buffer_size(const struct runtime *runtime, int64_t bytes)
{
    int64_t largest = runtime->device->target.largest_buffer;
    return bytes <= largest ||
           ot_fail(FAIL_DEVICE_MEMORY,
                   "a tensor needs %" PRId64 " bytes, but the device's largest buffer has %" PRId64,
                   bytes, largest);
}

bool ot_fail_for_lack_of_room(const struct runtime *runtime, int64_t bytes, int64_t given_back)
{
    return ot_fail(FAIL_DEVICE_MEMORY,
                   "the device has no room for %" PRId64 " more bytes: tensors hold %" PRId64
                   " of its %" PRId64 ", and %" PRId64 " cached bytes were given back",
                   bytes, (int64_t)runtime->device_cache.held, runtime->device->info.memory_bytes,
                   given_back);
}

struct block *ot_block_take(int64_t bytes, struct queue *queue, bool is_shared,
                            struct block_use *awaited)
{
    if (!ot_check_buffer_size(queue->runtime, bytes))
        return NULL;
    struct block *block = ot_cache_take(&queue->pool, bytes, is_shared ? NULL : queue, awaited);
    if (block || awaited->queue || ot_failed())
        return block;
    return new_block(queue, ot_block_bytes(queue->runtime, bytes));
}

/* Uses by earlier owners stay until they are known to be over, so a block that goes back unused is
 * as safe as it was. So do those that this queue has waited for: a wait takes no tick, and what
 * comes after the queue's last tick need not come after the wait. */
bool ot_block_use(struct block *block, struct queue *queue)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < block->uses.count; i++) {
        struct block_use use = block->uses.items[i];
        if (use.queue != queue && !ot_queue_has_finished(use.queue, use.tick, false))
            block->uses.items[kept++] = use;
    }
    block->uses.count = kept;
    return ARRAY_PUSH(block->uses, (struct block_use){queue, queue_tick(queue)});
}
