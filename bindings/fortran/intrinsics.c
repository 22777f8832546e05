/* The intrinsics of intrinsics.table whose meaning in Fortran is that of no single op. */
#include "binding.h"

static bool is_integer(optrace_tensor a)
{
    optrace_dtype dtype = optrace_dtype_of(a);
    return dtype == OPTRACE_I64 || dtype == OPTRACE_I32 || dtype == OPTRACE_I8 ||
           dtype == OPTRACE_U8;
}

/* Integers give an integer, rounded towards zero. */
optrace_tensor ot_fortran_divide(optrace_tensor a, optrace_tensor b)
{
    if (is_integer(a) && is_integer(b))
        return optrace_floor_divide(optrace_sub(a, optrace_fmod(a, b)), b);
    return optrace_div(a, b);
}

/* Halves go away from zero. */
optrace_tensor ot_fortran_round(optrace_tensor a)
{
    optrace_tensor whole = optrace_trunc(a), rest = optrace_abs(optrace_sub(a, whole));
    return optrace_where(optrace_ge(rest, optrace_scalar(0.5)), optrace_add(whole, optrace_sign(a)),
                         whole);
}

optrace_tensor ot_fortran_sign(optrace_tensor a, optrace_tensor b)
{
    if (!is_integer(a) || !is_integer(b))
        return optrace_copysign(a, b);
    optrace_tensor is_negative = optrace_lt(b, optrace_scalar_int(0)), size = optrace_abs(a);
    return optrace_where(is_negative, optrace_neg(size), size);
}

/* It is scaled by the largest element, so that no square overflows. */
optrace_tensor ot_fortran_norm(optrace_tensor a, int axis)
{
    if (optrace_size(a, axis) == 0)
        return optrace_sum(a, axis);
    optrace_tensor largest = optrace_amax(optrace_abs(a), axis), zero = optrace_scalar(0);
    optrace_tensor is_usable =
        optrace_logical_and(optrace_gt(largest, zero), optrace_isfinite(largest));
    optrace_tensor scale = optrace_where(is_usable, largest, optrace_scalar(1));
    return optrace_mul(optrace_sqrt(optrace_sum(optrace_square(optrace_div(a, scale)), axis)),
                       scale);
}

optrace_tensor ot_fortran_reduce(reduction *op, optrace_tensor a, int axis)
{
    if (axis == ALL_AXES)
        return optrace_squeeze(op(optrace_flatten(a), 0), 0);
    return optrace_squeeze(op(a, axis), axis);
}

/* With no axis, it gives the element's index along each. */
optrace_tensor ot_fortran_locate(reduction *op, optrace_tensor a, int axis)
{
    if (axis != ALL_AXES)
        return ot_fortran_from_one(ot_fortran_reduce(op, a, axis));
    optrace_tensor position = op(optrace_flatten(a), 0), indices[OPTRACE_MAX_RANK];
    int rank = optrace_rank(a);
    for (int i = 0; i < rank; i++) {
        optrace_tensor size = optrace_scalar_sym(optrace_size_sym(a, -1 - i));
        indices[i] = optrace_remainder(position, size);
        position = optrace_floor_divide(position, size);
    }
    return ot_fortran_from_one(optrace_cat(rank, indices, 0));
}

optrace_tensor ot_fortran_spread(optrace_tensor a, int axis, int64_t copies)
{
    optrace_tensor wider = optrace_unsqueeze(a, axis);
    int64_t shape[OPTRACE_MAX_RANK];
    int rank = optrace_rank(wider);
    for (int i = 0; i < rank; i++)
        shape[i] = i - rank == axis ? ot_fortran_end(copies) : -1;
    return optrace_expand(wider, rank, shape);
}

optrace_tensor ot_fortran_shift(optrace_tensor a, int64_t shift, int axis)
{
    return optrace_roll(a, (int64_t)(0 - (uint64_t)shift), axis == ALL_AXES ? -1 : axis);
}

int ot_fortran_size(struct call *call, optrace_tensor a, int axis)
{
    int64_t size = axis == ALL_AXES ? optrace_numel(a) : optrace_size(a, axis);
    if (size <= INT_MAX)
        return (int)size;
    ot_fortran_fail(call, "limit", "it needs 64 bits: use optrace_size or optrace_numel");
    return -1;
}
