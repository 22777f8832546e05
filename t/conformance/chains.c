/* Repeated short kernels that share a launch, on all threads, against plain C. */
#include "conformance/support.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 1024, LAYERS = 6, RUNS = 60, CALLERS = 3 };

static float matrices[2][WIDTH][WIDTH], start[WIDTH];
static double wanted[WIDTH];
static optrace_tensor weights[2];

static void multiply_plainly(int which, const double *x, double *y)
{
    for (int row = 0; row < WIDTH; row++) {
        y[row] = 0;
        for (int i = 0; i < WIDTH; i++)
            y[row] += matrices[which][row][i] * x[i];
    }
}

/* Each step needs all of the one before it. */
static void compute_plainly(void)
{
    for (int i = 0; i < WIDTH; i++)
        wanted[i] = start[i];
    for (int layer = 0; layer < LAYERS; layer++) {
        double hidden[WIDTH], out[WIDTH], squares = 0;
        multiply_plainly(0, wanted, hidden);
        for (int i = 0; i < WIDTH; i++)
            hidden[i] = fmax(hidden[i], 0);
        multiply_plainly(1, hidden, out);
        for (int i = 0; i < WIDTH; i++)
            squares += out[i] * out[i];
        for (int i = 0; i < WIDTH; i++)
            wanted[i] = out[i] / sqrt(squares);
    }
}

static void compute(float sign, float *result)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(WIDTH));
    float input[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        input[i] = sign * start[i];
    optrace_write(x, input, sizeof input);
    optrace_scope trace = optrace_enter_trace("layers");
    for (int layer = 0; layer < LAYERS; layer++) {
        x = optrace_matmul(weights[1], optrace_relu(optrace_matmul(weights[0], x)));
        x = optrace_div(x, optrace_sqrt(optrace_sum(optrace_square(x), 0)));
    }
    optrace_keep(x);
    optrace_exit(trace);
    optrace_read(x, result, sizeof(float[WIDTH]));
    optrace_exit(arena);
}

/* Two inputs take turns, so that what an earlier run has left in memory is never right. */
static void *repeat_on_own_stream(void *firsts)
{
    float(*first)[WIDTH] = firsts, again[WIDTH];
    optrace_stream stream = optrace_new_stream();
    optrace_scope on_stream = optrace_enter_stream(stream);
    bool same = true;
    for (int run = 0; run < RUNS; run++) {
        compute(run % 2 ? -1 : 1, again);
        for (int i = 0; i < WIDTH; i++)
            same &= again[i] == first[run % 2][i];
    }
    optrace_exit(on_stream);
    optrace_free_stream(stream);
    return same && !optrace_error() ? firsts : NULL;
}

int main(void)
{
    start_on_device();
    unsigned short seed[3] = {1};
    for (int i = 0; i < 2 * WIDTH * WIDTH; i++)
        matrices[i % 2][i / 2 / WIDTH][i / 2 % WIDTH] = start[i % WIDTH] =
            (float)(erand48(seed) - 0.5);
    for (int i = 0; i < 2; i++) {
        weights[i] = optrace_empty(OPTRACE_F32, SHAPE(WIDTH, WIDTH));
        optrace_write(weights[i], matrices[i], sizeof matrices[i]);
    }
    optrace_device_synchronize();
    compute_plainly();

    static float first[2][WIDTH];
    struct counts before = counts_now();
    compute(1, first[0]);
    int64_t launches = counts_since(before).launches;
    bool is_close = true;
    for (int i = 0; i < WIDTH; i++)
        is_close &= fabs(first[0][i] - wanted[i]) < 1e-5;
    expect(is_close, "%d layers are right, in %d launches", LAYERS, (int)launches);
    if (!strstr(optrace_device_name(), "pthread") || getenv("OPTRACE_LOOPS") ||
        getenv("OPTRACE_SCHEDULES")) {
        tap_skip("only PoCL's CPU device runs chains");
        return tap_done();
    }
    expect(launches <= LAYERS + 4, "a layer that repeats takes one launch");

    compute(-1, first[1]);
    pthread_t callers[CALLERS];
    bool same = true;
    for (int i = 0; i < CALLERS; i++)
        pthread_create(&callers[i], NULL, repeat_on_own_stream, first);
    for (int i = 0; i < CALLERS; i++) {
        void *answer = NULL;
        same &= pthread_join(callers[i], &answer) == 0 && answer;
    }
    expect(same, "streams that compete for the threads get the same bits on every run");
    return tap_done();
}
