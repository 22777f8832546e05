/* Times the library against hand-written kernels and PyTorch, and prints the ratios.
 * Exit status: 0 fine, 1 a result is wrong, 2 bad usage, 3 the device or PyTorch failed. */
#include "options.h"
#include "peer.h"
#include "report.h"
#include "suites.h"
#include "traced.h"

#include <signal.h>
#include <string.h>

static struct {
    double target; /* 0 if each workload has its own */
    const char *example;
    char **names;
    int name_count;
} options;

static void run_training(int rounds)
{
    time_training(options.example, rounds);
}

static void run_growth(int rounds)
{
    time_growth_in_elements(rounds);
    time_growth_in_ops(rounds);
}

static const struct suite {
    const char *name;
    void (*run)(int rounds);
} suites[] = {
    {"shapes", time_shapes},       {"matmul", time_products}, {"weights", time_small_weights},
    {"attention", time_attention}, {"math", time_functions},  {"symbolic", time_symbolic_sizes},
    {"training", run_training},    {"floor", time_floors},    {"overhead", time_overheads},
    {"memory", measure_memory},    {"growth", run_growth}};

_Noreturn void exit_with_usage(int status)
{
    FILE *out = status ? stderr : stdout;
    fputs("usage: ratios [OPTION]... [WORKLOAD]...\n" SHARED_USAGE
          "  --judge RATIO     holds each workload to this ratio to its hand-fused variant\n"
          "  --train PROGRAM   examples/train, for the workload 'training'\n"
          "workloads:",
          out);
    for (const struct raw_workload *raw = raw_workloads; raw->name; raw++)
        fprintf(out, " %s", raw->name);
    fputs(" (or all those: workloads)", out);
    for (size_t i = 0; i < COUNT(suites); i++)
        fprintf(out, " %s", suites[i].name);
    fputc('\n', out);
    exit(status);
}

static void require_workload(const char *name)
{
    for (size_t i = 0; i < COUNT(suites); i++)
        if (strcmp(suites[i].name, name) == 0)
            return;
    if (traced_find(name) || strcmp(name, "workloads") == 0)
        return;
    fprintf(stderr, "ratios: there is no workload '%s'\n", name);
    exit_with_usage(EXIT_BAD_USAGE);
}

static void read_options(int argc, char **argv)
{
    static const struct option known[] = {SHARED_OPTIONS,
                                          {"train", required_argument, NULL, 't'},
                                          {"judge", required_argument, NULL, 'j'},
                                          {0}};
    for (int option; (option = next_own_option(argc, argv, known)) != -1;) {
        if (option == 'j')
            options.target = number_argument("judge", 0.01, 100);
        else
            options.example = optarg;
    }
    options.names = argv + optind;
    options.name_count = argc - optind;
    for (int i = 0; i < options.name_count; i++)
        require_workload(options.names[i]);
}

static bool is_chosen(const char *name)
{
    for (int i = 0; i < options.name_count; i++)
        if (strcmp(options.names[i], name) == 0 ||
            (strcmp(options.names[i], "workloads") == 0 && traced_find(name)))
            return true;
    return !options.name_count;
}

int main(int argc, char **argv)
{
    read_options(argc, argv);
    signal(SIGPIPE, SIG_IGN); /* so that a peer that has died gets a message */
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("- The library: %s\n", traced_open_device());
    printf("- By hand: %s\n", raw_open_device());
    printf("- %s\n", shared_options.python
                         ? peer_start(shared_options.python, shared_options.peer_script)
                         : "No PyTorch");
    printf("- The best of %d rounds\n", shared_options.rounds);
    for (const struct raw_workload *raw = raw_workloads; raw->name; raw++)
        if (is_chosen(raw->name))
            time_workload(raw, shared_options.rounds);
    report_workloads(options.target);
    for (size_t i = 0; i < COUNT(suites); i++)
        if (is_chosen(suites[i].name))
            suites[i].run(shared_options.rounds);
    report_finish();
    if (options.target)
        report_verdicts(" / hand-fused");
    return 0;
}
