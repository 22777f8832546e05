/* A queue is a non-blocking stream, and a fence is a pooled event.
 *
 * A new event is recorded only if the stream has been given something since the last one. A fresh
 * event is not ready at once even on an idle stream, so a loop that polled new ones might not end.
 * A wait is put off until the next command, so streams that only fork and join cost no calls. */
#include "cuda_backend.h"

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
    queue->is_followed_by_releases = true;
    queue->next = device->queues;
    return device->queues = queue;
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
    if (fence->download) {
        ot_cuda_download_release(fence->download);
        return;
    }
    struct backend_fence **spare = &fence->queue->device->spare_fences[fence->is_timed];
    fence->next_spare = *spare;
    *spare = fence;
}

static void replace(struct backend_fence **place, struct backend_fence *fence)
{
    if (fence)
        ot_cuda_fence_retain(fence);
    if (*place)
        ot_cuda_fence_release(*place);
    *place = fence;
}

static void forget_end(struct backend_queue *queue)
{
    replace(&queue->last, NULL);
    queue->follower = NULL;
}

static bool give_owed_wait(struct backend_queue *queue)
{
    struct backend_fence *owed = queue->owed;
    if (!owed)
        return true;
    if (!CUDA(cuStreamWaitEvent, queue->stream, owed->event, CU_EVENT_WAIT_DEFAULT))
        return false;
    if (owed->queue->last == owed && queue != queue->device->releases) {
        owed->queue->follower = queue;
        owed->queue->follower_from = queue->records + 1;
    }
    replace(&queue->owed, NULL);
    forget_end(queue);
    return true;
}

bool ot_cuda_begin_command(struct backend_queue *queue)
{
    if (!give_owed_wait(queue))
        return false;
    forget_end(queue);
    queue->is_followed_by_releases = false;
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
        replace(&queue->owed, fence);
    return true;
}

struct backend_fence *ot_cuda_take_fence(struct backend_queue *queue, bool timed)
{
    struct backend_fence **spare = &queue->device->spare_fences[timed], *fence = *spare;
    if (fence) {
        *spare = fence->next_spare;
    } else {
        fence = ot_alloc_zeroed(1, sizeof *fence);
        if (!fence || !CUDA(cuEventCreate, &fence->event,
                            timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING)) {
            ot_free(fence);
            return NULL;
        }
    }
    fence->queue = queue;
    fence->number = ++queue->records;
    fence->references = 1;
    fence->is_timed = timed;
    return fence;
}

/* A fence that already stands for exactly the queue's end, or null. */
static struct backend_fence *known_end(const struct backend_queue *queue)
{
    struct backend_fence *owed = queue->owed;
    if (!owed)
        return queue->last;
    return owed->queue == queue->follower && owed->number >= queue->follower_from ? owed : NULL;
}

struct backend_fence *ot_cuda_record(struct backend_queue *queue, bool timed)
{
    struct backend_fence *fence = timed || queue->is_shared ? NULL : known_end(queue);
    if (fence) {
        ot_cuda_fence_retain(fence);
        return fence;
    }
    fence = give_owed_wait(queue) ? ot_cuda_take_fence(queue, timed) : NULL;
    if (!fence)
        return NULL;
    if (!CUDA(cuEventRecord, fence->event, queue->stream)) {
        ot_cuda_fence_release(fence);
        return NULL;
    }
    forget_end(queue);
    replace(&queue->last, fence);
    return fence;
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
        queue->stream = stream;
    return ok;
}

bool ot_cuda_fence_poll(struct backend_fence *fence, bool *reached)
{
    CUresult result = ot_cuda.cuEventQuery(fence->event);
    *reached = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY || cuda_ok(result, "cuEventQuery");
}
