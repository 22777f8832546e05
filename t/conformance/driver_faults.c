/* Programs whose kernels some driver gets wrong, unless they are generated with care. */
#include "conformance/process.h"

#include <math.h>
#include <string.h>

enum { LONG_LOOP = 1 << 21 };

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
           "a row shorter than a vector gives the right softmax");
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

static optrace_tensor long_product(void)
{
    optrace_tensor one = optrace_ones(OPTRACE_F32, SHAPE(1, 1));
    return optrace_matmul(optrace_expand(one, SHAPE(2, LONG_LOOP)),
                          optrace_expand(one, SHAPE(LONG_LOOP, 2)));
}

static optrace_tensor long_count(const char *source)
{
    optrace_tensor total = optrace_empty(OPTRACE_F32, SHAPE(2, 2));
    optrace_launch(optrace_define_portable_kernel("count(out f32 total, i32 n)", source), SHAPE(4),
                   2, (optrace_tensor[]){total, optrace_scalar_int(LONG_LOOP)});
    return total;
}

#define COUNT_SOURCE(ending)                            \
    "kernel void count(global float *total, int n) {\n" \
    "    float sum = 0;\n"                              \
    "    for (int i = 0; i < n; i++) sum += 1;\n"       \
    "    total[get_global_id(0)] = sum;\n" ending "}\n"

/* A result that is refused once must not be given at the second try. */
static int is_right_or_refused(optrace_tensor t)
{
    float got[4] = {0};
    if (optrace_read(t, got, sizeof got) == OPTRACE_OK)
        return got[0] == LONG_LOOP && got[3] == LONG_LOOP;
    bool refused = is_refused_for_loops();
    optrace_read(t, got, sizeof got);
    return is_refused_for_loops() && refused;
}

static int generated_loop(void)
{
    return is_right_or_refused(long_product());
}

static int own_loop(void)
{
    return is_right_or_refused(long_count(COUNT_SOURCE("")));
}

static int own_loop_and_return(void)
{
    return is_right_or_refused(
        long_count("#define DONE return\n" COUNT_SOURCE("if (sum > 9) DONE; *total = 0;")));
}

/* In a process of its own, because the device may be of no use afterwards. */
static void test_long_loop(int (*body)(void), const char *name)
{
    struct outcome outcome = run_process(NULL, NULL, body);
    tap_ok(outcome.ended_well && outcome.answer, "%s ends, or is an error for good", name);
}

int main(void)
{
    start_parent();
    test_long_loop(generated_loop, "a very long loop");
    test_long_loop(own_loop, "one in a user's kernel");
    test_long_loop(own_loop_and_return, "one that a return follows");
    start_on_device();
    test_short_softmax();
    test_widened_ints();
    return tap_done();
}
