/* Finds the races among a graph's own calls, and adds the waits that repair them.
 * It runs first, so that later passes may assume that conflicting accesses are ordered. */
#include "passes/passes.h"

#include "check/races.h"
#include "passes/stream_clocks.h"

struct storage_state {
    struct history *history;
    uint64_t first_tick; /* 0 until it is accessed */
};

struct walk {
    struct compilation *compilation;
    struct stream_clocks clocks;
    struct storage_state *storages;
    ARRAY(struct node) nodes;
};

static bool note_race(struct walk *walk, const struct node *node, uint32_t storage,
                      const struct region *region, bool writes, const struct conflict *conflict)
{
    const struct graph_storage *info = &walk->compilation->graph.storages.items[storage];
    struct plan_race race = {
        .earlier = {(uint32_t)conflict->access.site, conflict->access.lane,
                    conflict->access.writes},
        .later = {node->call, node->stream, writes},
        .storage = storage,
        .element_bytes = dtype_bytes(info->dtype),
        .shared = ot_regions_shared(region, &conflict->region),
        .policy = (optrace_race_policy)node->race_policy,
    };
    race.shared.first -= info->origin * race.element_bytes;
    race.shared.last -= info->origin * race.element_bytes;
    return ARRAY_PUSH(walk->compilation->plan->races, race);
}

static bool add_wait(struct walk *walk, const struct node *before, uint32_t awaited)
{
    struct node wait = {
        .op = OP_WAIT_STREAM, .stream = before->stream, .other = awaited, .call = before->call};
    return ARRAY_PUSH(walk->nodes, wait) && ot_clocks_follow(&walk->clocks, &wait);
}

struct checked_access {
    struct walk *walk;
    const struct node *node;
    uint32_t storage;
};

static enum race_outcome settle_race(void *context, struct race_query *query,
                                     const struct conflict *conflict)
{
    const struct checked_access *access = context;
    struct compilation *compilation = access->walk->compilation;
    const struct node *node = access->node;
    if (node->race_policy != OPTRACE_RACES_OFF &&
        !note_race(access->walk, node, access->storage, query->region, query->writes, conflict))
        return RACE_FAILED;
    if (node->race_policy == OPTRACE_RACES_REPAIR)
        return add_wait(access->walk, node, conflict->access.lane) ? RACE_ORDERED : RACE_FAILED;
    compilation->plan->refused = node->race_policy == OPTRACE_RACES_ERROR;
    compilation->has_standing_race = true;
    return RACE_STANDS;
}

static bool settle_races(struct walk *walk, const struct node *node, const struct graph_view *view,
                         bool writes)
{
    struct region region = ot_region_of_graph_view(&walk->compilation->graph, view);
    return walk->compilation->plan->refused ||
           check_access_for_races(walk->storages[view->storage].history, &region, writes,
                                  clocks_viewpoint(&walk->clocks, node->stream), settle_race,
                                  &(struct checked_access){walk, node, view->storage});
}

static bool note_access(struct walk *walk, const struct node *node, const struct graph_view *view,
                        bool writes)
{
    struct graph *graph = &walk->compilation->graph;
    struct graph_storage *storage = &graph->storages.items[view->storage];
    struct storage_state *state = &walk->storages[view->storage];
    struct viewpoint now = clocks_viewpoint(&walk->clocks, node->stream);
    struct access access = {.tick = vclock_get(now.stream, node->stream),
                            .site = node->call,
                            .lane = node->stream,
                            .writes = writes};
    if (!state->first_tick) {
        state->first_tick = access.tick;
        storage->first_stream = node->stream;
    }
    storage->contested |= vclock_get(now.stream, storage->first_stream) < state->first_tick;
    struct region region = ot_region_of_graph_view(graph, view);
    return ot_history_add(&state->history, &region, &access, now);
}

typedef bool access_visitor(struct walk *walk, const struct node *node,
                            const struct graph_view *view, bool writes);

static bool visit_accesses(struct walk *walk, const struct node *node, access_visitor *visit)
{
    const struct graph *graph = &walk->compilation->graph;
    for (struct node_access access = {0}; node_next_access(graph, node, &access);)
        if (!visit(walk, node, access.view, access.writes))
            return false;
    return true;
}

static bool take_node(struct walk *walk, const struct node *node)
{
    if (!node_computes(node))
        return ot_clocks_follow(&walk->clocks, node) && ARRAY_PUSH(walk->nodes, *node);
    ot_clocks_tick(&walk->clocks, node->stream);
    return visit_accesses(walk, node, settle_races) && visit_accesses(walk, node, note_access) &&
           ARRAY_PUSH(walk->nodes, *node);
}

bool ot_order_streams(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    if (graph->stream_count == 1)
        return true;
    struct walk walk = {.compilation = compilation};
    walk.storages = ot_alloc_zeroed(graph->storages.count, sizeof *walk.storages);
    bool ok = walk.storages && ot_clocks_init(&walk.clocks, graph);
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        ok = take_node(&walk, &graph->nodes.items[i]);
    if (ok)
        ARRAY_MOVE(graph->nodes, walk.nodes);
    for (uint32_t i = 0; walk.storages && i < graph->storages.count; i++)
        ot_history_free(walk.storages[i].history);
    ot_free(walk.storages);
    ARRAY_RELEASE(walk.nodes);
    ot_clocks_release(&walk.clocks);
    return ok;
}
