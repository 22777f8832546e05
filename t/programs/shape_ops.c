#include "programs/shape_ops.h"

static optrace_tensor reduce_axes(optrace_tensor a, const int64_t *integers)
{
#define CALL(name) [REF_##name] = optrace_##name##_axes
    static optrace_tensor (*const calls[REF_REDUCTIONS])(optrace_tensor, int, const int *) = {
        CALL(sum), CALL(prod), CALL(amax), CALL(amin),
        CALL(any), CALL(all),  CALL(mean), CALL(logsumexp)};
#undef CALL
    int axes[OPTRACE_MAX_RANK] = {0}, count = 0, rank = optrace_rank(a);
    for (int axis = rank - 1; axis >= 0; axis--)
        if (integers[1] >> axis & 1)
            axes[count++] = axis % 2 ? axis - rank : axis;
    if (integers[0] == REF_var)
        return optrace_var_axes(a, count, axes, (int)integers[2]);
    return integers[0] == REF_std ? optrace_std_axes(a, count, axes, (int)integers[2])
                                  : calls[integers[0]](a, count, axes);
}

static optrace_tensor pool(const struct statement *statement, optrace_tensor a)
{
    const int64_t *size = statement->shape.sizes, *all = statement->integers;
    const int64_t *stride = all + POOL_STRIDE, *padding = all + POOL_PADDING,
                  *dilation = all + POOL_DILATION;
    bool ceils = all[POOL_CEIL], counts = all[POOL_COUNTS_PADDING];
    if (statement->shape.rank == 1)
        return statement->op == REF_max_pool
                   ? optrace_max_pool1d(a, size[0], stride[0], padding[0], dilation[0], ceils)
                   : optrace_avg_pool1d(a, size[0], stride[0], padding[0], ceils, counts);
    return statement->op == REF_max_pool
               ? optrace_max_pool2d(a, size[0], size[1], stride[0], stride[1], padding[0],
                                    padding[1], dilation[0], dilation[1], ceils)
               : optrace_avg_pool2d(a, size[0], size[1], stride[0], stride[1], padding[0],
                                    padding[1], ceils, counts);
}

optrace_tensor call_shape_op(const struct statement *statement, optrace_tensor a, double value)
{
    const int64_t *n = statement->integers;
    switch (statement->op) {
    case REF_unfold:
        return optrace_unfold(a, (int)n[0], n[1], n[2]);
    case REF_diagonal:
        return optrace_diagonal(a, n[0], (int)n[1], (int)n[2]);
    case REF_roll:
        return optrace_roll(a, n[0], (int)n[1]);
    case REF_flip:
        return optrace_flip(a, (int)n[0]);
    case REF_pad:
        return optrace_pad(a, (int)n[0], n[1], n[2], value);
    case REF_pad_edge:
        return optrace_pad_edge(a, (int)n[0], n[1], n[2]);
    case REF_pad_reflect:
        return optrace_pad_reflect(a, (int)n[0], n[1], n[2]);
    case REF_pad_wrap:
        return optrace_pad_wrap(a, (int)n[0], n[1], n[2]);
    case REF_tril:
        return optrace_tril(a, n[0]);
    case REF_triu:
        return optrace_triu(a, n[0]);
    case REF_repeat:
        return optrace_repeat(a, statement->shape.rank, statement->shape.sizes);
    case REF_reduce_axes:
        return reduce_axes(a, n);
    case REF_resize_nearest:
        return optrace_resize_nearest(a, n[0], n[1]);
    case REF_resize_bilinear:
        return optrace_resize_bilinear(a, n[0], n[1], n[2]);
    default:
        return pool(statement, a);
    }
}
