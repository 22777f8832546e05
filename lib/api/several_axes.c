/* Reductions over several axes, in terms of those along one. */
#include "api/call.h"

typedef optrace_tensor reduction(optrace_tensor a, int axis);

/* Gives a bit for each axis. A tensor of rank 0 has the axis 0 here. */
static unsigned set_of(optrace_tensor a, int count, const int *axes)
{
    int rank = tensor_of(a)->geometry.rank;
    unsigned set = count ? 0 : (1U << (rank ? rank : 1)) - 1;
    for (int i = 0; i < count; i++) {
        int axis = axes[i];
        if (!ot_check_axis(&axis, rank))
            return 0;
        if (set >> axis & 1)
            return ot_fail_with_hint(FAIL_AXIS, "name each axis once", "axis %d is given twice",
                                     axis);
        set |= 1U << axis;
    }
    return set;
}

static int64_t length_over(const struct geometry *geometry, unsigned set)
{
    int64_t length = 1;
    for (int axis = 0; axis < geometry->rank; axis++)
        length *= set >> axis & 1 ? geometry->shape[axis] : 1;
    return length;
}

/* Makes one axis of neighbouring reduced ones, wherever a view can. */
static optrace_tensor with_runs_merged(optrace_tensor a, unsigned set)
{
    struct geometry merged = tensor_of(a)->geometry;
    if (!geometry_elements(&merged) || merged.rank < 2)
        return a;
    for (int axis = 1; axis < merged.rank; axis++) {
        struct geometry wanted = merged;
        wanted.shape[axis] *= wanted.shape[axis - 1];
        wanted.shape[axis - 1] = 1;
        if ((set >> (axis - 1) & 3) == 3)
            ot_geometry_reshape(&merged, wanted.rank, wanted.shape);
    }
    return optrace_reshape(a, merged.rank, merged.shape);
}

/* The longest axis goes first, which leaves the smallest partial result. */
static optrace_tensor one_by_one(reduction *reduce, optrace_tensor a, unsigned set)
{
    a = a.id ? with_runs_merged(a, set) : a;
    while (set && a.id) {
        const struct geometry *left = &tensor_of(a)->geometry;
        int longest = __builtin_ctz(set);
        for (int axis = longest + 1; axis < left->rank; axis++)
            if (set >> axis & 1 && left->shape[axis] >= left->shape[longest])
                longest = axis;
        set &= ~(1U << longest);
        for (int axis = 0; axis < left->rank; axis++)
            set &= ~((unsigned)(left->shape[axis] == 1) << axis);
        a = reduce(a, longest);
    }
    return a;
}

/* So that no partial result is rounded. */
static optrace_tensor widened(optrace_tensor a)
{
    optrace_dtype dtype = tensor_nominal_dtype(tensor_of(a));
    return dtype_is_encoded(dtype) ? optrace_cast(a, dtype_computed(dtype)) : a;
}

optrace_tensor ot_op_sum_axes(optrace_tensor a, int count, const int *axes)
{
    return ot_narrowed(one_by_one(optrace_sum, widened(a), set_of(a, count, axes)), a);
}

optrace_tensor ot_op_mean_axes(optrace_tensor a, int count, const int *axes)
{
    const struct tensor *given = tensor_of(a);
    if (!dtype_is_float(given->dtype))
        ot_fail(FAIL_DTYPE, "it needs floats, not %s", ot_dtype_name(given->dtype));
    unsigned set = set_of(a, count, axes);
    optrace_tensor sum = one_by_one(optrace_sum, widened(a), set);
    double length = (double)length_over(&given->geometry, set);
    return ot_narrowed(optrace_div(sum, optrace_scalar(length)), a);
}

optrace_tensor ot_op_amax_axes(optrace_tensor a, int count, const int *axes)
{
    return one_by_one(optrace_amax, a, set_of(a, count, axes));
}

optrace_tensor ot_op_amin_axes(optrace_tensor a, int count, const int *axes)
{
    return one_by_one(optrace_amin, a, set_of(a, count, axes));
}

optrace_tensor ot_op_any_axes(optrace_tensor a, int count, const int *axes)
{
    return one_by_one(optrace_any, a, set_of(a, count, axes));
}

optrace_tensor ot_op_all_axes(optrace_tensor a, int count, const int *axes)
{
    return one_by_one(optrace_all, a, set_of(a, count, axes));
}

optrace_tensor ot_op_logsumexp_axes(optrace_tensor a, int count, const int *axes)
{
    return ot_narrowed(one_by_one(optrace_logsumexp, widened(a), set_of(a, count, axes)), a);
}

/* For what cannot be taken in stages: all the axes of the set are moved to the last of them. */
static optrace_tensor with_one_axis(optrace_tensor a, unsigned set, int *joined)
{
    const struct geometry *given = &tensor_of(a)->geometry;
    *joined = 0;
    if (!set || !given->rank)
        return a;
    int last = 31 - __builtin_clz(set), order[OPTRACE_MAX_RANK], placed = 0;
    for (unsigned reduced = 0; reduced < 2; reduced++)
        for (int axis = 0; axis <= last; axis++)
            if ((set >> axis & 1) == reduced)
                order[placed++] = axis;
    int64_t shape[OPTRACE_MAX_RANK];
    for (int axis = 0; axis < given->rank; axis++) {
        order[axis] = axis > last ? axis : order[axis];
        shape[axis] = set >> axis & 1 ? 1 : given->shape[axis];
    }
    shape[last] = length_over(given, set);
    *joined = last;
    return optrace_reshape(optrace_permute(a, given->rank, order), given->rank, shape);
}

/* A product over some of the axes could overflow. */
optrace_tensor ot_op_prod_axes(optrace_tensor a, int count, const int *axes)
{
    int axis;
    a = with_one_axis(a, set_of(a, count, axes), &axis);
    return optrace_prod(a, axis);
}

optrace_tensor ot_op_var_axes(optrace_tensor a, int count, const int *axes, int correction)
{
    int axis;
    a = with_one_axis(a, set_of(a, count, axes), &axis);
    return optrace_var(a, axis, correction);
}

optrace_tensor ot_op_std_axes(optrace_tensor a, int count, const int *axes, int correction)
{
    int axis;
    a = with_one_axis(a, set_of(a, count, axes), &axis);
    return optrace_std(a, axis, correction);
}
