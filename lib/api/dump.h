/* OPTRACE_DUMP: writes the program's outermost calls as a text program. */
#ifndef OT_API_DUMP_H
#define OT_API_DUMP_H

#include "api/op_value.h"
#include "trace/context.h"

/* The wrappers call this at the end of a call, if the context dumps. It sets no error. */
__attribute__((cold)) void ot_dump_call(struct context *context, enum op op,
                                        const union op_value *arguments, union op_value result);

#endif
