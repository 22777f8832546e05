/* What the files of the CUDA back end share. The vtable's entries in backend.c make the context
 * current, and everything here takes that as done.
 *
 * Any call to the driver may block until a gate opens: a full stream blocks its caller, and a
 * module that is being loaded blocks all callers. So no lock is ever held across one. */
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

/* One thread at a time owns a queue. Others read `stream` and `last`, and set the follower, under
 * the device's lock. */
struct backend_queue {
    struct cuda_device *device;
    CUstream stream, own_stream; /* they differ while it runs on one of the program's */
    atomic_bool is_shared;
    atomic_uint visitors; /* other threads that are recording on the program's stream */
    struct backend_queue *next;
    uint64_t records;           /* numbers its fences */
    struct backend_fence *last; /* stands for all that the stream has been given, or is null */
    struct backend_fence *owed; /* a wait that the stream has not been given yet */
    /* That queue's fences come after `last`, from this number on. */
    struct backend_queue *follower;
    uint64_t follower_from;
    /* The calls that have queued work, and how many of them the stream of releases waits for. */
    _Atomic uint64_t commands, commands_followed;
    struct argument_list arguments;
    struct courier *courier; /* see transfer.c */
};

struct cuda_device {
    struct device base;
    CUdevice id;
    CUcontext context;
    int architecture;     /* to compile for: 90 is sm_90 */
    bool compiles_to_ptx; /* the device is newer than NVRTC */
    int max_shared_bytes; /* of a block */

    CUmemoryPool pool;
    CUstream allocations; /* never waits for anything */
    CUstream releases;    /* follows all the queues */

    atomic_bool is_probed; /* see gate.c */
    _Atomic CUresult fault;

    pthread_mutex_t lock; /* guards the rest */
    struct backend_queue *queues;
    struct backend_queue outside;          /* has the fences that are of no queue */
    struct backend_fence *spare_fences[2]; /* by whether they are timed */
    struct flag *spare_flags;
    struct blas_handle *spare_blas_handles;
    ARRAY(struct backend_fence *) anchors; /* see clock.c */
    ARRAY(struct cuda_device *) peers;     /* those that it has asked to reach */

    struct staging *staging[STAGING_SIZES]; /* the oldest come first */
    size_t staging_bytes;
    unsigned char *slab; /* pinned memory that has not been given out yet */
    size_t slab_bytes;

    struct backend_program *retired;
};

struct backend_fence {
    struct backend_queue *queue;
    CUevent event;
    uint64_t number;
    atomic_uint references;
    bool is_timed;
    _Atomic double clock_ms; /* NaN until clock.c has needed it */
    struct backend_fence *next_spare;
    struct download *download; /* if set, the event is borrowed from the download's own fence */
    struct signal *signal;     /* if set, there is no event; see gate.c */
};

struct backend_kernel {
    struct cuda_device *device;
    CUfunction function;
    atomic_uint shared_bytes; /* that the driver lets a launch add; all its launches add the same */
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

/* After these the driver refuses every call in the context. */
bool ot_cuda_is_sticky(CUresult result);
bool ot_cuda_fail(CUresult result, const char *call);
bool ot_cuda_compiler_ok(nvrtcResult result, const char *call);

static inline bool cuda_ok(CUresult result, const char *call)
{
    return result == CUDA_SUCCESS || ot_cuda_fail(result, call);
}

#define CUDA(function, ...) cuda_ok(ot_cuda.function(__VA_ARGS__), #function)
#define NVRTC(function, ...) ot_cuda_compiler_ok(ot_cuda.function(__VA_ARGS__), #function)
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
void ot_cuda_host_release(struct host_memory *memory);
bool ot_cuda_transfer(struct backend_queue *queue, const struct transfer *transfer);

/* In queue.c. */
struct backend_queue *ot_cuda_queue_new(struct cuda_device *device, int priority);
/* Comes before anything is put into the queue's stream. */
bool ot_cuda_begin_command(struct backend_queue *queue);
/* Moves the queue to a stream, after all that it holds. */
bool ot_cuda_move_queue(struct backend_queue *queue, CUstream stream);
/* The same with no order. On return, no thread uses the old stream if that was the program's. */
void ot_cuda_set_stream(struct backend_queue *queue, CUstream stream);
struct backend_fence *ot_cuda_record(struct backend_queue *queue, bool timed);
/* For a thread that does not own the queue. The fence leaves out waits that no command follows. */
struct backend_fence *ot_cuda_record_as_visitor(struct backend_queue *queue);
struct backend_fence *ot_cuda_record_stream(struct cuda_device *device, CUstream stream);
bool ot_cuda_wait(struct backend_queue *queue, struct backend_fence *fence);
bool ot_cuda_fence_poll(struct backend_fence *fence, bool *reached);
bool ot_cuda_await_event(struct backend_fence *fence);
/* These two make no driver call. */
void ot_cuda_fence_retain(struct backend_fence *fence);
void ot_cuda_fence_release(struct backend_fence *fence);

/* In gate.c. The last three make no driver call. */
struct backend_gate *ot_cuda_hold(struct backend_queue *queue);
struct backend_fence *ot_cuda_signal_at_end(struct backend_queue *queue);
struct backend_fence *ot_cuda_signal_after(struct backend_fence *fence);
bool ot_cuda_await_signal(const struct signal *signal);
void ot_cuda_signal_release(struct signal *signal);
void ot_cuda_let_go(struct backend_gate *gate);

/* In clock.c. */
bool ot_cuda_elapsed(struct backend_fence *start, struct backend_fence *end, double *ms);

/* In memory.c. */
bool ot_cuda_open_memory(struct cuda_device *device);
/* Puts the stream of releases after all the work that has been queued. */
bool ot_cuda_follow_all_queues(struct cuda_device *device);
struct backend_buffer *ot_cuda_buffer_new(struct cuda_device *device, size_t bytes);
void ot_cuda_buffer_release(struct cuda_device *device, struct backend_buffer *buffer);
bool ot_cuda_copy_across(struct backend_queue *queue, const struct peer_copy *copy);

/* In transfer.c. */
/* Mapped memory that is never freed. The size is a multiple of 64, and at most 4 MiB. */
void *ot_cuda_pin(struct cuda_device *device, size_t bytes);
bool ot_cuda_upload(struct backend_queue *queue, CUdeviceptr to, const void *data, size_t bytes);
struct backend_fence *ot_cuda_upload_in_order(struct backend_queue *queue, CUdeviceptr to,
                                              const void *data, size_t bytes);
struct backend_fence *ot_cuda_download(struct backend_queue *queue, CUdeviceptr from, void *host,
                                       size_t bytes);
/* Once the download's fence is reached. */
void ot_cuda_finish_download(struct download *download);
void ot_cuda_download_release(struct download *download);

/* In program.c. */
struct backend_program *ot_cuda_build(struct cuda_device *device, const char *source);
struct backend_program *ot_cuda_load_program(struct cuda_device *device, const void *binary,
                                             size_t bytes);
void *ot_cuda_binary_of(struct backend_program *program, size_t *bytes);
struct backend_kernel *ot_cuda_kernel_new(struct backend_program *program, const char *name);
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
