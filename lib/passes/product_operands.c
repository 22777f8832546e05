/* Weighs the computing of a matrix product's operands inside it. */
#include "passes/products.h"

#include "schedule/product.h"

/* How far back an operand is followed, in nodes and in simple instructions. */
enum { MAX_FOLLOWED = 24, MAX_EXPANDING_COST = 24 };

/* A CPU computes a window's masks once for all its channels, and each load for all the filters. */
enum { SHALLOWEST_MASKED = 256, FEWEST_MASKED_USES = 32 };

struct walk {
    const struct compilation *compilation;
    int nodes, cost; /* so far */
};

const struct node *ot_elementwise_writer(const struct compilation *compilation,
                                         const struct graph_view *view)
{
    const struct storage_use *use = view ? &compilation->uses[view->storage] : NULL;
    if (!use || !use->is_value || use->segment == NO_INDEX ||
        compilation->graph.storages.items[view->storage].escapes)
        return NULL;
    const struct node *writer = &compilation->graph.nodes.items[use->writer];
    return node_is_elementwise(writer) ? writer : NULL;
}

/* Elements that a view repeats count once. */
static double bytes_in(const struct graph *graph, const struct graph_view *view)
{
    double count = 1, span = 1;
    for (int axis = 0; axis < view->geometry.rank; axis++) {
        double extent = (double)size_hint(view->geometry.shape[axis]);
        count *= size_is(view->geometry.strides[axis], 0) ? 1 : extent;
        span += (extent - 1) * (double)size_hint(view->geometry.strides[axis]);
    }
    return (count < span ? count : span) *
           (double)dtype_bytes(graph->storages.items[view->storage].dtype);
}

/* The fewest bytes that cheap work makes the view from. */
static double bytes_behind(struct walk *walk, const struct graph_view *view)
{
    const struct graph *graph = &walk->compilation->graph;
    const struct node *writer = ot_elementwise_writer(walk->compilation, view);
    double own = view ? bytes_in(graph, view) : 0, behind = 0;
    if (!writer || node_indexes(writer) || walk->nodes++ >= MAX_FOLLOWED)
        return own;
    walk->cost += ot_formula_cost(writer->op, dtype_computed(writer->dtype));
    if (walk->cost > MAX_EXPANDING_COST)
        return own;
    for (int position = 0; position < writer->operand_count; position++)
        behind += bytes_behind(walk, operand_view(graph, writer, position));
    return behind < own ? behind : own;
}

bool ot_expands(const struct compilation *compilation, const struct graph_view *view)
{
    const struct node *writer = ot_elementwise_writer(compilation, view);
    if (!writer)
        return false;
    view = result_view(&compilation->graph, writer);
    return bytes_behind(&(struct walk){.compilation = compilation}, view) <=
           0.6 * bytes_in(&compilation->graph, view);
}

/* Whether the value is made from a reduction's or a product's result. The kernel that makes that
 * can then store it at no cost. */
static bool finishes_a_kernel(struct walk *walk, const struct graph_view *view)
{
    const struct graph *graph = &walk->compilation->graph;
    const struct node *writer = ot_elementwise_writer(walk->compilation, view);
    if (!writer) {
        const struct storage_use *use = view ? &walk->compilation->uses[view->storage] : NULL;
        writer = use && use->is_value ? &graph->nodes.items[use->writer] : NULL;
        return writer && (node_reduces(writer) || node_is_product(writer));
    }
    bool finishes = walk->nodes++ >= MAX_FOLLOWED;
    for (int position = 0; !finishes && position < writer->operand_count; position++)
        finishes = finishes_a_kernel(walk, operand_view(graph, writer, position));
    return finishes;
}

bool ot_is_epilogue(const struct compilation *compilation, const struct graph_view *view)
{
    const struct node *writer = ot_elementwise_writer(compilation, view);
    return writer && !only_moves(writer) && !ot_expands(compilation, view) &&
           finishes_a_kernel(&(struct walk){.compilation = compilation}, view);
}

int64_t ot_side_of_operand(const struct graph *graph, const struct node *node, int position)
{
    const struct sized_geometry *own = &operand_view(graph, node, position)->geometry;
    const struct sized_geometry *other = &operand_view(graph, node, !position)->geometry;
    int64_t side = size_hint(own->shape[own->rank - 2 + position]);
    for (int axis = 0; axis < own->rank - 2; axis++)
        if (size_is(other->strides[axis], 0) && !size_is(own->strides[axis], 0))
            side *= size_hint(own->shape[axis]);
    return side;
}

struct operand_reading ot_reading_of_operand(const struct compilation *compilation,
                                             const struct node *node, int position)
{
    const struct graph *graph = &compilation->graph;
    if (!ot_elementwise_writer(compilation, operand_view(graph, node, position)))
        return (struct operand_reading){.must_store = true};
    int64_t own = ot_side_of_operand(graph, node, position);
    int64_t other = ot_side_of_operand(graph, node, !position);
    double terms = (double)size_hint(sized_elements(&result_view(graph, node)->geometry)) *
                   (double)size_hint(depth_of_product(graph, node));
    return (struct operand_reading){
        .is_repeated = other > FEW_ROWS,
        .hides_masks = target_of(compilation, node)->loops == LOOPS_GPU ||
                       (other >= FEWEST_MASKED_USES &&
                        size_hint(depth_of_product(graph, node)) >= SHALLOWEST_MASKED),
        .is_staged = own > FEW_ROWS || own >= other,
        .evaluations =
            terms / (double)ot_uses_of_factor(target_of(compilation, node), position, own, other)};
}
