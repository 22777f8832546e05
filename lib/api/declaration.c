#include "api/declaration.h"

#include "cache/disk_cache.h"
#include "core/arithmetic.h"
#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "emit/user_source.h"
#include "footprint/footprint.h"
#include "order/region.h"
#include "runtime/shutdown.h"

#include <inttypes.h>
#include <stdio.h>

/* A launch that has passed is noted in the disk cache, so that later runs do not load libclang. */
#define FINGERPRINT "declarations " PACKAGE_VERSION

enum { MAX_VALUES = GRID_AXES + MAX_KERNEL_PARAMETERS * (1 + 2 * OPTRACE_MAX_RANK) };

/* A launch of the source that ot_user_source gives, with each view at the start of its buffer. */
struct trial {
    const struct user_kernel *kernel;
    struct launch_shape shape;
    uint32_t buffer_count, value_count;
    struct buffer {
        const struct kernel_parameter *parameter;
        struct region view;
    } buffers[MAX_KERNEL_PARAMETERS];
    int64_t values[MAX_VALUES];
    bool has_warned;
};

static void add_tensor(struct trial *trial, const struct kernel_parameter *parameter,
                       const struct tensor *tensor)
{
    struct geometry geometry = tensor->geometry;
    if (!parameter->is_strided)
        ot_geometry_row_major(&geometry, tensor->geometry.rank, tensor->geometry.shape);
    trial->value_count++;
    for (int axis = 0; axis < parameter->rank; axis++) {
        trial->values[trial->value_count++] = geometry.shape[axis];
        trial->values[trial->value_count++] = geometry.strides[axis];
    }
    struct buffer *buffer = &trial->buffers[trial->buffer_count++];
    buffer->parameter = parameter;
    ot_region_of_view(&buffer->view, dtype_bytes(parameter->dtype), 0, geometry.rank,
                      geometry.shape, geometry.strides);
}

/* False if a tensor is fake, as the scalars beside it may be too. */
static bool describe(struct trial *trial, int rank, const int64_t *grid,
                     struct tensor *const *by_parameter)
{
    const struct signature *signature = &trial->kernel->signature;
    trial->shape.rank = GRID_AXES;
    for (int axis = 0; axis < GRID_AXES; axis++) {
        int64_t size = axis < rank ? grid[axis] : 1, group = signature->group[axis];
        trial->values[trial->value_count++] = size;
        trial->shape.sizes[axis] = group ? ceil_div(size, group) * group : size;
        trial->shape.group[axis] = group;
    }
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        const struct tensor *argument = by_parameter[i];
        if (parameter->role == ROLE_SCALAR)
            ot_number_store(ot_number_convert(argument->value, argument->dtype, parameter->dtype),
                            parameter->dtype, &trial->values[trial->value_count++]);
        else if (argument && argument->storage->state == STORAGE_FAKE)
            return false;
        else if (argument)
            add_tensor(trial, parameter, argument);
    }
    return true;
}

/* A condition may test the device, which libclang knows nothing of. */
static bool has_condition(const char *source)
{
    while ((source = strchr(source, '#'))) {
        source += 1 + strspn(source + 1, " \t");
        if (strncmp(source, "if", 2) == 0)
            return true;
    }
    return false;
}

static struct kernel_model *model_of(const struct user_kernel *kernel)
{
    struct text text = {0}, why_not = {0};
    ot_print_const_macros(kernel->made_const[DIALECT_OPENCL], 0, &text);
    bool is_whole = ot_user_source(
        kernel, &(struct source_variant){.dialect = DIALECT_OPENCL, .name = "ot_kernel"}, &text);
    const char *own_part = is_whole ? strstr(ot_text_string(&text), "#line") : NULL;
    struct kernel_source *source =
        own_part && !has_condition(own_part)
            ? ot_kernel_source_parse(&(struct source_build){.text = ot_text_string(&text)},
                                     &why_not)
            : NULL;
    struct kernel_model *model = source ? ot_kernel_model_new(source, "ot_kernel", &why_not) : NULL;
    ot_kernel_source_free(source);
    ot_text_release(&text);
    ot_text_release(&why_not);
    return model;
}

static bool leaves(const struct region *view, const struct region *touched)
{
    if (!view->run || touched->offset < 0 || region_last(touched) > region_last(view) ||
        !ot_regions_overlap(view, touched))
        return true;
    int64_t bytes = touched->run;
    for (int d = 0; d < touched->rank; d++)
        bytes *= touched->axes[d].count;
    return ot_region_is_nested(view) && ot_region_is_nested(touched) &&
           ot_regions_shared(view, touched).count < bytes;
}

static int64_t element_of(int64_t byte, int64_t element_bytes)
{
    return byte / element_bytes - (byte % element_bytes < 0);
}

static void judge_touch(struct trial *trial, const struct touch *touch, bool reads_first)
{
    const struct buffer *buffer = &trial->buffers[touch->argument];
    const struct kernel_parameter *parameter = buffer->parameter;
    int64_t size = dtype_bytes(parameter->dtype);
    const char *fault = NULL;
    if (touch->writes && parameter->role == ROLE_IN)
        fault = "which is declared 'in'";
    else if (leaves(&buffer->view, &touch->region))
        fault = "and so leaves the view that is passed";
    else if (!touch->writes && parameter->role == ROLE_OUT && reads_first)
        fault = "which is declared 'out' and not yet written";
    if (!fault || (!touch->writes && trial->has_warned))
        return;
    char cause[CAUSE_BYTES];
    snprintf(cause, sizeof cause, "'%s' %s from %s[%" PRId64 "] to %s[%" PRId64 "], %s",
             trial->kernel->callee.name, touch->writes ? "writes" : "reads", parameter->name.string,
             element_of(touch->region.offset, size), parameter->name.string,
             element_of(region_last(&touch->region), size), fault);
    if (touch->writes)
        ot_set_error(FAIL_SIGNATURE,
                     "declare all that it touches, and check its grid and its bounds", "%s", cause);
    else
        ot_warn("%s; races on what it reads can be missed", cause);
    trial->has_warned = true;
}

/* False if libclang could not say. */
static bool judge(struct trial *trial)
{
    struct kernel_model *model = ot_libclang_load() ? NULL : model_of(trial->kernel);
    struct launch_argument arguments[MAX_KERNEL_PARAMETERS + 1] = {0};
    struct launch_footprint footprint = {0};
    arguments[trial->buffer_count].value = trial->values;
    arguments[trial->buffer_count].value_bytes = trial->value_count * sizeof *trial->values;
    if (model &&
        ot_launch_footprint(model, &trial->shape, arguments, FOOTPRINT_STEPS / 4, &footprint)) {
        for (uint32_t i = 0; i < footprint.touches.count; i++) {
            const struct touch *touch = &footprint.touches.items[i];
            if (touch->is_certain)
                judge_touch(trial, touch,
                            (footprint.read_first & ~footprint.written_first) >> touch->argument &
                                1);
        }
    }
    ARRAY_RELEASE(footprint.touches);
    ot_kernel_model_free(model);
    return !ot_libclang_load();
}

static struct kernel_name name_of(const struct trial *trial)
{
    uint64_t hash = XXH3_64bits(trial->kernel->hashes[DIALECT_OPENCL], 2 * sizeof hash);
    hash = XXH3_64bits_withSeed(&trial->shape, sizeof trial->shape, hash);
    hash = XXH3_64bits_withSeed(trial->values, trial->value_count * sizeof *trial->values, hash);
    for (uint32_t i = 0; i < trial->buffer_count; i++) {
        const int64_t facts[] = {trial->buffers[i].parameter->role, trial->buffers[i].view.run};
        hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
    }
    struct kernel_name name = {0};
    snprintf(name.string, sizeof name.string, "%016" PRIx64, hash);
    return name;
}

bool ot_verify_declaration(struct user_kernel *kernel, int rank, const int64_t *grid,
                           struct tensor *const *by_parameter)
{
    struct trial *trial = ot_alloc_zeroed(1, sizeof *trial);
    if (!trial)
        return false;
    trial->kernel = kernel;
    if (describe(trial, rank, grid, by_parameter)) {
        struct kernel_name name = name_of(trial);
        struct cached_program passed;
        void *entry = ot_disk_cache_load(FINGERPRINT, name.string, &passed);
        /* libclang is a compiler too: exit tears it down. */
        if (!entry && ot_begin_build()) {
            if (judge(trial) && !trial->has_warned && !ot_failed())
                ot_disk_cache_save(FINGERPRINT, &(struct cached_program){&name, 1, "", 0});
            ot_end_build();
        }
        ot_free(entry);
        if (!ot_failed())
            atomic_store_explicit(&kernel->is_verified, true, memory_order_relaxed);
    }
    ot_free(trial);
    return !ot_failed();
}
