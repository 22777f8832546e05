#include "core/dtype.h"

#include <math.h>
#include <string.h>

const char *ot_dtype_name(optrace_dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = DTYPE_NAMES;
    return names[dtype];
}

/* Every float is laid out as IEEE 754 lays out its own. This is also its highest exponent. */
static int exponent_bias(optrace_dtype dtype)
{
    return (1 << (8 * dtype_bytes(dtype) - dtype_digits(dtype) - 1)) - 1;
}

static __attribute__((noinline)) double round_to_encoded(float value, optrace_dtype dtype)
{
    if (!isfinite(value))
        return value;
    int exponent, bias = exponent_bias(dtype);
    frexpf(value, &exponent);
    double spacing = ldexp(1, (exponent < 2 - bias ? 2 - bias : exponent) - dtype_digits(dtype));
    double rounded = nearbyint(value / spacing) * spacing;
    return fabs(rounded) >= ldexp(2, bias) ? copysign(HUGE_VAL, rounded) : rounded;
}

static double decode(uint64_t bits, optrace_dtype dtype)
{
    int fraction_bits = dtype_digits(dtype) - 1, bias = exponent_bias(dtype);
    int exponent = (int)(bits >> fraction_bits) & (2 * bias + 1);
    double fraction = ldexp((double)(bits % (UINT64_C(1) << fraction_bits)), -fraction_bits);
    double size = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
    if (exponent > 2 * bias)
        size = fraction > 0 ? NAN : INFINITY;
    return bits >> (8 * dtype_bytes(dtype) - 1) ? -size : size;
}

static int64_t saturate(double value, optrace_dtype dtype)
{
    if (isnan(value))
        return 0;
    if (value <= (double)dtype_lowest(dtype))
        return dtype_lowest(dtype);
    return value >= (double)dtype_highest(dtype) ? dtype_highest(dtype) : (int64_t)value;
}

static int64_t wrap(uint64_t bits, optrace_dtype dtype)
{
    int64_t spare = 64 - 8 * dtype_bytes(dtype);
    return dtype_kind(dtype) == DTYPE_SIGNED ? (int64_t)(bits << spare) >> spare
                                             : (int64_t)(bits << spare >> spare);
}

union number ot_number_convert(union number value, optrace_dtype from, optrace_dtype to)
{
    bool real = dtype_is_float(from);
    if (dtype_computed(to) == OPTRACE_F32) {
        float single = real ? (float)value.real : (float)value.whole;
        return (union number){.real = to == OPTRACE_F32 ? single : round_to_encoded(single, to)};
    }
    if (to == OPTRACE_F64)
        return (union number){.real = real ? value.real : (double)value.whole};
    if (to == OPTRACE_BOOL)
        return (union number){.whole = real ? value.real != 0 : value.whole != 0};
    int64_t whole = real ? saturate(value.real, dtype_saturated(to)) : value.whole;
    return (union number){.whole = wrap((uint64_t)whole, to)};
}

/* Where the low bytes of a 64-bit word lie in it. */
static int64_t low_bytes_at(optrace_dtype dtype)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - dtype_bytes(dtype) : 0;
}

union number ot_number_load(optrace_dtype dtype, const void *element)
{
    uint64_t bits = 0;
    memcpy((char *)&bits + low_bytes_at(dtype), element, (size_t)dtype_bytes(dtype));
    if (dtype_is_float(dtype))
        return (union number){.real = decode(bits, dtype)};
    return (union number){.whole = dtype == OPTRACE_BOOL ? bits != 0 : wrap(bits, dtype)};
}

void ot_number_store(union number value, optrace_dtype dtype, void *element)
{
    if (dtype == OPTRACE_F32)
        memcpy(element, &(float){(float)value.real}, sizeof(float));
    else if (dtype_bytes(dtype) == sizeof value)
        memcpy(element, &value, sizeof value);
    else
        memcpy(element, (char *)&value + low_bytes_at(dtype), (size_t)dtype_bytes(dtype));
}
