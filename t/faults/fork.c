/* A child of fork gets an error from every call, and never hangs, if its parent had a device or
 * other threads in the library. Otherwise it may use the library as any process does. */
#include "conformance/process.h"
#include "support/sanitizer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 300, FORKS = 20 };

static optrace_tensor inherited;
static optrace_scope open_scope;
static atomic_bool has_started, must_stop;

static bool in_child(bool (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        _exit(!body());
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

#define REFUSED(call) ((void)(call), took_error("used_after_fork"))

static bool is_refused(void)
{
    return !optrace_error() && REFUSED(holds(inherited, 1)) && REFUSED(optrace_neg(inherited)) &&
           REFUSED(optrace_device_synchronize()) && REFUSED(optrace_new_stream()) &&
           REFUSED(optrace_free(inherited)) && REFUSED(optrace_exit(open_scope)) &&
           optrace_version() && optrace_counter("races") == 0;
}

static void *try_calls(void *was_refused)
{
    *(bool *)was_refused = is_refused();
    return NULL;
}

static bool is_refused_on_a_new_thread(void)
{
    pthread_t thread;
    bool was_refused = false;
    return pthread_create(&thread, NULL, try_calls, &was_refused) == 0 &&
           pthread_join(thread, NULL) == 0 && was_refused;
}

static bool is_refused_in_a_grandchild(void)
{
    return in_child(is_refused);
}

static int fork_with_a_device(void)
{
    inherited = vector(1);
    open_scope = optrace_enter_trace("open at the fork");
    put(inherited, 2);
    bool passed = in_child(is_refused) && in_child(is_refused_on_a_new_thread) &&
                  in_child(is_refused_in_a_grandchild);
    optrace_exit(open_scope);
    return passed && holds(inherited, 2);
}

/* An error looks its place up under a lock, so this thread nearly always holds one. */
static void *fail_again_and_again(void *unused)
{
    while (!must_stop) {
        optrace_neg((optrace_tensor){0});
        optrace_clear_error();
        has_started = true;
    }
    return unused;
}

static int fork_beside_a_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, fail_again_and_again, NULL) != 0)
        return false;
    while (!has_started)
        sched_yield();
    bool passed = true;
    for (int i = 0; passed && i < FORKS; i++)
        passed = in_child(is_refused);
    must_stop = true;
    return pthread_join(thread, NULL) == 0 && passed;
}

static bool uses_the_device(void)
{
    return holds(vector(3), 3);
}

static int fork_before_the_device(void)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_free(optrace_empty(OPTRACE_F32, SHAPE(4)));
    optrace_exit(fake);
    return in_child(uses_the_device) && uses_the_device();
}

static void expect_true(int (*body)(void), const char *name)
{
    struct outcome outcome = run_process(NULL, NULL, body);
    expect_outcome(&outcome, outcome.answer, name);
}

int main(void)
{
    start_parent();
    if (IS_SANITIZED) {
        tap_skip(NO_FORK_BESIDE_THREADS);
    } else {
        expect_true(fork_with_a_device, "a child is refused the device, and its parent goes on");
        expect_true(fork_beside_a_thread,
                    "so is one whose parent had another thread in the library");
    }
    expect_true(fork_before_the_device, "a child and its parent can each open the device");
    return tap_done();
}
