/* OPTRACE_DUMP: writes the program's outermost calls as a text program. */
#ifndef OT_API_DUMP_H
#define OT_API_DUMP_H

#include "api/op_value.h"
#include "trace/context.h"

/* For the end of an outermost call. It sets no error. */
void ot_dump_call(struct context *context, enum op op, const union op_value *arguments,
                  union op_value result);

#endif
