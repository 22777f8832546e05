/* Makes the library call that a statement stands for. */
#ifndef T_PROGRAMS_CALL_H
#define T_PROGRAMS_CALL_H

#include "programs/program.h"

struct call_state {
    const struct program *program;
    int round;
    optrace_stream streams[STREAMS];
    optrace_event events[STREAMS];
    optrace_tensor tensors[MAX_STATEMENTS];
};

optrace_tensor call_pointwise(enum ref_pointwise op, const optrace_tensor *operands);
optrace_tensor call_reduction(enum ref_reduction op, optrace_tensor a, int axis, int correction);
/* Reads, keeps and the start of the trace are left to the caller. */
void call_statement(struct call_state *state, int number);

#endif
