/* A thread's ambient state, the scopes that change it, and the handles that they own. */
#ifndef OT_TRACE_CONTEXT_H
#define OT_TRACE_CONTEXT_H

#include "core/handle.h"
#include "trace/recorder.h"
#include "trace/write_watch.h"

/* What becomes of a call: it runs now, it is recorded for later, or only its shape is wanted. */
struct handler {
    bool (*give_storage)(struct context *context, struct tensor *tensor);
    bool (*take)(struct context *context, const struct request *request);
    bool runs_each_call;
    bool has_device;
};

extern const struct handler ot_eager_handler, ot_trace_handler, ot_fake_handler,
    ot_planning_handler;

/* A scope's exit puts all of this back. */
struct ambient {
    const struct handler *handler;
    struct stream *stream;                               /* holds a reference */
    struct level *level;                                 /* the innermost; see level.h */
    optrace_race_policy race_policy, chosen_race_policy; /* they differ under deterministic */
    uint32_t label;                                      /* see core/annotation.h */
    optrace_dtype autocast_dtype;                        /* f32 unless it autocasts */
    bool autocasts, is_deterministic, is_inference;
    bool is_full_graph, never_traces;
    /* The places in the stack of the innermost scopes of some kinds, plus 1. */
    uint32_t parallel, state, expr_handler, no_grad, inference, saved_tensor_hooks;
    uint32_t subgraph; /* in a body of optrace_cond or optrace_while, the depth of its owner */
};

static inline void stop_autocast(struct ambient *ambient)
{
    ambient->autocasts = false;
    ambient->autocast_dtype = OPTRACE_F32;
}

union op_value;
struct graph_break;
struct formula;

/* Watches the outermost calls of a body that is being traced. */
struct observer {
    /* `arguments` is null if they are no plain data. */
    void (*see_call)(struct context *context, enum op op, const union op_value *arguments,
                     const union op_value *result);
    void (*see_break)(struct context *context, const struct graph_break *found);
    void (*see_formula)(struct context *context, const struct formula *formula,
                        const optrace_tensor *inputs, const optrace_tensor *results);
    bool (*allows_write)(struct context *context, const struct tensor *tensor);
};

struct scope {
    uint64_t id;
    struct ambient outer;
    bool owns_handles;
    /* Called after the handles are freed, and before the ambient state is put back. */
    void (*finish)(struct context *context, struct scope *scope);

    /* For a parallel scope. */
    struct event *start;
    ARRAY(struct stream *) branches;

    /* For the other scopes that have a `finish`. */
    void *subject;
    int64_t value;
};

struct context {
    struct ambient ambient;
    /* The thread's own variables. Naming one takes a call to the dynamic linker; these do not. */
    struct call_state *call;
    struct recycler *recycler;
    struct slot_list *spare_slots;
    int call_depth; /* a composite op makes calls of its own */
    struct origin origin;
    struct stream *displaced; /* the current stream, while the call runs on another device */
    call_site forced_site;    /* if set, it stands for the place of every call */
    bool dumps;               /* its calls go to OPTRACE_DUMP */
    bool is_replaying;        /* its calls come from a function's script, not from the program */
    bool is_on_trial;         /* see function/replay.h */
    int body_depth;
    struct observer *observer;
    const struct example_mask *example_mask; /* the innermost; see level.h */
    struct scalar_log *scalar_log;
    struct recorder recorder;
    ARRAY(struct scope) scopes;
    ARRAY(uint64_t) owned; /* handles; a 0 starts each owner's */
    uint32_t owner_depth;
    char trace_name[64];
};

extern _Thread_local struct context ot_context;

__attribute__((cold)) void ot_context_start(struct context *context);

static inline struct context *current_context(void)
{
    struct context *context = held_in_register(&ot_context);
    if (!context->ambient.handler)
        ot_context_start(context);
    return context;
}

/* The current device is the current stream's. */
static inline struct runtime *current_runtime(const struct context *context)
{
    return context->ambient.stream->runtime;
}

/* In level.c. */
bool ot_levels_see_request(struct context *context, const struct request *request);

static inline bool context_take(struct context *context, const struct request *request)
{
    if (context->ambient.level && !ot_levels_see_request(context, request))
        return false;
    return context->ambient.handler->take(context, request);
}

/* A fake scope leaves real tensors as they are. */
static inline bool counts_writes_to(const struct context *context, const struct storage *storage)
{
    return context->ambient.handler->has_device || storage->state == STORAGE_FAKE;
}

/* For an op that is about to write a tensor. */
static inline bool may_write(struct context *context, const struct tensor *tensor)
{
    return !context->observer || context->call_depth > 1 ||
           context->observer->allows_write(context, tensor);
}

/* For an op that has written a tensor. What a composite op writes is its own. */
static inline void count_write(const struct context *context, const struct tensor *tensor)
{
    struct storage *storage = tensor->storage;
    if (atomic_load_explicit(&storage->watches, memory_order_relaxed))
        ot_watches_see_write(context, storage, tensor);
    if (context->call_depth == 1 && !context->ambient.is_inference &&
        counts_writes_to(context, storage))
        atomic_fetch_add_explicit(&storage->version, 1, memory_order_relaxed);
}

/* In handler.c. Runs what is recorded, for a call that needs the device to have done it.
 * False after an error, and where there is no device to ask. */
bool ot_reach_device(struct context *context);

/* In ownership.c. */
bool ot_make_room_to_own(struct context *context);
bool ot_owner_begin(struct context *context);
/* Frees the innermost owner's handles. */
void ot_owner_end(struct context *context);
bool ot_keep(struct context *context, uint64_t id);
/* Frees a handle and its object. It checks the handle, but takes null. */
void ot_free_handle(uint64_t id, enum handle_kind kind, const char *parameter);

/* Gives a new handle, or 0. */
static inline uint64_t ot_own(struct context *context, enum handle_kind kind, void *object)
{
    uint32_t depth = context->owner_depth;
    if (depth && context->owned.count == context->owned.capacity && !ot_make_room_to_own(context))
        return 0;
    struct handle_slot *slot = handle_new_from(context->spare_slots, kind, object);
    if (!slot)
        return 0;
    uint64_t id = handle_id(slot);
    if (depth) {
        slot->owner = context;
        slot->owner_depth = depth;
        context->owned.items[context->owned.count++] = id;
    }
    return id;
}

/* In scope.c. The new scope is valid until the next is entered. */
struct scope *ot_scope_enter(struct context *context, bool owns_handles);
void ot_scope_exit(struct context *context, uint64_t id);
/* Makes a stream current until the innermost scope ends. */
bool ot_switch_stream(struct context *context, struct stream *stream);
struct scope *ot_scope_enter_trace(struct context *context, const char *name, bool owns_handles);
struct scope *ot_scope_enter_parallel(struct context *context);
/* Records with no device, on fake tensors, for ot_recorder_plan. It owns no handles. */
struct scope *ot_scope_enter_planning(struct context *context);

#endif
