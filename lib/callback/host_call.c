#include "callback/host_call.h"

#include "callback/callback.h"
#include "runtime/bridge.h"
#include "runtime/fault.h"
#include "runtime/shutdown.h"
#include "runtime/workspace.h"

#include <string.h>

/* With this many waiting to run, the launching thread waits too. */
enum { MAX_WAITING = 1 << 14 };

/* It outlasts its plan, so it has copies of all that it needs. */
struct job {
    struct user_kernel *kernel;
    struct queue *queue;
    struct taint *operands, *own; /* it holds references */
    uint64_t last_earlier_serial;
    struct backend_gate *gate;
    struct geometry *geometries; /* they follow the arguments */
    optrace_argument arguments[];
};

static struct backlog waiting;

/* For a program that reads the memory without asking the library. */
static void poison_results(const struct job *job)
{
    const struct signature *signature = &job->kernel->signature;
    for (int i = 0; i < signature->argument_count; i++) {
        const optrace_argument *argument = &job->arguments[i];
        if (!(signature->parameters.items[i].role & ROLE_OUT) || !dtype_is_float(argument->dtype) ||
            !argument->numel)
            continue;
        struct region region;
        ot_region_of_view(&region, dtype_bytes(argument->dtype), 0, argument->rank, argument->shape,
                          argument->strides);
        ot_poison_region(argument->data, &region);
    }
}

static void call_back(const struct job *job, const char *failure)
{
    ot_begin_host_call(job->queue, job->own->tick);
    ot_call_back(job->kernel, (optrace_invocation){.backend = job->queue->runtime->backend->name,
                                                   .arguments = job->arguments,
                                                   .failure = failure});
    ot_end_host_call();
}

/* Gives the op whose failure the results depend on, or null. The thread's error says why. */
static struct taint *call_unless_tainted(const struct job *job)
{
    struct taint *failure = ot_find_failure(job->operands, job->last_earlier_serial);
    if (!failure) {
        if (!ot_failed())
            call_back(job, NULL);
        return ot_failed() ? job->own : NULL;
    }
    if (job->kernel->signature.is_collective) {
        char text[FAILURE_TEXT_BYTES];
        ot_describe_failure(failure, text);
        call_back(job, text);
    }
    ot_clear_error();
    ot_fail(FAIL_CALLBACK, "'%s' %s, since its arguments depend on a failure",
            job->kernel->callee.name,
            job->kernel->signature.is_collective ? "gave no result" : "was not called");
    return failure;
}

static void call_and_settle(const struct job *job)
{
    struct taint *failure = call_unless_tainted(job);
    if (failure) {
        poison_results(job);
        size_t bytes = strlen(ot_error_cause()) + 1;
        if ((job->own->cause = ot_try_alloc(bytes)))
            memcpy(job->own->cause, ot_error_cause(), bytes);
        ot_clear_error();
    }
    pthread_mutex_lock(&ot_taint_lock);
    ot_taint_settle(job->own, failure);
    ot_taint_release(job->own);
    ot_taint_release(job->operands);
    pthread_mutex_unlock(&ot_taint_lock);
}

static void do_job(void *argument, size_t unused)
{
    (void)unused;
    struct job *job = argument;
    struct user_kernel *kernel = job->kernel;
    const struct backend *backend = job->queue->runtime->backend;
    struct backend_gate *gate = job->gate;
    call_and_settle(job);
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
                        .queue = call->queue,
                        .operands = call->watched->operands,
                        .own = call->watched->own,
                        .last_earlier_serial = ot_workspace.flow.last_earlier_serial,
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
    struct queue *queue = call->queue;
    const struct backend *backend = queue->runtime->backend;
    ot_await_backlog(&waiting, MAX_WAITING);
    struct job *job = new_job(call);
    struct crossing *room = job ? ot_bridge_reserve(queue) : NULL;
    struct backend_fence *start = room ? ot_bridge_record(queue) : NULL;
    struct backend_gate *gate = start ? backend->hold(queue->backend_queue) : NULL;
    if (!gate) {
        if (start)
            backend->fence_release(start);
        ot_free(room);
        ot_free(job);
        return false;
    }
    job->gate = gate;
    *call->watched = (struct watched_run){0};
    callee_retain(&job->kernel->callee);
    waiting.size++;
    ot_bridge_do_after(queue, room, start, do_job, job, 0);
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
    return call->queue->runtime->backend->transfer(call->queue->backend_queue, &transfer);
}
