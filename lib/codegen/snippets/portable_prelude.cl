/* The portable subset of OpenCL C, in CUDA C. Its keywords are translated by portable.c. */
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define M_PI_F 3.14159274f
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
#define barrier(fence) __syncthreads()
#define OT_ASK(name, of) static __device__ __forceinline__ size_t name(uint axis) { return axis == 0 ? of.x : axis == 1 ? of.y : of.z; }
OT_ASK(get_local_id, threadIdx)
OT_ASK(get_local_size, blockDim)
OT_ASK(get_group_id, blockIdx)
OT_ASK(get_num_groups, gridDim)
static __device__ __forceinline__ size_t get_global_id(uint axis) { return get_group_id(axis) * get_local_size(axis) + get_local_id(axis); }
static __device__ __forceinline__ size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }
template <typename T> static __device__ __forceinline__ T clamp(T value, T low, T high) { return min(max(value, low), high); }
#define mad(a, b, c) ((a) * (b) + (c))
#define atomic_add(to, value) atomicAdd(to, value)
#define atomic_inc(to) atomicAdd(to, 1)
#define atomic_min(to, value) atomicMin(to, value)
#define atomic_max(to, value) atomicMax(to, value)
