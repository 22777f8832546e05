#include "transform/derivative.h"

#include "core/callee.h"

#include <stdio.h>

static optrace_tensor converted(optrace_tensor value, optrace_dtype dtype)
{
    const struct tensor *tensor = value.id ? tensor_of(value) : NULL;
    return tensor && tensor->storage && tensor->dtype != dtype ? optrace_cast(value, dtype) : value;
}

/* A formula of several ops works in one dtype, as the op's own kernel did. So no part of it is
 * rounded to f16, and no integer operand wraps. */
static void convert_operands(enum op op, struct pull_back *call, optrace_dtype dtype)
{
    const struct op_info *info = &ot_ops[op];
    unsigned reads = used_by(ot_derivatives[op]->reads, call->wanted);
    for (int i = info->rule == RULE_SELECT; i < info->parameter_count; i++)
        if (reads >> i & 1)
            call->arguments[i].handle =
                converted((optrace_tensor){call->arguments[i].handle}, dtype).id;
    if (reads >> RESULT_POSITION & 1)
        call->result = converted(call->result, dtype);
    if (reads)
        call->grad = converted(call->grad, dtype);
}

void ot_pull_back(enum op op, struct pull_back *call, optrace_dtype result_dtype)
{
    if (!ot_failed() && (ot_ops[op].kind == KIND_POINTWISE || ot_ops[op].kind == KIND_REDUCTION))
        convert_operands(op, call, dtype_computed(result_dtype));
    if (!ot_failed() && call->wanted)
        ot_derivatives[op]->compute(call);
}

struct op_name ot_name_of_op(enum op called, enum op op)
{
    struct op_name name;
    if (called == op || !ot_ops[op].exported)
        snprintf(name.string, sizeof name.string, "optrace_%s", ot_ops[called].name);
    else
        snprintf(name.string, sizeof name.string, "optrace_%s in optrace_%s", ot_ops[op].name,
                 ot_ops[called].name);
    return name;
}

struct op_name ot_name_of_request(const struct context *context, const struct request *request)
{
    if (request->op != OP_LAUNCH)
        return ot_name_of_op(context->origin.op, context->origin.op);
    struct op_name name;
    snprintf(name.string, sizeof name.string, "the launch of '%.72s'", request->callee->name);
    return name;
}

void ot_refuse_derivative(const struct op_name *name, call_site site)
{
    char place[PLACE_BYTES];
    ot_site_describe(site, place);
    ot_fail_with_hint(FAIL_NO_DERIVATIVE,
                      "detach its inputs, or use optrace_set_kernel_vjp or optrace_custom_vjp",
                      "%s at %s has no derivative", name->string, place);
}
