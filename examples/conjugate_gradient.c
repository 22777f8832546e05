/* Solves A x = b by conjugate gradients, as one compiled function with a loop in it, and checks the
 * answers against a direct solver in plain C.   Usage: conjugate_gradient [ORDER...] */
#include <optrace.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MATRIX, RIGHT_SIDE, TOLERANCE, INPUTS };
enum { SOLUTION, ROUNDS, RESIDUAL, DIRECTION, RESIDUAL_SQUARED, CARRIED };
enum { LARGEST_ORDER = 4096 };

/* What the loop uses and does not change. */
struct problem {
    optrace_tensor matrix, enough, most_rounds;
};

static optrace_tensor dot(optrace_tensor a, optrace_tensor b)
{
    return optrace_sum(optrace_mul(a, b), 0);
}

static void is_unfinished(const optrace_value *in, optrace_value *out, const void *config)
{
    const struct problem *problem = config;
    optrace_tensor is_far = optrace_gt(in[RESIDUAL_SQUARED].tensor, problem->enough);
    out[0].tensor =
        optrace_logical_and(is_far, optrace_lt(in[ROUNDS].tensor, problem->most_rounds));
}

static void improve(const optrace_value *in, optrace_value *out, const void *config)
{
    const struct problem *problem = config;
    optrace_tensor direction = in[DIRECTION].tensor, before = in[RESIDUAL_SQUARED].tensor;
    optrace_tensor image = optrace_matmul(problem->matrix, direction);
    optrace_tensor step = optrace_div(before, dot(direction, image));
    optrace_tensor residual = optrace_sub(in[RESIDUAL].tensor, optrace_mul(step, image));
    optrace_tensor after = dot(residual, residual);
    out[SOLUTION].tensor = optrace_add(in[SOLUTION].tensor, optrace_mul(step, direction));
    out[ROUNDS].tensor = optrace_add(in[ROUNDS].tensor, optrace_scalar_int(1));
    out[RESIDUAL].tensor = residual;
    out[DIRECTION].tensor =
        optrace_add(residual, optrace_mul(optrace_div(after, before), direction));
    out[RESIDUAL_SQUARED].tensor = after;
}

/* Gives the solution and the number of rounds. */
static void solve(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_tensor b = in[RIGHT_SIDE].tensor, squared = dot(b, b);
    optrace_sym order = optrace_size_sym(b, 0);
    struct problem problem = {.matrix = in[MATRIX].tensor,
                              .most_rounds = optrace_scalar_sym(order)};
    problem.enough = optrace_mul(squared, optrace_square(in[TOLERANCE].tensor));
    optrace_value values[CARRIED];
    values[SOLUTION].tensor = optrace_zeros_sym(OPTRACE_F32, 1, &order);
    values[ROUNDS].tensor = optrace_scalar_int(0);
    values[RESIDUAL].tensor = values[DIRECTION].tensor = b;
    values[RESIDUAL_SQUARED].tensor = squared;
    optrace_while(is_unfinished, improve, CARRIED, values, values, &problem);
    out[0] = values[SOLUTION];
    out[1] = values[ROUNDS];
}

/* The covariances of points on a line, plus noise: symmetric and positive definite. */
static void make_system(int order, float *a, float *b)
{
    for (int i = 0; i < order; i++) {
        for (int k = 0; k < order; k++)
            a[i * order + k] = expf(-fabsf((float)(i - k)) / 8) + (i == k ? 0.5F : 0);
        b[i] = sinf(0.37F * (float)i) + 0.25F;
    }
}

/* Gaussian elimination, which such a matrix allows without pivoting. `rows` has room for A and b.
 */
static void solve_in_plain_c(int order, const float *a, const float *b, double *rows, double *x)
{
    int width = order + 1;
    for (int i = 0; i < order; i++)
        for (int k = 0; k < width; k++)
            rows[i * width + k] = k < order ? a[i * order + k] : b[i];
    for (int pivot = 0; pivot < order; pivot++) {
        for (int i = pivot + 1; i < order; i++) {
            double factor = rows[i * width + pivot] / rows[pivot * width + pivot];
            for (int k = pivot; k < width; k++)
                rows[i * width + k] -= factor * rows[pivot * width + k];
        }
    }
    for (int i = order - 1; i >= 0; i--) {
        x[i] = rows[i * width + order];
        for (int k = i + 1; k < order; k++)
            x[i] -= rows[i * width + k] * x[k];
        x[i] /= rows[i * width + i];
    }
}

static int64_t solve_on_device(optrace_function solver, int order, const float *a, const float *b,
                               float *x)
{
    size_t bytes = (size_t)order * sizeof *x;
    int64_t rounds = 0;
    optrace_scope arena = optrace_enter_arena();
    optrace_value in[INPUTS], out[2];
    in[MATRIX].tensor = optrace_empty(OPTRACE_F32, 2, (int64_t[]){order, order});
    in[RIGHT_SIDE].tensor = optrace_empty(OPTRACE_F32, 1, (int64_t[]){order});
    in[TOLERANCE].tensor = optrace_scalar(1e-6);
    optrace_write(in[MATRIX].tensor, a, (size_t)order * bytes);
    optrace_write(in[RIGHT_SIDE].tensor, b, bytes);
    optrace_call(solver, in, out, NULL, 0);
    optrace_read(out[0].tensor, x, bytes);
    optrace_read(out[1].tensor, &rounds, sizeof rounds);
    optrace_exit(arena);
    return rounds;
}

static bool solve_and_check(optrace_function solver, int order)
{
    size_t cells = (size_t)order * ((size_t)order + 2);
    float *a = calloc(cells, sizeof *a);
    double *rows = calloc(cells, sizeof *rows), error = INFINITY;
    if (a && rows) {
        float *b = a + (size_t)order * (size_t)order, *x = b + order;
        double *wanted = rows + cells - order;
        make_system(order, a, b);
        int64_t rounds = solve_on_device(solver, order, a, b, x);
        solve_in_plain_c(order, a, b, rows, wanted);
        error = 0;
        for (int i = 0; i < order; i++)
            error = fabs(x[i] - wanted[i]) <= error ? error : fabs(x[i] - wanted[i]);
        if (!optrace_error())
            printf("order %4d: %2d rounds, largest difference from plain C %.1e\n", order,
                   (int)rounds, error);
    }
    free(a);
    free(rows);
    return error < 1e-4;
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {"100", "200", "333", "500"};
    const char *const *orders = argc > 1 ? (const char *const *)argv + 1 : usual;
    int count = argc > 1 ? argc - 1 : (int)(sizeof usual / sizeof *usual);
    optrace_function solver = optrace_compile("solve", solve, INPUTS, 2);
    optrace_set_skip_body(solver, true);
    bool agrees = true;
    for (int i = 0; i < count && !optrace_error(); i++) {
        char *end;
        long order = strtol(orders[i], &end, 10);
        if (*end || order < 1 || order > LARGEST_ORDER) {
            fprintf(stderr, "conjugate_gradient: '%s' is no order from 1 to %d\n", orders[i],
                    LARGEST_ORDER);
            return 2;
        }
        agrees = solve_and_check(solver, (int)order) && agrees;
    }
    if (optrace_error()) {
        fprintf(stderr, "conjugate_gradient: %s\n", optrace_error()->message);
        return 1;
    }
    printf("variants of the solver: %d; graph breaks: %d\n", optrace_explain(solver)->variants,
           (int)optrace_counter("graph_breaks"));
    optrace_free_function(solver);
    return !agrees;
}
