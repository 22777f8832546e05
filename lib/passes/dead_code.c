/* Removes writes to temporaries that nothing reads afterwards: nodes before fusion, and after it
 * the stores of values that are used only inside their own kernel. */
#include "passes/passes.h"

static bool *lasting_storages(const struct graph *graph)
{
    bool *needed = ot_alloc_zeroed(graph->storages.count, sizeof *needed);
    for (uint32_t i = 0; needed && i < graph->storages.count; i++)
        needed[i] = !storage_is_temporary(&graph->storages.items[i]);
    return needed;
}

static bool keep_if_needed(const struct graph *graph, const struct node *node, bool *needed)
{
    bool is_needed = node->is_opaque;
    for (int position = 0; position < node->result_count; position++)
        is_needed |= needed[nth_result_view(graph, node, position)->storage];
    for (struct node_access access = {0}; is_needed && node_next_access(graph, node, &access);)
        needed[access.view->storage] |= !access.writes;
    return is_needed;
}

bool ot_remove_dead_code(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    bool *needed = lasting_storages(graph);
    if (!needed)
        return false;
    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        struct node *node = &graph->nodes.items[i];
        if (node_computes(node))
            node->dead = !keep_if_needed(graph, node, needed);
    }
    ot_free(needed);
    return true;
}

static bool drop_stores(struct body *body, bool *needed)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < body->stores.count; i++)
        if (needed[body->accesses.items[body->stores.items[i].access].storage])
            body->stores.items[kept++] = body->stores.items[i];
    body->stores.count = kept;
    if (!ot_body_prune(body))
        return false;
    for (uint32_t i = 0; i < body->accesses.count; i++)
        if (body->accesses.items[i].is_loaded)
            needed[body->accesses.items[i].storage] = true;
    return true;
}

bool ot_drop_dead_stores(struct compilation *compilation)
{
    bool *needed = lasting_storages(&compilation->graph);
    bool ok = needed;
    for (uint32_t i = compilation->groups.count; ok && i-- > 0;) {
        struct group *group = &compilation->groups.items[i];
        const struct node *node = group_node(compilation, group);
        if (group->is_fused) {
            ok = drop_stores(&group->body, needed);
            group->dead = group->body.stores.count == 0;
        } else if (node_computes(node)) {
            group->dead = !keep_if_needed(&compilation->graph, node, needed);
            struct group_access access;
            for (uint32_t k = 0; group->arguments && !group->dead &&
                                 ot_group_access(&compilation->graph, group, k, &access);
                 k++)
                needed[access.storage] |= !access.writes;
        }
    }
    ot_free(needed);
    return ok;
}
