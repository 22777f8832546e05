/* Work that has no hand-written twin. Samples of each result are compared with plain C. */
#include "peer.h"
#include "report.h"
#include "suites.h"
#include "traced.h"

#include <math.h>

enum { SAMPLES = 64, FUNCTION_ELEMENTS = 1 << 22 };

struct chain {
    optrace_tensor (*compute)(void);
    double (*expected)(int64_t row, int64_t column);
    double tolerance;
};

static const struct chain *chain;
static optrace_tensor a, b, first_row, first_column;
static int64_t rows, columns;

/* Small whole numbers, so that sums are exact in any order. */
static double pattern(int64_t position)
{
    static const float numbers[] = {-3, -2, -1, 0, 0, 1, 2, 3};
    uint32_t bits = (uint32_t)position * 0x9e3779b1U;
    return numbers[(bits ^ bits >> 15) * 0x85ebca77U >> 29];
}

static double x(int64_t row, int64_t column)
{
    return pattern(row * columns + column);
}

static optrace_tensor new_matrix(int64_t height, int64_t width)
{
    optrace_tensor matrix = optrace_empty(OPTRACE_F32, 2, (int64_t[]){height, width});
    struct values host = new_values((size_t)(height * width));
    for (size_t i = 0; i < host.count; i++)
        host.data[i] = (float)pattern((int64_t)i);
    optrace_write(matrix, host.data, host.count * sizeof *host.data);
    free(host.data);
    return matrix;
}

static optrace_tensor traced_chain(void)
{
    optrace_scope trace = optrace_enter_trace("chain");
    optrace_tensor result = optrace_keep(chain->compute());
    optrace_exit(trace);
    return result;
}

static void chain_step(int k)
{
    (void)k;
    optrace_free(traced_chain());
}

static void check_samples(const char *name)
{
    optrace_tensor result = optrace_cast(traced_chain(), OPTRACE_F32);
    traced_finish();
    int64_t height = optrace_size(result, 0), width = optrace_size(result, 1);
    int64_t last = height * width > SAMPLES ? SAMPLES : height * width - 1;
    for (int64_t sample = 0; sample <= last; sample++) {
        int64_t position = last ? (height * width - 1) * sample / last : 0;
        int64_t row = position / width, column = position % width;
        float got = NAN;
        optrace_read(optrace_select(optrace_select(result, 0, row), 0, column), &got, sizeof got);
        traced_finish();
        double wanted = chain->expected(row, column);
        if (!(fabs(got - wanted) <= chain->tolerance * fabs(wanted))) {
            fprintf(stderr, "ratios: %s: element [%lld, %lld] is %g, not %g\n", name,
                    (long long)row, (long long)column, got, wanted);
            exit(EXIT_WRONG_RESULT);
        }
    }
}

/* Gives the ratio of its time to the other variant's. */
static double time_chain(const struct chain *chosen, const char *name, struct variant other,
                         int rounds, double *microseconds)
{
    chain = chosen;
    check_samples(name);
    struct variant variants[] = {through_library(chain_step), other};
    time_in_turns(variants, COUNT(variants), rounds);
    *microseconds = variants[0].microseconds;
    return variants[0].microseconds / variants[1].microseconds;
}

static void release(optrace_scope arena)
{
    optrace_exit(arena);
    optrace_empty_cache();
}

/* These fold one row of x, or one column, whichever is not negative. */
static double line_element(int64_t row, int64_t column, int64_t at)
{
    return row < 0 ? x(at, column) : x(row, at);
}

static double sum_of(int64_t row, int64_t column)
{
    double sum = 0;
    for (int64_t at = 0; at < (row < 0 ? rows : columns); at++)
        sum += line_element(row, column, at);
    return sum;
}

static int64_t peak_of(int64_t row, int64_t column)
{
    int64_t best = 0;
    for (int64_t at = 0; at < (row < 0 ? rows : columns); at++)
        best = line_element(row, column, at) > line_element(row, column, best) ? at : best;
    return best;
}

/* A chain's calls, and its element at [i, j]. */
#define CHAIN(name, calls, element, tolerance)          \
    static optrace_tensor compute_##name(void)          \
    {                                                   \
        return calls;                                   \
    }                                                   \
    static double expected_##name(int64_t i, int64_t j) \
    {                                                   \
        (void)i, (void)j;                               \
        return element;                                 \
    }                                                   \
    static const struct chain name = {compute_##name, expected_##name, tolerance};

/* Each element plus its four neighbours. Views leave the border out; the formula takes 0 beyond it.
 */
static optrace_tensor stencil_of_views(void)
{
    optrace_tensor sum = {0};
    for (int point = 0; point < 5; point++) {
        optrace_tensor part = optrace_narrow(a, 0, 1 + (point == 1) - (point == 2), rows - 2);
        part = optrace_narrow(part, 1, 1 + (point == 3) - (point == 4), columns - 2);
        sum = point ? optrace_add(sum, part) : part;
    }
    return sum;
}

static void five_points(const optrace_expr *in, optrace_expr *out, const void *config)
{
    static const int64_t shifts[][2] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};
    (void)config;
    out[0] = in[0];
    for (size_t k = 0; k < COUNT(shifts); k++)
        out[0] = optrace_expr_add(
            out[0], optrace_expr_load_shifted(in[0], 2, shifts[k], optrace_expr_const(0)));
}

static optrace_tensor stencil_of_formula(void)
{
    optrace_tensor result = {0};
    optrace_pointwise(five_points, 1, &a, 1, &result, NULL);
    return result;
}

static double stencil_at(int64_t i, int64_t j)
{
    return x(i, j) + (i ? x(i - 1, j) : 0) + (i + 1 < rows ? x(i + 1, j) : 0) +
           (j ? x(i, j - 1) : 0) + (j + 1 < columns ? x(i, j + 1) : 0);
}

/* The left and the right neighbour, around the ends of the row. */
static void two_points(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    optrace_expr sides[2];
    for (int side = 0; side < 2; side++) {
        optrace_expr next =
            optrace_expr_add(optrace_expr_index(1), optrace_expr_const_int(2 * side - 1));
        optrace_expr at[] = {optrace_expr_index(0),
                             optrace_expr_remainder(next, optrace_expr_size(in[0], 1))};
        sides[side] = optrace_expr_load(in[0], 2, at);
    }
    out[0] = optrace_expr_add(sides[0], sides[1]);
}

static optrace_tensor periodic_formula(void)
{
    optrace_tensor result = {0};
    optrace_pointwise(two_points, 1, &a, 1, &result, NULL);
    return result;
}

/* A step of the heat equation in a cube, whose indices are clamped at its walls. */
static void seven_points(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    optrace_expr flow = optrace_expr_mul(in[0], optrace_expr_const(-6));
    for (int point = 0; point < 6; point++) {
        int axis = point / 2;
        optrace_expr at[] = {optrace_expr_index(0), optrace_expr_index(1), optrace_expr_index(2)};
        optrace_expr one = optrace_expr_const_int(1);
        at[axis] = optrace_expr_clamp(
            (point % 2 ? optrace_expr_add : optrace_expr_sub)(at[axis], one),
            optrace_expr_const_int(0), optrace_expr_sub(optrace_expr_size(in[0], axis), one));
        flow = optrace_expr_add(flow, optrace_expr_load(in[0], 3, at));
    }
    out[0] = optrace_expr_add(in[0], optrace_expr_mul(flow, optrace_expr_const(0.125)));
}

static optrace_tensor heat_formula(void)
{
    optrace_tensor cube = optrace_reshape(a, 3, (int64_t[]){-1, columns, columns}), result = {0};
    optrace_pointwise(seven_points, 1, &cube, 1, &result, NULL);
    return optrace_reshape(result, 2, (int64_t[]){rows, columns});
}

static double heat_at(int64_t i, int64_t j)
{
    double around = x(i < columns ? i : i - columns, j) +
                    x(i + columns < rows ? i + columns : i, j) + x(i - (i % columns > 0), j) +
                    x(i + ((i + 1) % columns > 0), j) + x(i, j - (j > 0)) +
                    x(i, j + (j + 1 < columns));
    return x(i, j) + (around - 6 * x(i, j)) / 8;
}

static optrace_tensor rms_norm(void)
{
    optrace_tensor power = optrace_add(optrace_mean(optrace_square(a), 1), optrace_scalar(1e-5));
    return optrace_mul(optrace_mul(a, optrace_rsqrt(power)), first_row);
}

static double rms_norm_at(int64_t i, int64_t j)
{
    double squares = 0;
    for (int64_t at = 0; at < columns; at++)
        squares += x(i, at) * x(i, at);
    return x(i, j) / sqrt(squares / (double)columns + 1e-5) * x(0, j);
}

#define NUMBER optrace_scalar_int
#define COLUMNS_OF_A(start, stop, step) optrace_slice(a, 1, start, stop, step)

CHAIN(scaled, optrace_add(optrace_mul(a, NUMBER(2)), NUMBER(1)), 2 * x(i, j) + 1, 0)
CHAIN(plus_row, optrace_add(a, first_row), x(i, j) + x(0, j), 0)
CHAIN(times_column, optrace_mul(a, first_column), x(i, j) * pattern(i), 0)
CHAIN(shifted, optrace_sub(COLUMNS_OF_A(1, columns, 1), COLUMNS_OF_A(0, -1, 1)),
      x(i, j + 1) - x(i, j), 0)
CHAIN(paired, optrace_add(COLUMNS_OF_A(0, columns, 2), COLUMNS_OF_A(1, columns, 2)),
      x(i, 2 * j) + x(i, 2 * j + 1), 0)
CHAIN(view_stencil, stencil_of_views(), stencil_at(i + 1, j + 1), 0)
CHAIN(formula_stencil, stencil_of_formula(), stencil_at(i, j), 0)
CHAIN(periodic, periodic_formula(), x(i, (j + columns - 1) % columns) + x(i, (j + 1) % columns), 0)
CHAIN(heat, heat_formula(), heat_at(i, j), 0)
CHAIN(normalised, rms_norm(), rms_norm_at(i, j), 1e-5)
CHAIN(row_sums, optrace_sum(a, 1), sum_of(i, -1), 0)
CHAIN(column_sums, optrace_sum(a, 0), sum_of(-1, j), 0)
CHAIN(column_peaks, optrace_amax(a, 0), x(peak_of(-1, j), j), 0)
CHAIN(row_searches, optrace_argmax(a, 1), (double)peak_of(i, -1), 0)
CHAIN(below_row_sums, optrace_sub(a, optrace_sum(a, 1)), x(i, j) - sum_of(i, -1), 0)
CHAIN(below_column_sums, optrace_sub(a, optrace_sum(a, 0)), x(i, j) - sum_of(-1, j), 0)
CHAIN(transposed, optrace_add(optrace_transpose(a, 0, 1), NUMBER(1)), x(j, i) + 1, 0)
CHAIN(symmetric, optrace_add(optrace_transpose(a, 0, 1), a), x(j, i) + x(i, j), 0)

void time_shapes(int rounds)
{
    static const struct shape {
        const char *name;
        const struct chain *chain;
        int64_t columns;
        optrace_dtype dtype;
        double target;
    } shapes[] = {
        {"scale and shift", &scaled, 4096, OPTRACE_F32, 1.5},
        {"the same in f16", &scaled, 4096, OPTRACE_F16, 1.5},
        {"the same in i32", &scaled, 4096, OPTRACE_I32, 1.5},
        {"the same in f64, on as many bytes", &scaled, 4096, OPTRACE_F64, 1.5},
        {"add a row", &plus_row, 4096, OPTRACE_F32, 1.5},
        {"add a row", &plus_row, 4095, OPTRACE_F32, 1.5},
        {"add a row", &plus_row, 100, OPTRACE_F32, 1.5},
        {"add a row", &plus_row, 3, OPTRACE_F32, 1.4},
        {"times a column", &times_column, 4096, OPTRACE_F32, 1.5},
        {"times a column", &times_column, 3, OPTRACE_F32, 1.4},
        {"difference of shifted views", &shifted, 4096, OPTRACE_F32, 1.5},
        {"even plus odd columns", &paired, 4096, OPTRACE_F32, 1.5},
        {"five-point stencil, by views", &view_stencil, 4096, OPTRACE_F32, 1.3},
        {"the same as a formula", &formula_stencil, 4096, OPTRACE_F32, 1.3},
        {"two neighbours, with periodic borders", &periodic, 4096, OPTRACE_F32, 1.5},
        {"3-D heat as a formula, with clamped borders", &heat, 256, OPTRACE_F32, 1.5},
        {"RMS norm", &normalised, 4096, OPTRACE_F32, 1.4},
        {"RMS norm", &normalised, 3, OPTRACE_F32, 1.4},
        {"sum of rows", &row_sums, 4096, OPTRACE_F32, 1.5},
        {"sum of rows", &row_sums, 10, OPTRACE_F32, 1.4},
        {"sum of columns", &column_sums, 4096, OPTRACE_F32, 1.5},
        {"sum of columns", &column_sums, 10, OPTRACE_F32, 1.4},
        {"sum of all", &row_sums, LARGE, OPTRACE_F32, 1.5},
        {"amax of columns", &column_peaks, 4096, OPTRACE_F32, 1.5},
        {"argmax of rows", &row_searches, 4096, OPTRACE_F32, 1.5},
        {"less its row's sum", &below_row_sums, 100, OPTRACE_F32, 1.5},
        {"less its column's sum", &below_column_sums, 4096, OPTRACE_F32, 1.5},
        {"transpose and shift", &transposed, 4096, OPTRACE_F32, 2.2},
        {"transpose and shift", &transposed, 4095, OPTRACE_F32, 2.2},
        {"transpose and shift", &transposed, 3, OPTRACE_F32, 2.2},
        {"plus its transpose", &symmetric, 4096, OPTRACE_F32, 2.2},
    };
    report_table("Light chains over 2^24 elements", "Work | Shape | µs | × copy | Target");
    raw_floors.setup();
    for (const struct shape *shape = shapes; shape < shapes + COUNT(shapes); shape++) {
        optrace_scope arena = optrace_enter_arena();
        columns = shape->columns;
        rows = LARGE / columns / (shape->dtype == OPTRACE_F64 ? 2 : 1);
        a = optrace_cast(new_matrix(rows, columns), shape->dtype);
        first_row = optrace_narrow(a, 0, 0, 1);
        first_column = new_matrix(rows, 1);
        double time,
            ratio = time_chain(shape->chain, shape->name, by_hand(raw_floors.copy), rounds, &time);
        bool transposes = shape->chain == &transposed || shape->chain == &symmetric;
        report_row("%s | %lld × %lld", shape->name, (long long)rows, (long long)columns);
        report_number(time);
        report_ratio(ratio, shape->target,
                     transposes ? "a transpose / copy" : "a light chain / copy");
        report_number(shape->target);
        release(arena);
    }
    raw_free_tensors();
}

/* The element of a matrix that new_matrix made, or of its transpose. */
static double element_of(optrace_tensor matrix, int64_t row, int64_t column)
{
    return pattern(row * optrace_stride(matrix, 0) + column * optrace_stride(matrix, 1));
}

static double product_at(int64_t row, int64_t column)
{
    double sum = 0;
    for (int64_t k = optrace_size(b, 0) - 1; k >= 0; k--)
        sum += element_of(a, row, k) * element_of(b, k, column);
    return sum;
}

CHAIN(product, optrace_matmul(a, b), product_at(i, j), 0)
CHAIN(layer, optrace_relu(optrace_add(optrace_matmul(a, b), first_row)),
      fmax(product_at(i, j) + pattern(j), 0), 0)

static optrace_tensor new_operand(int64_t m, int64_t n, bool is_transposed)
{
    return is_transposed ? optrace_transpose(new_matrix(n, m), 0, 1) : new_matrix(m, n);
}

void time_products(int rounds)
{
    static const int sizes[][3] = {{128, 784, 10}, {128, 784, 64}, {1024, 1024, 1024}};
    static const char *const forms[] = {"ab", "a'b", "ab'", "relu(ab+c)"};
    report_table("Matrix products", "Work | M × K × N | µs | GFLOP/s | × PyTorch | Target");
    for (size_t i = 0; i < COUNT(sizes) * COUNT(forms); i++) {
        const int *size = sizes[i / COUNT(forms)];
        size_t form = i % COUNT(forms);
        optrace_scope arena = optrace_enter_arena();
        a = new_operand(size[0], size[1], form == 1);
        b = new_operand(size[1], size[2], form == 2);
        first_row = new_matrix(1, size[2]);
        peer_set_up("matmul %d %d %d %s", size[0], size[1], size[2], forms[form]);
        double time, ratio = time_chain(form == 3 ? &layer : &product, forms[form],
                                        in_peer("eager"), rounds, &time);
        report_row("`%s` | %d × %d × %d", forms[form], size[0], size[1], size[2]);
        report_number(time);
        report_number(2e-3 * size[0] * size[1] * size[2] / time);
        report_ratio(ratio, 1.25, "a matrix product / PyTorch");
        report_text("1.25");
        release(arena);
    }
}

/* From 0.25 to 1.75. */
static double positive(int64_t row, int64_t column)
{
    return 1 + x(row, column) / 4;
}

#define FUNCTION(name) CHAIN(name##_of_a, optrace_##name(a), name(positive(i, j)), 2e-6)
FUNCTION(exp)
FUNCTION(log)
FUNCTION(erf)
FUNCTION(tanh)
FUNCTION(sin)
FUNCTION(tan)
CHAIN(pow_of_a, optrace_pow(a, optrace_scalar(1.7)), pow(positive(i, j), 1.7), 2e-6)

void time_functions(int rounds)
{
    static const struct {
        const char *name;
        const struct chain *chain;
    } functions[] = {{"exp", &exp_of_a},   {"log", &log_of_a}, {"erf", &erf_of_a},
                     {"tanh", &tanh_of_a}, {"sin", &sin_of_a}, {"tan", &tan_of_a},
                     {"pow", &pow_of_a}};
    report_table("Functions of 2^22 floats", "Function | ns an element | × PyTorch");
    optrace_scope arena = optrace_enter_arena();
    a = new_matrix(rows = 1, columns = FUNCTION_ELEMENTS);
    a = optrace_add(optrace_div(a, NUMBER(4)), NUMBER(1));
    for (size_t i = 0; i < COUNT(functions); i++) {
        peer_set_up("function %s %d", functions[i].name, FUNCTION_ELEMENTS);
        double time, ratio = time_chain(functions[i].chain, functions[i].name, in_peer("eager"),
                                        rounds, &time);
        report_row("`%s`", functions[i].name);
        report_number(time * 1e3 / FUNCTION_ELEMENTS);
        report_number(ratio);
    }
    release(arena);
}

static double softmax_at(int64_t row, int64_t column)
{
    double sum = 0;
    for (int64_t at = 0; at < columns; at++)
        sum += exp(x(row, at));
    return exp(x(row, column)) / sum;
}

CHAIN(softmax, optrace_softmax(a, 1), softmax_at(i, j), 1e-5)

/* Traces of the same ops share their kernels once a size has varied, so each variant here gets ops
 * of its own: pairs of negations, which the device's compiler removes. */
static const struct chain *plain;
static int negations;

static optrace_tensor with_negations(void)
{
    optrace_tensor result = plain->compute();
    for (int i = 0; i < negations; i++)
        result = optrace_neg(result);
    return result;
}

static optrace_tensor constant, marked;
static int constant_negations;

static void constant_step(int k)
{
    a = constant;
    negations = constant_negations;
    chain_step(k);
}

static void marked_step(int k)
{
    a = marked;
    negations = constant_negations + 2;
    chain_step(k);
}

void time_symbolic_sizes(int rounds)
{
    static const struct symbolic {
        const char *name;
        const struct chain *chain;
        int64_t columns;
        int axis;
    } cases[] = {{"softmax of rows", &softmax, 1024, 0}, {"softmax of rows", &softmax, 1024, 1},
                 {"softmax of rows", &softmax, 10, 0},   {"softmax of rows", &softmax, 10, 1},
                 {"sum of rows", &row_sums, 48, 0},      {"sum of rows", &row_sums, 48, 1}};
    report_table("Symbolic sizes", "Work | Shape | Marked axis | µs | × constant sizes");
    for (const struct symbolic *at = cases; at < cases + COUNT(cases); at++) {
        optrace_scope arena = optrace_enter_arena();
        plain = at->chain;
        static struct chain negated;
        chain = &negated;
        negated = (struct chain){with_negations, plain->expected, plain->tolerance};
        constant_negations = 2 + 4 * (int)(at - cases);
        columns = at->columns;
        constant = new_matrix(rows = CELLS / columns, columns);
        marked = optrace_narrow(constant, 0, 0, rows);
        optrace_mark_dynamic(marked, at->axis);
        marked_step(0);
        check_samples(at->name);
        struct variant variants[] = {through_library(marked_step), through_library(constant_step)};
        time_in_turns(variants, COUNT(variants), rounds);
        report_row("%s | %lld × %lld | %d", at->name, (long long)rows, (long long)columns,
                   at->axis);
        report_number(variants[0].microseconds);
        report_number(variants[0].microseconds / variants[1].microseconds);
        release(arena);
    }
}

void time_growth_in_elements(int rounds)
{
    static const struct chain *const chains[] = {&scaled, &column_sums, &softmax};
    report_table("Growth with the elements, in ns an element",
                 "Elements, in rows of 256 | scale and shift | sum of columns | softmax of rows");
    for (int power = 10; power <= 26; power += 2) {
        optrace_scope arena = optrace_enter_arena();
        columns = 256;
        rows = (INT64_C(1) << power) / columns;
        a = new_matrix(rows, columns);
        report_row("2^%d", power);
        for (size_t i = 0; i < COUNT(chains); i++) {
            double time;
            time_chain(chains[i], "growth", (struct variant){0}, (rounds + 1) / 2, &time);
            report_number(ldexp(time * 1e3, -power));
        }
        release(arena);
    }
}
