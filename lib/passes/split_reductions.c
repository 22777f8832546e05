/* Turns a long reduction of few rows into a reduction of pieces and one of their results, so that
 * it fills the device. It also keeps the rounding error of very long sums small. */
#include "passes/passes.h"

#include "core/arithmetic.h"
#include "core/diagnostic.h"
#include "graph/combiner.h"
#include "passes/products.h"
#include "passes/rewriter.h"
#include "schedule/product.h"

enum { ALWAYS_SPLIT_LENGTH = 1 << 20, LONGEST_UNSPLIT = 1 << 24, MAX_PIECES = 1024 };

/* The length of a piece, or 0 to leave the node as it is. Where the length varies, a piece is
 * shorter than that at every size, so that neither the whole pieces nor the rest are ever empty. */
static struct size piece_length(const struct target *target, const struct sized_geometry *input,
                                int axis)
{
    int64_t elements = size_hint(sized_elements(input)), length = size_hint(input->shape[axis]),
            inner = 1;
    for (int after = axis + 1; after < input->rank; after++)
        inner *= size_hint(input->shape[after]);
    bool on_cpu = target->loops == LOOPS_CPU;
    int64_t columns_per_task = on_cpu ? 256 : 32;
    int64_t tasks = elements / length / inner * ceil_div(inner, columns_per_task);
    int64_t wanted = (int64_t)target->compute_units * (on_cpu ? 1 : 4);
    /* A GPU's threads gain from a split once each would take dozens of steps. */
    bool is_long = on_cpu ? elements >= 1 << 18 : length >= (inner > 1 ? 512 : 1 << 14);
    int64_t shortest = max_i64(64, (on_cpu ? 1 << 14 : 1 << 10) / min_i64(inner, columns_per_task));
    struct size whole = input->shape[axis];
    struct size piece =
        size_round_up(size_max(size_of(shortest), size_ceil_div(whole, size_of(MAX_PIECES))), 64);
    if ((length > ALWAYS_SPLIT_LENGTH || (tasks < wanted && is_long)) &&
        length >= 2 * size_hint(piece))
        return size_min(piece, size_sub(whole, size_of(1)));
    size_at_most(whole, size_of(LONGEST_UNSPLIT));
    return size_of(0);
}

/* Gives a view of `count` runs of `length` that begin at `start`, with a new axis for the runs. */
static uint32_t add_runs(struct graph *graph, uint32_t of_view, int axis, struct size start,
                         struct size length, struct size count)
{
    struct graph_view view = graph->views.items[of_view];
    struct sized_geometry *geometry = &view.geometry;
    geometry->offset = size_add(geometry->offset, size_mul(start, geometry->strides[axis]));
    for (int at = geometry->rank++; at > axis; at--) {
        geometry->shape[at] = geometry->shape[at - 1];
        geometry->strides[at] = geometry->strides[at - 1];
    }
    geometry->shape[axis] = count;
    geometry->shape[axis + 1] = length;
    geometry->strides[axis] = size_mul(geometry->strides[axis + 1], length);
    return ot_graph_add_view(graph, view.storage, geometry);
}

/* Reduces `count` pieces that begin at `start` into the partial results from `first` on. */
static bool add_pieces(struct rewriter *rewriter, struct node node, const uint32_t *partials,
                       struct size start, struct size length, struct size first, struct size count)
{
    uint32_t pieces[MAX_REDUCED_TOGETHER] = {0}, results[MAX_REDUCED_TOGETHER] = {0};
    for (int i = 0; i < node.operand_count; i++) {
        pieces[i] = add_runs(rewriter->graph, node.operands[i], node.axis, start, length, count);
        results[i] = add_runs(rewriter->graph, partials[i], node.axis, first, size_of(1), count);
    }
    node.axis++;
    return ot_rewrite_add(rewriter, node, pieces, results);
}

static optrace_dtype partial_dtype(const struct graph *graph, const struct node *node, int result)
{
    if (node->op == OP_REDUCE)
        return graph->storages.items[nth_result_view(graph, node, result)->storage].dtype;
    return ot_ops[node->op].rule == RULE_POSITION ? OPTRACE_I64 : dtype_computed(node->dtype);
}

/* Gives the whole pieces, and what they leave. */
static struct size count_pieces(struct size length, struct size piece, struct size *rest)
{
    struct size count = size_floor_div(size_sub(length, size_of(!size_is_constant(length))), piece);
    *rest = size_sub(length, size_mul(count, piece));
    return count;
}

/* Gives a view of the pieces' results for each result of the node. */
static bool reduce_pieces(struct rewriter *rewriter, const struct node *whole, struct size piece,
                          uint32_t *partials)
{
    struct graph *graph = rewriter->graph;
    struct sized_geometry shape = operand_view(graph, whole, 0)->geometry;
    struct size rest, count = count_pieces(shape.shape[whole->axis], piece, &rest);
    shape.shape[whole->axis] = size_add(count, size_of(!size_is(rest, 0)));
    for (int i = 0; i < whole->result_count; i++) {
        partials[i] = ot_graph_add_temporary(graph, partial_dtype(graph, whole, i), shape.rank,
                                             shape.shape, whole->stream);
        if (partials[i] == NO_INDEX)
            return false;
    }
    return add_pieces(rewriter, *whole, partials, size_of(0), piece, size_of(0), count) &&
           (size_is(rest, 0) || add_pieces(rewriter, *whole, partials, size_mul(count, piece), rest,
                                           count, size_of(1)));
}

static bool add_last_node(struct rewriter *rewriter, struct node node, const uint32_t *partials)
{
    node.dtype = (uint8_t)dtype_computed(node.dtype);
    return ot_rewrite_add(rewriter, node, partials, node.results);
}

/* Adds an i64 op with a new result, and gives that. It passes a failure on as NO_INDEX. */
static uint32_t add_i64_node(struct rewriter *rewriter, struct node node, enum op op,
                             struct sized_geometry shape, uint32_t a, uint32_t b)
{
    node.op = (uint16_t)op;
    node.dtype = OPTRACE_I64;
    node.operand_count = op == OP_IOTA ? 0 : 2;
    uint32_t result =
        ot_graph_add_temporary(rewriter->graph, op == OP_EQ ? OPTRACE_BOOL : OPTRACE_I64,
                               shape.rank, shape.shape, node.stream);
    return ot_rewrite_add(rewriter, node, (uint32_t[]){a, b}, &result) ? result : NO_INDEX;
}

/* Gives 0, step, 2 step ... along the node's axis of `shape`. */
static uint32_t add_ramp(struct rewriter *rewriter, const struct node *node,
                         struct sized_geometry shape, struct size step)
{
    struct sized_geometry line = {.rank = 1, .shape = {size_mul(shape.shape[node->axis], step)}};
    uint32_t all = add_i64_node(rewriter, *node, OP_IOTA, line, 0, 0);
    if (all == NO_INDEX)
        return NO_INDEX;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.strides[axis] = axis == node->axis ? step : size_of(0);
    return ot_graph_add_view(rewriter->graph, rewriter->graph->views.items[all].storage, &shape);
}

/* The best piece is found among the pieces' best values. Its position is then picked out by a sum
 * in which every other piece counts as 0. */
static bool split_search(struct rewriter *rewriter, struct node node, struct size piece)
{
    struct graph *graph = rewriter->graph;
    struct node extreme = node, choice = node;
    extreme.op = (uint16_t)ot_ops[node.op].extreme;
    uint32_t values = 0, positions = 0;
    if (!reduce_pieces(rewriter, &extreme, piece, &values) ||
        !reduce_pieces(rewriter, &node, piece, &positions))
        return false;
    struct sized_geometry result = result_view(graph, &node)->geometry;
    uint32_t best =
        ot_graph_add_temporary(graph, OPTRACE_I64, result.rank, result.shape, node.stream);
    choice.results = &best;
    if (!add_last_node(rewriter, choice, &values))
        return false;
    struct sized_geometry shape = graph->views.items[positions].geometry;
    positions = add_i64_node(rewriter, node, OP_ADD, shape, positions,
                             add_ramp(rewriter, &node, shape, piece));
    uint32_t is_best = add_i64_node(rewriter, node, OP_EQ, shape, best,
                                    add_ramp(rewriter, &node, shape, size_of(1)));
    uint32_t picked = add_i64_node(rewriter, node, OP_MUL, shape, positions, is_best);
    node.op = OP_SUM;
    node.dtype = OPTRACE_I64;
    return add_last_node(rewriter, node, &picked);
}

/* The depth of a convolution is several axes of its windows. An operand can be computed inside the
 * product only if each piece holds whole steps of the slowest, so this gives one such step. */
static int64_t grain_of_depth(const struct compilation *compilation, const struct node *node,
                              int position)
{
    const struct graph *graph = &compilation->graph;
    const struct graph_view *view = operand_view(graph, node, position);
    int64_t stride = size_hint(view->geometry.strides[view->geometry.rank - 1 - position]);
    int64_t span = stride * size_hint(depth_of_product(graph, node)), grain = 1;
    for (const struct node *writer; (writer = ot_elementwise_writer(compilation, view));) {
        const struct sized_geometry *made = &result_view(graph, writer)->geometry;
        for (int axis = 0; axis < made->rank; axis++)
            if (size_hint(made->strides[axis]) < span)
                grain = max_i64(grain, size_hint(made->strides[axis]) / stride);
        view = writer->op == OP_COPY ? operand_view(graph, writer, 0) : NULL;
        if (view && !ot_sized_is_row_major(&view->geometry))
            break;
    }
    return grain;
}

/* A small result of a long depth, such as a filter's gradient, would leave most of a GPU idle. */
static struct size piece_of_deep_product(struct compilation *compilation, const struct node *node)
{
    enum { SHORTEST = 512, GROUPS_PER_UNIT = 4, OPERANDS_PER_PARTIAL = 16 };
    const struct target *target = target_of(compilation, node);
    const struct graph *graph = &compilation->graph;
    struct size depth = depth_of_product(graph, node);
    int64_t elements = size_hint(sized_elements(&result_view(graph, node)->geometry));
    if (target->loops != LOOPS_GPU || !elements || !size_is_constant(depth) ||
        size_hint(depth) < INT64_C(2) * SHORTEST)
        return size_of(0);
    int64_t rows = ot_side_of_operand(graph, node, 0), columns = ot_side_of_operand(graph, node, 1);
    int64_t groups = elements / rows / columns * ot_gpu_groups_of_product(rows, columns);
    if (2 * groups > target->compute_units)
        return size_of(0);
    if (!compilation->uses)
        compilation->uses = ot_graph_storage_uses(graph);
    if (!compilation->uses || ot_library_takes(compilation, node))
        return size_of(0);
    int64_t grain =
        max_i64(grain_of_depth(compilation, node, 0), grain_of_depth(compilation, node, 1));
    int64_t pieces = (int64_t)GROUPS_PER_UNIT * target->compute_units / groups;
    /* The partial results may take only a small share of the operands' memory. */
    int64_t shortest = max_i64(SHORTEST, OPERANDS_PER_PARTIAL * rows * columns / (rows + columns));
    int64_t piece =
        round_up(max_i64(size_hint(depth) / pieces, shortest), grain > 1 ? grain : GPU_SIDE);
    return size_of(size_hint(depth) >= 2 * piece ? piece : 0);
}

/* A product with one row or column is split as the sum along its large operand would be. */
static struct size piece_of_product(struct compilation *compilation, const struct node *node)
{
    const struct target *target = target_of(compilation, node);
    const struct graph *graph = &compilation->graph;
    struct sized_geometry result = result_view(graph, node)->geometry;
    int last = result.rank - 1, large = size_is(result.shape[last - 1], 1);
    if (result.rank == OPTRACE_MAX_RANK)
        return size_of(0);
    if (!large && !size_is(result.shape[last], 1))
        return piece_of_deep_product(compilation, node);
    const struct sized_geometry *operand = &operand_view(graph, node, large)->geometry;
    int depth = size_is(operand->strides[last - large], 1) ? last : last - 1;
    result.shape[depth] = operand->shape[last - large];
    result.shape[depth == last ? last - 1 : last] = operand->shape[last - !large];
    return piece_length(target, &result, depth);
}

/* Multiplies `count` pieces of the depth as so many batches, the last of the batch axes. */
static bool add_batches(struct rewriter *rewriter, const struct node *node, uint32_t partial,
                        struct size start, struct size length, struct size first, struct size count)
{
    struct graph *graph = rewriter->graph;
    int rows = result_view(graph, node)->geometry.rank - 2;
    uint32_t pieces[] = {add_runs(graph, node->operands[0], rows + 1, start, length, count),
                         add_runs(graph, node->operands[1], rows, start, length, count)};
    if (partial == NO_INDEX || pieces[0] == NO_INDEX)
        return false;
    struct sized_geometry *a = &graph->views.items[pieces[0]].geometry, unswapped = *a;
    for (int i = 0; i < 2; i++) {
        a->shape[rows + i] = unswapped.shape[rows + !i];
        a->strides[rows + i] = unswapped.strides[rows + !i];
    }
    struct graph_view part = graph->views.items[partial];
    part.geometry.offset = size_mul(first, part.geometry.strides[rows]);
    part.geometry.shape[rows] = count;
    uint32_t result = ot_graph_add_view(graph, part.storage, &part.geometry);
    return ot_rewrite_add(rewriter, *node, pieces, &result);
}

static bool split_product(struct rewriter *rewriter, const struct node *node, struct size piece)
{
    struct graph *graph = rewriter->graph;
    int axis = result_view(graph, node)->geometry.rank - 2;
    struct size rest, count = count_pieces(depth_of_product(graph, node), piece, &rest);
    uint32_t total = add_runs(graph, node->results[0], axis, size_of(0),
                              result_view(graph, node)->geometry.shape[axis], size_of(1));
    if (total == NO_INDEX)
        return false;
    struct sized_geometry shape = graph->views.items[total].geometry;
    shape.shape[axis] = size_add(count, size_of(!size_is(rest, 0)));
    uint32_t partial =
        ot_rewrite_temporary(rewriter, node, dtype_computed(node->dtype), shape.rank, shape.shape);
    struct node sum = *node;
    sum.op = OP_SUM;
    sum.axis = (uint8_t)axis;
    sum.operand_count = 1;
    sum.results = &total;
    return add_batches(rewriter, node, partial, size_of(0), piece, size_of(0), count) &&
           (size_is(rest, 0) || add_batches(rewriter, node, partial, size_mul(count, piece), rest,
                                            count, size_of(1))) &&
           add_last_node(rewriter, sum, &partial);
}

static bool split(struct rewriter *rewriter, const struct node *node, struct size piece)
{
    if (node_is_product(node))
        return split_product(rewriter, node, piece);
    if (ot_ops[node->op].rule == RULE_POSITION)
        return split_search(rewriter, *node, piece);
    uint32_t partials[MAX_REDUCED_TOGETHER] = {0};
    return reduce_pieces(rewriter, node, piece, partials) &&
           add_last_node(rewriter, *node, partials);
}

bool ot_split_reductions(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    struct rewriter rewriter = {.graph = graph};
    bool ok = true;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        if (node->dead)
            continue;
        struct size piece = size_of(0);
        if (node_reduces(node)) {
            const struct sized_geometry *input = &operand_view(graph, node, 0)->geometry;
            if (input->rank < OPTRACE_MAX_RANK)
                piece = piece_length(target_of(compilation, node), input, node->axis);
        } else if (node_is_product(node)) {
            piece = piece_of_product(compilation, node);
        }
        ok = !ot_failed() && (size_is(piece, 0) ? ARRAY_PUSH(rewriter.nodes, *node)
                                                : split(&rewriter, node, piece));
    }
    ot_free(compilation->uses);
    compilation->uses = NULL;
    if (ok)
        ARRAY_MOVE(graph->nodes, rewriter.nodes);
    ARRAY_RELEASE(rewriter.nodes);
    return ok;
}
