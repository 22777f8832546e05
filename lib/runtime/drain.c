#include "runtime/drain.h"

#include "runtime/milestone.h"
#include "runtime/shutdown.h"

bool ot_drain_queue(struct queue *queue)
{
    struct milestone end = end_of_queue(queue);
    bool ok = end.fence && ot_await_fence(queue->runtime->backend, end.fence);
    if (ok)
        atomic_raise(&queue->finished, (int64_t)vclock_get(&end.clock, queue->index));
    milestone_release(&end);
    return ok;
}

bool ot_await_queued(struct queue *queue)
{
    struct milestone end = end_of_queue(queue);
    bool ok = end.fence && ot_await_fence(queue->runtime->backend, end.fence);
    milestone_release(&end);
    return ok;
}

bool ot_drain(const struct runtime *runtime)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < ot_queue_count; i++)
        ok = ot_queues[i]->runtime != runtime || (ot_drain_queue(ot_queues[i]) && !ot_failed());
    return ok;
}

bool ot_block_await(const struct block *block)
{
    bool ok = true;
    for (uint32_t i = 0; i < block->uses.count; i++) {
        struct block_use use = block->uses.items[i];
        ok = (ot_queue_has_finished(use.queue, use.tick, false) || ot_drain_queue(use.queue)) && ok;
    }
    return ok;
}
