/* The values of a model's expressions. */
#include "footprint/run.h"

#include <string.h>

static const struct value unknown;

static uint32_t followed_lanes(struct type type)
{
    return type.lanes < MAX_LANES ? type.lanes : MAX_LANES;
}

static void set_lanes(struct value *lanes, struct type type, struct value value)
{
    for (uint32_t lane = 0; lane == 0 || lane < followed_lanes(type); lane++)
        lanes[lane] = value;
}

static struct value number_of(const struct model_node *node)
{
    double real;
    memcpy(&real, &node->number, sizeof real);
    if (node->type.kind == TYPE_REAL)
        return ot_real_value(real);
    return integer_value(node->type.kind == TYPE_UNSIGNED ? (wide)(uint64_t)node->number
                                                          : (wide)node->number);
}

static struct value scalar_from_bytes(struct run *run, const char *bytes, struct type type)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } as = {0};
    memcpy(&as, bytes, type.lane_bytes);
    if (type.kind == TYPE_REAL)
        return type.lane_bytes == 2 ? unknown
                                    : ot_real_value(type.lane_bytes == 4 ? as.f32 : as.f64);
    const uint64_t by_size[] = {[1] = as.u8, [2] = as.u16, [4] = as.u32, [8] = as.u64};
    struct value value = integer_value(by_size[type.lane_bytes]);
    ot_value_fit(&run->box, &value, type);
    return value;
}

static struct value argument_of(struct run *run, const struct model_node *node)
{
    uint32_t index = (uint32_t)(node->number >> 32), offset = (uint32_t)node->number;
    const struct launch_argument *argument = &run->arguments[index];
    if (node->type.kind != TYPE_POINTER)
        return argument->value && offset + node->type.lane_bytes <= argument->value_bytes
                   ? scalar_from_bytes(run, (const char *)argument->value + offset, node->type)
                   : unknown;
    if (run->model->arguments.items[index].is_local)
        return (struct value){.kind = VALUE_ELSEWHERE};
    return argument->is_null ? integer_value(0)
                             : (struct value){.kind = VALUE_ARGUMENT, .object = index};
}

/* The last group may be smaller than the others. */
static struct value local_size(struct run *run, int axis)
{
    int64_t size = run->shape->sizes[axis], group = run->shape->group[axis];
    enum truth is_whole = ot_value_is_below(&run->box, &run->ids[axis], size - size % group);
    if (is_whole == IS_UNDECIDED)
        return unknown;
    return integer_value(is_whole == IS_TRUE ? group : size % group);
}

static struct value query_group(struct run *run, enum query query, int axis)
{
    int64_t size = run->shape->sizes[axis], group = run->shape->group[axis];
    if (!group)
        return size == 1 ? integer_value(query != QUERY_LOCAL_ID && query != QUERY_GROUP_ID)
                         : unknown;
    switch (query) {
    case QUERY_LOCAL_ID:
        return ot_value_modulo(&run->box, &run->ids[axis], group);
    case QUERY_GROUP_ID:
        return ot_value_divide(&run->box, &run->ids[axis], group);
    case QUERY_LOCAL_SIZE:
        return local_size(run, axis);
    case QUERY_ENQUEUED_LOCAL_SIZE:
        return integer_value(group);
    default:
        return integer_value((size + group - 1) / group);
    }
}

static struct value answer(struct run *run, enum query query, const struct value *subject)
{
    if (query == QUERY_RANK)
        return integer_value(run->shape->rank);
    if (query >= QUERY_IMAGE_WIDTH)
        return subject->kind == VALUE_ARGUMENT && run->arguments[subject->object].pixel_bytes
                   ? integer_value(
                         run->arguments[subject->object].extent[query - QUERY_IMAGE_WIDTH])
                   : unknown;
    ot_box_enumerate(&run->box, subject);
    if (!ot_value_is_constant(subject) || subject->constant < 0 || subject->constant >= 3)
        return unknown;
    int axis = (int)subject->constant;
    struct value id = run->ids[axis];
    switch (query) {
    case QUERY_GLOBAL_ID:
        id.constant += run->shape->offsets[axis];
        return id;
    case QUERY_GLOBAL_SIZE:
        return integer_value(run->shape->sizes[axis]);
    case QUERY_GLOBAL_OFFSET:
        return integer_value(run->shape->offsets[axis]);
    default:
        return query_group(run, query, axis);
    }
}

/* On vectors, true is -1. */
static struct value operate(struct run *run, const struct model_node *node, const struct value *a,
                            const struct value *b)
{
    struct type type = run->model->nodes.items[node->a].type;
    struct value result = ot_value_operate(&run->box, node->operation, a, b, type);
    if (node->operation >= DO_LESS && node->type.lanes > 1)
        result.constant = -result.constant - result.slack;
    return result;
}

static struct value lane_of(struct run *run, const struct model_node *node, const struct value *a,
                            const struct value *b, uint32_t lane)
{
    uint32_t a_lanes = run->model->nodes.items[node->a].type.lanes;
    switch (node->operation) {
    case DO_UNKNOWN:
        return unknown;
    case DO_ELSEWHERE:
        return (struct value){.kind = VALUE_ELSEWHERE};
    case DO_OFFSET:
        return ot_value_offset(&run->box, a, b, node->number);
    case DO_CONVERT:
        return ot_value_convert(&run->box, &a[a_lanes > 1 ? lane : 0], node->type);
    case DO_CONCAT:
        return lane < a_lanes ? a[lane] : b[lane - a_lanes];
    case DO_QUERY:
        return answer(run, (enum query)node->number, a);
    case DO_NEGATE:
        return ot_value_negate(&run->box, &a[lane], node->type);
    default:
        return operate(run, node, &a[lane], &b[lane]);
    }
}

static void compute(struct run *run, const struct model_node *node, struct value *lanes)
{
    struct value a[MAX_LANES], b[MAX_LANES];
    ot_run_evaluate(run, node->a, a);
    ot_run_evaluate(run, node->b, b);
    bool has_value = node->is_used && node->type.lanes <= MAX_LANES && run_goes_on(run);
    for (uint32_t lane = 0; lane == 0 || lane < followed_lanes(node->type); lane++)
        lanes[lane] = has_value ? lane_of(run, node, a, b, lane) : unknown;
}

void ot_run_evaluate(struct run *run, node_ref ref, struct value *lanes)
{
    const struct model_node *node = &run->model->nodes.items[ref];
    if (!node->is_needed || !run_goes_on(run)) {
        set_lanes(lanes, node->type, unknown);
        return;
    }
    run->steps--;
    switch (node->operation) {
    case DO_NUMBER:
        lanes[0] = number_of(node);
        break;
    case DO_ARGUMENT:
        lanes[0] = argument_of(run, node);
        break;
    case DO_ADDRESS:
        lanes[0] = (struct value){.kind = VALUE_VARIABLE, .object = (uint32_t)node->number};
        break;
    case DO_LOAD:
        ot_run_load(run, node, lanes);
        break;
    case DO_STORE:
        ot_run_store(run, node, lanes);
        break;
    case DO_SEQUENCE:
        ot_run_statement(run, node->a);
        ot_run_evaluate(run, node->b, lanes);
        break;
    case DO_COPY:
    case DO_TOUCH:
    case DO_PIXEL:
    case DO_IF:
    case DO_BLOCK:
    case DO_JUMP:
    case DO_LOOP:
        ot_run_control(run, ref);
        set_lanes(lanes, node->type, unknown);
        break;
    default:
        compute(run, node, lanes);
    }
}
