/* What the files of optrace_cond and optrace_while share. */
#ifndef OT_FUNCTION_CONTROL_H
#define OT_FUNCTION_CONTROL_H

#include "function/function.h"

/* The user's code for one part. */
struct bodies {
    optrace_body *compute, *condition; /* either may be null */
    const void *config;
    uint32_t outputs;
    struct origin origin; /* of the op */
};

/* Of optrace_cond, the parts are the branches. Of optrace_while, the first gives the values to
 * start from and the second does one round; each gives the predicate after the values. */
struct control {
    struct script_step step; /* takes the inputs, each part's outside handles, then any predicate */
    bool loops;
    uint32_t inputs;
    /* Each part runs its bodies if these are set, and otherwise replays its routine. */
    const struct bodies *bodies;
    bool is_checked[2];
    struct routine parts[2];
    pthread_mutex_t lock;
};

static inline const char *control_name(const struct control *control)
{
    return control->loops ? "optrace_while" : "optrace_cond";
}

static inline uint32_t control_result_count(const struct control *control)
{
    return control->step.outputs + control->loops;
}

/* In control_bodies.c. `list` is "in" or "out". */
bool ot_check_carried_tensors(const optrace_value *values, uint32_t count, const char *list);
bool ot_check_predicate(optrace_value predicate);
/* Takes the results of the first part and of the second. */
bool ot_check_parts_agree(const struct control *control, const optrace_value *first,
                          const optrace_value *second);
/* Gives both parts their routines. */
bool ot_trace_parts(struct context *context, struct control *control, const struct bodies bodies[2],
                    const optrace_value *in);
/* Runs a part's bodies, as a trace. `out` is null after an error. */
void ot_run_part_bodies(struct context *context, struct control *control, int part,
                        const optrace_value *in, optrace_value *out);
/* Checks a part that does not run, on shapes alone, against the results of the other. */
void ot_check_idle_part(struct context *context, const struct control *control, int part,
                        const optrace_value *in, const optrace_value *other_results);

#endif
