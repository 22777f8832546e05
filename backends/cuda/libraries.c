#include "libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_MAJOR = 12 };

struct cuda_calls ot_cuda;

static int driver_major;
static char why_not[512];

/* Gives the first name that is missing, or null. */
static const char *bind_symbols(void *library, const struct call_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return symbols[i].name;
        memcpy(symbols[i].pointer, (const void *)&address, sizeof address);
    }
    return NULL;
}

static void *open_in(const char *folder, const char *name, const char *version)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%slib%s.so.%s", folder, name, version);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static bool load_up_to(int newest_major, const char *name, const struct call_symbol *symbols,
                       size_t count)
{
    for (int major = newest_major; major >= OLDEST_MAJOR; major--) {
        char version[16];
        snprintf(version, sizeof version, "%d", major);
        void *library = open_in("", name, version);
        if (!library)
            library = open_in(CUDA_LIBDIR "/", name, version);
        if (library && !bind_symbols(library, symbols, count))
            return true;
    }
    return false;
}

bool ot_cuda_load_toolkit_library(const char *name, const struct call_symbol *symbols, size_t count)
{
    return load_up_to(driver_major, name, symbols, count);
}

#define SYMBOL(name) CALL_SYMBOL(ot_cuda, name)

static bool load_driver(void)
{
    static const struct call_symbol symbols[] = {DRIVER_CALLS(SYMBOL)};
    void *library = open_in("", "cuda", "1");
    if (!library) {
        snprintf(why_not, sizeof why_not, "there is no NVIDIA driver (%s)", dlerror());
        return false;
    }
    const char *missing = bind_symbols(library, symbols, COUNT_OF(symbols));
    if (missing) {
        snprintf(why_not, sizeof why_not,
                 "the NVIDIA driver is too old, as it lacks %s: install one for CUDA %d.%d",
                 missing, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
        return false;
    }
    int version = 0;
    CUresult result = ot_cuda.cuInit(0);
    if (result == CUDA_SUCCESS)
        result = ot_cuda.cuDriverGetVersion(&version);
    driver_major = version / 1000;
    const char *cause = NULL;
    if (result == CUDA_ERROR_STUB_LIBRARY)
        cause = "libcuda.so.1 is the toolkit's stub, and no driver";
    else if (result == CUDA_ERROR_NO_DEVICE)
        cause = "it finds no GPU, or CUDA_VISIBLE_DEVICES hides them all";
    else if (result != CUDA_SUCCESS && ot_cuda.cuGetErrorString(result, &cause) != CUDA_SUCCESS)
        cause = "unknown error";
    if (cause)
        snprintf(why_not, sizeof why_not, "the NVIDIA driver does not start: %s (CUDA error %d)",
                 cause, (int)result);
    return !cause;
}

bool ot_cuda_load_compiler(int newest_major)
{
    static const struct call_symbol symbols[] = {COMPILER_CALLS(SYMBOL)};
    int major, minor;
    if (!load_up_to(newest_major, "nvrtc", symbols, COUNT_OF(symbols)) ||
        ot_cuda.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS)
        return false;
    /* NVRTC opens this by its bare name, which finds it off the library path once it is loaded. */
    char version[32];
    snprintf(version, sizeof version, "%d.%d", major, minor);
    if (!open_in("", "nvrtc-builtins", version))
        open_in(CUDA_LIBDIR "/", "nvrtc-builtins", version);
    return true;
}

const char *ot_cuda_compiler_path(void)
{
    void *address;
    Dl_info found;
    memcpy((void *)&address, (const void *)&ot_cuda.nvrtcVersion, sizeof address);
    return dladdr(address, &found) ? found.dli_fname : "";
}

static void load(void)
{
    if (load_driver() && !ot_cuda_load_compiler(driver_major))
        snprintf(why_not, sizeof why_not,
                 "the driver runs CUDA %d, but no NVRTC up to that version is on the library path "
                 "or in %.200s: install libnvrtc.so.%d",
                 driver_major, CUDA_LIBDIR, driver_major);
}

const char *ot_cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *why_not ? why_not : NULL;
}
