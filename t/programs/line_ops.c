#include "programs/line_ops.h"

/* The reference counts where the library searches. */
enum { MAX_SEARCHED_LENGTH = 300 };

int emit_line_op(struct program *program, enum ref_line_op op, int a, int axis, int64_t option)
{
    return emit(program, (struct statement){.kind = DO_line,
                                            .op = (int)op,
                                            .operand_count = 1,
                                            .operands = {a},
                                            .integers = {axis, option}});
}

int emit_search(struct program *program, int sorted, int values, bool is_right)
{
    return emit(program, (struct statement){.kind = DO_line,
                                            .op = REF_searchsorted,
                                            .operand_count = 2,
                                            .operands = {sorted, values},
                                            .integers = {-1, is_right}});
}

optrace_tensor call_line_op(const struct statement *statement, const optrace_tensor *operands)
{
    static optrace_tensor (*const scans[REF_SCANS])(optrace_tensor, int) = {
        optrace_cumsum, optrace_cumprod, optrace_cummax, optrace_cummin, optrace_logcumsumexp};
    int op = statement->op, axis = (int)statement->integers[0];
    int64_t option = statement->integers[1];
    if (op < REF_SCANS)
        return scans[op](operands[0], axis);
    if (op == REF_sort || op == REF_argsort)
        return (op == REF_sort ? optrace_sort : optrace_argsort)(operands[0], axis, option);
    if (op == REF_searchsorted)
        return optrace_searchsorted(operands[0], operands[1], option);
    optrace_tensor results[2];
    optrace_topk(operands[0], option, axis, &results[0], &results[1]);
    optrace_free(results[op == REF_top_values]);
    return results[op == REF_top_indices];
}

static int random_search(struct generator *g, int t)
{
    struct ref_shape shape = tensor_of(g, t)->shape;
    int64_t *length = &shape.sizes[shape.rank - 1];
    if (*length > MAX_SEARCHED_LENGTH)
        t = EMIT1(g->program, narrow, t, -1, 0, *length = MAX_SEARCHED_LENGTH);
    *length = pick(g, 0, *length + 2);
    int values = shape.rank > 1 ? tensor_shaped(g, shape) : pick_tensor(g);
    int sorted = emit_line_op(g->program, REF_sort, t, -1, false);
    return emit_search(g->program, sorted, values, chance(g, 50));
}

int random_line_op(struct generator *g, int t)
{
    enum ref_line_op op =
        chance(g, 25) ? REF_cumsum : (enum ref_line_op)pick(g, 0, REF_LINE_OPS - 1);
    if (op == REF_searchsorted)
        return random_search(g, t);
    struct ref_shape shape = tensor_of(g, t)->shape;
    int axis = pick_axis(g, shape.rank);
    int64_t length = shape.sizes[ref_axis(axis, shape.rank)], most = 1;
    if (op >= REF_top_values)
        most = length > 9 && chance(g, 70) ? 9 : length;
    return emit_line_op(g->program, op, t, axis, pick(g, 0, most));
}
