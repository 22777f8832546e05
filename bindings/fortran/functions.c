/* Compiled functions from Fortran. */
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
    else if (config && config->rank)
        ot_fortran_fail(call, "bad_argument", "config must be a scalar, of any type");
    optrace_value *in = (optrace_value *)ot_fortran_tensors(call, inputs);
    optrace_value *out = (optrace_value *)ot_fortran_tensors(call, outputs);
    /* After an error the call would still clear as many outputs as the function has. */
    bool ok = out && count == optrace_output_count(f) &&
              optrace_call(f, in, out, config ? config->base_addr : NULL,
                           config ? config->elem_len : 0) == OPTRACE_OK;
    for (int i = 0; i < count; i++)
        *(optrace_tensor *)ot_fortran_element(outputs, (size_t)i) =
            ok ? out[i].tensor : (optrace_tensor){0};
}

EXPORTED void optrace_fortran_call(optrace_function f, const CFI_cdesc_t *inputs,
                                   const CFI_cdesc_t *outputs, const CFI_cdesc_t *config)
{
    BEGIN_CALL("optrace_call");
    call_function(&call, f, inputs, outputs, config);
    END_CALL();
}
