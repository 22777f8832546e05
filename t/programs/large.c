/* The paths that only large sizes take, against simple formulas. Inputs are small whole numbers, so
 * sums are exact in any order. */
#include "programs/check.h"
#include "support/tap.h"

#include <math.h>
#include <stdlib.h>

enum { UNTOUCHED = 99 };

/* The shape of the latest input. */
static int64_t rows, columns;

typedef double formula(int64_t row, int64_t column);

static double x(int64_t row, int64_t column)
{
    uint64_t bits = (uint64_t)(row * columns + column + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (double)((bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 60);
}

static optrace_tensor input(int64_t row_count, int64_t column_count)
{
    rows = row_count;
    columns = column_count;
    size_t bytes = (size_t)(rows * columns) * sizeof(float);
    float *host = malloc(bytes);
    for (int64_t i = 0; host && i < rows * columns; i++)
        host[i] = (float)x(0, i);
    optrace_tensor tensor = optrace_empty(OPTRACE_F32, 2, (int64_t[]){rows, columns});
    optrace_write(tensor, host, bytes);
    free(host);
    return tensor;
}

/* For a matrix of f32, i64 or u8. */
static void expect(optrace_tensor matrix, formula *wanted, double tolerance, const char *name)
{
    optrace_dtype dtype = optrace_dtype_of(matrix);
    int64_t count = optrace_numel(matrix), width = optrace_size(matrix, 1), right = 0;
    size_t bytes = (size_t)count * (dtype == OPTRACE_F32 ? 4 : dtype == OPTRACE_I64 ? 8 : 1);
    void *host = count > 0 ? malloc(bytes) : NULL;
    for (bool ok = host && optrace_read(matrix, host, bytes) == OPTRACE_OK; ok && right < count;) {
        double got = dtype == OPTRACE_F32   ? ((float *)host)[right]
                     : dtype == OPTRACE_I64 ? (double)((int64_t *)host)[right]
                                            : ((uint8_t *)host)[right];
        double value = wanted(right / width, right % width);
        ok = fabs(got - value) <= tolerance * fabs(value);
        if (ok)
            right++;
        else
            tap_note("element %lld is %.9g, not %.9g", (long long)right, got, value);
    }
    free(host);
    if (optrace_error())
        tap_note("%s", optrace_error()->message);
    tap_ok(right == count, "%s, for %lld x %lld", name, (long long)rows, (long long)columns);
    optrace_clear_error();
}

static double framed_double(int64_t row, int64_t column)
{
    return column < 3 || column >= 3 + columns ? UNTOUCHED : 2 * x(row, column - 3);
}

static double plus_one(int64_t row, int64_t column)
{
    return x(row, column) + 1;
}

/* The first step, which aligns the streamed store, must update the other tensor just once. */
static void test_streamed_stores(int64_t row_count, int64_t column_count)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = input(row_count, column_count);
    optrace_tensor frame = optrace_full(OPTRACE_F32, 2, (int64_t[]){rows, columns + 10}, UNTOUCHED);
    optrace_scope trace = optrace_enter_trace("streamed");
    optrace_copy(optrace_narrow(frame, 1, 3, columns), optrace_add(a, a));
    optrace_copy(a, optrace_add(a, optrace_scalar(1)));
    optrace_exit(trace);
    expect(frame, framed_double, 0, "an unaligned store past the cache");
    expect(a, plus_one, 0, "an update in place beside it");
    optrace_exit(arena);
}

static double turned(int64_t row, int64_t column)
{
    return x(0, column * columns + row);
}

static double turned_square(int64_t row, int64_t column)
{
    return turned(row, column) * turned(row, column);
}

static void test_tiles(int64_t row_count, int64_t column_count, optrace_dtype dtype)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor view =
        optrace_transpose(optrace_cast(input(row_count, column_count), dtype), 0, 1);
    expect(optrace_mul(view, view), turned_square, 0, "a transpose with ragged edges");
    optrace_exit(arena);
}

static double row_sum(int64_t row, int64_t column)
{
    double sum = 0;
    for (column = 0; column < columns; column++)
        sum += x(row, column);
    return sum;
}

static double column_sum(int64_t row, int64_t column)
{
    double sum = 0;
    for (row = 0; row < rows; row++)
        sum += x(row, column);
    return sum;
}

static double column_argmax(int64_t row, int64_t column)
{
    int64_t best = 0;
    for (row = 1; row < rows; row++)
        if (x(row, column) > x(best, column))
            best = row;
    return (double)best;
}

static void test_sums(int64_t row_count, int64_t column_count)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = input(row_count, column_count);
    if (columns > 100)
        expect(optrace_sum(a, 1), row_sum, 0, "sums of long rows");
    if (rows > 100) {
        expect(optrace_sum(a, 0), column_sum, 0, "sums of long columns");
        expect(optrace_argmax(a, 0), column_argmax, 0, "the first largest of long columns");
    }
    optrace_exit(arena);
}

/* The pieces of a split reduction are stored in memory that no call has bound, so the offsets that
 * the call before it bound must not move them. */
static void test_split_sum_after_offsets(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor parts[4];
    for (int i = 0; i < COUNT(parts); i++)
        parts[i] = optrace_narrow(input(1, 9), 1, 1 + i, 2);
    optrace_tensor a = input(1, (1 << 20) + 77);
    optrace_cat(COUNT(parts), parts, 0);
    expect(optrace_sum(a, 1), row_sum, 0, "a split sum with a short last piece");
    optrace_exit(arena);
}

/* Each line's sum of powers, which would take too long to work out for each element. */
static double line_totals[1200];
static int softmax_axis;

static double softmax(int64_t row, int64_t column)
{
    return exp(x(row, column)) / line_totals[softmax_axis ? row : column];
}

static void test_softmax_in_place(int64_t row_count, int64_t column_count, int axis)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = input(row_count, column_count);
    softmax_axis = axis;
    for (int line = 0; line < COUNT(line_totals); line++)
        line_totals[line] = 0;
    for (int64_t i = 0; i < rows * columns; i++)
        line_totals[axis ? i / columns : i % columns] += exp(x(0, i));
    optrace_scope trace = optrace_enter_trace("softmax");
    optrace_copy(a, optrace_softmax(a, axis));
    optrace_exit(trace);
    expect(a, softmax, 1e-4, axis ? "a softmax of rows in place" : "a softmax of columns in place");
    optrace_exit(arena);
}

static double column_product(int64_t row, int64_t column)
{
    double sum = 0;
    for (int64_t k = 0; k < rows; k++)
        sum += x(k, row) * x(k, column);
    return sum;
}

static void test_packed_product(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = input(1100, 203);
    optrace_tensor product =
        optrace_matmul(optrace_transpose(a, 0, 1), optrace_narrow(a, 1, 0, 77));
    expect(product, column_product, 0, "a product that packs bands over several stretches");
    optrace_exit(arena);
}

static double sum_of_tenths(int64_t row, int64_t column)
{
    (void)row, (void)column;
    return 0.1 * (double)rows;
}

/* One running sum would be 1% off. */
static void test_deep_product(void)
{
    optrace_scope arena = optrace_enter_arena();
    rows = 1 << 20, columns = 2;
    optrace_tensor tenths = optrace_full(OPTRACE_F32, 2, (int64_t[]){columns, rows}, 0.1);
    optrace_tensor ones = optrace_ones(OPTRACE_F32, 2, (int64_t[]){rows, columns});
    expect(optrace_matmul(tenths, ones), sum_of_tenths, 1e-3, "a deep product keeps its digits");
    optrace_exit(arena);
}

static double wrapped_position(int64_t row, int64_t column)
{
    return (double)((row * 3 + column) % 256);
}

/* A GPU's grid covers 2^23 threads, and each then takes several tasks. */
static void test_more_tasks_than_threads(void)
{
    optrace_scope arena = optrace_enter_arena();
    rows = (1 << 23) / 3 + 1000;
    columns = 3;
    optrace_scope trace = optrace_enter_trace("positions");
    optrace_tensor positions = optrace_arange(OPTRACE_I64, 0, (double)(rows * columns), 1);
    positions = optrace_reshape(positions, 2, (int64_t[]){rows, columns});
    optrace_tensor ones =
        optrace_expand(optrace_ones(OPTRACE_I64, 1, &columns), 2, (int64_t[]){rows, columns});
    optrace_tensor bytes = optrace_keep(optrace_cast(optrace_mul(positions, ones), OPTRACE_U8));
    optrace_exit(trace);
    expect(bytes, wrapped_position, 0, "more tasks than a grid has threads");
    optrace_exit(arena);
}

/* These copies add no argument to a kernel, so only their count can end a launch. A kernel with
 * all of them would take minutes to build. */
static void test_many_dependent_copies(void)
{
    enum { ROUNDS = 2001 };
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor b = input(4, 4), a = input(4, 4);
    int64_t launches = optrace_counter("kernel_launches");
    optrace_scope trace = optrace_enter_trace("copies");
    for (int i = 0; i < ROUNDS; i++) {
        optrace_copy(b, optrace_transpose(a, 0, 1));
        optrace_copy(a, b);
    }
    optrace_exit(trace);
    tap_ok(optrace_counter("kernel_launches") - launches > ROUNDS / 500,
           "a kernel holds a bounded number of sections");
    expect(a, turned, 0, "thousands of dependent copies");
    optrace_exit(arena);
}

static double below_row_top(int64_t row, int64_t column)
{
    double top = 0;
    for (int64_t other = 0; other < columns; other++)
        top = fmax(top, x(row, other));
    return x(row, column) - top;
}

/* As one loop nest, its code would grow with the square of the rounds. */
static void test_many_chained_reductions(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = input(5, 4);
    optrace_scope trace = optrace_enter_trace("rounds");
    for (int i = 0; i < 200; i++)
        optrace_copy(a, optrace_sub(a, optrace_amax(a, 1)));
    optrace_exit(trace);
    expect(a, below_row_top, 0, "hundreds of chained reductions");
    optrace_exit(arena);
}

/* The peaks lie in late pieces of a split search, and each has a twin after it. */
static double first_peak(int64_t row, int64_t column)
{
    return (double)(rows > columns ? rows - 100000 - column : columns - 100000 - row);
}

static void test_searches(int64_t row_count, int64_t column_count)
{
    int axis = row_count > column_count ? 0 : 1;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor values = input(row_count, column_count);
    int64_t length = optrace_size(values, axis);
    for (int64_t line = 0; line < optrace_size(values, 1 - axis); line++) {
        optrace_tensor all = optrace_select(values, 1 - axis, line);
        const float peak = line == 1 ? NAN : 100;
        optrace_write(optrace_select(all, 0, length - 100000 - line), &peak, sizeof peak);
        optrace_write(optrace_select(all, 0, length - 1), &peak, sizeof peak);
    }
    optrace_scope trace = optrace_enter_trace("searches");
    optrace_tensor highest = optrace_keep(optrace_argmax(values, axis));
    optrace_tensor lowest = optrace_keep(optrace_argmin(optrace_neg(values), axis));
    optrace_exit(trace);
    expect(highest, first_peak, 0, "a long argmax finds the first peak or NaN");
    expect(lowest, first_peak, 0, "so does a long argmin of fused values");
    optrace_exit(arena);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_streamed_stores(1, (1 << 21) + 5);
    test_streamed_stores(2050, 1031);
    test_tiles(531, 1027, OPTRACE_F32);
    test_tiles(77, 4099, OPTRACE_U8);
    test_sums(1003, 2501);
    test_sums(9, 20011);
    test_sums(1, (1 << 20) + 1);
    test_sums(300007, 3);
    test_split_sum_after_offsets();
    test_searches(1, (1 << 20) + 1);
    test_searches(300007, 3);
    test_softmax_in_place(3, 65531, 1);
    test_softmax_in_place(3, 65541, 1);
    test_softmax_in_place(301, 1111, 0);
    test_packed_product();
    test_deep_product();
    test_more_tasks_than_threads();
    test_many_dependent_copies();
    test_many_chained_reductions();
    return tap_done();
}
