/* Chooses, lists and opens devices. */
#include "runtime/runtime.h"

#include "core/fork.h"
#include "core/settings.h"
#include "runtime/race_report.h"
#include "runtime/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device_request {
    const char *id; /* null for the best of all */
    bool is_setting;
};

struct runtime ot_default_runtime = {.main_stream = &ot_main_stream,
                                     .side_lock = PTHREAD_MUTEX_INITIALIZER};

/* The lock guards adding, choosing and opening. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct runtime *runtimes[MOST_DEVICES] = {&ot_default_runtime};
atomic_uint ot_runtime_count = 1;

static const char *source_of(struct device_request request)
{
    return request.is_setting ? "OPTRACE_DEVICE" : "the device";
}

/* Takes "opencl:1", or "opencl" for that back end's best device. */
static bool parse_request(struct device_request request, const struct backend **backend,
                          int *ordinal)
{
    size_t length = strcspn(request.id, ":");
    for (const struct backend *const *known = ot_backends; *known; known++)
        if (strlen((*known)->name) == length && strncmp((*known)->name, request.id, length) == 0)
            *backend = *known;
    const char *number = request.id[length] ? request.id + length + 1 : NULL;
    bool is_number =
        number && *number && strlen(number) < 6 && !number[strspn(number, "0123456789")];
    if (is_number)
        *ordinal = (int)strtol(number, NULL, 10);
    if (*backend && (!number || is_number))
        return true;
    struct text names = {0};
    for (const struct backend *const *known = ot_backends; *known; known++)
        ot_text_printf(&names, "%s%s:N", known == ot_backends ? "" : " or ", (*known)->name);
    ot_fail(request.is_setting ? FAIL_SETTING : FAIL_ARGUMENT,
            "%s is '%.80s', but this build takes %s", source_of(request), request.id,
            names.bytes.count ? ot_text_string(&names) : "none");
    ot_text_release(&names);
    return false;
}

/* This process's place among the ranks of its node, as its launcher gives it, or 0. Slurm's comes
 * last, because mpirun inside a job leaves that the same for all ranks. */
static uint32_t local_rank(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                        "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID",
                                        "SLURM_LOCALID"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = getenv(names[i]);
        if (text)
            return (uint32_t)strtoul(text, NULL, 10);
    }
    return 0;
}

static int compare_merits(const void *left, const void *right)
{
    const struct device_choice *a = left, *b = right;
    return a->merit != b->merit ? b->merit - a->merit : a->ordinal - b->ordinal;
}

/* The best device. The ranks of a node take the discrete GPUs in turn, from the best on. */
static struct device_choice choice_for_rank(struct device_choice *choices, uint32_t count)
{
    qsort(choices, count, sizeof *choices, compare_merits);
    uint32_t gpus = 0;
    while (gpus < count && choices[gpus].merit >= MERIT_GPU)
        gpus++;
    return choices[gpus ? local_rank() % gpus : 0];
}

static bool consider(const struct backend *backend, int wanted, struct device_choice *best,
                     struct text *why)
{
    ot_text_printf(why, "%s%s: ", why->bytes.count ? "; " : "", backend->name);
    ot_fork_note_driver();
    int count = backend->count_devices(why);
    if (count && wanted >= count)
        ot_text_printf(why, "it has %d device%s, counted from 0", count, count == 1 ? "" : "s");
    struct device_choice choices[MOST_DEVICES];
    uint32_t found = 0;
    for (int ordinal = 0; ordinal < count && found < COUNT_OF(choices); ordinal++) {
        struct device_info info;
        if (wanted >= 0 && ordinal != wanted)
            continue;
        if (!backend->describe(ordinal, &info))
            return false;
        choices[found++] = (struct device_choice){backend, ordinal, info.merit};
    }
    if (!found)
        return true;
    struct device_choice choice = choice_for_rank(choices, found);
    if (!best->backend || choice.merit > best->merit)
        *best = choice;
    return true;
}

static bool choose(struct device_request request, struct device_choice *best)
{
    const struct backend *wanted = NULL;
    int ordinal = -1;
    if (request.id && !parse_request(request, &wanted, &ordinal))
        return false;
    struct text why = {0};
    bool ok = true;
    for (const struct backend *const *backend = ot_backends; ok && *backend; backend++)
        if (!wanted || wanted == *backend)
            ok = consider(*backend, ordinal, best, &why);
    const char *reason = why.bytes.count ? ot_text_string(&why) : "this build has no back end";
    if (ok && !best->backend && request.id)
        ot_fail_with_hint(FAIL_NO_DEVICE,
                          request.is_setting ? NULL : "`optrace devices` lists them",
                          "%s is '%.80s', but there is no such device (%s)", source_of(request),
                          request.id, reason);
    else if (ok && !best->backend)
        ot_fail_with_hint(FAIL_NO_DEVICE, reason, "no device was found (%s)", reason);
    ot_text_release(&why);
    return ok && best->backend;
}

bool ot_choose_device(struct device_choice *best)
{
    return choose((struct device_request){ot_settings()->device, true}, best);
}

struct runtime *ot_runtime_at(uint32_t number)
{
    return number < ot_runtime_count ? runtimes[number] : NULL;
}

static void write_id(const struct device_choice *choice, char id[DEVICE_ID_BYTES])
{
    snprintf(id, DEVICE_ID_BYTES, "%s:%d", choice->backend->name, choice->ordinal);
}

static bool identify_default(void)
{
    struct device_choice best = {0};
    if (!ot_default_runtime.backend && ot_choose_device(&best)) {
        ot_default_runtime.backend = best.backend;
        ot_default_runtime.ordinal = best.ordinal;
        write_id(&best, ot_default_runtime.id);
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
    if (ot_runtime_count == MOST_DEVICES) {
        ot_fail(FAIL_LIMIT, "the limit of %d devices is reached", MOST_DEVICES);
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
    struct device_request request = {id, false};
    struct device_choice choice = {.ordinal = -1};
    if (!parse_request(request, &choice.backend, &choice.ordinal))
        return NULL;
    if (must_exist || choice.ordinal < 0) {
        choice.backend = NULL;
        if (!choose(request, &choice))
            return NULL;
    }
    char full_id[DEVICE_ID_BYTES];
    write_id(&choice, full_id);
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
