/* Runs NVRTC with what users' CUDA C takes for granted. NVRTC has no include path of its own, and
 * cannot read the host's C library, so the common parts of that are given to it from here. */
#include "libraries.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define ONCE "#pragma once\n"

/* The 64-bit types are long long because the toolkit's own headers make them so under NVRTC. */
static const char stdint_h[] =
    ONCE "typedef signed char int8_t; typedef unsigned char uint8_t;\n"
         "typedef short int16_t; typedef unsigned short uint16_t;\n"
         "typedef int int32_t; typedef unsigned uint32_t;\n"
         "typedef long long int64_t; typedef unsigned long long uint64_t;\n"
         "typedef int64_t intptr_t; typedef uint64_t uintptr_t;\n"
         "#define INT8_MIN (-128)\n#define INT8_MAX 127\n#define UINT8_MAX 255\n"
         "#define INT16_MIN (-32768)\n#define INT16_MAX 32767\n#define UINT16_MAX 65535\n"
         "#define INT32_MIN (-2147483647 - 1)\n#define INT32_MAX 2147483647\n"
         "#define UINT32_MAX 4294967295u\n"
         "#define INT64_MIN (-9223372036854775807ll - 1)\n#define INT64_MAX 9223372036854775807ll\n"
         "#define UINT64_MAX 18446744073709551615ull\n#define SIZE_MAX 18446744073709551615ul\n"
         "#define INT64_C(n) n##ll\n#define UINT64_C(n) n##ull\n"
         "namespace std { using ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t,"
         " ::int64_t, ::uint64_t, ::intptr_t, ::uintptr_t, ::size_t; }\n";

static const char limits_h[] =
    ONCE "#define CHAR_BIT 8\n#define SCHAR_MIN (-128)\n#define SCHAR_MAX 127\n"
         "#define UCHAR_MAX 255\n#define SHRT_MIN (-32768)\n#define SHRT_MAX 32767\n"
         "#define USHRT_MAX 65535\n#define INT_MIN (-2147483647 - 1)\n#define INT_MAX 2147483647\n"
         "#define UINT_MAX 4294967295u\n"
         "#define LONG_MIN (-9223372036854775807l - 1)\n#define LONG_MAX 9223372036854775807l\n"
         "#define ULONG_MAX 18446744073709551615ul\n"
         "#define LLONG_MIN (-9223372036854775807ll - 1)\n#define LLONG_MAX 9223372036854775807ll\n"
         "#define ULLONG_MAX 18446744073709551615ull\n";

static const char float_h[] = ONCE
    "#define FLT_MAX 0x1.fffffep127f\n#define FLT_MIN 0x1p-126f\n#define FLT_EPSILON 0x1p-23f\n"
    "#define DBL_MAX 0x1.fffffffffffffp1023\n#define DBL_MIN 0x1p-1022\n"
    "#define DBL_EPSILON 0x1p-52\n";

/* NVRTC declares the functions itself. */
static const char math_h[] =
    ONCE "#ifndef INFINITY\n#define INFINITY __builtin_bit_cast(float, 0x7f800000)\n#endif\n"
         "#ifndef NAN\n#define NAN __builtin_bit_cast(float, 0x7fc00000)\n#endif\n"
         "#define HUGE_VALF INFINITY\n#define HUGE_VAL ((double)INFINITY)\n"
         "#define M_E 2.718281828459045\n#define M_LOG2E 1.4426950408889634\n"
         "#define M_LOG10E 0.4342944819032518\n#define M_LN2 0.6931471805599453\n"
         "#define M_LN10 2.302585092994046\n#define M_PI 3.141592653589793\n"
         "#define M_PI_2 1.5707963267948966\n#define M_PI_4 0.7853981633974483\n"
         "#define M_1_PI 0.3183098861837907\n#define M_2_PI 0.6366197723675814\n"
         "#define M_2_SQRTPI 1.1283791670955126\n#define M_SQRT2 1.4142135623730951\n"
         "#define M_SQRT1_2 0.7071067811865476\n";

static const char cmath[] =
    ONCE "#include <math.h>\n"
         "namespace std { using ::abs, ::fabs, ::sqrt, ::cbrt, ::exp, ::exp2, ::expm1, ::log,"
         " ::log2, ::log10, ::log1p, ::pow, ::erf, ::erfc, ::sin, ::cos, ::tan, ::asin, ::acos,"
         " ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::floor, ::ceil, ::trunc, ::round, ::rint,"
         " ::fmod, ::fmin, ::fmax, ::fma, ::hypot, ::copysign, ::isnan, ::isinf, ::isfinite,"
         " ::signbit; }\n";

/* The empty ones have nothing for a device that NVRTC does not declare itself. */
/* clang-format off */
#define HEADERS(X) \
    X("stdint.h", stdint_h) \
    X("cstdint", "#include <stdint.h>\n") \
    X("limits.h", limits_h) \
    X("climits", "#include <limits.h>\n") \
    X("float.h", float_h) \
    X("cfloat", "#include <float.h>\n") \
    X("math.h", math_h) \
    X("cmath", cmath) \
    X("assert.h", "") \
    X("cassert", "") \
    X("stdbool.h", "") \
    X("stddef.h", "") \
    X("cstddef", "") \
    X("stdio.h", "") \
    X("cstdio", "") \
    X("stdlib.h", "") \
    X("cstdlib", "") \
    X("string.h", "") \
    X("cstring", "")
/* clang-format on */
#define NAME_OF(name, text) name,
#define TEXT_OF(name, text) text,

struct include_options {
    char headers[PATH_MAX + 32], cccl[PATH_MAX + 32];
};

/* From CUDA 13 on, CUB and libcu++ are in a folder of their own. */
static void include_beside(const char *folder, size_t length, struct include_options *options)
{
    snprintf(options->headers, sizeof options->headers, "-I%.*s/../include", (int)length, folder);
    snprintf(options->cccl, sizeof options->cccl, "-I%.*s/../include/cccl", (int)length, folder);
}

nvrtcResult ot_cuda_compile(const char *source, const char *architecture, const char *extra_option,
                            nvrtcProgram *unit)
{
    static const char *const names[] = {HEADERS(NAME_OF)}, *const texts[] = {HEADERS(TEXT_OF)};
    *unit = NULL;
    nvrtcResult result =
        ot_cuda.nvrtcCreateProgram(unit, source, "optrace.cu", COUNT_OF(names), texts, names);
    if (result != NVRTC_SUCCESS)
        return result;
    /* The headers that came with this NVRTC go before those of the configured toolkit. */
    struct include_options own, configured;
    const char *library = ot_cuda_compiler_path(), *slash = strrchr(library, '/');
    include_beside(library, slash ? (size_t)(slash - library) : 0, &own);
    include_beside(CUDA_LIBDIR, strlen(CUDA_LIBDIR), &configured);
    char target[64];
    snprintf(target, sizeof target, "--gpu-architecture=%s", architecture);
    const char *options[] = {
        target,      "--std=c++17", "--disable-warnings", "--device-as-default-execution-space",
        own.headers, own.cccl,      configured.headers,   configured.cccl,
        extra_option};
    return ot_cuda.nvrtcCompileProgram(*unit, (int)COUNT_OF(options) - !extra_option, options);
}
