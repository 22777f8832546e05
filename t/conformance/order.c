/* Each way of ordering streams, and each call that only looks like one. A tensor is written on
 * stream a, some calls follow, and it is written on stream b. The checker must give the right
 * verdict and the device must agree, however the three are cut into traces. */
#include "conformance/hold.h"
#include "conformance/support.h"

#include <sched.h>

enum call {
    END,
    RECORD_A,
    RECORD_C,
    RECORD_OTHER_A,
    RECORD_OTHER_C,
    B_WAITS_EVENT,
    B_WAITS_OTHER,
    C_WAITS_EVENT,
    A_WAITS_B,
    B_WAITS_A,
    B_WAITS_C,
    C_WAITS_A,
    WRITE_A,
    FORK_AND_JOIN,
    FREE_EVENT,
    SYNC_DEALLOC,
    RECORD_STREAM,
    CHURN,
    SYNC_C,
    READ_C,
    QUERY_OTHER,
    /* These wait on the host for stream a. */
    SYNC_A,
    SYNC_EVENT,
    SYNC_DEVICE,
    SYNC_C_AFTER_A,
    POLL_A,
    POLL_EVENT,
    READ_A,
    DEVICE_FINISHES
};

struct scenario {
    const char *name;
    bool orders;
    enum call calls[6];
};

static const struct scenario scenarios[] = {
    {"no call", false, {END}},
    {"a record and a wait", true, {RECORD_A, B_WAITS_EVENT}},
    {"a record alone", false, {RECORD_A}},
    {"a wait for an event that was never recorded", false, {B_WAITS_EVENT}},
    {"a wait before the record", false, {B_WAITS_EVENT, RECORD_A}},
    {"a record before the write", false, {RECORD_A, WRITE_A, B_WAITS_EVENT}},
    {"a second record, after the write", true, {RECORD_A, WRITE_A, RECORD_A, B_WAITS_EVENT}},
    {"a record that another replaces", false, {RECORD_A, RECORD_C, B_WAITS_EVENT}},
    {"a record that is replaced after the wait", true, {RECORD_A, B_WAITS_EVENT, RECORD_C}},
    {"a wait for an event that is then freed", true, {RECORD_A, B_WAITS_EVENT, FREE_EVENT}},
    {"a wait on a third stream", false, {RECORD_A, C_WAITS_EVENT}},
    {"a chain of events", true, {RECORD_A, C_WAITS_EVENT, RECORD_OTHER_C, B_WAITS_OTHER}},
    {"a chain with its links swapped",
     false,
     {RECORD_A, RECORD_OTHER_C, C_WAITS_EVENT, B_WAITS_OTHER}},
    {"two waits for the same work", true, {RECORD_A, RECORD_OTHER_A, B_WAITS_EVENT, B_WAITS_OTHER}},
    {"wait_stream", true, {B_WAITS_A}},
    {"wait_stream the wrong way round", false, {A_WAITS_B}},
    {"wait_stream both ways", true, {A_WAITS_B, B_WAITS_A}},
    {"wait_stream before the write", false, {B_WAITS_A, WRITE_A}},
    {"wait_stream through an idle stream", true, {C_WAITS_A, B_WAITS_C}},
    {"wait_stream through a stream that waits too late", false, {B_WAITS_C, C_WAITS_A}},
    {"fork and join", false, {FORK_AND_JOIN}},
    {"sync_dealloc", true, {RECORD_A, SYNC_DEALLOC}},
    {"record_stream", false, {RECORD_STREAM}},
    {"synchronizing another stream", false, {SYNC_C}},
    {"a read on another stream", false, {READ_C}},
    {"a true query of an event that was never recorded", false, {QUERY_OTHER}},
    {"stream_synchronize", true, {SYNC_A}},
    {"stream_synchronize before the write", false, {SYNC_A, WRITE_A}},
    {"event_synchronize", true, {RECORD_A, SYNC_EVENT}},
    {"event_synchronize for earlier work", false, {RECORD_A, WRITE_A, SYNC_EVENT}},
    {"device_synchronize", true, {SYNC_DEVICE}},
    {"synchronizing a stream that waited", true, {SYNC_C_AFTER_A}},
    {"a true stream_query", true, {POLL_A}},
    {"a true event_query", true, {RECORD_A, POLL_EVENT}},
    {"a read of another tensor", true, {READ_A}},
    {"work that has finished, which only the allocator has seen", false, {DEVICE_FINISHES, CHURN}},
};

struct program {
    const struct scenario *scenario;
    optrace_stream a, b, c;
    optrace_event event, other;
    optrace_tensor shared, unrelated;
};

static void finish_unseen(optrace_stream stream)
{
    struct stream *object = ot_handle_get(stream.id, HANDLE_STREAM, "stream");
    struct backend_fence *fence =
        ot_default_runtime.backend->record(stream_queue(object)->backend_queue, false);
    ot_default_runtime.backend->fence_await(fence);
    ot_default_runtime.backend->fence_release(fence);
}

/* Frees a block on one stream and asks for one on another, which makes the allocator poll. */
static void churn(const struct program *p)
{
    const optrace_stream streams[] = {p->a, p->c, p->b};
    for (int i = 0; i < LIST_LENGTH(streams); i++) {
        optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
        put_on(streams[i], t, 0);
        optrace_free(t);
        finish_unseen(streams[i]);
    }
}

static void fork_and_join(const struct program *p)
{
    optrace_scope scope = optrace_enter_stream(p->a);
    optrace_fork(p->a, p->b);
    optrace_join(p->b, p->a);
    optrace_exit(scope);
}

static void make_host_call(enum call call, const struct program *p)
{
    switch (call) {
    case SYNC_A:
    case SYNC_C:
        optrace_stream_synchronize(call == SYNC_A ? p->a : p->c);
        break;
    case SYNC_C_AFTER_A:
        optrace_wait_stream(p->c, p->a);
        optrace_stream_synchronize(p->c);
        break;
    case SYNC_EVENT:
        optrace_event_synchronize(p->event);
        break;
    case SYNC_DEVICE:
        optrace_device_synchronize();
        break;
    case POLL_A:
        while (!optrace_stream_query(p->a))
            sched_yield();
        break;
    case POLL_EVENT:
    case QUERY_OTHER:
        while (!optrace_event_query(call == POLL_EVENT ? p->event : p->other))
            sched_yield();
        break;
    case READ_A:
    case READ_C:
        holds_on(call == READ_A ? p->a : p->c, p->unrelated, 0);
        break;
    case CHURN:
        churn(p);
        break;
    default:
        finish_unseen(p->a);
    }
}

static void make_call(enum call call, const struct program *p)
{
    switch (call) {
    case RECORD_A:
    case RECORD_C:
        optrace_record_event(p->event, call == RECORD_A ? p->a : p->c);
        break;
    case RECORD_OTHER_A:
    case RECORD_OTHER_C:
        optrace_record_event(p->other, call == RECORD_OTHER_A ? p->a : p->c);
        break;
    case B_WAITS_EVENT:
    case B_WAITS_OTHER:
        optrace_wait_event(call == B_WAITS_EVENT ? p->event : p->other, p->b);
        break;
    case C_WAITS_EVENT:
        optrace_wait_event(p->event, p->c);
        break;
    case A_WAITS_B:
        optrace_wait_stream(p->a, p->b);
        break;
    case B_WAITS_A:
    case B_WAITS_C:
        optrace_wait_stream(p->b, call == B_WAITS_A ? p->a : p->c);
        break;
    case C_WAITS_A:
        optrace_wait_stream(p->c, p->a);
        break;
    case WRITE_A:
        put_on(p->a, p->shared, 1);
        break;
    case FORK_AND_JOIN:
        fork_and_join(p);
        break;
    case FREE_EVENT:
        optrace_free_event(p->event);
        break;
    case SYNC_DEALLOC:
        optrace_sync_dealloc(p->event, p->b, p->unrelated);
        break;
    case RECORD_STREAM:
        optrace_record_stream(p->shared, p->b);
        break;
    default:
        make_host_call(call, p);
    }
}

static void run_phase(int phase, const void *program)
{
    const struct program *p = program;
    if (phase != 1)
        put_on(phase ? p->b : p->a, p->shared, phase ? 2 : 1);
    for (const enum call *call = p->scenario->calls; phase == 1 && *call != END; call++)
        make_call(*call, p);
}

static struct program new_program(const struct scenario *scenario)
{
    struct program p = {scenario,
                        optrace_new_stream(),
                        optrace_new_stream(),
                        optrace_new_stream(),
                        optrace_new_event(),
                        optrace_new_event(),
                        vector(0),
                        vector(0)};
    optrace_device_synchronize();
    return p;
}

static bool checker_agrees(const struct scenario *scenario, int form)
{
    struct program p = new_program(scenario);
    struct counts before = counts_now();
    run_in_form(form, run_phase, &p);
    return holds_on(p.b, p.shared, 2) && counts_since(before).races == !scenario->orders;
}

/* With nothing to repair it, b must run while a is held unless the calls order it. */
static bool device_agrees(const struct scenario *scenario, int form)
{
    for (const enum call *call = scenario->calls; *call != END; call++)
        if (*call >= SYNC_A)
            return true;
    /* Here b waits for an earlier write on a, which is held as well. */
    if (scenario->calls[1] == WRITE_A && !scenario->orders)
        return true;
    struct program p = new_program(scenario);
    optrace_scope policy = optrace_enter_race_policy(OPTRACE_RACES_OFF);
    struct backend_gate *gate = hold(p.a);
    run_in_form(form, run_phase, &p);
    optrace_scope bystander = optrace_enter_stream(optrace_new_stream());
    bool agrees = holds(vector(3), 3) &&
                  (scenario->orders ? !optrace_stream_query(p.b) : holds_on(p.b, p.shared, 2));
    optrace_exit(bystander);
    let_go(gate);
    optrace_device_synchronize();
    optrace_exit(policy);
    return agrees && holds(p.shared, scenario->orders ? 2 : 1);
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    for (int i = 0; i < LIST_LENGTH(scenarios); i++) {
        bool passed = true;
        /* The second round hits the cache. */
        for (int run = 0; passed && run < 2 * FORMS; run++) {
            optrace_scope arena = optrace_enter_arena();
            bool checked = checker_agrees(&scenarios[i], run % FORMS);
            passed = checked && device_agrees(&scenarios[i], run % FORMS);
            optrace_exit(arena);
            if (!passed)
                tap_note("the %s disagrees in the form %s", checked ? "device" : "checker",
                         form_name(run % FORMS));
        }
        expect(passed, "%s: %s", scenarios[i].name, scenarios[i].orders ? "ordered" : "a race");
    }
    return tap_done();
}
