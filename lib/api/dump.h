/* OPTRACE_DUMP: writes the program's outermost calls as a text program. */
#ifndef OT_API_DUMP_H
#define OT_API_DUMP_H

#include "api/op_value.h"
#include "trace/context.h"

/* For the end of an outermost call. It sets no error. */
void ot_dump_call(struct context *context, enum op op, const union op_value *arguments,
                  union op_value result);
/* For a call that a file cannot hold: the file gets empty results, and a call that writes them. */
void ot_dump_results(struct context *context, size_t read_count, const optrace_tensor *reads,
                     size_t count, const optrace_tensor *results);

#endif
