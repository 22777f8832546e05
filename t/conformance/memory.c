/* The caching allocator: reuse, giving back, running out, and staying flat. */
#include "conformance/hold.h"
#include "conformance/support.h"

#include "core/arithmetic.h"
#include "runtime/allocator.h"

#include <malloc.h>

enum { BLOCK = 1 << 20, STEPS_PER_SYNC = 250 };

static optrace_tensor block_on(optrace_stream stream, int64_t bytes)
{
    static const uint8_t zeros[4 * BLOCK];
    optrace_scope scope = optrace_enter_stream(stream);
    optrace_tensor t = optrace_empty(OPTRACE_U8, 1, &bytes);
    optrace_write(t, zeros, (size_t)bytes);
    optrace_exit(scope);
    return t;
}

static int64_t blocks_held(void)
{
    return optrace_counter("held_bytes") / BLOCK;
}

static void start_empty(void)
{
    optrace_device_synchronize();
    optrace_empty_cache();
}

static void test_giving_back(void)
{
    optrace_tensor first = block_on(CURRENT, BLOCK), second = block_on(CURRENT, BLOCK);
    optrace_tensor view = optrace_narrow(first, 0, 0, 1);
    optrace_free(first);
    optrace_free(second);
    expect(blocks_held() == 2, "freed memory stays cached");
    optrace_empty_cache();
    expect(blocks_held() == 1, "empty_cache gives it back, but not what a view keeps alive");
    optrace_free(view);
    optrace_empty_cache();
    expect(optrace_counter("held_bytes") == 0 && optrace_counter("peak_bytes") / BLOCK == 2,
           "at last nothing is held, and the peak stays");
}

static void test_reuse(void)
{
    start_empty();
    optrace_stream slow = optrace_new_stream(), ordered = optrace_new_stream();
    struct backend_gate *gate = hold(slow);
    for (int i = 0; i < 10; i++)
        optrace_free(block_on(slow, BLOCK));
    expect(blocks_held() == 1, "a stream reuses its own block at once, with no wait");
    optrace_wait_stream(ordered, slow);
    optrace_free(block_on(ordered, BLOCK));
    expect(blocks_held() == 1, "so does a stream that comes after it");
    optrace_tensor other = block_on(CURRENT, BLOCK);
    expect(!optrace_stream_synchronize(CURRENT) && blocks_held() == 2,
           "an unordered stream gets another block, and does not wait");
    let_go(gate);
    optrace_stream_synchronize(ordered);
    optrace_tensor last = block_on(CURRENT, BLOCK);
    expect(blocks_held() == 2, "once the work has finished, any stream gets the block");
    optrace_free(other);
    optrace_free(last);
}

static void test_sync_dealloc_allows_reuse(void)
{
    start_empty();
    optrace_stream slow = optrace_new_stream();
    optrace_event done = optrace_new_event();
    struct backend_gate *gate = hold(slow);
    optrace_tensor t = block_on(slow, BLOCK);
    optrace_record_event(done, slow);
    optrace_sync_dealloc(done, CURRENT, t);
    optrace_free(block_on(CURRENT, BLOCK));
    let_go(gate);
    expect(blocks_held() == 1, "after sync_dealloc, its stream reuses the block at once");
    optrace_free(t);
    expect_error("stale_handle", "freed", "sync_dealloc has freed the handle");
}

static void test_running_out(void)
{
    optrace_empty(OPTRACE_F64, SHAPE(INT64_C(1) << 50));
    expect_error("out_of_device_memory", "9007199254740992 bytes",
                 "a tensor that can never fit is refused at once");

    start_empty();
    int64_t *room = &ot_default_runtime.device->info.memory_bytes, real_room = *room;
    *room = INT64_C(4) * BLOCK;
    optrace_free(block_on(optrace_new_stream(), INT64_C(3) * BLOCK));
    optrace_tensor first = block_on(CURRENT, INT64_C(2) * BLOCK);
    expect(blocks_held() == 2, "when memory runs out, the cache is given back first");
    optrace_tensor small = vector(1), second = block_on(CURRENT, INT64_C(2) * BLOCK);
    expect_error("out_of_device_memory", "2097152 more bytes", "then the call fails, with sizes");

    optrace_scope trace = optrace_enter_trace("too large");
    put(small, 2);
    optrace_tensor fits = optrace_keep(block_on(CURRENT, BLOCK));
    optrace_tensor too_much = optrace_keep(block_on(CURRENT, BLOCK));
    optrace_exit(trace);
    expect_error("out_of_device_memory", "optrace_exit", "a trace fails at its exit");
    expect(holds(small, 1), "it has run nothing");
    optrace_free(fits);
    optrace_free(too_much);
    optrace_free(first);
    optrace_free(second);
    optrace_free(block_on(CURRENT, INT64_C(3) * BLOCK));
    expect(blocks_held() == 3, "after a free there is room again");
    optrace_free(small);
    *room = real_room;
    start_empty();
    expect(optrace_counter("held_bytes") == 0, "the failures have lost no memory");
}

/* Each step has a new stream, event and input, and the host never sees most of them finish. */
static void run_steps(optrace_tensor state, optrace_tensor constant, int steps, bool traced)
{
    for (int step = 0; step < steps; step++) {
        optrace_scope scope = traced ? optrace_enter_trace("step") : optrace_enter_arena();
        optrace_stream side = optrace_new_stream();
        optrace_event ready = optrace_new_event();
        optrace_tensor input = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
        optrace_wait_stream(side, CURRENT);
        optrace_scope stream = optrace_enter_stream(side);
        optrace_copy(input, constant);
        optrace_exit(stream);
        optrace_record_event(ready, side);
        optrace_wait_event(ready, CURRENT);
        optrace_record_stream(input, side);
        optrace_copy(state, input);
        put(optrace_narrow(state, 0, step % LENGTH, 1), 3);
        optrace_exit(scope);
        if ((step + 1) % STEPS_PER_SYNC == 0)
            optrace_device_synchronize();
    }
}

static int64_t host_bytes(void)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
    return (int64_t)mallinfo2().uordblks;
#else
    return 0;
#endif
}

static void test_flat(bool traced)
{
    enum { WARM_UP = 1000, MAX_ROUNDS = 60, STEPS = 2000, SLACK_PER_STEP = 16 };
    const char *mode = traced ? "traced" : "eager";
    optrace_tensor state = vector(0), constant = vector(3);
    run_steps(state, constant, WARM_UP, traced);
    struct counts before = counts_now();
    uint32_t queues = ot_queue_count;
    /* A leak shows in every round; a driver's pools and its heap grow less and less. */
    int64_t grown = INT64_MAX;
    for (int round = 0; round < MAX_ROUNDS && grown / STEPS >= SLACK_PER_STEP; round++) {
        int64_t host = host_bytes();
        run_steps(state, constant, STEPS, traced);
        grown = min_i64(grown, host_bytes() - host);
    }
    struct counts used = counts_since(before);
    /* After record_stream, an input's block is reused only once the device has finished its step.
     * So there is a block for each step by which the device has ever lagged, which is up to it. */
    int64_t in_flight =
        STEPS_PER_SYNC * ot_block_bytes(&ot_default_runtime, LENGTH * sizeof(float));
    expect(holds(state, 3) && used.held < in_flight && !used.races && !used.traces &&
               ot_queue_count == queues,
           "%s: ever-new streams and events take no more queues or plans, and memory only for the "
           "steps in flight",
           mode);
    if (!host_bytes())
        tap_skip("the host's allocator does not say what it holds");
    else if (!expect(grown / STEPS < SLACK_PER_STEP, "%s: nor more host memory", mode))
        tap_note("each round took %lld bytes or more", (long long)grown);
}

/* Each product doubles every element, on the other stream than the one before. */
static void test_peak_of_a_step(void)
{
    static const int64_t widths[] = {64, 1024, 128, 256, 512, 512, 256, 16};
    enum { ROWS = 512, LAYERS = LIST_LENGTH(widths) - 1, MAX_LIVE = 4 * ROWS * (1024 + 128) };
    optrace_scope arena = optrace_enter_arena();
    optrace_stream streams[] = {CURRENT, optrace_new_stream()};
    optrace_tensor t = optrace_full(OPTRACE_F32, SHAPE(ROWS, widths[0]), 1), weights[LAYERS];
    for (int i = 0; i < LAYERS; i++)
        weights[i] = optrace_full(OPTRACE_F32, 2, &widths[i], 2.0 / (double)widths[i]);
    start_empty();
    int64_t before = optrace_counter("held_bytes");
    optrace_scope trace = optrace_enter_trace("layers");
    for (int i = 0; i < LAYERS; i++) {
        optrace_wait_stream(streams[i % 2], CURRENT);
        optrace_fork(CURRENT, streams[i % 2]);
        t = optrace_matmul(t, weights[i]);
    }
    optrace_keep(t);
    optrace_exit(trace);
    double taken = (double)(optrace_counter("held_bytes") - before) / MAX_LIVE;
    expect(taken <= 1.1 && holds(optrace_select(t, 0, 0), 1 << LAYERS) &&
               holds(optrace_select(t, 0, ROWS - 1), 1 << LAYERS),
           "a step on two streams takes %.2f times the most that is live in it", taken);
    optrace_exit(arena);
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_giving_back();
    test_reuse();
    test_sync_dealloc_allows_reuse();
    test_peak_of_a_step();
    test_running_out();
    test_flat(false);
    test_flat(true);
    optrace_exit(arena);
    optrace_empty_cache();
    expect(optrace_counter("held_bytes") == 0, "the arena's exit frees all that is left");
    return tap_done();
}
