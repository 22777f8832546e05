#include "runtime/workspace.h"

_Thread_local struct workspace ot_workspace;

static void release_flow(struct flow_run *run)
{
    ARRAY_RELEASE(run->watched);
    ARRAY_RELEASE(run->values);
    ARRAY_RELEASE(run->temporaries);
    ARRAY_RELEASE(run->replaced.taints);
    ARRAY_RELEASE(run->replaced_in);
}

void ot_workspace_leave_thread(void)
{
    struct workspace *work = &ot_workspace;
    for (uint32_t i = 0; i < work->trial_clocks.count; i++)
        ot_vclock_release(&work->trial_clocks.items[i]);
    ARRAY_RELEASE(work->trial_clocks);
    ARRAY_RELEASE(work->queues);
    ARRAY_RELEASE(work->blocks);
    ARRAY_RELEASE(work->launch_buffers);
    ARRAY_RELEASE(work->launch_values);
    release_flow(&work->flow);
    ot_vclock_release(&work->seen);
    work->seen_version = 0;
}

bool ot_list_queues(const struct bindings *bindings)
{
    ot_workspace.queues.count = 0;
    for (uint32_t i = 0; i < bindings->streams.count; i++) {
        struct queue *queue = stream_queue(bindings->streams.items[i]);
        if (!queue || !ARRAY_PUSH(ot_workspace.queues, queue))
            return false;
    }
    return true;
}

/* It sleeps on one queue only, and with no other in hand, so it neither deadlocks nor holds up a
 * thread that wants one of the others. */
void ot_lock_queues(void)
{
    struct queue **queues = ot_workspace.queues.items;
    for (uint32_t count = ot_workspace.queues.count; count;) {
        queue_lock(queues[0]);
        uint32_t held = 1;
        while (held < count && queue_try_lock(queues[held]))
            held++;
        if (held == count)
            return;
        for (uint32_t i = 0; i < held; i++)
            queue_unlock(queues[i]);
        struct queue *busy = queues[held];
        queues[held] = queues[0];
        queues[0] = busy;
    }
}

void ot_unlock_queues(void)
{
    for (uint32_t i = 0; i < ot_workspace.queues.count; i++)
        queue_unlock(ot_workspace.queues.items[i]);
}

bool ot_lock_further_queue(struct queue *queue)
{
    if (!ARRAY_RESERVE(ot_workspace.queues, 1))
        return false;
    if (queue_try_lock(queue))
        return ARRAY_PUSH(ot_workspace.queues, queue);
    ot_workspace.wanted_queue = queue;
    return false;
}

static struct latch *storage_latch(const struct plan *plan, const struct bindings *bindings,
                                   uint32_t access)
{
    return &storage_root(bindings->storages.items[plan->accesses.items[access].storage].storage)
                ->latch;
}

static bool try_objects(const struct plan *plan, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < bindings->events.count; i++)
        if (!latch_try(&bindings->events.items[i]->latch))
            return false;
    for (uint32_t i = 0; i < plan->accesses.count; i++) {
        struct latch *latch = storage_latch(plan, bindings, i);
        if (!latch_is_mine(latch) && !latch_try(latch))
            return false;
    }
    return true;
}

void ot_latch_objects(const struct plan *plan, const struct bindings *bindings)
{
    for (unsigned attempt = 0; !try_objects(plan, bindings); attempt++) {
        ot_unlatch_storages(plan, bindings);
        ot_unlatch_events(bindings);
        ot_back_off(attempt);
    }
}

static void drop_if_mine(struct latch *latch)
{
    if (latch_is_mine(latch))
        latch_drop(latch);
}

void ot_unlatch_storages(const struct plan *plan, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < plan->accesses.count; i++)
        drop_if_mine(storage_latch(plan, bindings, i));
}

void ot_unlatch_events(const struct bindings *bindings)
{
    for (uint32_t i = 0; i < bindings->events.count; i++)
        drop_if_mine(&bindings->events.items[i]->latch);
}

const struct vclock *ot_seen(void)
{
    uint64_t version = ot_seen_version;
    if (ot_workspace.seen_version != version)
        for (uint32_t i = ot_queue_count; i-- > 0;)
            if (!ot_vclock_raise(&ot_workspace.seen, i, (uint64_t)ot_queues[i]->seen))
                return NULL;
    ot_workspace.seen_version = version;
    return &ot_workspace.seen;
}
