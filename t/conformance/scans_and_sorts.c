/* What t/programs/lines.c leaves: users' scans, nonzero, fusion, growing lengths, and errors. */
#include "conformance/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"

enum { LONG = 300001 };

static uint64_t seed = 1;
static int32_t firsts[LONG], seconds[LONG], got[LONG];
static int64_t places[2 * LONG];
static float reals[LONG], got_reals[LONG];

static optrace_tensor upload(optrace_dtype dtype, int rank, const int64_t *shape, const void *data)
{
    optrace_tensor t = optrace_empty(dtype, rank, shape);
    optrace_write(t, data, (size_t)optrace_numel(t) * 4);
    return t;
}

static void download(optrace_tensor t, void *data, size_t element_bytes)
{
    optrace_read(t, data, (size_t)optrace_numel(t) * element_bytes);
}

/* First x -> in[0] * x + in[1], and then x -> in[2] * x + in[3]. The order matters. */
static void compose(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_mul(in[0], in[2]);
    out[1] = optrace_expr_add(optrace_expr_mul(in[1], in[2]), in[3]);
}

/* Integers wrap, so every grouping gives the same. Odd factors lose nothing that came before. */
static void test_recurrence(int64_t length, int64_t columns)
{
    for (int64_t i = 0; i < length * columns; i++) {
        firsts[i] = (int32_t)random_between(&seed, -99, 99) | 1;
        seconds[i] = (int32_t)random_between(&seed, -99, 99);
    }
    optrace_tensor in[] = {upload(OPTRACE_I32, SHAPE(length, columns), firsts),
                           upload(OPTRACE_I32, SHAPE(length, columns), seconds)},
                   out[2];
    optrace_scan(NULL, compose, 0, 2, in, 2, out, NULL);
    download(out[1], got, sizeof *got);
    bool is_right = true;
    for (int64_t i = 0; i < length * columns; i++) {
        uint32_t before = i < columns ? 0 : (uint32_t)got[i - columns];
        is_right &= (uint32_t)got[i] == (uint32_t)firsts[i] * before + (uint32_t)seconds[i];
    }
    expect(is_right, "a user's scan runs a recurrence down %d rows of %d", (int)length,
           (int)columns);
}

static void test_long_sum(void)
{
    for (int i = 0; i < LONG; i++)
        reals[i] = (float)random_uniform(&seed, 0, 1);
    optrace_tensor x = upload(OPTRACE_F32, SHAPE(LONG), reals);
    download(optrace_cumsum(x, 0), got_reals, sizeof *got_reals);
    double total = 0, worst = 0;
    for (int i = 0; i < LONG; i++) {
        total += reals[i];
        worst = fmax(worst, fabs(got_reals[i] - total) / total);
    }
    expect(worst < 2e-6, "long running sums keep nearly all their digits");
    download(optrace_cumsum(x, 0), got, sizeof *got);
    expect(memcmp(got, (const char *)got_reals, sizeof got) == 0, "and have the same bits again");
}

static void test_nonzero(void)
{
    enum { ROWS = 50, COLUMNS = 70 };
    int64_t count = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++)
        reals[i] = (const float[]){0, -0.0F, 0, NAN, 0.25F}[random_between(&seed, 0, 4)];
    optrace_tensor x = upload(OPTRACE_F32, SHAPE(ROWS, COLUMNS), reals);
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("nonzero");
    optrace_tensor found = optrace_keep(optrace_nonzero(optrace_transpose(x, 0, 1)));
    optrace_exit(trace);
    expect(counts_since(before).breaks == 1, "nonzero is one graph break");
    download(found, places, sizeof *places);
    bool is_right = true;
    for (int column = 0; column < COLUMNS; column++) {
        for (int row = 0; row < ROWS; row++) {
            if (reals[row * COLUMNS + column] == 0)
                continue;
            is_right &= places[2 * count] == column && places[2 * count + 1] == row;
            count++;
        }
    }
    expect(is_right && optrace_size(found, 0) == count, "it lists a view's elements in order");
    optrace_tensor none = optrace_nonzero(optrace_zeros(OPTRACE_F32, SHAPE(ROWS, COLUMNS)));
    expect(optrace_size(none, 0) == 0 && optrace_size(none, 1) == 2, "zeros give no rows");
    none = optrace_nonzero(optrace_empty(OPTRACE_F32, SHAPE(0, 3, 4)));
    expect(optrace_size(none, 0) == 0 && optrace_size(none, 1) == 3, "nor do no elements");
    none = optrace_nonzero(optrace_scalar(2));
    expect(optrace_size(none, 0) == 1 && optrace_size(none, 1) == 0, "a number gives no columns");
    optrace_scope fake = optrace_enter_fake();
    optrace_nonzero(x);
    optrace_exit(fake);
    expect(took_error("fake_tensor"), "a fake scope cannot know its shape");
}

static void test_fusion(void)
{
    optrace_tensor x = vector(3);
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("squares");
    optrace_tensor sums = optrace_keep(optrace_cumsum(optrace_mul(x, x), 0));
    optrace_exit(trace);
    expect(counts_since(before).launches == 1 && holds(optrace_select(sums, 0, -1), 9 * LENGTH),
           "a scan computes what it reads");

    trace = optrace_enter_trace("in place");
    optrace_copy(x, optrace_cumsum(optrace_neg(x), 0));
    optrace_copy(x, optrace_sort(x, 0, false));
    optrace_exit(trace);
    expect(holds(optrace_select(x, 0, 0), -3 * LENGTH) && holds(optrace_select(x, 0, -1), -3),
           "a scan and a sort may replace their own operand");
}

static void best_of(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_sym k =
        optrace_sym_floordiv(optrace_size_sym(in[0].tensor, 0), optrace_sym_const(5000));
    optrace_topk_sym(optrace_cumsum(in[0].tensor, 0), optrace_sym_add(k, optrace_sym_const(1)), 0,
                     &out[0].tensor, &out[1].tensor);
}

/* The running sums of positive integers rise, so the last ones are the largest. */
static void test_growing_lengths(void)
{
    optrace_function f = optrace_compile("best", best_of, 1, 2);
    optrace_set_skip_body(f, true);
    for (int i = 0; i < LONG; i++) {
        firsts[i] = (int32_t)random_between(&seed, 1, 9);
        reals[i] = (float)firsts[i];
        seconds[i] = firsts[i] + (i ? seconds[i - 1] : 0);
    }
    bool is_right = true;
    int64_t longest = getenv("OPTRACE_TEST_ALL") ? LONG : 20000;
    for (int64_t length = 1500; length < longest; length += length / 9) {
        optrace_value in = {.tensor = upload(OPTRACE_F32, SHAPE(length), reals)}, out[2];
        optrace_call(f, &in, out, NULL, 0);
        download(out[0].tensor, got_reals, sizeof *got_reals);
        download(out[1].tensor, places, sizeof *places);
        for (int64_t i = 0; i <= length / 5000; i++)
            is_right &=
                places[i] == length - 1 - i && got_reals[i] == (float)seconds[length - 1 - i];
    }
    expect(is_right, "a compiled function scans, and takes a symbolic k, at many lengths");
    optrace_free_function(f);
}

static void test_rank_0(void)
{
    optrace_tensor values, indices, two = optrace_scalar(2);
    optrace_topk(two, 1, -1, &values, &indices);
    optrace_read(indices, places, sizeof *places);
    expect(holds(values, 2) && places[0] == 0 && holds(optrace_cumprod(two, 0), 2) &&
               holds(optrace_sort(two, 0, true), 2),
           "a tensor of rank 0 is a line of one element");
    optrace_read(optrace_searchsorted(vector(1), two, false), places, sizeof *places);
    expect(places[0] == LENGTH, "a number can be looked up");
    optrace_tensor bytes = optrace_cast(vector(100), OPTRACE_U8);
    optrace_read(optrace_searchsorted(bytes, optrace_scalar_int(300), false), places,
                 sizeof *places);
    expect(places[0] == LENGTH, "so can one that is too large for the elements' dtype");
}

static void test_errors(void)
{
    optrace_tensor x = vector(1), values = x, indices = x;
    optrace_topk(x, LENGTH + 1, 0, &values, &indices);
    expect_error("bad_argument", "k is 65", "k may not pass the length");
    expect(!values.id && !indices.id, "and both results are null then");
    optrace_topk(x, -1, 0, &values, &indices);
    expect_error("bad_argument", "k is -1", "k may not be negative");
    optrace_topk(x, 1, 0, &values, NULL);
    expect_error("bad_argument", "'indices' is NULL", "topk needs both pointers");
    optrace_topk(x, 1, 0, &values, &values);
    expect_error("bad_argument", "the same handle", "and two different ones");
    optrace_cumsum(x, 1);
    expect_error("bad_axis", "axis", "a scan checks its axis");
    optrace_argsort(x, -2, false);
    expect_error("bad_axis", "axis", "a sort checks its axis");
    optrace_searchsorted(optrace_reshape(x, SHAPE(2, 32)), optrace_reshape(x, SHAPE(4, 16)), false);
    expect_error("shape_mismatch", "[4, 16]", "a search needs a sorted row for each row of values");
}

static void test_log_sums_far_from_zero(void)
{
    enum { COUNT = 1000 };
    float got[COUNT];
    optrace_tensor totals = optrace_logcumsumexp(optrace_full(OPTRACE_F32, SHAPE(COUNT), 1e6), 0);
    bool is_right = optrace_read(totals, got, sizeof got) == OPTRACE_OK;
    for (int i = 0; is_right && i < COUNT; i++)
        is_right = fabs(got[i] - (1e6 + log(i + 1))) <= 0.0625;
    expect(is_right, "logcumsumexp is right to the last bit far from zero");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_recurrence(77, 1);
    test_recurrence(LONG, 1);
    test_recurrence(300, 300);
    test_recurrence(0, 5);
    if (getenv("OPTRACE_TEST_ALL"))
        test_recurrence(LONG / 3, 3);
    test_long_sum();
    test_log_sums_far_from_zero();
    test_nonzero();
    test_fusion();
    test_growing_lengths();
    test_rank_0();
    test_errors();
    optrace_exit(arena);
    return tap_done();
}
