/* Times solvers written in plain ops against the same in C, and prints the ratios.
 * Exit status: 0 fine, 1 a result is wrong, 2 bad usage, 3 the device or PyTorch failed. */
#include "harness.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_SCALE = 1000, MAX_SCALES = 8 };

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

_Noreturn void exit_with_usage(int status)
{
    FILE *out = status ? stderr : stdout;
    fputs("usage: solvers [OPTION]... [WORKLOAD]...\n" SHARED_USAGE
          "  --scale FACTOR    multiplies the elements; may be repeated (1 and 10)\n"
          "workloads:",
          out);
    for (const struct workload *workload = workloads; workload; workload = workload->next)
        fprintf(out, " %s", workload->name);
    fputc('\n', out);
    exit(status);
}

static void read_options(int argc, char **argv)
{
    static const struct option known[] = {
        SHARED_OPTIONS, {"scale", required_argument, NULL, 's'}, {0}};
    while (next_own_option(argc, argv, known) != -1) {
        if (scale_count == MAX_SCALES)
            exit_with_usage(EXIT_BAD_USAGE);
        scales[scale_count++] = number_argument("scale", 1.0 / MAX_SCALE, MAX_SCALE);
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
           shared_options.rounds);
}

static void run_at_each_scale(const struct workload *workload)
{
    for (int i = 0; i < scale_count; i++)
        run_apart(workload->run, scales[i] / SIZE_DIVISOR);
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
