/* A user's reduction or scan, spelled out as elementwise steps on halves of the axis. Transforms
 * know those, and no rule could be written for an arbitrary `combine`. */
#include "api/formula.h"

#include "graph/combiner.h"

#include <string.h>

struct tree {
    struct context *context;
    const struct expression *combine;
    int axis;
    uint32_t count;
};

struct value_set {
    optrace_tensor at[MAX_REDUCED_TOGETHER];
};

static struct value_set sliced(const struct tree *tree, struct value_set set, int64_t start,
                               int64_t stop, int64_t step)
{
    for (uint32_t i = 0; i < tree->count; i++)
        set.at[i] = optrace_slice(set.at[i], tree->axis, start, stop, step);
    return set;
}

static struct value_set joined(const struct tree *tree, struct value_set a, struct value_set b)
{
    for (uint32_t i = 0; i < tree->count; i++)
        a.at[i] = optrace_cat(2, (optrace_tensor[]){a.at[i], b.at[i]}, tree->axis);
    return a;
}

static struct value_set combined(const struct tree *tree, struct value_set earlier,
                                 struct value_set later)
{
    optrace_tensor inputs[2 * MAX_REDUCED_TOGETHER];
    memcpy(inputs, earlier.at, tree->count * sizeof *inputs);
    memcpy(inputs + tree->count, later.at, tree->count * sizeof *inputs);
    struct geometry shape;
    struct value_set result = {0};
    if (ot_failed() ||
        !ot_expand_expression(tree->context, tree->combine, inputs, &shape, result.at))
        return result;
    for (uint32_t i = 0; i < tree->count; i++)
        result.at[i] = optrace_cast(optrace_expand(result.at[i], shape.rank, shape.shape),
                                    optrace_dtype_of(earlier.at[i]));
    return result;
}

static struct value_set reduced(const struct tree *tree, struct value_set set, int64_t length)
{
    for (; length > 1; length = (length + 1) / 2) {
        struct value_set pairs =
            combined(tree, sliced(tree, set, 0, length - 1, 2), sliced(tree, set, 1, length, 2));
        set = length % 2 ? joined(tree, pairs, sliced(tree, set, length - 1, length, 1)) : pairs;
    }
    return set;
}

/* The scan of the pairs gives the odd positions, and one more step the even ones. */
static struct value_set scanned(const struct tree *tree, struct value_set set, int64_t length)
{
    if (length < 2)
        return set;
    struct value_set odd = scanned(
        tree, combined(tree, sliced(tree, set, 0, length - 1, 2), sliced(tree, set, 1, length, 2)),
        length / 2);
    struct value_set even =
        combined(tree, sliced(tree, odd, 0, (length - 1) / 2, 1), sliced(tree, set, 2, length, 2));
    for (uint32_t i = 0; i < tree->count; i++) {
        set.at[i] = optrace_clone(set.at[i]);
        optrace_copy(optrace_slice(set.at[i], tree->axis, 1, length, 2), odd.at[i]);
        optrace_copy(optrace_slice(set.at[i], tree->axis, 2, length, 2), even.at[i]);
    }
    return set;
}

bool ot_combine_as_tree(struct context *context, enum op op, const struct expression *combine,
                        int axis, optrace_tensor *values)
{
    struct tree tree = {context, combine, axis, combine->outputs.count};
    struct value_set set;
    memcpy(set.at, values, tree.count * sizeof *values);
    set = (op == OP_REDUCE ? reduced : scanned)(&tree, set, optrace_size(values[0], axis));
    memcpy(values, set.at, tree.count * sizeof *values);
    return !ot_failed();
}
