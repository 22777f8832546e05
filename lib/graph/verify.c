/* Rejects a graph that no rule allows. */
#include "graph/graph.h"

#include "core/diagnostic.h"

static const char *view_fault(const struct graph *graph, uint32_t index)
{
    if (index >= graph->views.count || graph->views.items[index].storage >= graph->storages.count)
        return "names a view that does not exist";
    const struct graph_view *view = &graph->views.items[index];
    const struct graph_storage *storage = &graph->storages.items[view->storage];
    struct geometry geometry = ot_sized_evaluate(&view->geometry, NULL);
    int64_t last = geometry.offset;
    for (int axis = 0; axis < geometry.rank; axis++) {
        if (geometry.shape[axis] < 1 || geometry.strides[axis] < 0)
            return "has an empty or backward view";
        last += (geometry.shape[axis] - 1) * geometry.strides[axis];
    }
    if (geometry.offset < 0 || (!storage->external && last >= size_actual(storage->elements)))
        return "has a view that leaves its storage";
    return NULL;
}

static bool operand_fits(const struct node *node, int position, struct geometry operand,
                         const struct geometry *result)
{
    if (!node_is_elementwise(node) && !node_reduces(node) && !node_is_product(node) &&
        ot_ops[node->op].op_class != CLASS_NONE)
        return true; /* Its class has rules of its own. */
    if (node_is_product(node) || (node->op == OP_GATHER && position == 0))
        return operand.rank == result->rank;
    if (node->op == OP_REMAP && position == 0)
        return operand.rank == result->rank && node->axis < operand.rank;
    if (node_indexes(node) && position == 0)
        return operand.rank == node->operand_count - 2;
    if (node_reduces(node)) {
        if (operand.rank != result->rank || node->axis >= operand.rank ||
            result->shape[node->axis] != 1)
            return false;
        operand.shape[node->axis] = 1;
    }
    return ot_geometry_expand(&operand, result->rank, result->shape);
}

static const char *operand_fault(const struct graph *graph, const struct node *node, int position)
{
    uint32_t operand = node->operands[position];
    if (operand & SCALAR_OPERAND)
        return (operand & ~SCALAR_OPERAND) < graph->scalars.count
                   ? NULL
                   : "names a scalar that does not exist";
    const char *fault = view_fault(graph, operand);
    if (fault || node->is_opaque)
        return fault;
    struct geometry result = ot_sized_evaluate(&result_view(graph, node)->geometry, NULL);
    return operand_fits(node, position,
                        ot_sized_evaluate(&graph->views.items[operand].geometry, NULL), &result)
               ? NULL
               : "has an operand that does not fit its result";
}

static const char *node_fault(const struct graph *graph, const struct node *node)
{
    if (node->op >= OP_COUNT || node->stream >= graph->stream_count)
        return "has a bad op or stream";
    if (node->op == OP_WAIT_STREAM)
        return node->other < graph->stream_count ? NULL : "waits for a stream that does not exist";
    if (node->op == OP_RECORD_EVENT || node->op == OP_WAIT_EVENT)
        return node->other < graph->event_escapes.count ? NULL : "has a bad event";
    if (!node_computes(node))
        return "has no result";
    for (int position = 0; position < node->result_count; position++) {
        const char *fault = view_fault(graph, node->results[position]);
        if (fault)
            return fault;
        if (ot_sized_repeats(&nth_result_view(graph, node, position)->geometry))
            return "writes one element twice";
    }
    const char *fault = NULL;
    for (int position = 0; !fault && position < node->operand_count; position++)
        fault = operand_fault(graph, node, position);
    return fault;
}

bool ot_graph_verify(const struct graph *graph, const char *pass)
{
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        const char *fault = node->dead ? NULL : node_fault(graph, node);
        if (fault)
            return ot_fail(FAIL_INTERNAL, "after the pass '%s', node %u %s", pass, i, fault);
    }
    return true;
}
