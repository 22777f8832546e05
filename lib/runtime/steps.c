#include "runtime/steps.h"

#include "core/counter.h"
#include "core/settings.h"
#include "runtime/call.h"
#include "runtime/fault.h"
#include "runtime/profile.h"
#include "runtime/queue_wait.h"
#include "runtime/recovery.h"
#include "runtime/workspace.h"

#include <string.h>

static struct backend_buffer *buffer_of(uint32_t buffer)
{
    return ot_workspace.blocks.items[buffer]->buffer;
}

static void patch_values(const struct plan_launch *launch, const struct bindings *bindings,
                         uint32_t first_slot_scalar, unsigned char *values)
{
    if (launch->values.count)
        memcpy(values, launch->values.items, launch->values.count);
    for (uint32_t i = 0; i < launch->patches.count; i++) {
        const struct value_patch *patch = &launch->patches.items[i];
        union number value;
        if (patch->is_offset)
            value.whole = bindings->storages.items[patch->source].offset + patch->offset;
        else if (patch->source >= first_slot_scalar)
            value.whole = ot_workspace.flow.watched.items[patch->source - first_slot_scalar].slot;
        else
            value =
                ot_number_convert(bindings->scalars.items[patch->source], patch->from, patch->to);
        ot_number_store(value, dtype_computed(patch->to), values + patch->position);
    }
}

/* Launches on one queue never overlap, and each chain leaves its counters at 0. */
static struct backend_buffer *chain_counters(struct queue *queue)
{
    enum { BYTES = 256 };
    struct runtime *runtime = queue->runtime;
    struct host_memory made = {0};
    if (!queue->chain_counters.buffer &&
        runtime->backend->host_new(runtime->device, BYTES, &made)) {
        memset(made.address, 0, BYTES);
        queue->chain_counters = made;
    }
    return queue->chain_counters.buffer;
}

bool ot_bind_launch(const struct plan *plan, const struct plan_step *step,
                    const struct bindings *bindings, struct launch *bound)
{
    const struct plan_launch *launch = &plan->launches.items[step->subject];
    struct workspace *work = held_in_register(&ot_workspace);
    uint32_t count = launch->buffers.count;
    if (!ARRAY_RESERVE(work->launch_buffers, count + 2) ||
        !ARRAY_RESERVE(work->launch_values, launch->values.count))
        return false;
    for (uint32_t i = 0; i < count; i++)
        work->launch_buffers.items[i] = buffer_of(launch->buffers.items[i]);
    if (launch->indexing_call != NO_INDEX)
        work->launch_buffers.items[count++] = ot_fault_buffer(queue_of(bindings, step->stream));
    if (launch->is_chain &&
        !(work->launch_buffers.items[count++] = chain_counters(queue_of(bindings, step->stream))))
        return false;
    patch_values(launch, bindings, plan->flow.first_slot_scalar, work->launch_values.items);
    counter_add(COUNTER_KERNEL_LAUNCHES, 1);
    *bound = (struct launch){.kernel = built_kernel(launch),
                             .groups = launch->groups,
                             .group_size = launch->group_size,
                             .shared_bytes = launch->shared_bytes,
                             .y = launch->y,
                             .z = launch->z,
                             .buffer_count = count,
                             .value_bytes = launch->values.count,
                             .buffers = work->launch_buffers.items,
                             .values = work->launch_values.items};
    return true;
}

static bool run_product(const struct plan_product *product, const struct bindings *bindings,
                        struct queue *queue)
{
    struct library_product bound = {.shape = &product->shape};
    for (int i = 0; i < PRODUCT_MATRICES; i++) {
        const struct product_operand *operand = &product->operands[i];
        int64_t offset = bindings->storages.items[operand->storage].offset + operand->offset;
        bound.buffers[i] = buffer_of(operand->buffer);
        bound.byte_offsets[i] = (size_t)(offset * dtype_bytes(product->shape.dtypes[i]));
    }
    counter_add(COUNTER_KERNEL_LAUNCHES, 1);
    return queue->runtime->backend->multiply(queue->backend_queue, &bound);
}

static size_t copy_offset(const struct plan_step *step, const struct bindings *bindings)
{
    int64_t offset = bindings->storages.items[step->storage].offset + step->offset;
    return (size_t)(offset * step->element_bytes);
}

static bool run_upload(const struct plan_step *step, struct bindings *bindings, struct queue *queue)
{
    void *data = bindings->uploads.items[step->subject];
    bindings->uploads.items[step->subject] = NULL;
    if (!data)
        return queue->runtime->backend->upload_lent(queue->backend_queue, buffer_of(step->buffer),
                                                    copy_offset(step, bindings),
                                                    bindings->lent_upload, (size_t)step->bytes);
    return queue->runtime->backend->upload(queue->backend_queue, buffer_of(step->buffer),
                                           copy_offset(step, bindings), data, (size_t)step->bytes);
}

bool ot_run_record(struct event *event, struct queue *queue)
{
    struct backend_fence *fence =
        queue->runtime->backend->record(queue->backend_queue, event->is_timed);
    if (!fence)
        return false;
    if (event->fence)
        event->runtime->backend->fence_release(event->fence);
    event->fence = fence;
    event->runtime = queue->runtime;
    return true;
}

static bool run_step(const struct plan *plan, const struct plan_step *step,
                     struct bindings *bindings)
{
    struct queue *queue = queue_of(bindings, step->stream);
    switch (step->kind) {
    case STEP_LAUNCH: {
        struct launch launch;
        return ot_bind_launch(plan, step, bindings, &launch) && ot_launch_with_room(queue, &launch);
    }
    case STEP_CALL:
        return ot_run_call(plan, step, bindings);
    case STEP_PRODUCT:
        return run_product(&plan->products.items[step->subject], bindings, queue);
    case STEP_SEND:
        return ot_send(queue, queue_of(bindings, step->subject), buffer_of(step->buffer),
                       copy_offset(step, bindings), (size_t)step->bytes);
    case STEP_RECEIVE:
        return ot_receive(queue, buffer_of(step->buffer), copy_offset(step, bindings));
    case STEP_UPLOAD:
        return run_upload(step, bindings, queue);
    case STEP_RECORD:
        return ot_run_record(bindings->events.items[step->subject], queue);
    case STEP_WAIT_EVENT: {
        const struct event *event = bindings->events.items[step->subject];
        return !event->fence || ot_queue_wait(queue, event->runtime, event->fence);
    }
    case STEP_WAIT_STREAM:
        break;
    }
    return ot_queue_order_after(queue, queue_of(bindings, step->subject),
                                bindings->calls.items[step->call].site);
}

static bool run_profiled_step(const struct plan *plan, const struct plan_step *step,
                              struct bindings *bindings)
{
    struct queue *queue = queue_of(bindings, step->stream);
    struct origin origin = bindings->calls.items[step->call];
    if (step->kind == STEP_RECORD)
        bindings->events.items[step->subject]->mark = ot_profile_end_of(queue);
    else if (step->kind == STEP_WAIT_EVENT)
        ot_profile_wait(queue, bindings->events.items[step->subject]->mark, origin.site);
    if (step->kind > STEP_UPLOAD)
        return run_step(plan, step, bindings);
    if (!ot_profile_before(queue) || !run_step(plan, step, bindings))
        return false;
    if (step->kind == STEP_LAUNCH)
        return ot_profile_after(queue,
                                ot_op_summary_text(&plan->launches.items[step->subject].ops).string,
                                "kernel", origin);
    if (step->kind == STEP_SEND || step->kind == STEP_RECEIVE)
        return ot_profile_after(queue, step->kind == STEP_SEND ? "send" : "receive", "copy",
                                origin);
    if (step->kind == STEP_CALL)
        return ot_profile_after(queue, plan->calls.items[step->subject].callee->name, "call",
                                origin);
    return step->kind == STEP_UPLOAD ? ot_profile_after(queue, "write", "copy", origin)
                                     : ot_profile_after(queue, "matmul", "kernel", origin);
}

bool ot_run_steps(const struct plan *plan, uint32_t first, uint32_t end, struct bindings *bindings)
{
    bool shakes = ot_settings()->shake;
    for (uint32_t i = first; i < end; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        if ((shakes && step->kind <= STEP_UPLOAD && !ot_shake(queue_of(bindings, step->stream))) ||
            (ot_profiling ? !run_profiled_step(plan, step, bindings)
                          : !run_step(plan, step, bindings))) {
            ot_taint_unfinished(plan, bindings, i);
            return false;
        }
    }
    return true;
}
