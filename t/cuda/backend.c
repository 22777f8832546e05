/* What only the CUDA back end does: graphs, cuBLAS, staging, peers, times and sticky errors.
 * Results are checked on any CUDA device; the driver's calls are counted on the stand-in alone. */
#include "conformance/hold.h"
#include "conformance/support.h"
#include "cuda/driver.h"
#include "runtime/allocator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 20, BRANCHES = 3 };

static void add_to(optrace_tensor t, optrace_tensor from, double amount)
{
    optrace_copy(t, optrace_add(from, optrace_scalar(amount)));
}

static struct {
    optrace_stream streams[BRANCHES];
    optrace_event forked, done[BRANCHES];
    optrace_tensor parts[BRANCHES];
} fan;

/* x += amount; then part += x on each branch; then total = the sum of the parts. */
static void fan_out(optrace_tensor x, optrace_tensor total, double amount)
{
    optrace_scope trace = optrace_enter_trace("fan");
    add_to(x, x, amount);
    optrace_record_event(fan.forked, CURRENT);
    for (int q = 0; q < BRANCHES; q++) {
        optrace_scope branch = optrace_enter_stream(fan.streams[q]);
        optrace_wait_event(fan.forked, CURRENT);
        optrace_copy(fan.parts[q], optrace_add(fan.parts[q], x));
        optrace_record_event(fan.done[q], CURRENT);
        optrace_exit(branch);
    }
    for (int q = 0; q < BRANCHES; q++)
        optrace_wait_event(fan.done[q], CURRENT);
    optrace_copy(total, optrace_add(optrace_add(fan.parts[0], fan.parts[1]), fan.parts[2]));
    optrace_exit(trace);
}

static void reset_fan(optrace_tensor x)
{
    put(x, 0);
    for (int q = 0; q < BRANCHES; q++)
        put(fan.parts[q], 0);
    optrace_device_synchronize();
    forget_tallies();
}

static void test_replay(optrace_tensor x, optrace_tensor total)
{
    reset_fan(x);
    for (int round = 0; round < 3; round++)
        fan_out(x, total, 1);
    expect_tally(TALLY_GRAPHS_MADE, 1, "a plan that runs again becomes one graph");
    expect_tally(TALLY_GRAPH_EDGES, (int64_t)2 * BRANCHES + 1, "its branches are not ordered");

    reset_fan(x);
    fan_out(x, total, 1);
    forget_tallies();
    struct counts before = counts_now();
    for (int round = 1; round < ROUNDS; round++)
        fan_out(x, total, 1);
    expect_tally(TALLY_GRAPH_LAUNCHES, ROUNDS - 1, "a replay is one launch");
    expect_tally(TALLY_KERNEL_LAUNCHES, 0, "and no kernel is launched alone");
    expect_tally(TALLY_NODE_UPDATES, 0, "the same arguments update no node");
    expect_tally(TALLY_RECORDS_AND_WAITS, ROUNDS - 1, "its forks and joins cost one record");
    expect(counts_since(before).launches == (int64_t)(ROUNDS - 1) * (BRANCHES + 2),
           "its kernels are counted");
    expect(holds(total, 0.5F * BRANCHES * ROUNDS * (ROUNDS + 1)), "the replays add up");

    optrace_tensor other = vector(0);
    reset_fan(x);
    fan_out(x, total, 2);
    fan_out(x, other, 2);
    expect(holds(total, 2 * BRANCHES) && holds(other, 6 * BRANCHES),
           "queued replays keep their own scalars and pointers");
    expect_tally(TALLY_NODE_UPDATES, 2, "each change updates one node");
    expect_tally(TALLY_GRAPHS_MADE, 0, "and makes no graph");
}

static void test_replay_and_outside_work(optrace_tensor x, optrace_tensor total)
{
    optrace_stream outside = optrace_new_stream();
    bool after_earlier = true, before_later = true, events_hold = true;
    for (int round = 1; round <= ROUNDS; round++) {
        reset_fan(x);
        put_on(fan.streams[1], fan.parts[1], 100);
        fan_out(x, total, round);
        after_earlier &= holds(total, (float)(100 + BRANCHES * round));
        reset_fan(x);
        fan_out(x, total, round);
        before_later &= holds_on(fan.streams[2], fan.parts[2], (float)round);
        reset_fan(x);
        fan_out(x, total, round);
        optrace_wait_event(fan.done[0], outside);
        events_hold &= holds_on(outside, fan.parts[0], (float)round);
    }
    expect(after_earlier, "a graph comes after its branches' earlier work");
    expect(before_later, "its branches' later work comes after it");
    expect(events_hold, "an event that it records can be awaited outside");

    optrace_event untimed = fan.done[0];
    fan.done[0] = optrace_new_timing_event();
    reset_fan(x);
    for (int round = 0; round < 3; round++)
        fan_out(x, total, 1);
    expect_tally(TALLY_GRAPH_LAUNCHES, 0, "a plan that times a branch runs step by step");
    fan.done[0] = untimed;
}

static void test_graphs(void)
{
    fan.forked = optrace_new_event();
    for (int q = 0; q < BRANCHES; q++) {
        fan.streams[q] = optrace_new_stream();
        fan.done[q] = optrace_new_event();
        fan.parts[q] = vector(0);
    }
    optrace_tensor x = vector(0), total = vector(0);
    test_replay(x, total);
    test_replay_and_outside_work(x, total);
}

enum { BATCHES = 2, SIDE = 96, ROWS = 40, DEPTH = 33, COLUMNS = 37 };

/* A view of small whole numbers, so that every product is exact. */
static optrace_tensor matrices(optrace_dtype dtype, int64_t rows, int64_t columns, int form)
{
    static float data[BATCHES * SIDE * SIDE];
    for (int i = 0; i < LIST_LENGTH(data); i++)
        data[i] = (float)(((int64_t)i * i + rows) % 11 - 5);
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(BATCHES, SIDE, SIDE));
    optrace_write(t, data, sizeof data);
    t = optrace_cast(t, dtype);
    if (form == 1)
        t = optrace_transpose(t, 1, 2);
    if (form == 2)
        t = optrace_narrow(t, 0, 1, 1);
    if (form == 3)
        t = optrace_slice(t, 2, 0, SIDE, 2);
    return optrace_narrow(optrace_narrow(t, 1, 3, rows), 2, 1, columns);
}

static bool multiplies_exactly(optrace_dtype dtype, int a_form, int b_form)
{
    static double a[BATCHES][ROWS][DEPTH], b[BATCHES][DEPTH][COLUMNS], c[BATCHES][ROWS][COLUMNS];
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor left =
        optrace_expand(matrices(dtype, ROWS, DEPTH, a_form), SHAPE(BATCHES, ROWS, DEPTH));
    optrace_tensor right =
        optrace_expand(matrices(dtype, DEPTH, COLUMNS, b_form), SHAPE(BATCHES, DEPTH, COLUMNS));
    optrace_read(optrace_cast(left, OPTRACE_F64), a, sizeof a);
    optrace_read(optrace_cast(right, OPTRACE_F64), b, sizeof b);
    optrace_read(optrace_cast(optrace_matmul(left, right), OPTRACE_F64), c, sizeof c);
    optrace_exit(arena);
    bool exact = true;
    for (int i = 0; i < BATCHES * ROWS * COLUMNS; i++) {
        int batch = i / (ROWS * COLUMNS), row = i / COLUMNS % ROWS, column = i % COLUMNS;
        double sum = 0;
        for (int k = 0; k < DEPTH; k++)
            sum += a[batch][row][k] * b[batch][k][column];
        /* bf16 keeps 8 bits. */
        double unit = dtype == OPTRACE_BF16 && fabs(sum) > 256 ? ldexp(1, ilogb(sum) - 7) : 1;
        exact &= c[batch][row][column] == rint(sum / unit) * unit;
    }
    return exact;
}

/* Of ones, each cast to f32 in the product's trace. */
static bool multiplies_cast(optrace_dtype left, optrace_dtype right, int64_t rows)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor a = optrace_ones(left, SHAPE(rows, 4099)),
                   b = optrace_ones(right, SHAPE(32, 4099));
    optrace_scope trace = optrace_enter_trace("cast");
    b = optrace_transpose(optrace_cast(optrace_narrow(b, 0, 7, 16), OPTRACE_F32), 0, 1);
    optrace_tensor c = optrace_keep(optrace_matmul(optrace_cast(a, OPTRACE_F32), b));
    optrace_exit(trace);
    float least = 0;
    optrace_read(optrace_amin(optrace_flatten(c), 0), &least, sizeof least);
    optrace_exit(arena);
    return least == 4099;
}

static void test_products(void)
{
    forget_tallies();
    bool exact = true;
    for (int form = 0; form < 9; form++)
        exact &= multiplies_exactly(OPTRACE_F32, form / 3, form % 3) &&
                 multiplies_exactly(OPTRACE_F64, form / 3, form % 3) &&
                 multiplies_exactly(OPTRACE_F16, form / 3, form % 3) &&
                 multiplies_exactly(OPTRACE_BF16, form / 3, form % 3);
    expect(exact, "products of padded, transposed and shared matrices are exact");
    bool (*load_cublas)(void) = ot_default_runtime.device->target.load_library_matmul;
    expect_tally(TALLY_PRODUCTS, load_cublas && load_cublas() ? 36 : 0, "cuBLAS does them");
    expect(multiplies_exactly(OPTRACE_F32, 3, 0) && multiplies_exactly(OPTRACE_I32, 0, 1),
           "so are products of every other column, and of integers");
    expect_tally(TALLY_PRODUCTS, 0, "our kernel does those");

    expect(multiplies_cast(OPTRACE_F16, OPTRACE_F16, 16), "f16 that is cast has its sums in f32");
    expect_tally(TALLY_PRODUCTS, load_cublas && load_cublas(), "cuBLAS reads it as it is stored");
    expect(multiplies_cast(OPTRACE_BF16, OPTRACE_BF16, 4) &&
               multiplies_cast(OPTRACE_F32, OPTRACE_I8, 16),
           "so have few rows, and weights of 8 bits");
    expect_tally(TALLY_PRODUCTS, 0, "our kernel does those too");

    /* TF32 keeps 11 bits, and would drop the fraction. */
    float results[SIDE * SIDE];
    optrace_tensor a = optrace_empty(OPTRACE_F32, SHAPE(SIDE, SIDE));
    optrace_tensor ones = optrace_empty(OPTRACE_F32, SHAPE(SIDE, SIDE));
    optrace_fill(a, 1 + 0x1p-14);
    optrace_fill(ones, 1);
    optrace_read(optrace_matmul(a, ones), results, sizeof results);
    expect(results[0] == SIDE * (1 + 0x1p-14F), "a product keeps f32's precision");
}

static bool survives_round_trip(int64_t count)
{
    size_t bytes = (size_t)count * sizeof(int32_t);
    int32_t *data = malloc(bytes);
    for (int32_t i = 0; data && i < count; i++)
        data[i] = i;
    optrace_tensor whole = optrace_empty(OPTRACE_I32, SHAPE(count + 1));
    optrace_tensor t = optrace_narrow(whole, 0, 1, count);
    bool same = data && optrace_write(t, data, bytes) == OPTRACE_OK &&
                optrace_read(t, memset(data, 0, bytes), bytes) == OPTRACE_OK;
    for (int32_t i = 0; same && i < count; i++)
        same = data[i] == i;
    free(data);
    optrace_free(t);
    optrace_free(whole);
    return same;
}

static void test_transfers(void)
{
    const int64_t piece = 1 << 20;
    forget_tallies();
    expect(survives_round_trip(piece) && survives_round_trip(2 * piece) &&
               survives_round_trip(3 * piece + 1),
           "transfers of several staging buffers arrive whole");
    expect(survives_round_trip(70 * piece), "so does one of more than may be pinned");
    expect_tally(TALLY_BLOCKING_COPIES, 0, "no copy touches pageable memory");
}

static void test_memory(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_tensor from = vector(7), to = vector(0);
    optrace_copy(to, from);
    put(to, 0);
    optrace_device_synchronize();
    struct backend_gate *gate = hold(side);
    optrace_scope scope = optrace_enter_stream(side);
    optrace_copy(to, from);
    optrace_exit(scope);
    optrace_free(from);
    optrace_empty_cache();
    bool went_on = holds(vector(9), 9);
    let_go(gate);
    expect(went_on && holds_on(side, to, 7),
           "memory is released and taken while a held stream still needs it");
}

static void test_modules(void)
{
    static const char source[] = "#define KERNEL(size) extern \"C\" __global__ void\n"
                                 "KERNEL(1) idle() {}\n";
    const struct backend *backend = ot_default_runtime.backend;
    forget_tallies();
    struct backend_queue *queue = ot_main_stream.queue->backend_queue;
    struct backend_program *program = backend->build(ot_default_runtime.device, source);
    struct launch launch = {.groups = 1, .group_size = 1};
    launch.kernel = program ? backend->kernel_new(program, "idle") : NULL;
    for (int i = 0; launch.kernel && i < ROUNDS; i++)
        backend->launch(queue, &launch);
    if (launch.kernel)
        backend->kernel_release(launch.kernel);
    for (int i = 0; program && i < 5 * ROUNDS; i++) {
        backend->program_release(program);
        program = backend->build(ot_default_runtime.device, source);
    }
    expect(!is_standin() || IN_DRIVER(standin_take)(TALLY_MODULES_UNLOADED) > 0,
           "released modules are unloaded when idle");
    if (program)
        backend->program_release(program);
    backend->build(ot_default_runtime.device, "no such thing");
    expect_error("kernel_build_failed", "error", "a refused source gives the compiler's log");
}

static void test_peers(void)
{
    if (optrace_device_count("cuda") < 2) {
        tap_skip("there is one GPU");
        return;
    }
    optrace_tensor here = vector(3), back = vector(0);
    optrace_scope second = optrace_enter_device("cuda:1");
    optrace_tensor there = vector(0);
    optrace_exit(second);
    forget_tallies();
    optrace_copy(there, here);
    optrace_copy(back, there);
    int are_peers = 0;
    CALL(cuDeviceCanAccessPeer, &are_peers, 0, 1);
    expect(holds(back, 3), "a tensor goes to another GPU and back");
    expect_tally(TALLY_COPIES_THROUGH_HOST, are_peers ? 0 : 2,
                 "it passes through the host only if they are no peers");
}

static optrace_event now(void)
{
    optrace_event event = optrace_new_timing_event();
    optrace_record_event(event, CURRENT);
    optrace_device_synchronize();
    return event;
}

/* A timeline measures every command from one early event, as this does. */
static void test_times_over_hours(void)
{
    if (!is_standin()) {
        tap_skip("only the stand-in's clock can be put forward");
        return;
    }
    const double hour_ms = 3600e3;
    optrace_event origin = now(), starts[ROUNDS], ends[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        IN_DRIVER(standin_skip_time)(hour_ms);
        starts[i] = now();
        ends[i] = now();
    }
    bool exact = true;
    for (int step = 0; step < ROUNDS; step++) {
        int i = step * 7 % ROUNDS;
        double start = optrace_elapsed_ms(origin, starts[i]);
        double length = optrace_elapsed_ms(origin, ends[i]) - start;
        exact &= lround(start / hour_ms) == i + 1 &&
                 fabs(length - optrace_elapsed_ms(starts[i], ends[i])) < 1e-3;
    }
    expect(exact, "times that are hours from their origin are right to a microsecond");
}

static void test_sticky_error(void)
{
    if (!is_standin()) {
        tap_skip("only the stand-in can be made to fail");
        return;
    }
    float host[LENGTH] = {5};
    optrace_tensor t = vector(1);
    const struct backend *backend = ot_default_runtime.backend;
    hold(CURRENT);
    struct backend_fence *signal = backend->signal_at_end(ot_main_stream.queue->backend_queue);
    IN_DRIVER(standin_break_context)();
    if (signal) {
        backend->fence_await(signal);
        backend->fence_release(signal);
    }
    expect_error("device_failed", "the device is lost", "a thread that opens gates sees a fault");
    optrace_read(t, host, sizeof host);
    expect_error("device_failed", "the device is lost", "a fault is a diagnostic");
    optrace_device_synchronize();
    expect_error("device_failed", "CUDA_ERROR_ILLEGAL_ADDRESS", "it comes again after clearing");
    optrace_free(t);
    expect(host[0] == 5, "the host's memory is left alone, and freeing still works");
}

int main(void)
{
    setenv("STANDIN_CUDA_DEVICES", "2", 1);
    start_on_device();
    struct counts before = counts_now();
    optrace_scope arena = optrace_enter_arena();
    test_memory(); /* first, while each stream has a hardware queue to itself */
    test_graphs();
    test_products();
    test_transfers();
    test_modules();
    test_peers();
    test_times_over_hours();
    expect(counts_since(before).races == 0, "no wait came from repairing a race");
    CUcontext context = NULL;
    expect(CALL(cuCtxGetCurrent, &context) == CUDA_SUCCESS && !context,
           "the thread's current context is as it was");
    optrace_exit(arena);
    test_sticky_error();
    return tap_done();
}
