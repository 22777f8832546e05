#include "loops/attention_task.h"

#include <float.h>
#include <math.h>
#include <string.h>

struct place {
    loop_ref indices[OPTRACE_MAX_RANK];
};

static struct place place_of(const struct attention_task *task, struct head_row row,
                             loop_ref column)
{
    struct place place;
    memcpy(place.indices, task->batch, sizeof place.indices);
    place.indices[task->rank - 3] = row.head;
    place.indices[task->rank - 2] = row.position;
    place.indices[task->rank - 1] = column;
    return place;
}

loop_ref ot_lowest_score(const struct attention_task *task)
{
    return real_of(task, task->dtype == OPTRACE_F64 ? -DBL_MAX : -FLT_MAX);
}

loop_ref ot_normaliser(const struct attention_task *task, loop_ref sum)
{
    struct loops *loops = task->loops;
    loop_ref zero = real_of(task, 0);
    return COMPUTE(loops, SELECT, COMPUTE(loops, EQ, sum, zero), zero,
                   COMPUTE(loops, DIV, real_of(task, 1), sum));
}

struct head_row ot_kept_row(const struct attention_task *task, loop_ref number)
{
    struct loops *loops = task->loops;
    loop_ref row = EMIT(
        loops, MIN, OPERANDS(COMPUTE(loops, ADD, task->begin, number), plus(task, task->end, -1)));
    if (task->schedule->shape.op == OP_ATTENTION_KEY_GRADIENT)
        return (struct head_row){task->key_head, row};
    loop_ref member = ot_take_digit(task->builder, &row, index_of(task, task->schedule->folded));
    return (struct head_row){COMPUTE(loops, ADD, task->head, member), row};
}

loop_ref ot_end_of_seen_keys(const struct attention_task *task, loop_ref number)
{
    if (!task->is_causal)
        return task->end_key;
    loop_ref last = COMPUTE(task->loops, ADD, ot_kept_row(task, number).position, task->shift);
    return clamp_index(task, plus(task, last, 1), task->end_key);
}

static loop_ref in_dtype(const struct attention_task *task, loop_ref value)
{
    return EMIT(task->loops, CAST, .type = (uint8_t)task->dtype, OPERANDS(value));
}

loop_ref ot_read_row(const struct attention_task *task, enum attention_operand operand,
                     struct head_row row, loop_ref column, int lanes)
{
    return in_dtype(task,
                    ot_read_lanes(task->operands[operand], place_of(task, row, column).indices,
                                  task->rank - 1, lanes, index_of(task, lanes)));
}

void ot_write_row(const struct attention_task *task, struct head_row row, loop_ref column,
                  int lanes, loop_ref value)
{
    ot_write_lanes(task->result, place_of(task, row, column).indices, task->rank - 1, lanes,
                   index_of(task, lanes), value);
}

loop_ref ot_read_bias(const struct attention_task *task, struct head_row query, loop_ref key,
                      int lanes, loop_ref count)
{
    loop_ref mask =
        ot_read_lanes(task->mask, place_of(task, query, key).indices, task->rank - 1, lanes, count);
    if (operation_at(task->loops, mask)->type != OPTRACE_BOOL)
        return in_dtype(task, mask);
    loop_ref shown = real_of(task, 0), hidden = real_of(task, -INFINITY);
    return COMPUTE(task->loops, SELECT, mask, shown, hidden);
}

loop_ref ot_first_result_column(const struct attention_task *task)
{
    return COMPUTE(task->loops, MUL, task->piece,
                   index_of(task, task->schedule->shape.widths[1] + ATTENTION_STATISTIC_COUNT));
}

void ot_write_statistics(const struct attention_task *task, struct head_row query, loop_ref largest,
                         loop_ref sum)
{
    const struct attention_shape *shape = &task->schedule->shape;
    if (shape->op == OP_FUSED_ATTENTION && task->schedule->pieces == 1)
        return;
    loop_ref column =
        plus(task, ot_first_result_column(task), shape->widths[shape->op == OP_FUSED_ATTENTION]);
    ot_write_row(task, query, column, 1, largest);
    ot_write_row(task, query, plus(task, column, 1), 1, sum);
}
