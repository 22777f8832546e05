#include "runtime/queue_reuse.h"

#include "core/hash_table.h"

/* A search of the histories comes after so many new streams, and one more for so many storages. */
enum { STREAMS_PER_SEARCH = 16, STORAGES_PER_STREAM = 256 };
/* Where queues are found without it, a search only drops the clocks of former streams. */
enum { RARE_SEARCH_FACTOR = 64 };

/* The blocks of the storages that a watched queue has used. The lock is taken before a storage. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *watched;
static atomic_uint watched_count;

void ot_watch_histories(const struct plan *plan, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < plan->outline.count; i++) {
        const struct outline_entry *entry = &plan->outline.items[i];
        if (entry->kind != OUTLINE_ACCESS ||
            queue_of(bindings, entry->stream)->index < FIRST_WATCHED_QUEUE)
            continue;
        uint32_t storage = plan->accesses.items[entry->subject].storage;
        struct storage *root = storage_root(bindings->storages.items[storage].storage);
        struct block *block = root->block;
        queue_of(bindings, entry->stream)->has_used_host_memory |= storage_is_host(root);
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

/* The queues' ends are noted first, since work that comes during the search may be missed by it. */
static void find_forgotten_work(void)
{
    struct vclock ends = {0}, remembered = {0};
    bool ok = true;
    for (uint32_t i = ot_queue_count; ok && i-- > FIRST_WATCHED_QUEUE;) {
        if (!queue_try_lock(ot_queues[i]))
            continue;
        ok = ot_vclock_raise(&ends, i, queue_tick(ot_queues[i]));
        queue_unlock(ot_queues[i]);
    }
    pthread_mutex_lock(&lock);
    for (struct block *block = watched; ok && block; block = block->next) {
        latch_take(&block->watched_storage->latch);
        ok = ot_history_raise_clock(block->watched_storage->history, &remembered);
        latch_drop(&block->watched_storage->latch);
    }
    pthread_mutex_unlock(&lock);
    for (uint32_t i = FIRST_WATCHED_QUEUE; ok && i < ends.ticks.count; i++)
        if (vclock_get(&remembered, i) <= (uint64_t)ot_queues[i]->seen)
            atomic_raise(&ot_queues[i]->forgotten, (int64_t)ends.ticks.items[i]);
    ot_vclock_release(&ends);
    ot_vclock_release(&remembered);
}

static bool is_past(const struct queue *queue, uint64_t tick)
{
    return tick <= (uint64_t)queue->seen || tick <= (uint64_t)queue->forgotten;
}

/* A queue of the program's that is wrapped again must find all that it knew. The host repairs
 * a race of its own by waiting for a whole queue. */
static bool changes_no_verdict(const struct queue *queue, const struct vclock *awaited)
{
    for (uint32_t i = 0; queue->former_native && i < queue->clock.ticks.count; i++)
        if (!is_past(ot_queues[i], queue->clock.ticks.items[i]))
            return false;
    return is_past(queue, queue_tick(queue)) ||
           (awaited && queue->index >= FIRST_WATCHED_QUEUE && !queue->has_used_host_memory &&
            queue_tick(queue) <= vclock_get(awaited, queue->index));
}

static bool delays_nothing(struct queue *queue, const struct vclock *awaited)
{
    for (uint32_t i = 0; i < queue->clock.ticks.count; i++) {
        uint64_t tick = queue->clock.ticks.items[i];
        if (!(awaited && tick <= vclock_get(awaited, i)) &&
            !ot_queue_has_finished(ot_queues[i], tick, true))
            return false;
    }
    return true;
}

/* The search starts after the last choice, so that busy queues take turns. */
static struct queue *find_fittest(const struct stream *stream, const struct vclock *awaited)
{
    static uint32_t next;
    uint32_t count = ot_queue_count;
    struct queue *busy = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct queue *queue = ot_queues[(next + i) % count];
        if (queue->stream || queue->runtime != stream->runtime ||
            queue->priority != stream->priority || !queue_try_lock(queue))
            continue;
        bool fits = changes_no_verdict(queue, awaited),
             is_best = fits && delays_nothing(queue, awaited);
        queue_unlock(queue);
        if (is_best)
            return queue;
        busy = busy || !fits ? busy : queue;
    }
    /* If the program holds the old work back, it may be waiting for the new stream. */
    if (!busy || (count < MAX_QUEUES && (count <= FIRST_WATCHED_QUEUE || ot_outside_holds)))
        return NULL;
    next = busy->index + 1;
    return busy;
}

const struct vclock *ot_clock_of_stream_at(const struct queue *queue, uint64_t tick)
{
    const struct vclock *clock = &queue->clock;
    for (uint32_t i = queue->former_streams.count;
         i-- > 0 && tick <= queue->former_streams.items[i].end;)
        clock = &queue->former_streams.items[i].clock;
    return clock;
}

static bool remember_former_stream(struct queue *queue)
{
    struct former_stream *formers = queue->former_streams.items;
    uint32_t gone = 0;
    while (gone < queue->former_streams.count && is_past(queue, formers[gone].end))
        ot_vclock_release(&formers[gone++].clock);
    queue->former_streams.count -= gone;
    if (gone)
        memmove(formers, formers + gone, queue->former_streams.count * sizeof *formers);
    struct former_stream former = {.end = queue_tick(queue)};
    if (!is_past(queue, former.end))
        return ARRAY_RESERVE(queue->former_streams, 1) &&
               ot_vclock_copy(&former.clock, &queue->clock) &&
               ARRAY_PUSH(queue->former_streams, former);
    queue->has_used_host_memory = false;
    return true;
}

/* The new stream has waited for nothing yet. */
static void forget_waits(struct queue *queue)
{
    for (uint32_t i = 0; i < queue->clock.ticks.count; i++)
        if (i != queue->index)
            queue->clock.ticks.items[i] = 0;
    queue->epoch++;
    queue->former_native = NULL;
}

/* Called with ot_queue_table_lock, which it may drop for a while. Null if a new queue is the better
 * choice. */
static struct queue *find_free_queue(const struct stream *stream, const struct vclock *awaited)
{
    static uint32_t since_search;
    since_search++;
    struct queue *queue = find_fittest(stream, awaited);
    uint32_t period = STREAMS_PER_SEARCH + watched_count / STORAGES_PER_STREAM;
    if (ot_queue_count > FIRST_WATCHED_QUEUE &&
        (queue ? since_search > period * RARE_SEARCH_FACTOR
               : since_search > period || ot_queue_count == MAX_QUEUES)) {
        since_search = 0;
        pthread_mutex_unlock(&ot_queue_table_lock);
        find_forgotten_work();
        pthread_mutex_lock(&ot_queue_table_lock);
        queue = find_fittest(stream, awaited);
    }
    /* Whoever has the queue may want the table, so it is not waited for. */
    if (!queue || !queue_try_lock(queue))
        return NULL;
    bool ok = remember_former_stream(queue);
    if (ok)
        forget_waits(queue);
    queue_unlock(queue);
    return ok ? queue : NULL;
}

struct queue *ot_queue_take(struct stream *stream, const struct vclock *awaited)
{
    pthread_mutex_lock(&ot_queue_table_lock);
    struct queue *queue = stream->queue ? NULL : find_free_queue(stream, awaited);
    if (!queue && !stream->queue && !ot_failed())
        queue = ot_queue_add(stream->runtime, stream->priority);
    if (queue && !stream->queue && !ot_failed()) {
        queue->stream = stream;
        stream->queue = queue;
    }
    queue = stream->queue;
    pthread_mutex_unlock(&ot_queue_table_lock);
    return ot_failed() ? NULL : queue;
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
    } else if (queue_of(bindings, stream)) {
        struct queue *queue = queue_of(bindings, stream);
        queue_lock(queue);
        ok = ot_vclock_copy(awaited, &queue->clock);
        queue_unlock(queue);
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

bool ot_take_queues_after_waits(const struct plan *plan, const struct bindings *bindings)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < bindings->streams.count; i++) {
        struct stream *stream = bindings->streams.items[i];
        const struct outline_entry *first = stream->queue ? NULL : first_mention(plan, i);
        if (!first || first->stream != i ||
            (first->kind != OUTLINE_WAIT_EVENT && first->kind != OUTLINE_WAIT_STREAM))
            continue;
        struct vclock awaited = {0};
        ok = runtime_ready(stream->runtime) && copy_awaited(plan, bindings, first, &awaited) &&
             ot_queue_take(stream, &awaited);
        ot_vclock_release(&awaited);
    }
    return ok;
}
