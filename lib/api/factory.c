/* Composite ops that make tensors from nothing: constants, ranges and random numbers. */
#include "api/call.h"

#include <inttypes.h>
#include <math.h>

optrace_tensor ot_op_full(optrace_dtype dtype, int rank, const int64_t *shape, double value)
{
    optrace_tensor result = optrace_empty(dtype, rank, shape);
    optrace_fill(result, value);
    return result;
}

optrace_tensor ot_op_zeros(optrace_dtype dtype, int rank, const int64_t *shape)
{
    return ot_op_full(dtype, rank, shape, 0);
}

optrace_tensor ot_op_ones(optrace_dtype dtype, int rank, const int64_t *shape)
{
    return ot_op_full(dtype, rank, shape, 1);
}

static bool is_whole(double value)
{
    return value == trunc(value) && fabs(value) < 0x1p63;
}

static bool check_range(optrace_dtype dtype, double start, double stop, double step)
{
    if (dtype == OPTRACE_BOOL)
        return ot_fail(FAIL_DTYPE, "it is not defined for bool");
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0 ||
        (stop - start) / step < 0)
        return ot_fail_with_hint(FAIL_RANGE,
                                 "all three must be finite, and the step must lead towards stop",
                                 "steps of %g do not lead from %g to %g", step, start, stop);
    if ((stop - start) / step > (double)MAX_ELEMENTS)
        return ot_fail(FAIL_LIMIT, "the range passes the limit of 2^56 elements");
    return dtype_is_float(dtype) || (is_whole(start) && is_whole(step)) ||
           ot_fail(FAIL_ARGUMENT, "for %s, the start %g and the step %g must be whole",
                   ot_dtype_name(dtype), start, step);
}

optrace_tensor ot_op_arange(optrace_dtype dtype, double start, double stop, double step)
{
    if (!check_range(dtype, start, stop, step))
        return (optrace_tensor){0};
    if (dtype == OPTRACE_I64)
        stop = trunc(stop);
    optrace_tensor values = ot_iota(1, (int64_t[]){(int64_t)ceil((stop - start) / step)});
    optrace_tensor first, stride;
    if (dtype_is_float(dtype)) {
        /* In f64 where the device has it, so that each element is rounded once. */
        const struct device *device = current_runtime(current_context())->device;
        values =
            optrace_cast(values, !device || device->target.has_f64 ? OPTRACE_F64 : OPTRACE_F32);
        first = optrace_scalar(start);
        stride = optrace_scalar(step);
    } else {
        first = optrace_scalar_int((int64_t)start);
        stride = optrace_scalar_int((int64_t)step);
    }
    return optrace_cast(optrace_add(optrace_mul(values, stride), first), dtype);
}

static optrace_tensor key_of(optrace_tensor seed)
{
    const struct tensor *tensor = tensor_of(seed);
    if (!dtype_is_integer(tensor->dtype))
        ot_fail_with_hint(FAIL_DTYPE, "make it with optrace_scalar_int",
                          "the seed is %s, not an integer", ot_dtype_name(tensor->dtype));
    else if (geometry_elements(&tensor->geometry) != 1)
        ot_fail(FAIL_SHAPE, "the seed has the shape %s, not one element",
                SHAPE_OF(tensor->geometry));
    return tensor->storage ? optrace_reshape(seed, 0, NULL) : seed;
}

static optrace_tensor draw(int rank, const int64_t *shape, optrace_tensor seed)
{
    optrace_tensor key = key_of(seed);
    return ot_random_bits(key, ot_iota(rank, shape));
}

/* Takes as many low bits as the dtype holds exactly, so that no value rounds up to 1. */
static optrace_tensor unit_fraction(optrace_tensor bits, optrace_dtype dtype)
{
    if (!dtype_is_float(dtype)) {
        ot_fail_with_hint(FAIL_DTYPE, "for integers, use optrace_randint",
                          "it makes floats, not %s", ot_dtype_name(dtype));
        return (optrace_tensor){0};
    }
    int digits = dtype_digits(dtype);
    optrace_tensor whole =
        optrace_bitwise_and(bits, optrace_scalar_int((INT64_C(1) << digits) - 1));
    if (digits <= dtype_digits(OPTRACE_I32))
        whole = optrace_cast(whole, OPTRACE_I32);
    optrace_tensor real = optrace_cast(whole, dtype);
    return optrace_mul(real, optrace_scalar(ldexp(1, -digits)));
}

optrace_tensor ot_op_rand(optrace_dtype dtype, int rank, const int64_t *shape, optrace_tensor seed)
{
    return unit_fraction(draw(rank, shape, seed), dtype);
}

/* Box and Muller's method. One draw has bits enough for two f32 fractions, but not for two f64. */
optrace_tensor ot_op_randn(optrace_dtype dtype, int rank, const int64_t *shape, optrace_tensor seed)
{
    optrace_tensor key = key_of(seed);
    optrace_tensor counter = ot_iota(rank, shape);
    optrace_tensor bits = ot_random_bits(key, counter);
    optrace_tensor more_bits = dtype == OPTRACE_F64
                                   ? ot_random_bits(key, optrace_bitwise_not(counter))
                                   : optrace_bitwise_right_shift(bits, optrace_scalar_int(32));
    optrace_tensor fraction = unit_fraction(bits, dtype_computed(dtype));
    optrace_tensor logarithm = optrace_log(optrace_sub(optrace_scalar(1), fraction));
    optrace_tensor radius = optrace_sqrt(optrace_mul(logarithm, optrace_scalar(-2)));
    optrace_tensor turn = unit_fraction(more_bits, dtype_computed(dtype));
    optrace_tensor normal =
        optrace_mul(radius, optrace_cos(optrace_mul(turn, optrace_scalar(2 * M_PI))));
    return dtype_is_encoded(dtype) ? optrace_cast(normal, dtype) : normal;
}

static bool holds_exactly(optrace_dtype dtype, int64_t value)
{
    if (!dtype_is_float(dtype))
        return dtype_lowest(dtype) <= value && value <= dtype_highest(dtype);
    int64_t most = INT64_C(1) << dtype_digits(dtype);
    return -most <= value && value <= most;
}

/* Draws 63 bits whose remainder by `span` is uniform. The highest values would favour low
 * remainders, so those are drawn again, until the chance that one is left is negligible. */
static optrace_tensor draw_for_span(int rank, const int64_t *shape, optrace_tensor seed,
                                    int64_t span)
{
    optrace_tensor key = key_of(seed), counter = ot_iota(rank, shape);
    optrace_tensor mask = optrace_scalar_int(INT64_MAX);
    optrace_tensor bits = optrace_bitwise_and(ot_random_bits(key, counter), mask);
    int64_t unfair = (int64_t)((UINT64_C(1) << 63) % (uint64_t)span);
    double chance = ldexp((double)unfair, -63);
    for (int64_t draws = 1; pow(chance, (double)draws) > 0x1p-30; draws++) {
        optrace_tensor unused = optrace_add(counter, optrace_scalar_int(draws * MAX_ELEMENTS));
        optrace_tensor again = optrace_bitwise_and(ot_random_bits(key, unused), mask);
        bits = optrace_where(optrace_gt(bits, optrace_scalar_int(INT64_MAX - unfair)), again, bits);
    }
    return bits;
}

optrace_tensor ot_op_randint(optrace_dtype dtype, int rank, const int64_t *shape, int64_t low,
                             int64_t high, optrace_tensor seed)
{
    int64_t span = 0;
    if (low >= high || __builtin_sub_overflow(high, low, &span) || !holds_exactly(dtype, low) ||
        !holds_exactly(dtype, high - 1)) {
        ot_fail_with_hint(
            FAIL_RANGE,
            "low must be below high by less than 2^63, and the dtype must hold both ends",
            "%s cannot be drawn from %" PRId64 " up to %" PRId64, ot_dtype_name(dtype), low, high);
        return (optrace_tensor){0};
    }
    optrace_tensor bits = draw_for_span(rank, shape, seed, span);
    optrace_tensor above_low = optrace_fmod(bits, optrace_scalar_int(span));
    return optrace_cast(optrace_add(above_low, optrace_scalar_int(low)), dtype);
}

/* The arguments with which a factory makes a tensor like this one. */
#define LIKE(a) \
    tensor_nominal_dtype(tensor_of(a)), tensor_of(a)->geometry.rank, tensor_of(a)->geometry.shape

optrace_tensor ot_op_empty_like(optrace_tensor a)
{
    return optrace_empty(LIKE(a));
}

optrace_tensor ot_op_full_like(optrace_tensor a, double value)
{
    return ot_op_full(LIKE(a), value);
}

optrace_tensor ot_op_zeros_like(optrace_tensor a)
{
    return ot_op_zeros(LIKE(a));
}

optrace_tensor ot_op_ones_like(optrace_tensor a)
{
    return ot_op_ones(LIKE(a));
}

optrace_tensor ot_op_rand_like(optrace_tensor a, optrace_tensor seed)
{
    return ot_op_rand(LIKE(a), seed);
}

optrace_tensor ot_op_randn_like(optrace_tensor a, optrace_tensor seed)
{
    return ot_op_randn(LIKE(a), seed);
}

/* The Gumbel-max method: each position waits an exponential time, divided by its weight, and the
 * first wins. An unlikely one needs a very short time, so those take all the bits of the draw. */
optrace_tensor ot_op_categorical(optrace_tensor logits, int axis, optrace_tensor seed)
{
    const struct tensor *tensor = tensor_of(logits);
    optrace_dtype dtype = dtype_computed(tensor_nominal_dtype(tensor));
    if (!dtype_is_float(dtype))
        ot_fail(FAIL_DTYPE, "it needs floats, not %s", ot_dtype_name(dtype));
    optrace_tensor bits = draw(tensor->geometry.rank, tensor->geometry.shape, seed);
    optrace_tensor odd = optrace_bitwise_or(
        optrace_bitwise_and(bits, optrace_scalar_int(INT64_MAX)), optrace_scalar_int(1));
    optrace_tensor fraction = optrace_mul(optrace_cast(odd, dtype), optrace_scalar(0x1p-63));
    fraction = optrace_minimum(fraction, optrace_scalar(1 - ldexp(1, -dtype_digits(dtype))));
    optrace_tensor time = optrace_neg(optrace_log1p(optrace_neg(fraction)));
    logits = optrace_cast(logits, dtype);
    /* Far from zero, the noise would be rounded away. */
    optrace_tensor top = optrace_amax(logits, axis);
    logits = optrace_sub(logits, optrace_where(optrace_isfinite(top), top, optrace_scalar(0)));
    return optrace_argmax(optrace_sub(logits, optrace_log(time)), axis);
}
