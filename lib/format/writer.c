/* Writes statements back as text. */
#include "format/program.h"

#include "api/spelling.h"

static void write_argument(const struct program *program, const struct argument *argument,
                           enum op_type type, struct text *out)
{
    switch (argument->kind) {
    case ARGUMENT_NULL:
        ot_text_add(out, "null");
        break;
    case ARGUMENT_NAME:
        ot_text_add(out, name_text(program, argument->name));
        break;
    case ARGUMENT_WHOLE:
        ot_spell_value(out, type, (union op_value){.whole = argument->whole});
        break;
    case ARGUMENT_REAL:
        ot_spell_real(out, argument->real);
        break;
    case ARGUMENT_STRING:
        ot_spell_string(out, program_string(program, argument->string));
        break;
    case ARGUMENT_LIST:
        ot_text_add(out, "[");
        for (uint32_t i = 0; i < argument->list.count; i++) {
            ot_text_add(out, i ? ", " : "");
            write_argument(program, &program->arguments.items[argument->list.first + i], TYPE_INT64,
                           out);
        }
        ot_text_add(out, "]");
        break;
    }
}

void ot_statement_write(const struct program *program, const struct statement *statement,
                        struct text *out)
{
    const struct op_info *info = &ot_ops[statement->op];
    const struct argument *arguments = arguments_of(program, statement);
    if (statement->form == FORM_OUTPUT) {
        ot_text_printf(out, "output %s", name_text(program, arguments->name));
        return;
    }
    if (statement->form == FORM_INPUT) {
        ot_text_printf(out, "input %s: ", name_text(program, statement->result));
        write_argument(program, &arguments[0], TYPE_DTYPE, out);
        write_argument(program, &arguments[1], TYPE_SHAPE, out);
        return;
    }
    for (uint32_t i = 0, names = statement_names(statement); i < names; i++)
        ot_text_printf(out, "%s%s", name_text(program, statement->result + i),
                       i + 1 < names ? ", " : " = ");
    ot_text_printf(out, "%s(", info->name);
    for (int i = 0; i < op_input_count(info) - statement_lacks_data(statement); i++) {
        ot_text_add(out, i ? ", " : "");
        write_argument(program, &arguments[i], info->parameters[i].type, out);
    }
    ot_text_add(out, ")");
    if (statement->stream != NO_INDEX)
        ot_text_printf(out, " @%s", name_text(program, statement->stream));
}

void ot_program_write(const struct program *program, struct text *out)
{
    ot_text_add(out, "optrace 1\n");
    for (uint32_t i = 0; i < program->statements.count; i++) {
        ot_statement_write(program, &program->statements.items[i], out);
        ot_text_add(out, "\n");
    }
}
