/*
 * The hand-written baseline that liboptrace is measured against. Each workload has two variants:
 *
 *   unfused   one vectorised kernel per op, with preallocated temporaries
 *   fused     the fastest kernel found for the device, without relaxed math
 *
 * All data is f32. U(a, b) is uniform between a and b. Steps count from k = 0.
 * The number in brackets is the launches per step, unfused.
 *
 * adam_small (n = 4096), adam_large (n = 2^24) [13]
 *     p, m ~ U(-1, 1); v, g ~ U(0.1, 1); b1 = 0.9, b2 = 0.999, eps = 1e-8
 *     t = 1 + k % 100; step = 1e-3 / (1 - b1^t); c = 1 / sqrt(1 - b2^t)      (on the host)
 *     m = b1*m + (1 - b1)*g
 *     v = b2*v + (1 - b2)*g*g
 *     p = p - step*m / (sqrt(v)*c + eps)
 * blackscholes (n = 2^22) [22]
 *     S ~ U(5, 30); K ~ U(1, 100); T ~ U(0.25, 10); r = 0.02, sigma = 0.3
 *     w = sigma*sqrt(T); d1 = (log(S/K) + (r + sigma*sigma/2)*T) / w; d2 = d1 - w
 *     N(d) = (erf(d*sqrt(1/2)) + 1)*0.5
 *     call = S*N(d1) - K*exp(-r*T)*N(d2)
 * softmax (4096 x 1024, over the last axis) [5]
 *     x ~ U(-4, 4); e = exp(x - amax(x)); y = e / sum(e)
 * layernorm (4096 x 1024, over the last axis) [9]
 *     x ~ U(-4, 4); rows of 1024: weight ~ U(0.5, 1.5), bias ~ U(-1, 1)
 *     d = x - mean(x); y = d / sqrt(mean(d*d) + 1e-5) * weight + bias
 * multi_tensor (64 pairs of separate buffers of 1024) [128; fused: 1]
 *     p[i] ~ U(-1, 1); g[i] ~ U(0.1, 1); p[i] = p[i] - 0.01*g[i]
 * fanout (4 in-order queues, each with its own x[q] of 4096) [64; fused: 4]
 *     x[q] ~ U(0.1, 1). The main queue records an event. Queue q = 0..3 waits for it,
 *     does 8 times { x[q] = x[q]*0.99; x[q] = x[q] + 0.01*(q + 1) } and records an event.
 *     The main queue waits for those four.
 * floor, with variants of its own
 *     launch: an empty kernel, many to a batch; roundtrip: the same with clFinish after each;
 *     copy: a kernel that copies 2^24 floats; add: one that adds 1024 floats to as many.
 */
#include "raw_workloads.h"

#include <math.h>

/* ---- Tensors: they live until raw_free_tensors() ---- */

static struct tensor live[2 * TENSORS + 1], results[TENSORS];
static size_t live_count, result_count;
static uint32_t random_state;

static struct tensor uniform(size_t size, float low, float high)
{
    struct values host = new_values(size);
    for (size_t i = 0; i < size; i++) {
        random_state = random_state * 1664525U + 1013904223U;
        host.data[i] = low + (high - low) * (float)(random_state >> 8) * 0x1p-24F;
    }
    live[live_count] = raw_upload(host.data, size);
    free(host.data);
    return live[live_count++];
}

static struct tensor zeros(size_t size)
{
    return uniform(size, 0, 0);
}

/* Marks t as one of the tensors on which the variants must agree. */
static struct tensor result(struct tensor t)
{
    return results[result_count++] = t;
}

void raw_free_tensors(void)
{
    while (live_count)
        raw_release(live[--live_count]);
    result_count = 0;
    random_state = 0;
}

static struct values download(struct tensor t)
{
    struct values host = new_values(t.size);
    raw_download(t, host.data);
    return host;
}

size_t raw_result_count(void)
{
    return result_count;
}
struct values raw_result(size_t index)
{
    return download(results[index]);
}
struct values raw_tensor(size_t index)
{
    return download(live[index]);
}

/* ---- Launches ---- */

static void unary(enum raw_kernel kernel, struct tensor out, struct tensor a)
{
    raw_launch(kernel, (struct tensor[]){out, a}, 2, NULL, 0);
}

static void binary(enum raw_kernel kernel, struct tensor out, struct tensor a, struct tensor b)
{
    raw_launch(kernel, (struct tensor[]){out, a, b}, 3, NULL, 0);
}

static void with_scalar(enum raw_kernel kernel, struct tensor out, struct tensor a, float b)
{
    raw_launch(kernel, (struct tensor[]){out, a}, 2, &b, 1);
}

/* ---- adam ---- */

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
    with_scalar(RAW_op_scale, a, m, 0.9F);
    with_scalar(RAW_op_scale, b, g, 0.1F);
    binary(RAW_op_add, m, a, b);
    with_scalar(RAW_op_scale, a, v, 0.999F);
    with_scalar(RAW_op_scale, b, g, 0.001F);
    binary(RAW_op_mul, b, b, g);
    binary(RAW_op_add, v, a, b);
    with_scalar(RAW_op_scale, a, m, adam_step(k));
    unary(RAW_op_sqrt, b, v);
    with_scalar(RAW_op_scale, b, b, adam_c(k));
    with_scalar(RAW_op_shift, b, b, 1e-8F);
    binary(RAW_op_div, a, a, b);
    binary(RAW_op_sub, p, p, a);
}

static void adam_fused(int k)
{
    raw_launch(RAW_adam, (struct tensor[]){adam.p, adam.m, adam.v, adam.g}, 4,
               (float[]){adam_step(k), adam_c(k)}, 2);
}

/* ---- blackscholes ---- */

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
    with_scalar(RAW_op_scale, d, d, sqrtf(0.5F));
    unary(RAW_op_erf, d, d);
    with_scalar(RAW_op_shift, d, d, 1);
    with_scalar(RAW_op_scale, d, d, 0.5F);
}

static void blackscholes_unfused(int k)
{
    (void)k;
    struct tensor S = option.S, K = option.K, T = option.T, w = option.w, a = option.a,
                  b = option.b;
    unary(RAW_op_sqrt, w, T);
    with_scalar(RAW_op_scale, w, w, 0.3F);
    binary(RAW_op_div, a, S, K);
    unary(RAW_op_log, a, a);
    with_scalar(RAW_op_scale, b, T, 0.065F);
    binary(RAW_op_add, a, a, b);
    binary(RAW_op_div, a, a, w); /* d1 */
    binary(RAW_op_sub, b, a, w); /* d2 */
    normal_cdf_in_place(a);
    normal_cdf_in_place(b);
    binary(RAW_op_mul, a, S, a);
    with_scalar(RAW_op_scale, w, T, -0.02F);
    unary(RAW_op_exp, w, w);
    binary(RAW_op_mul, w, K, w);
    binary(RAW_op_mul, w, w, b);
    binary(RAW_op_sub, option.call, a, w);
}

static void blackscholes_fused(int k)
{
    (void)k;
    raw_launch(RAW_blackscholes, (struct tensor[]){option.call, option.S, option.K, option.T}, 4,
               NULL, 0);
}

/* ---- softmax and layernorm ---- */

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
    matrix.column = zeros(ROWS < 1024 ? 1024 : ROWS); /* kernels take whole blocks */
}

static void softmax_unfused(int k)
{
    (void)k;
    struct tensor x = matrix.x, y = matrix.y, column = matrix.column;
    unary(RAW_op_amax, column, x);
    binary(RAW_op_sub_column, y, x, column);
    unary(RAW_op_exp, y, y);
    unary(RAW_op_sum, column, y);
    binary(RAW_op_div_column, y, y, column);
}

static void softmax_fused(int k)
{
    (void)k;
    unary(RAW_softmax, matrix.y, matrix.x);
}

static void layernorm_unfused(int k)
{
    (void)k;
    struct tensor x = matrix.x, y = matrix.y, column = matrix.column;
    unary(RAW_op_mean, column, x);
    binary(RAW_op_sub_column, y, x, column);
    binary(RAW_op_mul, matrix.a, y, y);
    unary(RAW_op_mean, column, matrix.a);
    with_scalar(RAW_op_shift, column, column, 1e-5F);
    unary(RAW_op_sqrt, column, column);
    binary(RAW_op_div_column, y, y, column);
    binary(RAW_op_mul_row, y, y, matrix.weight);
    binary(RAW_op_add_row, y, y, matrix.bias);
}

static void layernorm_fused(int k)
{
    (void)k;
    raw_launch(RAW_layernorm, (struct tensor[]){matrix.y, matrix.x, matrix.weight, matrix.bias}, 4,
               NULL, 0);
}

/* ---- multi_tensor ---- */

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
        with_scalar(RAW_op_scale, many.a, g, 0.01F);
        binary(RAW_op_sub, p, p, many.a);
    }
}

static void multi_tensor_fused(int k)
{
    (void)k;
    raw_launch(RAW_multi_tensor, many.pairs, COUNT(many.pairs), NULL, 0);
}

/* ---- fanout ---- */

static struct tensor branch_data[BRANCHES];

static void fanout_setup(void)
{
    for (int q = 0; q < BRANCHES; q++)
        branch_data[q] = result(uniform(SMALL, 0.1F, 1));
}

static void branch_unfused(int q)
{
    for (int j = 0; j < CHAIN_PAIRS; j++) {
        with_scalar(RAW_op_scale, branch_data[q], branch_data[q], 0.99F);
        with_scalar(RAW_op_shift, branch_data[q], branch_data[q], 0.01F * (float)(q + 1));
    }
}

static void branch_fused(int q)
{
    raw_launch(RAW_chain, &branch_data[q], 1, (float[]){0.01F * (float)(q + 1)}, 1);
}

static void fanout_unfused(int k)
{
    (void)k;
    raw_fork_and_join(branch_unfused, 2 * CHAIN_PAIRS);
}
static void fanout_fused(int k)
{
    (void)k;
    raw_fork_and_join(branch_fused, 1);
}

/* ---- floor ---- */

static struct tensor copy_from, copy_to, terms[3];

static void floor_setup(void)
{
    copy_from = uniform(LARGE, -1, 1);
    copy_to = zeros(LARGE);
    for (size_t i = 0; i < COUNT(terms); i++)
        terms[i] = uniform(TENSOR_SIZE, -1, 1);
}

static void floor_launch(int k)
{
    (void)k;
    raw_launch(RAW_empty, NULL, 0, NULL, 0);
}
static void floor_roundtrip(int k)
{
    floor_launch(k);
    raw_finish();
}
static void floor_copy(int k)
{
    (void)k;
    unary(RAW_copy, copy_to, copy_from);
}
static void floor_add(int k)
{
    (void)k;
    binary(RAW_op_add, terms[0], terms[1], terms[2]);
}

/* ---- What the benchmark sees ---- */

const struct raw_workload raw_workloads[] = {
    {"adam_small", adam_small_setup, adam_unfused, adam_fused},
    {"adam_large", adam_large_setup, adam_unfused, adam_fused},
    {"blackscholes", blackscholes_setup, blackscholes_unfused, blackscholes_fused},
    {"softmax", matrix_setup, softmax_unfused, softmax_fused},
    {"layernorm", matrix_setup, layernorm_unfused, layernorm_fused},
    {"multi_tensor", multi_tensor_setup, multi_tensor_unfused, multi_tensor_fused},
    {"fanout", fanout_setup, fanout_unfused, fanout_fused},
    {0},
};

const struct raw_floors raw_floors = {floor_setup, floor_launch, floor_roundtrip, floor_copy,
                                      floor_add};

struct variant by_hand(step_function *step)
{
    return (struct variant){.step = step, .finish = raw_finish, .launch_count = raw_launches};
}
