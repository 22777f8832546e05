#include "timing.h"

#include "traced.h"

#include <math.h>
#include <time.h>

static const double least_batch_seconds = 0.02;

struct variant by_hand(const struct raw_variant *raw)
{
    return (struct variant){
        .name = raw->name, .step = raw->step, .finish = raw_finish, .launch_count = raw_launches};
}

struct variant through_library(const char *name, step_function *step)
{
    return (struct variant){
        .name = name, .step = step, .finish = traced_finish, .launch_count = traced_launches};
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double run_batch(const struct variant *variant, int steps)
{
    double start = seconds_now();
    for (int k = 0; k < steps; k++)
        variant->step(k);
    variant->finish();
    return seconds_now() - start;
}

static int steps_for_a_batch(const struct variant *variant)
{
    int steps = 1;
    while (fmin(run_batch(variant, steps), run_batch(variant, steps)) < least_batch_seconds)
        steps *= 2;
    return steps;
}

void time_in_turns(struct variant *variants, size_t count, int rounds)
{
    for (struct variant *v = variants; v < variants + count; v++) {
        v->batch_steps = steps_for_a_batch(v);
        v->microseconds = INFINITY;
    }
    for (int round = 0; round < rounds; round++) {
        for (struct variant *v = variants; v < variants + count; v++) {
            int64_t launches_before = v->launch_count();
            double seconds = run_batch(v, v->batch_steps);
            v->microseconds = fmin(v->microseconds, seconds * 1e6 / v->batch_steps);
            v->launches = (double)(v->launch_count() - launches_before) / v->batch_steps;
        }
    }
}
