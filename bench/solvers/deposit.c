/* Particles at random places add their masses to the nearest cell of a square grid. The C side
 * gives each thread a grid of its own, and then adds those up. Also an embedding's gradient, which
 * adds whole rows. */
#include "harness.h"

#include <string.h>

enum { PARTICLES = 1 << 22, WORDS = 32000, TOKENS = 8192, WIDTH = 768 };

static struct {
    int64_t count;
    int side;
    float *x, *y, *mass, *grid, *own_grids;
} plain;

static struct {
    optrace_tensor x, y, mass, grid;
} on_device;

static void deposit_in_c(int k)
{
    (void)k;
    const float *restrict x = plain.x, *restrict y = plain.y, *restrict mass = plain.mass;
    int side = plain.side, threads = thread_count();
    size_t cells = (size_t)side * (size_t)side;
#pragma omp parallel
    {
        float *restrict own = plain.own_grids + (size_t)thread_index() * cells;
        memset(own, 0, cells * sizeof *own);
#pragma omp for
        for (int64_t i = 0; i < plain.count; i++)
            own[(int)(y[i] * (float)side) * side + (int)(x[i] * (float)side)] += mass[i];
#pragma omp for
        for (size_t cell = 0; cell < cells; cell++) {
            float sum = 0;
            for (int thread = 0; thread < threads; thread++)
                sum += plain.own_grids[(size_t)thread * cells + cell];
            plain.grid[cell] = sum;
        }
    }
}

static optrace_tensor cell_along(optrace_tensor position)
{
    return optrace_cast(optrace_mul(position, optrace_scalar(plain.side)), OPTRACE_I32);
}

static void deposit_in_ops(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace("deposit");
    optrace_tensor row = optrace_mul(cell_along(on_device.y), optrace_scalar_int(plain.side));
    optrace_tensor cell = optrace_add(row, cell_along(on_device.x));
    optrace_tensor empty =
        optrace_zeros(OPTRACE_F32, 1, (int64_t[]){(int64_t)plain.side * plain.side});
    optrace_copy(on_device.grid, optrace_index_add(empty, 0, cell, on_device.mass));
    optrace_exit(trace);
}

/* The particles lie in a corner of the grid, whose width is this share of the whole. */
static void deposit(const char *work, int side, float spread, double scale)
{
    int64_t count = plain.count = scaled(PARTICLES, scale), cells = (int64_t)side * side;
    plain.side = side;
    plain.x = random_floats(count, 0, spread);
    plain.y = random_floats(count, 0, spread);
    plain.mass = random_floats(count, 0.5F, 1.5F);
    plain.grid = allocate(cells, sizeof(float));
    plain.own_grids = allocate(cells * thread_count(), sizeof(float));
    on_device.x = upload_vector(OPTRACE_F32, count, plain.x);
    on_device.y = upload_vector(OPTRACE_F32, count, plain.y);
    on_device.mass = upload_vector(OPTRACE_F32, count, plain.mass);
    on_device.grid = upload_vector(OPTRACE_F32, cells, plain.grid);
    deposit_in_ops(0);
    deposit_in_c(0);
    require_close("the grid", on_device.grid, plain.grid, 1e-3);
    time_row((struct row){work, count, deposit_in_ops, in_c("OpenMP C", deposit_in_c), 1.5});
}

static void run_on_small_grid(double scale)
{
    deposit("depositing particles on 256 × 256 cells", 256, 0.999F, scale);
}

static void run_on_large_grid(double scale)
{
    deposit("the same on 2048 × 2048 cells", 2048, 0.999F, scale);
}

static void run_crowded(double scale)
{
    deposit("the same, crowded into 16 of 256 × 256 cells", 256, 0.0156F, scale);
}

static struct {
    optrace_tensor tokens, rows, gradient;
} embedding;

static void add_rows(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace("embedding");
    optrace_tensor zeros = optrace_zeros(OPTRACE_F32, 2, (int64_t[]){WORDS, WIDTH});
    optrace_copy(embedding.gradient, optrace_index_add(zeros, 0, embedding.tokens, embedding.rows));
    optrace_exit(trace);
}

static void run_embedding(double scale)
{
    int64_t count = scaled(TOKENS, scale), *tokens = allocate(count, sizeof *tokens);
    float *rows = random_floats(count * WIDTH, -1, 1);
    float *wanted = allocate((int64_t)WORDS * WIDTH, sizeof *wanted);
    embedding.gradient = upload(OPTRACE_F32, 2, (int64_t[]){WORDS, WIDTH}, wanted);
    for (int64_t i = 0; i < count; i++) {
        tokens[i] = random_below(WORDS);
        for (int column = 0; column < WIDTH; column++)
            wanted[tokens[i] * WIDTH + column] += rows[i * WIDTH + column];
    }
    embedding.tokens = upload_vector(OPTRACE_I64, count, tokens);
    embedding.rows = upload(OPTRACE_F32, 2, (int64_t[]){count, WIDTH}, rows);
    add_rows(0);
    require_close("the gradient", embedding.gradient, wanted, 1e-5);
    free(tokens);
    free(rows);
    free(wanted);
    char set_up[64];
    snprintf(set_up, sizeof set_up, "embedding_gradient %d %d %d", WORDS, WIDTH, (int)count);
    time_row((struct row){"the gradient of an embedding of 32,000 × 768", count * WIDTH, add_rows,
                          in_pytorch("builtin", set_up), 1.0});
}

WORKLOAD("deposit", run_on_small_grid)
WORKLOAD("deposit_large_grid", run_on_large_grid)
WORKLOAD("deposit_crowded", run_crowded)
WORKLOAD("embedding", run_embedding)
