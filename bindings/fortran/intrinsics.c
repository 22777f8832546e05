/* The intrinsics of intrinsics.table whose meaning in Fortran is that of no single op. */
#include "binding.h"

#include <float.h>
#include <math.h>

/* The operands may differ in type and kind, or be logical. */
optrace_tensor ot_fortran_matmul(optrace_tensor a, optrace_tensor b)
{
    optrace_dtype first = optrace_dtype_of(a), second = optrace_dtype_of(b);
    if (first == OPTRACE_BOOL && second == OPTRACE_BOOL)
        return optrace_cast(
            optrace_matmul(optrace_cast(a, OPTRACE_F32), optrace_cast(b, OPTRACE_F32)),
            OPTRACE_BOOL);
    if (first == second)
        return optrace_matmul(a, b);
    const int64_t none[] = {0};
    optrace_dtype both = optrace_dtype_of(
        optrace_add(optrace_empty(first, 1, none), optrace_empty(second, 1, none)));
    return optrace_matmul(optrace_cast(a, both), optrace_cast(b, both));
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

/* What maxval or minval gives for no elements. */
static optrace_tensor farthest(optrace_tensor a, bool is_lowest)
{
    optrace_dtype dtype = optrace_dtype_of(a);
    if (!is_integer(a))
        return optrace_scalar((is_lowest ? -1 : 1) * (dtype == OPTRACE_F64 ? DBL_MAX : FLT_MAX));
    int64_t most = dtype == OPTRACE_I64   ? INT64_MAX
                   : dtype == OPTRACE_I32 ? INT32_MAX
                   : dtype == OPTRACE_I8  ? INT8_MAX
                                          : UINT8_MAX;
    return optrace_scalar_int(!is_lowest ? most : dtype == OPTRACE_U8 ? 0 : -most - 1);
}

optrace_tensor ot_fortran_reduce(reduction *op, optrace_tensor a, int axis)
{
    if (axis == ALL_AXES) {
        a = optrace_flatten(a);
        axis = 0;
    }
    if ((op == optrace_amax || op == optrace_amin) && optrace_size(a, axis) == 0)
        a = optrace_add(optrace_pad(a, axis, 1, 0, 0), farthest(a, op == optrace_amax));
    return optrace_squeeze(op(a, axis), axis);
}

optrace_tensor ot_fortran_masked(reduction *op, optrace_tensor a, int axis, optrace_tensor mask)
{
    if (op == optrace_sum || op == optrace_prod)
        return ot_fortran_reduce(op, optrace_where(mask, a, optrace_scalar_int(op == optrace_prod)),
                                 axis);
    optrace_tensor of_none = farthest(a, op == optrace_amax);
    optrace_tensor fill = is_integer(a) ? of_none : optrace_mul(of_none, optrace_scalar(INFINITY));
    optrace_tensor chosen = optrace_where(mask, a, fill);
    optrace_tensor has_any =
        ot_fortran_reduce(optrace_any, optrace_logical_or(mask, optrace_zeros_like(a)), axis);
    return optrace_where(has_any, ot_fortran_reduce(op, chosen, axis), of_none);
}

/* With no axis, it gives the element's index along each. No elements give 0. */
optrace_tensor ot_fortran_locate(reduction *op, optrace_tensor a, int axis)
{
    if (axis == ALL_AXES && optrace_numel(a) == 0)
        return optrace_zeros(OPTRACE_I64, 1, (int64_t[]){optrace_rank(a)});
    if (axis != ALL_AXES && optrace_size(a, axis) == 0)
        return ot_fortran_reduce(optrace_sum, optrace_cast(a, OPTRACE_I64), axis);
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

/* The boundary is null, a number, or has every axis but the shifted one. */
optrace_tensor ot_fortran_shift_off(optrace_tensor a, int64_t shift, optrace_tensor boundary,
                                    int axis)
{
    axis = axis == ALL_AXES ? -1 : axis;
    int64_t length = optrace_size(a, axis);
    shift = shift > length ? length : shift < -length ? -length : shift;
    optrace_tensor shifted = optrace_pad(a, axis, -shift, shift, 0);
    if (!boundary.id)
        return shifted;
    optrace_tensor is_inside = optrace_pad(optrace_ne(optrace_ones_like(a), optrace_scalar_int(0)),
                                           axis, -shift, shift, 0);
    if (optrace_rank(boundary) > 0)
        boundary = optrace_unsqueeze(boundary, axis);
    return optrace_where(is_inside, shifted, optrace_cast(boundary, optrace_dtype_of(a)));
}

int ot_fortran_size(struct call *call, optrace_tensor a, int axis)
{
    int64_t size = axis == ALL_AXES ? optrace_numel(a) : optrace_size(a, axis);
    if (size <= INT_MAX)
        return (int)size;
    ot_fortran_fail(call, "limit", "it needs 64 bits: use optrace_size or optrace_numel");
    return -1;
}
