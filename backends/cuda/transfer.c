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

/* A download's pieces take turns in two staging buffers: while the queue fills one, this stream
 * delivers the other. The host delivers the last piece itself. */
struct courier {
    CUstream stream;
    CUevent filled, emptied[2];
};

struct download {
    struct backend_fence fence;
    struct backend_fence *end;
    struct staging *staging[2]; /* one piece needs no second */
    unsigned char *host;
    size_t bytes;
    atomic_size_t delivered; /* pieces; the driver's thread counts them */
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
        if (!CUDA_UNLOCKED(device, cuMemHostAlloc, &slab, LARGEST_STAGING,
                           CU_MEMHOSTALLOC_DEVICEMAP))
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
        UNLOCKED(queue->device, TRY_CUDA(cuStreamSynchronize, queue->stream));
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

struct piece {
    void *staging;
    const void *data;
    size_t bytes;
};

static void CUDA_CB stage_piece(void *argument)
{
    struct piece *piece = argument;
    memcpy(piece->staging, piece->data, piece->bytes);
    ot_free(piece);
}

static bool queue_staging(struct backend_queue *queue, struct piece wanted)
{
    struct piece *piece = ot_duplicate(&wanted, sizeof wanted);
    if (piece && CUDA(cuLaunchHostFunc, queue->stream, stage_piece, piece))
        return true;
    ot_free(piece);
    return false;
}

/* The pieces take turns in one staging buffer, which the stream itself fills. */
struct backend_fence *ot_cuda_upload_in_order(struct backend_queue *queue, CUdeviceptr to,
                                              const void *data, size_t bytes)
{
    struct staging *staging = take_staging(queue->device, piece_of(bytes));
    if (!staging)
        return NULL;
    bool ok = ot_cuda_begin_command(queue);
    for (size_t done = 0; ok && done < bytes; done += LARGEST_STAGING) {
        struct piece piece = {staging->memory, (const char *)data + done, piece_of(bytes - done)};
        ok = queue_staging(queue, piece) &&
             CUDA(cuMemcpyHtoDAsync, to + done, piece.staging, piece.bytes, queue->stream);
    }
    struct backend_fence *end = record_or_drain(queue, ok);
    if (end)
        ot_cuda_fence_retain(end);
    give_back(queue->device, staging, end);
    return end;
}

/* The driver goes through the host itself where the devices cannot reach each other. */
bool ot_cuda_copy_across(struct backend_queue *queue, const struct peer_copy *copy)
{
    return ot_cuda_begin_command(queue) &&
           CUDA_UNLOCKED(queue->device, cuMemcpyPeerAsync, copy->to->address + copy->to_offset,
                         queue->device->context, copy->from->address + copy->from_offset,
                         cuda_device(copy->source)->context, copy->bytes, queue->stream) &&
           ot_cuda_begin_command(queue);
}

static void CUDA_CB deliver_piece(void *argument)
{
    struct download *download = argument;
    size_t piece = download->delivered, done = piece * LARGEST_STAGING;
    memcpy(download->host + done, download->staging[piece % 2]->memory,
           piece_of(download->bytes - done));
    if (download->bytes - done > LARGEST_STAGING)
        download->delivered++;
}

void ot_cuda_finish_download(struct download *download)
{
    deliver_piece(download);
}

/* What a failure leaves unmade is made the next time. */
static bool hire_courier(struct backend_queue *queue)
{
    if (!queue->courier && !(queue->courier = ot_alloc_zeroed(1, sizeof *queue->courier)))
        return false;
    struct courier *courier = queue->courier;
    CUevent *events[] = {&courier->filled, &courier->emptied[0], &courier->emptied[1]};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (!*events[i] && !CUDA(cuEventCreate, events[i], CU_EVENT_DISABLE_TIMING))
            return false;
    return courier->stream ||
           CUDA(cuStreamCreateWithPriority, &courier->stream, CU_STREAM_NON_BLOCKING, 0);
}

static bool send_courier(struct backend_queue *queue, struct download *download, size_t piece)
{
    struct courier *courier = queue->courier;
    return CUDA(cuEventRecord, courier->filled, queue->stream) &&
           CUDA(cuStreamWaitEvent, courier->stream, courier->filled, CU_EVENT_WAIT_DEFAULT) &&
           CUDA(cuLaunchHostFunc, courier->stream, deliver_piece, download) &&
           CUDA(cuEventRecord, courier->emptied[piece % 2], courier->stream);
}

static bool queue_pieces(struct backend_queue *queue, struct download *download, CUdeviceptr from)
{
    for (size_t piece = 0, done = 0; done < download->bytes; piece++, done += LARGEST_STAGING) {
        size_t left = download->bytes - done;
        if (!CUDA(cuMemcpyDtoHAsync, download->staging[piece % 2]->memory, from + done,
                  piece_of(left), queue->stream) ||
            (left > LARGEST_STAGING && !send_courier(queue, download, piece)) ||
            (piece && !CUDA(cuStreamWaitEvent, queue->stream,
                            queue->courier->emptied[(piece - 1) % 2], CU_EVENT_WAIT_DEFAULT)))
            return false;
    }
    return true;
}

static void end_download(struct cuda_device *device, struct download *download)
{
    if (download->staging[1] && download->end)
        ot_cuda_fence_retain(download->end);
    for (int i = 0; i < 2 && download->staging[i]; i++)
        give_back(device, download->staging[i], download->end);
    ot_free(download);
}

struct backend_fence *ot_cuda_download(struct backend_queue *queue, CUdeviceptr from, void *host,
                                       size_t bytes)
{
    struct cuda_device *device = queue->device;
    struct download *download = ot_alloc_zeroed(1, sizeof *download);
    if (!download)
        return NULL;
    download->host = host;
    download->bytes = bytes;
    download->staging[0] = take_staging(device, piece_of(bytes));
    bool has_pieces = bytes > LARGEST_STAGING;
    if (download->staging[0] && has_pieces && hire_courier(queue))
        download->staging[1] = take_staging(device, LARGEST_STAGING);
    if (download->staging[0] && (!has_pieces || download->staging[1]))
        download->end = record_or_drain(queue, ot_cuda_begin_command(queue) &&
                                                   queue_pieces(queue, download, from));
    if (!download->end) {
        if (download->staging[1])
            UNLOCKED(device, TRY_CUDA(cuStreamSynchronize, queue->courier->stream));
        end_download(device, download);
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
    end_download(download->end->queue->device, download);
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
        UNLOCKED(queue->device, TRY_CUDA(cuStreamSynchronize, queue->stream));
    }
    give_back(queue->device, staging, passed);
    return passed ? gate : NULL;
}

void ot_cuda_let_go(struct backend_gate *gate)
{
    atomic_store((_Atomic uint32_t *)gate, 1);
}
