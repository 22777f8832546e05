/* The data of a program: a function of its seed, the round, the statement and the position. */
#include <float.h>
#include <math.h>

#include "programs/program.h"
#include "support/random.h"

static struct ref_value exactly(double real, optrace_dtype dtype)
{
    struct ref_value value = ref_convert(ref_real(real), OPTRACE_F64, dtype);
    return ref_dtypes[dtype].is_float ? ref_real(value.low) : value;
}

static struct ref_value special(optrace_dtype dtype, int64_t which)
{
    static const double extremes[][3] = {[OPTRACE_F32] = {FLT_MAX, FLT_MIN, FLT_TRUE_MIN},
                                         [OPTRACE_F64] = {DBL_MAX, DBL_MIN, DBL_TRUE_MIN},
                                         [OPTRACE_F16] = {65504, 0x1p-14, 0x1p-24},
                                         [OPTRACE_BF16] = {0x1.fep127, 0x1p-126, 0x1p-133}};
    static const int64_t wholes[SPECIAL_VALUES] = {INT64_MIN,
                                                   INT64_MAX,
                                                   INT32_MIN,
                                                   INT32_MAX,
                                                   0,
                                                   1,
                                                   -1,
                                                   2,
                                                   -2,
                                                   3,
                                                   -3,
                                                   5,
                                                   -7,
                                                   7,
                                                   8,
                                                   31,
                                                   32,
                                                   33,
                                                   63,
                                                   64,
                                                   127,
                                                   128,
                                                   255,
                                                   256,
                                                   -128,
                                                   2049,
                                                   65520,
                                                   16777217,
                                                   INT64_MIN + 1,
                                                   INT64_C(1) << 32,
                                                   (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1};
    if (dtype == OPTRACE_BOOL)
        return ref_whole(which % 2, dtype);
    if (!ref_dtypes[dtype].is_float)
        return ref_whole(wholes[which], dtype);
    const double *extreme = extremes[dtype];
    const double reals[SPECIAL_VALUES] = {
        NAN,   INFINITY, -INFINITY, 0.0,        -0.0,        1,          -1,        0.5,
        -0.5,  2,        -2,        1.5,        2.5,         -3.5,       3,         -3,
        0.1,   -0.75,    1e-4,      -1e-7,      20.5,        -20,        88,        -100,
        300.5, 0x1p31,   -0x1p63,   extreme[0], -extreme[0], extreme[1], extreme[2]};
    return exactly(reals[which], dtype);
}

static struct ref_value small(optrace_dtype dtype, uint64_t *state)
{
    if (ref_dtypes[dtype].is_float)
        return ref_real((double)random_between(state, -12, 12) / 4);
    return ref_whole(
        random_between(state, dtype == OPTRACE_BOOL ? 0 : -5, dtype == OPTRACE_BOOL ? 1 : 9),
        dtype);
}

static struct ref_value rough(optrace_dtype dtype, uint64_t *state)
{
    static const double scales[] = {1, 1, 4, 12};
    if (dtype == OPTRACE_BOOL)
        return small(dtype, state);
    if (ref_dtypes[dtype].is_float) {
        double scale = scales[random_between(state, 0, 3)];
        return exactly(random_uniform(state, -scale, scale), dtype);
    }
    int64_t shift = random_between(state, 0, 63);
    return ref_whole((int64_t)random_bits(state) >> shift, dtype);
}

struct ref_value make_datum(const struct program *program, int number, int round,
                            optrace_dtype dtype, int64_t position)
{
    struct data data = program->statements[number].data;
    uint64_t state = (((program->seed * MAX_STATEMENTS) + (uint64_t)number) * 4) + (uint64_t)round;
    state = random_bits(&state) ^ (uint64_t)position;
    state = random_bits(&state);
    int64_t parameter = (int64_t)data.parameter;
    switch (data.kind) {
    case DATA_ROUGH:
        return rough(dtype, &state);
    case DATA_MIXED:
        return round % 2 ? rough(dtype, &state) : small(dtype, &state);
    case DATA_SPIKED:
        /* The first five special values are NaN, infinities, zeros and extreme integers. */
        if (random_between(&state, 1, parameter) == 1)
            return special(dtype, random_between(&state, 0, 4));
        return small(dtype, &state);
    case DATA_SPECIAL:
        return round % 2 ? rough(dtype, &state)
                         : special(dtype, position / parameter % SPECIAL_VALUES);
    case DATA_SIGNS:
        if (random_between(&state, 1, parameter) == 1)
            return exactly(2, dtype);
        return exactly(random_bits(&state) & 1 ? 1 : -1, dtype);
    case DATA_INDEX:
        return exactly((double)random_between(&state, 0, parameter - 1), dtype);
    case DATA_OFFSETS: {
        double share = ((double)position + random_uniform(&state, 0, 1)) /
                       (double)ref_count(program->statements[number].shape);
        share = (number + round) % 2 ? share : pow(share, 12);
        return exactly(fmin(floor(1.2 * share * data.parameter), data.parameter), dtype);
    }
    case DATA_GIVEN:
        return exactly(data.parameter, dtype);
    default:
        return small(dtype, &state);
    }
}

double fill_value(const struct program *program, int number, int round, optrace_dtype dtype)
{
    double value = make_datum(program, number, round, OPTRACE_F64, 0).low;
    return dtype == OPTRACE_U8 ? fabs(value) : value;
}

int64_t view_start(const struct statement *statement, int round, struct ref_shape shape)
{
    int64_t start = statement->integers[1];
    if (round != MIRRORED_ROUND)
        return start;
    int64_t size = shape.sizes[ref_axis(statement->integers[0], shape.rank)];
    int64_t length = statement->kind == DO_narrow ? statement->integers[2] : 1;
    return size - length - (start < 0 ? start + size : start);
}
