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
    ARRAY_RELEASE(work->lanes);
    ARRAY_RELEASE(work->blocks);
    ARRAY_RELEASE(work->launch_buffers);
    ARRAY_RELEASE(work->launch_values);
    release_flow(&work->flow);
    ot_vclock_release(&work->seen);
    work->seen_version = 0;
}

bool ot_list_lanes(const struct bindings *bindings)
{
    ot_workspace.lanes.count = 0;
    for (uint32_t i = 0; i < bindings->streams.count; i++) {
        struct lane *lane = stream_lane(bindings->streams.items[i]);
        if (!lane || !ARRAY_PUSH(ot_workspace.lanes, lane))
            return false;
    }
    return true;
}

/* It sleeps on one lane only, and with no other in hand, so it neither deadlocks nor holds up a
 * thread that wants one of the others. */
void ot_lock_lanes(void)
{
    struct lane **lanes = ot_workspace.lanes.items;
    for (uint32_t count = ot_workspace.lanes.count; count;) {
        lane_lock(lanes[0]);
        uint32_t held = 1;
        while (held < count && lane_try_lock(lanes[held]))
            held++;
        if (held == count)
            return;
        for (uint32_t i = 0; i < held; i++)
            lane_unlock(lanes[i]);
        struct lane *busy = lanes[held];
        lanes[held] = lanes[0];
        lanes[0] = busy;
    }
}

void ot_unlock_lanes(void)
{
    for (uint32_t i = 0; i < ot_workspace.lanes.count; i++)
        lane_unlock(ot_workspace.lanes.items[i]);
}

bool ot_lock_further_lane(struct lane *lane)
{
    if (!ARRAY_RESERVE(ot_workspace.lanes, 1))
        return false;
    if (lane_try_lock(lane))
        return ARRAY_PUSH(ot_workspace.lanes, lane);
    ot_workspace.wanted_lane = lane;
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
        for (uint32_t i = ot_lane_count; i-- > 0;)
            if (!ot_vclock_raise(&ot_workspace.seen, i, (uint64_t)ot_lanes[i]->seen))
                return NULL;
    ot_workspace.seen_version = version;
    return &ot_workspace.seen;
}
