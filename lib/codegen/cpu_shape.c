/* Chooses the axis that a CPU's vectors run along, and the tiles, by the estimated cost of each. */
#include "codegen/cpu_loops.h"

#include "core/arithmetic.h"

enum {
    LANES = 16,
    SHORT_AXIS = 32,
    SHORT_TILE_WIDTH = 64,     /* few enough rows that reading and writing overlap */
    TILE_SIDE = 256,           /* so that both sides meet memory in long runs */
    MOST_TILE_BYTES = 1 << 19, /* of the work-item's stack */
};

static bool finds_position(const struct value *value)
{
    return value->kind == VALUE_REDUCE && ot_ops[value->code].rule == RULE_POSITION;
}

/* Where a vector takes two registers, compilers pack and unpack a search's masks on every step. */
static bool is_narrow(const struct nest *nest)
{
    for (uint32_t i = 0; nest->reduced && i < nest->body->values.count; i++)
        if (finds_position(&nest->body->values.items[i]) &&
            nest->printer.target->vector_lanes < LANES)
            return true;
    return has_shape(&nest->printer, LOOP_NARROW);
}

static int lanes_for(const struct nest *nest, int axis)
{
    int lanes = nest->body->elements == 1 ? 1 : is_narrow(nest) ? LANES / 2 : LANES;
    while (lanes > 1 && ot_nest_size_is_literal(nest, axis) && lanes / 2 >= nest->sizes[axis])
        lanes /= 2;
    return lanes;
}

static bool is_turned(const struct cpu_loops *loops, uint32_t access)
{
    const int64_t *strides = loops->nest->accesses[access].strides;
    return loops->tiled_axis >= 0 && strides[loops->tiled_axis] == 1 &&
           strides[loops->nest->lane_axis] > 1;
}

bool ot_cpu_tiles_load(const struct cpu_loops *loops, uint32_t access)
{
    return is_turned(loops, access) && loops->nest->accesses[access].is_read_whole;
}

bool ot_cpu_tiles_store(const struct cpu_loops *loops, uint32_t access)
{
    const struct nest *nest = loops->nest;
    return is_turned(loops, access) && nest->accesses[access].is_stored && loops->tile_is_whole &&
           nest->accesses[access].strides[nest->lane_axis] == nest->sizes[loops->tiled_axis];
}

static int64_t tile_bytes(const struct cpu_loops *loops)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; i < loops->nest->body->accesses.count; i++)
        if (ot_cpu_tiles_load(loops, i) || ot_cpu_tiles_store(loops, i))
            bytes += dtype_bytes(ot_nest_dtype(loops->nest, i));
    return bytes * loops->tile_width * loops->tile_height;
}

/* False if tiles along this axis cannot be had, or would hold nothing. */
static bool set_tiles(struct cpu_loops *loops, int axis)
{
    const struct nest *nest = loops->nest;
    loops->tiled_axis = axis;
    loops->tile_is_whole = nest->sizes[axis] <= SHORT_AXIS;
    loops->tile_width = loops->tile_is_whole ? SHORT_TILE_WIDTH : TILE_SIDE;
    if (nest->sizes[axis] <= 4 && !nest->reduced)
        loops->tile_width *= 2;
    loops->tile_height = loops->tile_is_whole ? SHORT_AXIS : TILE_SIDE;
    while (!loops->tile_is_whole && loops->tile_height > 16 && tile_bytes(loops) > MOST_TILE_BYTES)
        loops->tile_height /= 2;
    return axis != nest->lane_axis && (!nest->reduced || nest->reduced == 1U << axis) &&
           nest->lanes >= 8 && tile_bytes(loops) && tile_bytes(loops) <= MOST_TILE_BYTES &&
           (nest->sizes[nest->lane_axis] >= LANES || has_shape(loops->printer, LOOP_COLUMNS));
}

/* Of a partial vector. Where its count is a literal, it needs no masks. */
static int edge_cost(const struct nest *nest)
{
    return ot_nest_size_is_literal(nest, nest->lane_axis) ? 2 : 5;
}

/* For each element, beyond the instruction that a whole vector takes. */
static double access_cost(const struct cpu_loops *loops, uint32_t index, bool stores)
{
    const struct nest *nest = loops->nest;
    int64_t size = nest->sizes[nest->lane_axis];
    int64_t stride = nest->accesses[index].strides[nest->lane_axis];
    double weight = stores ? 2 : 1;
    if (stride <= 1)
        return stride && size % nest->lanes ? weight * edge_cost(nest) / (double)size : 0;
    if (stores ? ot_cpu_tiles_store(loops, index) : ot_cpu_tiles_load(loops, index)) {
        int64_t length = nest->sizes[loops->tiled_axis];
        return 0.5 * weight * (double)round_up(length, 4) / (double)length;
    }
    return weight * (stride < LANES ? 2 : 4);
}

static double element_cost(const struct cpu_loops *loops)
{
    const struct nest *nest = loops->nest;
    const struct body *body = nest->body;
    int64_t size = nest->sizes[nest->lane_axis];
    int64_t row_cost = 2 + edge_cost(nest) + ceil_div(size, nest->lanes) * ot_nest_cost(nest);
    for (uint32_t i = 0; loops->by_rows && i < body->values.count; i++)
        if (body->values.items[i].kind == VALUE_REDUCE)
            row_cost += body->values.items[i].operand_count > 1 ? 60 : 8;
    double cost = (double)row_cost / (double)size;
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        cost += body->accesses.items[i].is_loaded ? access_cost(loops, i, false) : 0;
        cost += nest->accesses[i].is_stored ? access_cost(loops, i, true) : 0;
    }
    return cost;
}

/* The best loops whose lanes run along this axis. */
static struct cpu_loops along(struct nest *nest, int axis)
{
    nest->lane_axis = axis;
    nest->lanes = lanes_for(nest, axis);
    struct cpu_loops best = {.nest = nest,
                             .printer = &nest->printer,
                             .by_rows = nest_reduces_axis(nest, axis),
                             .tiled_axis = -1};
    best.cost = element_cost(&best);
    for (int other = 0; other < nest->rank && !has_shape(best.printer, LOOP_ROWS); other++) {
        struct cpu_loops tiled = best;
        if (!set_tiles(&tiled, other))
            continue;
        tiled.cost = element_cost(&tiled);
        if (tiled.cost < best.cost)
            best = tiled;
    }
    return best;
}

struct cpu_loops ot_choose_cpu_loops(struct nest *nest)
{
    int axis = nest->rank > 1 && has_shape(&nest->printer, LOOP_COLUMNS);
    double least = along(nest, axis).cost;
    for (int other = axis + 1; other < nest->rank && !has_shape(&nest->printer, LOOP_ROWS);
         other++) {
        double cost = along(nest, other).cost;
        if (cost < 0.8 * least) {
            axis = other;
            least = cost;
        }
    }
    struct cpu_loops loops = along(nest, axis);
    loops.cost = (double)nest->body->elements *
                 (loops.cost + 3.0 * nest->body->accesses.count / nest->lanes);
    return loops;
}
