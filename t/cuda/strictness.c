/* The stand-in refuses misuse. Each case has a process of its own, since faults are sticky. */
#include "../../backends/cuda/libraries.h"
#include "cuda/standin/control.h"
#include "support/tap.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 1024 };

static const char source[] =
    "#define KERNEL(size) extern \"C\" __global__ void\n"
    "KERNEL(64) fill(int *out, int shift) { out[(int)threadIdx.x + shift] = 1; }\n"
    "KERNEL(64) wide(int *out, int shift) { *(uint4 *)(out + shift) = uint4{}; }\n"
    "KERNEL(64) meet(int *out, int skip) { if (threadIdx.x >= skip) __syncthreads(); }\n";

static CUcontext context;
static CUstream first, second;
static CUevent event;
static void *pinned;
static CUmodule module;
static CUdeviceptr memory;
static char host[2 * BYTES];

static void set_up(void)
{
    static char image[4096];
    CUmemoryPool pool;
    nvrtcProgram program;
    setenv("STANDIN_CUDA_DEVICES", "2", 1);
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent(context);
    cuStreamCreateWithPriority(&first, CU_STREAM_NON_BLOCKING, 0);
    cuStreamCreateWithPriority(&second, CU_STREAM_NON_BLOCKING, 0);
    cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                             .location.type = CU_MEM_LOCATION_TYPE_DEVICE});
    cuMemAllocFromPoolAsync(&memory, BYTES, pool, first);
    cuStreamSynchronize(first);
    nvrtcCreateProgram(&program, source, "", 0, NULL, NULL);
    nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_90"});
    nvrtcGetCUBIN(program, image);
    cuModuleLoadData(&module, image);
}

static void launch(const char *name, unsigned grid, unsigned block, int number)
{
    CUfunction function = NULL;
    cuModuleGetFunction(&function, module, name);
    cuLaunchKernel(function, grid, 1, 1, block, 1, 1, 0, first, (void *[]){&memory, &number}, NULL);
}

/* Enough that the schedule leaves some pending. */
static void launch_many(void)
{
    for (int i = 0; i < 20; i++)
        launch("fill", 1, 64, 0);
}

static void enter_second_device(void)
{
    CUcontext other;
    cuDevicePrimaryCtxRetain(&other, 1);
    cuCtxPushCurrent(other);
}

#define CASES(X)                                                                               \
    X(0, "right use", launch_many(), launch("wide", 1, 1, 4), launch("meet", 1, 64, 0),        \
      cuEventRecord(event, first), cuStreamWaitEvent(second, event, 0),                        \
      cuMemFreeAsync(memory, second))                                                          \
    X(1, "a call with no current context", cuCtxPopCurrent(NULL), cuEventRecord(event, first), \
      cuCtxPushCurrent(context))                                                               \
    X(2, "a destroyed event", cuEventDestroy(event), cuEventQuery(event))                      \
    X(3, "a destroyed stream", cuStreamDestroy(second), cuEventRecord(event, second))          \
    X(4, "an empty grid", launch("fill", 0, 64, 0))                                            \
    X(5, "a block of 1056 threads", launch("meet", 1, 1056, 0))                                \
    X(6, "a copy past the end", cuMemcpyHtoDAsync(memory + 1, host, BYTES, first))             \
    X(7, "a second free", cuMemFreeAsync(memory, first), cuMemFreeAsync(memory, first))        \
    X(8, "a free that does not follow a use", launch_many(), cuMemFreeAsync(memory, second))   \
    X(9, "a launch on freed memory", cuMemFreeAsync(memory, first), launch("fill", 1, 64, 0))  \
    X(10, "a write past the end", launch("fill", 1, 64, BYTES / 4 - 63))                       \
    X(11, "a misaligned wide store", launch("wide", 1, 1, 1))                                  \
    X(12, "a barrier that a warp misses", launch("meet", 1, 64, 32))                           \
    X(13, "unloading a module that is in use", launch_many(), cuModuleUnload(module))          \
    X(14, "the time of an untimed event", cuEventRecord(event, first),                         \
      cuEventElapsedTime(&(float){0}, event, event))                                           \
    X(15, "an event of another context", enter_second_device(), cuEventRecord(event, NULL),    \
      cuCtxPopCurrent(NULL))                                                                   \
    X(16, "memory of another device", enter_second_device(),                                   \
      cuMemcpyHtoDAsync(memory, host, BYTES, NULL), cuCtxPopCurrent(NULL))                     \
    X(17, "freeing pinned memory that a copy awaits", cuMemHostAlloc(&pinned, BYTES, 0),       \
      launch_many(), cuMemcpyHtoDAsync(memory, pinned, BYTES, first), cuMemFreeHost(pinned))

static void run_case(int number)
{
    switch (number) {
#define RUN(number, name, ...) \
    case number:               \
        (void)(__VA_ARGS__);   \
        break;
        CASES(RUN)
    default:
        abort();
    }
}

int main(void)
{
#define NAME(number, name, ...) [number] = (name),
    static const char *const names[] = {CASES(NAME)};
    for (int i = 0; i < (int)COUNT_OF(names); i++) {
        fflush(stdout);
        pid_t child = fork();
        if (child == 0) {
            set_up();
            run_case(i);
            cuStreamSynchronize(first);
            _exit(standin_take(TALLY_REFUSALS) > 0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        tap_ok(WIFEXITED(status) && WEXITSTATUS(status) == (i > 0), "%s is %s", names[i],
               i ? "refused" : "accepted");
    }
    return tap_done();
}
