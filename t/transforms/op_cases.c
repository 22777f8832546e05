/* Every op's derivative and batching rule. By default a sample of the cases get the check of their
 * gradient, and a few of those another; OPTRACE_TEST_ALL=1 gives all the checks to all. An argument
 * picks the cases whose names contain it. */
#include "transforms/trial.h"

#include "support/f64.h"

#include <string.h>

#define N(value) optrace_scalar(value)

/* Whole numbers below `limit`, some of them repeated. */
static optrace_tensor indices(int64_t limit, int rank, const int64_t *shape)
{
    return optrace_randint(OPTRACE_I64, rank, shape, 0, limit, optrace_scalar_int(7));
}

/* They follow the values, so each example of a batch has its own. */
static optrace_tensor indices_from(optrace_tensor x, int64_t limit)
{
    return optrace_remainder(optrace_cast(optrace_mul(x, N(10)), OPTRACE_I64),
                             optrace_scalar_int(limit));
}

static optrace_tensor written(optrace_tensor whole, optrace_tensor part, optrace_tensor source)
{
    optrace_copy(part, source);
    return whole;
}

static optrace_tensor write_into_slice(const optrace_tensor *x)
{
    optrace_tensor y = optrace_mul(x[0], x[0]);
    return written(y, optrace_slice(y, 1, 1, 5, 2), optrace_sin(x[1]));
}

static optrace_tensor write_into_constant(const optrace_tensor *x)
{
    optrace_tensor y = optrace_ones(OPTRACE_F64, SHAPE(4, 3)), across = optrace_transpose(y, 0, 1);
    optrace_copy(optrace_narrow(y, 0, 1, 2), x[0]);
    optrace_copy(optrace_select(y, 1, 2), x[1]);
    optrace_fill(optrace_select(y, 0, 2), 3);
    return optrace_square(across);
}

static optrace_tensor shift_in_place(const optrace_tensor *x)
{
    optrace_tensor y = optrace_clone(x[0]);
    for (int round = 0; round < 2; round++) {
        optrace_copy(optrace_narrow(y, 0, 1, 5), optrace_narrow(y, 0, 0, 5));
        optrace_tensor inner = optrace_narrow(y, 0, 1, 4);
        optrace_copy(inner,
                     optrace_add(inner, optrace_sin(optrace_clone(optrace_narrow(y, 0, 2, 4)))));
    }
    return y;
}

static optrace_tensor five_points(optrace_tensor u)
{
    optrace_tensor sum = N(0);
    for (int k = 0; k < 5; k++) {
        optrace_tensor rows = optrace_narrow(u, 0, (int[]){1, 0, 2, 1, 1}[k], 5);
        sum = optrace_add(optrace_mul(sum, N(0.5)),
                          optrace_narrow(rows, 1, (int[]){1, 1, 1, 0, 2}[k], 6));
    }
    return optrace_square(sum);
}

static void loads(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    optrace_expr left =
        optrace_expr_load_shifted(in[0], 2, (int64_t[]){1, -1}, optrace_expr_sin(in[0]));
    optrace_expr row = optrace_expr_index(0), column = optrace_expr_index(1);
    optrace_expr table = optrace_expr_load(in[1], 1, &row);
    optrace_expr beyond = optrace_expr_add(row, column);
    optrace_expr masked = optrace_expr_load_masked(
        in[1], 1, &beyond, optrace_expr_lt(beyond, optrace_expr_size(in[1], 0)), left);
    out[0] = optrace_expr_mul(optrace_expr_add(left, table), masked);
}

static optrace_tensor formula(const optrace_tensor *x)
{
    optrace_tensor result;
    optrace_pointwise(loads, 2, x, 1, &result, NULL);
    return result;
}

/* A complex product. */
static void multiply(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_sub(optrace_expr_mul(in[0], in[2]), optrace_expr_mul(in[1], in[3]));
    out[1] = optrace_expr_add(optrace_expr_mul(in[0], in[3]), optrace_expr_mul(in[1], in[2]));
}

static optrace_tensor reduced(const optrace_tensor *x)
{
    optrace_tensor parts[2];
    optrace_reduce(NULL, multiply, 1, 2, x, 2, parts, NULL);
    return optrace_add(parts[0], optrace_square(parts[1]));
}

static optrace_tensor largest_two(optrace_tensor x)
{
    optrace_tensor values, positions;
    optrace_topk(x, 2, -1, &values, &positions);
    return values;
}

#define UNARY(op, low, high) CASE(op, "5", low, high, optrace_##op(x[0]))
#define BINARY(op, low, high) CASE(op, "2x3, 3", low, high, optrace_##op(x[0], x[1]))
#define ALONG(op) CASE(op, "3x4", -2, 2, optrace_##op(x[0], 1))

#define CASE(name, shapes, low, high, result)                                      \
    static optrace_tensor case_##name(const optrace_tensor *x, const void *config) \
    {                                                                              \
        (void)config;                                                              \
        return result;                                                             \
    }
#include "transforms/op_cases.def"
#undef CASE

static const struct subject cases[] = {
#define CASE(name, shapes, low, high, result) {#name, case_##name, shapes, low, high, NULL},
#include "transforms/op_cases.def"
};

int main(int argc, char **argv)
{
    enum { GROUP = 16, SAMPLE_STEP = 7 };
    start_on_device();
    if (runnable_dtype(OPTRACE_F64) != OPTRACE_F64) {
        tap_skip("central differences need f64");
        return tap_done();
    }
    struct subject group[GROUP];
    unsigned checks[GROUP];
    int count = 0;
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        if (argc > 1 ? strstr(cases[i].name, argv[1]) != NULL
                     : tests_all() || i % SAMPLE_STEP == 0) {
            checks[count] =
                tests_all() || argc > 1 ? ALL_CHECKS : REVERSE | (1U << i % 24 & ALL_CHECKS);
            group[count++] = cases[i];
        }
        if (count == GROUP || (count && i + 1 == LIST_LENGTH(cases))) {
            try_subjects(count, group, checks, (uint64_t)i);
            count = 0;
        }
    }
    return tap_done();
}
