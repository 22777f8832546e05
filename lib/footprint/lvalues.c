/* Variables, other lvalues, and what is done to them. */
#include "footprint/lowering.h"

#include <string.h>

static struct type pointer_type(const struct lowering *lowering)
{
    return (struct type){TYPE_POINTER, 1, lowering->pointer_bytes};
}

static node_ref address_of_variable(struct lowering *lowering, uint32_t variable)
{
    return ot_node(lowering, (struct model_node){.operation = DO_ADDRESS,
                                                 .type = pointer_type(lowering),
                                                 .number = variable});
}

static struct lvalue add_variable(struct lowering *lowering, struct type type, uint32_t bytes,
                                  uint32_t cell_bytes)
{
    struct variable variable = {.bytes = bytes, .cell_bytes = cell_bytes ? cell_bytes : 1};
    if (!ARRAY_PUSH(lowering->model->variables, variable))
        lowering->failure = "it is too large";
    return (struct lvalue){.address =
                               address_of_variable(lowering, lowering->model->variables.count - 1),
                           .type = type,
                           .space = IN_PRIVATE};
}

struct lvalue ot_lvalue_of_temporary(struct lowering *lowering, struct type type)
{
    return add_variable(lowering, type, type_bytes(type), type.lane_bytes);
}

struct smallest_scalar {
    const struct lowering *lowering;
    uint32_t bytes;
};

static void find_smallest(struct smallest_scalar *smallest, CXType type);

static enum CXVisitorResult find_smallest_in_field(CXCursor field, CXClientData data)
{
    find_smallest(data, ot_cursor_type(field));
    return CXVisit_Continue;
}

static void find_smallest(struct smallest_scalar *smallest, CXType type)
{
    while (ot_type_is_array(type))
        type = ot_clang.getCanonicalType(ot_clang.getElementType(type));
    uint32_t bytes = ot_lower_type(smallest->lowering, type).lane_bytes;
    if (type.kind == CXType_Record)
        ot_clang.Type_visitFields(type, find_smallest_in_field, smallest);
    else if (bytes && bytes < smallest->bytes)
        smallest->bytes = bytes;
}

struct lvalue ot_lvalue_of_new_variable(struct lowering *lowering, CXType type, bool is_parameter)
{
    struct type lowered = ot_lower_type(lowering, type);
    bool is_array = ot_type_is_array(type) && !is_parameter;
    if (!is_array && type.kind != CXType_Record)
        return ot_lvalue_of_temporary(lowering, lowered);
    struct smallest_scalar smallest = {lowering, sizeof(int64_t)};
    find_smallest(&smallest, type);
    long long bytes = ot_clang.Type_getSizeOf(type);
    struct lvalue lvalue = add_variable(
        lowering, lowered, bytes > 0 && bytes <= UINT32_MAX ? (uint32_t)bytes : 0, smallest.bytes);
    lvalue.is_array = is_array;
    return lvalue;
}

void ot_declare(struct lowering *lowering, CXCursor declaration, const struct lvalue *lvalue)
{
    uint32_t *variable =
        index_map_at(&lowering->variable_of_declaration, ot_cursor_offset(declaration));
    if (variable)
        *variable = (uint32_t)lowering->model->nodes.items[lvalue->address].number;
    else
        lowering->failure = "it is too large";
}

static bool is_implicit_cast(CXCursor expression, CXCursor *operand)
{
    if (expression.kind != CXCursor_UnexposedExpr ||
        ot_cursor_operands(expression, operand, 1) != 1)
        return false;
    struct span outer = ot_cursor_span(expression), inner = ot_cursor_span(*operand);
    return outer.start == inner.start && outer.end == inner.end;
}

CXCursor ot_bare_expression(CXCursor expression)
{
    for (CXCursor operand;; expression = operand) {
        if (expression.kind == CXCursor_ParenExpr)
            operand = ot_cursor_last_operand(expression);
        else if (!is_implicit_cast(expression, &operand))
            return expression;
    }
}

bool ot_is_swizzle(const struct lowering *lowering, CXCursor expression)
{
    CXCursor operand;
    if (expression.kind != CXCursor_UnexposedExpr ||
        ot_cursor_operands(expression, &operand, 1) != 1)
        return false;
    struct span outer = ot_cursor_span(expression), inner = ot_cursor_span(operand);
    return outer.start == inner.start && outer.end > inner.end &&
           strchr(".-", lowering->text[inner.end]);
}

static struct lvalue lvalue_at(struct lowering *lowering, CXCursor expression, node_ref address,
                               unsigned space)
{
    CXType type = ot_cursor_type(expression);
    return (struct lvalue){.address = address,
                           .type = ot_lower_type(lowering, type),
                           .space = space,
                           .is_array = ot_type_is_array(type),
                           .spelled = expression};
}

static struct lvalue lvalue_of_name(struct lowering *lowering, CXCursor name)
{
    CXCursor declaration = ot_clang.getCursorReferenced(name);
    uint32_t *variable =
        index_map_at(&lowering->variable_of_declaration, ot_cursor_offset(declaration));
    if (variable && *variable != NO_INDEX) {
        struct lvalue lvalue =
            lvalue_at(lowering, name, address_of_variable(lowering, *variable), IN_PRIVATE);
        lvalue.is_array &= declaration.kind != CXCursor_ParmDecl;
        return lvalue;
    }
    /* A second build would not share the program's own global variables. */
    lowering->is_unobservable |= ot_clang.getAddressSpace(ot_cursor_type(name)) == IN_GLOBAL;
    return lvalue_at(lowering, name,
                     ot_node_of_two(lowering, DO_ELSEWHERE, pointer_type(lowering), 0, 0),
                     IN_LOCAL);
}

static struct lvalue lvalue_of_pointee(struct lowering *lowering, CXCursor expression,
                                       CXCursor pointer)
{
    return lvalue_at(lowering, expression, ot_lower_value(lowering, pointer),
                     ot_pointee_space(ot_cursor_type(pointer)));
}

static node_ref moved(struct lowering *lowering, node_ref address, int64_t bytes)
{
    return bytes
               ? ot_node_offset(lowering, address, ot_node_number(lowering, ot_long_type, bytes), 1)
               : address;
}

static struct lvalue lvalue_of_element(struct lowering *lowering, CXCursor expression)
{
    CXCursor operands[2];
    ot_cursor_operands(expression, operands, 2);
    int index = ot_lower_type(lowering, ot_cursor_type(operands[1])).kind != TYPE_POINTER;
    CXType base = ot_cursor_type(operands[!index]);
    struct lvalue lvalue;
    if (base.kind == CXType_ExtVector || base.kind == CXType_Vector) {
        struct lvalue vector = ot_lower_lvalue(lowering, operands[0]);
        if (vector.is_swizzled)
            lowering->failure = "it indexes a swizzle";
        lvalue = lvalue_at(lowering, expression, vector.address, vector.space);
        lowering->is_unobservable |= vector.space == IN_GLOBAL;
    } else {
        lvalue = lvalue_of_pointee(lowering, expression, operands[!index]);
    }
    lvalue.address =
        ot_node_offset(lowering, lvalue.address, ot_lower_value(lowering, operands[index]),
                       ot_pointee_bytes(base));
    return lvalue;
}

static struct lvalue lvalue_of_member(struct lowering *lowering, CXCursor expression)
{
    CXCursor base = ot_cursor_last_operand(expression);
    if (ot_clang.equalCursors(base, expression)) {
        lowering->failure = "it uses a member of an anonymous struct or union";
        return (struct lvalue){0};
    }
    CXType record = ot_cursor_type(base);
    struct lvalue whole = ot_lower_type(lowering, record).kind == TYPE_POINTER
                              ? lvalue_of_pointee(lowering, base, base)
                              : ot_lower_lvalue(lowering, base);
    if (record.kind != CXType_Record)
        record = record.kind == CXType_Pointer ? ot_clang.getPointeeType(record)
                                               : ot_clang.getElementType(record);
    /* By name, because libclang hides the step into an anonymous member. */
    char name[CURSOR_NAME_BYTES];
    ot_cursor_name(expression, name);
    long long bits =
        *name ? ot_clang.Type_getOffsetOf(record, name)
              : ot_clang.Cursor_getOffsetOfField(ot_clang.getCursorReferenced(expression));
    if (bits < 0)
        lowering->failure = "the offset of a member is not known";
    return lvalue_at(lowering, expression, moved(lowering, whole.address, bits / 8), whole.space);
}

static unsigned lane_of_letter(char letter, bool is_numbered)
{
    const char *letters = is_numbered ? "0123456789abcdef0123456789ABCDEF" : "xyzwrgba";
    const char *found = strchr(letters, letter);
    return found ? (unsigned)(found - letters) % (is_numbered ? 16 : 4) : 0;
}

static unsigned swizzled_lane(const char *name, unsigned lane, unsigned lanes)
{
    if (strncmp(name, "lo", 2) == 0 || strncmp(name, "hi", 2) == 0)
        return *name == 'l' ? lane : lanes + lane;
    if (*name == 'e' || *name == 'o')
        return 2 * lane + (*name == 'o');
    bool is_numbered = *name == 's' || *name == 'S';
    return lane_of_letter(name[lane + is_numbered], is_numbered);
}

static struct lvalue lvalue_of_swizzle(struct lowering *lowering, CXCursor expression)
{
    CXCursor base = ot_cursor_last_operand(expression);
    const char *name = lowering->text + ot_cursor_span(expression).end;
    while (!strchr(".>", name[-1]))
        name--;
    bool is_pointer = ot_lower_type(lowering, ot_cursor_type(base)).kind == TYPE_POINTER;
    struct lvalue whole =
        is_pointer ? lvalue_of_pointee(lowering, base, base) : ot_lower_lvalue(lowering, base);
    struct lvalue lvalue = whole;
    lvalue.type = ot_lower_type(lowering, ot_cursor_type(expression));
    lvalue.is_spelled_by_pointer |= is_pointer;
    lvalue.is_array = false;
    lvalue.is_swizzled = true;
    for (unsigned lane = 0; lane < lvalue.type.lanes; lane++) {
        unsigned chosen = swizzled_lane(name, lane, lvalue.type.lanes) % MAX_VECTOR_LANES;
        lvalue.lanes[lane] = whole.is_swizzled ? whole.lanes[chosen] : (uint8_t)chosen;
    }
    return lvalue;
}

static struct lvalue lvalue_of_rvalue(struct lowering *lowering, CXCursor expression)
{
    CXType type = ot_cursor_type(expression);
    struct lvalue lvalue = ot_lvalue_of_new_variable(lowering, type, false);
    node_ref fill =
        expression.kind == CXCursor_CompoundLiteralExpr
            ? ot_lvalue_initialize(lowering, &lvalue, type, ot_cursor_last_operand(expression))
            : ot_lvalue_store(lowering, &lvalue, ot_lower_value(lowering, expression));
    lvalue.address = ot_node_sequence(lowering, fill, lvalue.address);
    return lvalue;
}

static struct lvalue lvalue_of(struct lowering *lowering, CXCursor expression)
{
    CXCursor operand;
    switch (expression.kind) {
    case CXCursor_ParenExpr:
        return ot_lower_lvalue(lowering, ot_cursor_last_operand(expression));
    case CXCursor_DeclRefExpr:
        return lvalue_of_name(lowering, expression);
    case CXCursor_ArraySubscriptExpr:
        return lvalue_of_element(lowering, expression);
    case CXCursor_MemberRefExpr:
        return lvalue_of_member(lowering, expression);
    case CXCursor_StringLiteral:
        return lvalue_at(lowering, expression,
                         ot_node_of_two(lowering, DO_ELSEWHERE, pointer_type(lowering), 0, 0),
                         IN_LOCAL);
    case CXCursor_UnaryOperator:
        operand = ot_cursor_last_operand(expression);
        if (lowering->text[ot_cursor_span(expression).start] == '*' &&
            ot_cursor_span(expression).start != ot_cursor_span(operand).start)
            return lvalue_of_pointee(lowering, expression, operand);
        break;
    case CXCursor_CallExpr:
        operand = ot_called_function(expression);
        if (!ot_clang.Cursor_isNull(operand))
            return ot_lower_call(lowering, expression, operand);
        break;
    default:
        if (ot_is_swizzle(lowering, expression))
            return lvalue_of_swizzle(lowering, expression);
        if (ot_cursor_type(expression).kind == CXType_Record &&
            is_implicit_cast(expression, &operand))
            return ot_lower_lvalue(lowering, operand);
    }
    return lvalue_of_rvalue(lowering, expression);
}

struct lvalue ot_lower_lvalue(struct lowering *lowering, CXCursor expression)
{
    if (!ot_lowering_descend(lowering))
        return (struct lvalue){0};
    struct lvalue lvalue = lvalue_of(lowering, expression);
    lowering->depth--;
    return lvalue;
}

static bool is_pure_address(const struct lowering *lowering, node_ref address)
{
    const struct model_node *nodes = lowering->model->nodes.items, *node = &nodes[address];
    if (node->operation == DO_OFFSET && nodes[node->b].operation == DO_NUMBER)
        return is_pure_address(lowering, node->a);
    return node->operation == DO_ADDRESS;
}

node_ref ot_lvalue_hold(struct lowering *lowering, struct lvalue *lvalue)
{
    if (is_pure_address(lowering, lvalue->address))
        return 0;
    struct lvalue held = ot_lvalue_of_temporary(lowering, pointer_type(lowering));
    node_ref store = ot_lvalue_store(lowering, &held, lvalue->address);
    lvalue->address = ot_lvalue_load(lowering, &held);
    return store;
}

static uint8_t spaces_of_lvalue(const struct lowering *lowering, const struct lvalue *lvalue)
{
    return model_root(lowering->model, lvalue->address) ? SPACE_PRIVATE
                                                        : ot_spaces_of(lvalue->space);
}

static bool is_scattered(const struct lvalue *lvalue)
{
    for (unsigned lane = 1; lvalue->is_swizzled && lane < lvalue->type.lanes; lane++)
        if (lvalue->lanes[lane] != lvalue->lanes[0] + lane)
            return true;
    return false;
}

/* Of the lanes from `first` that the type has, which lie side by side. */
static node_ref access_lanes(struct lowering *lowering, const struct lvalue *lvalue, unsigned first,
                             struct type type, node_ref stored)
{
    int64_t offset = lvalue->is_swizzled ? (int64_t)lvalue->lanes[first] * type.lane_bytes : 0;
    return ot_node(lowering, (struct model_node){.operation = stored ? DO_STORE : DO_LOAD,
                                                 .mode = stored ? MODE_WRITE : MODE_READ,
                                                 .spaces = spaces_of_lvalue(lowering, lvalue),
                                                 .type = type,
                                                 .a = moved(lowering, lvalue->address, offset),
                                                 .b = stored});
}

node_ref ot_lvalue_load(struct lowering *lowering, const struct lvalue *lvalue)
{
    if (lvalue->is_array)
        return lvalue->address;
    ot_probe_lvalue(lowering, lvalue, MODE_READ);
    if (!is_scattered(lvalue))
        return access_lanes(lowering, lvalue, 0, lvalue->type, 0);
    struct lvalue held = *lvalue;
    node_ref first = ot_lvalue_hold(lowering, &held), vector = 0;
    struct type scalar = {lvalue->type.kind, 1, lvalue->type.lane_bytes}, type = scalar;
    for (unsigned lane = 0; lane < lvalue->type.lanes; lane++, type.lanes++) {
        node_ref next = access_lanes(lowering, &held, lane, scalar, 0);
        vector = lane ? ot_node_of_two(lowering, DO_CONCAT, type, vector, next) : next;
    }
    return ot_node_sequence(lowering, first, vector);
}

node_ref ot_lvalue_store(struct lowering *lowering, const struct lvalue *lvalue, node_ref value)
{
    ot_probe_lvalue(lowering, lvalue, MODE_WRITE);
    value = ot_node_convert(lowering, value, lvalue->type);
    if (!is_scattered(lvalue))
        return access_lanes(lowering, lvalue, 0, lvalue->type, value);
    struct lvalue held = *lvalue, whole = ot_lvalue_of_temporary(lowering, lvalue->type),
                  part = whole;
    node_ref stores = ot_lvalue_hold(lowering, &held);
    stores = ot_node_sequence(lowering, stores, ot_lvalue_store(lowering, &whole, value));
    part.type.lanes = 1;
    part.is_swizzled = true;
    for (unsigned lane = 0; lane < lvalue->type.lanes; lane++) {
        part.lanes[0] = (uint8_t)lane;
        node_ref one =
            access_lanes(lowering, &held, lane, part.type, ot_lvalue_load(lowering, &part));
        stores = ot_node_sequence(lowering, stores, one);
    }
    return ot_node_sequence(lowering, stores, ot_lvalue_load(lowering, &whole));
}

node_ref ot_lvalue_assign(struct lowering *lowering, const struct lvalue *lvalue, CXCursor value)
{
    if (ot_cursor_type(value).kind != CXType_Record)
        return ot_lvalue_store(lowering, lvalue, ot_lower_value(lowering, value));
    struct lvalue source = ot_lower_lvalue(lowering, value);
    ot_probe_lvalue(lowering, &source, MODE_READ);
    ot_probe_lvalue(lowering, lvalue, MODE_WRITE);
    return ot_node(lowering,
                   (struct model_node){.operation = DO_COPY,
                                       .mode = MODE_WRITE,
                                       .spaces = spaces_of_lvalue(lowering, lvalue),
                                       .source_spaces = spaces_of_lvalue(lowering, &source),
                                       .type = lvalue->type,
                                       .a = lvalue->address,
                                       .b = source.address});
}

static enum CXVisitorResult add_field(CXCursor field, CXClientData data)
{
    cursor_list *fields = data;
    return ARRAY_PUSH(*fields, field) ? CXVisit_Continue : CXVisit_Break;
}

/* A designator, or braces that are left out, would make the items' positions mislead. */
static bool fills_one_member(const struct lowering *lowering, CXType member, CXCursor item)
{
    if (strchr(".[", lowering->text[ot_cursor_span(item).start]))
        return false;
    bool is_aggregate =
        ot_type_is_array(member) || member.kind == CXType_Record || member.kind == CXType_ExtVector;
    return !is_aggregate || item.kind == CXCursor_InitListExpr ||
           (!ot_type_is_array(member) && ot_cursor_type(item).kind == member.kind);
}

/* What the list leaves out is not followed. */
static node_ref initialize_members(struct lowering *lowering, const struct lvalue *lvalue,
                                   CXType type, CXCursor list)
{
    enum { MAX_FOLLOWED_ITEMS = 128 };
    cursor_list items = ot_cursor_children(list), fields = {0};
    if (type.kind == CXType_Record)
        ot_clang.Type_visitFields(type, add_field, &fields);
    node_ref stores = 0;
    bool is_followed = items.count <= MAX_FOLLOWED_ITEMS &&
                       (type.kind != CXType_Record || items.count <= fields.count);
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; is_followed && i < items.count; i++) {
            CXType member = fields.count ? ot_cursor_type(fields.items[i])
                                         : ot_clang.getCanonicalType(ot_clang.getElementType(type));
            is_followed = fills_one_member(lowering, member, items.items[i]);
            if (pass == 0)
                continue;
            int64_t offset = fields.count ? ot_clang.Cursor_getOffsetOfField(fields.items[i]) / 8
                                          : i * ot_pointee_bytes(type);
            struct lvalue part = {.address = moved(lowering, lvalue->address, offset),
                                  .type = ot_lower_type(lowering, member),
                                  .space = IN_PRIVATE};
            stores = ot_node_sequence(
                lowering, stores, ot_lvalue_initialize(lowering, &part, member, items.items[i]));
        }
    }
    ARRAY_RELEASE(items);
    ARRAY_RELEASE(fields);
    return is_followed ? stores : ot_lower_operands(lowering, list, (struct type){0});
}

node_ref ot_lvalue_initialize(struct lowering *lowering, const struct lvalue *lvalue, CXType type,
                              CXCursor initializer)
{
    bool is_list = initializer.kind == CXCursor_InitListExpr;
    if (is_list && (ot_type_is_array(type) || type.kind == CXType_Record))
        return initialize_members(lowering, lvalue, type, initializer);
    return ot_type_is_array(type) ? 0 : ot_lvalue_assign(lowering, lvalue, initializer);
}
