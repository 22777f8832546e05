/* What the hand-written workloads need of a device: raw_opencl.c or raw_cuda.c. A failing call ends
 * the program. */
#ifndef BENCH_RAW_DEVICE_H
#define BENCH_RAW_DEVICE_H

#include "workload.h"

#include <stdint.h>

/* clang-format off */
#define KERNELS(X)                                                                        \
    X(op_sqrt) X(op_exp) X(op_log) X(op_erf) X(op_add) X(op_sub) X(op_mul) X(op_div)      \
    X(op_sub_column) X(op_div_column) X(op_add_row) X(op_mul_row) X(op_shift) X(op_scale) \
    X(op_amax) X(op_sum) X(op_mean) X(adam) X(blackscholes) X(softmax) X(layernorm)       \
    X(chain) X(empty) X(copy) X(multi_tensor)
/* clang-format on */

#define KERNEL_NUMBER(name) RAW_##name,
enum raw_kernel { KERNELS(KERNEL_NUMBER) RAW_KERNEL_COUNT };

struct tensor {
    union {
        void *object;
        uint64_t address;
    } memory;
    size_t size;
};

/* Builds the kernels, and gives the device's name. */
const char *raw_open_device(void);
struct tensor raw_upload(const float *host, size_t size);
void raw_download(struct tensor t, float *host);
void raw_release(struct tensor t);

/* A kernel takes its tensors, then its scalars. Every launch sets them all, as a library must. */
void raw_launch(enum raw_kernel kernel, const struct tensor *tensors, unsigned count,
                const float *scalars, unsigned scalar_count);
/* Gives each branch a stream of its own, for the number of launches that each makes. */
void raw_fork_and_join(void (*branch)(int q), int launch_count);
void raw_finish(void);
int64_t raw_launches(void);

#endif
