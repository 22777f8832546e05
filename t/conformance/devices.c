/* The default device beside each other one: a second of its own back end, and one of the other. */
#include "conformance/hold.h"
#include "conformance/support.h"
#include "support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *home, *other;

static bool is_on(optrace_tensor t, const char *device)
{
    const char *found = optrace_device_of(t);
    return found && strcmp(found, device) == 0;
}

static optrace_tensor vector_on(const char *device, float value)
{
    optrace_scope scope = optrace_enter_device(device);
    optrace_tensor t = vector(value);
    optrace_exit(scope);
    return t;
}

static optrace_stream stream_on(const char *device, optrace_stream (*get)(void))
{
    optrace_scope scope = optrace_enter_device(device);
    optrace_stream stream = get();
    optrace_exit(scope);
    return stream;
}

static void test_names(void)
{
    optrace_stream main_stream = CURRENT;
    expect(optrace_stream_equal(stream_on(home, optrace_current_stream), main_stream),
           "the default device is the same one under its id");
    optrace_enter_device("opencl:99");
    expect_error("no_device", "'opencl:99'", "a device that is not there is refused");
    optrace_enter_device("gpu0");
    expect_error("bad_argument", ":N", "so is a malformed id");
    optrace_device_count("metal");
    expect_error("bad_argument", "'metal'", "and an unknown back end");

    optrace_scope fake = optrace_enter_fake();
    optrace_tensor here = vector(1), there = vector_on("opencl:98", 1);
    bool follows = is_on(optrace_neg(there), "opencl:98");
    optrace_add(here, there);
    optrace_exit(fake);
    expect(took_error("mixed_devices") && follows,
           "a fake scope checks devices that are not there");
}

static void test_current_streams(void)
{
    optrace_stream here = optrace_new_stream(), there = stream_on(other, optrace_new_stream);
    optrace_stream others_main = stream_on(other, optrace_current_stream);
    optrace_scope outer = optrace_enter_stream(here);
    optrace_scope inner = optrace_enter_stream(there);
    expect(strcmp(optrace_current_device(), other) == 0 && is_on(vector(0), other) &&
               strncmp(optrace_device_name(), other, strlen(other)) == 0,
           "%s: making a stream current makes its device current", other);
    bool kept = optrace_stream_equal(stream_on(home, optrace_current_stream), here);
    optrace_exit(inner);
    expect(kept && optrace_stream_equal(stream_on(other, optrace_current_stream), others_main) &&
               strcmp(optrace_current_device(), home) == 0,
           "%s: each device has its own stack of streams", other);
    optrace_exit(outer);
}

static void test_placement(void)
{
    optrace_tensor here = vector(1), there = vector_on(other, 2);
    struct counts before = counts_now();
    optrace_tensor sum = optrace_add(there, there);
    optrace_tensor half = optrace_narrow(there, 0, 0, LENGTH / 2);
    optrace_tensor joined = optrace_cat(2, (optrace_tensor[]){half, half}, 0);
    expect(is_on(sum, other) && holds(sum, 4) && is_on(joined, other) && holds(joined, 2) &&
               strcmp(optrace_current_device(), home) == 0 && !counts_since(before).races,
           "%s: ops run on their tensors' device, on its current stream", other);
    char text[128];
    snprintf(text, sizeof text, "'a' is on %s, but 'b' is on %s", home, other);
    optrace_add(here, there);
    expect_error("mixed_devices", text, "tensors of two devices are refused by name");
    optrace_cat(3, (optrace_tensor[]){there, there, here}, 0);
    expect_error("mixed_devices", "[2]' is on", "and by position in a list");
    optrace_event start = optrace_new_timing_event(), end = optrace_new_timing_event();
    optrace_record_event(start, CURRENT);
    optrace_record_event(end, stream_on(other, optrace_current_stream));
    optrace_elapsed_ms(start, end);
    expect_error("bad_argument", other, "there is no time between events of two devices");
}

static void test_copied_views(void)
{
    int32_t values[2][3] = {{1, 2, 3}, {4, 5, 6}};
    float found[2][3][4];
    optrace_tensor src = optrace_empty(OPTRACE_I32, SHAPE(2, 3));
    optrace_write(src, values, sizeof values);
    optrace_scope scope = optrace_enter_device(other);
    optrace_tensor dst = optrace_zeros(OPTRACE_F32, SHAPE(2, 3, 4));
    optrace_exit(scope);
    optrace_copy(optrace_slice(dst, 2, 1, 4, 2), optrace_transpose(src, 0, 1));
    optrace_copy(optrace_narrow(dst, 0, 0, 0),
                 optrace_reshape(optrace_narrow(src, 1, 0, 0), SHAPE(0, 1, 1)));
    bool right = optrace_read(dst, found, sizeof found) == OPTRACE_OK;
    for (int i = 0; right && i < 2 * 3 * 4; i++) {
        int row = i / 4 % 3, column = i % 4;
        int32_t wanted = column % 2 ? values[column / 2][row] : 0;
        right = found[i / 12][row][column] == (float)wanted;
    }
    expect(right, "%s: a copy across packs, converts, broadcasts and scatters", other);
}

static void test_large_copy(void)
{
    enum { COUNT = 2500001 };
    static int32_t values[COUNT];
    for (int32_t i = 0; i < COUNT; i++)
        values[i] = i;
    optrace_tensor src = optrace_empty(OPTRACE_I32, SHAPE(COUNT));
    optrace_write(src, values, COUNT * sizeof *values);
    optrace_tensor there = optrace_to_device(optrace_narrow(src, 0, 1, COUNT - 1), other);
    optrace_tensor back = optrace_to_device(there, home);
    bool right = optrace_read(back, values, (COUNT - 1) * sizeof *values) == OPTRACE_OK;
    for (int32_t i = 0; right && i < COUNT - 1; i++)
        right = values[i] == i + 1;
    expect(right && is_on(there, other) && is_on(back, home), "%s: 10 MB go there and back", other);
}

struct relay {
    optrace_stream side, there;
    optrace_event ready;
    optrace_tensor x, y;
    bool waits;
};

/* The only order between the write and the send leads through the other device. */
static void relay_phase(int phase, const void *program)
{
    const struct relay *relay = program;
    if (phase == 0) {
        put_on(relay->side, relay->x, 7);
        optrace_record_event(relay->ready, relay->side);
    } else if (phase == 1 && relay->waits) {
        optrace_wait_event(relay->ready, relay->there);
        optrace_wait_stream(CURRENT, relay->there);
    } else if (phase == 2) {
        optrace_copy(relay->y, relay->x);
    }
}

static void test_relay(bool waits)
{
    struct relay relay = {optrace_new_stream(), stream_on(other, optrace_new_stream),
                          optrace_new_event(),  vector(0),
                          vector_on(other, 0),  waits};
    optrace_stream others_main = stream_on(other, optrace_current_stream);
    bool passed = true;
    for (int form = 0; form < FORMS; form++) {
        put(relay.x, 0);
        put(relay.y, 0);
        optrace_device_synchronize();
        struct counts before = counts_now();
        struct backend_gate *gate = hold(relay.side);
        run_in_form(form, relay_phase, &relay);
        bool is_held = !optrace_stream_query(others_main);
        let_go(gate);
        if (!is_held || !holds(relay.y, 7) || counts_since(before).races != !waits) {
            tap_note("in the form %s", form_name(form));
            passed = false;
        }
    }
    expect(passed, "%s: %s, and the host never waits", other,
           waits ? "order passes through another device" : "a racing copy across is repaired");
}

static void step_on_both(optrace_tensor here, optrace_tensor there)
{
    optrace_tensor doubled = optrace_add(here, here);
    optrace_tensor tripled = optrace_add(there, there);
    doubled = optrace_add(doubled, here);
    tripled = optrace_add(tripled, there);
    optrace_copy(here, optrace_to_device(tripled, home));
    optrace_copy(there, doubled);
}

static void test_trace(void)
{
    optrace_tensor here = vector(1), there = vector_on(other, 2);
    struct counts before = counts_now();
    for (int step = 0; step < 3; step++) {
        optrace_scope trace = optrace_enter_trace("both");
        step_on_both(here, there);
        optrace_exit(trace);
    }
    struct counts used = counts_since(before);
    expect(holds(here, 54) && holds(there, 27) && used.traces == 1 && used.hits == 2 &&
               !used.breaks && !used.races && used.launches <= 9,
           "%s: a trace over two devices is one fused and cached plan", other);
    optrace_scope trace = optrace_enter_trace("fails");
    step_on_both(here, there);
    optrace_add(here, there);
    optrace_exit(trace);
    expect(took_error("mixed_devices") && holds(here, 54) && holds(there, 27),
           "%s: one that fails runs on neither", other);
}

static void both_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    step_on_both(in[0].tensor, in[1].tensor);
}

/* A function that kept the stream it was traced with would race with the writes. */
static void test_function(void)
{
    optrace_function both = optrace_compile("both", both_body, 2, 0);
    optrace_set_skip_body(both, true);
    struct counts before = counts_now();
    bool passed = true;
    for (int call = 0; call < 6; call++) {
        optrace_scope far_stream = optrace_enter_stream(stream_on(other, optrace_new_stream));
        optrace_value in[] = {{.tensor = {0}}, {.tensor = vector((float)call)}};
        optrace_scope at_home = optrace_enter_device(home);
        in[0].tensor = vector(10);
        optrace_call(both, in, NULL, NULL, 0);
        passed &= holds(in[0].tensor, (float)(3 * call)) && holds(in[1].tensor, 30);
        optrace_exit(at_home);
        optrace_exit(far_stream);
    }
    struct counts used = counts_since(before);
    optrace_free_function(both);
    expect(passed && used.traces <= 1 && !used.races,
           "%s: a compiled function runs on each device's current stream", other);
}

static int add_one(const optrace_invocation *call)
{
    for (int i = 0; i < LENGTH; i++)
        ((float *)call->arguments[0].data)[i] = ((const float *)call->arguments[1].data)[i] + 1;
    return 0;
}

static void test_host_tensors(void)
{
    optrace_tensor staging = optrace_empty_host(OPTRACE_F32, SHAPE(LENGTH));
    optrace_tensor there = vector_on(other, 0);
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    put(staging, 8);
    optrace_copy(there, staging);
    put(staging, 7);
    bool arrived = holds(there, 8);
    put(there, 9);
    optrace_copy(staging, there);
    expect(arrived && holds(staging, 9),
           "%s: it exchanges data with another's host tensor, with no race", other);

    optrace_kernel step = optrace_define_host_function("step(out f32 y, in f32 x)", add_one, NULL);
    optrace_scope on_other = optrace_enter_stream(stream_on(other, optrace_new_stream));
    optrace_tensor own = optrace_empty_host(OPTRACE_F32, SHAPE(LENGTH));
    optrace_copy(staging, there);
    optrace_launch(step, 0, NULL, 2, (optrace_tensor[]){staging, staging});
    optrace_launch(step, 0, NULL, 2, (optrace_tensor[]){own, staging});
    optrace_copy(there, own);
    expect(holds(there, 11) && holds(staging, 10),
           "%s: a host function runs on the current stream, whoever's host tensors it takes",
           other);
    optrace_exit(on_other);
    optrace_exit(strict);
    optrace_free_kernel(step);
}

enum { TENSORS = 4, STREAMS = 4, MODULUS = 1000 };

/* Each tensor has two halves, and each half one value. Even indices are on the default device. */
struct world {
    optrace_tensor halves[TENSORS][2];
    float values[TENSORS][2];
    optrace_stream streams[STREAMS];
    optrace_event event;
    uint64_t random;
};

static int draw(struct world *world, int bound)
{
    return (int)random_between(&world->random, 0, bound - 1);
}

static void make_random_call(struct world *world)
{
    int to = draw(world, TENSORS), from = draw(world, TENSORS);
    int half = draw(world, 2), from_half = draw(world, 2);
    optrace_tensor dst = world->halves[to][half], src = world->halves[from][from_half];
    optrace_stream stream = world->streams[draw(world, STREAMS)];
    optrace_scope first = optrace_enter_stream(world->streams[draw(world, STREAMS)]);
    optrace_scope second = optrace_enter_stream(stream);
    switch (draw(world, 8)) {
    case 0:
    case 1:
        put(dst, world->values[to][half] = (float)draw(world, MODULUS));
        break;
    case 2:
        optrace_record_event(world->event, stream);
        break;
    case 3:
        optrace_wait_event(world->event, stream);
        break;
    case 4:
        optrace_wait_stream(stream, world->streams[draw(world, STREAMS)]);
        break;
    default: {
        /* Through a temporary on the far side, so that no kernel is needed. */
        const char *far = to % 2 ? home : other;
        optrace_tensor between = from % 2 == to % 2 ? optrace_to_device(src, far) : src;
        optrace_copy(dst, between);
        if (between.id != src.id)
            optrace_free(between);
        world->values[to][half] = world->values[from][from_half];
    }
    }
    optrace_exit(second);
    optrace_exit(first);
}

static void test_random_programs(void)
{
    enum { PROGRAMS = 150, CALLS = 24 };
    struct world world = {.event = optrace_new_event(), .random = 6};
    for (int i = 0; i < STREAMS; i++)
        world.streams[i] = stream_on(i % 2 ? other : home, optrace_new_stream);
    for (int i = 0; i < TENSORS; i++) {
        optrace_tensor whole = vector_on(i % 2 ? other : home, 0);
        for (int half = 0; half < 2; half++)
            world.halves[i][half] = optrace_narrow(whole, 0, half * LENGTH / 2, LENGTH / 2);
    }
    struct counts before = counts_now();
    int wrong = 0;
    for (int program = 0; program < PROGRAMS; program++) {
        struct backend_gate *gate = hold(world.streams[draw(&world, 2) ? 2 : 0]);
        optrace_scope scope = program % 2 ? optrace_enter_trace("random") : optrace_enter_arena();
        for (int call = 0; call < CALLS; call++)
            make_random_call(&world);
        optrace_exit(scope);
        let_go(gate);
        for (int i = 0; i < 2 * TENSORS; i++)
            wrong += !holds(world.halves[i / 2][i % 2], world.values[i / 2][i % 2]);
    }
    expect(!wrong && counts_since(before).races > PROGRAMS,
           "%s: racy random programs over both devices compute what they would in order", other);
}

static void test_tangents(void)
{
    optrace_scope dual = optrace_enter_dual();
    optrace_tensor x = optrace_make_dual(vector_on(other, 3), vector_on(other, 2));
    optrace_tensor tangent = optrace_tangent(x), none = optrace_tangent(vector_on(other, 3));
    expect(holds(tangent, 2) && is_on(tangent, other) && holds(none, 0) && is_on(none, other),
           "%s: a tangent is on its tensor's device", other);
    optrace_exit(dual);
}

static void test_beside(const char *device)
{
    other = device;
    optrace_scope arena = optrace_enter_arena();
    test_current_streams();
    test_placement();
    test_copied_views();
    test_large_copy();
    test_relay(true);
    test_relay(false);
    test_trace();
    test_function();
    test_host_tensors();
    test_tangents();
    test_random_programs();
    optrace_exit(arena);
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    setenv("STANDIN_CUDA_DEVICES", "2", 0);
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    home = optrace_current_device();
    optrace_scope arena = optrace_enter_arena();
    if (optrace_device_count("opencl"))
        test_names();
    optrace_exit(arena);
    static const char *const backends[] = {"opencl", "cuda"};
    for (int i = 0; i < LIST_LENGTH(backends); i++) {
        char id[32];
        int ordinal = optrace_device_count(backends[i]);
        do
            snprintf(id, sizeof id, "%s:%d", backends[i], --ordinal);
        while (strcmp(id, home) == 0);
        if (ordinal >= 0)
            test_beside(id);
        else
            tap_skip("a back end has no further device");
    }
    optrace_empty_cache();
    expect(optrace_counter("held_bytes") == 0, "no device is left holding memory");
    return tap_done();
}
