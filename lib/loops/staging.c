/* Loads and stores of whole accesses, directly or through the arrays that the schedule asks for. */
#include "loops/builder.h"

#include <string.h>

enum {
    PADDING = 16, /* for a vector that starts at the last element */
    DRAINED_AT = 1024,
};

static optrace_dtype element_type(const struct builder *builder, uint32_t access)
{
    return operation_at(builder->loops, builder->accesses[access].base)->type;
}

static const struct scheduled_loop *loop_from_inside(const struct builder *builder, int steps)
{
    return &builder->schedule->loops[builder->nest->rank - 1 - steps];
}

/* In shared memory, one more column avoids bank conflicts. */
static int64_t tile_pitch(const struct builder *builder)
{
    return size_hint(loop_from_inside(builder, 0)->tile) +
           (builder->schedule->group_size > 1 ? 1 : PADDING);
}

static int64_t tile_length(const struct builder *builder)
{
    return tile_pitch(builder) * size_hint(loop_from_inside(builder, 1)->tile);
}

static loop_ref in_tile(const struct builder *builder, loop_ref tile)
{
    struct loops *loops = builder->loops;
    loop_ref row = into_tile(builder, loop_from_inside(builder, 1)->axis);
    row = COMPUTE(loops, MUL, row, constant_index(builder, tile_pitch(builder)));
    tile = EMIT(loops, ADDRESS, OPERANDS(tile, row));
    return EMIT(loops, ADDRESS, OPERANDS(tile, into_tile(builder, builder->schedule->vector_axis)));
}

/* The access's address where the innermost loop begins. */
static loop_ref start_of_row(const struct builder *builder, uint32_t access)
{
    loop_ref positions[LAYOUT_MAX_RANK];
    memcpy(positions, builder->positions, sizeof positions);
    int axis = loop_from_inside(builder, 0)->axis;
    positions[axis] = builder->begins[axis];
    return ot_address(builder, access, positions);
}

static loop_ref split_short_rows(const struct builder *builder, uint32_t access)
{
    const struct schedule *schedule = builder->schedule;
    return EMIT(builder->loops, STAGE, .code = ROUTINE_SPLIT_ROWS,
                .lanes = (uint8_t)schedule->lanes,
                .constant.whole = (int64_t)schedule->capacity * schedule->lanes,
                OPERANDS(start_of_row(builder, access),
                         builder->accesses[access].strides[schedule->vector_axis],
                         builder->sizes[loop_from_inside(builder, 0)->axis], builder->lane_count));
}

loop_ref ot_load_access(struct builder *builder, uint32_t access)
{
    const struct schedule *schedule = builder->schedule;
    const struct built_access *built = &builder->accesses[access];
    int lanes = lanes_along(builder, builder->nest->accesses[access].axes);
    if (schedule->accesses[access].load == STAGE_TILE)
        return ot_load_whole(builder, in_tile(builder, built->staged), lanes);
    if (schedule->accesses[access].load == STAGE_SHORT_ROWS)
        return ot_load_whole(builder, ot_slot(builder, split_short_rows(builder, access), lanes),
                             lanes);
    loop_ref address = ot_address(builder, access, builder->positions);
    /* Hoisted, the load of a lone element would be made by idle threads too, while one stores it.
     */
    const struct nest_access *info = &builder->nest->accesses[access];
    if (info->is_stored && !info->axes && schedule->group_size > 1) {
        loop_ref one = constant_index(builder, 1);
        return EMIT(builder->loops, LOAD, .code = LOAD_PINNED, .lanes = 1,
                    OPERANDS(address, one, one));
    }
    if (lanes == 1)
        return ot_load_whole(builder, address, 1);
    return EMIT(builder->loops, LOAD, .lanes = (uint8_t)lanes,
                OPERANDS(address, built->strides[schedule->vector_axis], builder->lane_count));
}

void ot_store_access(struct builder *builder, uint32_t access, loop_ref value)
{
    struct loops *loops = builder->loops;
    const struct access_schedule *chosen = &builder->schedule->accesses[access];
    struct built_access *built = &builder->accesses[access];
    int lanes = lanes_along(builder, builder->nest->accesses[access].axes);
    built->awaits_joining = chosen->store == STAGE_SHORT_ROWS;
    if (chosen->store) {
        loop_ref row = built->awaits_joining
                           ? built->staged
                           : EMIT(loops, ADDRESS, OPERANDS(built->staged, built->row_offset));
        ot_store_whole(builder, ot_slot(builder, row, lanes), lanes, value);
        return;
    }
    loop_ref address = ot_address(builder, access, builder->positions);
    if (lanes == 1)
        ot_store_whole(builder, address, 1, value);
    else
        EMIT(loops, STORE, .code = chosen->passes_cache, .lanes = (uint8_t)lanes,
             OPERANDS(address, built->strides[builder->schedule->vector_axis], builder->lane_count,
                      value));
}

void ot_declare_staging(struct builder *builder)
{
    for (uint32_t i = 0; i < builder->nest->body->accesses.count; i++) {
        struct built_access *built = &builder->accesses[i];
        optrace_dtype type = element_type(builder, i);
        if (builder->schedule->accesses[i].store == STAGE_SHORT_ROWS)
            built->staged = ot_new_slots(builder, type, builder->schedule->lanes);
        if (builder->schedule->accesses[i].store != STAGE_LINES)
            continue;
        built->staged = ot_new_array(builder, type, DRAINED_AT + MAX_BUFFERED_ROW + PADDING);
        built->filled = EMIT(builder->loops, VARIABLE, OPERANDS(constant_index(builder, 0)));
    }
}

static loop_ref load_private_tile(const struct builder *builder, uint32_t access)
{
    struct loops *loops = builder->loops;
    int along = builder->schedule->vector_axis, across = loop_from_inside(builder, 1)->axis;
    loop_ref corner = ot_address(builder, access, builder->begins);
    loop_ref lines = COMPUTE(loops, SUB, builder->ends[along], builder->begins[along]);
    loop_ref room = COMPUTE(loops, SUB, builder->sizes[along], builder->begins[along]);
    loop_ref length = COMPUTE(loops, SUB, builder->ends[across], builder->begins[across]);
    return EMIT(loops, STAGE, .code = ROUTINE_LOAD_TILE, .constant.whole = tile_length(builder),
                OPERANDS(corner, constant_index(builder, tile_pitch(builder)),
                         builder->accesses[access].strides[along], lines, room, length));
}

/* The two loops swap their axes, so that neighbouring threads read neighbouring elements. */
static loop_ref load_shared_tile(struct builder *builder, uint32_t access, uint32_t number)
{
    int inner = builder->nest->rank - 1;
    loop_ref tile = ot_shared_array(builder, element_type(builder, access), tile_length(builder),
                                    number * (uint32_t)tile_length(builder));
    ot_open_loop(builder, inner - 1, inner);
    ot_open_loop(builder, inner, inner - 1);
    loop_ref element = ot_load_whole(builder, ot_address(builder, access, builder->positions), 1);
    ot_store_whole(builder, in_tile(builder, tile), 1, element);
    ot_close_loop(builder, inner - 1);
    ot_close_loop(builder, inner);
    return tile;
}

/* The ends of a tile's rows fill no whole line, so those must be read before they are written. */
static void prefetch_row_ends(struct builder *builder, uint32_t access)
{
    int level = builder->nest->rank - 2, along = builder->schedule->vector_axis;
    ot_open_loop(builder, level, level);
    loop_ref row = start_of_row(builder, access), zero = constant_index(builder, 0);
    EMIT(builder->loops, PREFETCH, OPERANDS(row, zero));
    EMIT(builder->loops, PREFETCH,
         OPERANDS(row, COMPUTE(builder->loops, SUB, builder->ends[along], builder->begins[along])));
    ot_close_loop(builder, level);
}

/* One barrier completes the tiles, and another frees them. */
static void wait_for_shared_tiles(const struct builder *builder)
{
    if (!builder->nest->reduced && team_size(builder->nest, builder->schedule) > 1)
        EMIT(builder->loops, BARRIER, .code = 0);
}

void ot_begin_staged_task(struct builder *builder)
{
    memcpy(builder->positions, builder->begins, sizeof builder->positions);
    if (builder->schedule->aligns_stores && builder->nest->rank > 1 &&
        !size_is(loop_from_inside(builder, 1)->tile, 1))
        prefetch_row_ends(builder, builder->nest->body->stores.items[0].access);
    for (uint32_t i = 0, tiles = 0; i < builder->nest->body->accesses.count; i++) {
        struct built_access *built = &builder->accesses[i];
        if (built->filled)
            built->row_offset = EMIT(builder->loops, GET, OPERANDS(built->filled));
        if (builder->schedule->accesses[i].load == STAGE_TILE)
            built->staged = builder->schedule->group_size > 1
                                ? load_shared_tile(builder, i, tiles++)
                                : load_private_tile(builder, i);
    }
    wait_for_shared_tiles(builder);
}

void ot_join_short_rows(struct builder *builder)
{
    const struct schedule *schedule = builder->schedule;
    for (uint32_t i = 0; i < builder->nest->body->accesses.count; i++) {
        struct built_access *built = &builder->accesses[i];
        if (!built->awaits_joining)
            continue;
        built->awaits_joining = false;
        loop_ref to = start_of_row(builder, i);
        loop_ref passes_cache = constant_index(builder, schedule->accesses[i].passes_cache);
        EMIT(builder->loops, CALL, .code = ROUTINE_JOIN_ROWS, .lanes = (uint8_t)schedule->lanes,
             .has_no_value = true,
             OPERANDS(to, built->staged, builder->sizes[loop_from_inside(builder, 0)->axis],
                      builder->lane_count, passes_cache));
    }
}

static void drain_lines(struct builder *builder, uint32_t access)
{
    struct loops *loops = builder->loops;
    const struct built_access *built = &builder->accesses[access];
    loop_ref filled = COMPUTE(loops, ADD, built->row_offset, builder->sizes[0]);
    loop_ref row = start_of_row(builder, access);
    loop_ref to = EMIT(loops, ADDRESS, OPERANDS(row, COMPUTE(loops, NEG, built->row_offset)));
    loop_ref is_full = COMPUTE(loops, LE, constant_index(builder, DRAINED_AT), filled);
    EMIT(loops, SET, OPERANDS(built->filled, filled));
    EMIT(loops, IF, OPERANDS(COMPUTE(loops, OR, is_full, builder->is_last_task)));
    loop_ref left = EMIT(loops, CALL, .code = ROUTINE_DRAIN, .type = OPTRACE_I64, .is_index = true,
                         OPERANDS(built->staged, filled, to, builder->is_last_task));
    EMIT(loops, SET, OPERANDS(built->filled, left));
    ot_loops_close(loops);
}

void ot_end_staged_task(struct builder *builder)
{
    for (uint32_t i = 0; i < builder->nest->body->accesses.count; i++)
        if (builder->accesses[i].filled)
            drain_lines(builder, i);
    wait_for_shared_tiles(builder);
}

void ot_prefetch(struct builder *builder, int pass)
{
    const struct schedule *schedule = builder->schedule;
    for (uint32_t i = 0; i < builder->nest->body->accesses.count; i++) {
        const struct access_schedule *chosen = &schedule->accesses[i];
        if (!chosen->prefetch || builder->nest->accesses[i].indexed_rank ||
            (schedule->prefetch_pass >= 0 && schedule->prefetch_pass != pass))
            continue;
        loop_ref ahead =
            COMPUTE(builder->loops, MUL, builder->accesses[i].strides[chosen->prefetch_axis],
                    constant_index(builder, chosen->prefetch_steps));
        EMIT(builder->loops, PREFETCH, .code = chosen->prefetch == PREFETCH_NEAR,
             OPERANDS(ot_address(builder, i, builder->positions), ahead));
    }
}
