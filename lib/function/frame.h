/* What surrounds a body, whether it runs or is replayed. The body gets handles of its own for its
 * inputs, so that a trace can tell an input from the same tensor used without being passed. */
#ifndef OT_FUNCTION_FRAME_H
#define OT_FUNCTION_FRAME_H

#include "function/arguments.h"

struct frame {
    optrace_scope scope;
    bool borrows_scope;
    uint32_t scope_count, owner_depth;
    uint32_t inputs, outputs;
    optrace_value *given, *in, *out; /* the caller's inputs, and the body's inputs and results */
    optrace_value few[24];           /* holds those lists, if they fit */
};

/* A function's own work is done with calls that count as the program's, so that a dump and an
 * enclosing trace see them. They are made at `site`, or where they stand if that is 0. */
struct outer_call {
    int depth;
    struct origin origin;
    call_site forced_site;
};

static inline struct outer_call step_out_of_call(struct context *context, call_site site)
{
    struct outer_call outer = {context->call_depth, context->origin, context->forced_site};
    context->call_depth = 0;
    context->forced_site = site_without_label(site);
    return outer;
}

static inline void step_back_into_call(struct context *context, struct outer_call outer)
{
    context->call_depth = outer.depth;
    context->origin = outer.origin;
    context->forced_site = outer.forced_site;
    ot_call.op = ot_ops[outer.origin.op].name;
    ot_call.site = outer.origin.site;
}

/* If nothing watches the program's calls, a frame spares itself their wrappers. */
static inline bool calls_are_watched(const struct context *context)
{
    return context->dumps || context->observer;
}

/* The inputs have been checked. After a failure there is no frame to end. */
bool ot_frame_begin(struct context *context, struct frame *frame, const optrace_value *in,
                    uint32_t inputs, uint32_t outputs);
/* Likewise, but the innermost scope, which is new and owns handles, serves as the frame's. The
 * caller exits it. Only where the calls are not watched, since it is no call of the program's. */
bool ot_frame_begin_in_scope(struct context *context, struct frame *frame, const optrace_value *in,
                             uint32_t inputs, uint32_t outputs);
/* Runs a body, and checks what it leaves. */
void ot_frame_run(struct context *context, struct frame *frame, optrace_body *body,
                  const void *config);
/* Gives the caller the results, which are null after an error. With a null `out` it drops them. */
void ot_frame_end(struct context *context, struct frame *frame, optrace_value *out);

#endif
