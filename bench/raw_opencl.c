/* The kernels of the hand-written OpenCL baseline, which are the fastest found for PoCL on a CPU,
 * and their launches. It uses the first device of the first platform. */
#include "raw_device.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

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

static cl_kernel kernels[RAW_KERNEL_COUNT];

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
#define CREATE_KERNEL(name) kernels[RAW_##name] = clCreateKernel(program, #name, &status); CHECK(status);
    KERNELS(CREATE_KERNEL)
    CHECK(clReleaseProgram(program));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    return name;
}

struct tensor raw_upload(const float *host, size_t size)
{
    cl_int status;
    cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size * sizeof *host,
                                   (void *)host, &status);
    CHECK(status);
    return (struct tensor){ { .object = memory }, size };
}

void raw_download(struct tensor t, float *host)
{
    CHECK(clEnqueueReadBuffer(main_queue, t.memory.object, CL_TRUE, 0, t.size * sizeof *host, host,
                              0, NULL, NULL));
}

void raw_release(struct tensor t) { CHECK(clReleaseMemObject(t.memory.object)); }

/* ---- Launching ---- */

/* A branch's first launch waits for the fork, and its last one gives the event for the join. */
static struct { cl_command_queue queue; const cl_event *after; cl_event *done; int left; } branch;

/* Small work goes in one group, so that it occupies one thread. */
static size_t items_of(enum raw_kernel kernel, const struct tensor *tensors, size_t *group)
{
    *group = 1;
    switch (kernel) {
    case RAW_empty: return 1;
    case RAW_multi_tensor: return TENSORS;
    case RAW_op_amax: case RAW_op_sum: case RAW_op_mean: return ROWS;
    case RAW_blackscholes: case RAW_softmax: case RAW_layernorm: case RAW_copy:
        return tensors[0].size / (BAND * COLUMNS);
    default: break;
    }
    size_t items = tensors[0].size / (kernel == RAW_adam || kernel == RAW_chain ? 16 : 8);
    *group = items < 512 ? items : 512;
    return items;
}

void raw_launch(enum raw_kernel kernel, const struct tensor *tensors, unsigned count,
                const float *scalars, unsigned scalar_count)
{
    for (unsigned i = 0; i < count; i++)
        CHECK(clSetKernelArg(kernels[kernel], i, sizeof(cl_mem), &tensors[i].memory.object));
    for (unsigned i = 0; i < scalar_count; i++)
        CHECK(clSetKernelArg(kernels[kernel], count + i, sizeof *scalars, &scalars[i]));
    size_t group, items = items_of(kernel, tensors, &group);
    CHECK(clEnqueueNDRangeKernel(branch.left ? branch.queue : main_queue, kernels[kernel], 1, NULL,
                                 &items, &group, branch.after != NULL, branch.after,
                                 branch.left == 1 ? branch.done : NULL));
    branch.after = NULL;
    branch.left -= branch.left > 0;
    launches++;
}

void raw_fork_and_join(void (*launch_branch)(int q), int launch_count)
{
    cl_event forked, done[BRANCHES];
    CHECK(clEnqueueMarkerWithWaitList(main_queue, 0, NULL, &forked));
    CHECK(clFlush(main_queue)); /* an event must be flushed before another queue waits for it */
    for (int q = 0; q < BRANCHES; q++) {
        branch.queue = branch_queues[q];
        branch.after = &forked;
        branch.done = &done[q];
        branch.left = launch_count;
        launch_branch(q);
        CHECK(clFlush(branch_queues[q]));
    }
    CHECK(clEnqueueBarrierWithWaitList(main_queue, BRANCHES, done, NULL));
    CHECK(clReleaseEvent(forked));
    for (int q = 0; q < BRANCHES; q++)
        CHECK(clReleaseEvent(done[q]));
}

void raw_finish(void) { CHECK(clFinish(main_queue)); }
int64_t raw_launches(void) { return launches; }
