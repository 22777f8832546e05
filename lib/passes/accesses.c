/* The bytes that views and groups touch. */
#include "passes/passes.h"

_Static_assert((int)LAYOUT_MAX_RANK <= (int)REGION_MAX_RANK, "a layout fits in a region");

static int64_t element_bytes(const struct graph *graph, uint32_t storage)
{
    return dtype_bytes(graph->storages.items[storage].dtype);
}

struct region ot_region_of_graph_view(const struct graph *graph, const struct graph_view *view)
{
    const struct geometry *geometry = &view->geometry;
    struct region region;
    ot_region_of_view(&region, element_bytes(graph, view->storage), geometry->offset,
                      geometry->rank, geometry->shape, geometry->strides);
    return region;
}

struct region ot_region_of_access(const struct graph *graph, const struct body_access *access)
{
    if (access->picked)
        return ot_region_of_graph_view(graph,
                                       &(struct graph_view){access->storage, *access->picked});
    struct layout layout = access->layout;
    if (access->indexed_size) {
        /* Fusion leaves an indirect load an axis to spare. */
        layout.sizes[layout.rank] = access->indexed_size;
        layout.strides[layout.rank++] = access->indexed_stride;
    }
    struct region region;
    ot_region_of_view(&region, element_bytes(graph, access->storage), layout.offset, layout.rank,
                      layout.sizes, layout.strides);
    return region;
}

static bool node_access(const struct graph *graph, const struct node *node, uint32_t index,
                        struct group_access *access)
{
    struct node_access found = {0};
    for (uint32_t i = 0; i <= index; i++)
        if (!node_next_access(graph, node, &found))
            return false;
    *access = (struct group_access){found.view->storage, found.writes,
                                    ot_region_of_graph_view(graph, found.view)};
    return true;
}

bool ot_group_access(const struct graph *graph, const struct group *group, uint32_t index,
                     struct group_access *access)
{
    if (!group->is_fused)
        return node_access(graph, &graph->nodes.items[group->node], index, access);
    if (group->product && index < group->product->operand_count)
        return node_access(graph, group->product, index, access);
    index -= group->product ? group->product->operand_count : 0;
    const struct body *body = &group->body;
    const struct body_access *found = NULL;
    for (uint32_t i = 0; !found && i < body->accesses.count; i++)
        if (body->accesses.items[i].is_loaded && index-- == 0)
            found = &body->accesses.items[i];
    bool writes = !found;
    if (writes && index >= body->stores.count)
        return false;
    if (writes)
        found = &body->accesses.items[body->stores.items[index].access];
    *access = (struct group_access){found->storage, writes, ot_region_of_access(graph, found)};
    return true;
}
