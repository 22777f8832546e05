/* Forces the schedule that a missing wait fears, for data and for reused memory. */
#include "conformance/hold.h"
#include "conformance/support.h"

#include "trace/tensor.h"

struct program {
    optrace_stream slow, fast;
    optrace_tensor shared, copy;
    bool slow_writes; /* and the fast stream reads; or the other way round */
};

static void copy_on(optrace_stream stream, optrace_tensor dst, optrace_tensor src)
{
    optrace_scope scope = optrace_enter_stream(stream);
    optrace_copy(dst, src);
    optrace_exit(scope);
}

static optrace_tensor vector_on(optrace_stream stream, float value)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    put_on(stream, t, value);
    return t;
}

static void run_phase(int phase, const void *program)
{
    const struct program *p = program;
    optrace_stream stream = phase ? p->fast : p->slow;
    if (phase == 1)
        return;
    if (p->slow_writes == (phase == 0))
        put_on(stream, p->shared, 2);
    else
        copy_on(stream, p->copy, p->shared);
}

static struct program new_program(bool slow_writes)
{
    struct program p = {optrace_new_stream(), optrace_new_stream(), vector(1), vector(0),
                        slow_writes};
    optrace_device_synchronize();
    optrace_empty_cache();
    return p;
}

/* Gives the fast stream its chance to run, without waiting for it. */
static void pass_time(void)
{
    optrace_stream bystander = optrace_new_stream();
    holds_on(bystander, vector_on(bystander, 0), 0);
}

static bool has_forced_value(optrace_race_policy policy, bool slow_writes, int form)
{
    struct program p = new_program(slow_writes);
    bool repairs = policy == OPTRACE_RACES_REPAIR;
    optrace_scope scope = optrace_enter_race_policy(policy);
    run_in_form(form, run_phase, &p);
    optrace_exit(scope);

    p = new_program(slow_writes);
    struct backend_gate *gate = hold(p.slow);
    scope = optrace_enter_race_policy(policy);
    run_in_form(form, run_phase, &p);
    optrace_exit(scope);
    pass_time();
    bool forced = repairs ? !optrace_stream_query(p.fast) : !optrace_stream_synchronize(p.fast);
    let_go(gate);
    optrace_device_synchronize();
    float right = slow_writes ? 2 : 1, wrong = 3 - right;
    return forced && holds(p.copy, repairs ? right : wrong);
}

static void test_data(optrace_race_policy policy, const char *name)
{
    for (int slow_writes = 0; slow_writes < 2; slow_writes++) {
        bool passed = true;
        for (int form = 0; form < FORMS; form++) {
            optrace_scope arena = optrace_enter_arena();
            passed &= has_forced_value(policy, slow_writes, form);
            optrace_exit(arena);
        }
        expect(passed, "a %s that is held back gives %s", slow_writes ? "write" : "read", name);
    }
}

/* A read that the library does not know of, as native code would queue it. */
struct unseen_read {
    float values[LENGTH];
    struct backend_fence *fence;
};

static void start_unseen_read(struct unseen_read *read, optrace_stream stream, optrace_tensor t)
{
    const struct tensor *tensor = ot_handle_get(t.id, HANDLE_TENSOR, "t");
    struct stream *object = ot_handle_get(stream.id, HANDLE_STREAM, "stream");
    read->fence = ot_default_runtime.backend->download(stream_queue(object)->backend_queue,
                                                       tensor->storage->block->buffer, 0,
                                                       read->values, sizeof read->values);
}

static float finish_unseen_read(struct unseen_read *read)
{
    ot_default_runtime.backend->fence_await(read->fence);
    ot_default_runtime.backend->fence_release(read->fence);
    return read->values[LENGTH - 1];
}

enum release { PLAIN_FREE, RECORD_STREAM, RECORD_STREAM_ON_A_VIEW, SYNC_DEALLOC };

static void release(enum release how, const struct program *p)
{
    if (how == SYNC_DEALLOC) {
        optrace_event done = optrace_new_event();
        optrace_record_event(done, p->slow);
        optrace_sync_dealloc(done, optrace_new_stream(), p->shared);
        return;
    }
    optrace_tensor view = optrace_narrow(p->shared, 0, 0, 1);
    if (how != PLAIN_FREE)
        optrace_record_stream(how == RECORD_STREAM ? p->shared : view, p->slow);
    optrace_free(view);
    optrace_free(p->shared);
}

static float value_of_unseen_read(enum release how, bool traced)
{
    optrace_scope arena = optrace_enter_arena();
    struct program p = new_program(false);
    struct unseen_read read;
    struct backend_gate *gate = hold(p.slow);
    start_unseen_read(&read, p.slow, p.shared);
    optrace_scope scope = traced ? optrace_enter_trace("release") : optrace_enter_arena();
    release(how, &p);
    optrace_exit(scope);
    holds_on(p.fast, vector_on(p.fast, 9), 9);
    let_go(gate);
    float value = finish_unseen_read(&read);
    optrace_exit(arena);
    return value;
}

static void test_unseen_uses(bool traced)
{
    const char *mode = traced ? "traced" : "eager";
    expect(value_of_unseen_read(PLAIN_FREE, traced) == 9,
           "%s: a use that the library cannot see meets the memory's next owner", mode);
    expect(value_of_unseen_read(RECORD_STREAM, traced) == 1, "%s: record_stream protects it", mode);
    expect(value_of_unseen_read(RECORD_STREAM_ON_A_VIEW, traced) == 1,
           "%s: on a view it covers the whole storage", mode);
    expect(value_of_unseen_read(SYNC_DEALLOC, traced) == 1, "%s: sync_dealloc protects it", mode);
}

static void free_in_use(int phase, const void *program)
{
    const struct program *p = program;
    if (phase == 0)
        copy_on(p->slow, p->copy, p->shared);
    else if (phase == 1)
        optrace_free(p->shared);
    else
        optrace_keep(vector_on(p->fast, 9));
}

static void test_free_is_safe(void)
{
    bool safe = true;
    for (int run = 0; run < 2 * FORMS; run++) {
        optrace_scope outer = optrace_enter_arena(), inner = optrace_enter_arena();
        struct program p = new_program(false);
        optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_OFF);
        struct backend_gate *gate = run % 2 ? hold(p.slow) : NULL;
        run_in_form(run / 2, free_in_use, &p);
        optrace_stream_synchronize(p.fast);
        let_go(gate);
        optrace_exit(policy);
        safe &= holds_on(p.slow, p.copy, 1);
        optrace_exit(inner);
        optrace_exit(outer);
    }
    expect(safe, "freeing a tensor that a held stream still reads is safe, even under off");
}

/* The block's last owner is ordered with the stream that first uses it, but not with the second. */
static void test_second_stream_of_a_reused_block(bool traced)
{
    struct program p = new_program(false);
    struct counts before = counts_now();
    struct backend_gate *gate = hold(p.slow);
    copy_on(p.slow, p.copy, p.shared);
    optrace_free(p.shared);
    optrace_scope scope = traced ? optrace_enter_trace("halves") : optrace_enter_arena();
    optrace_tensor t = optrace_keep(optrace_empty(OPTRACE_F32, SHAPE(LENGTH)));
    put_on(p.slow, optrace_narrow(t, 0, 0, LENGTH / 2), 9);
    put_on(p.fast, optrace_narrow(t, 0, LENGTH / 2, LENGTH / 2), 9);
    optrace_exit(scope);
    pass_time();
    let_go(gate);
    optrace_device_synchronize();
    expect(holds(p.copy, 1) && holds(t, 9) && !counts_since(before).races,
           "%s: two streams may fill the halves of a new tensor while a freed one is in use",
           traced ? "traced" : "eager");
}

static void copy_through_temporaries(const struct program *p)
{
    optrace_scope trace = optrace_enter_trace("temporaries");
    optrace_tensor first = vector_on(p->fast, 3);
    optrace_wait_stream(p->slow, p->fast);
    copy_on(p->slow, p->copy, first);
    copy_on(p->fast, p->shared, vector_on(p->fast, 4));
    optrace_exit(trace);
}

static void test_reuse_inside_a_plan(void)
{
    bool safe = true;
    for (int held = 0; held < 2; held++) {
        struct program p = new_program(false);
        struct backend_gate *gate = held ? hold(p.slow) : NULL;
        copy_through_temporaries(&p);
        safe &= holds_on(p.fast, p.shared, 4) && holds_on(p.fast, vector_on(p.fast, 5), 5);
        let_go(gate);
        safe &= holds_on(p.slow, p.copy, 3);
    }
    expect(safe, "a plan's temporaries are reused in stream order, not in the order of its list");
}

static void test_empty_cache_in_use(void)
{
    struct program p = new_program(false);
    struct backend_gate *gate = hold(p.slow);
    copy_on(p.slow, p.copy, p.shared);
    optrace_free(p.shared);
    optrace_empty_cache();
    bool ran = holds_on(p.fast, vector_on(p.fast, 9), 9);
    let_go(gate);
    expect(ran && holds_on(p.slow, p.copy, 1), "empty_cache neither waits for nor harms held work");
}

/* The event is recorded before the join, so what waits for it has not waited for the slow stream.
 */
static void test_use_before_a_join(void)
{
    bool safe = true;
    for (int held = 0; held < 2; held++) {
        optrace_scope arena = optrace_enter_arena();
        optrace_tensor other = vector(0);
        optrace_event early = optrace_new_event();
        struct program p = new_program(false);
        struct backend_gate *gate = held ? hold(p.slow) : NULL;
        optrace_scope trace = optrace_enter_trace("join");
        copy_on(p.slow, p.copy, p.shared);
        optrace_copy(other, p.shared);
        optrace_record_event(early, CURRENT);
        optrace_wait_stream(CURRENT, p.slow);
        optrace_exit(trace);
        optrace_free(p.shared);
        optrace_wait_event(early, p.fast);
        safe &= holds_on(p.fast, vector_on(p.fast, 9), 9);
        let_go(gate);
        safe &= holds(p.copy, 1);
        optrace_exit(arena);
    }
    expect(safe, "a wait at the end of a trace does not hide the awaited stream's use of memory");
}

/* The host looks for bad indices once it has seen any part of the plan finish. */
static void test_first_gather_of_a_stream(void)
{
    bool right = true;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor indices = optrace_zeros(OPTRACE_I64, SHAPE(2));
    optrace_event early = optrace_new_event();
    for (int held = 0; held < 2; held++) {
        struct program p = new_program(false);
        struct backend_gate *gate = held ? hold(p.slow) : NULL;
        optrace_scope scope = optrace_enter_stream(p.fast), trace = optrace_enter_trace("gather");
        put(p.shared, 5);
        optrace_record_event(early, p.fast);
        optrace_wait_stream(p.fast, p.slow);
        optrace_tensor picked = optrace_keep(optrace_gather(p.shared, 0, indices));
        optrace_exit(trace);
        optrace_exit(scope);
        right &= !optrace_event_synchronize(early);
        let_go(gate);
        right &= holds_on(p.fast, picked, 5);
    }
    optrace_exit(arena);
    expect(right, "a gather that has not run yet has met no bad index");
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    test_data(OPTRACE_RACES_OFF, "the wrong value under off");
    test_data(OPTRACE_RACES_WARN, "the wrong value under warn");
    test_data(OPTRACE_RACES_REPAIR, "the right value under repair");
    test_free_is_safe();
    for (int traced = 0; traced < 2; traced++) {
        test_unseen_uses(traced);
        test_second_stream_of_a_reused_block(traced);
    }
    test_reuse_inside_a_plan();
    test_empty_cache_in_use();
    test_use_before_a_join();
    test_first_gather_of_a_stream();
    optrace_exit(arena);
    return tap_done();
}
