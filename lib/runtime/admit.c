/* Lets a plan in: locks what it uses, finds it memory, checks it, and puts it in the order. */
#include "runtime/drain.h"
#include "runtime/queue_reuse.h"
#include "runtime/shared_memory.h"
#include "runtime/workspace.h"

/* A block for which a device had no room, or for which the host must first wait. */
struct shortage {
    struct runtime *runtime;
    int64_t bytes;
    struct block_use awaited;
};

/* What has been done about shortages. Each device is drained once. */
struct reclaimed {
    uint64_t devices[MAX_DEVICES / 64];
    int64_t bytes;
};

static struct storage *keeper_of(const struct plan_buffer *buffer, const struct bindings *bindings)
{
    return buffer->storage == NO_INDEX ? NULL : bindings->storages.items[buffer->storage].storage;
}

static bool take_blocks(const struct plan *plan, const struct bindings *bindings,
                        struct shortage *shortage)
{
    struct workspace *work = held_in_register(&ot_workspace);
    if (!ARRAY_RESERVE(work->blocks, plan->buffers.count))
        return false;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        const struct plan_buffer *buffer = &plan->buffers.items[i];
        const struct storage *keeper = keeper_of(buffer, bindings);
        struct block *block = keeper ? keeper->block : NULL;
        if (!block) {
            struct queue *queue = queue_of(bindings, buffer->stream);
            int64_t bytes = keeper ? keeper->bytes : buffer->bytes;
            block = ot_block_take(bytes, queue, buffer->is_shared, &shortage->awaited);
            if (!block) {
                shortage->runtime = queue->runtime;
                shortage->bytes = bytes;
                return false;
            }
        }
        work->blocks.items[work->blocks.count++] = block;
    }
    return true;
}

static void bind_new_blocks(const struct plan *plan, const struct bindings *bindings)
{
    struct block **blocks = ot_workspace.blocks.items;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        const struct plan_buffer *buffer = &plan->buffers.items[i];
        struct storage *keeper = keeper_of(buffer, bindings);
        if (!keeper || keeper->block == blocks[i])
            continue;
        if (keeper->block) { /* another thread came first */
            ot_block_give_back(blocks[i]);
            blocks[i] = keeper->block;
            continue;
        }
        struct queue *queue = queue_of(bindings, buffer->stream);
        if (!buffer->is_shared && blocks[i]->uses.count)
            keeper->birth = (struct block_use){queue, queue_tick(queue) + 1};
        if (!keeper->history) {
            keeper->history = blocks[i]->spare_history;
            blocks[i]->spare_history = NULL;
        }
        atomic_store_explicit(&keeper->block, blocks[i], memory_order_release);
    }
}

static bool note_uses(const struct plan *plan, const struct bindings *bindings)
{
    struct block **blocks = ot_workspace.blocks.items;
    for (uint32_t i = 0; i < plan->uses.count; i++) {
        struct buffer_use use = plan->uses.items[i];
        struct block *block = blocks[use.buffer];
        struct queue *queue = queue_of(bindings, use.stream);
        if (block->uses.count == 1 && block->uses.items[0].queue == queue)
            block->uses.items[0].tick = queue_tick(queue);
        else if (!ot_block_use(block, queue))
            return false;
    }
    return true;
}

/* After a failure in mid-run, what the device has been given is not known. */
void ot_end_run(const struct plan *plan, const struct bindings *bindings, bool all_is_queued)
{
    struct workspace *work = held_in_register(&ot_workspace);
    for (uint32_t i = 0; i < work->blocks.count; i++) {
        const struct storage *keeper = keeper_of(&plan->buffers.items[i], bindings);
        if (keeper && keeper->block == work->blocks.items[i])
            continue;
        if (all_is_queued)
            ot_block_give_back(work->blocks.items[i]);
        else
            ot_block_discard(work->blocks.items[i]);
    }
    work->blocks.count = 0;
    if (work->flow.is_open)
        ot_end_flow(plan, bindings, all_is_queued);
    if (work->parcel.data)
        ot_drop_parcel();
    ot_unlatch_events(bindings);
    ot_unlock_queues();
}

/* The storages are free again before any work is queued. Whoever then finds an access of this plan
 * in their histories needs its queue to wait for it. */
static bool take_place(const struct plan *plan, const struct bindings *bindings,
                       struct race_list *races, bool *has_moved_clocks)
{
    if (plan->flow.watched.count && !ot_prepare_flow(plan, bindings))
        return false;
    ot_latch_objects(plan, bindings);
    bool ok = *has_moved_clocks = ot_seen() && ot_check_outline(plan, bindings, races);
    if (ok) {
        bind_new_blocks(plan, bindings);
        ok = (!flow_may_matter(plan) || ot_follow_flow(plan, bindings)) &&
             ot_commit_outline(plan, bindings) && note_uses(plan, bindings);
    }
    ot_unlatch_storages(plan, bindings);
    if (*has_moved_clocks && ot_queue_count > FIRST_WATCHED_QUEUE)
        ot_watch_histories(plan, bindings);
    return ok;
}

/* The next check will find these again, since nothing was done about them. */
static void forget_unrepaired(struct race_list *races, uint32_t first)
{
    uint32_t kept = first;
    for (uint32_t i = first; i < races->list.count; i++)
        if (races->list.items[i].policy == OPTRACE_RACES_REPAIR)
            races->list.items[kept++] = races->list.items[i];
    races->list.count = kept;
}

static bool was_drained(const struct reclaimed *reclaimed, const struct runtime *runtime)
{
    return reclaimed->devices[runtime->number / 64] >> runtime->number % 64 & 1;
}

/* Memory that queued work still uses comes back only when that work is done. The program may be
 * holding it back until this call returns. */
static bool await_queued_work(const struct runtime *runtime)
{
    bool is_moving = true;
    for (uint32_t i = 0; ot_outside_holds && is_moving && i < ot_queue_count; i++) {
        struct queue *queue = ot_queues[i];
        if (queue->runtime != runtime)
            continue;
        queue_lock(queue);
        uint64_t end = queue_tick(queue);
        queue_unlock(queue);
        is_moving = ot_queue_await_patiently(queue, end, (struct patience){.is_last_resort = true});
    }
    return is_moving ? ot_drain(runtime) : !ot_failed();
}

static bool reclaim(struct reclaimed *reclaimed, const struct shortage *shortage)
{
    struct runtime *runtime = shortage->runtime;
    if (shortage->awaited.queue)
        return ot_cache_await(&runtime->device_cache, shortage->awaited);
    reclaimed->devices[runtime->number / 64] |= UINT64_C(1) << runtime->number % 64;
    if (!await_queued_work(runtime))
        return false;
    reclaimed->bytes += ot_release_cached_blocks(runtime);
    return true;
}

bool ot_begin_run(const struct plan *plan, const struct bindings *bindings, struct race_list *races)
{
    struct workspace *work = held_in_register(&ot_workspace);
    if ((plan->orders_streams && !plan->refused && ot_queue_count > FIRST_WATCHED_QUEUE &&
         !ot_take_queues_after_waits(plan, bindings)) ||
        !ot_list_queues(bindings) ||
        (ot_blocks_have_limits && !ot_check_block_limits(plan, bindings)) ||
        (plan->races.count && !ot_list_plan_races(plan, bindings, races)) || plan->refused)
        return false;
    uint32_t own_races = races->list.count;
    struct reclaimed reclaimed = {0};
    for (;;) {
        struct shortage shortage = {0};
        bool has_moved_clocks = false;
        ot_lock_queues();
        if (take_blocks(plan, bindings, &shortage) &&
            take_place(plan, bindings, races, &has_moved_clocks))
            return true;
        if (shortage.runtime && !shortage.awaited.queue &&
            was_drained(&reclaimed, shortage.runtime))
            ot_fail_for_lack_of_room(shortage.runtime, shortage.bytes, reclaimed.bytes);
        ot_end_run(plan, bindings, !has_moved_clocks);
        struct queue *wanted = work->wanted_queue;
        work->wanted_queue = NULL;
        if (wanted)
            forget_unrepaired(races, own_races);
        if (ot_failed() || !(wanted ? ARRAY_PUSH(work->queues, wanted)
                                    : shortage.runtime && reclaim(&reclaimed, &shortage)))
            return false;
    }
}
