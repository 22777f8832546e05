/* Steps with ever-changing shapes, streams and events keep the host's and the device's memory flat,
 * once the caches are full. With OPTRACE_TEST_ALL=1 there are a million of them. */
#include "conformance/support.h"
#include "core/arithmetic.h"
#include "core/memory.h"
#include "support/random.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TOTALS = 1 << 14,
    STEPS_TO_FILL_CACHES = 7000,
    MEASURES = 4,
    SLACK_BYTES = 256 << 10, /* which plans the cache holds is a matter of chance */
};

static struct {
    optrace_tensor totals;
    optrace_function add_to;
    int32_t expected[TOTALS];
    uint64_t seed;
} run = {.seed = 1};

static int64_t draw(int64_t low, int64_t high)
{
    return random_between(&run.seed, low, high);
}

static void add_constant(const optrace_expr *in, optrace_expr *out, const void *amount)
{
    *out = optrace_expr_add(*in, optrace_expr_const_int(*(const int64_t *)amount));
}

/* Takes a part and an amount. Gives the sum, and an event for its end. */
static void add_to(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_add(in[0].tensor, in[1].tensor);
    optrace_copy(in[0].tensor, out[0].tensor);
    out[1].event = optrace_new_event();
    optrace_record_event(out[1].event, CURRENT);
}

/* Scratch tensors of any dtype and rank make nearly every trace a new one. */
static void add_in_trace(optrace_tensor part, int64_t amount, optrace_value out[2])
{
    optrace_scope trace = optrace_enter_trace("step");
    for (int i = 0; i < 4; i++)
        optrace_empty((optrace_dtype)draw(OPTRACE_F32, OPTRACE_BOOL), (int)draw(0, 3),
                      (int64_t[]){draw(1, 99), draw(1, 99), draw(1, 99)});
    optrace_pointwise(add_constant, 1, &part, 1, &out[0].tensor, &amount);
    optrace_copy(part, optrace_keep(out[0].tensor));
    out[1].event =
        optrace_keep_event(draw(0, 1) ? optrace_new_event() : optrace_new_timing_event());
    optrace_record_event(out[1].event, CURRENT);
    optrace_exit(trace);
}

/* Now and then the function is compiled anew, and the amount comes from host memory. */
static void add_in_function(optrace_tensor part, int64_t amount, optrace_value out[2])
{
    if (draw(0, 99) == 0) {
        optrace_free_function(run.add_to);
        run.add_to = optrace_compile("add_to", add_to, 2, 2);
        optrace_set_skip_body(run.add_to, true);
    }
    optrace_value in[] = {{.tensor = part}, {.tensor = optrace_scalar_int(amount)}};
    if (draw(0, 9) == 0) {
        optrace_tensor staged = optrace_empty_host(OPTRACE_I32, SHAPE(draw(1, 5000)));
        int32_t *first = optrace_host_data(staged, OPTRACE_ACCESS_WRITE);
        if (first)
            *first = (int32_t)amount;
        in[1].tensor = optrace_empty(OPTRACE_I32, SHAPE(1));
        optrace_copy(in[1].tensor, optrace_narrow(staged, 0, 0, 1));
    }
    optrace_call(run.add_to, in, out, NULL, 0);
}

/* Adds a number to a random range of the totals, on a new stream. One step in four leaves the
 * order with earlier steps to the race checker. */
static void take_step(void)
{
    int64_t length = draw(100, 2000), start = draw(1, TOTALS - length), amount = draw(-9, 9);
    optrace_scope arena = optrace_enter_arena();
    optrace_stream outer = CURRENT, own = optrace_new_priority_stream((int)draw(-1, 0));
    bool is_ordered = draw(0, 3);
    if (is_ordered)
        optrace_wait_stream(own, outer);
    optrace_scope stream = optrace_enter_stream(own);
    optrace_value out[2];
    (draw(0, 2) ? add_in_trace : add_in_function)(optrace_narrow(run.totals, 0, start, length),
                                                  amount, out);
    optrace_exit(stream);
    if (is_ordered)
        optrace_sync_dealloc(out[1].event, outer, out[0].tensor);
    optrace_exit(arena);
    for (int64_t i = start; i < start + length; i++)
        run.expected[i] += (int32_t)amount;
}

static bool take_steps(int64_t count)
{
    static int32_t totals[TOTALS];
    for (int64_t step = 0; step < count && !optrace_error(); step++)
        take_step();
    optrace_device_synchronize();
    return optrace_read(run.totals, totals, sizeof totals) == OPTRACE_OK &&
           memcmp(totals, run.expected, sizeof totals) == 0;
}

/* The driver's are counted too. It is 0 where that cannot be known. */
static int64_t host_bytes(void)
{
    optrace_empty_cache();
#if defined __GLIBC__ && !defined HAS_ADDRESS_SANITIZER && __GLIBC_MINOR__ >= 33
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
#else
    return 0;
#endif
}

int main(void)
{
    int64_t steps = getenv("OPTRACE_TEST_ALL") ? 1000000 : 6000;
    unsetenv("OPTRACE_VERIFY");
    start_on_device();
    alarm(0); /* a long run is no deadlock */
    optrace_set_race_handler(ignore_race, NULL);
    run.add_to = optrace_compile("add_to", add_to, 2, 2);
    optrace_set_skip_body(run.add_to, true);
    run.totals = optrace_empty(OPTRACE_I32, SHAPE(TOTALS));
    optrace_write(run.totals, run.expected, sizeof run.expected);
    /* A longer run meets rarer sizes, and one kind of those has a kernel of its own. */
    bool is_right = take_steps(max_i64(steps / 10, STEPS_TO_FILL_CACHES));
    int64_t first_bytes = host_bytes(), first_held = optrace_counter("held_bytes"), growth = 0;
    struct counts before = counts_now();
    for (int i = 0; i < MEASURES; i++) {
        is_right = take_steps(steps / MEASURES) && is_right;
        int64_t bytes = host_bytes();
        tap_note("the heap has grown from %d KiB by %d KiB", (int)(first_bytes >> 10),
                 (int)((bytes - first_bytes) >> 10));
        growth = bytes - first_bytes > growth ? bytes - first_bytes : growth;
    }
    struct counts counts = counts_since(before);
    expect(is_right, "%d steps give right totals", (int)steps);
    expect(counts.traces > steps / 2 && counts.races > 0, "they have %d new traces and %d races",
           (int)counts.traces, (int)counts.races);
    expect(counts.built == 0, "they build no more kernels");
    expect(optrace_counter("held_bytes") == first_held && optrace_counter("peak_bytes") < 300 << 20,
           "the device's memory stays flat");
    if (first_bytes)
        expect(growth < SLACK_BYTES, "and so does the host's");
    else
        tap_skip("this allocator does not tell its size");
    return tap_done();
}
