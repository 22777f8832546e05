/* Products whose runs of elements overflow or underflow by themselves, against plain loops. */
#include "conformance/support.h"

#include <math.h>
#include <stdlib.h>

#include "support/random.h"

enum { MAX_LENGTH = 300001, ROWS = 4 };

static uint64_t seed = 1;
static double factors[ROWS * MAX_LENGTH], wanted[ROWS * MAX_LENGTH], got[ROWS * MAX_LENGTH];

static optrace_tensor upload(optrace_dtype dtype, int64_t rows, int64_t length,
                             const double *values)
{
    optrace_tensor t = optrace_empty(OPTRACE_F64, SHAPE(rows, length));
    optrace_write(t, values, (size_t)(rows * length) * sizeof *values);
    return optrace_cast(t, dtype);
}

static bool agrees(optrace_tensor t, int64_t count, const double *values, int64_t stride,
                   double tolerance)
{
    bool is_right =
        optrace_read(optrace_cast(t, OPTRACE_F64), got, (size_t)count * sizeof *got) == OPTRACE_OK;
    for (int64_t i = 0; i < count; i++) {
        double value = values[i * stride];
        is_right &= got[i] == value || fabs(got[i] / value - 1) < tolerance ||
                    (isnan(value) && isnan(got[i]));
    }
    return is_right;
}

/* The running product of each row stays in range, or else is 0 or infinite for good. All factors
 * are powers of two, so every order of multiplying is exact. */
static void make_rows(int64_t length, int reach)
{
    int exponent = 0;
    for (int64_t i = 0; i < length; i++) {
        int step = (int)random_between(&seed, exponent > 0 ? -reach : -reach - exponent,
                                       exponent < 0 ? reach : reach - exponent);
        exponent += step;
        factors[i] = ldexp(random_between(&seed, 0, 1) ? 1 : -1, step);
        factors[length + i] = ldexp(1, i % 4 == 0 || i % 4 == 3 ? -reach : reach);
        factors[2 * length + i] = i ? ldexp(1, reach) : 0;
        factors[3 * length + i] = i ? ldexp(1, -reach) : -INFINITY;
    }
    for (int64_t i = 0; i < ROWS * length; i++)
        wanted[i] = factors[i] * (i % length ? wanted[i - 1] : 1);
}

static void test_rows(optrace_dtype dtype, int64_t length, bool as_columns)
{
    make_rows(length, dtype == OPTRACE_F64 ? 1000 : dtype == OPTRACE_F16 ? 14 : 120);
    optrace_tensor x = upload(dtype, ROWS, length, factors);
    int axis = !as_columns;
    if (as_columns)
        x = optrace_contiguous(optrace_transpose(x, 0, 1));
    optrace_tensor running = optrace_transpose(optrace_cumprod(x, axis), axis, 1);
    expect(optrace_dtype_of(running) == dtype && agrees(running, ROWS * length, wanted, 1, 0) &&
               agrees(optrace_prod(x, axis), ROWS, wanted + length - 1, length, 0),
           "cumprod and prod of %d elements of dtype %d along axis %d", (int)length, dtype, axis);
}

static void test_ends_of_the_range(void)
{
    static const double ends[] = {0x1p-126, 0x1p127,  0x1p126,  4,
                                  0.25,     0x1p-126, 0x1p-126, 0x1p-126};
    static const double products[] = {0x1p-126, 2, 0x1p127, INFINITY, 0x1p127, 2, 0x1p-125, 0};
    optrace_tensor x = upload(OPTRACE_F32, 1, 8, ends);
    expect(agrees(optrace_cumprod(x, 1), 8, products, 1, 0), "only a true overflow gives infinity");
    x = upload(OPTRACE_F32, 1, 8, (const double[]){2, 0, 3, INFINITY, 1, 1, 1, 1});
    expect(
        agrees(optrace_cumprod(x, 1), 8, (const double[]){2, 0, 0, NAN, NAN, NAN, NAN, NAN}, 1, 0),
        "0 times an infinite element is still NaN");
    x = upload(OPTRACE_F32, 2, 2, (const double[]){1e30, 1e-30, 1e30, 1e-30});
    expect(agrees(optrace_prod_axes(optrace_transpose(x, 0, 1), 0, NULL), 1, (const double[]){1}, 1,
                  1e-6),
           "a product over several axes is one product");
}

static void test_gradient(void)
{
    static const double rows[] = {1e-30, 1e-5, 1e30, 1e30, 0, 1e30, 1e30, 1e30};
    static const double gradient[] = {INFINITY, 1e30, 1e-5, 1e-5, INFINITY, 0, 0, 0};
    optrace_tensor x = upload(OPTRACE_F32, 2, 4, rows), found;
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_backward(optrace_cumprod(x, 1), (optrace_tensor){0}, &found);
    expect(agrees(found, 8, gradient, 1, 1e-6),
           "the gradient overflows only where its true value does");
    optrace_exit(scope);
}

static optrace_expr count_call(const optrace_expr_call *call, void *count)
{
    ++*(int *)count;
    return optrace_expr_forward(call);
}

static void test_handlers(void)
{
    int count = 0;
    optrace_scope fake = optrace_enter_fake();
    optrace_scope handler = optrace_enter_expr_handler(count_call, &count);
    optrace_cumprod(optrace_empty(OPTRACE_F32, SHAPE(9)), 0);
    expect(count == 0 && !optrace_error(), "the program's handlers see nothing of it");
    optrace_exit(handler);
    optrace_exit(fake);
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_rows(OPTRACE_F32, 2001, false);
    test_ends_of_the_range();
    test_gradient();
    test_handlers();
    static const optrace_dtype dtypes[] = {OPTRACE_F32, OPTRACE_F64, OPTRACE_F16, OPTRACE_BF16};
    for (int i = 0; i < 8 && getenv("OPTRACE_TEST_ALL"); i++) {
        test_rows(dtypes[i / 2], i < 4 ? MAX_LENGTH : 500, i % 2);
        if (i < 4)
            test_rows(dtypes[i / 2], 7, i % 2);
    }
    optrace_exit(arena);
    return tap_done();
}
