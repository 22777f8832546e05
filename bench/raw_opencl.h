/* The workloads in hand-written OpenCL. A failing call ends the program. */
#ifndef BENCH_RAW_OPENCL_H
#define BENCH_RAW_OPENCL_H

#include "workload.h"

#include <stdint.h>

enum { RAW_UNFUSED, RAW_FUSED, MOST_RAW_VARIANTS = 3 };

struct raw_workload {
    const char *name;
    void (*setup)(void); /* makes its tensors, with the same data each time */
    struct raw_variant {
        const char *name;
        step_function *step;
    } variants[MOST_RAW_VARIANTS];
};

/* Ends with a null name. */
extern const struct raw_workload raw_workloads[];

/* Builds the kernels, and gives the device's name. */
const char *raw_open_device(void);
void raw_finish(void);
int64_t raw_launches(void);

/* Tensors count in the order in which the setup made them. Results are those that a step sets. */
struct values raw_tensor(size_t index);
struct values raw_result(size_t index);
size_t raw_result_count(void);
void raw_free_tensors(void);

#endif
