/* Scopes: what they own, what they restore, and wrong exits. */
#include "conformance/support.h"

#include <stdio.h>
#include <string.h>

static bool is_freed(optrace_tensor t)
{
    optrace_rank(t);
    return took_error("stale_handle");
}

static bool is_current(optrace_stream stream)
{
    return optrace_stream_equal(optrace_current_stream(), stream);
}

static optrace_scope enter_owner(bool traced)
{
    return traced ? optrace_enter_trace("owner") : optrace_enter_arena();
}

static void test_ownership(bool traced)
{
    const char *kind = traced ? "a trace" : "an arena";
    optrace_tensor outside = vector(1);
    optrace_scope scope = enter_owner(traced);
    optrace_tensor dropped = vector(2), kept = vector(3), early = vector(4);
    optrace_tensor view = optrace_keep(optrace_narrow(dropped, 0, 0, 8));
    optrace_stream stream = optrace_new_stream();
    optrace_stream kept_stream = optrace_keep_stream(optrace_new_stream());
    optrace_event event = optrace_new_event(), kept_event = optrace_keep_event(optrace_new_event());
    optrace_stream borrowed = optrace_current_stream();
    bool same = optrace_keep(kept).id == kept.id;
    optrace_free(early);
    expect(!optrace_exit(scope), "%s does not free again what was freed inside it", kind);

    int freed = is_freed(dropped);
    freed += (optrace_free_stream(stream), took_error("stale_handle"));
    freed += (optrace_free_event(event), took_error("stale_handle"));
    expect(freed == 3, "%s frees its tensors, streams and events", kind);
    expect(same && holds(kept, 3) && !optrace_record_event(kept_event, kept_stream),
           "%s leaves those that were kept", kind);
    expect(holds(view, 2), "%s leaves the storage of a kept view", kind);
    expect(holds(outside, 1) && is_current(borrowed), "%s leaves outer and borrowed handles", kind);
}

static void test_keep_moves_by_one(bool traced)
{
    optrace_scope outer = enter_owner(traced), inner = enter_owner(traced);
    optrace_scope ownerless = optrace_enter_stream(CURRENT);
    optrace_tensor once = optrace_keep(vector(1)), twice = optrace_keep(optrace_keep(vector(2)));
    optrace_exit(ownerless);
    optrace_exit(inner);
    bool alive = optrace_rank(once) == 1;
    optrace_exit(outer);
    expect(alive && is_freed(once) && holds(twice, 2), "keep moves out by one %s",
           traced ? "trace" : "arena");
}

static void test_wrong_exits(void)
{
    optrace_stream home = optrace_current_stream(), side = optrace_new_stream();
    optrace_scope outer = optrace_enter_arena();
    optrace_tensor scalar = optrace_scalar(1);
    optrace_scope inner = optrace_enter_stream(side);
    tap_equal(optrace_exit(outer), OPTRACE_ERROR_SCOPE, "an out-of-order exit fails");
    expect_error("scope_order", "1 scope inside this one is still open", "it says why");
    expect(is_current(side) && optrace_rank(scalar) == 0, "it changes nothing");
    optrace_exit(inner);
    optrace_scope next = optrace_enter_stream(side);
    optrace_exit(inner);
    expect_error("scope_order", "already been exited", "a second exit fails");
    expect(is_current(side), "it does not end the scope that took its place");
    optrace_exit(next);
    optrace_exit(outer);
    expect(is_current(home), "exits in order then work");
}

static void test_deep_nesting(void)
{
    enum { DEPTH = 1000 };
    optrace_stream streams[2] = {optrace_current_stream(), optrace_new_stream()};
    optrace_scope scopes[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        scopes[i] = optrace_enter_stream(streams[(i + 1) % 2]);
    bool restored = true;
    for (int i = DEPTH - 1; i >= 0; i--)
        restored &= !optrace_exit(scopes[i]) && is_current(streams[i % 2]);
    expect(restored, "each of many nested exits restores the stream before it");
}

static void test_fork_and_join(bool traced)
{
    const char *mode = traced ? "traced" : "eager";
    optrace_stream home = optrace_current_stream(), side = optrace_new_stream();
    optrace_scope scope = enter_owner(traced);
    optrace_fork(home, side);
    bool forked = is_current(side) && !is_current(home);
    optrace_join(side, home);
    expect(forked && is_current(home), "%s: fork and join change the current stream", mode);
    optrace_join(side, home);
    expect_error("stream_not_current", "main", "'from' must be current");
    optrace_fork(home, optrace_new_stream());
    optrace_tensor t = optrace_keep(vector(5));
    optrace_exit(scope);
    optrace_device_synchronize();
    expect(is_current(home) && holds(t, 5), "%s: a fork ends with the enclosing scope", mode);
}

static void test_freed_while_current(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_scope scope = optrace_enter_stream(side);
    optrace_free_stream(side);
    optrace_stream borrowed = optrace_current_stream();
    expect(holds(vector(6), 6) && optrace_stream_query(borrowed),
           "a stream that is freed while current runs on");
    optrace_exit(scope);
    optrace_stream_query(borrowed);
    expect_error("stale_handle", "stream", "its borrowed handle ends with it");
}

static void test_fake(void)
{
    optrace_tensor real = vector(1);
    optrace_stream side = optrace_new_stream();
    struct counts before = counts_now();
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor huge = optrace_empty(OPTRACE_I32, SHAPE(1 << 24, 1, 1 << 20));
    optrace_scope trace = optrace_enter_trace("inside a fake scope");
    optrace_tensor result =
        optrace_keep(optrace_sum(optrace_div(huge, optrace_unsqueeze(real, 1)), 0));
    optrace_exit(trace);
    expect(optrace_dtype_of(result) == OPTRACE_F32 && optrace_size(result, 0) == 1 &&
               optrace_size(result, 1) == LENGTH && optrace_size(result, 2) == 1 << 20,
           "a fake scope gives dtypes and shapes, of tensors that no device could hold");
    put_on(side, real, 2);
    expect(!optrace_device_synchronize() && optrace_stream_query(side), "stream ops succeed in it");
    optrace_add(huge, real);
    expect_error("shape_mismatch", "[64]", "it checks shapes as usual");
    holds(real, 1);
    expect_error("fake_tensor", "fake scope", "nothing can be read in it");
    optrace_tensor hollow = vector(3);
    optrace_exit(fake);

    struct counts used = counts_since(before);
    expect(!used.launches && !used.built && !used.held && !used.traces && holds(real, 1),
           "it runs nothing and writes nothing");
    optrace_add(hollow, real);
    expect_error("fake_tensor", "no data", "its tensors cannot be computed with outside it");
    holds(hollow, 3);
    expect_error("fake_tensor", "no data", "nor read");
}

static void test_fake_inside_a_trace(void)
{
    optrace_scope trace = optrace_enter_trace("around a fake scope");
    optrace_tensor t = optrace_keep(vector(1));
    optrace_scope fake = optrace_enter_fake();
    put(t, 2);
    int64_t length = optrace_size(optrace_cat(2, (optrace_tensor[]){t, t}, 0), 0);
    optrace_exit(fake);
    optrace_exit(trace);
    expect(length / 2 == LENGTH && holds(t, 1), "a fake scope adds nothing to a trace around it");
}

static void test_scalars(void)
{
    struct counts before = counts_now();
    optrace_tensor half = optrace_div(optrace_scalar_int(1), optrace_scalar_int(2));
    optrace_scope trace = optrace_enter_trace("scalars");
    double value = 0;
    optrace_read(optrace_add(half, optrace_scalar(0.1)), &value, sizeof value);
    optrace_exit(trace);
    struct counts used = counts_since(before);
    expect(value == 0.5 + 0.1 && !used.launches && !used.breaks,
           "ops on scalars alone need no kernel and no graph break");
}

static bool error_has_label(optrace_tensor t, const char *name, const char *label)
{
    optrace_scope scope = optrace_enter_annotation(name);
    optrace_narrow(t, 0, LENGTH, 1);
    bool has_label = optrace_error() && strstr(optrace_error()->message, label);
    optrace_clear_error();
    optrace_exit(scope);
    return has_label;
}

static void test_many_annotations(void)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    char name[400];
    for (int step = 0; step < 70000; step++) {
        snprintf(name, sizeof name, "step %d", step);
        optrace_exit(optrace_enter_annotation(name));
    }
    expect(error_has_label(t, "step 7", "'step 7'") && error_has_label(t, "new", "'new'"),
           "early and late annotations label errors, among 70,000");
    optrace_scope late = optrace_enter_annotation("late");
    int line = __LINE__ + 1;
    optrace_narrow(t, 0, LENGTH, 1);
    bool has_place = optrace_error() && names_place(optrace_error()->message, "scopes.c", line);
    expect(took_error("bad_range") && has_place, "a late one keeps the call's place");
    optrace_exit(late);
    memset(name, 'x', sizeof name - 1);
    name[sizeof name - 1] = '\0';
    optrace_scope outer = optrace_enter_annotation(name);
    optrace_scope inner = optrace_enter_annotation("inner");
    optrace_set_call_site(optrace_source_site(name, 123456));
    optrace_narrow(t, 0, LENGTH, 1);
    optrace_set_call_site(NULL);
    bool is_whole = optrace_error() && strstr(optrace_error()->message, "x:123456 in '...x") &&
                    strstr(optrace_error()->message, "x/inner'");
    expect(took_error("bad_range") && is_whole, "a long label keeps its end, after a long file");
    optrace_exit(inner);
    optrace_exit(outer);
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    for (int traced = 0; traced < 2; traced++) {
        test_ownership(traced);
        test_keep_moves_by_one(traced);
        test_fork_and_join(traced);
    }
    test_wrong_exits();
    test_deep_nesting();
    test_freed_while_current();
    test_fake();
    test_fake_inside_a_trace();
    test_scalars();
    test_many_annotations();
    optrace_exit(arena);

    optrace_tensor unowned = optrace_keep(optrace_scalar(1));
    expect(!optrace_free(unowned), "with no owner, keep leaves a handle to the caller");
    return tap_done();
}
