/*
 * The hand-written OpenCL baseline that liboptrace is measured against.
 * It uses the first device of the first platform. Each workload has two variants:
 *
 *   unfused   one vectorised kernel per op, with preallocated temporaries
 *   fused     the fastest kernel found for PoCL on a CPU, without relaxed math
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
 *     copy: a kernel that copies 2^24 floats.
 */
#include "raw_opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BAND = 16 }; /* rows per work-item in the fused kernels that loop */

/* ---- Kernels ---- */

#define SOURCE(...) #__VA_ARGS__ "\n"

#define UNARY(name, formula) SOURCE(                                                     \
    kernel void name(global float8 *out, global const float8 *in)                        \
    { size_t i = get_global_id(0); float8 a = in[i]; out[i] = formula; })
#define BINARY(name, index, type, formula) SOURCE(                                       \
    kernel void name(global float8 *out, global const float8 *x, global const type *y)   \
    { size_t i = get_global_id(0); float8 a = x[i], b = y[index]; out[i] = formula; })
#define WITH_SCALAR(name, formula) SOURCE(                                               \
    kernel void name(global float8 *out, global const float8 *in, float b)               \
    { size_t i = get_global_id(0); float8 a = in[i]; out[i] = formula; })

static const char *sources[] = {
    "#define INLINE static inline __attribute__((always_inline))\n"
    "#define ROW 64\n"  /* COLUMNS, in float16 vectors */
    "#define BAND 16\n" /* as above */

    /* A store past the cache saves reading the old line first. Fetching the next row early
       keeps memory busy while a row that is already in the cache is worked on. */
    "#if defined __clang__ && (defined __x86_64__ || defined __aarch64__)\n"
    "#define STREAM(value, address) __builtin_nontemporal_store(value, address)\n"
    "#define FETCH(address) __builtin_prefetch((const void *)(size_t)(address))\n"
    "#else\n"
    "#define STREAM(value, address) (*(address) = (value))\n"
    "#define FETCH(address)\n"
    "#endif\n"
    "#define UNROLL _Pragma(\"unroll\")\n",

    SOURCE(
    INLINE float sum_lanes(float16 v)
    {
        float8 a = v.lo + v.hi;
        float4 b = a.lo + a.hi;
        return (b.x + b.y) + (b.z + b.w);
    }
    INLINE float sum_row(global const float16 *x)
    {
        float16 sum = 0.0f;
        for (int j = 0; j < ROW; j++)
            sum += x[j];
        return sum_lanes(sum);
    }
    INLINE float max_row(global const float16 *x)
    {
        float16 v = x[0];
        for (int j = 1; j < ROW; j++)
            v = x[j] > v ? x[j] : v;
        float8 a = fmax(v.lo, v.hi);
        float4 b = fmax(a.lo, a.hi);
        return fmax(fmax(b.x, b.y), fmax(b.z, b.w));
    }),

    /* Unfused. The vectors are explicit because PoCL leaves scalar log and erf scalar. */
    UNARY(op_sqrt, sqrt(a)), UNARY(op_exp, exp(a)), UNARY(op_log, log(a)), UNARY(op_erf, erf(a)),
    BINARY(op_add, i, float8, a + b), BINARY(op_sub, i, float8, a - b),
    BINARY(op_mul, i, float8, a * b), BINARY(op_div, i, float8, a / b),
    BINARY(op_sub_column, i / (2 * ROW), float, a - b),
    BINARY(op_div_column, i / (2 * ROW), float, a / b),
    BINARY(op_add_row, i % (2 * ROW), float8, a + b),
    BINARY(op_mul_row, i % (2 * ROW), float8, a * b),
    WITH_SCALAR(op_shift, a + b), WITH_SCALAR(op_scale, a * b),
    SOURCE(
    kernel void op_amax(global float *out, global const float16 *x)
    { size_t i = get_global_id(0); out[i] = max_row(x + i * ROW); }
    kernel void op_sum(global float *out, global const float16 *x)
    { size_t i = get_global_id(0); out[i] = sum_row(x + i * ROW); }
    kernel void op_mean(global float *out, global const float16 *x)
    { size_t i = get_global_id(0); out[i] = sum_row(x + i * ROW) / (16 * ROW); }),

    /* Inline series beat the builtins. They are right for finite arguments only. */
    SOURCE(
    /* x = n ln 2 + r, then Taylor's series in r. Saturates outside [-87, 88]. */
    INLINE float16 series_exp(float16 x)
    {
        x = x < -87.0f ? (float16)-87.0f : x;
        x = x > 88.0f ? (float16)88.0f : x;
        float16 shifted = x * M_LOG2E_F + 0x1.8p23f; /* rounds n into the low bits */
        float16 n = shifted - 0x1.8p23f;
        float16 r = x - n * 0.693359375f + n * 2.12194440e-4f;
        float16 tail = 1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720)));
        float16 power = as_float16((as_uint16(shifted) << 23) + 0x3f800000u);
        return (1.0f + r * (1.0f + r * (0.5f + r * tail))) * power;
    }
    /* x = m 2^e with m near 1, and log m = 2 atanh s. For normal positive x. */
    INLINE float16 series_log(float16 x)
    {
        int16 e = (as_int16(x) - 0x3f3504f3) >> 23;
        float16 m = as_float16(as_int16(x) - (e << 23));
        float16 s = (m - 1.0f) / (m + 1.0f), t = s * s;
        float16 sum = 2.0f + t * (2.0f / 3 + t * (2.0f / 5 + t * (2.0f / 7 + t * (2.0f / 9))));
        return convert_float16(e) * M_LN2_F + s * sum;
    }
    /* Abramowitz and Stegun 7.1.26. The error is small in absolute terms, not relative ones. */
    INLINE float16 series_erf(float16 x)
    {
        float16 a = fabs(x);
        a = a > 4.0f ? (float16)4.0f : a; /* erf is 1 from here; further out lie denormals */
        float16 t = 1.0f / (1.0f + 0.3275911f * a);
        float16 tail = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
        float16 y = 1.0f - t * (0.254829592f + t * (-0.284496736f + t * tail)) * series_exp(-a * a);
        return x < 0.0f ? -y : y;
    }),

    /* Fused. A kernel with a loop is launched in groups of one work-item: in larger groups
       PoCL 7 runs it several times slower, and each item's private arrays go on the stack. */
    SOURCE(
    kernel void adam(global float16 *restrict p, global float16 *restrict m,
                     global float16 *restrict v, global const float16 *restrict g,
                     float step, float c)
    {
        size_t i = get_global_id(0);
        float16 gi = g[i], mi = 0.9f * m[i] + 0.1f * gi, vi = 0.999f * v[i] + 0.001f * gi * gi;
        float16 pi = p[i] - step * mi / (sqrt(vi) * c + 1e-8f);
        m[i] = mi;
        v[i] = vi;
        p[i] = pi;
    }
    INLINE float16 normal_cdf(float16 d) { return (series_erf(d * M_SQRT1_2_F) + 1.0f) * 0.5f; }
    /* Three short loops over a block overlap their iterations better than one long loop. */
    kernel void blackscholes(global float16 *restrict call, global const float16 *restrict S,
                             global const float16 *restrict K, global const float16 *restrict T)
    {
        enum { BLOCK = 16 };
        size_t start = get_global_id(0) * BAND * ROW;
        for (size_t at = start; at < start + BAND * ROW; at += BLOCK) {
            float16 d1[BLOCK], d2[BLOCK];
            for (size_t j = 0; j < BLOCK; j++) {
                float16 t = T[at + j], w = 0.3f * sqrt(t);
                d1[j] = (series_log(S[at + j] / K[at + j]) + 0.065f * t) / w;
                d2[j] = d1[j] - w;
            }
            for (size_t j = 0; j < BLOCK; j++) {
                d1[j] = normal_cdf(d1[j]);
                d2[j] = normal_cdf(d2[j]);
            }
            for (size_t j = 0; j < BLOCK; j++) {
                float16 discount = series_exp(-0.02f * T[at + j]);
                call[at + j] = S[at + j] * d1[j] - K[at + j] * discount * d2[j];
            }
        }
    }),
    SOURCE(
    kernel void softmax(global float16 *restrict y, global const float16 *restrict x)
    {
        x += get_global_id(0) * BAND * ROW;
        y += get_global_id(0) * BAND * ROW;
        for (int row = 0; row < BAND; row++, x += ROW, y += ROW) {
            float top = max_row(x);
            float16 e[ROW], sum = 0.0f;
            for (int j = 0; j < ROW; j++) {
                FETCH(x + ROW + j);
                e[j] = series_exp(x[j] - top);
                sum += e[j];
            }
            float scale = 1.0f / sum_lanes(sum);
            for (int j = 0; j < ROW; j++)
                STREAM(e[j] * scale, y + j);
        }
    }
    kernel void layernorm(global float16 *restrict y, global const float16 *restrict x,
                          global const float16 *restrict weight,
                          global const float16 *restrict bias)
    {
        x += get_global_id(0) * BAND * ROW;
        y += get_global_id(0) * BAND * ROW;
        for (int row = 0; row < BAND; row++, x += ROW, y += ROW) {
            float mean = sum_row(x) / (16 * ROW);
            float16 squares = 0.0f;
            for (int j = 0; j < ROW; j++) {
                FETCH(x + ROW + j);
                squares += (x[j] - mean) * (x[j] - mean);
            }
            float scale = 1.0f / sqrt(sum_lanes(squares) / (16 * ROW) + 1e-5f);
            for (int j = 0; j < ROW; j++)
                STREAM((x[j] - mean) * scale * weight[j] + bias[j], y + j);
        }
    }
    kernel void chain(global float16 *x, float b)
    {
        float16 a = x[get_global_id(0)];
        UNROLL for (int j = 0; j < 8; j++)
            a = a * 0.99f + b;
        x[get_global_id(0)] = a;
    }
    kernel void empty(void) {}
    kernel void copy(global float16 *restrict out, global const float16 *restrict in)
    {
        size_t start = get_global_id(0) * BAND * ROW;
        for (size_t i = start; i < start + BAND * ROW; i++)
            STREAM(in[i], out + i);
    }),

    /* 128 pointers fill the 1024 bytes of arguments that every device must accept.
       Pair 0 is p and g; REST numbers the other 63 in octal. */
    "#define EIGHT(F, a) F(a##0) F(a##1) F(a##2) F(a##3) F(a##4) F(a##5) F(a##6) F(a##7)\n"
    "#define REST(F) F(01) F(02) F(03) F(04) F(05) F(06) F(07) EIGHT(F, 1) EIGHT(F, 2)"
    " EIGHT(F, 3) EIGHT(F, 4) EIGHT(F, 5) EIGHT(F, 6) EIGHT(F, 7)\n"
    "#define PAIR(n) , global float16 *p##n, global const float16 *g##n\n"
    "#define PICK(n) case 0##n: p = p##n; g = g##n; break;\n",
    SOURCE(
    kernel void multi_tensor(global float16 *p, global const float16 *g REST(PAIR))
    {
        switch (get_global_id(0)) { REST(PICK) }
        for (int j = 0; j < ROW; j++)
            p[j] -= 0.01f * g[j];
    }),
};

#define KERNELS(X)                                                                        \
    X(op_sqrt) X(op_exp) X(op_log) X(op_erf) X(op_add) X(op_sub) X(op_mul) X(op_div)      \
    X(op_sub_column) X(op_div_column) X(op_add_row) X(op_mul_row) X(op_shift) X(op_scale) \
    X(op_amax) X(op_sum) X(op_mean) X(adam) X(blackscholes) X(softmax) X(layernorm)       \
    X(chain) X(empty) X(copy) X(multi_tensor)

#define DECLARE_KERNEL(name) cl_kernel name;
static struct { KERNELS(DECLARE_KERNEL) } kernels;

/* ---- The device ---- */

static cl_context context;
static int64_t launches;
static cl_command_queue main_queue, branch_queues[BRANCHES];

#define CHECK(status) check(status, __LINE__)

static void check(cl_int status, int line)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "raw_opencl.c:%d: OpenCL error %d\n", line, status);
        exit(3);
    }
}

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    CHECK(memory ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY);
    return memory;
}

const char *raw_open_device(void)
{
    static char name[256];
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    main_queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
    for (int q = 0; q < BRANCHES; q++) {
        branch_queues[q] = clCreateCommandQueue(context, device, 0, &status);
        CHECK(status);
    }

    cl_program program = clCreateProgramWithSource(context, COUNT(sources), sources, NULL, &status);
    CHECK(status);
    status = clBuildProgram(program, 1, &device, "-w", NULL, NULL);
    if (status != CL_SUCCESS) {
        static char text[1 << 16];
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
        fputs(text, stderr);
    }
    CHECK(status);
#define CREATE_KERNEL(name) kernels.name = clCreateKernel(program, #name, &status); CHECK(status);
    KERNELS(CREATE_KERNEL)
    CHECK(clReleaseProgram(program));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    return name;
}

/* ---- Tensors: they live until raw_free_tensors() ---- */

struct tensor { cl_mem memory; size_t size; };

static struct tensor live[2 * TENSORS + 1], results[TENSORS];
static size_t live_count, result_count;
static uint32_t random_state;

static struct tensor uniform(size_t size, float low, float high)
{
    float *host = allocate(size * sizeof *host);
    for (size_t i = 0; i < size; i++) {
        random_state = random_state * 1664525u + 1013904223u;
        host[i] = low + (high - low) * (float)(random_state >> 8) * 0x1p-24f;
    }
    cl_int status;
    cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size * sizeof *host, host, &status);
    CHECK(status);
    free(host);
    return live[live_count++] = (struct tensor){ memory, size };
}

static struct tensor zeros(size_t size) { return uniform(size, 0, 0); }

/* Marks t as one of the tensors on which the variants must agree. */
static struct tensor result(struct tensor t) { return results[result_count++] = t; }

void raw_free_tensors(void)
{
    while (live_count)
        CHECK(clReleaseMemObject(live[--live_count].memory));
    result_count = 0;
    random_state = 0;
}

/* ---- Launching: every launch sets all its arguments, as a library must ---- */

#define BIND(kernel, ...) \
    bind(kernel, (struct tensor[]){ __VA_ARGS__ }, COUNT(((struct tensor[]){ __VA_ARGS__ })))

static void bind(cl_kernel kernel, const struct tensor *tensors, cl_uint count)
{
    for (cl_uint i = 0; i < count; i++)
        CHECK(clSetKernelArg(kernel, i, sizeof(cl_mem), &tensors[i].memory));
}

static void bind_scalar(cl_kernel kernel, cl_uint index, float value)
{
    CHECK(clSetKernelArg(kernel, index, sizeof value, &value));
}

static void launch_on(cl_command_queue queue, cl_kernel kernel, size_t items, size_t group,
                      const cl_event *after, cl_event *done)
{
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, after != NULL, after, done));
    launches++;
}

static void launch(cl_kernel kernel, size_t items, size_t group)
{
    launch_on(main_queue, kernel, items, group, NULL, NULL);
}

/* Small work goes in one group, so that it occupies one thread. */
static size_t group_for(size_t items) { return items < 512 ? items : 512; }

static void launch_elementwise(cl_kernel kernel, size_t items)
{
    launch(kernel, items, group_for(items));
}

static void unary(cl_kernel kernel, struct tensor out, struct tensor a)
{
    BIND(kernel, out, a);
    launch_elementwise(kernel, out.size / 8);
}

static void binary(cl_kernel kernel, struct tensor out, struct tensor a, struct tensor b)
{
    BIND(kernel, out, a, b);
    launch_elementwise(kernel, out.size / 8);
}

static void with_scalar(cl_kernel kernel, struct tensor out, struct tensor a, float b)
{
    bind_scalar(kernel, 2, b);
    unary(kernel, out, a);
}

static void reduce(cl_kernel kernel, struct tensor out, struct tensor a)
{
    BIND(kernel, out, a);
    launch(kernel, ROWS, 1);
}

/* ---- adam ---- */

static struct { struct tensor p, m, v, g, a, b; } adam;

static void adam_setup(size_t n)
{
    adam.p = result(uniform(n, -1, 1));
    adam.m = result(uniform(n, -1, 1));
    adam.v = result(uniform(n, 0.1f, 1));
    adam.g = uniform(n, 0.1f, 1);
    adam.a = zeros(n);
    adam.b = zeros(n);
}

static void adam_small_setup(void) { adam_setup(SMALL); }
static void adam_large_setup(void) { adam_setup(LARGE); }
static float adam_step(int k) { return (float)(1e-3 / (1 - pow(0.9, 1 + k % 100))); }
static float adam_c(int k) { return (float)(1 / sqrt(1 - pow(0.999, 1 + k % 100))); }

static void adam_unfused(int k)
{
    struct tensor p = adam.p, m = adam.m, v = adam.v, g = adam.g, a = adam.a, b = adam.b;
    with_scalar(kernels.op_scale, a, m, 0.9f);
    with_scalar(kernels.op_scale, b, g, 0.1f);
    binary(kernels.op_add, m, a, b);
    with_scalar(kernels.op_scale, a, v, 0.999f);
    with_scalar(kernels.op_scale, b, g, 0.001f);
    binary(kernels.op_mul, b, b, g);
    binary(kernels.op_add, v, a, b);
    with_scalar(kernels.op_scale, a, m, adam_step(k));
    unary(kernels.op_sqrt, b, v);
    with_scalar(kernels.op_scale, b, b, adam_c(k));
    with_scalar(kernels.op_shift, b, b, 1e-8f);
    binary(kernels.op_div, a, a, b);
    binary(kernels.op_sub, p, p, a);
}

static void adam_fused(int k)
{
    BIND(kernels.adam, adam.p, adam.m, adam.v, adam.g);
    bind_scalar(kernels.adam, 4, adam_step(k));
    bind_scalar(kernels.adam, 5, adam_c(k));
    launch_elementwise(kernels.adam, adam.p.size / 16);
}

/* ---- blackscholes ---- */

static struct { struct tensor S, K, T, call, w, a, b; } option;

static void blackscholes_setup(void)
{
    option.S = uniform(OPTIONS, 5, 30);
    option.K = uniform(OPTIONS, 1, 100);
    option.T = uniform(OPTIONS, 0.25f, 10);
    option.call = result(zeros(OPTIONS));
    option.w = zeros(OPTIONS);
    option.a = zeros(OPTIONS);
    option.b = zeros(OPTIONS);
}

static void normal_cdf_in_place(struct tensor d)
{
    with_scalar(kernels.op_scale, d, d, sqrtf(0.5f));
    unary(kernels.op_erf, d, d);
    with_scalar(kernels.op_shift, d, d, 1);
    with_scalar(kernels.op_scale, d, d, 0.5f);
}

static void blackscholes_unfused(int k)
{
    (void)k;
    struct tensor S = option.S, K = option.K, T = option.T, w = option.w, a = option.a, b = option.b;
    unary(kernels.op_sqrt, w, T);
    with_scalar(kernels.op_scale, w, w, 0.3f);
    binary(kernels.op_div, a, S, K);
    unary(kernels.op_log, a, a);
    with_scalar(kernels.op_scale, b, T, 0.065f);
    binary(kernels.op_add, a, a, b);
    binary(kernels.op_div, a, a, w); /* d1 */
    binary(kernels.op_sub, b, a, w); /* d2 */
    normal_cdf_in_place(a);
    normal_cdf_in_place(b);
    binary(kernels.op_mul, a, S, a);
    with_scalar(kernels.op_scale, w, T, -0.02f);
    unary(kernels.op_exp, w, w);
    binary(kernels.op_mul, w, K, w);
    binary(kernels.op_mul, w, w, b);
    binary(kernels.op_sub, option.call, a, w);
}

static void blackscholes_fused(int k)
{
    (void)k;
    BIND(kernels.blackscholes, option.call, option.S, option.K, option.T);
    launch(kernels.blackscholes, OPTIONS / (BAND * COLUMNS), 1);
}

/* ---- softmax and layernorm ---- */

static struct { struct tensor x, y, weight, bias, a, column; } matrix;

static void matrix_setup(void)
{
    matrix.x = uniform(CELLS, -4, 4);
    matrix.y = result(zeros(CELLS));
    matrix.weight = uniform(COLUMNS, 0.5f, 1.5f);
    matrix.bias = uniform(COLUMNS, -1, 1);
    matrix.a = zeros(CELLS);
    matrix.column = zeros(ROWS);
}

static void softmax_unfused(int k)
{
    (void)k;
    struct tensor x = matrix.x, y = matrix.y, column = matrix.column;
    reduce(kernels.op_amax, column, x);
    binary(kernels.op_sub_column, y, x, column);
    unary(kernels.op_exp, y, y);
    reduce(kernels.op_sum, column, y);
    binary(kernels.op_div_column, y, y, column);
}

static void softmax_fused(int k)
{
    (void)k;
    BIND(kernels.softmax, matrix.y, matrix.x);
    launch(kernels.softmax, ROWS / BAND, 1);
}

static void layernorm_unfused(int k)
{
    (void)k;
    struct tensor x = matrix.x, y = matrix.y, column = matrix.column;
    reduce(kernels.op_mean, column, x);
    binary(kernels.op_sub_column, y, x, column);
    binary(kernels.op_mul, matrix.a, y, y);
    reduce(kernels.op_mean, column, matrix.a);
    with_scalar(kernels.op_shift, column, column, 1e-5f);
    unary(kernels.op_sqrt, column, column);
    binary(kernels.op_div_column, y, y, column);
    binary(kernels.op_mul_row, y, y, matrix.weight);
    binary(kernels.op_add_row, y, y, matrix.bias);
}

static void layernorm_fused(int k)
{
    (void)k;
    BIND(kernels.layernorm, matrix.y, matrix.x, matrix.weight, matrix.bias);
    launch(kernels.layernorm, ROWS / BAND, 1);
}

/* ---- multi_tensor ---- */

static struct { struct tensor pairs[2 * TENSORS], a; } many; /* p[0], g[0], p[1], ... */

static void multi_tensor_setup(void)
{
    for (int i = 0; i < TENSORS; i++) {
        many.pairs[2 * i] = result(uniform(TENSOR_SIZE, -1, 1));
        many.pairs[2 * i + 1] = uniform(TENSOR_SIZE, 0.1f, 1);
    }
    many.a = zeros(TENSOR_SIZE);
}

static void multi_tensor_unfused(int k)
{
    (void)k;
    for (int i = 0; i < TENSORS; i++) {
        struct tensor p = many.pairs[2 * i], g = many.pairs[2 * i + 1];
        with_scalar(kernels.op_scale, many.a, g, 0.01f);
        binary(kernels.op_sub, p, p, many.a);
    }
}

static void multi_tensor_fused(int k)
{
    (void)k;
    bind(kernels.multi_tensor, many.pairs, COUNT(many.pairs));
    launch(kernels.multi_tensor, TENSORS, 1);
}

/* ---- fanout ---- */

static struct tensor branch_data[BRANCHES];

static void fanout_setup(void)
{
    for (int q = 0; q < BRANCHES; q++)
        branch_data[q] = result(uniform(SMALL, 0.1f, 1));
}

static void branch_unfused(int q, const cl_event *forked, cl_event *done)
{
    for (int j = 0; j < 2 * CHAIN_PAIRS; j++) {
        cl_kernel kernel = j % 2 ? kernels.op_shift : kernels.op_scale;
        BIND(kernel, branch_data[q], branch_data[q]);
        bind_scalar(kernel, 2, j % 2 ? 0.01f * (float)(q + 1) : 0.99f);
        launch_on(branch_queues[q], kernel, SMALL / 8, group_for(SMALL / 8),
                  j == 0 ? forked : NULL, j == 2 * CHAIN_PAIRS - 1 ? done : NULL);
    }
}

static void branch_fused(int q, const cl_event *forked, cl_event *done)
{
    BIND(kernels.chain, branch_data[q]);
    bind_scalar(kernels.chain, 1, 0.01f * (float)(q + 1));
    launch_on(branch_queues[q], kernels.chain, SMALL / 16, group_for(SMALL / 16), forked, done);
}

static void fork_and_join(void (*branch)(int q, const cl_event *forked, cl_event *done))
{
    cl_event forked, done[BRANCHES];
    CHECK(clEnqueueMarkerWithWaitList(main_queue, 0, NULL, &forked));
    CHECK(clFlush(main_queue)); /* an event must be flushed before another queue waits for it */
    for (int q = 0; q < BRANCHES; q++) {
        branch(q, &forked, &done[q]);
        CHECK(clFlush(branch_queues[q]));
    }
    CHECK(clEnqueueBarrierWithWaitList(main_queue, BRANCHES, done, NULL));
    CHECK(clReleaseEvent(forked));
    for (int q = 0; q < BRANCHES; q++)
        CHECK(clReleaseEvent(done[q]));
}

static void fanout_unfused(int k) { (void)k; fork_and_join(branch_unfused); }
static void fanout_fused(int k) { (void)k; fork_and_join(branch_fused); }

/* ---- floor ---- */

static struct tensor copy_from, copy_to;

static void floor_setup(void)
{
    copy_from = uniform(LARGE, -1, 1);
    copy_to = zeros(LARGE);
}

static void floor_launch(int k) { (void)k; launch(kernels.empty, 1, 1); }
static void floor_roundtrip(int k) { floor_launch(k); CHECK(clFinish(main_queue)); }

static void floor_copy(int k)
{
    (void)k;
    BIND(kernels.copy, copy_to, copy_from);
    launch(kernels.copy, LARGE / (BAND * COLUMNS), 1);
}

/* ---- What the driver sees ---- */

#define BOTH(prefix) { { "unfused", prefix##_unfused }, { "fused", prefix##_fused } }

const struct raw_workload raw_workloads[] = {
    { "adam_small", adam_small_setup, BOTH(adam) },
    { "adam_large", adam_large_setup, BOTH(adam) },
    { "blackscholes", blackscholes_setup, BOTH(blackscholes) },
    { "softmax", matrix_setup, BOTH(softmax) },
    { "layernorm", matrix_setup, BOTH(layernorm) },
    { "multi_tensor", multi_tensor_setup, BOTH(multi_tensor) },
    { "fanout", fanout_setup, BOTH(fanout) },
    { "floor", floor_setup,
      { { "launch", floor_launch }, { "roundtrip", floor_roundtrip }, { "copy", floor_copy } } },
    { 0 },
};

static struct values download(struct tensor t)
{
    float *host = allocate(t.size * sizeof *host);
    CHECK(clEnqueueReadBuffer(main_queue, t.memory, CL_TRUE, 0, t.size * sizeof *host, host,
                              0, NULL, NULL));
    return (struct values){ host, t.size };
}

void raw_finish(void) { CHECK(clFinish(main_queue)); }
int64_t raw_launches(void) { return launches; }
size_t raw_result_count(void) { return result_count; }
struct values raw_result(size_t index) { return download(results[index]); }
struct values raw_tensor(size_t index) { return download(live[index]); }
