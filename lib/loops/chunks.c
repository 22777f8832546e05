#include "loops/chunks.h"

/* Neighbouring tasks have neighbouring columns, as a GPU's threads need. */
struct chunk_task ot_start_chunk_task(struct node_builder *builder, loop_ref task,
                                      const struct size shape[VIEW_AXES], struct size chunks,
                                      const struct column_schedule *columns)
{
    struct builder *base = &builder->base;
    struct loops *loops = base->loops;
    struct chunk_task started = {.node = builder,
                                 .builder = base,
                                 .loops = loops,
                                 .columns = columns,
                                 .type = dtype_computed(builder->node->dtype)};
    loop_ref tile = columns->has_one_step ? constant_index(base, columns->lanes)
                                          : ot_size_parameter(base, columns->tile);
    loop_ref which = ot_take_digit(base, &task, ot_stride_parameter(base, columns->tiles));
    started.first_column = COMPUTE(loops, MUL, which, tile);
    started.end_column = EMIT(loops, MIN,
                              OPERANDS(COMPUTE(loops, ADD, started.first_column, tile),
                                       ot_stride_parameter(base, shape[AXIS_INNER])));
    bool has_outer = !size_is(shape[AXIS_OUTER], 1);
    started.chunk = has_outer || size_is(chunks, 1)
                        ? ot_take_digit(base, &task, ot_stride_parameter(base, chunks))
                        : task;
    started.outer = has_outer ? task : constant_index(base, 0);
    started.accumulators = columns->has_one_step
                               ? EMIT(loops, VARIABLE, .lanes = (uint8_t)columns->lanes,
                                      OPERANDS(ot_loops_constant(loops, started.type, 0)))
                               : ot_new_array(base, started.type, MAX_COLUMN_TILE);
    return started;
}

struct port *ot_open_chunk_port(const struct chunk_task *task, bool is_result, int position,
                                const struct size shape[VIEW_AXES], struct size length)
{
    struct size seen[VIEW_AXES] = {shape[AXIS_OUTER], length, shape[AXIS_INNER]};
    return (is_result ? ot_open_result : ot_open_operand)(task->node, position, VIEW_AXES, seen);
}

static loop_ref count_lanes(struct loops *loops, loop_ref at, loop_ref end, int lanes)
{
    return lanes == 1 ? ot_loops_index(loops, 1)
                      : EMIT(loops, LANE_COUNT, .code = (uint32_t)lanes, OPERANDS(at, end));
}

loop_ref ot_open_lane_loop(struct loops *loops, loop_ref begin, loop_ref end, int lanes,
                           loop_ref *lane_count)
{
    loop_ref at = ot_loops_open_for(loops, lanes > 1 ? FOR_VECTORS : FOR_ROLLED, begin, end, lanes);
    *lane_count = count_lanes(loops, at, end, lanes);
    return at;
}

void ot_open_columns(struct chunk_task *task)
{
    const struct column_schedule *columns = task->columns;
    task->column = task->first_column;
    if (columns->has_one_step)
        task->lane_count = count_lanes(task->loops, task->column, task->end_column, columns->lanes);
    else
        task->column = ot_open_lane_loop(task->loops, task->first_column, task->end_column,
                                         columns->lanes, &task->lane_count);
}

void ot_close_columns(const struct chunk_task *task)
{
    if (!task->columns->has_one_step)
        ot_loops_close(task->loops);
}

loop_ref ot_read_columns(const struct chunk_task *task, struct port *port, loop_ref position)
{
    return ot_read_lanes(port, (loop_ref[]){task->outer, position, task->column}, AXIS_INNER,
                         task->columns->lanes, task->lane_count);
}

void ot_write_columns(const struct chunk_task *task, struct port *port, loop_ref position,
                      loop_ref value)
{
    ot_write_lanes(port, (loop_ref[]){task->outer, position, task->column}, AXIS_INNER,
                   task->columns->lanes, task->lane_count, value);
}

static loop_ref accumulator_address(const struct chunk_task *task)
{
    loop_ref slot = COMPUTE(task->loops, SUB, task->column, task->first_column);
    return EMIT(task->loops, ADDRESS, OPERANDS(task->accumulators, slot));
}

loop_ref ot_get_accumulators(const struct chunk_task *task)
{
    return task->columns->has_one_step
               ? EMIT(task->loops, GET, OPERANDS(task->accumulators))
               : ot_load_whole(task->builder, accumulator_address(task), task->columns->lanes);
}

void ot_set_accumulators(const struct chunk_task *task, loop_ref value)
{
    if (task->columns->has_one_step)
        EMIT(task->loops, SET, OPERANDS(task->accumulators, value));
    else
        ot_store_whole(task->builder, accumulator_address(task), task->columns->lanes, value);
}

loop_ref ot_combine_pair(const struct chunk_task *task, enum op op, loop_ref earlier,
                         loop_ref later)
{
    struct scalar operands[] = {ot_loops_scalar(task->loops, earlier),
                                ot_loops_scalar(task->loops, converted(task, later, task->type))};
    return op == OP_COPY ? operands[1].ref
                         : ot_formulas[op](&task->builder->guarded.base, task->type, operands).ref;
}

loop_ref ot_identity_of(const struct chunk_task *task, enum op reduction)
{
    struct scalar_handler *handler = &task->loops->handler;
    return handler->constant(handler, task->type, ot_reduction_identity(reduction, task->type)).ref;
}
