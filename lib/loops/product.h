/* What the files that build a task of a matrix product share. */
#ifndef OT_LOOPS_PRODUCT_H
#define OT_LOOPS_PRODUCT_H

#include "loops/builder.h"

/* A side with its sizes as values. A position on it counts through all of its axes. */
struct built_side {
    struct side is;
    loop_ref sizes[LAYOUT_MAX_RANK];
};

struct block {
    struct builder *builder;
    /* The builder's, for the time being. Each part of a task has its own lanes and order of loops.
     */
    struct schedule schedule;
    const struct product_schedule *product;
    optrace_dtype dtype;
    loop_ref extents[SIDE_COUNT];
    loop_ref begins[FACTOR_COUNT], ends[FACTOR_COUNT];
};

static inline loop_ref advance(struct loops *loops, loop_ref pointer, loop_ref steps,
                               loop_ref stride)
{
    return EMIT(loops, ADDRESS, OPERANDS(pointer, COMPUTE(loops, MUL, steps, stride)));
}

static inline loop_ref plus(struct loops *loops, loop_ref index, int64_t constant)
{
    return COMPUTE(loops, ADD, index, ot_loops_index(loops, constant));
}

/* The position, or the last one before the end. */
static inline loop_ref kept_before(struct loops *loops, loop_ref position, loop_ref end)
{
    return EMIT(loops, MIN, OPERANDS(position, COMPUTE(loops, SUB, end, ot_loops_index(loops, 1))));
}

/* In product_block.c. Gives the builder the block's schedule, and goes to the task's batch. */
void ot_begin_block(struct block *block, struct builder *builder, loop_ref task);
struct built_side ot_build_side(const struct block *block, enum product_side side, unsigned users);
void ot_go_to(struct block *block, const struct built_side *side, loop_ref position);
/* Addresses add up these axes last, so that the part of the others is hoisted. */
void ot_make_innermost(struct block *block, uint32_t axes);
void ot_use_lanes(struct block *block, int axis, int lanes);

/* Part of a side, which is walked in vectors. They never pass the end of its fastest axis. */
struct stretch {
    const struct built_side *side;
    loop_ref begin, end;
    struct size grain; /* the stretch begins at a multiple of this, and is as long or the last */
    int lanes;
    bool keeps_masks; /* its vector loop is not split into an interior and borders */
    /* The run that is open: where it begins on the side, and its part of the stretch. */
    loop_ref start, low, high;
};

/* Opens the loop over the runs of the fastest axis. */
void ot_open_runs(struct block *block, struct stretch *stretch);
void ot_close_runs(const struct block *block, const struct stretch *stretch);
/* Opens the loop over a run's vectors, and gives the distance from the stretch's beginning. */
loop_ref ot_open_vectors(struct block *block, const struct stretch *stretch);
/* Fetches what the factor loads in runs, so many steps further along an axis. */
void ot_prefetch_factor(const struct block *block, int factor, int axis, int64_t steps);
void ot_call_tile_routine(const struct block *block, enum routine routine,
                          struct operation operation);
/* Builds the epilogue for one position, given its sum. */
void ot_build_epilogue(const struct block *block, loop_ref sum);
/* Likewise for `height` rows of the block, whose sums lie in an array. */
void ot_finish_rows(struct block *block, loop_ref top, loop_ref height, loop_ref sums,
                    int64_t pitch);

/* Each in the file of its form. */
void ot_build_packed_product(struct block *block);
void ot_build_dots(struct block *block);
void ot_build_scaled_rows(struct block *block);
void ot_build_shared_product(struct block *block);

#endif
