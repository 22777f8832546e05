/* Writes a script down while a body runs. */
#ifndef OT_FUNCTION_CAPTURE_H
#define OT_FUNCTION_CAPTURE_H

#include "function/frame.h"
#include "trace/breaks.h"

struct memory_guard {
    const void *host;
    void *copy;
    size_t bytes;
    call_site site;
};

struct memory_guards {
    ARRAY(struct memory_guard) list;
};

struct break_list {
    ARRAY(struct graph_break) list;
};

struct capture {
    struct observer observer;
    struct capture *outer;   /* of the body that this subgraph is in */
    const char *subgraph_of; /* "optrace_while"; null for a function's body */
    const struct frame *frame;
    struct origin origin; /* of the call that runs the body */
    uintptr_t stack_top;  /* the body's locals lie below it */
    struct script *script;
    struct index_map slots_by_id;
    ARRAY(struct captured_handle {
        uint64_t id;
        bool was_made;
    })
    handles;        /* by slot */
    bool is_broken; /* the script cannot stand for the body, and is no longer written */
    /* The functions that it has called. They get slots when it has returned. */
    ARRAY(struct outside_handle) callees;

    /* A function takes these over. */
    struct break_list breaks;
    struct memory_guards memory;
    const void *config;
    void *config_copy; /* as it was before the body ran */
    size_t config_bytes;
    uint32_t guard_count;      /* calls of optrace_guard so far */
    uint64_t guards_in_config; /* a hash of those that named memory inside the config, or 0 */
};

/* Runs the body in the frame. The capture starts zeroed, but for its script, config and
 * subgraph_of. The results' sizes last until it is released, which is to be after the frame's end.
 */
void ot_capture_body(struct context *context, struct capture *capture, struct frame *frame,
                     optrace_body *body, const void *config);
void ot_capture_release(struct capture *capture);
void ot_memory_guards_release(struct memory_guards *guards);

static inline struct capture *capture_of(const struct context *context)
{
    return (struct capture *)context->observer;
}

/* That of the function's body around any subgraphs; null unless it may still give a variant. */
struct capture *ot_function_capture(const struct context *context);
/* Makes that function run its body on every call, since this call has host data of its own. */
void ot_keep_body_running(struct context *context);
/* Whether the body has not made this handle. */
bool ot_is_outer_handle(struct capture *capture, uint64_t id);
/* Gives false if the list has a break at that place already. */
bool ot_list_break(struct break_list *breaks, const struct graph_break *found);

/* For an op whose stanza has `in_function: ignored`. It takes the step, and may release it. */
void ot_capture_step(struct context *context, struct script_step *step, const optrace_value *in,
                     const optrace_value *out);

/* Notes that the function's body which is being traced, if there is one, calls this function. */
void ot_capture_callee(struct context *context, uint64_t id);

/* In subgraph.c. */
bool ot_subgraph_allows_write(struct context *context, const struct tensor *tensor);

/* In formula_step.c. */
void ot_capture_formula(struct context *context, const struct formula *formula,
                        const optrace_tensor *inputs, const optrace_tensor *results);

#endif
