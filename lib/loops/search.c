/* Binary searches, with no branches and a set number of steps. */
#include "loops/sort.h"

#include "schedule/sort.h"

loop_ref ot_as_compared(struct node_builder *builder, loop_ref element)
{
    struct scalar_handler *handler = &builder->base.guarded.base;
    struct scalar value = ot_loops_scalar(builder->base.loops, element);
    value = handler->cast(handler, value, (optrace_dtype)builder->node->dtype);
    return handler->cast(handler, value, compared_dtype(builder->node)).ref;
}

loop_ref ot_choose_index(struct loops *loops, loop_ref condition, loop_ref a, loop_ref b)
{
    loop_ref difference = COMPUTE(loops, SUB, a, b);
    loop_ref mask = COMPUTE(loops, NEG, ot_as_index(loops, condition));
    return COMPUTE(loops, ADD, b, COMPUTE(loops, AND, difference, mask));
}

loop_ref ot_is_less(struct loops *loops, loop_ref a, loop_ref b)
{
    if (!dtype_is_float(operation_at(loops, a)->type))
        return COMPUTE(loops, LT, a, b);
    loop_ref is_number = COMPUTE(loops, EQ, a, a);
    return COMPUTE(loops, AND, is_number, COMPUTE(loops, NOT, COMPUTE(loops, LE, b, a)));
}

struct bisection ot_start_bisection(struct loops *loops, loop_ref low, loop_ref high)
{
    struct bisection bisection = {.low = EMIT(loops, VARIABLE, OPERANDS(low))};
    bisection.high = EMIT(loops, VARIABLE, OPERANDS(high));
    return bisection;
}

loop_ref ot_bisect(struct loops *loops, struct bisection *bisection)
{
    loop_ref low = EMIT(loops, GET, OPERANDS(bisection->low));
    loop_ref sum = COMPUTE(loops, ADD, low, EMIT(loops, GET, OPERANDS(bisection->high)));
    return bisection->middle = COMPUTE(loops, SHR, sum, ot_loops_index(loops, 1));
}

void ot_narrow_bisection(struct loops *loops, const struct bisection *bisection, loop_ref holds)
{
    loop_ref low = EMIT(loops, GET, OPERANDS(bisection->low)), middle = bisection->middle;
    loop_ref high = EMIT(loops, GET, OPERANDS(bisection->high));
    loop_ref next = COMPUTE(loops, ADD, middle, ot_loops_index(loops, 1));
    next = EMIT(loops, MIN, OPERANDS(next, high));
    EMIT(loops, SET, OPERANDS(bisection->low, ot_choose_index(loops, holds, next, low)));
    EMIT(loops, SET, OPERANDS(bisection->high, ot_choose_index(loops, holds, high, middle)));
}

/* Searches past the tile's end repeat its last. */
static void look_up(struct node_builder *builder, const struct search_schedule *schedule,
                    loop_ref line, struct tile tile)
{
    struct loops *loops = builder->base.loops;
    bool is_right = *(const uint64_t *)builder->node->constants;
    struct size sorted_shape[] = {schedule->lines, schedule->length};
    struct size shape[] = {schedule->lines, schedule->values};
    struct port *sorted = ot_open_operand(builder, 0, 2, sorted_shape);
    struct port *wanted = ot_open_operand(builder, 1, 2, shape);
    struct port *result = ot_open_result(builder, 0, 2, shape);
    loop_ref zero = ot_loops_index(loops, 0), one = ot_loops_index(loops, 1);
    loop_ref length = ot_size_parameter(&builder->base, schedule->length);
    loop_ref last = COMPUTE(loops, SUB, length, one);

    loop_ref first =
        ot_loops_open_for(loops, FOR_ROLLED, tile.begin, tile.end, schedule->interleaved);
    loop_ref places[MAX_INTERLEAVED][2], values[MAX_INTERLEAVED];
    struct bisection searches[MAX_INTERLEAVED];
    for (int i = 0; i < schedule->interleaved; i++) {
        loop_ref place = COMPUTE(loops, ADD, first, ot_loops_index(loops, i));
        places[i][0] = line;
        places[i][1] = EMIT(loops, MIN, OPERANDS(place, COMPUTE(loops, SUB, tile.end, one)));
        values[i] = ot_as_compared(builder, ot_read(wanted, places[i]));
        searches[i] = ot_start_bisection(loops, zero, length);
    }
    ot_loops_open_for(loops, FOR_ROLLED, zero,
                      ot_size_parameter(&builder->base, size_of(schedule->halvings)), 1);
    for (int i = 0; i < schedule->interleaved; i++) {
        loop_ref tried = EMIT(loops, MIN, OPERANDS(ot_bisect(loops, &searches[i]), last));
        loop_ref element = ot_as_compared(builder, ot_read(sorted, (loop_ref[]){line, tried}));
        ot_narrow_bisection(loops, &searches[i],
                            is_right ? COMPUTE(loops, NOT, ot_is_less(loops, values[i], element))
                                     : ot_is_less(loops, element, values[i]));
    }
    ot_loops_close(loops);
    for (int i = 0; i < schedule->interleaved; i++)
        ot_write(result, places[i],
                 ot_loops_widen(loops, EMIT(loops, GET, OPERANDS(searches[i].low))));
    ot_loops_close(loops);
}

static void compact(struct node_builder *builder, struct tile tile)
{
    struct loops *loops = builder->base.loops;
    struct port *counts = ot_open_operand(builder, 0, 0, NULL);
    struct port *result = ot_open_result(builder, 0, 0, NULL);
    loop_ref zero = ot_loops_index(loops, 0);
    loop_ref position = ot_loops_open_for(loops, FOR_ROLLED, tile.begin, tile.end, 1);
    loop_ref previous = COMPUTE(loops, SUB, position, ot_loops_index(loops, 1));
    previous = EMIT(loops, MAX, OPERANDS(previous, zero));
    loop_ref before = ot_as_index(loops, ot_read(counts, &previous));
    before = COMPUTE(loops, SELECT, COMPUTE(loops, LT, zero, position), before, zero);
    EMIT(loops, IF,
         OPERANDS(COMPUTE(loops, LT, before, ot_as_index(loops, ot_read(counts, &position)))));
    ot_write(result, &before, ot_loops_widen(loops, position));
    ot_loops_close(loops);
    ot_loops_close(loops);
}

void ot_build_search(struct node_builder *builder, const void *own, loop_ref task)
{
    const struct search_schedule *schedule = own;
    struct tile tile =
        ot_take_tile(&builder->base, &task, schedule->values, size_of(schedule->tile));
    if (builder->node->op == OP_COMPACT)
        compact(builder, tile);
    else
        look_up(builder, schedule, task, tile);
}
