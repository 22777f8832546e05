#include "runtime/kernel_cache.h"

#include "core/counter.h"
#include "core/hash_table.h"
#include "core/settings.h"
#include "runtime/disk_cache.h"
#include "runtime/replay.h"

#include <string.h>

enum { MOST_KERNELS = 2048, MOST_UNSAVED = 64 };

struct program {
    struct backend_program *built;
    uint32_t references;
    ARRAY(struct kernel_name) names; /* until it has been saved */
};

struct kernel {
    struct kernel_name name;
    struct backend_kernel *built;
    struct program *program;
    uint32_t plans;
    UT_hash_handle hh;
};

static struct kernel *kernels;
static struct program *unsaved[MOST_UNSAVED];
static int unsaved_count;

static struct kernel *find_kernel(const char *name)
{
    struct kernel *kernel;
    HASH_FIND_STR(kernels, name, kernel);
    return kernel;
}

static void release_program(struct program *program)
{
    if (--program->references)
        return;
    if (program->built)
        ot_runtime.backend->program_release(program->built);
    ARRAY_RELEASE(program->names);
    ot_free(program);
}

static struct program *new_program(void)
{
    struct program *program = ot_alloc_zeroed(1, sizeof *program);
    if (program)
        program->references = 1;
    return program;
}

static bool add_kernel(struct program *program, const struct kernel_name *name)
{
    if (find_kernel(name->string))
        return true;
    struct kernel *kernel = ot_alloc_zeroed(1, sizeof *kernel);
    if (!kernel)
        return false;
    kernel->name = *name;
    kernel->program = program;
    kernel->built = ot_runtime.backend->kernel_new(program->built, name->string);
    if (kernel->built)
        HASH_ADD_KEYPTR(hh, kernels, kernel->name.string, (unsigned)strlen(name->string), kernel);
    if (kernel->hh.tbl) {
        program->references++;
        return true;
    }
    if (kernel->built)
        ot_runtime.backend->kernel_release(kernel->built);
    ot_free(kernel);
    return false;
}

static void evict_unused(void)
{
    struct kernel *kernel, *next;
    HASH_ITER (hh, kernels, kernel, next) {
        if (HASH_COUNT(kernels) <= MOST_KERNELS)
            return;
        if (kernel->plans)
            continue;
        HASH_DEL(kernels, kernel);
        ot_runtime.backend->kernel_release(kernel->built);
        release_program(kernel->program);
        ot_free(kernel);
    }
}

static bool load_from_disk(const char *name)
{
    struct device *device = ot_runtime.device;
    struct cached_program cached;
    void *entry = ot_disk_cache_load(device->info.fingerprint, name, &cached);
    if (!entry)
        return true;
    struct program *program = new_program();
    bool ok = program;
    if (ok)
        program->built = ot_runtime.backend->load(device, cached.binary, cached.binary_bytes);
    for (uint32_t i = 0; ok && program->built && i < cached.name_count; i++)
        ok = add_kernel(program, &cached.names[i]);
    if (program)
        release_program(program);
    ot_free(entry);
    return ok;
}

static bool device_is_idle(void)
{
    for (uint32_t i = 0; i < ot_runtime.lanes.count; i++) {
        struct lane *lane = ot_runtime.lanes.items[i];
        if (!ot_lane_has_finished(lane, lane_tick(lane), true))
            return false;
    }
    return true;
}

void ot_save_new_kernels(void)
{
    /* PoCL 3.1 may abort if a program's binary is taken while one of its kernels runs. */
    if (!unsaved_count || !device_is_idle())
        return;
    while (unsaved_count) {
        struct program *program = unsaved[--unsaved_count];
        struct cached_program cached = {.names = program->names.items,
                                        .name_count = program->names.count};
        void *binary = ot_disk_cache_is_usable()
                           ? ot_runtime.backend->binary_of(program->built, &cached.binary_bytes)
                           : NULL;
        cached.binary = binary;
        if (binary)
            ot_disk_cache_save(ot_runtime.device->info.fingerprint, &cached);
        ot_free(binary);
        ARRAY_RELEASE(program->names);
        release_program(program);
    }
}

static bool build(struct program *program, const struct text *source)
{
    if (source->failed)
        return false;
    if (log_enabled(LOG_KERNELS))
        ot_log("building %u kernels:\n%s", program->names.count, ot_text_string(source));
    program->built = ot_runtime.backend->build(ot_runtime.device, ot_text_string(source));
    if (!program->built)
        return false;
    counter_add(COUNTER_KERNELS_BUILT, program->names.count);
    for (uint32_t i = 0; i < program->names.count; i++)
        if (!add_kernel(program, &program->names.items[i]))
            return false;
    if (unsaved_count == MOST_UNSAVED)
        ot_save_new_kernels();
    if (unsaved_count < MOST_UNSAVED) {
        program->references++;
        unsaved[unsaved_count++] = program;
    }
    return true;
}

static bool build_missing(const struct plan *plan)
{
    struct program *program = new_program();
    struct text source = {0};
    bool ok = program;
    for (uint32_t i = 0; ok && i < plan->kernels.count; i++) {
        const struct plan_kernel *wanted = &plan->kernels.items[i];
        if (find_kernel(wanted->name))
            continue;
        struct kernel_name name;
        memcpy(name.string, wanted->name, sizeof name.string);
        ot_text_add(&source, wanted->source);
        ok = ARRAY_PUSH(program->names, name);
    }
    ok = ok && (program->names.count == 0 || build(program, &source));
    if (program)
        release_program(program);
    ot_text_release(&source);
    return ok;
}

bool ot_load_kernels(struct plan *plan)
{
    evict_unused();
    for (uint32_t i = 0; i < plan->kernels.count; i++)
        if (!find_kernel(plan->kernels.items[i].name) &&
            !load_from_disk(plan->kernels.items[i].name))
            return false;
    if (!build_missing(plan))
        return false;
    for (uint32_t i = 0; i < plan->kernels.count; i++) {
        struct plan_kernel *wanted = &plan->kernels.items[i];
        wanted->loaded = find_kernel(wanted->name);
        if (wanted->loaded)
            wanted->loaded->plans++;
    }
    return ot_replay_prepare(plan);
}

void ot_unload_kernels(struct plan *plan)
{
    ot_replay_release(plan);
    for (uint32_t i = 0; i < plan->kernels.count; i++)
        if (plan->kernels.items[i].loaded)
            plan->kernels.items[i].loaded->plans--;
}

struct backend_kernel *ot_backend_kernel(const struct kernel *kernel)
{
    return kernel->built;
}
