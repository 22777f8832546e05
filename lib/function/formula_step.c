/* A script keeps the formula that a callback has given, and applies it without the callback. */
#include "function/capture.h"

#include "api/formula.h"

struct formula_call {
    struct script_step step;
    const struct formula *formula;
};

static const struct formula *formula_of(const struct script_step *step)
{
    return ((const struct formula_call *)step)->formula;
}

static bool apply(struct context *context, struct script_step *step, const optrace_value *in,
                  optrace_value *out, struct text *why)
{
    (void)why;
    return ot_formula_apply(formula_of(step), context->forced_site, &in->tensor, &out->tensor) ==
           OPTRACE_OK;
}

static bool equals(const struct script_step *earlier, const struct script_step *later,
                   struct text *why)
{
    if (formula_of(earlier) != formula_of(later))
        ot_text_add(why, "a callback now gives another formula");
    return formula_of(earlier) == formula_of(later);
}

static void release(struct script_step *step)
{
    ot_formula_release(formula_of(step));
    ot_free(step);
}

void ot_capture_formula(struct context *context, const struct formula *formula,
                        const optrace_tensor *inputs, const optrace_tensor *results)
{
    struct formula_call *call = ot_alloc(sizeof *call);
    if (!call) {
        capture_of(context)->is_broken = true;
        return;
    }
    *call = (struct formula_call){{.run = apply,
                                   .equals = equals,
                                   .release = release,
                                   .inputs = formula->element.input_count,
                                   .outputs = formula->element.outputs.count},
                                  ot_formula_retain(formula)};
    ot_capture_step(context, &call->step, (const optrace_value *)inputs,
                    (const optrace_value *)results);
}
