/* The random ops have the right range and moments, and depend on seed and position alone.
 * Seeds are fixed, and each limit is five standard errors. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "programs/check.h"
#include "support/f64.h"
#include "support/tap.h"

enum { DRAWS = 100003 };

static const int64_t shape[] = {DRAWS};

struct sample {
    double values[DRAWS];
};

static struct sample first, second;

static void fetch(struct sample *sample, optrace_tensor t)
{
    optrace_dtype dtype = optrace_dtype_of(t);
    void *host = ref_allocate(DRAWS, ref_dtypes[dtype].bytes);
    optrace_read(t, host, DRAWS * ref_dtypes[dtype].bytes);
    for (int i = 0; i < DRAWS; i++)
        sample->values[i] = ref_convert(ref_load(host, i, dtype), dtype, OPTRACE_F64).low;
    free(host);
}

static bool lies_in(const struct sample *sample, double low, double high)
{
    for (int i = 0; i < DRAWS; i++)
        if (!(sample->values[i] >= low && sample->values[i] < high))
            return false;
    return true;
}

static bool has_moment(const struct sample *sample, int power, double wanted, double variance)
{
    double sum = 0;
    for (int i = 0; i < DRAWS; i++)
        sum += pow(sample->values[i], power);
    bool close = fabs((sum / DRAWS) - wanted) < 5 * sqrt(variance / DRAWS);
    if (!close)
        tap_note("moment %d is %g, not %g", power, sum / DRAWS, wanted);
    return close;
}

/* For uniform numbers from 0 to 1. */
static bool are_unrelated(const struct sample *a, const struct sample *b, int lag)
{
    double sum = 0;
    for (int i = 0; i + lag < DRAWS; i++)
        sum += (a->values[i] - 0.5) * (b->values[i + lag] - 0.5) * 12;
    return fabs(sum) < 5 * sqrt(DRAWS);
}

static bool are_equal(const struct sample *a, const struct sample *b)
{
    for (int i = 0; i < DRAWS; i++)
        if (a->values[i] != b->values[i])
            return false;
    return true;
}

static optrace_tensor uniform(optrace_dtype dtype, int64_t seed)
{
    return optrace_rand(dtype, 1, shape, optrace_scalar_int(seed));
}

static void test_floats(optrace_dtype dtype)
{
    fetch(&first, uniform(dtype, 1));
    tap_ok(lies_in(&first, 0, 1) && has_moment(&first, 1, 0.5, 1.0 / 12) &&
               has_moment(&first, 2, 1.0 / 3, 4.0 / 45) && are_unrelated(&first, &first, 1),
           "rand in %s is uniform, and below 1", ref_dtypes[dtype].name);
    fetch(&first, optrace_randn(dtype, 1, shape, optrace_scalar_int(2)));
    tap_ok(lies_in(&first, -7, 7) && has_moment(&first, 1, 0, 1) && has_moment(&first, 2, 1, 2) &&
               has_moment(&first, 3, 0, 15) && has_moment(&first, 4, 3, 96),
           "randn in %s is normal", ref_dtypes[dtype].name);
}

/* Splits the range into equal bins, which must fill evenly. */
static void test_integers(optrace_dtype dtype, int64_t low, int64_t high, int bins)
{
    fetch(&first, optrace_randint(dtype, 1, shape, low, high, optrace_scalar_int(3)));
    bool even = lies_in(&first, (double)low, (double)high);
    double width = ((double)high - (double)low) / bins;
    for (int bin = 0; bin < bins; bin++) {
        double hits = 0;
        for (int i = 0; i < DRAWS; i++)
            hits += floor((first.values[i] - (double)low) / width) == bin;
        even = even && fabs(hits - ((double)DRAWS / bins)) < 5 * sqrt((double)DRAWS / bins);
    }
    tap_ok(even, "randint in %s is uniform from %g to %g", ref_dtypes[dtype].name, (double)low,
           (double)high);
}

static void test_seeds(void)
{
    fetch(&first, uniform(OPTRACE_F32, 5));
    fetch(&second, uniform(OPTRACE_F32, 6));
    tap_ok(are_unrelated(&first, &second, 0) && are_unrelated(&first, &second, 1) &&
               are_unrelated(&second, &first, 1),
           "neighbouring seeds give unrelated numbers");
    fetch(&second, uniform(OPTRACE_F32, 5 + (INT64_C(1) << 32)));
    tap_ok(are_unrelated(&first, &second, 0), "the upper half of a seed counts");

    const int64_t one[] = {1};
    fetch(&second, optrace_rand(OPTRACE_F32, 1, shape, optrace_full(OPTRACE_I32, 1, one, 5)));
    tap_ok(are_equal(&first, &second), "a seed in a tensor gives what the scalar gives");

    const int64_t grid[] = {400, 301};
    optrace_tensor larger = optrace_rand(OPTRACE_F32, 2, grid, optrace_scalar_int(5));
    fetch(&second, optrace_narrow(optrace_flatten(larger), 0, 0, DRAWS));
    tap_ok(are_equal(&first, &second), "a number depends on its position, and not on the shape");

    for (int seed = 4; seed <= 5; seed++) {
        optrace_scope trace = optrace_enter_trace("draw");
        optrace_tensor drawn = optrace_keep(uniform(OPTRACE_F32, seed));
        optrace_exit(trace);
        fetch(&second, drawn);
    }
    tap_ok(are_equal(&first, &second), "a replay with a new seed gives what an eager call gives");
}

static void test_likes(void)
{
    optrace_tensor model = optrace_empty(OPTRACE_F16, 1, shape), seed = optrace_scalar_int(2);
    fetch(&first, optrace_rand_like(model, seed));
    fetch(&second, uniform(OPTRACE_F16, 2));
    bool right = are_equal(&first, &second);
    fetch(&first, optrace_randn_like(model, seed));
    fetch(&second, optrace_randn(OPTRACE_F16, 1, shape, seed));
    right = right && are_equal(&first, &second);
    optrace_tensor constants[] = {optrace_zeros_like(model), optrace_ones_like(model),
                                  optrace_full_like(model, 2)};
    for (int i = 0; i < COUNT(constants); i++) {
        fetch(&first, constants[i]);
        right = right && lies_in(&first, i, i + 1e-6);
    }
    optrace_tensor empty = optrace_empty_like(model);
    tap_ok(right && optrace_dtype_of(empty) == OPTRACE_F16 && optrace_numel(empty) == DRAWS,
           "the _like factories take their dtype and shape from a tensor");
}

static void test_categorical(void)
{
    static const float logits[] = {100, -INFINITY, 102, 96, 100.5F, 60};
    optrace_tensor row = optrace_empty(OPTRACE_F32, 1, (int64_t[]){COUNT(logits)});
    optrace_write(row, logits, sizeof logits);
    optrace_tensor rows = optrace_expand(row, 2, (int64_t[]){DRAWS, COUNT(logits)});
    fetch(&first, optrace_categorical(rows, -1, optrace_scalar_int(4)));
    double total = 0;
    for (int i = 0; i < COUNT(logits); i++)
        total += exp((double)logits[i]);
    bool right = true;
    for (int i = 0; i < COUNT(logits); i++) {
        double hits = 0, wanted = DRAWS * exp((double)logits[i]) / total;
        for (int draw = 0; draw < DRAWS; draw++)
            hits += first.values[draw] == i;
        right = right && fabs(hits - wanted) <= 5 * sqrt(wanted);
    }
    tap_ok(right, "categorical draws each position as often as softmax says");

    optrace_write(row, (float[]){-1e9F, -INFINITY, -1e9F, -2e9F, -2e9F, -2e9F}, sizeof logits);
    fetch(&first, optrace_categorical(rows, -1, optrace_scalar_int(4)));
    int hits[COUNT(logits)] = {0};
    for (int draw = 0; draw < DRAWS; draw++)
        hits[(int)first.values[draw]]++;
    tap_ok(hits[0] + hits[2] == DRAWS && fabs(hits[0] - DRAWS / 2.0) <= 5 * sqrt(DRAWS / 4.0),
           "also where the logits are far from zero");
}

/* Threefry-2x32-20. The low half of each argument and of the result is its first word. */
static uint64_t threefry(uint64_t key, uint64_t counter)
{
    static const int turns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    const uint32_t schedule[] = {(uint32_t)key, (uint32_t)(key >> 32),
                                 (uint32_t)(key ^ (key >> 32) ^ 0x1bd11bda)};
    uint32_t x = (uint32_t)counter, y = (uint32_t)(counter >> 32);
    for (uint32_t group = 0; group <= 5; group++) {
        x += schedule[group % 3];
        y += schedule[(group + 1) % 3] + group;
        for (int i = 0; group < 5 && i < 4; i++) {
            int turn = turns[group % 2][i];
            x += y;
            y = ((y << turn) | (y >> (32 - turn))) ^ x;
        }
    }
    return (uint64_t)y << 32 | x;
}

/* This is what makes a seed mean the same numbers on every device. */
static void test_generator(void)
{
    tap_ok(threefry(0, 0) == UINT64_C(0x99ba4efe6b200159),
           "this test's Threefry gives the published answer for a zero key and counter");
    const int64_t seed = -INT64_C(0x123456789abcdef);
    optrace_dtype dtype = runnable_dtype(OPTRACE_F64);
    int digits = dtype == OPTRACE_F64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    fetch(&first, uniform(dtype, seed));
    for (int i = 0; i < DRAWS; i++) {
        uint64_t bits = threefry((uint64_t)seed, (uint64_t)i) % (UINT64_C(1) << digits);
        second.values[i] = ldexp((double)bits, -digits);
    }
    tap_ok(are_equal(&first, &second), "rand takes the low bits of Threefry of seed and position");
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    optrace_scope arena = optrace_enter_arena();
    test_floats(OPTRACE_F32);
    test_floats(runnable_dtype(OPTRACE_F64));
    test_floats(OPTRACE_F16);
    test_integers(OPTRACE_I8, -3, 4, 7);
    test_integers(OPTRACE_U8, 0, 256, 256);
    test_integers(OPTRACE_I64, -(INT64_C(1) << 40), INT64_C(1) << 41, 3);
    test_integers(OPTRACE_I64, 0, INT64_C(3) << 61, 3);
    test_seeds();
    test_likes();
    test_categorical();
    test_generator();
    optrace_exit(arena);
    if (!tap_ok(optrace_error() == NULL, "no call failed"))
        tap_note("%s", optrace_error()->message);
    return tap_done();
}
