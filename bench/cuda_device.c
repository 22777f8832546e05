#include "cuda_device.h"

#include "../backends/cuda/libraries.h"

#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 256, BLOCK_ELEMENTS = 4 * THREADS };

__asm__(".pushsection .rodata\n"
        "kernel_source: .incbin \"bench/raw_cuda.cu\"\n"
        ".byte 0\n"
        ".popsection");
extern const char kernel_source[] __attribute__((visibility("hidden")));

struct kernels kernels;

static CUmemoryPool pool;
static CUstream main_stream, current_stream, branch_streams[BRANCHES];
static CUevent forked, joined[BRANCHES];
static int64_t launches, bytes_moved;
static struct tensor live[2 * TENSORS + 1], results[TENSORS];
static size_t live_count, result_count;
static uint32_t random_state;

static void check(int status, const char *call)
{
    if (status) {
        fprintf(stderr, "the CUDA baseline: %s failed with error %d\n", call, status);
        exit(EXIT_DEVICE_FAILED);
    }
}

#define CALL(function, ...) check((int)ot_cuda.function(__VA_ARGS__), #function)

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    check(!memory, "malloc");
    return memory;
}

/* The library's side runs on the same device, unless the user names another. */
__attribute__((constructor)) static void choose_library_device(void)
{
    setenv("OPTRACE_DEVICE", "cuda:0", 0);
}

static void build_kernels(CUdevice device)
{
    int major = 0, minor = 0;
    CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d%d", major, minor);
    nvrtcProgram program;
    size_t bytes = 0;
    CALL(nvrtcCreateProgram, &program, kernel_source, "raw_cuda.cu", 0, NULL, NULL);
    CALL(nvrtcCompileProgram, program, 2, (const char *[]){architecture, "--std=c++17"});
    CALL(nvrtcGetCUBINSize, program, &bytes);
    static char *image; /* the driver may load from it lazily */
    image = allocate(bytes);
    CALL(nvrtcGetCUBIN, program, image);
    CALL(nvrtcDestroyProgram, &program);
    CUmodule module;
    CALL(cuModuleLoadData, &module, image);
#define FIND_KERNEL(name) CALL(cuModuleGetFunction, &kernels.name, module, #name);
    KERNELS(FIND_KERNEL)
}

const char *raw_open_device(void)
{
    static char name[256];
    const char *why_not = ot_cuda_load();
    if (why_not) {
        fprintf(stderr, "the CUDA baseline: %s\n", why_not);
        exit(EXIT_DEVICE_FAILED);
    }
    CUdevice device;
    CUcontext context;
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDeviceGetName, name, (int)sizeof name, device);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxPushCurrent, context);
    CALL(cuMemPoolCreate, &pool,
         &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                           .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}});
    CALL(cuStreamCreateWithPriority, &main_stream, CU_STREAM_NON_BLOCKING, 0);
    CALL(cuEventCreate, &forked, CU_EVENT_DISABLE_TIMING);
    for (int q = 0; q < BRANCHES; q++) {
        CALL(cuStreamCreateWithPriority, &branch_streams[q], CU_STREAM_NON_BLOCKING, 0);
        CALL(cuEventCreate, &joined[q], CU_EVENT_DISABLE_TIMING);
    }
    current_stream = main_stream;
    build_kernels(device);
    return name;
}

void raw_finish(void)
{
    CALL(cuStreamSynchronize, main_stream);
}

struct tensor uniform(size_t size, float low, float high)
{
    struct tensor t = {.size = size};
    float *host = allocate(size * sizeof *host);
    for (size_t i = 0; i < size; i++) {
        random_state = random_state * 1664525U + 1013904223U;
        host[i] = low + (high - low) * (float)(random_state >> 8) * 0x1p-24F;
    }
    CALL(cuMemAllocFromPoolAsync, &t.address, size * sizeof *host, pool, main_stream);
    CALL(cuMemcpyHtoDAsync, t.address, host, size * sizeof *host, main_stream);
    raw_finish();
    free(host);
    return live[live_count++] = t;
}

struct tensor result(struct tensor t)
{
    return results[result_count++] = t;
}

void raw_free_tensors(void)
{
    while (live_count)
        CALL(cuMemFreeAsync, live[--live_count].address, main_stream);
    result_count = 0;
    random_state = 0;
}

void launch(CUfunction kernel, size_t elements, size_t floats_moved, void **arguments)
{
    unsigned blocks = (unsigned)((elements + BLOCK_ELEMENTS - 1) / BLOCK_ELEMENTS);
    CALL(cuLaunchKernel, kernel, blocks, 1, 1, THREADS, 1, 1, 0, current_stream, arguments, NULL);
    launches++;
    bytes_moved += (int64_t)(floats_moved * sizeof(float));
}

void fork_and_join(void (*branch)(int q))
{
    CALL(cuEventRecord, forked, main_stream);
    for (int q = 0; q < BRANCHES; q++) {
        current_stream = branch_streams[q];
        CALL(cuStreamWaitEvent, current_stream, forked, 0);
        branch(q);
        CALL(cuEventRecord, joined[q], current_stream);
        CALL(cuStreamWaitEvent, main_stream, joined[q], 0);
    }
    current_stream = main_stream;
}

static struct values download(struct tensor t)
{
    float *host = allocate(t.size * sizeof *host);
    CALL(cuMemcpyDtoHAsync, host, t.address, t.size * sizeof *host, main_stream);
    raw_finish();
    return (struct values){host, t.size};
}

struct values raw_tensor(size_t index)
{
    return download(live[index]);
}

struct values raw_result(size_t index)
{
    return download(results[index]);
}

size_t raw_result_count(void)
{
    return result_count;
}

int64_t raw_launches(void)
{
    return launches;
}

int64_t raw_bytes_moved(void)
{
    return bytes_moved;
}
