/* A port is a builder of its own for one argument's body, which adds to the node's loops. */
#include "loops/node_builder.h"

struct port {
    struct port *next;
    struct nest nest;
    struct schedule schedule;
    struct builder builder;
    uint32_t value;
    bool is_result;
    int rank;
    /* Each axis of the shape is a run of the nest's axes, from `first` up to `end`. */
    struct {
        int first, end;
    } runs[LAYOUT_MAX_RANK];
};

static void release_ports(struct node_builder *builder)
{
    for (struct port *port = builder->ports, *next; port; port = next) {
        next = port->next;
        ot_free(port->builder.values);
        ot_free(port->builder.accesses);
        ot_schedule_release(&port->schedule);
        ot_nest_release(&port->nest);
        ot_free(port);
    }
}

bool ot_build_node_loops(struct node_builder *builder, const struct algorithm_loops *algorithm,
                         const void *own)
{
    struct loops *loops = builder->base.loops;
    if (!ot_loops_init(loops))
        return false;
    builder->base.guarded = ot_guarding_handler(&loops->handler);
    algorithm->build(builder, own, ot_open_tasks(&builder->base));
    ot_loops_close(loops);
    release_ports(builder);
    return !loops->failed;
}

static bool find_runs(struct port *port, const struct node_builder *builder,
                      const struct body *body, const struct size *shape)
{
    const struct nest *outer = builder->base.nest;
    struct cuts cuts = ot_cuts_of_shape(port->rank, shape);
    if (!ot_nest_init_cut(&port->nest, outer->target, outer->graph, body, &cuts))
        return false;
    int at = 0;
    for (int axis = port->rank - 1; axis >= 0; axis--) {
        port->runs[axis].first = at;
        for (struct size covered = size_of(1);
             !size_equal(covered, shape[axis]) && at < port->nest.rank; at++)
            covered = size_mul(covered, port->nest.sizes[at]);
        port->runs[axis].end = at;
    }
    return true;
}

static bool start_builder(struct port *port, struct builder *outer)
{
    const struct body *body = port->nest.body;
    struct schedule *schedule = &port->schedule;
    struct builder *builder = &port->builder;
    for (int level = 0; level < port->nest.rank; level++)
        schedule->loops[level].axis = port->nest.rank - 1 - level;
    schedule->group_size = outer->schedule->group_size;
    schedule->has_narrow_indices = outer->schedule->has_narrow_indices;
    *builder = (struct builder){.loops = outer->loops,
                                .nest = &port->nest,
                                .schedule = schedule,
                                .guarded = outer->guarded,
                                .spare_bytes = outer->spare_bytes};
    if (!(schedule->values = ot_alloc_zeroed(body->values.count, sizeof *schedule->values)) ||
        !(schedule->accesses = ot_alloc_zeroed(body->accesses.count, sizeof *schedule->accesses)) ||
        !(builder->values = ot_alloc_zeroed(body->values.count, sizeof *builder->values)) ||
        !(builder->accesses = ot_alloc_zeroed(body->accesses.count, sizeof *builder->accesses)))
        return false;
    if (port->is_result)
        port->nest.accesses[0].is_stored = true;
    ot_declare_parameters(builder);
    outer->spare_bytes = builder->spare_bytes;
    return true;
}

static struct port *open_port(struct node_builder *builder, int argument,
                              const struct graph_view *view, int rank, const struct size *shape)
{
    const struct argument_body *source = &builder->arguments[argument];
    struct port *port = ot_alloc_zeroed(1, sizeof *port);
    if (port) {
        port->next = builder->ports;
        builder->ports = port;
        port->value = source->value;
        port->is_result = argument >= builder->node->operand_count;
        static const struct sized_geometry of_a_scalar;
        const struct sized_geometry *own = view ? &view->geometry : &of_a_scalar;
        port->rank = view && shape ? rank : own->rank;
        if (find_runs(port, builder, &source->body, shape ? shape : own->shape) &&
            start_builder(port, &builder->base))
            return port;
    }
    builder->base.loops->failed = true;
    return NULL;
}

struct port *ot_open_operand(struct node_builder *builder, int position, int rank,
                             const struct size *shape)
{
    const struct graph *graph = builder->base.nest->graph;
    return open_port(builder, position, operand_view(graph, builder->node, position), rank, shape);
}

struct port *ot_open_result(struct node_builder *builder, int position, int rank,
                            const struct size *shape)
{
    return open_port(builder, builder->node->operand_count + position,
                     nth_result_view(builder->base.nest->graph, builder->node, position), rank,
                     shape);
}

/* `shift` is added to the index along `axis`. */
static void go_to(struct port *port, const loop_ref *indices, int axis, loop_ref shift)
{
    struct builder *builder = &port->builder;
    for (int at = 0; at < port->nest.rank; at++)
        builder->positions[at] = constant_index(builder, 0);
    for (int i = 0; i < port->rank; i++) {
        loop_ref rest = indices[i];
        if (i == axis)
            rest = COMPUTE(builder->loops, ADD, rest, shift);
        for (int at = port->runs[i].first; at < port->runs[i].end; at++)
            builder->positions[at] = at + 1 < port->runs[i].end
                                         ? ot_take_digit(builder, &rest, builder->sizes[at])
                                         : rest;
    }
    builder->round++;
    builder->lane_count = constant_index(builder, port->schedule.lanes = 1);
}

/* An axis that a view or an inlined node cuts in several has no one stride. */
static bool moves_lane_by_lane(const struct port *port, int axis)
{
    return axis < port->rank && port->runs[axis].end - port->runs[axis].first > 1;
}

static void go_to_lanes(struct port *port, const loop_ref *indices, int axis, int lanes,
                        loop_ref count)
{
    go_to(port, indices, -1, 0);
    if (axis >= port->rank || port->runs[axis].end == port->runs[axis].first)
        return;
    port->schedule.vector_axis = port->runs[axis].first;
    port->schedule.lanes = lanes;
    port->builder.lane_count = count;
}

static loop_ref read_here(struct port *port)
{
    struct builder *builder = &port->builder;
    if (!port->is_result)
        return ot_build_value(builder, port->value);
    int lanes = lanes_along(builder, port->nest.accesses[0].axes);
    loop_ref element = EMIT(builder->loops, LOAD, .code = LOAD_PINNED, .lanes = (uint8_t)lanes,
                            OPERANDS(ot_address(builder, 0, builder->positions),
                                     builder->accesses[0].strides[port->schedule.vector_axis],
                                     builder->lane_count));
    return ot_decode(builder, element, port->nest.accesses[0].dtype);
}

static void write_here(struct port *port, loop_ref value)
{
    struct builder *builder = &port->builder;
    struct scalar_handler *handler = &builder->guarded.base;
    optrace_dtype dtype = port->nest.accesses[0].dtype;
    struct scalar converted =
        handler->cast(handler, ot_loops_scalar(builder->loops, value), dtype_computed(dtype));
    ot_store_access(builder, 0, ot_encode(builder, converted.ref, dtype));
}

loop_ref ot_read(struct port *port, const loop_ref *indices)
{
    if (!port)
        return 0;
    go_to(port, indices, -1, 0);
    return read_here(port);
}

void ot_write(struct port *port, const loop_ref *indices, loop_ref value)
{
    if (!port)
        return;
    go_to(port, indices, -1, 0);
    write_here(port, value);
}

/* Its number is one that no other array has, and that the node's builder never reaches. */
static loop_ref new_lane_array(struct port *port, optrace_dtype type, int lanes)
{
    port->builder.arrays = UINT32_MAX - port->builder.loops->instructions.count;
    return ot_new_array(&port->builder, type, lanes);
}

loop_ref ot_read_lanes(struct port *port, const loop_ref *indices, int axis, int lanes,
                       loop_ref count)
{
    if (!port)
        return 0;
    if (lanes == 1 || !moves_lane_by_lane(port, axis)) {
        go_to_lanes(port, indices, axis, lanes, count);
        return read_here(port);
    }
    struct builder *builder = &port->builder;
    struct loops *loops = builder->loops;
    optrace_dtype type = nest_value(&port->nest, port->value)->type;
    loop_ref array = new_lane_array(port, type, lanes);
    ot_store_whole(builder, array, lanes, ot_loops_constant(loops, type, 0));
    loop_ref lane = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0), count, 1);
    go_to(port, indices, axis, lane);
    loop_ref element = read_here(port);
    ot_store_whole(builder, EMIT(loops, ADDRESS, OPERANDS(array, lane)), 1, element);
    ot_loops_close(loops);
    return ot_load_whole(builder, array, lanes);
}

void ot_write_lanes(struct port *port, const loop_ref *indices, int axis, int lanes, loop_ref count,
                    loop_ref value)
{
    if (!port)
        return;
    struct builder *builder = &port->builder;
    struct loops *loops = builder->loops;
    if (lanes == 1 || port->runs[axis].end - port->runs[axis].first == 1) {
        go_to_lanes(port, indices, axis, lanes, count);
        write_here(port, value);
        return;
    }
    loop_ref array = new_lane_array(port, operation_at(loops, value)->type, lanes);
    ot_store_whole(builder, array, lanes, value);
    loop_ref lane = ot_loops_open_for(loops, FOR_ROLLED, constant_index(builder, 0), count, 1);
    go_to(port, indices, axis, lane);
    write_here(port, ot_load_whole(builder, EMIT(loops, ADDRESS, OPERANDS(array, lane)), 1));
    ot_loops_close(loops);
}

void ot_fetch_ahead(struct port *port, const loop_ref *indices)
{
    if (!port || port->nest.target->loops != LOOPS_CPU)
        return;
    struct builder *builder = &port->builder;
    go_to(port, indices, -1, 0);
    for (uint32_t i = 0; i < port->nest.body->accesses.count; i++) {
        const struct nest_access *access = &port->nest.accesses[i];
        if (access->is_loaded && !access->indexed_rank && nest_is_contiguous(&port->nest, i, 0))
            EMIT(builder->loops, PREFETCH, .code = 1,
                 OPERANDS(ot_address(builder, i, builder->positions), constant_index(builder, 0)));
    }
}

loop_ref ot_operand_pointer(struct node_builder *builder, int position)
{
    const struct graph_view *view =
        operand_view(builder->base.nest->graph, builder->node, position);
    return ot_pointer_parameter(&builder->base, view->storage, view->geometry.offset, false);
}

loop_ref ot_result_pointer(struct node_builder *builder, int position)
{
    const struct graph_view *view =
        nth_result_view(builder->base.nest->graph, builder->node, position);
    return ot_pointer_parameter(&builder->base, view->storage, view->geometry.offset, true);
}

struct tile ot_take_tile(struct builder *builder, loop_ref *task, struct size size,
                         struct size tile)
{
    struct loops *loops = builder->loops;
    struct size tiles = size_ceil_div(size, tile);
    struct tile taken = {ot_take_digit(builder, task, ot_stride_parameter(builder, tiles)), 0, 0};
    loop_ref length = ot_stride_parameter(builder, size_is(tiles, 1) ? size : tile);
    taken.begin = COMPUTE(loops, MUL, taken.number, length);
    taken.end = COMPUTE(loops, ADD, taken.begin, length);
    if (!size_is(tiles, 1))
        taken.end = EMIT(loops, MIN, OPERANDS(taken.end, ot_size_parameter(builder, size)));
    return taken;
}

loop_ref ot_as_index(struct loops *loops, loop_ref integer)
{
    return EMIT(loops, CAST, .type = OPTRACE_I64, .is_index = true, OPERANDS(integer));
}

void ot_check_index(struct node_builder *builder, loop_ref is_bad, loop_ref index, loop_ref size)
{
    loop_ref slot = ot_scalar_parameter(&builder->base, builder->node->other, OPTRACE_I32);
    EMIT(builder->base.loops, FAULT, OPERANDS(is_bad, index, size, slot));
}
