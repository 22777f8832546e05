/* The workloads through liboptrace. An error in the library ends the program. */
#ifndef BENCH_TRACED_H
#define BENCH_TRACED_H

#include "timing.h"

#include <optrace.h>

enum { NUMBERS = 2 };

struct traced_workload {
    const char *name;
    void (*setup)(void);
    void (*body)(const optrace_value *numbers);
    void (*numbers)(int k, optrace_value *numbers); /* makes step k's scalars; may be null */
    double target;                                  /* against the hand-fused variant */
    bool is_small;                                  /* the host's time counts */
};

/* Gives the device's name. */
const char *traced_open_device(void);

const struct traced_workload *traced_find(const char *name);

/* Copies the data of the hand-written workload, which must just have been set up. */
void traced_begin(const struct traced_workload *workload);
/* A step in a trace scope, or as a compiled function. */
void traced_step(int k);
void compiled_step(int k);
void traced_finish(void);
int64_t traced_launches(void);
struct variant through_library(step_function *step);
/* Results count as the hand-written ones do. */
struct values traced_result(size_t index);
void traced_end(void);

#endif
