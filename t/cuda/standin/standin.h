/* A stand-in for NVIDIA's driver, NVRTC and cuBLAS, for tests on a machine with no GPU.
 * It runs kernels on the CPU, as late as CUDA allows and in an order that a seed picks, and it
 * refuses what the documentation of the real ones refuses or leaves undefined.
 *
 *   STANDIN_CUDA_SEED     picks the schedule
 *   STANDIN_CUDA_DEVICES  the number of devices (1)
 *   STANDIN_CUDA_PEERS    0 if they cannot reach each other's memory (1)
 *   STANDIN_CUDA_ARCH     the device's architecture (90)
 *   STANDIN_CUDA_MEMORY   the device's memory, in MiB (4096)
 *   STANDIN_CUDA_CACHE    the folder for built kernels
 *   STANDIN_CUDA_SOURCES  a file that is to list the source file of every module
 *   STANDIN_CUDA_DROP     "waits" or "barriers" are ignored, to show that tests notice;
 *                         or "kernels", to collect sources quickly
 *
 * These give it the real driver's habits. They are off if unset or 0.
 *
 *   STANDIN_CUDA_DEPTH         a stream holds this many commands; one more blocks its caller
 *   STANDIN_CUDA_CONTEXT_LOCK  loading a module, and freeing memory at once, hold the
 *                              context while they wait, so other threads' calls wait too
 *   STANDIN_CUDA_FMA           multiplications and additions contract, across statements too
 *   STANDIN_CUDA_QUEUES        streams share this many hardware queues, in the order in which they
 *                              are made, and a wait in one holds up all later work in its queue */
#ifndef T_CUDA_STANDIN_STANDIN_H
#define T_CUDA_STANDIN_STANDIN_H

#include "control.h"
#include "kernel_abi.h"

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

/* In context.c. One lock guards everything. */
extern struct standin {
    CUresult sticky;
    int device_count, architecture;
    size_t memory_bytes;
    uint64_t stream_depth, hardware_queues;
    double skipped_ms;
    bool locks_context, has_peers;
    bool drops_waits, drops_barriers, drops_kernels;
    int64_t tallies[TALLIES];
} standin;

enum { MAX_DEVICES = 8, MAX_SHARED_BYTES = 48 << 10 };

struct CUctx_st {
    int references;
    CUdevice device;
    CUstream legacy; /* null until it is used */
    uint64_t peers;  /* a bit for each context whose memory it may reach */
    bool is_held;    /* by a call that waits; see STANDIN_CUDA_CONTEXT_LOCK */
};

/* The thread's own, or null. */
CUcontext standin_context(void);
bool standin_reaches(CUcontext context, CUcontext peer);

enum need { NEED_INIT, NEED_CONTEXT };

void standin_lock(void);
void standin_unlock(void);
/* Lets other threads take the lock for a moment. */
void standin_yield(void);
unsigned long standin_setting(const char *name, unsigned long otherwise);
CUresult standin_enter(enum need need, const char *call);
void standin_leave(const CUresult *entered);
CUresult standin_refuse(CUresult result, const char *call, const char *why);
/* For what goes wrong while work runs. It breaks the context. */
void standin_fault(const char *what);
uint32_t standin_random(uint32_t below);
/* Zeroed; it ends the process if there is none. */
void *standin_alloc(size_t bytes);

/* Holds the lock until the function returns. */
#define ENTER(need)                                                                           \
    __attribute__((cleanup(standin_leave))) CUresult entered = standin_enter(need, __func__); \
    if (entered != CUDA_SUCCESS)                                                              \
    return entered
#define REQUIRE(condition, error, why) \
    if (!(condition))                  \
    return standin_refuse(CUDA_ERROR_##error, __func__, why)
#define REQUIRE_LIVE_IN_ANY_CONTEXT(handle, kind) \
    REQUIRE(standin_is(handle, kind), INVALID_HANDLE, #handle " is null, freed or of another kind")
#define REQUIRE_LIVE(handle, kind)                                         \
    REQUIRE_LIVE_IN_ANY_CONTEXT(handle, kind);                             \
    REQUIRE((handle)->object.context == standin_context(), INVALID_HANDLE, \
            #handle " is of another context")
/* Also turns the names of the default stream into that stream. */
#define REQUIRE_STREAM(stream)         \
    (stream) = standin_stream(stream); \
    REQUIRE_LIVE(stream, STREAM)

/* Objects are never freed, so that a stale handle is recognised. */
enum kind { DEAD, STREAM, EVENT, POOL, MODULE, FUNCTION, GRAPH, NODE, INSTANCE, BLAS };

struct object {
    enum kind kind;
    CUcontext context;
    struct object *next;
};

void *standin_new(enum kind kind, size_t bytes);

static inline bool standin_is(const void *handle, enum kind kind)
{
    return handle && ((const struct object *)handle)->kind == kind;
}

static inline void *host_pointer(CUdeviceptr address)
{
    return (union {
               CUdeviceptr address;
               void *pointer;
           }){address}
        .pointer;
}

/* In stream.c. */
struct CUstream_st {
    struct object object;
    bool is_blocking; /* it takes turns with its context's default stream */
    struct command *first, *last;
    uint64_t queued, finished, last_gate, last_signal;
    struct point *last_wait; /* in its hardware queue; null if it has that to itself */
};

/* A point is reached once a stream has finished that many commands. */
struct point {
    CUstream stream;
    uint64_t commands;
};

enum progress { BLOCKED, MOVED, FINISHED };

/* It starts a larger allocation, which is freed when it has finished. */
struct command {
    enum progress (*run)(struct command *command); /* may be null */
    struct point after;
    bool is_for_host; /* the driver does it itself, so it enters no hardware queue */
    struct command *next;
};

CUstream standin_stream(CUstream name);
struct point standin_enqueue(CUstream stream, struct command *command);
/* Runs the stream until it has to wait for another. */
void standin_hurry(CUstream stream);
CUresult standin_drain(CUstream stream);
/* A real driver waits for all streams when it loads a module. Waiting for only the gates hangs
 * where that would, and leaves the other work as late as it was. */
void standin_note_gate(struct point gate);
void standin_pass_gates(void);
/* The host may watch for this point with no call, so a thread runs the work that leads to it. */
void standin_note_signal(struct point signal);

/* In memory.c. A command holds the allocations that it uses, and checks them when it runs. */
struct allocation;
/* Null unless the range lies in live memory that the current context's kernels can reach. */
struct allocation *standin_hold(CUdeviceptr address, size_t bytes);
bool standin_may_use(const struct allocation *allocation);
/* Checks the bytes around it too. */
void standin_let_go(struct allocation *allocation);

/* In launch.c. A kernel with a copy of its arguments. */
struct call;
CUresult standin_call_new(const CUDA_KERNEL_NODE_PARAMS *parameters, struct call **call);
struct call *standin_call_copy(const struct call *call);
/* A call is armed when it is queued. Running it frees it. */
void standin_call_arm(struct call *call);
void standin_call_run(struct call *call);

/* In threads.c. */
void standin_run_grid(const struct standin_kernel *kernel, void *const *arguments,
                      struct standin_extent blocks, struct standin_extent threads_per_block,
                      unsigned shared_bytes);

/* In compiler.c. An image is a line of this and its architecture, and then the source. */
#define IMAGE_HEADER "// stand-in image for "
/* Gives a handle from dlopen, or null. */
void *standin_load_source(const char *source);

#endif
