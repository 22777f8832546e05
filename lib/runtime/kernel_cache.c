#include "runtime/kernel_cache.h"

#include "core/counter.h"
#include "core/hash_table.h"
#include "core/settings.h"
#include "runtime/disk_cache.h"
#include "runtime/replay.h"

#include <string.h>

enum { MOST_KERNELS = 2048 };

struct program {
    struct backend_program *built;
    uint32_t references;
};

struct kernel {
    struct kernel_name name;
    struct backend_kernel *built;
    struct program *program;
    uint32_t plans;
    UT_hash_handle hh;
};

static struct kernel *kernels;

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

struct kernel_names {
    ARRAY(struct kernel_name) list;
};

/* Before the first launch, because PoCL may abort if a binary is taken while its kernel runs. */
static void save(const struct program *program, const struct kernel_names *names)
{
    if (!ot_disk_cache_is_usable())
        return;
    struct cached_program cached = {.names = names->list.items, .name_count = names->list.count};
    void *binary = ot_runtime.backend->binary_of(program->built, &cached.binary_bytes);
    cached.binary = binary;
    if (binary)
        ot_disk_cache_save(ot_runtime.device->info.fingerprint, &cached);
    ot_free(binary);
}

static bool build(const struct kernel_names *names, const struct text *source)
{
    struct program *program = source->failed ? NULL : new_program();
    if (!program)
        return false;
    if (log_enabled(LOG_KERNELS))
        ot_log("building %u kernels:\n%s", names->list.count, ot_text_string(source));
    program->built = ot_runtime.backend->build(ot_runtime.device, ot_text_string(source));
    bool ok = program->built;
    if (ok)
        counter_add(COUNTER_KERNELS_BUILT, names->list.count);
    for (uint32_t i = 0; ok && i < names->list.count; i++)
        ok = add_kernel(program, &names->list.items[i]);
    if (ok)
        save(program, names);
    release_program(program);
    return ok;
}

static bool build_missing(const struct plan *plan)
{
    struct kernel_names names = {0};
    struct text source = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < plan->kernels.count; i++) {
        const struct plan_kernel *wanted = &plan->kernels.items[i];
        if (find_kernel(wanted->name))
            continue;
        struct kernel_name name;
        memcpy(name.string, wanted->name, sizeof name.string);
        ot_text_add(&source, wanted->source);
        ok = ARRAY_PUSH(names.list, name);
    }
    ok = ok && (names.list.count == 0 || build(&names, &source));
    ARRAY_RELEASE(names.list);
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
