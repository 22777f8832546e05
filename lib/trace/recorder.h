/* Writes a thread's calls down as a key and its bindings, and runs them when it is flushed.
 * An eager call is flushed at once, and a trace at its exit or at a graph break. */
#ifndef OT_TRACE_RECORDER_H
#define OT_TRACE_RECORDER_H

#include "graph/key.h"
#include "runtime/run.h"
#include "trace/tensor.h"

/* One node, in terms of objects. graph.h says which op uses what. */
struct request {
    enum op op;
    optrace_dtype dtype;
    int axis;
    int operand_count, result_count;
    bool is_opaque;
    uint32_t constant_bytes;
    struct tensor *const *operands;
    struct tensor *const *results;
    struct stream *stream; /* null: the current one */
    struct stream *waited_on;
    struct event *event;
    const void *host;       /* what a write copies */
    bool host_outlasts_run; /* so it needs no copy of its own */
    bool takes_any_host;    /* host tensors of other devices too */
    const void *constants;  /* these go in the key, so they have no padding */
    struct callee *callee;
};

struct graph_break;
struct recorder;

/* Is told of each flush that succeeds, before the recorder is emptied. The plan may be null. */
struct run_listener {
    void (*has_run)(struct run_listener *listener, struct recorder *recorder, struct plan *plan);
    void (*has_broken)(struct run_listener *listener,
                       const struct graph_break *found); /* or null */
    struct run_listener *outer;
};

struct recorder {
    struct run_listener *listener;
    struct graph_key key;
    struct bindings bindings;
    struct index_map indices; /* of objects by address, and of views and scalars by handle */
    const struct stream *latest_stream; /* bound, or null */
    uint32_t latest_stream_index;
    bool takes_fakes;
    bool is_damaged; /* memory ran out in the middle of an entry */
};

bool ot_recorder_add_storage(struct recorder *recorder, struct tensor *tensor,
                             struct runtime *runtime);
bool ot_recorder_add(struct recorder *recorder, const struct request *request,
                     struct stream *stream, optrace_race_policy policy, struct origin origin);
/* Keeps a tensor's storage until the flush. */
void ot_recorder_hold(struct recorder *recorder, const struct tensor *tensor);
/* Where a scalar's value is bound, or NO_INDEX. */
uint32_t ot_recorder_scalar_index(struct recorder *recorder, optrace_tensor scalar);
/* Runs what is recorded, or drops it if an error is set. */
bool ot_recorder_flush(struct recorder *recorder, const char *trace_name);
/* Plans what is recorded for a target, and drops it. The caller frees the plan. */
struct plan *ot_recorder_plan(struct recorder *recorder, const struct target *target);
void ot_recorder_release(struct recorder *recorder);

/* Fails unless the storage holds data, or will once this recorder has been flushed. */
bool ot_check_storage(const struct recorder *recorder, const struct storage *storage);

static inline bool recorder_is_empty(const struct recorder *recorder)
{
    return !recorder->key.words.count && !recorder->is_damaged;
}

#endif
