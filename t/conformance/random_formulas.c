/* Seeded random formulas against a plain C evaluation. Every value is a whole number that is small
 * enough for each dtype used, so the results must be exact.
 * Usage: random_formulas.test [FIRST_SEED COUNT] */
#include "conformance/support.h"
#include "support/f64.h"
#include "support/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RANK = 3, GRIDS = 2, TABLE = GRIDS, NUMBER, INPUTS, STEPS = 14, OUTPUTS = 3 };
enum { LARGEST_INPUT = 9, LARGEST_VALUE = 1 << 22 };

enum kind {
    INPUT,
    CONSTANT,
    INDEX,
    SHIFTED,
    CLAMPED,
    WRAPPED,
    MASKED,
    ADD,
    SUB,
    MUL,
    MAXIMUM,
    CHOOSE,
    KINDS
};

struct step {
    enum kind kind;
    int input, axis, operands[3];
    int64_t numbers[RANK];
    double bound;
};

struct array {
    int64_t shape[RANK];
    double *values;
};

struct program {
    int64_t shape[RANK];
    struct array inputs[INPUTS];
    struct step steps[STEPS];
    int reduced_axis; /* or -1 */
    bool is_traced;
};

static int64_t elements_of(const int64_t *shape)
{
    return shape[0] * shape[1] * shape[2];
}

/* ---- The program ---- */

static struct step random_step(uint64_t *seed, const struct program *program, int count)
{
    struct step step = {.kind = (enum kind)random_between(seed, 0, count < 3 ? INDEX : KINDS - 1),
                        .input = (int)random_between(seed, 0, GRIDS - 1),
                        .axis = (int)random_between(seed, 0, RANK - 1)};
    double bounds[3] = {0};
    for (int k = 0; k < 3; k++) {
        step.numbers[k] = random_between(seed, -2, 2) * (random_between(seed, 0, 7) ? 1 : 9);
        step.operands[k] =
            (int)random_between(seed, count > 5 ? count - 5 : 0, count ? count - 1 : 0);
        bounds[k] = program->steps[step.operands[k]].bound;
    }
    if (step.kind == INPUT && random_between(seed, 0, 3) == 0)
        step.input = NUMBER;
    step.bound = step.kind == INDEX ? (double)program->shape[step.axis]
                 : step.kind == MUL ? bounds[0] * bounds[1]
                                    : 2 * LARGEST_INPUT +
                                          (step.kind > INDEX) * (bounds[0] + bounds[1] + bounds[2]);
    return step;
}

static struct array random_array(uint64_t *seed, const int64_t *shape)
{
    struct array array = {{shape[0], shape[1], shape[2]},
                          calloc((size_t)elements_of(shape), sizeof(double))};
    for (int64_t i = 0; i < elements_of(shape); i++)
        array.values[i] = (double)random_between(seed, 0, LARGEST_INPUT);
    return array;
}

static struct program random_program(uint64_t *seed)
{
    static const int64_t shapes[][RANK] = {{1, 1, 83},    {1, 9, 100},    {3, 5, 32},
                                           {2, 37, 3},    {70, 1, 20},    {1, 1, 1},
                                           {1, 20, 4200}, {1, 1, 278529}, {1, 9000, 33}};
    struct program program = {.reduced_axis = (int)random_between(seed, -2, RANK - 1),
                              .is_traced = random_between(seed, 0, 1)};
    memcpy(program.shape, shapes[random_between(seed, 0, LIST_LENGTH(shapes) - 1)],
           sizeof program.shape);
    for (int input = 0; input < INPUTS; input++) {
        int64_t shape[RANK];
        for (int axis = 0; axis < RANK; axis++) {
            bool is_single = input == NUMBER || (input == 1 && random_between(seed, 0, 3) == 0);
            shape[axis] = is_single        ? 1
                          : input == TABLE ? random_between(seed, 1, 40)
                                           : program.shape[axis];
        }
        program.inputs[input] = random_array(seed, shape);
    }
    for (int i = 0; i < STEPS; i++) {
        do
            program.steps[i] = random_step(seed, &program, i);
        while (program.steps[i].bound > LARGEST_VALUE);
    }
    return program;
}

/* ---- In plain C ---- */

static double element(const struct array *array, const int64_t *at)
{
    int64_t offset = 0;
    for (int axis = 0; axis < RANK; axis++)
        offset = offset * array->shape[axis] + (array->shape[axis] == 1 ? 0 : at[axis]);
    return array->values[offset];
}

static double loaded(const struct program *program, const struct step *step,
                     const int64_t *position, const double *operands)
{
    const struct array *array = &program->inputs[step->kind > CLAMPED ? TABLE : step->input];
    int64_t at[RANK];
    bool is_inside = true;
    for (int axis = 0; axis < RANK; axis++) {
        int64_t size = step->kind == SHIFTED ? program->shape[axis] : array->shape[axis];
        at[axis] = position[axis] + step->numbers[axis];
        if (step->kind > CLAMPED && axis == step->axis)
            at[axis] = (int64_t)operands[0];
        if (step->kind == CLAMPED)
            at[axis] = at[axis] < 0 ? 0 : at[axis] < size ? at[axis] : size - 1;
        if (step->kind == WRAPPED)
            at[axis] = (at[axis] % size + size) % size;
        is_inside &= at[axis] >= 0 && at[axis] < size;
    }
    return is_inside ? element(array, at) : operands[1];
}

static double step_value(const struct program *program, const struct step *step,
                         const int64_t *position, const double *values)
{
    double a = values[step->operands[0]], b = values[step->operands[1]];
    switch (step->kind) {
    case INPUT:
        return element(&program->inputs[step->input], position);
    case CONSTANT:
        return (double)step->numbers[0];
    case INDEX:
        return (double)position[step->axis];
    case ADD:
        return a + b;
    case SUB:
        return a - b;
    case MUL:
        return a * b;
    case MAXIMUM:
        return fmax(a, b);
    case CHOOSE:
        return a < b ? values[step->operands[2]] : b;
    default:
        return loaded(program, step, position, (double[]){a, b});
    }
}

/* The outputs are the last steps. Reduced, they are a sum, a maximum and its first position. */
static void evaluate(const struct program *program, double *const *outputs)
{
    const int64_t *shape = program->shape;
    int axis = program->reduced_axis;
    for (int64_t flat = 0; flat < elements_of(shape); flat++) {
        int64_t position[RANK] = {flat / shape[2] / shape[1], flat / shape[2] % shape[1],
                                  flat % shape[2]},
                row = 0;
        double values[STEPS] = {0}, *last = values + STEPS - OUTPUTS;
        for (int i = 0; i < STEPS; i++)
            values[i] = step_value(program, &program->steps[i], position, values);
        for (int other = 0; other < RANK; other++)
            row = other == axis ? row : row * shape[other] + position[other];
        if (axis < 0) {
            for (int i = 0; i < OUTPUTS; i++)
                outputs[i][flat] = last[i];
            continue;
        }
        outputs[0][row] += last[0];
        if (position[axis] == 0 || last[1] > outputs[1][row]) {
            outputs[1][row] = last[1];
            outputs[2][row] = (double)position[axis];
        }
    }
}

/* ---- As a formula ---- */

static optrace_expr whole(optrace_expr value)
{
    return optrace_expr_cast(value, OPTRACE_I64);
}

static optrace_expr load_expr(const struct step *step, const optrace_expr *in, optrace_expr a,
                              optrace_expr b)
{
    optrace_expr input = in[step->kind > CLAMPED ? TABLE : step->input], at[RANK];
    optrace_expr zero = optrace_expr_const_int(0), one = optrace_expr_const_int(1);
    optrace_expr is_inside = optrace_expr_eq(zero, zero);
    for (int axis = 0; axis < RANK; axis++) {
        optrace_expr size = optrace_expr_size(input, axis), index = optrace_expr_index(axis);
        at[axis] = optrace_expr_add(index, optrace_expr_const_int(step->numbers[axis]));
        if (step->kind > CLAMPED && axis == step->axis)
            at[axis] = optrace_expr_cast(a, OPTRACE_I32);
        if (step->kind == CLAMPED)
            at[axis] = optrace_expr_clamp(at[axis], zero, optrace_expr_sub(size, one));
        if (step->kind == WRAPPED)
            at[axis] = optrace_expr_remainder(at[axis], size);
        is_inside = optrace_expr_logical_and(is_inside, optrace_expr_ge(at[axis], zero));
        is_inside = optrace_expr_logical_and(is_inside, optrace_expr_lt(at[axis], size));
    }
    return step->kind == MASKED ? optrace_expr_load_masked(input, RANK, at, is_inside, b)
                                : optrace_expr_load(input, RANK, at);
}

/* Only f32 and wider dtypes hold every value, so a narrow input is widened once it is read. */
static optrace_expr step_expr(const struct step *step, const optrace_expr *in,
                              const optrace_expr *values)
{
    optrace_expr a = values[step->operands[0]], b = values[step->operands[1]];
    optrace_dtype wide = step->numbers[0] % 2 ? OPTRACE_F32 : OPTRACE_I32;
    switch (step->kind) {
    case INPUT:
        return optrace_expr_cast(in[step->input], wide);
    case CONSTANT:
        return optrace_expr_const((double)step->numbers[0]);
    case INDEX:
        return optrace_expr_index(step->axis - RANK);
    case SHIFTED:
        return optrace_expr_load_shifted(in[step->input], RANK, step->numbers,
                                         optrace_expr_cast(b, OPTRACE_F32));
    case ADD:
        return optrace_expr_add(a, b);
    case SUB:
        return optrace_expr_sub(a, b);
    case MUL:
        return optrace_expr_mul(a, b);
    case MAXIMUM:
        return optrace_expr_maximum(a, b);
    case CHOOSE:
        return optrace_expr_where(optrace_expr_lt(a, b), values[step->operands[2]], b);
    default:
        return optrace_expr_cast(load_expr(step, in, a, optrace_expr_cast(b, OPTRACE_F32)), wide);
    }
}

static void formula(const optrace_expr *in, optrace_expr *out, const void *config)
{
    const struct program *program = config;
    optrace_expr values[STEPS] = {0};
    for (int i = 0; i < STEPS; i++)
        values[i] = step_expr(&program->steps[i], in, values);
    memcpy(out, values + STEPS - OUTPUTS, OUTPUTS * sizeof *out);
    /* Even if no step reads it, the table must not count towards the shape. */
    optrace_expr first = optrace_expr_const_int(0);
    optrace_expr_load(in[TABLE], RANK, (optrace_expr[]){first, first, first});
    if (program->reduced_axis >= 0) {
        out[0] = whole(out[0]);
        out[2] = optrace_expr_index(program->reduced_axis);
    }
}

static void combine(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    const optrace_expr *a = in, *b = in + OUTPUTS;
    optrace_expr is_tied = optrace_expr_eq(a[1], b[1]), is_earlier = optrace_expr_lt(b[2], a[2]);
    optrace_expr b_wins = optrace_expr_where(is_tied, is_earlier, optrace_expr_gt(b[1], a[1]));
    out[0] = optrace_expr_add(a[0], b[0]);
    out[1] = optrace_expr_where(b_wins, b[1], a[1]);
    out[2] = optrace_expr_where(b_wins, b[2], a[2]);
}

/* The tensor has a random dtype, and may be transposed or have gaps. */
static optrace_tensor tensor_of(uint64_t *seed, const struct array *array)
{
    static const optrace_dtype dtypes[] = {OPTRACE_F32, OPTRACE_F32, OPTRACE_F64,  OPTRACE_F16,
                                           OPTRACE_I32, OPTRACE_U8,  OPTRACE_BF16, OPTRACE_I8};
    const int64_t *shape = array->shape;
    optrace_dtype dtype = runnable_dtype(dtypes[random_between(seed, 0, LIST_LENGTH(dtypes) - 1)]);
    size_t count = (size_t)elements_of(shape);
    float *singles = calloc(count, sizeof *singles);
    for (size_t i = 0; i < count; i++)
        singles[i] = (float)array->values[i];
    optrace_tensor values = optrace_empty(OPTRACE_F32, RANK, shape), t;
    optrace_write(values, singles, count * sizeof *singles);
    free(singles);
    switch (random_between(seed, 0, 4)) {
    case 0:
        t = optrace_transpose(optrace_empty(dtype, SHAPE(shape[0], shape[2], shape[1])), 1, 2);
        break;
    case 1:
        t = optrace_empty(dtype, SHAPE(shape[0], shape[1], 2 * shape[2] + 1));
        t = optrace_slice(t, 2, 1, 2 * shape[2] + 1, 2);
        break;
    default:
        t = optrace_empty(dtype, RANK, shape);
    }
    optrace_copy(t, values);
    return t;
}

static bool matches(optrace_tensor result, const double *wanted, int64_t count)
{
    float *got = calloc((size_t)count, sizeof *got);
    bool ok = optrace_read(result, got, (size_t)count * sizeof *got) == OPTRACE_OK;
    for (int64_t i = 0; ok && i < count; i++) {
        ok = got[i] == wanted[i];
        if (!ok)
            tap_note("element %lld is %g, not %g", (long long)i, got[i], wanted[i]);
    }
    free(got);
    return ok;
}

static bool agrees(uint64_t seed)
{
    struct program program = random_program(&seed);
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor inputs[INPUTS], results[OUTPUTS];
    /* One plan makes all the inputs. */
    optrace_scope trace = optrace_enter_trace("inputs");
    for (int i = 0; i < NUMBER; i++)
        inputs[i] = optrace_keep(tensor_of(&seed, &program.inputs[i]));
    optrace_exit(trace);
    inputs[NUMBER] = optrace_scalar(program.inputs[NUMBER].values[0]);

    int axis = program.reduced_axis;
    trace = program.is_traced ? optrace_enter_trace("formula") : optrace_enter_arena();
    if (axis < 0)
        optrace_pointwise(formula, INPUTS, inputs, OUTPUTS, results, &program);
    else
        optrace_reduce(formula, combine, axis, INPUTS, inputs, OUTPUTS, results, &program);
    for (int i = 0; i < OUTPUTS; i++)
        results[i] = optrace_keep(optrace_cast(results[i], OPTRACE_F32));
    optrace_exit(trace);

    int64_t count = elements_of(program.shape) / (axis < 0 ? 1 : program.shape[axis]);
    double *wanted = calloc((size_t)count * OUTPUTS, sizeof *wanted);
    evaluate(&program, (double *[]){wanted, wanted + count, wanted + 2 * count});
    bool ok = true;
    for (int i = 0; i < OUTPUTS; i++)
        ok &= matches(results[i], wanted + i * count, count);
    optrace_exit(arena);
    free(wanted);
    for (int i = 0; i < INPUTS; i++)
        free(program.inputs[i].values);
    return ok;
}

int main(int argc, char **argv)
{
    start_on_device();
    runnable_dtype(OPTRACE_F64); /* asks the device, outside any trace */
    unsigned long first = argc == 3 ? strtoul(argv[1], NULL, 10) : 1;
    unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 5;
    for (unsigned long seed = first; seed < first + count; seed++)
        expect(agrees(seed), "the formula of seed %lu", seed);
    return tap_done();
}
