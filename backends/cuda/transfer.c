/* Copies between host and device. A copy of pageable memory may block until its stream is idle, so
 * all go through pinned staging memory. That is pooled for good, since freeing it blocks too. */
#include "cuda_backend.h"

#include "core/hash_table.h"

#include <stdatomic.h>
#include <string.h>

/* Each size is four times the one before. */
enum { SMALLEST_STAGING = 4096, LARGEST_STAGING = SMALLEST_STAGING << 2 * (STAGING_SIZES - 1) };
enum { USUALLY_POLLED = 4 };

/* With this much pinned, a transfer waits for an earlier one. */
#define MOST_STAGING_BYTES ((size_t)256 << 20)

struct staging {
    void *memory;
    int size_class;
    struct backend_fence *last_use; /* null if the device has no use for it */
    struct staging *prev, *next;
};

struct download {
    struct backend_fence fence;
    struct backend_fence *end;
    struct staging *staging;
    unsigned char *_Atomic host; /* where the next piece goes; the driver's thread moves it on */
    size_t last_bytes;
};

static size_t piece_of(size_t bytes)
{
    return bytes < LARGEST_STAGING ? bytes : LARGEST_STAGING;
}

static bool is_idle(const struct staging *staging)
{
    return !staging->last_use || TRY_CUDA(cuEventQuery, staging->last_use->event);
}

/* Pinning is slow and may stall the device, so small pieces are cut from a large one. */
static void *pin(struct cuda_device *device, size_t bytes)
{
    if (bytes > device->slab_bytes) {
        void *slab;
        if (!CUDA(cuMemHostAlloc, &slab, LARGEST_STAGING, CU_MEMHOSTALLOC_DEVICEMAP))
            return NULL;
        device->staging_bytes += LARGEST_STAGING;
        if (bytes == LARGEST_STAGING)
            return slab;
        device->slab = slab;
        device->slab_bytes = LARGEST_STAGING;
    }
    device->slab_bytes -= bytes;
    return device->slab + device->slab_bytes;
}

static struct staging *new_staging(struct cuda_device *device, int size_class, size_t bytes)
{
    struct staging *staging = ot_alloc(sizeof *staging);
    if (staging)
        *staging = (struct staging){.memory = pin(device, bytes), .size_class = size_class};
    if (staging && staging->memory)
        return staging;
    ot_free(staging);
    return NULL;
}

static struct staging *take_staging(struct cuda_device *device, size_t wanted)
{
    int size_class = 0;
    size_t bytes = SMALLEST_STAGING;
    for (; bytes < wanted; bytes *= 4)
        size_class++;
    bool is_crowded = bytes > device->slab_bytes && device->staging_bytes >= MOST_STAGING_BYTES;
    struct staging **list = &device->staging[size_class], *staging = *list;
    for (int polled = 1; staging && !is_idle(staging); polled++)
        staging = is_crowded || polled < USUALLY_POLLED ? staging->next : NULL;
    if (!staging && !(is_crowded && *list))
        return new_staging(device, size_class, bytes);
    bool is_busy = !staging;
    if (is_busy)
        staging = *list;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a head with no next is its own prev */
    DL_DELETE(*list, staging);
    if (is_busy && !CUDA_UNLOCKED(device, cuEventSynchronize, staging->last_use->event)) {
        DL_APPEND(*list, staging);
        return NULL;
    }
    if (staging->last_use)
        ot_cuda_fence_release(staging->last_use);
    staging->last_use = NULL;
    return staging;
}

/* Takes the fence. */
static void give_back(struct cuda_device *device, struct staging *staging,
                      struct backend_fence *last_use)
{
    staging->last_use = last_use;
    DL_APPEND(device->staging[staging->size_class], staging);
}

/* Without a fence, only waiting shows that the stream has done with the host's memory. */
static struct backend_fence *record_or_drain(struct backend_queue *queue, bool ok)
{
    struct backend_fence *fence = ok ? ot_cuda_record(queue, false) : NULL;
    if (!fence)
        ot_cuda.cuStreamSynchronize(queue->stream);
    return fence;
}

bool ot_cuda_upload(struct backend_queue *queue, CUdeviceptr to, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += LARGEST_STAGING) {
        size_t piece = piece_of(bytes - done);
        struct staging *staging = take_staging(queue->device, piece);
        if (!staging)
            return false;
        UNLOCKED(queue->device, memcpy(staging->memory, (const unsigned char *)data + done, piece));
        bool ok = ot_cuda_begin_command(queue) &&
                  CUDA(cuMemcpyHtoDAsync, to + done, staging->memory, piece, queue->stream);
        give_back(queue->device, staging, record_or_drain(queue, ok));
        if (!staging->last_use)
            return false;
    }
    return true;
}

static void CUDA_CB deliver_piece(void *argument)
{
    struct download *download = argument;
    unsigned char *host = download->host;
    memcpy(host, download->staging->memory, LARGEST_STAGING);
    download->host = host + LARGEST_STAGING;
}

void ot_cuda_finish_download(struct download *download)
{
    memcpy(download->host, download->staging->memory, download->last_bytes);
}

/* The pieces take turns in one staging buffer. The stream itself delivers all but the last. */
static bool queue_pieces(struct backend_queue *queue, struct download *download, CUdeviceptr from,
                         size_t bytes)
{
    for (size_t done = 0; done < bytes; done += LARGEST_STAGING) {
        download->last_bytes = piece_of(bytes - done);
        if ((done && !CUDA(cuLaunchHostFunc, queue->stream, deliver_piece, download)) ||
            !CUDA(cuMemcpyDtoHAsync, download->staging->memory, from + done, download->last_bytes,
                  queue->stream))
            return false;
    }
    return true;
}

struct backend_fence *ot_cuda_download(struct backend_queue *queue, CUdeviceptr from, void *host,
                                       size_t bytes)
{
    struct download *download = ot_alloc_zeroed(1, sizeof *download);
    struct staging *staging = download ? take_staging(queue->device, piece_of(bytes)) : NULL;
    if (!staging) {
        ot_free(download);
        return NULL;
    }
    download->staging = staging;
    download->host = host;
    download->end = record_or_drain(queue, ot_cuda_begin_command(queue) &&
                                               queue_pieces(queue, download, from, bytes));
    if (!download->end) {
        give_back(queue->device, staging, NULL);
        ot_free(download);
        return NULL;
    }
    /* The queue hands out its own fence again, and only this one may touch the host's memory. */
    download->fence = *download->end;
    download->fence.references = 1;
    download->fence.download = download;
    return &download->fence;
}

void ot_cuda_download_release(struct download *download)
{
    give_back(download->end->queue->device, download->staging, download->end);
    ot_free(download);
}

/* A gate is a pinned word that the stream waits on. A host function that blocked would hold up
 * those of other streams too. */
struct backend_gate *ot_cuda_hold(struct backend_queue *queue)
{
    struct staging *staging = take_staging(queue->device, sizeof(uint32_t));
    if (!staging)
        return NULL;
    struct backend_gate *gate = staging->memory;
    atomic_store((_Atomic uint32_t *)gate, 0);
    CUdeviceptr word;
    bool ok = CUDA(cuMemHostGetDevicePointer, &word, staging->memory, 0) &&
              ot_cuda_begin_command(queue) &&
              CUDA(cuStreamWaitValue32, queue->stream, word, 1, CU_STREAM_WAIT_VALUE_EQ);
    struct backend_fence *passed = ok ? ot_cuda_record(queue, false) : NULL;
    if (!passed) {
        ot_cuda_let_go(gate);
        ot_cuda.cuStreamSynchronize(queue->stream);
    }
    give_back(queue->device, staging, passed);
    return passed ? gate : NULL;
}

void ot_cuda_let_go(struct backend_gate *gate)
{
    atomic_store((_Atomic uint32_t *)gate, 1);
}
