#include "runtime/host_call.h"

#include "core/hash_table.h"
#include "core/op.h"
#include "runtime/bridge.h"

#include <stdio.h>

/* With this many waiting to run, the launching thread waits too. */
enum { MOST_WAITING = 1 << 14 };

/* It outlasts its plan, so it has copies of all that it needs. */
struct job {
    struct user_kernel *kernel;
    struct lane *lane;
    uint64_t tick;
    struct origin origin;
    struct backend_gate *gate;
    char cause[400]; /* of a failure */
    struct job *prev, *next;
    struct geometry *geometries; /* they follow the arguments */
    optrace_argument arguments[];
};

static struct backlog waiting;

/* The first of each lane that no one has been told of. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job *failed;
static atomic_bool any_has_failed;

static bool keep_failure(struct job *job)
{
    snprintf(job->cause, sizeof job->cause, "%s", ot_error_cause());
    ot_clear_error();
    struct job *earlier;
    pthread_mutex_lock(&lock);
    DL_SEARCH_SCALAR(failed, earlier, lane, job->lane);
    if (!earlier)
        DL_APPEND(failed, job);
    any_has_failed = true;
    pthread_mutex_unlock(&lock);
    return !earlier;
}

bool ot_check_host_functions(const struct vclock *finished)
{
    if (!any_has_failed || ot_failed())
        return !ot_failed();
    struct job *job;
    pthread_mutex_lock(&lock);
    DL_FOREACH (failed, job)
        if (job->tick <= vclock_get(finished, job->lane->index))
            break;
    if (job)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
        DL_DELETE(failed, job);
    any_has_failed = failed;
    pthread_mutex_unlock(&lock);
    if (!job)
        return true;
    char place[PLACE_BYTES];
    ot_site_describe(job->origin.site, place);
    ot_fail(FAIL_CALLBACK, "%s, for optrace_%s at %s", job->cause, ot_ops[job->origin.op].name,
            place);
    ot_free(job);
    return false;
}

static void do_job(void *argument, size_t unused)
{
    (void)unused;
    struct job *job = argument;
    struct user_kernel *kernel = job->kernel;
    const struct backend *backend = job->lane->runtime->backend;
    struct backend_gate *gate = job->gate;
    optrace_invocation invocation = {.backend = backend->name, .arguments = job->arguments};
    if (ot_call_back(kernel, invocation) || !keep_failure(job))
        ot_free(job);
    ot_callee_release(&kernel->callee);
    waiting.size--;
    backend->let_go(gate);
}

static struct job *new_job(const struct bound_call *call)
{
    size_t count = (size_t)call->kernel->signature.argument_count;
    struct job *job =
        ot_alloc(sizeof *job + count * (sizeof *job->arguments + sizeof *job->geometries));
    if (!job)
        return NULL;
    *job = (struct job){.kernel = call->kernel,
                        .lane = call->lane,
                        .tick = call->lane->tick_before_run + 1,
                        .origin = call->origin,
                        .geometries = (struct geometry *)(job->arguments + count)};
    for (size_t i = 0; i < count; i++) {
        struct bound_argument argument = call->arguments[i];
        job->geometries[i] = *argument.geometry;
        argument.geometry = &job->geometries[i];
        job->arguments[i] = ot_public_argument(&argument);
        if (argument.block && job->arguments[i].numel)
            job->arguments[i].data = argument.block->host.address + argument.byte_offset;
    }
    return job;
}

bool ot_run_host_function(const struct bound_call *call)
{
    struct lane *lane = call->lane;
    const struct backend *backend = lane->runtime->backend;
    ot_await_backlog(&waiting, MOST_WAITING);
    struct job *job = new_job(call);
    struct crossing *room = job ? ot_bridge_reserve(lane) : NULL;
    struct backend_fence *start = room ? ot_bridge_record(lane) : NULL;
    struct backend_gate *gate = start ? backend->hold(lane->queue) : NULL;
    if (!gate) {
        if (start)
            backend->fence_release(start);
        ot_free(room);
        ot_free(job);
        return false;
    }
    job->gate = gate;
    callee_retain(&job->kernel->callee);
    waiting.size++;
    ot_bridge_do_after(lane, room, start, do_job, job, 0);
    return true;
}

bool ot_run_host_transfer(const struct bound_call *call)
{
    const struct bound_argument *dst = &call->arguments[0], *src = &call->arguments[1];
    bool is_upload = src->block->host.address;
    const struct bound_argument *host = is_upload ? src : dst, *device = is_upload ? dst : src;
    struct transfer transfer = {
        .buffer = device->block->buffer,
        .offset = device->byte_offset,
        .bytes = (size_t)(geometry_elements(dst->geometry) * dtype_bytes(dst->dtype)),
        .host = host->block->host.address + host->byte_offset,
        .is_upload = is_upload};
    return call->lane->runtime->backend->transfer(call->lane->queue, &transfer);
}
