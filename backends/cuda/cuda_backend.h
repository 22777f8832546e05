/* What the files of the CUDA back end share.
 * The vtable's entries in backend.c make the context current and take the device's lock; everything
 * here takes that as done. */
#ifndef OT_BACKENDS_CUDA_BACKEND_H
#define OT_BACKENDS_CUDA_BACKEND_H

#include "libraries.h"

#include "core/backend.h"
#include "core/diagnostic.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { STAGING_SIZES = 6 };

/* The driver copies a kernel's arguments in each call. */
struct argument_list {
    ARRAY(void *) pointers;
};

struct backend_queue {
    struct cuda_device *device;
    CUstream stream, own_stream; /* they differ while it runs on one of the program's */
    atomic_bool is_shared;
    struct backend_queue *next;
    uint64_t records;           /* numbers its fences */
    struct backend_fence *last; /* stands for all that the stream has been given, or is null */
    struct backend_fence *owed; /* a wait that the stream has not been given yet */
    /* That queue's fences come after `last`, from this number on. */
    struct backend_queue *follower;
    uint64_t follower_from;
    bool is_followed_by_releases;
    struct argument_list arguments;
    struct courier *courier; /* see transfer.c */
};

struct cuda_device {
    struct device base;
    CUdevice id;
    CUcontext context;
    int architecture;     /* to compile for: 90 is sm_90 */
    bool compiles_to_ptx; /* the device is newer than NVRTC */

    /* Guards the rest, and the books of the queues and fences, which refer to one another. */
    pthread_mutex_t lock;
    struct backend_queue *queues;
    struct backend_queue outside;          /* has the fences that stand for the program's events */
    struct backend_fence *spare_fences[2]; /* by whether they are timed */

    CUmemoryPool pool;
    CUstream allocations;           /* never waits for anything */
    struct backend_queue *releases; /* follows all the other queues */

    struct staging *staging[STAGING_SIZES]; /* the oldest come first */
    size_t staging_bytes;
    unsigned char *slab; /* pinned memory that is not yet in any staging buffer */
    size_t slab_bytes;

    struct backend_program *retired;

    pthread_mutex_t blas_lock; /* guards the handle; it is taken without the other */
    void *blas;
};

struct backend_fence {
    struct backend_queue *queue;
    CUevent event;
    uint64_t number;
    uint32_t references;
    bool is_timed;
    struct backend_fence *next_spare;
    struct download *download; /* if set, the event is borrowed from the download's own fence */
};

struct backend_buffer {
    CUdeviceptr address;
};

struct backend_program {
    struct cuda_device *device;
    CUmodule module;
    void *image;
    size_t image_bytes;
    struct backend_fence *last_use; /* once it is retired */
    struct backend_program *next;
};

static inline struct cuda_device *cuda_device(struct device *device)
{
    return (struct cuda_device *)device;
}

static inline void *cuda_pointer(CUdeviceptr address)
{
    void *pointer;
    memcpy((void *)&pointer, &address, sizeof pointer);
    return pointer;
}

bool ot_cuda_fail(CUresult result, const char *call);

static inline bool cuda_ok(CUresult result, const char *call)
{
    return result == CUDA_SUCCESS || ot_cuda_fail(result, call);
}

#define CUDA(function, ...) cuda_ok(ot_cuda.function(__VA_ARGS__), #function)
/* For work that sets no error. */
#define TRY_CUDA(function, ...) (ot_cuda.function(__VA_ARGS__) == CUDA_SUCCESS)

static inline void cuda_lock(struct cuda_device *device)
{
    pthread_mutex_lock(&device->lock);
}

static inline void cuda_unlock(struct cuda_device *device)
{
    pthread_mutex_unlock(&device->lock);
}

static inline bool cuda_lock_again(struct cuda_device *device, bool result)
{
    cuda_lock(device);
    return result;
}

/* For work that may take long: waits, the compiler, and launches, which block on a full stream.
 * Loading code and pinning memory may wait for a gate, whose opener needs the lock. */
#define UNLOCKED(device, work) (cuda_unlock(device), cuda_lock_again(device, work))
#define CUDA_UNLOCKED(device, function, ...) \
    UNLOCKED(device, cuda_ok(ot_cuda.function(__VA_ARGS__), #function))

/* In device.c. These need no current context. */
int ot_cuda_count_devices(struct text *why_none);
bool ot_cuda_describe(int ordinal, struct device_info *info);
struct device *ot_cuda_open(int ordinal);
struct device *ot_cuda_open_native(const struct native_home *home);

struct pointer_facts {
    CUcontext context;
    unsigned type; /* a CUmemorytype, or 0 if CUDA does not know the address */
    int ordinal;
    CUdeviceptr start, on_device;
    size_t bytes;
};

/* In native.c. Only the last needs a current context. */
bool ot_cuda_look_at(const void *address, struct pointer_facts *facts);
bool ot_cuda_locate(struct native_object *object);
bool ot_cuda_identify(struct native_home *home, bool *is_ours);
struct backend_buffer *ot_cuda_buffer_wrap(struct device *device, void *whole);
void ot_cuda_buffer_unwrap(struct device *device, struct backend_buffer *buffer);
struct backend_fence *ot_cuda_fence_wrap(struct cuda_device *device, CUevent event);

/* In host_memory.c. */
bool ot_cuda_host_new(struct cuda_device *device, size_t bytes, struct host_memory *memory);
bool ot_cuda_host_wrap(struct cuda_device *device, size_t bytes, struct host_memory *memory);
void ot_cuda_host_release(struct cuda_device *device, struct host_memory *memory);
bool ot_cuda_transfer(struct backend_queue *queue, const struct transfer *transfer);

/* In queue.c. */
struct backend_queue *ot_cuda_queue_new(struct cuda_device *device, int priority);
/* Comes before anything is put into the queue's stream, and again after it if the lock was dropped
 * for that, since a release may have recorded the queue's end meanwhile. */
bool ot_cuda_begin_command(struct backend_queue *queue);
/* Moves the queue to a stream, after all that it holds. */
bool ot_cuda_move_queue(struct backend_queue *queue, CUstream stream);
/* The caller records its event. */
struct backend_fence *ot_cuda_take_fence(struct backend_queue *queue, bool timed);
struct backend_fence *ot_cuda_record(struct backend_queue *queue, bool timed);
bool ot_cuda_wait(struct backend_queue *queue, struct backend_fence *fence);
bool ot_cuda_fence_poll(struct backend_fence *fence, bool *reached);
/* These two need no current context. */
void ot_cuda_fence_retain(struct backend_fence *fence);
void ot_cuda_fence_release(struct backend_fence *fence);

/* In memory.c. */
bool ot_cuda_open_memory(struct cuda_device *device);
/* Puts the queue of releases after all the work that has been queued. */
bool ot_cuda_follow_all_queues(struct cuda_device *device);
struct backend_buffer *ot_cuda_buffer_new(struct cuda_device *device, size_t bytes);
void ot_cuda_buffer_release(struct cuda_device *device, struct backend_buffer *buffer);

/* In transfer.c. */
bool ot_cuda_upload(struct backend_queue *queue, CUdeviceptr to, const void *data, size_t bytes);
struct backend_fence *ot_cuda_upload_in_order(struct backend_queue *queue, CUdeviceptr to,
                                              const void *data, size_t bytes);
bool ot_cuda_copy_across(struct backend_queue *queue, const struct peer_copy *copy);
struct backend_fence *ot_cuda_download(struct backend_queue *queue, CUdeviceptr from, void *host,
                                       size_t bytes);
/* Once the download's fence is reached. */
void ot_cuda_finish_download(struct download *download);
void ot_cuda_download_release(struct download *download);
struct backend_gate *ot_cuda_hold(struct backend_queue *queue);
void ot_cuda_let_go(struct backend_gate *gate);

/* In program.c. */
struct backend_program *ot_cuda_build(struct cuda_device *device, const char *source);
struct backend_program *ot_cuda_load_program(struct cuda_device *device, const void *binary,
                                             size_t bytes);
void *ot_cuda_binary_of(struct backend_program *program, size_t *bytes);
void ot_cuda_program_release(struct backend_program *program);

/* In launch.c. */
bool ot_cuda_launch(struct backend_queue *queue, const struct launch *launch);
struct backend_graph *ot_cuda_graph_new(struct cuda_device *device);
struct cuda_device *ot_cuda_graph_device(const struct backend_graph *graph);
bool ot_cuda_graph_add(struct backend_graph *graph, const struct launch *launch,
                       const uint32_t *after, uint32_t after_count);
/* Needs no current context. */
bool ot_cuda_graph_has(const struct backend_graph *graph, uint32_t index,
                       const struct launch *launch);
bool ot_cuda_graph_update(struct backend_graph *graph, uint32_t index, const struct launch *launch);
bool ot_cuda_graph_launch(struct backend_queue *queue, struct backend_graph *graph);
void ot_cuda_graph_release(struct backend_graph *graph);

/* In blas.c. */
bool ot_cuda_load_blas(void);
bool ot_cuda_multiply(struct backend_queue *queue, const struct library_product *product);

#endif
