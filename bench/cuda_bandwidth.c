/* Gives each workload's memory traffic as a share of what a plain copy reaches on the same card.
 * The traced and hand-fused variants count only the bytes that the workload must move; the unfused
 * one counts those of all its kernels. cuda_ratios checks that the three agree. */
#include "raw_cuda.h"
#include "raw_workloads.h"
#include "timing.h"
#include "traced.h"

#include <stdio.h>

enum { ROUNDS = 7, MAX_WORKLOADS = 64, TARGET_PERCENT = 90 };

static double bytes_per_step(const struct variant *variant)
{
    int64_t before = raw_bytes_moved();
    run_batch(variant, 1);
    return (double)(raw_bytes_moved() - before);
}

/* Bandwidths are in bytes per microsecond. */
static double copy_bandwidth(void)
{
    struct variant copy = by_hand(raw_floors.copy);
    raw_floors.setup();
    time_in_turns(&copy, 1, ROUNDS);
    double bandwidth = bytes_per_step(&copy) / copy.microseconds;
    raw_free_tensors();
    return bandwidth;
}

/* Gives the traced share, in percent. */
static double print_shares(const struct raw_workload *raw, double copy)
{
    struct variant variants[] = {through_library(traced_step), by_hand(raw->fused),
                                 by_hand(raw->unfused)};
    raw->setup();
    traced_begin(traced_find(raw->name));
    time_in_turns(variants, COUNT(variants), ROUNDS);
    double needed = bytes_per_step(&variants[1]);
    double bytes[] = {needed, needed, bytes_per_step(&variants[2])};
    traced_end();
    raw_free_tensors();
    printf("%-13s %9.2f", raw->name, needed * 1e-6);
    for (size_t i = 0; i < COUNT(variants); i++) {
        double bandwidth = bytes[i] / variants[i].microseconds;
        printf(" %9.1f %4.0f%%", bandwidth * 1e-3, 100 * bandwidth / copy);
    }
    putchar('\n');
    return 100 * needed / variants[0].microseconds / copy;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        fprintf(stderr, "usage: %s\n", argv[0]);
        return EXIT_BAD_USAGE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("traced on   %s\n", traced_open_device());
    printf("by hand on  %s\n", raw_open_device());
    double copy = copy_bandwidth();
    printf("GB/s, and the share of a copy's %.1f GB/s, in the best of %d rounds.\n\n", copy * 1e-3,
           ROUNDS);
    printf("%-13s %9s %15s %15s %15s\n", "workload", "MB a step", "traced", "hand-fused",
           "unfused");
    double shares[MAX_WORKLOADS];
    int count = 0;
    for (; count < MAX_WORKLOADS && raw_workloads[count].name; count++)
        shares[count] = print_shares(&raw_workloads[count], copy);
    for (int i = 0; i < count; i++)
        if (!traced_find(raw_workloads[i].name)->is_small)
            printf("%s: %s reaches %.1f%% of a copy's bandwidth; the target is %d%%\n",
                   shares[i] >= TARGET_PERCENT ? "met" : "missed", raw_workloads[i].name, shares[i],
                   TARGET_PERCENT);
    return 0;
}
