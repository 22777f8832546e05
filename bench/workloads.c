/* The seven workloads: through the library, by hand, and in PyTorch. */
#include "peer.h"
#include "report.h"
#include "suites.h"
#include "traced.h"

#include <math.h>

enum { CHECKED_STEPS = 3, MAX_WORKLOADS = 16 };
enum { TRACED, COMPILED, UNFUSED, FUSED, TORCH_EAGER, TORCH_COMPILED, TORCH_BUILTIN, VARIANTS };

static struct outcome {
    const struct traced_workload *workload;
    struct variant variants[VARIANTS];
} outcomes[MAX_WORKLOADS];
static int outcome_count;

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

static void check_results(const struct raw_workload *raw, const struct outcome *outcome)
{
    struct values expected[TENSORS];
    raw->setup();
    run_batch(&outcome->variants[UNFUSED], CHECKED_STEPS);
    const size_t count = raw_result_count();
    for (size_t i = 0; i < count; i++)
        expected[i] = raw_result(i);
    raw_free_tensors();

    raw->setup();
    for (int form = TRACED; form <= COMPILED && outcome->variants[form].step; form++) {
        traced_begin(outcome->workload);
        run_batch(&outcome->variants[form], CHECKED_STEPS);
        for (size_t i = 0; i < count; i++)
            require_agreement(raw->name, form == TRACED ? "traced" : "compiled", expected[i],
                              traced_result(i));
        traced_end();
    }
    run_batch(&outcome->variants[FUSED], CHECKED_STEPS);
    for (size_t i = 0; i < count; i++) {
        require_agreement(raw->name, "fused", expected[i], raw_result(i));
        free(expected[i].data);
    }
}

void time_workload(const struct raw_workload *raw, int rounds)
{
    struct outcome *outcome = &outcomes[outcome_count++];
    *outcome = (struct outcome){traced_find(raw->name),
                                {[TRACED] = through_library(traced_step),
                                 [UNFUSED] = by_hand(raw->unfused),
                                 [FUSED] = by_hand(raw->fused),
                                 [TORCH_EAGER] = in_peer("eager"),
                                 [TORCH_COMPILED] = in_peer("compiled"),
                                 [TORCH_BUILTIN] = in_peer("builtin")}};
    if (outcome->workload->is_small)
        outcome->variants[COMPILED] = through_library(compiled_step);
    check_results(raw, outcome);
    peer_set_up("%s", raw->name);
    traced_begin(outcome->workload);
    time_in_turns(outcome->variants, VARIANTS, rounds);
    traced_end();
    raw_free_tensors();
}

/* Gives its ratio to torch.compile. */
static double report_form(const struct outcome *outcome, int form, double target)
{
    const struct variant *variants = outcome->variants;
    double time = variants[form].microseconds;
    target = target ? target : outcome->workload->target;
    char goal[64];
    snprintf(goal, sizeof goal, "%s%s / hand-fused", outcome->workload->name,
             form == TRACED ? "" : ", compiled");
    report_row("`%s`%s", outcome->workload->name, form == TRACED ? "" : ", compiled");
    report_number(time);
    report_text("%g", variants[form].launches);
    report_number(time / variants[UNFUSED].microseconds);
    report_ratio(time / variants[FUSED].microseconds, target, goal);
    report_text("%g", target);
    report_number(time / variants[TORCH_EAGER].microseconds);
    report_number(time / variants[TORCH_BUILTIN].microseconds);
    report_ratio(time / variants[TORCH_COMPILED].microseconds, 1, "a workload / torch.compile");
    return time / variants[TORCH_COMPILED].microseconds;
}

void report_workloads(double target)
{
    if (!outcome_count)
        return;
    report_table("Workloads",
                 "Workload | µs a step | Launches | × unfused | × hand-fused | Target | "
                 "× PyTorch eager | × its builtin | × `torch.compile`");
    double product = 1;
    for (const struct outcome *outcome = outcomes; outcome < outcomes + outcome_count; outcome++) {
        product *= report_form(outcome, TRACED, target);
        if (outcome->workload->is_small)
            report_form(outcome, COMPILED, target);
    }
    if (isnan(product) || raw_workloads[outcome_count].name)
        return;
    report_row("geometric mean, traced | | | | | | |");
    report_ratio(pow(product, 1.0 / outcome_count), 0.4, "their geometric mean / torch.compile");
}
