/* Forces a schedule, by holding one stream back while the others run. */
#ifndef T_CONFORMANCE_HOLD_H
#define T_CONFORMANCE_HOLD_H

#include "runtime/stream.h"

#include "core/handle.h"

/* What the stream is given from now on starts only after let_go. A driver may wait for all streams
 * when it loads a kernel, so run each kernel once beforehand. A GPU has at most 32 hardware queues,
 * and a held stream stops any that shares its own, so keep fewer streams than that. */
static inline struct backend_gate *hold(optrace_stream stream)
{
    struct stream *object = ot_handle_get(stream.id, HANDLE_STREAM, "stream");
    struct queue *queue = object ? stream_queue(object) : NULL;
    if (!queue)
        return NULL;
    queue_lock(queue);
    struct backend_gate *gate = queue->runtime->backend->hold(queue->backend_queue);
    queue_unlock(queue);
    return gate;
}

/* For a gate of the default device's back end. */
static inline void let_go(struct backend_gate *gate)
{
    if (gate)
        ot_default_runtime.backend->let_go(gate);
}

#endif
