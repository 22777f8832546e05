/* The types and nodes that lowering is made of. */
#include "footprint/lowering.h"

enum { MAX_NODES = 1 << 20, MAX_DEPTH = 600 };

const struct type ot_bool_type = {TYPE_BOOL, 1, 1}, ot_long_type = {TYPE_SIGNED, 1, 8};

/* libclang also shows a parameter that was declared as an array in this way. */
bool ot_type_is_array(CXType type)
{
    return type.kind == CXType_ConstantArray || type.kind == CXType_IncompleteArray;
}

static uint32_t size_of(CXType type)
{
    long long bytes = ot_clang.Type_getSizeOf(type);
    return bytes > 0 && bytes <= UINT32_MAX ? (uint32_t)bytes : 0;
}

static enum type_kind scalar_kind(enum CXTypeKind kind)
{
    if (kind == CXType_Bool)
        return TYPE_BOOL;
    if (kind >= CXType_Char_U && kind <= CXType_ULongLong)
        return TYPE_UNSIGNED;
    if (kind >= CXType_Char_S && kind <= CXType_LongLong)
        return TYPE_SIGNED;
    if (kind == CXType_Float || kind == CXType_Double || kind == CXType_Half)
        return TYPE_REAL;
    return TYPE_OPAQUE;
}

struct type ot_lower_type(const struct lowering *lowering, CXType type)
{
    type = ot_clang.getCanonicalType(type);
    if (type.kind == CXType_Pointer || ot_type_is_array(type) ||
        (type.kind >= CXType_OCLImage1dRO && type.kind <= CXType_OCLImage3dRW))
        return (struct type){TYPE_POINTER, 1, lowering->pointer_bytes};
    if (type.kind == CXType_Enum)
        return ot_lower_type(lowering,
                             ot_clang.getEnumDeclIntegerType(ot_clang.getTypeDeclaration(type)));
    if (type.kind == CXType_ExtVector && ot_clang.getNumElements(type) <= MAX_VECTOR_LANES) {
        struct type vector = ot_lower_type(lowering, ot_clang.getElementType(type));
        vector.lanes = (uint8_t)ot_clang.getNumElements(type);
        return vector;
    }
    uint32_t bytes = type.kind == CXType_Void || type.kind == CXType_Invalid ? 0 : size_of(type);
    enum type_kind kind = bytes <= sizeof(int64_t) ? scalar_kind(type.kind) : TYPE_OPAQUE;
    return (struct type){(uint8_t)kind, 1, bytes};
}

unsigned ot_pointee_space(CXType pointer)
{
    return ot_clang.getAddressSpace(
        pointer.kind == CXType_Pointer ? ot_clang.getPointeeType(pointer) : pointer);
}

int64_t ot_pointee_bytes(CXType pointer)
{
    uint32_t bytes = size_of(pointer.kind == CXType_Pointer ? ot_clang.getPointeeType(pointer)
                                                            : ot_clang.getElementType(pointer));
    return bytes ? bytes : 1;
}

/* A table of constants is followed as a variable. */
uint8_t ot_spaces_of(unsigned space)
{
    if (space == IN_CONSTANT || space == IN_GENERIC)
        return SPACE_PRIVATE | SPACE_ARGUMENT;
    if (space == IN_LOCAL)
        return 0;
    return space == IN_PRIVATE || !space ? SPACE_PRIVATE : SPACE_ARGUMENT;
}

struct type ot_node_type(const struct lowering *lowering, node_ref node)
{
    return lowering->model->nodes.items[node].type;
}

node_ref ot_node(struct lowering *lowering, struct model_node node)
{
    struct kernel_model *model = lowering->model;
    if (!lowering->failure && (model->nodes.count == MAX_NODES || !ARRAY_PUSH(model->nodes, node)))
        lowering->failure = "it is too large";
    return lowering->failure ? 0 : model->nodes.count - 1;
}

node_ref ot_node_of_two(struct lowering *lowering, enum operation operation, struct type type,
                        node_ref a, node_ref b)
{
    return ot_node(lowering,
                   (struct model_node){.operation = operation, .type = type, .a = a, .b = b});
}

node_ref ot_node_number(struct lowering *lowering, struct type type, int64_t number)
{
    return ot_node(lowering,
                   (struct model_node){.operation = DO_NUMBER, .type = type, .number = number});
}

node_ref ot_node_sequence(struct lowering *lowering, node_ref first, node_ref second)
{
    if (!first || !second)
        return first ? first : second;
    return ot_node_of_two(lowering, DO_SEQUENCE, ot_node_type(lowering, second), first, second);
}

node_ref ot_node_convert(struct lowering *lowering, node_ref value, struct type type)
{
    struct type from = ot_node_type(lowering, value);
    if (from.kind == type.kind && from.lanes == type.lanes && from.lane_bytes == type.lane_bytes)
        return value;
    bool is_followed = type.kind != TYPE_OPAQUE && (from.lanes == type.lanes || from.lanes == 1);
    return ot_node_of_two(lowering, is_followed ? DO_CONVERT : DO_UNKNOWN, type, value, 0);
}

node_ref ot_node_operate(struct lowering *lowering, enum operation operation, struct type type,
                         node_ref a, node_ref b)
{
    struct type result = type;
    if (operation >= DO_LESS)
        result = (struct type){TYPE_SIGNED, type.lanes, type.lanes > 1 ? type.lane_bytes : 4};
    else if (!type_is_integer(type))
        operation = DO_UNKNOWN;
    a = ot_node_convert(lowering, a, type);
    return ot_node_of_two(lowering, operation, result, a, ot_node_convert(lowering, b, type));
}

node_ref ot_node_offset(struct lowering *lowering, node_ref address, node_ref index, int64_t scale)
{
    return ot_node(lowering, (struct model_node){.operation = DO_OFFSET,
                                                 .type = {TYPE_POINTER, 1, lowering->pointer_bytes},
                                                 .a = address,
                                                 .b = index,
                                                 .number = scale});
}

node_ref ot_node_if(struct lowering *lowering, node_ref condition, node_ref then, node_ref other)
{
    condition = ot_node_convert(lowering, condition, ot_bool_type);
    return ot_node(lowering,
                   (struct model_node){.operation = DO_IF, .a = condition, .b = then, .c = other});
}

bool ot_lowering_descend(struct lowering *lowering)
{
    if (lowering->depth == MAX_DEPTH && !lowering->failure)
        lowering->failure = "it nests too deeply";
    lowering->depth += !lowering->failure;
    return !lowering->failure;
}
