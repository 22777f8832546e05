/* Turns a sort into its launches; see schedule/sort.h. */
#include "passes/split_sorts.h"

#include "schedule/sort.h"

#include <string.h>

enum { SHORTEST_RUN = 4, SHORT_RUN = 32 };

struct sorter {
    struct rewriter *rewriter;
    const struct node *node;
    struct sort_step step; /* the next one */
    optrace_dtype index_dtype;
    int operand_count;
    uint32_t operands[2];
};

/* Each line of it is contiguous. */
static uint32_t add_lines(struct sorter *sorter, optrace_dtype dtype)
{
    const struct size *shape = sorter->step.to;
    struct size stored[] = {shape[LINE_OUTER], shape[LINE_INNER], shape[LINE_LENGTH]};
    uint32_t view = ot_rewrite_temporary(sorter->rewriter, sorter->node, dtype, LINE_AXES, stored);
    if (view == NO_INDEX)
        return NO_INDEX;
    struct sized_geometry *geometry = &sorter->rewriter->graph->views.items[view].geometry;
    memcpy(geometry->shape, shape, sizeof stored);
    geometry->strides[LINE_INNER] = shape[LINE_LENGTH];
    geometry->strides[LINE_LENGTH] = size_of(1);
    return view;
}

static bool add_launch(struct sorter *sorter, int result_count, const uint32_t *results)
{
    struct node node = *sorter->node;
    node.operand_count = (uint16_t)sorter->operand_count;
    node.result_count = (uint16_t)result_count;
    return ot_rewrite_constants(sorter->rewriter, &node, &sorter->step, sizeof sorter->step) &&
           ot_rewrite_add(sorter->rewriter, node, sorter->operands, results);
}

/* Its results are the next step's operands. */
static bool add_step(struct sorter *sorter, struct size length)
{
    struct sort_step *step = &sorter->step;
    step->to[LINE_LENGTH] = length;
    uint32_t results[2] = {add_lines(sorter, compared_dtype(sorter->node))};
    if (step->gives_indices)
        results[1] = add_lines(sorter, sorter->index_dtype);
    if (!add_launch(sorter, 1 + step->gives_indices, results))
        return false;
    step->from[LINE_LENGTH] = length;
    sorter->operand_count = 1 + step->gives_indices;
    memcpy(sorter->operands, results, sizeof results);
    return true;
}

static bool has_runs(const struct sort_step *step, int64_t most)
{
    return size_at_most(step->from[LINE_LENGTH], size_of(most * step->run));
}

/* Only the last run can be too short to keep as many as the others. */
static struct size kept_of_all_runs(const struct sort_step *step)
{
    struct size length = step->from[LINE_LENGTH], run = size_of(step->run);
    struct size whole = size_sub(size_ceil_div(length, run), size_of(1));
    return size_add(size_mul(whole, step->kept),
                    size_min(step->kept, size_sub(length, size_mul(whole, run))));
}

bool ot_split_sort(struct rewriter *rewriter, const struct node *node)
{
    const struct target *target = rewriter->target;
    struct sorter sorter = {rewriter, node, .operand_count = 1, .operands = {node->operands[0]}};
    struct sort_step *step = &sorter.step;
    step->is_descending = *(const uint64_t *)node->constants;
    step->gives_values = true;
    step->gives_indices = node->op != OP_SORT;
    step->run = target->shape & LOOP_LARGE ? SHORT_RUN : ot_longest_run(target);
    shape_as_lines(&operand_view(rewriter->graph, node, 0)->geometry, node->axis, step->from);
    shape_as_lines(&result_view(rewriter->graph, node)->geometry, node->axis, step->to);
    struct size wanted = step->kept = step->to[LINE_LENGTH];
    sorter.index_dtype =
        step->gives_indices && size_at_most(step->from[LINE_LENGTH], size_of(INT32_MAX))
            ? OPTRACE_I32
            : OPTRACE_I64;

    bool ok = true;
    while (ok && !has_runs(step, 1) && size_at_most(wanted, size_of(step->run / 4)))
        ok = add_step(&sorter, kept_of_all_runs(step));
    if (ok && !has_runs(step, 1)) {
        step->kept = size_of(step->run);
        ok = add_step(&sorter, step->from[LINE_LENGTH]);
        step->merges = true;
        for (; ok && !has_runs(step, 2); step->run *= 2)
            ok = add_step(&sorter, step->from[LINE_LENGTH]);
    }
    /* A GPU's threads all work through the whole of a run, however little of it is filled. */
    while (target->loops == LOOPS_GPU && !step->merges && step->run > SHORTEST_RUN &&
           size_at_most(step->from[LINE_LENGTH], size_of(step->run / 2)))
        step->run /= 2;
    step->to[LINE_LENGTH] = wanted;
    step->gives_values = node->op == OP_SORT || node->op == OP_TOPK;
    return ok && add_launch(&sorter, node->result_count, node->results);
}
