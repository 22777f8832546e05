/* The end of a process: its queued work, its exit handlers, and the errors that nobody has seen. */
#include "conformance/process.h"
#include "interop/driver.h"
#include "support/sanitizer.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static optrace_tensor kept;

static void nap(long milliseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

static int save(const optrace_invocation *call)
{
    nap(50);
    return fprintf(stderr, "saved %g\n", *(const float *)call->arguments[0].data) < 0;
}

static void launch_on(optrace_tensor t, optrace_launch_callback *callback)
{
    optrace_tensor host = optrace_empty_host(OPTRACE_F32, SHAPE(LENGTH));
    optrace_copy(host, t);
    optrace_launch(optrace_define_host_function("use(in f32 x)", callback, NULL), 0, NULL, 1,
                   &host);
}

static void *on_thread(void *(*body)(void *))
{
    pthread_t thread;
    void *result = NULL;
    if (pthread_create(&thread, NULL, body, NULL) == 0)
        pthread_join(thread, &result);
    return result;
}

static void *call_exit(void *unused)
{
    (void)unused;
    exit(0);
}

/* The source is new each time, so that the driver is still compiling when exit comes. */
static void launch_new_kernel(void)
{
    static int count;
    char source[200];
    snprintf(source, sizeof source,
             "kernel void mark(global float *y) { y[get_global_id(0)] = y[0] == %ld.%d ? 0 : 2; }",
             (long)time(NULL) + count++, getpid());
    optrace_launch(optrace_define_portable_kernel("mark(inout f32 y)", source), SHAPE(LENGTH), 1,
                   &kept);
}

static void read_and_compute(void)
{
    float column[2] = {0};
    optrace_tensor pairs = optrace_reshape(optrace_narrow(kept, 0, 0, 4), SHAPE(2, 2));
    optrace_read(optrace_select(pairs, 1, 1), column, sizeof column);
    fprintf(stderr, "read %d %g\n", holds(kept, 2), column[1]);
    launch_new_kernel();
    fprintf(stderr, "refused %d\n", took_error("process_exiting"));
    put(kept, 5);
    launch_on(kept, save);
    optrace_free(kept);
}

static int leave_work(bool handler_comes_first)
{
    if (handler_comes_first)
        atexit(read_and_compute);
    kept = vector(1);
    launch_new_kernel();
    launch_on(kept, save);
    if (!handler_comes_first)
        atexit(read_and_compute);
    return 0;
}

static int with_early_handler(void)
{
    return leave_work(true);
}

static int with_late_handler(void)
{
    return leave_work(false);
}

static int from_a_strange_thread(void)
{
    leave_work(true);
    return on_thread(call_exit) != NULL;
}

static int inside_a_trace(void)
{
    optrace_enter_trace("open");
    launch_on(vector(3), save);
    exit(0);
}

static void read_kept(void)
{
    bool was_read = holds(kept, 1);
    fprintf(stderr, "read %d, refused %d\n", was_read, took_error("process_exiting"));
}

static int exit_now(const optrace_invocation *call)
{
    (void)call;
    exit(0);
}

static int from_a_host_function(void)
{
    atexit(read_kept);
    kept = vector(1);
    launch_on(kept, exit_now);
    optrace_device_synchronize();
    return 1;
}

static int held_by_an_event(void)
{
    atexit(read_kept);
    start_with_driver();
    driver->use_context(false);
    kept = vector(1);
    launch_on(kept, save);
    optrace_device_synchronize();
    void *queue = driver->queue_new();
    driver->hold(queue);
    optrace_wait_event(driver->wrap_event(driver->record(queue)), CURRENT);
    put(kept, 1);
    return 0;
}

static int take_a_while(const optrace_invocation *call)
{
    static int calls;
    (void)call;
    nap(100);
    return fprintf(stderr, "call %d\n", ++calls) < 0;
}

static int slow_but_moving(void)
{
    optrace_kernel slow = optrace_define_host_function("slow()", take_a_while, NULL);
    for (int i = 0; i < 25; i++)
        optrace_launch(slow, 0, NULL, 0, NULL);
    return 0;
}

static int compute_a_while(const optrace_invocation *call)
{
    (void)call;
    for (time_t start = time(NULL); time(NULL) - start < 3;)
        continue;
    return fputs("computed\n", stderr) < 0;
}

static int slow_and_busy(void)
{
    optrace_launch(optrace_define_host_function("busy()", compute_a_while, NULL), 0, NULL, 0, NULL);
    return 0;
}

static int with_a_child(void)
{
    launch_on(vector(4), save);
    optrace_sum(vector(0), 3);
    int status = 0;
    /* The exit handler is being renewed meanwhile, which must not leave a child stuck. */
    for (int i = 0; i < 100 && status == 0; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            exit(0);
        }
        status = -1;
        waitpid(child, &status, 0);
    }
    optrace_clear_error();
    return status;
}

static int count_of(const struct outcome *outcome, const char *text)
{
    int count = 0;
    for (const char *at = outcome->printed; (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void test_handlers(int (*body)(void), const char *name)
{
    struct outcome outcome = run_process(NULL, NULL, body);
    expect_outcome(&outcome,
                   strcmp(outcome.printed, "saved 2\nread 1 2\nrefused 1\nsaved 5\n") == 0, name);
}

/* These handlers run after the driver's own. */
static void test_early_handlers(void)
{
    if (getenv("DRIVER_STOPS_AT_EXIT")) {
        tap_skip("the driver does not work once its own exit handlers have run");
        return;
    }
    test_handlers(with_early_handler, "a handler that was set first reads, too");
    test_handlers(from_a_strange_thread, "a thread that never used the library may call exit");
    struct outcome outcome = run_process(NULL, NULL, from_a_host_function);
    expect_outcome(&outcome,
                   count_of(&outcome, "has called exit") == 1 &&
                       count_of(&outcome, "read 0, refused 1"),
                   "a host function may call exit, and nothing waits for its stream");
}

static void test_exits(void)
{
    test_handlers(with_late_handler, "queued work finishes, and an exit handler reads");
    struct outcome outcome = run_process(NULL, NULL, inside_a_trace);
    expect_outcome(&outcome, strcmp(outcome.printed, "saved 3\n") == 0, "an open trace runs");
    outcome = run_process("OPTRACE_EXIT_WAIT", "1", held_by_an_event);
    expect_outcome(&outcome,
                   count_of(&outcome, "main has made no progress for 1 s") == 1 &&
                       count_of(&outcome, "read 0, refused 1"),
                   "work that the program holds back is given up, with a warning");
    outcome = run_process("OPTRACE_EXIT_WAIT", "2", slow_but_moving);
    expect_outcome(&outcome, count_of(&outcome, "call 25"), "work that moves is not");
    outcome = run_process("OPTRACE_EXIT_WAIT", "1", slow_and_busy);
    expect_outcome(&outcome, count_of(&outcome, "computed"), "nor is a function that computes");
}

static void test_forked_child(void)
{
    if (IS_SANITIZED) {
        tap_skip(NO_FORK_BESIDE_THREADS);
        return;
    }
    struct outcome outcome = run_process(NULL, NULL, with_a_child);
    expect_outcome(&outcome, outcome.answer == 0 && strcmp(outcome.printed, "saved 4\n") == 0,
                   "a forked child leaves its parent's work and errors alone");
}

static void *make_an_error(void *unused)
{
    optrace_sum(vector(0), 3);
    return unused;
}

static void *read_an_error(void *unused)
{
    optrace_sum(vector(0), 4);
    return optrace_error() ? unused : NULL;
}

static sem_t has_failed;

static void *fail_and_stay(void *unused)
{
    optrace_add(vector(0), optrace_empty(OPTRACE_F32, SHAPE(3)));
    sem_post(&has_failed);
    pause();
    return unused;
}

static void *leave_a_trace_open(void *unused)
{
    optrace_enter_trace("forgotten");
    vector(0);
    return unused;
}

static int fail(const optrace_invocation *call)
{
    (void)call;
    return 9;
}

static int leave_errors(void)
{
    pthread_t thread;
    sem_init(&has_failed, 0, 0);
    on_thread(make_an_error);
    on_thread(read_an_error);
    on_thread(leave_a_trace_open);
    if (pthread_create(&thread, NULL, fail_and_stay, NULL) == 0)
        sem_wait(&has_failed);
    launch_on(vector(0), fail);
    optrace_enter_stream(optrace_new_stream());
    optrace_tensor index = optrace_empty(OPTRACE_I64, SHAPE(LENGTH));
    optrace_write(index, (int64_t[LENGTH]){-8}, sizeof(int64_t[LENGTH]));
    optrace_gather(vector(0), 0, index);
    optrace_free((optrace_tensor){77});
    exit(0);
}

static void race_on(const char *name)
{
    optrace_tensor t = vector(0);
    optrace_set_name(t, name);
    put_on(optrace_new_stream(), t, 1);
}

static int catch_in_a_trace(void)
{
    optrace_scope trace = optrace_enter_trace("t"), catching = optrace_enter_catch_warnings();
    race_on("late");
    optrace_exit(catching);
    return optrace_exit(trace);
}

static int catch_and_never_ask(void)
{
    optrace_scope catching = optrace_enter_catch_warnings();
    race_on("asked");
    int count = optrace_warning_count();
    race_on("ignored");
    optrace_exit(catching);
    race_on("again");
    return count;
}

static int catch_too_many(void)
{
    optrace_scope catching = optrace_enter_catch_warnings();
    optrace_stream side = optrace_new_stream();
    for (int i = 0; i <= 1024; i++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", i);
        optrace_tensor t = vector(0);
        optrace_set_name(t, name);
        put_on(side, t, 1);
    }
    int count = optrace_warning_count();
    optrace_exit(catching);
    return count;
}

static void test_unseen(void)
{
    struct outcome outcome = run_process(NULL, NULL, leave_errors);
    expect_outcome(&outcome,
                   count_of(&outcome, "optrace_sum") == 1 && count_of(&outcome, "optrace_add") &&
                       count_of(&outcome, "optrace_free"),
                   "the unread error of each thread is printed, and no other");
    expect_outcome(&outcome, count_of(&outcome, "inside the trace 'forgotten'"),
                   "so is a trace that a thread has left open");
    expect_outcome(&outcome, count_of(&outcome, "'use' gave 9") && count_of(&outcome, "index -8"),
                   "and failures that no call waited for");
    outcome = run_process(NULL, NULL, catch_in_a_trace);
    expect_outcome(&outcome, count_of(&outcome, "race on 'late'") == 1,
                   "a race that is found after its catching scope is printed");
    outcome = run_process(NULL, NULL, catch_and_never_ask);
    expect_outcome(&outcome,
                   outcome.answer == 1 && count_of(&outcome, "race on") == 1 &&
                       count_of(&outcome, "race on 'ignored'"),
                   "so, once, is one that was caught and never asked for");
    outcome = run_process(NULL, NULL, catch_too_many);
    expect_outcome(&outcome, outcome.answer == 1024 && count_of(&outcome, "race on 't1024'"),
                   "and one that a catching scope has no room for");
}

int main(void)
{
    start_parent();
    test_exits();
    test_early_handlers();
    test_forked_child();
    test_unseen();
    return tap_done();
}
