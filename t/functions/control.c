/* optrace_cond and optrace_while, against plain C. */
#include "functions/support.h"

#include <string.h>

static int runs;

static void plus_one(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(1));
}

static void unchanged(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[0];
}

static optrace_tensor first_of(optrace_tensor t)
{
    return optrace_select(t, 0, 0);
}

static void bump_if_small(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_tensor is_small = optrace_lt(first_of(in[0].tensor), in[1].tensor);
    optrace_cond(is_small, plus_one, unchanged, 1, in, 1, out, config);
}

static void test_cond(void)
{
    optrace_value x = TENSOR(vector(1)), y;
    bump_if_small(VALUES(x, NUMBER(5)), &y, NULL);
    bool is_right = holds(y.tensor, 2);
    bump_if_small(VALUES(x, NUMBER(0)), &y, NULL);
    expect(is_right && holds(y.tensor, 1), "cond takes the branch that the predicate names");
    put(y.tensor, 7);
    expect(holds(x.tensor, 1), "a result never shares an input's memory");
    optrace_cond(optrace_scalar_int(0), plus_one, unchanged, 1, &x, 1, &y, NULL);
    is_right = holds(y.tensor, 1);
    optrace_cond(first_of(vector(0.5F)), plus_one, unchanged, 1, &x, 1, &y, NULL);
    expect(is_right && holds(y.tensor, 2), "a predicate may be a scalar, or of any dtype");

    optrace_function f = compile_skipping("bump", bump_if_small, 2, 1);
    optrace_set_full_graph(f, true);
    struct counts before = counts_now();
    runs = 0;
    is_right =
        gives(f, VALUES(x, NUMBER(0)), NULL, 0, 1) && gives(f, VALUES(x, NUMBER(5)), NULL, 0, 2);
    expect(is_right && runs == 1 && !counts_since(before).breaks,
           "in a function both branches are traced once, and it is no break");
    optrace_free_function(f);
}

/* The values are a number and a count of Collatz steps. The limit comes from outside. */
static void is_above(const optrace_value *in, optrace_value *out, const void *config)
{
    out[0].tensor = optrace_gt(first_of(in[0].tensor), *(const optrace_tensor *)config);
}

static void collatz_step(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_tensor n = in[0].tensor, two = optrace_scalar(2);
    optrace_tensor is_odd = optrace_eq(optrace_fmod(n, two), optrace_scalar(1));
    optrace_tensor next =
        optrace_zeros_sym(OPTRACE_F32, 1, (optrace_sym[]){optrace_size_sym(n, 0)});
    optrace_tensor tripled = optrace_add(optrace_mul(n, optrace_scalar(3)), optrace_scalar(1));
    optrace_copy(next, optrace_where(is_odd, tripled, optrace_div(n, two)));
    out[0].tensor = next;
    out[1].tensor = optrace_add(in[1].tensor, optrace_scalar(1));
}

static void count_steps(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_tensor limit = optrace_sub(in[1].tensor, optrace_scalar(1));
    optrace_value values[] = {in[0], NUMBER(0)};
    optrace_while(is_above, collatz_step, 2, values, values, &limit);
    out[0] = values[1];
}

static float steps_in_c(int n, int limit)
{
    int steps = 0;
    for (; n > limit - 1; steps++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    return (float)steps;
}

static void test_while(void)
{
    optrace_value y;
    count_steps(VALUES(TENSOR(vector(27)), NUMBER(2)), &y, NULL);
    expect(holds(y.tensor, 111), "27 takes its 111 Collatz steps");
    optrace_scope trace = optrace_enter_trace("around");
    count_steps(VALUES(TENSOR(optrace_add(vector(5), optrace_scalar(1))), NUMBER(2)), &y, NULL);
    y.tensor = optrace_keep(optrace_add(y.tensor, optrace_scalar(1)));
    optrace_exit(trace);
    expect(holds(y.tensor, 9), "a loop runs inside a trace");

    optrace_function f = compile_skipping("collatz", count_steps, 2, 1);
    bool is_right = true;
    runs = 0;
    for (int n = 1; n < 20; n++) {
        optrace_value in[] = {TENSOR(optrace_narrow(vector((float)n), 0, 0, 16L * (1 + n % 4))),
                              NUMBER(2 + n % 3)};
        is_right &= gives(f, in, NULL, 0, steps_in_c(n, 2 + n % 3));
    }
    expect(
        is_right && runs == 2,
        "in a function a loop follows new values, sizes and outer scalars, and may not run at all");
    optrace_scope fake = optrace_enter_fake();
    optrace_call(f, VALUES(TENSOR(vector(3)), NUMBER(2)), &y, NULL, 0);
    expect(optrace_rank(y.tensor) == 0, "in a fake scope it gives shapes");
    optrace_exit(fake);
    optrace_free_function(f);
}

static void bump_and_count(const optrace_value *in, optrace_value *out, const void *config)
{
    bump_if_small(VALUES(in[0], NUMBER(3)), &out[0], config);
    optrace_fill(optrace_narrow(out[0].tensor, 0, 0, 0), 0);
    out[1].tensor = optrace_sub(in[1].tensor, optrace_scalar(1));
}

static void has_rounds_left(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[1];
}

static void nested(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_value values[2];
    optrace_while(has_rounds_left, bump_and_count, 2, in, values, config);
    out[0] = values[0];
}

static void by_length(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor =
        optrace_add(in[0].tensor, optrace_scalar((double)optrace_size(in[0].tensor, 0)));
}

static void asks_inside(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_cond(first_of(in[0].tensor), by_length, unchanged, 1, in, 1, out, config);
}

static void test_nesting(void)
{
    optrace_function f = compile_skipping("nested", nested, 2, 1);
    optrace_value x = TENSOR(vector(0));
    expect(gives(f, VALUES(x, NUMBER(2)), NULL, 0, 2) && gives(f, VALUES(x, NUMBER(9)), NULL, 0, 3),
           "a cond nests in a loop");
    optrace_free_function(f);
    f = compile_skipping("asks", asks_inside, 1, 1);
    bool is_right = true;
    for (int length = 16; length <= LENGTH; length += 16)
        is_right &= gives(f, VALUES(TENSOR(optrace_narrow(vector(1), 0, 0, length))), NULL, 0,
                          (float)length + 1);
    expect(is_right, "a question inside a branch guards the function");
    optrace_free_function(f);
}

static void plus_one_aside(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_fork(CURRENT, in[1].stream);
    plus_one(in, out, config);
}

static void test_parallel_scope(void)
{
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    optrace_value in[] = {TENSOR(vector(1)), STREAM(optrace_new_stream())}, y;
    optrace_scope parallel = optrace_enter_parallel();
    optrace_cond(optrace_scalar_int(1), plus_one_aside, unchanged, 2, in, 1, &y, NULL);
    optrace_exit(parallel);
    expect(holds(y.tensor, 2), "a parallel scope orders the streams that a branch makes current");
    optrace_exit(strict);
}

static optrace_tensor outer;
static optrace_event outer_event;

enum misdeed {
    FILL_INPUT,
    FILL_OUTER,
    FREE_OUTER,
    FREE_INPUT,
    RECORD,
    READ,
    WRITE,
    SYNCHRONIZE,
    RESHAPE,
    RECAST
};

static void misbehave(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_tensor x = in[0].tensor;
    out[0].tensor = optrace_clone(x);
    switch (*(const enum misdeed *)config) {
    case FILL_INPUT:
        optrace_fill(optrace_narrow(x, 0, 1, 2), 9);
        break;
    case FILL_OUTER:
        optrace_copy(outer, x);
        break;
    case FREE_OUTER:
        optrace_free(outer);
        break;
    case FREE_INPUT:
        optrace_free(x);
        break;
    case RECORD:
        optrace_record_event(outer_event, CURRENT);
        break;
    case READ:
        holds(x, 0);
        break;
    case WRITE:
        put(out[0].tensor, 1);
        break;
    case SYNCHRONIZE:
        optrace_device_synchronize();
        break;
    case RESHAPE:
        out[0].tensor = optrace_narrow(x, 0, 0, 8);
        break;
    case RECAST:
        out[0].tensor = optrace_cast(x, OPTRACE_I32);
        break;
    }
}

static void first_is_set(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = first_of(in[0].tensor);
}

static void test_refusals(void)
{
    static const struct {
        enum misdeed misdeed;
        const char *kind, *text;
    } cases[] = {
        {FILL_INPUT, "changes_outer_value", "given as in[0], and which optrace_empty made at"},
        {FILL_OUTER, "changes_outer_value", "'totals', which it uses from an outer scope"},
        {FREE_OUTER, "changes_outer_value", "may not free a tensor"},
        {FREE_INPUT, "changes_outer_value", "optrace_free"},
        {RECORD, "changes_outer_value", "record an event"},
        {READ, "graph_break", "optrace_read"},
        {WRITE, "graph_break", "optrace_write"},
        {SYNCHRONIZE, "graph_break", "optrace_device_synchronize"},
        {RESHAPE, "shape_mismatch", "f32[8]"},
        {RECAST, "bad_dtype", "i32[64]"}};
    outer = vector(4);
    optrace_set_name(outer, "totals");
    outer_event = optrace_new_event();
    optrace_value x = TENSOR(vector(1)), y = x, z = x;
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        /* The branch that is not taken is held to the rule too. */
        optrace_cond(first_of(x.tensor), unchanged, misbehave, 1, &x, 1, &y, &cases[i].misdeed);
        expect_error(cases[i].kind, cases[i].text, cases[i].text);
        optrace_cond(first_of(x.tensor), misbehave, unchanged, 1, &x, 1, &y, &cases[i].misdeed);
        expect_error(cases[i].kind, cases[i].text, "and so in the branch that is taken");
        optrace_while(first_is_set, misbehave, 1, VALUES(TENSOR(vector(0))), &z, &cases[i].misdeed);
        expect_error(cases[i].kind, cases[i].text, "in a loop of no rounds");
        optrace_while(first_is_set, misbehave, 1, &x, &z, &cases[i].misdeed);
        expect_error(cases[i].kind, cases[i].text, "and so in a loop");
    }
    optrace_scope trace = optrace_enter_trace("around");
    optrace_cond(optrace_scalar_int(1), misbehave, unchanged, 1, &x, 1, &y, &cases[1].misdeed);
    expect_error(cases[1].kind, cases[1].text, "in a trace too, which then goes on");
    optrace_exit(trace);
    expect(!y.tensor.id && !z.tensor.id && holds(x.tensor, 1) && holds(outer, 4) &&
               !optrace_version_counter(outer) == !optrace_version_counter(x.tensor),
           "a refusal gives null results and changes nothing");
    optrace_cond(x.tensor, unchanged, unchanged, 1, &x, 1, &y, NULL);
    expect_error("shape_mismatch", "one element", "a predicate has one element");
    optrace_while(unchanged, unchanged, 1, &x, &y, NULL);
    expect_error("shape_mismatch", "one element", "so has a loop's");
    optrace_while(first_is_set, unchanged, 1, VALUES(SIZE(3)), &y, NULL);
    expect_error("wrong_handle_kind", "'in[0]' is a size", "a loop carries only tensors");
}

int main(void)
{
    start_without_verifying();
    optrace_scope arena = optrace_enter_arena();
    test_cond();
    test_while();
    test_nesting();
    test_parallel_scope();
    test_refusals();
    optrace_exit(arena);
    return tap_done();
}
