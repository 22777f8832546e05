/* Modules, and launches of their kernels. */
#include "standin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024, MAX_PARAMETER_BYTES = 4096, SLOT = 16 };

struct CUmod_st {
    struct object object;
    void *library;
    unsigned pending_calls;
};

struct CUfunc_st {
    struct object object;
    CUmodule module;
    const struct standin_kernel *kernel;
    int max_dynamic_bytes;
};

struct call {
    CUfunction function;
    struct standin_extent blocks, threads;
    unsigned shared_bytes;
    size_t bytes; /* of all of it */
    struct allocation **held;
    _Alignas(SLOT) unsigned char arguments[];
};

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    char kind[16];
    int length = 0;
    ENTER(NEED_CONTEXT);
    if (sscanf(image, IMAGE_HEADER "%15[a-z]_%n", kind, &length) != 1 || !length)
        return CUDA_ERROR_INVALID_IMAGE;
    char *source;
    long architecture = strtol((const char *)image + length, &source, 10);
    bool runs = architecture <= standin.architecture &&
                (strcmp(kind, "compute") == 0 || architecture / 10 == standin.architecture / 10);
    REQUIRE(runs, NO_BINARY_FOR_GPU, "the image is for another architecture");
    standin_pass_gates();
    void *library = standin_load_source(source + 1);
    REQUIRE(library, INVALID_IMAGE, "the image does not load");
    *module = standin_new(MODULE, sizeof **module);
    (*module)->library = library;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hmod, MODULE);
    REQUIRE(!hmod->pending_calls, INVALID_VALUE, "its kernels have not finished");
    hmod->object.kind = DEAD;
    standin.tallies[TALLY_MODULES_UNLOADED]++;
    dlclose(hmod->library);
    return CUDA_SUCCESS;
}

/* It is exact for a module of one kernel, as a user's is. The shim has one word of its own. */
static int static_shared_bytes(const struct standin_kernel *kernel)
{
    return (int)(kernel->shared_end - kernel->shared_start) - (int)sizeof(long);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hmod, MODULE);
    char symbol[256];
    snprintf(symbol, sizeof symbol, "standin_kernel_%s", name);
    const struct standin_kernel *kernel = dlsym(hmod->library, symbol);
    if (!kernel)
        return CUDA_ERROR_NOT_FOUND;
    *hfunc = standin_new(FUNCTION, sizeof **hfunc);
    (*hfunc)->module = hmod;
    (*hfunc)->kernel = kernel;
    (*hfunc)->max_dynamic_bytes = MAX_SHARED_BYTES - static_shared_bytes(kernel);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hfunc, FUNCTION);
    REQUIRE(attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, INVALID_VALUE, "it is not modelled");
    *pi = static_shared_bytes(hfunc->kernel);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hfunc, FUNCTION);
    REQUIRE(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE,
            "it is not modelled");
    REQUIRE(value <= STANDIN_MAX_OPT_IN_BYTES - static_shared_bytes(hfunc->kernel), INVALID_VALUE,
            "a block cannot have that much shared memory");
    hfunc->max_dynamic_bytes = value;
    return CUDA_SUCCESS;
}

static size_t slot_bytes(const struct standin_parameter *parameter)
{
    return ((size_t)parameter->bytes + SLOT - 1) / SLOT * SLOT;
}

static bool fits(struct standin_extent extent, unsigned x, unsigned y, unsigned z)
{
    return extent.x && extent.y && extent.z && extent.x <= x && extent.y <= y && extent.z <= z;
}

CUresult standin_call_new(const CUDA_KERNEL_NODE_PARAMS *parameters, struct call **call)
{
    CUfunction function = parameters->func;
    REQUIRE_LIVE(function, FUNCTION);
    REQUIRE_LIVE(function->module, MODULE);
    const struct standin_kernel *kernel = function->kernel;
    struct standin_extent blocks = {parameters->gridDimX, parameters->gridDimY,
                                    parameters->gridDimZ};
    struct standin_extent threads = {parameters->blockDimX, parameters->blockDimY,
                                     parameters->blockDimZ};
    REQUIRE(fits(blocks, INT32_MAX, UINT16_MAX, UINT16_MAX) &&
                fits(threads, MAX_THREADS, MAX_THREADS, 64) &&
                threads.x * threads.y * threads.z <= MAX_THREADS,
            INVALID_VALUE, "the grid or the block is empty or too large");
    REQUIRE(!parameters->sharedMemBytes ||
                (int64_t)parameters->sharedMemBytes <= function->max_dynamic_bytes,
            INVALID_VALUE, "the function has not been allowed that much shared memory");
    REQUIRE(!parameters->extra, INVALID_VALUE, "only plain launches are modelled");
    REQUIRE(parameters->kernelParams || !kernel->parameter_count, INVALID_VALUE, "no arguments");
    size_t bytes = sizeof **call, parameter_bytes = 0;
    for (unsigned i = 0; i < kernel->parameter_count; i++) {
        bytes += slot_bytes(&kernel->parameters[i]);
        parameter_bytes += kernel->parameters[i].bytes;
    }
    REQUIRE(parameter_bytes <= MAX_PARAMETER_BYTES, INVALID_VALUE, "the arguments pass 4 KiB");
    *call = standin_alloc(bytes);
    **call = (struct call){function, blocks, threads, parameters->sharedMemBytes, bytes, NULL};
    unsigned char *slot = (*call)->arguments;
    for (unsigned i = 0; i < kernel->parameter_count; slot += slot_bytes(&kernel->parameters[i++]))
        memcpy(slot, parameters->kernelParams[i], kernel->parameters[i].bytes);
    return CUDA_SUCCESS;
}

struct call *standin_call_copy(const struct call *call)
{
    return memcpy(standin_alloc(call->bytes), call, call->bytes);
}

void standin_call_arm(struct call *call)
{
    if (!standin_is(call->function->module, MODULE)) {
        standin_fault("a graph's kernel has been unloaded");
        return;
    }
    const struct standin_kernel *kernel = call->function->kernel;
    call->function->module->pending_calls++;
    call->held = standin_alloc(kernel->parameter_count * sizeof *call->held);
    unsigned char *slot = call->arguments;
    for (unsigned i = 0; i < kernel->parameter_count;
         slot += slot_bytes(&kernel->parameters[i++])) {
        if (!kernel->parameters[i].is_pointer)
            continue;
        CUdeviceptr address;
        memcpy(&address, slot, sizeof address);
        call->held[i] = standin_hold(address, 1);
        if (!call->held[i])
            standin_fault("a kernel's argument points to no live device memory");
    }
}

void standin_call_run(struct call *call)
{
    const struct standin_kernel *kernel = call->function->kernel;
    void **arguments = standin_alloc(kernel->parameter_count * sizeof *arguments);
    unsigned char *slot = call->arguments;
    for (unsigned i = 0; i < kernel->parameter_count;
         slot += slot_bytes(&kernel->parameters[i++])) {
        arguments[i] = slot;
        if (call->held[i])
            standin_may_use(call->held[i]);
    }
    if (!standin.drops_kernels)
        standin_run_grid(kernel, arguments, call->blocks, call->threads, call->shared_bytes);
    for (unsigned i = 0; i < kernel->parameter_count; i++)
        if (call->held[i])
            standin_let_go(call->held[i]);
    call->function->module->pending_calls--;
    free((void *)arguments);
    free((void *)call->held);
    free(call);
}

struct launch {
    struct command command;
    struct call *call;
};

static enum progress run_launch(struct command *command)
{
    standin_call_run(((struct launch *)command)->call);
    return FINISHED;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_STREAM(hStream);
    CUDA_KERNEL_NODE_PARAMS parameters = {
        f,         gridDimX,       gridDimY,     gridDimZ, blockDimX, blockDimY,
        blockDimZ, sharedMemBytes, kernelParams, extra,    NULL,      NULL};
    struct call *call = NULL;
    CUresult result = standin_call_new(&parameters, &call);
    if (!call)
        return result;
    struct launch *launch = standin_alloc(sizeof *launch);
    *launch = (struct launch){{.run = run_launch}, call};
    standin_call_arm(call);
    standin.tallies[TALLY_KERNEL_LAUNCHES]++;
    standin_enqueue(hStream, &launch->command);
    return CUDA_SUCCESS;
}
