/* Element types, PyTorch's promotion rules, and single numbers on the host. The DTYPE_ columns are
 * generated from gen/dtypes.table. */
#ifndef OT_CORE_DTYPE_H
#define OT_CORE_DTYPE_H

#include "dtype_list.h"

#include <optrace.h>

/* Floats are held in `real`; integers and bools in `whole`. */
union number {
    double real;
    int64_t whole;
};

enum dtype_kind { DTYPE_FLOAT, DTYPE_SIGNED, DTYPE_UNSIGNED, DTYPE_BOOL };

static inline enum dtype_kind dtype_kind(optrace_dtype dtype)
{
    static const uint8_t kinds[DTYPE_COUNT] = DTYPE_KINDS;
    return (enum dtype_kind)kinds[dtype];
}

static inline bool dtype_is_float(optrace_dtype dtype)
{
    return dtype_kind(dtype) == DTYPE_FLOAT;
}

static inline bool dtype_is_integer(optrace_dtype dtype)
{
    return dtype_kind(dtype) == DTYPE_SIGNED || dtype_kind(dtype) == DTYPE_UNSIGNED;
}

static inline int64_t dtype_bytes(optrace_dtype dtype)
{
    static const int8_t bytes[DTYPE_COUNT] = DTYPE_BYTES;
    return bytes[dtype];
}

/* The bits of a float's significand, or of an integer's magnitude. */
static inline int dtype_digits(optrace_dtype dtype)
{
    static const int8_t digits[DTYPE_COUNT] = DTYPE_DIGITS;
    return digits[dtype];
}

/* The limits of an integer or a bool. */
static inline int64_t dtype_highest(optrace_dtype dtype)
{
    return (int64_t)((UINT64_C(1) << dtype_digits(dtype)) - 1);
}

static inline int64_t dtype_lowest(optrace_dtype dtype)
{
    return dtype_kind(dtype) == DTYPE_SIGNED ? ~dtype_highest(dtype) : 0;
}

/* The type in which a dtype's arithmetic is done. */
static inline optrace_dtype dtype_computed(optrace_dtype dtype)
{
    static const uint8_t computed[DTYPE_COUNT] = DTYPE_COMPUTED;
    return (optrace_dtype)computed[dtype];
}

/* Whether a kernel decodes it as it loads, and encodes it as it stores. */
static inline bool dtype_is_encoded(optrace_dtype dtype)
{
    return dtype_computed(dtype) != dtype;
}

/* A float that is cast to an integer saturates at the limits of this dtype, and then wraps. */
static inline optrace_dtype dtype_saturated(optrace_dtype integer)
{
    return dtype_bytes(integer) >= 4 ? integer : OPTRACE_I64;
}

static inline optrace_dtype dtype_promote(optrace_dtype a, optrace_dtype b)
{
    static const uint8_t promoted[DTYPE_COUNT][DTYPE_COUNT] = DTYPE_PROMOTED;
    return (optrace_dtype)promoted[a][b];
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
union number ot_number_load(optrace_dtype dtype, const void *element);
/* Writes one element. Not for an encoded dtype. */
void ot_number_store(union number value, optrace_dtype dtype, void *element);

#endif
