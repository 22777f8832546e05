/* Changed bytes seldom leave a program that can be read. So half of the mutations add a statement
 * that the op table allows, on the program's own names and on awkward numbers. */
#include "fuzz/target.h"

#include "core/dtype.h"
#include "core/settings.h"
#include "format/program.h"
#include "support/random.h"

#include <string.h>

struct author {
    const struct program *program;
    uint64_t seed;
    struct text line;
};

static size_t below(struct author *author, size_t count)
{
    return (size_t)(random_bits(&author->seed) % count);
}

#define ADD_ONE_OF(author, ...) \
    ot_text_add(                \
        &(author)->line,        \
        (const char *[]){__VA_ARGS__}[below(author, COUNT_OF(((const char *[]){__VA_ARGS__})))])

static void add_name(struct author *author, enum op_type type)
{
    const char *chosen = "null";
    size_t seen = 0;
    for (uint32_t name = 0; name < author->program->names.count; name++)
        if (author->program->names.items[name].type == type && below(author, ++seen) < 2)
            chosen = name_text(author->program, name);
    ot_text_add(&author->line, chosen);
}

static void add_value(struct author *author, enum op_type type);

static void add_list(struct author *author, enum op_type item_type)
{
    ot_text_add(&author->line, "[");
    for (size_t left = below(author, 5); left; left--) {
        add_value(author, item_type);
        ot_text_add(&author->line, ", ");
    }
    ot_text_add(&author->line, "]");
}

static void add_value(struct author *author, enum op_type type)
{
    bool is_awkward = below(author, 6) == 0;
    if (type == TYPE_INT && is_awkward)
        ADD_ONE_OF(author, "8", "-9", "2147483647", "-2147483648");
    else if (type == TYPE_INT)
        ADD_ONE_OF(author, "0", "0", "1", "2", "-1");
    else if (type == TYPE_INT64 && is_awkward)
        ADD_ONE_OF(author, "n", "65537", "2147483648", "4294967297", "72057594037927936",
                   "9223372036854775807", "-9223372036854775808");
    else if (type == TYPE_INT64)
        ADD_ONE_OF(author, "0", "1", "2", "3", "4", "16", "1024", "-1");
    else if (type == TYPE_DOUBLE || (type == TYPE_TENSOR && is_awkward))
        ADD_ONE_OF(author, "0", "1", "-2.5", "1e-320", "1e19", "1e308", "-inf", "nan");
    else if (type == TYPE_BOOL)
        ADD_ONE_OF(author, "0", "1");
    else if (type == TYPE_DTYPE)
        ot_text_add(&author->line, ot_dtype_name((optrace_dtype)below(author, DTYPE_COUNT)));
    else if (type == TYPE_RACE_POLICY)
        ot_text_add(&author->line,
                    ot_race_policy_name((optrace_race_policy)below(author, OPTRACE_RACES_OFF + 1)));
    else if (type == TYPE_STRING)
        ADD_ONE_OF(author, "\"\"", "\"%n\\\"\\xff\\n\"");
    else if (type == TYPE_SHAPE || type == TYPE_AXES || type == TYPE_TENSORS)
        add_list(author, type == TYPE_SHAPE  ? TYPE_INT64
                         : type == TYPE_AXES ? TYPE_INT
                                             : TYPE_TENSOR);
    else
        add_name(author, type);
}

static void add_statement(struct author *author)
{
    enum op op;
    do
        op = (enum op)below(author, OP_COUNT);
    while (!ot_ops[op].has_text_form || (ot_ops[op].kind == KIND_POINTWISE && below(author, 4)));
    const struct op_info *info = &ot_ops[op];
    uint32_t number = author->program->names.count;
    ot_text_add(&author->line, "\n");
    if (type_is_handle(info->returns))
        ot_text_printf(&author->line, "v%u = ", number);
    for (int i = 0; i < info->out_count; i++)
        ot_text_printf(&author->line, "v%u%s", number + (uint32_t)i,
                       i + 1 < info->out_count ? ", " : " = ");
    ot_text_printf(&author->line, "%s(", info->name);
    for (int i = 0; i < op_input_count(info) && !type_is_host_data(info->parameters[i].type); i++) {
        add_value(author, info->parameters[i].type);
        ot_text_add(&author->line, ", ");
    }
    ot_text_add(&author->line, ")");
    if (below(author, 3) == 0) {
        ot_text_add(&author->line, " @");
        add_name(author, TYPE_STREAM);
    }
    if (info->returns == TYPE_TENSOR && below(author, 2) == 0)
        ot_text_printf(&author->line, "\noutput v%u", number);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed)
{
    struct program program = {0};
    struct author author = {.program = &program, .seed = seed};
    if (below(&author, 2) && ot_program_load(&program, file_of(data, bytes)))
        add_statement(&author);
    ot_program_release(&program);
    ot_clear_error();
    size_t added = author.line.bytes.count;
    if (added && bytes + added <= room) {
        memcpy(data + bytes, author.line.bytes.items, added);
        bytes += added;
    } else {
        bytes = LLVMFuzzerMutate(data, bytes, room);
    }
    ot_text_release(&author.line);
    return bytes;
}
