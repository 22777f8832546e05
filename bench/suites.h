/* Each suite checks the library's results, times them, and reports a table. */
#ifndef BENCH_SUITES_H
#define BENCH_SUITES_H

#include "raw_workloads.h"

/* In workloads.c. Their tables follow the last of them. */
void time_workload(const struct raw_workload *raw, int rounds);
/* A target that is not 0 replaces each one's own. */
void report_workloads(double target);

/* In chains.c. Light chains over 2^24 floats, against a plain copy of them. */
void time_shapes(int rounds);
void time_products(int rounds);
void time_small_weights(int rounds);
void time_functions(int rounds);
void time_symbolic_sizes(int rounds);
void time_growth_in_elements(int rounds);

/* In attention.c. */
void time_attention(int rounds);

/* In overheads.c. The host's cost for a call, against a launch by hand. */
void time_floors(int rounds);
void time_overheads(int rounds);
void time_growth_in_ops(int rounds);
void measure_memory(int rounds);

/* In training.c. `example` is the program examples/train. */
void time_training(const char *example, int rounds);

#endif
