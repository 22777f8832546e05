/* A step of the heat equation in a cube with insulated walls: seven points, with clamped indices.
 */
#include "harness.h"

#include <math.h>

#define RATE 0.125F

static int64_t side;
static optrace_tensor cubes[2];
static float *c_cubes[2];
static optrace_kernel kernel;

static void seven_points(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    optrace_expr flow = optrace_expr_mul(in[0], optrace_expr_const(-6));
    optrace_expr zero = optrace_expr_const_int(0), one = optrace_expr_const_int(1);
    for (int point = 0; point < 6; point++) {
        int axis = point / 2;
        optrace_expr at[] = {optrace_expr_index(0), optrace_expr_index(1), optrace_expr_index(2)};
        optrace_expr last = optrace_expr_sub(optrace_expr_size(in[0], axis), one);
        at[axis] = (point % 2 ? optrace_expr_add : optrace_expr_sub)(at[axis], one);
        at[axis] = optrace_expr_clamp(at[axis], zero, last);
        flow = optrace_expr_add(flow, optrace_expr_load(in[0], 3, at));
    }
    out[0] = optrace_expr_add(in[0], optrace_expr_mul(flow, optrace_expr_const(RATE)));
}

static void formula_step(int k)
{
    optrace_scope trace = optrace_enter_trace("heat");
    optrace_tensor next = {0};
    optrace_pointwise(seven_points, 1, &cubes[k % 2], 1, &next, NULL);
    optrace_copy(cubes[1 - k % 2], next);
    optrace_exit(trace);
}

static const char source[] =
    "kernel void heat(global float *next, global const float *u, float rate)\n"
    "{\n"
    "    long x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);\n"
    "    float here = u(z, y, x);\n"
    "    float around = (z > 0 ? u(z - 1, y, x) : here) + (z + 1 < n ? u(z + 1, y, x) : here)\n"
    "                 + (y > 0 ? u(z, y - 1, x) : here) + (y + 1 < n ? u(z, y + 1, x) : here)\n"
    "                 + (x > 0 ? u(z, y, x - 1) : here) + (x + 1 < n ? u(z, y, x + 1) : here);\n"
    "    next(z, y, x) = here + rate * (around - 6 * here);\n"
    "}\n";

static void kernel_step(int k)
{
    optrace_scope trace = optrace_enter_trace("heat kernel");
    optrace_tensor arguments[] = {cubes[1 - k % 2], cubes[k % 2], optrace_scalar(RATE)};
    optrace_launch(kernel, 3, (int64_t[]){side, side, side}, 3, arguments);
    optrace_exit(trace);
}

static void c_step(int k)
{
    const int64_t n = side;
#pragma omp parallel for collapse(2)
    for (int64_t z = 0; z < n; z++) {
        for (int64_t y = 0; y < n; y++) {
            const float *u = c_cubes[k % 2] + (z * n + y) * n;
            const float *below = z ? u - n * n : u, *above = z + 1 < n ? u + n * n : u;
            const float *front = y ? u - n : u, *back = y + 1 < n ? u + n : u;
            float *restrict next = c_cubes[1 - k % 2] + (z * n + y) * n;
#define POINT(x, left, right) \
    next[x] =                 \
        u[x] + RATE * (below[x] + above[x] + front[x] + back[x] + u[left] + u[right] - 6 * u[x])
            POINT(0, 0, 1);
#pragma omp simd
            for (int64_t x = 1; x < n - 1; x++)
                POINT(x, x - 1, x + 1);
            POINT(n - 1, n - 2, n - 1);
        }
    }
}

static void compare(const char *work, step_function *step, double scale)
{
    side = 1 + scaled(159, cbrt(scale));
    int64_t cells = side * side * side;
    for (int i = 0; i < 2; i++) {
        c_cubes[i] = random_floats(cells, 0, 1);
        cubes[i] = upload(OPTRACE_F32, 3, (int64_t[]){side, side, side}, c_cubes[i]);
    }
    check_and_time_steps((struct row){work, cells, step, in_c("OpenMP C", c_step), 1.1},
                         "the temperatures", cubes[0], c_cubes[0]);
}

static void run_formula(double scale)
{
    compare("3-D heat, as a formula", formula_step, scale);
}

static void run_kernel(double scale)
{
    kernel = optrace_define_portable_kernel(
        "heat(out f32 next[n, n, n], in f32 u[n, n, n], f32 rate)", source);
    compare("3-D heat, as a portable kernel", kernel_step, scale);
}

WORKLOAD("heat_formula", run_formula)
WORKLOAD("heat_kernel", run_kernel)
