#include "runtime/lone_access.h"

#include "check/races.h"
#include "runtime/flow.h"
#include "runtime/synchronize.h"
#include "runtime/workspace.h"

#include <stdio.h>

#define ONE(item)     \
    {                 \
        &(item), 1, 1 \
    }

void ot_plan_lone_access(struct lone_plan *lone, const struct lone_access *request)
{
    uint32_t write = request->writes ? 0 : NO_INDEX;
    *lone = (struct lone_plan){
        .plan = {.has_run = true,
                 .buffers = ONE(lone->buffer),
                 .uses = ONE(lone->use),
                 .outline = {lone->outline, COUNT_OF(lone->outline), COUNT_OF(lone->outline)},
                 .accesses = ONE(lone->access)},
        .bindings = {.storages = ONE(lone->bound),
                     .streams = ONE(lone->request.stream),
                     .calls = ONE(lone->request.origin)},
        .request = *request,
        .outline = {{.kind = OUTLINE_TICK}, {.kind = OUTLINE_ACCESS}},
        .access = {.first_write = write,
                   .last_write = write,
                   .policy = request->policy,
                   .region = request->region},
        .bound = {.storage = request->storage}};
}

bool ot_lend_to_stream(const struct lone_access *request)
{
    struct lone_plan lone;
    ot_plan_lone_access(&lone, request);
    struct taint *taint = NULL;
    bool ok = ot_run_bound(&lone.plan, &lone.bindings) &&
              ot_taint_of(request->storage, &request->region, &taint) &&
              ot_await_taint(request->stream->queue, taint, UINT64_MAX);
    ot_taint_drop(taint);
    return ok && ot_storage_add_unseen_user(request->storage, request->stream);
}

static bool comes_before_stream(const struct access *access, const struct stream *stream)
{
    struct queue *queue = stream->queue;
    if (!queue)
        return false;
    queue_lock(queue);
    bool is_before = access->tick <= vclock_get(&queue->clock, access->queue);
    queue_unlock(queue);
    return is_before;
}

static struct stream *find_follower(const struct access *access, struct stream *const *streams)
{
    while (*streams && !comes_before_stream(access, *streams))
        streams++;
    return *streams;
}

static bool await_all(struct stream *const *streams)
{
    for (; *streams; streams++)
        if (!ot_await_stream(*streams, true))
            return false;
    return true;
}

static bool report(const struct lone_access *request, const struct conflict *conflict,
                   struct race *race)
{
    race->earlier = ot_party_of_access(&conflict->access);
    race->later = (struct race_party){.origin = request->origin, .writes = request->writes};
    race->is_on_host = !request->stream;
    snprintf(race->later.stream, sizeof race->later.stream, "%s",
             request->stream ? ot_stream_name(request->stream).string : "the host");
    race->shared = ot_regions_shared(&request->region, &conflict->region);
    race->policy = request->policy;
    race->is_doubtful = conflict->approximate;
    struct race_list races = {0};
    return ARRAY_PUSH(races.list, *race) && ot_deliver_races(&races);
}

struct host_check {
    const struct lone_access *request;
    struct stream *const *followed;
};

static enum race_outcome wait_on_host(const struct host_check *check,
                                      const struct conflict *conflict, struct race *race)
{
    const struct lone_access *request = check->request;
    struct stream *follower = find_follower(&conflict->access, check->followed);
    if (follower)
        return ot_await_stream(follower, true) ? RACE_ORDERED : RACE_FAILED;
    if (request->policy != OPTRACE_RACES_OFF && !conflict->is_muted &&
        !report(request, conflict, race))
        return RACE_FAILED;
    /* A race that stands may hide the streams' own work, which still comes first. */
    if (request->policy != OPTRACE_RACES_REPAIR && request->policy != OPTRACE_RACES_ERROR)
        return await_all(check->followed) ? RACE_STANDS : RACE_FAILED;
    return ot_await_queue(ot_queues[conflict->access.queue]) ? RACE_ORDERED : RACE_FAILED;
}

/* The storage is not held over a wait. Asking what the host has seen brings that clock up to date.
 */
static enum race_outcome settle_on_host(void *context, struct race_query *query,
                                        const struct conflict *conflict)
{
    const struct host_check *check = context;
    struct storage *storage = check->request->storage, *root = storage_root(storage);
    struct race race = {.shape = storage->shape};
    if (storage->name)
        snprintf(race.tensor, sizeof race.tensor, "%s", storage->name);
    latch_drop(&root->latch);
    enum race_outcome outcome = wait_on_host(check, conflict, &race);
    if (outcome == RACE_ORDERED && !ot_seen())
        outcome = RACE_FAILED;
    latch_take(&root->latch);
    query->history = root->history;
    return outcome;
}

static bool order_on_host(const struct lone_access *request, struct stream *const *followed)
{
    struct storage *root = storage_root(request->storage);
    const struct vclock *seen = ot_seen();
    latch_take(&root->latch);
    bool ok = seen && check_access_for_races(root->history, &request->region, request->writes,
                                             (struct viewpoint){seen, seen}, settle_on_host,
                                             &(struct host_check){request, followed});
    latch_drop(&root->latch);
    return ok && !ot_failed();
}

bool ot_lend_to_host(const struct lone_access *request, struct stream *const *followed)
{
    if (!order_on_host(request, followed))
        return false;
    if (request->writes)
        return ot_heal_on_host(request->storage, &request->region);
    struct taint *taint;
    bool ok = ot_taint_of(request->storage, &request->region, &taint) && ot_check_taint(taint);
    ot_taint_drop(taint);
    return ok;
}
