/* optrace_pointwise and optrace_reduce on a device: values, fusion, and indices out of range. */
#include "conformance/support.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = 6, COLUMNS = 300, ELEMENTS = ROWS * COLUMNS };

static float grid_values[ROWS][COLUMNS];

static optrace_tensor new_grid(void)
{
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            grid_values[i][j] = (float)(1000 + (i * 31 + j * j) % 17);
    optrace_tensor grid = optrace_empty(OPTRACE_F32, SHAPE(ROWS, COLUMNS));
    optrace_write(grid, grid_values, sizeof grid_values);
    return grid;
}

static void scaled_and_squared(const optrace_expr *in, optrace_expr *out, const void *config)
{
    optrace_expr scaled = optrace_expr_mul(in[0], in[1]);
    out[0] = optrace_expr_add(scaled, optrace_expr_const(*(const double *)config));
    out[1] = optrace_expr_square(out[0]);
    out[2] = in[0];
}

static void test_results_and_numbers(void)
{
    optrace_tensor x = vector(2), out[3];
    struct counts before = counts_now();
    optrace_pointwise(scaled_and_squared, 2, (optrace_tensor[]){x, optrace_scalar(3)}, 3, out,
                      &(double){1});
    expect(counts_since(before).launches == 1 && holds(out[0], 7) && holds(out[1], 49),
           "several results take one launch");
    put(x, 5);
    expect(holds(out[2], 2), "an output that is an input is a copy");
    before = counts_now();
    optrace_pointwise(scaled_and_squared, 2, (optrace_tensor[]){x, optrace_scalar(2)}, 3, out,
                      &(double){-4});
    expect(counts_since(before).built == 0 && holds(out[0], 6),
           "a new scalar and a new constant build no kernel");
}

static void from_the_left(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_load_shifted(in[0], 1, (int64_t[]){-1}, optrace_expr_const(-1));
}

static void test_update_in_place(optrace_tensor grid)
{
    optrace_tensor own = optrace_empty(OPTRACE_F32, SHAPE(ROWS, COLUMNS)), shifted;
    optrace_scope trace = optrace_enter_trace("shift");
    optrace_copy(own, grid);
    optrace_pointwise(from_the_left, 1, &own, 1, &shifted, NULL);
    optrace_copy(own, shifted);
    optrace_exit(trace);
    float got[ROWS][COLUMNS];
    bool ok = optrace_read(own, got, sizeof got) == OPTRACE_OK;
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            ok &= got[i][j] == (j ? grid_values[i][j - 1] : -1);
    expect(ok, "a shifted load that is copied over its input sees the old values");
}

static void one_sample(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_const(1);
    out[1] = in[0];
    out[2] = optrace_expr_const_int(0);
}

/* Chan's merge of two counts, means and sums of squared deviations. */
static void merge_moments(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    const optrace_expr *a = in, *b = in + 3;
    out[0] = optrace_expr_add(a[0], b[0]);
    optrace_expr gap = optrace_expr_sub(b[1], a[1]);
    optrace_expr step = optrace_expr_mul(gap, optrace_expr_div(b[0], out[0]));
    out[1] = optrace_expr_add(a[1], step);
    optrace_expr between = optrace_expr_mul(optrace_expr_mul(gap, step), a[0]);
    out[2] = optrace_expr_add(optrace_expr_add(a[2], b[2]), between);
}

static void test_welford(optrace_tensor grid, int axis)
{
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("standardise");
    optrace_tensor doubled = optrace_mul(grid, optrace_scalar(2)), moments[3];
    optrace_reduce(one_sample, merge_moments, axis, 1, &doubled, 3, moments, NULL);
    optrace_tensor deviation = optrace_sqrt(optrace_div(moments[2], moments[0]));
    optrace_tensor result = optrace_keep(optrace_div(optrace_sub(doubled, moments[1]), deviation));
    optrace_exit(trace);
    bool ok = counts_since(before).launches == 1;
    float got[ROWS][COLUMNS];
    optrace_read(result, got, sizeof got);
    int length = axis ? COLUMNS : ROWS;
    for (int i = 0; i < ELEMENTS; i++) {
        int row = i / COLUMNS, column = i % COLUMNS;
        double sum = 0, squares = 0;
        for (int k = 0; k < length; k++) {
            double value = axis ? grid_values[row][k] : grid_values[k][column];
            sum += value;
            squares += value * value;
        }
        double mean = sum / length;
        ok &= fabs(got[row][column] -
                   (grid_values[row][column] - mean) / sqrt(squares / length - mean * mean)) < 1e-3;
    }
    expect(ok, "Welford's moments along axis %d fuse with the ops before and after them", axis);
}

static void look_up(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    optrace_expr at[] = {in[0], optrace_expr_index(0)};
    optrace_expr is_given = optrace_expr_ne(in[0], in[2]);
    out[0] = optrace_expr_load_masked(in[1], 2, at, is_given, optrace_expr_const(-1));
}

/* All the rows are 1 but the last one. */
static optrace_status read_rows(optrace_tensor table, int64_t last, int64_t missing, float *got)
{
    int64_t rows[LENGTH - 3];
    for (int i = 0; i < LIST_LENGTH(rows); i++)
        rows[i] = i + 1 < LIST_LENGTH(rows) ? 1 : last;
    optrace_tensor inputs[] = {optrace_empty(OPTRACE_I64, SHAPE(LIST_LENGTH(rows))), table,
                               optrace_scalar_int(missing)},
                   result;
    optrace_write(inputs[0], rows, sizeof rows);
    optrace_pointwise(look_up, 3, inputs, 1, &result, NULL);
    return optrace_read(result, got, LIST_LENGTH(rows) * sizeof *got);
}

static void test_checked_indices(optrace_tensor grid)
{
    float got[LENGTH - 3];
    read_rows(grid, INT64_MIN, INT64_MIN, got);
    expect(got[7] == grid_values[1][7] && got[LENGTH - 4] == -1, "a masked index may be anything");
    read_rows(grid, ROWS, -1, got);
    expect_error("index_out_of_range", "index 6 on an axis of size 6",
                 "an index past its axis is an error at the next read");
    read_rows(grid, -INT64_C(4000000000000), -1, got);
    expect_error("index_out_of_range", "optrace_pointwise at", "so is a vast negative one");
    read_rows(optrace_narrow(grid, 1, 0, LENGTH - 4), 0, -1, got);
    expect_error("index_out_of_range", "index 60 on an axis of size 60",
                 "each axis is checked, even where the element would lie in the storage");
    optrace_tensor nothing = optrace_empty(OPTRACE_F32, SHAPE(0, COLUMNS));
    read_rows(nothing, 1, 1, got);
    expect(got[0] == -1, "an empty table may be masked out");
    read_rows(nothing, 0, 1, got);
    expect_error("index_out_of_range", "", "but not read");
}

static void test_last_piece_of_one_element(void)
{
    enum { LONG = (1 << 21) + 1 };
    float *values = calloc(LONG, sizeof *values);
    values[LONG - 1] = 5;
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(LONG));
    optrace_write(x, values, LONG * sizeof *values);
    free(values);
    int64_t position = 0;
    optrace_read(optrace_argmax(x, 0), &position, sizeof position);
    expect(position == LONG - 1, "a split argmax finds an element that is a piece by itself");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor grid = new_grid();
    test_results_and_numbers();
    test_update_in_place(grid);
    test_welford(grid, 0);
    test_welford(grid, 1);
    test_checked_indices(grid);
    test_last_piece_of_one_element();
    optrace_exit(arena);
    return tap_done();
}
