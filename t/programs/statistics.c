/* Statistics keep their range and their digits on huge, tiny, constant and far-from-zero data,
 * along either axis. The reference works in long doubles. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "programs/check.h"
#include "support/f64.h"
#include "support/random.h"
#include "support/tap.h"

enum statistic { MEAN, VAR, STD, LOGSUMEXP, LAYER_NORM, RMS_NORM, STATISTICS };

static const char *const names[] = {"mean", "var", "std", "logsumexp", "layer_norm", "rms_norm"};
static const double epsilon = 1e-5;

/* Values lie evenly within `width` of `centre`, but for the first. Each is a share of the dtype's
 * range, as a power of its largest number, or else plain. */
static const struct kind {
    const char *name;
    double centre, width, first, power;
} kinds[] = {
    {"ordinary", 0, 1, 0, 0},
    {"constant", 1234.567, 0, 0, 0},
    {"constant tenths", 0.1, 0, 0, 0},
    {"far from zero", 1e6, 1, 0, 0},
    {"led by an outlier", 1, 1, 1e7, 0},
    {"huge", 2, 1, 0, 0.52},
    {"huge and constant", 0.9, 0, 0, 1},
    {"across the whole range", 0, 0.99, 0, 1},
    {"tiny", 2, 1, 0, -0.8},
    {"tiny and far from zero", 1000, 1, 0, -0.9},
};

struct rows {
    optrace_dtype dtype;
    int64_t length;
    double *values, *results[STATISTICS];
};

static void fill(const struct rows *rows)
{
    uint64_t state = 1;
    for (int row = 0; row < COUNT(kinds); row++) {
        const struct kind *kind = &kinds[row];
        double scale = pow(rows->dtype == OPTRACE_F32 ? FLT_MAX : DBL_MAX, kind->power);
        for (int64_t i = 0; i < rows->length; i++) {
            double share = random_uniform(&state, -1, 1);
            double value = (kind->centre + (kind->width * share) + (i ? 0 : kind->first)) * scale;
            rows->values[(row * rows->length) + i] =
                rows->dtype == OPTRACE_F32 ? (float)value : value;
        }
    }
}

/* These convert on the host: a device may have no f64. */
static void upload(optrace_tensor t, const double *values)
{
    int64_t count = optrace_numel(t);
    optrace_dtype dtype = optrace_dtype_of(t);
    void *host = ref_allocate(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        ref_store(host, i, dtype, ref_real(values[i]));
    optrace_write(t, host, (size_t)count * ref_dtypes[dtype].bytes);
    free(host);
}

static void download(optrace_tensor t, double *values)
{
    int64_t count = optrace_numel(t);
    optrace_dtype dtype = optrace_dtype_of(t);
    void *host = ref_allocate(count, sizeof *values);
    optrace_read(t, host, (size_t)count * ref_dtypes[dtype].bytes);
    for (int64_t i = 0; i < count; i++)
        values[i] = ref_load(host, i, dtype).low;
    free(host);
}

static void compute(struct rows *rows, bool by_columns)
{
    optrace_scope arena = optrace_enter_arena();
    int64_t shape[] = {rows->length, COUNT(kinds), rows->length};
    optrace_tensor x = optrace_empty(rows->dtype, 2, shape + !by_columns);
    if (by_columns)
        x = optrace_transpose(x, 0, 1);
    upload(x, rows->values);
    optrace_scope trace = optrace_enter_trace("statistics");
    optrace_tensor results[] = {
        optrace_mean(x, 1),
        optrace_var(x, 1, 1),
        optrace_std(x, 1, 1),
        optrace_logsumexp(x, 1),
        optrace_layer_norm(x, optrace_scalar(1), optrace_scalar(0), epsilon),
        optrace_rms_norm(x, optrace_scalar(-2), epsilon)};
    for (int k = 0; k < STATISTICS; k++)
        optrace_keep(results[k]);
    optrace_exit(trace);
    for (int k = 0; k < STATISTICS; k++)
        download(results[k], rows->results[k]);
    optrace_exit(arena);
}

/* Within 8 roundings of `size`, or else as far out of the dtype's range as the result is. */
static bool is_near(const struct rows *rows, double got, long double wanted, long double size)
{
    const struct ref_dtype *type = &ref_dtypes[rows->dtype];
    if (fabsl(wanted) > type->greatest)
        return isinf(got);
    return fabsl(got - wanted) <= 8 * type->epsilon * (size + (size ? type->least_normal : 0));
}

static bool check_row(const struct rows *rows, int row)
{
    const double *x = rows->values + (row * rows->length);
    long double n = (long double)rows->length, shift = 0, size = 0, squares = 0, powers = 0;
    long double top = x[0], middle = x[rows->length / 2];
    for (int64_t i = 0; i < rows->length; i++) {
        shift += (x[i] - middle) / n;
        size += fabs(x[i]) / n;
        top = fmaxl(top, x[i]);
    }
    for (int64_t i = 0; i < rows->length; i++) {
        squares += (x[i] - middle - shift) * (x[i] - middle - shift);
        powers += expl(x[i] - top);
    }
    long double var = squares / (n - 1), spread = sqrtl((squares / n) + epsilon);
    long double wanted[] = {middle + shift, var, sqrtl(var), top + logl(powers)};
    long double sizes[] = {size, var, sqrtl(var), fabsl(top) + logl(powers)};
    bool right = true;
    for (int k = 0; k < LAYER_NORM; k++) {
        /* As in PyTorch, a mean may overflow where the sum does. */
        bool overflows = k == MEAN && size * n > ref_dtypes[rows->dtype].greatest &&
                         !isfinite(rows->results[k][row]);
        if (overflows || is_near(rows, rows->results[k][row], wanted[k], sizes[k]))
            continue;
        tap_note("%s, %s: %.17g, not %.17Lg", kinds[row].name, names[k], rows->results[k][row],
                 wanted[k]);
        right = false;
    }
    for (int64_t i = 0; right && i < rows->length; i++) {
        long double normal = (x[i] - middle - shift) / spread;
        double got = rows->results[LAYER_NORM][(row * rows->length) + i];
        /* A distance from the mean that the dtype cannot hold gives an infinity. */
        bool overflows = fabsl(normal * spread) > ref_dtypes[rows->dtype].greatest && isinf(got);
        right = overflows || is_near(rows, got, normal, fabsl(normal) + (sqrtl(var) / spread));
        if (!right)
            tap_note("%s, %s: %.17g, not %.17Lg", kinds[row].name, names[LAYER_NORM], got, normal);
    }
    return right;
}

static bool check_rms_norm(const struct rows *rows, int row)
{
    const double *x = rows->values + (row * rows->length);
    long double squares = 0;
    for (int64_t i = 0; i < rows->length; i++)
        squares += (long double)x[i] * x[i] / (long double)rows->length;
    for (int64_t i = 0; i < rows->length; i++) {
        long double wanted = -2.0L * x[i] / sqrtl(squares + epsilon);
        double got = rows->results[RMS_NORM][(row * rows->length) + i];
        if (!is_near(rows, got, wanted, fabsl(wanted))) {
            tap_note("%s, %s: %.17g, not %.17Lg", kinds[row].name, names[RMS_NORM], got, wanted);
            return false;
        }
    }
    return true;
}

static void test_rows(optrace_dtype dtype, int64_t length, bool by_columns)
{
    struct rows rows = {.dtype = dtype, .length = length};
    rows.values = ref_allocate(COUNT(kinds) * length, sizeof(double));
    for (int k = 0; k < STATISTICS; k++)
        rows.results[k] = ref_allocate(COUNT(kinds) * length, sizeof(double));
    fill(&rows);
    compute(&rows, by_columns);
    bool right = !optrace_error();
    for (int row = 0; row < COUNT(kinds); row++)
        right &= check_row(&rows, row) && check_rms_norm(&rows, row);
    tap_ok(right, "%s %s of %d", ref_dtypes[dtype].name, by_columns ? "columns" : "rows",
           (int)length);
    for (int k = 0; k < STATISTICS; k++)
        free(rows.results[k]);
    free(rows.values);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    for (int by_columns = 0; by_columns < 2; by_columns++) {
        test_rows(OPTRACE_F32, 768, by_columns);
        test_rows(OPTRACE_F32, 100003, by_columns);
    }
    test_rows(OPTRACE_F32, 3, false);
    if (LDBL_MAX_EXP > DBL_MAX_EXP && runnable_dtype(OPTRACE_F64) == OPTRACE_F64)
        test_rows(OPTRACE_F64, 1001, false);
    return tap_done();
}
