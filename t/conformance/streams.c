/* Queries, timing events, priorities, parallel scopes, and streams that outlive their handles. */
#include "conformance/hold.h"
#include "conformance/support.h"

#include <math.h>
#include <string.h>

static void test_queries(void)
{
    optrace_stream side = optrace_new_stream(), idle = optrace_new_stream();
    optrace_event early = optrace_new_event(), late = optrace_new_event();
    optrace_tensor x = vector(0);
    optrace_device_synchronize();
    expect(optrace_stream_query(side) && !optrace_stream_synchronize(side),
           "a new stream has finished");
    expect(optrace_event_query(late) && !optrace_event_synchronize(late),
           "so has an event that was never recorded");

    put_on(side, x, 1);
    optrace_record_event(early, side);
    struct backend_gate *gate = hold(side);
    put_on(side, x, 2);
    optrace_record_event(late, side);
    optrace_wait_event(late, idle);
    expect(!optrace_event_synchronize(early) && optrace_event_query(early),
           "an event finishes while later work on its stream is held");
    expect(!optrace_stream_query(side) && !optrace_event_query(late), "held work has not finished");
    expect(!optrace_stream_query(idle), "nor has a stream that holds only a wait for it");

    optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    put(x, 3);
    optrace_exit(policy);
    expect_error("race", "nothing orders", "a query that answers false orders nothing");
    optrace_record_event(late, CURRENT);
    expect(!optrace_event_synchronize(late) && !optrace_stream_query(idle),
           "a new record replaces the old for the host, but not for an earlier wait");
    let_go(gate);
    expect(!optrace_stream_synchronize(idle) && optrace_stream_query(side) && holds(x, 2),
           "the work finishes once it is let go");
}

static void test_null_is_current(void)
{
    optrace_stream side = optrace_new_stream(), none = {0};
    optrace_event event = optrace_new_event();
    struct counts before = counts_now();
    optrace_scope scope = optrace_enter_stream(side);
    optrace_tensor x = vector(1);
    optrace_record_event(event, none);
    optrace_exit(scope);
    optrace_wait_event(event, none);
    expect(holds(x, 1) && !counts_since(before).races, "a null stream means the current one");
}

static void test_write_does_not_block(bool traced)
{
    optrace_tensor x = vector(0);
    optrace_device_synchronize();
    float host[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        host[i] = 4;
    struct backend_gate *gate = hold(optrace_current_stream());
    optrace_scope scope = traced ? optrace_enter_trace("write") : optrace_enter_arena();
    optrace_write(x, host, sizeof host);
    host[0] = host[LENGTH - 1] = -1;
    optrace_exit(scope);
    let_go(gate);
    expect(holds(x, 4), "%s write does not wait, and its host memory is free on return",
           traced ? "a traced" : "an eager");
}

static void test_timing(bool traced)
{
    optrace_event marks[3];
    optrace_tensor x = vector(0);
    for (int i = 0; i < 3; i++)
        marks[i] = optrace_new_timing_event();
    optrace_scope scope = traced ? optrace_enter_trace("timed") : optrace_enter_arena();
    for (int i = 0; i < 3; i++) {
        put(x, (float)i);
        optrace_record_event(marks[i], CURRENT);
    }
    double first = optrace_elapsed_ms(marks[0], marks[1]);
    optrace_exit(scope);
    if (optrace_error() && strstr(optrace_error()->message, "keeps no times")) {
        tap_ok(isnan(first) && took_error("device_failed"), "a driver with no clock gives no time");
        return;
    }
    double second = optrace_elapsed_ms(marks[1], marks[2]);
    double whole = optrace_elapsed_ms(marks[0], marks[2]);
    expect(first >= 0 && second >= 0 && whole > 0 &&
               fabs(first + second - whole) < 1e-2 + 1e-5 * whole,
           "%s: the times between events add up", traced ? "traced" : "eager");
}

static void test_bad_timing(void)
{
    optrace_event timed = optrace_new_timing_event(), plain = optrace_new_event();
    optrace_record_event(timed, CURRENT);
    optrace_record_event(plain, CURRENT);
    tap_ok(isnan(optrace_elapsed_ms(timed, plain)), "a plain event has no time");
    expect_error("bad_argument", "'end' is no timing event", "the error says which");
    optrace_elapsed_ms(optrace_new_timing_event(), timed);
    expect_error("bad_argument", "'start' has never been recorded", "nor has an unrecorded one");
}

static void test_priorities(void)
{
    static const int priorities[] = {INT32_MAX, 1, 0, -1, INT32_MIN};
    optrace_tensor x = vector(0);
    optrace_device_synchronize();
    struct counts before = counts_now();
    optrace_stream stream = {0};
    for (int i = 0; i < LIST_LENGTH(priorities); i++) {
        stream = optrace_new_priority_stream(priorities[i]);
        put_on(stream, x, (float)i);
    }
    expect(counts_since(before).races == 4 && holds_on(stream, x, 4),
           "any priority is taken, and none orders anything");
}

struct branches {
    optrace_stream streams[2];
    optrace_tensor whole, halves[2];
};

static void run_parallel(int phase, const void *program)
{
    const struct branches *p = program;
    if (phase != 1) {
        put(phase ? optrace_narrow(p->whole, 0, LENGTH / 2 - 1, 2) : p->whole, (float)phase);
        return;
    }
    optrace_scope parallel = optrace_enter_parallel();
    put_on(p->streams[0], p->halves[0], 5);
    optrace_fork(CURRENT, p->streams[1]);
    put(p->halves[1], 5);
    optrace_exit(parallel);
}

static struct branches new_branches(void)
{
    struct branches p = {.streams = {optrace_new_stream(), optrace_new_stream()},
                         .whole = vector(-1)};
    p.halves[0] = optrace_narrow(p.whole, 0, 0, LENGTH / 2);
    p.halves[1] = optrace_narrow(p.whole, 0, LENGTH / 2, LENGTH / 2);
    optrace_device_synchronize();
    return p;
}

static void test_parallel_orders(void)
{
    struct counts before = counts_now();
    bool waited = true, right = true;
    for (int run = 0; run < 2 * FORMS; run++) {
        optrace_scope arena = optrace_enter_arena();
        struct branches p = new_branches();
        bool holds_outer = run < FORMS;
        struct backend_gate *gate = hold(holds_outer ? optrace_current_stream() : p.streams[1]);
        run_in_form(run % FORMS, run_parallel, &p);
        if (!holds_outer)
            optrace_stream_synchronize(p.streams[0]);
        waited &= !optrace_stream_query(holds_outer ? p.streams[0] : CURRENT);
        let_go(gate);
        right &= holds(optrace_narrow(p.whole, 0, 0, 8), 5) &&
                 holds(optrace_narrow(p.whole, 0, LENGTH / 2 - 1, 2), 2);
        optrace_exit(arena);
    }
    expect(right && !counts_since(before).races, "a parallel scope needs no wait of the user's");
    expect(waited, "its branches wait for the outer stream, and that for them");
}

static void test_parallel_orders_no_more(void)
{
    struct branches p = new_branches();
    struct counts before = counts_now();
    optrace_scope parallel = optrace_enter_parallel();
    put_on(p.streams[0], p.halves[0], 1);
    put_on(p.streams[1], p.halves[0], 2);
    optrace_exit(parallel);
    expect(counts_since(before).races == 1, "two branches are not ordered with each other");

    parallel = optrace_enter_parallel();
    put(p.whole, 3);
    put_on(p.streams[0], p.whole, 4);
    optrace_exit(parallel);
    expect(counts_since(before).races == 2, "a branch waits only for what was there at entry");

    before = counts_now();
    parallel = optrace_enter_parallel();
    optrace_fork(CURRENT, p.streams[0]);
    optrace_scope inner = optrace_enter_parallel();
    put_on(p.streams[1], p.whole, 6);
    optrace_exit(inner);
    optrace_exit(parallel);
    expect(holds(p.whole, 6) && !counts_since(before).races, "parallel scopes nest");
}

static void test_freed_streams(void)
{
    optrace_tensor x = vector(0);
    optrace_device_synchronize();
    optrace_stream first = optrace_new_stream();
    struct backend_gate *gate = hold(first);
    put_on(first, x, 1);
    optrace_free_stream(first);
    optrace_stream second = optrace_new_stream();
    optrace_scope scope = optrace_enter_stream(second);
    expect(holds(vector(7), 7), "a new stream does not wait for a freed one");
    struct counts before = counts_now();
    put(x, 2);
    let_go(gate);
    expect(counts_since(before).races == 1 && holds(x, 2),
           "a race with a freed stream is repaired");
    optrace_exit(scope);
}

static void test_many_streams(void)
{
    enum { STREAMS = 100 };
    optrace_tensor x = vector(0);
    optrace_stream previous = optrace_current_stream();
    struct counts before = counts_now();
    for (int i = 1; i <= STREAMS; i++) {
        optrace_stream stream = optrace_new_stream();
        if (i != STREAMS - 5)
            optrace_wait_stream(stream, previous);
        put_on(stream, x, (float)i);
        previous = stream;
    }
    expect(counts_since(before).races == 1 && holds_on(previous, x, STREAMS),
           "the one missing wait among %d streams is found", STREAMS);
}

static void test_one_kernel_at_growing_sizes(void)
{
    const int64_t sizes = 24, step = 1 << 18;
    optrace_stream streams[2];
    optrace_tensor buffers[2];
    struct backend_gate *gates[2];
    for (int i = 0; i < 2; i++) {
        streams[i] = optrace_new_stream();
        buffers[i] = optrace_empty(OPTRACE_F32, SHAPE((sizes + 1) * step));
        optrace_fill(optrace_narrow(buffers[i], 0, 0, step), 0);
    }
    optrace_device_synchronize();
    for (int i = 0; i < 2; i++)
        gates[i] = hold(streams[i]);
    for (int64_t size = 1; size <= sizes; size++) {
        optrace_scope scope = optrace_enter_stream(streams[size % 2]);
        optrace_fill(optrace_narrow(buffers[size % 2], 0, 0, size * step), (double)size);
        optrace_exit(scope);
    }
    for (int i = 0; i < 2; i++)
        let_go(gates[i]);
    optrace_device_synchronize();
    expect(holds(optrace_narrow(buffers[0], 0, sizes * step - LENGTH, LENGTH), (float)sizes) &&
               holds(optrace_narrow(buffers[1], 0, 0, LENGTH), (float)sizes - 1),
           "one kernel runs on two streams at once, at growing sizes");
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    test_queries();
    test_null_is_current();
    for (int traced = 0; traced < 2; traced++) {
        test_write_does_not_block(traced);
        test_timing(traced);
    }
    test_bad_timing();
    test_priorities();
    test_parallel_orders();
    test_parallel_orders_no_more();
    test_freed_streams();
    test_many_streams();
    test_one_kernel_at_growing_sizes();
    optrace_exit(arena);
    return tap_done();
}
