/* Questions and settings that involve no work on the device. */
#include "api/call.h"

#include "core/counter.h"
#include "runtime/host_pool.h"

#include <string.h>

const optrace_diagnostic *ot_op_error(void)
{
    return ot_error();
}

void ot_op_clear_error(void)
{
    ot_clear_error();
}

const char *ot_op_version(void)
{
    return PACKAGE_VERSION;
}

const char *ot_op_device_name(void)
{
    struct runtime *runtime = current_runtime(current_context());
    return runtime_ready(runtime) ? runtime->name : NULL;
}

int64_t ot_op_counter(const char *name)
{
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        if (strcmp(name, ot_counter_names[counter]) == 0)
            return counter_value((enum counter)counter);
#define X(id, name) " " name
    ot_fail_with_hint(FAIL_ARGUMENT, "the counters are:" COUNTERS(X), "there is no counter '%.80s'",
                      name);
#undef X
    return -1;
}

int64_t ot_op_size(struct tensor *t, int axis)
{
    return ot_check_real_axis(&axis, t->geometry.rank) ? t->geometry.shape[axis] : -1;
}

int64_t ot_op_stride(struct tensor *t, int axis)
{
    return ot_check_real_axis(&axis, t->geometry.rank) ? t->geometry.strides[axis] : -1;
}

int ot_op_rank(struct tensor *t)
{
    return t->geometry.rank;
}

int64_t ot_op_numel(struct tensor *t)
{
    return geometry_elements(&t->geometry);
}

optrace_dtype ot_op_dtype_of(struct tensor *t)
{
    return t->dtype;
}

void ot_op_set_name(struct tensor *t, const char *name)
{
    if (t->storage)
        ot_storage_set_name(t->storage, name);
}

void ot_op_set_stream_name(struct stream *stream, const char *name)
{
    ot_stream_set_name(stream, name);
}

void ot_op_set_race_handler(optrace_race_handler *handler, void *user)
{
    ot_set_race_handler(handler, user);
}

void ot_op_empty_cache(void)
{
    ot_release_cached_host_blocks();
    for (uint32_t i = 0; ot_runtime_at(i); i++)
        ot_release_cached_blocks(ot_runtime_at(i));
}
