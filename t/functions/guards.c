/* For each kind of guard: changing that one thing gives the right value, and changing something
 * else gives a hit. */
#include "functions/support.h"

#include <string.h>

static int runs;

static bool ran(int times)
{
    int counted = runs;
    runs = 0;
    if (counted != times)
        tap_note("the body ran %d times, not %d", counted, times);
    return counted == times;
}

static void add(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_add(in[0].tensor, in[1].tensor);
}

static void test_tensors(void)
{
    optrace_function f = compile_skipping("add", add, 2, 1);
    optrace_tensor a = vector(1), b = vector(2);
    struct counts before = counts_now();
    bool is_right = gives(f, VALUES(TENSOR(a), TENSOR(b)), NULL, 0, 3);
    struct counts used = counts_since(before);
    expect(is_right && ran(1) && used.traces == 1 && used.hits == TIERS - 1 &&
               used.launches == TIERS,
           "a body runs once, and later calls are hits");
    expect(gives(f, VALUES(TENSOR(vector(5)), TENSOR(vector(6))), NULL, 0, 11) && ran(0),
           "new pointers are a hit");
    expect(gives(f, VALUES(TENSOR(a), NUMBER(4)), NULL, 0, 5) && ran(1),
           "a scalar in a tensor's place traces again");
    expect(gives(f, VALUES(TENSOR(a), NUMBER(7)), NULL, 0, 8) && ran(0),
           "a new scalar value is a hit");
    expect(gives(f, VALUES(TENSOR(a), TENSOR(optrace_scalar_int(2))), NULL, 0, 3) && ran(1),
           "an integer scalar traces again");
    expect(gives(f, VALUES(TENSOR(a), TENSOR(a)), NULL, 0, 2) && ran(1),
           "inputs that alias trace again");
    expect(gives(f, VALUES(TENSOR(b), TENSOR(b)), NULL, 0, 4) && ran(0),
           "others that alias alike are a hit");
    optrace_tensor whole = optrace_cast(vector(3), OPTRACE_I32);
    expect(gives(f, VALUES(TENSOR(a), TENSOR(whole)), NULL, 0, 4) && ran(1),
           "a new dtype traces again");
    optrace_tensor square = optrace_reshape(a, SHAPE(8, 8)),
                   other = optrace_reshape(b, SHAPE(8, 8));
    expect(gives(f, VALUES(TENSOR(square), TENSOR(other)), NULL, 0, 3) && ran(1),
           "a new rank traces again");
    optrace_free_function(f);
}

static void first_column(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_clone(optrace_select(in[0].tensor, 1, 0));
}

static void test_strides_and_offsets(void)
{
    optrace_function f = compile_skipping("column", first_column, 1, 1);
    optrace_tensor m = optrace_reshape(vector(1), SHAPE(8, 8));
    put(optrace_select(m, 0, 0), 2);
    optrace_tensor lower = optrace_narrow(m, 0, 1, 4), upper = optrace_narrow(m, 0, 4, 4);
    put(upper, 3);
    put(optrace_narrow(lower, 0, 0, 3), 3);
    expect(gives(f, VALUES(TENSOR(lower)), NULL, 0, 3) && ran(1), "a view is traced");
    put(upper, 4);
    expect(gives(f, VALUES(TENSOR(upper)), NULL, 0, 4) && ran(0), "a new offset is a hit");
    optrace_tensor turned = optrace_narrow(optrace_transpose(m, 0, 1), 0, 0, 4);
    expect(gives(f, VALUES(TENSOR(turned)), NULL, 0, 2) && ran(1), "new strides trace again");
    optrace_free_function(f);
}

static void first_row(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_clone(optrace_select(in[0].tensor, 0, 0));
}

static void test_repeated_rows(void)
{
    optrace_function f = compile_skipping("row", first_row, 1, 1);
    optrace_tensor whole = optrace_clone(optrace_narrow(vector(1), 0, 0, 16)), longer = vector(2);
    optrace_tensor part = optrace_narrow(longer, 0, 32, 16);
    put(part, 3);
    expect(gives(f, VALUES(TENSOR(optrace_expand(whole, SHAPE(4, 16)))), NULL, 0, 1) &&
               gives(f, VALUES(TENSOR(optrace_expand(part, SHAPE(4, 16)))), NULL, 0, 3),
           "an expanded view of all of a storage is told from one of a part");
    optrace_free_function(f);
}

static void shift(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    runs++;
    optrace_copy(in[0].tensor, optrace_add(in[1].tensor, optrace_scalar(100)));
}

static void test_overlaps(void)
{
    optrace_function f = compile_skipping("shift", shift, 2, 0);
    bool is_right = true;
    for (int round = 0; round < 5 * TIERS; round++) {
        float wanted[LENGTH], got[LENGTH], before[LENGTH];
        for (int i = 0; i < LENGTH; i++)
            wanted[i] = before[i] = (float)i;
        int to = 16 + round, from = to + (int[]){16, 1, 0, -1, -16}[round % 5];
        for (int i = 0; i < 16; i++)
            wanted[to + i] = before[from + i] + 100;
        optrace_tensor t = vector(0);
        optrace_write(t, before, sizeof before);
        optrace_call(
            f, VALUES(TENSOR(optrace_narrow(t, 0, to, 16)), TENSOR(optrace_narrow(t, 0, from, 16))),
            NULL, NULL, 0);
        optrace_read(t, got, sizeof got);
        for (int i = 0; i < LENGTH; i++)
            is_right &= got[i] == wanted[i];
    }
    expect(is_right && ran(1), "views of one storage are right however they overlap");
    optrace_free_function(f);
}

static void corrected(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_tensor rate =
        optrace_div(optrace_scalar(1), optrace_sub(optrace_scalar(1), in[1].tensor));
    out[0].tensor = optrace_add(in[0].tensor, optrace_clone(rate));
    out[1].tensor = optrace_mul(rate, in[1].tensor);
    out[2].tensor = optrace_scalar_int(7);
}

static void test_scalar_arithmetic(void)
{
    optrace_function f = compile_skipping("corrected", corrected, 2, 3);
    optrace_tensor x = vector(1);
    struct counts before = counts_now();
    bool is_right = true;
    for (int step = 1; step <= 8; step++) {
        double beta = 1 - 1.0 / (1 << step), scaled = 0;
        int64_t constant = 0;
        optrace_value out[3];
        optrace_call(f, VALUES(TENSOR(x), NUMBER(beta)), out, NULL, 0);
        optrace_read(out[1].tensor, &scaled, sizeof scaled);
        optrace_read(out[2].tensor, &constant, sizeof constant);
        is_right &= holds(out[0].tensor, (float)(1 + (1 << step))) && scaled == (1 << step) - 1 &&
                    constant == 7;
    }
    expect(is_right && ran(1) && counts_since(before).traces <= 1,
           "arithmetic on scalars is done again on each call, with no new trace");
    optrace_free_function(f);
}

static float offset = 1;
static optrace_tensor weights;

static void add_offsets(const optrace_value *in, optrace_value *out, const void *config)
{
    runs++;
    optrace_guard(&offset, sizeof offset);
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(offset + *(const float *)config));
}

static void test_host_memory(void)
{
    optrace_function f = compile_skipping("offsets", add_offsets, 1, 1);
    optrace_value x = TENSOR(vector(1));
    float *first = malloc(sizeof *first), ten = 10, twenty[2] = {20, 0};
    *first = 10;
    expect(gives(f, &x, first, sizeof *first, 12) && ran(1), "config reaches the body");
    free(first);
    expect(gives(f, &x, &ten, sizeof ten, 12) && ran(0), "equal config elsewhere is a hit");
    expect(gives(f, &x, twenty, sizeof *twenty, 22) && ran(1), "new config traces again");
    expect(gives(f, &x, twenty, sizeof twenty, 22) && ran(1), "so does longer config");
    offset = 2;
    expect(gives(f, &x, &ten, sizeof ten, 13) && ran(1),
           "guarded memory that changes traces again");
    offset = 1;
    expect(gives(f, &x, &ten, sizeof ten, 12) && ran(0), "and changing it back is a hit");
    optrace_free_function(f);
}

static void guard_config(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_guard(config, sizeof(float));
    add_offsets(in, out, config);
}

static const float *defaults;

static void guard_defaults(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_guard(defaults, sizeof *defaults);
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(*defaults + *(const float *)config));
}

static void guard_local(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    float local = offset;
    optrace_guard(&local, sizeof local);
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(local));
}

static void test_guards_always_hold(void)
{
    optrace_function f = compile_skipping("defaults", guard_defaults, 1, 1);
    optrace_value x = TENSOR(vector(0));
    float shared = 2, copies[] = {2, 2, 2};
    defaults = &shared;
    bool is_right = gives(f, &x, &shared, sizeof shared, 4);
    for (int i = 0; i < LIST_LENGTH(copies); i++) {
        shared = 5 + (float)i;
        is_right &= gives(f, &x, &copies[i], sizeof(float), shared + 2);
    }
    defaults = NULL;
    expect(is_right, "a guard holds for memory that was once the config");
    optrace_free_function(f);

    f = compile_skipping("config", guard_config, 1, 1);
    float *gone = malloc(sizeof *gone);
    *gone = 2;
    is_right = gives(f, &x, gone, sizeof *gone, 3);
    free(gone);
    for (int i = 0; i < LIST_LENGTH(copies); i++)
        is_right &= gives(f, &x, &copies[i], sizeof(float), 3);
    expect(is_right && ran(2), "a guard on the config itself moves with it, after a second trace");
    optrace_free_function(f);

    f = compile_skipping("local", guard_local, 1, 1);
    offset = 7;
    is_right = gives(f, &x, NULL, 0, 7);
    offset = 1;
    expect(is_right && gives(f, &x, NULL, 0, 1) && strstr(optrace_explain(f)->text, "local_guard"),
           "a guard on a local variable makes the body run");
    optrace_free_function(f);
}

static void add_weights(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_add(in[0].tensor, weights);
}

static void test_outside_objects(void)
{
    optrace_function f = compile_skipping("weights", add_weights, 1, 1);
    weights = vector(10);
    expect(gives(f, VALUES(TENSOR(weights)), NULL, 0, 20) && ran(1),
           "a tensor is both passed and used from outside");
    optrace_value x = TENSOR(vector(1));
    expect(gives(f, &x, NULL, 0, 11) && ran(1), "the two uses are told apart");
    put(weights, 30);
    expect(gives(f, &x, NULL, 0, 31) && ran(0), "new values in an outside tensor are a hit");
    bool is_right = true;
    for (int i = 0; i < 100; i++) {
        optrace_free(weights);
        weights = vector((float)i);
        is_right &= gives(f, &x, NULL, 0, (float)i + 1);
    }
    expect(is_right && ran(100) && optrace_explain(f)->variants == 1,
           "a freed outside tensor traces again, and its variant goes");
    optrace_free_function(f);
}

static void add_on(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    optrace_stream home = optrace_current_stream();
    bool is_same = optrace_stream_equal(in[1].stream, in[2].stream);
    optrace_wait_stream(in[1].stream, home);
    optrace_fork(home, in[1].stream);
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(is_same ? 1 : 2));
    optrace_record_event(in[3].event, in[1].stream);
    optrace_join(in[1].stream, home);
    optrace_wait_event(in[4].event, home);
    optrace_wait_stream(home, in[1].stream);
}

static void test_streams_and_events(void)
{
    optrace_function f = compile_skipping("add_on", add_on, 5, 1);
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    optrace_value x = TENSOR(vector(1)), s = STREAM(optrace_new_stream()),
                  t = STREAM(optrace_new_stream()), e = EVENT(optrace_new_event()),
                  d = EVENT(optrace_new_event());
    expect(gives(f, VALUES(x, s, t, e, d), NULL, 0, 3) && ran(1), "streams and events are inputs");
    struct counts before = counts_now();
    optrace_value u = STREAM(optrace_new_stream());
    expect(gives(f, VALUES(x, u, s, d, EVENT(optrace_new_event())), NULL, 0, 3) && ran(0),
           "new streams and events are a hit");
    optrace_wait_stream(u.stream, CURRENT);
    optrace_scope scope = optrace_enter_stream(u.stream);
    expect(gives(f, VALUES(x, s, t, e, d), NULL, 0, 3) && ran(0) && !counts_since(before).traces,
           "so is a new current stream");
    optrace_exit(scope);
    expect(gives(f, VALUES(x, s, s, e, d), NULL, 0, 2) && ran(1), "equal streams trace again");
    expect(gives(f, VALUES(x, STREAM(CURRENT), t, e, d), NULL, 0, 3) && ran(1),
           "so does one that is the current stream");
    expect(gives(f, VALUES(x, s, t, e, e), NULL, 0, 3) && ran(1), "so do equal events");
    optrace_exit(strict);
    optrace_free_function(f);
}

static optrace_stream kept_main;

static void compare_with_kept(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)config;
    out[0].tensor =
        optrace_full(OPTRACE_F32, SHAPE(LENGTH), optrace_stream_equal(CURRENT, kept_main));
}

static void test_kept_current_stream(void)
{
    kept_main = CURRENT;
    optrace_function f = compile_skipping("compare", compare_with_kept, 0, 1);
    bool is_right = gives(f, NULL, NULL, 0, 1);
    optrace_scope scope = optrace_enter_stream(optrace_new_stream());
    expect(gives(f, NULL, NULL, 0, 0) && is_right,
           "a kept handle of the current stream is not taken for whichever is current later");
    optrace_exit(scope);
    optrace_free_function(f);
}

static void keep_current(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)out, (void)config;
    runs++;
    kept_main = CURRENT;
}

static void test_stream_borrowed_in_body(void)
{
    optrace_function f = compile_skipping("borrow", keep_current, 0, 0);
    for (int tier = 0; tier < TIERS; tier++)
        optrace_call(f, NULL, NULL, NULL, 0);
    expect(ran(1) && optrace_stream_equal(kept_main, CURRENT),
           "the current stream's handle outlasts the body that has borrowed it");
    optrace_free_function(f);
}

static int note_count(const optrace_invocation *call)
{
    *(int64_t *)call->user = call->arguments[0].integer;
    return 0;
}

static void pass_double(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out;
    optrace_tensor twice = optrace_mul(in[0].tensor, optrace_scalar_int(2));
    optrace_launch(*(const optrace_kernel *)config, 0, NULL, 1, &twice);
}

static void test_narrow_parameter(void)
{
    int64_t seen = 0;
    optrace_kernel note = optrace_define_native_call("note(i32 count)", note_count, &seen);
    optrace_function f = compile_skipping("narrow", pass_double, 1, 0);
    bool is_right = true;
    for (int64_t i = 1; i <= TIERS; i++) {
        optrace_call(f, VALUES(TENSOR(optrace_scalar_int(i))), NULL, &note, sizeof note);
        is_right &= seen == 2 * i;
    }
    optrace_call(f, VALUES(TENSOR(optrace_scalar_int(1 << 30))), NULL, &note, sizeof note);
    expect_error("bad_argument", "cannot hold 2147483648", "a hit refuses what no i32 holds");
    expect(is_right && seen == 2L * TIERS, "and launches nothing");
    optrace_free_function(f);
    optrace_free_kernel(note);
}

static void by_phase(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    runs++;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar((double)optrace_state("phase")));
}

static void test_ambient_state(void)
{
    optrace_define_state("phase", 1, NULL, NULL);
    optrace_define_state("depth", 0, NULL, NULL);
    optrace_function f = compile_skipping("by_phase", by_phase, 1, 1);
    optrace_value x = TENSOR(vector(1));
    expect(gives(f, &x, NULL, 0, 2) && ran(1), "a body asks for a state");
    optrace_scope scope = optrace_enter_state("phase", 5);
    expect(gives(f, &x, NULL, 0, 6) && ran(1), "a new value of it traces again");
    optrace_exit(scope);
    struct counts before = counts_now();
    optrace_scope scopes[] = {optrace_enter_level("depth"),    optrace_enter_state("phase", 1),
                              optrace_enter_autocast(true),    optrace_enter_inference(true),
                              optrace_enter_annotation("new"), optrace_enter_null(),
                              optrace_enter_catch_warnings(),  optrace_enter_full_graph(true)};
    bool is_right = gives(f, &x, NULL, 0, 2);
    for (int i = LIST_LENGTH(scopes); i-- > 0;)
        optrace_exit(scopes[i]);
    expect(is_right && ran(0) && !counts_since(before).traces,
           "scopes that the body does not depend on are a hit");
    optrace_free_function(f);
}

static void product(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_cast(optrace_matmul(in[0].tensor, in[0].tensor), OPTRACE_F32);
}

static void test_autocast(void)
{
    optrace_function f = compile_skipping("product", product, 1, 1);
    float above_one = 1 + 0x1p-12F;
    optrace_value x = TENSOR(optrace_narrow(vector(above_one), 0, 0, 2));
    bool is_right = gives(f, &x, NULL, 0, 2 * (above_one * above_one));
    optrace_scope scope = optrace_enter_autocast(true);
    is_right &= gives(f, &x, NULL, 0, 2);
    optrace_exit(scope);
    expect(is_right && gives(f, &x, NULL, 0, 2 * (above_one * above_one)),
           "a function follows autocast");
    optrace_free_function(f);
}

static void racy(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_scope side = optrace_enter_stream(in[1].stream);
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(1));
    optrace_exit(side);
    optrace_wait_stream(CURRENT, in[1].stream);
}

static void test_race_policy(void)
{
    optrace_function f = compile_skipping("racy", racy, 2, 1);
    optrace_value in[] = {TENSOR(vector(0)), STREAM(optrace_new_stream())}, out;
    optrace_set_race_handler(ignore_race, NULL);
    struct counts before = counts_now();
    bool is_right = true;
    for (int i = 0; i < 2 * TIERS; i++) {
        put(in[0].tensor, (float)i);
        optrace_call(f, in, &out, NULL, 0);
        is_right &= holds(out.tensor, (float)i + 1);
    }
    expect(is_right && counts_since(before).races == 2L * TIERS,
           "a race at a function's border is found and repaired on every call");
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    for (int i = 0; i < 2 * TIERS; i++) {
        put(in[0].tensor, 0);
        optrace_call(f, in, &out, NULL, 0);
        is_right &= took_error("race") && !out.tensor.id;
    }
    optrace_exit(strict);
    expect(is_right, "and refused on every call under the policy `error`");
    optrace_set_race_handler(NULL, NULL);
    optrace_free_function(f);
}

static void racy_within(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_value between[] = {TENSOR(optrace_add(in[0].tensor, optrace_scalar(1))), in[1]};
    racy(between, out, config);
}

static void count_described(const optrace_race *race, void *count)
{
    *(int *)count += strcmp(race->indices, "elements 0 to 63") == 0;
}

static void test_race_within(void)
{
    optrace_function f = compile_skipping("racy_within", racy_within, 2, 1);
    int described = 0;
    optrace_set_race_handler(count_described, &described);
    expect(gives(f, VALUES(TENSOR(vector(0)), STREAM(optrace_new_stream())), NULL, 0, 2) &&
               described == TIERS,
           "a race on a temporary is reported alike on every call");
    optrace_set_race_handler(NULL, NULL);
    optrace_free_function(f);
}

static void test_limit(void)
{
    optrace_function f = compile_skipping("many", add_offsets, 1, 1);
    optrace_value x = TENSOR(vector(0));
    optrace_scope catching = optrace_enter_catch_warnings();
    bool is_right = true;
    for (int i = 0; i < 40; i++) {
        float config = (float)i;
        is_right &= gives(f, &x, &config, sizeof config, config + 1);
    }
    expect(is_right && ran(32 + 8 * TIERS) && optrace_warning_count() == 1 &&
               strstr(optrace_warning(0), "'many'") && strstr(optrace_warning(0), "config"),
           "past the limit of variants a function warns once, and runs its body each time");
    optrace_exit(catching);
    expect(gives(f, &x, &(float){3}, sizeof(float), 4) && ran(0), "its variants still serve");
    optrace_free_function(f);
}

int main(void)
{
    start_without_verifying();
    optrace_scope arena = optrace_enter_arena();
    test_tensors();
    test_strides_and_offsets();
    test_repeated_rows();
    test_overlaps();
    test_scalar_arithmetic();
    test_host_memory();
    test_guards_always_hold();
    test_outside_objects();
    test_streams_and_events();
    test_kept_current_stream();
    test_stream_borrowed_in_body();
    test_narrow_parameter();
    test_ambient_state();
    test_autocast();
    test_race_policy();
    test_race_within();
    test_limit();
    optrace_exit(arena);
    return tap_done();
}
