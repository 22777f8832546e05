/* A level is an open transform: a gradient tape, dual numbers, or a batch. A thread's levels form a
 * stack. A call goes to the innermost level that follows one of its tensors, and the calls which
 * that level makes go to those outside it. lib/transform/ defines the levels.
 *
 * Levels know a tensor by its alias set, which all views of it share, so a view needs no rule. */
#ifndef OT_TRACE_LEVEL_H
#define OT_TRACE_LEVEL_H

#include "trace/context.h"

enum level_kind { LEVEL_TAPE, LEVEL_DUAL, LEVEL_BATCH };

struct level_rules {
    enum level_kind kind;
    bool (*follows)(struct level *level, const struct tensor *tensor);
    /* Makes the call, while the level outside this one is the innermost. */
    optrace_tensor (*take)(struct context *context, struct level *level, enum op op,
                           const union op_value *arguments);
    /* For work on a tensor that it follows, which has not come through `take`. */
    void (*see_request)(struct context *context, struct level *level,
                        const struct request *request);
    /* Makes it treat `alias`, which has an alias set of its own, as a view of `tensor`. */
    void (*join)(struct level *level, const struct tensor *tensor, const struct tensor *alias);
    /* These may be null. */
    void (*see_new)(struct context *context, struct level *level, const struct tensor *tensor);
    /* Follows `join`, for a level that must pass a separation on to what the levels outside see. */
    void (*see_separation)(const struct context *context, struct level *level,
                           const struct tensor *tensor, const struct tensor *alias,
                           bool keeps_derivatives);
    void (*release_unused)(struct level *level);
};

struct level {
    const struct level_rules *rules;
    struct level *outer;
    uint32_t depth;    /* its scope's place in the stack, plus 1 */
    bool is_suspended; /* a tape's, during its own backward pass */
};

/* Under optrace_vmap, the examples for which a branch or a round of a loop is meant. */
struct example_mask {
    optrace_tensor predicate;
    uint32_t depth; /* of the level that was the innermost when the body began */
    uint64_t birth; /* from ot_new_alias_set, so the body's own tensors are younger */
    const struct example_mask *outer;
};

/* Enters a scope that owns no handles, and whose subject is the level. If that fails, it calls
 * nothing. */
struct scope *ot_scope_enter_level(struct context *context, struct level *level,
                                   void (*finish)(struct context *context, struct scope *scope));

static inline bool level_is_paused(const struct context *context, const struct level *level)
{
    enum level_kind kind = level->rules->kind;
    return level->is_suspended || (kind == LEVEL_TAPE && level->depth < context->ambient.no_grad) ||
           (kind != LEVEL_BATCH && level->depth < context->ambient.inference);
}

static inline bool level_follows(const struct context *context, struct level *level,
                                 const struct tensor *tensor)
{
    return !level_is_paused(context, level) && level->rules->follows(level, tensor);
}

/* Whether any level follows it, and whether a batch does. */
bool ot_is_transformed(const struct context *context, const struct tensor *tensor);
bool ot_is_batched(const struct context *context, const struct tensor *tensor);

uint64_t ot_new_alias_set(void);
/* Moves a new view to an alias set of its own. Batches go on following it, and so may the levels
 * that differentiate and are not paused. */
void ot_separate_view(struct context *context, struct tensor *view, bool keeps_derivatives);
/* Shows a result to the levels inside the one that has taken its call, which may be null. */
void ot_levels_see_new(struct context *context, const struct level *taker, optrace_tensor result);
/* For the end of a view op. A level that is paused does not follow the view. */
void ot_levels_see_view(struct context *context, optrace_tensor view);
/* For before a flush, which stores every value that something still refers to. */
void ot_levels_release_unused(const struct context *context);

#endif
