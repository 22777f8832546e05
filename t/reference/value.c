#include "reference/value.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const struct ref_dtype ref_dtypes[REF_DTYPES] = {
    [OPTRACE_F32] = {"f32", 4, 32, true, FLT_EPSILON, FLT_MIN, FLT_MAX},
    [OPTRACE_F64] = {"f64", 8, 64, true, DBL_EPSILON, DBL_MIN, DBL_MAX},
    [OPTRACE_F16] = {"f16", 2, 16, true, FLT_EPSILON, FLT_MIN, FLT_MAX},
    [OPTRACE_I32] = {"i32", 4, 32, false, 0, 0, 0},
    [OPTRACE_I64] = {"i64", 8, 64, false, 0, 0, 0},
    [OPTRACE_U8] = {"u8", 1, 8, false, 0, 0, 0},
    [OPTRACE_BOOL] = {"bool", 1, 1, false, 0, 0, 0},
    [OPTRACE_BF16] = {"bf16", 2, 16, true, FLT_EPSILON, FLT_MIN, FLT_MAX},
    [OPTRACE_I8] = {"i8", 1, 8, false, 0, 0, 0},
};

struct ref_value ref_real(double real)
{
    return ref_range(real, real);
}

struct ref_value ref_range(double low, double high)
{
    return (struct ref_value){.low = low, .high = high};
}

struct ref_value ref_whole(int64_t whole, optrace_dtype dtype)
{
    if (dtype == OPTRACE_I32)
        whole = (int32_t)(uint32_t)whole;
    else if (dtype == OPTRACE_U8)
        whole = (uint8_t)whole;
    else if (dtype == OPTRACE_I8)
        whole = ((uint8_t)whole ^ 128) - 128;
    else if (dtype == OPTRACE_BOOL)
        whole = whole != 0;
    return (struct ref_value){.whole = whole};
}

struct ref_value ref_unknown(void)
{
    return (struct ref_value){.unknown = true};
}

static bool comes_before(double a, double b)
{
    return a < b || (a == b && signbit(a) && !signbit(b));
}

bool ref_is_nan(struct ref_value value)
{
    return !value.unknown && isnan(value.low);
}

bool ref_is_point(struct ref_value value)
{
    return !value.unknown && !(value.low < value.high);
}

bool ref_contains(struct ref_value value, double real)
{
    if (isnan(value.low) || isnan(real))
        return isnan(value.low) && isnan(real);
    return !comes_before(real, value.low) && !comes_before(value.high, real);
}

double ref_magnitude(struct ref_value value)
{
    return fmax(fabs(value.low), fabs(value.high));
}

struct ref_value ref_either(struct ref_value a, struct ref_value b)
{
    if (a.unknown || b.unknown || ref_is_nan(a) != ref_is_nan(b))
        return ref_unknown();
    return ref_range(comes_before(a.low, b.low) ? a.low : b.low,
                     comes_before(a.high, b.high) ? b.high : a.high);
}

struct ref_value ref_widen(struct ref_value value, double error)
{
    if (value.unknown || error == 0)
        return value;
    if (isfinite(value.low))
        value.low -= error;
    if (isfinite(value.high))
        value.high += error;
    return value;
}

static double round_to_half(double real, optrace_dtype dtype)
{
    if (!isfinite(real) || real == 0)
        return real;
    int least = dtype == OPTRACE_F16 ? -14 : -126, fraction_bits = dtype == OPTRACE_F16 ? 10 : 7;
    double step = ldexp(1, (ilogb(real) < least ? least : ilogb(real)) - fraction_bits);
    double rounded = nearbyint(real / step) * step;
    return fabs(rounded) >= ldexp(4, -least) ? copysign(INFINITY, real) : rounded;
}

static struct ref_value as_half(struct ref_value value, optrace_dtype dtype)
{
    return ref_range(round_to_half(value.low, dtype), round_to_half(value.high, dtype));
}

static double round_to_single(double real)
{
    /* Without volatile, GCC 12 vectorises a pair of these and drops the rounding. */
    volatile float single = (float)real;
    return single;
}

struct ref_value ref_round(struct ref_value value, optrace_dtype dtype)
{
    if (value.unknown || dtype == OPTRACE_F64)
        return value;
    value = ref_range(round_to_single(value.low), round_to_single(value.high));
    return dtype == OPTRACE_F32 ? value : as_half(value, dtype);
}

static int64_t saturate(double real, optrace_dtype dtype)
{
    double limit = dtype == OPTRACE_I32 ? 0x1p31 : 0x1p63;
    int64_t greatest = dtype == OPTRACE_I32 ? INT32_MAX : INT64_MAX;
    if (isnan(real))
        return 0;
    if (real >= limit)
        return greatest;
    return real <= -limit ? -greatest - 1 : (int64_t)real;
}

static struct ref_value float_to_whole(struct ref_value value, optrace_dtype to)
{
    if (to == OPTRACE_BOOL) {
        bool may_be_zero = value.low <= 0 && value.high >= 0;
        return may_be_zero && !ref_is_point(value) ? ref_unknown() : ref_whole(!may_be_zero, to);
    }
    int64_t low = saturate(value.low, to);
    return low == saturate(value.high, to) ? ref_whole(low, to) : ref_unknown();
}

struct ref_value ref_convert(struct ref_value value, optrace_dtype from, optrace_dtype to)
{
    if (value.unknown)
        return value;
    if (!ref_dtypes[to].is_float)
        return ref_dtypes[from].is_float ? float_to_whole(value, to) : ref_whole(value.whole, to);
    if (!ref_dtypes[from].is_float)
        value = ref_real(to == OPTRACE_F64 ? (double)value.whole : (float)value.whole);
    if (to != ref_computed(to)) /* An f64 may be rounded twice, by way of f32. */
        return ref_either(as_half(value, to), ref_round(value, to));
    return from == to ? value : ref_round(value, to);
}

struct ref_value ref_promote(struct ref_value value, optrace_dtype from, optrace_dtype to)
{
    if (from == to)
        return value;
    if (to == ref_computed(to))
        return ref_convert(value, from, to);
    return ref_either(ref_convert(value, from, OPTRACE_F32), ref_convert(value, from, to));
}

static double decode_half(uint16_t bits)
{
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    double magnitude = exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31)
        magnitude = fraction == 0 ? INFINITY : NAN;
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_half(double real)
{
    int sign = signbit(real) ? 0x8000 : 0;
    if (!isfinite(real))
        return (uint16_t)(sign | (isnan(real) ? 0x7e00 : 0x7c00));
    int exponent = fabs(real) < 0x1p-14 ? -14 : ilogb(real);
    return (uint16_t)(sign | (((exponent + 14) << 10) + (int)ldexp(fabs(real), 10 - exponent)));
}

static double decode_bfloat(uint16_t bits)
{
    float single;
    memcpy(&single, &(uint32_t){(uint32_t)bits << 16}, sizeof single);
    return single;
}

static uint16_t encode_bfloat(double real)
{
    uint32_t bits;
    memcpy(&bits, &(float){(float)real}, sizeof bits);
    return (uint16_t)(bits >> 16);
}

struct ref_value ref_load(const void *host, int64_t index, optrace_dtype dtype)
{
    switch (dtype) {
    case OPTRACE_F32:
        return ref_real(((const float *)host)[index]);
    case OPTRACE_F64:
        return ref_real(((const double *)host)[index]);
    case OPTRACE_F16:
        return ref_real(decode_half(((const uint16_t *)host)[index]));
    case OPTRACE_BF16:
        return ref_real(decode_bfloat(((const uint16_t *)host)[index]));
    case OPTRACE_I32:
        return ref_whole(((const int32_t *)host)[index], dtype);
    case OPTRACE_I64:
        return ref_whole(((const int64_t *)host)[index], dtype);
    default:
        return ref_whole(((const uint8_t *)host)[index], dtype);
    }
}

void ref_store(void *host, int64_t index, optrace_dtype dtype, struct ref_value value)
{
    /* Any byte but 0 is true, so use several. */
    static const uint8_t truths[] = {1, 2, 1, 128, 255};
    switch (dtype) {
    case OPTRACE_F32:
        ((float *)host)[index] = (float)value.low;
        break;
    case OPTRACE_F64:
        ((double *)host)[index] = value.low;
        break;
    case OPTRACE_F16:
        ((uint16_t *)host)[index] = encode_half(value.low);
        break;
    case OPTRACE_BF16:
        ((uint16_t *)host)[index] = encode_bfloat(value.low);
        break;
    case OPTRACE_I32:
        ((int32_t *)host)[index] = (int32_t)value.whole;
        break;
    case OPTRACE_I64:
        ((int64_t *)host)[index] = value.whole;
        break;
    case OPTRACE_U8:
    case OPTRACE_I8:
        ((uint8_t *)host)[index] = (uint8_t)value.whole;
        break;
    default:
        ((uint8_t *)host)[index] = value.whole ? truths[(size_t)index % sizeof truths] : 0;
    }
}

bool ref_accepts(struct ref_value wanted, struct ref_value got, optrace_dtype dtype)
{
    if (wanted.unknown)
        return true;
    return ref_dtypes[dtype].is_float ? ref_contains(wanted, got.low) : wanted.whole == got.whole;
}

bool ref_is_tight(struct ref_value value, optrace_dtype dtype)
{
    if (value.unknown || !ref_dtypes[dtype].is_float || ref_is_point(value))
        return !value.unknown;
    double width = value.high - value.low;
    return isfinite(width) && width <= (0.03 * ref_magnitude(value)) + 1e-4;
}

struct ref_text ref_format(struct ref_value value, optrace_dtype dtype)
{
    struct ref_text out = {"anything"};
    int digits = dtype == OPTRACE_F64 ? 17 : 9;
    if (value.unknown)
        return out;
    if (!ref_dtypes[dtype].is_float)
        snprintf(out.text, sizeof out.text, "%" PRId64, value.whole);
    else if (comes_before(value.low, value.high))
        snprintf(out.text, sizeof out.text, "%.*g to %.*g", digits, value.low, digits, value.high);
    else
        snprintf(out.text, sizeof out.text, "%.*g", digits, value.low);
    return out;
}
