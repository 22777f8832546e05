#include "runtime/allocator.h"

#include "core/arithmetic.h"
#include "core/counter.h"
#include "core/hash_table.h"
#include "core/latch.h"

#include <inttypes.h>

/* Sizes are rounded up to one of 16 steps in each doubling, which wastes at most a sixteenth. */
enum { STEP_BITS = 4, SMALLEST_BLOCK = 512, SIZE_CLASSES = 64 << STEP_BITS, MOST_TRIED = 16 };

/* The cache may hold this much, or twice the most that was ever in use. */
#define CACHE_ALLOWANCE (INT64_C(256) << 20)

struct block_pool {
    struct latch latch;
    _Atomic int64_t bytes;              /* changed only with the latch */
    struct block *cached[SIZE_CLASSES]; /* the most recently freed come first */
};

struct block_pool *ot_block_pool_new(void)
{
    return ot_alloc_zeroed(1, sizeof(struct block_pool));
}

static void count_in_pool(struct block_pool *pool, int64_t bytes)
{
    atomic_store_explicit(&pool->bytes, pool->bytes + bytes, memory_order_relaxed);
}

static int size_class(int64_t bytes, int64_t *rounded)
{
    uint64_t last = (uint64_t)max_i64(bytes, SMALLEST_BLOCK) - 1;
    int shift = 63 - __builtin_clzll(last) - STEP_BITS;
    *rounded = (int64_t)((last >> shift) + 1) << shift;
    return (shift << STEP_BITS) + (int)(last >> shift) - (1 << STEP_BITS);
}

static bool is_free_for(const struct block *block, const struct lane *lane, bool poll)
{
    for (uint32_t i = 0; i < block->uses.count; i++) {
        struct block_use use = block->uses.items[i];
        if (!(lane && use.tick <= vclock_get(&lane->clock, use.lane->index)) &&
            !ot_lane_has_finished(use.lane, use.tick, poll))
            return false;
    }
    return true;
}

bool ot_block_is_idle(const struct block *block, bool poll)
{
    return is_free_for(block, NULL, poll);
}

int64_t ot_block_bytes(const struct runtime *runtime, int64_t bytes)
{
    size_class(bytes, &bytes);
    return min_i64(bytes, runtime->device->target.largest_buffer);
}

static struct block *find_cached(struct block *newest, const struct lane *user, bool poll)
{
    /* The oldest are the likeliest to have finished, and the newest to be in a cache. */
    struct block *block = poll && newest ? newest->prev : newest;
    for (int tried = 0; block && tried < MOST_TRIED; tried++) {
        if (is_free_for(block, user, poll))
            return block;
        block = !poll ? block->next : block == newest ? NULL : block->prev;
    }
    return NULL;
}

static struct block *take_from(struct block_pool *pool, int class, const struct lane *user,
                               bool poll)
{
    if (!pool->bytes)
        return NULL;
    latch_take(&pool->latch);
    struct block *block = find_cached(pool->cached[class], user, poll);
    if (block) {
        DL_DELETE(pool->cached[class], block);
        count_in_pool(pool, -block->bytes);
    }
    latch_drop(&pool->latch);
    return block;
}

/* Starts with the lane's own pool. */
static struct block *take_cached(const struct lane *lane, int class, const struct lane *user,
                                 bool poll)
{
    struct block *block = NULL;
    for (uint32_t i = 0, count = ot_lane_count; !block && i < count; i++) {
        uint32_t index = lane->index + i;
        const struct lane *owner = ot_lanes[index < count ? index : index - count];
        if (owner->runtime == lane->runtime)
            block = take_from(owner->pool, class, user, poll);
    }
    return block;
}

static int64_t count_cached(const struct runtime *runtime)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; i < ot_lane_count; i++)
        if (ot_lanes[i]->runtime == runtime)
            bytes += ot_lanes[i]->pool->bytes;
    return bytes;
}

static void count_held(struct runtime *runtime, int64_t bytes)
{
    runtime->held_bytes += bytes;
    counter_add(COUNTER_HELD_BYTES, bytes);
}

void ot_block_discard(struct block *block)
{
    struct runtime *runtime = block->home->runtime;
    runtime->backend->buffer_release(runtime->device, block->buffer);
    count_held(runtime, -block->bytes);
    ARRAY_RELEASE(block->uses);
    ot_history_free(block->spare_history);
    ot_free(block);
}

static int64_t empty_pool(struct block_pool *pool)
{
    struct block *all = NULL, *block, *next;
    latch_take(&pool->latch);
    int64_t bytes = pool->bytes;
    for (int i = 0; bytes && i < SIZE_CLASSES; i++) {
        DL_CONCAT(all, pool->cached[i]);
        pool->cached[i] = NULL;
    }
    count_in_pool(pool, -bytes);
    latch_drop(&pool->latch);
    DL_FOREACH_SAFE (all, block, next)
        ot_block_discard(block);
    return bytes;
}

int64_t ot_release_cached_blocks(struct runtime *runtime)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; i < ot_lane_count; i++)
        if (ot_lanes[i]->runtime == runtime)
            bytes += empty_pool(ot_lanes[i]->pool);
    return bytes;
}

/* Some drivers grant any request and fail on first use. */
static struct backend_buffer *try_buffer(struct runtime *runtime, int64_t bytes)
{
    struct device *device = runtime->device;
    if (bytes > device->info.memory_bytes - runtime->held_bytes)
        return NULL;
    struct backend_buffer *buffer = runtime->backend->buffer_new(device, (size_t)bytes);
    if (!buffer)
        ot_take_error(FAIL_DEVICE_MEMORY);
    return buffer;
}

static struct block *new_block(struct runtime *runtime, int64_t bytes)
{
    int64_t cached_bytes = count_cached(runtime);
    atomic_raise(&runtime->most_in_use, runtime->held_bytes - cached_bytes);
    if (cached_bytes > max_i64(CACHE_ALLOWANCE, 2 * runtime->most_in_use))
        cached_bytes -= ot_release_cached_blocks(runtime);
    struct block *block = ot_alloc_zeroed(1, sizeof *block);
    if (block)
        block->buffer = try_buffer(runtime, bytes);
    if (!block || !block->buffer) {
        ot_free(block);
        return NULL;
    }
    block->bytes = bytes;
    count_held(runtime, bytes);
    atomic_raise(&runtime->most_in_use, runtime->held_bytes - cached_bytes);
    atomic_raise(&ot_counters[COUNTER_PEAK_BYTES], counter_value(COUNTER_HELD_BYTES));
    return block;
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
                   bytes, (int64_t)runtime->held_bytes, runtime->device->info.memory_bytes,
                   given_back);
}

struct block *ot_block_take(int64_t bytes, struct lane *lane, bool is_contested)
{
    struct runtime *runtime = lane->runtime;
    if (!ot_check_buffer_size(runtime, bytes))
        return NULL;
    int class = size_class(bytes, &bytes);
    const struct lane *user = is_contested ? NULL : lane;
    struct block *block = take_cached(lane, class, user, false);
    if (!block)
        block = take_cached(lane, class, user, true);
    if (!block && !ot_failed())
        block = new_block(runtime, min_i64(bytes, runtime->device->target.largest_buffer));
    if (block)
        block->home = lane;
    return block;
}

/* Uses by earlier owners stay until they are known to be over, so a block that goes back unused is
 * as safe as it was. So do those that this lane has waited for: a wait takes no tick, and what
 * comes after the lane's last tick need not come after the wait. */
bool ot_block_use(struct block *block, struct lane *lane)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < block->uses.count; i++) {
        struct block_use use = block->uses.items[i];
        if (use.lane != lane && !ot_lane_has_finished(use.lane, use.tick, false))
            block->uses.items[kept++] = use;
    }
    block->uses.count = kept;
    return ARRAY_PUSH(block->uses, (struct block_use){lane, lane_tick(lane)});
}

void ot_block_give_back(struct block *block)
{
    int64_t rounded;
    struct block_pool *pool = block->home->pool;
    struct block **list = &pool->cached[size_class(block->bytes, &rounded)];
    latch_take(&pool->latch);
    DL_PREPEND(*list, block);
    count_in_pool(pool, block->bytes);
    latch_drop(&pool->latch);
}
