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

/* Adds a node that takes the first of `a` and `b`, as many as it has operands. It passes a failure
 * on, for any of them may be NO_INDEX. */
static bool add_node(struct splitter *splitter, struct node node, uint32_t a, uint32_t b,
                     uint32_t result)
{
    uint32_t arguments[3] = {a, b};
    arguments[node.operand_count] = result;
    return a != NO_INDEX && b != NO_INDEX && result != NO_INDEX &&
           ot_graph_set_arguments(splitter->graph, &node, arguments) &&
           ARRAY_PUSH(splitter->nodes, node);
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
    uint32_t pieces = ot_graph_add_view(graph, views[0].storage, &views[0].geometry);
    return add_node(splitter, node, pieces, 0,
                    ot_graph_add_view(graph, views[1].storage, &views[1].geometry));
}

/* Gives the view of the pieces' results, or NO_INDEX. */
static uint32_t reduce_pieces(struct splitter *splitter, const struct node *whole, int64_t piece,
                              optrace_dtype dtype)
{
    struct geometry shape = operand_view(splitter->graph, whole, 0)->geometry;
    int64_t length = shape.shape[whole->axis], count = length / piece, rest = length % piece;
    shape.shape[whole->axis] = count + (rest > 0);
    uint32_t partials =
        ot_graph_add_temporary(splitter->graph, dtype, shape.rank, shape.shape, whole->stream);
    if (partials == NO_INDEX || !add_pieces(splitter, whole, partials, 0, piece, 0, count) ||
        (rest && !add_pieces(splitter, whole, partials, count * piece, rest, count, 1)))
        return NO_INDEX;
    return partials;
}

static bool add_last_node(struct splitter *splitter, struct node node, uint32_t partials)
{
    node.dtype = (uint8_t)dtype_computed(node.dtype);
    return add_node(splitter, node, partials, 0, node.results[0]);
}

/* Adds an i64 op with a new result, and gives that. It passes a failure on as NO_INDEX. */
static uint32_t add_i64_node(struct splitter *splitter, struct node node, enum op op,
                             struct geometry shape, uint32_t a, uint32_t b)
{
    node.op = (uint16_t)op;
    node.dtype = OPTRACE_I64;
    node.operand_count = op == OP_IOTA ? 0 : 2;
    uint32_t result =
        ot_graph_add_temporary(splitter->graph, op == OP_EQ ? OPTRACE_BOOL : OPTRACE_I64,
                               shape.rank, shape.shape, node.stream);
    return add_node(splitter, node, a, b, result) ? result : NO_INDEX;
}

/* Gives 0, step, 2 step ... along the node's axis of `shape`. */
static uint32_t add_ramp(struct splitter *splitter, const struct node *node, struct geometry shape,
                         int64_t step)
{
    struct geometry line = {.rank = 1, .shape = {shape.shape[node->axis] * step}};
    uint32_t all = add_i64_node(splitter, *node, OP_IOTA, line, 0, 0);
    if (all == NO_INDEX)
        return NO_INDEX;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.strides[axis] = axis == node->axis ? step : 0;
    return ot_graph_add_view(splitter->graph, splitter->graph->views.items[all].storage, &shape);
}

/* The best piece is found among the pieces' best values. Its position is then picked out by a sum
 * in which every other piece counts as 0. */
static bool split_search(struct splitter *splitter, struct node node, int64_t piece)
{
    struct graph *graph = splitter->graph;
    struct node extreme = node, choice = node;
    extreme.op = ot_ops[node.op].identity == IDENTITY_LOWEST ? OP_AMAX : OP_AMIN;
    uint32_t values = reduce_pieces(splitter, &extreme, piece, dtype_computed(node.dtype));
    uint32_t positions = reduce_pieces(splitter, &node, piece, OPTRACE_I64);
    struct geometry result = result_view(graph, &node)->geometry;
    uint32_t best =
        ot_graph_add_temporary(graph, OPTRACE_I64, result.rank, result.shape, node.stream);
    choice.results = &best;
    if (positions == NO_INDEX || !add_last_node(splitter, choice, values))
        return false;
    struct geometry shape = graph->views.items[positions].geometry;
    positions = add_i64_node(splitter, node, OP_ADD, shape, positions,
                             add_ramp(splitter, &node, shape, piece));
    uint32_t is_best =
        add_i64_node(splitter, node, OP_EQ, shape, best, add_ramp(splitter, &node, shape, 1));
    uint32_t picked = add_i64_node(splitter, node, OP_MUL, shape, positions, is_best);
    node.op = OP_SUM;
    node.dtype = OPTRACE_I64;
    return add_last_node(splitter, node, picked);
}

static bool split(struct splitter *splitter, const struct node *node, int64_t piece)
{
    if (ot_ops[node->op].rule == RULE_POSITION)
        return split_search(splitter, *node, piece);
    return add_last_node(splitter, *node,
                         reduce_pieces(splitter, node, piece, dtype_computed(node->dtype)));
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
        if (node_reduces(node)) {
            const struct geometry *input = &operand_view(graph, node, 0)->geometry;
            if (input->rank < OPTRACE_MAX_RANK)
                piece = piece_length(compilation->target, input, node->axis);
        }
        ok = piece ? split(&splitter, node, piece) : ARRAY_PUSH(splitter.nodes, *node);
    }
    if (ok)
        ARRAY_MOVE(graph->nodes, splitter.nodes);
    ARRAY_RELEASE(splitter.nodes);
    return ok;
}
