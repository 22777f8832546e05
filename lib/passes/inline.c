/* Chooses the elementwise nodes that are computed wherever they are read, through any view, instead
 * of being stored. A value that is read more often than it has elements is inlined only if cheap.
 */
#include "passes/passes.h"

/* Bounds on the expression that an inlined node stands for. */
enum { MOST_NODES = 48, MOST_LEAVES = 24, CHEAP_COST = 6 };

struct node_state {
    double evaluations; /* elements that its readers ask for */
    bool must_store;
    int nodes, leaves, full_loads, cost;
    uint32_t last_evaluation; /* the latest node at which it would run */
};

struct chooser {
    const struct graph *graph;
    const struct storage_use *uses;
    struct node_state *states;
    bool *inlined;
};

/* Null for a scalar, and for an operand that repeats an earlier one. A gather's source and a
 * condition are read apart from the other operands. */
static const struct graph_view *distinct_operand(const struct graph *graph, const struct node *node,
                                                 int position)
{
    int first = node_indexes(node) || ot_ops[node->op].rule == RULE_SELECT;
    for (int earlier = first; earlier < position; earlier++)
        if (node->operands[earlier] == node->operands[position])
            return NULL;
    return operand_view(graph, node, position);
}

static struct node_state *producer_of(const struct chooser *chooser, const struct graph_view *view)
{
    const struct storage_use *use = view ? &chooser->uses[view->storage] : NULL;
    return use && use->is_value ? &chooser->states[use->writer] : NULL;
}

/* Repeats along the last axes are free: that work leaves the innermost loop. */
static double evaluations_by(const struct graph *graph, const struct node *reader,
                             struct geometry operand)
{
    const struct geometry *result = &result_view(graph, reader)->geometry;
    if (!node_reduces(reader))
        ot_geometry_expand(&operand, result->rank, result->shape);
    while (operand.rank &&
           (operand.shape[operand.rank - 1] == 1 || operand.strides[operand.rank - 1] == 0))
        operand.rank--;
    return (double)geometry_elements(&operand);
}

static void count_reads(struct chooser *chooser, const struct node *node)
{
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = distinct_operand(chooser->graph, node, position);
        struct node_state *producer = producer_of(chooser, view);
        if (!producer)
            continue;
        if (node->is_opaque || node->op == OP_BATCHED_PRODUCT ||
            (node_indexes(node) && position == 0))
            producer->must_store = true;
        else
            producer->evaluations += evaluations_by(chooser->graph, node, view->geometry);
    }
}

static void weigh(struct chooser *chooser, uint32_t index)
{
    const struct graph *graph = chooser->graph;
    const struct node *node = &graph->nodes.items[index];
    if (!node_is_elementwise(node))
        return;
    const struct graph_view *result = result_view(graph, node);
    const struct storage_use *use = &chooser->uses[result->storage];
    struct node_state *state = &chooser->states[index];
    if (!use->is_value || use->segment == NO_INDEX ||
        graph->storages.items[result->storage].escapes || state->must_store)
        return;
    int64_t elements = geometry_elements(&result->geometry);
    state->nodes = 1;
    state->cost = node_indexes(node) ? 4 * CHEAP_COST
                                     : ot_formula_cost(node->op, dtype_computed(node->dtype));
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = distinct_operand(graph, node, position);
        const struct node_state *producer = producer_of(chooser, view);
        bool is_full = view && geometry_elements(&view->geometry) == elements;
        if (producer && chooser->inlined[producer - chooser->states]) {
            state->nodes += producer->nodes;
            state->leaves += producer->leaves;
            state->cost += producer->cost;
            state->full_loads += is_full ? producer->full_loads : 0;
        } else {
            state->leaves++;
            state->full_loads += is_full;
        }
    }
    bool is_cheap = state->cost <= CHEAP_COST && state->full_loads <= 1;
    chooser->inlined[index] = state->nodes <= MOST_NODES && state->leaves <= MOST_LEAVES &&
                              (is_cheap || state->evaluations <= (double)elements);
}

/* Inlining moves a node's reads down to its readers, and they must not pass a write. */
static bool respect_writes(struct chooser *chooser)
{
    const struct graph *graph = chooser->graph;
    uint32_t *next_write = ot_alloc_zeroed(graph->storages.count, sizeof *next_write);
    if (!next_write)
        return false;
    for (uint32_t index = graph->nodes.count; index-- > 0;) {
        const struct node *node = &graph->nodes.items[index];
        if (!node_computes(node))
            continue;
        uint32_t runs_at = chooser->states[index].last_evaluation;
        for (int position = 0; position < node->operand_count; position++) {
            const struct graph_view *view = operand_view(graph, node, position);
            if (view && next_write[view->storage] && next_write[view->storage] < runs_at)
                chooser->inlined[index] = false;
        }
        if (!chooser->inlined[index])
            runs_at = index;
        for (int position = 0; position < node->operand_count; position++) {
            struct node_state *producer = producer_of(chooser, operand_view(graph, node, position));
            if (producer && producer->last_evaluation < runs_at)
                producer->last_evaluation = runs_at;
        }
        for (int position = 0; position < node->result_count; position++)
            next_write[nth_result_view(graph, node, position)->storage] = index;
    }
    ot_free(next_write);
    return true;
}

bool ot_choose_inlining(struct compilation *compilation)
{
    const struct graph *graph = &compilation->graph;
    struct storage_use *uses = ot_graph_storage_uses(graph);
    compilation->inlined = ot_alloc_zeroed(graph->nodes.count, sizeof(bool));
    struct chooser chooser = {graph, uses,
                              ot_alloc_zeroed(graph->nodes.count, sizeof *chooser.states),
                              compilation->inlined};
    bool ok = uses && chooser.states && chooser.inlined;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        if (node_computes(&graph->nodes.items[i]))
            count_reads(&chooser, &graph->nodes.items[i]);
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        if (node_computes(&graph->nodes.items[i]))
            weigh(&chooser, i);
    ok = ok && respect_writes(&chooser);
    ot_free(uses);
    ot_free(chooser.states);
    return ok;
}
