/* A task of a scan: one piece of a line, or of some neighbouring lines. A user's formula has no
 * identity, so whatever may not exist yet is combined under a condition. */
#include "loops/scan.h"

#include "schedule/scan.h"

struct scanner {
    struct builder *builder;
    struct loops *loops;
    const struct scan_schedule *schedule;
    const struct node *node;
    enum scan_phase phase;
    int parts;
    optrace_dtype types[MAX_REDUCED_TOGETHER];
    struct port *operands[MAX_REDUCED_TOGETHER], *totals[MAX_REDUCED_TOGETHER],
        *results[MAX_REDUCED_TOGETHER];
    loop_ref outer, piece, begin, end, first_column, columns, zero;
    /* What is loaded and stored at once. */
    int vector_axis, lanes;
};

static struct partial combine(const struct scanner *scanner, struct partial a, struct partial b)
{
    const struct node *node = scanner->node;
    struct value reduction = {.code = node->op == OP_SCAN ? OP_REDUCE : node->op,
                              .subject =
                                  (uint32_t)(node - scanner->builder->nest->graph->nodes.items)};
    a.parts[a.count] = b.parts[b.count] = ot_loops_constant(scanner->loops, OPTRACE_BOOL, 1);
    return ot_combine(scanner->builder, &reduction, a, b, true);
}

/* Gives b alone unless a exists. */
static struct partial combine_if(const struct scanner *scanner, loop_ref exists, struct partial a,
                                 struct partial b)
{
    return ot_select_partial(scanner->loops, exists, combine(scanner, a, b), b);
}

static struct partial read_parts(const struct scanner *scanner, struct port *const *ports,
                                 const loop_ref *indices, int lanes, loop_ref count)
{
    struct scalar_handler *handler = &scanner->builder->guarded.base;
    struct partial read = {.count = scanner->parts};
    for (int k = 0; k < read.count; k++) {
        loop_ref element = ot_read_lanes(ports[k], indices, scanner->vector_axis, lanes, count);
        read.parts[k] =
            handler->cast(handler, ot_loops_scalar(scanner->loops, element), scanner->types[k]).ref;
    }
    return read;
}

static void write_results(const struct scanner *scanner, const loop_ref *indices, int lanes,
                          loop_ref count, struct partial values)
{
    for (int k = 0; k < values.count; k++)
        ot_write_lanes(scanner->results[k], indices, scanner->vector_axis, lanes, count,
                       values.parts[k]);
}

/* A private array for each part. */
static struct partial new_state(const struct scanner *scanner, int length)
{
    struct partial state = {.count = scanner->parts};
    for (int k = 0; k < state.count; k++)
        state.parts[k] = ot_new_array(scanner->builder, scanner->types[k], length);
    return state;
}

static struct partial get_state(const struct scanner *scanner, struct partial state, loop_ref at)
{
    for (int k = 0; k < state.count; k++)
        state.parts[k] = ot_load_whole(scanner->builder,
                                       EMIT(scanner->loops, ADDRESS, OPERANDS(state.parts[k], at)),
                                       scanner->lanes);
    return state;
}

static void set_state(const struct scanner *scanner, struct partial state, loop_ref at,
                      struct partial values)
{
    for (int k = 0; k < state.count; k++)
        ot_store_whole(scanner->builder,
                       EMIT(scanner->loops, ADDRESS, OPERANDS(state.parts[k], at)), scanner->lanes,
                       values.parts[k]);
}

static struct partial zeros(const struct scanner *scanner)
{
    struct partial values = {.count = scanner->parts};
    for (int k = 0; k < values.count; k++)
        values.parts[k] = ot_loops_constant(scanner->loops, scanner->types[k], 0);
    return values;
}

/* All that comes before the piece. For the first piece it is some value that is not to be used. */
static struct partial total_before(const struct scanner *scanner, loop_ref column, int lanes,
                                   loop_ref count)
{
    if (scanner->phase != SCAN_PIECES)
        return zeros(scanner);
    struct loops *loops = scanner->loops;
    loop_ref before = COMPUTE(loops, SUB, scanner->piece, ot_loops_index(loops, 1));
    loop_ref indices[] = {scanner->outer, EMIT(loops, MAX, OPERANDS(before, scanner->zero)),
                          column};
    return read_parts(scanner, scanner->totals, indices, lanes, count);
}

static loop_ref has_total_before(const struct scanner *scanner, loop_ref position)
{
    return COMPUTE(scanner->loops, LT,
                   scanner->phase == SCAN_PIECES ? scanner->zero : scanner->begin, position);
}

/* `sources` has 4 bits for each lane, which say which lane it takes. */
static struct partial swizzle(const struct scanner *scanner, struct partial values,
                              uint64_t sources)
{
    for (int k = 0; k < values.count && scanner->lanes > 1; k++)
        values.parts[k] = EMIT(scanner->loops, SWIZZLE, .lanes = (uint8_t)scanner->lanes,
                               .constant.whole = (int64_t)sources, OPERANDS(values.parts[k]));
    return values;
}

static struct partial last_lane(const struct scanner *scanner, struct partial values)
{
    return swizzle(scanner, values, (uint64_t)(scanner->lanes - 1) * UINT64_C(0x1111111111111111));
}

/* Sklansky's network: blocks double, and the upper half of each takes in the last lane of its lower
 * half. Few of those moves cross between a processor's narrower registers. */
static struct partial scan_lanes(const struct scanner *scanner, struct partial values)
{
    struct loops *loops = scanner->loops;
    for (int half = 1; half < scanner->lanes; half *= 2) {
        uint64_t sources = 0, uppers = 0;
        for (int lane = 0; lane < scanner->lanes; lane++) {
            sources |= (uint64_t)((lane & -2 * half) + half - 1) << 4 * lane;
            uppers |= (uint64_t)((lane & half) != 0) << 4 * lane;
        }
        loop_ref is_first = EMIT(loops, LANE_MASK, .lanes = (uint8_t)scanner->lanes,
                                 OPERANDS(ot_loops_index(loops, 1)));
        loop_ref is_lower = swizzle(scanner, (struct partial){1, {is_first}}, uppers).parts[0];
        struct partial joined = combine(scanner, swizzle(scanner, values, sources), values);
        values = ot_select_partial(loops, is_lower, values, joined);
    }
    return values;
}

/* A place among the task's columns. */
struct column {
    loop_ref slot, index, count;
};

static struct column open_columns(const struct scanner *scanner)
{
    struct loops *loops = scanner->loops;
    struct column column = {scanner->zero, scanner->first_column, ot_loops_index(loops, 1)};
    if (scanner->schedule->columns == 1)
        return column;
    column.slot =
        ot_loops_open_for(loops, FOR_ROLLED, scanner->zero, scanner->columns, scanner->lanes);
    column.index = COMPUTE(loops, ADD, column.index, column.slot);
    column.count = EMIT(loops, LANE_COUNT, .code = (uint32_t)scanner->lanes,
                        OPERANDS(column.slot, scanner->columns));
    return column;
}

static void close_columns(const struct scanner *scanner)
{
    if (scanner->schedule->columns > 1)
        ot_loops_close(scanner->loops);
}

/* `carry` is what the chunk has had so far, and `base` all before the chunk. */
struct chunk {
    struct partial base, carry;
    loop_ref begin, end, has_base;
};

static void take_step(const struct scanner *scanner, const struct chunk *chunk, loop_ref position,
                      struct column column, loop_ref count)
{
    loop_ref indices[] = {scanner->outer, position, column.index};
    loop_ref has_carry = COMPUTE(scanner->loops, LT, chunk->begin, position);
    struct partial values = read_parts(scanner, scanner->operands, indices, scanner->lanes, count);
    struct partial carry = get_state(scanner, chunk->carry, column.slot);
    bool is_row = scanner->vector_axis == LINE_LENGTH;
    if (is_row)
        values = scan_lanes(scanner, values);
    struct partial so_far = combine_if(scanner, has_carry, carry, values);
    set_state(scanner, chunk->carry, column.slot,
              is_row ? combine_if(scanner, has_carry, carry, last_lane(scanner, values)) : so_far);
    if (scanner->phase == SCAN_TOTALS)
        return;
    struct partial base = get_state(scanner, chunk->base, column.slot);
    write_results(scanner, indices, scanner->lanes, count,
                  combine_if(scanner, chunk->has_base, base, so_far));
}

static void scan_chunk(const struct scanner *scanner, const struct chunk *chunk)
{
    struct loops *loops = scanner->loops;
    bool is_row = scanner->vector_axis == LINE_LENGTH;
    loop_ref position =
        ot_loops_open_for(loops, is_row && scanner->lanes > 1 ? FOR_VECTORS : FOR_ROLLED,
                          chunk->begin, chunk->end, is_row ? scanner->lanes : 1);
    struct column column = open_columns(scanner);
    take_step(scanner, chunk, position, column,
              is_row ? EMIT(loops, LANE_COUNT, .code = (uint32_t)scanner->lanes,
                            OPERANDS(position, chunk->end))
                     : column.count);
    close_columns(scanner);
    ot_loops_close(loops);

    column = open_columns(scanner);
    set_state(scanner, chunk->base, column.slot,
              combine_if(scanner, chunk->has_base, get_state(scanner, chunk->base, column.slot),
                         get_state(scanner, chunk->carry, column.slot)));
    close_columns(scanner);
}

/* Lanes past the end spoil the last piece's total, which nothing needs. */
static void scan_in_one_thread(const struct scanner *scanner)
{
    struct loops *loops = scanner->loops;
    const struct scan_schedule *schedule = scanner->schedule;
    int width = (int)max_i64(schedule->columns, scanner->lanes);
    int lanes_across = schedule->columns > 1 ? scanner->lanes : 1;
    struct chunk chunk = {.base = new_state(scanner, width)};
    chunk.carry = new_state(scanner, width);
    struct column column = open_columns(scanner);
    set_state(scanner, chunk.carry, column.slot, zeros(scanner));
    set_state(scanner, chunk.base, column.slot,
              total_before(scanner, column.index, lanes_across, column.count));
    close_columns(scanner);

    chunk.begin =
        ot_loops_open_for(loops, FOR_ROLLED, scanner->begin, scanner->end, schedule->chunk);
    chunk.end = COMPUTE(loops, ADD, chunk.begin, ot_loops_index(loops, schedule->chunk));
    chunk.end = EMIT(loops, MIN, OPERANDS(chunk.end, scanner->end));
    chunk.has_base = has_total_before(scanner, chunk.begin);
    scan_chunk(scanner, &chunk);
    ot_loops_close(loops);
    if (scanner->phase != SCAN_TOTALS)
        return;

    column = open_columns(scanner);
    struct scanner across = *scanner;
    across.lanes = lanes_across;
    write_results(scanner, (loop_ref[]){scanner->outer, scanner->piece, column.index}, lanes_across,
                  column.count, get_state(&across, chunk.base, column.slot));
    close_columns(scanner);
}

/* Turns each thread's total into the team's, and gives that of the threads before this one. */
static struct partial scan_team(const struct scanner *scanner, struct partial *total)
{
    struct builder *builder = scanner->builder;
    struct loops *loops = scanner->loops;
    loop_ref scratch = ot_shared_array(builder, OPTRACE_I64, builder->schedule->group_size, 0);
    struct partial before = *total, other = *total;
    for (int distance = 1; distance < scanner->schedule->threads; distance *= 2) {
        loop_ref bit = ot_loops_index(loops, distance);
        for (int k = 0; k < other.count; k++)
            other.parts[k] = EMIT(loops, CALL, .code = ROUTINE_EXCHANGE, .type = scanner->types[k],
                                  OPERANDS(total->parts[k], bit, scratch));
        loop_ref is_later =
            COMPUTE(loops, LT, scanner->zero, COMPUTE(loops, AND, builder->member, bit));
        loop_ref has_before =
            COMPUTE(loops, LT, scanner->zero, COMPUTE(loops, REM, builder->member, bit));
        struct partial longer =
            ot_select_partial(loops, has_before, combine(scanner, other, before), other);
        before = ot_select_partial(loops, is_later, longer, before);
        *total = combine(scanner, ot_select_partial(loops, is_later, other, *total),
                         ot_select_partial(loops, is_later, *total, other));
    }
    return before;
}

static void write_if(const struct scanner *scanner, loop_ref condition, loop_ref position,
                     struct partial values)
{
    struct loops *loops = scanner->loops;
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, AND, scanner->builder->task_exists, condition)));
    write_results(scanner, (loop_ref[]){scanner->outer, position, scanner->zero}, 1, 0, values);
    ot_loops_close(loops);
}

/* Every team takes as many steps, since they meet at barriers. Past the end a thread reads the last
 * element again. */
static void scan_in_a_team(const struct scanner *scanner)
{
    struct builder *builder = scanner->builder;
    struct loops *loops = scanner->loops;
    int run = scanner->schedule->lanes;
    struct partial carried = new_state(scanner, 1), running[16];
    loop_ref positions[COUNT_OF(running)];
    set_state(scanner, carried, scanner->zero, total_before(scanner, scanner->zero, 1, 0));
    loop_ref step = ot_loops_open_for(loops, FOR_ROLLED, scanner->zero,
                                      ot_size_parameter(builder, scanner->schedule->piece),
                                      (int64_t)run * scanner->schedule->threads);
    step = COMPUTE(loops, ADD, scanner->begin, step);
    loop_ref first =
        COMPUTE(loops, ADD, step, COMPUTE(loops, MUL, builder->member, ot_loops_index(loops, run)));
    loop_ref last = COMPUTE(loops, SUB, scanner->end, ot_loops_index(loops, 1));
    for (int i = 0; i < run; i++) {
        positions[i] = COMPUTE(loops, ADD, first, ot_loops_index(loops, i));
        loop_ref indices[] = {scanner->outer, EMIT(loops, MIN, OPERANDS(positions[i], last)),
                              scanner->zero};
        running[i] = read_parts(scanner, scanner->operands, indices, 1, 0);
        running[i] = i ? combine(scanner, running[i - 1], running[i]) : running[i];
    }
    struct partial total = running[run - 1], before = scan_team(scanner, &total);
    struct partial carry = get_state(scanner, carried, scanner->zero);
    loop_ref has_carry = has_total_before(scanner, step);
    loop_ref has_before = COMPUTE(loops, LT, scanner->zero, builder->member);
    for (int i = 0; i < run && scanner->phase != SCAN_TOTALS; i++)
        write_if(scanner, COMPUTE(loops, LT, positions[i], scanner->end), positions[i],
                 combine_if(scanner, has_carry, carry,
                            combine_if(scanner, has_before, before, running[i])));
    set_state(scanner, carried, scanner->zero, combine_if(scanner, has_carry, carry, total));
    ot_loops_close(loops);
    if (scanner->phase == SCAN_TOTALS)
        write_if(scanner, COMPUTE(loops, NOT, has_before), scanner->piece,
                 get_state(scanner, carried, scanner->zero));
}

static void open_ports(struct scanner *scanner, struct node_builder *builder)
{
    const struct size *lines = scanner->schedule->shape;
    struct size totals[] = {lines[LINE_OUTER], scanner->schedule->pieces, lines[LINE_INNER]};
    for (int k = 0; k < scanner->parts; k++) {
        scanner->types[k] = ot_scan_dtype(builder->base.nest->graph, builder->node, k);
        scanner->operands[k] = ot_open_operand(builder, k, LINE_AXES, lines);
        scanner->results[k] =
            ot_open_result(builder, k, LINE_AXES, scanner->phase == SCAN_TOTALS ? totals : lines);
        if (scanner->phase == SCAN_PIECES)
            scanner->totals[k] = ot_open_operand(builder, scanner->parts + k, LINE_AXES, totals);
    }
}

void ot_build_scan(struct node_builder *builder, const void *own, loop_ref task)
{
    const struct scan_schedule *schedule = own;
    struct builder *base = &builder->base;
    struct loops *loops = base->loops;
    struct scanner scanner = {.builder = base,
                              .loops = loops,
                              .schedule = schedule,
                              .node = builder->node,
                              .phase = scan_phase_of(builder->node),
                              .parts = builder->node->result_count,
                              .zero = ot_loops_index(loops, 0),
                              .vector_axis = schedule->columns > 1 ? LINE_INNER : LINE_LENGTH,
                              .lanes = schedule->threads > 1 ? 1 : schedule->lanes};
    open_ports(&scanner, builder);
    struct tile columns =
        ot_take_tile(base, &task, schedule->shape[LINE_INNER], size_of(schedule->columns));
    struct tile piece = ot_take_tile(base, &task, schedule->shape[LINE_LENGTH], schedule->piece);
    scanner.outer = task;
    scanner.piece = piece.number;
    scanner.begin = piece.begin;
    scanner.end = piece.end;
    scanner.first_column = columns.begin;
    scanner.columns = COMPUTE(loops, SUB, columns.end, columns.begin);
    (schedule->threads > 1 ? scan_in_a_team : scan_in_one_thread)(&scanner);
}
