// Lets a host C++ compiler build CUDA C. It includes no system header, which keeps it quick.
#include "kernel_abi.h"

#define __global__
#define __device__
#define __host__
#define __constant__ static
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("standin_shared")))

typedef unsigned long size_t;
typedef standin_extent uint3;
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };

static uint3 threadIdx, blockIdx, blockDim, gridDim;
static const standin_block *standin_current;

__attribute__((used)) __shared__ long standin_shared_is_never_empty;
extern "C" __attribute__((visibility("hidden"))) char __start_standin_shared[],
    __stop_standin_shared[];

// The stand-in points each `extern __shared__` array here.
alignas(1024) char standin_dynamic_shared[STANDIN_MAX_OPT_IN_BYTES];
#define STANDIN_EXTERN_SHARED extern
#define STANDIN_AT_SHARED asm("standin_dynamic_shared")

// -fsanitize=alignment calls this. A GPU refuses a misaligned access too.
extern "C" __attribute__((visibility("hidden"))) void __ubsan_handle_type_mismatch_v1(void *, void *)
{
    standin_current->services->fault("a misaligned access");
}

// Other threads run during a barrier or a shuffle.
static inline void __syncthreads()
{
    uint3 thread = threadIdx;
    standin_current->services->barrier();
    threadIdx = thread;
}

template <typename T> static T standin_shuffle(unsigned mask, T value, int distance)
{
    union { unsigned long bits; T value; } lane = {0};
    uint3 thread = threadIdx;
    lane.value = value;
    lane.bits = standin_current->services->shuffle_xor(mask, lane.bits, distance);
    threadIdx = thread;
    return lane.value;
}

template <typename To, typename From> static To standin_bits(From from)
{
    union { From from; To to; } both = {from};
    return both.to;
}

static inline float __int_as_float(int x) { return standin_bits<float>(x); }
static inline float __uint_as_float(unsigned x) { return standin_bits<float>(x); }
static inline int __float_as_int(float x) { return standin_bits<int>(x); }
static inline unsigned __float_as_uint(float x) { return standin_bits<unsigned>(x); }

// Half precision, from its definition. A float's fraction is 13 bits longer.
static inline float standin_f16_decode(unsigned short bits)
{
    unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 0    ? fraction * 0x1p-24f
                 : exponent == 31 ? __uint_as_float(0x7f800000 | fraction << 13)
                                  : __uint_as_float((exponent + 112) << 23 | fraction << 13);
    return bits >> 15 ? -size : size;
}

static inline unsigned short standin_f16_encode(float value)
{
    unsigned bits = __float_as_uint(value), sign = bits >> 16 & 0x8000;
    float size = __builtin_fabsf(value);
    bits &= 0x7fffffff;
    if (value != value)
        return 0x7fff;
    if (size >= 65520.0f)
        return sign | 0x7c00;
    if (size < 0x1p-14f)
        return sign | (unsigned)__builtin_rintf(size * 0x1p24f);
    return sign | (((bits + 0xfff + (bits >> 13 & 1)) >> 13) - (112 << 10));
}

#define STANDIN_ANY(T)                                                                 \
    static inline T __shfl_xor_sync(unsigned mask, T value, int distance)              \
    { return standin_shuffle(mask, value, distance); }
#define STANDIN_WHOLE(T)                                                               \
    STANDIN_ANY(T)                                                                     \
    static inline T min(T a, T b) { return a < b ? a : b; }                            \
    static inline T max(T a, T b) { return a > b ? a : b; }
STANDIN_WHOLE(int) STANDIN_WHOLE(unsigned) STANDIN_WHOLE(long) STANDIN_WHOLE(unsigned long)
STANDIN_ANY(float) STANDIN_ANY(double)

// Each name stands for the C library's function of either precision.
#define STANDIN_MATH(name, ...)                                                        \
    namespace standin_f32 { typedef float T; T name(__VA_ARGS__) asm(#name "f"); }     \
    namespace standin_f64 { typedef double T; T name(__VA_ARGS__) asm(#name); }        \
    using standin_f32::name;                                                           \
    using standin_f64::name;
#define STANDIN_1(name) STANDIN_MATH(name, T)
#define STANDIN_2(name) STANDIN_MATH(name, T, T)
STANDIN_1(fabs) STANDIN_1(sqrt) STANDIN_1(cbrt) STANDIN_1(exp) STANDIN_1(exp2) STANDIN_1(expm1)
STANDIN_1(log) STANDIN_1(log2) STANDIN_1(log10) STANDIN_1(log1p) STANDIN_1(erf) STANDIN_1(erfc)
STANDIN_1(sin) STANDIN_1(cos) STANDIN_1(tan) STANDIN_1(asin) STANDIN_1(acos) STANDIN_1(atan)
STANDIN_1(sinh) STANDIN_1(cosh) STANDIN_1(tanh) STANDIN_1(asinh) STANDIN_1(acosh) STANDIN_1(atanh)
STANDIN_1(floor) STANDIN_1(ceil) STANDIN_1(trunc) STANDIN_1(rint) STANDIN_1(round)
STANDIN_2(pow) STANDIN_2(fmod) STANDIN_2(atan2) STANDIN_2(hypot) STANDIN_2(copysign)
STANDIN_2(fmin) STANDIN_2(fmax) STANDIN_MATH(fma, T, T, T)
#define STANDIN_REAL(T)                                                                \
    static inline T rsqrt(T x) { return 1 / sqrt(x); }                                 \
    static inline T min(T a, T b) { return fmin(a, b); }                               \
    static inline T max(T a, T b) { return fmax(a, b); }                               \
    static inline bool isnan(T x) { return __builtin_isnan(x); }                       \
    static inline bool isinf(T x) { return __builtin_isinf(x); }                       \
    static inline bool isfinite(T x) { return __builtin_isfinite(x); }                 \
    static inline bool signbit(T x) { return __builtin_signbit(x); }
STANDIN_REAL(float) STANDIN_REAL(double)

// These round once, and never become part of a multiply-add.
template <typename T> static inline T standin_opaque(T x) { asm("" : "+g"(x)); return x; }
#define STANDIN_ROUNDED(T, letter)                                                                     \
    static inline T __##letter##mul_rn(T a, T b) { return standin_opaque(a * b); }                     \
    static inline T __##letter##add_rn(T a, T b) { return standin_opaque(a) + standin_opaque(b); }     \
    static inline T __##letter##sub_rn(T a, T b) { return standin_opaque(a) - standin_opaque(b); }
STANDIN_ROUNDED(float, f) STANDIN_ROUNDED(double, d)

// One thread runs at a time.
template <typename T, typename V> static T atomicAdd(T *to, V value) { T old = *to; *to += value; return old; }
template <typename T, typename V> static T atomicMin(T *to, V value) { T old = *to; *to = min(old, (T)value); return old; }
template <typename T, typename V> static T atomicMax(T *to, V value) { T old = *to; *to = max(old, (T)value); return old; }

__attribute__((always_inline, no_sanitize("alignment"))) static inline uint3 standin_position(unsigned long index, uint3 extent)
{
    if (index < extent.x)
        return {(unsigned)index, 0, 0};
    return {(unsigned)(index % extent.x), (unsigned)(index / extent.x % extent.y), (unsigned)(index / extent.x / extent.y)};
}

// A block finds its shared memory full of NaNs, and not as the last block left it.
static void standin_begin_block(const standin_block *block)
{
    standin_current = block;
    blockIdx = standin_position(block->index, block->blocks);
    blockDim = block->threads;
    gridDim = block->blocks;
    __builtin_memset(__start_standin_shared, 0xff, __stop_standin_shared - __start_standin_shared);
    __builtin_memset(standin_dynamic_shared, 0xff, block->shared_bytes);
}

template <typename T> constexpr bool standin_is_pointer = false;
template <typename T> constexpr bool standin_is_pointer<T *> = true;
template <typename T, unsigned... I> struct standin_indices {};
#if __has_builtin(__make_integer_seq)
template <unsigned N> using standin_count_to = __make_integer_seq<standin_indices, unsigned, N>;
#else
template <unsigned N> using standin_count_to = standin_indices<unsigned, __integer_pack(N)...>;
#endif

template <auto kernel, typename Type, typename Indices> struct standin_export;
template <auto kernel, typename... P, unsigned... I>
struct standin_export<kernel, void(P...), standin_indices<unsigned, I...>> {
    static constexpr standin_parameter parameters[] = {{sizeof(P), standin_is_pointer<P>}..., {}};
    __attribute__((no_sanitize("alignment"))) static void run_thread(unsigned thread)
    {
        threadIdx = standin_position(thread, blockDim);
        kernel(*(P *)standin_current->arguments[I]...);
    }
    static constexpr standin_kernel description = {sizeof...(P), parameters, standin_begin_block,
                                                   run_thread, __start_standin_shared, __stop_standin_shared};
};
template <typename... P> standin_count_to<sizeof...(P)> standin_indices_of(void(P...));

#define STANDIN_EXPORT(name)                                                           \
    extern "C" __attribute__((visibility("default"))) const standin_kernel             \
        standin_kernel_##name =                                                        \
            standin_export<name, decltype(name), decltype(standin_indices_of(name))>::description;
