/* A shortcut does what a script's calls do for one signature, without making them: it binds the
 * plan's objects, runs the plan, and makes the results from stubs. In a fake scope it has no plan.
 */
#ifndef OT_FUNCTION_SHORTCUT_H
#define OT_FUNCTION_SHORTCUT_H

#include "function/arguments.h"
#include "trace/scalar_log.h"

/* A storage, stream or event that the plan or a result needs. */
struct object_stub {
    enum handle_kind kind;
    uint32_t argument; /* NO_INDEX: each call makes a new one like this */
    uint32_t binding;  /* its index in the plan, or NO_INDEX */
    int64_t offset;    /* of the plan's first view of a storage, from the argument's view */
    int64_t writes;    /* that a call adds to a storage's version */

    struct runtime *runtime;
    int64_t bytes;
    struct origin made;
    struct compact_shape shape;
    int priority;
    bool is_timed;
};

struct result_stub {
    enum handle_kind kind;
    uint32_t object; /* NO_INDEX for a scalar and a size */
    uint32_t value;  /* a scalar's, as the log numbers them; NO_INDEX for a constant */
    union number constant;
    optrace_dtype dtype;
    bool is_detached;         /* a view of an argument, but not in its alias set */
    struct geometry geometry; /* of a view of an argument, the offset counts from that one's */
};

struct scalar_patch {
    uint32_t binding, value;
};

struct shortcut {
    struct plan *plan;        /* null if there is nothing to run */
    struct bindings bindings; /* the constant scalars and the calls, and the other lists' lengths */
    ARRAY(struct object_stub) objects;
    ARRAY(struct result_stub) results;
    ARRAY(struct scalar_step) steps;
    ARRAY(struct narrowed_scalar) narrowed;
    ARRAY(struct scalar_patch) patches;
    enum storage_state new_storages;
};

/* What a replay has left behind. */
struct replay_outcome {
    const struct arguments *arguments;
    const int64_t *versions; /* of the arguments' storages before it */
    const optrace_value *out;
    uint32_t outputs;
    struct scalar_log *log;
    struct recorder *recorder; /* about to be emptied; null in a fake scope */
    struct plan *plan;
};

/* In shortcut_maker.c. Null, with no error, where there can be none. */
struct shortcut *ot_shortcut_make(const struct replay_outcome *outcome);
/* Takes null. */
void ot_shortcut_free(struct shortcut *shortcut);

/* After an error `out` is null. */
void ot_shortcut_take(struct context *context, const struct shortcut *shortcut,
                      const struct arguments *arguments, optrace_value *out);

#endif
