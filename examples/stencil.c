/* A wave on a square membrane whose rim is fixed, stepped by a stencil of our own, and checked
 * against the same scheme in plain C.   Usage: stencil [SIDE [STEPS]] */
#include <optrace.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { NOW, BEFORE, STIFFNESS, INPUTS };

/* The square of the Courant number, which must stay below 1/2. The membrane slowly slackens. */
static float stiffness_at(int step)
{
    return 0.4F / (1 + 0.001F * (float)step);
}

static optrace_expr neighbour(optrace_expr grid, int64_t down, int64_t right)
{
    return optrace_expr_load_shifted(grid, 2, (int64_t[]){down, right}, optrace_expr_const(0));
}

/* next = 2 now - before + stiffness (the four neighbours - 4 now) */
static void wave(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    optrace_expr around = optrace_expr_add(neighbour(in[NOW], -1, 0), neighbour(in[NOW], 1, 0));
    around = optrace_expr_add(around, neighbour(in[NOW], 0, -1));
    around = optrace_expr_add(around, neighbour(in[NOW], 0, 1));
    optrace_expr bend = optrace_expr_sub(around, optrace_expr_mul(optrace_expr_const(4), in[NOW]));
    optrace_expr coasting = optrace_expr_sub(optrace_expr_add(in[NOW], in[NOW]), in[BEFORE]);
    out[0] = optrace_expr_add(coasting, optrace_expr_mul(in[STIFFNESS], bend));
}

static void run_on_device(float *heights, int side, int steps)
{
    size_t bytes = (size_t)side * (size_t)side * sizeof *heights;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor now = optrace_empty(OPTRACE_F32, 2, (int64_t[]){side, side});
    optrace_tensor before = optrace_empty(OPTRACE_F32, 2, (int64_t[]){side, side});
    optrace_write(now, heights, bytes);
    optrace_write(before, heights, bytes);
    for (int step = 0; step < steps; step++) {
        /* The stencil and the copy are one kernel, which overwrites the older grid. */
        optrace_scope trace = optrace_enter_trace("wave");
        optrace_tensor inputs[INPUTS] = {now, before, optrace_scalar(stiffness_at(step))}, next;
        optrace_pointwise(wave, INPUTS, inputs, 1, &next, NULL);
        optrace_copy(before, next);
        optrace_exit(trace);
        now = inputs[BEFORE];
        before = inputs[NOW];
    }
    optrace_read(now, heights, bytes);
    optrace_exit(arena);
}

/* Gives whichever of the two grids holds the last step. */
static const float *run_in_plain_c(float *now, float *before, int side, int steps)
{
    for (int step = 0; step < steps; step++) {
        for (int i = 0, at = 0; i < side; i++) {
            for (int j = 0; j < side; j++, at++) {
                float around = (i > 0 ? now[at - side] : 0) + (i + 1 < side ? now[at + side] : 0) +
                               (j > 0 ? now[at - 1] : 0) + (j + 1 < side ? now[at + 1] : 0);
                before[at] = 2 * now[at] - before[at] + stiffness_at(step) * (around - 4 * now[at]);
            }
        }
        float *next = before;
        before = now;
        now = next;
    }
    return now;
}

static void pluck(float *heights, int side)
{
    for (int i = 0; i < side; i++) {
        for (int j = 0; j < side; j++) {
            float x = (float)j / (float)side - 0.3F, y = (float)i / (float)side - 0.4F;
            *heights++ = expf(-100 * (x * x + y * y));
        }
    }
}

int main(int argc, char **argv)
{
    long side = argc > 1 ? strtol(argv[1], NULL, 10) : 250;
    long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 400;
    if (argc > 3 || side < 1 || side > 16384 || steps < 1 || steps > 1000000) {
        fprintf(stderr, "usage: stencil [SIDE [STEPS]], with a side of at most 16384\n");
        return 2;
    }
    size_t count = (size_t)(side * side);
    float *got = calloc(3 * count, sizeof *got);
    if (!got) {
        perror("stencil");
        return 1;
    }
    for (size_t grid = 0; grid < 3; grid++)
        pluck(got + grid * count, (int)side);
    run_on_device(got, (int)side, (int)steps);
    const float *wanted = run_in_plain_c(got + count, got + 2 * count, (int)side, (int)steps);
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += !(fabsf(got[i] - wanted[i]) < 1e-3F);
    if (optrace_error())
        fprintf(stderr, "stencil: %s\n", optrace_error()->message);
    else
        printf("%ld steps in %lld launches: the middle is at %.3f, and %zu points differ from "
               "plain C\n",
               steps, (long long)optrace_counter("kernel_launches"),
               (double)got[side / 2 * side + side / 2], wrong);
    free(got);
    return optrace_error() || wrong;
}
