#include "cache/timer.h"

#include "cache/disk_cache.h"
#include "cache/kernel_cache.h"
#include "core/arithmetic.h"
#include "core/settings.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 7, MAX_REPEATS = 64, UPLOAD_BYTES = 1 << 22 };
/* As a float of any width, it is an ordinary positive number. */
enum { FILLER = 0x3f };

/* A batch is this long if it can be, and a candidate must beat the default by this factor. */
static const double batch_seconds = 1e-3, margin = 1.05;

struct trial {
    struct runtime *runtime;
    const struct plan *plan;
    ARRAY(struct backend_buffer *) buffers, arguments;
};

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool finish(const struct trial *trial)
{
    const struct backend *backend = trial->runtime->backend;
    struct backend_fence *done = backend->record(trial->runtime->side_queue, false);
    bool ok = done && backend->submit(trial->runtime->side_queue) && backend->fence_await(done);
    if (done)
        backend->fence_release(done);
    return ok;
}

static bool add_buffer(struct trial *trial, int64_t bytes)
{
    struct runtime *runtime = trial->runtime;
    struct backend_buffer *buffer = runtime->backend->buffer_new(runtime->device, (size_t)bytes);
    if (!buffer)
        return false;
    trial->buffers.items[trial->buffers.count++] = buffer;
    for (int64_t at = 0; at < bytes; at += UPLOAD_BYTES) {
        size_t piece = (size_t)min_i64(bytes - at, UPLOAD_BYTES);
        void *data = ot_alloc(piece);
        if (!data ||
            !runtime->backend->upload(runtime->side_queue, buffer, (size_t)at,
                                      memset(data, FILLER, piece), piece) ||
            !finish(trial))
            return false;
    }
    return true;
}

/* Lowers `least` to the seconds for one launch, if this batch was faster. */
static bool run_batch(struct trial *trial, const struct plan_launch *candidate, double *least)
{
    for (uint32_t i = 0; i < candidate->buffers.count; i++)
        trial->arguments.items[i] = trial->buffers.items[candidate->buffers.items[i]];
    struct launch launch = {.kernel = built_kernel(candidate),
                            .groups = candidate->groups,
                            .group_size = candidate->group_size,
                            .buffer_count = candidate->buffers.count,
                            .value_bytes = candidate->values.count,
                            .buffers = trial->arguments.items,
                            .values = candidate->values.items};
    int repeats = 1 + (int)fmin(batch_seconds / *least, MAX_REPEATS);
    double start = seconds_now();
    for (int i = 0; i < repeats; i++)
        if (!trial->runtime->backend->launch(trial->runtime->side_queue, &launch))
            return false;
    bool ok = finish(trial);
    *least = fmin(*least, (seconds_now() - start) / repeats);
    return ok;
}

/* The candidates are interleaved, since a machine's speed drifts. */
static bool run_rounds(struct trial *trial, double *seconds)
{
    const struct plan *plan = trial->plan;
    struct runtime *runtime = trial->runtime;
    pthread_mutex_lock(&runtime->side_lock);
    if (!runtime->side_queue)
        runtime->side_queue = runtime->backend->queue_new(runtime->device, 0);
    bool ok = runtime->side_queue && ARRAY_RESERVE(trial->buffers, plan->buffers.count) &&
              ARRAY_RESERVE(trial->arguments, plan->buffers.count);
    int64_t bytes = 0;
    for (uint32_t i = 0; ok && i < plan->buffers.count; i++) {
        ok = add_buffer(trial, plan->buffers.items[i].bytes);
        bytes += ok ? plan->buffers.items[i].bytes : 0;
    }
    ot_note_peak_bytes(bytes);
    for (uint32_t batch = 0; ok && batch < ROUNDS * plan->launches.count; batch++) {
        uint32_t i = batch % plan->launches.count;
        ok = run_batch(trial, &plan->launches.items[i], &seconds[i]);
    }
    pthread_mutex_unlock(&runtime->side_lock);
    for (uint32_t i = 0; i < trial->buffers.count; i++)
        runtime->backend->buffer_release(runtime->device, trial->buffers.items[i]);
    ARRAY_RELEASE(trial->buffers);
    ARRAY_RELEASE(trial->arguments);
    return ok;
}

static bool time_candidates(struct runtime *runtime, const struct plan *plan, uint32_t *best)
{
    double seconds[MAX_CANDIDATES];
    for (int i = 0; i < MAX_CANDIDATES; i++)
        seconds[i] = INFINITY;
    if (!run_rounds(&(struct trial){.runtime = runtime, .plan = plan}, seconds))
        return false;
    for (uint32_t i = 1; i < plan->launches.count; i++)
        if (seconds[i] * margin < seconds[0] && seconds[i] < seconds[*best])
            *best = i;
    if (log_enabled(LOG_KERNELS))
        ot_log("timed %u loop shapes: the default takes %.0f us, and the one kept %.0f us",
               plan->launches.count, seconds[0] * 1e6, seconds[*best] * 1e6);
    return true;
}

static bool recall(const char *fingerprint, const struct tuning *tuning, uint32_t *best)
{
    struct cached_program cached;
    void *entry = ot_disk_cache_load(fingerprint, tuning->name, &cached);
    const unsigned char *number = entry && cached.binary_bytes == 1 ? cached.binary : NULL;
    bool is_known = number && *number < tuning->plan->launches.count;
    *best = is_known ? *number : 0;
    ot_free(entry);
    return is_known;
}

static bool decide(const struct tuner *tuner, const struct tuning *tuning, uint32_t *best)
{
    const struct bindings *bindings = ((const struct timer *)tuner)->bindings;
    struct runtime *runtime = bindings->streams.items[tuning->stream]->runtime;
    const char *fingerprint = runtime->device->info.fingerprint;
    if (recall(fingerprint, tuning, best))
        return true;
    bool ok = ot_load_kernels_for(tuning->plan, bindings, runtime) &&
              time_candidates(runtime, tuning->plan, best);
    ot_unload_kernels(tuning->plan);
    /* With no room to try them, the default stands. */
    if (!ok)
        return ot_take_error(FAIL_DEVICE_MEMORY);
    struct kernel_name name;
    memcpy(name.string, tuning->name, sizeof name.string);
    ot_disk_cache_save(
        fingerprint, &(struct cached_program){&name, 1, &(unsigned char){(unsigned char)*best}, 1});
    return true;
}

struct timer ot_timer(const struct bindings *bindings)
{
    return (struct timer){{decide}, bindings};
}
