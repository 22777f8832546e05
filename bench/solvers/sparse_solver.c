/* One iteration of the conjugate gradient method on a CSR matrix, in f64 with i32 indices. The
 * matrix is the 7-point Laplacian of a cube, alone or with a few rows and columns that are nearly
 * full. The C side gives each thread an equal share of the nonzeros, and fuses its loops. */
#include "harness.h"

#include <math.h>

enum { ROWS_AT_SCALE_1 = 64 * 64 * 64, LONG_ROWS = 4, CHECKED_STEPS = 5, STEPS_TO_RESTART = 32 };

static struct {
    int order, *offsets, *columns;
    double *values;
    int *first_rows; /* of each thread */
    double *b, *x, *residual, *direction, *image, squared;
} plain;

static struct {
    optrace_tensor offsets, columns, values, b, x, residual, direction, squared;
} on_device;

static void add_entry(int *count, int column, double value)
{
    plain.columns[*count] = column;
    plain.values[(*count)++] = value;
}

/* The long rows are the first ones. Each reaches every second of the others. */
static void make_matrix(int side, int long_rows)
{
    int order = plain.order = long_rows + side * side * side, count = 0;
    int steps[] = {-side * side, -side, -1, 1, side, side * side};
    double weight = -1 / sqrt(order);
    plain.offsets = allocate(order + 1, sizeof *plain.offsets);
    plain.columns = allocate((int64_t)order * (7 + long_rows), sizeof *plain.columns);
    plain.values = allocate((int64_t)order * (7 + long_rows), sizeof *plain.values);
    for (int row = 0; row < order; plain.offsets[++row] = count) {
        if (row < long_rows) {
            add_entry(&count, row, 100);
            for (int column = long_rows + row % 2; column < order; column += 2)
                add_entry(&count, column, weight);
            continue;
        }
        for (int column = (row - long_rows) % 2; column < long_rows; column += 2)
            add_entry(&count, column, weight);
        for (size_t i = 0; i < COUNT(steps); i++) {
            int coordinate = (row - long_rows) / abs(steps[i]) % side + (steps[i] < 0 ? -1 : 1);
            if (steps[i] == 1)
                add_entry(&count, row, 6.1);
            if (coordinate >= 0 && coordinate < side)
                add_entry(&count, row + steps[i], -1);
        }
    }
}

static void share_rows(void)
{
    int threads = thread_count(), row = 0;
    int64_t work = (int64_t)plain.offsets[plain.order] + plain.order;
    plain.first_rows = allocate(threads + 1, sizeof *plain.first_rows);
    for (int thread = 1; thread <= threads; thread++) {
        while ((int64_t)plain.offsets[row] + row < work * thread / threads)
            row++;
        plain.first_rows[thread] = row;
    }
}

static void restart_in_c(void)
{
    double squared = 0;
#pragma omp parallel for simd reduction(+ : squared)
    for (int i = 0; i < plain.order; i++) {
        plain.x[i] = 0;
        plain.residual[i] = plain.direction[i] = plain.b[i];
        squared += plain.b[i] * plain.b[i];
    }
    plain.squared = squared;
}

/* Both sides start again now and then, so that neither reaches subnormal numbers. */
static void step_in_c(int k)
{
    if (k % STEPS_TO_RESTART == 0)
        restart_in_c();
    const int *restrict offsets = plain.offsets, *restrict columns = plain.columns;
    const double *restrict values = plain.values;
    double *restrict x = plain.x, *restrict residual = plain.residual;
    double *restrict direction = plain.direction, *restrict image = plain.image;
    double curvature = 0, squared = 0;
#pragma omp parallel
    {
        int first = plain.first_rows[thread_index()], end = plain.first_rows[thread_index() + 1];
        double own = 0;
        for (int row = first; row < end; row++) {
            double sum = 0;
            for (int at = offsets[row]; at < offsets[row + 1]; at++)
                sum += values[at] * direction[columns[at]];
            image[row] = sum;
            own += sum * direction[row];
        }
#pragma omp atomic
        curvature += own;
#pragma omp barrier
        double step = plain.squared / curvature;
#pragma omp for simd reduction(+ : squared)
        for (int i = 0; i < plain.order; i++) {
            x[i] += step * direction[i];
            residual[i] -= step * image[i];
            squared += residual[i] * residual[i];
        }
        double turn = squared / plain.squared;
#pragma omp for simd
        for (int i = 0; i < plain.order; i++)
            direction[i] = residual[i] + turn * direction[i];
    }
    plain.squared = squared;
}

static optrace_tensor dot(optrace_tensor a, optrace_tensor b)
{
    return optrace_sum(optrace_mul(a, b), 0);
}

static void restart_in_ops(void)
{
    optrace_scope trace = optrace_enter_trace("restart");
    optrace_copy(on_device.x, optrace_scalar(0));
    optrace_copy(on_device.residual, on_device.b);
    optrace_copy(on_device.direction, on_device.b);
    optrace_copy(on_device.squared, dot(on_device.b, on_device.b));
    optrace_exit(trace);
}

static void step_in_ops(int k)
{
    if (k % STEPS_TO_RESTART == 0)
        restart_in_ops();
    optrace_tensor direction = on_device.direction, before = on_device.squared;
    optrace_scope trace = optrace_enter_trace("iteration");
    optrace_tensor terms =
        optrace_mul(on_device.values, optrace_gather(direction, 0, on_device.columns));
    optrace_tensor image = optrace_segment_sum(terms, 0, on_device.offsets);
    optrace_tensor step = optrace_div(before, dot(direction, image));
    optrace_copy(on_device.x, optrace_add(on_device.x, optrace_mul(step, direction)));
    optrace_copy(on_device.residual, optrace_sub(on_device.residual, optrace_mul(step, image)));
    optrace_tensor after = dot(on_device.residual, on_device.residual);
    optrace_tensor turned = optrace_mul(optrace_div(after, before), direction);
    optrace_copy(direction, optrace_add(on_device.residual, turned));
    optrace_copy(before, after);
    optrace_exit(trace);
}

static void run(const char *work, int long_rows, double scale)
{
    make_matrix((int)fmax(round(cbrt(ROWS_AT_SCALE_1 * scale)), 2), long_rows);
    share_rows();
    int order = plain.order, nonzeros = plain.offsets[order];
    double **vectors[] = {&plain.b, &plain.x, &plain.residual, &plain.direction, &plain.image};
    for (size_t i = 0; i < COUNT(vectors); i++)
        *vectors[i] = allocate(order, sizeof(double));
    for (int i = 0; i < order; i++)
        plain.b[i] = random_fraction();
    on_device.offsets = upload_vector(OPTRACE_I32, order + 1, plain.offsets);
    on_device.columns = upload_vector(OPTRACE_I32, nonzeros, plain.columns);
    on_device.values = upload_vector(OPTRACE_F64, nonzeros, plain.values);
    optrace_tensor *tensors[] = {&on_device.b, &on_device.x, &on_device.residual,
                                 &on_device.direction};
    for (size_t i = 0; i < COUNT(tensors); i++)
        *tensors[i] = upload_vector(OPTRACE_F64, order, plain.b);
    on_device.squared = upload_vector(OPTRACE_F64, 1, plain.b);
    for (int k = 0; k < CHECKED_STEPS; k++) {
        step_in_ops(k);
        step_in_c(k);
    }
    require_close("the solution", on_device.x, plain.x, 1e-9);
    time_row((struct row){work, nonzeros, step_in_ops, in_c("OpenMP C", step_in_c), 1.25});
}

static void run_even(double scale)
{
    run("conjugate gradient on a CSR matrix", 0, scale);
}

static void run_with_long_rows(double scale)
{
    run("the same with four very long rows", LONG_ROWS, scale);
}

WORKLOAD("sparse", run_even)
WORKLOAD("sparse_long_rows", run_with_long_rows)
