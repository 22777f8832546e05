/* logcumsumexp. Far from zero a logarithm's last bit is worth more than a term, so a partial result
 * is carried as its largest element and the rest: it stands for largest + log1p(rest). */
#include "api/formula.h"

enum { LARGEST, REST, PARTS };

static void split_element(const optrace_expr *in, optrace_expr *out, const void *dtype)
{
    out[LARGEST] = optrace_expr_cast(in[0], *(const optrace_dtype *)dtype);
    out[REST] = optrace_expr_cast(optrace_expr_const(0), *(const optrace_dtype *)dtype);
}

static void add_runs(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    const optrace_expr *a = in, *b = in + PARTS;
    optrace_expr gap = optrace_expr_abs(optrace_expr_sub(a[LARGEST], b[LARGEST]));
    /* Equal infinities would give NaN. */
    gap = optrace_expr_where(optrace_expr_eq(a[LARGEST], b[LARGEST]), optrace_expr_const(0), gap);
    optrace_expr a_leads = optrace_expr_gt(a[LARGEST], b[LARGEST]);
    optrace_expr lesser =
        optrace_expr_add(optrace_expr_where(a_leads, b[REST], a[REST]), optrace_expr_const(1));
    out[LARGEST] = optrace_expr_maximum(a[LARGEST], b[LARGEST]);
    out[REST] = optrace_expr_add(optrace_expr_where(a_leads, a[REST], b[REST]),
                                 optrace_expr_mul(lesser, optrace_expr_exp(optrace_expr_neg(gap))));
}

optrace_tensor ot_op_logcumsumexp(optrace_tensor a, int axis)
{
    optrace_dtype given = tensor_nominal_dtype(tensor_of(a));
    optrace_dtype dtype = dtype_is_float(given) ? dtype_computed(given) : OPTRACE_F32;
    optrace_tensor parts[PARTS];
    ot_formula_is_built_in = true;
    optrace_scan(split_element, add_runs, axis, 1, &a, PARTS, parts, &dtype);
    ot_formula_is_built_in = false;
    return ot_narrowed(optrace_add(parts[LARGEST], optrace_log1p(parts[REST])), a);
}
