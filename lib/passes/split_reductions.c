/* Turns a long reduction of few rows into a reduction of pieces and one of their results, so that
 * it fills the device. It also keeps the rounding error of very long sums small. */
#include "passes/passes.h"

#include "core/arithmetic.h"

enum { ALWAYS_SPLIT_LENGTH = 1 << 20, MOST_PIECES = 1024 };

struct splitter {
    struct graph *graph;
    ARRAY(struct node) nodes;
};

/* The length of a piece, or 0 to leave the node as it is. */
static int64_t piece_length(const struct target *target, const struct geometry *input, int axis)
{
    int64_t elements = geometry_elements(input), length = input->shape[axis], inner = 1;
    for (int after = axis + 1; after < input->rank; after++)
        inner *= input->shape[after];
    bool on_cpu = target->loops == LOOPS_CPU;
    int64_t columns_per_task = on_cpu ? 256 : 32;
    int64_t tasks = elements / length / inner * ceil_div(inner, columns_per_task);
    int64_t wanted = (int64_t)target->compute_units * (on_cpu ? 1 : 4);
    if (length <= ALWAYS_SPLIT_LENGTH && (tasks >= wanted || elements < 1 << 18))
        return 0;
    int64_t shortest = max_i64(64, (1 << 14) / min_i64(inner, columns_per_task));
    int64_t piece = round_up(max_i64(shortest, ceil_div(length, MOST_PIECES)), 64);
    return length >= 2 * piece ? piece : 0;
}

/* Reduces `count` pieces that begin at `start` into the partial results from `first` on. */
static bool add_pieces(struct splitter *splitter, const struct node *whole, uint32_t partials,
                       int64_t start, int64_t length, int64_t first, int64_t count)
{
    struct graph *graph = splitter->graph;
    struct graph_view views[2] = {*operand_view(graph, whole, 0), graph->views.items[partials]};
    int axis = whole->axis;
    for (int i = 0; i < 2; i++) {
        struct geometry *geometry = &views[i].geometry;
        geometry->offset += (i ? first : start) * geometry->strides[axis];
        ot_geometry_insert_axis(geometry, axis);
        geometry->shape[axis] = count;
        geometry->shape[axis + 1] = i ? 1 : length;
        geometry->strides[axis] = geometry->strides[axis + 1] * geometry->shape[axis + 1];
    }
    struct node node = *whole;
    node.axis++;
    node.operands[0] = ot_graph_add_view(graph, views[0].storage, &views[0].geometry);
    node.result = ot_graph_add_view(graph, views[1].storage, &views[1].geometry);
    return node.operands[0] != NO_INDEX && node.result != NO_INDEX &&
           ARRAY_PUSH(splitter->nodes, node);
}

static bool split(struct splitter *splitter, struct node node, int64_t piece)
{
    struct geometry shape = operand_view(splitter->graph, &node, 0)->geometry;
    int64_t length = shape.shape[node.axis], count = length / piece, rest = length % piece;
    shape.shape[node.axis] = count + (rest > 0);
    uint32_t partials = ot_graph_add_temporary(splitter->graph, dtype_computed(node.dtype),
                                               shape.rank, shape.shape, node.stream);
    if (partials == NO_INDEX || !add_pieces(splitter, &node, partials, 0, piece, 0, count) ||
        (rest && !add_pieces(splitter, &node, partials, count * piece, rest, count, 1)))
        return false;
    node.operands[0] = partials;
    node.dtype = (uint8_t)dtype_computed(node.dtype);
    return ARRAY_PUSH(splitter->nodes, node);
}

bool ot_split_reductions(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    struct splitter splitter = {.graph = graph};
    bool ok = true;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        if (node->dead)
            continue;
        int64_t piece = 0;
        if (node_reduces(node) && ot_ops[node->op].rule != RULE_POSITION) {
            const struct geometry *input = &operand_view(graph, node, 0)->geometry;
            if (input->rank < OPTRACE_MAX_RANK)
                piece = piece_length(compilation->target, input, node->axis);
        }
        ok = piece ? split(&splitter, *node, piece) : ARRAY_PUSH(splitter.nodes, *node);
    }
    if (ok)
        ARRAY_MOVE(graph->nodes, splitter.nodes);
    ARRAY_RELEASE(splitter.nodes);
    return ok;
}
