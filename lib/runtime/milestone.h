/* A point in a queue's work that the host can wait for. */
#ifndef OT_RUNTIME_MILESTONE_H
#define OT_RUNTIME_MILESTONE_H

#include "runtime/queue.h"

/* A fence, and all that comes before it. */
struct milestone {
    struct runtime *runtime;
    struct backend_fence *fence; /* holds a reference; null after a failure */
    struct vclock clock;
};

static inline struct milestone milestone_at(struct runtime *runtime, struct backend_fence *fence,
                                            const struct vclock *clock)
{
    struct milestone milestone = {runtime, fence, {{0}}};
    ot_vclock_copy(&milestone.clock, clock);
    return milestone;
}

static inline struct milestone end_of_queue(struct queue *queue)
{
    queue_lock(queue);
    queue->epoch++;
    struct milestone end =
        milestone_at(queue->runtime, queue->runtime->backend->record(queue->backend_queue, false),
                     &queue->clock);
    queue_unlock(queue);
    return end;
}

static inline void milestone_release(struct milestone *milestone)
{
    if (milestone->fence)
        milestone->runtime->backend->fence_release(milestone->fence);
    ot_vclock_release(&milestone->clock);
}

#endif
