/* The steps of recording a node. They are inline because an op has a few dozen nanoseconds. */
#ifndef OT_TRACE_RECORDING_H
#define OT_TRACE_RECORDING_H

#include "graph/key_entries.h"
#include "trace/recorder.h"

/* In recorder.c; for what the recorder has not met yet. Both give NO_INDEX after a failure.
 * The view's index is also left in `known`. */
uint32_t ot_recorder_add_view(struct recorder *recorder, const struct tensor *tensor,
                              const struct runtime *runtime, uint32_t *known);
uint32_t ot_recorder_other_stream(struct recorder *recorder, struct stream *stream);

static inline bool storage_is_pending(const struct storage *storage)
{
    return atomic_load_explicit(&storage->state, memory_order_acquire) == STORAGE_PENDING;
}

/* Notes that memory has run out in the middle of an entry. */
static inline bool recording_damaged(struct recorder *recorder)
{
    recorder->is_damaged = true;
    return false;
}

/* Gives a row-major tensor a new storage. The rank and the count are its own. */
static ALWAYS_INLINE bool recording_add_storage(struct recorder *recorder, struct tensor *tensor,
                                                struct runtime *runtime, int rank, int64_t elements)
{
    struct bindings *bindings = &recorder->bindings;
    struct storage *storage =
        ARRAY_RESERVE(bindings->storages, 1)
            ? ot_storage_new(runtime, elements * dtype_bytes(tensor->dtype), STORAGE_PENDING, 2)
            : NULL;
    if (!storage)
        return false;
    storage->recorder = recorder;
    storage->index = bindings->storages.count;
    bindings->storages.items[bindings->storages.count++] = (struct bound_storage){storage, 0};
    tensor->storage = storage;
    tensor->view = recorder->key.view_count;
    return key_add_fresh(&recorder->key, tensor->dtype, rank, tensor->geometry.shape) ||
           recording_damaged(recorder);
}

static inline uint32_t recording_add_scalar(struct recorder *recorder, const struct tensor *scalar)
{
    struct bindings *bindings = &recorder->bindings;
    if (ARRAY_PUSH(bindings->scalars, scalar->value) &&
        key_add_scalar(&recorder->key, scalar->dtype))
        return (bindings->scalars.count - 1) | SCALAR_OPERAND;
    recorder->is_damaged = true;
    return NO_INDEX;
}

/* Checks that a tensor can be used on a device, and gives its index as an operand, or NO_INDEX. */
static ALWAYS_INLINE uint32_t recording_operand(struct recorder *recorder,
                                                const struct tensor *tensor,
                                                const struct runtime *runtime)
{
    const struct storage *storage = tensor->storage;
    if (storage && tensor->view != NO_INDEX && storage->runtime == runtime &&
        storage->recorder == recorder && storage_is_pending(storage))
        return tensor->view;
    /* A tensor with no handle is the call's own. */
    uint32_t unknown = NO_INDEX;
    uint32_t *known =
        tensor->handle.id ? index_map_at(&recorder->indices, tensor->handle.id) : &unknown;
    if (!known)
        return NO_INDEX;
    if (!storage)
        return *known != NO_INDEX ? *known : (*known = recording_add_scalar(recorder, tensor));
    return *known != NO_INDEX && storage->runtime == runtime
               ? *known
               : ot_recorder_add_view(recorder, tensor, runtime, known);
}

static inline uint32_t recording_stream(struct recorder *recorder, struct stream *stream)
{
    return stream == recorder->latest_stream ? recorder->latest_stream_index
                                             : ot_recorder_other_stream(recorder, stream);
}

static ALWAYS_INLINE bool recording_add_node(struct recorder *recorder, const struct node *node,
                                             const uint32_t *arguments, const struct origin *origin)
{
    return (node->stream != NO_INDEX && ARRAY_PUSH(recorder->bindings.calls, *origin) &&
            key_add_node(&recorder->key, node, arguments)) ||
           recording_damaged(recorder);
}

#endif
