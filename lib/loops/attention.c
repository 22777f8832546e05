/* Finds a task of attention, and hands it to its method. */
#include "loops/attention.h"

#include "loops/attention_task.h"

static void open_ports(struct attention_task *task, struct node_builder *builder)
{
    const struct node *node = builder->node;
    bool has_mask = attention_constants_of(node)->has_mask;
    int count = node->operand_count - has_mask;
    for (int i = 0; i < count; i++)
        task->operands[i] = ot_open_operand(builder, i, 0, NULL);
    task->result = ot_open_result(builder, 0, 0, NULL);
    if (!has_mask)
        return;
    task->mask = ot_open_operand(builder, count, 0, NULL);
    const struct sized_geometry *mask =
        &operand_view(builder->base.nest->graph, node, count)->geometry;
    task->mask_is_of_keys =
        (size_is(mask->shape[mask->rank - 2], 1) || size_is(mask->strides[mask->rank - 2], 0)) &&
        (task->schedule->folded == 1 || size_is(mask->strides[mask->rank - 3], 0));
}

/* A task takes `together` heads. */
static void find_heads(struct attention_task *task, loop_ref number,
                       const struct sized_geometry *result, int64_t together)
{
    struct builder *builder = task->builder;
    const struct attention_shape *shape = &task->schedule->shape;
    struct size units = size_ceil_div(shape->heads, size_of(together));
    loop_ref unit = ot_take_digit(builder, &number, ot_stride_parameter(builder, units));
    task->head = COMPUTE(task->loops, MUL, unit, index_of(task, together));
    task->key_head = COMPUTE(task->loops, DIV, unit, index_of(task, shape->group / together));
    for (int axis = task->rank - 4; axis >= 0; axis--)
        task->batch[axis] =
            ot_take_digit(builder, &number, ot_stride_parameter(builder, result->shape[axis]));
}

static void find_rows(struct attention_task *task, loop_ref *number)
{
    struct builder *builder = task->builder;
    struct loops *loops = task->loops;
    const struct attention_schedule *schedule = task->schedule;
    const struct attention_shape *shape = &schedule->shape;
    bool keeps_keys = shape->op == OP_ATTENTION_KEY_GRADIENT;
    loop_ref keys = ot_size_parameter(builder, shape->keys), kept = index_of(task, schedule->kept);
    task->queries =
        size_is(shape->queries, 1) ? index_of(task, 1) : ot_size_parameter(builder, shape->queries);
    task->shift = COMPUTE(loops, SUB, keys, task->queries);
    loop_ref rows =
        keeps_keys ? keys : COMPUTE(loops, MUL, task->queries, index_of(task, schedule->folded));
    loop_ref blocks = COMPUTE(loops, DIV, plus(task, rows, schedule->kept - 1), kept);
    loop_ref block = ot_take_digit(builder, number, blocks);
    /* The longest tasks come first. */
    if (task->is_causal && !keeps_keys)
        block = COMPUTE(loops, SUB, plus(task, blocks, -1), block);
    task->begin = COMPUTE(loops, MUL, block, kept);
    task->end = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, task->begin, kept), rows));

    loop_ref pieces = index_of(task, schedule->pieces);
    loop_ref length = COMPUTE(loops, DIV, plus(task, keys, schedule->pieces - 1), pieces);
    task->piece = ot_take_digit(builder, number, pieces);
    task->first_key = COMPUTE(loops, MUL, task->piece, length);
    task->end_key =
        schedule->pieces == 1
            ? keys
            : EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, task->first_key, length), keys));
}

/* Leaves a loop over the pieces open, and gives the column of the statistics of each. */
static loop_ref open_pieces(struct attention_task *task)
{
    task->piece = ot_loops_open_for(task->loops, FOR_ROLLED, task->zero,
                                    index_of(task, task->schedule->pieces), 1);
    return plus(task, ot_first_result_column(task), task->schedule->shape.widths[1]);
}

/* Each piece's result counts by its share of the sum of all weights. */
static void merge_pieces(struct attention_task *task, struct head_row query, loop_ref column)
{
    struct loops *loops = task->loops;
    int lanes = task->schedule->width_lanes;
    loop_ref largest = new_variable(task, 1, ot_lowest_score(task));
    loop_ref piece_largest = ot_read_row(task, 0, query, open_pieces(task), 1);
    set(task, largest, larger(task, get(task, largest), piece_largest));
    ot_loops_close(loops);

    loop_ref sum = new_variable(task, 1, real_of(task, 0)),
             mixed = new_variable(task, lanes, real_of(task, 0));
    loop_ref statistics = open_pieces(task);
    piece_largest = ot_read_row(task, 0, query, statistics, 1);
    loop_ref weight = exp_below(task, piece_largest, get(task, largest));
    weight = COMPUTE(loops, MUL, weight, ot_read_row(task, 0, query, plus(task, statistics, 1), 1));
    loop_ref value = ot_read_row(task, 0, query,
                                 COMPUTE(loops, ADD, ot_first_result_column(task), column), lanes);
    set(task, sum, COMPUTE(loops, ADD, get(task, sum), weight));
    set(task, mixed, COMPUTE(loops, MAD, weight, value, get(task, mixed)));
    ot_loops_close(loops);
    loop_ref factor = ot_normaliser(task, get(task, sum));
    ot_write_row(task, query, column, lanes, COMPUTE(loops, MUL, get(task, mixed), factor));
}

void ot_build_attention(struct node_builder *builder, const void *own, loop_ref number)
{
    const struct attention_schedule *schedule = own;
    const struct attention_shape *shape = &schedule->shape;
    struct builder *base = &builder->base;
    const struct sized_geometry *result = &result_view(base->nest->graph, builder->node)->geometry;
    struct attention_task task = {.builder = base,
                                  .loops = base->loops,
                                  .schedule = schedule,
                                  .dtype = shape->dtype,
                                  /* A lone query sees every key. */
                                  .is_causal = attention_constants_of(builder->node)->is_causal &&
                                               !size_is(shape->queries, 1),
                                  .rank = result->rank,
                                  .zero = constant_index(base, 0)};
    open_ports(&task, builder);
    if (schedule->method == ATTEND_MERGE) {
        loop_ref vector =
            ot_take_digit(base, &number, index_of(&task, shape->widths[1] / schedule->width_lanes));
        loop_ref query = ot_take_digit(base, &number, ot_stride_parameter(base, shape->queries));
        find_heads(&task, number, result, 1);
        merge_pieces(&task, (struct head_row){task.head, query},
                     COMPUTE(task.loops, MUL, vector, index_of(&task, schedule->width_lanes)));
        return;
    }
    task.scale = ot_read(task.operands[ATTENTION_SCALE], task.batch);
    find_rows(&task, &number);
    find_heads(&task, number, result,
               shape->op == OP_ATTENTION_KEY_GRADIENT ? shape->group : schedule->folded);
    (schedule->method == ATTEND_ROWS ? ot_attend_by_rows : ot_attend_by_tiles)(&task);
}
