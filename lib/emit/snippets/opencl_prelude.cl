/* What the generated code takes for granted, in OpenCL C. */
#ifndef HAVE_PRELUDE
#define HAVE_PRELUDE
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL(size) kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define GLOBAL global
#define LOCAL local
#define SHARED local
#define RESTRICT restrict
#define GROUP get_group_id(0)
#define THREAD ((int)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
#define ot_lane_index2 (int2)(0, 1)
#define ot_lane_index4 (int4)(0, 1, 2, 3)
#define ot_lane_index8 (int8)(0, 1, 2, 3, 4, 5, 6, 7)
#define ot_lane_index16 (int16)(ot_lane_index8, 8, 9, 10, 11, 12, 13, 14, 15)
#define ALIGNED __attribute__((aligned(64)))
#define LOAD_FOUR(T, to, from) vstore4(*(global const T##4 *)(from), 0, to);
#define STORE_FOUR(T, from, to) *(global T##4 *)(to) = vload4(0, from);

/* Only clang for a real CPU is sure to have these builtins. */
#if defined __clang__ && (defined __x86_64__ || defined __aarch64__)
#define CLANG_ON_CPU
#define CONVERT(value, type) __builtin_convertvector(value, type)
#define LIKELY(condition) __builtin_expect((condition) != 0, 1)
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address))
/* Only into the second cache, which can wait for more lines at once than the first. */
#define PREFETCH_FAR(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
/* PoCL's vload16 and vstore16 can take several instructions for each register. */
#define LOAD(type, lanes, from) ({ type##lanes loaded; __builtin_memcpy(&loaded, from, sizeof loaded); loaded; })
#define STORE(type, lanes, value, to) { type##lanes stored = (value); __builtin_memcpy(to, &stored, sizeof stored); }
#else
#define LOAD(type, lanes, from) vload##lanes(0, from)
#define STORE(type, lanes, value, to) vstore##lanes(value, 0, to);
#define CONVERT(value, type) convert_##type(value)
#define LIKELY(condition) (condition)
#define PREFETCH(address)
#define PREFETCH_FAR(address)
#endif
#endif
