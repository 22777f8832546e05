/* Statements of the kind DO_shape, whose `op` is an enum ref_shape_op. */
#ifndef T_PROGRAMS_SHAPE_OPS_H
#define T_PROGRAMS_SHAPE_OPS_H

#include "programs/program.h"
#include "reference/shape.h"

/* Both take a tensor and the op's integers. */
#define EMIT_SHAPE(program, name, a, ...) EMIT_SIZED(program, name, a, RANK_0, __VA_ARGS__)
#define EMIT_SIZED(program, name, a, sizes, ...)         \
    emit(program, (struct statement){.kind = DO_shape,   \
                                     .op = (name),       \
                                     .operand_count = 1, \
                                     .operands = {a},    \
                                     .shape = (sizes),   \
                                     .integers = {__VA_ARGS__}})

optrace_tensor call_shape_op(const struct statement *statement, optrace_tensor a, double value);

struct generator;

/* In shape_steps.c. These append a random op on t. */
int random_windows(struct generator *g, int t);
int random_shape_op(struct generator *g, int t);

#endif
