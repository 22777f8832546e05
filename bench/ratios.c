/* Times the library against hand-written kernels and PyTorch, and prints the ratios.
 * Exit status: 0 fine, 1 a result is wrong, 2 bad usage, 3 the device or PyTorch failed. */
#include "peer.h"
#include "report.h"
#include "suites.h"
#include "traced.h"

#include <getopt.h>
#include <signal.h>
#include <string.h>

enum { DEFAULT_ROUNDS = 12, MAX_ROUNDS = 100000 };

static struct {
    int rounds;
    double target; /* 0 if each workload has its own */
    const char *python, *peer, *example;
    char **names;
    int name_count;
} options = {.rounds = DEFAULT_ROUNDS, .peer = "bench/torch_peer.py"};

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

static _Noreturn void exit_with_usage(int status)
{
    FILE *out = status ? stderr : stdout;
    fputs("usage: ratios [OPTION]... [WORKLOAD]...\n"
          "  --rounds N        the turns that each variant gets\n"
          "  --judge RATIO     holds each workload to this ratio to its hand-fused variant\n"
          "  --python PROGRAM  a Python that has PyTorch, to compare with that too\n"
          "  --peer FILE       its script (bench/torch_peer.py)\n"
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

static int read_rounds(const char *text)
{
    char *end;
    long rounds = strtol(text, &end, 10);
    if (!*end && rounds >= 1 && rounds <= MAX_ROUNDS)
        return (int)rounds;
    fprintf(stderr, "ratios: --rounds takes 1 to %d, not '%s'\n", MAX_ROUNDS, text);
    exit_with_usage(EXIT_BAD_USAGE);
}

static double read_target(const char *text)
{
    char *end;
    double target = strtod(text, &end);
    if (!*end && target > 0)
        return target;
    fprintf(stderr, "ratios: --judge takes a number above 0, not '%s'\n", text);
    exit_with_usage(EXIT_BAD_USAGE);
}

static void read_options(int argc, char **argv)
{
    static const struct option known[] = {{"rounds", required_argument, NULL, 'r'},
                                          {"python", required_argument, NULL, 'y'},
                                          {"peer", required_argument, NULL, 'p'},
                                          {"train", required_argument, NULL, 't'},
                                          {"judge", required_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'r')
            options.rounds = read_rounds(optarg);
        else if (option == 'j')
            options.target = read_target(optarg);
        else if (option == 'y')
            options.python = optarg;
        else if (option == 'p')
            options.peer = optarg;
        else if (option == 't')
            options.example = optarg;
        else
            exit_with_usage(option == 'h' ? EXIT_SUCCESS : EXIT_BAD_USAGE);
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
    printf("- %s\n", options.python ? peer_start(options.python, options.peer) : "No PyTorch");
    printf("- The best of %d rounds\n", options.rounds);
    for (const struct raw_workload *raw = raw_workloads; raw->name; raw++)
        if (is_chosen(raw->name))
            time_workload(raw, options.rounds);
    report_workloads(options.target);
    for (size_t i = 0; i < COUNT(suites); i++)
        if (is_chosen(suites[i].name))
            suites[i].run(options.rounds);
    report_finish();
    if (options.target)
        report_verdicts(" / hand-fused");
    return 0;
}
