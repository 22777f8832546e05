/* The workloads in hand-written CUDA, behind the interface of raw_opencl.h. */
#ifndef BENCH_RAW_CUDA_H
#define BENCH_RAW_CUDA_H

#include "raw_opencl.h"

/* The bytes that the kernels launched so far read and write. */
int64_t raw_bytes_moved(void);

#endif
