/* Compiles CUDA C with NVRTC, and loads and unloads modules. */
#include "cuda_backend.h"

#include <stdio.h>
#include <string.h>

bool ot_cuda_compiler_ok(nvrtcResult result, const char *call)
{
    return result == NVRTC_SUCCESS ||
           ot_fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? FAIL_HOST_MEMORY : FAIL_COMPILE,
                   "%s failed with %s", call, ot_cuda.nvrtcGetErrorString(result));
}

static bool compile(const struct cuda_device *device, const char *source, nvrtcProgram *unit)
{
    char architecture[32];
    snprintf(architecture, sizeof architecture, "%s_%d", device->compiles_to_ptx ? "compute" : "sm",
             device->architecture);
    nvrtcResult result = ot_cuda_compile(source, architecture, NULL, unit);
    if (result == NVRTC_SUCCESS)
        return true;
    size_t bytes = 0;
    if (*unit)
        ot_cuda.nvrtcGetProgramLogSize(*unit, &bytes);
    char *log = bytes > 1 ? ot_alloc_zeroed(bytes + 1, 1) : NULL;
    if (log && ot_cuda.nvrtcGetProgramLog(*unit, log) == NVRTC_SUCCESS)
        ot_fail(FAIL_COMPILE, "NVRTC refused a kernel:\n%s", log);
    ot_free(log);
    return ot_cuda_compiler_ok(result, "nvrtcCompileProgram");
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

static void retire(struct backend_program *program)
{
    struct cuda_device *device = program->device;
    cuda_lock(device);
    program->next = device->retired;
    device->retired = program;
    cuda_unlock(device);
}

static void unload_finished(struct cuda_device *device)
{
    cuda_lock(device);
    struct backend_program *next = device->retired;
    device->retired = NULL;
    cuda_unlock(device);
    for (struct backend_program *program; (program = next);) {
        next = program->next;
        if (!program->last_use || !TRY_CUDA(cuEventQuery, program->last_use->event)) {
            retire(program);
            continue;
        }
        ot_cuda.cuModuleUnload(program->module);
        ot_cuda_fence_release(program->last_use);
        free_program(program);
    }
}

struct backend_program *ot_cuda_build(struct cuda_device *device, const char *source)
{
    unload_finished(device);
    struct backend_program *program = ot_alloc_zeroed(1, sizeof *program);
    if (!program)
        return NULL;
    program->device = device;
    nvrtcProgram unit;
    bool ok = compile(device, source, &unit) && take_image(unit, program);
    if (unit)
        ot_cuda.nvrtcDestroyProgram(&unit);
    if (ok && CUDA(cuModuleLoadData, &program->module, program->image))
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
    if (program->image &&
        TRY_CUDA(cuModuleLoadData, &program->module, memcpy(program->image, binary, bytes)))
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

struct backend_kernel *ot_cuda_kernel_new(struct backend_program *program, const char *name)
{
    struct backend_kernel *kernel = ot_alloc_zeroed(1, sizeof *kernel);
    if (kernel && CUDA(cuModuleGetFunction, &kernel->function, program->module, name)) {
        kernel->device = program->device;
        return kernel;
    }
    ot_free(kernel);
    return NULL;
}

/* The module stays until the work that is queued now has finished, or for good without a fence. */
void ot_cuda_program_release(struct backend_program *program)
{
    struct cuda_device *device = program->device;
    if (ot_cuda_follow_all_queues(device))
        program->last_use = ot_cuda_record_stream(device, device->releases);
    retire(program);
}
