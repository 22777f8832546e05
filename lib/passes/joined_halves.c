/* Lets a product compute an operand that has two values in each stored integer.
 *
 * Such an operand is unpacked by joining two halves, which records two copies into one tensor. Only
 * a single node can be inlined, so they become a choice between the halves by their position. */
#include "passes/products.h"
#include "passes/rewriter.h"

enum { MAX_UNPACKING_STEPS = 8 };

struct storage_state {
    uint32_t writes, first_writer;
    uint32_t first_read;  /* the node, plus 1 */
    bool has_other_reads; /* than those that lead to a product */
    bool is_joined;
};

struct joiner {
    struct compilation *compilation;
    struct rewriter rewriter;
    struct storage_state *storages;
};

static bool comes_from_integers(const struct compilation *compilation,
                                const struct graph_view *view, int steps)
{
    const struct node *writer = ot_elementwise_writer(compilation, view);
    return writer && steps && writer->operand_count &&
           (dtype_is_integer(writer->dtype) ||
            comes_from_integers(compilation, operand_view(&compilation->graph, writer, 0),
                                steps - 1));
}

static void survey(struct joiner *joiner)
{
    const struct graph *graph = &joiner->compilation->graph;
    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        const struct node *node = &graph->nodes.items[i];
        if (!node_computes(node))
            continue;
        bool leads_to_product =
            node_is_product(node) ||
            (node_is_elementwise(node) && !node_indexes(node) &&
             storage_is_temporary(&graph->storages.items[result_view(graph, node)->storage]) &&
             !joiner->storages[result_view(graph, node)->storage].has_other_reads);
        for (struct node_access access = {0}; node_next_access(graph, node, &access);) {
            struct storage_state *storage = &joiner->storages[access.view->storage];
            storage->writes += access.writes;
            storage->has_other_reads |= !access.writes && !leads_to_product;
            *(access.writes ? &storage->first_writer : &storage->first_read) = i + !access.writes;
        }
    }
}

static bool copies_a_half(const struct joiner *joiner, const struct node *node)
{
    const struct graph *graph = &joiner->compilation->graph;
    return node->op == OP_COPY &&
           comes_from_integers(joiner->compilation, operand_view(graph, node, 0),
                               MAX_UNPACKING_STEPS) &&
           size_equal(sized_elements(&operand_view(graph, node, 0)->geometry),
                      sized_elements(&result_view(graph, node)->geometry));
}

static void insert_pair(struct sized_geometry *geometry, int axis, struct size stride)
{
    for (int at = geometry->rank++; at > axis; at--) {
        geometry->shape[at] = geometry->shape[at - 1];
        geometry->strides[at] = geometry->strides[at - 1];
    }
    geometry->shape[axis] = size_of(2);
    geometry->strides[axis] = stride;
}

/* Where an axis of 2 makes the whole storage of the first half. Else -1. */
static int find_axis(const struct graph *graph, const struct node *first, const struct node *second)
{
    const struct graph_view *low = result_view(graph, first);
    struct sized_geometry high = result_view(graph, second)->geometry;
    struct size distance = high.offset;
    high.offset = size_of(0);
    if (high.rank == OPTRACE_MAX_RANK || !ot_sized_equal(&low->geometry, &high) ||
        !size_equal(size_mul(sized_elements(&high), size_of(2)),
                    graph->storages.items[low->storage].elements))
        return -1;
    for (int axis = 0; axis <= high.rank; axis++) {
        struct sized_geometry whole = high;
        insert_pair(&whole, axis, distance);
        if (ot_sized_is_row_major(&whole))
            return axis;
    }
    return -1;
}

/* For the node that is the second of the two copies. */
static int axis_of_halves(const struct joiner *joiner, uint32_t index)
{
    const struct graph *graph = &joiner->compilation->graph;
    const struct node *second = &graph->nodes.items[index];
    if (second->dead || second->op != OP_COPY)
        return -1;
    uint32_t number = result_view(graph, second)->storage;
    const struct storage_state *storage = &joiner->storages[number];
    const struct node *first = &graph->nodes.items[storage->first_writer];
    bool suits = storage_is_temporary(&graph->storages.items[number]) && storage->writes == 2 &&
                 first != second && storage->first_read > index + 1 && !storage->has_other_reads &&
                 first->segment == second->segment && first->dtype == second->dtype &&
                 copies_a_half(joiner, first) && copies_a_half(joiner, second);
    return suits ? find_axis(graph, first, second) : -1;
}

static uint32_t add_paired(struct graph *graph, uint32_t of_view, const struct sized_geometry *half,
                           int axis)
{
    const struct graph_view *view = &graph->views.items[of_view];
    struct sized_geometry geometry = ot_sized_expand(&view->geometry, half);
    insert_pair(&geometry, axis, size_of(0));
    return ot_graph_add_view(graph, view->storage, &geometry);
}

static bool add_choice(struct rewriter *rewriter, const struct node *first, struct node second,
                       int axis)
{
    struct graph *graph = rewriter->graph;
    struct sized_geometry half = result_view(graph, first)->geometry, whole = half;
    insert_pair(&whole, axis, result_view(graph, &second)->geometry.offset);
    uint32_t result = ot_graph_add_view(graph, result_view(graph, first)->storage, &whole);
    struct size along[OPTRACE_MAX_RANK];
    for (int at = 0; at < whole.rank; at++)
        along[at] = size_of(at == axis ? 2 : 1);
    uint32_t operands[] = {ot_rewrite_temporary(rewriter, first, OPTRACE_I64, whole.rank, along),
                           add_paired(graph, second.operands[0], &half, axis),
                           add_paired(graph, first->operands[0], &half, axis)};
    struct node position = second;
    position.op = OP_IOTA;
    position.dtype = OPTRACE_I64;
    position.operand_count = 0;
    second.op = OP_WHERE;
    second.operand_count = COUNT_OF(operands);
    return ot_rewrite_add(rewriter, position, NULL, operands) &&
           ot_rewrite_add(rewriter, second, operands, &result);
}

static bool rewrite(struct joiner *joiner)
{
    struct graph *graph = &joiner->compilation->graph;
    const struct node *nodes = graph->nodes.items;
    bool has_any = false;
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        if (axis_of_halves(joiner, i) >= 0)
            has_any = joiner->storages[result_view(graph, &nodes[i])->storage].is_joined = true;
    for (uint32_t i = 0; has_any && i < graph->nodes.count; i++) {
        const struct storage_state *storage =
            nodes[i].op == OP_COPY && !nodes[i].dead
                ? &joiner->storages[result_view(graph, &nodes[i])->storage]
                : NULL;
        if (!storage || !storage->is_joined) {
            if (!ARRAY_PUSH(joiner->rewriter.nodes, nodes[i]))
                return false;
        } else if (storage->first_writer != i) {
            const struct node *first = &nodes[storage->first_writer];
            if (!add_choice(&joiner->rewriter, first, nodes[i], find_axis(graph, first, &nodes[i])))
                return false;
        }
    }
    if (has_any)
        ARRAY_MOVE(graph->nodes, joiner->rewriter.nodes);
    return true;
}

bool ot_join_halves(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    bool has_product = false, has_integers = false;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        has_product |= node_is_product(&graph->nodes.items[i]);
        has_integers |= dtype_is_integer(graph->nodes.items[i].dtype);
    }
    if (!has_product || !has_integers)
        return true;
    struct joiner joiner = {compilation, .rewriter.graph = graph,
                            .storages =
                                ot_alloc_zeroed(graph->storages.count, sizeof *joiner.storages)};
    compilation->uses = ot_graph_storage_uses(graph);
    bool ok = joiner.storages && compilation->uses;
    if (ok) {
        survey(&joiner);
        ok = rewrite(&joiner);
    }
    ot_free(compilation->uses);
    compilation->uses = NULL;
    ot_free(joiner.storages);
    ARRAY_RELEASE(joiner.rewriter.nodes);
    return ok;
}
