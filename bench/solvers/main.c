/* Times solvers written in plain ops against the same in C, and prints the ratios.
 * Exit status: 0 fine, 1 a result is wrong, 2 bad usage, 3 the device or PyTorch failed. */
#include "harness.h"

#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_ROUNDS = 8, MAX_ROUNDS = 100000, MAX_SCALE = 1000, MAX_SCALES = 8 };

static struct workload *workloads;
static double scales[MAX_SCALES] = {1, 10};
static int scale_count;

void add_workload(struct workload *workload)
{
    struct workload **end = &workloads;
    while (*end)
        end = &(*end)->next;
    *end = workload;
}

static _Noreturn void exit_with_usage(int status)
{
    FILE *out = status ? stderr : stdout;
    fputs("usage: solvers [OPTION]... [WORKLOAD]...\n"
          "  --rounds N        the turns that each side gets\n"
          "  --scale FACTOR    multiplies the elements; may be repeated (1 and 10)\n"
          "  --python PROGRAM  a Python that has PyTorch, for the rows that compare with it\n"
          "  --peer FILE       its script (bench/torch_peer.py)\n"
          "workloads:",
          out);
    for (const struct workload *workload = workloads; workload; workload = workload->next)
        fprintf(out, " %s", workload->name);
    fputc('\n', out);
    exit(status);
}

static double read_number(const char *option, const char *text, double low, double high)
{
    char *end;
    double number = strtod(text, &end);
    if (!*end && number >= low && number <= high)
        return number;
    fprintf(stderr, "solvers: --%s takes %g to %g, not '%s'\n", option, low, high, text);
    exit_with_usage(EXIT_BAD_USAGE);
}

static void read_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"rounds", required_argument, NULL, 'r'}, {"scale", required_argument, NULL, 's'},
        {"python", required_argument, NULL, 'y'}, {"peer", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},         {0}};
    harness = (struct harness){.rounds = DEFAULT_ROUNDS, .peer_script = "bench/torch_peer.py"};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'r')
            harness.rounds = (int)read_number("rounds", optarg, 1, MAX_ROUNDS);
        else if (option == 's' && scale_count < MAX_SCALES)
            scales[scale_count++] = read_number("scale", optarg, 1.0 / MAX_SCALE, MAX_SCALE);
        else if (option == 'y')
            harness.python = optarg;
        else if (option == 'p')
            harness.peer_script = optarg;
        else
            exit_with_usage(option == 'h' ? EXIT_SUCCESS : EXIT_BAD_USAGE);
    }
    scale_count = scale_count ? scale_count : 2;
}

static const struct workload *find_workload(const char *name)
{
    for (const struct workload *workload = workloads; workload; workload = workload->next)
        if (strcmp(workload->name, name) == 0)
            return workload;
    fprintf(stderr, "solvers: there is no workload '%s'\n", name);
    exit_with_usage(EXIT_BAD_USAGE);
}

/* A process for each run keeps its peak memory apart from the others'. */
static void run_apart(void (*run)(double scale), double scale)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        run(scale);
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror("solvers");
        exit(EXIT_DEVICE_FAILED);
    }
    if (WIFSIGNALED(status))
        fprintf(stderr, "solvers: a workload ended: %s\n", strsignal(WTERMSIG(status)));
    if (status)
        exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_DEVICE_FAILED);
}

static void describe_machine(double scale)
{
    (void)scale;
    const char *device = optrace_device_name();
    require_no_error();
    printf("- The library: %s\n- C: %d threads\n- The best of %d rounds\n", device, thread_count(),
           harness.rounds);
}

static void run_at_each_scale(const struct workload *workload)
{
    for (int i = 0; i < scale_count; i++)
        run_apart(workload->run, scales[i]);
}

int main(int argc, char **argv)
{
    read_options(argc, argv);
    for (int i = optind; i < argc; i++)
        find_workload(argv[i]);
    signal(SIGPIPE, SIG_IGN); /* so that a peer that has died gets a message */
    run_apart(describe_machine, 1);
    print_header();
    for (int i = optind; i < argc; i++)
        run_at_each_scale(find_workload(argv[i]));
    for (const struct workload *each = workloads; each && optind == argc; each = each->next)
        run_at_each_scale(each);
    return 0;
}
