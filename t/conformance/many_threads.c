/* Many threads at once, and threads that must not hold one another up. Built with
 * ThreadSanitizer, this is also the test of the library's own locks. */
#include "conformance/hold.h"
#include "conformance/support.h"
#include "support/random.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { THREADS = 8, STEPS = 250, PART = LENGTH / THREADS, FRESH_TENSORS = 200 };

/* What all the threads of a test share. */
static struct {
    const char *far_device; /* a second one, if there is one */
    optrace_stream streams[2];
    optrace_event event;
    optrace_function increment;
    optrace_tensor ones, total, fresh[FRESH_TENSORS];
    _Atomic uint64_t mailbox; /* a tensor that one thread has made and another will free */
    pthread_barrier_t barrier;
} shared;

struct worker {
    pthread_t thread;
    void (*body)(struct worker *worker);
    int number;
    uint64_t random;
    int increments;
    bool passed;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_barrier_wait(&shared.barrier);
    worker->body(worker);
    if (optrace_error())
        tap_note("thread %d: %s", worker->number, optrace_error()->message);
    worker->passed &= !optrace_error();
    return NULL;
}

static void start(struct worker *worker, void (*body)(struct worker *), int number)
{
    *worker =
        (struct worker){.body = body, .number = number, .random = (uint64_t)number, .passed = true};
    if (pthread_create(&worker->thread, NULL, work, worker) != 0)
        exit(EXIT_FAILURE);
}

/* Gives the sum of their increments, or -1 if one has failed. */
static int run_workers(void (*body)(struct worker *))
{
    struct worker workers[THREADS];
    pthread_barrier_init(&shared.barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        start(&workers[i], body, i);
    int increments = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        increments = increments >= 0 && workers[i].passed ? increments + workers[i].increments : -1;
    }
    pthread_barrier_destroy(&shared.barrier);
    return increments;
}

static int draw(struct worker *worker, int bound)
{
    return (int)random_between(&worker->random, 0, bound - 1);
}

static void add_ones(optrace_tensor t)
{
    optrace_copy(t, optrace_add(t, shared.ones));
}

static void increment_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    add_ones(in[0].tensor);
}

static void swap_mail(struct worker *worker)
{
    optrace_tensor received = {atomic_exchange(&shared.mailbox, vector(5).id)};
    worker->passed &= !received.id || holds(received, 5);
    optrace_free(received);
}

static void do_something_else(struct worker *worker, optrace_stream stream, optrace_tensor own)
{
    switch (draw(worker, 12)) {
    case 0:
        optrace_record_event(shared.event, stream);
        break;
    case 1:
        optrace_wait_event(shared.event, stream);
        break;
    case 2:
        optrace_wait_stream(stream, shared.streams[draw(worker, 2)]);
        break;
    case 3:
        optrace_event_query(shared.event);
        optrace_stream_query(shared.streams[0]);
        break;
    case 4:
        optrace_event_synchronize(shared.event);
        break;
    case 5:
        draw(worker, 2) ? optrace_device_synchronize() : optrace_empty_cache();
        break;
    case 6:
        optrace_set_name(shared.total, "total");
        optrace_set_stream_name(shared.streams[0], "shared");
        optrace_record_stream(shared.total, stream);
        break;
    case 7:
        swap_mail(worker);
        break;
    case 8: {
        optrace_tensor far = optrace_to_device(own, shared.far_device);
        optrace_copy(own, far);
        optrace_free(far);
        break;
    }
    default:
        break;
    }
}

/* Nothing orders the increments of the shared total but the repair of their races. */
static void do_anything(struct worker *worker)
{
    optrace_stream private = optrace_new_stream();
    optrace_tensor own = vector(0);
    for (int step = 0; step < STEPS; step++) {
        int choice = draw(worker, 5);
        optrace_stream passing = choice == 2 ? optrace_new_stream() : (optrace_stream){0};
        optrace_stream stream = choice < 2   ? shared.streams[choice]
                                : passing.id ? passing
                                             : private;
        optrace_scope on_stream = optrace_enter_stream(stream);
        bool is_traced = draw(worker, 2);
        optrace_scope scope = is_traced ? optrace_enter_trace("step") : optrace_enter_arena();
        add_ones(own);
        if (is_traced)
            add_ones(shared.total);
        optrace_exit(scope);
        worker->increments += is_traced;
        do_something_else(worker, stream, own);
        optrace_exit(on_stream);
        optrace_free_stream(passing);
    }
    worker->passed &= holds(own, STEPS);
    optrace_free(own);
    optrace_free_stream(private);
}

static void test_anything(void)
{
    shared.total = vector(0);
    struct counts before = counts_now();
    int increments = run_workers(do_anything);
    optrace_free((optrace_tensor){shared.mailbox});
    struct counts used = counts_since(before);
    expect(increments > 0 && holds(shared.total, (float)increments) && used.races > 0,
           "eight threads on shared and private streams get right values, and races are repaired");
    expect(used.traces == 1 && used.hits == increments - 1,
           "though all start at once, one of them plans the trace");
}

static void call_function(struct worker *worker)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope stream = optrace_enter_stream(optrace_new_stream());
    optrace_value own = {.tensor = vector(0)}, total = {.tensor = shared.total};
    for (int step = 0; step < STEPS; step++) {
        bool is_shared = draw(worker, 2);
        optrace_call(shared.increment, is_shared ? &total : &own, NULL, NULL, 0);
        worker->increments += is_shared;
    }
    worker->passed = holds(own.tensor, (float)(STEPS - worker->increments));
    optrace_exit(stream);
    optrace_exit(arena);
}

static void test_one_function(void)
{
    shared.increment = optrace_compile("increment", increment_body, 1, 0);
    optrace_set_skip_body(shared.increment, true);
    put(shared.total, 0);
    int increments = run_workers(call_function);
    expect(increments > 0 && holds(shared.total, (float)increments),
           "eight threads that call one compiled function get right values");
    optrace_free_function(shared.increment);
}

static void fill_own_part(struct worker *worker)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    optrace_stream stream = optrace_new_stream();
    for (int i = 0; i < FRESH_TENSORS; i++)
        put_on(stream, optrace_narrow(shared.fresh[i], 0, (int64_t)worker->number * PART, PART),
               (float)worker->number);
    optrace_exit(policy);
    optrace_exit(arena);
}

static void test_first_use(void)
{
    for (int i = 0; i < FRESH_TENSORS; i++)
        shared.fresh[i] = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    bool passed = run_workers(fill_own_part) == 0;
    optrace_device_synchronize();
    for (int i = 0; i < FRESH_TENSORS * THREADS; i++)
        passed &=
            holds(optrace_narrow(shared.fresh[i / THREADS], 0, (int64_t)(i % THREADS) * PART, PART),
                  (float)(i % THREADS));
    expect(passed, "threads fill the parts of tensors that have no memory yet, with no race");
}

static void write_or_be_refused(struct worker *worker)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    put_on(optrace_new_stream(), shared.total, 1);
    worker->increments = optrace_error() && took_error("race");
    optrace_exit(policy);
    optrace_exit(arena);
}

static void test_refusal(void)
{
    bool passed = true;
    for (int round = 0; round < 20; round++) {
        optrace_device_synchronize();
        passed &= run_workers(write_or_be_refused) == THREADS - 1;
    }
    expect(passed, "of eight threads that write one tensor at once, exactly seven are refused");
}

static void read_behind_gate(struct worker *worker)
{
    worker->passed = holds_on(shared.streams[0], shared.ones, 1);
}

static void make_steps(struct worker *worker)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope stream = optrace_enter_stream(shared.streams[1]);
    optrace_tensor own = vector(0);
    for (int step = 0; step < STEPS; step++)
        add_ones(own);
    worker->passed = holds(own, STEPS);
    optrace_exit(stream);
    optrace_exit(arena);
}

static bool steps_pass(void)
{
    struct worker worker;
    start(&worker, make_steps, 0);
    pthread_join(worker.thread, NULL);
    return worker.passed;
}

/* If the steps queued behind the other thread, these would never end. */
static void test_independence(void)
{
    pthread_barrier_init(&shared.barrier, NULL, 1);
    steps_pass();
    optrace_device_synchronize();
    struct backend_gate *gate = hold(shared.streams[0]);
    struct worker reader;
    start(&reader, read_behind_gate, 0);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    bool passed = steps_pass();
    let_go(gate);
    pthread_join(reader.thread, NULL);
    expect(passed && reader.passed, "a thread that waits for the device stops no other");

    struct stream *busy = ot_handle_get(shared.streams[0].id, HANDLE_STREAM, "stream");
    queue_lock(busy->queue);
    passed = steps_pass();
    queue_unlock(busy->queue);
    expect(passed, "nor does one that is in the middle of a launch on another stream");
    pthread_barrier_destroy(&shared.barrier);
}

static void meet_bad_index(struct worker *worker)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_scope stream = optrace_enter_stream(optrace_new_stream());
    bool is_bad = worker->number % 2;
    int64_t where = is_bad ? LENGTH : 0;
    optrace_tensor index = optrace_empty(OPTRACE_I64, SHAPE(1));
    optrace_write(index, &where, sizeof where);
    for (int step = 0; step < 20; step++) {
        bool was_read = holds(optrace_gather(shared.ones, 0, index), 1);
        worker->passed &= is_bad ? !was_read && took_error("index_out_of_range") : was_read;
    }
    optrace_exit(stream);
    optrace_exit(arena);
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    setenv("STANDIN_CUDA_DEVICES", "2", 0);
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    shared.far_device = optrace_current_device();
    bool is_cuda = strncmp(shared.far_device, "cuda", 4) == 0;
    if (optrace_device_count(is_cuda ? "cuda" : "opencl") > 1)
        shared.far_device = is_cuda ? "cuda:1" : "opencl:1";
    optrace_scope arena = optrace_enter_arena();
    shared.streams[0] = optrace_new_stream();
    shared.streams[1] = optrace_new_stream();
    shared.event = optrace_new_event();
    shared.ones = vector(1);
    optrace_device_synchronize();
    test_anything();
    test_one_function();
    test_first_use();
    test_refusal();
    test_independence();
    expect(run_workers(meet_bad_index) == 0, "a bad index is the error of the thread that met it");
    optrace_exit(arena);
    optrace_empty_cache();
    expect(optrace_counter("held_bytes") == 0, "the threads have left no memory behind");
    return tap_done();
}
