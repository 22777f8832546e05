/* optrace_format_formula. */
#include "api/formula.h"

#include "api/spelling.h"

#include <string.h>

/* An expression spells a value out each time that it is used, so it can be vast. */
enum { DEEPEST_EXPRESSION = 1000, LONGEST_TEXT = 1 << 24 };

struct writer {
    const struct expression *expression;
    bool nests;
    struct text text;
};

static bool write_value(struct writer *writer, uint32_t value, int depth);

static bool write_operands(struct writer *writer, const struct formula_step *step, int first,
                           int count, int depth)
{
    for (int k = first; k < first + count; k++) {
        ot_text_add(&writer->text, k > first ? ", " : "");
        if (!write_value(writer, step->operands[k], depth + 1))
            return false;
    }
    return true;
}

/* The op table gives the order of the arguments. */
static bool write_call(struct writer *writer, const struct formula_step *step, int depth)
{
    const struct op_info *info = &ot_ops[step->op];
    struct text *text = &writer->text;
    int64_t integers[OPTRACE_MAX_RANK];
    for (int i = 0; i < OPTRACE_MAX_RANK; i++)
        integers[i] = step->numbers[i].whole;
    ot_text_printf(text, "%s(", step_name(step));
    for (int i = 0, operand = 0; i < info->parameter_count; i++) {
        enum op_type type = info->parameters[i].type;
        ot_text_add(text, i ? ", " : "");
        if (type == TYPE_SHAPE) {
            ot_spell_value(text, type, (union op_value){.list = {integers, step->number_count}});
        } else if (type == TYPE_INT || type == TYPE_DTYPE) {
            ot_spell_value(text, type, (union op_value){.whole = integers[0]});
        } else {
            bool is_list = type == TYPE_EXPRS;
            int count = is_list ? step->operand_count - info->parameter_count + 1 : 1;
            ot_text_add(text, is_list ? "[" : "");
            if (!write_operands(writer, step, operand, count, depth))
                return false;
            ot_text_add(text, is_list ? "]" : "");
            operand += count;
        }
    }
    ot_text_add(text, ")");
    return true;
}

static bool write_value(struct writer *writer, uint32_t value, int depth)
{
    const struct expression *expression = writer->expression;
    if (value < expression->input_count) {
        ot_text_printf(&writer->text, "in%u", value);
        return true;
    }
    const struct formula_step *step = &expression->steps.items[value - expression->input_count];
    if (!writer->nests && depth)
        ot_text_printf(&writer->text, "tmp%u", value - expression->input_count);
    else if (step->op == OP_EXPR_CONST)
        ot_spell_value(&writer->text, TYPE_DOUBLE, (union op_value){.real = step->numbers[0].real});
    else if (step->op == OP_EXPR_CONST_INT)
        ot_spell_value(&writer->text, TYPE_INT64,
                       (union op_value){.whole = step->numbers[0].whole});
    else if (depth > DEEPEST_EXPRESSION || writer->text.bytes.count > LONGEST_TEXT)
        return ot_fail_with_hint(FAIL_LIMIT, "format it as OPTRACE_FORMULA_LINES",
                                 "the expression passes the limit of %d levels or %d bytes",
                                 DEEPEST_EXPRESSION, LONGEST_TEXT);
    else
        return write_call(writer, step, depth);
    return !writer->text.failed;
}

static bool write_expression(struct writer *writer)
{
    const struct expression *expression = writer->expression;
    bool ok = true;
    for (uint32_t i = 0; ok && !writer->nests && i < expression->steps.count; i++) {
        ot_text_printf(&writer->text, "tmp%u = ", i);
        ok = write_value(writer, expression->input_count + i, 0);
        ot_text_add(&writer->text, "\n");
    }
    for (uint32_t i = 0; ok && i < expression->outputs.count; i++) {
        ot_text_printf(&writer->text, "out%u = ", i);
        ok = write_value(writer, expression->outputs.items[i], 1);
        ot_text_add(&writer->text, "\n");
    }
    return ok && !writer->text.failed;
}

static bool check_style(optrace_formula_style style)
{
    return (unsigned)style <= OPTRACE_FORMULA_LINES ||
           ot_fail(FAIL_ARGUMENT, "%d is no formula style", (int)style);
}

int64_t optrace_format_formula(optrace_formula *formula, int inputs, int outputs,
                               const void *config, optrace_formula_style style, char *text,
                               size_t bytes)
{
    if (ot_failed() || fork_forbids(ot_ops[OP_FORMAT_FORMULA].name))
        return -1;
    struct call_state before = blame_op(OP_FORMAT_FORMULA, CALLER_SITE);
    struct expression expression = {0};
    struct writer writer = {&expression, .nests = style == OPTRACE_FORMULA_EXPRESSION};
    bool ok = (formula || ot_check_pointer(NULL, "formula")) &&
              ot_check_formula_count(inputs, MAX_FORMULA_ARGUMENTS, "inputs") &&
              ot_check_formula_count(outputs, MAX_FORMULA_ARGUMENTS, "outputs") &&
              check_style(style) && (bytes == 0 || ot_check_pointer(text, "text")) &&
              ot_expression_make(&expression, formula, config, inputs, outputs) &&
              write_expression(&writer);
    blame_call(before);
    size_t length = writer.text.bytes.count;
    if (ok && bytes) {
        size_t copied = length < bytes ? length : bytes - 1;
        memcpy(text, ot_text_string(&writer.text), copied);
        text[copied] = '\0';
    }
    ot_text_release(&writer.text);
    ot_expression_release(&expression);
    return ok ? (int64_t)length : -1;
}
