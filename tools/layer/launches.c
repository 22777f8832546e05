/* Finds the bytes that a launch touches: from its source, and else by observing it. */
#include "programs.h"

#include "channel.h"
#include "core/hash_table.h"
#include "footprint/touches.h"
#include "order/region.h"

#include <stdlib.h>

/* Each touch costs the history some time, at every launch. */
enum { MAX_TOUCHES = 1 << 13, MAX_COMPARED_TOUCHES = 64 };
/* Observing takes several times as long as the launch. So after a kernel's first launches it is
 * kept for those whose buffers have been in an unordered conflict. */
enum { OBSERVED_AT_FIRST = 2, OBSERVED_IF_SMALL = 16, SMALL_GRID = 1 << 20 };

void ot_shared_footprint_drop(struct shared_footprint *shared)
{
    if (!shared || --shared->references)
        return;
    ARRAY_RELEASE(shared->footprint.touches);
    ot_free(shared);
}

/* All that a footprint depends on. */
static uint64_t key_of(const struct launch *launch)
{
    const struct kernel *kernel = launch->kernel;
    uint64_t key = XXH3_64bits(&launch->shape, sizeof launch->shape);
    for (uint32_t i = 0; i < kernel->argument_count; i++) {
        const struct parameter *parameter = &kernel->parameters.items[i];
        if (kernel->code->model->arguments.items[i].type.kind == TYPE_POINTER) {
            const int64_t facts[] = {parameter->use.region.offset - parameter->origin,
                                     parameter->use.region.run,
                                     parameter->is_null,
                                     parameter->pixel_bytes,
                                     parameter->extent[0],
                                     parameter->extent[1]};
            key = XXH3_64bits_withSeed(facts, sizeof facts, key);
        } else if (model_depends_on(kernel->code->model, i)) {
            key = XXH3_64bits_withSeed(parameter->value.items, parameter->value.count, key);
        }
    }
    return key;
}

/* A write makes every race that a read of the same bytes would. */
static void drop_covered_reads(struct launch_footprint *footprint)
{
    struct touch *touches = footprint->touches.items;
    for (uint32_t i = footprint->touches.count;
         i-- && footprint->touches.count <= MAX_COMPARED_TOUCHES;) {
        bool is_covered = false;
        for (uint32_t j = 0; !touches[i].writes && j < footprint->touches.count; j++)
            is_covered |= touches[j].writes && touches[j].argument == touches[i].argument &&
                          touches[j].is_certain && touches[j].is_atomic <= touches[i].is_atomic &&
                          ot_region_covers(&touches[j].region, &touches[i].region);
        if (is_covered)
            touches[i] = touches[--footprint->touches.count];
    }
}

static void fit_to_objects(const struct kernel *kernel, struct launch_footprint *footprint)
{
    for (uint32_t i = 0; i < kernel->argument_count; i++) {
        const struct parameter *parameter = &kernel->parameters.items[i];
        int64_t low = parameter->use.region.offset - parameter->origin;
        ot_touches_clip(footprint, i, low, low + parameter->use.region.run);
    }
    ot_touches_merge(footprint);
    drop_covered_reads(footprint);
}

static struct shared_footprint *analyse(const struct launch *launch, uint64_t key, int64_t steps)
{
    const struct kernel *kernel = launch->kernel;
    struct shared_footprint *shared = ot_alloc_zeroed(1, sizeof *shared);
    struct launch_argument *arguments =
        ot_alloc_zeroed(kernel->argument_count + 1, sizeof *arguments);
    for (uint32_t i = 0; arguments && i < kernel->argument_count; i++) {
        const struct parameter *parameter = &kernel->parameters.items[i];
        arguments[i] = (struct launch_argument){.value = parameter->value.items,
                                                .value_bytes = parameter->value.count,
                                                .is_null = parameter->is_null,
                                                .pixel_bytes = parameter->pixel_bytes};
        memcpy(arguments[i].extent, parameter->extent, sizeof parameter->extent);
    }
    if (shared && arguments) {
        ot_launch_footprint(kernel->code->model, &launch->shape, arguments, steps,
                            &shared->footprint);
        fit_to_objects(kernel, &shared->footprint);
        ot_touches_limit(&shared->footprint, MAX_TOUCHES);
    }
    ot_free(arguments);
    if (shared) {
        shared->references = 1;
        shared->key = key;
    }
    return shared;
}

/* Drops the lock while it analyses. A kernel that keeps running out of steps gets fewer. */
static struct shared_footprint *footprint_of(const struct launch *launch)
{
    struct kernel_code *code = launch->kernel->code;
    uint64_t key = key_of(launch);
    struct shared_footprint **kept = &code->footprints[key % KEPT_FOOTPRINTS];
    if (!*kept || (*kept)->key != key) {
        int64_t steps = code->steps;
        ot_layer_unlock();
        struct shared_footprint *made = analyse(launch, key, steps);
        ot_layer_lock();
        if (!made)
            return NULL;
        if (made->footprint.is_cut_short && code->steps > FOOTPRINT_STEPS / 32)
            code->steps /= 2;
        ot_shared_footprint_drop(*kept);
        *kept = made;
    }
    (*kept)->references++;
    return *kept;
}

static const char *setting_once(const char *name, const char **value)
{
    if (!*value) {
        const char *given = getenv(name);
        *value = given ? ot_duplicate_string(given) : "";
    }
    return *value ? *value : "";
}

static bool is_worth_observing(const struct launch *launch,
                               const struct launch_footprint *footprint)
{
    static const char *setting;
    const struct kernel *kernel = launch->kernel;
    bool is_unsettled = false, is_contended = false, may_conflict = ot_may_run_out_of_order();
    for (uint32_t i = 0; i < footprint->touches.count; i++) {
        const struct touch *touch = &footprint->touches.items[i];
        if (touch->is_certain || !kernel->code->model->arguments.items[touch->argument].is_global)
            continue;
        struct storage *storage = kernel->parameters.items[touch->argument].use.storage;
        is_unsettled = true;
        is_contended |= storage->is_contended || home_of(storage)->is_contended;
        may_conflict |= storage->home || storage->open_mappings.count;
    }
    /* The layer would wait for what may wait for the calling thread. */
    if (!is_unsettled || !kernel->code->model->observing_source || kernel->code->is_unobservable ||
        ot_has_unset_user_event() || ot_layer_callbacks)
        return false;
    const char *choice = setting_once("OPTRACE_OBSERVE", &setting);
    if (strcmp(choice, "always") == 0 || strcmp(choice, "never") == 0)
        return *choice == 'a';
    double items = 1;
    for (int d = 0; d < launch->shape.rank; d++)
        items *= (double)launch->shape.sizes[d];
    uint32_t allowed = items <= SMALL_GRID ? OBSERVED_IF_SMALL : OBSERVED_AT_FIRST;
    return is_contended || (may_conflict && kernel->code->observations < allowed);
}

static void observe(const struct launch *launch, struct launch_bytes *bytes)
{
    launch->kernel->code->observations++;
    ot_layer_unlock();
    bytes->is_observed = ot_observe_launch(launch, &bytes->analysed->footprint, &bytes->observed);
    fit_to_objects(launch->kernel, &bytes->observed);
    ot_layer_lock();
}

static bool is_replaced(const struct kernel *kernel, const struct launch_bytes *bytes,
                        const struct touch *touch)
{
    return bytes->is_observed && !touch->is_certain &&
           kernel->code->model->arguments.items[touch->argument].is_global;
}

static const char *name_of(const struct kernel *kernel)
{
    const struct kernel_argument *named = ot_kernel_argument(kernel->indirect_argument);
    return named ? named->kernel : "a kernel";
}

static const char *why_no_model(const struct kernel *kernel)
{
    return kernel->code && kernel->code->why_not ? kernel->code->why_not : "it has no source";
}

/* Null if it is settled. */
static const char *why_unsettled(const struct kernel *kernel, const struct launch_bytes *bytes)
{
    if (!bytes->analysed)
        return why_no_model(kernel);
    const struct launch_footprint *analysed = &bytes->analysed->footprint;
    for (uint32_t i = 0; i < analysed->touches.count; i++) {
        const struct touch *touch = &analysed->touches.items[i];
        if (!touch->is_certain && !is_replaced(kernel, bytes, touch))
            return analysed->is_cut_short ? "it takes too long to analyse"
                                          : "its source does not decide its bytes";
    }
    return ot_footprint_is_settled(&bytes->observed) ? NULL : "its bytes are too scattered";
}

static void log_launch(const char *path, const struct kernel *kernel,
                       const struct launch_bytes *bytes)
{
    const char *cause = why_unsettled(kernel, bytes);
    struct text line = {0};
    if (cause)
        ot_text_printf(&line, "unsettled %s: %s\n", name_of(kernel), cause);
    else
        ot_text_printf(&line, "%s %s\n", bytes->is_observed ? "observed" : "settled",
                       name_of(kernel));
    if (!ot_append_to_file(path, &line, false))
        ot_channel_tell(CHANNEL_FAILURE, "cannot write to '%s'", path);
    ot_text_release(&line);
}

static void tell_of_first_unanalysed(const struct kernel *kernel)
{
    static bool has_told;
    if (has_told)
        return;
    has_told = true;
    if (ot_libclang_load())
        ot_channel_tell(CHANNEL_GAP, "the program's kernels were not fully checked: %s",
                        ot_libclang_load());
    else
        ot_channel_tell(CHANNEL_NOTE,
                        "the kernel %s was not analysed, so races with it are only warnings: %s",
                        name_of(kernel), why_no_model(kernel));
}

void ot_find_launch_bytes(const struct launch *launch, struct launch_bytes *bytes)
{
    static const char *setting;
    struct kernel_code *code = launch->kernel->code;
    if (code && code->model && code->model->arguments.count == launch->kernel->argument_count) {
        bytes->analysed = footprint_of(launch);
        if (bytes->analysed && is_worth_observing(launch, &bytes->analysed->footprint))
            observe(launch, bytes);
    } else {
        bytes->analysed = NULL;
        tell_of_first_unanalysed(launch->kernel);
    }
    const char *path = setting_once("OPTRACE_FOOTPRINT_LOG", &setting);
    if (*path)
        log_launch(path, launch->kernel, bytes);
}

static void use_touch(struct enqueue *call, const struct kernel *kernel, const struct touch *touch,
                      enum assumption if_certain, enum assumption if_possible)
{
    const struct parameter *parameter = &kernel->parameters.items[touch->argument];
    struct use use = parameter->use;
    use.region = touch->region;
    use.region.offset += parameter->origin;
    use.writes = touch->writes && (touch->is_certain || use.writes);
    use.assumption = touch->is_atomic ? ASSUMES_ATOMIC : if_certain;
    if (!touch->is_certain)
        use.assumption = if_possible;
    if (parameter->is_image && !parameter->pixel_bytes)
        use.assumption = ASSUMES_LAYOUT;
    ot_enqueue_use(call, &use);
}

void ot_use_launch_bytes(struct enqueue *call, const struct kernel *kernel,
                         struct launch_bytes *bytes)
{
    const struct launch_footprint *analysed = bytes->analysed ? &bytes->analysed->footprint : NULL;
    enum assumption if_observed = ASSUMES_NOTHING;
    for (uint32_t i = 0; analysed && i < analysed->touches.count; i++) {
        const struct touch *touch = &analysed->touches.items[i];
        if_observed = touch->is_atomic ? ASSUMES_TURN : if_observed;
        use_touch(call, kernel, touch, ASSUMES_NOTHING,
                  is_replaced(kernel, bytes, touch) ? ASSUMES_OBSERVED : ASSUMES_BYTES);
    }
    for (uint32_t i = 0; bytes->is_observed && i < bytes->observed.touches.count; i++)
        use_touch(call, kernel, &bytes->observed.touches.items[i], if_observed, ASSUMES_BYTES);
    for (uint32_t i = analysed ? kernel->argument_count : 0; i < kernel->parameters.count; i++)
        ot_enqueue_use(call, &kernel->parameters.items[i].use);
    ot_shared_footprint_drop(bytes->analysed);
    ARRAY_RELEASE(bytes->observed.touches);
}
