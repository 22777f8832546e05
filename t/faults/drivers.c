/* Stands between the back ends and their drivers, so that the back ends' own handling of errors is
 * tested too. A single fault is a lack of memory, and one that stays is a broken device.
 *
 * Every argument of these drivers is a number or a pointer, and travels in one machine word. So one
 * list of words serves for all their calls: a callee ignores those that it has no use for. */
#include "faults/injection.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

typedef intptr_t word;
#define WORDS \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l
#define PASSED a, b, c, d, e, f, g, h, i, j, k, l
typedef word driver_call(WORDS);

static _Atomic int64_t object_count;

int64_t driver_objects(void)
{
    return object_count;
}

static bool has(const char *name, const char *part)
{
    return strstr(name, part) != NULL;
}

/* Nothing could be done about a failure to give something back, or to describe a failure. */
static bool can_fail(const char *name)
{
    static const char *const parts[] = {"Release", "Retain", "Destroy",  "Free",
                                        "Unload",  "Pop",    "GetError", "UserEventStatus"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (has(name, parts[i]))
            return false;
    return true;
}

#ifdef HAVE_OPENCL
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

/* The name, and the place among its arguments of the status if it gives a pointer, or else of the
 * event if it makes one. */
#define OPENCL_CALLS(X)                      \
    X(clBuildProgram, 0)                     \
    X(clCreateBuffer, 4)                     \
    X(clCreateCommandQueue, 3)               \
    X(clCreateCommandQueueWithProperties, 3) \
    X(clCreateContext, 5)                    \
    X(clCreateKernel, 2)                     \
    X(clCreateProgramWithBinary, 6)          \
    X(clCreateProgramWithSource, 4)          \
    X(clCreateUserEvent, 1)                  \
    X(clEnqueueBarrierWithWaitList, 3)       \
    X(clEnqueueMapBuffer, 9)                 \
    X(clEnqueueMarkerWithWaitList, 3)        \
    X(clEnqueueNDRangeKernel, 8)             \
    X(clEnqueueReadBuffer, 8)                \
    X(clEnqueueWriteBuffer, 8)               \
    X(clFinish, 0)                           \
    X(clFlush, 0)                            \
    X(clGetCommandQueueInfo, 0)              \
    X(clGetContextInfo, 0)                   \
    X(clGetDeviceIDs, 0)                     \
    X(clGetDeviceInfo, 0)                    \
    X(clGetEventInfo, 0)                     \
    X(clGetEventProfilingInfo, 0)            \
    X(clGetMemObjectInfo, 0)                 \
    X(clGetPlatformIDs, 0)                   \
    X(clGetProgramBuildInfo, 0)              \
    X(clGetProgramInfo, 0)                   \
    X(clReleaseCommandQueue, 0)              \
    X(clReleaseContext, 0)                   \
    X(clReleaseEvent, 0)                     \
    X(clReleaseKernel, 0)                    \
    X(clReleaseMemObject, 0)                 \
    X(clReleaseProgram, 0)                   \
    X(clRetainCommandQueue, 0)               \
    X(clRetainContext, 0)                    \
    X(clRetainEvent, 0)                      \
    X(clRetainMemObject, 0)                  \
    X(clSetEventCallback, 0)                 \
    X(clSetKernelArg, 0)                     \
    X(clSetMemObjectDestructorCallback, 0)   \
    X(clWaitForEvents, 0)

static word call_opencl(const char *name, driver_call *real, const word *output, WORDS)
{
    bool gives_object = has(name, "Create"), gives_address = has(name, "Map");
    if (can_fail(name) && must_fail(DRIVER, name)) {
        /* A broken device does no more work, so it cannot write to the host after a wait. */
        if (fault_stays() && (has(name, "clWait") || has(name, "clFinish")))
            real(PASSED);
        cl_int status = fault_stays() ? CL_OUT_OF_RESOURCES : CL_MEM_OBJECT_ALLOCATION_FAILURE;
        if ((gives_object || gives_address) && *output)
            **(cl_int *const *)output = status;
        return gives_object || gives_address ? 0 : status;
    }
    word result = real(PASSED);
    if (gives_object)
        object_count += result != 0;
    else if (!gives_address && (cl_int)result == CL_SUCCESS)
        object_count +=
            has(name, "Retain") + (has(name, "Enqueue") && *output) - has(name, "Release");
    return result;
}

/* A definition in the program hides the ICD loader's. */
#define X(name, output_at)                                                \
    word own_##name(WORDS) __asm__(#name);                                \
    word own_##name(WORDS)                                                \
    {                                                                     \
        return call_opencl(#name, (driver_call *)dlsym(RTLD_NEXT, #name), \
                           &((word[]){PASSED})[output_at], PASSED);       \
    }
OPENCL_CALLS(X)
#undef X
#endif

#ifdef HAVE_CUDA
#include "../../backends/cuda/libraries.h"

static struct cuda_calls real_cuda;

static word call_cuda(const char *name, driver_call *real, WORDS)
{
    if (!can_fail(name) || !must_fail(DRIVER, name))
        return real(PASSED);
    if (has(name, "nvrtc"))
        return fault_stays() ? NVRTC_ERROR_INTERNAL_ERROR : NVRTC_ERROR_OUT_OF_MEMORY;
    return fault_stays() ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY;
}

#define X(name)                                                                         \
    static word own_##name(WORDS)                                                       \
    {                                                                                   \
        return call_cuda(#name, (driver_call *)(void (*)(void))real_cuda.name, PASSED); \
    }
DRIVER_CALLS(X)
COMPILER_CALLS(X)
#undef X

void intercept_drivers(void)
{
    if (real_cuda.cuInit || ot_cuda_load())
        return;
    real_cuda = ot_cuda;
#define X(name) ot_cuda.name = (__typeof__(ot_cuda.name))(void (*)(void))own_##name;
    DRIVER_CALLS(X)
    COMPILER_CALLS(X)
#undef X
}
#else
void intercept_drivers(void)
{
}
#endif
