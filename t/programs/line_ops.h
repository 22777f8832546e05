/* Scans, sorts and searches as statements. Their integers are the axis and the op's option. */
#ifndef T_PROGRAMS_LINE_OPS_H
#define T_PROGRAMS_LINE_OPS_H

#include "programs/generator.h"
#include "reference/lines.h"

int emit_line_op(struct program *program, enum ref_line_op op, int a, int axis, int64_t option);
int emit_search(struct program *program, int sorted, int values, bool is_right);
optrace_tensor call_line_op(const struct statement *statement, const optrace_tensor *operands);
/* `t` has an axis. */
int random_line_op(struct generator *g, int t);

#endif
