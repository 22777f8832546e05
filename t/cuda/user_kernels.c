/* Ordinary CUDA C builds, and gives the right values. On the stand-in, on_standin.sh also has the
 * real NVRTC compile each of these sources. */
#include "conformance/support.h"

#include <math.h>
#include <stdio.h>

/* The kernel fills y, which has LENGTH elements, in one block. */
static bool fills(const char *signature, const char *source, optrace_dtype dtype, float value)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_kernel kernel = optrace_define_kernel(signature, NULL, source);
    optrace_tensor y = optrace_zeros(dtype, SHAPE(LENGTH));
    /* From its second run on, a plan of three launches is a graph. */
    for (int run = 0; run < 3; run++) {
        optrace_scope trace = optrace_enter_trace("fill");
        for (int launch = 0; launch < 3; launch++)
            optrace_launch(kernel, SHAPE(LENGTH), 1, &y);
        optrace_exit(trace);
    }
    bool right = holds(optrace_cast(y, OPTRACE_F32), value);
    optrace_free_kernel(kernel);
    optrace_exit(arena);
    return right;
}

static void test_headers(void)
{
    static const char f16[] = "k(out f16 y) group[64]", f32[] = "k(out f32 y) group[64]";
    expect(fills(f16,
                 "#include <cuda_fp16.h>\n"
                 "__global__ void k(half *y) { y[threadIdx.x] = __float2half(1.5f); }",
                 OPTRACE_F16, 1.5F),
           "the toolkit's headers are found");
    expect(fills(f16, "__global__ void k(half *y) { y[threadIdx.x] = 2.5f; }", OPTRACE_F16, 2.5F),
           "half needs no header");
    expect(fills(f16,
                 "typedef unsigned short half;\n"
                 "__global__ void k(half *y) { y[threadIdx.x] = 0x4000; }",
                 OPTRACE_F16, 2),
           "a source may define half itself");
    expect(fills(f32, "__global__ void k(float *y) { y[threadIdx.x] = -INFINITY; }", OPTRACE_F32,
                 -INFINITY),
           "INFINITY needs no header");
    expect(fills(f32,
                 "#include <float.h>\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n"
                 "constexpr float lowest = -INFINITY;\n"
                 "__global__ void k(float *y) {\n"
                 "    uint32_t i = threadIdx.x;\n"
                 "    y[i] = lowest < -FLT_MAX ? (float)M_PI : NAN;\n"
                 "}",
                 OPTRACE_F32, (float)M_PI),
           "the C library's constants and types are there");
}

static void test_shared_memory(void)
{
    expect(fills("k(out f32 y, local f32 tile[15360]) group[64]",
                 "extern __shared__ float tile[];\n"
                 "__global__ void k(float *y) {\n"
                 "    tile[15359 - threadIdx.x * 240] = 3;\n"
                 "    __syncthreads();\n"
                 "    y[threadIdx.x] = tile[15359 - (63 - threadIdx.x) * 240];\n"
                 "}",
                 OPTRACE_F32, 3),
           "a block may have more than 48 KiB of shared memory");
    expect(fills("k(out f32 y, local u8 a[21], local f32 b[7680], local f32 c[7680]) group[64]",
                 "__global__ void k(float *y) {\n"
                 "    extern __shared__ char a[];\n"
                 "    extern __shared__ __align__(16) float b[];\n"
                 "    extern __shared__ float c[][120];\n"
                 "    __shared__ float d[64];\n"
                 "    int i = threadIdx.x;\n"
                 "    a[i % 21] = 1, b[i * 120] = 2, c[i][0] = 4, d[i] = 8;\n"
                 "    __syncthreads();\n"
                 "    y[i] = a[0] + b[0] + b[7560] + c[63 - i][0] + d[0];\n"
                 "}",
                 OPTRACE_F32, 17),
           "several arrays do not overlap");
    fills("k(out f32 y, local f32 tile[200000]) group[64]",
          "__global__ void k(float *y) { extern __shared__ float tile[]; y[0] = tile[0]; }",
          OPTRACE_F32, 0);
    expect_error("limit", "800000 bytes", "more than the GPU has is refused");
}

/* Each thread keeps more values alive than a block of 1,024 has registers for. */
static void test_launch_bounds(void)
{
    static const char body[] = " k(float *y) {\n"
                               "    float sums[100], total = 0;\n"
                               "    for (int i = 0; i < 100; i++) sums[i] = i;\n"
                               "    for (int n = 0; n < blockDim.x / 512; n++)\n"
                               "#pragma unroll\n"
                               "        for (int i = 0; i < 100; i++) sums[i] += sums[i];\n"
                               "    for (int i = 0; i < 100; i++) total += sums[i];\n"
                               "    if (threadIdx.x < 64) y[threadIdx.x] = total;\n"
                               "}";
    static const char *const heads[] = {"__global__ void",
                                        "__global__ void __launch_bounds__(1024, 1)"};
    for (int i = 0; i < LIST_LENGTH(heads); i++) {
        char source[1024];
        snprintf(source, sizeof source, "%s%s", heads[i], body);
        expect(fills("k(out f32 y) group[1024]", source, OPTRACE_F32, 4 * 4950),
               "a large group runs, declared as '%s'", heads[i]);
    }
}

int main(void)
{
    start_on_device();
    test_headers();
    test_shared_memory();
    test_launch_bounds();
    return tap_done();
}
