#include "runtime/allocator.h"

#include "core/arithmetic.h"
#include "core/counter.h"
#include "core/hash_table.h"

#include <inttypes.h>

/* Sizes are rounded up to one of 16 steps in each doubling, which wastes at most a sixteenth. */
enum { STEP_BITS = 4, SMALLEST_BLOCK = 512, SIZE_CLASSES = 64 << STEP_BITS, MOST_TRIED = 16 };

/* The cache may hold this much, or twice the most that was ever in use. */
#define CACHE_ALLOWANCE (INT64_C(256) << 20)

static struct block *cached[SIZE_CLASSES]; /* the most recently freed come first */
static int64_t cached_bytes, most_in_use;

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

static struct block *find_cached(struct block *newest, const struct lane *lane)
{
    struct block *block = newest;
    for (int tried = 0; block && tried < MOST_TRIED; tried++, block = block->next)
        if (is_free_for(block, lane, false))
            return block;
    /* The oldest are the likeliest to have finished. */
    block = newest;
    for (int tried = 0; block && tried < MOST_TRIED && (!tried || block != newest); tried++) {
        block = block->prev;
        if (is_free_for(block, lane, true))
            return block;
    }
    return NULL;
}

void ot_block_discard(struct block *block)
{
    ot_runtime.backend->buffer_release(ot_runtime.device, block->buffer);
    counter_add(COUNTER_HELD_BYTES, -block->bytes);
    ARRAY_RELEASE(block->uses);
    ot_free(block);
}

void ot_release_cached_blocks(void)
{
    for (int i = 0; i < SIZE_CLASSES; i++) {
        while (cached[i]) {
            struct block *block = cached[i];
            cached[i] = block->next;
            ot_block_discard(block);
        }
    }
    cached_bytes = 0;
}

static bool await_all_lanes(void)
{
    const struct backend *backend = ot_runtime.backend;
    bool ok = true;
    for (uint32_t i = 0; ok && i < ot_runtime.lanes.count; i++) {
        struct backend_fence *fence = backend->record(ot_runtime.lanes.items[i]->queue, false);
        ok = fence && backend->fence_await(fence);
        if (fence)
            backend->fence_release(fence);
    }
    return ok;
}

/* Null with no error if there is no room. Some drivers grant any request and fail on first use. */
static struct backend_buffer *try_buffer(int64_t bytes)
{
    struct device *device = ot_runtime.device;
    if (bytes > device->info.memory_bytes - counter_value(COUNTER_HELD_BYTES))
        return NULL;
    struct backend_buffer *buffer = ot_runtime.backend->buffer_new(device, (size_t)bytes);
    if (!buffer && ot_call.status == OPTRACE_ERROR_MEMORY)
        ot_clear_error();
    return buffer;
}

static struct backend_buffer *new_buffer(int64_t bytes)
{
    if (cached_bytes > max_i64(CACHE_ALLOWANCE, 2 * most_in_use))
        ot_release_cached_blocks();
    struct backend_buffer *buffer = try_buffer(bytes);
    int64_t was_cached = cached_bytes;
    if (!buffer && !ot_failed() && await_all_lanes()) {
        ot_release_cached_blocks();
        buffer = try_buffer(bytes);
    }
    if (!buffer)
        ot_fail(FAIL_DEVICE_MEMORY,
                "the device has no room for %" PRId64 " more bytes: tensors hold %" PRId64
                " of its %" PRId64 ", and %" PRId64 " cached bytes were given back",
                bytes, counter_value(COUNTER_HELD_BYTES), ot_runtime.device->info.memory_bytes,
                was_cached);
    return buffer;
}

static struct block *new_block(int64_t bytes)
{
    struct block *block = ot_alloc_zeroed(1, sizeof *block);
    if (block)
        block->buffer = new_buffer(bytes);
    if (!block || !block->buffer) {
        ot_free(block);
        return NULL;
    }
    block->bytes = bytes;
    counter_add(COUNTER_HELD_BYTES, bytes);
    counter_add(COUNTER_PEAK_BYTES,
                max_i64(0, counter_value(COUNTER_HELD_BYTES) - counter_value(COUNTER_PEAK_BYTES)));
    return block;
}

bool ot_check_buffer_size(int64_t bytes)
{
    int64_t largest = ot_runtime.device->target.largest_buffer;
    return bytes <= largest ||
           ot_fail(FAIL_DEVICE_MEMORY,
                   "a tensor needs %" PRId64 " bytes, but the device's largest buffer has %" PRId64,
                   bytes, largest);
}

struct block *ot_block_take(int64_t bytes, struct lane *lane)
{
    if (!ot_check_buffer_size(bytes))
        return NULL;
    struct block **list = &cached[size_class(bytes, &bytes)];
    struct block *block = find_cached(*list, lane);
    if (block) {
        DL_DELETE(*list, block);
        cached_bytes -= block->bytes;
    } else if (!ot_failed()) {
        block = new_block(min_i64(bytes, ot_runtime.device->target.largest_buffer));
    }
    most_in_use = max_i64(most_in_use, counter_value(COUNTER_HELD_BYTES) - cached_bytes);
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
    struct block **list = &cached[size_class(block->bytes, &rounded)];
    DL_PREPEND(*list, block);
    cached_bytes += block->bytes;
}
