/* A script, and the signatures that it is known to fit. The second call with one signature makes a
 * shortcut, and later ones take it. */
#ifndef OT_FUNCTION_ROUTINE_H
#define OT_FUNCTION_ROUTINE_H

#include "core/hash_table.h"
#include "function/shortcut.h"

struct known_call {
    atomic_uint references;
    struct shortcut *_Atomic shortcut;
    atomic_bool has_tried_shortcut;
    uint32_t signature_words;
    UT_hash_handle hh;
    uint64_t signature[];
};

struct routine {
    struct script script;
    pthread_mutex_t *lock; /* its owner's; guards the rest */
    struct known_call *table, *latest;
};

/* Called with the lock. The caller gets a reference, or null. */
struct known_call *ot_routine_find(struct routine *routine, const struct arguments *arguments);
void ot_known_call_release(struct known_call *known);

void ot_routine_remember(struct routine *routine, const struct arguments *arguments);

/* Replays a script that fits, as a trace of this name. `known` may be null. */
void ot_routine_replay(struct context *context, const struct routine *routine,
                       struct known_call *known, const struct arguments *arguments,
                       const char *name, optrace_value *out);
/* For a script that fits: takes its shortcut, or else replays it. */
void ot_routine_run(struct context *context, struct routine *routine,
                    const struct arguments *arguments, const char *name, optrace_value *out);
void ot_routine_release(struct routine *routine);

#endif
