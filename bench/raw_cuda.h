/* What the CUDA baseline has beyond raw_device.h. */
#ifndef BENCH_RAW_CUDA_H
#define BENCH_RAW_CUDA_H

#include <stdint.h>

/* The bytes that the kernels launched so far read and write. */
int64_t raw_bytes_moved(void);

#endif
