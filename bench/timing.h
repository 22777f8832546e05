/* Times drift from one second to the next, so variants take turns, a batch of steps each, and their
 * best batches are compared. Building kernels is not timed. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "raw_opencl.h"

struct variant {
    const char *name;
    step_function *step;
    void (*finish)(void);
    int64_t (*launch_count)(void);
    int batch_steps;
    double microseconds, launches; /* per step */
};

struct variant by_hand(const struct raw_variant *raw);
struct variant through_library(const char *name, step_function *step);
/* Gives the seconds. */
double run_batch(const struct variant *variant, int steps);
void time_in_turns(struct variant *variants, size_t count, int rounds);

#endif
