/* Nothing hangs or spins where the driver blocks: on a full stream, and while it loads a module.
 * Usage: gates.test [STEPS] */
#include "conformance/hold.h"
#include "conformance/support.h"
#include "cuda/driver.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A stream holds about 1,000 commands. */
enum { MORE_THAN_A_STREAM_HOLDS = 3000, SLOW_US = 200000 };

static int64_t calls, wrong_calls;

static int check_step(const optrace_invocation *call)
{
    wrong_calls += *(const float *)call->arguments[0].data != (float)calls++;
    return 0;
}

static int sleep_a_while(const optrace_invocation *call)
{
    (void)call;
    usleep(SLOW_US);
    return 0;
}

static void launch_slow_function(void)
{
    optrace_kernel slow = optrace_define_host_function("slow(i32 step)", sleep_a_while, NULL);
    optrace_launch(slow, 0, NULL, 1, (optrace_tensor[]){optrace_scalar_int(0)});
    optrace_free_kernel(slow);
}

/* The first function is slow, so that the stream fills up. */
static void test_long_loop(long steps)
{
    optrace_kernel check = optrace_define_host_function("check(in f32 loss)", check_step, NULL);
    optrace_tensor loss = optrace_empty_host(OPTRACE_F32, 0, NULL);
    for (long step = 0; step < steps; step++) {
        optrace_scope trace = optrace_enter_trace("step");
        optrace_copy(loss, optrace_full(OPTRACE_F32, 0, NULL, (double)step));
        optrace_launch(check, 0, NULL, 1, &loss);
        optrace_exit(trace);
        if (step == 0)
            launch_slow_function();
    }
    optrace_device_synchronize();
    expect(calls == steps && !wrong_calls, "%ld steps with a host function in each end", steps);
    optrace_free_kernel(check);
}

static void test_load_behind_gates(void)
{
    optrace_tensor x = vector(4);
    launch_slow_function();
    launch_slow_function();
    expect(holds(optrace_sqrt(x), 2), "a kernel is loaded while two host functions are queued");
}

/* The load waits for the gate that OpenCL opens, and OpenCL waits for this device. */
static void test_load_behind_other_back_end(void)
{
    if (optrace_device_count("opencl") <= 0) {
        optrace_clear_error();
        tap_skip("there is no OpenCL device");
        return;
    }
    optrace_tensor x = vector(3), back = vector(0);
    optrace_scope other = optrace_enter_device("opencl:0");
    optrace_tensor there = vector(0);
    optrace_exit(other);
    for (int round = 0; round < 2; round++) {
        launch_slow_function();
        optrace_copy(there, x);
        optrace_copy(back, there);
    }
    expect(holds(optrace_neg(back), -3), "and while its data is on the way through OpenCL");
}

static atomic_int writes;

static void *flood(void *stream)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope scope = optrace_enter_stream(*(optrace_stream *)stream);
    for (optrace_tensor t = vector(0); writes < MORE_THAN_A_STREAM_HOLDS; writes++)
        put(t, 1);
    optrace_exit(scope);
    optrace_exit(arena);
    return NULL;
}

static void test_full_stream(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_tensor t = vector(0);
    struct backend_gate *gate = hold(side);
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, flood, &side) == 0;
    for (int seen = -1; has_thread && (seen != writes || !seen); usleep(SLOW_US))
        seen = writes;
    put(t, 5);
    bool went_on = holds(t, 5);
    let_go(gate);
    expect(has_thread && pthread_join(thread, NULL) == 0 && went_on,
           "a thread that a full stream blocks does not stop another");
}

static double thread_microseconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec * 1e-3;
}

/* The stand-in does the device's work on the thread that waits, so it counts the calls instead. */
static void test_long_wait(void)
{
    optrace_device_synchronize();
    forget_tallies();
    launch_slow_function();
    double before = thread_microseconds();
    optrace_device_synchronize();
    expect(is_standin() ? !IN_DRIVER(standin_take)(TALLY_SPINNING_WAITS)
                        : thread_microseconds() - before < 0.25 * SLOW_US,
           "a long wait sleeps");
}

int main(int argc, char **argv)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_long_loop(argc > 1 ? strtol(argv[1], NULL, 10) : MORE_THAN_A_STREAM_HOLDS);
    test_load_behind_gates();
    test_load_behind_other_back_end();
    test_full_stream();
    test_long_wait();
    optrace_exit(arena);
    return tap_done();
}
