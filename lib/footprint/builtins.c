/* The built-in functions that touch memory, or whose results may be part of an address. */
#include "footprint/lowering.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ARGUMENTS = 32 };

struct builtin_call {
    struct lowering *lowering;
    const char *name;
    struct type type;
    int count;
    CXCursor cursors[MAX_ARGUMENTS];
    node_ref values[MAX_ARGUMENTS]; /* one that has been taken is 0 */
};

static node_ref take(struct builtin_call *call, int index)
{
    node_ref value = call->values[index];
    call->values[index] = 0;
    return value;
}

/* The argument can then be used many times, after `*first` has run. */
static struct lvalue take_to_temporary(struct builtin_call *call, int index, node_ref *first)
{
    struct lowering *lowering = call->lowering;
    struct lvalue lvalue =
        ot_lvalue_of_temporary(lowering, ot_node_type(lowering, call->values[index]));
    *first =
        ot_node_sequence(lowering, *first, ot_lvalue_store(lowering, &lvalue, take(call, index)));
    return lvalue;
}

static node_ref unknown_after(struct builtin_call *call, node_ref effect)
{
    return ot_node_of_two(call->lowering, DO_UNKNOWN, call->type, effect, 0);
}

static node_ref query(struct builtin_call *call, int which)
{
    return ot_node(call->lowering, (struct model_node){.operation = DO_QUERY,
                                                       .type = call->type,
                                                       .a = take(call, 0),
                                                       .number = which});
}

static node_ref query_axis(struct builtin_call *call, enum query which, int axis)
{
    return ot_node(call->lowering,
                   (struct model_node){.operation = DO_QUERY,
                                       .type = call->type,
                                       .a = ot_node_number(call->lowering, ot_long_type, axis),
                                       .number = which});
}

static node_ref linear_id(struct builtin_call *call, int is_global)
{
    struct lowering *lowering = call->lowering;
    node_ref sum = ot_node_number(lowering, call->type, 0);
    for (int axis = 2; axis >= 0; axis--) {
        node_ref id = query_axis(call, is_global ? QUERY_GLOBAL_ID : QUERY_LOCAL_ID, axis);
        node_ref size = query_axis(call, is_global ? QUERY_GLOBAL_SIZE : QUERY_LOCAL_SIZE, axis);
        if (is_global)
            id = ot_node_operate(lowering, DO_SUBTRACT, call->type, id,
                                 query_axis(call, QUERY_GLOBAL_OFFSET, axis));
        sum = ot_node_operate(lowering, DO_MULTIPLY, call->type, sum, size);
        sum = ot_node_operate(lowering, DO_ADD, call->type, sum, id);
    }
    return sum;
}

static node_ref image_size(struct builtin_call *call, int unused)
{
    (void)unused;
    struct lowering *lowering = call->lowering;
    node_ref first = 0, size = 0;
    struct lvalue image = take_to_temporary(call, 0, &first);
    struct type scalar = {call->type.kind, 1, call->type.lane_bytes}, type = scalar;
    for (int lane = 0; lane < call->type.lanes; lane++, type.lanes++) {
        node_ref next =
            lane == 3 ? ot_node_number(lowering, scalar, 0)
                      : ot_node(lowering, (struct model_node){.operation = DO_QUERY,
                                                              .type = scalar,
                                                              .a = ot_lvalue_load(lowering, &image),
                                                              .number = QUERY_IMAGE_WIDTH + lane});
        size = lane ? ot_node_of_two(lowering, DO_CONCAT, type, size, next) : next;
    }
    return ot_node_sequence(lowering, first, size);
}

static node_ref of_two(struct builtin_call *call, int operation)
{
    node_ref a = take(call, 0);
    return ot_node_operate(call->lowering, operation, call->type, a, take(call, 1));
}

static node_ref multiply_add(struct builtin_call *call, int operation)
{
    node_ref product = of_two(call, DO_MULTIPLY);
    return ot_node_operate(call->lowering, operation, call->type, product, take(call, 2));
}

static node_ref clamp(struct builtin_call *call, int operation)
{
    node_ref raised = of_two(call, DO_MAX);
    return ot_node_operate(call->lowering, operation, call->type, raised, take(call, 2));
}

static node_ref absolute(struct builtin_call *call, int operation)
{
    struct lowering *lowering = call->lowering;
    node_ref first = 0;
    struct lvalue x = take_to_temporary(call, 0, &first);
    node_ref value = ot_lvalue_load(lowering, &x);
    if (x.type.kind == TYPE_SIGNED)
        value = ot_node_operate(lowering, operation, x.type, value,
                                ot_node_of_two(lowering, DO_NEGATE, x.type, value, 0));
    return ot_node_sequence(lowering, first, ot_node_convert(lowering, value, call->type));
}

static node_ref select_scalar(struct builtin_call *call, int unused)
{
    (void)unused;
    struct lowering *lowering = call->lowering;
    node_ref first = 0;
    if (call->type.lanes > 1)
        return unknown_after(call, 0);
    struct lvalue a = take_to_temporary(call, 0, &first), b = take_to_temporary(call, 1, &first);
    node_ref change = ot_lvalue_store(lowering, &a, ot_lvalue_load(lowering, &b));
    first = ot_node_sequence(lowering, first, ot_node_if(lowering, take(call, 2), change, 0));
    return ot_node_sequence(lowering, first, ot_lvalue_load(lowering, &a));
}

/* any and all: whether the least or the greatest lane is negative. */
static node_ref test_signs(struct builtin_call *call, int operation)
{
    struct lowering *lowering = call->lowering;
    node_ref first = 0, extreme = 0;
    struct lvalue lane = take_to_temporary(call, 0, &first);
    uint8_t lanes = lane.type.lanes;
    lane.type.lanes = 1;
    lane.is_swizzled = true;
    for (; lane.lanes[0] < lanes; lane.lanes[0]++) {
        node_ref next = ot_lvalue_load(lowering, &lane);
        extreme = extreme ? ot_node_operate(lowering, operation, lane.type, extreme, next) : next;
    }
    node_ref zero = ot_node_number(lowering, lane.type, 0);
    return ot_node_sequence(lowering, first,
                            ot_node_operate(lowering, DO_LESS, lane.type, extreme, zero));
}

static node_ref convert(struct builtin_call *call, int unused)
{
    (void)unused;
    if (strstr(call->name, "_sat") || strstr(call->name, "_rt"))
        return unknown_after(call, 0);
    return ot_node_convert(call->lowering, take(call, 0), call->type);
}

static uint8_t spaces_of_argument(const struct builtin_call *call, int index)
{
    CXType type = ot_cursor_type(ot_bare_expression(call->cursors[index]));
    if (type.kind != CXType_Pointer && !ot_type_is_array(type))
        return SPACE_ARGUMENT;
    return ot_spaces_of(ot_pointee_space(type));
}

static struct type pointee_of_argument(const struct builtin_call *call, int index)
{
    return (struct type){TYPE_OPAQUE, 1,
                         (uint32_t)ot_pointee_bytes(ot_cursor_type(call->cursors[index]))};
}

static node_ref access(struct builtin_call *call, int pointer, node_ref address, struct type type,
                       unsigned mode)
{
    struct lowering *lowering = call->lowering;
    bool writes = mode & MODE_WRITE;
    node_ref stored = writes ? ot_node_of_two(lowering, DO_UNKNOWN, type, 0, 0) : 0;
    return unknown_after(
        call, ot_node(lowering, (struct model_node){.operation = writes ? DO_STORE : DO_LOAD,
                                                    .mode = (uint8_t)mode,
                                                    .spaces = spaces_of_argument(call, pointer),
                                                    .type = type,
                                                    .a = address,
                                                    .b = stored}));
}

/* vload4(i, p), vstorea_half3_rte(x, i, p) and the like. */
static node_ref access_vector(struct builtin_call *call, int mode)
{
    int pointer = call->count - 1;
    uint32_t lanes = (uint32_t)strtoul(call->name + strcspn(call->name, "123456789"), NULL, 10);
    struct type type = pointee_of_argument(call, pointer);
    int64_t stride = (int64_t)type.lane_bytes * (lanes ? lanes : 1);
    type.lane_bytes = (uint32_t)stride;
    if (lanes == 3 && strstr(call->name, "a_half"))
        stride += stride / 3;
    ot_probe_pointer(call->lowering, &call->cursors[pointer - 1], call->cursors[pointer], stride,
                     type.lane_bytes, (unsigned)mode);
    node_ref index = take(call, pointer - 1);
    node_ref address = ot_node_offset(call->lowering, take(call, pointer), index, stride);
    return access(call, pointer, address, type, (unsigned)mode);
}

static node_ref access_pointee(struct builtin_call *call, int pointer, unsigned mode)
{
    struct type type = pointee_of_argument(call, pointer);
    ot_probe_pointer(call->lowering, NULL, call->cursors[pointer], 0, type.lane_bytes, mode);
    return access(call, pointer, take(call, pointer), type, mode);
}

static node_ref access_first(struct builtin_call *call, int mode)
{
    return access_pointee(call, 0, (unsigned)mode);
}

static node_ref access_last(struct builtin_call *call, int mode)
{
    return access_pointee(call, call->count - 1, (unsigned)mode);
}

/* Each work-item of a group makes the same call, and so names all the bytes. */
static node_ref copy_for_group(struct builtin_call *call, int is_strided)
{
    struct lowering *lowering = call->lowering;
    int global = spaces_of_argument(call, 0) ? 0 : 1;
    node_ref address = take(call, global), count = take(call, 2);
    node_ref stride = is_strided ? take(call, 3) : ot_node_number(lowering, ot_long_type, 1);
    lowering->is_unobservable = true;
    return unknown_after(
        call, ot_node(lowering, (struct model_node){.operation = DO_TOUCH,
                                                    .mode = global ? MODE_READ : MODE_WRITE,
                                                    .spaces = SPACE_ARGUMENT,
                                                    .type = pointee_of_argument(call, global),
                                                    .a = address,
                                                    .b = count,
                                                    .c = stride}));
}

static node_ref access_image(struct builtin_call *call, int mode)
{
    struct lowering *lowering = call->lowering;
    int at = 1 + (mode == MODE_READ && ot_cursor_type(call->cursors[1]).kind == CXType_OCLSampler);
    struct type coordinates = ot_node_type(lowering, call->values[at]);
    bool has_level = call->count > at + (mode == MODE_READ ? 1 : 2);
    node_ref image = take(call, 0), pixel = take(call, at);
    if (has_level || !type_is_integer(coordinates))
        pixel = ot_node_of_two(lowering, DO_UNKNOWN, coordinates, pixel, 0);
    lowering->is_unobservable |= mode == MODE_WRITE;
    return unknown_after(
        call, ot_node(lowering, (struct model_node){
                                    .operation = DO_PIXEL,
                                    .mode = (uint8_t)mode,
                                    .a = image,
                                    .b = pixel,
                                    .number = coordinates.lanes < 3 ? coordinates.lanes : 3}));
}

static node_ref touch_nothing(struct builtin_call *call, int unused)
{
    (void)unused;
    node_ref all = 0;
    for (int i = 0; i < call->count; i++)
        all = ot_node_sequence(call->lowering, all, take(call, i));
    return unknown_after(call, all);
}

enum { MODE_UPDATE = MODE_READ | MODE_WRITE | MODE_ATOMIC };

/* A name that ends in * is a prefix. The first row that matches counts. */
static const struct builtin {
    const char *name;
    node_ref (*lower)(struct builtin_call *call, int detail);
    int least_count, detail;
} builtins[] = {
    {"get_global_id", query, 1, QUERY_GLOBAL_ID},
    {"get_local_id", query, 1, QUERY_LOCAL_ID},
    {"get_group_id", query, 1, QUERY_GROUP_ID},
    {"get_global_size", query, 1, QUERY_GLOBAL_SIZE},
    {"get_local_size", query, 1, QUERY_LOCAL_SIZE},
    {"get_enqueued_local_size", query, 1, QUERY_ENQUEUED_LOCAL_SIZE},
    {"get_num_groups", query, 1, QUERY_GROUP_COUNT},
    {"get_global_offset", query, 1, QUERY_GLOBAL_OFFSET},
    {"get_global_linear_id", linear_id, 0, true},
    {"get_local_linear_id", linear_id, 0, false},
    {"get_work_dim", query, 0, QUERY_RANK},
    {"get_image_width", query, 1, QUERY_IMAGE_WIDTH},
    {"get_image_height", query, 1, QUERY_IMAGE_HEIGHT},
    {"get_image_depth", query, 1, QUERY_IMAGE_DEPTH},
    {"get_image_dim", image_size, 1, 0},
    {"get_image_*", touch_nothing, 0, 0},
    {"mul24", of_two, 2, DO_MULTIPLY},
    {"mad24", multiply_add, 3, DO_ADD},
    {"min", of_two, 2, DO_MIN},
    {"max", of_two, 2, DO_MAX},
    {"clamp", clamp, 3, DO_MIN},
    {"abs", absolute, 1, DO_MAX},
    {"select", select_scalar, 3, 0},
    {"any", test_signs, 1, DO_MIN},
    {"all", test_signs, 1, DO_MAX},
    {"convert_*", convert, 1, 0},
    {"vload*", access_vector, 2, MODE_READ},
    {"vstore*", access_vector, 3, MODE_WRITE},
    {"atomic_work_item_fence", touch_nothing, 0, 0},
    {"atomic_init", access_first, 1, MODE_WRITE},
    {"atomic_load*", access_first, 1, MODE_READ | MODE_ATOMIC},
    {"atomic_store*", access_first, 1, MODE_WRITE | MODE_ATOMIC},
    {"atomic_*", access_first, 1, MODE_UPDATE},
    {"atom_*", access_first, 1, MODE_UPDATE},
    {"fract", access_last, 2, MODE_WRITE},
    {"frexp", access_last, 2, MODE_WRITE},
    {"lgamma_r", access_last, 2, MODE_WRITE},
    {"modf", access_last, 2, MODE_WRITE},
    {"remquo", access_last, 3, MODE_WRITE},
    {"sincos", access_last, 2, MODE_WRITE},
    {"async_work_group_copy", copy_for_group, 4, false},
    {"async_work_group_strided_copy", copy_for_group, 5, true},
    {"read_image*", access_image, 2, MODE_READ},
    {"write_image*", access_image, 3, MODE_WRITE},
    {"prefetch", touch_nothing, 0, 0},
    {"printf", touch_nothing, 0, 0},
    {"wait_group_events", touch_nothing, 0, 0},
};

static const struct builtin *find_builtin(const struct builtin_call *call)
{
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        const char *name = builtins[i].name;
        size_t length = strcspn(name, "*");
        if (strncmp(call->name, name, length) == 0 && (name[length] || !call->name[length]) &&
            call->count >= builtins[i].least_count)
            return &builtins[i];
    }
    return NULL;
}

/* A function that is not known may do anything with a pointer. */
static node_ref pass_on(struct builtin_call *call, int index)
{
    struct lowering *lowering = call->lowering;
    node_ref value = take(call, index);
    if (ot_node_type(lowering, value).kind != TYPE_POINTER)
        return value;
    CXType type = ot_cursor_type(call->cursors[index]);
    bool is_const = type.kind == CXType_Pointer &&
                    (ot_clang.isConstQualifiedType(ot_clang.getPointeeType(type)) ||
                     ot_pointee_space(type) == IN_CONSTANT);
    uint8_t spaces = spaces_of_argument(call, index);
    lowering->is_unobservable |= spaces & SPACE_ARGUMENT;
    return ot_node(lowering, (struct model_node){.operation = DO_TOUCH,
                                                 .mode = MODE_READ | (is_const ? 0 : MODE_WRITE),
                                                 .spaces = spaces,
                                                 .type = ot_bool_type,
                                                 .a = value});
}

/* Clang declares OpenCL's functions where they are first used, or in its header. */
static bool is_declared_by_clang(CXCursor function)
{
    return ot_clang.Location_isInSystemHeader(ot_clang.getCursorLocation(function)) ||
           ot_cursor_span(function).start == ot_cursor_offset(function);
}

node_ref ot_lower_builtin(struct lowering *lowering, CXCursor expression)
{
    char name[CURSOR_NAME_BYTES];
    ot_cursor_name(expression, name);
    struct builtin_call call = {.lowering = lowering,
                                .name = name,
                                .type = ot_lower_type(lowering, ot_cursor_type(expression)),
                                .count = ot_clang.Cursor_getNumArguments(expression)};
    if (call.count > MAX_ARGUMENTS)
        lowering->failure = "a call has too many arguments";
    for (int i = 0; !lowering->failure && i < call.count; i++) {
        call.cursors[i] = ot_clang.Cursor_getArgument(expression, (unsigned)i);
        call.values[i] = ot_lower_value(lowering, call.cursors[i]);
    }
    if (lowering->failure)
        return 0;
    bool is_standard = is_declared_by_clang(ot_clang.getCursorReferenced(expression));
    const struct builtin *builtin = is_standard ? find_builtin(&call) : NULL;
    lowering->is_unobservable |= !is_standard;
    node_ref result = builtin ? builtin->lower(&call, builtin->detail) : unknown_after(&call, 0);
    node_ref others = 0;
    for (int i = 0; i < call.count; i++)
        others = ot_node_sequence(lowering, others, pass_on(&call, i));
    return ot_node_sequence(lowering, others, result);
}
