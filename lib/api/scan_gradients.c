/* What the derivatives of scans are made of. A running product's gradient is a linear recurrence
 * that runs backwards, which needs no division and so is right at zeros too. */
#include "api/call.h"

#include <math.h>

optrace_tensor ot_op_previous(optrace_tensor a, int axis, double first)
{
    if (tensor_of(a)->geometry.rank == 0)
        return optrace_full_like(a, first);
    return optrace_narrow(optrace_pad(a, axis, 1, 0, first), axis, 0, optrace_size(a, axis));
}

optrace_tensor ot_op_backward_recurrence(optrace_tensor factors, optrace_tensor terms,
                                         optrace_tensor weights, int axis)
{
    const struct geometry *shape = &tensor_of(factors)->geometry;
    optrace_tensor reversed = optrace_flip(optrace_expand(terms, shape->rank, shape->shape), axis);
    optrace_tensor next_factors = ot_previous(optrace_flip(factors, axis), axis, 0);
    return optrace_flip(ot_recurrence(next_factors, reversed, optrace_flip(weights, axis), axis),
                        axis);
}

/* Each total is the one before times a factor of at most 1, so nothing overflows. */
optrace_tensor ot_op_logcumsumexp_gradient(optrace_tensor grad, optrace_tensor a,
                                           optrace_tensor totals, int axis)
{
    totals = ot_widened(totals);
    optrace_tensor factors = optrace_exp(optrace_sub(ot_previous(totals, axis, -INFINITY), totals));
    return ot_backward_recurrence(factors, grad, optrace_exp(optrace_sub(a, totals)), axis);
}

/* As in PyTorch, of equal elements it is the latest. */
optrace_tensor ot_op_extreme_positions(optrace_tensor a, optrace_tensor extremes, int axis)
{
    struct geometry shape = tensor_of(a)->geometry;
    if (!ot_check_axis(&axis, shape.rank))
        return (optrace_tensor){0};
    for (int other = 0; other < shape.rank; other++)
        shape.shape[other] = other == axis ? shape.shape[axis] : 1;
    optrace_tensor is_extreme = optrace_logical_or(optrace_eq(a, extremes), optrace_isnan(a));
    return optrace_cummax(optrace_mul(ot_iota(shape.rank, shape.shape), is_extreme), axis);
}
