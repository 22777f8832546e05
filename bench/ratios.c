/* Times each workload through the library and in hand-written OpenCL, and prints the ratios.
 * Exit status: 0 fine, 1 the variants disagree, 2 bad usage, 3 the device failed. */
#include "raw_opencl.h"
#include "suites.h"
#include "timing.h"
#include "traced.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_ROUNDS = 15, MOST_ROUNDS = 100000, CHECKED_STEPS = 3 };

static const double tolerance = 1e-4;

/* The tolerance is relative to an element's magnitude or its tensor's mean one, whichever is
 * larger. Frees actual. */
static void require_agreement(const char *workload, const char *variant, struct values expected,
                              struct values actual)
{
    if (actual.count != expected.count) {
        fprintf(stderr, "ratios: %s: a result has %zu elements unfused, but %zu %s\n", workload,
                expected.count, actual.count, variant);
        exit(EXIT_WRONG_RESULT);
    }
    double mean = 0;
    for (size_t i = 0; i < expected.count; i++)
        mean += fabsf(expected.data[i]) / (double)expected.count;
    for (size_t i = 0; i < expected.count; i++) {
        double wanted = expected.data[i], got = actual.data[i];
        if (!(fabs(got - wanted) <= tolerance * fmax(fabs(wanted), mean))) {
            fprintf(stderr, "ratios: %s: element %zu is %.9g unfused, but %.9g %s\n", workload, i,
                    wanted, got, variant);
            exit(EXIT_WRONG_RESULT);
        }
    }
    free(actual.data);
}

static void compare(const struct raw_workload *raw, const struct traced_workload *traced,
                    int rounds)
{
    struct variant variants[] = {
        by_hand(&raw->variants[RAW_UNFUSED]),
        by_hand(&raw->variants[RAW_FUSED]),
        through_library("traced", traced_step),
    };
    const struct variant *unfused = &variants[0], *fused = &variants[1], *library = &variants[2];

    struct values expected[TENSORS];
    raw->setup();
    run_batch(unfused, CHECKED_STEPS);
    const size_t result_count = raw_result_count();
    for (size_t i = 0; i < result_count; i++)
        expected[i] = raw_result(i);
    raw_free_tensors();

    raw->setup();
    traced_begin(traced);
    run_batch(fused, CHECKED_STEPS);
    run_batch(library, CHECKED_STEPS);
    for (size_t i = 0; i < result_count; i++) {
        require_agreement(raw->name, fused->name, expected[i], raw_result(i));
        require_agreement(raw->name, library->name, expected[i], traced_result(i));
        free(expected[i].data);
    }

    time_in_turns(variants, COUNT(variants), rounds);
    traced_end();
    raw_free_tensors();
    printf("%-13s %10.1f %4g %10.1f %4g %10.1f %4g %10.2f %8.2f\n", raw->name,
           library->microseconds, library->launches, unfused->microseconds, unfused->launches,
           fused->microseconds, fused->launches, library->microseconds / unfused->microseconds,
           library->microseconds / fused->microseconds);
}

/* For a workload that the library has no side in: it shows what the device can do at best. */
static void time_alone(const struct raw_workload *raw, int rounds)
{
    struct variant variants[MOST_RAW_VARIANTS];
    size_t count = 0;
    for (; count < MOST_RAW_VARIANTS && raw->variants[count].name; count++)
        variants[count] = by_hand(&raw->variants[count]);
    raw->setup();
    time_in_turns(variants, count, rounds);
    raw_free_tensors();
    printf("%s:", raw->name);
    for (size_t i = 0; i < count; i++)
        printf("%s %s %.1f", i ? "," : "", variants[i].name, variants[i].microseconds);
    putchar('\n');
}

static void run_workload(const struct raw_workload *raw, int rounds)
{
    const struct traced_workload *traced = traced_find(raw->name);
    if (traced)
        compare(raw, traced, rounds);
    else
        time_alone(raw, rounds);
}

static const struct suite {
    const char *name;
    void (*run)(int rounds);
} suites[] = {{"shapes", time_shapes}, {"matmul", time_products}, {"overhead", time_overheads}};

static const struct suite *find_suite(const char *name)
{
    for (size_t i = 0; i < COUNT(suites); i++)
        if (strcmp(suites[i].name, name) == 0)
            return &suites[i];
    return NULL;
}

static _Noreturn void exit_with_usage(int status)
{
    FILE *out = status ? stderr : stdout;
    fputs("usage: ratios [--rounds N] [WORKLOAD]...\nworkloads:", out);
    for (const struct raw_workload *raw = raw_workloads; raw->name; raw++)
        fprintf(out, " %s", raw->name);
    for (size_t i = 0; i < COUNT(suites); i++)
        fprintf(out, " %s", suites[i].name);
    fputc('\n', out);
    exit(status);
}

static const struct raw_workload *find_workload(const char *name)
{
    for (const struct raw_workload *raw = raw_workloads; raw->name; raw++)
        if (strcmp(raw->name, name) == 0)
            return raw;
    fprintf(stderr, "ratios: there is no workload '%s'\n", name);
    exit_with_usage(EXIT_BAD_USAGE);
}

/* Leaves optind at the first workload's name. */
static int read_rounds_option(int argc, char **argv)
{
    static const struct option options[] = {
        {"rounds", required_argument, NULL, 'r'}, {"help", no_argument, NULL, 'h'}, {0}};
    long rounds = DEFAULT_ROUNDS;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option != 'r')
            exit_with_usage(option == 'h' ? EXIT_SUCCESS : EXIT_BAD_USAGE);
        char *end;
        rounds = strtol(optarg, &end, 10);
        if (*end || rounds < 1 || rounds > MOST_ROUNDS) {
            fprintf(stderr, "ratios: --rounds takes 1 to %d, not '%s'\n", MOST_ROUNDS, optarg);
            exit_with_usage(EXIT_BAD_USAGE);
        }
    }
    return (int)rounds;
}

int main(int argc, char **argv)
{
    const int rounds = read_rounds_option(argc, argv);
    for (int i = optind; i < argc; i++)
        if (!find_suite(argv[i]))
            find_workload(argv[i]); /* refuses a bad name before any work */

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("traced on   %s\n", traced_open_device());
    printf("by hand on  %s\n", raw_open_device());
    printf("Microseconds and launches per step, in the best of %d rounds.\n\n", rounds);
    printf("%-13s %15s %15s %15s %10s %8s\n", "workload", "traced", "unfused", "hand-fused",
           "/ unfused", "/ fused");
    for (int i = optind; i < argc; i++) {
        if (find_suite(argv[i]))
            find_suite(argv[i])->run(rounds);
        else
            run_workload(find_workload(argv[i]), rounds);
    }
    for (const struct raw_workload *raw = raw_workloads; optind == argc && raw->name; raw++)
        run_workload(raw, rounds);
    for (size_t i = 0; optind == argc && i < COUNT(suites); i++)
        suites[i].run(rounds);
    return 0;
}
