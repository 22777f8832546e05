/* Element types, PyTorch's promotion rules, and single numbers on the host. */
#ifndef OT_CORE_DTYPE_H
#define OT_CORE_DTYPE_H

#include <optrace.h>

enum { DTYPE_COUNT = OPTRACE_BOOL + 1 };

/* Floats are held in `real`; integers and bools in `whole`. */
union number {
    double real;
    int64_t whole;
};

static inline bool dtype_is_float(optrace_dtype dtype)
{
    return dtype <= OPTRACE_F16;
}

static inline bool dtype_is_integer(optrace_dtype dtype)
{
    return !dtype_is_float(dtype) && dtype != OPTRACE_BOOL;
}

static inline int64_t dtype_bytes(optrace_dtype dtype)
{
    static const int8_t bytes[DTYPE_COUNT] = {4, 8, 2, 4, 8, 1, 1};
    return bytes[dtype];
}

/* The type in which a dtype's arithmetic is done. */
static inline optrace_dtype dtype_computed(optrace_dtype dtype)
{
    return dtype == OPTRACE_F16 ? OPTRACE_F32 : dtype;
}

static inline optrace_dtype dtype_promote(optrace_dtype a, optrace_dtype b)
{
    /* bool < u8 < i32 < i64 < f16 < f32 < f64 */
    static const int8_t order[DTYPE_COUNT] = {5, 6, 4, 2, 3, 1, 0};
    return order[a] >= order[b] ? a : b;
}

/* `weak` (a scalar, or a tensor of rank 0) counts only if it is of a higher category. */
static inline optrace_dtype dtype_promote_weakly(optrace_dtype strong, optrace_dtype weak)
{
    return strong == OPTRACE_BOOL || (dtype_is_float(weak) && !dtype_is_float(strong)) ? weak
                                                                                       : strong;
}

const char *ot_dtype_name(optrace_dtype dtype);

/* Converts as a kernel's cast does. */
union number ot_number_convert(union number value, optrace_dtype from, optrace_dtype to);
/* Writes one element. Not for f16. */
void ot_number_store(union number value, optrace_dtype dtype, void *element);

#endif
