#include "runtime/runtime.h"

#include "core/fork.h"
#include "core/settings.h"
#include "runtime/race_report.h"
#include "runtime/stream.h"

#include <stdio.h>
#include <string.h>

struct runtime ot_default_runtime = {.main_stream = &ot_main_stream,
                                     .side_lock = PTHREAD_MUTEX_INITIALIZER};

/* The lock guards adding, choosing and opening. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct runtime *runtimes[MAX_DEVICES] = {&ot_default_runtime};
atomic_uint ot_runtime_count = 1;

struct runtime *ot_runtime_at(uint32_t number)
{
    return number < ot_runtime_count ? runtimes[number] : NULL;
}

static bool identify_default(void)
{
    struct device_choice best = {0};
    if (!ot_default_runtime.backend && ot_choose_device(&best)) {
        ot_default_runtime.backend = best.backend;
        ot_default_runtime.ordinal = best.ordinal;
        ot_write_device_id(&best, ot_default_runtime.id);
    }
    return ot_default_runtime.backend;
}

const char *ot_runtime_id(struct runtime *runtime)
{
    if (runtime != &ot_default_runtime || runtime->device)
        return runtime->id;
    pthread_mutex_lock(&lock);
    bool is_known = identify_default();
    pthread_mutex_unlock(&lock);
    return is_known ? runtime->id : NULL;
}

static struct runtime *add_runtime(const struct backend *backend, int ordinal, const char *id)
{
    if (ot_runtime_count == MAX_DEVICES) {
        ot_fail(FAIL_LIMIT, "the limit of %d devices is reached", MAX_DEVICES);
        return NULL;
    }
    struct runtime *runtime = ot_alloc_zeroed(1, sizeof *runtime);
    struct stream *main_stream = runtime ? ot_stream_new(runtime, 0) : NULL;
    if (!main_stream) {
        ot_free(runtime);
        return NULL;
    }
    runtime->backend = backend;
    runtime->ordinal = ordinal;
    runtime->number = ot_runtime_count;
    runtime->main_stream = main_stream;
    pthread_mutex_init(&runtime->side_lock, NULL);
    snprintf(runtime->id, sizeof runtime->id, "%s", id);
    snprintf(main_stream->name, sizeof main_stream->name, "main of %s", id);
    runtimes[runtime->number] = runtime;
    ot_runtime_count++;
    return runtime;
}

static struct runtime *known_runtime(const char *id)
{
    for (uint32_t i = 0; i < ot_runtime_count; i++)
        if (runtimes[i]->backend && strcmp(runtimes[i]->id, id) == 0)
            return runtimes[i];
    return NULL;
}

static struct runtime *find_runtime(const char *id, bool must_exist)
{
    /* The default device has one runtime, under whichever name it is asked for. */
    if (!identify_default()) {
        if (must_exist || ot_call.status != OPTRACE_ERROR_NO_DEVICE)
            return NULL;
        ot_clear_error();
    }
    struct runtime *runtime = known_runtime(id);
    if (runtime && (runtime->device || !must_exist))
        return runtime;
    struct device_choice choice;
    if (!ot_resolve_device(id, must_exist, &choice))
        return NULL;
    char full_id[DEVICE_ID_BYTES];
    ot_write_device_id(&choice, full_id);
    runtime = known_runtime(full_id);
    return runtime ? runtime : add_runtime(choice.backend, choice.ordinal, full_id);
}

struct runtime *ot_find_runtime(const char *id, bool must_exist)
{
    for (uint32_t i = 0; i < ot_runtime_count; i++)
        if (runtimes[i]->device && strcmp(runtimes[i]->id, id) == 0)
            return runtimes[i];
    pthread_mutex_lock(&lock);
    struct runtime *runtime = find_runtime(id, must_exist);
    pthread_mutex_unlock(&lock);
    return runtime;
}

static void install(struct runtime *runtime, struct device *device)
{
    static pthread_once_t first_device = PTHREAD_ONCE_INIT;
    pthread_once(&first_device, ot_start_race_log);
    if (ot_settings()->force_gpu_loops)
        device->target.loops = LOOPS_GPU;
    device->target.shape = ot_settings()->loop_shape;
    snprintf(runtime->name, sizeof runtime->name, "%s (%s)", runtime->id, device->info.model);
    runtime->device = device;
}

static bool open_device(struct runtime *runtime)
{
    if (!ot_check_settings() || (runtime == &ot_default_runtime && !identify_default()))
        return false;
    struct device *device = runtime->backend->open(runtime->ordinal);
    if (device)
        install(runtime, device);
    return device;
}

bool ot_open_device(struct runtime *runtime)
{
    pthread_mutex_lock(&lock);
    bool ok = runtime->device || open_device(runtime);
    pthread_mutex_unlock(&lock);
    return ok;
}

struct runtime *ot_adopt_device(const struct backend *backend, struct device *device)
{
    if (!ot_check_settings())
        return NULL;
    ot_fork_note_driver();
    pthread_mutex_lock(&lock);
    unsigned adopted = 0;
    for (uint32_t i = 0; i < ot_runtime_count; i++)
        adopted += runtimes[i]->backend == backend && runtimes[i]->ordinal < 0;
    char id[DEVICE_ID_BYTES];
    snprintf(id, sizeof id, "%s:adopted%u", backend->name, adopted);
    struct runtime *runtime = add_runtime(backend, -1, id);
    if (runtime)
        install(runtime, device);
    pthread_mutex_unlock(&lock);
    return runtime;
}
