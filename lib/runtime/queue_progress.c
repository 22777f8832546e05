/* Finds out how far a device has got with a queue, without blocking. Polls leave probes, which are
 * fences spread over the queued work, so a wait for old work need not wait for the newest. */
#include "runtime/queue.h"

#include <string.h>

static void drop_first_probe(struct queue *queue)
{
    queue->runtime->backend->fence_release(queue->probes[0].fence);
    atomic_raise(&queue->finished, (int64_t)queue->probes[0].tick);
    memmove(queue->probes, queue->probes + 1, --queue->probe_count * sizeof *queue->probes);
}

static void read_probes(struct queue *queue, uint64_t tick)
{
    bool reached = false;
    while (queue->probe_count &&
           (queue->probes[0].tick <= (uint64_t)queue->finished ||
            (tick > (uint64_t)queue->finished &&
             queue->runtime->backend->fence_poll(queue->probes[0].fence, &reached) && reached)))
        drop_first_probe(queue);
}

void ot_queue_drop_passed_probes(struct queue *queue)
{
    if (!queue_try_lock(queue))
        return;
    read_probes(queue, 0);
    queue_unlock(queue);
}

/* The gaps widen as the probes run short. */
static bool needs_probe(const struct queue *queue)
{
    uint32_t count = queue->probe_count;
    if (count == 0 || count == MAX_PROBES)
        return count == 0;
    uint64_t newest = queue->probes[count - 1].tick, span = newest - queue->probes[0].tick;
    return queue_tick(queue) - newest > (count < MAX_PROBES / 4 ? 0 : span / 8);
}

bool ot_queue_has_finished(struct queue *queue, uint64_t tick, bool poll)
{
    if (poll && tick > (uint64_t)queue->finished && queue_try_lock(queue)) {
        read_probes(queue, tick);
        struct backend_fence *fence =
            tick > (uint64_t)queue->finished && needs_probe(queue)
                ? queue->runtime->backend->record(queue->backend_queue, false)
                : NULL;
        if (fence) {
            queue->probes[queue->probe_count++] = (struct queue_probe){fence, queue_tick(queue)};
            read_probes(queue, tick);
        }
        queue_unlock(queue);
    }
    return tick <= (uint64_t)queue->finished;
}

bool ot_queue_await_patiently(struct queue *queue, uint64_t tick, struct patience patience)
{
    for (int64_t finished = queue->finished; !ot_queue_has_finished(queue, tick, true);) {
        if (finished != queue->finished)
            patience.start_ns = 0;
        finished = queue->finished;
        if (ot_failed() || !ot_keep_waiting(&patience))
            return false;
    }
    return true;
}
