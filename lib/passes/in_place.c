/* Lets a scatter write where its result is copied to. So copy(a, scatter(a, ...)) touches only the
 * indexed elements, and a chain of scatters updates one tensor. */
#include "passes/passes.h"

/* The walk goes backwards. A reader offers its result's view to the scatter that makes its operand,
 * and any access to that view's storage in between withdraws the offer. */
struct offer {
    uint32_t scatter; /* plus 1 */
    struct node *reader;
};

static bool is_scatter(const struct node *node)
{
    return !node->dead && ot_ops[node->op].op_class == CLASS_SCATTER;
}

/* The scatter whose whole result this node alone starts from, or null. */
static const struct node *scatter_under(const struct graph *graph, const struct storage_use *uses,
                                        const struct node *node)
{
    const struct graph_view *from =
        node->op == OP_COPY || is_scatter(node) ? operand_view(graph, node, 0) : NULL;
    if (!from)
        return NULL;
    const struct graph_storage *storages = graph->storages.items;
    const struct storage_use *use = &uses[from->storage];
    const struct node *writer = &graph->nodes.items[use->writer];
    if (!use->is_value || use->accesses != 2 || use->segment == NO_INDEX || !is_scatter(writer) ||
        !storage_is_temporary(&storages[from->storage]) ||
        !ot_views_equal(from, result_view(graph, writer)))
        return NULL;
    const struct graph_view *to = result_view(graph, node);
    bool fits = storages[to->storage].dtype == storages[from->storage].dtype &&
                node->dtype == writer->dtype && to->geometry.rank == from->geometry.rank;
    for (int axis = 0; fits && axis < to->geometry.rank; axis++)
        fits = size_equal(to->geometry.shape[axis], from->geometry.shape[axis]);
    return fits ? writer : NULL;
}

/* It may start from the view, but reads no other part of that storage. */
static bool may_write(const struct graph *graph, const struct node *scatter,
                      const struct graph_view *view)
{
    for (int position = 0; position < scatter->operand_count; position++) {
        const struct graph_view *read = operand_view(graph, scatter, position);
        if (read->storage == view->storage && (position || !ot_views_equal(read, view)))
            return false;
    }
    return true;
}

static bool replace_argument(struct graph *graph, struct node *node, int position, uint32_t view)
{
    uint32_t arguments[] = {node->operands[0], node->operands[1], node->operands[2],
                            node->results[0]};
    arguments[position] = view;
    return ot_graph_set_arguments(graph, node, arguments);
}

static bool accept(struct graph *graph, struct node *scatter, struct node *reader)
{
    uint32_t view = reader->results[0];
    reader->dead = reader->op == OP_COPY;
    return replace_argument(graph, scatter, scatter->operand_count, view) &&
           (reader->dead || replace_argument(graph, reader, 0, view));
}

static bool walk_back(struct graph *graph, const struct storage_use *uses, struct offer *offers,
                      uint32_t *offered)
{
    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        struct node *node = &graph->nodes.items[i];
        if (!node_computes(node))
            continue;
        struct offer offer = offered[i] ? offers[offered[i] - 1] : (struct offer){0};
        if (offer.scatter == i + 1 && may_write(graph, node, result_view(graph, offer.reader)) &&
            !accept(graph, node, offer.reader))
            return false;
        for (struct node_access access = {0}; node_next_access(graph, node, &access);)
            offers[access.view->storage].scatter = 0;
        const struct node *scatter = scatter_under(graph, uses, node);
        if (!scatter)
            continue;
        uint32_t at = (uint32_t)(scatter - graph->nodes.items);
        offered[at] = result_view(graph, node)->storage + 1;
        offers[offered[at] - 1] = (struct offer){at + 1, node};
    }
    return true;
}

bool ot_scatter_in_place(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    bool has_scatter = false;
    for (uint32_t i = 0; !has_scatter && i < graph->nodes.count; i++)
        has_scatter = is_scatter(&graph->nodes.items[i]);
    if (!has_scatter)
        return true;
    struct storage_use *uses = ot_graph_storage_uses(graph);
    struct offer *offers = ot_alloc_zeroed(graph->storages.count, sizeof *offers);
    /* For each node, the storage that it has been offered, plus 1. */
    uint32_t *offered = ot_alloc_zeroed(graph->nodes.count, sizeof *offered);
    bool ok = uses && offers && offered && walk_back(graph, uses, offers, offered);
    ot_free(uses);
    ot_free(offers);
    ot_free(offered);
    return ok;
}
