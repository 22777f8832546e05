/* Null, stale, forged and wrong-kind handles are errors, and every result is a handle of its own.
 */
#include "conformance/support.h"

#include "support/random.h"

static void test_null(void)
{
    optrace_tensor x = vector(1);
    optrace_add(x, (optrace_tensor){0});
    expect_error("null_handle", "'b'", "a null tensor is refused by its parameter's name");
    optrace_cat(2, (optrace_tensor[]){x, {0}}, 0);
    expect_error("null_handle", "'parts[1]'", "and in a list, by its position");
    optrace_softmax((optrace_tensor){0}, 0);
    expect_error("null_handle", "'a'", "a composite op refuses it too");
    optrace_record_event((optrace_event){0}, CURRENT);
    expect_error("null_handle", "'event'", "a null event is refused");
    expect(!optrace_free((optrace_tensor){0}) && !optrace_free_stream((optrace_stream){0}) &&
               !optrace_free_event((optrace_event){0}) && !optrace_exit((optrace_scope){0}),
           "freeing or exiting a null handle does nothing");
}

static void test_stale(void)
{
    optrace_tensor x = vector(1);
    optrace_free(x);
    optrace_tensor successor = vector(2);
    optrace_fill(x, 3);
    expect_error("stale_handle", "'dst'", "a freed tensor is refused");
    optrace_free(x);
    expect_error("stale_handle", "freed", "a second free is refused");
    expect(holds(successor, 2), "the tensor that took its place is untouched");

    bool came_back = false;
    for (int i = 0; i < 200000; i++) {
        optrace_tensor scalar = optrace_scalar(i);
        came_back |= scalar.id == x.id;
        optrace_free(scalar);
    }
    expect(!came_back, "an id does not come back");

    optrace_stream stream = optrace_new_stream();
    optrace_event event = optrace_new_event();
    optrace_free_stream(stream);
    optrace_free_event(event);
    optrace_enter_stream(stream);
    expect_error("stale_handle", "stream", "a freed stream is refused");
    optrace_event_query(event);
    expect_error("stale_handle", "event", "a freed event is refused");
}

static void test_wrong_kind(void)
{
    optrace_tensor x = vector(1);
    optrace_stream stream = optrace_new_stream();
    optrace_event event = optrace_new_event();
    optrace_neg((optrace_tensor){stream.id});
    expect_error("wrong_handle_kind", "a stream, not a tensor", "a stream is no tensor");
    optrace_wait_event((optrace_event){stream.id}, (optrace_stream){event.id});
    expect_error("wrong_handle_kind", "a stream, not an event", "swapped arguments are refused");
    optrace_free_event((optrace_event){x.id});
    expect_error("wrong_handle_kind", "a tensor, not an event", "so is a free of the wrong kind");
    optrace_exit((optrace_scope){x.id});
    expect_error("wrong_handle_kind", "not a scope", "and an exit");
    expect(holds(x, 1), "the tensor is still there");
    optrace_free_stream(optrace_current_stream());
    expect_error("borrowed_handle", "optrace_current_stream", "a borrowed stream is not freed");
}

static bool took_handle_error(void)
{
    bool refused = optrace_error() && optrace_error()->status == OPTRACE_ERROR_HANDLE;
    optrace_clear_error();
    return refused;
}

static bool is_refused_everywhere(uint64_t id)
{
    int refusals = (optrace_neg((optrace_tensor){id}), took_handle_error());
    refusals += (optrace_keep((optrace_tensor){id}), took_handle_error());
    refusals += (optrace_free((optrace_tensor){id}), took_handle_error());
    refusals += (optrace_stream_synchronize((optrace_stream){id}), took_handle_error());
    refusals += (optrace_free_event((optrace_event){id}), took_handle_error());
    refusals += (optrace_exit((optrace_scope){id}), took_handle_error());
    return refusals == 6;
}

static void test_forged(void)
{
    optrace_neg((optrace_tensor){0xdeadbeef});
    expect_error("forged_handle", "0xdeadbeef", "a made-up id is refused, and shown");
    uint64_t seed = 1;
    bool refused = is_refused_everywhere(UINT64_MAX);
    for (int i = 0; i < 64; i++)
        refused &= is_refused_everywhere(UINT64_C(1) << i) &&
                   is_refused_everywhere((uint64_t)i + 1) &&
                   is_refused_everywhere(random_bits(&seed));
    expect(refused, "small, single-bit and random ids are refused by every kind of call");
}

static void test_results_are_new(void)
{
    optrace_tensor x = vector(1), scalar = optrace_scalar(1);
    const optrace_tensor results[] = {optrace_reshape(x, SHAPE(LENGTH)),
                                      optrace_narrow(x, 0, 0, LENGTH),
                                      optrace_transpose(x, 0, 0),
                                      optrace_squeeze(x, 0),
                                      optrace_cast(x, OPTRACE_F32),
                                      optrace_cat(1, &x, 0),
                                      optrace_clone(scalar)};
    optrace_free(x);
    optrace_free(scalar);
    bool alive = true;
    for (int i = 0; i < LIST_LENGTH(results) - 1; i++)
        alive &= holds(results[i], 1);
    expect(alive, "results and views outlive the tensor that they came from");
    put(results[0], 2);
    expect(holds(results[1], 2) && holds(results[4], 1) && holds(results[5], 1),
           "views share its memory, and copies do not");
    for (int i = 0; i < LIST_LENGTH(results); i++)
        optrace_free(results[i]);
    expect(true, "each result is freed once, even where it aliases its input");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_null();
    test_stale();
    test_wrong_kind();
    test_forged();
    test_results_are_new();
    optrace_exit(arena);
    return tap_done();
}
