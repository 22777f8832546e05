/* Start-up, devices, contexts, and errors. */
#include "standin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST_STACK = 16, MAX_CONTEXTS = 64, EXIT_REFUSED = 99 };

struct standin standin;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_initialised;
static uint64_t random_state;
static struct object *objects;
static struct CUctx_st contexts[MAX_CONTEXTS]; /* the primary ones come first */
static int context_count = MAX_DEVICES;
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int stack_depth;

CUcontext standin_context(void)
{
    return stack_depth ? stack[stack_depth - 1] : NULL;
}

void standin_lock(void)
{
    pthread_mutex_lock(&lock);
}

void standin_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void standin_yield(void)
{
    standin_unlock();
    usleep(20);
    standin_lock();
}

CUresult standin_refuse(CUresult result, const char *call, const char *why)
{
    fprintf(stderr, "stand-in: %s: %s\n", call, why);
    standin.tallies[TALLY_REFUSALS]++;
    return result;
}

void standin_fault(const char *what)
{
    if (!standin.sticky)
        standin.sticky = standin_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "on the device", what);
}

CUresult standin_enter(enum need need, const char *call)
{
    standin_lock();
    if (!is_initialised)
        return standin_refuse(CUDA_ERROR_NOT_INITIALIZED, call, "cuInit has not been called");
    if (need == NEED_INIT)
        return CUDA_SUCCESS;
    if (!stack_depth || !standin_context()->references)
        return standin_refuse(CUDA_ERROR_INVALID_CONTEXT, call, "no context is current");
    while (standin_context()->is_held)
        standin_yield();
    return standin.sticky;
}

void standin_leave(const CUresult *entered)
{
    (void)entered;
    standin_unlock();
}

uint32_t standin_random(uint32_t below)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((random_state >> 32) * below >> 32);
}

void *standin_alloc(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

void *standin_new(enum kind kind, size_t bytes)
{
    struct object *object = standin_alloc(bytes);
    *object = (struct object){kind, standin_context(), objects};
    return objects = object;
}

int64_t standin_take(enum standin_tally tally)
{
    standin_lock();
    int64_t count = standin.tallies[tally];
    standin.tallies[tally] = 0;
    standin_unlock();
    return count;
}

void standin_break_context(void)
{
    standin_lock();
    standin.sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    standin_unlock();
}

void standin_skip_time(double milliseconds)
{
    standin_lock();
    standin.skipped_ms += milliseconds;
    standin_unlock();
}

/* A caller may ignore the result of a call that frees something. */
__attribute__((destructor)) static void report_refusals(void)
{
    if (standin.tallies[TALLY_REFUSALS]) {
        fflush(stdout);
        _exit(EXIT_REFUSED);
    }
}

unsigned long standin_setting(const char *name, unsigned long otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoul(text, NULL, 10) : otherwise;
}

CUresult cuInit(unsigned Flags)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *drop = getenv("STANDIN_CUDA_DROP");
    if (Flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (visible && !*visible)
        return CUDA_ERROR_NO_DEVICE;
    standin_lock();
    if (!is_initialised) {
        random_state = standin_setting("STANDIN_CUDA_SEED", 1);
        standin.device_count =
            (int)(standin_setting("STANDIN_CUDA_DEVICES", 1) % (MAX_DEVICES + 1));
        standin.architecture = (int)standin_setting("STANDIN_CUDA_ARCH", 90);
        standin.memory_bytes = standin_setting("STANDIN_CUDA_MEMORY", 4096) << 20;
        standin.stream_depth = standin_setting("STANDIN_CUDA_DEPTH", 0);
        standin.hardware_queues = standin_setting("STANDIN_CUDA_QUEUES", 0);
        standin.has_peers = standin_setting("STANDIN_CUDA_PEERS", 1);
        standin.locks_context = standin_setting("STANDIN_CUDA_CONTEXT_LOCK", 0);
        standin.drops_waits = drop && strcmp(drop, "waits") == 0;
        standin.drops_kernels = drop && strcmp(drop, "kernels") == 0;
        standin.drops_barriers = drop && strcmp(drop, "barriers") == 0;
    }
    is_initialised = true;
    standin_unlock();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
#define NAMED(name) \
    {               \
        name, #name \
    }
    static const struct {
        CUresult error;
        const char *name;
    } names[] = {NAMED(CUDA_ERROR_INVALID_VALUE), NAMED(CUDA_ERROR_OUT_OF_MEMORY),
                 NAMED(CUDA_ERROR_INVALID_CONTEXT), NAMED(CUDA_ERROR_INVALID_HANDLE),
                 NAMED(CUDA_ERROR_ILLEGAL_ADDRESS)};
    *pStr = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].error == error)
            *pStr = names[i].name;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "a bad address" : "the stand-in refused it";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEED_INIT);
    *count = standin.device_count;
    return CUDA_SUCCESS;
}

#define ENTER_WITH_DEVICE(device)                                             \
    ENTER(NEED_INIT);                                                         \
    REQUIRE((device) >= 0 && (device) < standin.device_count, INVALID_DEVICE, \
            "there is no such device")

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_WITH_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    ENTER_WITH_DEVICE(dev);
    snprintf(name, (size_t)len, "stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    ENTER_WITH_DEVICE(dev);
    *bytes = standin.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    ENTER_WITH_DEVICE(dev);
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *pi = standin.architecture / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *pi = standin.architecture % 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *pi = 8;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *pi = STANDIN_MAX_OPT_IN_BYTES;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
        *pi = 1;
        return CUDA_SUCCESS;
    default:
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, __func__, "the attribute is not modelled");
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    ENTER_WITH_DEVICE(dev);
    contexts[dev].references++;
    contexts[dev].device = dev;
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    ENTER_WITH_DEVICE(dev);
    REQUIRE(contexts[dev].references, INVALID_CONTEXT, "the context has not been retained");
    contexts[dev].references--;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    ENTER_WITH_DEVICE(dev);
    *flags = 0;
    *active = contexts[dev].references > 0;
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
    bool is_live = false;
    for (int i = 0; i < context_count; i++)
        is_live |= context == &contexts[i] && contexts[i].references;
    REQUIRE(is_live, INVALID_CONTEXT, "that is no live context");
    REQUIRE(stack_depth < DEEPEST_STACK, INVALID_VALUE, "contexts are pushed and not popped");
    stack[stack_depth++] = context;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned flags,
                     CUdevice dev)
{
    (void)ctxCreateParams;
#else
CUresult cuCtxCreate(CUcontext *pctx, unsigned flags, CUdevice dev)
{
#endif
    ENTER_WITH_DEVICE(dev);
    REQUIRE(!flags, INVALID_VALUE, "no flag is modelled");
    if (context_count == MAX_CONTEXTS)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pctx = &contexts[context_count++];
    **pctx = (struct CUctx_st){.references = 1, .device = dev};
    return push(*pctx);
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    ENTER(NEED_INIT);
    return push(ctx);
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    ENTER(NEED_INIT);
    REQUIRE(stack_depth, INVALID_CONTEXT, "no context is current");
    if (pctx)
        *pctx = standin_context();
    stack_depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    ENTER(NEED_INIT);
    *pctx = standin_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEED_CONTEXT);
    *device = standin_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev)
{
    ENTER_WITH_DEVICE(dev);
    *canAccessPeer = standin.has_peers && dev != peerDev;
    return CUDA_SUCCESS;
}

bool standin_reaches(CUcontext context, CUcontext peer)
{
    return context->peers >> (peer - contexts) & 1;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
    ENTER(NEED_CONTEXT);
    CUcontext context = standin_context();
    REQUIRE(!Flags, INVALID_VALUE, "bad flags");
    REQUIRE(standin.has_peers && peerContext->device != context->device, PEER_ACCESS_UNSUPPORTED,
            "the devices are no peers");
    if (standin_reaches(context, peerContext))
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    context->peers |= (uint64_t)1 << (peerContext - contexts);
    return CUDA_SUCCESS;
}
