/* Compiles CUDA C with NVRTC, and loads and unloads modules. */
#include "cuda_backend.h"

#include <stdio.h>
#include <string.h>

static bool compiler_ok(nvrtcResult result, const char *call)
{
    return result == NVRTC_SUCCESS ||
           ot_fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? FAIL_HOST_MEMORY : FAIL_COMPILE,
                   "%s failed with %s", call, ot_cuda.nvrtcGetErrorString(result));
}

#define NVRTC(function, ...) compiler_ok(ot_cuda.function(__VA_ARGS__), #function)

static bool compile(const struct cuda_device *device, nvrtcProgram unit)
{
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s_%d",
             device->compiles_to_ptx ? "compute" : "sm", device->architecture);
    const char *options[] = {architecture, "--std=c++17", "--disable-warnings"};
    nvrtcResult result = ot_cuda.nvrtcCompileProgram(unit, (int)COUNT_OF(options), options);
    if (result == NVRTC_SUCCESS)
        return true;
    size_t bytes = 0;
    ot_cuda.nvrtcGetProgramLogSize(unit, &bytes);
    char *log = bytes > 1 ? ot_alloc_zeroed(bytes + 1, 1) : NULL;
    if (log && ot_cuda.nvrtcGetProgramLog(unit, log) == NVRTC_SUCCESS)
        ot_fail(FAIL_COMPILE, "NVRTC refused a kernel:\n%s", log);
    ot_free(log);
    return compiler_ok(result, "nvrtcCompileProgram");
}

/* A CUBIN where there can be one, since a driver refuses PTX from an NVRTC newer than itself. */
static bool take_image(nvrtcProgram unit, struct backend_program *program)
{
    bool is_ptx = program->device->compiles_to_ptx;
    if (!(is_ptx ? NVRTC(nvrtcGetPTXSize, unit, &program->image_bytes)
                 : NVRTC(nvrtcGetCUBINSize, unit, &program->image_bytes)))
        return false;
    program->image = ot_alloc(program->image_bytes);
    return program->image && (is_ptx ? NVRTC(nvrtcGetPTX, unit, program->image)
                                     : NVRTC(nvrtcGetCUBIN, unit, program->image));
}

static void free_program(struct backend_program *program)
{
    ot_free(program->image);
    ot_free(program);
}

static void unload_finished(struct cuda_device *device)
{
    for (struct backend_program **place = &device->retired; *place;) {
        struct backend_program *program = *place;
        if (!program->last_use || !TRY_CUDA(cuEventQuery, program->last_use->event)) {
            place = &program->next;
            continue;
        }
        *place = program->next;
        UNLOCKED(device, TRY_CUDA(cuModuleUnload, program->module));
        place = &device->retired; /* the list may have changed meanwhile */
        ot_cuda_fence_release(program->last_use);
        free_program(program);
    }
}

struct backend_program *ot_cuda_build(struct cuda_device *device, const char *source)
{
    unload_finished(device);
    struct backend_program *program = ot_alloc_zeroed(1, sizeof *program);
    nvrtcProgram unit;
    if (!program || !NVRTC(nvrtcCreateProgram, &unit, source, "optrace.cu", 0, NULL, NULL)) {
        ot_free(program);
        return NULL;
    }
    program->device = device;
    bool ok = UNLOCKED(device, compile(device, unit) && take_image(unit, program));
    ot_cuda.nvrtcDestroyProgram(&unit);
    if (ok && CUDA_UNLOCKED(device, cuModuleLoadData, &program->module, program->image))
        return program;
    free_program(program);
    return NULL;
}

/* The module keeps a copy of the image, because the driver may load its functions lazily. */
struct backend_program *ot_cuda_load_program(struct cuda_device *device, const void *binary,
                                             size_t bytes)
{
    unload_finished(device);
    struct backend_program *program = ot_try_alloc(sizeof *program);
    if (!program)
        return NULL;
    *program = (struct backend_program){
        .device = device, .image = ot_try_alloc(bytes), .image_bytes = bytes};
    if (program->image && UNLOCKED(device, TRY_CUDA(cuModuleLoadData, &program->module,
                                                    memcpy(program->image, binary, bytes))))
        return program;
    free_program(program);
    return NULL;
}

void *ot_cuda_binary_of(struct backend_program *program, size_t *bytes)
{
    void *copy = ot_try_alloc(program->image_bytes);
    *bytes = program->image_bytes;
    return copy ? memcpy(copy, program->image, *bytes) : NULL;
}

/* The module stays until the work that is queued now has finished, or for good without a fence. */
void ot_cuda_program_release(struct backend_program *program)
{
    struct cuda_device *device = program->device;
    if (ot_cuda_follow_all_queues(device))
        program->last_use = ot_cuda_record(device->releases, false);
    program->next = device->retired;
    device->retired = program;
}
