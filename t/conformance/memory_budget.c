/* What is held follows what is live, when sizes change and when the host runs ahead. The tensors
 * are large, but only their first byte is written. */
#include "conformance/hold.h"
#include "conformance/support.h"

#include "core/arithmetic.h"

#include <pthread.h>
#include <time.h>

#define MIB (INT64_C(1) << 20)
#define ALLOWANCE (64 * MIB)

enum memory { ON_DEVICE, ON_HOST };

static const char *const memory_names[] = {"device memory", "host memory"};

static int64_t held(enum memory memory)
{
    return memory == ON_HOST ? ot_default_runtime.host_cache.held : optrace_counter("held_bytes");
}

/* The current stream uses it. */
static optrace_tensor used_block(enum memory memory, int64_t bytes)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor t =
        (memory == ON_HOST ? optrace_empty_host : optrace_empty)(OPTRACE_U8, 1, &bytes);
    optrace_fill(optrace_narrow(t, 0, 0, 1), 1);
    optrace_keep(t);
    optrace_exit(arena);
    return t;
}

static void start_empty(void)
{
    optrace_device_synchronize();
    optrace_empty_cache();
}

static void test_peak_counts_memory_in_flight(void)
{
    optrace_free(used_block(ON_DEVICE, 4 * MIB));
    start_empty();
    struct backend_gate *gate = hold(CURRENT);
    for (int i = 0; i < 3; i++) {
        optrace_free(used_block(ON_DEVICE, 4 * MIB));
        optrace_empty_cache();
    }
    let_go(gate);
    expect(optrace_counter("peak_bytes") == 12 * MIB,
           "the peak counts blocks that were released while queued work used them");
}

/* Each step replaces every tensor by one of the next size. Gives the most by which the memory held
 * passed the budget. */
static int64_t excess_while_resizing(enum memory memory, int64_t bytes, double factor, int steps)
{
    enum { TENSORS = 4 };
    optrace_tensor tensors[TENSORS] = {{0}};
    int64_t excess = INT64_MIN;
    for (int step = 0; step < steps; step++) {
        int64_t earlier = bytes;
        bytes = (int64_t)((double)bytes * factor);
        for (int i = 0; i < TENSORS; i++) {
            optrace_tensor next = used_block(memory, bytes);
            int64_t live = (TENSORS + 1) * max_i64(bytes, earlier);
            excess = max_i64(excess, held(memory) - live - live / 4 - ALLOWANCE);
            optrace_free(tensors[i]);
            tensors[i] = next;
        }
    }
    for (int i = 0; i < TENSORS; i++)
        optrace_free(tensors[i]);
    return excess;
}

static void test_changing_sizes(enum memory memory)
{
    start_empty();
    expect(excess_while_resizing(memory, 2 * MIB, 1.07, 24) <= 0, "%s: growing tensors",
           memory_names[memory]);
    expect(excess_while_resizing(memory, 10 * MIB, 1 / 1.07, 24) <= 0, "%s: which then shrink",
           memory_names[memory]);
}

/* Its two phases need more blocks than are ever live together. */
static void run_uneven_step(void)
{
    optrace_free(used_block(ON_DEVICE, 72 * MIB));
    optrace_free(used_block(ON_DEVICE, 80 * MIB));
}

static void test_steady_loop(void)
{
    start_empty();
    for (int step = 0; step < 3; step++)
        run_uneven_step();
    int64_t evicted = ot_default_runtime.device_cache.evicted;
    for (int step = 0; step < 10; step++)
        run_uneven_step();
    expect(ot_default_runtime.device_cache.evicted == evicted && held(ON_DEVICE) == 152 * MIB,
           "a steady loop keeps its blocks after its third step");
    optrace_device_synchronize();
    for (int step = 0; step < 2000; step++)
        optrace_free(used_block(ON_DEVICE, 1));
    expect(held(ON_DEVICE) <= ALLOWANCE, "and gives them up once it has ended");
}

static void *let_go_later(void *gate)
{
    nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
    let_go(gate);
    return NULL;
}

/* A loader makes batches, which the main stream is slow to use. */
static void test_running_ahead(enum memory memory, bool has_stream_per_batch)
{
    enum { STEPS = 60 };
    start_empty();
    optrace_stream loader = optrace_new_stream();
    optrace_tensor total = optrace_zeros(OPTRACE_U8, SHAPE(1));
    pthread_t thread;
    int64_t most = 0;
    for (int step = 0; step < STEPS; step++) {
        if (step == 1)
            pthread_create(&thread, NULL, let_go_later, hold(CURRENT));
        optrace_scope arena = optrace_enter_arena();
        optrace_stream stream = has_stream_per_batch ? optrace_new_stream() : loader;
        optrace_scope loading = optrace_enter_stream(stream);
        optrace_tensor batch = used_block(memory, 4 * MIB);
        optrace_exit(loading);
        optrace_wait_stream(CURRENT, stream);
        optrace_copy(total, optrace_add(total, optrace_narrow(batch, 0, 0, 1)));
        optrace_exit(arena);
        most = max_i64(most, held(memory));
    }
    pthread_join(thread, NULL);
    uint8_t sum = 0;
    optrace_read(total, &sum, sizeof sum);
    expect(sum == STEPS && most <= ALLOWANCE + 9 * MIB, "%s: a loader that runs ahead on %s",
           memory_names[memory], has_stream_per_batch ? "many streams" : "one stream");
    optrace_free(total);
    optrace_free_stream(loader);
}

int main(void)
{
    start_on_device();
    test_peak_counts_memory_in_flight();
    test_steady_loop();
    test_changing_sizes(ON_DEVICE);
    test_running_ahead(ON_DEVICE, false);
    test_running_ahead(ON_DEVICE, true);
    optrace_free(used_block(ON_HOST, 1));
    if (took_error("host_tensor")) {
        tap_skip("this device's kernels cannot reach host memory");
    } else {
        test_changing_sizes(ON_HOST);
        test_running_ahead(ON_HOST, false);
    }
    return tap_done();
}
