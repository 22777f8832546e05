/* Times drift from one second to the next, so variants take turns, a batch of steps each, and their
 * best batches are compared. Building kernels is not timed. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "workload.h"

#include <stdint.h>

/* One that is all zeros is absent: it does not run, and its time is NaN. */
struct variant {
    step_function *step;
    void (*finish)(void);
    void (*settle)(void); /* after a batch, and not timed */
    int64_t (*launch_count)(void);
    /* Or else another process runs it, and this gives the seconds. */
    double (*run_elsewhere)(const char *name, int steps);
    const char *name;

    int batch_steps;
    double microseconds, launches; /* per step */
};

double seconds_now(void);
/* Gives the seconds. */
double run_batch(const struct variant *variant, int steps);
void time_in_turns(struct variant *variants, size_t count, int rounds);

#endif
