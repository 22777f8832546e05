#include "runtime/flow.h"

#include "kernel/definition.h"
#include "runtime/drain.h"
#include "runtime/fault.h"
#include "runtime/workspace.h"

#include <stdlib.h>

bool ot_prepare_flow(const struct plan *plan, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < plan->flow.watched.count; i++) {
        const struct watched_op *op = &plan->flow.watched.items[i];
        if (op->kind == WATCHED_INDEXING &&
            !ot_reserve_fault_slots(queue_of(bindings, op->stream), plan->flow.watched.count))
            return false;
    }
    return true;
}

static taint_map_ref *map_of(const struct bindings *bindings, uint32_t storage)
{
    return &storage_root(bindings->storages.items[storage].storage)->taints;
}

static bool touches_a_taint(const struct flow *flow, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < flow->views.count; i++)
        if (!flow->views.items[i].is_temporary && *map_of(bindings, flow->views.items[i].storage))
            return true;
    return false;
}

static taint_map_ref *bind_view(const struct flow_view *view, const struct bindings *bindings,
                                struct flow_run *run)
{
    if (!view->is_temporary)
        return map_of(bindings, view->storage);
    return view->storage == NO_INDEX ? NULL : &run->temporaries.items[view->storage];
}

/* Copies the region only if it has to be moved. */
static const struct region *region_of(const struct flow_view *view, const struct bindings *bindings,
                                      struct region *moved)
{
    int64_t offset = view->is_temporary ? 0 : bindings->storages.items[view->storage].offset;
    if (!offset)
        return &view->region;
    *moved = view->region;
    moved->offset += offset * view->element_bytes;
    return moved;
}

static bool follow_access(const struct flow *flow, const struct flow_step *step,
                          const struct bindings *bindings, struct flow_run *run,
                          struct taint **value)
{
    const struct flow_view *view = &flow->views.items[step->subject];
    taint_map_ref *map = bind_view(view, bindings, run);
    if (!map || (!*map && !*value))
        return true;
    struct region moved;
    const struct region *region = region_of(view, bindings, &moved);
    if (step->kind == FLOW_READ)
        return ot_taint_map_read(map, region, value);
    bool ok = ot_taint_map_write(map, region, *value, &run->replaced);
    while (ok && run->replaced_in.count < run->replaced.taints.count)
        ok = ARRAY_PUSH(run->replaced_in, step->subject);
    return ok;
}

static bool follow_watch(const struct watched_op *op, const struct bindings *bindings,
                         struct flow_run *run, struct taint **value)
{
    struct watched_run *watched = &run->watched.items[run->watched.count++];
    *watched = (struct watched_run){.operands = taint_retain(*value)};
    if (op->kind == WATCHED_SINK)
        return true;
    struct queue *queue = queue_of(bindings, op->stream);
    *value = ot_taint_new(queue, queue_tick(queue) + op->tick, bindings->calls.items[op->call]);
    if (*value && op->kind == WATCHED_INDEXING)
        watched->slot = ot_take_fault_slot(*value);
    else
        watched->own = *value;
    return *value;
}

/* The values hold no references. Nothing is settled meanwhile, and the run keeps what it replaces.
 */
static bool follow_steps(const struct flow *flow, const struct bindings *bindings,
                         struct flow_run *run)
{
    struct taint **values = run->values.items;
    bool ok = true;
    for (uint32_t i = 0; ok && i < flow->steps.count; i++) {
        const struct flow_step *step = &flow->steps.items[i];
        values[i] = step->inputs[0] == NO_INDEX ? NULL : values[step->inputs[0]];
        if (step->kind == FLOW_JOIN)
            ok = !values[step->inputs[1]] || values[step->inputs[1]] == values[i] ||
                 ot_taint_join(&values[i], values[step->inputs[1]]);
        else if (step->kind == FLOW_WATCH)
            ok = follow_watch(&flow->watched.items[step->subject], bindings, run, &values[i]);
        else
            ok = follow_access(flow, step, bindings, run, &values[i]);
    }
    return ok;
}

bool ot_follow_flow(const struct plan *plan, const struct bindings *bindings)
{
    const struct flow *flow = &plan->flow;
    if (!flow->watched.count && !touches_a_taint(flow, bindings))
        return true;
    struct flow_run *run = held_in_register(&ot_workspace.flow);
    if (!ARRAY_RESERVE(run->watched, flow->watched.count) ||
        !ARRAY_RESERVE(run->values, flow->steps.count) ||
        !ARRAY_RESERVE(run->temporaries, flow->temporary_count))
        return false;
    for (uint32_t i = 0; i < flow->temporary_count; i++)
        atomic_init(&run->temporaries.items[i], NULL);
    run->is_open = true;
    pthread_mutex_lock(&ot_taint_lock);
    run->last_earlier_serial = ot_last_taint_serial();
    bool ok = follow_steps(flow, bindings, run);
    for (uint32_t i = 0; i < flow->temporary_count; i++)
        ot_taint_map_clear(&run->temporaries.items[i]);
    pthread_mutex_unlock(&ot_taint_lock);
    return ok;
}

static void add_taint(const struct flow_view *view, const struct bindings *bindings,
                      struct taint *added)
{
    struct region moved;
    const struct region *region = region_of(view, bindings, &moved);
    taint_map_ref *map = map_of(bindings, view->storage);
    struct taint *taint;
    if (ot_taint_map_read(map, region, &taint) && ot_taint_join(&taint, added)) {
        ot_taint_map_write(map, region, taint_retain(taint), NULL);
        ot_taint_release(taint);
    }
}

/* A run that has failed may have overwritten nothing. */
static void restore_replaced(const struct flow *flow, const struct bindings *bindings,
                             const struct flow_run *run)
{
    for (uint32_t i = 0; i < run->replaced_in.count; i++) {
        const struct flow_view *view = &flow->views.items[run->replaced_in.items[i]];
        if (!view->is_temporary)
            add_taint(view, bindings, run->replaced.taints.items[i]);
    }
}

/* A driver's call does all or nothing, but a native call may fail after it has queued some work. */
void ot_taint_unfinished(const struct plan *plan, const struct bindings *bindings,
                         uint32_t failed_step)
{
    if (failed_step == plan->steps.count)
        return;
    const struct plan_step *step = &plan->steps.items[failed_step];
    bool is_native =
        step->kind == STEP_CALL &&
        kernel_of_callee(plan->calls.items[step->subject].callee)->host_use == HOST_USE_NONE;
    struct taint *failure = NULL;
    pthread_mutex_lock(&ot_taint_lock);
    for (uint32_t i = 0; i < plan->flow.steps.count; i++) {
        const struct flow_step *write = &plan->flow.steps.items[i];
        const struct flow_view *view =
            write->kind == FLOW_WRITE ? &plan->flow.views.items[write->subject] : NULL;
        if (!view || view->first_writer >= failed_step + is_native ||
            view->writers_end <= failed_step)
            continue;
        if (failure || (failure = ot_taint_new_cut_short(bindings->calls.items[step->call],
                                                         is_native ? FAIL_CALLBACK : FAIL_DEVICE)))
            add_taint(view, bindings, failure);
    }
    ot_taint_release(failure);
    pthread_mutex_unlock(&ot_taint_lock);
}

void ot_taint_half_written(struct storage *storage, const struct region *region,
                           struct origin origin)
{
    pthread_mutex_lock(&ot_taint_lock);
    struct taint *failure = ot_taint_new_cut_short(origin, ot_current_failure());
    if (failure)
        ot_taint_map_write(&storage_root(storage)->taints, region, failure, NULL);
    ot_taint_release(failure);
    pthread_mutex_unlock(&ot_taint_lock);
}

void ot_end_flow(const struct plan *plan, const struct bindings *bindings, bool all_is_queued)
{
    struct flow_run *run = held_in_register(&ot_workspace.flow);
    pthread_mutex_lock(&ot_taint_lock);
    if (!all_is_queued)
        restore_replaced(&plan->flow, bindings, run);
    for (uint32_t i = 0; i < run->replaced.taints.count; i++)
        ot_taint_release(run->replaced.taints.items[i]);
    for (uint32_t i = 0; i < run->watched.count; i++) {
        struct watched_run *watched = &run->watched.items[i];
        if (watched->own)
            ot_taint_settle(watched->own, NULL);
        ot_taint_release(watched->own);
        ot_taint_release(watched->operands);
    }
    pthread_mutex_unlock(&ot_taint_lock);
    run->is_open = false;
    run->watched.count = run->replaced.taints.count = run->replaced_in.count = 0;
    for (uint32_t i = 0; all_is_queued && i < plan->flow.watched.count; i++)
        if (plan->flow.watched.items[i].kind == WATCHED_INDEXING)
            ot_poll_faults(queue_of(bindings, plan->flow.watched.items[i].stream));
}

static int compare_calls(const void *call, const void *op)
{
    uint32_t a = *(const uint32_t *)call, b = ((const struct watched_op *)op)->call;
    return (a > b) - (a < b);
}

struct watched_run *ot_watched_call(const struct plan *plan, uint32_t call)
{
    const struct watched_op *ops = plan->flow.watched.items;
    const struct watched_op *op =
        ops ? bsearch(&call, ops, plan->flow.watched.count, sizeof *ops, compare_calls) : NULL;
    return op ? &ot_workspace.flow.watched.items[op - ops] : NULL;
}

bool ot_taint_of(struct storage *storage, const struct region *region, struct taint **taint)
{
    taint_map_ref *map = &storage_root(storage)->taints;
    *taint = NULL;
    if (!*map)
        return true;
    pthread_mutex_lock(&ot_taint_lock);
    bool ok = ot_taint_map_read(map, region, taint);
    *taint = ok ? taint_retain(*taint) : NULL;
    pthread_mutex_unlock(&ot_taint_lock);
    return ok;
}

static bool check_up_to(struct taint *taint, uint64_t last_complete)
{
    struct taint *failure = ot_find_failure(taint, last_complete);
    return failure ? ot_refuse_tainted(failure) : !ot_failed();
}

bool ot_check_taint(struct taint *taint)
{
    return check_up_to(taint, UINT64_MAX);
}

bool ot_await_taint(struct queue *queue, struct taint *taint, uint64_t last_complete)
{
    if (!taint)
        return true;
    pthread_mutex_lock(&ot_taint_lock);
    bool is_pending = taint->state == TAINT_PENDING;
    pthread_mutex_unlock(&ot_taint_lock);
    return (!is_pending || ot_await_queued(queue)) && check_up_to(taint, last_complete);
}

bool ot_heal_on_host(struct storage *storage, const struct region *region)
{
    taint_map_ref *map = &storage_root(storage)->taints;
    if (!*map)
        return true;
    if (!ot_settle_finished_faults())
        return false;
    pthread_mutex_lock(&ot_taint_lock);
    ot_taint_map_poison(map, region, storage->block->host.address);
    bool ok = ot_taint_map_write(map, region, NULL, NULL);
    pthread_mutex_unlock(&ot_taint_lock);
    return ok;
}

void ot_forget_taints(struct storage *storage)
{
    if (!storage->taints)
        return;
    pthread_mutex_lock(&ot_taint_lock);
    ot_taint_map_clear(&storage->taints);
    pthread_mutex_unlock(&ot_taint_lock);
}
