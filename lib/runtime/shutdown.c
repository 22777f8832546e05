#include "runtime/shutdown.h"

#include "core/fork.h"
#include "core/hash_table.h"
#include "core/patience.h"
#include "core/settings.h"
#include "runtime/bridge.h"
#include "runtime/fault.h"

#include <stdlib.h>
#include <time.h>

/* The C++ ABI's handlers, which C has no header for. Unlike those of atexit, they can be taken
 * back.
 * NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
 */
int __cxa_atexit(void (*handler)(void *), void *argument, void *group);
void __cxa_finalize(void *group);
int __cxa_thread_atexit_impl(void (*handler)(void *), void *argument, void *address_in_library);
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
 */

/* The wait for work that is known to be held back, in case something has let it go. */
enum { HELD_SECONDS = 1 };
/* A host function is computing if it uses this share of a processor. It may as well be spinning,
 * so it gets a multiple of the usual wait, and no more. */
enum { COMPUTING_PERCENT = 5, COMPUTING_WAITS = 30 };
/* Past this many work-items on an axis, PoCL uses another build of a kernel. */
enum { SMALL_GRID = 65535 };
enum { RENEWAL_NS = 2000000, MAX_RENEWALS = 5000 };

atomic_bool ot_is_exiting;

/* Host functions make progress that no fence shows: they return, and they use the processor. */
static _Atomic uint64_t host_calls_done;
static _Atomic clockid_t host_call_clocks[MAX_QUEUES]; /* 0 for a queue that is in none */
static _Thread_local struct block_use running_host_call;

static _Thread_local bool is_watched, is_renewing, is_exiting_here;
static void (*_Atomic exit_prologue)(void);
static atomic_uint builds;
static atomic_int renewals_left;
static atomic_bool has_renewer, renewal_is_due, may_have_work, has_abandoned_work;

/* Guards the handler's renewal, and the launches. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct index_map known_launches;

struct stopwatch {
    double start; /* 0 at first, and after any progress */
    uint64_t progress;
    unsigned polls, extensions;
    double computed; /* at the start */
};

static double seconds_on(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double seconds_computed(void)
{
    double seconds = 0;
    for (uint32_t i = 0; i < ot_queue_count; i++) {
        clockid_t clock = host_call_clocks[i];
        if (clock && ot_queues[i] != running_host_call.queue)
            seconds += seconds_on(clock);
    }
    return seconds;
}

static uint64_t progress_so_far(void)
{
    uint64_t progress = host_calls_done;
    for (uint32_t i = 0; i < ot_queue_count; i++)
        progress += (uint64_t)ot_queues[i]->finished;
    return progress;
}

/* Pauses between two polls. The library's own work always ends, so there is a limit only while the
 * program could be holding it back. */
static bool keep_waiting(struct stopwatch *watch, double seconds)
{
    double now = seconds_on(CLOCK_MONOTONIC), computed = seconds_computed();
    uint64_t progress = progress_so_far();
    bool has_moved = watch->start == 0 || progress != watch->progress || !ot_outside_holds;
    bool is_extended = now - watch->start > seconds && !has_abandoned_work &&
                       computed - watch->computed > seconds * COMPUTING_PERCENT / 100 &&
                       watch->extensions < COMPUTING_WAITS - 1;
    if (has_moved || is_extended) {
        watch->start = now;
        watch->computed = computed;
        watch->extensions = has_moved ? 0 : watch->extensions + 1;
        if (watch->extensions == 1)
            ot_warn("the process waits for a host function that is still computing");
    }
    watch->progress = progress;
    ot_back_off(watch->polls++);
    return now - watch->start <= seconds;
}

static double seconds_to_wait(void)
{
    unsigned seconds = ot_settings()->exit_wait;
    return has_abandoned_work && seconds > HELD_SECONDS ? HELD_SECONDS : seconds;
}

bool ot_await_fence(const struct backend *backend, struct backend_fence *fence)
{
    if (!ot_is_exiting || !is_exiting_here)
        return backend->fence_await(fence);
    struct stopwatch watch = {0};
    bool reached = false;
    while (backend->fence_poll(fence, &reached) && !reached)
        if (!keep_waiting(&watch, seconds_to_wait()))
            return ot_fail(FAIL_EXITING, "the process is ending, and the stream is held back");
    return reached && backend->fence_await(fence);
}

/* The end of a queue's work, as it was when exit first got hold of the queue. */
struct queue_end {
    struct backend_fence *fence;
    uint64_t tick;
    bool is_reached;
    bool follows_caller; /* it waits for the host function that has called exit */
};

/* A queue whose device has failed has nothing more to wait for. */
static void poll_end(struct queue *queue, struct queue_end *end)
{
    const struct backend *backend = queue->runtime->backend;
    struct block_use caller = running_host_call;
    if (!end->fence && queue_try_lock(queue)) {
        end->fence = backend->record(queue->backend_queue, false);
        end->tick = queue_tick(queue);
        end->follows_caller =
            caller.queue && caller.tick <= vclock_get(&queue->clock, caller.queue->index);
        queue_unlock(queue);
    }
    ot_queue_has_finished(queue, end->tick, true);
    if (end->fence && backend->fence_poll(end->fence, &end->is_reached) && end->is_reached &&
        backend->fence_await(end->fence))
        atomic_raise(&queue->finished, (int64_t)end->tick);
    end->is_reached |= ot_failed();
    if (ot_failed() && !ot_take_error(FAIL_DEVICE))
        ot_print_error("queued work could not be awaited at exit");
    ot_clear_error();
}

/* Gives a queue that is held back, or null. */
static const struct queue *await_queues(void)
{
    static struct queue_end ends[MAX_QUEUES];
    uint32_t count = ot_queue_count;
    const struct queue *busy = NULL;
    struct stopwatch watch = {0};
    double seconds;
    do {
        busy = NULL;
        seconds = HELD_SECONDS;
        for (uint32_t i = 0; i < count; i++) {
            if (ends[i].is_reached || ot_queues[i] == running_host_call.queue)
                continue;
            poll_end(ot_queues[i], &ends[i]);
            if (!ends[i].is_reached && !ends[i].follows_caller) {
                busy = ot_queues[i];
                seconds = seconds_to_wait();
            } else if (!ends[i].is_reached && !busy) {
                busy = running_host_call.queue;
            }
        }
    } while (busy && keep_waiting(&watch, seconds));
    for (uint32_t i = 0; i < count; i++) {
        if (ends[i].fence)
            ot_queues[i]->runtime->backend->fence_release(ends[i].fence);
        ends[i] = (struct queue_end){0};
    }
    return busy ? busy : running_host_call.queue;
}

static void warn_of_held_work(const struct queue *queue)
{
    char name[STREAM_NAME_BYTES] = "a freed stream";
    ot_queue_stream_name(queue, NO_INDEX, name);
    if (queue == running_host_call.queue)
        ot_warn("a host function on %s has called exit, so the work that waits for it does not run",
                name);
    else
        ot_warn("the work on %s has made no progress for %u s, so the process ends without it\n"
                "  a host function, or an event or a command of the program's own, may hold it "
                "back; OPTRACE_EXIT_WAIT sets the time",
                name, ot_settings()->exit_wait);
}

/* The thread's own error is kept for the handlers that follow. */
static void finish_queued_work(void)
{
    struct saved_error saved;
    ot_set_error_aside(&saved);
    for (unsigned attempt = 0; builds; attempt++)
        ot_back_off(attempt);
    const struct queue *held = await_queues();
    if (held && !has_abandoned_work)
        warn_of_held_work(held);
    has_abandoned_work = held;
    if (held && held != running_host_call.queue)
        may_have_work = true;
    if (!ot_settle_finished_faults() || !ot_check_bridges())
        ot_print_error("no call waited for this failure");
    ot_restore_error(&saved);
}

static void handle_exit(void *unused)
{
    (void)unused;
    if (is_renewing || ot_is_forked)
        return;
    if (!is_exiting_here) {
        is_exiting_here = true;
        ot_caught_warnings_leave_thread();
        if (running_host_call.queue)
            ot_clear_error();
        if (exit_prologue)
            exit_prologue();
        may_have_work = ot_is_exiting = true;
    }
    if (atomic_exchange(&may_have_work, false))
        finish_queued_work();
}

static _Thread_local bool holds_lock_for_fork;

/* A child that is forked during a renewal would inherit the C library's lock on the handlers, and
 * hang in exit. The wait has a limit because, before glibc 2.36, a renewal can wait for the fork.
 */
static void pause_renewals(void)
{
    struct timespec limit = {0};
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += HELD_SECONDS;
    holds_lock_for_fork = !ot_is_forked && pthread_mutex_timedlock(&lock, &limit) == 0;
}

static void resume_renewals(void)
{
    if (holds_lock_for_fork)
        pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(pause_renewals, resume_renewals, resume_renewals);
}

/* Taking the old one back runs it. One more is set for good, for an exit that comes just then. */
static void renew_handler(void)
{
    static bool has_lasting_handler;
    static char lasting, renewed;
    pthread_mutex_lock(&lock);
    if (!has_lasting_handler)
        has_lasting_handler = __cxa_atexit(handle_exit, NULL, &lasting) == 0;
    is_renewing = true;
    __cxa_finalize(&renewed);
    is_renewing = false;
    __cxa_atexit(handle_exit, NULL, &renewed);
    pthread_mutex_unlock(&lock);
}

static bool may_be_compiling(void)
{
    return renewals_left > 0 && (renewal_is_due || builds) && !ot_is_exiting;
}

static void *renew_while_compiling(void *unused)
{
    do {
        for (; may_be_compiling(); renewals_left--) {
            nanosleep(&(struct timespec){.tv_nsec = RENEWAL_NS}, NULL);
            renew_handler();
        }
        has_renewer = false;
    } while (may_be_compiling() && !atomic_exchange(&has_renewer, true));
    return unused;
}

/* A compiler sets handlers as it goes, and a CPU's driver runs one after a new launch has returned.
 * A thread that has never used the library may call exit then, and gives no notice. So ours is kept
 * the newest until the program next waits for the device. */
static void expect_compiling(void)
{
    pthread_t thread;
    renewal_is_due = true;
    renewals_left = MAX_RENEWALS;
    if (atomic_exchange(&has_renewer, true))
        return;
    if (pthread_create(&thread, NULL, renew_while_compiling, NULL) == 0)
        pthread_detach(thread);
    else
        has_renewer = false;
}

/* The thread may be ending, or in exit: nothing tells which. */
static void end_thread(void *unused)
{
    (void)unused;
    if (!ot_is_forked && (ot_default_runtime.device || ot_runtime_count > 1))
        renew_handler();
}

void ot_watch_thread_for_exit(void)
{
    if (!is_watched)
        is_watched = __cxa_thread_atexit_impl(end_thread, NULL, &lock) == 0;
}

/* Watching the thread would take the loader's lock, which a plugin's constructor or destructor
 * holds while it waits for this call. */
void ot_begin_host_call(struct queue *queue, uint64_t tick)
{
    clockid_t clock;
    if (!is_watched && !ot_is_exiting)
        renew_handler();
    is_watched = true;
    running_host_call = (struct block_use){queue, tick};
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0)
        host_call_clocks[queue->index] = clock;
}

void ot_end_host_call(void)
{
    host_call_clocks[running_host_call.queue->index] = 0;
    running_host_call.queue = NULL;
    host_calls_done++;
}

/* The main thread may leave the library to others, and still end the process. */
__attribute__((constructor)) static void watch_loading_thread(void)
{
    ot_watch_thread_for_exit();
}

/* This comes after the program's handlers, which may have asked. */
__attribute__((destructor)) static void print_what_nobody_saw(void)
{
    ot_print_unread_errors();
    ot_clear_error();
    if (!ot_is_forked)
        ot_print_unreported_failures();
}

void ot_set_exit_prologue(void (*prologue)(void))
{
    exit_prologue = prologue;
}

static bool refuse_new_kernel(void)
{
    return ot_fail(FAIL_EXITING, "it needs a new kernel, but the process is ending, and the "
                                 "device's compiler may be gone");
}

bool ot_begin_build(void)
{
    builds++;
    if (ot_is_exiting) {
        builds--;
        return refuse_new_kernel();
    }
    expect_compiling();
    return true;
}

void ot_end_build(void)
{
    renew_handler();
    builds--;
}

static uint64_t hash_launch(const struct plan *plan, const struct plan_launch *launch,
                            const struct runtime *runtime)
{
    struct grid_axis axes[] = {{launch->groups, launch->group_size}, launch->y, launch->z};
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        axes[i].groups = (uint64_t)axes[i].groups * axes[i].group_size >= SMALL_GRID;
    const char *name = plan->kernels.items[launch->kernel].name;
    return XXH3_64bits_withSeed(name, strlen(name),
                                XXH3_64bits(axes, sizeof axes) + runtime->number);
}

bool ot_admit_launches(const struct plan *plan, const struct bindings *bindings)
{
    static atomic_bool has_admitted;
    bool ok = true, is_exiting = ot_is_exiting, will_compile = false;
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; ok && i < plan->steps.count; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        if (step->kind != STEP_LAUNCH)
            continue;
        const struct runtime *runtime = queue_of(bindings, step->stream)->runtime;
        uint32_t *known = index_map_at(
            &known_launches, hash_launch(plan, &plan->launches.items[step->subject], runtime));
        ok = known && (*known != NO_INDEX || !is_exiting || refuse_new_kernel());
        will_compile |= ok && *known == NO_INDEX && runtime->device->target.is_cpu;
        if (ok)
            *known = 0;
    }
    pthread_mutex_unlock(&lock);
    if (will_compile)
        expect_compiling();
    /* What an exit handler queues is awaited as soon as that handler returns. */
    if (is_exiting && is_exiting_here)
        may_have_work = true;
    if (is_exiting ? is_exiting_here : !atomic_exchange(&has_admitted, true))
        renew_handler();
    return ok;
}

void ot_renew_exit_handler_if_due(void)
{
    if (renewal_is_due && atomic_exchange(&renewal_is_due, false))
        renew_handler();
}

bool ot_has_abandoned_work(void)
{
    return has_abandoned_work;
}
