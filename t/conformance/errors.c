/* The sticky error, and what bad arguments are told. */
#include "conformance/support.h"

#include <math.h>
#include <string.h>

static void fail_on_purpose(void)
{
    optrace_empty(OPTRACE_F32, SHAPE(-1));
}

static void test_first_error_sticks(void)
{
    optrace_tensor x = vector(1), short_one = optrace_empty(OPTRACE_F32, SHAPE(3));
    int line = __LINE__ + 1;
    optrace_tensor sum = optrace_add(x, short_one);
    optrace_tensor total = optrace_add(sum, x);
    optrace_sum(x, 9);
    const optrace_diagnostic *error = optrace_error();
    tap_ok(!sum.id && !total.id, "a failed op and those after it give null handles");
    tap_ok(error && error->status == OPTRACE_ERROR_SHAPE && strstr(error->message, "optrace_add") &&
               names_place(error->message, __FILE__, line),
           "the message names the call and its line");
    expect_error("shape_mismatch", "[64] and [3]", "the first error stays, and names its cause");
    expect(holds(x, 1), "calls work again once it is cleared");

    optrace_softmax(x, 5);
    expect_error("bad_axis", "optrace_softmax", "a composite op's error names that op");
}

static void test_calls_during_an_error(void)
{
    optrace_tensor x = vector(1);
    optrace_stream side = optrace_new_stream(), outer = optrace_current_stream();
    optrace_event event = optrace_new_timing_event();
    struct counts before = counts_now();
    fail_on_purpose();

    float host[LENGTH] = {7};
    const optrace_status statuses[] = {optrace_fill(x, 2),
                                       optrace_copy(x, x),
                                       optrace_write(x, host, sizeof host),
                                       optrace_read(x, host, sizeof host),
                                       optrace_fork(outer, side),
                                       optrace_join(outer, side),
                                       optrace_record_event(event, side),
                                       optrace_wait_event(event, side),
                                       optrace_wait_stream(side, outer),
                                       optrace_record_stream(x, side),
                                       optrace_stream_synchronize(side),
                                       optrace_event_synchronize(event),
                                       optrace_device_synchronize()};
    bool all_refused = true;
    for (int i = 0; i < LIST_LENGTH(statuses); i++)
        all_refused &= statuses[i] == OPTRACE_ERROR_SHAPE;
    tap_ok(all_refused, "calls that give a status give the error's");
    tap_ok(!(optrace_scalar(1).id | optrace_neg(x).id | optrace_narrow(x, 0, 0, 1).id |
             optrace_keep(x).id | optrace_new_stream().id | optrace_new_event().id |
             optrace_current_stream().id | optrace_enter_trace("").id | optrace_enter_arena().id |
             optrace_enter_fake().id | optrace_enter_stream(side).id | optrace_enter_parallel().id),
           "calls that give a handle give null");
    tap_ok(optrace_stream_query(side) && optrace_event_query(event), "queries answer true");
    tap_ok(optrace_size(x, 0) == -1 && optrace_rank(x) == -1 && optrace_numel(x) == -1 &&
               isnan(optrace_elapsed_ms(event, event)),
           "sizes are -1, and times are NaN");
    tap_ok(host[0] == 7 && host[1] == 0, "read leaves the host's memory alone");
    tap_equal(counts_since(before).launches, 0, "counters can be read, and nothing has run");
    optrace_clear_error();
    expect(holds(x, 1) && optrace_stream_equal(optrace_current_stream(), outer),
           "no tensor and no ambient state has changed");
}

static void test_cleanup_during_an_error(void)
{
    optrace_tensor x = vector(1), y = vector(1);
    optrace_stream side = optrace_new_stream(), outer = optrace_current_stream();
    optrace_event event = optrace_new_event();
    optrace_scope scope = optrace_enter_stream(side);
    fail_on_purpose();
    optrace_exit(scope);
    optrace_free(x);
    optrace_sync_dealloc(event, side, y);
    optrace_free_stream(side);
    optrace_free_event(event);
    optrace_free(x);
    expect_error("shape_mismatch", "negative", "frees and exits keep the first error");
    expect(optrace_stream_equal(optrace_current_stream(), outer), "the exit has worked");
    int freed = (optrace_free(x), took_error("stale_handle"));
    freed += (optrace_free(y), took_error("stale_handle"));
    freed += (optrace_free_stream(side), took_error("stale_handle"));
    freed += (optrace_free_event(event), took_error("stale_handle"));
    expect(freed == 4, "the frees have worked");
}

#define REFUSES(call, kind, text) ((void)(call), expect_error(kind, text, #call))

static void test_bad_shapes(void)
{
    optrace_tensor m = optrace_empty(OPTRACE_F32, SHAPE(4, 6));
    const int64_t ones[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, huge[2] = {INT64_MAX, INT64_MAX};
    REFUSES(optrace_empty(OPTRACE_F32, 9, ones), "limit", "9");
    REFUSES(optrace_empty(OPTRACE_F32, -1, ones), "bad_argument", "-1");
    REFUSES(optrace_empty(OPTRACE_F32, 2, NULL), "bad_argument", "'shape'");
    REFUSES(optrace_empty(OPTRACE_F32, 2, huge), "limit", "2^56");
    REFUSES(optrace_empty((optrace_dtype)99, 1, ones), "bad_dtype", "99");
    REFUSES(optrace_reshape(m, 1, (int64_t[]){25}), "shape_mismatch", "[25]");
    REFUSES(optrace_reshape(m, 2, ((int64_t[]){-1, -1})), "shape_mismatch", "more than one -1");
    REFUSES(optrace_reshape(m, 2, ((int64_t[]){-1, 5})), "shape_mismatch", "[4, 6]");
    REFUSES(optrace_expand(m, 2, ((int64_t[]){8, 6})), "shape_mismatch", "[8, 6]");
    REFUSES(optrace_matmul(m, m), "shape_mismatch", "[4, 6]");
    REFUSES(optrace_copy(optrace_narrow(m, 0, 0, 1), m), "shape_mismatch", "[1, 6]");
    REFUSES(optrace_amax(optrace_narrow(m, 0, 0, 0), 0), "shape_mismatch", "empty");
    REFUSES(optrace_cat(0, &m, 0), "bad_argument", "count");
    REFUSES(optrace_where(m, m, m), "bad_dtype", "f32");
    REFUSES(optrace_bitwise_not(m), "bad_dtype", "f32");
    REFUSES(optrace_gather(m, 0, m), "bad_dtype", "f32");
}

static void test_bad_axes_and_ranges(void)
{
    optrace_tensor m = optrace_empty(OPTRACE_F32, SHAPE(4, 6));
    expect(optrace_size(m, -1) == 6 && optrace_size(m, -2) == 4,
           "a negative axis counts from the end");
    REFUSES(optrace_size(m, 2), "bad_axis", "axis 2");
    REFUSES(optrace_sum(m, -3), "bad_axis", "axis -3");
    REFUSES(optrace_sum(m, INT32_MIN), "bad_axis", "axis -2147483648");
    REFUSES(optrace_transpose(m, 0, 2), "bad_axis", "axis 2");
    REFUSES(optrace_permute(m, 2, ((int[]){1, 1})), "bad_axis", "twice");
    REFUSES(optrace_narrow(m, 1, 4, 3), "bad_range", "[4, 6]");
    REFUSES(optrace_narrow(m, 1, 0, -1), "bad_range", "length -1");
    REFUSES(optrace_narrow(m, 1, INT64_MAX, INT64_MAX), "bad_range", "axis 1");
    REFUSES(optrace_narrow(m, 1, INT64_MIN, 1), "bad_range", "axis 1");
    REFUSES(optrace_slice(m, 1, 0, 6, 0), "bad_range", "step");
    REFUSES(optrace_select(m, 0, 4), "bad_range", "index 4");
    REFUSES(optrace_arange(OPTRACE_F32, 0, 1, 0), "bad_range", "steps of 0");
    expect(optrace_size(optrace_slice(m, 1, INT64_MIN, INT64_MAX, INT64_MAX), 1) == 1,
           "a slice's extreme bounds are clipped");
}

static void test_bad_transfers(void)
{
    optrace_tensor x = vector(1);
    optrace_tensor repeated = optrace_expand(optrace_narrow(x, 0, 0, 1), SHAPE(LENGTH));
    float host[LENGTH + 1] = {0};
    REFUSES(optrace_read(x, host, 255), "bad_byte_count", "255");
    REFUSES(optrace_read(x, host, sizeof host), "bad_byte_count", "f32[64], has 256");
    REFUSES(optrace_write(x, host, 0), "bad_byte_count", "256");
    REFUSES(optrace_write(x, NULL, 256), "bad_argument", "'host'");
    REFUSES(optrace_read(x, NULL, 256), "bad_argument", "'host'");
    REFUSES(optrace_fill(optrace_scalar(1), 2), "not_writable", "scalar");
    REFUSES(optrace_copy(repeated, x), "not_writable", "expanded");
    REFUSES(optrace_counter("launches"), "bad_argument", "'launches'");
    REFUSES(optrace_counter(NULL), "bad_argument", "'name'");
    REFUSES(optrace_enter_race_policy((optrace_race_policy)9), "bad_argument", "9");
    expect(host[0] == 0 && holds(x, 1), "a refused transfer moves nothing");
    optrace_tensor nothing = optrace_narrow(x, 0, 0, 0);
    expect(!optrace_write(nothing, NULL, 0) && !optrace_read(nothing, NULL, 0),
           "an empty tensor moves no bytes, and needs no host memory");
}

static optrace_tensor gather_with(optrace_tensor x, int64_t index, int *line)
{
    optrace_tensor indices = optrace_empty(OPTRACE_I64, SHAPE(2));
    optrace_write(indices, (int64_t[]){0, index}, 2 * sizeof index);
    *line = __LINE__ + 1;
    optrace_tensor picked = optrace_gather(x, 0, indices);
    optrace_free(indices);
    return picked;
}

static void test_bad_indices(void)
{
    optrace_tensor x = vector(1);
    int line;
    float host[2] = {7, 7};
    optrace_tensor picked = gather_with(x, LENGTH, &line);
    expect(picked.id, "a bad index is not waited for");
    optrace_read(picked, host, sizeof host);
    tap_ok(host[0] == 7 && optrace_error() && names_place(optrace_error()->message, __FILE__, line),
           "the next read gives no half-made result, and names the gather's line");
    expect_error("index_out_of_range", "index 64 on an axis of size 64", "it names the index");
    expect(holds(gather_with(x, LENGTH - 1, &line), 1), "it is reported once; the device goes on");

    optrace_scope trace = optrace_enter_trace("gather");
    optrace_free(gather_with(x, 0, &line));
    optrace_keep(gather_with(x, -1, &line));
    optrace_exit(trace);
    optrace_device_synchronize();
    expect_error("index_out_of_range", "index -1", "a traced negative index is found too");

    optrace_stream side = optrace_new_stream();
    optrace_scope scope = optrace_enter_stream(side);
    gather_with(x, INT64_C(1) << 40, &line);
    optrace_exit(scope);
    expect(holds(x, 1), "a read that does not wait for the bad gather succeeds");
    optrace_wait_stream(CURRENT, side);
    optrace_stream_synchronize(CURRENT);
    expect_error("index_out_of_range", "1099511627776", "a wait by way of another stream finds it");
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_first_error_sticks();
    test_calls_during_an_error();
    test_cleanup_during_an_error();
    test_bad_shapes();
    test_bad_axes_and_ranges();
    test_bad_transfers();
    test_bad_indices();
    optrace_exit(arena);
    return tap_done();
}
