/* Lowers statements to blocks, loops and jumps, and inlines functions. */
#include "footprint/lowering.h"

#include <string.h>

enum { MAX_SWITCH_STATEMENTS = 1024, MAX_TABLE_BYTES = 1024 };

static node_ref open_block(struct lowering *lowering)
{
    return ot_node(lowering, (struct model_node){.operation = DO_BLOCK});
}

static node_ref close_block(struct lowering *lowering, node_ref block, node_ref body)
{
    if (block)
        lowering->model->nodes.items[block].a = body;
    return block;
}

static node_ref jump_to(struct lowering *lowering, node_ref block)
{
    return ot_node(lowering, (struct model_node){.operation = DO_JUMP, .number = block});
}

/* A balanced tree, so that a long list does not make a deep one. */
static node_ref lower_statements(struct lowering *lowering, const CXCursor *items, uint32_t count)
{
    if (count <= 1)
        return count ? ot_lower_statement(lowering, *items) : 0;
    node_ref first = lower_statements(lowering, items, count / 2);
    return ot_node_sequence(lowering, first,
                            lower_statements(lowering, items + count / 2, count - count / 2));
}

static node_ref lower_children(struct lowering *lowering, CXCursor parent)
{
    cursor_list children = ot_cursor_children(parent);
    node_ref all = lower_statements(lowering, children.items, children.count);
    ARRAY_RELEASE(children);
    return all;
}

node_ref ot_lower_declaration(struct lowering *lowering, CXCursor variable)
{
    CXType type = ot_cursor_type(variable);
    unsigned space = ot_clang.getAddressSpace(type);
    if (space == IN_LOCAL || space == IN_GLOBAL ||
        (space == IN_CONSTANT && ot_clang.Type_getSizeOf(type) > MAX_TABLE_BYTES))
        return 0;
    struct lvalue lvalue = ot_lvalue_of_new_variable(lowering, type, false);
    ot_declare(lowering, variable, &lvalue);
    CXCursor initializer = ot_clang.Cursor_getVarDeclInitializer(variable);
    return ot_clang.Cursor_isNull(initializer)
               ? 0
               : ot_lvalue_initialize(lowering, &lvalue, type, initializer);
}

static node_ref lower_if(struct lowering *lowering, CXCursor statement)
{
    CXCursor parts[3];
    uint32_t count = ot_cursor_operands(statement, parts, 3);
    node_ref condition = ot_lower_value(lowering, parts[0]);
    node_ref then = ot_lower_statement(lowering, parts[1]);
    return ot_node_if(lowering, condition, then,
                      count > 2 ? ot_lower_statement(lowering, parts[2]) : 0);
}

struct loop_parts {
    const CXCursor *start, *condition, *step, *body;
    bool tests_last;
};

static node_ref lower_loop(struct lowering *lowering, struct loop_parts parts)
{
    node_ref start = parts.start ? ot_lower_statement(lowering, *parts.start) : 0;
    struct frame outer = lowering->frame;
    uint32_t first_variable = lowering->model->variables.count;
    node_ref whole = lowering->frame.break_block = open_block(lowering);
    node_ref iteration = lowering->frame.continue_block = open_block(lowering), test = 0;
    if (parts.condition) {
        node_ref condition = ot_lower_value(lowering, *parts.condition);
        test = ot_node_if(lowering, condition, 0, jump_to(lowering, whole));
    }
    node_ref body = close_block(lowering, iteration, ot_lower_statement(lowering, *parts.body));
    if (parts.step)
        body = ot_node_sequence(lowering, body, ot_lower_value(lowering, *parts.step));
    body = parts.tests_last ? ot_node_sequence(lowering, body, test)
                            : ot_node_sequence(lowering, test, body);
    lowering->frame = outer;
    node_ref loop = ot_node(lowering, (struct model_node){.operation = DO_LOOP,
                                                          .a = body,
                                                          .b = first_variable,
                                                          .c = lowering->model->variables.count});
    return ot_node_sequence(lowering, start, close_block(lowering, whole, loop));
}

/* libclang leaves out the parts that are empty, so the text beside each tells which it is. */
static node_ref lower_for(struct lowering *lowering, CXCursor statement)
{
    CXCursor children[4];
    uint32_t count = ot_cursor_operands(statement, children, 4);
    struct loop_parts parts = {.body = &children[count - 1]};
    for (uint32_t i = 0; i + 1 < count; i++) {
        struct span span = ot_cursor_span(children[i]);
        if (lowering->text[span.start - 1] == '(')
            parts.start = &children[i];
        else if (lowering->text[span.end] == ')')
            parts.step = &children[i];
        else
            parts.condition = &children[i];
    }
    return lower_loop(lowering, parts);
}

static node_ref lower_while(struct lowering *lowering, CXCursor statement)
{
    CXCursor children[2];
    ot_cursor_operands(statement, children, 2);
    bool tests_last = statement.kind == CXCursor_DoStmt;
    return lower_loop(lowering, (struct loop_parts){.condition = &children[tests_last],
                                                    .body = &children[!tests_last],
                                                    .tests_last = tests_last});
}

/* Each label ends a block, which holds the tests and all that comes before the label. */
struct cases {
    struct lvalue subject;
    node_ref tests, otherwise, so_far;
};

static void add_case(struct lowering *lowering, struct cases *cases, CXCursor statement)
{
    while (statement.kind == CXCursor_CaseStmt || statement.kind == CXCursor_DefaultStmt) {
        CXCursor value;
        cases->so_far = close_block(lowering, open_block(lowering), cases->so_far);
        uint32_t count = ot_cursor_operands(statement, &value, 1);
        lowering->model->has_goto |= count > 2; /* a range of values */
        if (statement.kind == CXCursor_DefaultStmt) {
            cases->otherwise = cases->so_far;
        } else {
            node_ref subject = ot_lvalue_load(lowering, &cases->subject);
            node_ref matches = ot_node_operate(lowering, DO_EQUAL, cases->subject.type, subject,
                                               ot_lower_value(lowering, value));
            node_ref test = ot_node_if(lowering, matches, jump_to(lowering, cases->so_far), 0);
            cases->tests = ot_node_sequence(lowering, cases->tests, test);
        }
        statement = ot_cursor_last_operand(statement);
    }
    cases->so_far =
        ot_node_sequence(lowering, cases->so_far, ot_lower_statement(lowering, statement));
}

static node_ref lower_switch(struct lowering *lowering, CXCursor statement)
{
    CXCursor parts[2];
    ot_cursor_operands(statement, parts, 2);
    node_ref value = ot_lower_value(lowering, parts[0]), outer = lowering->frame.break_block;
    node_ref whole = lowering->frame.break_block = open_block(lowering),
             first = open_block(lowering);
    struct cases cases = {.subject =
                              ot_lvalue_of_temporary(lowering, ot_node_type(lowering, value)),
                          .otherwise = whole,
                          .so_far = first};
    cases.tests = ot_lvalue_store(lowering, &cases.subject, value);
    cursor_list children = {0};
    if (parts[1].kind == CXCursor_CompoundStmt)
        children = ot_cursor_children(parts[1]);
    else
        add_case(lowering, &cases, parts[1]);
    lowering->model->has_goto |= children.count > MAX_SWITCH_STATEMENTS;
    for (uint32_t i = 0; i < children.count; i++)
        add_case(lowering, &cases, children.items[i]);
    ARRAY_RELEASE(children);
    close_block(lowering, first,
                ot_node_sequence(lowering, cases.tests, jump_to(lowering, cases.otherwise)));
    lowering->frame.break_block = outer;
    return close_block(lowering, whole, cases.so_far);
}

static node_ref lower_return(struct lowering *lowering, CXCursor statement)
{
    CXCursor value;
    struct lvalue result = lowering->frame.result;
    node_ref store =
        ot_cursor_operands(statement, &value, 1) ? ot_lvalue_assign(lowering, &result, value) : 0;
    return ot_node_sequence(lowering, store, jump_to(lowering, lowering->frame.return_block));
}

static node_ref statement_of(struct lowering *lowering, CXCursor statement)
{
    switch (statement.kind) {
    case CXCursor_VarDecl:
        return ot_lower_declaration(lowering, statement);
    case CXCursor_CompoundStmt:
    case CXCursor_DeclStmt:
    case CXCursor_LabelStmt:
        return lower_children(lowering, statement);
    case CXCursor_UnexposedStmt: /* one with attributes */
        return ot_lower_statement(lowering, ot_cursor_last_operand(statement));
    case CXCursor_IfStmt:
        return lower_if(lowering, statement);
    case CXCursor_ForStmt:
        return lower_for(lowering, statement);
    case CXCursor_WhileStmt:
    case CXCursor_DoStmt:
        return lower_while(lowering, statement);
    case CXCursor_SwitchStmt:
        return lower_switch(lowering, statement);
    case CXCursor_BreakStmt:
        return jump_to(lowering, lowering->frame.break_block);
    case CXCursor_ContinueStmt:
        return jump_to(lowering, lowering->frame.continue_block);
    case CXCursor_ReturnStmt:
        return lower_return(lowering, statement);
    case CXCursor_GotoStmt:
    case CXCursor_CaseStmt: /* inside another statement of its switch */
    case CXCursor_DefaultStmt:
        lowering->model->has_goto = true;
        return lower_children(lowering, statement);
    case CXCursor_NullStmt:
        return 0;
    default:
        if (ot_clang.isStatement(statement.kind))
            lowering->failure = "it has a statement that is not known";
        return ot_clang.isExpression(statement.kind) ? ot_lower_value(lowering, statement) : 0;
    }
}

node_ref ot_lower_statement(struct lowering *lowering, CXCursor statement)
{
    if (!ot_lowering_descend(lowering))
        return 0;
    node_ref node = statement_of(lowering, statement);
    lowering->depth--;
    return node;
}

struct lvalue ot_lower_body(struct lowering *lowering, CXCursor function)
{
    struct frame outer = lowering->frame;
    CXType type = ot_clang.getCanonicalType(ot_clang.getCursorResultType(function));
    uint32_t *seen = index_map_at(&lowering->inlined_functions, ot_cursor_offset(function));
    lowering->frame = (struct frame){.return_block = open_block(lowering),
                                     .result = ot_lvalue_of_new_variable(lowering, type, false),
                                     .is_first = seen && *seen == NO_INDEX};
    if (seen)
        *seen = 0;
    node_ref body = ot_lower_statement(lowering, ot_cursor_last_operand(function));
    struct lvalue result = lowering->frame.result;
    body = close_block(lowering, lowering->frame.return_block, body);
    result.address = ot_node_sequence(lowering, body, result.address);
    lowering->frame = outer;
    return result;
}

CXCursor ot_called_function(CXCursor call)
{
    CXCursor callee;
    ot_cursor_operands(call, &callee, 1);
    return ot_clang.getCursorDefinition(ot_clang.getCursorReferenced(ot_bare_expression(callee)));
}

/* The arguments may call the same function, so its parameters are declared after them all. */
static node_ref pass_arguments(struct lowering *lowering, CXCursor call, CXCursor function,
                               int index)
{
    if (index >= ot_clang.Cursor_getNumArguments(call) || !ot_lowering_descend(lowering))
        return 0;
    CXCursor parameter = ot_clang.Cursor_getArgument(function, (unsigned)index);
    struct lvalue lvalue = ot_lvalue_of_new_variable(lowering, ot_cursor_type(parameter), true);
    node_ref first =
        ot_lvalue_assign(lowering, &lvalue, ot_clang.Cursor_getArgument(call, (unsigned)index));
    node_ref others = pass_arguments(lowering, call, function, index + 1);
    ot_declare(lowering, parameter, &lvalue);
    lowering->depth--;
    return ot_node_sequence(lowering, first, others);
}

struct lvalue ot_lower_call(struct lowering *lowering, CXCursor call, CXCursor function)
{
    if (function.kind != CXCursor_FunctionDecl ||
        ot_clang.Cursor_getNumArguments(call) != ot_clang.Cursor_getNumArguments(function)) {
        lowering->failure = "it makes a call that is not known";
        return (struct lvalue){0};
    }
    ot_probe_call(lowering, call);
    node_ref arguments = pass_arguments(lowering, call, function, 0);
    struct lvalue result = ot_lower_body(lowering, function);
    result.address = ot_node_sequence(lowering, arguments, result.address);
    return result;
}
