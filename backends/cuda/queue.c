/* A queue is a non-blocking stream, and a fence is a pooled event.
 *
 * A new event is recorded only if the stream has been given something since the last one. A fresh
 * event is not ready at once even on an idle stream, so a loop that polled new ones might not end.
 * A wait is put off until the next command, so streams that only fork and join cost no calls. */
#include "cuda_backend.h"

#include "core/latch.h"

#include <math.h>

/* They take about a millisecond, beside which the delay of waking a thread is small. */
enum { POLLS_BEFORE_SLEEP = 2000 };

struct backend_queue *ot_cuda_queue_new(struct cuda_device *device, int priority)
{
    struct backend_queue *queue = ot_alloc_zeroed(1, sizeof *queue);
    /* The driver clamps the priority to the device's range. */
    if (!queue ||
        !CUDA(cuStreamCreateWithPriority, &queue->stream, CU_STREAM_NON_BLOCKING, priority)) {
        ot_free(queue);
        return NULL;
    }
    queue->device = device;
    queue->own_stream = queue->stream;
    cuda_lock(device);
    queue->next = device->queues;
    device->queues = queue;
    cuda_unlock(device);
    return queue;
}

void ot_cuda_fence_retain(struct backend_fence *fence)
{
    fence->references++;
}

/* Waits that are queued keep what the event stood for, so it may be recorded again at once. */
void ot_cuda_fence_release(struct backend_fence *fence)
{
    if (--fence->references)
        return;
    if (fence->signal) {
        ot_cuda_signal_release(fence->signal);
    } else if (fence->download) {
        ot_cuda_download_release(fence->download);
    } else {
        struct cuda_device *device = fence->queue->device;
        cuda_lock(device);
        fence->next_spare = device->spare_fences[fence->is_timed];
        device->spare_fences[fence->is_timed] = fence;
        cuda_unlock(device);
    }
}

static void set_owed(struct backend_queue *queue, struct backend_fence *fence)
{
    if (fence)
        ot_cuda_fence_retain(fence);
    if (queue->owed)
        ot_cuda_fence_release(queue->owed);
    queue->owed = fence;
}

static void set_last(struct backend_queue *queue, struct backend_fence *fence)
{
    struct backend_fence *old = queue->last;
    if (fence == old)
        return;
    if (fence)
        ot_cuda_fence_retain(fence);
    cuda_lock(queue->device);
    queue->last = fence;
    queue->follower = NULL;
    cuda_unlock(queue->device);
    if (old)
        ot_cuda_fence_release(old);
}

static bool give_owed_wait(struct backend_queue *queue)
{
    struct backend_fence *owed = queue->owed;
    if (!owed)
        return true;
    if (!CUDA(cuStreamWaitEvent, queue->stream, owed->event, CU_EVENT_WAIT_DEFAULT))
        return false;
    cuda_lock(queue->device);
    if (owed->queue->last == owed) {
        owed->queue->follower = queue;
        owed->queue->follower_from = queue->records + 1;
    }
    cuda_unlock(queue->device);
    set_owed(queue, NULL);
    set_last(queue, NULL);
    return true;
}

bool ot_cuda_begin_command(struct backend_queue *queue)
{
    if (!give_owed_wait(queue))
        return false;
    set_last(queue, NULL);
    return true;
}

bool ot_cuda_wait(struct backend_queue *queue, struct backend_fence *fence)
{
    if (fence->queue == queue)
        return true;
    /* The program's events come in no order, so none can stand for another; and the books of
     * another device are not ours to keep. */
    if (fence->queue == &queue->device->outside || fence->queue->device != queue->device)
        return ot_cuda_begin_command(queue) &&
               CUDA(cuStreamWaitEvent, queue->stream, fence->event, CU_EVENT_WAIT_DEFAULT);
    if (queue->owed && queue->owed->queue != fence->queue && !give_owed_wait(queue))
        return false;
    if (!queue->owed || queue->owed->number < fence->number)
        set_owed(queue, fence);
    return true;
}

static struct backend_fence *take_fence(struct backend_queue *queue, bool timed)
{
    struct cuda_device *device = queue->device;
    cuda_lock(device);
    struct backend_fence *fence = device->spare_fences[timed];
    if (fence)
        device->spare_fences[timed] = fence->next_spare;
    uint64_t number = ++queue->records;
    cuda_unlock(device);
    if (!fence) {
        fence = ot_alloc_zeroed(1, sizeof *fence);
        if (!fence || !CUDA(cuEventCreate, &fence->event,
                            CU_EVENT_BLOCKING_SYNC | (timed ? 0 : CU_EVENT_DISABLE_TIMING))) {
            ot_free(fence);
            return NULL;
        }
    }
    fence->queue = queue;
    fence->number = number;
    fence->references = 1;
    fence->is_timed = timed;
    fence->clock_ms = NAN;
    return fence;
}

static struct backend_fence *record_on(struct backend_queue *queue, CUstream stream, bool timed)
{
    struct backend_fence *fence = take_fence(queue, timed);
    if (!fence || CUDA(cuEventRecord, fence->event, stream))
        return fence;
    ot_cuda_fence_release(fence);
    return NULL;
}

struct backend_fence *ot_cuda_record_stream(struct cuda_device *device, CUstream stream)
{
    return record_on(&device->outside, stream, false);
}

/* A fence that already stands for exactly the queue's end, or null. */
static struct backend_fence *known_end(const struct backend_queue *queue)
{
    struct backend_fence *owed = queue->owed;
    if (!owed)
        return queue->last;
    cuda_lock(queue->device);
    bool follows = owed->queue == queue->follower && owed->number >= queue->follower_from;
    cuda_unlock(queue->device);
    return follows ? owed : NULL;
}

struct backend_fence *ot_cuda_record(struct backend_queue *queue, bool timed)
{
    struct backend_fence *fence = timed || queue->is_shared ? NULL : known_end(queue);
    if (fence) {
        ot_cuda_fence_retain(fence);
        return fence;
    }
    fence = give_owed_wait(queue) ? record_on(queue, queue->stream, timed) : NULL;
    if (fence)
        set_last(queue, fence);
    return fence;
}

struct backend_fence *ot_cuda_record_as_visitor(struct backend_queue *queue)
{
    cuda_lock(queue->device);
    struct backend_fence *last = queue->is_shared ? NULL : queue->last;
    CUstream stream = queue->stream;
    bool is_borrowed = !last && stream != queue->own_stream;
    if (last)
        ot_cuda_fence_retain(last);
    queue->visitors += is_borrowed;
    cuda_unlock(queue->device);
    struct backend_fence *end = last ? last : ot_cuda_record_stream(queue->device, stream);
    queue->visitors -= is_borrowed;
    return end;
}

void ot_cuda_set_stream(struct backend_queue *queue, CUstream stream)
{
    cuda_lock(queue->device);
    queue->stream = stream;
    cuda_unlock(queue->device);
    for (unsigned attempt = 0; queue->visitors; attempt++)
        ot_back_off(attempt);
}

bool ot_cuda_move_queue(struct backend_queue *queue, CUstream stream)
{
    if (stream == queue->stream)
        return true;
    struct backend_fence *end = ot_cuda_record(queue, false);
    if (!end)
        return false;
    bool ok = CUDA(cuStreamWaitEvent, stream, end->event, CU_EVENT_WAIT_DEFAULT);
    ot_cuda_fence_release(end);
    if (ok)
        ot_cuda_set_stream(queue, stream);
    return ok;
}

bool ot_cuda_fence_poll(struct backend_fence *fence, bool *reached)
{
    CUresult result = ot_cuda.cuEventQuery(fence->event);
    *reached = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY || cuda_ok(result, "cuEventQuery");
}

bool ot_cuda_await_event(struct backend_fence *fence)
{
    bool reached = false;
    for (int polls = 0; !reached && polls < POLLS_BEFORE_SLEEP; polls++)
        if (!ot_cuda_fence_poll(fence, &reached))
            return false;
    return reached || CUDA(cuEventSynchronize, fence->event);
}
