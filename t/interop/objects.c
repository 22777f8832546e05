/* The program's objects as ours and ours as the program's: in our context, and in one of its own.
 */
#include "interop/driver.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 4, ROUNDS = 500 };

/* Each test has these, with `stream` current. The buffer holds four vectors. */
static void *queue, *other_queue, *buffer;
static optrace_stream stream, other;
static struct counts before;

static struct stretch at(size_t offset)
{
    return (struct stretch){buffer, offset};
}

static void add_to(optrace_tensor t, optrace_tensor from, double amount)
{
    optrace_scope trace = optrace_enter_trace("add");
    optrace_copy(t, optrace_add(from, optrace_scalar(amount)));
    optrace_exit(trace);
}

static bool had_races(int64_t count)
{
    bool matches = counts_since(before).races == count;
    before = counts_now();
    return matches;
}

static void test_turns_on_one_queue(void)
{
    optrace_tensor x = wrap_vector(buffer, VECTOR_BYTES);
    bool right = true;
    for (int round = 0; round < 3; round++) {
        delay_queue(queue);
        driver->put(queue, at(VECTOR_BYTES), (float)round);
        add_to(x, x, 10);
        right &= stretch_holds(queue, at(VECTOR_BYTES), (float)round + 10);
    }
    expect(right, "the program's commands and ours take turns on its queue and its buffer");
    expect(counts_since(before).held == 0, "no memory was taken for a copy");
    expect(optrace_stream_equal(driver->wrap_queue(queue), stream) &&
               driver->lend_queue(stream) == queue,
           "a queue that is wrapped twice is one stream, and comes out as it went in");
}

static void test_direct_work_is_in_the_order(void)
{
    optrace_tensor x = wrap_vector(buffer, 0);
    optrace_event done = optrace_new_event();
    put(x, 1);
    optrace_record_event(done, stream);
    delay_queue(queue);
    driver->put(queue, at(0), 2);
    optrace_record_event(done, stream);
    optrace_wait_event(done, other);
    expect(holds_on(other, x, 2),
           "a record covers what the program has queued since our last call");

    delay_queue(queue);
    driver->put(queue, at(0), 3);
    optrace_stream_synchronize(stream);
    expect(stretch_holds(other_queue, at(0), 3), "so does a synchronize");

    void *gate = driver->hold(queue);
    driver->put(queue, at(0), 4);
    bool was_busy = !optrace_stream_query(stream);
    was_busy &= !optrace_stream_query(stream);
    driver->let_go(gate);
    while (!optrace_stream_query(stream))
        continue;
    expect(was_busy && stretch_holds(other_queue, at(0), 4), "and a query, whose loop ends");

    delay_queue(other_queue);
    put_on(other, x, 5);
    optrace_wait_stream(stream, other);
    expect(stretch_holds(queue, at(0), 5), "the program's next command comes after our wait");
    expect(had_races(0), "none of that is a race");
}

static void test_events(void)
{
    optrace_tensor x = wrap_vector(buffer, 0);
    put(x, 0);
    optrace_stream_synchronize(stream);
    void *third = driver->queue_new();
    delay_queue(third);
    driver->put(third, at(0), 1);
    void *native = driver->record(third), *idle = driver->record(other_queue);
    optrace_event event = driver->wrap_event(native), later = driver->wrap_event(idle);
    driver->event_free(native);
    driver->event_free(idle);
    optrace_wait_event(event, stream);
    optrace_wait_event(later, stream);
    expect(holds(x, 1), "a stream waits for the program's events, which it may destroy at once");
    expect(optrace_event_query(event), "a wrapped event can be queried");

    delay_queue(queue);
    put(x, 2);
    optrace_record_event(event, stream);
    driver->wait(third, driver->lend_event(event));
    expect(stretch_holds(third, at(0), 2), "the program's queue waits for our event");
    driver->queue_free(third);
    driver->lend_event(optrace_new_event());
    expect_error("bad_argument", "never been recorded", "an unrecorded event has nothing to give");

    optrace_event start = optrace_new_timing_event(), end = optrace_new_timing_event();
    optrace_record_event(start, stream);
    optrace_event_synchronize(start);
    delay_queue(queue);
    optrace_record_event(end, stream);
    double elapsed = optrace_elapsed_ms(start, end);
    if (optrace_error() && strstr(optrace_error()->message, "keeps no times"))
        tap_ok(took_error("device_failed"), "a driver with no clock gives no time");
    else
        expect(elapsed >= 10, "timing events work on a queue made without timing");
}

static void test_aliases(void)
{
    optrace_tensor low = wrap_vector(buffer, 0), again = wrap_vector(buffer, 0);
    optrace_tensor high = wrap_vector(buffer, VECTOR_BYTES);
    optrace_tensor middle = wrap_vector(buffer, VECTOR_BYTES / 2);
    put(low, 1);
    put_on(other, high, 1);
    expect(had_races(0), "parts of one buffer that share no byte do not race");
    optrace_device_synchronize();
    delay_queue(queue);
    put(low, 2);
    expect(holds_on(other, again, 2) && had_races(1), "one part, wrapped twice, races with itself");
    delay_queue(other_queue);
    put_on(other, high, 2);
    expect(holds(middle, 2) && had_races(1), "so do parts that overlap");

    float values[2 * LENGTH], shifted[LENGTH];
    for (int i = 0; i < 2 * LENGTH; i++)
        values[i] = (float)i;
    optrace_write(driver->wrap(at(0), OPTRACE_F32, SHAPE(2, LENGTH)), values, sizeof values);
    optrace_scope trace = optrace_enter_trace("shift");
    add_to(middle, low, 1);
    optrace_copy(high, middle);
    optrace_exit(trace);
    optrace_read(high, shifted, sizeof shifted);
    bool right = true;
    for (int i = 0; i < LENGTH; i++)
        right &= shifted[i] == (float)i + 1;
    expect(right, "in one trace they alias as views do");
}

static void test_dtypes(void)
{
    optrace_tensor floats = wrap_vector(buffer, 0);
    optrace_tensor bits = driver->wrap(at(0), OPTRACE_I32, SHAPE(LENGTH));
    optrace_tensor beside = driver->wrap(at(VECTOR_BYTES), OPTRACE_I32, SHAPE(LENGTH));
    int32_t got[LENGTH];
    delay_queue(other_queue);
    put_on(other, floats, 1);
    optrace_read(bits, got, sizeof got);
    expect(got[0] == 0x3f800000 && had_races(1), "the same bytes race under two dtypes");
    optrace_copy(beside, floats);
    optrace_read(beside, got, sizeof got);
    expect(got[LENGTH - 1] == 1, "one op may use two dtypes in different parts of a buffer");
    optrace_copy(bits, floats);
    expect_error("overlapping_wraps", "optrace_copy", "but not in the same part");
    expect(holds(floats, 1), "and that changes nothing");
}

static void test_wrapping_for_each_call(void)
{
    void *third = driver->queue_new();
    optrace_tensor total = vector(0);
    driver->put(queue, at(0), 0);
    optrace_device_synchronize();
    for (int round = 0; round < 3; round++) {
        optrace_scope trace = optrace_enter_trace("call");
        optrace_scope scope = optrace_enter_stream(driver->wrap_queue(third));
        optrace_tensor x = wrap_vector(buffer, 0);
        add_to(x, x, 1);
        add_to(total, total, 1);
        optrace_record_stream(total, CURRENT);
        optrace_exit(scope);
        optrace_exit(trace);
        delay_queue(third);
    }
    struct counts counts = counts_since(before);
    expect(counts.traces == 1 && counts.hits == 2 && had_races(0),
           "objects that are wrapped anew in each call hit the cache, and stay in order");

    optrace_stream wrapped = driver->wrap_queue(third);
    optrace_tensor x = wrap_vector(buffer, 0);
    put_on(wrapped, x, 7);
    optrace_free(x);
    optrace_free_stream(wrapped);
    driver->queue_free(third);
    expect(holds(wrap_vector(buffer, 0), 7) && had_races(0),
           "a buffer that is wrapped again for another stream gets a wait, and no report");
    optrace_device_synchronize();
    expect(holds(total, 3) && optrace_free(total) == OPTRACE_OK,
           "a freed stream's queue can be destroyed, even if a tensor was recorded on it");
}

static void test_no_reuse(void)
{
    optrace_scope arena = optrace_enter_arena();
    put(wrap_vector(buffer, 0), 1);
    optrace_exit(arena);
    optrace_device_synchronize();
    for (int i = 0; i < 8; i++)
        optrace_fill(optrace_empty(OPTRACE_F32, SHAPE(i % 2 ? LENGTH : THREADS * LENGTH)), 2);
    optrace_empty_cache();
    expect(stretch_holds(queue, at(0), 1), "the program's memory goes to no other tensor");
}

static void test_lending(void)
{
    optrace_stream ours = optrace_new_stream();
    optrace_scope scope = optrace_enter_stream(ours);
    optrace_tensor whole = optrace_empty(OPTRACE_F32, SHAPE(2, LENGTH));
    optrace_tensor row = optrace_select(whole, 0, 1);
    void *lent = driver->lend_queue(ours);
    struct stretch memory = driver->lend(row, OPTRACE_ACCESS_WRITE);
    delay_queue(lent);
    driver->put(lent, memory, 1);
    expect(holds_on(other, row, 1) && had_races(1),
           "taking a view out is an access: a stream that does not wait for the program races");
    delay_queue(other_queue);
    put_on(other, row, 2);
    expect(stretch_holds(lent, driver->lend(row, OPTRACE_ACCESS_READ), 2) && had_races(1),
           "and it races with earlier work, for which the program's command then waits");
    expect(optrace_stream_equal(driver->wrap_queue(lent), ours),
           "our own queue wraps as its stream");
    optrace_tensor back = wrap_vector(memory.buffer, memory.offset);
    optrace_scope trace = optrace_enter_trace("alias");
    add_to(back, row, 1);
    add_to(row, back, 1);
    optrace_exit(trace);
    expect(holds(back, 4), "and our own memory as a view of its tensor");

    trace = optrace_enter_trace("lend");
    optrace_tensor made = optrace_add(vector(1), optrace_scalar(1));
    memory = driver->lend(made, OPTRACE_ACCESS_WRITE);
    bool was_computed = stretch_holds(lent, memory, 2);
    driver->put(lent, memory, 5);
    add_to(row, made, 1);
    optrace_exit(trace);
    expect(was_computed && holds(row, 6) && counts_since(before).breaks == 1,
           "in a trace that is a graph break, and the program's work comes between the parts");

    optrace_empty_cache();
    optrace_tensor brief = vector(0);
    memory = driver->lend(brief, OPTRACE_ACCESS_WRITE);
    optrace_stream_synchronize(ours);
    void *gate = driver->hold(lent);
    driver->put(lent, memory, 8);
    optrace_free(brief);
    optrace_exit(scope);
    optrace_tensor next = vector(9);
    optrace_stream_synchronize(stream);
    driver->let_go(gate);
    optrace_device_synchronize();
    expect(holds(next, 9), "lent memory is not reused while the program's work is queued on it");
}

static void *wrap_and_add(void *argument)
{
    size_t offset = (size_t) * (int *)argument * VECTOR_BYTES;
    for (int round = 0; round < ROUNDS; round++) {
        optrace_scope arena = optrace_enter_arena();
        optrace_scope scope = optrace_enter_stream(driver->wrap_queue(other_queue));
        optrace_tensor x = wrap_vector(buffer, offset);
        add_to(x, x, 1);
        optrace_exit(scope);
        optrace_exit(arena);
    }
    return optrace_error() ? NULL : argument;
}

static void test_threads(void)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    optrace_free_stream(other);
    for (int i = 0; i < THREADS; i++)
        driver->put(other_queue, at((size_t)i * VECTOR_BYTES), 0);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, wrap_and_add, &numbers[i]);
    }
    bool right = true;
    for (int i = 0; i < THREADS; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        right &= result && stretch_holds(other_queue, at((size_t)i * VECTOR_BYTES), ROUNDS);
    }
    expect(right && had_races(0), "threads wrap and free one queue and one buffer at once");
}

static void test_refusals(void)
{
    wrap_vector(NULL, 0);
    expect_error("bad_argument", "NULL", "null memory is refused");
    wrap_vector(buffer, 3 * VECTOR_BYTES + 4);
    expect_error("bad_byte_count", "needs 256 bytes",
                 "so is a tensor that passes the buffer's end");
    wrap_vector(buffer, 2);
    expect_error("bad_argument", "not aligned", "and one that starts inside an element");
    driver->lend(optrace_scalar(1), OPTRACE_ACCESS_READ);
    expect_error("bad_argument", "scalar", "a scalar has no memory to give");
    driver->lend(vector(1), (optrace_access)0);
    expect_error("bad_argument", "no access", "an access must be named");
    optrace_tensor none = driver->wrap(at(0), OPTRACE_F32, SHAPE(0, 3));
    expect(optrace_numel(none) == 0 && !driver->lend(none, OPTRACE_ACCESS_READ).buffer,
           "a tensor with no elements wraps, and gives null");

    optrace_scope fake = optrace_enter_fake();
    driver->put(queue, at(0), 1);
    optrace_tensor x = wrap_vector(buffer, 0);
    put(x, 2);
    bool has_shape = optrace_size(x, 0) == LENGTH;
    driver->lend_queue(stream);
    bool is_refused = took_error("fake_tensor");
    optrace_exit(fake);
    expect(has_shape && is_refused && stretch_holds(queue, at(0), 1),
           "a fake scope wraps shapes only, and hands nothing out");
}

static void run(void (*test)(void))
{
    queue = driver->queue_new();
    other_queue = driver->queue_new();
    buffer = driver->buffer_new((size_t)THREADS * VECTOR_BYTES);
    optrace_scope arena = optrace_enter_arena();
    stream = driver->wrap_queue(queue);
    other = driver->wrap_queue(other_queue);
    optrace_scope scope = optrace_enter_stream(stream);
    before = counts_now();
    test();
    optrace_exit(scope);
    optrace_exit(arena);
    end_delays();
    optrace_device_synchronize();
    driver->buffer_free(buffer);
    driver->queue_free(queue);
    driver->queue_free(other_queue);
}

int main(void)
{
    static void (*const tests[])(void) = {test_turns_on_one_queue,
                                          test_direct_work_is_in_the_order,
                                          test_events,
                                          test_aliases,
                                          test_dtypes,
                                          test_wrapping_for_each_call,
                                          test_no_reuse,
                                          test_lending,
                                          test_threads,
                                          test_refusals};
    start_with_driver();
    for (int is_new = 0; is_new < 2; is_new++) {
        void *context = driver->use_context(is_new);
        const char *id = driver->wrap_context(context);
        expect(id && (strcmp(id, optrace_current_device()) != 0) == is_new &&
                   id == driver->wrap_context(context),
               is_new ? "a new context is one further device" : "our own context is our device");
        for (int i = 0; i < LIST_LENGTH(tests); i++)
            run(tests[i]);
    }
    buffer = driver->buffer_new(VECTOR_BYTES);
    optrace_tensor theirs = wrap_vector(buffer, 0), ours = vector(3);
    optrace_copy(theirs, ours);
    expect(holds(theirs, 3), "tensors are copied between the two contexts");
    optrace_add(theirs, ours);
    expect_error("mixed_devices", "adopted", "but no op takes both");
    return tap_done();
}
