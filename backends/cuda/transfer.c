/* Copies between host and device. A copy of pageable memory may block until its stream is idle, so
 * all go through pinned staging memory. That is pooled for good, since freeing it blocks too. */
#include "cuda_backend.h"

#include "core/hash_table.h"
#include "core/patience.h"

#include <stdatomic.h>
#include <string.h>

/* Each size is four times the one before. */
enum { SMALLEST_STAGING = 4096, LARGEST_STAGING = SMALLEST_STAGING << 2 * (STAGING_SIZES - 1) };
enum { USUALLY_POLLED = 4, POLLED_WHEN_CROWDED = 64 };

/* With this much pinned, a transfer waits for an earlier one. It doubles when that wait gives up.
 */
static atomic_size_t max_staging_bytes = (size_t)64 << 20;

struct staging {
    void *memory;
    int size_class;
    bool is_listed;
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

/* Pinning is slow and may stall the device, so small pieces are cut from a large one. */
void *ot_cuda_pin(struct cuda_device *device, size_t bytes)
{
    void *memory = NULL;
    cuda_lock(device);
    if (bytes <= device->slab_bytes) {
        device->slab_bytes -= bytes;
        memory = device->slab + device->slab_bytes;
    }
    cuda_unlock(device);
    if (memory)
        return memory;
    if (!CUDA(cuMemHostAlloc, &memory, LARGEST_STAGING, CU_MEMHOSTALLOC_DEVICEMAP))
        return NULL;
    cuda_lock(device);
    device->staging_bytes += LARGEST_STAGING;
    if (LARGEST_STAGING - bytes > device->slab_bytes) {
        device->slab = (unsigned char *)memory + bytes;
        device->slab_bytes = LARGEST_STAGING - bytes;
    }
    cuda_unlock(device);
    return memory;
}

static struct staging *new_staging(struct cuda_device *device, int size_class, size_t bytes)
{
    struct staging *staging = ot_alloc(sizeof *staging);
    if (staging)
        *staging = (struct staging){.memory = ot_cuda_pin(device, bytes), .size_class = size_class};
    if (staging && staging->memory)
        return staging;
    ot_free(staging);
    return NULL;
}

/* With the lock held. */
static struct staging *listed_at(struct cuda_device *device, int size_class, int place)
{
    struct staging *staging = device->staging[size_class];
    for (; staging && place; place--)
        staging = staging->next;
    return staging;
}

/* With the lock held. */
static void unlist(struct cuda_device *device, struct staging *staging)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a head with no next is its own prev */
    DL_DELETE(device->staging[staging->size_class], staging);
    staging->is_listed = false;
}

static struct staging *take_idle(struct cuda_device *device, int size_class, int max_polled)
{
    for (int place = 0; place < max_polled; place++) {
        cuda_lock(device);
        struct staging *staging = listed_at(device, size_class, place);
        struct backend_fence *use = staging ? staging->last_use : NULL;
        if (use)
            ot_cuda_fence_retain(use);
        cuda_unlock(device);
        if (!staging)
            return NULL;
        bool is_idle = !use || TRY_CUDA(cuEventQuery, use->event);
        cuda_lock(device);
        /* Another thread may have taken it meanwhile. */
        is_idle = is_idle && staging->is_listed && staging->last_use == use;
        if (is_idle)
            unlist(device, staging);
        cuda_unlock(device);
        if (use)
            ot_cuda_fence_release(use);
        if (is_idle)
            return staging;
    }
    return NULL;
}

/* Takes the fence. */
static void give_back(struct cuda_device *device, struct staging *staging,
                      struct backend_fence *last_use)
{
    cuda_lock(device);
    staging->last_use = last_use;
    staging->is_listed = true;
    DL_APPEND(device->staging[staging->size_class], staging);
    cuda_unlock(device);
}

static struct staging *take_oldest(struct cuda_device *device, int size_class)
{
    cuda_lock(device);
    struct staging *staging = device->staging[size_class];
    if (staging)
        unlist(device, staging);
    cuda_unlock(device);
    return staging;
}

static bool becomes_idle(const struct staging *staging)
{
    bool reached = !staging->last_use;
    struct patience patience = {0};
    while (!reached && ot_cuda_fence_poll(staging->last_use, &reached) && !reached &&
           ot_keep_waiting(&patience))
        continue;
    return reached;
}

static struct staging *take_staging(struct cuda_device *device, size_t wanted)
{
    int size_class = 0;
    size_t bytes = SMALLEST_STAGING;
    for (; bytes < wanted; bytes *= 4)
        size_class++;
    cuda_lock(device);
    bool is_crowded = bytes > device->slab_bytes && device->staging_bytes >= max_staging_bytes;
    cuda_unlock(device);
    struct staging *staging =
        take_idle(device, size_class, is_crowded ? POLLED_WHEN_CROWDED : USUALLY_POLLED);
    if (!staging && is_crowded && (staging = take_oldest(device, size_class)) &&
        !becomes_idle(staging)) {
        give_back(device, staging, staging->last_use);
        if (ot_failed())
            return NULL;
        max_staging_bytes = 2 * max_staging_bytes;
        staging = NULL;
    }
    if (!staging)
        return new_staging(device, size_class, bytes);
    if (staging->last_use)
        ot_cuda_fence_release(staging->last_use);
    return staging;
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
        memcpy(staging->memory, (const unsigned char *)data + done, piece);
        bool ok = ot_cuda_begin_command(queue) &&
                  CUDA(cuMemcpyHtoDAsync, to + done, staging->memory, piece, queue->stream);
        struct backend_fence *end = record_or_drain(queue, ok);
        give_back(queue->device, staging, end);
        if (!end)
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
            ot_cuda.cuStreamSynchronize(queue->courier->stream);
        end_download(device, download);
        return NULL;
    }
    /* The queue hands out its own fence again, and only this one may touch the host's memory. */
    download->fence = (struct backend_fence){.queue = download->end->queue,
                                             .event = download->end->event,
                                             .number = download->end->number,
                                             .references = 1,
                                             .download = download};
    return &download->fence;
}

void ot_cuda_download_release(struct download *download)
{
    end_download(download->end->queue->device, download);
}
