/* A step of lattice Boltzmann (D2Q9) with periodic borders: stream, then collide. */
#include "harness.h"

#include <math.h>

enum { DIRECTIONS = 9 };
#define RELAXATION 1.25F

static const int step_x[DIRECTIONS] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
static const int step_y[DIRECTIONS] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const float weights[DIRECTIONS] = {4.0F / 9,  1.0F / 9,  1.0F / 9,  1.0F / 9, 1.0F / 9,
                                          1.0F / 36, 1.0F / 36, 1.0F / 36, 1.0F / 36};

static int64_t height, width;
static optrace_tensor lattices[2];               /* [direction, y, x] */
static optrace_tensor all_x, all_y, all_weights; /* the tables, as [direction, 1, 1] */
static float *c_lattices[2];

#define ADD optrace_add
#define MUL optrace_mul
#define NUMBER optrace_scalar

static void stream(optrace_tensor lattice, optrace_tensor *f)
{
    for (int q = 0; q < DIRECTIONS; q++)
        f[q] =
            optrace_roll(optrace_roll(optrace_select(lattice, 0, q), step_y[q], 0), step_x[q], 1);
}

struct flow {
    optrace_tensor density, x, y, at_rest;
};

static struct flow flow_of(optrace_tensor density, optrace_tensor momentum_x,
                           optrace_tensor momentum_y)
{
    struct flow flow = {
        density, optrace_div(momentum_x, density), optrace_div(momentum_y, density), {0}};
    optrace_tensor speed = ADD(optrace_square(flow.x), optrace_square(flow.y));
    flow.at_rest = optrace_sub(NUMBER(1), MUL(speed, NUMBER(1.5)));
    return flow;
}

/* `along` is the velocity along the direction. */
static optrace_tensor collide(optrace_tensor f, struct flow flow, optrace_tensor along,
                              optrace_tensor weight)
{
    optrace_tensor share = ADD(flow.at_rest, MUL(along, ADD(NUMBER(3), MUL(along, NUMBER(4.5)))));
    optrace_tensor equilibrium = MUL(MUL(flow.density, weight), share);
    return ADD(f, MUL(optrace_sub(equilibrium, f), NUMBER(RELAXATION)));
}

static optrace_tensor add_times(optrace_tensor sum, int sign, optrace_tensor term)
{
    return sign > 0 ? ADD(sum, term) : sign < 0 ? optrace_sub(sum, term) : sum;
}

static void step_by_directions(int k)
{
    optrace_scope trace = optrace_enter_trace("directions");
    optrace_tensor f[DIRECTIONS];
    stream(lattices[k % 2], f);
    optrace_tensor density = f[0], x = NUMBER(0), y = NUMBER(0);
    for (int q = 1; q < DIRECTIONS; q++) {
        density = ADD(density, f[q]);
        x = add_times(x, step_x[q], f[q]);
        y = add_times(y, step_y[q], f[q]);
    }
    struct flow flow = flow_of(density, x, y);
    for (int q = 0; q < DIRECTIONS; q++) {
        optrace_tensor along =
            add_times(add_times(NUMBER(0), step_x[q], flow.x), step_y[q], flow.y);
        optrace_copy(optrace_select(lattices[1 - k % 2], 0, q),
                     collide(f[q], flow, along, NUMBER(weights[q])));
    }
    optrace_exit(trace);
}

static void step_stacked(int k)
{
    optrace_scope trace = optrace_enter_trace("stacked");
    optrace_tensor parts[DIRECTIONS];
    stream(lattices[k % 2], parts);
    optrace_tensor f = optrace_stack(DIRECTIONS, parts, 0);
    struct flow flow =
        flow_of(optrace_sum(f, 0), optrace_sum(MUL(f, all_x), 0), optrace_sum(MUL(f, all_y), 0));
    optrace_tensor along = ADD(MUL(flow.x, all_x), MUL(flow.y, all_y));
    optrace_copy(lattices[1 - k % 2], collide(f, flow, along, all_weights));
    optrace_exit(trace);
}

/* `from` has each direction's source row. */
static inline __attribute__((always_inline)) void update_cell(const float *const *from,
                                                              float *restrict to, int64_t plane,
                                                              int64_t x, int64_t left,
                                                              int64_t right)
{
    float f[DIRECTIONS];
#pragma GCC unroll 9
    for (int q = 0; q < DIRECTIONS; q++)
        f[q] = from[q][step_x[q] > 0 ? left : step_x[q] < 0 ? right : x];
    float density = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
    float u = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / density;
    float v = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / density;
    float at_rest = 1 - 1.5F * (u * u + v * v);
#pragma GCC unroll 9
    for (int q = 0; q < DIRECTIONS; q++) {
        float along = (float)step_x[q] * u + (float)step_y[q] * v;
        float equilibrium = density * weights[q] * (at_rest + along * (3 + 4.5F * along));
        to[q * plane + x] = f[q] + RELAXATION * (equilibrium - f[q]);
    }
}

static void c_step(int k)
{
    const int64_t rows = height, n = width, plane = rows * n;
#pragma omp parallel for
    for (int64_t y = 0; y < rows; y++) {
        const float *from[DIRECTIONS];
        for (int q = 0; q < DIRECTIONS; q++)
            from[q] = c_lattices[k % 2] + q * plane + (y + rows - step_y[q]) % rows * n;
        float *to = c_lattices[1 - k % 2] + y * n;
        update_cell(from, to, plane, 0, n - 1, 1);
#pragma GCC ivdep /* NOLINT(clang-diagnostic-unknown-pragmas) */
        for (int64_t x = 1; x < n - 1; x++)
            update_cell(from, to, plane, x, x - 1, x + 1);
        update_cell(from, to, plane, n - 1, n - 2, 0);
    }
}

static void compare(const char *work, step_function *step, double scale)
{
    height = scaled(300, sqrt(scale));
    width = 1 + scaled(599, sqrt(scale));
    int64_t cells = height * width;
    for (int i = 0; i < 2; i++) {
        c_lattices[i] = random_floats(DIRECTIONS * cells, 0.9F, 1.1F);
        for (int64_t at = 0; at < DIRECTIONS * cells; at++)
            c_lattices[i][at] *= weights[at / cells];
        lattices[i] = upload(OPTRACE_F32, 3, (int64_t[]){DIRECTIONS, height, width}, c_lattices[i]);
    }
    check_and_time_steps((struct row){work, cells, step, in_c("OpenMP C", c_step), 1.25},
                         "the populations", lattices[0], c_lattices[0]);
}

static void run_by_directions(double scale)
{
    compare("lattice Boltzmann, a direction at a time", step_by_directions, scale);
}

static void run_stacked(double scale)
{
    const int64_t shape[] = {DIRECTIONS, 1, 1};
    all_x = optrace_cast(upload(OPTRACE_I32, 3, shape, step_x), OPTRACE_F32);
    all_y = optrace_cast(upload(OPTRACE_I32, 3, shape, step_y), OPTRACE_F32);
    all_weights = upload(OPTRACE_F32, 3, shape, weights);
    compare("the same, stacked and summed over directions", step_stacked, scale);
}

WORKLOAD("boltzmann", run_by_directions)
WORKLOAD("boltzmann_stacked", run_stacked)
