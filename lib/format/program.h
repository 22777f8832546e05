/* A .optrace file, read: its statements, their arguments and its names. */
#ifndef OT_FORMAT_PROGRAM_H
#define OT_FORMAT_PROGRAM_H

#include "api/op_value.h"
#include "core/diagnostic.h"
#include "core/index_map.h"
#include "format/nearest.h"

enum { MAX_STREAMS = 4096, MAX_PROGRAM_SYMBOLS = 64, MAX_PARAMETERS = 16 };
enum { MAIN_STREAM_NAME = 0 };

struct name {
    uint32_t spelling;  /* in the program's strings */
    uint32_t statement; /* that sets it, or first uses a symbol; NO_INDEX for main */
    uint32_t last_use;  /* a statement; NO_INDEX for an output, which is used after them all */
    uint32_t freed_by;  /* the first statement that frees it, or NO_INDEX */
    uint32_t index;     /* of a symbol among the symbols; of an alias, the name that it repeats */
    uint8_t type;       /* an op_type; TYPE_INT64 for a symbol */
    bool is_alias;
    bool is_borrowed;
};

struct symbol {
    uint32_t name;
    bool is_known; /* otherwise the value only stands in for one */
    int64_t value;
};

enum argument_kind {
    ARGUMENT_NULL,
    ARGUMENT_NAME,
    ARGUMENT_WHOLE, /* dtypes and policies too */
    ARGUMENT_REAL,
    ARGUMENT_STRING,
    ARGUMENT_LIST
};

struct argument {
    enum argument_kind kind;
    uint32_t at; /* in the source */
    union {
        uint32_t name;
        int64_t whole;
        double real;
        uint32_t string; /* in the program's strings */
        struct {
            uint32_t first, count; /* in the program's arguments */
        } list;
    };
};

/* An input has the op and the arguments of `empty`; an output has just the tensor. */
enum statement_form { FORM_CALL, FORM_INPUT, FORM_OUTPUT };

struct statement {
    uint16_t op;
    uint8_t form;
    uint32_t line;
    uint32_t at;     /* of the op in the source */
    uint32_t result; /* a name, or NO_INDEX; the names of further results follow it */
    uint32_t stream; /* the name after the @, or NO_INDEX */
    /* One for each of the op's parameters. The items of their lists follow, up to the last. */
    uint32_t first_argument, end_argument;
};

/* A use of a name that has been freed. */
struct late_use {
    uint32_t statement, name, at;
};

struct program {
    struct source source;
    uint32_t header_line;
    ARRAY(struct statement) statements;
    ARRAY(struct argument) arguments;
    ARRAY(struct name) names;
    ARRAY(struct symbol) symbols;
    ARRAY(struct late_use) late_uses;
    struct text strings; /* each ends with a NUL */
    struct index_map name_of_hash;
    uint32_t error_at; /* where in the source the thread's error lies, or NO_INDEX */
};

/* In reader.c. The program must be released even if these fail. */
bool ot_program_load(struct program *program, const char *path);
bool ot_program_from_string(struct program *program, const char *path, const char *string);

/* In lifetimes.c. Checks the order of the scopes' exits, and finds each name's last use and end. */
bool ot_program_find_lifetimes(struct program *program);

/* In writer.c. The program in its plainest spelling, without comments. */
void ot_program_write(const struct program *program, struct text *out);
void ot_statement_write(const struct program *program, const struct statement *statement,
                        struct text *out);

void ot_program_release(struct program *program);

/* Gives NO_INDEX if there is none. An alias gives the name that it repeats. */
uint32_t ot_program_find_name(struct program *program, struct span spelling);
/* The spelling must be new. Gives NO_INDEX when memory has run out. */
uint32_t ot_program_add_name(struct program *program, struct span spelling, enum op_type type);
/* Offers all the names of one type. */
void ot_program_offer_names(const struct program *program, enum op_type type,
                            struct nearest *nearest);
/* Fails if there is no such symbol, or it has another value already. */
bool ot_program_set_symbol(struct program *program, struct span spelling, int64_t value);
bool ot_program_has_unknown_symbols(const struct program *program);
/* Fails at the first statement that cannot run because it lacks its data. */
bool ot_program_check_data(struct program *program);

/* Adds the thread's error as "FILE:LINE: error: ...", with the line and a hint. */
void ot_program_describe_error(const struct program *program, struct text *out);

#define program_fail(program, offset, hint, ...) \
    ((program)->error_at = (offset), ot_fail_with_hint(FAIL_ARGUMENT, hint, __VA_ARGS__))

static inline const char *program_string(const struct program *program, uint32_t offset)
{
    return program->strings.bytes.items + offset;
}

static inline const char *name_text(const struct program *program, uint32_t name)
{
    return program_string(program, program->names.items[name].spelling);
}

static inline const struct argument *arguments_of(const struct program *program,
                                                  const struct statement *statement)
{
    return program->arguments.items + statement->first_argument;
}

/* Null unless the argument is a symbol. */
static inline const struct symbol *symbol_in(const struct program *program,
                                             const struct argument *argument)
{
    if (argument->kind != ARGUMENT_NAME || program->names.items[argument->name].type != TYPE_INT64)
        return NULL;
    return &program->symbols.items[program->names.items[argument->name].index];
}

static inline int64_t whole_in(const struct program *program, const struct argument *argument)
{
    const struct symbol *symbol = symbol_in(program, argument);
    return symbol ? symbol->value : argument->whole;
}

static inline uint32_t statement_names(const struct statement *statement)
{
    int outs = ot_ops[statement->op].out_count;
    return statement->result == NO_INDEX ? 0 : outs ? (uint32_t)outs : 1;
}

/* Whether the file gives only its accesses, because it cannot hold its data. */
static inline bool statement_lacks_data(const struct statement *statement)
{
    const struct op_info *info = &ot_ops[statement->op];
    return statement->form == FORM_CALL && info->parameter_count &&
           type_is_host_data(info->parameters[info->parameter_count - 1].type);
}

#endif
