/* By default a body runs every time, so it sees the host's state as plain C would. */
#include "functions/support.h"

#include <string.h>

static int runs;
static double rate;
static optrace_tensor factor;

static void by_global(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_mul(in[0].tensor, optrace_scalar(rate));
}

static void by_pointer(const optrace_value *in, optrace_value *out, const void *config)
{
    runs++;
    out[0].tensor = optrace_mul(in[0].tensor, optrace_scalar(**(const double *const *)config));
}

static void by_handle(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_mul(in[0].tensor, factor);
}

static void scale_formula(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    runs++;
    out[0] = optrace_expr_mul(in[0], optrace_expr_const(rate));
}

static void by_formula(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_pointwise(scale_formula, 1, &in[0].tensor, 1, &out[0].tensor, config);
}

static void unchanged(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[0];
}

static void by_branch(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_cond(optrace_select(in[0].tensor, 0, 0), by_global, unchanged, 1, in, 1, out, config);
}

static void test_functions(void)
{
    static const struct {
        optrace_body *body;
        const char *name;
    } cases[] = {{by_global, "a global number"},
                 {by_pointer, "a pointer in config"},
                 {by_handle, "a global handle"},
                 {by_formula, "a formula's constant"},
                 {by_branch, "a number in a branch"}};
    const double *where = &rate;
    optrace_value x = TENSOR(vector(1));
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        optrace_function f = optrace_compile("follow", cases[i].body, 1, 1);
        struct counts before = {0};
        bool is_right = true;
        runs = 0;
        for (int step = 0; step < 4; step++) {
            rate = 2 + step;
            factor = vector((float)rate);
            before = counts_now();
            is_right &= gives(f, &x, (const void *)&where, sizeof where, (float)rate);
        }
        expect(is_right && runs == 4 * TIERS && !counts_since(before).traces,
               "a function follows %s, with no new plan", cases[i].name);
        optrace_free_function(f);
    }
}

static void test_switching(void)
{
    optrace_function f = compile_skipping("switch", by_global, 1, 1);
    optrace_value x = TENSOR(vector(1));
    runs = 0;
    rate = 2;
    expect(gives(f, &x, NULL, 0, 2) && runs == 1, "the promise lets a function skip its body");
    optrace_set_skip_body(f, false);
    rate = 3;
    expect(gives(f, &x, NULL, 0, 3) && runs == 1 + TIERS, "taking it back runs the body again");
    optrace_set_skip_body(f, true);
    expect(gives(f, &x, NULL, 0, 3) && runs == 2 + TIERS, "and has forgotten the old trace");
    optrace_free_function(f);
}

static optrace_function inner;

static void call_inner(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_call(inner, in, out, config, 0);
}

static void test_nested_functions(void)
{
    optrace_function outer = optrace_compile("outer", call_inner, 1, 1);
    optrace_value x = TENSOR(vector(1));
    inner = compile_skipping("inner", by_global, 1, 1);
    runs = 0;
    expect(gives(outer, &x, NULL, 0, (float)rate) && runs == 1,
           "a function skips its body inside one that does not");
    optrace_set_skip_body(inner, false);
    optrace_set_skip_body(outer, true);
    expect(gives(outer, &x, NULL, 0, (float)rate) && runs == 2,
           "a promise covers the functions that a body calls");
    optrace_free_function(inner);
    optrace_free_function(outer);
}

static void peek(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_value scaled;
    by_global(in, &scaled, config);
    if (config)
        holds(scaled.tensor, 0);
    by_global(&scaled, out, config);
}

static void test_explanation(void)
{
    optrace_function f = optrace_compile("peek", peek, 1, 1);
    optrace_value x = TENSOR(vector(1)), y;
    optrace_call(f, &x, &y, "read", 0);
    const optrace_explanation *told = optrace_explain(f);
    expect(told && told->graphs == 2 && told->launches == 2 && told->break_count == 1 &&
               strcmp(told->breaks[0]->kind, "read") == 0 && strstr(told->text, "on every call"),
           "explain gives the graphs and the breaks");
    optrace_call(f, &x, &y, NULL, 0);
    told = optrace_explain(f);
    expect(told && told->graphs == 1 && !told->break_count && !told->variants,
           "of the latest call");
    optrace_set_full_graph(f, true);
    optrace_call(f, &x, &y, "read", 0);
    expect_error("graph_break", "optrace_read", "and a full graph refuses a break");
    optrace_free_function(f);
}

static int tests;

/* A loop's values are a sum and the rounds that are left. */
static void has_rounds_left(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    tests++;
    out[0] = in[1];
}

static void add_count(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(++runs));
    out[1].tensor = optrace_sub(in[1].tensor, optrace_scalar(1));
}

static void add_three_counts(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_value values[] = {in[0], NUMBER(3)};
    optrace_while(has_rounds_left, add_count, 2, values, values, config);
    out[0] = values[0];
}

static void loop_in_round(const optrace_value *in, optrace_value *out, const void *config)
{
    add_three_counts(in, out, config);
    out[1].tensor = optrace_sub(in[1].tensor, optrace_scalar(1));
}

static void test_loops(void)
{
    optrace_value x = TENSOR(vector(0)), y[2];
    runs = tests = 0;
    add_three_counts(&x, y, NULL);
    expect(holds(y[0].tensor, 1 + 2 + 3) && runs == 3 && tests == 4,
           "a loop calls its body and its condition as often as C's would");
    runs = 0;
    optrace_while(has_rounds_left, loop_in_round, 2, VALUES(x, NUMBER(2)), y, NULL);
    expect(holds(y[0].tensor, 1 + 2 + 3 + 4 + 5 + 6) && runs == 6, "so does a loop in a loop");
    runs = 0;
    optrace_cond(optrace_scalar_int(0), unchanged, add_three_counts, 1, &x, 1, y, NULL);
    expect(holds(y[0].tensor, 1 + 2 + 3) && runs == 3, "and a loop in a branch");
}

static void by_config(const optrace_value *in, optrace_value *out, const void *config)
{
    out[0].tensor = optrace_mul(in[0].tensor, ((const optrace_value *)config)->tensor);
}

static void test_result_variable(void)
{
    optrace_value x = TENSOR(vector(3));
    optrace_cond(optrace_scalar_int(1), by_config, unchanged, 1, &x, 1, &x, &x);
    expect(holds(x.tensor, 9), "a branch may read the variable that gets its result");
}

int main(void)
{
    start_without_verifying();
    optrace_scope arena = optrace_enter_arena();
    test_functions();
    test_switching();
    test_nested_functions();
    test_explanation();
    test_loops();
    test_result_variable();
    optrace_exit(arena);
    return tap_done();
}
