/* What the generated code takes for granted, in CUDA C. It needs no header, so NVRTC takes it. */
#ifndef HAVE_PRELUDE
#define HAVE_PRELUDE
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
/* As in OpenCL C. NVRTC's is as the host's, which on Arm is unsigned. */
#define char signed char
static_assert(sizeof(long) == 8, "long must have 64 bits");
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#define KERNEL(size) extern "C" __global__ void __launch_bounds__(size)
#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define RESTRICT __restrict__
#define GROUP blockIdx.x
#define THREAD ((int)threadIdx.x)
#define BARRIER __syncthreads()
#define SHUFFLE(value, distance) __shfl_xor_sync(0xffffffffu, value, distance)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define LIKELY(condition) (condition)
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
#define as_float(value) __uint_as_float(value)
#define as_uint(value) __float_as_uint(value)
#define convert_uchar(value) ((uchar)(value))
#define convert_ushort(value) ((ushort)(value))
#define convert_uint(value) ((uint)(value))
#define convert_long(value) ((long)(value))
#define convert_ulong(value) ((ulong)(value))

/* Four elements that move in one access, or two if they have 64 bits. */
template <typename T> struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) ot_four { T lanes[4]; };
#define LOAD_FOUR(T, to, from) { ot_four<T> four = *(const ot_four<T> *)(from); EACH(l, 4) to[l] = four.lanes[l]; }
#define STORE_FOUR(T, from, to) { ot_four<T> four = {{from[0], from[1], from[2], from[3]}}; *(ot_four<T> *)(to) = four; }
#endif
