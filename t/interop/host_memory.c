/* Host tensors and host functions. On a device that shares the host's memory, they are tested again
 * as on one that does not. */
#include "interop/driver.h"

#include "runtime/runtime.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static optrace_stream side;
static struct counts before;
static char last_report[2048];

static void keep_report(const optrace_race *race, void *user)
{
    (void)user;
    snprintf(last_report, sizeof last_report, "%s; %s", race->message, race->hint);
}

static bool had_races(int64_t count)
{
    bool matches = counts_since(before).races == count;
    before = counts_now();
    return matches;
}

static void delay(optrace_stream stream)
{
    delay_queue(driver->lend_queue(stream));
}

static void refill(optrace_tensor t, float value)
{
    float *data = optrace_host_data(t, OPTRACE_ACCESS_WRITE);
    for (int64_t i = 0; data && i < optrace_numel(t); i++)
        data[i] = value;
}

static bool host_holds(optrace_tensor t, float value)
{
    const float *data = optrace_host_data(t, OPTRACE_ACCESS_READ);
    bool equal = data;
    for (int64_t i = 0; data && i < optrace_numel(t); i++)
        equal &= data[i] == value;
    return equal;
}

static optrace_tensor host_vector(float value)
{
    optrace_tensor t = optrace_empty_host(OPTRACE_F32, SHAPE(LENGTH));
    refill(t, value);
    return t;
}

/* This loads the kernels too, since loading one may wait for a held stream. */
static void test_copies_do_not_wait(void)
{
    optrace_tensor in = host_vector(1), out = host_vector(0), x = vector(0);
    optrace_copy(x, in);
    optrace_copy(out, x);
    optrace_stream_synchronize(CURRENT);
    expect(host_holds(out, 1), "a host tensor goes to the device and comes back");
    refill(in, 2);
    const float *early = optrace_host_data(out, OPTRACE_ACCESS_READ);
    void *gate = driver->hold(driver->lend_queue(CURRENT));
    optrace_copy(x, in);
    optrace_copy(out, x);
    bool has_not_run = early && early[0] == 1;
    driver->let_go(gate);
    optrace_stream_synchronize(CURRENT);
    expect(has_not_run && host_holds(out, 2) && had_races(0), "neither copy makes the host wait");
}

static void test_races(void)
{
    optrace_tensor staging = host_vector(1), x = vector(0);
    optrace_set_name(staging, "staging");
    delay(CURRENT);
    optrace_copy(x, staging);
    expect(host_holds(staging, 1) && had_races(0), "reading beside an upload is no race");
    refill(staging, 2);
    expect(holds(x, 1) && had_races(1), "refilling under an upload is a race, and is repaired");
    expect(strstr(last_report, "'staging': host_data on the host") &&
               strstr(last_report, "optrace_stream_synchronize(main)"),
           "the report names the host, and the call that fixes it");
    delay(CURRENT);
    optrace_copy(staging, x);
    expect(host_holds(staging, 1) && had_races(1), "so is reading a download early");

    optrace_scope trace = optrace_enter_trace("refill");
    refill(staging, 3);
    optrace_copy(x, staging);
    refill(staging, 4);
    optrace_exit(trace);
    expect(holds(x, 3) && had_races(1), "an upload in a trace is in flight too");

    delay(CURRENT);
    optrace_copy(x, staging);
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    bool is_refused = !optrace_host_data(staging, OPTRACE_ACCESS_WRITE) && took_error("race");
    optrace_exit(strict);
    optrace_scope lax = optrace_enter_race_policy(OPTRACE_RACES_WARN);
    bool is_given = optrace_host_data(staging, OPTRACE_ACCESS_WRITE);
    optrace_exit(lax);
    expect(is_refused && is_given && had_races(2),
           "`error` refuses the address, and `warn` gives it");
}

static void test_double_buffering(void)
{
    optrace_tensor both = optrace_empty_host(OPTRACE_F32, SHAPE(2, LENGTH)), results[6];
    optrace_event is_free[2] = {optrace_new_event(), optrace_new_event()};
    for (int i = 0; i < LIST_LENGTH(results); i++) {
        optrace_tensor half = optrace_select(both, 0, i % 2);
        optrace_event_synchronize(is_free[i % 2]);
        refill(half, (float)i);
        results[i] = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
        optrace_copy(results[i], half);
        optrace_record_event(is_free[i % 2], CURRENT);
    }
    bool right = true;
    for (int i = 0; i < LIST_LENGTH(results); i++)
        right &= holds(results[i], (float)i);
    expect(right && had_races(0), "one half is refilled while the other is in flight");
}

static void test_write_and_read(void)
{
    optrace_tensor staging = host_vector(1), x = vector(0);
    delay(CURRENT);
    optrace_copy(x, staging);
    put(staging, 2);
    expect(holds(x, 1) && holds(staging, 2) && had_races(0), "write and read keep stream order");
    delay(CURRENT);
    optrace_copy(staging, x);
    expect(holds_on(side, staging, 1) && had_races(1), "and race from another stream");

    int32_t in[3][2] = {{1, 2}, {3, 4}, {5, 6}}, out[2][4];
    optrace_tensor grid = optrace_empty_host(OPTRACE_I32, SHAPE(2, 4));
    optrace_write(grid, (int32_t[8]){0}, sizeof out);
    optrace_tensor view = optrace_transpose(optrace_narrow(grid, 1, 1, 3), 0, 1);
    optrace_write(view, in, sizeof in);
    optrace_read(grid, out, sizeof out);
    bool is_placed = memcmp(out, (int32_t[]){0, 1, 3, 5, 0, 2, 4, 6}, sizeof out) == 0;
    optrace_read(view, out, sizeof in);
    expect(is_placed && memcmp(in, out, sizeof in) == 0, "they take strided views");
}

static void test_conversions(void)
{
    int32_t row[] = {1, 2, 3}, back[2][3];
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(3, 2));
    optrace_tensor turned = optrace_transpose(x, 0, 1);
    optrace_copy(turned, optrace_wrap_host(row, OPTRACE_I32, SHAPE(3)));
    optrace_copy(optrace_wrap_host(back, OPTRACE_I32, SHAPE(2, 3)), turned);
    float got[6];
    optrace_read(x, got, sizeof got);
    expect(memcmp(back, (int32_t[]){1, 2, 3, 1, 2, 3}, sizeof back) == 0 && got[1] == 1 &&
               got[4] == 3,
           "copies of the program's own memory broadcast, convert and transpose");
}

static void test_wrapped_memory(void)
{
    static float memory[2 * LENGTH + 1];
    optrace_tensor whole = optrace_wrap_host(memory + 1, OPTRACE_F32, SHAPE(2, LENGTH));
    optrace_tensor part = optrace_wrap_host(memory + 1 + LENGTH, OPTRACE_F32, SHAPE(LENGTH));
    optrace_tensor x = vector(5);
    delay(CURRENT);
    optrace_copy(part, x);
    optrace_tensor row = optrace_select(whole, 0, 1);
    expect(optrace_host_data(row, OPTRACE_ACCESS_READ) == memory + 1 + LENGTH &&
               memory[(size_t)2 * LENGTH] == 5 && had_races(1),
           "wrapped memory is not copied, and a part of it aliases the whole");
    optrace_wrap_host(memory, OPTRACE_F32, SHAPE(2));
    expect_error("bad_argument", "reaches beyond",
                 "memory that only partly overlaps it is refused");
    optrace_tensor pinned = host_vector(0);
    optrace_tensor again = optrace_wrap_host(optrace_host_data(pinned, OPTRACE_ACCESS_READ),
                                             OPTRACE_F32, SHAPE(LENGTH));
    delay(CURRENT);
    optrace_copy(again, x);
    expect(host_holds(pinned, 5) && had_races(1), "our own pinned memory wraps as an alias too");
    optrace_host_data(x, OPTRACE_ACCESS_READ);
    expect_error("host_tensor", "no host tensor", "a device's tensor has no host address");
}

static void test_any_address(void)
{
    static _Alignas(128) float memory[LENGTH + 32];
    optrace_tensor x = vector(5);
    for (size_t i = 0; i < 3; i++) {
        optrace_tensor wrapped = optrace_wrap_host(memory + 16 * i, OPTRACE_F32, SHAPE(LENGTH));
        optrace_scope trace = optrace_enter_trace("anywhere");
        optrace_copy(wrapped, optrace_add(x, x));
        optrace_exit(trace);
        optrace_host_data(wrapped, OPTRACE_ACCESS_READ);
        optrace_free(wrapped);
        optrace_device_synchronize();
        if (i == 0)
            before = counts_now();
    }
    expect(counts_since(before).hits == 2 && memory[LENGTH + 31] == 10,
           "one plan serves wrapped memory at any address");
}

static void test_reuse(void)
{
    optrace_empty_cache();
    optrace_tensor first = host_vector(1), x = vector(0);
    const void *address = optrace_host_data(first, OPTRACE_ACCESS_READ);
    optrace_free(host_vector(0));
    void *gate = driver->hold(driver->lend_queue(CURRENT));
    optrace_copy(x, first);
    optrace_free(first);
    host_vector(2);
    driver->let_go(gate);
    expect(holds(x, 1), "freed host memory is not reused under an upload");
    expect(optrace_host_data(host_vector(3), OPTRACE_ACCESS_READ) == address, "but is afterwards");
}

static int add_amount(const optrace_invocation *call)
{
    float *x = call->arguments[0].data;
    for (int64_t i = 0; i < call->arguments[0].numel; i++)
        x[i] += (float)call->arguments[1].real;
    return 0;
}

static void test_host_functions(void)
{
    optrace_kernel add = optrace_define_host_function("add(inout f32 x, f32 a)", add_amount, NULL);
    optrace_tensor x = vector(0), staging = host_vector(0);
    before = counts_now();
    for (int round = 1; round <= 4; round++) {
        delay(CURRENT);
        optrace_scope trace = optrace_enter_trace("through the host");
        optrace_copy(staging, x);
        optrace_launch(add, 0, NULL, 2, (optrace_tensor[]){staging, optrace_scalar(round)});
        optrace_copy(x, staging);
        optrace_exit(trace);
    }
    expect(holds(x, 10) && counts_since(before).hits >= 3 && had_races(0),
           "a host function runs in stream order, on each replay");
    optrace_tensor one = optrace_scalar(1);
    float array[LENGTH] = {0};
    optrace_tensor own = optrace_wrap_host(array, OPTRACE_F32, SHAPE(LENGTH));
    delay(CURRENT);
    optrace_launch(add, 0, NULL, 2, (optrace_tensor[]){own, one});
    optrace_copy(x, own);
    expect(holds(x, 1), "an upload from the program's own memory comes after it");
    delay(CURRENT);
    optrace_launch(add, 0, NULL, 2, (optrace_tensor[]){staging, one});
    expect(host_holds(staging, 11) && had_races(1), "its accesses race like any other");
    optrace_launch(add, 0, NULL, 2, (optrace_tensor[]){x, one});
    expect_error("host_tensor", "'x' of the host function 'add'", "it takes host tensors only");
    optrace_launch(add, 0, NULL, 2,
                   (optrace_tensor[]){optrace_slice(staging, 0, 0, LENGTH, 2), one});
    expect_error("host_tensor", "not row-major", "and strides only where it declares sizes");
    delay(CURRENT);
    optrace_launch(add, 0, NULL, 2, (optrace_tensor[]){staging, one});
    optrace_free_kernel(add);
    expect(holds(staging, 12), "it still runs once its handle is freed");
}

static void copy_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    optrace_copy(in[0].tensor, in[1].tensor);
}

static void test_compiled(void)
{
    optrace_function copy = optrace_compile("copy", copy_body, 2, 0);
    optrace_set_skip_body(copy, true);
    bool right = true;
    for (int round = 0; round < 12; round++) {
        optrace_tensor to = round & 1 ? host_vector(-1) : vector(-1);
        optrace_tensor from = round % 4 == 2 ? host_vector((float)round) : vector((float)round);
        optrace_call(copy, (optrace_value[]){{.tensor = to}, {.tensor = from}}, NULL, NULL, 0);
        right &= holds(to, (float)round);
    }
    expect(right, "a compiled function tells a host tensor from a device's");
    optrace_free_function(copy);
}

/* Each waits for the other, so they end only if they run at once. */
static int meet(const optrace_invocation *call)
{
    atomic_int *arrived = call->user;
    for (++*arrived; *arrived < 2;)
        sched_yield();
    return 0;
}

static int give_up(const optrace_invocation *call)
{
    snprintf(call->reason, call->reason_bytes, "the library says %s",
             optrace_device_synchronize() == OPTRACE_OK ? "yes" : "no");
    return 7;
}

static void test_blocking_and_failing(void)
{
    atomic_int arrived = 0;
    optrace_kernel meeting = optrace_define_host_function("meet(in x)", meet, &arrived);
    optrace_kernel failing = optrace_define_host_function("give_up(in x)", give_up, NULL);
    optrace_tensor x = host_vector(0);
    optrace_launch(meeting, 0, NULL, 1, &x);
    optrace_scope scope = optrace_enter_stream(side);
    optrace_launch(meeting, 0, NULL, 1, &x);
    optrace_device_synchronize();
    expect(arrived == 2, "a host function that blocks holds up no other stream");
    optrace_launch(failing, 0, NULL, 1, &x);
    optrace_exit(scope);
    expect(optrace_stream_synchronize(CURRENT) == OPTRACE_OK, "a failure is not another stream's");
    optrace_stream_synchronize(side);
    expect_error("callback_failed", "gave 7: the library says no", "it comes at the next wait");
    expect(optrace_stream_synchronize(side) == OPTRACE_OK, "and only once");
    optrace_free_kernel(meeting);
    optrace_free_kernel(failing);
}

static void test_sharing(void)
{
    optrace_tensor in = host_vector(1), out = host_vector(0);
    optrace_empty_cache();
    before = counts_now();
    optrace_scope trace = optrace_enter_trace("in place");
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    optrace_copy(x, in);
    optrace_copy(out, optrace_add(x, x));
    optrace_exit(trace);
    struct counts counts = counts_since(before);
    bool shares = ot_default_runtime.device->shares_host_memory;
    expect(holds(out, 2) && counts.launches == 1 && (counts.held == 0) == shares,
           shares ? "upload, op and download are one kernel, with no memory of the device's"
                  : "transfers launch no kernel");

    static float own[LENGTH] = {3};
    float sum = 0;
    optrace_tensor pageable = optrace_wrap_host(own, OPTRACE_F32, SHAPE(1));
    optrace_read(optrace_add(pageable, pageable), &sum, sizeof sum);
    if (shares)
        expect(sum == 6, "an op takes the program's memory as it is");
    else
        expect_error("host_tensor", "optrace_add at", "an op on memory out of reach is refused");
}

static void test_other_device(void)
{
    optrace_tensor staging = host_vector(1);
    optrace_scope device = optrace_enter_device(driver->wrap_context(driver->use_context(true)));
    optrace_tensor x = vector(0);
    delay(CURRENT);
    optrace_copy(x, staging);
    refill(staging, 2);
    bool was_uploaded = holds(x, 1);
    optrace_copy(staging, x);
    expect(was_uploaded && host_holds(staging, 1) && had_races(2),
           "a host tensor serves any device");
    optrace_exit(device);
    end_delays();
    driver->use_context(false);
}

/* Where the queue is idle, an eager write this large is not staged. */
static void test_large_writes(void)
{
    enum { COUNT = 1 << 18 };
    int32_t *data = calloc(COUNT, sizeof *data), last[3] = {0};
    optrace_stream stream = optrace_new_stream();
    optrace_scope scope = optrace_enter_stream(stream);
    optrace_tensor x = optrace_empty(OPTRACE_I32, SHAPE(3, COUNT));
    void *gate = NULL, *held = driver->lend_queue(side);
    for (int i = 0; data && i < 3; i++) {
        if (i == 1) {
            gate = driver->hold(held);
            optrace_wait_stream(stream, side);
        }
        optrace_scope trace = i == 2 ? optrace_enter_trace("write") : (optrace_scope){0};
        data[COUNT - 1] = i + 1;
        optrace_write(optrace_select(x, 0, i), data, COUNT * sizeof *data);
        data[COUNT - 1] = -1;
        optrace_exit(trace);
    }
    driver->let_go(gate);
    for (int i = 0; i < 3; i++)
        optrace_read(optrace_select(optrace_select(x, 0, i), 0, -1), &last[i], sizeof *last);
    expect(last[0] == 1 && last[1] == 2 && last[2] == 3,
           "a large write frees its data at once, and waits for no held stream");
    optrace_exit(scope);
    free(data);
}

static void test_traced_writes(void)
{
    enum { COUNT = 1 << 16 };
    static float data[COUNT];
    optrace_tensor totals[3];
    for (int i = 0; i < LIST_LENGTH(totals); i++)
        totals[i] = optrace_zeros(OPTRACE_F32, SHAPE(COUNT));
    optrace_empty_cache();
    before = counts_now();
    for (int i = 0; i < LIST_LENGTH(totals); i++) {
        delay(CURRENT);
        optrace_scope trace = optrace_enter_trace("batch");
        optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(COUNT));
        data[COUNT - 1] = (float)i + 1;
        optrace_write(x, data, sizeof data);
        data[COUNT - 1] = -1;
        optrace_copy(totals[i], optrace_add(x, x));
        optrace_exit(trace);
    }
    struct counts counts = counts_since(before);
    bool right = counts.launches == LIST_LENGTH(totals) && counts.hits >= counts.launches - 1 &&
                 (counts.held == 0) == ot_default_runtime.device->shares_host_memory;
    for (int i = 0; i < LIST_LENGTH(totals); i++)
        right &= holds(optrace_narrow(totals[i], 0, -1, 1), 2 * ((float)i + 1));
    expect(right,
           "a large write in a trace keeps its own data, which a CPU's kernel reads in place");
}

static void run_all(void)
{
    static void (*const tests[])(void) = {test_copies_do_not_wait,   test_races,
                                          test_double_buffering,     test_write_and_read,
                                          test_conversions,          test_wrapped_memory,
                                          test_any_address,          test_reuse,
                                          test_host_functions,       test_compiled,
                                          test_blocking_and_failing, test_sharing,
                                          test_other_device,         test_large_writes,
                                          test_traced_writes};
    for (int i = 0; i < LIST_LENGTH(tests); i++) {
        optrace_scope arena = optrace_enter_arena();
        before = counts_now();
        tests[i]();
        end_delays();
        optrace_device_synchronize();
        optrace_exit(arena);
    }
}

int main(void)
{
    start_with_driver();
    driver->use_context(false);
    optrace_set_race_handler(keep_report, NULL);
    side = optrace_new_stream();
    run_all();
    if (ot_default_runtime.device->shares_host_memory) {
        optrace_empty_cache();
        ot_default_runtime.device->shares_host_memory = false;
        run_all();
    }
    return tap_done();
}
