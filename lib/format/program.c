#include "format/program.h"

#include "core/hash_table.h"

#include <inttypes.h>
#include <string.h>

void ot_program_release(struct program *program)
{
    ot_source_release(&program->source);
    ARRAY_RELEASE(program->statements);
    ARRAY_RELEASE(program->arguments);
    ARRAY_RELEASE(program->names);
    ARRAY_RELEASE(program->symbols);
    ARRAY_RELEASE(program->late_uses);
    ot_text_release(&program->strings);
    ot_index_map_release(&program->name_of_hash);
}

/* Two spellings with one hash take the keys after it. */
static uint32_t *entry_of(struct program *program, struct span spelling)
{
    size_t length = span_length(spelling);
    for (uint64_t key = XXH3_64bits(spelling.start, length);; key++) {
        uint32_t *entry = index_map_at(&program->name_of_hash, key);
        if (!entry || *entry == NO_INDEX)
            return entry;
        const char *known = name_text(program, *entry);
        if (strncmp(known, spelling.start, length) == 0 && !known[length])
            return entry;
    }
}

uint32_t ot_program_find_name(struct program *program, struct span spelling)
{
    const uint32_t *entry = entry_of(program, spelling);
    if (!entry || *entry == NO_INDEX)
        return NO_INDEX;
    const struct name *name = &program->names.items[*entry];
    return name->is_alias ? name->index : *entry;
}

uint32_t ot_program_add_name(struct program *program, struct span spelling, enum op_type type)
{
    struct name name = {.spelling = program->strings.bytes.count,
                        .statement = program->statements.count,
                        .last_use = program->statements.count,
                        .freed_by = NO_INDEX,
                        .type = (uint8_t)type};
    ot_text_append(&program->strings, spelling.start, span_length(spelling));
    ot_text_append(&program->strings, "", 1);
    uint32_t *entry = program->strings.failed ? NULL : entry_of(program, spelling);
    if (!entry || !ARRAY_PUSH(program->names, name))
        return NO_INDEX;
    return *entry = program->names.count - 1;
}

void ot_program_offer_names(const struct program *program, enum op_type type,
                            struct nearest *nearest)
{
    for (uint32_t name = program->names.count; name-- > 0;)
        if (program->names.items[name].type == type)
            ot_nearest_offer(nearest, name_text(program, name));
}

bool ot_program_set_symbol(struct program *program, struct span spelling, int64_t value)
{
    uint32_t name = ot_program_find_name(program, spelling);
    if (name == NO_INDEX || program->names.items[name].type != TYPE_INT64) {
        struct nearest nearest = {.typed = spelling};
        ot_program_offer_names(program, TYPE_INT64, &nearest);
        return program_fail(program, NO_INDEX, ot_nearest_hint(&nearest, ""),
                            "the program has no symbol '%.*s'", (int)span_length(spelling),
                            spelling.start);
    }
    struct symbol *symbol = &program->symbols.items[program->names.items[name].index];
    if (symbol->is_known && symbol->value != value)
        return program_fail(program, NO_INDEX, "", "'%s' cannot be both %" PRId64 " and %" PRId64,
                            name_text(program, name), symbol->value, value);
    *symbol = (struct symbol){name, true, value};
    return true;
}

bool ot_program_has_unknown_symbols(const struct program *program)
{
    for (uint32_t i = 0; i < program->symbols.count; i++)
        if (!program->symbols.items[i].is_known)
            return true;
    return false;
}

bool ot_program_check_data(struct program *program)
{
    for (uint32_t i = 0; i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        if (statement_lacks_data(statement))
            return program_fail(
                program, statement->at,
                statement->op == OP_OPAQUE_CALL
                    ? "a file holds no kernels: run the program that it came from"
                    : "use an input and copy in place of write, and an output for read",
                "'%s' gives only its accesses, so the file cannot run", ot_ops[statement->op].name);
    }
    return true;
}

/* The library's hints name C functions, which a file spells without their prefix. */
static void add_hint(struct text *out, const char *hint)
{
    static const char prefix[] = "optrace_";
    ot_text_add(out, "  hint: ");
    for (const char *found; (found = strstr(hint, prefix)); hint = found + strlen(prefix))
        ot_text_append(out, hint, (size_t)(found - hint));
    ot_text_printf(out, "%s\n", hint);
}

void ot_program_describe_error(const struct program *program, struct text *out)
{
    const struct source *source = &program->source;
    const optrace_diagnostic *error = ot_error();
    bool has_place = program->error_at != NO_INDEX;
    ot_text_add(out, source->path);
    if (has_place)
        ot_text_printf(out, ":%u", ot_source_line_of(source, program->error_at));
    ot_text_add(out, ": error: ");
    ot_add_printable(out, ot_error_cause());
    ot_text_add(out, "\n");
    if (has_place && source_line_count(source))
        ot_source_quote(source, program->error_at, out);
    if (error && *error->hint && error->status != OPTRACE_ERROR_NO_DEVICE)
        add_hint(out, error->hint);
}
