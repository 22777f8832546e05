/* The workloads, written by hand. */
#ifndef BENCH_RAW_WORKLOADS_H
#define BENCH_RAW_WORKLOADS_H

#include "raw_device.h"
#include "timing.h"

struct raw_workload {
    const char *name;
    void (*setup)(void); /* makes its tensors, with the same data each time */
    step_function *unfused, *fused;
};

/* Ends with a null name. */
extern const struct raw_workload raw_workloads[];

/* What the device can do at best. */
extern const struct raw_floors {
    void (*setup)(void);
    step_function *launch, *roundtrip, *copy, *add;
} raw_floors;

struct variant by_hand(step_function *step);

/* Tensors count in the order in which the setup made them. Results are those that a step sets. */
struct values raw_tensor(size_t index);
struct values raw_result(size_t index);
size_t raw_result_count(void);
void raw_free_tensors(void);

#endif
