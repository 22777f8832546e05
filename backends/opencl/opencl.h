/* What the files of the OpenCL back end share. */
#ifndef OT_BACKENDS_OPENCL_H
#define OT_BACKENDS_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "core/backend.h"
#include "core/diagnostic.h"

struct opencl_device {
    struct device base;
    cl_device_id id;
    cl_context context;
    bool takes_priorities;
    /* Mesa 22.3 calls a released buffer's destructor while queued commands still use its memory. */
    bool destroys_early;
    const char *build_options;
    cl_mem loop_watch; /* null unless the target limits loops */
};

static inline struct opencl_device *opencl_device(struct device *device)
{
    return (struct opencl_device *)device;
}

bool ot_opencl_fail(cl_int status, const char *call);
bool ot_opencl_await(struct backend_fence *fence);
/* Makes that poll. An event does not know its device, so it is set for all once one needs it. */
extern _Atomic bool ot_opencl_polls;

static inline bool opencl_ok(cl_int status, const char *call)
{
    return status == CL_SUCCESS || ot_opencl_fail(status, call);
}

#define OPENCL(function, ...) opencl_ok(function(__VA_ARGS__), #function)

/* Makes the device's loop_watch. */
bool ot_opencl_watch_loops(struct opencl_device *device);
/* Fails if the driver has ended a loop early on the device of this event, which is complete. */
bool ot_opencl_check_loops(cl_event event);

int ot_opencl_count_devices(struct text *why_none);
bool ot_opencl_describe(int ordinal, struct device_info *info);
struct device *ot_opencl_open(int ordinal);
bool ot_opencl_identify(struct native_home *home, bool *is_ours);
struct device *ot_opencl_open_native(const struct native_home *home);

bool ot_opencl_locate(struct native_object *object);
struct backend_fence *ot_opencl_fence_wrap(struct device *device, void *event);
struct backend_buffer *ot_opencl_buffer_wrap(struct device *device, void *whole);

bool ot_opencl_host_new(struct device *device, size_t bytes, struct host_memory *memory);
bool ot_opencl_host_wrap(struct device *device, size_t bytes, struct host_memory *memory);
void ot_opencl_host_release(struct device *device, struct host_memory *memory);

enum { MAX_WAITS = 32, MILESTONES = 32 };

/* A ring of earlier commands of a queue; see keep_pace. */
struct pace {
    cl_event milestones[MILESTONES];
    unsigned oldest;
    uint64_t since_newest; /* commands */
    uint64_t grace; /* further commands until the next milestone, after a wait has given up */
};

struct backend_queue {
    cl_context context;
    cl_mem loop_watch;
    cl_command_queue queue, own_queue; /* they differ while it runs on one of the program's */
    bool is_shared, is_out_of_order, keeps_times;
    bool is_used, needs_flush;
    cl_event last; /* of the last command; null if that is not known */
    struct pace pace;
    cl_uint wait_count;
    cl_event waits[MAX_WAITS];
};

/* Comes before each command. */
static inline bool keep_order(struct backend_queue *queue)
{
    return !queue->is_out_of_order ||
           OPENCL(clEnqueueBarrierWithWaitList, queue->queue, 0, NULL, NULL);
}

/* A command's wait list, and the place for its event. */
#define ORDER(queue, event) \
    (queue)->wait_count, (queue)->wait_count ? (queue)->waits : NULL, &(event)

/* Comes after each command, and takes its event. */
bool ot_opencl_enqueued(struct backend_queue *queue, const cl_event *event);
struct backend_queue *ot_opencl_queue_new(struct device *base, int priority);
bool ot_opencl_launch(struct backend_queue *queue, const struct launch *launch);
bool ot_opencl_upload(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                      void *data, size_t bytes);
bool ot_opencl_upload_lent(struct backend_queue *queue, struct backend_buffer *buffer,
                           size_t offset, const void *data, size_t bytes);
bool ot_opencl_transfer(struct backend_queue *queue, const struct transfer *transfer);
struct backend_fence *ot_opencl_upload_in_order(struct backend_queue *queue,
                                                struct backend_buffer *buffer, size_t offset,
                                                const void *data, size_t bytes);
struct backend_fence *ot_opencl_download(struct backend_queue *queue, struct backend_buffer *buffer,
                                         size_t offset, void *host, size_t bytes);
bool ot_opencl_call_native(struct backend_queue *queue, native_caller *call, const void *argument);
bool ot_opencl_submit(struct backend_queue *queue);
struct backend_fence *ot_opencl_record(struct backend_queue *queue, bool timed);
bool ot_opencl_wait(struct backend_queue *queue, struct backend_fence *fence);
struct backend_gate *ot_opencl_hold(struct backend_queue *queue);
void *ot_opencl_queue_share(struct backend_queue *queue, void *native);
void ot_opencl_queue_unshare(struct backend_queue *queue);

struct backend_buffer *ot_opencl_buffer_new(struct device *device, size_t bytes);
cl_mem ot_opencl_create_buffer(struct device *device, cl_mem_flags flags, size_t bytes, void *host);
/* For a CPU. The pages are freed with the buffer. */
struct backend_buffer *ot_opencl_buffer_in_pages(struct device *device, size_t bytes,
                                                 void **address);
void ot_opencl_buffer_release(struct device *device, struct backend_buffer *buffer);

/* Counts released buffers, whose addresses may come back as other buffers. */
extern _Atomic uint64_t ot_opencl_buffer_epoch;

struct backend_program *ot_opencl_build(struct device *base, const char *source);
struct backend_program *ot_opencl_load(struct device *base, const void *binary, size_t bytes);
void *ot_opencl_binary_of(struct backend_program *program, size_t *bytes);
struct backend_kernel *ot_opencl_kernel_new(struct backend_program *program, const char *name);
void ot_opencl_kernel_release(struct backend_kernel *kernel);
/* Sets the arguments and queues the launch, with the queue's wait list. */
bool ot_opencl_enqueue_kernel(struct backend_queue *queue, const struct launch *launch,
                              cl_event *event);

#endif
