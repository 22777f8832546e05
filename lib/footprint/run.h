/* Runs a kernel's model on all the work-items of a box at once. */
#ifndef OT_FOOTPRINT_RUN_H
#define OT_FOOTPRINT_RUN_H

#include "footprint/affine.h"

/* What a cell holds. Contents never change, so a state of memory is an array of indices. */
struct content {
    struct value value;
    uint32_t bytes;
};

typedef uint32_t content_ref; /* 0 is unknown */

struct open_block {
    node_ref node;
    uint32_t state; /* in `saved`: the join of the states that jumped to its end */
    bool was_jumped_to;
};

struct run {
    const struct kernel_model *model;
    const struct launch_shape *shape;
    const struct launch_argument *arguments;
    struct launch_footprint *footprint;

    struct box box;
    struct value ids[3]; /* without the offsets */
    uint32_t taken_variables;

    ARRAY(struct content) contents;
    content_ref *cells;
    ARRAY(content_ref) saved; /* a stack of copies of the cells */
    ARRAY(struct open_block) blocks;
    uint32_t outermost_jump; /* the lowest index in `blocks` that was jumped to */
    /* The innermost loop whose iterations are a variable. No jump may leave it. */
    struct {
        uint32_t first_block;
        int variable;
    } summarised;

    bool is_live;    /* not after a jump */
    bool is_certain; /* every work-item of the box gets here */
    bool has_failed;
    uint32_t doubts; /* counts inexact addresses and conditions */
    int64_t steps;   /* below 0 no box is split, and below `last_step` no loop is followed */
    int64_t last_step;
};

static inline bool run_goes_on(const struct run *run)
{
    return run->is_live && !run->box.has_split && !run->has_failed;
}

/* In evaluate.c. Sets a value for each lane, up to MAX_LANES. */
void ot_run_evaluate(struct run *run, node_ref ref, struct value *lanes);

/* In control.c. */
void ot_run_statement(struct run *run, node_ref ref);
void ot_run_control(struct run *run, node_ref ref);

/* In memory.c. */
content_ref ot_run_content(struct run *run, const struct value *value, uint32_t bytes);
void ot_run_load(struct run *run, const struct model_node *node, struct value *lanes);
void ot_run_store(struct run *run, const struct model_node *node, struct value *lanes);
void ot_run_copy(struct run *run, const struct model_node *node);
void ot_run_touch(struct run *run, const struct model_node *node);
void ot_run_pixel(struct run *run, const struct model_node *node);
void ot_run_touch_all(struct run *run, unsigned mode);

#endif
