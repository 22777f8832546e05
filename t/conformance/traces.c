/* When a trace runs, when it hits the cache, and what breaks and failures leave behind. */
#include "conformance/support.h"

/* dst = a * scale + b */
static void scale_and_add(optrace_tensor dst, optrace_tensor a, double scale, optrace_tensor b)
{
    optrace_scope trace = optrace_enter_trace("scale and add");
    optrace_copy(dst, optrace_add(optrace_mul(a, optrace_scalar(scale)), b));
    optrace_exit(trace);
}

static bool was_one_hit(struct counts before)
{
    struct counts used = counts_since(before);
    return used.hits == 1 && used.traces == 0 && used.built == 0 && used.launches == 1;
}

static bool was_one_miss(struct counts before)
{
    struct counts used = counts_since(before);
    return used.hits == 0 && used.traces == 1;
}

static void test_hits(void)
{
    optrace_tensor dst = vector(0), a = vector(2), b = vector(3);
    struct counts before = counts_now();
    scale_and_add(dst, a, 10, b);
    expect(was_one_miss(before) && holds(dst, 23), "a new graph counts as a trace");
    before = counts_now();
    scale_and_add(dst, a, -0.5, b);
    expect(was_one_hit(before) && holds(dst, 2), "a new scalar hits the cache");
    before = counts_now();
    scale_and_add(a, b, 1, dst);
    expect(was_one_hit(before) && holds(a, 5), "swapped tensors hit it");

    optrace_scope scope = optrace_enter_stream(optrace_new_stream());
    optrace_tensor other = vector(0);
    before = counts_now();
    scale_and_add(other, vector(4), 2, vector(1));
    expect(was_one_hit(before) && holds(other, 9), "new tensors on a new stream hit it");
    optrace_exit(scope);
}

static void test_misses(void)
{
    optrace_tensor dst = vector(0), a = vector(2), b = vector(3);
    struct counts before = counts_now();
    scale_and_add(dst, a, 10, a);
    expect(was_one_miss(before) && holds(dst, 22), "two inputs that become one miss the cache");
    before = counts_now();
    scale_and_add(a, optrace_narrow(a, 0, 0, LENGTH), 10, b);
    expect(was_one_miss(before) && holds(a, 23), "so does an input that aliases the output");
    before = counts_now();
    optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    scale_and_add(dst, a, 0, b);
    optrace_exit(policy);
    expect(was_one_miss(before) && !counts_since(before).built && holds(dst, 3),
           "so does another race policy, though it builds no kernel");
}

static void write_on_both(optrace_stream first, optrace_stream second)
{
    optrace_tensor x = vector(0), y = vector(0);
    optrace_device_synchronize();
    optrace_scope trace = optrace_enter_trace("two streams");
    put_on(first, x, 1);
    put_on(second, y, 2);
    optrace_exit(trace);
    expect(holds_on(first, x, 1) && holds_on(second, y, 2), "each write ran on its own stream");
}

static void test_equal_streams(void)
{
    optrace_stream a = optrace_new_stream(), b = optrace_new_stream();
    write_on_both(a, b);
    struct counts before = counts_now();
    write_on_both(b, optrace_current_stream());
    expect(counts_since(before).hits == 1, "a plan is not tied to its streams");
    before = counts_now();
    write_on_both(a, a);
    expect(was_one_miss(before) && !counts_since(before).races,
           "which streams are equal is part of the key");
}

static optrace_tensor counting(void)
{
    float values[4 * LENGTH];
    for (int i = 0; i < LIST_LENGTH(values); i++)
        values[i] = (float)i;
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(LIST_LENGTH(values)));
    optrace_write(t, values, sizeof values);
    return t;
}

static bool counts_from(optrace_tensor t, int first)
{
    float values[LENGTH] = {0};
    bool equal = !optrace_read(t, values, sizeof values);
    for (int i = 0; i < LENGTH; i++)
        equal &= values[i] == (float)(first + i);
    return equal;
}

static void test_offsets(void)
{
    optrace_tensor numbers = counting(), dst = vector(0), zeros = vector(0);
    struct counts before = counts_now();
    bool right = true;
    for (int offset = 0; offset < 40; offset++) {
        scale_and_add(dst, optrace_narrow(numbers, 0, offset, LENGTH), 1, zeros);
        right &= counts_from(dst, offset);
    }
    struct counts used = counts_since(before);
    expect(right && used.traces <= 2 && used.built <= 2, "40 offsets cost at most two traces");

    for (int shift = -LENGTH; shift <= LENGTH; shift += LENGTH) {
        for (int from = LENGTH; from < LENGTH + 2; from++) {
            numbers = counting();
            int to = shift ? from + shift : from + 1;
            dst = optrace_narrow(numbers, 0, to, LENGTH);
            scale_and_add(dst, optrace_narrow(numbers, 0, from, LENGTH), 1, zeros);
            right &= counts_from(dst, from);
        }
    }
    expect(right, "views of one storage are right when they come to overlap, and when they part");
}

static void test_new_values_build_nothing(void)
{
    optrace_tensor x = vector(0);
    optrace_fill(x, 0.5);
    optrace_mul(x, optrace_scalar(3));
    struct counts before = counts_now();
    bool right = true;
    for (int value = -2; value <= 2; value++) {
        optrace_fill(x, value);
        right &= holds(optrace_mul(x, optrace_scalar(value)), (float)(value * value));
    }
    struct counts used = counts_since(before);
    expect(right && !used.built, "eager fills and scalars build no kernel for a new value");
    expect(used.launches == 10 && !used.traces && !used.hits && !used.breaks,
           "eager ops count as launches, and as neither traces, hits nor breaks");
}

static void test_nothing_starts_early(void)
{
    optrace_tensor dst = vector(0), a = vector(2), b = vector(3);
    struct counts before = counts_now();
    optrace_scope outer = optrace_enter_trace("outer");
    scale_and_add(dst, a, 1, b);
    bool sizes_known = optrace_size(dst, 0) == LENGTH;
    expect(sizes_known && !counts_since(before).launches,
           "a nested trace starts nothing at its exit, nor does asking for a size");
    optrace_exit(outer);
    expect(was_one_hit(before) && holds(dst, 5), "it joins the outer trace");

    before = counts_now();
    optrace_exit(optrace_enter_trace(NULL));
    expect(!counts_since(before).launches, "an empty trace with no name is fine");
}

static void test_escapes(void)
{
    optrace_tensor results[2];
    optrace_stream streams[2];
    optrace_event events[2];
    struct counts before = counts_now();
    for (int i = 0; i < 2; i++) {
        optrace_scope trace = optrace_enter_trace("escapes");
        streams[i] = optrace_keep_stream(optrace_new_stream());
        events[i] = optrace_keep_event(optrace_new_event());
        optrace_fork(CURRENT, streams[i]);
        results[i] = optrace_keep(vector((float)i));
        optrace_record_event(events[i], CURRENT);
        optrace_exit(trace);
    }
    optrace_wait_event(events[0], CURRENT);
    optrace_wait_event(events[1], CURRENT);
    bool right = holds(results[0], 0) && holds(results[1], 1);
    struct counts used = counts_since(before);
    expect(right && used.hits == 1 && !used.races && !optrace_stream_equal(streams[0], streams[1]),
           "tensors, streams and events that escape are made afresh on a replay");
}

static void test_breaks(void)
{
    optrace_tensor dst = vector(1), zeros = vector(0);
    optrace_stream side = optrace_new_stream();
    optrace_event event = optrace_new_event();
    optrace_device_synchronize();
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace("breaks"), stream = optrace_enter_stream(side);
    optrace_tensor inside = vector(3);
    bool seen = holds(inside, 3);
    expect(seen && counts_since(before).breaks == 1, "a read is a break: what was recorded runs");
    scale_and_add(dst, inside, 2, zeros);
    expect(optrace_stream_equal(optrace_current_stream(), side) && !counts_since(before).launches,
           "after a break, scopes stay open and recording goes on");
    optrace_stream_query(side);
    expect(counts_since(before).launches == 1, "a query runs what was recorded");
    optrace_event_query(event);
    optrace_event_synchronize(event);
    optrace_stream_synchronize(side);
    optrace_device_synchronize();
    optrace_exit(stream);
    optrace_exit(trace);
    expect(counts_since(before).breaks == 6 && holds(dst, 6), "each query and synchronize counts");

    for (int round = 0; round < 2; round++) {
        before = counts_now();
        trace = optrace_enter_trace("segments");
        put(dst, 4);
        scale_and_add(dst, vector(holds(dst, 4) ? 5 : 0), 1, zeros);
        optrace_exit(trace);
    }
    struct counts used = counts_since(before);
    expect(used.hits == 2 && !used.traces && holds(dst, 5), "both segments hit the cache");
}

static void test_failed_trace(void)
{
    optrace_tensor early = vector(1), late = vector(1);
    optrace_event event = optrace_new_timing_event();
    optrace_scope trace = optrace_enter_trace("fails");
    put(early, 2);
    optrace_tensor finished = optrace_keep(vector(3));
    optrace_device_synchronize();
    put(late, 2);
    optrace_record_event(event, CURRENT);
    optrace_tensor unfinished = optrace_keep(vector(4));
    optrace_sum(late, 7);
    tap_equal(optrace_exit(trace), OPTRACE_ERROR_ARGUMENT, "a failed trace's exit gives its error");
    optrace_clear_error();
    expect(holds(early, 2) && holds(finished, 3), "its finished segment has run");
    expect(holds(late, 1), "its unfinished one has not");
    optrace_elapsed_ms(event, event);
    expect_error("bad_argument", "never been recorded", "nor has that segment's record");
    holds(unfinished, 4);
    expect_error("invalid_tensor", "failed", "its new tensors cannot be read");
    optrace_neg(optrace_narrow(unfinished, 0, 0, 1));
    expect_error("invalid_tensor", "failed", "nor used through a view");
    expect(!optrace_free(unfinished), "they can be freed");
    struct counts before = counts_now();
    scale_and_add(late, early, 1, finished);
    expect(was_one_hit(before) && holds(late, 5), "the next trace starts clean");
}

static void test_cache_is_bounded(void)
{
    enum { MANY = 6000 };
    static const uint8_t bytes[MANY];
    int64_t plans = optrace_counter("plans");
    struct counts before = counts_now();
    for (int i = 0; i <= MANY; i++) {
        /* Which axes have length 1 is part of a trace's structure. */
        int64_t shape[2 * OPTRACE_MAX_RANK];
        for (int axis = 0; axis < LIST_LENGTH(shape); axis++)
            shape[axis] = 1 + (i % MANY >> axis & 1);
        optrace_scope trace = optrace_enter_trace("a new structure");
        optrace_tensor t = optrace_keep(optrace_empty(OPTRACE_U8, OPTRACE_MAX_RANK, shape));
        optrace_write(t, bytes, (size_t)optrace_numel(t));
        optrace_empty(OPTRACE_U8, OPTRACE_MAX_RANK, shape + OPTRACE_MAX_RANK);
        optrace_exit(trace);
        optrace_free(t);
    }
    expect(optrace_counter("plans") - plans == MANY + 1, "the oldest of %d plans has been dropped",
           MANY);
    optrace_tensor dst = vector(0);
    scale_and_add(dst, vector(2), 2, vector(2));
    expect(holds(dst, 6) && !counts_since(before).built, "a dropped plan finds its kernel again");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_hits();
    test_misses();
    test_equal_streams();
    test_offsets();
    test_new_values_build_nothing();
    test_nothing_starts_early();
    test_escapes();
    test_breaks();
    test_failed_trace();
    test_cache_is_bounded();
    optrace_exit(arena);
    return tap_done();
}
