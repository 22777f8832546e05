/* Gates and signals: words of pinned memory, by which the host and a stream tell each other to go
 * on. The host opens a gate, and a stream raises a signal.
 *
 * The driver may hold its context while it waits for all queued work, as when it loads a module.
 * A thread that called it on the way to opening a gate would then never get there. So that thread
 * only reads and writes these words. A host function of the driver's would not do either: one that
 * blocked would hold up those of other streams. */
#include "cuda_backend.h"

#include <sched.h>
#include <time.h>

/* A wait spins at first. Then it sleeps for a small share of the time that it has taken so far. */
enum { SPIN_NS = 100000, NAP_DIVISOR = 32, LONGEST_NAP_NS = 1000000, PROBE_EVERY_NS = 100000000 };

/* Each use counts the word up by one, so a gate can be used again before its stream has passed it.
 */
struct flag {
    _Alignas(64) _Atomic uint32_t word;
    uint32_t wanted;
    CUdeviceptr on_device;
    struct cuda_device *device;
    struct flag *next_spare;
};

struct signal {
    struct backend_fence fence;
    struct flag *flag;
    struct backend_fence *watched; /* null if there is no event for the same point */
};

static bool is_set(const struct flag *flag)
{
    return flag->word == flag->wanted;
}

static void give_back(struct flag *flag)
{
    struct cuda_device *device = flag->device;
    cuda_lock(device);
    flag->next_spare = device->spare_flags;
    device->spare_flags = flag;
    cuda_unlock(device);
}

static struct flag *new_flag(struct cuda_device *device)
{
    struct flag *flag = ot_cuda_pin(device, sizeof *flag);
    CUdeviceptr on_device;
    if (!flag || !CUDA(cuMemHostGetDevicePointer, &on_device, flag, 0))
        return NULL;
    *flag = (struct flag){.on_device = on_device, .device = device};
    return flag;
}

/* After a failure, a signal may be given back before its stream has raised it. */
static struct flag *take_flag(struct cuda_device *device)
{
    cuda_lock(device);
    struct flag **place = &device->spare_flags;
    while (*place && !is_set(*place))
        place = &(*place)->next_spare;
    struct flag *flag = *place;
    if (flag)
        *place = flag->next_spare;
    cuda_unlock(device);
    if (!flag)
        flag = new_flag(device);
    if (flag)
        flag->wanted++;
    return flag;
}

static void set_and_give_back(struct flag *flag)
{
    flag->word = flag->wanted;
    give_back(flag);
}

/* No driver call may follow the wait: no thread has been told to open this gate yet. */
struct backend_gate *ot_cuda_hold(struct backend_queue *queue)
{
    struct flag *flag = take_flag(queue->device);
    if (!flag)
        return NULL;
    if (ot_cuda_begin_command(queue) && CUDA(cuStreamWaitValue32, queue->stream, flag->on_device,
                                             flag->wanted, CU_STREAM_WAIT_VALUE_GEQ))
        return (struct backend_gate *)flag;
    set_and_give_back(flag);
    return NULL;
}

void ot_cuda_let_go(struct backend_gate *gate)
{
    set_and_give_back((struct flag *)gate);
}

/* The driver puts a memory barrier before the write, so the stream's earlier results are visible.
 */
static struct backend_fence *signal_from(struct backend_queue *queue, CUstream stream,
                                         struct backend_fence *watched)
{
    struct signal *signal = ot_alloc(sizeof *signal);
    struct flag *flag = signal ? take_flag(queue->device) : NULL;
    if (!flag || !CUDA(cuStreamWriteValue32, stream, flag->on_device, flag->wanted,
                       CU_STREAM_WRITE_VALUE_DEFAULT)) {
        if (flag)
            set_and_give_back(flag);
        ot_free(signal);
        return NULL;
    }
    if (watched)
        ot_cuda_fence_retain(watched);
    *signal = (struct signal){{.queue = queue,
                               .references = 1,
                               .download = watched ? watched->download : NULL,
                               .signal = signal},
                              flag,
                              watched};
    return &signal->fence;
}

struct backend_fence *ot_cuda_signal_at_end(struct backend_queue *queue)
{
    return ot_cuda_begin_command(queue) ? signal_from(queue, queue->stream, NULL) : NULL;
}

/* The fence's own stream may have been given more since, and an old one would add its past waits.
 */
struct backend_fence *ot_cuda_signal_after(struct backend_fence *fence)
{
    CUstream stream;
    if (!CUDA(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0))
        return NULL;
    struct backend_fence *signal =
        CUDA(cuStreamWaitEvent, stream, fence->event, CU_EVENT_WAIT_DEFAULT)
            ? signal_from(fence->queue, stream, fence)
            : NULL;
    ot_cuda.cuStreamDestroy(stream);
    return signal;
}

void ot_cuda_signal_release(struct signal *signal)
{
    if (signal->watched)
        ot_cuda_fence_release(signal->watched);
    give_back(signal->flag);
    ot_free(signal);
}

static void *probe(void *argument)
{
    struct cuda_device *device = argument;
    CUcontext popped;
    CUresult result = ot_cuda.cuCtxPushCurrent(device->context);
    if (result == CUDA_SUCCESS) {
        result = ot_cuda.cuStreamQuery(device->allocations);
        ot_cuda.cuCtxPopCurrent(&popped);
    }
    if (ot_cuda_is_sticky(result))
        device->fault = result;
    device->is_probed = false;
    return NULL;
}

/* A device that has failed raises no signal, and only the driver knows. Another thread asks it. */
static void start_probe(struct cuda_device *device)
{
    pthread_t thread;
    if (atomic_exchange(&device->is_probed, true))
        return;
    if (pthread_create(&thread, NULL, probe, device) == 0)
        pthread_detach(thread);
    else
        device->is_probed = false;
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

bool ot_cuda_await_signal(const struct signal *signal)
{
    struct cuda_device *device = signal->flag->device;
    int64_t start = now_ns(), next_probe = PROBE_EVERY_NS;
    while (!is_set(signal->flag)) {
        if (!cuda_ok(device->fault, "cuStreamQuery"))
            return false;
        int64_t waited = now_ns() - start, nap = waited / NAP_DIVISOR;
        if (waited >= next_probe) {
            start_probe(device);
            next_probe = waited + PROBE_EVERY_NS;
        }
        if (waited < SPIN_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = nap < LONGEST_NAP_NS ? nap : LONGEST_NAP_NS},
                      NULL);
    }
    return true;
}
