/* Each elementwise op at a single point, in double or in 64-bit integers. */
#include <math.h>

#include "reference/ops.h"

static double larger(double a, double b)
{
    return isnan(a) || isnan(b) ? NAN : fmax(a, b);
}

static double smaller(double a, double b)
{
    return isnan(a) || isnan(b) ? NAN : fmin(a, b);
}

static double floor_rest(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && signbit(rest) != signbit(b) ? rest + b : rest;
}

static double floor_quotient(double a, double b)
{
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double quotient = nearbyint((a - rest) / b);
    if (rest != 0 && signbit(rest) != signbit(b))
        quotient -= 1;
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

/* PyTorch starts from the nearer end, which decides the result when an operand is infinite. */
static double interpolate(double from, double to, double weight)
{
    double span = to - from;
    return fabs(weight) < 0.5 ? from + (weight * span) : to - (span * (1 - weight));
}

static int64_t whole_rest(int64_t a, int64_t b)
{
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t whole_quotient(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return (a / b) - (whole_rest(a, b) != a % b);
}

static int64_t whole_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--)
        result *= ((uint64_t)exponent >> bit) & 1 ? result * (uint64_t)base : result;
    return (int64_t)result;
}

static int64_t whole_clamp(int64_t a, int64_t low, int64_t high)
{
    if (a > high || low > high)
        return high;
    return a < low ? low : a;
}

#define POINTWISE(name, operands, rule, habit, ulps, for_floats, for_integers) \
    static double real_##name(double a, double b, double c)                    \
    {                                                                          \
        (void)a, (void)b, (void)c;                                             \
        return for_floats;                                                     \
    }                                                                          \
    static int64_t integer_##name(int64_t a, int64_t b, int64_t c, int bits)   \
    {                                                                          \
        (void)a, (void)b, (void)c, (void)bits;                                 \
        return (int64_t)(for_integers);                                        \
    }
#include "reference/pointwise.def"
#undef POINTWISE

const struct ref_pointwise_info ref_pointwise_ops[REF_POINTWISE_OPS] = {
#define POINTWISE(name, operands, rule, habit, ulps, ...) \
    {#name, operands, RULE_##rule, HABIT_##habit, ulps, real_##name, integer_##name},
#include "reference/pointwise.def"
#undef POINTWISE
};
