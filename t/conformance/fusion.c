/* How many launches a trace takes, and that fusion keeps the order of its reads and writes.
 * Every program here is written op by op. */
#include "conformance/support.h"

#include <math.h>

enum { ROWS = 12, COLUMNS = 50, ELEMENTS = ROWS * COLUMNS };

static float values[ROWS][COLUMNS];
static double wanted[ROWS][COLUMNS];

static optrace_tensor matrix(void)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(ROWS, COLUMNS));
    optrace_write(t, values, sizeof values);
    return t;
}

static bool is_as_wanted(optrace_tensor t)
{
    float got[ROWS][COLUMNS] = {0};
    bool close = !optrace_read(t, got, sizeof got);
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            close &= fabs(got[row][column] - wanted[row][column]) < 1e-5;
    return close;
}

static int64_t launches_of_exit(optrace_scope trace)
{
    struct counts before = counts_now();
    optrace_exit(trace);
    return counts_since(before).launches;
}

static optrace_tensor times(optrace_tensor t, double factor)
{
    return optrace_mul(t, optrace_scalar(factor));
}

static optrace_tensor plus(optrace_tensor t, double term)
{
    return optrace_add(t, optrace_scalar(term));
}

static void test_adam(void)
{
    enum { STEPS = 3 };
    optrace_tensor weight = vector(1), gradient = vector(0), m = vector(0), v = vector(0);
    double host_weight = 1, host_m = 0, host_v = 0;
    struct counts before = counts_now();
    for (int step = 1; step <= STEPS; step++) {
        double g = step - 1.5, m_scale = 1 / (1 - pow(0.9, step));
        double v_scale = 1 / (1 - pow(0.999, step));
        put(gradient, (float)g);
        optrace_scope trace = optrace_enter_trace("adam");
        optrace_copy(m, optrace_add(times(m, 0.9), times(gradient, 0.1)));
        optrace_copy(v, optrace_add(times(v, 0.999), times(optrace_square(gradient), 0.001)));
        optrace_tensor spread = plus(optrace_sqrt(times(v, v_scale)), 1e-8);
        optrace_copy(weight, optrace_sub(weight, optrace_div(times(m, 0.01 * m_scale), spread)));
        optrace_exit(trace);
        host_m = 0.9 * host_m + 0.1 * g;
        host_v = 0.999 * host_v + 0.001 * g * g;
        host_weight -= 0.01 * m_scale * host_m / (sqrt(host_v * v_scale) + 1e-8);
    }
    struct counts used = counts_since(before);
    float got[LENGTH] = {0};
    optrace_read(weight, got, sizeof got);
    expect(used.launches == STEPS && used.traces == 1 && fabs(got[LENGTH - 1] - host_weight) < 1e-6,
           "an Adam update is one launch");
    expect(used.held == 0, "it works in place");
}

static void test_softmax(void)
{
    for (int row = 0; row < ROWS; row++) {
        double sum = 0;
        for (int column = 0; column < COLUMNS; column++)
            sum += exp((double)values[row][column]);
        for (int column = 0; column < COLUMNS; column++)
            wanted[row][column] = exp((double)values[row][column]) / sum;
    }
    optrace_tensor x = matrix();
    optrace_scope trace = optrace_enter_trace("softmax");
    optrace_tensor powers = optrace_exp(optrace_sub(x, optrace_amax(x, 1)));
    optrace_tensor y = optrace_keep(optrace_div(powers, optrace_sum(powers, 1)));
    expect(launches_of_exit(trace) == 1 && is_as_wanted(y), "a softmax is one launch");
}

static void test_layer_norm(void)
{
    for (int row = 0; row < ROWS; row++) {
        double mean = 0, variance = 0;
        for (int column = 0; column < COLUMNS; column++)
            mean += (double)values[row][column] / COLUMNS;
        for (int column = 0; column < COLUMNS; column++)
            variance += pow(values[row][column] - mean, 2) / COLUMNS;
        for (int column = 0; column < COLUMNS; column++)
            wanted[row][column] =
                (values[row][column] - mean) / sqrt(variance + 1e-5) * values[1][column] +
                values[2][column];
    }
    optrace_tensor x = matrix();
    optrace_tensor gain = optrace_select(matrix(), 0, 1), bias = optrace_select(matrix(), 0, 2);
    optrace_scope trace = optrace_enter_trace("layer norm");
    optrace_tensor centred = optrace_sub(x, optrace_mean(x, 1));
    optrace_tensor variance = optrace_mean(optrace_mul(centred, centred), 1);
    optrace_tensor normal = optrace_div(centred, optrace_sqrt(plus(variance, 1e-5)));
    optrace_tensor y = optrace_keep(optrace_add(optrace_mul(normal, gain), bias));
    expect(launches_of_exit(trace) == 1 && is_as_wanted(y), "a layer norm is one launch");
}

static void test_views_and_broadcasts(void)
{
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            int at = column * ROWS + row;
            wanted[row][column] = 2.0 * values[at / COLUMNS][at % COLUMNS] - values[row][3];
        }
    }
    optrace_tensor x = matrix();
    optrace_scope trace = optrace_enter_trace("views");
    optrace_tensor turned =
        optrace_transpose(optrace_reshape(times(x, 2), SHAPE(COLUMNS, ROWS)), 0, 1);
    optrace_tensor column = optrace_narrow(optrace_neg(x), 1, 3, 1);
    optrace_tensor y = optrace_keep(optrace_add(turned, column));
    expect(launches_of_exit(trace) == 1 && is_as_wanted(y),
           "ops fuse through a reshape, a transpose, a narrow and a broadcast");
}

static void test_dead_and_repeated_work(void)
{
    optrace_tensor x = optrace_reshape(vector(1), SHAPE(8, 8));
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("dead");
    optrace_fill(optrace_sum(optrace_matmul(x, optrace_exp(x)), 0), 1);
    expect(launches_of_exit(trace) == 0 && !counts_since(before).built,
           "work that nothing can see vanishes");

    int64_t launches[2];
    for (int repeats = 0; repeats < 2; repeats++) {
        trace = optrace_enter_trace("repeated");
        optrace_tensor product = optrace_matmul(x, x);
        optrace_tensor y =
            optrace_keep(optrace_add(product, repeats ? optrace_matmul(x, x) : product));
        launches[repeats] = launches_of_exit(trace);
        expect(holds(y, 16), "the sum of two products is right");
    }
    tap_equal(launches[1], launches[0], "a repeated matmul runs once");
}

static void test_writes_keep_their_place(void)
{
    optrace_tensor x = vector(1);
    optrace_scope trace = optrace_enter_trace("writes");
    optrace_tensor old = optrace_neg(x), twin = optrace_keep(optrace_neg(x));
    optrace_fill(optrace_narrow(x, 0, 0, LENGTH), 5);
    optrace_tensor fresh = optrace_keep(optrace_neg(x));
    optrace_tensor from_old = optrace_keep(optrace_add(old, x));
    optrace_fill(old, 9);
    optrace_exit(trace);
    expect(holds(from_old, 4), "a read does not move past a write through another view");
    expect(holds(fresh, -5), "equal ops are not shared across a write to their input");
    expect(holds(twin, -1), "nor when one of their results is written to");
    expect(holds(x, 5), "a write to an existing tensor survives");
}

static void test_streams_do_not_fuse(void)
{
    optrace_tensor x = vector(3);
    optrace_stream home = optrace_current_stream(), side = optrace_new_stream();
    optrace_scope trace = optrace_enter_trace("two streams");
    optrace_tensor first = optrace_neg(x);
    optrace_wait_stream(side, home);
    optrace_fork(home, side);
    optrace_tensor second = optrace_keep(optrace_neg(first));
    expect(launches_of_exit(trace) == 2 && holds_on(side, second, 3),
           "a kernel holds the ops of one stream");
}

static void test_long_chain(void)
{
    enum { OPS = 10000, WIDE = 1 << 14, BYTES = WIDE * sizeof(float) };
    static float host[WIDE];
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(WIDE));
    optrace_write(x, host, BYTES);
    int64_t peak = optrace_counter("peak_bytes");
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("chain");
    for (int i = 0; i < OPS; i++)
        x = plus(x, i % 3);
    optrace_keep(x);
    optrace_exit(trace);
    optrace_read(x, host, BYTES);
    struct counts used = counts_since(before);
    expect(host[0] == OPS - 1 && host[WIDE - 1] == OPS - 1, "a chain of %d ops is right", OPS);
    expect(used.launches <= OPS / 20 && used.built <= 4, "it takes %d launches of few kernels",
           (int)used.launches);
    expect((optrace_counter("peak_bytes") - peak) / BYTES <= 3, "its temporaries share memory");
}

int main(void)
{
    start_on_device();
    for (int i = 0; i < ELEMENTS; i++)
        values[i / COLUMNS][i % COLUMNS] = (float)sin(i);
    optrace_scope arena = optrace_enter_arena();
    test_adam();
    test_softmax();
    test_layer_norm();
    test_views_and_broadcasts();
    test_dead_and_repeated_work();
    test_writes_keep_their_place();
    test_streams_do_not_fuse();
    test_long_chain();
    optrace_exit(arena);
    return tap_done();
}
