/* An epoch of examples/train, which runs as it is, against the same training in PyTorch. */
#include "../examples/fashion_mnist.h"
#include "child.h"
#include "peer.h"
#include "report.h"
#include "suites.h"

#include <math.h>
#include <unistd.h>

/* PyTorch's, after the example's five epochs. */
static const double final_loss = 0.46854;

/* An epoch lasts from one line of the example's table to the next. Gives the shortest. */
static double run_example(const char *example, int epochs)
{
    struct child child = child_start((const char *[]){example, NULL});
    double shortest = INFINITY, previous = NAN, loss = NAN;
    for (char line[256], *rest; fgets(line, sizeof line, child.output);) {
        double now = seconds_now();
        if (strtol(line, &rest, 10) > 0) {
            shortest = fmin(shortest, now - previous);
            previous = now;
            loss = strtod(rest, NULL);
        }
    }
    if (!child_finish(&child) || !(fabs(loss - final_loss) < 1e-3)) {
        fprintf(stderr, "ratios: %s failed, or its loss of %g is not %g\n", example, loss,
                final_loss);
        exit(EXIT_WRONG_RESULT);
    }
    return shortest * epochs;
}

/* The example's own figure for its first epoch, when the library's cache and the driver's are
 * empty. */
static double time_cold_epoch(const char *example)
{
    static const char script[] =
        "d=$(mktemp -d) && trap 'rm -rf \"$d\"' EXIT && OPTRACE_CACHE_DIR=$d/kernels "
        "POCL_CACHE_DIR=$d/pocl CUDA_CACHE_PATH=$d/cuda \"$0\"";
    struct child child = child_start((const char *[]){"sh", "-c", script, example, NULL});
    double seconds = NAN;
    for (char line[256], *rest; fgets(line, sizeof line, child.output);)
        for (int column = 0, epoch = (int)strtol(line, &rest, 10); epoch == 1 && column < 3;
             column++)
            seconds = strtod(rest, &rest);
    return child_finish(&child) ? seconds : NAN;
}

void time_training(const char *example, int rounds)
{
    if (!example || access(FASHION_MNIST_FOLDER, R_OK) != 0) {
        fputs("ratios: training needs --train, and the data in " FASHION_MNIST_FOLDER "\n", stderr);
        return;
    }
    peer_set_up("training " FASHION_MNIST_FOLDER);
    struct variant variants[] = {
        {.run_elsewhere = run_example, .name = example}, in_peer("eager"), in_peer("builtin")};
    time_in_turns(variants, COUNT(variants), (rounds + 1) / 2);
    report_table("Training", "Work | ms | × PyTorch eager | Target | × that with its fused Adam");
    report_row("an epoch of `examples/train`, and its test");
    report_number(variants[0].microseconds * 1e-3);
    report_ratio(variants[0].microseconds / variants[1].microseconds, 0.4,
                 "an epoch / PyTorch eager");
    report_text("0.4");
    report_number(variants[0].microseconds / variants[2].microseconds);
    double cold = time_cold_epoch(example);
    report_table("A cold start", "Work | ms | × a later epoch");
    report_row("the first epoch of `examples/train`, with empty caches");
    report_number(cold * 1e3);
    report_number(cold * 1e6 / variants[0].microseconds);
}
