/* The first CUDA device, as the hand-written workloads use it. A failing call ends the program. */
#ifndef BENCH_CUDA_DEVICE_H
#define BENCH_CUDA_DEVICE_H

#include "raw_cuda.h"

#include <cuda.h>

/* clang-format off */
#define KERNELS(X)                                                                        \
    X(op_sqrt) X(op_exp) X(op_log) X(op_erf) X(op_add) X(op_sub) X(op_mul) X(op_div)      \
    X(op_sub_column) X(op_div_column) X(op_add_row) X(op_mul_row) X(op_shift) X(op_scale) \
    X(op_amax) X(op_sum) X(op_mean) X(adam) X(blackscholes) X(softmax) X(layernorm)       \
    X(chain) X(empty) X(copy) X(multi_tensor)
/* clang-format on */

#define KERNEL_MEMBER(name) CUfunction name;
extern struct kernels {
    KERNELS(KERNEL_MEMBER)
} kernels;

struct tensor {
    CUdeviceptr address;
    size_t size;
};

/* Tensors live until raw_free_tensors. */
struct tensor uniform(size_t size, float low, float high);
/* Marks a tensor as one on which the variants must agree. */
struct tensor result(struct tensor t);

/* A thread takes four of the elements. `floats_moved` counts reads and writes. */
void launch(CUfunction kernel, size_t elements, size_t floats_moved, void **arguments);
/* Gives each branch a stream of its own for its launches. */
void fork_and_join(void (*branch)(int q));

#endif
