/* Makes the launches of a scatter, by the method that schedule/scatter.c chooses. */
#include "passes/split_scatter.h"

#include "core/diagnostic.h"
#include "passes/split_sorts.h"
#include "schedule/scatter.h"

enum { START, INDEX, SOURCE };

struct splitter {
    struct rewriter *rewriter;
    struct graph *graph;
    const struct node *recorded;
    struct scatter_step step;
    uint32_t target; /* the part of the result that the index covers */
};

static struct sized_geometry geometry_of(const struct splitter *splitter, uint32_t view)
{
    return splitter->graph->views.items[view].geometry;
}

/* These pass a failure on as NO_INDEX. */
static uint32_t another_view(const struct splitter *splitter, uint32_t view,
                             struct sized_geometry geometry)
{
    return view == NO_INDEX
               ? NO_INDEX
               : ot_graph_add_view(splitter->graph, splitter->graph->views.items[view].storage,
                                   &geometry);
}

static uint32_t expanded(const struct splitter *splitter, uint32_t view,
                         const struct sized_geometry *space)
{
    return view == NO_INDEX
               ? NO_INDEX
               : another_view(splitter, view,
                              ot_sized_expand(&splitter->graph->views.items[view].geometry, space));
}

static bool add_ordinary(const struct splitter *splitter, enum op op, optrace_dtype dtype,
                         int operand_count, const uint32_t *operands, uint32_t result)
{
    struct node node = *splitter->recorded;
    node.op = (uint16_t)op;
    node.dtype = (uint8_t)dtype;
    node.axis = 0;
    node.operand_count = (uint16_t)operand_count;
    node.constant_bytes = 0;
    return ot_rewrite_add(splitter->rewriter, node, operands, &result);
}

static bool add_step(const struct splitter *splitter, int operand_count, const uint32_t *operands,
                     int result_count, const uint32_t *results)
{
    struct node node = *splitter->recorded;
    node.operand_count = (uint16_t)operand_count;
    node.result_count = (uint16_t)result_count;
    return ot_rewrite_constants(splitter->rewriter, &node, &splitter->step,
                                sizeof splitter->step) &&
           ot_rewrite_add(splitter->rewriter, node, operands, results);
}

static bool copy_start(const struct splitter *splitter)
{
    const struct node *node = splitter->recorded;
    return ot_views_equal(operand_view(splitter->graph, node, START),
                          result_view(splitter->graph, node)) ||
           add_ordinary(splitter, OP_COPY, node->dtype, 1, &node->operands[START],
                        node->results[0]);
}

static bool scatter_privately(struct splitter *splitter)
{
    const struct node *node = splitter->recorded;
    struct scatter_rule *rule = &splitter->step.rule;
    /* Taking away a negated sum leaves an untouched -0 as it is. Adding the sum would not. */
    if (rule->pointwise == OP_ADD && dtype_is_float(node->dtype))
        rule->pointwise = OP_SUB;
    optrace_dtype type = dtype_computed(node->dtype);
    struct sized_geometry target = geometry_of(splitter, splitter->target);
    struct size shape[] = {splitter->step.chunks, sized_elements(&target)};
    uint32_t copies = ot_rewrite_temporary(splitter->rewriter, node, type, 2, shape),
             total = copies;
    bool ok = add_step(splitter, 2, &node->operands[INDEX], 1, &copies);
    if (ok && !size_is(shape[0], 1)) {
        shape[0] = size_of(1);
        total = ot_rewrite_temporary(splitter->rewriter, node, type, 2, shape);
        ok = add_ordinary(splitter, rule->reduction, type, 1, &copies, total);
    }
    total = another_view(splitter, total, ot_sized_row_major(target.rank, target.shape));
    return ok && copy_start(splitter) &&
           add_ordinary(splitter, rule->pointwise, type, 2, (uint32_t[]){splitter->target, total},
                        splitter->target);
}

/* An index that repeats along other axes is sorted only once. */
static bool sort_index(const struct splitter *splitter, uint32_t *sorted, uint32_t *order)
{
    struct node node = *splitter->recorded;
    struct sized_geometry whole = geometry_of(splitter, node.operands[INDEX]), distinct = whole;
    for (int axis = 0; axis < whole.rank; axis++)
        if (axis != node.axis && size_is(whole.strides[axis], 0))
            distinct.shape[axis] = size_of(1);
    const uint64_t is_descending = false;
    uint32_t storage = operand_view(splitter->graph, &node, INDEX)->storage;
    optrace_dtype dtype = splitter->graph->storages.items[storage].dtype;
    uint32_t arguments[] = {
        another_view(splitter, node.operands[INDEX], distinct),
        ot_rewrite_temporary(splitter->rewriter, &node, dtype, distinct.rank, distinct.shape),
        ot_rewrite_temporary(splitter->rewriter, &node, OPTRACE_I64, distinct.rank,
                             distinct.shape)};
    node.op = OP_TOPK;
    node.dtype = (uint8_t)dtype;
    node.operand_count = 1;
    node.result_count = 2;
    node.operands = arguments;
    node.results = arguments + 1;
    node.constants = &is_descending;
    if (ot_failed() || !ot_split_sort(splitter->rewriter, &node))
        return false;
    *sorted = expanded(splitter, arguments[1], &whole);
    *order = expanded(splitter, arguments[2], &whole);
    return true;
}

/* Each step reduces the pieces that the one before has left. */
static bool scatter_sorted(struct splitter *splitter)
{
    const struct node *node = splitter->recorded;
    struct scatter_step *step = &splitter->step;
    uint32_t operands[] = {NO_INDEX, node->operands[SOURCE], splitter->target, NO_INDEX};
    if (!sort_index(splitter, &operands[0], &operands[3]) || !copy_start(splitter))
        return false;
    for (int count = COUNT_OF(operands);; count = COUNT_OF(operands) - 1) {
        ot_choose_sorted_chunks(splitter->rewriter->target, step);
        if (size_is(step->chunks, 1) || step->rule.pointwise == OP_COPY)
            return add_step(splitter, count, operands, 1, &splitter->target);
        struct size shape[] = {step->shape[AXIS_OUTER], size_mul(step->chunks, size_of(2)),
                               step->shape[AXIS_INNER]};
        struct sized_geometry pieces = ot_sized_row_major(VIEW_AXES, shape);
        uint32_t results[] = {splitter->target, NO_INDEX,
                              ot_rewrite_temporary(splitter->rewriter, node,
                                                   dtype_computed(node->dtype), VIEW_AXES, shape)};
        shape[AXIS_INNER] = step->moves_rows ? size_of(1) : shape[AXIS_INNER];
        results[1] = ot_rewrite_temporary(splitter->rewriter, node, OPTRACE_I64, VIEW_AXES, shape);
        if (!add_step(splitter, count, operands, COUNT_OF(results), results))
            return false;
        operands[0] = expanded(splitter, results[1], &pieces);
        operands[1] = results[2];
        step->shape[AXIS_LENGTH] = shape[AXIS_LENGTH];
    }
}

bool ot_split_scatter(struct rewriter *rewriter, const struct node *node)
{
    struct splitter splitter = {rewriter, rewriter->graph, node,
                                .step.rule = *(const struct scatter_rule *)node->constants};
    struct scatter_step *step = &splitter.step;
    struct sized_geometry index = geometry_of(&splitter, node->operands[INDEX]);
    struct sized_geometry target = geometry_of(&splitter, node->results[0]);
    find_view_axes(&index, node->axis, step->shape);
    step->target_length = target.shape[node->axis];
    step->moves_rows = true;
    for (int axis = 0; axis < index.rank; axis++) {
        target.shape[axis] = axis == node->axis ? target.shape[axis] : index.shape[axis];
        step->moves_rows &=
            axis <= node->axis || size_is(index.strides[axis], 0) || size_is(index.shape[axis], 1);
    }
    splitter.target = another_view(&splitter, node->results[0], target);
    if (splitter.target == NO_INDEX)
        return false;
    ot_choose_scatter_method(rewriter->target, node->dtype, step);
    if (step->method == SCATTER_PRIVATE)
        return scatter_privately(&splitter);
    if (step->method == SCATTER_SORTED)
        return scatter_sorted(&splitter);
    uint32_t operands[] = {node->operands[INDEX], node->operands[SOURCE], splitter.target};
    return copy_start(&splitter) &&
           add_step(&splitter, COUNT_OF(operands), operands, 1, &splitter.target);
}
