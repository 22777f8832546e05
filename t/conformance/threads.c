/* Errors and scopes belong to a thread; tensors, streams and the caches to the process. */
#include "conformance/support.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, STEPS = 300 };

struct job {
    optrace_stream stream;
    optrace_tensor input, total;
    optrace_scope scope;
    int number;
    bool passed;
};

static void run_jobs(void *(*body)(void *), struct job *jobs, int count)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, body, &jobs[i]) != 0)
            exit(EXIT_FAILURE);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static bool passes_on_a_thread(void *(*body)(void *), struct job job)
{
    run_jobs(body, &job, 1);
    return job.passed;
}

static void *look_at_ambient_state(void *argument)
{
    struct job *job = argument;
    job->passed = !optrace_error() && optrace_stream_equal(optrace_current_stream(), job->stream);
    optrace_sum((optrace_tensor){0}, 0);
    return NULL;
}

static void *look_into_a_trace(void *argument)
{
    struct job *job = argument;
    job->passed = holds(job->input, 1);
    job->passed &= (holds(job->total, 2), took_error("pending_tensor"));
    job->passed &= (optrace_exit(job->scope), took_error("scope_order"));
    job->passed &= (optrace_keep(job->total), took_error("scope_order"));
    return NULL;
}

static void *leave_a_trace_open(void *argument)
{
    struct job *job = argument;
    optrace_enter_trace("never exited");
    optrace_enter_stream(optrace_new_stream());
    put(job->input, 9);
    job->passed = vector(9).id;
    return NULL;
}

static void test_what_is_local(void)
{
    struct job job = {.stream = optrace_current_stream(), .input = vector(1)};
    optrace_scope scope = optrace_enter_stream(optrace_new_stream());
    optrace_sum(job.input, 5);
    tap_ok(passes_on_a_thread(look_at_ambient_state, job),
           "a new thread has no error, and starts on the main stream");
    optrace_exit(scope);
    expect_error("bad_axis", "axis 5", "its error is not this thread's");

    job.scope = optrace_enter_trace("open");
    put(job.input, 3);
    job.total = vector(2);
    expect(passes_on_a_thread(look_into_a_trace, job),
           "another thread sees nothing of an open trace, and cannot end it");
    optrace_exit(job.scope);
    expect(holds(job.input, 3), "the trace runs at its own exit");
    expect(passes_on_a_thread(leave_a_trace_open, job) && holds(job.input, 3),
           "a trace that its thread leaves open runs nothing");
}

static void *accumulate(void *argument)
{
    struct job *job = argument;
    optrace_scope stream = optrace_enter_stream(job->stream);
    for (int step = 0; step < STEPS; step++) {
        optrace_scope scope = step % 2 ? optrace_enter_trace("step") : optrace_enter_arena();
        optrace_stream helper = optrace_new_stream();
        optrace_event ready = optrace_new_event();
        optrace_tensor term = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
        put_on(helper, term, (float)job->number);
        optrace_record_event(ready, helper);
        optrace_wait_event(ready, CURRENT);
        optrace_copy(job->total, optrace_add(job->total, optrace_add(job->input, term)));
        optrace_exit(scope);
        if (step % 50 == job->number)
            optrace_stream_synchronize(CURRENT);
        else if (step % 101 == job->number)
            optrace_empty_cache();
    }
    job->passed = holds(job->total, (float)(STEPS * (job->number + 1)));
    optrace_free(job->total);
    optrace_exit(stream);
    job->passed &= !optrace_error();
    return NULL;
}

static void test_accumulating(bool shares_a_stream)
{
    struct job jobs[THREADS];
    optrace_tensor ones = vector(1);
    optrace_stream shared = optrace_new_stream();
    for (int i = 0; i < THREADS; i++)
        jobs[i] = (struct job){.stream = shares_a_stream ? shared : optrace_new_stream(),
                               .input = ones,
                               .total = vector(0),
                               .number = i};
    optrace_device_synchronize();
    struct counts before = counts_now();
    run_jobs(accumulate, jobs, THREADS);
    struct counts used = counts_since(before);
    bool passed = true;
    for (int i = 0; i < THREADS; i++)
        passed &= jobs[i].passed;
    expect(passed && !used.races, "threads on %s get their own sums",
           shares_a_stream ? "one shared stream" : "private streams");
    expect(used.traces <= 1 && used.traces + used.hits == THREADS * STEPS / 2,
           "they share one plan, and no count is lost");
}

static void *increment(void *argument)
{
    struct job *job = argument;
    optrace_scope stream = optrace_enter_stream(job->stream);
    for (int step = 0; step < STEPS; step++) {
        optrace_scope trace = optrace_enter_trace("increment");
        optrace_copy(job->total, optrace_add(job->total, job->input));
        optrace_exit(trace);
    }
    optrace_exit(stream);
    return NULL;
}

static void test_racing(void)
{
    struct job jobs[THREADS];
    optrace_tensor ones = vector(1), total = vector(0);
    for (int i = 0; i < THREADS; i++)
        jobs[i] = (struct job){.stream = optrace_new_stream(), .input = ones, .total = total};
    optrace_device_synchronize();
    struct counts before = counts_now();
    run_jobs(increment, jobs, THREADS);
    optrace_device_synchronize();
    expect(holds(total, THREADS * STEPS) && counts_since(before).races >= THREADS - 1,
           "races between the streams of several threads are repaired");
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    test_what_is_local();
    test_accumulating(false);
    test_accumulating(true);
    test_racing();
    optrace_exit(arena);
    optrace_empty_cache();
    expect(optrace_counter("held_bytes") == 0, "the threads have left no memory behind");
    return tap_done();
}
