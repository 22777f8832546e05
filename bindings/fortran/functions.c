/* Compiled functions, control flow, and the transforms whose lists have no length of their own. */
#include "binding.h"

EXPORTED optrace_function optrace_fortran_compile(const CFI_cdesc_t *name, optrace_body *body,
                                                  int inputs, int outputs)
{
    BEGIN_CALL("optrace_compile");
    optrace_function f = optrace_compile(ot_fortran_string(&call, name), body, inputs, outputs);
    END_CALL();
    return f;
}

static void call_function(struct call *call, optrace_function f, const CFI_cdesc_t *inputs,
                          const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    int input_count = optrace_input_count(f), count = ot_fortran_count(outputs);
    if (ot_fortran_count(inputs) != input_count || count != optrace_output_count(f))
        ot_fortran_fail(call, "bad_argument", "the function has %d inputs and %d outputs",
                        input_count, optrace_output_count(f));
    optrace_value *in = (optrace_value *)ot_fortran_tensors(call, inputs);
    optrace_value *out = (optrace_value *)ot_fortran_tensors(call, outputs);
    /* After an error the call would still clear as many outputs as the function has. */
    if (out && count == optrace_output_count(f))
        optrace_call(f, in, out, ot_fortran_config(call, config), config ? config->elem_len : 0);
    ot_fortran_give(outputs, (optrace_tensor *)out);
}

EXPORTED void optrace_fortran_call(optrace_function f, const CFI_cdesc_t *inputs,
                                   const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_call");
    call_function(&call, f, inputs, outputs, config);
    END_CALL();
}

EXPORTED void optrace_fortran_cond(const CFI_cdesc_t *predicate, optrace_body *if_true,
                                   optrace_body *if_false, const CFI_cdesc_t *inputs,
                                   const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_cond");
    optrace_tensor *in = ot_fortran_tensors(&call, inputs),
                   *out = ot_fortran_tensors(&call, outputs);
    optrace_cond(ot_fortran_operand(&call, predicate), if_true, if_false, ot_fortran_count(inputs),
                 (optrace_value *)in, ot_fortran_count(outputs), (optrace_value *)out,
                 ot_fortran_config(&call, config));
    ot_fortran_give(outputs, out);
    END_CALL();
}

EXPORTED void optrace_fortran_while(optrace_body *condition, optrace_body *body,
                                    const CFI_cdesc_t *values, const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_while");
    optrace_tensor *carried = ot_fortran_tensors(&call, values);
    optrace_while(condition, body, ot_fortran_count(values), (optrace_value *)carried,
                  (optrace_value *)carried, ot_fortran_config(&call, config));
    ot_fortran_give(values, carried);
    END_CALL();
}

EXPORTED optrace_function optrace_fortran_vmap(optrace_function f, const CFI_cdesc_t *in_axes)
{
    BEGIN_CALL("optrace_vmap");
    size_t count = (size_t)ot_fortran_count(in_axes);
    if (in_axes && (int)count != optrace_input_count(f))
        ot_fortran_fail(&call, "bad_argument", "in_axes must have an entry for each input");
    int *axes = in_axes ? ot_fortran_allocate(&call, count * sizeof *axes) : NULL;
    for (size_t i = 0; axes && i < count; i++) {
        int axis = *(const int *)ot_fortran_element(in_axes, i);
        axes[i] = axis ? ot_fortran_axis(&call, axis) : OPTRACE_NOT_MAPPED;
    }
    optrace_function mapped = optrace_vmap(f, axes);
    END_CALL();
    return mapped;
}

EXPORTED void optrace_fortran_backward(optrace_tensor result, const CFI_cdesc_t *gradients,
                                       const CFI_cdesc_t *seed)
{
    BEGIN_CALL("optrace_backward");
    optrace_tensor *made = ot_fortran_tensors(&call, gradients);
    optrace_tensor given = ot_fortran_operand(&call, seed);
    int count = optrace_watched_count();
    bool fits = count == 0 || count == ot_fortran_count(gradients);
    if (!fits)
        ot_fortran_fail(&call, "bad_argument", "there are %d gradients", count);
    else
        optrace_backward(result, given, made);
    ot_fortran_give(gradients, made);
    END_CALL();
}
