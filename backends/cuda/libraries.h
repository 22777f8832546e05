/* NVIDIA's libraries, found at run time. These lists name every call that the back end makes. */
#ifndef OT_BACKENDS_CUDA_LIBRARIES_H
#define OT_BACKENDS_CUDA_LIBRARIES_H

#include "core/text.h"

#include <cuda.h>
#include <nvrtc.h>

#define DRIVER_CALLS(X)               \
    X(cuInit)                         \
    X(cuDriverGetVersion)             \
    X(cuGetErrorName)                 \
    X(cuGetErrorString)               \
    X(cuDeviceGetCount)               \
    X(cuDeviceGet)                    \
    X(cuDeviceGetName)                \
    X(cuDeviceGetAttribute)           \
    X(cuDeviceTotalMem)               \
    X(cuDeviceCanAccessPeer)          \
    X(cuDevicePrimaryCtxRetain)       \
    X(cuDevicePrimaryCtxRelease)      \
    X(cuDevicePrimaryCtxGetState)     \
    X(cuCtxGetCurrent)                \
    X(cuCtxGetDevice)                 \
    X(cuCtxPushCurrent)               \
    X(cuCtxPopCurrent)                \
    X(cuCtxEnablePeerAccess)          \
    X(cuStreamCreateWithPriority)     \
    X(cuStreamGetCtx)                 \
    X(cuStreamDestroy)                \
    X(cuStreamQuery)                  \
    X(cuStreamSynchronize)            \
    X(cuStreamWaitEvent)              \
    X(cuStreamWaitValue32)            \
    X(cuStreamWriteValue32)           \
    X(cuEventCreate)                  \
    X(cuEventRecord)                  \
    X(cuEventQuery)                   \
    X(cuEventSynchronize)             \
    X(cuEventElapsedTime)             \
    X(cuMemPoolCreate)                \
    X(cuMemPoolDestroy)               \
    X(cuMemPoolSetAttribute)          \
    X(cuMemPoolSetAccess)             \
    X(cuMemPoolTrimTo)                \
    X(cuMemAllocFromPoolAsync)        \
    X(cuMemFreeAsync)                 \
    X(cuMemHostAlloc)                 \
    X(cuMemHostGetDevicePointer)      \
    X(cuMemFreeHost)                  \
    X(cuPointerGetAttributes)         \
    X(cuMemcpyHtoDAsync)              \
    X(cuMemcpyDtoHAsync)              \
    X(cuMemcpyPeerAsync)              \
    X(cuLaunchHostFunc)               \
    X(cuModuleLoadData)               \
    X(cuModuleUnload)                 \
    X(cuModuleGetFunction)            \
    X(cuFuncGetAttribute)             \
    X(cuFuncSetAttribute)             \
    X(cuLaunchKernel)                 \
    X(cuGraphCreate)                  \
    X(cuGraphDestroy)                 \
    X(cuGraphAddKernelNode)           \
    X(cuGraphInstantiateWithFlags)    \
    X(cuGraphExecKernelNodeSetParams) \
    X(cuGraphExecDestroy)             \
    X(cuGraphLaunch)

#define COMPILER_CALLS(X)        \
    X(nvrtcVersion)              \
    X(nvrtcGetErrorString)       \
    X(nvrtcGetNumSupportedArchs) \
    X(nvrtcGetSupportedArchs)    \
    X(nvrtcCreateProgram)        \
    X(nvrtcDestroyProgram)       \
    X(nvrtcCompileProgram)       \
    X(nvrtcGetProgramLogSize)    \
    X(nvrtcGetProgramLog)        \
    X(nvrtcGetCUBINSize)         \
    X(nvrtcGetCUBIN)             \
    X(nvrtcGetPTXSize)           \
    X(nvrtcGetPTX)

#define BLAS_CALLS(X)             \
    X(cublasCreate)               \
    X(cublasSetStream)            \
    X(cublasSetMathMode)          \
    X(cublasGemmStridedBatchedEx) \
    X(cublasGetStatusString)      \
    X(cublasSgemmStridedBatched)  \
    X(cublasDgemmStridedBatched)

/* The headers rename calls by macro (cuMemcpyHtoDAsync_v2), and the plain name is an older ABI.
 * So a name is expanded before it becomes a member or a string. */
#define CALL_MEMBER(name) __typeof__(name) *(name);
#define QUOTED(name) #name
#define CALL_SYMBOL(table, name) {QUOTED(name), (void *)&(table).name},

struct call_symbol {
    const char *name;
    void *pointer;
};

extern struct cuda_calls {
    DRIVER_CALLS(CALL_MEMBER)
    COMPILER_CALLS(CALL_MEMBER)
} ot_cuda;

/* Loads and starts the driver and NVRTC, once. Sets no error. Gives null, or why it cannot. */
const char *ot_cuda_load(void);
/* Loads NVRTC alone, up to that major version, for a program that needs no driver. */
bool ot_cuda_load_compiler(int newest_major);
const char *ot_cuda_compiler_path(void);
/* Loads the newest lib<name> that the driver can run. Sets no error. */
bool ot_cuda_load_toolkit_library(const char *name, const struct call_symbol *symbols,
                                  size_t count);

/* In compiler.c. The architecture is such as "sm_90", and the option may be null. The caller
 * destroys the unit unless it is null, after a failure too. */
nvrtcResult ot_cuda_compile(const char *source, const char *architecture, const char *extra_option,
                            nvrtcProgram *unit);

#endif
