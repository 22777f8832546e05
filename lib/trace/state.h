/* Named ambient values: the program's own, which scopes of its own set, and the built-in modes. */
#ifndef OT_TRACE_STATE_H
#define OT_TRACE_STATE_H

#include "trace/context.h"

struct state;

bool ot_state_define(const char *name, int64_t initial, optrace_state_callback *callback,
                     void *user);
/* Null after a failure. It lasts as long as the process. */
struct state *ot_state_find(const char *name);
int64_t ot_state_value(const struct context *context, const struct state *state);
struct scope *ot_scope_enter_state(struct context *context, struct state *state, int64_t value);

/* From the innermost one out: for (s = outer_state_scope(context, NULL); s; ...(context, s)) */
static inline const struct scope *outer_state_scope(const struct context *context,
                                                    const struct scope *inner)
{
    uint32_t place = inner ? inner->outer.state : context->ambient.state;
    return place ? &context->scopes.items[place - 1] : NULL;
}

#endif
