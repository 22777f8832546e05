/* The loop over a group's tasks, and the loops inside a task. */
#include "loops/builder.h"

/* A team past the last task still meets every barrier. It takes that task, and none of its work. */
loop_ref ot_open_tasks(struct builder *builder)
{
    struct loops *loops = builder->loops;
    const struct schedule *schedule = builder->schedule;
    int members = team_size(builder->nest, schedule), teams = schedule->group_size / members;
    loop_ref thread = EMIT(loops, THREAD, .code = 0), zero = constant_index(builder, 0);
    loop_ref team = teams > 1 ? thread : zero;
    builder->member = members > 1 ? thread : zero;
    if (teams > 1 && members > 1 && schedule->interleaves_teams)
        team = ot_take_digit(builder, &builder->member, constant_index(builder, teams));
    else if (teams > 1 && members > 1)
        builder->member = ot_take_digit(builder, &team, constant_index(builder, members));

    loop_ref share = ot_size_parameter(builder, schedule->tasks_per_group);
    loop_ref first = COMPUTE(loops, MUL, EMIT(loops, GROUP, .code = 0), share);
    loop_ref end = COMPUTE(loops, ADD, first, share);
    end = EMIT(loops, MIN, OPERANDS(end, ot_size_parameter(builder, schedule->tasks)));
    loop_ref last = COMPUTE(loops, SUB, end, constant_index(builder, 1));
    bool may_idle = teams > 1 && members > 1;
    loop_ref task = ot_loops_open_for(
        loops, FOR_ROLLED, may_idle ? first : COMPUTE(loops, ADD, first, team), end, teams);
    builder->task_exists = ot_loops_constant(loops, OPTRACE_BOOL, 1);
    if (may_idle) {
        task = COMPUTE(loops, ADD, task, team);
        builder->task_exists = COMPUTE(loops, LT, task, end);
        task = EMIT(loops, MIN, OPERANDS(task, last));
    }
    builder->is_last_task = COMPUTE(loops, EQ, task, last);
    return task;
}

loop_ref ot_take_digit(struct builder *builder, loop_ref *rest, loop_ref count)
{
    loop_ref digit = COMPUTE(builder->loops, REM, *rest, count);
    *rest = COMPUTE(builder->loops, DIV, *rest, count);
    return digit;
}

static void place_tile(struct builder *builder, const struct scheduled_loop *loop, loop_ref *rest,
                       bool is_slowest)
{
    struct loops *loops = builder->loops;
    int axis = loop->axis;
    loop_ref digit = *rest;
    if (!is_slowest)
        digit = ot_take_digit(builder, rest,
                              size_is(loop->tile, 1)
                                  ? builder->sizes[axis]
                                  : ot_size_parameter(builder, tiles_of(builder->nest, loop)));
    loop_ref tile = loop->tile_is_argument ? ot_size_parameter(builder, loop->tile)
                                           : constant_index(builder, size_hint(loop->tile));
    builder->begins[axis] = COMPUTE(loops, MUL, digit, tile);
    loop_ref end = COMPUTE(loops, ADD, builder->begins[axis], tile);
    builder->ends[axis] = EMIT(loops, MIN, OPERANDS(end, builder->sizes[axis]));
}

void ot_find_tile(struct builder *builder, loop_ref task)
{
    const struct schedule *schedule = builder->schedule;
    const struct scheduled_loop *tiled[LAYOUT_MAX_RANK];
    loop_ref zero = constant_index(builder, 0);
    int count = 0;
    for (int level = builder->nest->rank - 1; level >= 0; level--) {
        const struct scheduled_loop *loop = &schedule->loops[level];
        builder->begins[loop->axis] = zero;
        builder->ends[loop->axis] =
            COMPUTE(builder->loops, SELECT, builder->task_exists, builder->sizes[loop->axis], zero);
        if (size_is(loop->tile, 0))
            continue;
        int at = count++;
        for (; at && loop->axis == schedule->task_axis; at--)
            tiled[at] = tiled[at - 1];
        tiled[at] = loop;
    }
    for (int i = 0; i < count; i++)
        place_tile(builder, tiled[i], &task, i + 1 == count);
}

static int step_of(const struct builder *builder, int level)
{
    return lanes_along(builder, 1U << builder->schedule->loops[level].axis);
}

static bool has_one_step(const struct builder *builder, int level)
{
    const struct scheduled_loop *loop = &builder->schedule->loops[level];
    return size_is(loop->tile, step_of(builder, level)) && loop->threads == 1;
}

static loop_ref thread_at(struct builder *builder, int level)
{
    const struct scheduled_loop *loops = builder->schedule->loops;
    loop_ref rest = builder->member, thread = rest;
    for (int inner = builder->nest->rank - 1; inner >= level; inner--)
        thread = ot_take_digit(builder, &rest, constant_index(builder, loops[inner].threads));
    return thread;
}

static loop_ref open_for(struct builder *builder, int level, int axis, int step)
{
    struct loops *loops = builder->loops;
    const struct schedule *schedule = builder->schedule;
    const struct scheduled_loop *loop = &schedule->loops[level];
    bool has_borders = axis == schedule->vector_axis && schedule->splits_borders;
    loop_ref skipped =
        COMPUTE(loops, MUL, thread_at(builder, level), constant_index(builder, step));
    loop_ref begin = COMPUTE(loops, ADD, builder->begins[axis], skipped), aligned = begin;
    if (has_borders && schedule->aligns_stores) {
        builder->positions[axis] = begin;
        loop_ref first =
            ot_address(builder, builder->nest->body->stores.items[0].access, builder->positions);
        aligned = COMPUTE(loops, ADD, begin,
                          EMIT(loops, MISALIGNMENT, .code = (uint32_t)step, OPERANDS(first)));
    }
    enum loop_kind kind = has_borders                 ? FOR_VECTORS
                          : loop->is_unrolled         ? FOR_UNROLLED
                          : schedule->group_size == 1 ? FOR_ROLLED
                                                      : FOR_PLAIN;
    loop_ref increment = constant_index(builder, (int64_t)step * loop->threads);
    return EMIT(loops, FOR, .code = kind,
                .constant.whole = has_borders ? builder->unrolled_steps : 0,
                OPERANDS(begin, builder->ends[axis], increment, aligned));
}

void ot_open_loop(struct builder *builder, int level, int axis_level)
{
    const struct schedule *schedule = builder->schedule;
    int axis = schedule->loops[axis_level].axis, step = step_of(builder, axis_level);
    builder->positions[axis] = has_one_step(builder, axis_level)
                                   ? builder->begins[axis]
                                   : open_for(builder, level, axis, step);
    builder->round++;
    if (axis == schedule->vector_axis)
        builder->lane_count = schedule->has_whole_vectors
                                  ? constant_index(builder, step)
                                  : EMIT(builder->loops, LANE_COUNT, .code = (uint32_t)step,
                                         OPERANDS(builder->positions[axis], builder->ends[axis]));
}

void ot_close_loop(struct builder *builder, int axis_level)
{
    if (!has_one_step(builder, axis_level))
        ot_loops_close(builder->loops);
    builder->round++;
}
