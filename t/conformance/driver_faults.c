/* Programs whose kernels some driver gets wrong, unless they are generated with care. */
#include "conformance/support.h"

#include <math.h>
#include <string.h>

static void test_short_softmax(void)
{
    optrace_tensor x = optrace_arange(OPTRACE_F32, 0, 4, 1);
    optrace_scope trace = optrace_enter_trace("softmax");
    optrace_tensor e = optrace_exp(optrace_sub(x, optrace_amax(x, 0)));
    optrace_tensor y = optrace_keep(optrace_div(e, optrace_sum(e, 0)));
    optrace_exit(trace);
    float got[4] = {0};
    optrace_read(y, got, sizeof got);
    expect(fabs(got[3] - exp(3) / (1 + exp(1) + exp(2) + exp(3))) < 1e-6,
           "a row shorter than a vector gives the README's softmax");
}

static void test_widened_ints(void)
{
    enum { COUNT = 5 };
    const int32_t values[COUNT] = {INT32_MIN, -7, 0, 1, INT32_MAX};
    optrace_tensor narrow = optrace_empty(OPTRACE_I32, SHAPE(COUNT));
    optrace_write(narrow, values, sizeof values);
    optrace_scope trace = optrace_enter_trace("widened");
    optrace_tensor wide = optrace_cast(narrow, OPTRACE_I64);
    optrace_tensor sign = optrace_keep(optrace_sign(wide));
    optrace_tensor size = optrace_keep(optrace_abs(wide));
    optrace_exit(trace);
    int64_t signs[COUNT] = {0}, sizes[COUNT] = {0};
    optrace_read(sign, signs, sizeof signs);
    optrace_read(size, sizes, sizeof sizes);
    bool right = true;
    for (int i = 0; i < COUNT; i++)
        right &= signs[i] == (values[i] > 0) - (values[i] < 0) && sizes[i] == signs[i] * values[i];
    expect(right, "an i32 that is cast to i64 keeps its sign in comparisons");
}

static bool is_refused_for_loops(void)
{
    return optrace_error() && strstr(optrace_error()->message, "65,535 iterations") &&
           took_error("device_failed");
}

/* It comes last, because the device may be of no use afterwards. */
static void test_long_loop(void)
{
    enum { DEPTH = 1 << 21 };
    optrace_tensor one = optrace_ones(OPTRACE_F32, SHAPE(1, 1));
    optrace_tensor product =
        optrace_matmul(optrace_expand(one, SHAPE(2, DEPTH)), optrace_expand(one, SHAPE(DEPTH, 2)));
    float got[4] = {0};
    if (optrace_read(product, got, sizeof got) == OPTRACE_OK) {
        expect(got[0] == DEPTH && got[3] == DEPTH, "a very long loop runs to its end");
        return;
    }
    expect(is_refused_for_loops(), "a loop that the driver ends early is an error");
    optrace_read(product, got, sizeof got);
    expect(is_refused_for_loops(), "and its result cannot be read afterwards either");
}

int main(void)
{
    start_on_device();
    test_short_softmax();
    test_widened_ints();
    test_long_loop();
    return tap_done();
}
