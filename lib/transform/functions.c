/* optrace_grad, optrace_vjp, optrace_jvp, optrace_vmap and optrace_checkpoint. */
#include "transform/functions.h"

#include "transform/backward.h"

#include <stdio.h>
#include <string.h>

static void release_derived(struct closure *closure)
{
    struct derived *derived = (struct derived *)closure;
    ot_function_release(derived->inner);
    if (derived->backward)
        ot_function_release(derived->backward);
    ot_free(derived);
}

optrace_function ot_derive(struct context *context, struct function *f,
                           const struct derivation *derivation)
{
    size_t bytes = derivation->count * sizeof(int);
    struct derived *derived = ot_failed() ? NULL : ot_alloc_zeroed(1, sizeof *derived + bytes);
    if (!derived)
        return (optrace_function){0};
    *derived = (struct derived){{release_derived},
                                function_retain(f),
                                derivation->backward ? function_retain(derivation->backward) : NULL,
                                derivation->count};
    if (derivation->numbers)
        memcpy(derived->numbers, derivation->numbers, bytes);
    char name[2 * FUNCTION_NAME_BYTES];
    snprintf(name, sizeof name, "%s(%s)", derivation->name, f->name);
    optrace_function made =
        ot_op_compile(context, name, derivation->body, (int)(f->inputs + derivation->more_inputs),
                      (int)(f->outputs + derivation->more_outputs));
    if (!made.id) {
        release_derived(&derived->closure);
        return made;
    }
    struct function *function = handle_slot_at(made.id)->object;
    function->closure = &derived->closure;
    function->skips_body = f->skips_body;
    return made;
}

const struct derived *ot_begin_derived_body(const struct function_call *call)
{
    call->context->forced_site = site_without_label(call->context->origin.site);
    return (const struct derived *)call->function->closure;
}

void ot_call_inner(const struct function_call *call, const optrace_value *in, optrace_value *out)
{
    const struct derived *derived = (const struct derived *)call->function->closure;
    ot_call_begin(OP_CALL, 0);
    ot_op_call(call->context, derived->inner, in, out, call->config, call->config_bytes);
    ot_call_end(call->context);
}

static bool is_tensor(optrace_value value)
{
    return handle_kind_of(value.tensor.id) == HANDLE_TENSOR;
}

static bool is_float_tensor(optrace_value value)
{
    return is_tensor(value) && tensor_is_float(tensor_of(value.tensor));
}

static void refuse_value(const struct function_call *call, optrace_value value, const char *list,
                         int index, const char *needed)
{
    ot_call_begin(OP_CALL, 0);
    ot_fail(is_tensor(value) ? FAIL_DTYPE : FAIL_WRONG_HANDLE, "'%s' needs %s for %s[%d], not %s",
            call->function->name, needed, list, index,
            is_tensor(value) ? ot_dtype_name(tensor_of(value.tensor)->dtype)
                             : ot_handle_kind_name(handle_kind_of(value.tensor.id)));
    ot_call_end(call->context);
}

/* A copy of the inner function's inputs, with room for `extra` values after them. */
static optrace_value *copy_inputs(const struct derived *derived, const optrace_value *in,
                                  size_t extra)
{
    optrace_value *copy = ot_alloc_zeroed(derived->inner->inputs + extra + 1, sizeof *copy);
    for (uint32_t i = 0; copy && i < derived->inner->inputs; i++)
        copy[i] = in[i];
    return copy;
}

static void check_differentiated(const struct function_call *call, const struct derived *derived,
                                 const optrace_value *in)
{
    for (uint32_t i = 0; i < derived->count; i++)
        if (!is_float_tensor(in[derived->numbers[i]]))
            refuse_value(call, in[derived->numbers[i]], "in", derived->numbers[i], "floats");
}

static void check_loss(const struct function_call *call, optrace_value loss)
{
    if (ot_failed())
        return;
    if (!is_float_tensor(loss))
        refuse_value(call, loss, "out", 0, "a float");
    if (ot_failed() || optrace_numel(loss.tensor) == 1)
        return;
    ot_call_begin(OP_CALL, 0);
    ot_fail_with_hint(FAIL_SHAPE, "reduce it, or use optrace_vjp",
                      "'%s' needs one element for out[0], not the shape %s", call->function->name,
                      SHAPE_OF(*geometry_of(loss.tensor)));
    ot_call_end(call->context);
}

/* Without cotangents, the first output is the loss. Each watched input gets an alias set of its
 * own, so the same tensor is a constant wherever else the body meets it. */
static void differentiate(const struct function_call *call, const optrace_value *in,
                          const optrace_value *cotangents, optrace_value *out)
{
    const struct derived *derived = ot_begin_derived_body(call);
    uint32_t outputs = derived->inner->outputs, seeded = 0;
    check_differentiated(call, derived, in);
    optrace_value *given = copy_inputs(derived, in, derived->count + 2 * (size_t)outputs);
    if (!given)
        return;
    optrace_tensor *watched = &given[derived->inner->inputs].tensor;
    optrace_tensor *results = watched + derived->count, *seeds = results + outputs;
    for (uint32_t i = 0; i < derived->count; i++)
        watched[i] = given[derived->numbers[i]].tensor =
            optrace_isolate(in[derived->numbers[i]].tensor);
    optrace_scope scope = optrace_enter_grad((int)derived->count, watched);
    optrace_value *own = out + derived->count;
    ot_call_inner(call, given, own);
    if (!cotangents)
        check_loss(call, own[0]);
    for (uint32_t i = 0; i < (cotangents ? outputs : 1) && !ot_failed(); i++) {
        if (!is_float_tensor(own[i]))
            continue;
        results[seeded] = own[i].tensor;
        seeds[seeded++] = cotangents ? cotangents[i].tensor : NO_TENSOR;
    }
    ot_backward_from(&(struct backward_call){seeded, results, seeds, true}, &out->tensor);
    optrace_exit(scope);
    ot_free(given);
}

static void grad_body(const optrace_value *in, optrace_value *out, const void *call)
{
    differentiate(call, in, NULL, out);
}

static void vjp_body(const optrace_value *in, optrace_value *out, const void *config)
{
    const struct function_call *call = config;
    differentiate(call, in, in + ((const struct derived *)call->function->closure)->inner->inputs,
                  out);
}

static void jvp_body(const optrace_value *in, optrace_value *out, const void *call)
{
    const struct derived *derived = ot_begin_derived_body(call);
    uint32_t inputs = derived->inner->inputs, outputs = derived->inner->outputs;
    check_differentiated(call, derived, in);
    optrace_value *given = copy_inputs(derived, in, 0);
    if (!given)
        return;
    optrace_scope scope = optrace_enter_dual();
    for (uint32_t i = 0; i < derived->count; i++)
        given[derived->numbers[i]].tensor =
            optrace_make_dual(in[derived->numbers[i]].tensor, in[inputs + i].tensor);
    ot_call_inner(call, given, out + outputs);
    for (uint32_t i = 0; i < outputs; i++)
        out[i].tensor = is_tensor(out[outputs + i]) ? optrace_tangent(out[outputs + i].tensor)
                                                    : optrace_scalar(0);
    optrace_exit(scope);
    ot_free(given);
}

static void vmap_body(const optrace_value *in, optrace_value *out, const void *call)
{
    const struct derived *derived = ot_begin_derived_body(call);
    optrace_value *given = copy_inputs(derived, in, 0);
    optrace_scope scope = {0};
    for (uint32_t i = 0; i < derived->count && !ot_failed(); i++) {
        int axis = derived->numbers[i];
        if (axis == OPTRACE_NOT_MAPPED)
            continue;
        if (!is_tensor(in[i]))
            refuse_value(call, in[i], "in", (int)i, "a tensor");
        if (!scope.id)
            scope = ot_enter_batch(in[i].tensor, axis);
        given[i].tensor = ot_example(in[i].tensor, axis, (int)i);
    }
    ot_call_inner(call, given, out);
    for (uint32_t i = 0; i < derived->inner->outputs; i++)
        if (is_tensor(out[i]))
            out[i].tensor = ot_stacked_examples(out[i].tensor);
    optrace_exit(scope);
    ot_free(given);
}

static void checkpoint_body(const optrace_value *in, optrace_value *out, const void *call)
{
    ot_begin_derived_body(call);
    optrace_scope scope = optrace_enter_checkpoint();
    ot_call_inner(call, in, out);
    optrace_exit(scope);
}

static void check_positions(const struct function *f, int count, const int *wrt)
{
    if (count < 1)
        ot_fail(FAIL_ARGUMENT, "count is %d, but at least one input is needed", count);
    if (!ot_check_pointer(wrt, "wrt"))
        return;
    bool *is_named = ot_alloc_zeroed((size_t)f->inputs + 1, sizeof *is_named);
    for (int i = 0; i < count && !ot_failed(); i++) {
        if (wrt[i] < 0 || (uint32_t)wrt[i] >= f->inputs)
            ot_fail(FAIL_ARGUMENT, "wrt[%d] is %d, but '%s' has %u inputs", i, wrt[i], f->name,
                    f->inputs);
        else if (is_named[wrt[i]])
            ot_fail(FAIL_ARGUMENT, "wrt names input %d twice", wrt[i]);
        else
            is_named[wrt[i]] = true;
    }
    ot_free(is_named);
}

optrace_function ot_op_grad(struct context *context, struct function *f, int count, const int *wrt)
{
    if (!f->outputs)
        ot_fail(FAIL_ARGUMENT, "'%s' has no output", f->name);
    check_positions(f, count, wrt);
    uint32_t added = (uint32_t)count;
    return ot_derive(context, f,
                     &(struct derivation){"grad", grad_body, 0, added, NULL, added, wrt});
}

optrace_function ot_op_vjp(struct context *context, struct function *f, int count, const int *wrt)
{
    check_positions(f, count, wrt);
    uint32_t added = (uint32_t)count;
    return ot_derive(context, f,
                     &(struct derivation){"vjp", vjp_body, f->outputs, added, NULL, added, wrt});
}

optrace_function ot_op_jvp(struct context *context, struct function *f, int count, const int *wrt)
{
    check_positions(f, count, wrt);
    uint32_t added = (uint32_t)count;
    return ot_derive(context, f,
                     &(struct derivation){"jvp", jvp_body, added, f->outputs, NULL, added, wrt});
}

optrace_function ot_op_vmap(struct context *context, struct function *f, const int *in_axes)
{
    uint32_t unmapped = 0;
    while (in_axes && unmapped < f->inputs && in_axes[unmapped] == OPTRACE_NOT_MAPPED)
        unmapped++;
    if (unmapped == f->inputs)
        ot_fail(FAIL_ARGUMENT, "no input of '%s' is mapped", f->name);
    return ot_derive(context, f,
                     &(struct derivation){"vmap", vmap_body, 0, 0, NULL, f->inputs, in_axes});
}

optrace_function ot_op_checkpoint(struct context *context, struct function *f)
{
    return ot_derive(context, f,
                     &(struct derivation){.name = "checkpoint", .body = checkpoint_body});
}
