/* Sums up the graph's order and its accesses to storages that outlive it; see plan.h. */
#include "passes/passes.h"

#include "kernel/definition.h"

#include "plan/instance.h"

/* The access that an entry of the map stands for. */
struct known_access {
    const struct graph_view *view;
    uint32_t segment;
};

struct outliner {
    const struct graph *graph;
    struct plan *plan;
    struct index_map map;
    ARRAY(struct known_access) known;
};

static bool add_entry(struct plan *plan, enum outline_kind kind, uint32_t stream, uint32_t subject)
{
    return ARRAY_PUSH(plan->outline, (struct outline_entry){kind, stream, subject});
}

static bool add_access(struct outliner *outliner, const struct node *node,
                       const struct graph_view *view)
{
    const struct graph_storage *storage = &outliner->graph->storages.items[view->storage];
    struct outline_access access = {
        .storage = view->storage,
        .first_call = node->call,
        .first_write = NO_INDEX,
        .last_write = NO_INDEX,
        .policy = (optrace_race_policy)node->race_policy,
        .element_bytes = dtype_bytes(storage->dtype),
    };
    struct sized_geometry geometry = geometry_from_origin(outliner->graph, view);
    struct plan *plan = outliner->plan;
    return add_entry(plan, OUTLINE_ACCESS, node->stream, plan->accesses.count) &&
           ARRAY_PUSH(plan->accesses, access) &&
           ot_plan_set_region(plan, PART_ACCESSES,
                              &plan->accesses.items[plan->accesses.count - 1].region,
                              access.element_bytes, &geometry) &&
           ARRAY_PUSH(outliner->known, (struct known_access){view, node->segment});
}

static enum memory_use use_by(const struct node *node, bool writes)
{
    if (node->op == OP_WRITE || node->op == OP_SEND_ACROSS || node->op == OP_RECEIVE_ACROSS ||
        (node->op == OP_LAUNCH && kernel_of_callee(node->callee)->host_use != HOST_USE_NONE))
        return writes ? USE_HOST_WRITE : USE_HOST_READ;
    return writes ? USE_KERNEL_WRITE : USE_KERNEL_READ;
}

static bool note_access(struct outliner *outliner, const struct node *node,
                        const struct graph_view *view, bool writes)
{
    if (storage_is_temporary(&outliner->graph->storages.items[view->storage]))
        return true;
    struct plan *plan = outliner->plan;
    uint32_t *index = index_map_at(&outliner->map, ot_view_hash(view) + node->segment);
    if (!index)
        return false;
    if (*index >= outliner->known.count || outliner->known.items[*index].segment != node->segment ||
        !ot_views_equal(outliner->known.items[*index].view, view) ||
        plan->accesses.items[*index].policy != node->race_policy) {
        *index = plan->accesses.count;
        if (!add_access(outliner, node, view))
            return false;
    }
    struct outline_access *access = &plan->accesses.items[*index];
    enum memory_use use = use_by(node, writes);
    if (!(access->uses >> use & 1))
        access->first_use[use] = node->call;
    access->uses |= 1U << use;
    access->last_call = node->call;
    if (writes && access->first_write == NO_INDEX)
        access->first_write = node->call;
    if (writes)
        access->last_write = node->call;
    return true;
}

static bool take_node(struct outliner *outliner, const struct node *node, uint32_t *ticked_segment)
{
    struct plan *plan = outliner->plan;
    if (!node_computes(node)) {
        enum outline_kind kind =
            node->op == OP_WAIT_EVENT ? OUTLINE_WAIT_EVENT : OUTLINE_WAIT_STREAM;
        plan->orders_streams = true;
        return add_entry(plan, node->op == OP_RECORD_EVENT ? OUTLINE_RECORD : kind, node->stream,
                         node->other);
    }
    if (*ticked_segment != node->segment + 1 && !add_entry(plan, OUTLINE_TICK, node->stream, 0))
        return false;
    *ticked_segment = node->segment + 1;
    for (struct node_access access = {0}; node_next_access(outliner->graph, node, &access);)
        if (!note_access(outliner, node, access.view, access.writes))
            return false;
    return true;
}

bool ot_outline_order(struct compilation *compilation)
{
    const struct graph *graph = &compilation->graph;
    struct outliner outliner = {.graph = graph, .plan = compilation->plan};
    uint32_t *ticked_segments = ot_alloc_zeroed(graph->stream_count, sizeof *ticked_segments);
    bool ok = ticked_segments;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        ok = take_node(&outliner, node, &ticked_segments[node->stream]);
    }
    ot_free(ticked_segments);
    ot_index_map_release(&outliner.map);
    ARRAY_RELEASE(outliner.known);
    return ok;
}
