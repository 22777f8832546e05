/* What the environment variables do to compiled functions, each in a process of its own. */
#include "conformance/process.h"
#include "functions/support.h"

#include <string.h>

static int runs, guarded = 3;
static double unguarded = 1.5;
static optrace_tensor outside;

static void body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_guard(&guarded, sizeof guarded);
    optrace_state("autocast");
    optrace_tensor sum = optrace_add(in[0].tensor, optrace_scalar(unguarded));
    out[0].tensor = outside.id ? optrace_add(sum, outside) : sum;
}

static void call(optrace_function f, optrace_tensor x, float config)
{
    optrace_value out;
    optrace_call(f, VALUES(TENSOR(x)), &out, &config, sizeof config);
}

static int change_everything(void)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_function f = compile_skipping("step", body, 1, 1);
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(48));
    call(f, x, 0.25F);
    call(f, x, 0.75F);
    guarded = 17;
    call(f, x, 0.75F);
    call(f, optrace_empty(OPTRACE_F32, SHAPE(96)), 0.75F);
    call(f, x = optrace_empty(OPTRACE_F64, SHAPE(96)), 0.75F);
    optrace_scope scope = optrace_enter_autocast(true);
    call(f, x, 0.75F);
    optrace_exit(scope);
    optrace_exit(fake);
    return runs;
}

static void test_log(void)
{
    static const char *const lines[] = {"'step'",
                                        "(as floats, 0.25 and 0.75)",
                                        "was 3 and is now 17",
                                        "the size of in[0] on axis 0 was 48 and is now 96",
                                        "the dtype of in[0] was f32 and is now f64",
                                        "optrace_state(\"autocast\")",
                                        "was 0 and is now 1"};
    struct outcome outcome = run_process("OPTRACE_LOG", "recompiles", change_everything);
    for (int i = 0; i < LIST_LENGTH(lines); i++)
        expect_outcome(&outcome, outcome.answer == 6 && strstr(outcome.printed, lines[i]),
                       lines[i]);
    outcome = run_process(NULL, NULL, change_everything);
    expect_outcome(&outcome, !*outcome.printed, "without it nothing is printed");
}

static int call_thrice(void)
{
    optrace_function f = compile_skipping("step", body, 1, 1);
    return gives(f, VALUES(TENSOR(vector(1))), NULL, 0, 2.5F) ? runs : -1;
}

static int change_a_number(void)
{
    optrace_function f = compile_skipping("step", body, 1, 1);
    call(f, vector(1), 0);
    unguarded = 4.25;
    call(f, vector(1), 0);
    return runs;
}

static int change_a_handle(void)
{
    optrace_function f = compile_skipping("step", body, 1, 1);
    for (int i = 0; i < 2; i++) {
        outside = vector(1);
        call(f, vector(1), 0);
    }
    return runs;
}

static void is_small(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_lt(optrace_select(in[0].tensor, 0, 0), optrace_scalar(9));
}

static void add_count(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(++runs));
}

static void counting_loop(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_while(is_small, add_count, 1, in, out, config);
}

static int change_each_round(void)
{
    call(compile_skipping("loop", counting_loop, 1, 1), vector(1), 0);
    return runs;
}

static void test_verify_and_eager(void)
{
    struct outcome outcome = run_process("OPTRACE_VERIFY", "1", call_thrice);
    expect_outcome(
        &outcome, outcome.answer == TIERS && outcome.counts.traces == 1 && outcome.counts.hits == 2,
        "OPTRACE_VERIFY runs the body on each hit, and passes a sound one");
    outcome = run_process("OPTRACE_VERIFY", "1", change_a_number);
    if (!tap_ok(strcmp(outcome.kind, "missed_guard") == 0 &&
                    strstr(outcome.message, "optrace_scalar(4.25)") &&
                    strstr(outcome.message, "optrace_scalar(1.5)") && outcome.counts.launches == 1,
                "it catches a variable that nobody guarded, with both values"))
        tap_note("%s", outcome.message);
    outcome = run_process("OPTRACE_VERIFY", "1", change_a_handle);
    tap_ok(strcmp(outcome.kind, "missed_guard") == 0 && strstr(outcome.message, "another one"),
           "and a variable that holds another tensor");
    outcome = run_process("OPTRACE_VERIFY", "1", change_each_round);
    tap_ok(strcmp(outcome.kind, "missed_guard") == 0 && strstr(outcome.message, "rounds differ"),
           "and a loop whose rounds differ");
    outcome = run_process("OPTRACE_EAGER", "1", call_thrice);
    expect_outcome(&outcome,
                   outcome.answer == TIERS && !outcome.counts.traces && !outcome.counts.hits,
                   "OPTRACE_EAGER runs the body op by op");
}

static int annotate(void)
{
    optrace_scope label = optrace_enter_annotation("encoder");
    int answer = call_thrice();
    optrace_exit(label);
    return answer;
}

static void test_annotated_plans(void)
{
    struct outcome outcome = run_process("OPTRACE_LOG", "plans", annotate);
    expect_outcome(&outcome, strstr(outcome.printed, "work-items, in 'encoder'"),
                   "a plan shows the annotation");
}

int main(void)
{
    unsetenv("OPTRACE_VERIFY");
    start_parent();
    test_log();
    test_verify_and_eager();
    test_annotated_plans();
    return tap_done();
}
