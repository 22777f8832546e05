#include "suites.h"

#include "timing.h"
#include "traced.h"

#include <optrace.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 64, RECORDED_OPS = 1000 };

static optrace_tensor a, b;
static int64_t rows, columns;

static const struct raw_variant *set_up_floor(const char *name)
{
    const struct raw_workload *floors = raw_workloads;
    while (strcmp(floors->name, "floor") != 0)
        floors++;
    floors->setup();
    const struct raw_variant *variant = floors->variants;
    while (strcmp(variant->name, name) != 0)
        variant++;
    return variant;
}

/* Small whole numbers, so that sums are exact in any order. */
static double element(int64_t row, int64_t column)
{
    return (double)((row * 5 + column * 3) % 7 - 3);
}

static double turned_element(int64_t i, int64_t j)
{
    return element(j, i);
}

static optrace_tensor new_matrix(int64_t height, int64_t width)
{
    optrace_tensor matrix = optrace_empty(OPTRACE_F32, 2, (int64_t[]){height, width});
    size_t count = (size_t)(height * width);
    float *host = calloc(count, sizeof *host);
    for (int64_t i = 0; host && i < height * width; i++)
        host[i] = (float)element(i / width, i % width);
    optrace_write(matrix, host, count * sizeof *host);
    free(host);
    return matrix;
}

struct chain {
    const char *name;
    int64_t rows, columns;
    optrace_tensor (*compute)(void);
    double (*expected)(int64_t row, int64_t column);
};

static const struct chain *chain;

static void chain_step(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace(chain->name);
    optrace_tensor result = optrace_keep(chain->compute());
    optrace_exit(trace);
    optrace_free(result);
}

static void check_samples(void)
{
    optrace_scope trace = optrace_enter_trace(chain->name);
    optrace_tensor result = optrace_keep(chain->compute());
    optrace_exit(trace);
    for (int64_t sample = 0; sample <= SAMPLES; sample++) {
        int64_t row = (optrace_size(result, 0) - 1) * sample / SAMPLES;
        int64_t column = (optrace_size(result, 1) - 1) * (sample * 37 % (SAMPLES + 1)) / SAMPLES;
        float got = NAN;
        optrace_read(optrace_select(optrace_select(result, 0, row), 0, column), &got, sizeof got);
        traced_finish();
        if (got != chain->expected(row, column)) {
            fprintf(stderr, "ratios: %s: element [%lld, %lld] is %g, not %g\n", chain->name,
                    (long long)row, (long long)column, got, chain->expected(row, column));
            exit(EXIT_WRONG_RESULT);
        }
    }
}

static optrace_tensor scale_and_shift(void)
{
    return optrace_add(optrace_mul(a, optrace_scalar(2)), optrace_scalar(1));
}
static double scaled_at(int64_t row, int64_t column)
{
    return 2 * element(row, column) + 1;
}
static optrace_tensor add_row(void)
{
    return optrace_add(a, optrace_narrow(a, 0, 0, 1));
}
static double row_added_at(int64_t row, int64_t column)
{
    return element(row, column) + element(0, column);
}
static optrace_tensor multiply_by_column(void)
{
    return optrace_mul(a, b);
}
static double multiplied_at(int64_t row, int64_t column)
{
    return element(row, column) * element(row, 0);
}
static optrace_tensor differences(void)
{
    return optrace_sub(optrace_slice(a, 1, 1, columns, 1), optrace_slice(a, 1, 0, -1, 1));
}
static double difference_at(int64_t row, int64_t column)
{
    return element(row, column + 1) - element(row, column);
}
static optrace_tensor transpose_and_shift(void)
{
    return optrace_add(optrace_transpose(a, 0, 1), optrace_scalar(1));
}
static double transposed_at(int64_t row, int64_t column)
{
    return turned_element(row, column) + 1;
}
static optrace_tensor sum_rows(void)
{
    return optrace_sum(a, 1);
}
static optrace_tensor sum_columns(void)
{
    return optrace_sum(a, 0);
}

static double row_sum_at(int64_t row, int64_t column)
{
    double sum = 0;
    for (column = 0; column < columns % 7; column++) /* each run of seven adds up to 0 */
        sum += element(row, column);
    return sum;
}

static double column_sum_at(int64_t row, int64_t column)
{
    double sum = 0;
    for (row = 0; row < rows % 7; row++)
        sum += element(row, column);
    return sum;
}

void time_shapes(int rounds)
{
    static const struct chain chains[] = {
        {"scale and shift", 4096, 4096, scale_and_shift, scaled_at},
        {"add a row", 4096, 4096, add_row, row_added_at},
        {"add an odd row", 4097, 4095, add_row, row_added_at},
        {"add a row of 3", LARGE / 3, 3, add_row, row_added_at},
        {"times a column", 4096, 4096, multiply_by_column, multiplied_at},
        {"shifted views", 4096, 4096, differences, difference_at},
        {"transpose", 4096, 4096, transpose_and_shift, transposed_at},
        {"sum rows", 4096, 4096, sum_rows, row_sum_at},
        {"sum rows of 10", LARGE / 10, 10, sum_rows, row_sum_at},
        {"sum columns", 4096, 4096, sum_columns, column_sum_at},
        {"sum 10 columns", LARGE / 10, 10, sum_columns, column_sum_at},
        {"sum all", 1, LARGE, sum_rows, row_sum_at},
    };
    printf("\n%-17s %18s %10s %8s\n", "2^24 floats", "shape", "traced", "/ copy");
    const struct raw_variant *copy = set_up_floor("copy");
    for (chain = chains; chain < chains + COUNT(chains); chain++) {
        optrace_scope arena = optrace_enter_arena();
        a = new_matrix(rows = chain->rows, columns = chain->columns);
        b = new_matrix(rows, 1);
        check_samples();
        struct variant variants[] = {by_hand(copy), through_library(chain->name, chain_step)};
        time_in_turns(variants, COUNT(variants), rounds);
        printf("%-17s %7lld x %8lld %10.1f %8.2f\n", chain->name, (long long)rows,
               (long long)columns, variants[1].microseconds,
               variants[1].microseconds / variants[0].microseconds);
        optrace_exit(arena);
    }
    raw_free_tensors();
}

static bool a_is_transposed, b_is_transposed;

static optrace_tensor product(void)
{
    return optrace_matmul(a, b);
}

static double product_at(int64_t row, int64_t column)
{
    double sum = 0;
    for (int64_t k = optrace_size(b, 0) - 1; k >= 0; k--)
        sum += (a_is_transposed ? turned_element(row, k) : element(row, k)) *
               (b_is_transposed ? turned_element(k, column) : element(k, column));
    return sum;
}

static optrace_tensor new_operand(int64_t m, int64_t n, bool is_transposed)
{
    return is_transposed ? optrace_transpose(new_matrix(n, m), 0, 1) : new_matrix(m, n);
}

void time_products(int rounds)
{
    static const int sizes[][3] = {{128, 784, 10}, {128, 784, 64}, {1024, 1024, 1024}};
    static const struct chain products[] = {
        {.name = "a b", .compute = product, .expected = product_at},
        {.name = "a' b", .compute = product, .expected = product_at},
        {.name = "a b'", .compute = product, .expected = product_at}};
    printf("\n%-17s %18s %10s %8s\n", "matmul", "shape", "traced", "GFLOP/s");
    for (size_t i = 0; i < COUNT(sizes) * COUNT(products); i++) {
        const int *size = sizes[i / COUNT(products)];
        chain = &products[i % COUNT(products)];
        optrace_scope arena = optrace_enter_arena();
        a = new_operand(size[0], size[1], a_is_transposed = chain == &products[1]);
        b = new_operand(size[1], size[2], b_is_transposed = chain == &products[2]);
        check_samples();
        struct variant variant = through_library(chain->name, chain_step);
        time_in_turns(&variant, 1, rounds);
        printf("%-17s %4d x %4d x %4d %10.1f %8.1f\n", chain->name, size[0], size[1], size[2],
               variant.microseconds, 2e-3 * size[0] * size[1] * size[2] / variant.microseconds);
        optrace_exit(arena);
    }
}

static void eager_step(int k)
{
    (void)k;
    optrace_free(optrace_add(a, b));
}

/* Nothing is kept, so nothing is launched: this is the cost of recording and of the lookup. */
static void recording_step(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace("recording");
    optrace_tensor sum = a;
    for (int i = 0; i < RECORDED_OPS; i++)
        sum = optrace_add(sum, b);
    optrace_exit(trace);
}

void time_overheads(int rounds)
{
    optrace_scope arena = optrace_enter_arena();
    a = new_matrix(1, 16);
    b = new_matrix(1, 16);
    struct variant variants[] = {by_hand(set_up_floor("launch")),
                                 through_library("an eager op", eager_step),
                                 through_library("a recorded op", recording_step)};
    time_in_turns(variants, COUNT(variants), rounds);
    variants[2].microseconds /= RECORDED_OPS;
    printf("\n%-36s %10s %8s\n", "overhead", "time", "/ launch");
    for (size_t i = 1; i < COUNT(variants); i++)
        printf("%-36s %10.3f %8.3f\n", variants[i].name, variants[i].microseconds,
               variants[i].microseconds / variants[0].microseconds);
    optrace_exit(arena);
    raw_free_tensors();
}
