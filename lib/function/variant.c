#include "function/variant.h"

#include <inttypes.h>

static struct argument_guard guard_for(const struct argument *argument)
{
    struct argument_guard guard = {.kind = argument->kind, .first = argument->first};
    if (argument->kind == HANDLE_STREAM)
        guard.runtime = argument->stream->runtime;
    if (argument->kind != HANDLE_TENSOR)
        return guard;
    const struct tensor *tensor = argument->tensor;
    guard.is_scalar = !tensor->storage;
    guard.is_on_host = tensor->storage && storage_is_host(tensor->storage);
    guard.dtype = tensor->dtype;
    guard.runtime = tensor->storage ? tensor->storage->runtime : NULL;
    guard.geometry = tensor->geometry;
    return guard;
}

struct variant *ot_variant_new(struct capture *capture, const struct arguments *arguments,
                               const struct freedom *freedoms, pthread_mutex_t *lock)
{
    struct variant *variant = ot_alloc_zeroed(1, sizeof *variant);
    if (!variant)
        return NULL;
    variant->references = 1;
    variant->routine = (struct routine){.script = *capture->script, .lock = lock};
    *capture->script = (struct script){0};
    ARRAY_MOVE(variant->memory.list, capture->memory.list);
    variant->config_bytes = capture->config_bytes;
    variant->config = capture->config_copy;
    capture->config_copy = NULL;
    variant->guards_in_config = capture->guards_in_config;
    variant->config_address = capture->guards_in_config ? capture->config : NULL;
    variant->guards = ot_alloc_zeroed(arguments->guarded, sizeof *variant->guards);
    if (!variant->guards) {
        ot_variant_release(variant);
        return NULL;
    }
    for (uint32_t i = 0; i < arguments->guarded; i++) {
        variant->guards[i] = guard_for(&arguments->list[i]);
        if (i < variant->routine.script.inputs)
            variant->guards[i].freedom = freedoms[i];
    }
    return variant;
}

void ot_variant_release(struct variant *variant)
{
    if (!variant || atomic_fetch_sub(&variant->references, 1) > 1)
        return;
    ot_routine_release(&variant->routine);
    ot_memory_guards_release(&variant->memory);
    ot_free(variant->config);
    ot_free(variant->guards);
    ot_free(variant);
}

struct check {
    const struct variant *variant;
    uint32_t index;
    struct text *why;
};

static PRINTF_LIKE(3, 4) bool miss(const struct check *check, const char *subject,
                                   const char *format, ...)
{
    if (!check->why)
        return false;
    ot_text_add(check->why, subject);
    ot_describe_argument(check->variant, check->index, check->why);
    va_list values;
    va_start(values, format);
    ot_text_vprintf(check->why, format, values);
    va_end(values);
    return false;
}

static bool has_same_stride(const struct geometry *a, const struct geometry *b, int axis)
{
    return a->shape[axis] <= 1 || b->shape[axis] <= 1 || a->strides[axis] == b->strides[axis];
}

static bool geometry_holds(const struct check *check, const struct argument_guard *guard,
                           const struct geometry *now)
{
    const struct geometry *was = &guard->geometry;
    if (was->rank != now->rank)
        return miss(check, "the shape of ", " was %s and is now %s", SHAPE_OF(*was),
                    SHAPE_OF(*now));
    for (int axis = 0; axis < was->rank; axis++)
        if (!(guard->freedom.axes >> axis & 1) && was->shape[axis] != now->shape[axis])
            return miss(check, "the size of ", " on axis %d was %" PRId64 " and is now %" PRId64,
                        axis, was->shape[axis], now->shape[axis]);
    for (int axis = 0; !guard->freedom.strides && axis < was->rank; axis++)
        if (!has_same_stride(was, now, axis))
            return miss(check, "the strides of ", " were %s and are now %s",
                        ot_shape_text(was->rank, was->strides).string,
                        ot_shape_text(now->rank, now->strides).string);
    return true;
}

static const char *kind_name(const struct argument_guard *guard)
{
    if (guard->is_on_host)
        return "a host tensor";
    return guard->is_scalar ? "a scalar" : ot_handle_kind_name(guard->kind);
}

static bool miss_sharing(const struct check *check, const struct argument_guard *was,
                         const struct argument_guard *now)
{
    bool shares = now->first != check->index;
    const char *relation = was->kind == HANDLE_TENSOR ? shares ? " did not alias " : " aliased "
                           : shares                   ? " was not equal to "
                                                      : " was equal to ";
    if (!check->why)
        return false;
    miss(check, "", "%s", relation);
    ot_describe_argument(check->variant, shares ? now->first : was->first, check->why);
    ot_text_printf(check->why, " and now %s%s", was->kind == HANDLE_TENSOR ? "does" : "is",
                   shares ? "" : " not");
    return false;
}

static bool argument_holds(const struct check *check, const struct argument *argument)
{
    const struct argument_guard *was = &check->variant->guards[check->index];
    struct argument_guard now = guard_for(argument);
    if (was->kind != now.kind || was->is_scalar != now.is_scalar ||
        was->is_on_host != now.is_on_host)
        return miss(check, "", " was %s and is now %s", kind_name(was), kind_name(&now));
    if (was->dtype != now.dtype)
        return miss(check, "the dtype of ", " was %s and is now %s", ot_dtype_name(was->dtype),
                    ot_dtype_name(now.dtype));
    if (was->runtime && now.runtime && was->runtime != now.runtime)
        return miss(check, "the device of ", " was %s and is now %s", runtime_label(was->runtime),
                    runtime_label(now.runtime));
    if (was->first != now.first)
        return miss_sharing(check, was, &now);
    return geometry_holds(check, was, &now.geometry);
}

bool ot_variant_arguments_hold(const struct variant *variant, const struct arguments *arguments,
                               struct text *why)
{
    for (uint32_t i = 0; i < arguments->guarded; i++)
        if (!argument_holds(&(struct check){variant, i, why}, &arguments->list[i]))
            return false;
    return true;
}

void ot_variant_loosen(const struct variant *variant, uint32_t input, const struct tensor *tensor,
                       struct freedom *freedom)
{
    const struct geometry *was = &variant->guards[input].geometry, *now = &tensor->geometry;
    for (int axis = 0; was->rank == now->rank && axis < now->rank; axis++) {
        if (was->shape[axis] != now->shape[axis])
            freedom->axes |= (uint8_t)(1U << axis);
        freedom->strides |= !has_same_stride(was, now, axis);
    }
}
