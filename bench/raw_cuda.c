/* Runs the kernels of raw_cuda.cu, the hand-written CUDA baseline, on the first device. */
#include "raw_cuda.h"

#include "../backends/cuda/libraries.h"
#include "raw_device.h"

#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 256, BLOCK_ELEMENTS = 4 * THREADS };

__asm__(".pushsection .rodata\n"
        "kernel_source: .incbin \"bench/raw_cuda.cu\"\n"
        ".byte 0\n"
        ".popsection");
extern const char kernel_source[] __attribute__((visibility("hidden")));

static CUfunction kernels[RAW_KERNEL_COUNT];
static CUmemoryPool pool;
static CUstream main_stream, current_stream, branch_streams[BRANCHES];
static CUevent forked, joined[BRANCHES];
static int64_t launches, bytes_moved;

static void check(int status, const char *call)
{
    if (status) {
        fprintf(stderr, "the CUDA baseline: %s failed with error %d\n", call, status);
        exit(EXIT_DEVICE_FAILED);
    }
}

#define CALL(function, ...) check((int)ot_cuda.function(__VA_ARGS__), #function)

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
    image = malloc(bytes);
    check(!image, "malloc");
    CALL(nvrtcGetCUBIN, program, image);
    CALL(nvrtcDestroyProgram, &program);
    CUmodule module;
    CALL(cuModuleLoadData, &module, image);
#define FIND_KERNEL(name) CALL(cuModuleGetFunction, &kernels[RAW_##name], module, #name);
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

struct tensor raw_upload(const float *host, size_t size)
{
    CUdeviceptr address = 0;
    CALL(cuMemAllocFromPoolAsync, &address, size * sizeof *host, pool, main_stream);
    CALL(cuMemcpyHtoDAsync, address, host, size * sizeof *host, main_stream);
    raw_finish();
    return (struct tensor){{.address = address}, size};
}

void raw_download(struct tensor t, float *host)
{
    CALL(cuMemcpyDtoHAsync, host, t.memory.address, t.size * sizeof *host, main_stream);
    raw_finish();
}

void raw_release(struct tensor t)
{
    CALL(cuMemFreeAsync, t.memory.address, main_stream);
}

/* An input that is passed twice is read once. */
static size_t floats_moved(enum raw_kernel kernel, const struct tensor *tensors, unsigned count)
{
    size_t updated = kernel == RAW_adam           ? 3
                     : kernel == RAW_multi_tensor ? TENSORS
                                                  : kernel == RAW_chain;
    size_t floats = updated ? updated * tensors[0].size : 0;
    for (unsigned i = 0; i < count; i++)
        if (i != 2 || tensors[2].memory.address != tensors[1].memory.address)
            floats += tensors[i].size;
    return floats;
}

/* A thread takes four elements. multi_tensor takes its addresses in one struct. */
void raw_launch(enum raw_kernel kernel, const struct tensor *tensors, unsigned count,
                const float *scalars, unsigned scalar_count)
{
    CUdeviceptr addresses[2 * TENSORS];
    void *arguments[2 * TENSORS];
    for (unsigned i = 0; i < count; i++) {
        addresses[i] = tensors[i].memory.address;
        arguments[i] = &addresses[i];
    }
    for (unsigned i = 0; i < scalar_count; i++)
        arguments[count + i] = (void *)&scalars[i];
    size_t elements = count ? tensors[count > 1].size : 1;
    elements *= kernel == RAW_multi_tensor ? TENSORS : 1;
    unsigned blocks = (unsigned)((elements + BLOCK_ELEMENTS - 1) / BLOCK_ELEMENTS);
    CALL(cuLaunchKernel, kernels[kernel], blocks, 1, 1, THREADS, 1, 1, 0, current_stream,
         count ? arguments : NULL, NULL);
    launches++;
    bytes_moved += (int64_t)(floats_moved(kernel, tensors, count) * sizeof(float));
}

void raw_fork_and_join(void (*branch)(int q), int launch_count)
{
    (void)launch_count;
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

int64_t raw_launches(void)
{
    return launches;
}

int64_t raw_bytes_moved(void)
{
    return bytes_moved;
}
