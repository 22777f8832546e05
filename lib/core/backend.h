/* What a back end provides. A call that fails sets the thread's error and gives false or null.
 * Calls come from several threads at once. One queue, and one graph, is used by one thread at a
 * time; the back end guards whatever else they share, and holds no lock while it waits or compiles.
 */
#ifndef OT_CORE_BACKEND_H
#define OT_CORE_BACKEND_H

#include "core/grid.h"
#include "core/native.h"
#include "core/product.h"
#include "core/target.h"
#include "core/text.h"

/* Each back end casts these to types of its own. */
struct backend_queue; /* runs its commands in order */
struct backend_fence; /* a point in a queue; reference-counted */
struct backend_gate;  /* holds a queue back */
struct backend_buffer;
struct backend_program;
struct backend_kernel;
struct backend_graph; /* launches with dependencies, queued in one call */

/* A device's merit is one of these plus its compute units. */
enum { MERIT_CPU = 0, MERIT_GPU = 100000, MERIT_NATIVE_GPU = 200000 };

struct device_info {
    char model[128];
    char fingerprint[512]; /* changes whenever compiled binaries may stop fitting */
    int merit;             /* the device with the most is the default */
    int64_t memory_bytes;
};

/* A back end's own device starts with this. */
struct device {
    struct device_info info;
    struct target target;
    struct native_home home;
    bool shares_host_memory; /* kernels use the host's memory as fast as any */
};

/* A kernel takes its buffers, then one struct of values unless value_bytes is 0. */
struct launch {
    struct backend_kernel *kernel;
    uint32_t groups, group_size;
    uint32_t buffer_count;
    uint32_t value_bytes;
    struct backend_buffer *const *buffers;
    const void *values;
    struct grid_axis y, z;
    uint32_t shared_bytes; /* for CUDA: what the kernel's `extern __shared__` arrays get */
};

/* Gets the driver's own queue, and may put work into it. */
typedef bool native_caller(void *native_queue, const void *argument);

struct library_product {
    const struct product_shape *shape;
    struct backend_buffer *buffers[PRODUCT_MATRICES];
    size_t byte_offsets[PRODUCT_MATRICES];
};

struct transfer {
    struct backend_buffer *buffer;
    size_t offset, bytes;
    void *host; /* in use until the queue has passed the transfer */
    bool is_upload;
};

struct peer_copy {
    struct device *source;
    struct backend_buffer *from, *to;
    size_t from_offset, to_offset, bytes;
};

struct backend {
    const char *name;
    bool buffers_are_addresses;

    /* Sets no error: with no device it gives 0, and says why and what to install. */
    int (*count_devices)(struct text *why_none);
    bool (*describe)(int ordinal, struct device_info *info);
    struct device *(*open)(int ordinal);

    /* Queues last as long as the process. A lower priority is more urgent. */
    struct backend_queue *(*queue_new)(struct device *device, int priority);
    bool (*launch)(struct backend_queue *queue, const struct launch *launch);
    /* Takes `data`, which is from ot_alloc, even if it fails. */
    bool (*upload)(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                   void *data, size_t bytes);
    /* The same, but `data` stays the caller's, and is free again on return. */
    bool (*upload_lent)(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                        const void *data, size_t bytes);
    bool (*transfer)(struct backend_queue *queue, const struct transfer *transfer);
    /* Reads `data`, pinned or not, only when the queue gets there, and until the fence it gives. */
    struct backend_fence *(*upload_in_order)(struct backend_queue *queue,
                                             struct backend_buffer *buffer, size_t offset,
                                             const void *data, size_t bytes);
    /* The host memory is filled once the fence that this gives has been awaited. */
    struct backend_fence *(*download)(struct backend_queue *queue, struct backend_buffer *buffer,
                                      size_t offset, void *host, size_t bytes);
    bool (*call_native)(struct backend_queue *queue, native_caller *call, const void *argument);
    /* The driver's own name for a place in a buffer. An address takes the offset in, and sets it
     * to 0. */
    void *(*native_buffer)(struct backend_buffer *buffer, size_t *offset);
    /* Makes sure that queued commands start without a further call. */
    bool (*submit)(struct backend_queue *queue);

    struct backend_fence *(*record)(struct backend_queue *queue, bool timed);
    bool (*wait)(struct backend_queue *queue, struct backend_fence *fence);
    bool (*fence_poll)(struct backend_fence *fence, bool *reached);
    bool (*fence_await)(struct backend_fence *fence);
    /* Both fences are timed and reached. */
    bool (*fence_elapsed)(struct backend_fence *start, struct backend_fence *end, double *ms);
    /* Optional. How long the command took that came just before a reached fence, timed or not. */
    bool (*command_ms)(struct backend_fence *fence, double *ms);
    void (*fence_retain)(struct backend_fence *fence);
    void (*fence_release)(struct backend_fence *fence);

    struct backend_gate *(*hold)(struct backend_queue *queue);
    void (*let_go)(struct backend_gate *gate);
    /* Optional, both or none: for a driver whose calls may block until a gate opens. A signal is a
     * fence that can only be awaited and released, and neither calls the driver. It stands for the
     * queue's end, or for another fence. */
    struct backend_fence *(*signal_at_end)(struct backend_queue *queue);
    struct backend_fence *(*signal_after)(struct backend_fence *fence);

    /* Fails with FAIL_DEVICE_MEMORY when there is no room. */
    struct backend_buffer *(*buffer_new)(struct device *device, size_t bytes);
    /* Queued commands may still use the buffer. This must not wait for them. */
    void (*buffer_release)(struct device *device, struct backend_buffer *buffer);

    /* These two fill in what starts zeroed; for wrapping, the address is given. */
    bool (*host_new)(struct device *device, size_t bytes, struct host_memory *memory);
    bool (*host_wrap)(struct device *device, size_t bytes, struct host_memory *memory);
    /* No queued command uses memory from host_new. */
    void (*host_release)(struct device *device, struct host_memory *memory);

    /* The program's own objects. This one fills in what follows the kind and the handle. */
    bool (*locate)(struct native_object *object);
    /* Completes a home that has a context, and tells whether that is the one that `open` uses. */
    bool (*identify)(struct native_home *home, bool *is_ours);
    struct device *(*open_native)(const struct native_home *home);
    /* Until it is unshared, the program may queue commands of its own whenever the queue has been
     * submitted. With `native`, commands go there meanwhile. Gives the driver's queue. */
    void *(*queue_share)(struct backend_queue *queue, void *native);
    void (*queue_unshare)(struct backend_queue *queue);
    struct backend_fence *(*fence_wrap)(struct device *device, void *event);
    void *(*native_fence)(struct backend_fence *fence);
    struct backend_buffer *(*buffer_wrap)(struct device *device, void *whole);
    void (*buffer_unwrap)(struct device *device, struct backend_buffer *buffer);

    struct backend_program *(*build)(struct device *device, const char *source);
    /* Sets no error: a binary that does not fit gives null, and the source is built again. */
    struct backend_program *(*load)(struct device *device, const void *binary, size_t bytes);
    /* Sets no error. The result is from ot_alloc. */
    void *(*binary_of)(struct backend_program *program, size_t *bytes);
    struct backend_kernel *(*kernel_new)(struct backend_program *program, const char *name);
    /* Queued commands may still use these. A program outlives its kernels. */
    void (*kernel_release)(struct backend_kernel *kernel);
    void (*program_release)(struct backend_program *program);

    /* Optional, all or none. Nodes count from 0, and all are added before the first launch. */
    struct backend_graph *(*graph_new)(struct device *device);
    bool (*graph_add)(struct backend_graph *graph, const struct launch *launch,
                      const uint32_t *after, uint32_t after_count);
    /* Changes later launches only. It is cheap if nothing has changed. */
    bool (*graph_update)(struct backend_graph *graph, uint32_t node, const struct launch *launch);
    bool (*graph_launch)(struct backend_queue *queue, struct backend_graph *graph);
    /* Queued launches still run. */
    void (*graph_release)(struct backend_graph *graph);

    /* Optional, both or none: the fence or the source is of another device of this back end. */
    bool (*wait_across)(struct backend_queue *queue, struct backend_fence *fence);
    bool (*copy_across)(struct backend_queue *queue, const struct peer_copy *copy);

    /* Needed only if the target can load_library_matmul. */
    bool (*multiply)(struct backend_queue *queue, const struct library_product *product);
};

/* The back ends of this build; null ends the list. */
extern const struct backend *const ot_backends[];

#endif
