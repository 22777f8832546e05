/* Builds the loops that a schedule describes. The files that do so share this. */
#ifndef OT_LOOPS_BUILDER_H
#define OT_LOOPS_BUILDER_H

#include "graph/combiner.h"
#include "loops/loops.h"
#include "schedule/schedule.h"

/* A reduction so far: a value for each operand, as argmax has a value and a position. One of the
 * user's has no identity, so one more part says whether it holds any element yet. */
struct partial {
    int count;
    loop_ref parts[MAX_REDUCED_TOGETHER + 1];
};

struct built_value {
    loop_ref latest;
    uint32_t round;  /* in which that was built */
    loop_ref result; /* of a reduction, once its pass is over */
    loop_ref cache;
    struct partial *accumulators; /* of a reduction, and after them its total */
};

struct built_access {
    loop_ref base, strides[LAYOUT_MAX_RANK];
    loop_ref indexed_sizes[OPTRACE_MAX_RANK], indexed_strides[OPTRACE_MAX_RANK];
    loop_ref staged;             /* the array that its schedule puts in between */
    loop_ref filled, row_offset; /* of a buffer of lines: a variable, and its value in this task */
    bool awaits_joining;
};

struct builder {
    struct loops *loops;
    const struct nest *nest;
    const struct schedule *schedule;
    struct guarding_handler guarded;
    int spare_bytes; /* for sizes as parameters */
    uint32_t arrays;
    struct built_value *values;
    struct built_access *accesses;

    /* For each axis: its size, the task's tile, and the position in that. */
    loop_ref sizes[LAYOUT_MAX_RANK], begins[LAYOUT_MAX_RANK], ends[LAYOUT_MAX_RANK];
    loop_ref positions[LAYOUT_MAX_RANK];
    loop_ref lane_count;
    uint32_t round;     /* changes whenever a position does */
    int unrolled_steps; /* for the vector loop that is opened next */
    loop_ref member;    /* this thread's number in its team */
    loop_ref task_exists, is_last_task;
    loop_ref terms; /* the steps that the pass has taken */
};

/* The loops must be released even after a failure. */
bool ot_build_loops(const struct nest *nest, const struct schedule *schedule, int spare_bytes,
                    struct loops *loops);

static inline loop_ref constant_index(const struct builder *builder, int64_t value)
{
    return ot_loops_index(builder->loops, value);
}

static inline int lanes_along(const struct builder *builder, uint32_t axes)
{
    return axes >> builder->schedule->vector_axis & 1 ? builder->schedule->lanes : 1;
}

/* How far the position is into the task's tile. */
static inline loop_ref into_tile(const struct builder *builder, int axis)
{
    return COMPUTE(builder->loops, SUB, builder->positions[axis], builder->begins[axis]);
}

/* In parameters.c. */
void ot_declare_parameters(struct builder *builder);
loop_ref ot_size_parameter(struct builder *builder, struct size size);
/* 0 and 1 are literals. */
loop_ref ot_stride_parameter(struct builder *builder, struct size stride);
loop_ref ot_pointer_parameter(struct builder *builder, uint32_t storage, struct size offset,
                              bool written);
/* The host rounds it to the dtype. */
loop_ref ot_scalar_parameter(struct builder *builder, uint32_t scalar, optrace_dtype dtype);

/* In tasks.c. Opens the loop over the group's tasks, and gives the task's number. */
loop_ref ot_open_tasks(struct builder *builder);
/* Gives `*rest` modulo the count, and divides it by that. */
loop_ref ot_take_digit(struct builder *builder, loop_ref *rest, loop_ref count);
void ot_find_tile(struct builder *builder, loop_ref task);
/* Opens the loop at this level of the schedule, but along the axis of another. */
void ot_open_loop(struct builder *builder, int level, int axis_level);
void ot_close_loop(struct builder *builder, int axis_level);

/* In addresses.c. */
loop_ref ot_address(const struct builder *builder, uint32_t access, const loop_ref *positions);
loop_ref ot_new_array(struct builder *builder, optrace_dtype type, int64_t length);
loop_ref ot_shared_array(const struct builder *builder, optrace_dtype type, int64_t length,
                         uint32_t first_word);
/* These are for a kernel's own arrays, which have room for whole vectors. */
loop_ref ot_load_whole(const struct builder *builder, loop_ref pointer, int lanes);
void ot_store_whole(const struct builder *builder, loop_ref pointer, int lanes, loop_ref value);
/* An array with a slot of so many lanes for each position of the innermost loop. */
loop_ref ot_new_slots(struct builder *builder, optrace_dtype type, int lanes);
loop_ref ot_slot(const struct builder *builder, loop_ref array, int lanes);
/* Between an element as it is stored, and its value. */
loop_ref ot_decode(const struct builder *builder, loop_ref element, optrace_dtype dtype);
loop_ref ot_encode(const struct builder *builder, loop_ref value, optrace_dtype dtype);

/* In staging.c. */
loop_ref ot_load_access(struct builder *builder, uint32_t access);
void ot_store_access(struct builder *builder, uint32_t access, loop_ref value);
void ot_declare_staging(struct builder *builder);
void ot_begin_staged_task(struct builder *builder);
void ot_join_short_rows(struct builder *builder);
void ot_end_staged_task(struct builder *builder);
void ot_prefetch(struct builder *builder, int pass);

/* In indexing.c. `operands` are those of the value. */
loop_ref ot_load_indexed(struct builder *builder, const struct value *value,
                         const loop_ref *operands);

/* Whether 0 <= index < size, for ordinary i64 values. */
loop_ref ot_is_in_range(struct loops *loops, loop_ref index, loop_ref size);

/* In values.c. Builds a value and what it needs, at the current position. */
loop_ref ot_build_value(struct builder *builder, uint32_t value);
void ot_define_value(struct builder *builder, uint32_t value, loop_ref built);
/* Builds the element stores or the row stores, after all their loads. */
void ot_build_stores(struct builder *builder, bool elements);

/* In combine.c. */
struct partial ot_empty_partial(const struct builder *builder, const struct value *reduction);
struct partial ot_combine(struct builder *builder, const struct value *reduction, struct partial a,
                          struct partial b, bool b_is_later);
struct partial ot_select_partial(struct loops *loops, loop_ref condition, struct partial a,
                                 struct partial b);

/* In reductions.c. These build the steps of every reduction of one pass. */
bool ot_start_reductions(struct builder *builder, int pass);
void ot_step_reductions(struct builder *builder, int pass);
void ot_finish_reductions(struct builder *builder, int pass);

/* In product.c. */
void ot_build_product(struct builder *builder, loop_ref task);

#endif
