/* Compiled functions, and the transforms whose lists have no length of their own. */
#include "binding.h"

EXPORTED optrace_function optrace_fortran_compile(const CFI_cdesc_t *name, optrace_body *body,
                                                  int inputs, int outputs)
{
    BEGIN_CALL("optrace_compile");
    optrace_function f = optrace_compile(ot_fortran_string(&call, name), body, inputs, outputs);
    END_CALL();
    return f;
}

/* Null results stand for a failure. */
static void give(const CFI_cdesc_t *list, const optrace_tensor *results)
{
    for (size_t i = 0; i < (size_t)ot_fortran_count(list); i++)
        *(optrace_tensor *)ot_fortran_element(list, i) = results ? results[i] : (optrace_tensor){0};
}

static void call_function(struct call *call, optrace_function f, const CFI_cdesc_t *inputs,
                          const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    int input_count = optrace_input_count(f), count = ot_fortran_count(outputs);
    if (ot_fortran_count(inputs) != input_count || count != optrace_output_count(f))
        ot_fortran_fail(call, "bad_argument", "the function has %d inputs and %d outputs",
                        input_count, optrace_output_count(f));
    else if (config && config->rank)
        ot_fortran_fail(call, "bad_argument", "config must be a scalar, of any type");
    optrace_value *in = (optrace_value *)ot_fortran_tensors(call, inputs);
    optrace_value *out = (optrace_value *)ot_fortran_tensors(call, outputs);
    /* After an error the call would still clear as many outputs as the function has. */
    bool ok = out && count == optrace_output_count(f) &&
              optrace_call(f, in, out, config ? config->base_addr : NULL,
                           config ? config->elem_len : 0) == OPTRACE_OK;
    give(outputs, ok ? &out->tensor : NULL);
}

EXPORTED void optrace_fortran_call(optrace_function f, const CFI_cdesc_t *inputs,
                                   const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_call");
    call_function(&call, f, inputs, outputs, config);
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
    give(gradients, fits && optrace_backward(result, given, made) == OPTRACE_OK ? made : NULL);
    END_CALL();
}
