/* The bytes that views and groups touch. */
#include "passes/passes.h"

_Static_assert((int)LAYOUT_MAX_RANK <= (int)REGION_MAX_RANK, "a layout fits in a region");

static struct region region_of(struct lattice lattice, int64_t element_bytes)
{
    int64_t counts[REGION_MAX_RANK], strides[REGION_MAX_RANK];
    for (int axis = 0; axis < lattice.rank; axis++) {
        counts[axis] = size_actual(lattice.counts[axis]);
        strides[axis] = size_actual(lattice.strides[axis]);
    }
    struct region region;
    ot_region_of_view(&region, element_bytes, size_actual(lattice.offset), lattice.rank, counts,
                      strides);
    return region;
}

bool ot_lattices_overlap(struct lattice a, struct lattice b)
{
    struct region first = region_of(a, 1), second = region_of(b, 1);
    if (ot_regions_overlap(&first, &second))
        return true;
    ot_keep_disjoint(a, b);
    return false;
}

struct region ot_region_of_graph_view(const struct graph *graph, const struct graph_view *view)
{
    return region_of(lattice_of(&view->geometry),
                     dtype_bytes(graph->storages.items[view->storage].dtype));
}

/* The lattice may point into `room`. */
static struct lattice lattice_of_access(const struct body_access *access, struct layout *room)
{
    *room = access->layout;
    for (int axis = 0; axis < access->indexed.count; axis++) {
        room->sizes[room->rank] = access->indexed.sizes[axis];
        room->strides[room->rank++] = access->indexed.strides[axis];
    }
    return (struct lattice){room->offset, room->rank, room->sizes, room->strides};
}

bool ot_accesses_overlap(const struct body_access *a, const struct body_access *b)
{
    struct layout first, second;
    return a->storage == b->storage &&
           ot_lattices_overlap(lattice_of_access(a, &first), lattice_of_access(b, &second));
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

static struct group_access body_access(const struct graph *graph, const struct body_access *access,
                                       bool writes)
{
    struct layout room;
    int64_t element_bytes = dtype_bytes(graph->storages.items[access->storage].dtype);
    return (struct group_access){access->storage, writes,
                                 region_of(lattice_of_access(access, &room), element_bytes)};
}

static bool argument_access(const struct graph *graph, const struct group *group, uint32_t index,
                            struct group_access *access)
{
    const struct node *node = &graph->nodes.items[group->node];
    for (int at = 0; at < node->operand_count + node->result_count; at++) {
        const struct body *body = &group->arguments[at].body;
        for (uint32_t i = 0; i < body->accesses.count; i++) {
            if (!body->accesses.items[i].is_loaded || index-- > 0)
                continue;
            *access = body_access(graph, &body->accesses.items[i], at >= node->operand_count);
            return true;
        }
    }
    return false;
}

bool ot_group_access(const struct graph *graph, const struct group *group, uint32_t index,
                     struct group_access *access)
{
    if (group->arguments)
        return argument_access(graph, group, index, access);
    if (!group->is_fused)
        return node_access(graph, &graph->nodes.items[group->node], index, access);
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
    *access = body_access(graph, found, writes);
    return true;
}
