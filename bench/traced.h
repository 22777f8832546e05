/* The workloads through liboptrace. An error in the library ends the program. */
#ifndef BENCH_TRACED_H
#define BENCH_TRACED_H

#include "workload.h"

#include <stdint.h>

struct traced_workload {
    const char *name;
    void (*setup)(void);
    step_function *body;
};

/* Gives the device's name. */
const char *traced_open_device(void);

/* Null if the library has no side in this workload. */
const struct traced_workload *traced_find(const char *name);

/* Copies the data of the hand-written workload, which must just have been set up. */
void traced_begin(const struct traced_workload *workload);
void traced_step(int k);
void traced_finish(void);
int64_t traced_launches(void);
/* Results count as the hand-written ones do. */
struct values traced_result(size_t index);
void traced_end(void);

#endif
