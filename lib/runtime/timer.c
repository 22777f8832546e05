#include "runtime/timer.h"

#include "core/arithmetic.h"
#include "core/settings.h"
#include "runtime/disk_cache.h"
#include "runtime/kernel_cache.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 7, MOST_REPEATS = 64, UPLOAD_BYTES = 1 << 22 };
/* As a float of any width, it is an ordinary positive number. */
enum { FILLER = 0x3f };

/* A batch is this long if it can be, and a winner must beat the default by this factor. */
static const double batch_seconds = 1e-3, margin = 1.05;

struct track {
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

static bool finish(const struct track *track)
{
    const struct backend *backend = track->runtime->backend;
    struct backend_fence *done = backend->record(track->runtime->side_queue, false);
    bool ok = done && backend->submit(track->runtime->side_queue) && backend->fence_await(done);
    if (done)
        backend->fence_release(done);
    return ok;
}

static bool add_buffer(struct track *track, int64_t bytes)
{
    struct runtime *runtime = track->runtime;
    struct backend_buffer *buffer = runtime->backend->buffer_new(runtime->device, (size_t)bytes);
    if (!buffer)
        return false;
    track->buffers.items[track->buffers.count++] = buffer;
    for (int64_t at = 0; at < bytes; at += UPLOAD_BYTES) {
        size_t piece = (size_t)min_i64(bytes - at, UPLOAD_BYTES);
        void *data = ot_alloc(piece);
        if (!data ||
            !runtime->backend->upload(runtime->side_queue, buffer, (size_t)at,
                                      memset(data, FILLER, piece), piece) ||
            !finish(track))
            return false;
    }
    return true;
}

/* Lowers `best` to the seconds for one launch, if this batch was faster. */
static bool run_batch(struct track *track, const struct plan_launch *entrant, double *best)
{
    for (uint32_t i = 0; i < entrant->buffers.count; i++)
        track->arguments.items[i] = track->buffers.items[entrant->buffers.items[i]];
    struct launch launch = {.kernel = ot_backend_kernel(entrant->loaded),
                            .groups = entrant->groups,
                            .group_size = entrant->group_size,
                            .buffer_count = entrant->buffers.count,
                            .value_bytes = entrant->values.count,
                            .buffers = track->arguments.items,
                            .values = entrant->values.items};
    int repeats = 1 + (int)fmin(batch_seconds / *best, MOST_REPEATS);
    double start = seconds_now();
    for (int i = 0; i < repeats; i++)
        if (!track->runtime->backend->launch(track->runtime->side_queue, &launch))
            return false;
    bool ok = finish(track);
    *best = fmin(*best, (seconds_now() - start) / repeats);
    return ok;
}

/* The entrants take turns, since a machine's speed drifts. */
static bool run_rounds(struct track *track, double *seconds)
{
    const struct plan *plan = track->plan;
    struct runtime *runtime = track->runtime;
    pthread_mutex_lock(&runtime->side_lock);
    if (!runtime->side_queue)
        runtime->side_queue = runtime->backend->queue_new(runtime->device, 0);
    bool ok = runtime->side_queue && ARRAY_RESERVE(track->buffers, plan->buffers.count) &&
              ARRAY_RESERVE(track->arguments, plan->buffers.count);
    int64_t bytes = 0;
    for (uint32_t i = 0; ok && i < plan->buffers.count; i++) {
        ok = add_buffer(track, plan->buffers.items[i].bytes);
        bytes += ok ? plan->buffers.items[i].bytes : 0;
    }
    ot_note_peak_bytes(bytes);
    for (uint32_t turn = 0; ok && turn < ROUNDS * plan->launches.count; turn++) {
        uint32_t i = turn % plan->launches.count;
        ok = run_batch(track, &plan->launches.items[i], &seconds[i]);
    }
    pthread_mutex_unlock(&runtime->side_lock);
    for (uint32_t i = 0; i < track->buffers.count; i++)
        runtime->backend->buffer_release(runtime->device, track->buffers.items[i]);
    ARRAY_RELEASE(track->buffers);
    ARRAY_RELEASE(track->arguments);
    return ok;
}

static bool time_entrants(struct runtime *runtime, const struct plan *plan, uint32_t *winner)
{
    double seconds[MOST_ENTRANTS];
    for (int i = 0; i < MOST_ENTRANTS; i++)
        seconds[i] = INFINITY;
    if (!run_rounds(&(struct track){.runtime = runtime, .plan = plan}, seconds))
        return false;
    for (uint32_t i = 1; i < plan->launches.count; i++)
        if (seconds[i] * margin < seconds[0] && seconds[i] < seconds[*winner])
            *winner = i;
    if (log_enabled(LOG_KERNELS))
        ot_log("timed %u loop shapes: the default takes %.0f us, and the one kept %.0f us",
               plan->launches.count, seconds[0] * 1e6, seconds[*winner] * 1e6);
    return true;
}

static bool recall(const char *fingerprint, const struct contest *contest, uint32_t *winner)
{
    struct cached_program cached;
    void *entry = ot_disk_cache_load(fingerprint, contest->name, &cached);
    const unsigned char *number = entry && cached.binary_bytes == 1 ? cached.binary : NULL;
    bool is_known = number && *number < contest->plan->launches.count;
    *winner = is_known ? *number : 0;
    ot_free(entry);
    return is_known;
}

static bool decide(const struct tuner *tuner, const struct contest *contest, uint32_t *winner)
{
    const struct bindings *bindings = ((const struct timer *)tuner)->bindings;
    struct runtime *runtime = bindings->streams.items[contest->stream]->runtime;
    const char *fingerprint = runtime->device->info.fingerprint;
    if (recall(fingerprint, contest, winner))
        return true;
    bool ok = ot_load_kernels_for(contest->plan, bindings, runtime) &&
              time_entrants(runtime, contest->plan, winner);
    ot_unload_kernels(contest->plan);
    /* With no room to try them, the default stands. */
    if (!ok)
        return ot_take_error(FAIL_DEVICE_MEMORY);
    struct kernel_name name;
    memcpy(name.string, contest->name, sizeof name.string);
    ot_disk_cache_save(fingerprint, &(struct cached_program){
                                        &name, 1, &(unsigned char){(unsigned char)*winner}, 1});
    return true;
}

struct timer ot_timer(const struct bindings *bindings)
{
    return (struct timer){{decide}, bindings};
}
