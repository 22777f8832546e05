/* The loops of a scatter's three methods; see schedule/scatter.c. Each index is checked, and a bad
 * one changes nothing. */
#include "loops/chunks.h"

enum { INDEX, SOURCE, TARGET, ORDER };
enum { PIECES_INDEX = 1, PIECES };

struct scatterer {
    struct chunk_task task;
    const struct scatter_step *step;
    struct port *index, *source, *target;
    loop_ref length, target_length;
    loop_ref begin, end; /* of the chunk */
};

/* Opens an `if` for a good index, and gives that as a position. */
static loop_ref open_checked(const struct scatterer *scatterer, loop_ref index)
{
    const struct chunk_task *task = &scatterer->task;
    struct loops *loops = task->loops;
    loop_ref size = ot_loops_widen(loops, scatterer->target_length);
    index = converted(task, index, OPTRACE_I64);
    loop_ref fits = ot_is_in_range(loops, index, size);
    ot_check_index(task->node, COMPUTE(loops, NOT, fits), index, size);
    EMIT(loops, IF, OPERANDS(fits));
    return as_index(task, index);
}

static void update(const struct scatterer *scatterer, loop_ref *place, int lanes, loop_ref count,
                   loop_ref value)
{
    loop_ref old = ot_read_lanes(scatterer->target, place, AXIS_INNER, lanes, count);
    value = ot_combine_pair(&scatterer->task, scatterer->step->rule.pointwise, old, value);
    ot_write_lanes(scatterer->target, place, AXIS_INNER, lanes, count, value);
}

static loop_ref spill(struct builder *builder, loop_ref value, int lanes)
{
    loop_ref array = ot_new_array(builder, operation_at(builder->loops, value)->type, lanes);
    ot_store_whole(builder, array, lanes, value);
    return array;
}

/* Indices and elements are computed in vectors. Lanes with different indices may still meet, so
 * those are stored one by one. */
static void scatter_lanes(const struct scatterer *scatterer, loop_ref outer, loop_ref position,
                          int axis, int lanes, loop_ref count)
{
    const struct chunk_task *task = &scatterer->task;
    struct loops *loops = task->loops;
    loop_ref from[] = {task->outer, position, task->column}, to[] = {outer, 0, task->column};
    loop_ref index = ot_read_lanes(scatterer->index, from, axis, lanes, count);
    loop_ref value = ot_read_lanes(scatterer->source, from, axis, lanes, count);
    if (lanes == 1 || (axis == AXIS_INNER && operation_at(loops, index)->lanes == 1)) {
        to[AXIS_LENGTH] = open_checked(scatterer, index);
        update(scatterer, to, lanes, count, value);
        ot_loops_close(loops);
        return;
    }
    loop_ref indices = spill(task->builder, index, lanes);
    loop_ref values = spill(task->builder, value, lanes);
    loop_ref lane = ot_loops_open_for(loops, FOR_PLAIN, ot_loops_index(loops, 0), count, 1);
    index = ot_load_whole(task->builder, EMIT(loops, ADDRESS, OPERANDS(indices, lane)), 1);
    value = ot_load_whole(task->builder, EMIT(loops, ADDRESS, OPERANDS(values, lane)), 1);
    if (axis == AXIS_INNER)
        to[AXIS_INNER] = COMPUTE(loops, ADD, task->column, lane);
    to[AXIS_LENGTH] = open_checked(scatterer, index);
    update(scatterer, to, 1, ot_loops_index(loops, 1), value);
    ot_loops_close(loops);
    ot_loops_close(loops);
}

/* `outer` is the position along the target's first axis. */
static void scatter_in_order(struct scatterer *scatterer, loop_ref outer, int lanes)
{
    struct chunk_task *task = &scatterer->task;
    loop_ref count,
        position = ot_open_lane_loop(task->loops, scatterer->begin, scatterer->end, lanes, &count);
    ot_open_columns(task);
    if (lanes > 1)
        scatter_lanes(scatterer, outer, position, AXIS_LENGTH, lanes, count);
    else
        scatter_lanes(scatterer, outer, position, AXIS_INNER, task->columns->lanes,
                      task->lane_count);
    ot_close_columns(task);
    ot_loops_close(task->loops);
}

static void scatter_to_copy(struct scatterer *scatterer, int lanes)
{
    struct chunk_task *task = &scatterer->task;
    struct loops *loops = task->loops;
    const struct scatter_step *step = scatterer->step;
    struct size shape[] = {size_mul(step->chunks, step->shape[AXIS_OUTER]), step->target_length,
                           step->shape[AXIS_INNER]};
    scatterer->target = ot_open_result(task->node, 0, VIEW_AXES, shape);
    loop_ref outers = ot_stride_parameter(task->builder, step->shape[AXIS_OUTER]);
    loop_ref copy = COMPUTE(loops, ADD, COMPUTE(loops, MUL, task->chunk, outers), task->outer);
    loop_ref count, position = ot_open_lane_loop(loops, ot_loops_index(loops, 0),
                                                 scatterer->target_length, lanes, &count);
    ot_open_columns(task);
    ot_write_lanes(scatterer->target, (loop_ref[]){copy, position, task->column},
                   lanes > 1 ? AXIS_LENGTH : AXIS_INNER, lanes * task->columns->lanes,
                   lanes > 1 ? count : task->lane_count,
                   ot_identity_of(task, step->rule.reduction));
    ot_close_columns(task);
    ot_loops_close(loops);
    scatter_in_order(scatterer, copy, lanes);
}

static loop_ref sorted_index_at(const struct scatterer *scatterer, loop_ref position)
{
    const struct chunk_task *task = &scatterer->task;
    return ot_read(scatterer->index, (loop_ref[]){task->outer, position, task->first_column});
}

/* Whether the next position has another index, or there is none before `end`. */
static loop_ref ends_run(const struct scatterer *scatterer, loop_ref position, loop_ref end)
{
    struct loops *loops = scatterer->task.loops;
    loop_ref last = plus(&scatterer->task, end, -1);
    loop_ref next = EMIT(loops, MIN, OPERANDS(plus(&scatterer->task, position, 1), last));
    loop_ref differs =
        COMPUTE(loops, NE, sorted_index_at(scatterer, position), sorted_index_at(scatterer, next));
    return COMPUTE(loops, OR, COMPUTE(loops, EQ, position, last), differs);
}

/* Where the source has the element of a sorted position. */
static loop_ref unsorted(const struct scatterer *scatterer, struct port *order, loop_ref position)
{
    const struct chunk_task *task = &scatterer->task;
    return order ? as_index(task,
                            ot_read(order, (loop_ref[]){task->outer, position, task->first_column}))
                 : position;
}

/* The sort is stable, so the last of a run is the one to keep. */
static void keep_last_of_runs(struct scatterer *scatterer, struct port *order)
{
    struct chunk_task *task = &scatterer->task;
    struct loops *loops = task->loops;
    loop_ref position = ot_loops_open_for(loops, FOR_ROLLED, scatterer->begin, scatterer->end, 1);
    EMIT(loops, IF, OPERANDS(ends_run(scatterer, position, scatterer->length)));
    loop_ref to = open_checked(scatterer, sorted_index_at(scatterer, position));
    loop_ref from = unsorted(scatterer, order, position);
    ot_open_columns(task);
    ot_write_columns(task, scatterer->target, to, ot_read_columns(task, scatterer->source, from));
    ot_close_columns(task);
    for (int block = 0; block < 3; block++)
        ot_loops_close(loops);
}

/* A chunk's first and last runs may go on in its neighbours, so they become two pieces for the next
 * step. Where they are one run, the second piece stays empty. */
static struct port *start_pieces(struct scatterer *scatterer, loop_ref first)
{
    struct chunk_task *task = &scatterer->task;
    struct loops *loops = task->loops;
    const struct scatter_step *step = scatterer->step;
    struct size count = size_mul(step->chunks, size_of(2));
    struct port *indices = ot_open_result(task->node, PIECES_INDEX, VIEW_AXES, NULL);
    struct port *pieces = ot_open_chunk_port(task, true, PIECES, step->shape, count);
    loop_ref has_own_indices = COMPUTE(loops, EQ, task->first_column, ot_loops_index(loops, 0));
    if (step->moves_rows)
        EMIT(loops, IF, OPERANDS(has_own_indices));
    for (int end = 0; end < 2; end++)
        ot_write(
            indices, (loop_ref[]){task->outer, plus(task, first, end), task->first_column},
            sorted_index_at(scatterer, end ? plus(task, scatterer->end, -1) : scatterer->begin));
    if (step->moves_rows)
        ot_loops_close(loops);
    ot_open_columns(task);
    ot_write_columns(task, pieces, plus(task, first, 1),
                     ot_identity_of(task, step->rule.reduction));
    ot_close_columns(task);
    return pieces;
}

static void reduce_runs(struct scatterer *scatterer, struct port *order)
{
    struct chunk_task *task = &scatterer->task;
    struct loops *loops = task->loops;
    enum op op = scatterer->step->rule.pointwise;
    bool has_pieces = task->node->node->result_count > 1;
    loop_ref first_piece = COMPUTE(loops, MUL, task->chunk, ot_loops_index(loops, 2));
    struct port *pieces = has_pieces ? start_pieces(scatterer, first_piece) : NULL;
    loop_ref run_starts =
        EMIT(loops, VARIABLE, OPERANDS(ot_loops_constant(loops, OPTRACE_BOOL, 1)));
    loop_ref position = ot_loops_open_for(loops, FOR_ROLLED, scatterer->begin, scatterer->end, 1);
    loop_ref from = unsorted(scatterer, order, position);
    loop_ref starts = EMIT(loops, GET, OPERANDS(run_starts));
    ot_open_columns(task);
    loop_ref value = converted(task, ot_read_columns(task, scatterer->source, from), task->type);
    loop_ref before =
        COMPUTE(loops, SELECT, starts, ot_identity_of(task, scatterer->step->rule.reduction),
                ot_get_accumulators(task));
    ot_set_accumulators(task, ot_combine_pair(task, op, before, value));
    ot_close_columns(task);

    loop_ref index = sorted_index_at(scatterer, position);
    loop_ref ends = ends_run(scatterer, position, scatterer->end);
    EMIT(loops, SET, OPERANDS(run_starts, ends));
    if (has_pieces) {
        loop_ref is_first = COMPUTE(loops, EQ, index, sorted_index_at(scatterer, scatterer->begin));
        loop_ref is_last = COMPUTE(loops, EQ, plus(task, position, 1), scatterer->end);
        loop_ref is_piece = COMPUTE(loops, OR, is_first, is_last);
        loop_ref piece = COMPUTE(loops, SELECT, is_first, first_piece, plus(task, first_piece, 1));
        EMIT(loops, IF, OPERANDS(COMPUTE(loops, AND, ends, is_piece)));
        ot_open_columns(task);
        ot_write_columns(task, pieces, piece, ot_get_accumulators(task));
        ot_close_columns(task);
        ot_loops_close(loops);
        ends = COMPUTE(loops, AND, ends, COMPUTE(loops, NOT, is_piece));
    }
    EMIT(loops, IF, OPERANDS(ends));
    loop_ref to = open_checked(scatterer, index);
    ot_open_columns(task);
    update(scatterer, (loop_ref[]){task->outer, to, task->column}, task->columns->lanes,
           task->lane_count, ot_get_accumulators(task));
    ot_close_columns(task);
    for (int block = 0; block < 3; block++)
        ot_loops_close(loops);
}

void ot_build_scatter(struct node_builder *builder, const void *own, loop_ref task)
{
    const struct scatter_schedule *schedule = own;
    const struct scatter_step *step = &schedule->step;
    struct loops *loops = builder->base.loops;
    struct size length = step->shape[AXIS_LENGTH];
    struct scatterer scatterer = {
        ot_start_chunk_task(builder, task, step->shape, step->chunks, &schedule->columns),
        .step = step};
    scatterer.index = ot_open_operand(builder, INDEX, VIEW_AXES, step->shape);
    scatterer.source = ot_open_operand(builder, SOURCE, VIEW_AXES, step->shape);
    scatterer.length = ot_size_parameter(&builder->base, length);
    scatterer.target_length = ot_size_parameter(&builder->base, step->target_length);
    loop_ref chunk = ot_size_parameter(&builder->base, step->chunk);
    scatterer.begin = COMPUTE(loops, MUL, scatterer.task.chunk, chunk);
    scatterer.end =
        EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, scatterer.begin, chunk), scatterer.length));
    if (step->method == SCATTER_PRIVATE) {
        scatter_to_copy(&scatterer, schedule->lanes);
        return;
    }
    scatterer.target =
        ot_open_chunk_port(&scatterer.task, true, 0, step->shape, step->target_length);
    struct port *order = builder->node->operand_count > ORDER
                             ? ot_open_operand(builder, ORDER, VIEW_AXES, step->shape)
                             : NULL;
    if (step->method == SCATTER_DIRECT)
        scatter_in_order(&scatterer, scatterer.task.outer, schedule->lanes);
    else if (step->rule.pointwise == OP_COPY)
        keep_last_of_runs(&scatterer, order);
    else
        reduce_runs(&scatterer, order);
}
