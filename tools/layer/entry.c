/* The functions that the ICD loader calls, and the layer's lock. */
#include "layer.h"

#include "channel.h"
#include "host_memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct layer ot_layer;
_Thread_local unsigned ot_layer_callbacks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void ot_layer_lock(void)
{
    ot_guard_pause();
    pthread_mutex_lock(&lock);
}

void ot_layer_unlock(void)
{
    if (ot_failed() && !ot_layer.has_stopped) {
        ot_layer.has_stopped = true;
        ot_channel_tell(CHANNEL_FAILURE, "the layer stopped checking: %s", ot_error_cause());
    }
    while (ot_layer.spent_events.count) {
        cl_event event = ot_layer.spent_events.items[--ot_layer.spent_events.count];
        pthread_mutex_unlock(&lock);
        ot_layer.next.clReleaseEvent(event);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
    ot_guard_resume();
}

static void lock_before_fork(void)
{
    ot_layer_lock();
    ot_spans_lock();
}

static void unlock_after_fork(void)
{
    ot_spans_unlock();
    pthread_mutex_unlock(&lock);
    ot_guard_resume();
}

void ot_layer_doubt(const char *cause)
{
    if (!ot_layer.has_doubt)
        ot_channel_tell(CHANNEL_NOTE,
                        "the program %s, which may order commands unseen: from there on, races "
                        "are only warnings",
                        cause);
    ot_layer.has_doubt = true;
}

static void *note_extension(const char *name, void *address)
{
    if (address && strstr(name, "Enqueue")) {
        char cause[PLACE_BYTES];
        snprintf(cause, sizeof cause, "fetched the extension function %s", name);
        ot_layer_lock();
        ot_layer_doubt(cause);
        ot_layer_unlock();
    }
    return address;
}

static void *CL_API_CALL get_extension(const char *name)
{
    return note_extension(name, ot_layer.next.clGetExtensionFunctionAddress(name));
}

static void *CL_API_CALL get_platform_extension(cl_platform_id platform, const char *name)
{
    return note_extension(name,
                          ot_layer.next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

/* A copy, because the program may change its environment. */
static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? ot_duplicate_string(value) : NULL;
}

CL_API_ENTRY cl_int CL_API_CALL clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                                               void *param_value, size_t *param_value_size_ret)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof version))
        return CL_INVALID_VALUE;
    if (param_value)
        memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret)
        *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

/* The layer has one table to call, so it can serve only one loader. */
static bool is_first_loader(const void *address_in_it)
{
    static const void *first;
    Dl_info loader = {0};
    dladdr(address_in_it, &loader);
    if (!ot_layer.folder) {
        first = loader.dli_fbase;
        return true;
    }
    if (loader.dli_fbase != first)
        ot_channel_tell(CHANNEL_FAILURE,
                        "the calls through a second ICD loader, %s, were not checked",
                        loader.dli_fname ? loader.dli_fname : "in the program");
    return false;
}

static cl_int initialise(const void *loader, cl_uint num_entries,
                         const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
                         const cl_icd_dispatch **layer_dispatch_ret)
{
    static cl_icd_dispatch table;
    const cl_uint known = sizeof table / sizeof table.clFinish;
    if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret || !is_first_loader(loader))
        return CL_INVALID_VALUE;
    ot_layer.folder = setting(CHANNEL_FOLDER);
    if (!ot_layer.folder) {
        ot_warn("the layer checks nothing by itself: use 'optrace check -- PROGRAM'");
        return CL_INVALID_VALUE;
    }
    ot_layer.recording = setting(CHANNEL_RECORDING);
    ot_layer.timeline = setting(CHANNEL_TIMELINE);
    ot_layer.repairs = getenv(CHANNEL_REPAIR) != NULL;
    ot_layer.lists_all = getenv(CHANNEL_LIST_ALL) != NULL;
    *num_entries_ret = num_entries < known ? num_entries : known;
    memcpy(&ot_layer.next, target_dispatch, *num_entries_ret * sizeof table.clFinish);
    ot_sites_start();
    pthread_atfork(lock_before_fork, unlock_after_fork, unlock_after_fork);
    ot_host_start(!getenv(CHANNEL_NO_GUARD));

    table.clGetExtensionFunctionAddress = get_extension;
    table.clGetExtensionFunctionAddressForPlatform = get_platform_extension;
    ot_hook_events(&table);
    ot_hook_images(&table);
    ot_hook_kernels(&table);
    ot_hook_memory(&table);
    ot_hook_queues(&table);
    ot_hook_svm(&table);
    ot_hook_transfers(&table);
    *layer_dispatch_ret = &table;
    ot_channel_tell(CHANNEL_LOADED, "%d", (int)getpid());
    return CL_SUCCESS;
}

CL_API_ENTRY cl_int CL_API_CALL clInitLayer(cl_uint num_entries,
                                            const cl_icd_dispatch *target_dispatch,
                                            cl_uint *num_entries_ret,
                                            const cl_icd_dispatch **layer_dispatch_ret)
{
    return initialise(__builtin_return_address(0), num_entries, target_dispatch, num_entries_ret,
                      layer_dispatch_ret);
}

/* ocl-icd 2.3.5 calls only this form. No property is defined that the layer could act on. */
CL_API_ENTRY cl_int CL_API_CALL clInitLayerWithProperties(
    cl_uint num_entries, const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
    const cl_icd_dispatch **layer_dispatch_ret, const cl_ulong *properties)
{
    (void)properties;
    return initialise(__builtin_return_address(0), num_entries, target_dispatch, num_entries_ret,
                      layer_dispatch_ret);
}

/* Its partner. The layer is never unloaded, and the command has all its findings by now. */
CL_API_ENTRY cl_int CL_API_CALL clDeinitLayer(void)
{
    return CL_SUCCESS;
}
