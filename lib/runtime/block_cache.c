#include "runtime/allocator.h"

#include "core/arithmetic.h"
#include "core/counter.h"
#include "core/hash_table.h"

#include <string.h>

enum { SMALLEST_BLOCK = 512, MAX_TRIED = 16 };
/* In requests: how often a pool looks for stale blocks, and the least age of one. */
enum { REVIEW_PERIOD = 256, MIN_STALE_AGE = 1024 };

/* The free blocks may take an eighth of what is in use, or the first of these. A steady loop may
 * have an eighth of the most that was in use, and the second. */
#define ALLOWANCE (INT64_C(64) << 20)
#define LOOP_ALLOWANCE (INT64_C(256) << 20)

/* Device blocks that were released while queued work used them. The driver keeps their memory until
 * that work ends, so they count in peak_bytes. */
static struct latch departing_latch;
static struct block *departing;

static int size_class(int64_t bytes, int64_t *rounded)
{
    uint64_t last = (uint64_t)max_i64(bytes, SMALLEST_BLOCK) - 1;
    int shift = 63 - __builtin_clzll(last) - SIZE_STEP_BITS;
    *rounded = (int64_t)((last >> shift) + 1) << shift;
    return (shift << SIZE_STEP_BITS) + (int)(last >> shift) - (1 << SIZE_STEP_BITS);
}

static int class_of(int64_t bytes)
{
    return size_class(bytes, &bytes);
}

int64_t ot_block_bytes(const struct runtime *runtime, int64_t bytes)
{
    size_class(bytes, &bytes);
    return min_i64(bytes, runtime->device->target.largest_buffer);
}

void ot_cache_add_pool(struct block_cache *cache, struct block_pool *pool, struct runtime *runtime)
{
    pool->runtime = runtime;
    pool->cache = cache;
    pool->next = cache->pools;
    while (!atomic_compare_exchange_weak(&cache->pools, &pool->next, pool))
        continue;
}

static void count_in_pool(struct block_pool *pool, int64_t bytes)
{
    atomic_store_explicit(&pool->bytes, pool->bytes + bytes, memory_order_relaxed);
}

void ot_block_give_back(struct block *block)
{
    struct block_pool *pool = block->pool;
    block->freed_at = pool->cache->now;
    latch_take(&pool->latch);
    DL_PREPEND(pool->by_size[block->size_class], block);
    DL_APPEND2(pool->by_age, block, older, newer);
    count_in_pool(pool, block->bytes);
    latch_drop(&pool->latch);
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): a lone head is its own prev */
static inline void remove_from_pool(struct block_pool *pool, struct block *block)
{
    DL_DELETE(pool->by_size[block->size_class], block);
    DL_DELETE2(pool->by_age, block, older, newer);
    count_in_pool(pool, -block->bytes);
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static void count_held(const struct block *block, int64_t bytes)
{
    block->pool->cache->held += bytes;
    if (block->kind == BLOCK_DEVICE)
        counter_add(COUNTER_HELD_BYTES, bytes);
}

static void free_block(struct block *block)
{
    ARRAY_RELEASE(block->uses);
    ot_history_free(block->spare_history);
    ot_free(block);
}

/* Forgets those that have gone, and gives the bytes of the rest. */
static int64_t review_departing(void)
{
    struct block *block, *next;
    int64_t bytes = 0;
    latch_take(&departing_latch);
    DL_FOREACH_SAFE (departing, block, next) {
        if (ot_block_is_idle(block, true)) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
            DL_DELETE(departing, block);
            free_block(block);
        } else {
            bytes += block->bytes;
        }
    }
    latch_drop(&departing_latch);
    return bytes;
}

void ot_note_peak_bytes(int64_t besides)
{
    besides += review_departing();
    atomic_raise(&ot_counters[COUNTER_PEAK_BYTES], counter_value(COUNTER_HELD_BYTES) + besides);
}

void ot_cache_adopt(struct block_pool *pool, struct block *block)
{
    block->pool = pool;
    block->size_class = class_of(block->bytes);
    count_held(block, block->bytes);
    if (block->kind == BLOCK_DEVICE)
        ot_note_peak_bytes(0);
}

void ot_block_discard(struct block *block)
{
    struct runtime *runtime = block->pool->runtime;
    if (block->kind == BLOCK_HOST)
        runtime->backend->host_release(runtime->device, &block->host);
    else
        runtime->backend->buffer_release(runtime->device, block->buffer);
    count_held(block, -block->bytes);
    if (ot_block_is_idle(block, false)) {
        free_block(block);
        return;
    }
    latch_take(&departing_latch);
    DL_APPEND(departing, block);
    latch_drop(&departing_latch);
}

static int64_t discard_all(struct block *list)
{
    struct block *block, *next;
    int64_t bytes = 0;
    DL_FOREACH_SAFE (list, block, next) {
        bytes += block->bytes;
        ot_block_discard(block);
    }
    return bytes;
}

int64_t ot_cache_empty(struct block_cache *cache)
{
    struct block *all = NULL, *block, *next;
    latch_take(&cache->latch);
    cache->most_in_use = cache->working_set = cache->loop_length = 0;
    memset(cache->evictions, 0, sizeof cache->evictions);
    for (struct block_pool *pool = cache->pools; pool; pool = pool->next) {
        latch_take(&pool->latch);
        DL_FOREACH_SAFE2(pool->by_age, block, next, newer)
        {
            if (block->kind == BLOCK_DEVICE || ot_block_is_idle(block, true)) {
                remove_from_pool(pool, block);
                DL_APPEND(all, block);
            }
        }
        latch_drop(&pool->latch);
    }
    latch_drop(&cache->latch);
    review_departing();
    return discard_all(all);
}

static inline struct block *take_from(struct block_pool *pool, int class, const struct queue *user,
                                      bool poll)
{
    if (!pool->bytes)
        return NULL;
    latch_take(&pool->latch);
    /* The oldest are the likeliest to have finished, and the newest to be in a CPU's cache. */
    struct block *newest = pool->by_size[class], *block = poll && newest ? newest->prev : newest;
    for (int tried = 1; block && ot_first_pending_use(block, user, poll); tried++)
        block = tried == MAX_TRIED || (poll && block == newest) ? NULL
                : poll                                          ? block->prev
                                                                : block->next;
    if (block)
        remove_from_pool(pool, block);
    latch_drop(&pool->latch);
    return block;
}

static inline struct block *take_free(struct block_pool *own, int class, const struct queue *user,
                                      bool poll)
{
    struct block *block = take_from(own, class, user, poll);
    for (struct block_pool *pool = block ? NULL : own->cache->pools; pool && !block;
         pool = pool->next)
        if (pool != own)
            block = take_from(pool, class, user, poll);
    return block;
}

static int64_t free_bytes(const struct block_cache *cache)
{
    int64_t bytes = 0;
    for (const struct block_pool *pool = cache->pools; pool; pool = pool->next)
        bytes += pool->bytes;
    return bytes;
}

/* Gives the oldest free block, or with `must_be_idle` the oldest of a pool that no work uses. Its
 * pool is left latched. */
static struct block *find_oldest(const struct block_cache *cache, bool must_be_idle)
{
    struct block *oldest = NULL;
    for (struct block_pool *pool = cache->pools; pool; pool = pool->next) {
        if (!pool->bytes)
            continue;
        latch_take(&pool->latch);
        struct block *block = pool->by_age, *passed_over = block;
        if (block && (!oldest || block->freed_at < oldest->freed_at) &&
            (!must_be_idle || ot_block_is_idle(block, true))) {
            passed_over = oldest;
            oldest = block;
        }
        if (!block || passed_over)
            latch_drop(block ? &passed_over->pool->latch : &pool->latch);
    }
    return oldest;
}

static struct eviction *eviction_of(struct block_cache *cache, int class)
{
    return &cache->evictions[class % REMEMBERED_CLASSES];
}

static void evict(struct block_cache *cache, struct block *block, struct block **evicted)
{
    struct eviction *eviction = eviction_of(cache, block->size_class);
    if (eviction->bytes != block->bytes)
        *eviction = (struct eviction){.bytes = block->bytes};
    eviction->count++;
    eviction->evicted_before = cache->evicted += block->bytes;
    eviction->freed_at = block->freed_at;
    eviction->is_repeated = eviction->was_missed;
    remove_from_pool(block->pool, block);
    DL_APPEND(*evicted, block);
}

static int64_t budget_for(int64_t in_use)
{
    return in_use + max_i64(in_use / 8, ALLOWANCE);
}

/* Gives the use to wait for, whose queue is null if the cache now holds at most `limit`, or may not
 * wait. */
static struct block_use shrink_to(struct block_cache *cache, int64_t limit, int64_t wanted,
                                  struct block **evicted)
{
    struct block_use stalled = cache->stalled_on, awaited = {0};
    bool is_stalled = stalled.queue && !ot_queue_has_finished(stalled.queue, stalled.tick, true);
    for (int64_t held = cache->held; held > limit;) {
        struct block *block = is_stalled ? find_oldest(cache, true) : NULL;
        if (!block && !(is_stalled && held <= cache->granted))
            block = find_oldest(cache, false);
        if (!block)
            break;
        const struct block_use *pending = ot_first_pending_use(block, NULL, true);
        /* One spare lets a stream fill the next batch while another reads the last. */
        bool is_spare = block->bytes == wanted && held - wanted <= limit;
        bool stays = pending || (block->bytes == wanted && block->uses.count);
        if (!stays) {
            held -= block->bytes;
            evict(cache, block, evicted);
        } else if (!pending || !is_spare) {
            /* One that fits and has only just finished needs no wait, but a second request. */
            awaited = pending ? *pending : block->uses.items[0];
        }
        latch_drop(&block->pool->latch);
        if (stays)
            break;
    }
    return awaited;
}

/* Whether a cache as large as a loop may have would still hold a block for this request, and not
 * for the first time. Tensors that grow and then shrink come back to each size only once. */
static bool note_miss(struct block_cache *cache, int64_t bytes)
{
    struct eviction *eviction = eviction_of(cache, class_of(bytes));
    if (eviction->bytes != bytes || !eviction->count)
        return false;
    int64_t ceiling = cache->most_in_use + cache->most_in_use / 8 + LOOP_ALLOWANCE;
    if (cache->held + bytes + cache->evicted - eviction->evicted_before > ceiling) {
        *eviction = (struct eviction){0};
        return false;
    }
    eviction->count--;
    eviction->was_missed = true;
    cache->loop_length = max_i64(cache->loop_length, cache->now - eviction->freed_at);
    return eviction->is_repeated;
}

static struct block_use make_room(struct block_cache *cache, int64_t bytes)
{
    struct block *evicted = NULL;
    latch_take(&cache->latch);
    cache->now++;
    int64_t needed = cache->held + bytes, in_use = needed - free_bytes(cache);
    cache->most_in_use = max_i64(cache->most_in_use, in_use);
    int64_t working_set =
        note_miss(cache, bytes) ? max_i64(cache->working_set, needed) : cache->working_set - bytes;
    struct block_use awaited =
        shrink_to(cache, max_i64(budget_for(in_use), working_set) - bytes, bytes, &evicted);
    if (!awaited.queue)
        cache->working_set = max_i64(working_set, 0);
    latch_drop(&cache->latch);
    discard_all(evicted);
    return awaited;
}

/* A program that has gone over to smaller work may never ask for a new block again. */
static __attribute__((noinline)) void release_stale(struct block_cache *cache)
{
    int64_t now = atomic_fetch_add(&cache->now, REVIEW_PERIOD) + REVIEW_PERIOD, held = cache->held;
    if (held <= ALLOWANCE || !latch_try(&cache->latch))
        return;
    struct block *evicted = NULL, *block;
    int64_t limit = budget_for(held - free_bytes(cache));
    for (bool is_stale = true; is_stale && held > limit && (block = find_oldest(cache, false));) {
        is_stale = now - block->freed_at > max_i64(MIN_STALE_AGE, 2 * cache->loop_length) &&
                   ot_block_is_idle(block, true);
        if (is_stale) {
            held -= block->bytes;
            cache->working_set = min_i64(cache->working_set, held);
            evict(cache, block, &evicted);
        }
        latch_drop(&block->pool->latch);
    }
    latch_drop(&cache->latch);
    discard_all(evicted);
}

struct block *ot_cache_take(struct block_pool *pool, int64_t bytes, const struct queue *user,
                            struct block_use *awaited)
{
    uint32_t requests = atomic_load_explicit(&pool->requests, memory_order_relaxed) + 1;
    atomic_store_explicit(&pool->requests, requests, memory_order_relaxed);
    if (requests % REVIEW_PERIOD == 0) {
        release_stale(pool->cache);
        if (ot_failed())
            return NULL;
    }
    int class = class_of(bytes);
    struct block *block = take_free(pool, class, user, false);
    if (!block)
        block = take_free(pool, class, user, true);
    if (block)
        block->pool = pool;
    else if (!ot_failed())
        *awaited = make_room(pool->cache, ot_block_bytes(pool->runtime, bytes));
    return block;
}

bool ot_cache_await(struct block_cache *cache, struct block_use awaited)
{
    if (ot_queue_await_patiently(awaited.queue, awaited.tick, (struct patience){0}))
        return !ot_failed();
    latch_take(&cache->latch);
    cache->stalled_on = awaited;
    cache->granted = 2 * cache->held + LOOP_ALLOWANCE;
    latch_drop(&cache->latch);
    return !ot_failed();
}
