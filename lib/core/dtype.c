#include "core/dtype.h"

#include <math.h>
#include <string.h>

const char *ot_dtype_name(optrace_dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = {"f32", "f64", "f16", "i32", "i64", "u8", "bool"};
    return names[dtype];
}

static double round_to_half(float value)
{
    if (!isfinite(value))
        return value;
    int exponent;
    frexpf(value, &exponent);
    double spacing = ldexp(1, (exponent < -13 ? -13 : exponent) - 11);
    double rounded = nearbyint(value / spacing) * spacing;
    return fabs(rounded) > 65504 ? copysign(HUGE_VAL, rounded) : rounded;
}

static int64_t saturate(double value, int64_t low, int64_t high)
{
    if (isnan(value))
        return 0;
    if (value <= (double)low)
        return low;
    return value >= (double)high ? high : (int64_t)value;
}

union number ot_number_convert(union number value, optrace_dtype from, optrace_dtype to)
{
    bool real = dtype_is_float(from);
    switch (to) {
    case OPTRACE_F64:
        return (union number){.real = real ? value.real : (double)value.whole};
    case OPTRACE_F32:
    case OPTRACE_F16: {
        float single = real ? (float)value.real : (float)value.whole;
        return (union number){.real = to == OPTRACE_F16 ? round_to_half(single) : single};
    }
    case OPTRACE_I32:
        return (union number){.whole = real ? saturate(value.real, INT32_MIN, INT32_MAX)
                                            : (int32_t)value.whole};
    case OPTRACE_I64:
    case OPTRACE_U8: {
        int64_t whole = real ? saturate(value.real, INT64_MIN, INT64_MAX) : value.whole;
        return (union number){.whole = to == OPTRACE_U8 ? whole & UINT8_MAX : whole};
    }
    case OPTRACE_BOOL:
        break;
    }
    return (union number){.whole = real ? value.real != 0 : value.whole != 0};
}

void ot_number_store(union number value, optrace_dtype dtype, void *element)
{
    if (dtype == OPTRACE_F32)
        memcpy(element, &(float){(float)value.real}, sizeof(float));
    else if (dtype == OPTRACE_I32)
        memcpy(element, &(int32_t){(int32_t)value.whole}, sizeof(int32_t));
    else if (dtype_bytes(dtype) == 1)
        memcpy(element, &(uint8_t){(uint8_t)value.whole}, 1);
    else
        memcpy(element, &value, sizeof value);
}
