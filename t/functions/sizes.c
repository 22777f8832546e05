/* Symbolic sizes, against plain C. */
#include "functions/support.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 10, MAX_ROWS = 200 };

static float data[MAX_ROWS + 8][WIDTH];
static int runs;

static optrace_tensor rows_of_data(int64_t rows)
{
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(rows, WIDTH));
    optrace_write(x, data, (size_t)rows * sizeof *data);
    return x;
}

/* Each row's sum, over the number of rows; then that as a flat vector. */
static void scale_rows(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_sym rows = optrace_size_sym(in[0].tensor, 0);
    optrace_tensor sums = optrace_div(optrace_sum(in[0].tensor, 1), optrace_scalar_sym(rows));
    out[0].tensor = optrace_reshape_sym(sums, 1, &rows);
}

static bool is_scaled(optrace_tensor y, int rows)
{
    float got[MAX_ROWS];
    bool is_right = optrace_rank(y) == 1 && optrace_size(y, 0) == rows &&
                    optrace_read(y, got, (size_t)rows * sizeof *got) == OPTRACE_OK;
    for (int row = 0; is_right && row < rows; row++) {
        double sum = 0;
        for (int i = 0; i < WIDTH; i++)
            sum += data[row][i];
        is_right = fabs(got[row] - sum / rows) <= 1e-6 * fabs(sum);
    }
    return is_right;
}

static void test_batch_sizes_in_function(void)
{
    optrace_function f = compile_skipping("rows", scale_rows, 1, 1);
    struct counts before = counts_now();
    bool is_right = true;
    for (int call = 0; call < TIERS * (MAX_ROWS + 1); call++) {
        int rows = call % (MAX_ROWS + 1);
        optrace_scope arena = optrace_enter_arena();
        optrace_value y;
        optrace_call(f, VALUES(TENSOR(rows_of_data(rows))), &y, NULL, 0);
        is_right &= is_scaled(y.tensor, rows);
        optrace_exit(arena);
    }
    struct counts used = counts_since(before);
    tap_note("%d runs, %d traces, %d kernels", runs, (int)used.traces, (int)used.built);
    expect(is_right, "batch sizes from 0 to 200 give right results");
    expect(runs == 2 && used.traces <= 3 && used.built <= 6,
           "in at most 3 traces, and few kernels");
    const optrace_explanation *explained = optrace_explain(f);
    expect(explained->variants == 2 && strstr(explained->guards[0], "f32[any, 10]"),
           "explain shows the symbolic axis");
    optrace_free_function(f);
}

static void test_batch_sizes_in_scope(void)
{
    struct counts before = counts_now();
    bool is_right = true;
    for (int rows = 1; rows <= MAX_ROWS; rows++) {
        optrace_scope arena = optrace_enter_arena();
        optrace_value x = TENSOR(rows_of_data(rows)), y;
        optrace_scope trace = optrace_enter_trace("rows");
        scale_rows(&x, &y, NULL);
        y.tensor = optrace_keep(optrace_neg(optrace_neg(y.tensor)));
        optrace_exit(trace);
        is_right &= is_scaled(y.tensor, rows);
        optrace_exit(arena);
    }
    struct counts used = counts_since(before);
    tap_note("%d traces, %d kernels", (int)used.traces, (int)used.built);
    expect(is_right && used.traces <= 3 && used.traces + used.hits == MAX_ROWS && used.built <= 6,
           "200 batch sizes in a trace scope cost at most 3 traces");
}

/* The difference between a window of rows and the first ones, so two views move apart. */
static void window(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_tensor moving = optrace_narrow_sym(in[0].tensor, 0, in[1].sym, optrace_sym_const(4));
    out[0].tensor = optrace_sub(moving, optrace_narrow(in[0].tensor, 0, 0, 4));
}

static bool is_window(optrace_tensor y, int start)
{
    float got[4][WIDTH];
    bool is_right = optrace_read(y, got, sizeof got) == OPTRACE_OK;
    for (int row = 0; row < 4; row++)
        for (int i = 0; i < WIDTH; i++)
            is_right &= got[row][i] == data[start + row][i] - data[row][i];
    return is_right;
}

static void test_offsets(void)
{
    optrace_function f = compile_skipping("window", window, 2, 1);
    optrace_value x = TENSOR(rows_of_data(MAX_ROWS + 8)), y;
    struct counts before = counts_now();
    bool is_right = true;
    runs = 0;
    for (int start = 0; start < MAX_ROWS; start++) {
        optrace_call(f, VALUES(x, SIZE(start)), &y, NULL, 0);
        is_right &= is_window(y.tensor, start);
    }
    expect(is_right && runs == 1 && counts_since(before).traces <= 3 &&
               counts_since(before).built <= 3,
           "200 offsets in a function cost at most 3 traces");
    optrace_free_function(f);
    before = counts_now();
    for (int start = 0; start < MAX_ROWS; start++) {
        optrace_scope trace = optrace_enter_trace("window");
        window(VALUES(x, SIZE(start)), &y, NULL);
        y.tensor = optrace_keep(optrace_add(y.tensor, optrace_scalar(0)));
        optrace_exit(trace);
        is_right &= is_window(y.tensor, start);
    }
    expect(is_right && counts_since(before).traces <= 3, "and in a trace scope too");
}

static void by_comparison(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_tensor half = optrace_slice(in[0].tensor, 0, 0, INT64_MAX, 2);
    bool is_short = optrace_sym_lt(optrace_size_sym(half, 0), optrace_sym_const(10));
    out[0].tensor = optrace_full(OPTRACE_F32, SHAPE(LENGTH), is_short ? 1 : 2);
}

static void by_size(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_full(OPTRACE_F32, SHAPE(LENGTH), (double)optrace_size(in[0].tensor, 0));
}

static optrace_value of_length(int64_t length, bool is_marked)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(length));
    if (is_marked)
        optrace_mark_dynamic(t, -1);
    return TENSOR(t);
}

static void test_questions(void)
{
    optrace_function f = compile_skipping("comparison", by_comparison, 1, 1);
    bool is_right = true;
    runs = 0;
    for (int length = 0; length < 40; length++)
        is_right &= gives(f, VALUES(of_length(length, true)), NULL, 0, length <= 18 ? 1 : 2);
    expect(is_right && runs == 2, "a marked axis is symbolic at once, and a comparison is guarded");
    optrace_free_function(f);
    f = compile_skipping("size", by_size, 1, 1);
    runs = 0;
    for (int call = 0; call < 20; call++)
        is_right &= gives(f, VALUES(of_length(call % 5, false)), NULL, 0, (float)(call % 5));
    expect(is_right && runs == 5, "asking for a concrete size guards it");
    optrace_free_function(f);
}

static void broadcast(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_add(in[0].tensor, in[1].tensor);
}

static void test_sizes_that_meet(void)
{
    static const int64_t lengths[][3] = {{16, 16, 16}, {32, 32, 32}, {1, 32, 32},  {48, 1, 48},
                                         {0, 1, 0},    {1, 1, 1},    {16, 32, -1}, {48, 48, 48}};
    optrace_function f = compile_skipping("broadcast", broadcast, 2, 1);
    optrace_tensor a = vector(1), b = vector(2);
    bool is_right = true;
    for (int i = 0; i < TIERS * LIST_LENGTH(lengths); i++) {
        const int64_t *length = lengths[i % LIST_LENGTH(lengths)];
        optrace_value y;
        optrace_call(f,
                     VALUES(TENSOR(optrace_narrow(a, 0, 0, length[0])),
                            TENSOR(optrace_narrow(b, 0, 0, length[1]))),
                     &y, NULL, 0);
        is_right &= length[2] < 0 ? took_error("shape_mismatch")
                                  : optrace_size(y.tensor, 0) == length[2] &&
                                        (!length[2] || holds(y.tensor, 3));
    }
    expect(is_right, "symbolic sizes broadcast when one is 1, and fail when they differ");
    optrace_free_function(f);
}

static optrace_sym leaked;

static void leak_size(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    leaked = optrace_size_sym(in[0].tensor, 0);
}

static void test_arithmetic(void)
{
    static const int64_t values[] = {
        0, 1, -1, 7, -7, 2, -2, INT64_C(1) << 59, -(INT64_C(1) << 59) - 1, INT64_MAX, INT64_MIN};
    bool is_right = true;
    for (int i = 0; i < LIST_LENGTH(values) * LIST_LENGTH(values); i++) {
        int64_t a = values[i / LIST_LENGTH(values)], b = values[i % LIST_LENGTH(values)];
        optrace_sym x = optrace_sym_const(a), y = optrace_sym_const(b);
        long double quotient = b ? floorl((long double)a / b) : NAN;
        optrace_sym (*ops[])(optrace_sym, optrace_sym) = {optrace_sym_add, optrace_sym_sub,
                                                          optrace_sym_mul, optrace_sym_min,
                                                          optrace_sym_max, optrace_sym_floordiv};
        long double wanted[] = {(long double)a + b, (long double)a - b, (long double)a * b,
                                a < b ? a : b,      a > b ? a : b,      quotient};
        for (int op = 0; op < LIST_LENGTH(ops); op++) {
            int64_t got = optrace_sym_value(ops[op](x, y));
            is_right &= isnan(wanted[op]) ? took_error("bad_argument")
                        : wanted[op] > INT64_MAX || wanted[op] < INT64_MIN ? took_error("limit")
                                                                           : got == wanted[op];
        }
        is_right &= optrace_sym_lt(x, y) == (a < b) && optrace_sym_eq(x, y) == (a == b);
        if (b && llabs(a / 8) < 8 && llabs(b / 8) < 8)
            is_right &= optrace_sym_value(optrace_sym_mod(x, y)) == a - (int64_t)quotient * b;
    }
    expect(is_right, "arithmetic on sizes is exact, or an error");
    optrace_function f = compile_skipping("leak", leak_size, 1, 0);
    optrace_call(f, VALUES(of_length(3, false)), NULL, NULL, 0);
    optrace_sym_value(leaked);
    expect_error("stale_handle", "a size of a body", "a body's size cannot be used after it");
    optrace_free_function(f);
}

/* Each twin gets an eighth of the rows, so a frozen size would show at the next call. */
static void slide_by_eighths(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_sym one = optrace_sym_const(1), zero = optrace_sym_const(0);
    optrace_sym eighth =
        optrace_sym_floordiv(optrace_size_sym(in[0].tensor, 0), optrace_sym_const(8));
    optrace_tensor x = optrace_unsqueeze(optrace_roll_sym(in[0].tensor, eighth, 0), 0);
    optrace_tensor none = {0}, taps = optrace_ones(OPTRACE_F32, SHAPE(1, 1, 2, WIDTH));
    x = optrace_conv2d_sym(x, taps, none, eighth, one, zero, zero, one, one, one);
    taps = optrace_ones(OPTRACE_F32, SHAPE(1, 1, 2));
    out[0].tensor = optrace_flatten(
        optrace_conv1d_sym(optrace_select(x, 2, 0), taps, none, one, zero, eighth, one));
}

static void test_twins(void)
{
    optrace_function f = compile_skipping("slide", slide_by_eighths, 1, 1);
    bool is_right = true;
    for (int step = 1; step <= 3; step++) {
        int rows = 8 * step, count = 8 - step - (step == 1);
        float pairs[8] = {0}, got[8] = {0};
        for (int at = 0; at < 8; at++)
            for (int i = 0; i < 2 * WIDTH; i++)
                pairs[at] += data[(at * step + i / WIDTH - step + rows) % rows][i % WIDTH];
        optrace_value y;
        optrace_call(f, VALUES(TENSOR(rows_of_data(rows))), &y, NULL, 0);
        is_right &= optrace_read(y.tensor, got, (size_t)count * sizeof *got) == OPTRACE_OK;
        for (int at = 0; at < count; at++)
            is_right &= got[at] == pairs[at] + pairs[at + step];
    }
    expect(is_right, "a shift, a stride and a dilation follow a symbolic size");
    optrace_free_function(f);
}

int main(void)
{
    start_without_verifying();
    for (int row = 0; row < LIST_LENGTH(data); row++)
        for (int i = 0; i < WIDTH; i++)
            data[row][i] = (float)((row * 31 + i * 7) % 23 + 1);
    optrace_scope arena = optrace_enter_arena();
    test_batch_sizes_in_function();
    test_batch_sizes_in_scope();
    test_offsets();
    test_questions();
    test_sizes_that_meet();
    test_arithmetic();
    test_twins();
    optrace_exit(arena);
    return tap_done();
}
