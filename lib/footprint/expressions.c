/* Lowers expressions to the nodes that give their values. */
#include "footprint/lowering.h"

#include <string.h>

static const struct {
    const char *spelling;
    enum operation operation;
} operators[] = {
    {"<<", DO_SHIFT_LEFT},
    {">>", DO_SHIFT_RIGHT},
    {"<=", DO_LESS_OR_EQUAL},
    {">=", DO_GREATER_OR_EQUAL},
    {"==", DO_EQUAL},
    {"!=", DO_NOT_EQUAL},
    {"+", DO_ADD},
    {"-", DO_SUBTRACT},
    {"*", DO_MULTIPLY},
    {"/", DO_DIVIDE},
    {"%", DO_REMAINDER},
    {"&", DO_AND},
    {"|", DO_OR},
    {"^", DO_XOR},
    {"<", DO_LESS},
    {">", DO_GREATER},
};

static const struct type int_type = {TYPE_SIGNED, 1, 4};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static enum operation operation_of(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (starts_with(text, operators[i].spelling))
            return operators[i].operation;
    return DO_UNKNOWN;
}

static node_ref lower_list(struct lowering *lowering, const CXCursor *items, uint32_t count)
{
    if (count <= 1)
        return count && ot_clang.isExpression(items->kind) ? ot_lower_value(lowering, *items) : 0;
    node_ref first = lower_list(lowering, items, count / 2);
    return ot_node_sequence(lowering, first,
                            lower_list(lowering, items + count / 2, count - count / 2));
}

node_ref ot_lower_operands(struct lowering *lowering, CXCursor expression, struct type type)
{
    cursor_list operands = ot_cursor_children(expression);
    node_ref all = lower_list(lowering, operands.items, operands.count);
    ARRAY_RELEASE(operands);
    return ot_node_of_two(lowering, DO_UNKNOWN, type, all, 0);
}

static node_ref lower_constant(struct lowering *lowering, CXCursor expression, struct type type)
{
    CXEvalResult result = ot_clang.Cursor_Evaluate(expression);
    CXEvalResultKind kind = result ? ot_clang.EvalResult_getKind(result) : CXEval_UnExposed;
    int64_t number = kind == CXEval_Int ? ot_clang.EvalResult_getAsLongLong(result) : 0;
    if (kind == CXEval_Float) {
        double real = ot_clang.EvalResult_getAsDouble(result);
        memcpy(&number, &real, sizeof number);
    }
    if (result)
        ot_clang.EvalResult_dispose(result);
    if (kind == CXEval_Int ? type_is_integer(type) : kind == CXEval_Float && type.kind == TYPE_REAL)
        return ot_node_number(lowering, type, number);
    return ot_node_of_two(lowering, DO_UNKNOWN, type, 0, 0);
}

static node_ref lower_load(struct lowering *lowering, CXCursor expression)
{
    struct lvalue lvalue = ot_lower_lvalue(lowering, expression);
    return ot_lvalue_load(lowering, &lvalue);
}

static node_ref choose(struct lowering *lowering, struct type type, node_ref condition,
                       node_ref then, node_ref other)
{
    if (ot_node_type(lowering, condition).lanes > 1)
        return ot_node_of_two(lowering, DO_UNKNOWN, type, condition,
                              ot_node_sequence(lowering, then, other));
    struct lvalue result = ot_lvalue_of_temporary(lowering, type);
    then = ot_lvalue_store(lowering, &result, then);
    other = ot_lvalue_store(lowering, &result, other);
    node_ref branch = ot_node_if(lowering, condition, then, other);
    return ot_node_sequence(lowering, branch, ot_lvalue_load(lowering, &result));
}

static node_ref lower_conditional(struct lowering *lowering, CXCursor expression, struct type type)
{
    CXCursor operands[3];
    ot_cursor_operands(expression, operands, 3);
    node_ref condition = ot_lower_value(lowering, operands[0]);
    node_ref then = ot_lower_value(lowering, operands[1]);
    return choose(lowering, type, condition, then, ot_lower_value(lowering, operands[2]));
}

static node_ref is_true(struct lowering *lowering, node_ref value)
{
    struct type type = ot_node_type(lowering, value);
    return type.lanes > 1 ? ot_node_operate(lowering, DO_NOT_EQUAL, type, value,
                                            ot_node_number(lowering, int_type, 0))
                          : ot_node_convert(lowering, value, ot_bool_type);
}

/* Only scalars short-circuit. */
static node_ref lower_logic(struct lowering *lowering, struct type type, bool is_and, node_ref a,
                            node_ref b)
{
    a = is_true(lowering, a);
    b = is_true(lowering, b);
    if (type.lanes > 1)
        return ot_node_operate(lowering, is_and ? DO_AND : DO_OR, type, a, b);
    node_ref decided = ot_node_number(lowering, ot_bool_type, !is_and);
    return choose(lowering, type, a, is_and ? b : decided, is_and ? decided : b);
}

static node_ref update(struct lowering *lowering, CXCursor target, enum operation operation,
                       node_ref operand)
{
    struct lvalue lvalue = ot_lower_lvalue(lowering, target);
    node_ref first = ot_lvalue_hold(lowering, &lvalue), old = ot_lvalue_load(lowering, &lvalue),
             now;
    /* Clang has converted the operand to the type of the arithmetic, unless it is a shift's. */
    struct type type = ot_node_type(lowering, operand);
    if (lvalue.type.lanes > 1 || operation == DO_SHIFT_LEFT || operation == DO_SHIFT_RIGHT ||
        lvalue.type.lane_bytes > type.lane_bytes || lvalue.type.kind == TYPE_REAL)
        type = lvalue.type.lanes == 1 && lvalue.type.lane_bytes < 4 && type_is_integer(lvalue.type)
                   ? int_type
                   : lvalue.type;
    if (lvalue.type.kind == TYPE_POINTER)
        now = ot_node_offset(lowering, old, operand,
                             ot_pointee_bytes(ot_cursor_type(target)) *
                                 (operation == DO_ADD ? 1 : -1));
    else
        now = ot_node_operate(lowering, operation, type, old, operand);
    return ot_node_sequence(lowering, first, ot_lvalue_store(lowering, &lvalue, now));
}

static node_ref lower_pointer_arithmetic(struct lowering *lowering, const CXCursor *operands,
                                         const node_ref *values, struct type type, bool subtracts)
{
    int pointer = ot_node_type(lowering, values[0]).kind != TYPE_POINTER;
    int64_t scale = ot_pointee_bytes(ot_cursor_type(operands[pointer]));
    if (type.kind == TYPE_POINTER)
        return ot_node_offset(lowering, values[pointer], values[!pointer],
                              subtracts ? -scale : scale);
    node_ref bytes = ot_node_of_two(lowering, DO_SUBTRACT, type, values[0], values[1]);
    return ot_node_operate(lowering, DO_DIVIDE, type, bytes, ot_node_number(lowering, type, scale));
}

static node_ref lower_binary(struct lowering *lowering, CXCursor expression, struct type type)
{
    CXCursor operands[2];
    ot_cursor_operands(expression, operands, 2);
    const char *spelling = lowering->text + ot_cursor_span(operands[0]).end;
    spelling += strspn(spelling, " ");
    enum operation operation = operation_of(spelling);
    if (expression.kind == CXCursor_CompoundAssignOperator)
        return update(lowering, operands[0], operation, ot_lower_value(lowering, operands[1]));
    if (starts_with(spelling, "= ")) {
        struct lvalue lvalue = ot_lower_lvalue(lowering, operands[0]);
        return ot_lvalue_assign(lowering, &lvalue, operands[1]);
    }
    node_ref values[2];
    for (int i = 0; i < 2; i++)
        values[i] = ot_lower_value(lowering, operands[i]);
    if (*spelling == ',')
        return ot_node_sequence(lowering, values[0], values[1]);
    if (starts_with(spelling, "&&") || starts_with(spelling, "||"))
        return lower_logic(lowering, type, *spelling == '&', values[0], values[1]);
    struct type left = ot_node_type(lowering, values[0]);
    if (operation == DO_UNKNOWN)
        lowering->failure = "it has an operator that is not known";
    if (operation >= DO_LESS)
        return ot_node_operate(lowering, operation, left, values[0], values[1]);
    if (type.kind == TYPE_POINTER || left.kind == TYPE_POINTER)
        return lower_pointer_arithmetic(lowering, operands, values, type, operation == DO_SUBTRACT);
    return ot_node_operate(lowering, operation, type, values[0], values[1]);
}

/* The old value of a postfix step is the new one, stepped back. */
static node_ref lower_step(struct lowering *lowering, CXCursor target, bool goes_up,
                           bool is_postfix)
{
    node_ref one = ot_node_number(lowering, int_type, 1);
    node_ref now = update(lowering, target, goes_up ? DO_ADD : DO_SUBTRACT, one);
    struct type type = ot_node_type(lowering, now);
    if (!is_postfix)
        return now;
    if (type.kind == TYPE_POINTER)
        return ot_node_offset(lowering, now, one,
                              ot_pointee_bytes(ot_cursor_type(target)) * (goes_up ? -1 : 1));
    return ot_node_operate(lowering, goes_up ? DO_SUBTRACT : DO_ADD, type, now, one);
}

static node_ref lower_unary(struct lowering *lowering, CXCursor expression, struct type type)
{
    CXCursor operand = ot_cursor_last_operand(expression);
    struct span outer = ot_cursor_span(expression), inner = ot_cursor_span(operand);
    bool is_postfix = outer.start == inner.start;
    const char *spelling = lowering->text + (is_postfix ? inner.end : outer.start);
    if (is_postfix || (inner.start >= outer.start + 2 &&
                       (starts_with(spelling, "++") || starts_with(spelling, "--"))))
        return lower_step(lowering, operand, *spelling == '+', is_postfix);
    if (*spelling == '*')
        return lower_load(lowering, expression);
    if (*spelling == '&')
        return ot_lower_lvalue(lowering, operand).address;
    node_ref value = ot_lower_value(lowering, operand);
    switch (*spelling) {
    case '+':
        return ot_node_convert(lowering, value, type);
    case '-':
        return ot_node_of_two(lowering, DO_NEGATE, type, ot_node_convert(lowering, value, type), 0);
    case '~':
        return ot_node_operate(lowering, DO_SUBTRACT, type, ot_node_number(lowering, int_type, -1),
                               value);
    case '!':
        value = is_true(lowering, value);
        return ot_node_operate(lowering, DO_EQUAL, ot_node_type(lowering, value), value,
                               ot_node_number(lowering, int_type, 0));
    default:
        return ot_node_of_two(lowering, DO_UNKNOWN, type, value, 0);
    }
}

static node_ref lower_vector(struct lowering *lowering, CXCursor list, struct type type)
{
    CXCursor items[MAX_LANES];
    uint32_t count = ot_cursor_operands(list, items, MAX_LANES);
    if (type.kind == TYPE_OPAQUE || ot_type_is_array(ot_cursor_type(list)) ||
        type.lanes > MAX_LANES || count > MAX_LANES)
        return ot_lower_operands(lowering, list, type);
    node_ref vector = 0;
    struct type so_far = {type.kind, 0, type.lane_bytes};
    for (uint32_t i = 0; i < count; i++) {
        node_ref item = ot_lower_value(lowering, items[i]);
        struct type part = {type.kind, ot_node_type(lowering, item).lanes, type.lane_bytes};
        item = ot_node_convert(lowering, item, part);
        so_far.lanes += part.lanes;
        vector = i ? ot_node_of_two(lowering, DO_CONCAT, so_far, vector, item) : item;
    }
    return so_far.lanes == type.lanes ? vector
                                      : ot_node_of_two(lowering, DO_UNKNOWN, type, vector, 0);
}

/* A swizzle, an implicit cast, or as_type. */
static node_ref lower_unexposed(struct lowering *lowering, CXCursor expression, struct type type)
{
    CXCursor operand;
    if (ot_is_swizzle(lowering, expression))
        return lower_load(lowering, expression);
    uint32_t count = ot_cursor_operands(expression, &operand, 1);
    struct span outer = ot_cursor_span(expression);
    const char *spelling = lowering->text + outer.start;
    if (count == 1 && ot_cursor_span(operand).start == outer.start)
        return ot_node_convert(lowering, ot_lower_value(lowering, operand), type);
    if (starts_with(spelling, "__builtin_astype")) {
        node_ref value = ot_lower_value(lowering, ot_cursor_last_operand(expression));
        struct type from = ot_node_type(lowering, value);
        return type_is_integer(from) && type_is_integer(type) && from.lanes == type.lanes
                   ? ot_node_convert(lowering, value, type)
                   : ot_node_of_two(lowering, DO_UNKNOWN, type, value, 0);
    }
    /* Such as a ?: b, where not every operand need run. */
    if (count > 1 && !strchr(".[", *spelling) && !starts_with(spelling, "__builtin_shuffle"))
        lowering->failure = "it has an expression that is not known";
    return ot_lower_operands(lowering, expression, type);
}

static node_ref value_of(struct lowering *lowering, CXCursor expression, struct type type)
{
    switch (expression.kind) {
    case CXCursor_DeclRefExpr:
        if (ot_clang.getCursorReferenced(expression).kind != CXCursor_EnumConstantDecl)
            return lower_load(lowering, expression);
        return lower_constant(lowering, expression, type);
    case CXCursor_IntegerLiteral:
    case CXCursor_CharacterLiteral:
    case CXCursor_FloatingLiteral:
    case CXCursor_CXXBoolLiteralExpr:
    case CXCursor_UnaryExpr:
        return lower_constant(lowering, expression, type);
    case CXCursor_ParenExpr:
    case CXCursor_CStyleCastExpr:
        return ot_node_convert(lowering,
                               ot_lower_value(lowering, ot_cursor_last_operand(expression)), type);
    case CXCursor_CallExpr:
        if (ot_clang.Cursor_isNull(ot_called_function(expression)))
            return ot_lower_builtin(lowering, expression);
        return lower_load(lowering, expression);
    case CXCursor_ArraySubscriptExpr:
    case CXCursor_MemberRefExpr:
    case CXCursor_StringLiteral:
    case CXCursor_CompoundLiteralExpr:
        return lower_load(lowering, expression);
    case CXCursor_UnaryOperator:
        return lower_unary(lowering, expression, type);
    case CXCursor_BinaryOperator:
    case CXCursor_CompoundAssignOperator:
        return lower_binary(lowering, expression, type);
    case CXCursor_ConditionalOperator:
        return lower_conditional(lowering, expression, type);
    case CXCursor_InitListExpr:
        return lower_vector(lowering, expression, type);
    case CXCursor_StmtExpr:
        return ot_node_convert(
            lowering, ot_lower_statement(lowering, ot_cursor_last_operand(expression)), type);
    case CXCursor_UnexposedExpr:
        return lower_unexposed(lowering, expression, type);
    default:
        lowering->failure = "it has an expression that is not known";
        return 0;
    }
}

node_ref ot_lower_value(struct lowering *lowering, CXCursor expression)
{
    if (!ot_lowering_descend(lowering))
        return 0;
    node_ref value =
        value_of(lowering, expression, ot_lower_type(lowering, ot_cursor_type(expression)));
    lowering->depth--;
    return value;
}
