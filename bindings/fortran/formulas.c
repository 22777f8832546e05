/* Formulas: their calls, and their values as operands and indices. */
#include "binding.h"

optrace_expr ot_fortran_expr(struct call *call, const CFI_cdesc_t *given)
{
    enum category category = ot_fortran_category(given);
    if (given->type == CFI_type_struct && given->elem_len == sizeof(optrace_expr) && !given->rank)
        return *(const optrace_expr *)given->base_addr; /* the library checks that it is one */
    if (category == REAL)
        return optrace_expr_const(ot_fortran_real(call, given));
    if (category == LOGICAL)
        return optrace_expr_cast(optrace_expr_const_int(ot_fortran_logical(call, given)),
                                 OPTRACE_BOOL);
    if (category == NO_NUMBER)
        ot_fortran_fail(call, "bad_argument",
                        "an operand must be a value of the formula or a number");
    return optrace_expr_const_int(ot_fortran_whole(call, given));
}

optrace_expr *ot_fortran_expr_indices(struct call *call, const CFI_cdesc_t *list)
{
    size_t count = (size_t)ot_fortran_count(list);
    optrace_expr *indices = ot_fortran_allocate(call, count * sizeof *indices);
    for (size_t i = 0; indices && i < count; i++)
        indices[count - 1 - i] = optrace_expr_sub(
            *(const optrace_expr *)ot_fortran_element(list, i), optrace_expr_const_int(1));
    return indices;
}

optrace_expr ot_fortran_expr_round(optrace_expr a)
{
    optrace_expr whole = optrace_expr_trunc(a), rest = optrace_expr_abs(optrace_expr_sub(a, whole));
    return optrace_expr_where(optrace_expr_ge(rest, optrace_expr_const(0.5)),
                              optrace_expr_add(whole, optrace_expr_sign(a)), whole);
}

/* copysign would turn integers into reals. */
optrace_expr ot_fortran_expr_sign(optrace_expr a, optrace_expr b)
{
    optrace_expr unit = optrace_expr_copysign(optrace_expr_const(1), b), size = optrace_expr_abs(a);
    return optrace_expr_where(optrace_expr_lt(unit, optrace_expr_const(0)), optrace_expr_neg(size),
                              size);
}

EXPORTED void optrace_fortran_pointwise(optrace_formula *formula, const CFI_cdesc_t *inputs,
                                        const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_pointwise");
    optrace_tensor *in = ot_fortran_tensors(&call, inputs),
                   *out = ot_fortran_tensors(&call, outputs);
    optrace_pointwise(formula, ot_fortran_count(inputs), in, ot_fortran_count(outputs), out,
                      ot_fortran_config(&call, config));
    ot_fortran_give(outputs, out);
    END_CALL();
}

static void combine_along(struct call *call, bool scans, optrace_formula *combine, int axis,
                          const CFI_cdesc_t *inputs, const CFI_cdesc_t *outputs,
                          optrace_formula *element, const CFI_cdesc_t *config)
{
    optrace_tensor *in = ot_fortran_tensors(call, inputs), *out = ot_fortran_tensors(call, outputs);
    (scans ? optrace_scan : optrace_reduce)(element, combine, ot_fortran_axis(call, axis),
                                            ot_fortran_count(inputs), in, ot_fortran_count(outputs),
                                            out, ot_fortran_config(call, config));
    ot_fortran_give(outputs, out);
}

EXPORTED void optrace_fortran_reduce(optrace_formula *combine, int axis, const CFI_cdesc_t *inputs,
                                     const CFI_cdesc_t *outputs, optrace_formula *element,
                                     const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_reduce");
    combine_along(&call, false, combine, axis, inputs, outputs, element, config);
    END_CALL();
}

EXPORTED void optrace_fortran_scan(optrace_formula *combine, int axis, const CFI_cdesc_t *inputs,
                                   const CFI_cdesc_t *outputs, optrace_formula *element,
                                   const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_scan");
    combine_along(&call, true, combine, axis, inputs, outputs, element, config);
    END_CALL();
}
