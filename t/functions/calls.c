/* What a call gives and owns, calls within calls and traces, breaks, and bad bodies. */
#include "functions/support.h"

#include <pthread.h>
#include <string.h>

static int runs;

static void plus_one(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(1));
}

static void pass_on(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_tensor sum = optrace_add(in[0].tensor, optrace_scalar(1));
    out[0] = in[0];
    out[1] = in[0];
    out[2].tensor = optrace_narrow(in[0].tensor, 0, 8, 8);
    out[3].tensor = optrace_keep(sum);
    out[4].tensor = sum;
    out[5] = in[1];
    out[6].stream = optrace_current_stream();
    out[7].sym = optrace_sym_add(optrace_size_sym(in[0].tensor, 0), in[2].sym);
}

static void test_results(void)
{
    optrace_function f = compile_skipping("pass_on", pass_on, 3, 8);
    optrace_tensor whole = vector(0);
    optrace_stream side = optrace_new_stream();
    bool is_right = true;
    int64_t held = 0;
    for (int round = 0; round < 4 * TIERS; round++) {
        optrace_tensor x = optrace_narrow(whole, 0, round, 32);
        optrace_value in[] = {TENSOR(x), STREAM(side), SIZE(5)}, out[8];
        put(whole, 1);
        optrace_call(f, in, out, NULL, 0);
        for (int i = 0; i < 7; i++)
            for (int k = 0; k < i; k++)
                is_right &= out[i].tensor.id != out[k].tensor.id && out[k].tensor.id != x.id;
        put(out[2].tensor, 9);
        is_right &= holds(optrace_narrow(whole, 0, round + 8, 8), 9) && holds(out[4].tensor, 2) &&
                    optrace_stream_equal(out[5].stream, side) &&
                    optrace_stream_equal(out[6].stream, CURRENT) &&
                    optrace_sym_value(out[7].sym) == 37;
        for (int i = 0; i < 5; i++)
            optrace_free(out[i].tensor);
        optrace_free_stream(out[5].stream);
        optrace_free_stream(out[6].stream);
        held = round == TIERS ? optrace_counter("held_bytes") : held;
    }
    expect(is_right && optrace_counter("held_bytes") == held,
           "each result is a new handle for the caller, and nothing else is left");
    optrace_free_function(f);

    f = compile_skipping("plus_one", plus_one, 1, 1);
    optrace_value value = TENSOR(vector(0));
    for (int i = 0; i < 5; i++)
        optrace_call(f, &value, &value, NULL, 0);
    expect(holds(value.tensor, 5), "one array may be both in and out");
    optrace_scope arena = optrace_enter_arena();
    optrace_call(f, &value, &value, NULL, 0);
    optrace_exit(arena);
    optrace_free(value.tensor);
    expect_error("stale_handle", "freed", "the caller's arena owns a result");
    optrace_free_function(f);
}

static void on_new_stream(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[1].stream = optrace_new_stream();
    out[2].event = optrace_new_event();
    optrace_wait_stream(out[1].stream, CURRENT);
    optrace_fork(CURRENT, out[1].stream);
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(1));
    optrace_record_event(out[2].event, CURRENT);
}

static void test_new_streams(void)
{
    optrace_function f = compile_skipping("new_stream", on_new_stream, 1, 3);
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    optrace_stream before = CURRENT, home = CURRENT;
    bool is_right = true;
    runs = 0;
    for (int i = 0; i < 2 * TIERS; i++) {
        optrace_value out[3];
        optrace_call(f, VALUES(TENSOR(vector((float)i))), out, NULL, 0);
        optrace_wait_event(out[2].event, CURRENT);
        is_right &= holds(out[0].tensor, (float)i + 1) &&
                    !optrace_stream_equal(out[1].stream, before) &&
                    optrace_stream_equal(CURRENT, home);
        before = out[1].stream;
    }
    expect(is_right && runs == 1, "streams and events that a body makes are new on each call");
    optrace_exit(strict);
    optrace_free_function(f);
}

static optrace_function inner;

static void twice(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_value between;
    optrace_call(inner, in, &between, NULL, 0);
    optrace_call(inner, &between, out, NULL, 0);
}

static void same(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[0];
}

static void with_own_function(const optrace_value *in, optrace_value *out, const void *config)
{
    inner = compile_skipping("own", plus_one, 1, 1);
    twice(in, out, config);
    optrace_free_function(inner);
}

static void forever(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_call(inner, in, out, config, 0);
}

static void test_nesting(void)
{
    inner = compile_skipping("inner", plus_one, 1, 1);
    optrace_function outer = compile_skipping("outer", twice, 1, 1);
    optrace_value x = TENSOR(vector(1));
    runs = 0;
    struct counts before = counts_now();
    expect(gives(outer, &x, NULL, 0, 3) && runs == 2 && counts_since(before).launches == TIERS,
           "a function that calls a function is one fused graph");
    runs = 0;
    before = counts_now();
    bool is_right = true;
    for (int i = 0; i < TIERS; i++) {
        optrace_value y;
        optrace_scope trace = optrace_enter_trace("around");
        twice(&x, &y, NULL);
        optrace_keep(y.tensor);
        optrace_exit(trace);
        is_right &= holds(y.tensor, 3);
    }
    expect(is_right && runs <= 1 && counts_since(before).launches == TIERS,
           "calls in a trace scope join it, and skip their bodies");
    optrace_free_function(inner);
    inner = compile_skipping("inner", same, 1, 1);
    expect(gives(outer, &x, NULL, 0, 1),
           "a function is traced again when one that it calls is freed");
    optrace_free_function(inner);
    optrace_free_function(outer);
    outer = compile_skipping("outer", with_own_function, 1, 1);
    runs = 0;
    expect(gives(outer, &x, NULL, 0, 3) && runs == 2,
           "but not for one that its body makes and frees");
    optrace_free_function(outer);
    inner = compile_skipping("forever", forever, 1, 1);
    optrace_call(inner, &x, &x, NULL, 0);
    expect_error("limit", "nested bodies", "endless recursion is an error");
    optrace_free_function(inner);
}

static void test_fake_calls(void)
{
    optrace_function f = compile_skipping("fake", plus_one, 1, 1);
    runs = 0;
    struct counts before = counts_now();
    optrace_scope fake = optrace_enter_fake();
    bool is_right = true;
    for (int i = 0; i < 30; i++) {
        optrace_value y;
        optrace_call(f, VALUES(TENSOR(optrace_empty(OPTRACE_F32, SHAPE(2 + i % 5)))), &y, NULL, 0);
        is_right &= optrace_size(y.tensor, 0) == 2 + i % 5;
    }
    optrace_exit(fake);
    expect(is_right && runs == 2 && !counts_since(before).launches,
           "in a fake scope the same variants give shapes");
    expect(gives(f, VALUES(TENSOR(vector(1))), NULL, 0, 2) && runs == 2,
           "and they serve real calls too");
    optrace_free_function(f);
}

static int read_line;

static void branch_on_read(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    float first = 0;
    optrace_tensor y = optrace_add(in[0].tensor, optrace_scalar(1));
    optrace_scope label = optrace_enter_autocast(true);
    read_line = __LINE__ + 1;
    optrace_read(optrace_select(y, 0, 0), &first, sizeof first);
    out[0].tensor =
        optrace_add(y, optrace_scalar((first > 5 ? 100 : 0) + (double)optrace_state("autocast")));
    optrace_exit(label);
}

static void test_breaks(void)
{
    optrace_function f = compile_skipping("breaks", branch_on_read, 1, 1);
    optrace_value small = TENSOR(vector(1)), large = TENSOR(vector(10)), out;
    bool is_right = gives(f, &small, NULL, 0, 3);
    runs = 0;
    struct counts before = counts_now();
    is_right &= gives(f, &large, NULL, 0, 112);
    struct counts used = counts_since(before);
    expect(is_right && runs == TIERS && used.breaks == TIERS && !used.traces &&
               used.hits == 2L * TIERS,
           "a body with a break runs each time, its scopes stay open, and its segments hit");
    const optrace_explanation *explained = optrace_explain(f);
    const optrace_break *found = explained->breaks[0];
    expect(explained->graphs == 2 && explained->launches == 2 && explained->break_count == 1 &&
               strcmp(found->kind, "read") == 0 && names_place(found->place, __FILE__, read_line) &&
               strstr(found->explanation, "optrace_read") && *found->hint &&
               strstr(explained->text, found->hint),
           "explain gives the graphs, the launches, and a break's kind, place, cause and hint");
    optrace_set_full_graph(f, true);
    before = counts_now();
    optrace_call(f, &small, &out, NULL, 0);
    is_right = !out.tensor.id && !counts_since(before).launches;
    expect_error("graph_break", "'breaks'", "a full graph makes a break an error");
    expect(is_right && !optrace_state("autocast"), "nothing has run, and the scopes have ended");
    optrace_free_function(f);

    optrace_scope full = optrace_enter_full_graph(true), trace = optrace_enter_trace("whole");
    optrace_device_synchronize();
    optrace_exit(trace);
    optrace_exit(full);
    expect_error("graph_break", "'whole'", "a scope does the same for a trace");
}

static float staged;
static optrace_tensor state;

static void upload(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)config;
    out[0].tensor = vector(staged);
}

static void read_scalar(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    double value = 0;
    optrace_read(in[0].tensor, &value, sizeof value);
    out[0].tensor = optrace_full(OPTRACE_F32, SHAPE(LENGTH), value);
}

static void count_calls(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)config;
    runs++;
    if (!state.id)
        state = optrace_keep(optrace_zeros(OPTRACE_F32, SHAPE(LENGTH)));
    optrace_copy(state, optrace_add(state, optrace_scalar(1)));
    out[0].tensor = optrace_alias(state);
}

static void consume(const optrace_value *in, optrace_value *out, const void *config)
{
    plus_one(in, out, config);
    optrace_free(*(const bool *)config ? optrace_keep(in[0].tensor) : in[0].tensor);
}

static bool breaks_for(optrace_function f, const char *kind)
{
    const optrace_explanation *explained = optrace_explain(f);
    return explained && explained->break_count == 1 &&
           strcmp(explained->breaks[0]->kind, kind) == 0;
}

static void test_host_effects(void)
{
    optrace_function f = compile_skipping("upload", upload, 0, 1);
    bool is_right = true;
    for (int i = 0; i < TIERS; i++)
        is_right &= gives(f, NULL, NULL, 0, staged = (float)i);
    expect(is_right && breaks_for(f, "write"), "a body that writes sees the host's new data");
    optrace_free_function(f);

    f = compile_skipping("read_scalar", read_scalar, 1, 1);
    expect(gives(f, VALUES(NUMBER(1)), NULL, 0, 1) && gives(f, VALUES(NUMBER(2)), NULL, 0, 2) &&
               breaks_for(f, "host_value"),
           "a body that reads a scalar sees its new value");
    optrace_free_function(f);

    f = compile_skipping("count", count_calls, 0, 1);
    optrace_value out;
    runs = 0;
    for (int i = 0; i < 6; i++) {
        optrace_call(f, NULL, &out, NULL, 0);
        is_right &= holds(state, (float)i + 1);
    }
    expect(is_right && runs <= 2 && optrace_version_counter(state) == 6,
           "a body may make its state on its first call, and its writes are counted");
    optrace_free_function(f);

    f = compile_skipping("consume", consume, 1, 1);
    for (int i = 0; i < 2 * TIERS; i++) {
        optrace_tensor x = vector(1);
        bool keeps_first = i >= TIERS;
        optrace_call(f, VALUES(TENSOR(x)), &out, &keeps_first, sizeof keeps_first);
        is_right &= holds(out.tensor, 2) && optrace_rank(x) == -1 && took_error("stale_handle") &&
                    breaks_for(f, "outer_handle");
    }
    expect(is_right, "a body that frees an input frees the caller's");
    optrace_free_function(f);
}

static void leave_open(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_fill(in[0].tensor, 9);
    optrace_enter_stream(optrace_new_stream());
    optrace_enter_arena();
    out[0] = in[0];
}

static void forget_result(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    optrace_fill(in[0].tensor, 9);
}

static void take_eight(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_narrow(in[0].tensor, 0, 0, 8);
}

static void test_errors(void)
{
    optrace_value x = TENSOR(vector(1)), out = x;
    optrace_stream home = CURRENT;
    optrace_function f = compile_skipping("open", leave_open, 1, 1);
    optrace_call(f, &x, &out, NULL, 0);
    expect_error("scope_order", "2 scopes open", "scopes that a body leaves open are an error");
    expect(!out.tensor.id && optrace_stream_equal(CURRENT, home) && holds(x.tensor, 1),
           "they are unwound, and nothing has run");
    optrace_free_function(f);

    f = compile_skipping("forgets", forget_result, 1, 1);
    optrace_call(f, &x, &out, NULL, 0);
    expect_error("null_handle", "'out[0]'", "a result that is not set is an error");
    optrace_free_function(f);

    f = compile_skipping("eight", take_eight, 1, 1);
    bool is_right = gives(f, &x, NULL, 0, 1) &&
                    gives(f, VALUES(TENSOR(optrace_narrow(x.tensor, 0, 0, 9))), NULL, 0, 1);
    optrace_call(f, VALUES(TENSOR(optrace_narrow(x.tensor, 0, 0, 7))), &out, NULL, 0);
    expect_error("bad_range", "optrace_narrow", "a size that the body cannot take gives its error");
    expect(is_right && gives(f, &x, NULL, 0, 1), "and the function still works");
    optrace_tensor freed = vector(1);
    optrace_free(freed);
    optrace_call(f, VALUES(TENSOR(freed)), &out, NULL, 0);
    expect_error("stale_handle", "'in[0]'", "a freed input is an error");
    optrace_call(f, VALUES(STREAM(CURRENT)), &out, NULL, 0);
    expect_error("wrong_handle_kind", "a stream", "so is a stream for a tensor");
    optrace_rank(freed);
    out = x;
    optrace_call(f, &x, &out, NULL, 0);
    tap_ok(!out.tensor.id && optrace_free_function(f) != OPTRACE_OK && took_error("stale_handle"),
           "while an error is set the results are null, and a function can be freed");
    optrace_call(f, &x, &out, NULL, 0);
    expect_error("stale_handle", "a function", "a freed function is an error");
}

static void add_quietly(const optrace_value *in, optrace_value *out, const void *config)
{
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(*(const int *)config));
}

static void *call_often(void *argument)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_fork(CURRENT, optrace_new_stream());
    bool is_right = true;
    for (int i = 0; i < 40; i++) {
        int config = i % 4;
        optrace_value x = TENSOR(optrace_narrow(vector((float)i), 0, 0, 16L * (1 + i % 3)));
        is_right &= gives(inner, &x, &config, sizeof config, (float)(i + config));
    }
    *(bool *)argument = is_right && !optrace_error();
    optrace_exit(arena);
    return NULL;
}

static void test_threads(void)
{
    inner = compile_skipping("shared", add_quietly, 1, 1);
    pthread_t threads[4];
    bool results[4], is_right = true;
    for (int i = 0; i < LIST_LENGTH(threads); i++)
        pthread_create(&threads[i], NULL, call_often, &results[i]);
    for (int i = 0; i < LIST_LENGTH(threads); i++)
        is_right &= pthread_join(threads[i], NULL) == 0 && results[i];
    expect(is_right, "threads share a function");
    optrace_free_function(inner);
}

int main(void)
{
    start_without_verifying();
    optrace_scope arena = optrace_enter_arena();
    test_results();
    test_new_streams();
    test_nesting();
    test_fake_calls();
    test_breaks();
    test_host_effects();
    test_errors();
    test_threads();
    optrace_exit(arena);
    return tap_done();
}
