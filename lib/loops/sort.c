/* A task of a sort: it sorts one run, or makes part of the merger of two. */
#include "loops/sort.h"

#include "schedule/sort.h"

enum { PADDING = 16 }; /* for a vector that starts at the last element */

struct sorter {
    struct node_builder *builder;
    struct loops *loops;
    const struct sort_schedule *schedule;
    const struct sort_step *step;
    struct port *values, *indices, *sorted_values, *sorted_indices;
    loop_ref at[LINE_AXES]; /* in the task's line */
    loop_ref zero, one;
};

static const loop_ref *place(struct sorter *sorter, loop_ref position)
{
    sorter->at[LINE_LENGTH] = position;
    return sorter->at;
}

static loop_ref read_values(struct sorter *sorter, loop_ref position, int lanes, loop_ref count)
{
    return ot_as_compared(sorter->builder, ot_read_lanes(sorter->values, place(sorter, position),
                                                         LINE_LENGTH, lanes, count));
}

static loop_ref read_value(struct sorter *sorter, loop_ref position)
{
    return read_values(sorter, position, 1, sorter->one);
}

/* Puts the element that stood at `from`, with this value, at `to`. */
static void put(struct sorter *sorter, loop_ref to, loop_ref from, loop_ref value)
{
    if (sorter->step->gives_values)
        ot_write(sorter->sorted_values, place(sorter, to), value);
    if (!sorter->step->gives_indices)
        return;
    loop_ref index = sorter->indices ? ot_read(sorter->indices, place(sorter, from))
                                     : ot_loops_widen(sorter->loops, from);
    ot_write(sorter->sorted_indices, place(sorter, to), index);
}

static loop_ref element_of(const struct sorter *sorter, loop_ref array, loop_ref index)
{
    return EMIT(sorter->loops, ADDRESS, OPERANDS(array, index));
}

static loop_ref load(const struct sorter *sorter, loop_ref array, loop_ref index)
{
    return ot_load_whole(&sorter->builder->base, element_of(sorter, array, index), 1);
}

static void sort_run_on_cpu(struct sorter *sorter, struct tile run, loop_ref first, loop_ref kept)
{
    struct builder *builder = &sorter->builder->base;
    struct loops *loops = sorter->loops;
    int lanes = sorter->schedule->lanes;
    int64_t room = sorter->step->run + PADDING;
    loop_ref values = ot_new_array(builder, compared_dtype(sorter->builder->node), room);
    loop_ref order = ot_new_array(builder, OPTRACE_I64, 2 * room);
    loop_ref position = ot_loops_open_for(loops, FOR_VECTORS, run.begin, run.end, lanes);
    loop_ref count = EMIT(loops, LANE_COUNT, .code = (uint32_t)lanes, OPERANDS(position, run.end));
    loop_ref read = read_values(sorter, position, lanes, count);
    ot_store_whole(builder, element_of(sorter, values, COMPUTE(loops, SUB, position, run.begin)),
                   lanes, read);
    ot_loops_close(loops);

    count = COMPUTE(loops, SUB, run.end, run.begin);
    loop_ref is_descending = ot_size_parameter(builder, size_of(sorter->step->is_descending));
    EMIT(loops, CALL, .code = ROUTINE_RADIX_SORT, .has_no_value = true, .lanes = (uint8_t)lanes,
         OPERANDS(values, count, kept, is_descending, order));

    loop_ref rank = ot_loops_open_for(loops, FOR_ROLLED, sorter->zero, kept, 1);
    loop_ref from = ot_as_index(loops, load(sorter, order, rank));
    loop_ref to = COMPUTE(loops, ADD, first, rank), value = load(sorter, values, from);
    put(sorter, to, COMPUTE(loops, ADD, run.begin, from), value);
    ot_loops_close(loops);
}

static void sort_run_in_a_team(struct sorter *sorter, struct tile run, loop_ref first,
                               loop_ref kept)
{
    struct builder *builder = &sorter->builder->base;
    struct loops *loops = sorter->loops;
    int threads = sorter->schedule->threads;
    int64_t room = sorter->step->run * (GPU_GROUP_SIZE / threads);
    loop_ref team_size = ot_loops_index(loops, threads),
             length = ot_loops_index(loops, sorter->step->run);
    loop_ref start =
        COMPUTE(loops, MUL, COMPUTE(loops, DIV, EMIT(loops, THREAD, .code = 0), team_size), length);
    loop_ref values = element_of(
        sorter, ot_shared_array(builder, compared_dtype(sorter->builder->node), room, 0), start);
    loop_ref places =
        element_of(sorter, ot_shared_array(builder, OPTRACE_I32, room, (uint32_t)room), start);
    loop_ref count = COMPUTE(loops, SELECT, builder->task_exists,
                             COMPUTE(loops, SUB, run.end, run.begin), sorter->zero);
    loop_ref slot = ot_loops_open_for(loops, FOR_ROLLED, builder->member, count, threads);
    loop_ref read = read_value(sorter, COMPUTE(loops, ADD, run.begin, slot));
    ot_store_whole(builder, element_of(sorter, values, slot), 1, read);
    ot_loops_close(loops);

    loop_ref is_descending = ot_size_parameter(builder, size_of(sorter->step->is_descending));
    EMIT(loops, CALL, .code = ROUTINE_BITONIC_SORT, .has_no_value = true,
         OPERANDS(values, places, count, length, builder->member, team_size, is_descending));

    kept = EMIT(loops, MIN, OPERANDS(kept, count));
    loop_ref rank = ot_loops_open_for(loops, FOR_ROLLED, builder->member, kept, threads);
    loop_ref from = ot_as_index(loops, load(sorter, places, rank));
    loop_ref to = COMPUTE(loops, ADD, first, rank), value = load(sorter, values, rank);
    put(sorter, to, COMPUTE(loops, ADD, run.begin, from), value);
    ot_loops_close(loops);
}

static void sort_run(struct sorter *sorter, struct tile run)
{
    struct loops *loops = sorter->loops;
    loop_ref kept = ot_size_parameter(&sorter->builder->base, sorter->step->kept);
    loop_ref first = COMPUTE(loops, MUL, run.number, kept);
    kept = EMIT(loops, MIN, OPERANDS(kept, COMPUTE(loops, SUB, run.end, run.begin)));
    (sorter->schedule->threads > 1 ? sort_run_in_a_team : sort_run_on_cpu)(sorter, run, first,
                                                                           kept);
}

/* Two runs that meet at `middle`. With so many elements taken from both that the next one goes to
 * position p, and the first run's next at i, the second run's next is at p - i + middle. */
struct pair {
    loop_ref begin, middle, end, last;
};

static loop_ref second_at(struct loops *loops, const struct pair *pair, loop_ref position,
                          loop_ref first)
{
    return COMPUTE(loops, SUB, COMPUTE(loops, ADD, position, pair->middle), first);
}

/* Of equal elements the first run's goes first. */
static loop_ref second_goes_first(struct sorter *sorter, const struct pair *pair, loop_ref first,
                                  loop_ref second)
{
    struct loops *loops = sorter->loops;
    loop_ref a = read_value(sorter, EMIT(loops, MIN, OPERANDS(first, pair->last)));
    loop_ref b = read_value(sorter, EMIT(loops, MIN, OPERANDS(second, pair->last)));
    return sorter->step->is_descending ? ot_is_less(loops, a, b) : ot_is_less(loops, b, a);
}

/* Gives a variable for each chunk, which says where in the first run that begins. */
static void find_chunks(struct sorter *sorter, const struct pair *pair, const loop_ref *begins,
                        loop_ref *firsts)
{
    struct loops *loops = sorter->loops;
    int chunks = sorter->schedule->chunks;
    struct bisection searches[MAX_INTERLEAVED];
    loop_ref positions[MAX_INTERLEAVED];
    for (int i = 0; i < chunks; i++) {
        positions[i] = EMIT(loops, MIN, OPERANDS(begins[i], pair->end));
        loop_ref low = second_at(loops, pair, positions[i], pair->end);
        low = EMIT(loops, MAX, OPERANDS(low, pair->begin));
        searches[i] =
            ot_start_bisection(loops, low, EMIT(loops, MIN, OPERANDS(positions[i], pair->middle)));
        firsts[i] = searches[i].low;
    }
    struct size halvings = size_of(1 + __builtin_ctzll((uint64_t)sorter->step->run));
    ot_loops_open_for(loops, FOR_ROLLED, sorter->zero,
                      ot_size_parameter(&sorter->builder->base, halvings), 1);
    for (int i = 0; i < chunks; i++) {
        loop_ref first = ot_bisect(loops, &searches[i]);
        loop_ref second =
            COMPUTE(loops, SUB, second_at(loops, pair, positions[i], first), sorter->one);
        ot_narrow_bisection(loops, &searches[i],
                            COMPUTE(loops, NOT, second_goes_first(sorter, pair, first, second)));
    }
    ot_loops_close(loops);
}

static void take_next(struct sorter *sorter, const struct pair *pair, loop_ref position,
                      loop_ref end, loop_ref variable)
{
    struct loops *loops = sorter->loops;
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, LT, position, end)));
    loop_ref first = EMIT(loops, GET, OPERANDS(variable));
    loop_ref second = second_at(loops, pair, position, first);
    loop_ref is_second = second_goes_first(sorter, pair, first, second);
    is_second = COMPUTE(loops, AND, is_second, COMPUTE(loops, LT, second, pair->end));
    is_second = COMPUTE(loops, OR, is_second, COMPUTE(loops, LE, pair->middle, first));
    loop_ref from = ot_choose_index(loops, is_second, second, first);
    loop_ref next = COMPUTE(loops, ADD, first, sorter->one);
    EMIT(loops, SET, OPERANDS(variable, ot_choose_index(loops, is_second, first, next)));
    put(sorter, position, from, read_value(sorter, from));
    ot_loops_close(loops);
}

static void merge(struct sorter *sorter, struct tile part)
{
    struct builder *builder = &sorter->builder->base;
    struct loops *loops = sorter->loops;
    const struct sort_schedule *schedule = sorter->schedule;
    loop_ref run = ot_size_parameter(builder, size_of(sorter->step->run));
    loop_ref length = ot_size_parameter(builder, sorter->step->from[LINE_LENGTH]);
    loop_ref both = COMPUTE(loops, ADD, run, run);
    struct pair pair = {COMPUTE(loops, AND, part.begin, COMPUTE(loops, SUB, sorter->zero, both)), 0,
                        0, 0};
    pair.middle = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, pair.begin, run), length));
    pair.end = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, pair.begin, both), length));
    pair.last = COMPUTE(loops, SUB, pair.end, sorter->one);
    loop_ref begins[MAX_INTERLEAVED] = {0}, firsts[MAX_INTERLEAVED] = {0};
    for (int i = 0; i < schedule->chunks; i++)
        begins[i] = COMPUTE(loops, ADD, part.begin,
                            ot_loops_index(loops, (int64_t)i * schedule->chunk_length));
    find_chunks(sorter, &pair, begins, firsts);
    loop_ref step = ot_loops_open_for(loops, FOR_ROLLED, sorter->zero,
                                      ot_loops_index(loops, schedule->chunk_length), 1);
    for (int i = 0; i < schedule->chunks; i++)
        take_next(sorter, &pair, COMPUTE(loops, ADD, begins[i], step), part.end, firsts[i]);
    ot_loops_close(loops);
}

void ot_build_sort(struct node_builder *builder, const void *own, loop_ref task)
{
    const struct sort_schedule *schedule = own;
    const struct sort_step *step = &schedule->step;
    struct sorter sorter = {builder, builder->base.loops, schedule, step,
                            .values = ot_open_operand(builder, 0, LINE_AXES, step->from)};
    if (builder->node->operand_count > 1)
        sorter.indices = ot_open_operand(builder, 1, LINE_AXES, step->from);
    if (step->gives_values)
        sorter.sorted_values = ot_open_result(builder, 0, LINE_AXES, step->to);
    if (step->gives_indices)
        sorter.sorted_indices = ot_open_result(builder, step->gives_values, LINE_AXES, step->to);
    sorter.zero = ot_loops_index(sorter.loops, 0);
    sorter.one = ot_loops_index(sorter.loops, 1);
    struct tile tile =
        step->merges
            ? ot_take_tile(&builder->base, &task, step->to[LINE_LENGTH],
                           size_of((int64_t)schedule->chunks * schedule->chunk_length))
            : ot_take_tile(&builder->base, &task, step->from[LINE_LENGTH], size_of(step->run));
    sorter.at[LINE_INNER] =
        ot_take_tile(&builder->base, &task, step->from[LINE_INNER], size_of(1)).number;
    sorter.at[LINE_OUTER] = task;
    (step->merges ? merge : sort_run)(&sorter, tile);
}
