/* What both sides of the benchmark share. The formulas are at the top of raw_workloads.c. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A rehearsal on an emulated device divides the large sizes by this power of two. */
#ifndef SIZE_DIVISOR
#define SIZE_DIVISOR 1
#endif

enum { SMALL = 4096, LARGE = (1 << 24) / SIZE_DIVISOR, OPTIONS = (1 << 22) / SIZE_DIVISOR };
enum { ROWS = 4096 / SIZE_DIVISOR, COLUMNS = 1024, CELLS = ROWS * COLUMNS };
enum { TENSORS = 64, TENSOR_SIZE = 1024 };
enum { BRANCHES = 4, CHAIN_PAIRS = 8 };

enum { EXIT_WRONG_RESULT = 1, EXIT_BAD_USAGE = 2, EXIT_DEVICE_FAILED = 3 };

/* Queues step k of a workload. */
typedef void step_function(int k);

/* A tensor's elements on the host. Whoever gets one frees data. */
struct values {
    float *data;
    size_t count;
};

static inline struct values new_values(size_t count)
{
    struct values values = {calloc(count, sizeof(float)), count};
    if (!values.data) {
        perror("ratios");
        exit(EXIT_DEVICE_FAILED);
    }
    return values;
}

#endif
