/* Turns a reduction of a few elements into a chain of pointwise nodes, where that lets it fuse.
 *
 * A kernel reduces along one set of axes, so a reduction that feeds another one must be stored. A
 * chain is inlined like any other arithmetic: the squared distances between n bodies go straight
 * into the sum of their forces, and the rows of a pooling window into its columns. */
#include "passes/unroll.h"

enum { LONGEST_UNROLLED = 8, FEWEST_REPEATS = 8 };

struct storage_state {
    int64_t sources; /* the most elements that a tensor has from which it is made pointwise */
    bool is_read_by_short, is_unrolled;
};

struct unroller {
    struct rewriter rewriter;
    const struct storage_use *uses;
    struct storage_state *storages;
};

static enum op pairwise_op(const struct node *node)
{
    static const enum op pairs[][2] = {{OP_SUM, OP_ADD},        {OP_PLAIN_PROD, OP_MUL},
                                       {OP_AMAX, OP_MAXIMUM},   {OP_AMIN, OP_MINIMUM},
                                       {OP_ANY, OP_LOGICAL_OR}, {OP_ALL, OP_LOGICAL_AND}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] == node->op)
            return pairs[i][1];
    return OP_COUNT;
}

bool ot_can_unroll(const struct node *node)
{
    return !node->dead && node_reduces(node) && pairwise_op(node) != OP_COUNT;
}

bool ot_add_chain(struct rewriter *rewriter, const struct node *reduction, int count,
                  const uint32_t *terms)
{
    struct sized_geometry shape = result_view(rewriter->graph, reduction)->geometry;
    struct node step = *reduction;
    step.op = (uint16_t)pairwise_op(reduction);
    step.dtype = (uint8_t)dtype_computed(reduction->dtype);
    step.axis = 0;
    step.operand_count = 2;
    uint32_t partial = terms[0];
    for (int k = 1; k < count; k++) {
        uint32_t operands[] = {partial, terms[k]};
        partial = k + 1 < count
                      ? ot_rewrite_temporary(rewriter, &step, step.dtype, shape.rank, shape.shape)
                      : reduction->results[0];
        if (!ot_rewrite_add(rewriter, step, operands, &partial))
            return false;
    }
    return true;
}

uint32_t ot_add_slice(struct graph *graph, uint32_t storage, struct sized_geometry geometry,
                      int axis, int position)
{
    geometry.offset =
        size_add(geometry.offset, size_mul(size_of(position), geometry.strides[axis]));
    geometry.shape[axis] = size_of(1);
    return ot_graph_add_view(graph, storage, &geometry);
}

static bool is_short(const struct graph *graph, const struct node *node)
{
    if (!ot_can_unroll(node))
        return false;
    struct size length = operand_view(graph, node, 0)->geometry.shape[node->axis];
    return size_is_constant(length) && size_hint(length) <= LONGEST_UNROLLED;
}

static int64_t sources_of(const struct unroller *unroller, const struct graph_view *view)
{
    int64_t distinct = 1, sources = unroller->storages[view->storage].sources;
    for (int axis = 0; axis < view->geometry.rank; axis++)
        if (!size_is(view->geometry.strides[axis], 0))
            distinct *= size_hint(view->geometry.shape[axis]);
    return sources ? min_i64(sources, distinct) : distinct;
}

static void note_sources(struct unroller *unroller, const struct node *node)
{
    const struct graph *graph = unroller->rewriter.graph;
    uint32_t storage = result_view(graph, node)->storage;
    int64_t sources = 1;
    for (int position = 0; position < node->operand_count; position++)
        if (operand_view(graph, node, position))
            sources = max_i64(sources, sources_of(unroller, operand_view(graph, node, position)));
    unroller->storages[storage].sources = unroller->uses[storage].is_value ? sources : 0;
}

/* Short rows that are read once from memory have a better schedule of their own. */
static bool gains(const struct unroller *unroller, const struct node *node)
{
    const struct graph *graph = unroller->rewriter.graph;
    const struct graph_view *input = operand_view(graph, node, 0);
    uint32_t result = result_view(graph, node)->storage;
    struct geometry actual = ot_sized_evaluate(&input->geometry, NULL);
    int64_t elements = size_hint(sized_elements(&input->geometry));
    if (ot_geometry_overlapping_axis(&actual, false) >= 0 ||
        unroller->storages[input->storage].is_unrolled)
        return true;
    return elements >= FEWEST_UNROLLED &&
           (sources_of(unroller, input) * FEWEST_REPEATS <= elements ||
            (unroller->storages[result].is_read_by_short && unroller->uses[result].accesses == 2));
}

static bool take_node(struct unroller *unroller, const struct node *node)
{
    struct graph *graph = unroller->rewriter.graph;
    if (node_computes(node) && ot_ops[node->op].op_class == CLASS_POINTWISE)
        note_sources(unroller, node);
    if (!is_short(graph, node) || !gains(unroller, node))
        return ARRAY_PUSH(unroller->rewriter.nodes, *node);
    struct graph_view input = *operand_view(graph, node, 0);
    int length = (int)size_hint(input.geometry.shape[node->axis]);
    uint32_t terms[LONGEST_UNROLLED] = {0};
    for (int k = 0; k < length; k++)
        terms[k] = ot_add_slice(graph, input.storage, input.geometry, node->axis, k);
    unroller->storages[result_view(graph, node)->storage].is_unrolled = true;
    return ot_add_chain(&unroller->rewriter, node, length, terms);
}

bool ot_unroll_reductions(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    const struct node *nodes = graph->nodes.items;
    uint32_t first = 0;
    while (first < graph->nodes.count && !is_short(graph, &nodes[first]))
        first++;
    if (first == graph->nodes.count)
        return true;
    struct storage_use *uses = ot_graph_storage_uses(graph);
    struct unroller unroller = {
        {.graph = graph}, uses, ot_alloc_zeroed(graph->storages.count, sizeof *unroller.storages)};
    bool ok = uses && unroller.storages;
    for (uint32_t i = first; ok && i < graph->nodes.count; i++)
        if (is_short(graph, &nodes[i]))
            unroller.storages[operand_view(graph, &nodes[i], 0)->storage].is_read_by_short = true;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        ok = take_node(&unroller, &nodes[i]);
    if (ok)
        ARRAY_MOVE(graph->nodes, unroller.rewriter.nodes);
    ARRAY_RELEASE(unroller.rewriter.nodes);
    ot_free(unroller.storages);
    ot_free(uses);
    return ok;
}
