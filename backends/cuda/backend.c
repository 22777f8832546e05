/* The CUDA vtable. Each entry pushes the device's context and pops it again, so that it works on
 * any thread, and leaves the caller's own context as it was. */
#include "cuda_backend.h"

bool ot_cuda_is_sticky(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
        return true;
    default:
        return false;
    }
}

bool ot_cuda_fail(CUresult result, const char *call)
{
    const char *name, *meaning;
    if (!TRY_CUDA(cuGetErrorName, result, &name) || !TRY_CUDA(cuGetErrorString, result, &meaning))
        return ot_fail(FAIL_DEVICE, "%s failed with CUDA error %d", call, (int)result);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return ot_fail(FAIL_DEVICE_MEMORY, "%s found no room (%s)", call, name);
    if (ot_cuda_is_sticky(result))
        return ot_fail_with_hint(
            FAIL_DEVICE,
            "CUDA cannot go on after this: start the process again. "
            "compute-sanitizer finds the kernel",
            "the device is lost: %s found that earlier work failed on the device: "
            "%s (%s)",
            call, meaning, name);
    return ot_fail(FAIL_DEVICE, "%s failed: %s (%s)", call, meaning, name);
}

static bool try_to_enter(struct cuda_device *device)
{
    return TRY_CUDA(cuCtxPushCurrent, device->context);
}

static bool enter(struct cuda_device *device)
{
    return CUDA(cuCtxPushCurrent, device->context);
}

static bool leave(bool result)
{
    CUcontext popped;
    ot_cuda.cuCtxPopCurrent(&popped);
    return result;
}

static void *leave_with(void *result)
{
    leave(true);
    return result;
}

/* For entries that may have queued work on memory. It is counted only now, so that a release that
 * sees the count also finds the work in the stream. */
static bool leave_after_work(struct backend_queue *queue, bool result)
{
    queue->commands++;
    return leave(result);
}

static void *leave_after_work_with(struct backend_queue *queue, void *result)
{
    leave_after_work(queue, true);
    return result;
}

static struct backend_queue *queue_new(struct device *base, int priority)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) ? leave_with(ot_cuda_queue_new(device, priority)) : NULL;
}

static bool launch(struct backend_queue *queue, const struct launch *launch)
{
    return enter(queue->device) && leave_after_work(queue, ot_cuda_launch(queue, launch));
}

static bool upload_lent(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                        const void *data, size_t bytes)
{
    return enter(queue->device) &&
           leave_after_work(queue, ot_cuda_upload(queue, buffer->address + offset, data, bytes));
}

static bool upload(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                   void *data, size_t bytes)
{
    bool ok = upload_lent(queue, buffer, offset, data, bytes);
    ot_free(data);
    return ok;
}

static bool transfer(struct backend_queue *queue, const struct transfer *transfer)
{
    return enter(queue->device) && leave_after_work(queue, ot_cuda_transfer(queue, transfer));
}

static struct backend_fence *upload_in_order(struct backend_queue *queue,
                                             struct backend_buffer *buffer, size_t offset,
                                             const void *data, size_t bytes)
{
    return enter(queue->device)
               ? leave_after_work_with(
                     queue, ot_cuda_upload_in_order(queue, buffer->address + offset, data, bytes))
               : NULL;
}

static bool copy_across(struct backend_queue *queue, const struct peer_copy *copy)
{
    return enter(queue->device) && leave_after_work(queue, ot_cuda_copy_across(queue, copy));
}

static struct backend_fence *download(struct backend_queue *queue, struct backend_buffer *buffer,
                                      size_t offset, void *host, size_t bytes)
{
    return enter(queue->device)
               ? leave_after_work_with(
                     queue, ot_cuda_download(queue, buffer->address + offset, host, bytes))
               : NULL;
}

static bool call_native(struct backend_queue *queue, native_caller *call, const void *argument)
{
    return enter(queue->device) &&
           leave_after_work(queue, ot_cuda_begin_command(queue) && call(queue->stream, argument));
}

static void *native_buffer(struct backend_buffer *buffer, size_t *offset)
{
    void *pointer = cuda_pointer(buffer->address + *offset);
    *offset = 0;
    return pointer;
}

/* CUDA starts work without being asked. But the program's own must find every wait in place. */
static bool submit(struct backend_queue *queue)
{
    return !queue->is_shared || (enter(queue->device) && leave(ot_cuda_begin_command(queue)));
}

static void *queue_share(struct backend_queue *queue, void *native)
{
    if (!enter(queue->device))
        return NULL;
    bool ok = (!native || ot_cuda_move_queue(queue, native)) && ot_cuda_begin_command(queue);
    if (ok)
        queue->is_shared = true;
    return leave_with(ok ? queue->stream : NULL);
}

/* The program's stream is let go even after a failure, since it may be destroyed now. */
static void queue_unshare(struct backend_queue *queue)
{
    if (enter(queue->device))
        leave_after_work(queue, (ot_cuda_begin_command(queue) &&
                                 ot_cuda_move_queue(queue, queue->own_stream) &&
                                 ot_cuda_begin_command(queue)) ||
                                    CUDA(cuStreamSynchronize, queue->stream));
    ot_cuda_set_stream(queue, queue->own_stream);
    queue->is_shared = false;
}

static struct backend_fence *record(struct backend_queue *queue, bool timed)
{
    return enter(queue->device) ? leave_with(ot_cuda_record(queue, timed)) : NULL;
}

static bool wait_for(struct backend_queue *queue, struct backend_fence *fence)
{
    return enter(queue->device) && leave(ot_cuda_wait(queue, fence));
}

static bool fence_poll(struct backend_fence *fence, bool *reached)
{
    return enter(fence->queue->device) && leave(ot_cuda_fence_poll(fence, reached));
}

static bool fence_await(struct backend_fence *fence)
{
    bool ok = fence->signal ? ot_cuda_await_signal(fence->signal)
                            : enter(fence->queue->device) && leave(ot_cuda_await_event(fence));
    if (ok && fence->download)
        ot_cuda_finish_download(fence->download);
    return ok;
}

static bool fence_elapsed(struct backend_fence *start, struct backend_fence *end, double *ms)
{
    return enter(start->queue->device) && leave(ot_cuda_elapsed(start, end, ms));
}

static struct backend_fence *signal_at_end(struct backend_queue *queue)
{
    return enter(queue->device) ? leave_with(ot_cuda_signal_at_end(queue)) : NULL;
}

static struct backend_fence *signal_after(struct backend_fence *fence)
{
    return enter(fence->queue->device) ? leave_with(ot_cuda_signal_after(fence)) : NULL;
}

static struct backend_fence *fence_wrap(struct device *base, void *event)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) ? leave_with(ot_cuda_fence_wrap(device, event)) : NULL;
}

static void *native_fence(struct backend_fence *fence)
{
    return fence->event;
}

static struct backend_gate *hold(struct backend_queue *queue)
{
    return enter(queue->device) ? leave_with(ot_cuda_hold(queue)) : NULL;
}

static struct backend_buffer *buffer_new(struct device *base, size_t bytes)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) ? leave_with(ot_cuda_buffer_new(device, bytes)) : NULL;
}

static void buffer_release(struct device *base, struct backend_buffer *buffer)
{
    if (try_to_enter(cuda_device(base))) {
        ot_cuda_buffer_release(cuda_device(base), buffer);
        leave(true);
    }
    ot_free(buffer);
}

static bool host_new(struct device *base, size_t bytes, struct host_memory *memory)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) && leave(ot_cuda_host_new(device, bytes, memory));
}

static bool host_wrap(struct device *base, size_t bytes, struct host_memory *memory)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) && leave(ot_cuda_host_wrap(device, bytes, memory));
}

static void host_release(struct device *base, struct host_memory *memory)
{
    struct cuda_device *device = cuda_device(base);
    if (try_to_enter(device)) {
        ot_cuda_host_release(memory);
        leave(true);
    } else {
        ot_free(memory->buffer);
    }
}

static struct backend_program *build(struct device *base, const char *source)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) ? leave_with(ot_cuda_build(device, source)) : NULL;
}

static struct backend_program *load(struct device *base, const void *binary, size_t bytes)
{
    struct cuda_device *device = cuda_device(base);
    return try_to_enter(device) ? leave_with(ot_cuda_load_program(device, binary, bytes)) : NULL;
}

static struct backend_kernel *kernel_new(struct backend_program *program, const char *name)
{
    return enter(program->device) ? leave_with(ot_cuda_kernel_new(program, name)) : NULL;
}

/* Its function belongs to the module. */
static void kernel_release(struct backend_kernel *kernel)
{
    ot_free(kernel);
}

static void program_release(struct backend_program *program)
{
    struct cuda_device *device = program->device;
    if (try_to_enter(device)) {
        ot_cuda_program_release(program);
        leave(true);
    }
}

static struct backend_graph *graph_new(struct device *base)
{
    struct cuda_device *device = cuda_device(base);
    return enter(device) ? leave_with(ot_cuda_graph_new(device)) : NULL;
}

static bool graph_add(struct backend_graph *graph, const struct launch *launch,
                      const uint32_t *after, uint32_t after_count)
{
    return enter(ot_cuda_graph_device(graph)) &&
           leave(ot_cuda_graph_add(graph, launch, after, after_count));
}

static bool graph_update(struct backend_graph *graph, uint32_t node, const struct launch *launch)
{
    return ot_cuda_graph_has(graph, node, launch) ||
           (enter(ot_cuda_graph_device(graph)) && leave(ot_cuda_graph_update(graph, node, launch)));
}

static bool graph_launch(struct backend_queue *queue, struct backend_graph *graph)
{
    return enter(queue->device) && leave_after_work(queue, ot_cuda_graph_launch(queue, graph));
}

static void graph_release(struct backend_graph *graph)
{
    struct cuda_device *device = ot_cuda_graph_device(graph);
    if (try_to_enter(device)) {
        ot_cuda_graph_release(graph);
        leave(true);
    }
}

#ifdef HAVE_CUBLAS
static bool multiply(struct backend_queue *queue, const struct library_product *product)
{
    return enter(queue->device) && leave_after_work(queue, ot_cuda_multiply(queue, product));
}
#endif

const struct backend ot_cuda_backend = {
    .name = "cuda",
    .buffers_are_addresses = true,
    .count_devices = ot_cuda_count_devices,
    .describe = ot_cuda_describe,
    .open = ot_cuda_open,
    .queue_new = queue_new,
    .launch = launch,
    .upload = upload,
    .upload_lent = upload_lent,
    .transfer = transfer,
    .upload_in_order = upload_in_order,
    .download = download,
    .call_native = call_native,
    .native_buffer = native_buffer,
    .submit = submit,
    .record = record,
    .wait = wait_for,
    .wait_across = wait_for,
    .copy_across = copy_across,
    .fence_poll = fence_poll,
    .fence_await = fence_await,
    .fence_elapsed = fence_elapsed,
    .fence_retain = ot_cuda_fence_retain,
    .fence_release = ot_cuda_fence_release,
    .hold = hold,
    .let_go = ot_cuda_let_go,
    .signal_at_end = signal_at_end,
    .signal_after = signal_after,
    .buffer_new = buffer_new,
    .buffer_release = buffer_release,
    .host_new = host_new,
    .host_wrap = host_wrap,
    .host_release = host_release,
    .locate = ot_cuda_locate,
    .identify = ot_cuda_identify,
    .open_native = ot_cuda_open_native,
    .queue_share = queue_share,
    .queue_unshare = queue_unshare,
    .fence_wrap = fence_wrap,
    .native_fence = native_fence,
    .buffer_wrap = ot_cuda_buffer_wrap,
    .buffer_unwrap = ot_cuda_buffer_unwrap,
    .build = build,
    .load = load,
    .binary_of = ot_cuda_binary_of,
    .kernel_new = kernel_new,
    .kernel_release = kernel_release,
    .program_release = program_release,
    .graph_new = graph_new,
    .graph_add = graph_add,
    .graph_update = graph_update,
    .graph_launch = graph_launch,
    .graph_release = graph_release,
#ifdef HAVE_CUBLAS
    .multiply = multiply,
#endif
};
