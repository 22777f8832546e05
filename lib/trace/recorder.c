#include "trace/recorder.h"

#include "passes/passes.h"
#include "trace/plan_cache.h"
#include "trace/recording.h"

/* A huge trace's buffers are not kept for the next one. */
enum { MAX_KEPT_WORDS = 1 << 20 };

bool ot_recorder_add_storage(struct recorder *recorder, struct tensor *tensor,
                             struct runtime *runtime)
{
    return recording_add_storage(recorder, tensor, runtime, tensor->geometry.rank,
                                 geometry_elements(&tensor->geometry));
}

bool ot_check_storage(const struct recorder *recorder, const struct storage *storage)
{
    switch (atomic_load_explicit(&storage->state, memory_order_acquire)) {
    case STORAGE_PENDING:
        return storage->recorder == recorder ||
               ot_fail(FAIL_PENDING_TENSOR,
                       "a tensor belongs to a trace that is still open on another thread");
    case STORAGE_INVALID:
        return ot_fail(FAIL_INVALID_TENSOR,
                       "a tensor has no value, because the trace that made it failed");
    case STORAGE_FAKE:
        return recorder->takes_fakes ||
               ot_fail(FAIL_FAKE, "a tensor has no data, because it was made in a fake scope");
    case STORAGE_READY:
        break;
    }
    return true;
}

static uint32_t *index_of_object(struct recorder *recorder, const void *object)
{
    return index_map_at(&recorder->indices, (uintptr_t)object);
}

/* A view of all of a storage cannot move, so its kernels need no offset argument. Wrapped host
 * memory fills its storage only at some addresses, and those must not need kernels of their own. */
static inline bool is_whole(const struct tensor *tensor)
{
    const struct storage *storage = tensor->storage;
    return geometry_elements(&tensor->geometry) * dtype_bytes(tensor->dtype) == storage->bytes &&
           !(storage->root && storage_is_host(storage)) && !ot_geometry_repeats(&tensor->geometry);
}

static ALWAYS_INLINE uint32_t bind_storage(struct recorder *recorder, const struct tensor *tensor)
{
    struct storage *storage = tensor->storage;
    struct bindings *bindings = &recorder->bindings;
    if (storage_is_pending(storage))
        return storage->index;
    uint32_t *index = index_of_object(recorder, storage);
    if (!index || *index != NO_INDEX)
        return index ? *index : NO_INDEX;
    if (!ARRAY_RESERVE(bindings->storages, 1) ||
        !key_add_external(&recorder->key, tensor->dtype, is_whole(tensor)))
        return NO_INDEX;
    bindings->storages.items[bindings->storages.count] =
        (struct bound_storage){storage_retain(storage), tensor->geometry.offset};
    return *index = bindings->storages.count++;
}

void ot_recorder_hold(struct recorder *recorder, const struct tensor *tensor)
{
    if (tensor->storage->state == STORAGE_READY && !tensor_is_empty(tensor))
        bind_storage(recorder, tensor);
}

static uint32_t add_view(struct recorder *recorder, const struct tensor *tensor)
{
    if (tensor->dynamic_axes)
        ot_key_hint_free_axes(&recorder->key, &tensor->geometry, tensor->dynamic_axes);
    uint32_t storage = bind_storage(recorder, tensor);
    if (storage != NO_INDEX &&
        key_add_view(&recorder->key, storage, &tensor->geometry,
                     tensor->geometry.offset - recorder->bindings.storages.items[storage].offset))
        return recorder->key.view_count - 1;
    recorder->is_damaged = true;
    return NO_INDEX;
}

uint32_t ot_recorder_add_view(struct recorder *recorder, const struct tensor *tensor,
                              const struct runtime *runtime, uint32_t *known)
{
    const struct storage *storage = tensor->storage;
    if (storage->runtime != runtime) {
        ot_fail(FAIL_MIXED_DEVICES, "it runs on %s, but a tensor is on %s", runtime_label(runtime),
                runtime_label(storage->runtime));
        return NO_INDEX;
    }
    if (storage->state != STORAGE_READY && !ot_check_storage(recorder, storage))
        return NO_INDEX;
    uint32_t capacity = recorder->indices.capacity, view = add_view(recorder, tensor);
    if (tensor->handle.id && recorder->indices.capacity != capacity)
        known = index_map_at(&recorder->indices, tensor->handle.id);
    return known ? (*known = view) : NO_INDEX;
}

static uint32_t bind_stream(struct recorder *recorder, struct stream *stream)
{
    struct bindings *bindings = &recorder->bindings;
    if (bindings->streams.count == 0)
        return ARRAY_PUSH(bindings->streams, stream_retain(stream)) ? 0 : NO_INDEX;
    if (bindings->streams.items[0] == stream)
        return 0;
    uint32_t *index = index_of_object(recorder, stream);
    if (index && *index == NO_INDEX && ARRAY_PUSH(bindings->streams, stream_retain(stream)))
        *index = bindings->streams.count - 1;
    return index ? *index : NO_INDEX;
}

uint32_t ot_recorder_other_stream(struct recorder *recorder, struct stream *stream)
{
    uint32_t index = recorder->latest_stream_index = bind_stream(recorder, stream);
    recorder->latest_stream = index == NO_INDEX ? NULL : stream;
    return index;
}

static bool bind_other(struct recorder *recorder, const struct request *request, uint32_t *other)
{
    struct bindings *bindings = &recorder->bindings;
    if (request->waited_on)
        return (*other = bind_stream(recorder, request->waited_on)) != NO_INDEX;
    if (request->event) {
        uint32_t *index = index_of_object(recorder, request->event);
        if (index && *index == NO_INDEX &&
            ARRAY_PUSH(bindings->events, event_retain(request->event)))
            *index = bindings->events.count - 1;
        *other = index ? *index : NO_INDEX;
        return *other != NO_INDEX;
    }
    if (request->op != OP_WRITE)
        return true;
    const struct tensor *written = request->results[0];
    int64_t bytes = geometry_elements(&written->geometry) * dtype_bytes(written->dtype);
    *other = bindings->uploads.count;
    if (request->host_outlasts_run)
        bindings->lent_upload = request->host;
    /* With no data, a write can only be planned. */
    return ARRAY_PUSH(bindings->uploads, request->host && !request->host_outlasts_run
                                             ? ot_duplicate(request->host, (size_t)bytes)
                                             : NULL) &&
           !ot_failed();
}

bool ot_recorder_add(struct recorder *recorder, const struct request *request,
                     struct stream *stream, optrace_race_policy policy, struct origin origin)
{
    int operand_count = request->operand_count, result_count = request->result_count;
    if (operand_count + result_count > MAX_NODE_ARGUMENTS)
        return ot_fail(FAIL_LIMIT, "its %d operands and results pass the limit of %d",
                       operand_count + result_count, MAX_NODE_ARGUMENTS);
    uint32_t arguments[MAX_NODE_ARGUMENTS + 1];
    for (int i = 0; i < operand_count + result_count; i++) {
        const struct tensor *tensor =
            i < operand_count ? request->operands[i] : request->results[i - operand_count];
        bool may_be_elsewhere =
            request->takes_any_host && tensor->storage && storage_is_host(tensor->storage);
        arguments[i] = recording_operand(
            recorder, tensor, may_be_elsewhere ? tensor->storage->runtime : stream->runtime);
        if (arguments[i] == NO_INDEX)
            return false;
    }
    arguments[operand_count + result_count] = 0;
    struct node node = {.op = (uint16_t)request->op,
                        .dtype = (uint8_t)request->dtype,
                        .axis = (uint8_t)request->axis,
                        .race_policy = (uint8_t)policy,
                        .is_opaque = request->is_opaque,
                        .stream = recording_stream(recorder, stream),
                        .operand_count = (uint16_t)operand_count,
                        .result_count = (uint16_t)result_count};
    struct graph_key *key = &recorder->key;
    bool ok = bind_other(recorder, request, &node.other) &&
              recording_add_node(recorder, &node, arguments, &origin) &&
              (!request->constant_bytes ||
               ot_key_add_constants(key, request->constants, request->constant_bytes)) &&
              (!request->callee || ot_key_add_callee(key, request->callee));
    recorder->is_damaged |= !ok;
    return ok;
}

static bool add_targets(struct recorder *recorder)
{
    const struct bindings *bindings = &recorder->bindings;
    bool all_on_default = true;
    for (uint32_t i = 0; i < bindings->streams.count; i++)
        all_on_default &= bindings->streams.items[i]->runtime == &ot_default_runtime;
    for (uint32_t i = 0; !all_on_default && i < bindings->streams.count; i++) {
        struct runtime *runtime = bindings->streams.items[i]->runtime;
        if (!runtime_ready(runtime) || !ot_key_add_target(&recorder->key, &runtime->device->target))
            return false;
    }
    return true;
}

/* The recorder holds one reference to each object, so any other means that it escapes. */
static bool finish_key(struct recorder *recorder, bool traced)
{
    const struct bindings *bindings = &recorder->bindings;
    if (recorder->is_damaged)
        return ot_fail(FAIL_HOST_MEMORY,
                       "the trace is incomplete, because memory ran out while it was recorded");
    for (uint32_t i = 0; i < bindings->storages.count; i++) {
        struct storage *storage = bindings->storages.items[i].storage;
        if (storage_is_pending(storage) && storage->references > 1 &&
            !ot_key_add_escape(&recorder->key, i))
            return false;
    }
    for (uint32_t i = 0; i < bindings->events.count; i++)
        if (!ot_key_add_event(&recorder->key, bindings->events.items[i]->references > 1))
            return false;
    return (recorder->takes_fakes || add_targets(recorder)) &&
           ot_key_finish(&recorder->key, bindings->streams.count, traced);
}

static void release_buffers(struct recorder *recorder)
{
    ot_key_release(&recorder->key);
    ARRAY_RELEASE(recorder->bindings.storages);
    ARRAY_RELEASE(recorder->bindings.scalars);
    ARRAY_RELEASE(recorder->bindings.streams);
    ARRAY_RELEASE(recorder->bindings.events);
    ARRAY_RELEASE(recorder->bindings.uploads);
    ARRAY_RELEASE(recorder->bindings.calls);
    ot_index_map_release(&recorder->indices);
}

static void reset(struct recorder *recorder, enum storage_state new_storages)
{
    enum { AHEAD = 8 };
    struct bindings *bindings = &recorder->bindings;
    for (uint32_t i = 0; i < bindings->storages.count; i++) {
        struct storage *storage = bindings->storages.items[i].storage;
        if (i + AHEAD < bindings->storages.count)
            prefetch_block(bindings->storages.items[i + AHEAD].storage);
        if (storage_is_pending(storage))
            storage_set_state(storage, new_storages);
        ot_storage_release(storage);
    }
    for (uint32_t i = 0; i < bindings->streams.count; i++)
        ot_stream_release(bindings->streams.items[i]);
    for (uint32_t i = 0; i < bindings->events.count; i++)
        ot_event_release(bindings->events.items[i]);
    for (uint32_t i = 0; i < bindings->uploads.count; i++)
        ot_free(bindings->uploads.items[i]);
    bindings->storages.count = bindings->scalars.count = bindings->streams.count = 0;
    bindings->events.count = bindings->uploads.count = bindings->calls.count = 0;
    ot_key_clear(&recorder->key);
    recorder->latest_stream = NULL;
    recorder->is_damaged = false;
    ot_index_map_clear(&recorder->indices);
    if (recorder->key.words.capacity > MAX_KEPT_WORDS)
        release_buffers(recorder);
}

uint32_t ot_recorder_scalar_index(struct recorder *recorder, optrace_tensor scalar)
{
    const uint32_t *operand = index_map_at(&recorder->indices, scalar.id);
    return operand && *operand != NO_INDEX ? *operand & ~SCALAR_OPERAND : NO_INDEX;
}

bool ot_recorder_flush(struct recorder *recorder, const char *trace_name)
{
    struct plan *plan = NULL;
    bool ok = !ot_failed();
    if (ok && (recorder->bindings.calls.count || recorder->is_damaged)) {
        if (finish_key(recorder, trace_name))
            plan = ot_plan_for(&recorder->key, &recorder->bindings, trace_name);
        ok = plan && ot_run_bound(plan, &recorder->bindings);
    }
    for (struct run_listener *listener = recorder->listener; listener && ok;
         listener = listener->outer)
        listener->has_run(listener, recorder, plan);
    reset(recorder, ok ? STORAGE_READY : STORAGE_INVALID);
    return ok;
}

struct plan *ot_recorder_plan(struct recorder *recorder, const struct target *target)
{
    struct plan *plan =
        !ot_failed() && finish_key(recorder, true) ? ot_compile(&recorder->key, target) : NULL;
    reset(recorder, STORAGE_FAKE);
    return plan;
}

void ot_recorder_release(struct recorder *recorder)
{
    reset(recorder, STORAGE_INVALID);
    release_buffers(recorder);
}
