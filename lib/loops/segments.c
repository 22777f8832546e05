/* The loops of a segment reduction; see schedule/segments.c.
 *
 * A task writes the results of the segments that lie in its chunk. The first and the last of them
 * may reach into other chunks, so those give two pieces instead. Putting the pieces together is a
 * smaller segment reduction, with one segment for each chunk: that is the next step.
 *
 * Offsets are clamped wherever they are used, so bad ones touch no stray memory. */
#include "loops/chunks.h"

enum { ELEMENTS, OFFSETS, PLACES };
enum { FETCHED_AHEAD = 256 }; /* in elements */
enum { RESULT, PIECES, PIECES_OFFSETS, PIECES_PLACES };

struct segmenter {
    struct chunk_task task;
    const struct segment_schedule *schedule;
    enum op reduction;
    struct port *elements, *offsets, *places;
    loop_ref length, segments;
    /* The chunk's elements, and the segments that are under way at its two ends. */
    loop_ref begin, end, first, last;
    loop_ref staged, blocks;
    int team;
};

static loop_ref clamp(struct loops *loops, loop_ref value, loop_ref low, loop_ref high)
{
    return EMIT(loops, MIN, OPERANDS(EMIT(loops, MAX, OPERANDS(value, low)), high));
}

static loop_ref offset_within(const struct segmenter *segmenter, loop_ref segment, loop_ref low,
                              loop_ref high)
{
    const struct chunk_task *task = &segmenter->task;
    return clamp(task->loops, as_index(task, ot_read(segmenter->offsets, &segment)), low, high);
}

/* Where in the merged sequence the segment before this one ends. */
static loop_ref place_of_end(const struct segmenter *segmenter, loop_ref segment)
{
    struct loops *loops = segmenter->task.loops;
    loop_ref offset =
        offset_within(segmenter, segment, ot_loops_index(loops, 0), segmenter->length);
    return plus(&segmenter->task, COMPUTE(loops, ADD, offset, segment), -1);
}

/* Two binary searches count the segments that end before each end of the chunk. Even for bad
 * offsets the count never falls from one chunk to the next, so each segment has just one task. */
static void find_chunk(struct segmenter *segmenter)
{
    const struct chunk_task *task = &segmenter->task;
    const struct segment_step *step = &segmenter->schedule->step;
    struct loops *loops = task->loops;
    loop_ref zero = ot_loops_index(loops, 0), one = ot_loops_index(loops, 1);
    loop_ref chunk = ot_size_parameter(task->builder, size_of(step->chunk)), borders[2], counts[2];
    for (int side = 0; side < 2; side++) {
        borders[side] = COMPUTE(loops, MUL, plus(task, task->chunk, side), chunk);
        counts[side] = EMIT(loops, VARIABLE, OPERANDS(zero));
    }
    int steps = segmenter->schedule->search_steps;
    loop_ref next_stride =
        EMIT(loops, VARIABLE,
             OPERANDS(ot_size_parameter(task->builder, size_of(INT64_C(1) << (steps - 1)))));
    ot_loops_open_for(loops, FOR_ROLLED, zero, ot_size_parameter(task->builder, size_of(steps)), 1);
    loop_ref stride = EMIT(loops, GET, OPERANDS(next_stride));
    EMIT(loops, SET, OPERANDS(next_stride, COMPUTE(loops, SHR, stride, one)));
    for (int side = 0; side < 2; side++) {
        loop_ref count = EMIT(loops, GET, OPERANDS(counts[side]));
        loop_ref tried =
            EMIT(loops, MIN, OPERANDS(COMPUTE(loops, ADD, count, stride), segmenter->segments));
        loop_ref is_before = COMPUTE(loops, LT, place_of_end(segmenter, tried), borders[side]);
        EMIT(loops, SET, OPERANDS(counts[side], COMPUTE(loops, SELECT, is_before, tried, count)));
    }
    ot_loops_close(loops);
    segmenter->first = EMIT(loops, GET, OPERANDS(counts[0]));
    segmenter->last = EMIT(loops, GET, OPERANDS(counts[1]));
    segmenter->begin =
        clamp(loops, COMPUTE(loops, SUB, borders[0], segmenter->first), zero, segmenter->length);
    segmenter->end = clamp(loops, COMPUTE(loops, SUB, borders[1], segmenter->last),
                           segmenter->begin, segmenter->length);
}

/* Opens a loop whose steps the team's threads take in turn. */
static loop_ref open_shared(const struct segmenter *segmenter, loop_ref begin, loop_ref end)
{
    struct loops *loops = segmenter->task.loops;
    return ot_loops_open_for(loops, segmenter->team > 1 ? FOR_PLAIN : FOR_ROLLED,
                             COMPUTE(loops, ADD, begin, segmenter->task.builder->member), end,
                             segmenter->team);
}

/* The fault's size is negative, which tells the host that its index is an offset's position. */
static void check_offsets(const struct segmenter *segmenter, int lanes)
{
    const struct chunk_task *task = &segmenter->task;
    struct loops *loops = task->loops;
    loop_ref count = ot_loops_index(loops, 1), zero = ot_loops_constant(loops, OPTRACE_I64, 0);
    loop_ref at = lanes > 1
                      ? ot_open_lane_loop(loops, segmenter->first, segmenter->last, lanes, &count)
                      : open_shared(segmenter, segmenter->first, segmenter->last);
    loop_ref offsets[2], length = ot_loops_widen(loops, segmenter->length);
    for (int side = 0; side < 2; side++) {
        loop_ref position = plus(task, at, side);
        offsets[side] = converted(
            task, ot_read_lanes(segmenter->offsets, &position, 0, lanes, count), OPTRACE_I64);
    }
    loop_ref is_negative = COMPUTE(loops, LT, offsets[0], zero);
    loop_ref is_bad = COMPUTE(loops, OR, COMPUTE(loops, LT, offsets[1], offsets[0]),
                              COMPUTE(loops, LT, length, offsets[1]));
    is_bad = COMPUTE(loops, OR, is_bad, is_negative);
    loop_ref one = ot_loops_constant(loops, OPTRACE_I64, 1), position = ot_loops_widen(loops, at);
    if (lanes > 1) {
        position = EMIT(loops, RAMP, .lanes = (uint8_t)lanes, OPERANDS(position, one));
        is_bad = COMPUTE(loops, AND, is_bad,
                         EMIT(loops, LANE_MASK, .lanes = (uint8_t)lanes, OPERANDS(count)));
    }
    position = COMPUTE(loops, SELECT, is_negative, position, COMPUTE(loops, ADD, position, one));
    ot_check_index(task->node, is_bad, position, COMPUTE(loops, NOT, length));
    ot_loops_close(loops);
}

static void accumulate(const struct segmenter *segmenter, loop_ref value)
{
    const struct chunk_task *task = &segmenter->task;
    ot_set_accumulators(
        task, ot_combine_pair(task, segmenter->reduction, ot_get_accumulators(task), value));
}

static void start_accumulating(struct segmenter *segmenter)
{
    ot_open_columns(&segmenter->task);
    ot_set_accumulators(&segmenter->task, ot_identity_of(&segmenter->task, segmenter->reduction));
    ot_close_columns(&segmenter->task);
}

static void accumulate_shared(const struct segmenter *segmenter, loop_ref array, loop_ref begin,
                              loop_ref end)
{
    struct loops *loops = segmenter->task.loops;
    loop_ref at = ot_loops_open_for(loops, FOR_ROLLED, begin, end, 1);
    accumulate(segmenter, ot_load_whole(segmenter->task.builder,
                                        EMIT(loops, ADDRESS, OPERANDS(array, at)), 1));
    ot_loops_close(loops);
}

/* Neighbouring threads compute neighbouring elements, whatever the segments are. The results of
 * whole blocks then keep each thread's work short. */
static void stage_chunk(struct segmenter *segmenter)
{
    struct chunk_task *task = &segmenter->task;
    struct loops *loops = task->loops;
    optrace_dtype type = task->type;
    loop_ref zero = ot_loops_index(loops, 0), block = ot_loops_index(loops, STAGED_BLOCK);
    loop_ref count = COMPUTE(loops, SUB, segmenter->end, segmenter->begin);
    segmenter->staged = ot_shared_array(task->builder, type, MAX_STAGED_CHUNK, 0);
    uint32_t words = dtype_bytes(type) == 8 ? MAX_STAGED_CHUNK : MAX_STAGED_CHUNK / 2;
    segmenter->blocks =
        ot_shared_array(task->builder, type, MAX_STAGED_CHUNK / STAGED_BLOCK, words);
    ot_open_columns(task);
    loop_ref at = open_shared(segmenter, zero, count);
    loop_ref element =
        ot_read_columns(task, segmenter->elements, COMPUTE(loops, ADD, segmenter->begin, at));
    ot_store_whole(task->builder, EMIT(loops, ADDRESS, OPERANDS(segmenter->staged, at)), 1,
                   converted(task, element, type));
    ot_loops_close(loops);
    EMIT(loops, BARRIER, .code = 0);
    at = open_shared(segmenter, zero, COMPUTE(loops, DIV, count, block));
    loop_ref from = COMPUTE(loops, MUL, at, block);
    start_accumulating(segmenter);
    accumulate_shared(segmenter, segmenter->staged, from, plus(task, from, STAGED_BLOCK));
    ot_store_whole(task->builder, EMIT(loops, ADDRESS, OPERANDS(segmenter->blocks, at)), 1,
                   ot_get_accumulators(task));
    ot_loops_close(loops);
    EMIT(loops, BARRIER, .code = 0);
}

static void accumulate_staged(const struct segmenter *segmenter, loop_ref begin, loop_ref end)
{
    struct loops *loops = segmenter->task.loops;
    loop_ref block = ot_loops_index(loops, STAGED_BLOCK);
    begin = COMPUTE(loops, SUB, begin, segmenter->begin);
    end = COMPUTE(loops, SUB, end, segmenter->begin);
    loop_ref first = COMPUTE(loops, DIV, plus(&segmenter->task, begin, STAGED_BLOCK - 1), block);
    loop_ref last = EMIT(loops, MAX, OPERANDS(COMPUTE(loops, DIV, end, block), first));
    loop_ref head_end = EMIT(loops, MIN, OPERANDS(COMPUTE(loops, MUL, first, block), end));
    accumulate_shared(segmenter, segmenter->staged, begin, head_end);
    accumulate_shared(segmenter, segmenter->blocks, first, last);
    accumulate_shared(segmenter, segmenter->staged, COMPUTE(loops, MUL, last, block), end);
}

/* Index checks leave the processor too few loads in flight to cover the way to memory. */
static void fetch_ahead(const struct segmenter *segmenter, loop_ref at)
{
    const struct chunk_task *task = &segmenter->task;
    ot_fetch_ahead(segmenter->elements,
                   (loop_ref[]){task->outer, plus(task, at, FETCHED_AHEAD), task->first_column});
}

/* Takes the whole vectors of a long segment, and gives where the rest begins. */
static loop_ref accumulate_vectors(const struct segmenter *segmenter, loop_ref begin, loop_ref end)
{
    const struct chunk_task *task = &segmenter->task;
    struct loops *loops = task->loops;
    int lanes = segmenter->schedule->lanes;
    loop_ref count = COMPUTE(loops, SUB, end, begin), rest = EMIT(loops, VARIABLE, OPERANDS(begin));
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, LE, ot_loops_index(loops, INT64_C(2) * lanes), count)));
    end = COMPUTE(loops, ADD, begin, COMPUTE(loops, AND, count, ot_loops_index(loops, -lanes)));
    loop_ref sums = EMIT(loops, VARIABLE, .lanes = (uint8_t)lanes,
                         OPERANDS(ot_identity_of(task, segmenter->reduction)));
    loop_ref at = ot_loops_open_for(loops, FOR_ROLLED, begin, end, lanes);
    fetch_ahead(segmenter, at);
    loop_ref elements =
        ot_read_lanes(segmenter->elements, (loop_ref[]){task->outer, at, task->first_column},
                      AXIS_LENGTH, lanes, ot_loops_index(loops, lanes));
    loop_ref sum = EMIT(loops, GET, OPERANDS(sums));
    EMIT(loops, SET, OPERANDS(sums, ot_combine_pair(task, segmenter->reduction, sum, elements)));
    ot_loops_close(loops);
    sum = EMIT(loops, GET, OPERANDS(sums));
    for (uint8_t half = (uint8_t)(lanes / 2); half; half /= 2) {
        loop_ref low = EMIT(loops, HALF, .code = 0, .lanes = half, OPERANDS(sum));
        loop_ref high = EMIT(loops, HALF, .code = 1, .lanes = half, OPERANDS(sum));
        sum = ot_combine_pair(task, segmenter->reduction, low, high);
    }
    ot_set_accumulators(task, sum);
    EMIT(loops, SET, OPERANDS(rest, end));
    ot_loops_close(loops);
    return EMIT(loops, GET, OPERANDS(rest));
}

static void reduce_into(struct segmenter *segmenter, loop_ref begin, loop_ref end,
                        struct port *port, loop_ref position, bool may_be_long)
{
    struct chunk_task *task = &segmenter->task;
    start_accumulating(segmenter);
    if (segmenter->schedule->is_staged) {
        accumulate_staged(segmenter, begin, end);
    } else {
        if (segmenter->schedule->lanes > 1)
            fetch_ahead(segmenter, begin);
        if (segmenter->schedule->lanes > 1 && may_be_long)
            begin = accumulate_vectors(segmenter, begin, end);
        loop_ref at = ot_loops_open_for(task->loops, FOR_ROLLED, begin, end, 1);
        ot_open_columns(task);
        accumulate(segmenter, ot_read_columns(task, segmenter->elements, at));
        ot_close_columns(task);
        ot_loops_close(task->loops);
    }
    ot_open_columns(task);
    ot_write_columns(task, port, position, ot_get_accumulators(task));
    ot_close_columns(task);
}

/* Where a segment's result goes. After the first step it is -1 for a segment that has none. */
static loop_ref place_of(const struct segmenter *segmenter, loop_ref segment)
{
    return segmenter->places ? as_index(&segmenter->task, ot_read(segmenter->places, &segment))
                             : segment;
}

static void loop_over_segments(struct segmenter *segmenter, struct port *result, loop_ref first,
                               bool may_be_long)
{
    const struct chunk_task *task = &segmenter->task;
    struct loops *loops = task->loops;
    /* A lone thread goes on where it stopped, so that bad offsets cannot multiply its work. */
    loop_ref start = EMIT(loops, MIN, OPERANDS(first, segmenter->last));
    loop_ref next =
        EMIT(loops, VARIABLE,
             OPERANDS(offset_within(segmenter, start, segmenter->begin, segmenter->end)));
    loop_ref segment = open_shared(segmenter, first, segmenter->last);
    loop_ref begin = segmenter->team > 1
                         ? offset_within(segmenter, segment, segmenter->begin, segmenter->end)
                         : EMIT(loops, GET, OPERANDS(next));
    loop_ref end = offset_within(segmenter, plus(task, segment, 1), begin, segmenter->end);
    EMIT(loops, SET, OPERANDS(next, end));
    loop_ref place = place_of(segmenter, segment);
    if (segmenter->places)
        EMIT(loops, IF, OPERANDS(COMPUTE(loops, LE, ot_loops_index(loops, 0), place)));
    reduce_into(segmenter, begin, end, result, place, may_be_long);
    if (segmenter->places)
        ot_loops_close(loops);
    ot_loops_close(loops);
}

/* Short segments get a loop of their own, with no code for vectors to crowd its registers. */
static void reduce_whole_segments(struct segmenter *segmenter, loop_ref first)
{
    const struct segment_schedule *schedule = segmenter->schedule;
    struct loops *loops = segmenter->task.loops;
    struct port *result = ot_open_chunk_port(&segmenter->task, true, RESULT, schedule->step.shape,
                                             schedule->step.result_length);
    if (schedule->lanes == 1 || segmenter->places) {
        loop_over_segments(segmenter, result, first, true);
        return;
    }
    loop_ref most = COMPUTE(loops, MUL, COMPUTE(loops, SUB, segmenter->last, first),
                            ot_loops_index(loops, INT64_C(2) * schedule->lanes));
    loop_ref are_long =
        COMPUTE(loops, LT, most, COMPUTE(loops, SUB, segmenter->end, segmenter->begin));
    for (int side = 0; side < 2; side++) {
        EMIT(loops, IF, OPERANDS(side ? are_long : COMPUTE(loops, NOT, are_long)));
        loop_over_segments(segmenter, result, first, side);
        ot_loops_close(loops);
    }
}

/* The first piece ends a segment, if any ends in the chunk. The second begins or continues one. */
static void reduce_pieces(struct segmenter *segmenter)
{
    const struct chunk_task *task = &segmenter->task;
    const struct segment_step *step = &segmenter->schedule->step;
    struct loops *loops = task->loops;
    struct port *pieces =
        ot_open_chunk_port(task, true, PIECES, step->shape, size_mul(step->chunks, size_of(2)));
    loop_ref zero = ot_loops_index(loops, 0), two = ot_loops_index(loops, 2);
    loop_ref side = open_shared(segmenter, zero, two), is_first = COMPUTE(loops, EQ, side, zero);
    loop_ref segment = COMPUTE(loops, SELECT, is_first, segmenter->first, segmenter->last);
    loop_ref limit = COMPUTE(loops, SELECT, is_first, segmenter->last, segmenter->segments);
    loop_ref following = EMIT(loops, MIN, OPERANDS(plus(task, segment, 1), limit));
    loop_ref begin = offset_within(segmenter, segment, segmenter->begin, segmenter->end);
    loop_ref end = offset_within(segmenter, following, begin, segmenter->end);
    reduce_into(segmenter, begin, end, pieces,
                COMPUTE(loops, ADD, COMPUTE(loops, MUL, task->chunk, two), side), true);
    ot_loops_close(loops);
}

/* The pieces of a segment run from the second piece of the chunk in which the one before it ends.
 */
static void describe_pieces(const struct segmenter *segmenter)
{
    const struct chunk_task *task = &segmenter->task;
    struct loops *loops = task->loops;
    struct port *offsets = ot_open_result(task->node, PIECES_OFFSETS, 1, NULL);
    struct port *places = ot_open_result(task->node, PIECES_PLACES, 1, NULL);
    loop_ref zero = ot_loops_index(loops, 0), following = plus(task, task->chunk, 1);
    loop_ref chunk = ot_size_parameter(task->builder, size_of(segmenter->schedule->step.chunk));
    loop_ref piece = COMPUTE(loops, DIV, place_of_end(segmenter, segmenter->last), chunk);
    piece = plus(task, COMPUTE(loops, MUL, piece, ot_loops_index(loops, 2)), 1);
    piece = COMPUTE(loops, SELECT, COMPUTE(loops, EQ, segmenter->last, zero), zero, piece);
    ot_write(offsets, &following, ot_loops_widen(loops, piece));
    loop_ref first =
        EMIT(loops, MIN, OPERANDS(segmenter->first, plus(task, segmenter->segments, -1)));
    loop_ref place = COMPUTE(loops, SELECT, COMPUTE(loops, LT, segmenter->first, segmenter->last),
                             place_of(segmenter, first), ot_loops_index(loops, -1));
    ot_write(places, &task->chunk, ot_loops_widen(loops, place));
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, EQ, task->chunk, zero)));
    ot_write(offsets, &zero, ot_loops_widen(loops, zero));
    ot_loops_close(loops);
}

void ot_build_segments(struct node_builder *builder, const void *own, loop_ref task)
{
    const struct segment_schedule *schedule = own;
    const struct segment_step *step = &schedule->step;
    struct loops *loops = builder->base.loops;
    bool has_pieces = builder->node->result_count > PIECES;
    struct segmenter segmenter = {
        ot_start_chunk_task(builder, task, step->shape, step->chunks, &schedule->columns), schedule,
        step->rule.reduction, .team = schedule->is_staged ? GPU_GROUP_SIZE : 1};
    segmenter.elements = ot_open_operand(builder, ELEMENTS, VIEW_AXES, step->shape);
    segmenter.offsets = ot_open_operand(builder, OFFSETS, 1, NULL);
    if (builder->node->operand_count > PLACES)
        segmenter.places = ot_open_operand(builder, PLACES, 1, NULL);
    segmenter.end = segmenter.length = ot_size_parameter(
        &builder->base, step->rule.is_empty ? size_of(0) : step->shape[AXIS_LENGTH]);
    segmenter.last = segmenter.segments = ot_size_parameter(&builder->base, step->segments);
    loop_ref zero = segmenter.begin = segmenter.first = ot_loops_index(loops, 0);
    if (has_pieces)
        find_chunk(&segmenter);

    /* One of the tasks of each chunk does what they all would. */
    loop_ref others = COMPUTE(loops, ADD, segmenter.task.outer, segmenter.task.first_column);
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, EQ, others, zero)));
    if (builder->node->operand_count <= PLACES)
        check_offsets(&segmenter, schedule->lanes);
    if (has_pieces) {
        EMIT(loops, IF, OPERANDS(COMPUTE(loops, EQ, builder->base.member, zero)));
        describe_pieces(&segmenter);
        ot_loops_close(loops);
    }
    ot_loops_close(loops);

    if (schedule->is_staged)
        stage_chunk(&segmenter);
    if (has_pieces)
        reduce_pieces(&segmenter);
    reduce_whole_segments(&segmenter, plus(&segmenter.task, segmenter.first, has_pieces));
    if (schedule->is_staged)
        EMIT(loops, BARRIER, .code = 0);
}
