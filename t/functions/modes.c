/* The scopes that set a mode. */
#include "functions/support.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void test_autocast(void)
{
    optrace_tensor single = optrace_reshape(vector(1 + 0x1p-12F), SHAPE(8, 8));
    optrace_tensor half = optrace_cast(vector(2047), OPTRACE_F16);
    optrace_scope on = optrace_enter_autocast(true);
    optrace_tensor product = optrace_matmul(single, single), sum = optrace_sum(half, 0);
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor wide = optrace_cast(single, OPTRACE_F64);
    expect(optrace_dtype_of(optrace_softmax(half, 0)) == OPTRACE_F32 &&
               optrace_dtype_of(optrace_mean(half, 0)) == OPTRACE_F32 &&
               optrace_dtype_of(optrace_add(half, half)) == OPTRACE_F16 &&
               optrace_dtype_of(optrace_matmul(product, single)) == OPTRACE_F16 &&
               optrace_dtype_of(optrace_matmul(wide, wide)) == OPTRACE_F64,
           "autocast changes the dtypes of products and reductions only");
    optrace_scope bfloat = optrace_enter_autocast_to(OPTRACE_BF16);
    expect(optrace_dtype_of(optrace_matmul(product, single)) == OPTRACE_BF16 &&
               optrace_dtype_of(optrace_sum(optrace_matmul(single, single), 0)) == OPTRACE_F32,
           "it can round to bf16");
    optrace_exit(bfloat);
    optrace_enter_autocast_to(OPTRACE_I8);
    expect_error("bad_dtype", "i8", "but not to an integer");
    optrace_scope off = optrace_enter_autocast(false);
    expect(optrace_dtype_of(optrace_matmul(single, single)) == OPTRACE_F32, "it can be turned off");
    optrace_exit(off);
    optrace_exit(fake);
    optrace_exit(on);
    expect(optrace_dtype_of(product) == OPTRACE_F16 && holds(optrace_cast(product, OPTRACE_F32), 8),
           "a product's arguments are rounded to f16");
    expect(holds(sum, 2047 * LENGTH), "a sum of f16 may pass f16's range");
}

static void race(optrace_tensor t, optrace_stream side)
{
    put(t, 1);
    put_on(side, t, 2);
}

static void test_deterministic(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_scope off = optrace_enter_race_policy(OPTRACE_RACES_OFF),
                  scope = optrace_enter_deterministic(true);
    race(vector(0), side);
    expect_error("race", "race", "deterministic refuses a race that would stand");
    optrace_scope warn = optrace_enter_race_policy(OPTRACE_RACES_WARN);
    race(vector(0), side);
    expect_error("race", "race", "whichever scope comes first");
    optrace_scope free_again = optrace_enter_deterministic(false);
    expect(optrace_state("race_policy") == OPTRACE_RACES_WARN,
           "turning it off brings the policy back");
    optrace_exit(free_again);
    optrace_exit(warn);
    optrace_tensor noise = optrace_randn(OPTRACE_F32, SHAPE(1 << 20), optrace_scalar_int(1));
    float first, sum;
    bool is_same = optrace_read(optrace_sum(noise, 0), &first, sizeof first) == OPTRACE_OK;
    for (int i = 0; i < 10; i++)
        is_same &=
            optrace_read(optrace_sum(noise, 0), &sum, sizeof sum) == OPTRACE_OK && sum == first;
    expect(is_same, "a long sum is the same each time");
    optrace_exit(scope);
    optrace_exit(off);
}

static void scribble(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_fill(in[0].tensor, 1);
    optrace_fill(in[0].tensor, 2);
    optrace_scope preserve = optrace_enter_preserve_version(in[1].tensor);
    optrace_fill(in[1].tensor, 3);
    optrace_exit(preserve);
    out[0].tensor = optrace_zeros(OPTRACE_F32, SHAPE(LENGTH));
    optrace_fill(out[0].tensor, 4);
}

static void test_versions(void)
{
    optrace_tensor t = optrace_zeros(OPTRACE_F32, SHAPE(LENGTH)),
                   part = optrace_narrow(t, 0, 0, 16);
    bool is_right = optrace_version_counter(t) == 0;
    put(part, 1);
    optrace_copy(t, optrace_add(t, t));
    optrace_copy(t, part);
    expect(took_error("shape_mismatch") && is_right && optrace_version_counter(t) == 2 &&
               optrace_version_counter(part) == 2,
           "each write through any view counts, and a failed one does not");
    optrace_scope scopes[] = {optrace_enter_inference(true), optrace_enter_null()};
    put(t, 3);
    optrace_exit(scopes[1]);
    optrace_exit(scopes[0]);
    optrace_scope scope = optrace_enter_fake();
    put(t, 4);
    optrace_exit(scope);
    expect(holds(t, 3) && optrace_version_counter(t) == 2, "inference and fake scopes count none");
    scope = optrace_enter_preserve_version(part);
    put(t, 5);
    is_right = optrace_version_counter(t) == 3;
    optrace_free(part);
    optrace_exit(scope);
    expect(is_right && optrace_version_counter(t) == 2, "preserve_version puts the counter back");

    optrace_function f = compile_skipping("scribble", scribble, 2, 1);
    optrace_value in[] = {TENSOR(t), TENSOR(vector(0))}, out;
    for (int i = 0; i < 4 * TIERS; i++) {
        scope = i % 2 ? optrace_enter_inference(true) : optrace_enter_null();
        optrace_call(f, in, &out, NULL, 0);
        optrace_exit(scope);
        is_right &= optrace_version_counter(t) == 4 + i / 2 * 2 &&
                    optrace_version_counter(in[1].tensor) == 1 &&
                    optrace_version_counter(out.tensor) == 1 - i % 2;
    }
    expect(is_right, "a function counts as its body would");
    optrace_free_function(f);
}

static void test_warnings(void)
{
    optrace_stream side = optrace_new_stream();
    bool is_right = true;
    for (int round = 0; round < 2; round++) {
        optrace_scope catching = optrace_enter_catch_warnings(),
                      label = optrace_enter_annotation("loader");
        optrace_scope inner = optrace_enter_annotation("refill"),
                      trace = optrace_enter_trace("racy");
        is_right &= optrace_warning_count() == 0;
        for (int i = 0; i < 3; i++)
            race(vector(0), side);
        is_right &= optrace_warning_count() == 1 && strstr(optrace_warning(0), "race") &&
                    strstr(optrace_warning(0), "in 'loader/refill'");
        optrace_exit(trace);
        optrace_exit(inner);
        optrace_exit(label);
        optrace_exit(catching);
    }
    expect(is_right, "each scope catches a race once, and the report shows the annotation");
    optrace_warning_count();
    expect_error("scope_order", "catch_warnings", "there is nothing to ask outside one");
    optrace_scope label = optrace_enter_annotation("layer 2");
    optrace_sum(vector(0), 3);
    optrace_exit(label);
    expect_error("bad_axis", "in 'layer 2'", "an error shows the annotation");
}

static int runs;

static void plus_one(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(1));
}

static void test_disable_tracing(void)
{
    optrace_function f = compile_skipping("plus_one", plus_one, 1, 1);
    optrace_value x = TENSOR(vector(0));
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("outer");
    plus_one(&x, &x, NULL);
    optrace_scope disabled = optrace_enter_disable_tracing(), inner = optrace_enter_trace("inner");
    for (int i = 0; i < 3; i++)
        optrace_call(f, &x, &x, NULL, 0);
    optrace_keep(x.tensor);
    bool is_right = counts_since(before).launches == 4 && runs == 4;
    optrace_exit(inner);
    optrace_exit(disabled);
    plus_one(&x, &x, NULL);
    plus_one(&x, &x, NULL);
    is_right &= counts_since(before).launches == 4;
    optrace_keep(x.tensor);
    optrace_exit(trace);
    expect(is_right && counts_since(before).launches == 5 && counts_since(before).breaks == 1 &&
               holds(x.tensor, 6),
           "with tracing disabled each call runs at once, and the trace goes on after");
    optrace_free_function(f);
}

static void note_change(const char *name, int64_t from, int64_t to, bool is_entering, void *user)
{
    char *log = user;
    sprintf(log + strlen(log), "%c%s:%d>%d", is_entering ? '+' : '-', name, (int)from, (int)to);
}

static void *ask_depth(void *answer)
{
    *(int64_t *)answer = optrace_state("depth");
    return NULL;
}

static void test_own_states(void)
{
    static char log[256];
    optrace_define_state("depth", 0, note_change, log);
    optrace_define_state("depth", 0, note_change, log);
    optrace_define_state("grad", 1, NULL, NULL);
    optrace_scope scopes[] = {optrace_enter_level("depth"), optrace_enter_state("grad", 0),
                              optrace_enter_level("depth")};
    int64_t elsewhere = -1;
    pthread_t thread;
    pthread_create(&thread, NULL, ask_depth, &elsewhere);
    pthread_join(thread, NULL);
    expect(optrace_state("depth") == 2 && optrace_state("grad") == 0 && elsewhere == 0,
           "states nest, on their own thread");
    optrace_state("missing");
    for (int i = LIST_LENGTH(scopes); i-- > 0;)
        optrace_exit(scopes[i]);
    expect_error("bad_argument", "'missing'", "an unknown state is an error");
    expect(optrace_state("depth") == 0 && optrace_state("grad") == 1 &&
               strcmp(log, "+depth:0>1+depth:1>2-depth:2>1-depth:1>0") == 0,
           "they are restored after an error, and the callback sees each change");
    optrace_define_state("grad", 0, NULL, NULL);
    expect_error("bad_argument", "differently", "a state has one definition");
    optrace_enter_state("autocast", 1);
    expect_error("bad_argument", "optrace_enter_autocast", "a built-in one has its own scope");
}

static void test_restoring(void)
{
    static const char *const names[] = {"autocast", "deterministic", "inference", "race_policy"};
    optrace_scope scopes[] = {optrace_enter_trace("all"), optrace_enter_autocast(true),
                              optrace_enter_deterministic(true), optrace_enter_inference(true),
                              optrace_enter_race_policy(OPTRACE_RACES_ERROR)};
    bool is_right = holds(vector(1), 1);
    for (int i = 0; i < LIST_LENGTH(names); i++)
        is_right &= optrace_state(names[i]) == 1;
    expect(is_right, "modes are still set after a graph break");
    optrace_rank((optrace_tensor){0});
    for (int i = LIST_LENGTH(scopes); i-- > 0;)
        optrace_exit(scopes[i]);
    is_right = took_error("null_handle");
    for (int i = 0; i < LIST_LENGTH(names); i++)
        is_right &= optrace_state(names[i]) == 0;
    expect(is_right, "and restored while an error is set");
}

int main(void)
{
    start_without_verifying();
    optrace_scope arena = optrace_enter_arena();
    test_autocast();
    test_deterministic();
    test_versions();
    test_warnings();
    test_disable_tracing();
    test_own_states();
    test_restoring();
    optrace_exit(arena);
    return tap_done();
}
