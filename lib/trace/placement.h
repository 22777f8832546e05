/* Where a call runs. One whose tensors are on another device than the current one is moved to that
 * device's current stream until it ends. */
#ifndef OT_TRACE_PLACEMENT_H
#define OT_TRACE_PLACEMENT_H

#include "trace/context.h"

/* A parameter's tensors, whose handles have been checked. */
struct placed_parameter {
    const char *name;
    const optrace_tensor *tensors;
    int count;
    bool is_list;
};

/* The stream of that device that the innermost scope has made current, or else its main one. */
struct stream *ot_current_stream_on(const struct context *context, struct runtime *runtime);
bool ot_move_call(struct context *context, struct runtime *runtime);
void ot_end_moved_call(struct context *context);
/* Moves the call to its tensors' device, and fails if they have more than one. */
bool ot_place_call(struct context *context, int count, const struct placed_parameter *parameters);

static inline bool needs_no_placing(const struct context *context)
{
    return atomic_load_explicit(&ot_runtime_count, memory_order_relaxed) == 1 ||
           context->call_depth > 1;
}

#endif
