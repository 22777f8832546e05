/* Reads the statements of a .optrace file. All that it knows of ops comes from the op table. */
#include "format/scanner.h"

#include "core/hash_table.h"

#include <string.h>

struct reader {
    struct scanner scanner;
    struct program *program;
    struct index_map op_of_hash;
    uint32_t stream_count;
};

static bool index_ops(struct reader *reader)
{
    for (uint32_t op = 0; op < OP_COUNT; op++) {
        const char *name = ot_ops[op].name;
        uint32_t *entry = index_map_at(&reader->op_of_hash, XXH3_64bits(name, strlen(name)));
        if (!entry)
            return false;
        if ((ot_ops[op].exported || ot_ops[op].has_text_form) &&
            ot_ops[op].parameter_count <= MAX_PARAMETERS)
            *entry = op;
    }
    return true;
}

static bool refuse_op(struct program *program, struct span word, uint32_t at)
{
    static const char prefix[] = "optrace_";
    struct nearest nearest = {.typed = word};
    if (strncmp(word.start, prefix, strlen(prefix)) == 0)
        nearest.typed.start += strlen(prefix);
    ot_nearest_offer(&nearest, "input");
    ot_nearest_offer(&nearest, "output");
    for (enum op op = 0; op < OP_COUNT; op++)
        if (ot_ops[op].has_text_form)
            ot_nearest_offer(&nearest, ot_ops[op].name);
    if (span_length(word) > NAME_MAX_BYTES / 4)
        word.end = word.start + NAME_MAX_BYTES / 4;
    return program_fail(
        program, at, ot_nearest_hint(&nearest, "a statement is [name =] op(arguments) [@stream]"),
        "unknown op '%.*s'", SPAN(word));
}

static bool find_op(struct reader *reader, struct span word, struct statement *statement)
{
    const uint32_t *op =
        index_map_at(&reader->op_of_hash, XXH3_64bits(word.start, span_length(word)));
    if (!op || *op == NO_INDEX || !ot_span_is(word, ot_ops[*op].name))
        return refuse_op(reader->program, word, statement->at);
    statement->op = (uint16_t)*op;
    return ot_ops[*op].has_text_form ||
           program_fail(reader->program, statement->at, "",
                        "'%s' is for C programs, and has no meaning in a file", ot_ops[*op].name);
}

static bool add_null_arguments(struct program *program, int count)
{
    for (int i = 0; i < count; i++)
        if (!ARRAY_PUSH(program->arguments, (struct argument){.kind = ARGUMENT_NULL}))
            return false;
    return true;
}

static bool refuse_count(struct reader *reader, const struct op_info *info, int count,
                         const char *fault)
{
    struct text form = {0};
    ot_text_printf(&form, "write %s(", info->name);
    for (int i = 0; i < count; i++)
        ot_text_printf(&form, "%s%s", i ? ", " : "", info->parameters[i].name);
    ot_text_add(&form, ")");
    program_fail(reader->program, ot_scan_offset(&reader->scanner), ot_text_string(&form),
                 "too %s arguments: '%s' takes %d", fault, info->name, count);
    ot_text_release(&form);
    return false;
}

/* Optional arguments at the end may be left out. Host data always is. */
static bool read_arguments(struct reader *reader, const struct statement *statement)
{
    struct scanner *scanner = &reader->scanner;
    const struct op_info *info = &ot_ops[statement->op];
    int count = op_input_count(info) - statement_lacks_data(statement), given = 0;
    if (!ot_scan_sign(scanner, '('))
        return ot_scan_refuse(scanner, "'('", "");
    if (!add_null_arguments(reader->program, info->parameter_count))
        return false;
    for (; ot_scan_peek(scanner) != ')'; given++) {
        if (given == count)
            return ot_scan_peek(scanner) ? refuse_count(reader, info, count, "many")
                                         : ot_scan_refuse(scanner, "')'", "");
        if (!ot_read_argument(scanner, &info->parameters[given],
                              statement->first_argument + (uint32_t)given))
            return false;
        if (!ot_scan_sign(scanner, ',') && ot_scan_peek(scanner) != ')')
            return ot_scan_refuse(scanner, "',' or ')'", "");
    }
    for (; given < count; given++)
        if (!info->parameters[given].optional)
            return refuse_count(reader, info, count, "few");
    return ot_scan_sign(scanner, ')');
}

static bool read_stream(struct reader *reader, struct statement *statement)
{
    const struct op_info *info = &ot_ops[statement->op];
    uint32_t at = ot_scan_offset(&reader->scanner);
    if (!ot_scan_sign(&reader->scanner, '@'))
        return true;
    if (info->kind == KIND_SCOPE || info->order == ORDER_SWITCH)
        return program_fail(reader->program, at, "",
                            "'%s' acts on the lines after it, so it takes no @stream", info->name);
    return ot_read_name(&reader->scanner, TYPE_STREAM, &statement->stream);
}

static bool name_result(struct reader *reader, struct span spelling, struct statement *statement)
{
    struct program *program = reader->program;
    const struct op_info *info = &ot_ops[statement->op];
    if (!type_is_handle(info->returns))
        return program_fail(program, statement->at, "leave out the name and the '='",
                            "'%s' gives nothing that a name can hold", info->name);
    if (!ot_define_name(program, spelling, info->returns, &statement->result))
        return false;
    struct name *name = &program->names.items[statement->result];
    name->is_borrowed = info->result == RESULT_BORROWED;
    if (name->is_borrowed && info->parameter_count) {
        const struct argument *kept = arguments_of(program, statement);
        if (kept->kind != ARGUMENT_NAME || symbol_in(program, kept))
            return program_fail(program, kept->at, "", "a number cannot be kept");
        name->is_alias = true;
        name->index = kept->name;
    }
    return true;
}

static bool name_results(struct reader *reader, const struct span *spellings, int count,
                         struct statement *statement)
{
    const struct op_info *info = &ot_ops[statement->op];
    if (!info->out_count && count == 1)
        return name_result(reader, *spellings, statement);
    if (count != info->out_count) {
        struct text form = {0};
        ot_text_add(&form, info->out_count ? "write "
                                           : "only an op with several results takes several names");
        for (int i = op_input_count(info); i < info->parameter_count; i++)
            ot_text_printf(&form, "%s%s", info->parameters[i].name,
                           i + 1 < info->parameter_count ? ", " : " = ...");
        program_fail(reader->program, statement->at, ot_text_string(&form),
                     "too %s names for the results of '%s'",
                     count < info->out_count ? "few" : "many", info->name);
        ot_text_release(&form);
        return false;
    }
    for (int i = 0; i < count; i++) {
        uint32_t further;
        if (!ot_define_name(reader->program, spellings[i], TYPE_TENSOR,
                            i ? &further : &statement->result))
            return false;
    }
    return true;
}

static bool read_call(struct reader *reader, struct span word, struct statement *statement)
{
    struct scanner *scanner = &reader->scanner;
    struct span results[MAX_OP_RESULTS] = {word};
    int names = 1;
    for (; names < MAX_OP_RESULTS && ot_scan_sign(scanner, ','); names++)
        if (!ot_scan_word(scanner, &results[names]))
            return ot_scan_refuse(scanner, "a name", "");
    bool is_named = ot_scan_sign(scanner, '=');
    if (names > 1 && !is_named)
        return ot_scan_refuse(scanner, "'='", "");
    if (is_named) {
        statement->at = ot_scan_offset(scanner);
        if (!ot_scan_word(scanner, &word))
            return ot_scan_refuse(scanner, "an op", "scalar(2.0) gives a number a name");
    }
    if (!find_op(reader, word, statement) || !read_arguments(reader, statement) ||
        !read_stream(reader, statement))
        return false;
    const struct op_info *info = &ot_ops[statement->op];
    if (info->returns == TYPE_STREAM && info->result != RESULT_BORROWED &&
        ++reader->stream_count > MAX_STREAMS)
        return program_fail(reader->program, statement->at, "use the same streams again",
                            "the program passes the limit of %d streams", MAX_STREAMS);
    return !is_named || name_results(reader, results, names, statement);
}

static bool read_input(struct reader *reader, struct statement *statement)
{
    static const char form[] = "an input looks like 'input x: f32[n, 4]'";
    struct scanner *scanner = &reader->scanner;
    const struct op_parameter *parameters = ot_ops[OP_EMPTY].parameters;
    struct span name;
    statement->form = FORM_INPUT;
    statement->op = OP_EMPTY;
    statement->at = ot_scan_offset(scanner);
    if (!ot_scan_word(scanner, &name))
        return ot_scan_refuse(scanner, "a name", form);
    if (!ot_scan_sign(scanner, ':'))
        return ot_scan_refuse(scanner, "':'", form);
    return add_null_arguments(reader->program, 2) &&
           ot_read_argument(scanner, &parameters[0], statement->first_argument) &&
           ot_read_argument(scanner, &parameters[1], statement->first_argument + 1) &&
           ot_define_name(reader->program, name, TYPE_TENSOR, &statement->result);
}

static bool read_output(struct reader *reader, struct statement *statement)
{
    statement->form = FORM_OUTPUT;
    statement->op = OP_KEEP;
    statement->at = ot_scan_offset(&reader->scanner);
    struct argument tensor = {.kind = ARGUMENT_NAME, .at = statement->at};
    return ot_read_name(&reader->scanner, TYPE_TENSOR, &tensor.name) &&
           ARRAY_PUSH(reader->program->arguments, tensor);
}

static bool read_statement(struct reader *reader, uint32_t line)
{
    struct scanner *scanner = &reader->scanner;
    struct program *program = reader->program;
    struct statement statement = {.line = line,
                                  .at = ot_scan_offset(scanner),
                                  .result = NO_INDEX,
                                  .stream = NO_INDEX,
                                  .first_argument = program->arguments.count};
    struct span word;
    if (!ot_scan_word(scanner, &word))
        return ot_scan_refuse(scanner, "a statement", "a comment starts with #");
    bool is_name = ot_scan_peek(scanner) == '=' || ot_scan_peek(scanner) == ',', ok;
    if (!is_name && ot_span_is(word, "input"))
        ok = read_input(reader, &statement);
    else if (!is_name && ot_span_is(word, "output"))
        ok = read_output(reader, &statement);
    else
        ok = read_call(reader, word, &statement);
    statement.end_argument = program->arguments.count;
    return ok && ARRAY_PUSH(program->statements, statement);
}

static bool read_header(struct reader *reader, uint32_t line)
{
    struct scanner *scanner = &reader->scanner, start = *scanner;
    struct span word;
    struct argument version;
    if (!ot_scan_word(scanner, &word) || !ot_span_is(word, "optrace"))
        return ot_scan_refuse(&start, "'optrace 1'", "only comments may come before that line");
    start = *scanner;
    if (!ot_scan_is_at_number(scanner) || !ot_scan_number(scanner, false, &version) ||
        version.kind != ARGUMENT_WHOLE || version.whole != 1)
        return ot_scan_refuse(&start, "version 1 of the format", "this release reads no other");
    reader->program->header_line = line;
    return true;
}

static bool read_lines(struct reader *reader)
{
    struct program *program = reader->program;
    struct scanner *scanner = &reader->scanner;
    for (uint32_t line = 1; line <= source_line_count(&program->source); line++) {
        struct span text = ot_source_line(&program->source, line);
        *scanner = (struct scanner){program, text.start, text.end};
        if (!ot_scan_peek(scanner))
            continue;
        if (!(program->header_line ? read_statement(reader, line) : read_header(reader, line)))
            return false;
        if (ot_scan_peek(scanner))
            return ot_scan_refuse(scanner, "the end of the line",
                                  "a line holds one statement, and a comment starts with #");
    }
    return program->header_line ||
           program_fail(program, 0, "", "expected 'optrace 1', but the file ends");
}

static bool read_program(struct program *program)
{
    static const char first_stream[] = "main";
    struct reader reader = {.program = program, .stream_count = 1};
    struct span spelling = {first_stream, first_stream + strlen(first_stream)};
    if (ot_program_add_name(program, spelling, TYPE_STREAM) == NO_INDEX)
        return false;
    program->names.items[MAIN_STREAM_NAME].statement = NO_INDEX;
    program->names.items[MAIN_STREAM_NAME].is_borrowed = true;
    bool ok = ARRAY_RESERVE(program->arguments, 1) && index_ops(&reader) && read_lines(&reader);
    ot_index_map_release(&reader.op_of_hash);
    return ok && ot_program_find_lifetimes(program);
}

bool ot_program_load(struct program *program, const char *path)
{
    *program = (struct program){.error_at = NO_INDEX};
    return ot_source_load(&program->source, path) && read_program(program);
}

bool ot_program_from_string(struct program *program, const char *path, const char *string)
{
    *program = (struct program){.error_at = NO_INDEX};
    return ot_source_from_string(&program->source, path, string) && read_program(program);
}
