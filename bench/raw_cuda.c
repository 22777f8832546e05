/* The hand-written CUDA baseline: the workloads of raw_opencl.c, which gives their formulas, with
 * the kernels of raw_cuda.cu. */
#include "cuda_device.h"

#include <math.h>

static struct tensor zeros(size_t size)
{
    return uniform(size, 0, 0);
}

static void unary(CUfunction kernel, struct tensor out, struct tensor a)
{
    launch(kernel, a.size, out.size + a.size, (void *[]){&out.address, &a.address});
}

static void binary(CUfunction kernel, struct tensor out, struct tensor a, struct tensor b)
{
    size_t read = a.size + (b.address == a.address ? 0 : b.size);
    launch(kernel, a.size, out.size + read, (void *[]){&out.address, &a.address, &b.address});
}

static void with_scalar(CUfunction kernel, struct tensor out, struct tensor a, float b)
{
    launch(kernel, a.size, out.size + a.size, (void *[]){&out.address, &a.address, &b});
}

static struct {
    struct tensor p, m, v, g, a, b;
} adam;

static void adam_setup(size_t n)
{
    adam.p = result(uniform(n, -1, 1));
    adam.m = result(uniform(n, -1, 1));
    adam.v = result(uniform(n, 0.1F, 1));
    adam.g = uniform(n, 0.1F, 1);
    adam.a = zeros(n);
    adam.b = zeros(n);
}

static void adam_small_setup(void)
{
    adam_setup(SMALL);
}

static void adam_large_setup(void)
{
    adam_setup(LARGE);
}

static float adam_step(int k)
{
    return (float)(1e-3 / (1 - pow(0.9, 1 + k % 100)));
}

static float adam_c(int k)
{
    return (float)(1 / sqrt(1 - pow(0.999, 1 + k % 100)));
}

static void adam_unfused(int k)
{
    struct tensor p = adam.p, m = adam.m, v = adam.v, g = adam.g, a = adam.a, b = adam.b;
    with_scalar(kernels.op_scale, a, m, 0.9F);
    with_scalar(kernels.op_scale, b, g, 0.1F);
    binary(kernels.op_add, m, a, b);
    with_scalar(kernels.op_scale, a, v, 0.999F);
    with_scalar(kernels.op_scale, b, g, 0.001F);
    binary(kernels.op_mul, b, b, g);
    binary(kernels.op_add, v, a, b);
    with_scalar(kernels.op_scale, a, m, adam_step(k));
    unary(kernels.op_sqrt, b, v);
    with_scalar(kernels.op_scale, b, b, adam_c(k));
    with_scalar(kernels.op_shift, b, b, 1e-8F);
    binary(kernels.op_div, a, a, b);
    binary(kernels.op_sub, p, p, a);
}

static void adam_fused(int k)
{
    float step = adam_step(k), c = adam_c(k);
    launch(
        kernels.adam, adam.p.size, 7 * adam.p.size,
        (void *[]){&adam.p.address, &adam.m.address, &adam.v.address, &adam.g.address, &step, &c});
}

static struct {
    struct tensor S, K, T, call, w, a, b;
} option;

static void blackscholes_setup(void)
{
    option.S = uniform(OPTIONS, 5, 30);
    option.K = uniform(OPTIONS, 1, 100);
    option.T = uniform(OPTIONS, 0.25F, 10);
    option.call = result(zeros(OPTIONS));
    option.w = zeros(OPTIONS);
    option.a = zeros(OPTIONS);
    option.b = zeros(OPTIONS);
}

static void normal_cdf_in_place(struct tensor d)
{
    with_scalar(kernels.op_scale, d, d, sqrtf(0.5F));
    unary(kernels.op_erf, d, d);
    with_scalar(kernels.op_shift, d, d, 1);
    with_scalar(kernels.op_scale, d, d, 0.5F);
}

static void blackscholes_unfused(int k)
{
    (void)k;
    struct tensor S = option.S, K = option.K, T = option.T, w = option.w, a = option.a,
                  b = option.b;
    unary(kernels.op_sqrt, w, T);
    with_scalar(kernels.op_scale, w, w, 0.3F);
    binary(kernels.op_div, a, S, K);
    unary(kernels.op_log, a, a);
    with_scalar(kernels.op_scale, b, T, 0.065F);
    binary(kernels.op_add, a, a, b);
    binary(kernels.op_div, a, a, w); /* d1 */
    binary(kernels.op_sub, b, a, w); /* d2 */
    normal_cdf_in_place(a);
    normal_cdf_in_place(b);
    binary(kernels.op_mul, a, S, a);
    with_scalar(kernels.op_scale, w, T, -0.02F);
    unary(kernels.op_exp, w, w);
    binary(kernels.op_mul, w, K, w);
    binary(kernels.op_mul, w, w, b);
    binary(kernels.op_sub, option.call, a, w);
}

static void blackscholes_fused(int k)
{
    (void)k;
    launch(
        kernels.blackscholes, OPTIONS, 4 * option.call.size,
        (void *[]){&option.call.address, &option.S.address, &option.K.address, &option.T.address});
}

static struct {
    struct tensor x, y, weight, bias, a, column;
} matrix;

static void matrix_setup(void)
{
    matrix.x = uniform(CELLS, -4, 4);
    matrix.y = result(zeros(CELLS));
    matrix.weight = uniform(COLUMNS, 0.5F, 1.5F);
    matrix.bias = uniform(COLUMNS, -1, 1);
    matrix.a = zeros(CELLS);
    matrix.column = zeros(ROWS);
}

static void softmax_unfused(int k)
{
    (void)k;
    struct tensor x = matrix.x, y = matrix.y, column = matrix.column;
    unary(kernels.op_amax, column, x);
    binary(kernels.op_sub_column, y, x, column);
    unary(kernels.op_exp, y, y);
    unary(kernels.op_sum, column, y);
    binary(kernels.op_div_column, y, y, column);
}

static void softmax_fused(int k)
{
    (void)k;
    unary(kernels.softmax, matrix.y, matrix.x);
}

static void layernorm_unfused(int k)
{
    (void)k;
    struct tensor x = matrix.x, y = matrix.y, column = matrix.column;
    unary(kernels.op_mean, column, x);
    binary(kernels.op_sub_column, y, x, column);
    binary(kernels.op_mul, matrix.a, y, y);
    unary(kernels.op_mean, column, matrix.a);
    with_scalar(kernels.op_shift, column, column, 1e-5F);
    unary(kernels.op_sqrt, column, column);
    binary(kernels.op_div_column, y, y, column);
    binary(kernels.op_mul_row, y, y, matrix.weight);
    binary(kernels.op_add_row, y, y, matrix.bias);
}

static void layernorm_fused(int k)
{
    (void)k;
    launch(kernels.layernorm, CELLS, 2 * (matrix.x.size + matrix.bias.size),
           (void *[]){&matrix.y.address, &matrix.x.address, &matrix.weight.address,
                      &matrix.bias.address});
}

static struct {
    struct tensor pairs[2 * TENSORS], a;
} many; /* p[0], g[0], p[1], ... */

static void multi_tensor_setup(void)
{
    for (size_t i = 0; i < TENSORS; i++) {
        many.pairs[2 * i] = result(uniform(TENSOR_SIZE, -1, 1));
        many.pairs[2 * i + 1] = uniform(TENSOR_SIZE, 0.1F, 1);
    }
    many.a = zeros(TENSOR_SIZE);
}

static void multi_tensor_unfused(int k)
{
    (void)k;
    for (size_t i = 0; i < TENSORS; i++) {
        struct tensor p = many.pairs[2 * i], g = many.pairs[2 * i + 1];
        with_scalar(kernels.op_scale, many.a, g, 0.01F);
        binary(kernels.op_sub, p, p, many.a);
    }
}

static void multi_tensor_fused(int k)
{
    (void)k;
    CUdeviceptr addresses[COUNT(many.pairs)];
    for (size_t i = 0; i < COUNT(many.pairs); i++)
        addresses[i] = many.pairs[i].address;
    size_t elements = TENSORS * many.a.size;
    launch(kernels.multi_tensor, elements, 3 * elements, (void *[]){addresses});
}

static struct tensor branch_data[BRANCHES];

static void fanout_setup(void)
{
    for (int q = 0; q < BRANCHES; q++)
        branch_data[q] = result(uniform(SMALL, 0.1F, 1));
}

static void branch_unfused(int q)
{
    for (int j = 0; j < CHAIN_PAIRS; j++) {
        with_scalar(kernels.op_scale, branch_data[q], branch_data[q], 0.99F);
        with_scalar(kernels.op_shift, branch_data[q], branch_data[q], 0.01F * (float)(q + 1));
    }
}

static void branch_fused(int q)
{
    with_scalar(kernels.chain, branch_data[q], branch_data[q], 0.01F * (float)(q + 1));
}

static void fanout_unfused(int k)
{
    (void)k;
    fork_and_join(branch_unfused);
}

static void fanout_fused(int k)
{
    (void)k;
    fork_and_join(branch_fused);
}

static struct tensor copy_from, copy_to;

static void floor_setup(void)
{
    copy_from = uniform(LARGE, -1, 1);
    copy_to = zeros(LARGE);
}

static void floor_launch(int k)
{
    (void)k;
    launch(kernels.empty, 1, 0, NULL);
}

static void floor_roundtrip(int k)
{
    floor_launch(k);
    raw_finish();
}

static void floor_copy(int k)
{
    (void)k;
    unary(kernels.copy, copy_to, copy_from);
}

#define BOTH(prefix)                   \
    {                                  \
        {"unfused", prefix##_unfused}, \
        {                              \
            "fused", prefix##_fused    \
        }                              \
    }

const struct raw_workload raw_workloads[] = {
    {"adam_small", adam_small_setup, BOTH(adam)},
    {"adam_large", adam_large_setup, BOTH(adam)},
    {"blackscholes", blackscholes_setup, BOTH(blackscholes)},
    {"softmax", matrix_setup, BOTH(softmax)},
    {"layernorm", matrix_setup, BOTH(layernorm)},
    {"multi_tensor", multi_tensor_setup, BOTH(multi_tensor)},
    {"fanout", fanout_setup, BOTH(fanout)},
    {"floor",
     floor_setup,
     {{"launch", floor_launch}, {"roundtrip", floor_roundtrip}, {"copy", floor_copy}}},
    {0},
};
