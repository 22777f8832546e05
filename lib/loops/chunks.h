/* What the loops of scatters and of segment reductions share: a task's chunk and its columns. */
#ifndef OT_LOOPS_CHUNKS_H
#define OT_LOOPS_CHUNKS_H

#include "loops/node_builder.h"
#include "schedule/scatter.h"

struct chunk_task {
    struct node_builder *node;
    struct builder *builder;
    struct loops *loops;
    const struct column_schedule *columns;
    optrace_dtype type; /* of its arithmetic */
    loop_ref outer, chunk;
    loop_ref first_column, end_column;
    loop_ref column, lane_count; /* inside a loop over the columns */
    loop_ref accumulators;       /* one for each column of the tile */
};

struct chunk_task ot_start_chunk_task(struct node_builder *builder, loop_ref task,
                                      const struct size shape[VIEW_AXES], struct size chunks,
                                      const struct column_schedule *columns);
/* Opens a view with the task's outer and inner axes. */
struct port *ot_open_chunk_port(const struct chunk_task *task, bool is_result, int position,
                                const struct size shape[VIEW_AXES], struct size length);

void ot_open_columns(struct chunk_task *task);
void ot_close_columns(const struct chunk_task *task);
/* These four are for the inside of that loop. */
loop_ref ot_read_columns(const struct chunk_task *task, struct port *port, loop_ref position);
void ot_write_columns(const struct chunk_task *task, struct port *port, loop_ref position,
                      loop_ref value);
loop_ref ot_get_accumulators(const struct chunk_task *task);
void ot_set_accumulators(const struct chunk_task *task, loop_ref value);

/* Opens a loop whose last vector may be partial, and gives its position. */
loop_ref ot_open_lane_loop(struct loops *loops, loop_ref begin, loop_ref end, int lanes,
                           loop_ref *lane_count);

/* The op is a pointwise one, a reduction, or OP_COPY for the later value. */
loop_ref ot_combine_pair(const struct chunk_task *task, enum op op, loop_ref earlier,
                         loop_ref later);
loop_ref ot_identity_of(const struct chunk_task *task, enum op reduction);

static inline loop_ref converted(const struct chunk_task *task, loop_ref value, optrace_dtype type)
{
    struct scalar_handler *handler = &task->builder->guarded.base;
    return handler->cast(handler, ot_loops_scalar(task->loops, value), type).ref;
}

/* For an integer that is known to be in range. */
static inline loop_ref as_index(const struct chunk_task *task, loop_ref value)
{
    return ot_as_index(task->loops, converted(task, value, OPTRACE_I64));
}

static inline loop_ref plus(const struct chunk_task *task, loop_ref index, int64_t amount)
{
    return COMPUTE(task->loops, ADD, index, ot_loops_index(task->loops, amount));
}

/* In scatter.c and segments.c. */
void ot_build_scatter(struct node_builder *builder, const void *own, loop_ref task);
void ot_build_segments(struct node_builder *builder, const void *own, loop_ref task);

#endif
