#include "runtime/lone_access.h"

#include "runtime/flow.h"
#include "runtime/synchronize.h"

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
              ot_await_taint(request->stream->lane, taint, UINT64_MAX);
    ot_taint_drop(taint);
    return ok && ot_storage_add_unseen_user(request->storage, request->stream);
}

static bool comes_before_stream(const struct access *access, const struct stream *stream)
{
    struct lane *lane = stream->lane;
    if (!lane)
        return false;
    lane_lock(lane);
    bool is_before = access->tick <= vclock_get(&lane->clock, access->lane);
    lane_unlock(lane);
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

/* Gives false with no error if there is none. */
static bool find_unseen_rival(const struct lone_access *request, struct rival *rival,
                              struct race *race)
{
    struct storage *root = storage_root(request->storage);
    const struct vclock *seen = ot_seen();
    latch_take(&root->latch);
    bool found = seen && ot_history_find_rival(root->history, &request->region, request->writes,
                                               (struct viewpoint){seen, seen}, rival);
    race->shape = request->storage->shape;
    if (found && request->storage->name)
        snprintf(race->tensor, sizeof race->tensor, "%s", request->storage->name);
    latch_drop(&root->latch);
    return found;
}

static bool report(const struct lone_access *request, const struct rival *rival, struct race *race)
{
    race->earlier = ot_party_of_access(&rival->access);
    race->later = (struct race_party){.origin = request->origin, .writes = request->writes};
    race->is_on_host = !request->stream;
    snprintf(race->later.stream, sizeof race->later.stream, "%s",
             request->stream ? ot_stream_name(request->stream).string : "the host");
    race->shared = ot_regions_shared(&request->region, &rival->region);
    race->policy = request->policy;
    struct race_list races = {0};
    return ARRAY_PUSH(races.list, *race) && ot_deliver_races(&races);
}

static bool order_on_host(const struct lone_access *request, struct stream *const *followed)
{
    bool repairs =
        request->policy == OPTRACE_RACES_REPAIR || request->policy == OPTRACE_RACES_ERROR;
    struct rival rival;
    for (struct race race = {0}; find_unseen_rival(request, &rival, &race);) {
        struct stream *follower = find_follower(&rival.access, followed);
        if (follower) {
            if (!ot_await_stream(follower, true))
                return false;
            continue;
        }
        if (request->policy != OPTRACE_RACES_OFF && !rival.approximate &&
            !report(request, &rival, &race))
            return false;
        /* A race that stands may hide the streams' own work, which still comes first. */
        if (!repairs)
            return await_all(followed);
        if (!ot_await_lane(ot_lanes[rival.access.lane]))
            return false;
    }
    return !ot_failed();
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
