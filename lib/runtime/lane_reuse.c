#include "runtime/lane_reuse.h"

#include "core/hash_table.h"

/* A search of the histories comes after so many new streams, and one more for so many storages. */
enum { STREAMS_PER_SEARCH = 16, STORAGES_PER_STREAM = 256 };
/* Where lanes are found without it, a search only drops the clocks of former streams. */
enum { RARE_SEARCH_FACTOR = 64 };

/* The blocks of the storages that a watched lane has used. The lock is taken before a storage. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *watched;
static atomic_uint watched_count;

void ot_watch_histories(const struct plan *plan, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < plan->outline.count; i++) {
        const struct outline_entry *entry = &plan->outline.items[i];
        if (entry->kind != OUTLINE_ACCESS ||
            lane_of(bindings, entry->stream)->index < FIRST_WATCHED_LANE)
            continue;
        uint32_t storage = plan->accesses.items[entry->subject].storage;
        struct storage *root = storage_root(bindings->storages.items[storage].storage);
        struct block *block = root->block;
        lane_of(bindings, entry->stream)->has_used_host_memory |= storage_is_host(root);
        pthread_mutex_lock(&lock);
        if (block && !block->watched_storage) {
            block->watched_storage = root;
            DL_APPEND(watched, block);
            watched_count++;
        }
        pthread_mutex_unlock(&lock);
    }
}

void ot_unwatch_history(struct block *block)
{
    pthread_mutex_lock(&lock);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
    DL_DELETE(watched, block);
    watched_count--;
    block->watched_storage = NULL;
    pthread_mutex_unlock(&lock);
}

/* The lanes' ends are noted first, since work that comes during the search may be missed by it. */
static void find_forgotten_work(void)
{
    struct vclock ends = {0}, remembered = {0};
    bool ok = true;
    for (uint32_t i = ot_lane_count; ok && i-- > FIRST_WATCHED_LANE;) {
        if (!lane_try_lock(ot_lanes[i]))
            continue;
        ok = ot_vclock_raise(&ends, i, lane_tick(ot_lanes[i]));
        lane_unlock(ot_lanes[i]);
    }
    pthread_mutex_lock(&lock);
    for (struct block *block = watched; ok && block; block = block->next) {
        latch_take(&block->watched_storage->latch);
        ok = ot_history_raise_clock(block->watched_storage->history, &remembered);
        latch_drop(&block->watched_storage->latch);
    }
    pthread_mutex_unlock(&lock);
    for (uint32_t i = FIRST_WATCHED_LANE; ok && i < ends.ticks.count; i++)
        if (vclock_get(&remembered, i) <= (uint64_t)ot_lanes[i]->seen)
            atomic_raise(&ot_lanes[i]->forgotten, (int64_t)ends.ticks.items[i]);
    ot_vclock_release(&ends);
    ot_vclock_release(&remembered);
}

static bool is_past(const struct lane *lane, uint64_t tick)
{
    return tick <= (uint64_t)lane->seen || tick <= (uint64_t)lane->forgotten;
}

/* A queue of the program's that is wrapped again must find all that its lane knew. The host repairs
 * a race of its own by waiting for a whole lane. */
static bool changes_no_verdict(const struct lane *lane, const struct vclock *awaited)
{
    for (uint32_t i = 0; lane->former_queue && i < lane->clock.ticks.count; i++)
        if (!is_past(ot_lanes[i], lane->clock.ticks.items[i]))
            return false;
    return is_past(lane, lane_tick(lane)) ||
           (awaited && lane->index >= FIRST_WATCHED_LANE && !lane->has_used_host_memory &&
            lane_tick(lane) <= vclock_get(awaited, lane->index));
}

static bool delays_nothing(struct lane *lane, const struct vclock *awaited)
{
    for (uint32_t i = 0; i < lane->clock.ticks.count; i++) {
        uint64_t tick = lane->clock.ticks.items[i];
        if (!(awaited && tick <= vclock_get(awaited, i)) &&
            !ot_lane_has_finished(ot_lanes[i], tick, true))
            return false;
    }
    return true;
}

/* The search starts after the last choice, so that busy lanes take turns. */
static struct lane *find_fittest(const struct stream *stream, const struct vclock *awaited)
{
    static uint32_t next;
    uint32_t count = ot_lane_count;
    struct lane *busy = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct lane *lane = ot_lanes[(next + i) % count];
        if (lane->stream || lane->runtime != stream->runtime ||
            lane->priority != stream->priority || !lane_try_lock(lane))
            continue;
        bool fits = changes_no_verdict(lane, awaited),
             is_best = fits && delays_nothing(lane, awaited);
        lane_unlock(lane);
        if (is_best)
            return lane;
        busy = busy || !fits ? busy : lane;
    }
    /* If the program holds the old work back, it may be waiting for the new stream. */
    if (!busy || (count < MAX_LANES && (count <= FIRST_WATCHED_LANE || ot_outside_holds)))
        return NULL;
    next = busy->index + 1;
    return busy;
}

const struct vclock *ot_clock_of_stream_at(const struct lane *lane, uint64_t tick)
{
    const struct vclock *clock = &lane->clock;
    for (uint32_t i = lane->former_streams.count;
         i-- > 0 && tick <= lane->former_streams.items[i].end;)
        clock = &lane->former_streams.items[i].clock;
    return clock;
}

static bool remember_former_stream(struct lane *lane)
{
    struct former_stream *formers = lane->former_streams.items;
    uint32_t gone = 0;
    while (gone < lane->former_streams.count && is_past(lane, formers[gone].end))
        ot_vclock_release(&formers[gone++].clock);
    lane->former_streams.count -= gone;
    if (gone)
        memmove(formers, formers + gone, lane->former_streams.count * sizeof *formers);
    struct former_stream former = {.end = lane_tick(lane)};
    if (!is_past(lane, former.end))
        return ARRAY_RESERVE(lane->former_streams, 1) &&
               ot_vclock_copy(&former.clock, &lane->clock) &&
               ARRAY_PUSH(lane->former_streams, former);
    lane->has_used_host_memory = false;
    return true;
}

/* The new stream has waited for nothing yet. */
static void forget_waits(struct lane *lane)
{
    for (uint32_t i = 0; i < lane->clock.ticks.count; i++)
        if (i != lane->index)
            lane->clock.ticks.items[i] = 0;
    lane->epoch++;
    lane->former_queue = NULL;
}

/* Called with ot_lane_table_lock, which it may drop for a while. Null if a new lane is the better
 * choice. */
static struct lane *find_free_lane(const struct stream *stream, const struct vclock *awaited)
{
    static uint32_t since_search;
    since_search++;
    struct lane *lane = find_fittest(stream, awaited);
    uint32_t period = STREAMS_PER_SEARCH + watched_count / STORAGES_PER_STREAM;
    if (ot_lane_count > FIRST_WATCHED_LANE &&
        (lane ? since_search > period * RARE_SEARCH_FACTOR
              : since_search > period || ot_lane_count == MAX_LANES)) {
        since_search = 0;
        pthread_mutex_unlock(&ot_lane_table_lock);
        find_forgotten_work();
        pthread_mutex_lock(&ot_lane_table_lock);
        lane = find_fittest(stream, awaited);
    }
    /* Whoever has the lane may want the table, so it is not waited for. */
    if (!lane || !lane_try_lock(lane))
        return NULL;
    bool ok = remember_former_stream(lane);
    if (ok)
        forget_waits(lane);
    lane_unlock(lane);
    return ok ? lane : NULL;
}

struct lane *ot_lane_take(struct stream *stream, const struct vclock *awaited)
{
    pthread_mutex_lock(&ot_lane_table_lock);
    struct lane *lane = stream->lane ? NULL : find_free_lane(stream, awaited);
    if (!lane && !stream->lane && !ot_failed())
        lane = ot_lane_add(stream->runtime, stream->priority);
    if (lane && !stream->lane && !ot_failed()) {
        lane->stream = stream;
        stream->lane = lane;
    }
    lane = stream->lane;
    pthread_mutex_unlock(&ot_lane_table_lock);
    return ot_failed() ? NULL : lane;
}

/* Copies a clock that comes before the wait at `wait`, whatever the plan does until then. */
static bool copy_awaited(const struct plan *plan, const struct bindings *bindings,
                         const struct outline_entry *wait, struct vclock *awaited)
{
    uint32_t stream = wait->kind == OUTLINE_WAIT_STREAM ? wait->subject : NO_INDEX;
    for (const struct outline_entry *entry = wait;
         stream == NO_INDEX && entry != plan->outline.items;)
        if ((--entry)->kind == OUTLINE_RECORD && entry->subject == wait->subject)
            stream = entry->stream;
    bool ok = true;
    if (stream == NO_INDEX) {
        struct event *event = bindings->events.items[wait->subject];
        latch_take(&event->latch);
        ok = ot_vclock_copy(awaited, &event->clock);
        latch_drop(&event->latch);
    } else if (lane_of(bindings, stream)) {
        struct lane *lane = lane_of(bindings, stream);
        lane_lock(lane);
        ok = ot_vclock_copy(awaited, &lane->clock);
        lane_unlock(lane);
    }
    return ok;
}

static const struct outline_entry *first_mention(const struct plan *plan, uint32_t stream)
{
    for (uint32_t i = 0; i < plan->outline.count; i++) {
        const struct outline_entry *entry = &plan->outline.items[i];
        if (entry->stream == stream ||
            (entry->kind == OUTLINE_WAIT_STREAM && entry->subject == stream))
            return entry;
    }
    return NULL;
}

bool ot_take_lanes_after_waits(const struct plan *plan, const struct bindings *bindings)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < bindings->streams.count; i++) {
        struct stream *stream = bindings->streams.items[i];
        const struct outline_entry *first = stream->lane ? NULL : first_mention(plan, i);
        if (!first || first->stream != i ||
            (first->kind != OUTLINE_WAIT_EVENT && first->kind != OUTLINE_WAIT_STREAM))
            continue;
        struct vclock awaited = {0};
        ok = runtime_ready(stream->runtime) && copy_awaited(plan, bindings, first, &awaited) &&
             ot_lane_take(stream, &awaited);
        ot_vclock_release(&awaited);
    }
    return ok;
}
