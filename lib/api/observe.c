/* Shows the program's own calls to OPTRACE_DUMP, and to the body that is being traced. */
#include "api/call.h"

#include "api/dump.h"
#include "trace/sym.h"

/* A file gets the op itself, with the numbers that the twin's sizes stood for. */
static void dump_twin(struct context *context, const struct op_info *twin,
                      const union op_value *arguments, union op_value result)
{
    union op_value concrete[MAX_OP_PARAMETERS];
    struct sym_values shape;
    for (int i = 0; i < twin->parameter_count; i++) {
        concrete[i] = arguments[i];
        if (twin->parameters[i].type == TYPE_SYMS) {
            shape = ot_syms_values((int)arguments[i].list.count, arguments[i].list.items);
            concrete[i].list.items = shape.sizes;
        } else if (twin->parameters[i].type == TYPE_SYM) {
            concrete[i].whole = ot_sym_concrete((optrace_sym){arguments[i].handle});
            if (ot_ops[twin->base].parameters[i].type == TYPE_DOUBLE)
                concrete[i].real = (double)concrete[i].whole;
        }
    }
    ot_dump_call(context, twin->base, concrete, result);
}

void ot_observe_call(struct context *context, enum op op, const union op_value *arguments,
                     union op_value result)
{
    if (context->call_depth > 1)
        return;
    if (context->dumps && ot_ops[op].is_twin && !ot_failed())
        dump_twin(context, &ot_ops[op], arguments, result);
    else if (context->dumps)
        ot_dump_call(context, op, arguments, result);
    if (context->observer)
        context->observer->see_call(context, op, arguments, &result);
}
