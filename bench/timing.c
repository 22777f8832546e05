#include "timing.h"

#include <math.h>
#include <time.h>

static const double least_batch_seconds = 0.02;

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double run_batch(const struct variant *variant, int steps)
{
    if (!variant->step)
        return variant->run_elsewhere ? variant->run_elsewhere(variant->name, steps) : NAN;
    double start = seconds_now();
    for (int k = 0; k < steps; k++)
        variant->step(k);
    if (variant->finish)
        variant->finish();
    double seconds = seconds_now() - start;
    if (variant->settle)
        variant->settle();
    return seconds;
}

static int steps_for_a_batch(const struct variant *variant)
{
    int steps = 1;
    while (fmin(run_batch(variant, steps), run_batch(variant, steps)) < least_batch_seconds)
        steps *= 2;
    return steps;
}

static int64_t launches_so_far(const struct variant *variant)
{
    return variant->launch_count ? variant->launch_count() : 0;
}

void time_in_turns(struct variant *variants, size_t count, int rounds)
{
    for (struct variant *v = variants; v < variants + count; v++) {
        v->batch_steps = steps_for_a_batch(v);
        v->microseconds = NAN;
    }
    for (int round = 0; round < rounds; round++) {
        for (struct variant *v = variants; v < variants + count; v++) {
            int64_t launches_before = launches_so_far(v);
            double seconds = run_batch(v, v->batch_steps);
            v->microseconds = fmin(v->microseconds, seconds * 1e6 / v->batch_steps);
            v->launches = (double)(launches_so_far(v) - launches_before) / v->batch_steps;
        }
    }
}
