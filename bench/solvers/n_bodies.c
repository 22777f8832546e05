/* The pull of each of n bodies on every other. The positions are [n, 3]. */
#include "harness.h"

#include <math.h>

#define SOFTENING 0.01F

static int64_t bodies;
static optrace_tensor positions, masses, accelerations;
static float *c_positions, *c_masses, *c_accelerations, *c_columns;

static void library_step(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace("n bodies");
    optrace_tensor gaps = optrace_sub(positions, optrace_unsqueeze(positions, 1));
    optrace_tensor squares = optrace_sum(optrace_square(gaps), 2);
    optrace_tensor inverse = optrace_rsqrt(optrace_add(squares, optrace_scalar(SOFTENING)));
    optrace_tensor pull = optrace_mul(optrace_mul(optrace_square(inverse), inverse), masses);
    optrace_copy(accelerations, optrace_squeeze(optrace_sum(optrace_mul(gaps, pull), 1), 1));
    optrace_exit(trace);
}

/* It first takes the coordinates apart, so that its inner loop has whole vectors of each. */
static void c_step(int k)
{
    (void)k;
    const int64_t n = bodies;
    for (int64_t i = 0; i < n; i++)
        for (int axis = 0; axis < 3; axis++)
            c_columns[axis * n + i] = c_positions[3 * i + axis];
    const float *x = c_columns, *y = x + n, *z = y + n, *mass = c_masses;
#pragma omp parallel for
    for (int64_t i = 0; i < n; i++) {
        float sum_x = 0, sum_y = 0, sum_z = 0;
#pragma omp simd reduction(+ : sum_x, sum_y, sum_z)
        for (int64_t j = 0; j < n; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
            float pull = inverse * inverse * inverse * mass[j];
            sum_x += dx * pull;
            sum_y += dy * pull;
            sum_z += dz * pull;
        }
        c_accelerations[3 * i] = sum_x;
        c_accelerations[3 * i + 1] = sum_y;
        c_accelerations[3 * i + 2] = sum_z;
    }
}

static void run(double scale)
{
    bodies = scaled(2000, scale);
    c_positions = random_floats(3 * bodies, -1, 1);
    c_masses = random_floats(bodies, 0.5F, 1.5F);
    c_accelerations = allocate(3 * bodies, sizeof(float));
    c_columns = allocate(3 * bodies, sizeof(float));
    positions = upload(OPTRACE_F32, 2, (int64_t[]){bodies, 3}, c_positions);
    masses = upload(OPTRACE_F32, 2, (int64_t[]){bodies, 1}, c_masses);
    accelerations = optrace_empty(OPTRACE_F32, 2, (int64_t[]){bodies, 3});
    library_step(0);
    c_step(0);
    require_close("the accelerations", accelerations, c_accelerations, 1e-4);
    time_row((struct row){"n bodies, for each pair", bodies * bodies, library_step,
                          in_c("OpenMP C", c_step), 1.25});
}

WORKLOAD("n_bodies", run)
