/* Finds, describes and opens CUDA devices. */
#include "cuda_backend.h"

#include <stdio.h>

/* Every driver and architecture takes this much. */
enum { PARAMETER_BYTES = 4096 };

struct survey {
    CUdevice id;
    int architecture, multiprocessors, has_pools, max_shared_bytes;
    int compiled_for; /* the newest up to its own that NVRTC knows, or 0 */
};

int ot_cuda_count_devices(struct text *why_none)
{
    const char *why_not = ot_cuda_load();
    int count = 0;
    if (why_not || !TRY_CUDA(cuDeviceGetCount, &count) || count == 0) {
        ot_text_add(why_none, why_not ? why_not : "the NVIDIA driver finds no GPU");
        return 0;
    }
    return count;
}

static bool choose_architecture(struct survey *survey)
{
    int count = 0;
    if (!NVRTC(nvrtcGetNumSupportedArchs, &count))
        return false;
    int *known = ot_alloc_zeroed((size_t)count + 1, sizeof *known);
    bool ok = known && NVRTC(nvrtcGetSupportedArchs, known);
    for (int i = 0; ok && i < count; i++)
        if (known[i] <= survey->architecture && known[i] > survey->compiled_for)
            survey->compiled_for = known[i];
    ot_free(known);
    return ok;
}

#define ASK(what, answer) \
    CUDA(cuDeviceGetAttribute, &(answer), CU_DEVICE_ATTRIBUTE_##what, survey->id)

static bool describe(int ordinal, struct survey *survey, struct device_info *info)
{
    int major = 0, minor = 0, compiler_major = 0, compiler_minor = 0;
    size_t memory = 0;
    if (!CUDA(cuDeviceGet, &survey->id, ordinal) || !ASK(COMPUTE_CAPABILITY_MAJOR, major) ||
        !ASK(COMPUTE_CAPABILITY_MINOR, minor) ||
        !ASK(MULTIPROCESSOR_COUNT, survey->multiprocessors) ||
        !ASK(MEMORY_POOLS_SUPPORTED, survey->has_pools) ||
        !ASK(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, survey->max_shared_bytes) ||
        !CUDA(cuDeviceTotalMem, &memory, survey->id) ||
        !CUDA(cuDeviceGetName, info->model, (int)sizeof info->model, survey->id))
        return false;
    survey->architecture = 10 * major + minor;
    if (!choose_architecture(survey) || !NVRTC(nvrtcVersion, &compiler_major, &compiler_minor))
        return false;
    snprintf(info->fingerprint, sizeof info->fingerprint, "cuda %s sm_%d nvrtc %d.%d", info->model,
             survey->architecture, compiler_major, compiler_minor);
    /* One that cannot be opened yields to every other device. */
    bool is_usable = survey->compiled_for && survey->has_pools;
    info->merit = is_usable ? MERIT_NATIVE_GPU + survey->multiprocessors : MERIT_CPU - 1;
    info->memory_bytes = (int64_t)memory;
    return true;
}

bool ot_cuda_describe(int ordinal, struct device_info *info)
{
    return describe(ordinal, &(struct survey){0}, info);
}

static bool check_usable(const struct survey *survey, const char *model)
{
    if (!survey->compiled_for)
        return ot_fail_with_hint(FAIL_NO_DEVICE, "install an older NVRTC, or use OpenCL",
                                 "%s is sm_%d, which this NVRTC no longer compiles for", model,
                                 survey->architecture);
    return survey->has_pools || ot_fail_with_hint(FAIL_NO_DEVICE, "use this device through OpenCL",
                                                  "%s has no stream-ordered memory pools", model);
}

/* Without the program's own, it is the primary one, which the CUDA runtime uses too. */
static bool open_context(struct cuda_device *device)
{
    bool is_primary = !device->context;
    if (is_primary && !CUDA(cuDevicePrimaryCtxRetain, &device->context, device->id))
        return false;
    bool ok = CUDA(cuCtxPushCurrent, device->context);
    if (ok) {
        CUcontext popped;
        ok = ot_cuda_open_memory(device);
        ot_cuda.cuCtxPopCurrent(&popped);
    }
    if (!ok && is_primary)
        ot_cuda.cuDevicePrimaryCtxRelease(device->id);
    return ok;
}

struct device *ot_cuda_open_native(const struct native_home *home)
{
    struct survey survey = {0};
    struct cuda_device *device = ot_alloc_zeroed(1, sizeof *device);
    if (!device)
        return NULL;
    bool ok = describe(home->ordinal, &survey, &device->base.info) &&
              check_usable(&survey, device->base.info.model);
    device->id = survey.id;
    device->context = home->context;
    device->outside.device = device;
    pthread_mutex_init(&device->lock, NULL);
    if (!ok || !open_context(device)) {
        ot_free(device);
        return NULL;
    }
    device->base.home = (struct native_home){.context = device->context, .ordinal = home->ordinal};
    device->architecture = survey.compiled_for;
    device->compiles_to_ptx = survey.compiled_for != survey.architecture;
    device->max_shared_bytes = survey.max_shared_bytes;
    struct target *target = &device->base.target;
    *target = ot_typical_target(DIALECT_CUDA);
    target->compute_units = survey.multiprocessors;
    target->parameter_bytes = PARAMETER_BYTES;
    target->largest_buffer = device->base.info.memory_bytes;
#ifdef HAVE_CUBLAS
    target->load_library_matmul = ot_cuda_load_blas;
    target->library_dtypes = 1U << OPTRACE_F32 | 1U << OPTRACE_F64 | 1U << OPTRACE_F16 |
                             (survey.architecture >= 80 ? 1U << OPTRACE_BF16 : 0);
#endif
    return &device->base;
}

struct device *ot_cuda_open(int ordinal)
{
    return ot_cuda_open_native(&(struct native_home){.ordinal = ordinal});
}
