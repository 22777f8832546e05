#include "cache/kernel_cache.h"

#include "cache/disk_cache.h"
#include "cache/user_program.h"
#include "core/counter.h"
#include "core/hash_table.h"
#include "core/settings.h"
#include "runtime/replay.h"
#include "runtime/shutdown.h"

#include <string.h>
#include <unistd.h>

enum { MAX_KERNELS = 2048, MAX_BUILDING_THREADS = 16 };

struct program {
    struct runtime *runtime;
    struct backend_program *built;
    atomic_uint references;
};

/* An entry is made when a plan first wants the kernel, before there is any code for it. */
struct kernel {
    struct backend_kernel *_Atomic built; /* comes first, for built_kernel */
    struct kernel_name name;
    struct program *program;
    const void *builder; /* the loading that is busy with it */
    uint32_t launches;   /* of the plans that use it */
    UT_hash_handle hh;
};

/* One thread's work on the kernels that one plan needs on one device. */
struct loading {
    struct runtime *runtime;
    const struct plan *plan;
    struct kernel *
        *wanted; /* for each of the plan's kernels; null if this device does not run it */
    ARRAY(uint32_t) claimed;
};

/* Guards the tables and their entries. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t claims_ended = PTHREAD_COND_INITIALIZER;

static struct program *new_program(struct runtime *runtime)
{
    struct program *program = ot_alloc(sizeof *program);
    if (program)
        *program = (struct program){.runtime = runtime, .references = 1};
    return program;
}

static void release_program(struct program *program)
{
    if (!program || --program->references)
        return;
    if (program->built)
        program->runtime->backend->program_release(program->built);
    ot_free(program);
}

static struct kernel *find_or_add(struct runtime *runtime, const char name[KERNEL_NAME_BYTES])
{
    struct kernel *kernel;
    HASH_FIND_STR(runtime->kernels, name, kernel);
    if (kernel || !(kernel = ot_alloc_zeroed(1, sizeof *kernel)))
        return kernel;
    memcpy(kernel->name.string, name, KERNEL_NAME_BYTES);
    HASH_ADD_KEYPTR(hh, runtime->kernels, kernel->name.string, (unsigned)strlen(name), kernel);
    if (kernel->hh.tbl)
        return kernel;
    ot_free(kernel);
    return NULL;
}

static void evict_unused(struct runtime *runtime)
{
    struct kernel *kernel, *next;
    HASH_ITER (hh, runtime->kernels, kernel, next) {
        if (HASH_COUNT(runtime->kernels) <= MAX_KERNELS)
            return;
        if (kernel->launches)
            continue;
        HASH_DEL(runtime->kernels, kernel);
        if (kernel->built)
            runtime->backend->kernel_release(kernel->built);
        release_program(kernel->program);
        ot_free(kernel);
    }
}

static bool publish(struct program *program, const struct kernel_name *name)
{
    const struct backend *backend = program->runtime->backend;
    struct backend_kernel *built = backend->kernel_new(program->built, name->string);
    if (!built)
        return false;
    pthread_mutex_lock(&lock);
    struct kernel *kernel = find_or_add(program->runtime, name->string);
    bool is_taken = kernel && !kernel->built;
    if (is_taken) {
        program->references++;
        kernel->program = program;
        kernel->built = built;
    }
    pthread_mutex_unlock(&lock);
    if (!is_taken)
        backend->kernel_release(built);
    return kernel;
}

static bool load_from_disk(struct runtime *runtime, const char *name)
{
    struct device *device = runtime->device;
    struct cached_program cached;
    void *entry = ot_disk_cache_load(device->info.fingerprint, name, &cached);
    if (!entry)
        return true;
    struct program *program = new_program(runtime);
    bool ok = program;
    if (ok)
        program->built = runtime->backend->load(device, cached.binary, cached.binary_bytes);
    for (uint32_t i = 0; ok && program->built && i < cached.name_count; i++)
        ok = publish(program, &cached.names[i]);
    release_program(program);
    ot_free(entry);
    return ok;
}

struct kernel_names {
    ARRAY(struct kernel_name) list;
};

/* Before any thread can launch it, because PoCL may abort if a binary is taken while its kernel
 * runs. */
static void save(const struct program *program, const struct kernel_names *names)
{
    if (!ot_disk_cache_is_usable())
        return;
    struct cached_program cached = {.names = names->list.items, .name_count = names->list.count};
    void *binary = program->runtime->backend->binary_of(program->built, &cached.binary_bytes);
    cached.binary = binary;
    if (binary)
        ot_disk_cache_save(program->runtime->device->info.fingerprint, &cached);
    ot_free(binary);
}

static bool build_from_source(struct runtime *runtime, const struct kernel_names *names,
                              const struct text *source, const struct user_kernel *user)
{
    struct program *program = source->failed ? NULL : new_program(runtime);
    if (!program)
        return false;
    if (log_enabled(LOG_KERNELS))
        ot_log("building %u kernels:\n%s", names->list.count, ot_text_string(source));
    program->built = user ? ot_build_user_program(runtime, user, ot_text_string(source))
                          : runtime->backend->build(runtime->device, ot_text_string(source));
    bool ok = program->built;
    if (ok) {
        counter_add(COUNTER_KERNELS_BUILT, names->list.count);
        if (!user || !user->includes[runtime->device->target.dialect].are_unknown)
            save(program, names);
    }
    for (uint32_t i = 0; ok && i < names->list.count; i++)
        ok = publish(program, &names->list.items[i]);
    release_program(program);
    return ok;
}

static bool are_built(struct runtime *runtime, const struct kernel_names *names)
{
    bool all = true;
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; all && i < names->list.count; i++) {
        struct kernel *kernel;
        HASH_FIND_STR(runtime->kernels, names->list.items[i].string, kernel);
        all = kernel && kernel->built;
    }
    pthread_mutex_unlock(&lock);
    return all;
}

/* Of the processes that want one program at once, as MPI ranks do, one builds it and the rest load
 * it. Besides the time, that keeps one from taking PoCL's binary, which is a copy of a folder that
 * they share, while another's launch writes there. */
static bool build(struct runtime *runtime, const struct kernel_names *names,
                  const struct text *source, const struct user_kernel *user)
{
    const char *first = names->list.items[0].string;
    int disk_lock = ot_disk_cache_lock(runtime->device->info.fingerprint, first);
    bool ok = load_from_disk(runtime, first) &&
              (are_built(runtime, names) || build_from_source(runtime, names, source, user));
    ot_disk_cache_unlock(disk_lock);
    return ok;
}

/* A launch of a user's kernel borrows the definition's name. */
static const struct user_kernel *users_kernel(const struct plan *plan, uint32_t index)
{
    const struct plan_launch *launch = plan->launches.items;
    while (launch->kernel != index)
        launch++;
    struct callee *const *callee = plan->callees.items;
    while ((*callee)->name != launch->ops.name)
        callee++;
    return kernel_of_callee(*callee);
}

static bool build_alone(const struct loading *loading, uint32_t index)
{
    struct kernel_name name = loading->wanted[index]->name;
    struct text source = {0};
    ot_text_add(&source, loading->plan->kernels.items[index].source);
    bool ok = build(loading->runtime, &(struct kernel_names){{&name, 1, 1}}, &source,
                    users_kernel(loading->plan, index));
    ot_text_release(&source);
    return ok;
}

/* Every `step`th of the claimed kernels, from the first on. */
struct share {
    const struct loading *loading;
    uint32_t first, step;
    pthread_t thread;
};

static bool build_share(const struct share *share)
{
    const struct loading *loading = share->loading;
    struct kernel_names names = {0};
    struct text source = {0};
    bool ok = true;
    for (uint32_t i = share->first; ok && i < loading->claimed.count; i += share->step) {
        uint32_t index = loading->claimed.items[i];
        if (loading->wanted[index]->built)
            continue;
        if (loading->plan->kernels.items[index].is_built_alone) {
            ok = build_alone(loading, index);
            continue;
        }
        ot_text_add(&source, loading->plan->kernels.items[index].source);
        ok = ARRAY_PUSH(names.list, loading->wanted[index]->name);
    }
    ok = ok && (names.list.count == 0 || build(loading->runtime, &names, &source, NULL));
    ARRAY_RELEASE(names.list);
    ot_text_release(&source);
    return ok;
}

static void *help_to_build(void *share)
{
    build_share(share);
    ot_clear_error();
    return NULL;
}

/* What a helper has failed to build, the caller builds again, and so meets the error itself. */
static bool make_claimed(const struct loading *loading)
{
    int64_t missing = 0;
    for (uint32_t i = 0; i < loading->claimed.count; i++) {
        const struct kernel *kernel = loading->wanted[loading->claimed.items[i]];
        if (!kernel->built && !load_from_disk(loading->runtime, kernel->name.string))
            return false;
        missing += !kernel->built;
    }
    uint32_t threads = 1, started = 1;
    if (missing > 1 && !loading->runtime->device->target.builds_alone)
        threads = (uint32_t)min_i64(min_i64(missing, MAX_BUILDING_THREADS),
                                    max_i64(sysconf(_SC_NPROCESSORS_ONLN), 1));
    struct share shares[MAX_BUILDING_THREADS] = {{loading, .step = threads}};
    for (; started < threads; started++) {
        shares[started] = (struct share){loading, .first = started, .step = threads};
        if (pthread_create(&shares[started].thread, NULL, help_to_build, &shares[started]) != 0)
            break;
    }
    bool ok = build_share(&shares[0]);
    while (--started)
        pthread_join(shares[started].thread, NULL);
    return ok && build_share(&(struct share){loading, .step = 1});
}

/* Claims the missing kernels that no other thread is busy with. False once none is missing. */
static bool claim_missing(struct loading *loading)
{
    bool any_missing = false;
    loading->claimed.count = 0;
    for (uint32_t i = 0; i < loading->plan->kernels.count; i++) {
        struct kernel *kernel = loading->wanted[i];
        if (!kernel || kernel->built)
            continue;
        any_missing = true;
        if (kernel->builder)
            continue;
        kernel->builder = loading;
        loading->claimed.items[loading->claimed.count++] = i;
    }
    return any_missing;
}

/* Called with the lock, which it drops while it works or waits. */
static bool make_missing(struct loading *loading)
{
    bool ok = true;
    while (ok && claim_missing(loading)) {
        if (!loading->claimed.count) {
            pthread_cond_wait(&claims_ended, &lock);
            continue;
        }
        pthread_mutex_unlock(&lock);
        if ((ok = ot_begin_build())) {
            ok = make_claimed(loading);
            ot_end_build();
        }
        pthread_mutex_lock(&lock);
        for (uint32_t i = 0; i < loading->claimed.count; i++)
            loading->wanted[loading->claimed.items[i]]->builder = NULL;
        pthread_cond_broadcast(&claims_ended);
    }
    return ok;
}

static bool attach_launches(struct plan *plan, const struct bindings *bindings,
                            struct loading *loading)
{
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        if (step->kind != STEP_LAUNCH ||
            (bindings && bindings->streams.items[step->stream]->runtime != loading->runtime))
            continue;
        struct plan_launch *launch = &plan->launches.items[step->subject];
        struct kernel **wanted = &loading->wanted[launch->kernel];
        if (!*wanted)
            *wanted = find_or_add(loading->runtime, plan->kernels.items[launch->kernel].name);
        if (!*wanted)
            return false;
        if (!launch->loaded)
            (launch->loaded = *wanted)->launches++;
    }
    return true;
}

bool ot_load_kernels_for(struct plan *plan, const struct bindings *bindings,
                         struct runtime *runtime)
{
    struct loading loading = {
        .runtime = runtime,
        .plan = plan,
        .wanted = (struct kernel **)ot_alloc_zeroed(plan->kernels.count, sizeof(struct kernel *))};
    bool ok = loading.wanted && ARRAY_RESERVE(loading.claimed, plan->kernels.count);
    pthread_mutex_lock(&lock);
    evict_unused(runtime);
    ok = ok && attach_launches(plan, bindings, &loading) && make_missing(&loading);
    pthread_mutex_unlock(&lock);
    ARRAY_RELEASE(loading.claimed);
    ot_free((void *)loading.wanted);
    return ok;
}

bool ot_load_kernels(struct plan *plan, const struct bindings *bindings)
{
    bool is_loaded[MAX_DEVICES] = {false};
    uint32_t devices = 0;
    for (uint32_t i = 0; i < bindings->streams.count; i++) {
        struct runtime *runtime = bindings->streams.items[i]->runtime;
        if (is_loaded[runtime->number])
            continue;
        if (!ot_load_kernels_for(plan, bindings, runtime))
            return false;
        is_loaded[runtime->number] = true;
        devices++;
    }
    return devices != 1 || ot_replay_prepare(plan, bindings->streams.items[0]->runtime);
}

static struct {
    atomic_bool is_busy;
    struct runtime *runtime;
} builder;

static void *build_in_background(void *argument)
{
    struct plan *plan = argument;
    plan->is_built = ot_load_kernels_for(plan, NULL, builder.runtime);
    ot_plan_release(plan);
    ot_clear_error();
    builder.is_busy = false;
    ot_end_build();
    return NULL;
}

bool ot_build_ahead(struct plan *plan, struct runtime *runtime)
{
    if (plan->is_building || atomic_exchange(&builder.is_busy, true))
        return plan->is_built;
    pthread_t thread;
    builder.runtime = runtime;
    plan->is_building = true;
    /* From here on, exit waits for the thread. */
    if (!ot_begin_build()) {
        ot_take_error(FAIL_EXITING);
    } else if (pthread_create(&thread, NULL, build_in_background, plan_retain(plan)) == 0) {
        pthread_detach(thread);
    } else {
        ot_plan_release(plan);
        builder.is_busy = false;
        ot_end_build();
    }
    return false;
}

void ot_unload_kernels(struct plan *plan)
{
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; i < plan->launches.count; i++)
        if (plan->launches.items[i].loaded)
            plan->launches.items[i].loaded->launches--;
    pthread_mutex_unlock(&lock);
}

void ot_plan_release(struct plan *plan)
{
    if (!plan || atomic_fetch_sub(&plan->references, 1) > 1)
        return;
    ot_replay_release(plan);
    if (plan->origin) {
        ot_plan_release(plan->origin);
        ot_free(plan);
        return;
    }
    ot_unload_kernels(plan);
    ot_plan_free(plan);
}
