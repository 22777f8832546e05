/* Finds the races among a graph's own calls, and adds the waits that repair them.
 * It runs first, so that later passes may assume that conflicting accesses are ordered. */
#include "passes/passes.h"

#include "check/races.h"
#include "passes/stream_clocks.h"

struct storage_state {
    struct history *history;
    uint64_t first_tick; /* 0 until it is accessed */
    uint32_t last_seen;  /* plus 1 */
};

struct seen_access {
    const struct graph_view *view;
    uint32_t stream;
    bool writes;
    uint32_t earlier; /* of the same storage, plus 1 */
};

enum { MAX_COMPARED_VIEWS = 1024 };

struct walk {
    struct compilation *compilation;
    struct stream_clocks clocks;
    struct storage_state *storages;
    ARRAY(struct node) nodes;
    ARRAY(struct seen_access) seen;
};

static bool note_race(struct walk *walk, const struct node *node, uint32_t storage,
                      const struct region *region, bool writes, const struct conflict *conflict)
{
    const struct graph_storage *info = &walk->compilation->graph.storages.items[storage];
    struct plan_race race = {
        .earlier = {(uint32_t)conflict->access.site, conflict->access.queue,
                    conflict->access.writes},
        .later = {node->call, node->stream, writes},
        .storage = storage,
        .element_bytes = dtype_bytes(info->dtype),
        .shared = ot_regions_shared(region, &conflict->region),
        .policy = (optrace_race_policy)node->race_policy,
    };
    race.shared.first -= size_actual(info->origin) * race.element_bytes;
    race.shared.last -= size_actual(info->origin) * race.element_bytes;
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
        return add_wait(access->walk, node, conflict->access.queue) ? RACE_ORDERED : RACE_FAILED;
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
                            .queue = node->stream,
                            .writes = writes};
    if (!state->first_tick) {
        state->first_tick = access.tick;
        storage->first_stream = node->stream;
    }
    storage->is_shared |= vclock_get(now.stream, storage->first_stream) < state->first_tick;
    struct region region = ot_region_of_graph_view(graph, view);
    return ot_history_add(&state->history, &region, &access, now);
}

/* The verdicts are found at the actual sizes. They hold for others if what is disjoint stays so. */
static bool keep_verdicts(struct walk *walk, const struct node *node, const struct graph_view *view,
                          bool writes)
{
    uint32_t *last = &walk->storages[view->storage].last_seen, compared = 0;
    for (uint32_t at = *last; at; at = walk->seen.items[at - 1].earlier) {
        const struct seen_access *seen = &walk->seen.items[at - 1];
        if (seen->view == view && seen->stream == node->stream && seen->writes >= writes)
            return true;
        if (seen->stream != node->stream && (writes || seen->writes))
            ot_lattices_overlap(lattice_of(&seen->view->geometry), lattice_of(&view->geometry));
        if (++compared == MAX_COMPARED_VIEWS) {
            ot_size_table_fix(walk->compilation->graph.sizes);
            return true;
        }
    }
    return ARRAY_PUSH(walk->seen, (struct seen_access){view, node->stream, writes, *last}) &&
           (*last = walk->seen.count);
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
           (!walk->compilation->graph.sizes || visit_accesses(walk, node, keep_verdicts)) &&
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
    /* A race's report names bytes, and at other sizes there may be none to report. */
    if (graph->sizes && (compilation->plan->races.count || compilation->has_standing_race))
        ot_size_table_fix(graph->sizes);
    if (ok)
        ARRAY_MOVE(graph->nodes, walk.nodes);
    for (uint32_t i = 0; walk.storages && i < graph->storages.count; i++)
        ot_history_free(walk.storages[i].history);
    ot_free(walk.storages);
    ARRAY_RELEASE(walk.nodes);
    ARRAY_RELEASE(walk.seen);
    ot_clocks_release(&walk.clocks);
    return ok;
}
