/* Reads an argument as the type that the op table gives it. */
#include "format/scanner.h"

#include "core/dtype.h"
#include "core/settings.h"

#include <limits.h>

static const char *noun_of(enum op_type type)
{
    static const char *const nouns[] = {[TYPE_TENSOR] = "a tensor",
                                        [TYPE_STREAM] = "a stream",
                                        [TYPE_EVENT] = "an event",
                                        [TYPE_SCOPE] = "a scope",
                                        [TYPE_INT64] = "a size"};
    return nouns[type];
}

static uint32_t offset_of(const struct program *program, struct span span)
{
    return (uint32_t)(span.start - ot_text_string(&program->source.text));
}

static bool is_null(struct span word)
{
    return ot_span_is(word, "null") || ot_span_is(word, "NULL");
}

static bool check_length(struct program *program, struct span word)
{
    return span_length(word) <= NAME_MAX_BYTES ||
           program_fail(program, offset_of(program, word), "",
                        "the name passes the limit of %d characters", NAME_MAX_BYTES);
}

bool ot_define_name(struct program *program, struct span spelling, enum op_type type,
                    uint32_t *name)
{
    uint32_t at = offset_of(program, spelling), known = ot_program_find_name(program, spelling);
    if (!check_length(program, spelling))
        return false;
    if (ot_span_is(spelling, "main") || is_null(spelling))
        return program_fail(program, at, "choose another name", "'%.*s' is reserved",
                            SPAN(spelling));
    if (known != NO_INDEX) {
        uint32_t first = program->names.items[known].statement;
        return program_fail(program, at, "a name is set once; copy(dst, src) changes a tensor",
                            "'%.*s' is already set on line %u", SPAN(spelling),
                            first < program->statements.count
                                ? program->statements.items[first].line
                                : ot_source_line_of(&program->source, at));
    }
    *name = ot_program_add_name(program, spelling, type);
    return *name != NO_INDEX;
}

static bool refuse_nesting(struct scanner *scanner, struct span word)
{
    return program_fail(scanner->program, offset_of(scanner->program, word),
                        "give the inner call a line and a name of its own", "calls do not nest");
}

static bool refuse_name(struct scanner *scanner, struct span word, uint32_t name, enum op_type type)
{
    struct program *program = scanner->program;
    uint32_t at = offset_of(program, word);
    if (name != NO_INDEX)
        return program_fail(program, at, "", "'%.*s' is %s, but %s is wanted here", SPAN(word),
                            noun_of(program->names.items[name].type), noun_of(type));
    struct nearest nearest = {.typed = word};
    ot_program_offer_names(program, type, &nearest);
    return check_length(program, word) &&
           program_fail(program, at, ot_nearest_hint(&nearest, "set a name before its first use"),
                        "unknown name '%.*s'", SPAN(word));
}

bool ot_read_name(struct scanner *scanner, enum op_type type, uint32_t *name)
{
    struct span word;
    if (!ot_scan_word(scanner, &word))
        return ot_scan_refuse(scanner, noun_of(type), "");
    if (ot_scan_peek(scanner) == '(')
        return refuse_nesting(scanner, word);
    *name = ot_program_find_name(scanner->program, word);
    return (*name != NO_INDEX && scanner->program->names.items[*name].type == type) ||
           refuse_name(scanner, word, *name, type);
}

static bool read_named(struct scanner *scanner, enum op_type type, struct argument *argument)
{
    argument->kind = ARGUMENT_NAME;
    return ot_read_name(scanner, type, &argument->name);
}

/* The type of the name that comes next, or TYPE_VOID. */
static enum op_type next_type(struct scanner scanner)
{
    struct span word;
    uint32_t name =
        ot_scan_word(&scanner, &word) ? ot_program_find_name(scanner.program, word) : NO_INDEX;
    return name == NO_INDEX ? TYPE_VOID : scanner.program->names.items[name].type;
}

/* A name such as `inf` hides the number. */
static bool is_at_literal(struct scanner *scanner)
{
    return ot_scan_is_at_number(scanner) && next_type(*scanner) == TYPE_VOID;
}

static bool read_whole(struct scanner *scanner, int64_t most, struct argument *argument)
{
    struct scanner start = *scanner;
    if (!ot_scan_is_at_number(scanner))
        return ot_scan_refuse(scanner, "a whole number", "");
    if (!ot_scan_number(scanner, false, argument))
        return false;
    if (argument->kind != ARGUMENT_WHOLE)
        return ot_scan_refuse(&start, "a whole number", "write it with no point and no exponent");
    return (argument->whole <= most && argument->whole >= -most - 1) ||
           ot_scan_refuse(&start, "a number that fits in 32 bits", "");
}

/* A new name among sizes is a symbol. */
static bool read_size(struct scanner *scanner, struct argument *argument)
{
    struct program *program = scanner->program;
    struct scanner ahead = *scanner;
    struct span word;
    if (is_at_literal(scanner) || !ot_scan_word(&ahead, &word))
        return read_whole(scanner, INT64_MAX, argument);
    if (next_type(*scanner) == TYPE_VOID && ot_scan_peek(&ahead) != '(') {
        uint32_t name;
        if (program->symbols.count == MAX_PROGRAM_SYMBOLS)
            return program_fail(program, argument->at, "",
                                "the program passes the limit of %d symbols", MAX_PROGRAM_SYMBOLS);
        if (!ot_define_name(program, word, TYPE_INT64, &name) ||
            !ARRAY_PUSH(program->symbols, (struct symbol){.name = name}))
            return false;
        program->names.items[name].index = program->symbols.count - 1;
    }
    return read_named(scanner, TYPE_INT64, argument);
}

static bool read_tensor(struct scanner *scanner, struct argument *argument)
{
    if (is_at_literal(scanner))
        return ot_scan_number(scanner, false, argument);
    bool is_symbol = scanner->program->symbols.count && next_type(*scanner) == TYPE_INT64;
    return read_named(scanner, is_symbol ? TYPE_INT64 : TYPE_TENSOR, argument);
}

static bool read_real(struct scanner *scanner, struct argument *argument)
{
    if (next_type(*scanner) == TYPE_INT64)
        return read_named(scanner, TYPE_INT64, argument);
    return is_at_literal(scanner) ? ot_scan_number(scanner, true, argument)
                                  : ot_scan_refuse(scanner, "a number", "");
}

static bool read_choice(struct scanner *scanner, enum op_type type, struct argument *argument)
{
    bool is_dtype = type == TYPE_DTYPE;
    const char *choices = is_dtype ? "the dtypes are " DTYPE_ALL_IN_WORDS
                                   : "the policies are repair, error, warn and off";
    const char *noun = is_dtype ? "dtype" : "race policy";
    struct nearest nearest = {0};
    if (!ot_scan_word(scanner, &nearest.typed))
        return ot_scan_refuse(scanner, is_dtype ? "a dtype" : "a race policy", choices);
    const char *names[DTYPE_COUNT];
    int count = is_dtype ? DTYPE_COUNT : OPTRACE_RACES_OFF + 1;
    for (int i = 0; i < count; i++) {
        names[i] = is_dtype ? ot_dtype_name((optrace_dtype)i)
                            : ot_race_policy_name((optrace_race_policy)i);
        if (ot_span_is(nearest.typed, names[i])) {
            *argument = (struct argument){ARGUMENT_WHOLE, argument->at, .whole = i};
            return true;
        }
    }
    for (int i = 0; i < count; i++)
        ot_nearest_offer(&nearest, names[i]);
    return check_length(scanner->program, nearest.typed) &&
           program_fail(scanner->program, argument->at, ot_nearest_hint(&nearest, choices),
                        "unknown %s '%.*s'", noun, SPAN(nearest.typed));
}

static bool read_value(struct scanner *scanner, enum op_type type, struct argument *argument);

static bool read_list(struct scanner *scanner, enum op_type item_type, struct argument *list)
{
    struct program *program = scanner->program;
    if (!ot_scan_sign(scanner, '['))
        return ot_scan_refuse(scanner, "a list", "a list, as in [4, 8], gives its own length");
    list->kind = ARGUMENT_LIST;
    list->list.first = program->arguments.count;
    for (list->list.count = 0; !ot_scan_sign(scanner, ']'); list->list.count++) {
        struct argument item = {.at = ot_scan_offset(scanner)};
        if (!read_value(scanner, item_type, &item) || !ARRAY_PUSH(program->arguments, item))
            return false;
        if (item_type != TYPE_TENSOR && list->list.count == OPTRACE_MAX_RANK)
            return program_fail(program, item.at, "", "the list passes the limit of %d axes",
                                OPTRACE_MAX_RANK);
        if (!ot_scan_sign(scanner, ',') && ot_scan_peek(scanner) != ']')
            return ot_scan_refuse(scanner, "',' or ']'", "");
    }
    return true;
}

static bool read_value(struct scanner *scanner, enum op_type type, struct argument *argument)
{
    switch (type) {
    case TYPE_TENSOR:
        return read_tensor(scanner, argument);
    case TYPE_INT:
        return read_whole(scanner, INT_MAX, argument);
    case TYPE_BOOL:
        return read_whole(scanner, 1, argument);
    case TYPE_INT64:
        return read_size(scanner, argument);
    case TYPE_DOUBLE:
        return read_real(scanner, argument);
    case TYPE_DTYPE:
    case TYPE_RACE_POLICY:
        return read_choice(scanner, type, argument);
    case TYPE_STRING:
        return ot_scan_peek(scanner) == '"'
                   ? ot_scan_string(scanner, argument)
                   : ot_scan_refuse(scanner, "a string", "put it in double quotes");
    case TYPE_SHAPE:
        return read_list(scanner, TYPE_INT64, argument);
    case TYPE_AXES:
        return read_list(scanner, TYPE_INT, argument);
    case TYPE_TENSORS:
    case TYPE_VIEWS_IN:
    case TYPE_VIEWS_OUT:
        return read_list(scanner, TYPE_TENSOR, argument);
    default:
        return read_named(scanner, type, argument);
    }
}

bool ot_read_argument(struct scanner *scanner, const struct op_parameter *parameter, uint32_t index)
{
    struct argument argument = {.at = ot_scan_offset(scanner)};
    struct scanner ahead = *scanner;
    struct span word;
    if (parameter->optional && ot_scan_word(&ahead, &word) && is_null(word))
        *scanner = ahead;
    else if (!read_value(scanner, parameter->type, &argument))
        return false;
    scanner->program->arguments.items[index] = argument;
    return true;
}
